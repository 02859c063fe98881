"""Synthetic video of a square with known events, for the demo, the tests and `evaluate`."""
