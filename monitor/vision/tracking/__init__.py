"""Multi-person tracking with optical flow between intermittent detector passes. See `Tracker`."""
