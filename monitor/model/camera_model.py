"""The complete result of training."""

import hashlib
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from monitor.common.clock import DAY_S
from monitor.common.msgpack import encode_record
from monitor.features.scene_model import SceneModel
from monitor.features.speed_model import SpeedModel
from monitor.measurements.codebook import Codebook
from monitor.measurements.view import View, find_matching_view
from monitor.model.behaviour import BehaviourModel
from monitor.model.calibration import Calibration
from monitor.model.labels import BehaviourLabel
from monitor.model.motifs import MotifModel
from monitor.topics.classifiers import BaselineClassifier

_ID_LENGTH = 16


def compute_model_id(content: object) -> str:
    """Return the hash of the MessagePack encoding of `content`."""
    return hashlib.sha256(encode_record(content)).hexdigest()[:_ID_LENGTH]


class OriginalFile(NamedTuple):
    """The id and the complete content of a model file of an older format."""

    model_id: str
    content: bytes


class CameraModel(Struct, frozen=True, dict=True):
    """All fitted parameters for one camera. `id` depends on the stored keys and their order.

    Attributes:
        detector: Name of the detector that produced the training measurements.
        codewords: The motion codebook. Shape (codebook_size, DESCRIPTOR_SIZE).
        speed_model: Usual speed, for views that have no scene model.
        scenes: The maps of each known view.
        behaviour: The S-LDA model.
        calibration: Converts losses to scores.
        person_count: Number of people in the training video.
        duration_s: Duration of the training video.
        classifier: If set, action classification uses it instead of S-LDA.
        labels: Few-shot behaviour labels.
        motifs: Motifs and precedence tables, if they were trained.
        is_converted: Whether the model was trained by a release before routes were learned.
    """

    detector: str
    codewords: np.ndarray
    speed_model: SpeedModel = field(name="gait")
    scenes: list[SceneModel]
    behaviour: BehaviourModel
    calibration: Calibration
    person_count: int = field(name="people")
    duration_s: float
    classifier: BaselineClassifier | None = None
    labels: tuple[BehaviourLabel, ...] = field(default=(), name="names")
    motifs: MotifModel | None = None
    is_converted: bool = False

    @cached_property
    def id(self) -> str:
        """A hash of the content, which stored alerts refer to. A stored model keeps its id in every release."""
        return self.original_file.model_id if self.original_file else compute_model_id(self)

    @cached_property
    def codebook(self) -> Codebook:
        """`codewords`, as a quantizer of motion descriptors."""
        return Codebook(self.codewords)

    @cached_property
    def original_file(self) -> OriginalFile | None:
        """The file of an older format that `load_model` converted to this instance. A modified copy has none."""
        return None

    @property
    def min_measurable_rate_per_day(self) -> float:
        """The lowest false-alert rate that `duration_s` of training video can measure."""
        return DAY_S / self.duration_s

    def find_scene(self, view: View | None) -> SceneModel | None:
        """Return the scene model of `view`, or None if the view is unknown."""
        if view is None:
            return None
        scene_index = find_matching_view(view, [scene.view for scene in self.scenes])
        return None if scene_index is None else self.scenes[scene_index]
