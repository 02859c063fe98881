"""Turn episodes, zones and schedules into alerts. Nothing in this package does I/O."""
