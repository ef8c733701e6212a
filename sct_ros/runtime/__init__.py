"""Inference: the `Recognizer`, its back ends and TensorRT engines."""
