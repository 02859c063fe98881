"""Converts frames to measurements: tracks, motion descriptors and the image status. See `FrameAnalyzer`."""
