"""The detector exception. It has its own module so that catching it does not import NumPy."""


class DetectorError(Exception):
    """A detector cannot be created. The message is one line and includes the next step."""
