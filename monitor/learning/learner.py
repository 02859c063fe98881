"""One camera's learning state: its training data, its current model, and when to fit the next one."""

import logging
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from monitor.common.clock import DAY_S
from monitor.common.errors import UserError
from monitor.learning.model_paths import get_model_path
from monitor.learning.model_watcher import ModelFileWatcher
from monitor.learning.rollback import LearningRollback
from monitor.measurements.codebook import UNSUPERVISED_SAMPLE_SIZE, Codebook
from monitor.measurements.schema import FEATURES_VERSION
from monitor.measurements.track_buffer import BufferedTrack
from monitor.model.camera_model import CameraModel
from monitor.model.labels import BehaviourLabel
from monitor.storage.training_store import UNSCORED_EPISODE_PREFIX, LearningState, TrainingStore
from monitor.training.progress import compute_learning_progress

MAX_UNSCORED_DURATION_S = 120.0
"""Before the first model, a longer track counts as loitering, so it is learned only if such tracks are common or very
rare."""

CODEBOOK_FIT_PROGRESS = 0.5
"""The codebook is fitted at this learning progress, or earlier if the descriptor sample is full."""

REFIT_INTERVAL_S = DAY_S
REFIT_GROWTH_FACTOR = 2
"""The model is also refitted when the person count has grown by this factor."""

RETRY_DELAY_S = 600.0
"""The delay after a failed fit or reset."""

logger = logging.getLogger(__name__)


class Learner:
    """Stores one camera's training tracks, decides when a fit is due, and loads the fitted models.

    Attributes:
        model: The latest model, or None before the first fit.
        progress: The progress towards the first model.
        needs_reset: Whether the stored state is from another detector or features version. That state is neither used
            nor changed until `reset_incompatible_state`, so that a failed config reload leaves it intact.
    """

    def __init__(
        self, training_store: TrainingStore, state_directory: Path, camera_name: str, detector_name: str
    ) -> None:
        self._training_store = training_store
        self._camera_name = camera_name
        self._model_watcher = ModelFileWatcher(get_model_path(state_directory, camera_name), camera_name)
        self._rollback = LearningRollback(training_store, state_directory, camera_name)
        self._last_attempt_unix_time_s = -RETRY_DELAY_S
        self._reset_error_message: str | None = None
        self._codebook: Codebook | None = None
        self.model: CameraModel | None = None

        stored_state = training_store.load_state()
        self._is_state_saved = stored_state is not None
        self.needs_reset = stored_state is not None and not _is_compatible(stored_state, detector_name)
        if self.needs_reset:
            self._state = LearningState(detector_name)
            self._descriptor_count = 0
            self.progress = compute_learning_progress(0, 0)
        else:
            self._state = stored_state or LearningState(detector_name)
            self._descriptor_count = training_store.count_descriptors()
            self.progress = compute_learning_progress(*training_store.get_totals())
        self.reload_model()

    @property
    def error_message(self) -> str | None:
        """Why the stored state or model is unusable. No fit starts meanwhile, since it would replace the model."""
        return self._reset_error_message or self._model_watcher.error_message

    @property
    def codebook(self) -> Codebook | None:
        """The codebook, which is available before the first model."""
        return self.model.codebook if self.model else self._codebook

    @property
    def labels(self) -> Sequence[BehaviourLabel]:
        """The labels of the current model or, without one, the labels that the next model will inherit."""
        return self.model.labels if self.model else self._state.labels

    def reset_incompatible_state(self, unix_time_s: float) -> None:
        """Move the stored state to a snapshot and clear `needs_reset`. A failure is retried after `RETRY_DELAY_S`."""
        if self._is_retry_delayed(unix_time_s):
            return
        try:
            self._rollback.reset_learning(self._state.detector, unix_time_s, "detector_change")
        except (UserError, OSError, sqlite3.Error) as error:
            self._last_attempt_unix_time_s = unix_time_s
            message = f"The learning state is from another detector or version and cannot be reset: {error}"
            if message != self._reset_error_message:
                logger.warning(f"{self._camera_name}: {message}")
            self._reset_error_message = message
            return
        logger.warning(f"{self._camera_name}: the learning state is from another detector or version, so it was reset.")
        self.needs_reset = False
        self._reset_error_message = None
        self._reload_state()

    def add_tracks(
        self, unix_time_s: float, view_id: int, observed_duration_s: float, tracks: Sequence[BufferedTrack]
    ) -> None:
        """Add ended tracks, and the duration of the video that contained them, to the training store.

        Raises:
            sqlite3.Error: The write failed, for example because the disk is full.
        """
        if self.needs_reset:
            return
        if not self._is_state_saved:
            self._training_store.save_state(self._state)
            self._is_state_saved = True
        if self.model is None:
            _mark_long_tracks(tracks)
        self._training_store.add_tracks(unix_time_s, view_id, observed_duration_s, tracks)
        self.progress = compute_learning_progress(*self._training_store.get_totals())
        if self._state.codewords is None:
            self._descriptor_count = self._training_store.count_descriptors()

    def try_start_fit(self, unix_time_s: float) -> bool:
        """Record a fit attempt and return True if a fit is due. The caller must then run it."""
        if not self._is_fit_due(unix_time_s):
            return False
        if self.error_message or self.needs_reset or self._is_retry_delayed(unix_time_s):
            return False
        self._last_attempt_unix_time_s = unix_time_s
        return True

    def handle_fit_success(self) -> None:
        """Load the results of a completed fit."""
        self._last_attempt_unix_time_s = -RETRY_DELAY_S
        self._reload_state()
        self.reload_model()

    def reload_model(self) -> None:
        """Load the model file if a fit, a restore or the user has replaced it."""
        if self.needs_reset:
            return
        model = self._model_watcher.load_if_changed()
        if model:
            self.model = model
            self._reload_state()
            self._state.codewords = model.codewords
        if self.model is None and self._codebook is None and self._state.codewords is not None:
            self._codebook = Codebook(self._state.codewords)

    def _is_fit_due(self, unix_time_s: float) -> bool:
        state = self._state
        progress = self.progress
        if state.codewords is None:
            return self._descriptor_count >= UNSUPERVISED_SAMPLE_SIZE or progress.fraction >= CODEBOOK_FIT_PROGRESS
        is_old = abs(unix_time_s - state.fitted_utc) >= REFIT_INTERVAL_S
        has_grown = progress.person_count >= REFIT_GROWTH_FACTOR * state.fitted_person_count
        needs_model = self.model is None or (self.model.is_converted and not state.is_model_restored)
        return progress.fraction >= 1 and (needs_model or is_old or has_grown)

    def _is_retry_delayed(self, unix_time_s: float) -> bool:
        return abs(unix_time_s - self._last_attempt_unix_time_s) < RETRY_DELAY_S

    def _reload_state(self) -> None:
        try:
            self._state = self._training_store.load_state() or self._state
        except sqlite3.Error as error:
            logger.warning(f"{self._camera_name}: cannot read the learning state ({error}).")


def _is_compatible(state: LearningState, detector_name: str) -> bool:
    return state.detector == detector_name and state.features_version == FEATURES_VERSION


def _mark_long_tracks(tracks: Sequence[BufferedTrack]) -> None:
    for track in tracks:
        if track.cause is None and track.last_time_s - track.first_time_s > MAX_UNSCORED_DURATION_S:
            track.episode_id = f"{UNSCORED_EPISODE_PREFIX}{track.first_time_s}"
            track.cause = "loitering"
