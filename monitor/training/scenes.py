"""Fits a scene model to each view, and quantizes every training row with one that has not seen the row."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from monitor.features.quantization import WordBatch, quantize_measurements
from monitor.features.routes import RouteModel
from monitor.features.scene_model import SceneModel, fit_scene_model
from monitor.features.speed_model import SpeedModel
from monitor.measurements.view import View, compute_median_view, group_views
from monitor.training.dwell import fit_log_dwell_factors
from monitor.training.routes import fit_routes

MAX_SCENES = 16
"""Only this many views, those with the most rows, get a scene model."""
MIN_SCENE_TRACKS = 4
"""A view with fewer tracks gets no scene model."""


@dataclass(frozen=True)
class SceneFits:
    """The result of `fit_scenes`.

    Attributes:
        scenes: The scene model of each view, fitted to all its rows.
        word_batch: Each row, quantized with a scene model of the other folds.
        held_out_routes: Pairs of a row mask within one view and fold, and the routes of the view's other folds.
    """

    scenes: list[SceneModel]
    word_batch: WordBatch
    held_out_routes: list[tuple[np.ndarray, RouteModel]]


def fit_scenes(
    rows: np.ndarray, folds: np.ndarray, speed_model: SpeedModel, views: list[View], view_indices: np.ndarray
) -> SceneFits:
    """Fit the scene models.

    Args:
        rows: Measurements. Shape (row_count,).
        folds: The fold of each row.
        speed_model: Quantizes the rows of views without a scene model.
        views: The view of each recording.
        view_indices: Each row's index into `views`.
    """
    view_groups = np.array(group_views(views), int)
    row_groups = view_groups[view_indices]
    fits = SceneFits([], quantize_measurements(rows, speed_model, None), [])
    for group in np.argsort(-np.bincount(row_groups), kind="stable")[:MAX_SCENES]:
        group_mask = row_groups == group
        if len(np.unique(rows["track"][group_mask])) < MIN_SCENE_TRACKS:
            continue
        view = compute_median_view([views[index] for index in np.flatnonzero(view_groups == group)])
        fits.scenes.append(_fit_complete_scene(view, rows[group_mask]))
        for fold in np.unique(folds[group_mask]):
            held_out_mask = group_mask & (folds == fold)
            training_mask = group_mask & (folds != fold)
            if not training_mask.any():
                continue
            fold_scene = _fit_complete_scene(view, rows[training_mask])
            fits.word_batch.assign_rows(
                held_out_mask, quantize_measurements(rows[held_out_mask], speed_model, fold_scene)
            )
            if fold_scene.routes:
                fits.held_out_routes.append((held_out_mask, fold_scene.routes))
    return fits


def _fit_complete_scene(view: View, rows: np.ndarray) -> SceneModel:
    scene = fit_scene_model(view, rows)
    word_batch = quantize_measurements(rows, scene.speed_model, scene)
    return replace(scene, log_dwell_factors=fit_log_dwell_factors(rows, word_batch), routes=fit_routes(rows))
