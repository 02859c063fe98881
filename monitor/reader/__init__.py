"""Reader processes, which turn each camera's video into measurements for the scorer.

`supervisor_client` starts the `supervisor` process, which forks one `camera_reader` for each camera.
"""
