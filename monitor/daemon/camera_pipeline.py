"""The scorer's processing of one camera. It has no socket, process or clock of its own."""

import math
import secrets
from collections.abc import Collection, Sequence
from datetime import datetime

import msgspec
import numpy as np

from monitor.alerts.alert import Alert, EventType
from monitor.alerts.evidence import Evidence
from monitor.alerts.evidence_recorder import EvidenceRecorder, TrackedPerson
from monitor.alerts.feedback import CameraFeedback
from monitor.alerts.lifecycle import ActiveAlerts, PublishEvent
from monitor.alerts.near_miss import PublishNearMiss
from monitor.alerts.presence import PresenceAlerter
from monitor.alerts.zones import mask_outside_ignore_zones
from monitor.common.clock import Now, to_utc_datetime
from monitor.config.schedule import is_within_schedule
from monitor.daemon import status_details
from monitor.daemon.alert_rate_controller import AlertRateController
from monitor.daemon.camera_health import CameraHealth
from monitor.daemon.camera_spec import CameraSpec
from monitor.daemon.camera_statistics import AlertCounter, PeakScoreWindow, ReaderTotals
from monitor.daemon.model_switcher import ModelSwitcher
from monitor.daemon.status import CameraStatus
from monitor.learning.learner import Learner
from monitor.learning.track_recorder import TrackRecorder
from monitor.measurements.codebook import Codebook
from monitor.measurements.descriptors import DESCRIPTOR_SIZE
from monitor.measurements.schema import ABSENT_WORD, MEASUREMENT_DTYPE
from monitor.measurements.view import View
from monitor.model.calibration import compute_threshold
from monitor.model.camera_model import CameraModel
from monitor.model.labels import BehaviourLabel, merge_labels
from monitor.scoring.online_scorer import OnlineScorer, ScorerBatches
from monitor.scoring.scores import Scores
from monitor.transport.messages import FrameResult, Heartbeat, ReaderSettings


class PendingFrame(msgspec.Struct):
    """A frame that is waiting for its scores.

    Attributes:
        time_s: The stream time.
        unix_time_s: The wall-clock time at which the frame reached the reader.
        local_time: The same time in the camera's time zone.
        rows: The measurements outside the ignore zones. Shape (track_count,).
        scorers: The scorers that must score `rows`.
    """

    time_s: float
    unix_time_s: float
    local_time: datetime
    rows: np.ndarray
    scorers: Sequence[OnlineScorer]


