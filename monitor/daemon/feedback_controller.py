"""Stores the operator's verdicts, zones, snoozes and labels, and applies them to the running cameras."""

import sqlite3
from contextlib import suppress

from monitor.alerts.alert import Verdict
from monitor.alerts.feedback import DrawnZone
from monitor.common.errors import UserError
from monitor.daemon.camera_pipeline import CameraPipeline
from monitor.daemon.camera_registry import CameraRegistry
from monitor.daemon.command_results import LabelSummary, ZoneSummary
from monitor.daemon.errors import NotFoundError
from monitor.daemon.status import PublishedState
from monitor.model.labels import AlertPolicy, BehaviourLabel
from monitor.storage.feedback_store import FeedbackStore
from monitor.storage.label_store import LabelStore
from monitor.storage.media_store import MediaStore


class FeedbackController:
    """Implements the feedback methods of `CameraCommands`. Only the main loop may use it."""

    def __init__(
        self,
        cameras: CameraRegistry,
        feedback_store: FeedbackStore,
        label_store: LabelStore,
        media_store: MediaStore,
        published_state: PublishedState,
    ) -> None:
        self._cameras = cameras
        self._feedback_store = feedback_store
        self._label_store = label_store
        self._media_store = media_store
        self._published_state = published_state
        self._real_alert_ids: set[str] = set()
        self._reload_real_alert_ids()

    def reload_feedback(self, pipeline: CameraPipeline) -> None:
        """Apply the camera's stored feedback to `pipeline`."""
        feedback = self._feedback_store.load_feedback(pipeline.name)
        pipeline.apply_feedback(feedback, self._real_alert_ids)

    def save_evidence(self, pipeline: CameraPipeline) -> None:
        """Store the new evidence of `pipeline`, and reload its feedback if that changed a suppression or a label."""
        while unsaved := pipeline.pop_unsaved_evidence():
            alert_id, evidence = unsaved
            self._published_state.increment_alert_revision()
            with suppress(sqlite3.Error):  # `AlertStore` reports a full disk.
                has_changed_feedback = self._feedback_store.save_evidence(alert_id, evidence)
                if has_changed_feedback:
                    self._reload_if_running(pipeline.name)

    def set_verdict(self, camera_name: str, alert_id: str, verdict: Verdict, silence_falls: bool = False) -> None:
        """Store a verdict, with the suppression or the protection from retention that it implies."""
        self._feedback_store.set_verdict(alert_id, verdict, silence_falls)
        self._reload_real_alert_ids()
        self._handle_alert_change(camera_name)

    def delete_suppression(self, camera_name: str, alert_id: str) -> None:
        """Delete the suppression that the verdict on `alert_id` created."""
        feedback = self._cameras.require_pipeline(camera_name).feedback
        if not any(suppression.alert_id == alert_id for suppression in feedback.suppressions):
            raise NotFoundError("This camera has no such lesson.")
        self.set_verdict(camera_name, alert_id, "none")

    def snooze_alerts(self, camera_name: str, until_unix_time_s: float) -> None:
        """Store the end time of the camera's snooze."""
        pipeline = self._cameras.require_pipeline(camera_name)
        self._feedback_store.set_snooze(camera_name, until_unix_time_s)
        self.reload_feedback(pipeline)

    def list_zones(self, camera_name: str) -> tuple[ZoneSummary, ...]:
        """Return the zones in force. A zone of the config file hides a drawn zone of the same name."""
        pipeline = self._cameras.require_pipeline(camera_name)
        spec = pipeline.spec
        feedback = pipeline.feedback
        drawn_hours = {name: list(zone.hours) for name, zone in feedback.zones.items() if name not in spec.zones}
        return tuple(
            ZoneSummary(name, zone.action, zone.area, drawn_hours.get(name)) for name, zone in pipeline.zones.items()
        )

    def set_zone(self, camera_name: str, zone_name: str, zone: DrawnZone) -> None:
        """Add or replace a drawn zone."""
        pipeline = self._cameras.require_pipeline(camera_name)
        spec = pipeline.spec
        if zone_name in spec.zones:
            raise UserError("The config file has a zone of that name. Choose another name.")
        self._feedback_store.set_zone(camera_name, zone_name, zone)
        self.reload_feedback(pipeline)

    def delete_zone(self, camera_name: str, zone_name: str) -> None:
        """Delete a drawn zone."""
        pipeline = self._cameras.require_pipeline(camera_name)
        feedback = pipeline.feedback
        if zone_name not in feedback.zones:
            raise NotFoundError("No drawn zone has that name. To remove a zone of the config file, edit that file.")
        self._feedback_store.set_zone(camera_name, zone_name, None)
        self.reload_feedback(pipeline)

    def list_labels(self, camera_name: str) -> tuple[LabelSummary, ...]:
        """Return all of the camera's labels."""
        pipeline = self._cameras.require_pipeline(camera_name)
        return tuple(_summarize_label(pipeline, label) for label in pipeline.list_labels())

    def set_label_policy(self, camera_name: str, label_name: str, policy: AlertPolicy) -> None:
        """Store the policy of an existing label."""
        label = _require_label(self._cameras.require_pipeline(camera_name), label_name)
        self._label_store.set_policy(camera_name, label.name, policy)
        self._handle_alert_change(camera_name)

    def delete_label(self, camera_name: str, label_name: str) -> None:
        """Delete the stored examples and policy of an existing label."""
        label = _require_label(self._cameras.require_pipeline(camera_name), label_name)
        self._label_store.delete_label(camera_name, label.name)
        self._handle_alert_change(camera_name)

    def assign_label(self, camera_name: str, alert_id: str, label_name: str) -> LabelSummary:
        """Add an alert to a label's examples. An existing label keeps its spelling and its policy."""
        pipeline = self._cameras.require_pipeline(camera_name)
        label = _find_label(pipeline, label_name) or BehaviourLabel(label_name, "usual", ())
        self._label_store.add_example(camera_name, alert_id, label.name, label.policy)
        self._handle_alert_change(camera_name)
        return _summarize_label(pipeline, _require_label(pipeline, label_name))

    def unassign_label(self, camera_name: str, alert_id: str) -> None:
        """Remove an alert from its label's examples."""
        self._cameras.require_pipeline(camera_name)
        self._label_store.remove_example(alert_id)
        self._handle_alert_change(camera_name)

    def _reload_real_alert_ids(self) -> None:
        """Load the alerts with the verdict `real`, which keep their media and do not count as false alerts."""
        self._real_alert_ids = self._feedback_store.get_real_alert_ids()
        self._media_store.set_protected_alert_ids(self._real_alert_ids)

    def _handle_alert_change(self, camera_name: str) -> None:
        self._published_state.increment_alert_revision()
        self._reload_if_running(camera_name)

    def _reload_if_running(self, camera_name: str) -> None:
        if camera_name in self._cameras:
            self.reload_feedback(self._cameras[camera_name])


def _find_label(pipeline: CameraPipeline, label_name: str) -> BehaviourLabel | None:
    """Return the label whose name equals `label_name`, ignoring case."""
    return next((label for label in pipeline.list_labels() if label.name.casefold() == label_name.casefold()), None)


def _require_label(pipeline: CameraPipeline, label_name: str) -> BehaviourLabel:
    label = _find_label(pipeline, label_name)
    if label is None:
        raise NotFoundError("This camera has no such name. Give it to an alert first.")
    return label


def _summarize_label(pipeline: CameraPipeline, label: BehaviourLabel) -> LabelSummary:
    feedback = pipeline.feedback
    stored_example_counts = {stored.name.casefold(): len(stored.examples) for stored in feedback.labels}
    return LabelSummary(
        name=label.name,
        policy=label.public_policy,
        example_count=len(label.examples),
        model_example_count=len(label.examples) - stored_example_counts.get(label.name.casefold(), 0),
        missing_example_count=label.missing_example_count,
        silences_falls=label.silences_falls,
    )
