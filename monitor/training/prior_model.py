"""The built-in model for a camera that has seen too little to have its own."""

from functools import cache

import numpy as np
from msgspec.structs import replace

from monitor.features.speed_model import SpeedModel
from monitor.measurements.codebook import Codebook
from monitor.measurements.descriptors import DESCRIPTOR_SIZE
from monitor.model.calibration import ExponentialTail, Term
from monitor.model.camera_model import CameraModel
from monitor.training.trainer import fit_model

UNKNOWN_VIEW_FORESHORTENING = 0.75
"""Between an oblique view (about 0.55) and one from above (1), so that a walk is no sprint in either."""
SPRINT_TAIL = ExponentialTail(reference_level=18.0, reference_rate_per_day=0.5, scale=1.5, extrapolation_scale=1.5)
"""Alerts at about twice the default walking speed. The usual speed of this view may be above that default."""


@cache
def build_prior_model(detector_name: str) -> CameraModel:
    """Return a model of the priors alone. It scores falls and sprints, has no scene, and ignores motion words."""
    model = fit_model([], Codebook(np.zeros((1, DESCRIPTOR_SIZE), np.float16)), detector_name)
    tails = {Term.SPEED: SPRINT_TAIL, Term.FALL: model.calibration.tails[Term.FALL]}
    return replace(
        model,
        speed_model=SpeedModel(foreshortening=UNKNOWN_VIEW_FORESHORTENING),
        calibration=replace(model.calibration, tails=tuple(tails.get(term) for term in Term)),
    )
