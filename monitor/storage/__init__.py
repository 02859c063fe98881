"""The contents of the state directory: two SQLite databases, media files and the track index."""
