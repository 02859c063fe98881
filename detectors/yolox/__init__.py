"""The YOLOX-Nano detector. This file imports nothing, so that `weights` can be imported without ONNX Runtime."""
