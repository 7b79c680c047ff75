"""A matrix as a stream of blocks that fit the cache. Of a symmetric one, only what is below the diagonal counts.

The matrix is cut into fixed cells, and each cell into blocks. A cell is the unit of random seeds and of parallel
work, so a matrix is the same however its cells are shared out.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from symlr.protocols import Array, ArrayFunction

CELL = 256, 8192  # the second is a multiple of the first, so the diagonal crosses one cell in each row of cells
BLOCK = 1 << 17  # entries: few enough for the cache, and enough that threads seldom meet at the interpreter's lock

Region = tuple[slice, slice]


class Block(NamedTuple):
    """Observations, and which of them were made; None stands for all."""

    rows: slice
    columns: slice
    values: Array
    seen: Array | None = None

    def mapped(self, function: ArrayFunction, dtype: DTypeLike) -> Array:
        """Return the function of each observation, and zero for each missing one."""
        if self.seen is None:
            return function(self.values)
        out = np.zeros(self.values.shape, dtype)
        out[self.seen] = function(self.values[self.seen])
        return out


class Source(Protocol):
    """Where observations come from."""

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""

    @property
    def symmetric(self) -> bool:
        """Whether only what is below the diagonal counts."""

    def blocks(self, cell: Region) -> Iterator[Block]:
        """Yield the blocks of a cell, the same ones at each call."""


def keep_temporaries() -> None:
    """Keep glibc from returning each block's temporaries to the system, and faulting them in again for the next.

    It holds on to twice the largest allocation that it has seen freed, up to 32 MiB. This halves the cost of a draw.
    """
    np.empty(1 << 24, np.uint8)


def regions(source: Source, size: tuple[int, int] = CELL, within: Region | None = None) -> Iterator[Region]:
    """Cut the matrix, or a part of it, into rectangles of at most `size`. None reaches past the diagonal's square."""
    rows, columns = within or (slice(0, source.shape[0]), slice(0, source.shape[1]))
    for top in range(rows.start, rows.stop, size[0]):
        bottom = min(top + size[0], rows.stop)
        right = min(columns.stop, bottom) if source.symmetric else columns.stop
        for left in range(columns.start, right, size[1]):
            yield slice(top, bottom), slice(left, min(left + size[1], right))


def for_each_cell(source: Source, job: Callable[[Region], None], threads: int) -> None:
    """Do a job on every cell."""
    keep_temporaries()
    if threads == 1:
        for cell in regions(source):
            job(cell)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(job, regions(source)))


def block_regions(source: Source, cell: Region) -> Iterator[Region]:
    """Cut a cell into blocks of whole rows."""
    return regions(source, (max(1, BLOCK // (cell[1].stop - cell[1].start)), CELL[1]), cell)


def below_diagonal(rows: slice, columns: slice) -> Array:
    """Return which entries of a region lie strictly below the diagonal."""
    return np.tri(rows.stop - rows.start, columns.stop - columns.start, rows.start - columns.start - 1, dtype=bool)


def entries(source: Source, block: Block, function: ArrayFunction, dtype: DTypeLike) -> Array:
    """Return `Block.mapped`, with zeros on and above the diagonal of a symmetric matrix."""
    values = block.mapped(function, dtype)
    crossed = source.symmetric and block.columns.stop > block.rows.start
    return np.where(below_diagonal(block.rows, block.columns), values, 0) if crossed else values
