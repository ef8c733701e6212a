"""Memory in which many tensors cross to or from the GPU in one copy."""

import math
from typing import Any, NamedTuple

import numpy as np

from sct_ros.runtime.trt.store import Shape

_ALIGNMENT = 64  # in float32 values: TensorRT wants each tensor's address to be a multiple of 256 bytes


class Slot(NamedTuple):
    """One tensor's place in a `PackedBuffer`."""

    host: np.ndarray  # a view of the pinned memory, in the tensor's shape
    address: int  # on the device


def footprint(shape: Shape) -> int:
    """How many float32 values a tensor takes in a `PackedBuffer`."""
    return math.ceil(math.prod(shape) / _ALIGNMENT) * _ALIGNMENT


class PackedBuffer:
    """Pinned host memory and device memory for `capacity` float32 values, laid out alike.

    The CUDA context must be current in every call.
    """

    def __init__(self, cuda: Any, capacity: int) -> None:
        self._cuda = cuda
        self._host = cuda.pagelocked_empty(capacity, np.float32)
        self._device = cuda.mem_alloc(self._host.nbytes)
        self._used = 0

    def clear(self) -> None:
        self._used = 0

    def reserve(self, shape: Shape) -> Slot:
        """The next free place."""
        start = self._used
        self._used += footprint(shape)
        host = self._host[start : start + math.prod(shape)].reshape(shape)
        return Slot(host, int(self._device) + start * self._host.itemsize)

    def upload(self, stream: Any) -> None:
        """Queue a copy of all that is reserved to the device."""
        self._cuda.memcpy_htod_async(self._device, self._host[: self._used], stream)

    def download(self, stream: Any) -> None:
        """Queue a copy of all that is reserved from the device."""
        self._cuda.memcpy_dtoh_async(self._host[: self._used], self._device, stream)

    def free(self) -> None:
        self._device.free()
        del self._host
