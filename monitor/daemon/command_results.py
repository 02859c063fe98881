"""The values that `CameraCommands` returns. None of them refers to state that the main loop modifies."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from monitor.alerts.feedback import StoredSuppression
from monitor.features.scene_model import SceneModel
from monitor.learning.snapshots import Snapshot
from monitor.model.camera_model import CameraModel
from monitor.model.labels import PublicAlertPolicy


class ZoneSummary(msgspec.Struct, frozen=True):
    """One of a camera's zones.

    Attributes:
        name: The zone's name.
        action: Whether people in the zone are ignored or raise an alert.
        area: The polygon's vertices as [x, y], in fractions of the image size.
        hours: The schedule of a drawn zone. None for a zone of the config file, which the API cannot change.
    """

    name: str
    action: Literal["ignore", "alert"]
    area: tuple[tuple[float, ...], ...]
    hours: list[str] | None


class LabelSummary(msgspec.Struct, frozen=True):
    """One of a camera's behaviour labels.

    Attributes:
        name: The label's name.
        policy: Whether a match alerts as usual, always or never.
        example_count: The total number of examples.
        model_example_count: The number of examples that are part of the model, which the API cannot delete.
        missing_example_count: The number of further examples that the label needs before it can match.
        silences_falls: Whether the policy `never` also applies to possible falls.
    """

    name: str
    policy: PublicAlertPolicy = msgspec.field(name="alert")
    example_count: int = msgspec.field(name="examples")
    model_example_count: int = msgspec.field(name="in_model")
    missing_example_count: int = msgspec.field(name="wanted")
    silences_falls: bool


@dataclass(frozen=True)
class ModelSummary:
    """A camera's model and learning state at one instant.

    Attributes:
        is_learning_enabled: False if the config gives the camera a fixed model.
        model: The model that is scoring, if any.
        scene: That model's scene for the current view, if it has one.
        suppressions: The suppressions that verdicts of `normal` have created, newest first.
        threshold: The score that raises an alert.
        false_alerts_per_day: The false-alert budget.
        observed_duration_s: The duration of usable video in the requested period.
        can_restore: Whether `restore_model` has a state to restore.
        snapshots: The states that `undo_operation` can restore, newest first.
    """

    is_learning_enabled: bool
    model: CameraModel | None
    scene: SceneModel | None
    suppressions: tuple[StoredSuppression, ...]
    threshold: float
    false_alerts_per_day: float
    observed_duration_s: float
    can_restore: bool
    snapshots: tuple[Snapshot, ...]
