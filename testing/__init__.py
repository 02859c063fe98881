"""Helpers that the tests and the benchmarks share. This package is not installed with the product."""
