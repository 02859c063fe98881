"""Configuration files and their value types.

This package imports no numerical, video or network library, so an invalid file is reported without delay.
"""
