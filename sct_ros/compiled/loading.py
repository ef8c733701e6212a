"""Getting all kernels ready before they are needed: at once, or in the background."""

import atexit
import threading

from sct_ros.compiled.kernels import KERNELS, compiling, run_uncompiled


def load_kernels() -> None:
    """Those of the modules that have been imported."""
    for kernel in KERNELS:
        kernel.load()


class BackgroundLoader:
    """Loads the kernels on a thread. Meanwhile each runs as Python, with the same results but far more slowly."""

    def __init__(self) -> None:
        self._stopped = False
        self._thread = threading.Thread(target=self._load, name="sct compiler", daemon=True)
        run_uncompiled.set()
        self._thread.start()
        atexit.register(self._stop)

    @property
    def is_compiling(self) -> bool:
        return self._thread.is_alive() and compiling.is_set()

    def wait_unless_compiling(self) -> None:
        """Reading them from disk is worth waiting for."""
        while self._thread.is_alive() and not compiling.is_set():
            self._thread.join(0.005)

    def _stop(self) -> None:
        """Finish the kernel at hand, since the compiler must not be running when the process ends."""
        self._stopped = True
        self._thread.join()

    def _load(self) -> None:
        try:
            for kernel in KERNELS:
                if not self._stopped:
                    kernel.load()
        finally:
            run_uncompiled.clear()
