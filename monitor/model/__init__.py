"""Fitted parameters of a camera, and the model file that stores them."""
