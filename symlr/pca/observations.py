"""A matrix as strips of whole rows, or of whole columns, so that no array of its size is ever made."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from symlr.matrices.listed import ListedEntries
from symlr.matrices.observed import Data, DenseData, Entries, SparseData, release
from symlr.protocols import Array

ROWS, COLUMNS = 0, 1  # the two sides; a "line" is a row or a column

_STRIP = 1 << 18  # entries in a strip of full lines: enough for quick matrix products, with temporaries of 1 MiB
_LISTED_STRIP = 1 << 13  # and of listed ones, where each entry gathers a row of moments
_FEWEST_LINES, _MOST_LINES = 16, 2048  # with fewer, matrix products are slow; each line holds several small matrices
_MOST_PADDING = 1.25  # the longest list in a strip, over the shortest
_LISTED_SHARE = 0.15  # of the entries: with fewer observed, lists are quicker than full lines

Veil = Callable[[Array, Array], Array]  # says which entries (row, column) are to be taken as missing


class Strip(NamedTuple):
    """Some lines of one side, each with the lines of the other side that it meets."""

    lines: Array  # (b,)
    partners: Array | slice  # all of them, or (b, L) numbers: `table[partners]` has a row for each entry
    values: Array  # (b, L), with nan where nothing is observed

    def places(self) -> tuple[Array, Array]:
        """Return the line and the partner of each entry, as arrays that broadcast."""
        partners = np.arange(self.values.shape[1])[None] if isinstance(self.partners, slice) else self.partners
        return self.lines[:, None], partners

    def part(self, kept: Array) -> "Strip":
        """Return the lines for which `kept` is true."""
        partners = self.partners if isinstance(self.partners, slice) else self.partners[kept]
        return Strip(self.lines[kept], partners, self.values[kept])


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


def without_piles(values: Array, columns: Array, piles: Array | None) -> Array:
    """Return some values with nan for each that equals its column's entry of `piles`."""
    return values if piles is None else np.where(values == piles[columns].astype(values.dtype), np.nan, values)


def inner(own: Array, partners: Array) -> Array:
    """Return x_i·t_j for each entry of a strip, from x (b, d) and `table[strip.partners]`."""
    return own @ partners.T if partners.ndim == 2 else (partners @ own[:, :, None])[:, :, 0]


def summed(weights: Array, partners: Array) -> Array:
    """Return Σ_j weight_ij t_j for each line of a strip, from weights (b, L) and `table[strip.partners]`."""
    return weights @ partners if partners.ndim == 2 else (weights[:, None] @ partners)[:, 0]


