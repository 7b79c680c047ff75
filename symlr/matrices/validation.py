"""Checks of a user's matrix: its shape, that no entry is infinite, and that a symmetric one is symmetric."""

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from symlr.errors import InputError
from symlr.matrices.observed import Observations, release
from symlr.protocols import Array

_TILE = 512  # rows and columns read at a time, so that a mapped file is never in memory whole
_ROUNDINGS = 8  # units in the last place by which mirrored entries may differ
_ASYMMETRY = 1e-5  # a further difference, as a share of the entries' spread: what printing six digits may give
_MEDIAN_SAMPLE = 999  # entries, which are enough to centre that spread


class AsymmetryError(InputError):
    """A matrix that should be symmetric is not. The message adds to the `finding` what a spiked model needs."""

    def __init__(self, finding: str) -> None:
        super().__init__(finding)
        self.finding = finding

    def __str__(self) -> str:
        return (
            f"{self.finding} If its rows and columns are different things, give column_prior or aspect "
            "(--column-prior, --aspect)."
        )


def float_type(dtype: DTypeLike) -> np.dtype[np.floating]:
    """Return float32 or float64, and refuse any other type."""
    try:
        if dtype is not None and np.dtype(dtype).char in "fd":
            return np.dtype(np.dtype(dtype).char)
    except TypeError:
        pass
    raise InputError(f"dtype must be float32 or float64, not {dtype!r}.")


def checked_matrix(values: Array | sparse.sparray, symmetric: bool | None) -> Observations:
    """Return a real array or sparse matrix as the solvers read it. With `symmetric` None, a square one must be.

    NaN marks a missing entry. A symmetric matrix may have one triangle blank, and its diagonal is ignored.
    """
    if values.ndim != 2 or min(values.shape) < 2:
        raise InputError(f"The data must be a matrix of at least 2 rows and 2 columns, not of shape {values.shape}.")
    is_square = values.shape[0] == values.shape[1]
    if symmetric and not is_square:
        raise AsymmetryError(f"The data are {values.shape[0]} × {values.shape[1]}, which is not square.")
    symmetric = is_square if symmetric is None else symmetric
    if sparse.issparse(values):
        return _sparse(values, symmetric)
    return _dense_symmetric(values) if symmetric else _dense_rectangle(values)


def _place(row: int, column: int) -> str:
    return f"row {row + 1}, column {column + 1}"


def _infinite(row: int, column: int) -> InputError:
    return InputError(f"The data are infinite at {_place(row, column)} (counting from 1). Mark a missing entry as NaN.")


def _asymmetric(row: int, column: int, values: Array | sparse.csr_array) -> InputError:
    return AsymmetryError(
        f"The data are not symmetric: {_place(row, column)} holds {values[row, column]:.6g}, and "
        f"{_place(column, row)} holds {values[column, row]:.6g} (counting from 1)."
    )


def _differ(a: Array, b: Array, dtype: np.dtype) -> Array:
    """Return where two triangles differ by more than rounding explains; a missing entry differs from nothing."""
    rounding, seen = _ROUNDINGS * np.finfo(dtype if dtype.kind == "f" else float).eps, a[np.abs(a) > 0]
    spread = np.abs(seen - np.median(seen[:: 1 + seen.size // _MEDIAN_SAMPLE])).mean() if seen.size else 0
    return np.abs(a - b) > _ASYMMETRY * spread + rounding * np.abs(a)


def _tile(values: Array, top: int, left: int, ignores_diagonal: bool) -> Array:
    """Return a copy of one tile, which must have no infinite entry."""
    tile = np.array(values[top : top + _TILE, left : left + _TILE], float)
    if ignores_diagonal and top == left:
        np.fill_diagonal(tile, 0)
    if np.isinf(tile).any():
        raise _infinite(*(np.argwhere(np.isinf(tile))[0] + (top, left)))
    release(values)
    return tile


def _dense_rectangle(values: Array) -> Observations:
    tops, lefts = (range(0, size, _TILE) for size in values.shape)
    gaps = [np.isnan(_tile(values, top, left, ignores_diagonal=False)).any() for top in tops for left in lefts]
    return Observations(values, symmetric=False, has_gaps=any(gaps))


def _dense_symmetric(values: Array) -> Observations:
    """Read the matrix once, a tile and its mirror image at a time, and keep the triangle that holds the data."""
    # Counts for the lower triangle and the upper: gaps, entries other than zero, and entries that the other lacks.
    missing, filled, alone, clash = np.zeros(2), np.zeros(2), np.zeros(2), None
    for top in range(0, len(values), _TILE):
        for left in range(0, top + 1, _TILE):
            lower = _tile(values, top, left, ignores_diagonal=True)
            upper = _tile(values, left, top, ignores_diagonal=True).T
            if top == left:
                lower, upper = np.tril(lower, -1), np.tril(upper, -1)
            absent = np.isnan(lower), np.isnan(upper)
            gaps = np.array([mask.sum() for mask in absent])
            missing += gaps
            filled += [np.count_nonzero(lower), np.count_nonzero(upper)] - gaps
            alone += [np.sum(absent[1] & ~absent[0]), np.sum(absent[0] & ~absent[1])]
            if clash is None and (lower != upper).any() and (wrong := _differ(lower, upper, values.dtype)).any():
                clash = np.argwhere(wrong)[0] + (top, left)
    if filled.any() and not filled.all():  # one triangle is blank, as zeros or as missing
        side = int(np.argmax(filled))
    elif clash is not None:
        raise _asymmetric(clash[0], clash[1], values)
    elif alone.all():  # each triangle has entries that the other lacks
        return Observations(np.where(np.isnan(values), values.T, values), symmetric=True, has_gaps=True)
    else:
        side = int(np.argmax(alone))
    return Observations(values.T if side else values, symmetric=True, has_gaps=bool(missing[side]))


def _sparse(given: sparse.sparray, symmetric: bool) -> Observations:
    values = sparse.csr_array(given, dtype=given.dtype if given.dtype.char == "f" else float, copy=True)
    values.sum_duplicates()
    values.eliminate_zeros()
    stored = values.tocoo()
    infinite = np.isinf(stored.data)
    if symmetric:
        infinite &= stored.row != stored.col
    if infinite.any():
        raise _infinite(stored.row[infinite][0], stored.col[infinite][0])
    if not symmetric:
        return _sparse_observations(values, symmetric=False)
    lower, upper = (sparse.tril(matrix, -1, "csr") for matrix in (values, values.T))
    if not (lower.nnz and upper.nnz):
        return _sparse_observations(lower if lower.nnz else upper, symmetric=True)
    rows, columns = (abs(lower) + abs(upper)).nonzero()
    a, b = lower[rows, columns], upper[rows, columns]
    if (wrong := _differ(a, b, values.dtype)).any():
        raise _asymmetric(rows[wrong][0], columns[wrong][0], values)
    joined = sparse.csr_array((np.where(np.isnan(a), b, a), (rows, columns)), values.shape)
    return _sparse_observations(joined, symmetric=True)


def _sparse_observations(values: sparse.csr_array, symmetric: bool) -> Observations:
    return Observations(values, symmetric, has_gaps=bool(np.isnan(values.data).any()))
