"""Loops in plain Python that numba turns into machine code.

    @kernel
    def lengths(vectors: Floats2D) -> np.ndarray:
        ...

A `kernel` is called from Python or from another kernel; a `subroutine` is a part of kernels. Both are written with
loops, numbers, tuples and `math`. Array expressions, slice assignments and sorting cost seconds of compiling each, so
they stay in the Python around a kernel. No index is checked, so one that comes from a coordinate must be bounded.
`NUMBA_BOUNDSCHECK=1` checks them all, and `NUMBA_DISABLE_JIT=1` runs the same code as Python, for a debugger.
"""

from sct_ros.compiled.arguments import (
    Coordinates,
    Floats,
    Floats2D,
    Floats3D,
    Indices,
    Integers,
    Integers2D,
    Layout,
    Mask,
    Mask2D,
    Pairs,
    Record,
    Singles,
    Singles2D,
)
from sct_ros.compiled.kernels import kernel, subroutine
from sct_ros.compiled.records import Column, record_type

__all__ = [
    "Column",
    "Coordinates",
    "Floats",
    "Floats2D",
    "Floats3D",
    "Indices",
    "Integers",
    "Integers2D",
    "Layout",
    "Mask",
    "Mask2D",
    "Pairs",
    "Record",
    "Singles",
    "Singles2D",
    "kernel",
    "record_type",
    "subroutine",
]
