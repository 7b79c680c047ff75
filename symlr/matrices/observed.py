"""The observed entries of a user's matrix, however it is stored, and the ways in which an estimator reads them.

    blocks   rectangles that fit the cache, for entrywise functions (`entrywise.py`) and so for `estimate`
    strips   whole rows or whole columns, for the steps of `FisherPCA`
    sample   some entries, each with a weight, for the channel's parameters and the checks

Each shows nan where an entry is missing. The diagonal of a symmetric matrix always is.
"""

import mmap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from symlr.matrices.blocks import CELL, Block, Region, below_diagonal, block_regions
from symlr.matrices.listed import ListedEntries
from symlr.matrices.strips import COLUMNS, ROWS, Strip, full_strips, listed_strips
from symlr.protocols import Array

_LISTED_SHARE = 0.15  # of the entries: with fewer observed, lists are quicker than full lines
_KEPT = 1 << 24  # entries up to which strips of float32 are kept for the next pass, in 64 MiB for each side
_MASK_SAMPLE = 1 << 20  # places from which the share under a mask is found, to a twentieth of a percent

Mask = Callable[[Array, Array], Array]  # says which entries (row, column) are to be taken as missing
Cells = tuple[Array, Array, Array]  # rows, columns and values, which broadcast


class Entries(NamedTuple):
    """Some observations, and the share of all observations that each stands for."""

    rows: Array
    columns: Array
    values: Array
    shares: Array


class Units(NamedTuple):
    """The fit sees y, and w, of column j as (y - origin_j)/unit_j. A constant column has the unit 0, and is unseen."""

    origin: Array
    unit: Array
    common: float = 1.0  # the unit of the scores and of the rows' offsets: that of the columns, if they share one

    def removed(self, values: Array, columns: Array) -> Array:
        """Return values of the data as the fit sees them."""
        unit = self.unit[columns]
        return (values - self.origin[columns]) / np.where(unit > 0, unit, np.nan)

    def restored(self, values: Array, columns: Array | slice) -> Array:
        """Return values of y or of w in the data's own terms."""
        return self.origin[columns] + self.unit[columns] * values


