"""Infrastructure shared by all packages: errors, time, serialization, files and processes. No domain logic."""
