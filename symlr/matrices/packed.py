"""A matrix in 16 bits an entry. It needs the extra ``fast``.

Rounding to the nearest would move every copy of an atom the same way, and a constant of 0.001 in each entry of a large
matrix is itself a spike. So entries are rounded up or down at random, by one fixed draw for each antidiagonal. That
adds noise of mean zero and a few millionths of the entries' variance.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from symlr.kernels import bfloat
from symlr.protocols import Array

_ALIGNED = 32  # entries to which rows are padded with zeros, so that the vectorised loop has no remainder


def _padded(size: Array | int) -> Array:
    return np.asarray(-(-size // _ALIGNED) * _ALIGNED)


def _row_starts(widths: Array) -> Array:
    """Return where each row begins, when rows 0, 4, 8, ... are stored first, then rows 1, 5, 9, ..., and so on.

    A product reads four neighbouring rows at a time. In this order it follows four long runs of memory, which the
    processor fetches ahead. In the natural order each run would end with its row, and a product be 40% slower.
    """
    order = np.argsort(np.arange(len(widths)) % bfloat.PANEL, kind="stable")
    starts = np.empty_like(widths)
    starts[order] = np.cumsum(widths[order]) - widths[order]
    return starts


class Packed:
    """A rectangle, or a symmetric matrix with a zero diagonal, of which the part below the diagonal is stored."""

    dtype = np.dtype(np.float32)  # of the products

    def __init__(self, shape: tuple[int, int], symmetric: bool, threads: int = 1) -> None:
        self.shape, self._symmetric = shape, symmetric
        self._sides = int(_padded(shape[0])), int(_padded(shape[1]))
        rows = np.arange(self._sides[0], dtype=np.int64)
        self._widths = _padded(rows + 1) if symmetric else np.full(len(rows), self._sides[1])
        self._starts = _row_starts(self._widths)
        entries_above = np.concatenate([[0], np.cumsum(self._widths)])
        self._data = np.zeros(entries_above[-1], np.uint16)
        self._dither = np.random.default_rng(0).integers(1 << 16, size=sum(shape), dtype=np.uint16)
        # Each thread takes a band of rows with an equal share of the entries.
        edges = _padded(np.searchsorted(entries_above, np.linspace(0, len(self._data), threads + 1)))
        self._bands = list(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True))

    @property
    def layout(self) -> tuple[Array, Array, Array, bool]:
        """The entries, the place at which each row starts, the dither for rounding, and whether it is a triangle."""
        return self._data, self._starts, self._dither, self._symmetric

    def write(self, rows: slice, columns: slice, values: Array) -> None:
        """Store a block."""
        block = np.ascontiguousarray(values, np.float32)
        bfloat.write(*self.layout, rows.start, columns.start, block)

    def matmat(self, block: Array, /) -> Array:
        """Return the product with the columns of `block`."""
        forward, backward = self._products(block, block if self._symmetric else block[:0])
        return forward + backward if self._symmetric else forward

    def rmatmat(self, block: Array, /) -> Array:
        """Return the product of the transpose with the columns of `block`."""
        return self.matmat(block) if self._symmetric else self._products(block[:0], block)[1]

    def _products(self, right: Array, left: Array) -> tuple[Array, Array]:
        """Return A · right and Aᵀ · left, for the stored entries A. An argument with no rows stands for zeros."""
        count = right.shape[1]
        lefts, rights = (np.zeros((count, side), np.float32) for side in self._sides)
        lefts[:, : len(left)], rights[:, : len(right)] = left.T, right.T
        forward = np.zeros_like(lefts)

        def multiply(band: tuple[int, int]) -> Array:
            backward = np.zeros_like(rights)
            bfloat.multiply(self._data, self._starts, self._widths, *band, (rights, lefts, forward, backward))
            return backward

        if len(self._bands) == 1:
            backward = multiply(self._bands[0])
        else:
            with ThreadPoolExecutor(len(self._bands)) as pool:
                backward = np.sum(list(pool.map(multiply, self._bands)), axis=0)
        return forward.T[: self.shape[0]], backward.T[: self.shape[1]]
