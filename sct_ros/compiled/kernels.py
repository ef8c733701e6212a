"""The decorators. numba is imported when the first kernel is needed, and keeps what it has compiled on disk."""

import hashlib
import itertools
import logging
import threading
from collections.abc import Callable
from functools import cache, cached_property, update_wrapper
from types import FunctionType
from typing import Any, TypeVar, cast, get_args, get_type_hints

import numpy as np

from sct_ros.compiled.arguments import Layout

Function = TypeVar("Function", bound=Callable[..., Any])

KERNELS: list["Kernel"] = []  # of all modules that have been imported
compiling = threading.Event()  # set once a kernel was not found on disk
run_uncompiled = threading.Event()  # while set, a kernel that is not ready runs as Python, and is not waited for

# Dividing by zero gives infinity, and costs no test. Nothing is called from C, so no entry for that is compiled.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_KERNEL_OPTIONS = _OPTIONS | {"nogil": True}
_SOURCES: dict[object, Any] = {}  # the Python function of each kernel and subroutine
_known_to_numba: set[object] = set()
_lock = threading.RLock()


def kernel(function: Function) -> Function:
    """Each argument is annotated with `int`, `float`, `bool` or a type from `arguments.py`, and given by position."""
    compiled = Kernel(function)
    KERNELS.append(compiled)
    _SOURCES[compiled] = function
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """For kernels to call. Called from Python, it is the function that it was."""
    _SOURCES[function] = function
    return function


class Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function = function
        self._machine_code: Callable[..., Any] | None = None
        self._needs_converting = False

    def __call__(self, *arguments: Any) -> Any:
        if self._machine_code and not self._needs_converting:
            try:
                return self._machine_code(*arguments)
            except TypeError:  # most callers give the right types, and converting takes longer than many a kernel
                self._needs_converting = True
        converted = [convert(argument) for convert, argument in zip(self._types, arguments, strict=True)]
        if self._machine_code:
            return self._machine_code(*converted)
        if not run_uncompiled.is_set():
            self.load()
        with np.errstate(all="ignore"):
            return (self._machine_code or self._function)(*converted)

    def load(self) -> None:
        """Read the machine code from disk, or compile it."""
        with _lock:
            if not self._machine_code:
                self._machine_code = _machine_code(self._function, self._types)

    @cached_property
    def _types(self) -> list[Any]:
        """For each argument, a `Layout` or the type of a number."""
        hints = get_type_hints(self._function, include_extras=True)
        return [get_args(hint)[1] if get_args(hint) else hint for name, hint in hints.items() if name != "return"]


def _machine_code(function: Any, types: list[Any]) -> Callable[..., Any]:
    numba = _numba()
    for callee, source in list(_SOURCES.items()):
        if callee not in _known_to_numba:
            numba.extending.overload(callee, _OPTIONS, strict=False)(_giving(source))
            _known_to_numba.add(callee)
    choices = [
        [numba.types.Array(numba.from_dtype(dtype), kind.axes, "C") for dtype in kind.dtypes]
        if isinstance(kind, Layout)
        else [numba.typeof(kind())]
        for kind in types
    ]
    signatures = list(itertools.product(*choices))
    # numba names its files after the function, and does not notice a change to what that uses from another module.
    named = FunctionType(function.__code__, function.__globals__)
    named.__qualname__ = f"{function.__name__}_{_fingerprint(function)}"
    try:
        return numba.njit(signatures, cache=True, **_KERNEL_OPTIONS)(named)
    except (RuntimeError, OSError):  # neither the package's folder nor the user's cache can be written to
        return numba.njit(signatures, **_KERNEL_OPTIONS)(named)


def _giving(source: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *argument_types: source


@cache
def _fingerprint(function: Any) -> str:
    """Of a function's code, and of the constants and functions that it uses."""
    code = function.__code__
    parts = [code.co_code, code.co_consts, code.co_names]
    for name in code.co_names:
        used = function.__globals__.get(name)
        if isinstance(used, int | float | tuple | np.dtype):
            parts.append(used)
        elif isinstance(used, Kernel | FunctionType) and _SOURCES.get(used, function) is not function:
            parts.append(_fingerprint(_SOURCES[used]))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


@cache
def _numba() -> Any:
    import numba
    from numba.core import event

    class Announcer(event.Listener):
        def on_start(self, started: Any) -> None:
            if not compiling.is_set() and started.data["dispatcher"].py_func.__module__.startswith("sct_ros."):
                compiling.set()
                logging.getLogger("sct_ros").warning("sct_ros is compiling for this machine: once, for a minute or so.")

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
    return numba
