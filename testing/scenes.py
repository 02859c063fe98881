"""Converts synthetic scenes to the measurements that an error-free reader would produce."""

from functools import cache
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from monitor.batch.recording import Recording, RecordingFile
from monitor.measurements.schema import ABSENT_WORD, MEASUREMENT_DTYPE
from monitor.measurements.view import THUMBNAIL_SIZE, View
from monitor.synthetic.renderer import FOCAL_LENGTH_PX, FRAME_SIZE, project_to_pixels
from monitor.synthetic.routines import generate_routine_scenario
from monitor.training.motifs import train_motif_model
from testing.walks import train_test_model

FPS = 4
SCENE_VIEW = View(
    np.random.default_rng(0).integers(256, size=THUMBNAIL_SIZE[::-1], dtype=np.uint8), FRAME_SIZE[0] / FRAME_SIZE[1]
)


def measure_actors(actors, duration_s, view=SCENE_VIEW, path=Path("synthetic.mp4")):
    """Return a `Recording` with one track for each actor, in the frames that contain the actor's whole box."""
    rng = np.random.default_rng(0)
    tracks = [_measure_actor(actor, track_id, rng) for track_id, actor in enumerate(actors)]
    rows = np.concatenate([np.empty(0, MEASUREMENT_DTYPE), *tracks])
    frame_count = int(duration_s * FPS)
    return Recording(
        rows=rows[np.argsort(rows["time_s"], kind="stable")],
        duration_s=duration_s,
        view=view,
        path=path,
        frame_size=FRAME_SIZE,
        frame_indices=np.arange(frame_count),
        frame_count=frame_count,
        start_datetime=None,
        descriptor_extents=(),
        problems=(),
        files=(RecordingFile(path, 0, 0),),
    )


def make_routine(name, actor_seed, instance_count, irregular_fraction=0, layout_seed=2):
    """Return the instances of the routine `name`, and their `Recording`."""
    instances, actors, duration_s = generate_routine_scenario(
        name, layout_seed, actor_seed, instance_count, irregular_fraction
    )
    return instances, measure_actors(actors, duration_s)


def make_single_errand(is_regular, actor_seed=1):
    """Return the `Recording` of one instance of the routine `errands`, with nobody else in view."""
    (instance,), _, duration_s = generate_routine_scenario("errands", 2, actor_seed, 1, not is_regular)
    return measure_actors(instance.actors, duration_s)


@cache
def train_errands_model():
    """Return 30 instances of the routine `errands`, their `Recording`, and a model of it with motifs. Do not modify."""
    instances, recording = make_routine("errands", 0, 30)
    return instances, recording, replace(train_test_model(recording), motifs=train_motif_model([recording]))


def _measure_actor(actor, track_id, rng):
    frame_indices = np.arange(np.ceil(actor.times_s[0] * FPS), actor.times_s[-1] * FPS)
    positions_m = actor.interpolate_position(frame_indices / FPS).T
    foot_points_px = project_to_pixels(positions_m)
    heights_px = actor.height_m * FOCAL_LENGTH_PX / positions_m[:, 1:]
    velocity_noise_px = heights_px * rng.normal(0, 0.04, foot_points_px.shape)
    rows = np.zeros(len(frame_indices), MEASUREMENT_DTYPE)
    rows["time_s"] = frame_indices / FPS
    rows["frame"] = frame_indices
    rows["track"] = track_id
    rows["box"] = (np.tile(foot_points_px, 2) + heights_px * (-0.2, -1, 0.2, 0)) / (*FRAME_SIZE, *FRAME_SIZE)
    rows["upright"] = heights_px * (0.4, 1) / FRAME_SIZE
    rows["velocity"] = (np.gradient(foot_points_px, axis=0) * FPS + velocity_noise_px) / FRAME_SIZE[1]
    rows["limb_word"] = ABSENT_WORD
    rows["limb_speed"] = np.nan
    rows["confidence"] = 0.9
    return rows[((rows["box"] > 0) & (rows["box"] < 1)).all(axis=1)]
