"""Online learning: recording each camera's tracks, fitting its models in the background, and undoing changes."""
