"""Video input and output: from files and live streams to packets, and from packets to frames."""
