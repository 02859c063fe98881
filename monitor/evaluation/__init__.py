"""The experiments behind `slda-monitor evaluate`, which measure the product against ground truth.

Only `monitor.cli.evaluate` imports this package. Only `plots` needs matplotlib.
"""
