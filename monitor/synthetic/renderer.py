"""Rendering of a scenario as seen by an elevated pinhole camera. People are articulated stick figures."""

from collections.abc import Iterator, Sequence
from math import cos, pi, sin
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from monitor.synthetic.scenario import PATH_HALF_WIDTH_M, PATHS, WALKING_SPEED_M_PER_S, Actor
from monitor.video.encoder import write_video

FRAME_SIZE = (640, 360)
"""Width and height, in pixels."""
DEFAULT_FPS = 10
FOCAL_LENGTH_PX = 520.0
CAMERA_HEIGHT_M = 8.0
HORIZON_Y_PX = -60.0
NOISE_SIGMA = 3.0
"""The standard deviation of the sensor noise, in grey levels."""

_NOISE_MARGIN_PX = 64  # Each frame's noise is a random crop of one larger noise image.
_SUBPIXEL_BITS = 4  # OpenCV draws lines at a precision of 1/16 pixel.
_VELOCITY_HALF_INTERVAL_S = 0.2

_GRASS_BGR = (105, 160, 120)
_PATH_BGR = (178, 184, 188)
_WALL_BGR = (110, 128, 165)
_WINDOW_BGR = (95, 75, 60)
_PATH_MARGIN_M = 0.3
_WALL_HEIGHT_PX = 52
_TEXTURE_SIGMA = 4  # Grey levels.
_TEXTURE_CELL_PX = 4

# Body dimensions, in body heights.
_LEG_SEGMENT_LENGTH = 0.235
_ARM_SEGMENT_LENGTH = 0.17
_LEG_THICKNESS = 0.085
_ARM_THICKNESS = 0.055
_TORSO_THICKNESS = 0.17
_HEAD_THICKNESS = 0.13
_LYING_ELEVATION = 0.06


class _Stroke(NamedTuple):
    """A thick polyline. Lengths are in body heights, forwards and upwards from the point between the feet."""

    points: list[np.ndarray]
    colour: np.ndarray
    thickness: float


def project_to_pixels(positions_m: np.ndarray) -> np.ndarray:
    """Project ground positions (..., 2) in metres to image coordinates (..., 2) in pixels."""
    pixels_per_m = FOCAL_LENGTH_PX / positions_m[..., 1]
    x_px = FRAME_SIZE[0] / 2 + positions_m[..., 0] * pixels_per_m
    y_px = HORIZON_Y_PX + CAMERA_HEIGHT_M * pixels_per_m
    return np.stack([x_px, y_px], axis=-1)


def render_video(path: Path, actors: Sequence[Actor], duration_s: float, fps: int = DEFAULT_FPS) -> Path:
    """Render `actors` to an MP4 file, and return `path`."""
    images = render_frames(actors, duration_s, fps)
    write_video(path, ((frame_index / fps, image) for frame_index, image in enumerate(images)), fps)
    return path


def render_frames(actors: Sequence[Actor], duration_s: float, fps: int = DEFAULT_FPS) -> Iterator[np.ndarray]:
    """Yield BGR images of `FRAME_SIZE`. The background is the same for every scenario."""
    width, height = FRAME_SIZE
    rng = np.random.default_rng(0)
    background = _render_background(rng)
    grey_noise = rng.normal(0, NOISE_SIGMA, (height + _NOISE_MARGIN_PX, width + _NOISE_MARGIN_PX, 1))
    noise = grey_noise.round().astype(np.int8).repeat(3, axis=2)
    entry_times_s = np.array([actor.times_s[0] for actor in actors])
    exit_times_s = np.array([actor.times_s[-1] for actor in actors])
    for frame_index in range(round(duration_s * fps)):
        time_s = frame_index / fps
        image = background.copy()
        present_indices = np.flatnonzero((entry_times_s <= time_s) & (time_s <= exit_times_s))
        _draw_actors(image, [actors[index] for index in present_indices.tolist()], time_s)
        top, left = rng.integers(_NOISE_MARGIN_PX, size=2)
        yield cv2.add(image, noise[top : top + height, left : left + width], dtype=cv2.CV_8U)


