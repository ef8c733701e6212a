"""The types of a kernel's arguments, beside `int`, `float` and `bool`.

Each argument is converted to its type, so a kernel is compiled only once, and no unusual input stalls a running node.
An array that a kernel changes in place must have its type already, or the kernel would change a copy.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike


class Layout:
    """A contiguous array with this type of element and this number of axes. One of type `also` is left so."""

    def __init__(self, dtype: DTypeLike, axes: int = 1, also: DTypeLike | None = None) -> None:
        self.dtypes = [np.dtype(dtype)] if also is None else [np.dtype(dtype), np.dtype(also)]
        self.axes = axes

    def __call__(self, values: ArrayLike) -> np.ndarray:
        is_other = len(self.dtypes) > 1 and np.asarray(values).dtype == self.dtypes[1]
        array = np.ascontiguousarray(values, self.dtypes[is_other])
        return array if array.flags.writeable else array.copy()  # to numba, a read-only array is of another type


Floats = Annotated[np.ndarray, Layout(np.float64)]
Floats2D = Annotated[np.ndarray, Layout(np.float64, 2)]
Floats3D = Annotated[np.ndarray, Layout(np.float64, 3)]
Singles = Annotated[np.ndarray, Layout(np.float32)]
Singles2D = Annotated[np.ndarray, Layout(np.float32, 2)]
Coordinates = Annotated[np.ndarray, Layout(np.float64, 2, also=np.float32)]  # as a cloud has them
Indices = Annotated[np.ndarray, Layout(np.uint32)]  # unsigned, which spares each use a test for a negative one
Integers = Annotated[np.ndarray, Layout(np.int64)]
Integers2D = Annotated[np.ndarray, Layout(np.int64, 2)]
Pairs = Annotated[np.ndarray, Layout(np.uint32, 2)]  # (pairs, 2) indices
Mask = Annotated[np.ndarray, Layout(np.bool_)]
Mask2D = Annotated[np.ndarray, Layout(np.bool_, 2)]

Record = Any  # one element of an array of a `record_type`
