"""The data contract between readers and the scorer: measurement rows, motion descriptors, views and image status."""