class FullLines:
    """A matrix that is read in full: an array, or a sparse matrix whose absent entries are zeros."""

    def __init__(self, values: Array | sparse.csr_array, is_triangle: bool = False) -> None:
        self.values, self.shape, self._is_triangle = values, values.shape, is_triangle

    @cached_property
    def _transposed(self) -> Array | sparse.csr_array:
        return self.values.T.tocsr() if isinstance(self.values, sparse.csr_array) else self.values.T

    def strips(self, side: int) -> Iterator[Strip]:
        """Yield every line of a side once."""
        matrix = self._transposed if side == COLUMNS else self.values
        count, length = matrix.shape
        height = min(max(_STRIP // length, _FEWEST_LINES), _MOST_LINES)
        for top in range(0, count, height):
            lines, part = np.arange(top, min(top + height, count)), matrix[top : top + height]
            if self._is_triangle:  # only what lies below the diagonal is to be read
                is_stored = (np.arange(length) < lines[:, None]) == (side == ROWS)
                part = np.where(is_stored, part, matrix.T[top : top + height])
            yield Strip(lines, slice(None), part if isinstance(part, np.ndarray) else part.toarray())
        if not sparse.issparse(matrix):
            release(matrix)


class ListedLines:
    """A matrix of which only some entries are observed. A strip holds lists of like lengths, padded with nan."""

    def __init__(self, values: sparse.csr_array) -> None:
        self.values, self.shape = values, values.shape
        self._strips: dict[int, list[Strip]] = {}

    def strips(self, side: int) -> Iterator[Strip]:
        """Yield every line of a side once."""
        if side not in self._strips:
            self._strips[side] = list(_padded(self.values.T.tocsr() if side == COLUMNS else self.values))
        return iter(self._strips[side])


def _padded(listed: sparse.csr_array) -> Iterator[Strip]:
    counts = np.diff(listed.indptr)
    order = np.argsort(counts, kind="stable")
    lengths, top = counts[order], 0
    partners = np.append(listed.indices, np.int32(0)).astype(np.int32, copy=False)
    values = np.append(listed.data, np.float32("nan"))
    while top < len(order):
        longest = int(_MOST_PADDING * lengths[top]) + 1
        height = min(max(_LISTED_STRIP // longest, 1), _MOST_LINES)
        lines = order[top : min(top + height, int(np.searchsorted(lengths, longest, "right")))]
        steps = np.arange(max(counts[lines[-1]], 1))
        places = np.where(steps < counts[lines, None], listed.indptr[lines, None] + steps, -1)
        yield Strip(lines, partners[places], values[places])
        top += len(lines)


@dataclass(frozen=True, eq=False)
class Observations:
    """The entries that a fit may see: those of a matrix, less those under a veil."""

    storage: FullLines | ListedLines
    symmetric: bool = False
    veils: tuple[Veil, ...] = ()
    units: Units | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.storage.shape

    @property
    def has_implicit_zeros(self) -> bool:
        """Whether it is a sparse matrix whose absent entries are observed, and seen as zeros."""
        return isinstance(self.storage, FullLines) and sparse.issparse(self.storage.values) and self.units is None

    @cached_property
    def stored(self) -> "Observations":
        """The same, without the zeros that a sparse matrix leaves out."""
        return replace(self, storage=ListedLines(self.storage.values)) if self.has_implicit_zeros else self

    def without(self, veil: Veil) -> "Observations":
        """Return the same with more entries missing."""
        return replace(self, veils=(*self.veils, veil))

    def within(self, kept: Array) -> "Observations":
        """Return the same with every column missing but those for which `kept` is true."""
        return self if kept.all() else self.without(lambda rows, columns: ~kept[columns])

    def as_given(self, value: float, column: int) -> float:
        """Return a value as the user gave it."""
        return value if self.units is None else float(self.units.restored(np.asarray(value), np.asarray(column)))

    def is_veiled(self, rows: Array, columns: Array) -> Array:
        """Return which of some entries are under a veil."""
        veiled = np.zeros(np.broadcast_shapes(rows.shape, columns.shape), bool)
        for veil in self.veils:
            veiled |= veil(rows, columns)
        return veiled

    def strips(self, side: int, dtype: DTypeLike) -> Iterator[Strip]:
        """Yield every line of a side once. The values must not be changed."""
        for strip in self.storage.strips(side):
            values = strip.values
            if self.units is not None:
                values = self.units.removed(values, strip.places()[1 - side])
            values = np.array(values, dtype, order="C", copy=True if self.veils else None)
            if self.veils:
                lines, partners = strip.places()
                values[self.is_veiled(lines, partners) if side == ROWS else self.is_veiled(partners, lines)] = np.nan
            yield strip._replace(values=values)

    @cached_property
    def counts(self) -> tuple[int, int]:
        """How many observed entries are zero, and how many are not. A symmetric matrix has each twice."""
        observed = zeros = 0
        for strip in self.stored.strips(ROWS, float):
            observed += int(np.count_nonzero(~np.isnan(strip.values)))
            zeros += int(np.count_nonzero(strip.values == 0))
        if self.has_implicit_zeros:
            zeros += round(self.share_of_implicit_zeros * (self.shape[0] * self.shape[1] - self.storage.values.size))
            return zeros, observed
        return zeros, observed - zeros

    @cached_property
    def share_of_implicit_zeros(self) -> float:
        """The share of all places that are under no veil, from a million of them."""
        rng = np.random.default_rng(0)
        return 1 - float(self.is_veiled(*(rng.integers(size, size=1 << 20) for size in self.shape)).mean())

    def sample(self, count: int, rng: np.random.Generator) -> Entries:
        """Return all observations, or about `count`. Zeros are drawn apart from the rest, since either may be rare."""
        zeros, others = self.counts
        wanted = np.array([max(count // 2, count - others), max(count // 2, count - zeros)])
        chances = np.minimum(wanted / np.maximum(self.counts, 1), 1)
        is_listing_zeros = self.has_implicit_zeros and chances[0] < 1 / 2
        parts = [self._some_implicit_zeros(int(wanted[0]), rng)] if is_listing_zeros else []
        for strip in (self.stored if is_listing_zeros else self).strips(ROWS, float):
            chosen = rng.random(strip.values.shape, np.float32) < np.where(strip.values == 0, *chances)
            chosen &= ~np.isnan(strip.values)
            parts.append([part[chosen] for part in np.broadcast_arrays(*strip.places(), strip.values)])
        rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        is_zero = values == 0
        shares = np.where(is_zero, zeros / max(is_zero.sum(), 1), others / max((~is_zero).sum(), 1))
        return Entries(rows, columns, values, shares / max(shares.sum(), 1))

    def _some_implicit_zeros(self, count: int, rng: np.random.Generator) -> list[Array]:
        rows, columns = (rng.integers(size, size=count) for size in self.shape)
        kept = (self.storage.values[rows, columns] == 0) & ~self.is_veiled(rows, columns)
        return [rows[kept], columns[kept], np.zeros(kept.sum())]


def observations(data: Data | ListedEntries) -> Observations:
    """Return checked data in the storage that suits them. The diagonal of a symmetric matrix is missing."""
    if isinstance(data, ListedEntries):
        return Observations(ListedLines(data.listed))
    if isinstance(data, SparseData):
        storage = FullLines(sparse.csr_array(data.values + data.values.T) if data.symmetric else data.values)
        return Observations(storage, data.symmetric, (np.equal,) if data.symmetric else ())
    full = Observations(FullLines(data.values, data.symmetric), data.symmetric, (np.equal,) if data.symmetric else ())
    return _listed(full) if _is_mostly_missing(data, full) else full


def _is_mostly_missing(data: DenseData, full: Observations) -> bool:
    return data.has_gaps and 0 < sum(full.counts) < _LISTED_SHARE * data.shape[0] * data.shape[1]


def _listed(full: Observations) -> Observations:
    parts = []
    for strip in full.strips(ROWS, full.storage.values.dtype):
        rows, columns = np.nonzero(~np.isnan(strip.values))
        parts.append((strip.values[rows, columns], strip.lines[rows], columns))
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    listed = sparse.csr_array((values.astype(np.result_type(values, np.float32)), (rows, columns)), full.shape)
    return Observations(ListedLines(listed), full.symmetric)


def random_veil(shape: tuple[int, int], symmetric: bool, share: float, rng: np.random.Generator) -> Veil:
    """Return a veil over a random share of the entries, which stores only a number for each line.

    The product of two random odd numbers, modulo 2³², is uniform, and its leading bits are as good as independent.
    """
    of_rows, of_columns = (rng.integers(1 << 32, size=size, dtype=np.uint32) | np.uint32(1) for size in shape)
    of_columns, bound = of_rows if symmetric else of_columns, np.uint32(share * ((1 << 32) - 1))
    return lambda rows, columns: of_rows[rows] * of_columns[columns] < bound
