"""Recognising numbers in a file that were float32 before they were written out."""

from typing import TYPE_CHECKING

import numpy as np

from symlr.protocols import Array

if TYPE_CHECKING:
    pass

_GLANCE = 9999  # entries that are looked at before the whole of a matrix is compared with its float32 copy


def as_written(values: Array) -> Array:
    """Give float32 back to numbers that a text file has widened, so that they match an atom within that rounding."""
    if type(values) is not np.ndarray or values.dtype != np.float64:
        return values
    with np.errstate(all="ignore"):
        some = values.ravel()[:: 1 + values.size // _GLANCE]
        # Counts and halves are exact in either type, and say nothing of where they came from.
        if not (np.any(some * 1024 % 1 > 0) and np.array_equal(some.astype(np.float32), some, equal_nan=True)):
            return values
        return single if np.array_equal(single := values.astype(np.float32), values, equal_nan=True) else values
