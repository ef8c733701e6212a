"""A strict stand-in for pycuda. Copies wait for `synchronize`, and every call needs the context to be current."""

import itertools
import threading

import numpy as np

memory = {}  # device address: bytes
pinned = []
fail_next_synchronize = False
_thread, _addresses = threading.local(), itertools.count(0x1000, 0x1000)


class Error(Exception):
    pass


def depth():
    return getattr(_thread, "depth", 0)


def need_context():
    if not depth():
        raise AssertionError("no context is current on this thread")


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

    def __init__(self, number):
        assert number == 0

    def name(self):
        return self.model

    def compute_capability(self):
        return 8, 7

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
        work, self.queues[self.handle] = self.queues[self.handle], []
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
    assert host.nbytes <= len(memory[int(device)])
    return host.reshape(-1).view(np.uint8), memory[int(device)][: host.nbytes]


def memcpy_htod_async(dest, src, stream=None):
    host, device = _bytes(src, dest)
    Stream.queues[stream.handle].append(lambda: np.copyto(device, host))


def memcpy_dtoh_async(dest, src, stream=None):
    host, device = _bytes(dest, src)
    Stream.queues[stream.handle].append(lambda: np.copyto(host, device))
