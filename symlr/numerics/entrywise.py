"""Entrywise functions of several arrays that are broadcast against each other.

A likelihood log p(y | w, θ) is such a function: y and w are matrices, and θ may be a number or a column. These helpers
evaluate it in blocks that fit the cache, at only some entries, or once for each distinct set of arguments. Here a
formula that is fast, but is 0/0 at zero, is mended at that one entry by a careful one:

>>> w = np.array([0.0, np.pi / 2])
>>> with np.errstate(invalid="ignore"):
...     fast = np.sin(w) / w
>>> patched(fast, np.isnan(fast), lambda w: np.sinc(w / np.pi), [w]).round(3)
array([1.   , 0.637])
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from symlr.protocols import Array

Entrywise = Callable[..., Array]
BLOCK = 1 << 16  # entries at a time, so that temporaries stay in the cache


def in_blocks(function: Entrywise, arrays: Sequence[Array], dtype: DTypeLike, size: int = BLOCK) -> Array:
    """Return ``function(*arrays)``, computed in blocks. No argument is expanded: a column stays a column."""
    out = np.empty(np.broadcast_shapes(*(array.shape for array in arrays)), dtype)

    def fill(part: Array, arguments: list[Array]) -> None:
        if part.size <= size:
            part[...] = function(*arguments)
            return
        # Cut along the first axis that can be cut. If a single row is still too long, the next call cuts that.
        axis = next(i for i, length in enumerate(part.shape) if length > 1)
        rows_at_once = max(1, size * part.shape[axis] // part.size)
        for start in range(0, part.shape[axis], rows_at_once):
            rows = (slice(None),) * axis + (slice(start, start + rows_at_once),)
            fill(part[rows], [_cut(argument, axis, rows) for argument in arguments])

    if out.size:
        with np.errstate(all="ignore"):
            fill(out, [_aligned(array, out.ndim) for array in arrays])
    return out


def _aligned(array: Array, ndim: int) -> Array:
    """Return a single value as a scalar, and any other array with the leading axes that broadcasting would add."""
    if array.size == 1:
        return array.reshape(())
    return array.reshape((1,) * (ndim - array.ndim) + array.shape)


def _cut(array: Array, axis: int, rows: tuple[slice, ...]) -> Array:
    """Return some rows of an array, or all of it if it is broadcast along that axis."""
    if array.ndim and array.shape[axis] > 1:
        return array[rows]
    return array


def chosen(arrays: Sequence[Array], shape: tuple[int, ...], places: Array) -> list[Array]:
    """Return each array at some flat places of the common shape. A scalar stays one."""
    return [np.broadcast_to(array, shape).take(places) if array.ndim else array for array in arrays]


def patched(result: Array, wrong: Array, function: Entrywise, arrays: Sequence[Array]) -> Array:
    """Return the result with the `wrong` entries computed again, by `function` of the arrays in float64."""
    if wrong.any():
        result, places = np.array(result), np.flatnonzero(wrong)
        result.put(places, function(*(array.astype(float) for array in chosen(arrays, result.shape, places))))
    return result


def once_each(function: Entrywise, *arrays: Array) -> Array:
    """Return a costly function of flat float64 arrays, evaluated once for each distinct set of arguments."""
    rows, places = distinct_rows(arrays)
    return function(*rows.T)[places]


def distinct_rows(arrays: Sequence[Array]) -> tuple[Array, Array]:
    """Return the distinct sets of arguments as rows, and the number of the row for each entry.

    >>> rows, places = distinct_rows([np.array([2, 1, 2]), np.array(7)])
    >>> rows.tolist(), places.tolist()
    ([[1.0, 7.0], [2.0, 7.0]], [1, 0, 1])
    """
    columns = np.broadcast_arrays(*arrays)
    table = np.stack([column.ravel() for column in columns], axis=1, dtype=float)
    order = np.lexsort(table.T)
    is_new = np.r_[True, (table[order[1:]] != table[order[:-1]]).any(axis=1)]
    places = np.empty(len(order), np.intp)
    places[order] = np.cumsum(is_new) - 1
    return table[order[is_new]], places.reshape(columns[0].shape)
