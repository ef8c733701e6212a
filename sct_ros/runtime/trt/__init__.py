"""TensorRT: building, storing, checking and running engines."""