def _render_background(rng: np.random.Generator) -> np.ndarray:
    width, height = FRAME_SIZE
    image = np.full((height, width, 3), _GRASS_BGR, np.uint8)
    edge_offset_m = np.array([0, PATH_HALF_WIDTH_M + _PATH_MARGIN_M])
    for path in PATHS:
        outline_px = project_to_pixels(np.vstack([path - edge_offset_m, (path + edge_offset_m)[::-1]]))
        cv2.fillPoly(image, [outline_px.round().astype(np.int32)], _PATH_BGR, cv2.LINE_AA)
    cv2.rectangle(image, (0, 0), (width, _WALL_HEIGHT_PX), _WALL_BGR, cv2.FILLED)
    for window_left in range(24, width, 72):
        cv2.rectangle(image, (window_left, 8), (window_left + 30, 36), _WINDOW_BGR, cv2.FILLED)
    coarse_texture = rng.normal(0, _TEXTURE_SIGMA, (height // _TEXTURE_CELL_PX, width // _TEXTURE_CELL_PX))
    texture = cv2.resize(coarse_texture, FRAME_SIZE)
    textured_image: np.ndarray = np.clip(image + texture[..., None], 0, 255)
    return textured_image.astype(np.uint8)


def _draw_actors(image: np.ndarray, actors: Sequence[Actor], time_s: float) -> None:
    """Draw the most distant actor first, so that nearer actors occlude it."""
    for actor in sorted(actors, key=lambda actor: -actor.interpolate_position(time_s)[1]):
        _draw_actor(image, actor, time_s)


def _draw_actor(image: np.ndarray, actor: Actor, time_s: float) -> None:
    position_m = actor.interpolate_position(time_s)
    later_position_m = actor.interpolate_position(time_s + _VELOCITY_HALF_INTERVAL_S)
    earlier_position_m = actor.interpolate_position(time_s - _VELOCITY_HALF_INTERVAL_S)
    velocity_m_per_s = (later_position_m - earlier_position_m) / (2 * _VELOCITY_HALF_INTERVAL_S)
    relative_speed = float(np.hypot(*velocity_m_per_s)) / WALKING_SPEED_M_PER_S
    # A stationary actor faces the overall direction of its route.
    heading_x = velocity_m_per_s[0] or actor.positions_m[-1, 0] - actor.positions_m[0, 0]
    facing_sign = 1.0 if heading_x > 0 else -1.0

    tilt_rad = 0.5 * pi * actor.compute_fall_progress(time_s) ** 2
    height_px = actor.height_m * FOCAL_LENGTH_PX / position_m[1]
    tilt_matrix = np.array([[cos(tilt_rad), sin(tilt_rad)], [sin(tilt_rad), -cos(tilt_rad)]])
    body_to_pixels = tilt_matrix * (facing_sign, 1) * height_px
    origin_px = project_to_pixels(position_m) - (0, _LYING_ELEVATION * height_px * sin(tilt_rad))
    for points, colour, thickness in _compute_pose(actor, time_s, relative_speed):
        points_px = origin_px + np.array(points) @ body_to_pixels
        polyline = (points_px * (1 << _SUBPIXEL_BITS)).round().astype(np.int32)
        thickness_px = max(1, round(thickness * height_px))
        cv2.polylines(image, [polyline], False, colour.tolist(), thickness_px, cv2.LINE_AA, _SUBPIXEL_BITS)


def _compute_pose(actor: Actor, time_s: float, relative_speed: float) -> list[_Stroke]:
    """Return the strokes of a walking or running figure, from back to front."""
    running_weight = max(0.0, min(1.0, relative_speed - 1.2))
    stride_length_m = actor.height_m * (0.85 + 0.35 * running_weight)
    gait_phase_rad = 2 * pi * actor.compute_distance_walked_m(time_s) / stride_length_m
    swing_amplitude_rad = 0.42 * min(relative_speed, 1.0) + 0.3 * running_weight

    hip = np.array([0.0, 0.5 - 0.03 * swing_amplitude_rad * abs(sin(gait_phase_rad))])
    forward_lean = 0.08 * running_weight + 0.004 * sin(1.3 * time_s)
    neck = hip + np.array([forward_lean, 0.3])
    head = neck + np.array([0.01, 0.135])
    shirt, trousers, skin = actor.colours

    def compute_limb_strokes(side: int, brightness: float) -> list[_Stroke]:
        hip_angle_rad = side * (swing_amplitude_rad * sin(gait_phase_rad) + 0.04)
        knee_bend_rad = swing_amplitude_rad * (1 + running_weight) * max(0.0, side * cos(gait_phase_rad))
        forearm_angle_rad = 0.2 - hip_angle_rad + 1.3 * running_weight
        leg = _compute_limb_points(hip, hip_angle_rad, hip_angle_rad - knee_bend_rad, _LEG_SEGMENT_LENGTH)
        arm = _compute_limb_points(neck, -hip_angle_rad, forearm_angle_rad, _ARM_SEGMENT_LENGTH)
        sleeve = shirt * 0.7
        return [_Stroke(leg, trousers * brightness, _LEG_THICKNESS), _Stroke(arm, sleeve * brightness, _ARM_THICKNESS)]

    return [
        *compute_limb_strokes(side=-1, brightness=0.75),
        _Stroke([hip, neck - (0, 0.02)], shirt, _TORSO_THICKNESS),
        _Stroke([head, head - (0, 0.02)], skin, _HEAD_THICKNESS),
        *compute_limb_strokes(side=1, brightness=1.0),
    ]


def _compute_limb_points(
    root: np.ndarray, upper_angle_rad: float, lower_angle_rad: float, segment_length: float
) -> list[np.ndarray]:
    """Return the root, joint and tip of a two-segment limb. Angles are measured forwards from straight down."""
    joint = root + segment_length * np.array([sin(upper_angle_rad), -cos(upper_angle_rad)])
    tip = joint + segment_length * np.array([sin(lower_angle_rad), -cos(lower_angle_rad)])
    return [root, joint, tip]
