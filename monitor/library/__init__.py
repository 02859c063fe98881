"""The public Python interface. No other module is stable between releases.

Pickled estimators refer to the modules `topics`, `motifs` and `fisher`, so those paths are stable too.
"""

from detectors.errors import DetectorError
from monitor.common.errors import UserError
from monitor.library.detector import Detector
from monitor.library.fisher import FisherVector
from monitor.library.motifs import PLSM
from monitor.library.recordings import load_model, save_model, scan, train
from monitor.library.topics import LDA, SLDA

__all__ = [
    "LDA",
    "PLSM",
    "SLDA",
    "Detector",
    "DetectorError",
    "FisherVector",
    "UserError",
    "load_model",
    "save_model",
    "scan",
    "train",
]
