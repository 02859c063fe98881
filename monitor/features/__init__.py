"""Measurements to words: speed and scene models, quantization, and localized actions."""
