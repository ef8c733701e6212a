"""Getting all kernels ready before they are needed: at once, or in the background."""

import atexit
import threading
import time

from sct_ros.compiled.kernels import KERNELS, compiling, run_uncompiled

_LONGEST_KERNEL = 10.0  # seconds of compiling


def load_kernels() -> None:
    """Those of the modules that have been imported."""
    for kernel in KERNELS:
        kernel.load()


class BackgroundLoader:
    """Waits for kernels that are on disk, and leaves the others to a thread that compiles them.

    Until then those run as Python, with the same results but far more slowly.
    """

    def __init__(self) -> None:
        self._stopped = False
        self._thread = threading.Thread(target=self._load, name="sct compiler", daemon=True)
        run_uncompiled.set()
        atexit.register(self._stop)
        self._thread.start()
        # Nothing else is done meanwhile: Ctrl-C while two threads import can leave Python's import lock taken.
        while self._thread.is_alive() and not compiling.is_set():
            time.sleep(0.005)

    @property
    def is_compiling(self) -> bool:
        return self._thread.is_alive()

    def _stop(self) -> None:
        """Finish the kernel at hand, since the compiler must not be running when the process ends."""
        self._stopped = True
        if self._thread.is_alive():
            self._thread.join(_LONGEST_KERNEL)

    def _load(self) -> None:
        try:
            for kernel in KERNELS:
                if not self._stopped:
                    kernel.load()
        finally:
            run_uncompiled.clear()
