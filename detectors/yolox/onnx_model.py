"""Runs YOLOX on ONNX Runtime, with the graph reduced to the person class and a dynamic input size."""

import os
from functools import lru_cache
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads this when it is first imported.

import numpy as np
import onnx
import onnxruntime

from detectors.errors import DetectorError
from detectors.yolox.weights import MISSING_WEIGHTS_HINT

HEAD_STRIDES = (8, 16)  # The third head, with stride 32, adds nothing for people under 200 pixels tall.
INPUT_ALIGNMENT_PX = 32  # The width and height of the input must be multiples of this.
PADDING_VALUE = 114  # The gray level that YOLOX was trained with.
MIN_CONFIDENCE = 0.15

_OUTPUT_COLUMN_COUNT = 6  # x, y, log width, log height, objectness, person probability
_LOG_SEVERITY_FATAL = 4


class YoloxModel:
    """A single-threaded CPU inference session for the ONNX file at `weights_path`.

    Raises:
        DetectorError: The file is not a YOLOX network.
    """

    def __init__(self, weights_path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # It would cache an allocation plan for every input size.
        options.log_severity_level = _LOG_SEVERITY_FATAL
        try:
            model = onnx.load(weights_path, format="protobuf", load_external_data=False)
            _specialize_graph(model.graph)
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, providers=["CPUExecutionProvider"]
            )
            self._input_name = self._session.get_inputs()[0].name
            self.predict_boxes(np.zeros((32, 64, 3), np.uint8))  # Fail now if the graph cannot run.
        except Exception:  # The errors of protobuf and ONNX Runtime have no narrower common base class.
            raise DetectorError(f"{weights_path}: not a YOLOX network in ONNX format. {MISSING_WEIGHTS_HINT}") from None

    def predict_boxes(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Detect people, without non-maximum suppression.

        Args:
            image: uint8 BGR of any size. Shape (height, width, 3).

        Returns:
            Boxes in pixels, with shape (box_count, 4), and their confidences, with shape (box_count,).
        """
        image_height, image_width = image.shape[:2]
        input_height = align_input_size(image_height)
        input_width = align_input_size(image_width)
        batch = np.full((1, 3, input_height, input_width), PADDING_VALUE, np.float32)
        batch[0, :, :image_height, :image_width] = image.transpose(2, 0, 1)
        predictions = self._session.run(None, {self._input_name: batch})[0][0]
        confidences = predictions[:, 4] * predictions[:, 5]
        indices = (confidences > MIN_CONFIDENCE).nonzero()[0]
        predictions = predictions.take(indices, 0)
        grid = _build_output_grid(input_height, input_width).take(indices, 0)
        strides = grid[:, 2:]
        centers = (predictions[:, :2] + grid[:, :2]) * strides
        half_sizes = np.exp(predictions[:, 2:4]) * strides / 2
        return np.concatenate([centers - half_sizes, centers + half_sizes], axis=1), confidences[indices]


def align_input_size(size_px: int) -> int:
    """Round `size_px` up to a multiple of `INPUT_ALIGNMENT_PX`. The inference cost depends on the rounded size."""
    return -(-size_px // INPUT_ALIGNMENT_PX) * INPUT_ALIGNMENT_PX


@lru_cache(maxsize=64)
def _build_output_grid(input_height: int, input_width: int) -> np.ndarray:
    """Return the grid column, grid row and stride of each prediction. Shape (prediction_count, 3)."""
    grids = []
    for stride in HEAD_STRIDES:
        rows, columns = np.indices((input_height // stride, input_width // stride)).reshape(2, -1)
        grids.append(np.column_stack([columns, rows, np.full_like(columns, stride)]))
    return np.vstack(grids).astype(np.float32)


def _specialize_graph(graph: onnx.GraphProto) -> None:
    """Make the input size dynamic, keep only the person class, and remove the coarsest head, in place."""
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    producers = {node.output[0]: node for node in graph.node}
    _make_input_size_dynamic(graph)
    _keep_person_class(graph, initializers, producers)
    output_node = producers[graph.output[0].name]
    head_concatenation = producers[output_node.input[0]]
    del head_concatenation.input[len(HEAD_STRIDES) :]
    _fuse_focus_layer(graph, initializers)
    _remove_unused_nodes(graph)


def _make_input_size_dynamic(graph: onnx.GraphProto) -> None:
    spatial_dimensions = graph.input[0].type.tensor_type.shape.dim[2:]
    for dimension, name in zip(spatial_dimensions, ("height", "width"), strict=True):
        dimension.dim_param = name
    graph.output[0].type.tensor_type.ClearField("shape")
    del graph.value_info[:]


def _keep_person_class(
    graph: onnx.GraphProto, initializers: dict[str, onnx.TensorProto], producers: dict[str, onnx.NodeProto]
) -> None:
    """Reduce the 80 classes to the first, which is "person"."""
    consumer_types = {name: node.op_type for node in graph.node for name in node.input}
    for node in graph.node:
        if node.op_type == "Sigmoid" and consumer_types.get(node.output[0]) == "Concat":
            convolution = producers[node.input[0]]
            for name in convolution.input[1:]:
                first_channel = onnx.numpy_helper.to_array(initializers[name])[:1]
                initializers[name].CopyFrom(onnx.numpy_helper.from_array(first_channel, name))
        elif node.op_type == "Reshape":
            node.input[1] = "prediction_shape"
    prediction_shape = np.array([1, _OUTPUT_COLUMN_COUNT, -1], np.int64)
    graph.initializer.append(onnx.numpy_helper.from_array(prediction_shape, "prediction_shape"))


def _fuse_focus_layer(graph: onnx.GraphProto, initializers: dict[str, onnx.TensorProto]) -> None:
    """Replace the space-to-depth step (12 channels) and the 3x3 convolution after it with one 6x6 convolution."""
    convolution = next(node for node in graph.node if node.op_type == "Conv")
    kernel = initializers[convolution.input[1]]
    if kernel.dims[1:] != [12, 3, 3]:
        return
    weights = onnx.numpy_helper.to_array(kernel).reshape(-1, 2, 2, 3, 3, 3).transpose(0, 3, 4, 2, 5, 1)
    kernel.CopyFrom(onnx.numpy_helper.from_array(weights.reshape(-1, 3, 6, 6), kernel.name))
    convolution.input[0] = graph.input[0].name
    del convolution.attribute[:]
    convolution.attribute.append(onnx.helper.make_attribute("strides", [2, 2]))
    convolution.attribute.append(onnx.helper.make_attribute("pads", [2, 2, 2, 2]))


def _remove_unused_nodes(graph: onnx.GraphProto) -> None:
    """Delete the nodes that the output does not depend on. ONNX Runtime would otherwise run them."""
    required_names = {graph.output[0].name}
    for index, node in reversed(list(enumerate(graph.node))):
        if required_names.isdisjoint(node.output):
            del graph.node[index]
        else:
            required_names.update(node.input)
