"""A strict stand-in for pycuda. Copies wait for `synchronize`, and every call needs the context to be current."""

import itertools
import threading
from collections import Counter

import numpy as np

memory = {}  # device address: bytes
pinned = []
counts = Counter()  # of copies, launches, waits and reshapes
fail_next_synchronize = False
_thread = threading.local()
_SPACING = 1 << 32  # between allocations, so that an address within one tells which it is
_addresses = itertools.count(_SPACING, _SPACING)


class Error(Exception):
    pass


def depth():
    return getattr(_thread, "depth", 0)


def need_context():
    if not depth():
        raise AssertionError("no context is current on this thread")


def view(address, size):
    """`size` bytes of device memory, which must lie within one allocation."""
    offset = address % _SPACING
    found = memory[address - offset][offset : offset + size]
    assert len(found) == size, "past the end of an allocation"
    return found


def init(flags=0):
    pass


class Context:
    def push(self):
        _thread.depth = depth() + 1

    @staticmethod
    def pop():
        need_context()
        _thread.depth -= 1


class Device:
    model = "Stand-in"
    capability = (8, 7)

    def __init__(self, number):
        assert number == 0

    def name(self):
        return self.model

    def compute_capability(self):
        return self.capability

    def retain_primary_context(self):
        return Context()


class DeviceAllocation:
    def __init__(self, size):
        self._address = next(_addresses)
        memory[self._address] = np.full(size, 0xFF, np.uint8)

    def __int__(self):
        return self._address

    def free(self):
        need_context()
        del memory[self._address]


class Stream:
    queues = {}

    def __init__(self, flags=0):
        need_context()
        self.handle = next(_addresses)
        self.queues[self.handle] = []

    def synchronize(self):
        global fail_next_synchronize  # noqa: PLW0603
        need_context()
        counts["waits"] += 1
        work = self.queues[self.handle]
        self.queues[self.handle] = []
        if fail_next_synchronize:
            fail_next_synchronize = False
            raise Error("cuStreamSynchronize failed: unspecified launch failure")
        for step in work:
            step()


def mem_alloc(size):
    need_context()
    return DeviceAllocation(size)


def pagelocked_empty(shape, dtype, order="C", mem_flags=0):
    need_context()
    pinned.append(np.full(shape, np.nan, dtype))
    return pinned[-1]


def _bytes(host, device):
    need_context()
    assert host.flags.c_contiguous
    assert any(host.base is array for array in pinned), "an asynchronous copy needs pinned memory"
    counts["copies"] += 1
    return host.reshape(-1).view(np.uint8), view(int(device), host.nbytes)


def memcpy_htod_async(dest, src, stream=None):
    host, device = _bytes(src, dest)
    Stream.queues[stream.handle].append(lambda: np.copyto(device, host))


def memcpy_dtoh_async(dest, src, stream=None):
    host, device = _bytes(dest, src)
    Stream.queues[stream.handle].append(lambda: np.copyto(host, device))
