"""Fits a camera model to measurements, and calibrates it on held-out tracks."""