@dataclass(frozen=True, eq=False)
class Observations:
    """A matrix with gaps. `validation.checked_matrix` makes one from what a user gave.

    >>> data = Observations(np.array([[9.0, 9, 9], [1, 9, 9], [2, np.nan, 9]]), symmetric=True)
    >>> next(data.strips(ROWS, float)).values[0].tolist()
    [nan, 1.0, 2.0]
    >>> data.sample(10, np.random.default_rng(0)).values.tolist()
    [1.0, 2.0]
    """

    values: Any  # an array, perhaps mapped from a file, or a csr_array
    symmetric: bool = False  # an array is then read below its diagonal, and a csr_array must hold nothing else
    has_gaps: bool = True  # False promises that no entry is missing, which saves looking
    is_listed: bool = False  # whether the absent entries of a csr_array are missing, and not observed zeros
    masks: tuple[Mask, ...] = ()  # further entries to leave out, such as those held out for a test
    units: Units | None = None  # in which the values are shown
    # Rearrangements of `values`, made on first need. Copies with other masks or units share them.
    _arranged: dict[tuple[str, int], Any] = field(default_factory=dict, repr=False)
    _kept: dict[int, list[Strip]] = field(default_factory=dict, repr=False, init=False)  # strips as they are shown

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.values.shape

    @property
    def places(self) -> int:
        """How many entries there could be. A pair of a symmetric matrix counts once."""
        rows, columns = self.shape
        return rows * (rows - 1) // 2 if self.symmetric else rows * columns

    @property
    def has_implicit_zeros(self) -> bool:
        """Whether it is a sparse matrix whose absent entries are observed, and shown as zeros."""
        return sparse.issparse(self.values) and not self.is_listed and self.units is None

    @property
    def explicit(self) -> "Observations":
        """The same, without the zeros that a sparse matrix leaves out."""
        return replace(self, is_listed=True, has_gaps=True) if self.has_implicit_zeros else self

    def without(self, mask: Mask) -> "Observations":
        """Return the same with more entries missing. The mask of a symmetric matrix must be symmetric."""
        return replace(self, masks=(*self.masks, mask), has_gaps=True)

    def within(self, kept: Array) -> "Observations":
        """Return the same with every column missing but those for which `kept` is true."""
        return self if kept.all() else self.without(lambda rows, columns: ~kept[columns])

    def in_units(self, units: Units) -> "Observations":
        """Return the same with its values shown in these units."""
        return replace(self, units=units, has_gaps=True)

    def listed_if_mostly_missing(self) -> "Observations":
        """Return an array that is mostly gaps as lists, so that the cost of a strip follows the observed entries."""
        if sparse.issparse(self.values) or not self.has_gaps:
            return self
        if not 0 < sum(self.counts) < _LISTED_SHARE * self.shape[0] * self.shape[1]:
            return self
        dtype = np.result_type(self.values.dtype, np.float32)
        rows, columns, values = _observed(self.cells(dtype))
        return Observations(sparse.csr_array((values, (rows, columns)), self.shape), self.symmetric, is_listed=True)

    def as_given(self, value: float, column: int) -> float:
        """Return a value as the user gave it."""
        return value if self.units is None else float(self.units.restored(np.asarray(value), np.asarray(column)))

    def _is_masked(self, rows: Array, columns: Array) -> Array:
        """Return which of some entries are under a mask, or on the diagonal of a symmetric matrix."""
        is_masked = np.zeros(np.broadcast_shapes(rows.shape, columns.shape), bool)
        for mask in self.masks:
            is_masked |= mask(rows, columns)
        if self.symmetric:
            is_masked |= rows == columns
        return is_masked

    def _shown(self, rows: Array, columns: Array, values: Array, dtype: DTypeLike) -> Array:
        """Return stored values in their units, with nan where they are masked. The result must not be changed."""
        if self.units is not None:
            values = self.units.removed(values, columns)
        if not (self.masks or self.symmetric):
            return np.asarray(values, dtype, order="C")
        values = np.array(values, dtype, order="C")
        values[self._is_masked(rows, columns)] = np.nan
        return values

    def blocks(self, cell: Region) -> Iterator[Block]:
        """Yield the blocks of a cell."""
        values = self.values[cell]
        if sparse.issparse(values):
            values = np.asarray(ListedEntries(values)) if self.is_listed else values.toarray()
        if self.masks or self.units is not None:
            all_rows, all_columns = np.ogrid[cell]
            values = self._shown(all_rows, all_columns, values, float)
        for rows, columns in block_regions(self, cell):
            part = values[rows.start - cell[0].start : rows.stop - cell[0].start, : columns.stop - columns.start]
            seen = ~np.isnan(part) if self.has_gaps else None
            if self.symmetric and columns.stop > rows.start:
                seen = below_diagonal(rows, columns) & (True if seen is None else seen)
            yield Block(rows, columns, part, seen)
        release(self.values)

    def strips(self, side: int, dtype: DTypeLike) -> Iterator[Strip]:
        """Yield every line of a side once, so a symmetric matrix shows each pair twice. Do not change the values."""
        side = ROWS if self.symmetric else side
        entries = self.values.nnz if self.is_listed else self.shape[0] * self.shape[1]
        if dtype != np.float32 or entries > _KEPT:
            return self._shown_strips(side, dtype)
        if side not in self._kept:
            self._kept[side] = list(self._shown_strips(side, dtype))
        return iter(self._kept[side])

    def _shown_strips(self, side: int, dtype: DTypeLike) -> Iterator[Strip]:
        for strip in self._stored_strips(side):
            lines, partners = strip.places()
            rows, columns = (lines, partners) if side == ROWS else (partners, lines)
            yield strip._replace(values=self._shown(rows, columns, strip.values, dtype))
        release(self.values)

    def _stored_strips(self, side: int) -> Iterable[Strip]:
        if not sparse.issparse(self.values):
            return full_strips(self.values.T if side == COLUMNS else self.values, self.symmetric)
        key = "lists" if self.is_listed else "lines", side
        if key not in self._arranged:
            lines = _mirrored(self.values) if self.symmetric else self.values
            if side == COLUMNS:
                lines = lines.T.tocsr()
            self._arranged[key] = list(listed_strips(lines)) if self.is_listed else lines
        return self._arranged[key] if self.is_listed else full_strips(self._arranged[key])

    def cells(self, dtype: DTypeLike = float) -> Iterator[Cells]:
        """Yield the entries in parts, with each pair of a symmetric matrix once. Gaps may be among them, as nan."""
        if self.is_listed:
            stored = self.values.tocoo()
            for start in range(0, max(stored.nnz, 1), CELL[0] * CELL[1]):
                part = slice(start, start + CELL[0] * CELL[1])
                rows, columns = stored.row[part], stored.col[part]
                yield rows, columns, self._shown(rows, columns, stored.data[part], dtype)
            return
        for strip in self.strips(ROWS, dtype):
            (rows, columns), values = strip.places(), strip.values
            yield rows, columns, np.where(columns < rows, values, np.nan) if self.symmetric else values

    @cached_property
    def counts(self) -> tuple[int, int]:
        """How many observed entries are zero, and how many are not. As in strips, a symmetric matrix has each twice."""
        observed = zeros = 0
        for _, _, values in self.explicit.cells():
            observed += int(np.count_nonzero(~np.isnan(values)))
            zeros += int(np.count_nonzero(values == 0))
        others = observed - zeros
        if self.has_implicit_zeros:
            zeros += round(self.unmasked_share * (self.places - self.values.nnz))
        return (2 * zeros, 2 * others) if self.symmetric else (zeros, others)

    @cached_property
    def unmasked_share(self) -> float:
        """The share of the places that are under no mask."""
        if not self.masks:
            return 1.0
        return 1 - float(self._is_masked(*self._random_places(_MASK_SAMPLE, np.random.default_rng(0))).mean())

    def _random_places(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return every place, or `count` of them at random, in the order of storage."""
        flat = np.arange(self.places) if self.places <= count else np.sort(rng.integers(self.places, size=count))
        if not self.symmetric:
            return flat // self.shape[1], flat % self.shape[1]
        rows = ((1 + np.sqrt(1 + 8.0 * flat)) / 2).astype(np.int64)
        return rows, flat - rows * (rows - 1) // 2

    def sample(self, count: int, rng: np.random.Generator) -> Entries:
        """Return up to about `count` observations, at a cost that does not grow with the size of an array.

        An array is read at random places only. A sparse matrix gives up to half as zeros, and half as other values.
        The values keep their precision, so that 0.1 in float32 still matches an atom at 1/10.
        """
        if sparse.issparse(self.values):
            return self._by_stratum(count // 2, count // 2, self.values.dtype, rng)
        rows, columns = self._random_places(count, rng)
        parts = []
        for part in np.array_split(np.arange(len(rows)), 1 + self.shape[0] // CELL[0]):
            parts.append(np.asarray(self.values[rows[part], columns[part]]))
            release(self.values)
        values = np.concatenate(parts)
        if self.masks or self.units is not None:
            values = self._shown(rows, columns, values, float)
        rows, columns, values = _observed([(rows, columns, values)])
        return Entries(rows, columns, values, np.full(len(values), 1 / max(len(values), 1)))

    def stratified_sample(self, count: int, rng: np.random.Generator) -> Entries:
        """Return all observations, or about `count`. It reads them all, so gaps and rare links do not thin it."""
        zeros, others = np.array(self.counts) // (2 if self.symmetric else 1)
        return self._by_stratum(max(count // 2, count - others), max(count // 2, count - zeros), float, rng)

    def _by_stratum(self, wanted_zeros: int, wanted_others: int, dtype: DTypeLike, rng: np.random.Generator) -> Entries:
        """Draw the zeros apart from the other values, since either may be rare, and weigh each by its kind's number."""
        zeros, others = np.array(self.counts) // (2 if self.symmetric else 1)
        chance_of_zero, chance_of_other = wanted_zeros / max(zeros, 1), wanted_others / max(others, 1)
        # A few of many implicit zeros are found sooner at random places than by writing them all out.
        is_guessing_zeros = self.has_implicit_zeros and chance_of_zero < 1 / 2
        parts = []
        if is_guessing_zeros:
            rows, columns = self._random_places(wanted_zeros, rng)
            is_kept = (self.values[rows, columns] == 0) & ~self._is_masked(rows, columns)
            parts.append((rows[is_kept], columns[is_kept], np.zeros(is_kept.sum(), dtype)))
            chance_of_zero = 0  # a zero that is stored has had its chance
        for rows, columns, values in (self.explicit if is_guessing_zeros else self).cells(dtype):
            draws, is_zero = rng.random(values.shape, np.float32), values == 0
            is_kept = (is_zero & (draws < chance_of_zero)) | (~is_zero & (draws < chance_of_other))
            places = np.unravel_index(np.flatnonzero(is_kept), values.shape)
            rows, columns = np.broadcast_arrays(rows, columns)
            parts.append((rows[places], columns[places], values[places]))
        rows, columns, values = _observed(parts)
        is_zero = values == 0
        shares = np.where(is_zero, zeros / max(is_zero.sum(), 1), others / max((~is_zero).sum(), 1))
        return Entries(rows, columns, values, shares / max(shares.sum(), 1))


def _observed(parts: Iterable[Cells]) -> Cells:
    """Join parts into three flat arrays, without the gaps."""
    kept = []
    for part in parts:
        is_seen = ~np.isnan(part[2])
        kept.append([array[is_seen] for array in np.broadcast_arrays(*part)])
    rows, columns, values = map(np.concatenate, zip(*kept, strict=True))
    return rows, columns, values


def _mirrored(triangle: sparse.csr_array) -> sparse.csr_array:
    """Return the whole of a symmetric matrix. Adding its transpose would drop the zeros that it lists."""
    stored = triangle.tocoo()
    places = np.concatenate([stored.row, stored.col]), np.concatenate([stored.col, stored.row])
    return sparse.csr_array((np.tile(stored.data, 2), places), triangle.shape)


def release(values: Array | sparse.csr_array) -> None:
    """Let go of the pages read from a mapped file, which would otherwise pile up in this process's memory."""
    if sparse.issparse(values):
        return
    owner = values
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    is_read_only = isinstance(owner, np.memmap) and owner.mode == "r"
    if is_read_only and isinstance(owner.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        owner.base.madvise(mmap.MADV_DONTNEED)


def random_mask(shape: tuple[int, int], symmetric: bool, share: float, rng: np.random.Generator) -> Mask:
    """Return a mask over a random share of the entries, which stores only a number for each line.

    The product of two random odd numbers, modulo 2³², is uniform, and its leading bits are as good as independent.
    """
    of_rows, of_columns = (rng.integers(1 << 32, size=size, dtype=np.uint32) | np.uint32(1) for size in shape)
    of_columns, bound = of_rows if symmetric else of_columns, np.uint32(share * ((1 << 32) - 1))
    return lambda rows, columns: of_rows[rows] * of_columns[columns] < bound