class CameraPipeline:
    """Passes one camera's frames to its behaviour alerter, presence alerter, health monitor and track recorder.

    A frame takes two calls, `prepare_frame` and `process_scores`, so that many cameras can be scored in one batch.

    Attributes:
        name: The camera's name.
        spec: Its settings.
        is_armed: Whether it raises alerts about people.
        feedback: The operator's zones, suppressions, labels and snooze.
        zones: The drawn zones and those of the config file, by name.
        connection_id: The id of the reader's connection to the camera, as of the last frame.
        calibrated_threshold: The threshold that the model's calibration gives for the budget.
    """

    def __init__(
        self,
        name: str,
        spec: CameraSpec,
        recorder: TrackRecorder,
        rate_controller: AlertRateController,
        publish_event: PublishEvent,
        publish_near_miss: PublishNearMiss,
        scorer_batches: ScorerBatches,
        now: Now,
    ) -> None:
        self.name = name
        self.spec = spec
        self.is_armed = True
        self.feedback = CameraFeedback()
        self.zones = dict(spec.zones)
        self.connection_id: int | None = None
        self._publish_event = publish_event
        self._recorder = recorder
        self._rate_controller = rate_controller
        self._health = CameraHealth(ActiveAlerts(name, "camera", self._handle_event), spec.reconnect_timeout_s, now)
        self._presence_alerter = PresenceAlerter(ActiveAlerts(name, "presence", self._handle_event))
        self._model_switcher = ModelSwitcher(
            name,
            spec.detector_name,
            self._handle_event,
            publish_near_miss,
            rate_controller.has_sprint_quota,
            scorer_batches,
        )
        self._evidence_recorder = EvidenceRecorder()
        self._reader_totals = ReaderTotals()
        self._alert_counter = AlertCounter()
        self._peak_scores = PeakScoreWindow()
        self._settings_token = _generate_settings_token()
        self._track_count = 0
        self.calibrated_threshold: float
        self._update_threshold(now)

    @property
    def threshold(self) -> float:
        """The score that raises a behaviour alert, including the correction."""
        return self.calibrated_threshold + self._rate_controller.correction

    @property
    def model(self) -> CameraModel | None:
        """The fixed model, or the latest learned one."""
        return self._recorder.model

    @property
    def scoring_model(self) -> CameraModel | None:
        """The model that scores the next frame, or None for the prior model. After a fit it may lag `model`."""
        alerter = self._model_switcher.alerter
        if alerter is None:
            return self.model
        return None if alerter.is_prior else alerter.model

    @property
    def learner(self) -> Learner | None:
        """None if the camera has a fixed model."""
        return self._recorder.learner

    @property
    def view(self) -> View | None:
        """The camera's current view, if known."""
        return self._recorder.view

    @property
    def last_frame_time_s(self) -> float | None:
        """The stream time of the last frame, if any."""
        return self._health.last_frame_time_s

    # Configuration

    def apply_feedback(self, feedback: CameraFeedback, real_alert_ids: Collection[str] = ()) -> None:
        """Replace the operator's feedback. It applies from the next frame, and to the threshold from the next poll."""
        self.feedback = feedback
        self._rate_controller.set_feedback(real_alert_ids, self.list_labels())
        self._configure_alerters()
        self._alert_counter.set_label_names(label.name for label in self.list_labels())

    def update_config(self, spec: CameraSpec, now: Now) -> None:
        """Apply new zones, hours or budget. `spec.restart_key` must be unchanged."""
        self._recorder.flush(now)
        self.spec = spec
        self._health.reconnect_timeout_s = spec.reconnect_timeout_s
        self._configure_alerters()
        self._recorder.update_settings(spec.to_recorder_settings(), now)
        self._update_threshold(now)

    def set_min_near_miss_score(self, score: float) -> None:
        """Report only the near misses that exceed `score`. With `math.inf` there are none."""
        self._model_switcher.set_min_near_miss_score(score)

    def update_arming(self, is_enabled: bool, now: Now) -> None:
        """Arm the camera if `is_enabled` is set and no snooze is active, and otherwise disarm it."""
        self.is_armed = is_enabled and now.unix_time_s >= self.feedback.snoozed_until_utc

    def replace_recorder(self, recorder: TrackRecorder, now: Now) -> None:
        """Continue with `recorder` after the stored learning state has changed. The reader gets new settings."""
        self.end_all_tracks()
        self._recorder = recorder
        self._settings_token = _generate_settings_token()
        self._update_threshold(now)

    # Reader messages

    def handle_heartbeat(self, instance_id: int, heartbeat: Heartbeat, now: Now) -> None:
        """Record a heartbeat from the reader process `instance_id`."""
        increases = self._reader_totals.add_heartbeat(instance_id, heartbeat)
        self._health.handle_heartbeat(heartbeat, increases["analysed_frames"], increases["shed_frames"], now)

    def prepare_frame(self, frame: FrameResult, now: Now) -> PendingFrame:
        """Do all the processing of `frame` that precedes scoring.

        Raises:
            ValueError: The frame's rows or descriptors are malformed.
        """
        recorder = self._recorder
        rows, descriptors = _decode_frame(frame, recorder.codebook)
        if frame.connection_id != self.connection_id:
            self.end_all_tracks()
            self.connection_id = frame.connection_id
        if frame.view is not None:
            if recorder.is_new_view(frame.view):
                self.end_all_tracks()
            recorder.register_view(frame.view, now)
        self._health.handle_frame(frame, now)

        unix_time_s = now.unix_time_s - frame.age_s
        local_time = datetime.fromtimestamp(unix_time_s, self.spec.timezone)
        if self.zones:
            keep_mask = mask_outside_ignore_zones(self.zones, rows, local_time)
            if not keep_mask.all():
                rows = rows[keep_mask]
                descriptors = None if descriptors is None else descriptors[keep_mask]
        recorder.add_frame(frame.time_s, unix_time_s, rows, descriptors)
        if not self._health.allows_learning(now):
            recorder.exclude_active_tracks()

        self._track_count = len(rows)
        alerter = self._model_switcher.update_model(recorder.model, recorder.view, self._track_count, now.monotonic_s)
        if alerter.is_prior and recorder.codebook is not None:
            rows = _remove_motion_words(rows)  # They index the camera's codebook, which the prior model lacks.
        return PendingFrame(frame.time_s, unix_time_s, local_time, rows, alerter.scorers)

    def process_scores(self, frame: PendingFrame, scores: list[Scores], now: Now) -> None:
        """Update the alerts and the evidence with `scores`, which has one element for each of `frame.scorers`."""
        camera_config = self.spec.camera_config
        may_alert = self.is_armed and is_within_schedule(camera_config.alert_hours, frame.local_time)
        alerter = self._model_switcher.alerter
        if alerter:
            active_tracks = self._recorder.active_tracks
            alerter.process_scores(frame.time_s, frame.unix_time_s, frame.rows, scores, active_tracks, may_alert)
            final_scores = alerter.last_scores
            self._peak_scores.add_score(final_scores.peak)
            self._evidence_recorder.record_frame(frame.time_s, frame.rows, alerter.scorer, final_scores)
        if self._track_count and self.is_armed:
            self._detect_presence(frame, may_alert, now)

    def add_scoring_time(self, duration_s: float) -> None:
        """Add this camera's part of the time that a batch took."""
        self._reader_totals.add_scoring_time(duration_s)

    # Periodic work and shutdown

    def poll(self, now: Now) -> None:
        """Do the work that depends on elapsed time. Call it at least once per second."""
        health = self._health
        if not health.is_awaiting_reconnect(now):
            if not health.is_up(now):
                self.end_all_tracks()
            health.update_alerts(now)
            self._presence_alerter.end_expired_alerts(now.monotonic_s)
        self._evidence_recorder.update_open_alerts(self.view)
        if not health.allows_learning(now):
            self._recorder.exclude_active_tracks()
        self._recorder.poll(health.is_observing(now), now)
        self._update_threshold(now)
        self._peak_scores.advance_window(now.monotonic_s)

    def pop_unsaved_evidence(self) -> tuple[str, Evidence] | None:
        """Remove and return the oldest unsaved evidence with its alert id, or None if there is none."""
        return self._evidence_recorder.pop_unsaved_evidence()

    def end_all_tracks(self) -> None:
        """End every track and behaviour alert, because later frames cannot continue them."""
        self._model_switcher.close_alerter()
        self._track_count = 0
        self._evidence_recorder.clear_frames()
        self._recorder.end_tracks()

    def flush(self, now: Now) -> None:
        """Write all ended tracks and hourly counts."""
        self._recorder.flush(now)

    def flush_track_index(self) -> None:
        """Make all ended tracks available to similarity search."""
        self._recorder.flush_track_index()

    def close(self, now: Now) -> None:
        """End all tracks and alerts, and write the buffered data."""
        self.end_all_tracks()
        self._presence_alerter.end_expired_alerts(math.inf)
        self._health.end_recovered_alerts(math.inf)
        self._recorder.flush(now)

    # Queries

    def allows_learning(self, now: Now) -> bool:
        """Return False while the reader is overloaded or the stream does not decode."""
        return self._health.allows_learning(now)

    def build_reader_settings(self) -> ReaderSettings:
        """Return the settings that the reader should have. Their id changes with the codebook."""
        codebook = self._recorder.codebook
        if codebook is None:
            return ReaderSettings(self._settings_token, None, self.view)
        return ReaderSettings(f"{self._settings_token}-{codebook.id}", codebook.codewords, self.view)

    def list_labels(self) -> list[BehaviourLabel]:
        """Return the model's labels, merged with the operator's."""
        return merge_labels([*self._recorder.model_labels, *self.feedback.labels])

    def list_people(self, time_s: float) -> tuple[TrackedPerson, ...]:
        """Return the people in the latest frame if its stream time is `time_s`, otherwise none."""
        return self._evidence_recorder.list_people(time_s)

    def get_status(self, now: Now) -> CameraStatus:
        """Return a copy of the camera's current status."""
        learner = self.learner
        alerter = self._model_switcher.alerter
        model = self.scoring_model
        learning_status = None
        if model is not None:
            scene = alerter.scene if alerter else model.find_scene(self.view)
            has_scene = scene is not None
            has_routes = scene is not None and scene.routes is not None
            state = "watching"
            watched_causes = status_details.list_model_causes(model, self.view, has_scene, has_routes)
            detail = status_details.describe_watching(
                has_scene, model.is_converted, learner is not None, self._rate_controller.correction
            )
        else:
            assert learner is not None  # A fixed model always scores.
            has_sprint_quota = self._rate_controller.has_sprint_quota(now.unix_time_s)
            learning_status = status_details.build_learning_status(learner.progress, now)
            state = "learning"
            watched_causes = status_details.list_prior_causes(has_sprint_quota)
            detail = status_details.describe_learning(learning_status, has_sprint_quota, self.spec.timezone)
        if learner and learner.error_message:
            detail = learner.error_message
        fault = self._health.get_fault(now)
        if fault:
            state, detail = fault
        camera_config = self.spec.camera_config
        snoozed_until_utc = self.feedback.snoozed_until_utc
        return CameraStatus(
            name=self.name,
            source=repr(camera_config.url),
            state=state,
            detail=detail,
            is_up=self._health.is_up(now),
            is_armed=self.is_armed,
            learning=learning_status,
            model_id=model.id if model and alerter else None,
            is_model_converted=model is not None and model.is_converted,
            watched_causes=watched_causes,
            track_count=self._track_count,
            peak_score=self._peak_scores.peak_score,
            threshold=self.threshold,
            calibrated_threshold=self.calibrated_threshold,
            threshold_correction=self._rate_controller.correction,
            frame_age_s=self._health.frame_age_s,
            totals=self._reader_totals.get_totals(),
            alert_counts=self._alert_counter.get_kind_counts(),
            snoozed_until_utc=to_utc_datetime(snoozed_until_utc) if now.unix_time_s < snoozed_until_utc else None,
            label_alert_counts=self._alert_counter.get_label_counts(),
        )

    def _handle_event(self, event_type: EventType, alert: Alert) -> None:
        self._alert_counter.count_event(event_type, alert)
        self._publish_event(event_type, alert)
        if alert.kind == "behaviour":
            self._rate_controller.record_alert(alert, self.scoring_model)
        threshold = self.calibrated_threshold if alert.cause == "posture" else self.threshold
        self._evidence_recorder.handle_event(event_type, alert, self.view, threshold)

    def _update_threshold(self, now: Now) -> None:
        """Set the threshold from the budget that remains after the expected quiet-hour alerts, and correct it."""
        budget_per_day = self.spec.false_alerts_per_day - self._recorder.quiet_hours.expected_alerts_per_day
        self.calibrated_threshold = compute_threshold(budget_per_day)
        is_learned = self.learner is not None
        self._rate_controller.update_correction(self.scoring_model, is_learned, budget_per_day, now.unix_time_s)
        self._model_switcher.set_threshold(self.calibrated_threshold, self._rate_controller.correction)

    def _configure_alerters(self) -> None:
        feedback = self.feedback
        drawn_zones = {name: drawn_zone.to_zone() for name, drawn_zone in feedback.zones.items()}
        self.zones = drawn_zones | self.spec.zones
        rules = [suppression.rule for suppression in feedback.suppressions if suppression.rule is not None]
        self._model_switcher.set_feedback(rules, feedback.labels, is_learning=self.learner is not None)
        self._presence_alerter.set_suppressed_hours(
            suppression.start_utc.astimezone(self.spec.timezone)
            for suppression in feedback.suppressions
            if suppression.cause == "hour"
        )

    def _detect_presence(self, frame: PendingFrame, is_in_alert_hours: bool, now: Now) -> None:
        quiet_hours = self._recorder.quiet_hours
        quiet_hour_reason = quiet_hours.get_alert_reason(frame.local_time) if is_in_alert_hours else None
        if not quiet_hour_reason and not self.zones:
            return
        person_rows = self._recorder.select_person_rows(frame.rows)
        frame_time = Now(frame.unix_time_s, now.monotonic_s)
        self._presence_alerter.process_frame(person_rows, self.zones, quiet_hour_reason, frame.local_time, frame_time)


def _generate_settings_token() -> str:
    return secrets.token_hex(4)


def _decode_frame(frame: FrameResult, codebook: Codebook | None) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the frame's rows, and its descriptors if there is no `codebook` yet.

    Motion words that are not from `codebook` are replaced by `ABSENT_WORD`.
    """
    rows = np.frombuffer(frame.row_bytes, MEASUREMENT_DTYPE)
    valid_word_count = len(codebook.codewords) if codebook is not None and frame.codebook_id == codebook.id else 0
    if max(rows["limb_word"].tolist(), default=ABSENT_WORD) >= valid_word_count:
        rows = _remove_motion_words(rows)
    if frame.descriptors is None or codebook is not None:
        return rows, None
    return rows, frame.descriptors.astype(np.float16).reshape(len(rows), DESCRIPTOR_SIZE)


def _remove_motion_words(rows: np.ndarray) -> np.ndarray:
    rows = rows.copy()
    rows["limb_word"] = ABSENT_WORD
    return rows
