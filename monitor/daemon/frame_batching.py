"""Scores one frame of each of many cameras in a batch, which costs little more than a single frame does."""

import time
from collections.abc import Callable, Sequence
from itertools import islice

from monitor.common.clock import Now
from monitor.daemon.camera_pipeline import CameraPipeline, PendingFrame
from monitor.scoring.online_scorer import score_frames
from monitor.transport.messages import FrameResult

type ErrorHandler = Callable[[CameraPipeline, Exception], None]


def score_frame_batch(frames: Sequence[tuple[CameraPipeline, FrameResult]], now: Now, on_error: ErrorHandler) -> None:
    """Process `frames`, which must all be of different cameras.

    An exception is passed to `on_error` with the pipeline that caused it, and does not affect the other cameras.
    """
    start_s = time.perf_counter()
    pending_frames = []
    for pipeline, frame in frames:
        try:
            pending_frames.append((pipeline, pipeline.prepare_frame(frame, now)))
        except Exception as error:
            on_error(pipeline, error)
    _score_pending_frames(pending_frames, now, on_error)
    duration_per_frame_s = (time.perf_counter() - start_s) / max(len(frames), 1)
    for pipeline, _ in frames:
        pipeline.add_scoring_time(duration_per_frame_s)


def _score_pending_frames(
    pending_frames: list[tuple[CameraPipeline, PendingFrame]], now: Now, on_error: ErrorHandler
) -> None:
    scoring_inputs = [(scorer, frame.rows) for _, frame in pending_frames for scorer in frame.scorers]
    try:
        all_scores = iter(score_frames(scoring_inputs))
    except Exception as error:
        if len(pending_frames) == 1:
            failed_pipeline, _ = pending_frames[0]
            on_error(failed_pipeline, error)
        else:  # Bisect the batch to find the camera that caused the error.
            _score_pending_frames(pending_frames[::2], now, on_error)
            _score_pending_frames(pending_frames[1::2], now, on_error)
        return
    for pipeline, frame in pending_frames:
        try:
            pipeline.process_scores(frame, list(islice(all_scores, len(frame.scorers))), now)
        except Exception as error:
            on_error(pipeline, error)
