"""Learns how people usually move in front of a camera, and alerts when someone does not."""
