"""Person detection: a frame in, bounding boxes out. This package does not import `monitor`."""
