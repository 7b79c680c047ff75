"""A costly function of w and of other arguments, interpolated by cubics when it is asked for at many points.

A fit needs, say, the Fisher information I(w, θ) at each entry of a matrix, and each value is an integral. `Tabulated`
computes it on an even grid in w instead, and reads each entry from the cubic through the four nearest knots:

    error ≈ (3/128) |fourth difference of the values|

The grid is refined until that is within the tolerance. The other arguments are reduced to a second axis v: a number
that is interpolated too, or else a list of rows. A positive function is interpolated in its logarithm. An entry whose
cell is not accurate, as next to a singularity, is computed directly, and so is everything if a table would not pay.

>>> table = Tabulated(lambda w, scale: np.exp(-w * w) / scale)
>>> w = np.linspace(-2, 2, 100_000)
>>> bool(np.allclose(table(w, np.array(3.0)), np.exp(-w * w) / 3, rtol=1e-6, atol=0))
True
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from symlr.numerics.entrywise import Entrywise, distinct_rows, in_blocks, once_each, patched
from symlr.protocols import Array

TOLERANCES = {"float64": 1e-6, "float32": 1e-4}  # relative; far down a tail, times the square of the log of the depth
_FEW = 512  # points that are cheaper to compute than a table
_LEAST_BUDGET = 8 * _FEW  # cells that any table may have
_ROUGH, _SURFACE_BUDGET = 1e-3, 1 << 15  # the tolerance of a `surface`, and the most cells that it may have
_FIRST_COLUMNS, _FIRST_ROWS = 32, 4  # cells along w, and along an interpolated v
_LEAST_GROWTH, _MOST_GROWTH = 1.5, 8  # of the cells along an axis, in one refinement
_MAX_LISTED = 128  # whole numbers that each get a row of the table
_GOOD_SHARE = 0.98  # of the cells; the points in the rest, as next to a singularity, are computed one by one
_SPOT_CHECKS = 24  # points off the grid, which expose a period that the knots would hide
_SPOT_SLACK = 3  # times the tolerance that a spot check allows, since a fourth difference only estimates the error
_KEPT_TABLES = 16  # the latest, for a fit that comes back to the same parameters
_CUBIC = np.linalg.inv(np.vander(np.arange(-1.0, 3.0), increasing=True))  # values at -1, 0, 1, 2 -> coefficients
_ERROR = 3 / 128  # of such a cubic between 0 and 1, in fourth differences

_OfTwo = Callable[[Array, Array], Array]  # f(w, v)


def finer(values: Array, points: int) -> tuple[Array, Array]:
    """Return the cubics at the middles of so many equal parts of each cell, in float32, and each cell's error.

    Each row of `values` is taken at even knots, of which two lie beyond each end.
    """
    powers = np.vander((np.arange(points) + 1 / 2) / points, 4, increasing=True)
    stencils = np.lib.stride_tricks.sliding_window_view(values[:, 1:-1].astype(np.float32), 4, axis=1)
    at_edges = _ERROR * np.abs(np.diff(values, 4))
    fine = np.ascontiguousarray(stencils) @ (powers @ _CUBIC).T.astype(np.float32)
    return fine, np.maximum(at_edges[:, :-1], at_edges[:, 1:])


class _Span(NamedTuple):
    """An axis that is interpolated over: an interval, which is cut into equal cells."""

    lo: float
    hi: float

    @classmethod
    def around(cls, values: Array) -> "_Span":
        """Return a span with round ends, so that similar arrays share a table. It is nan if all values are equal."""
        lo, hi = float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))
        unit = 2.0 ** np.ceil(np.log2((hi - lo) / 4))
        return cls(float(np.floor(lo / unit) * unit), float((np.floor(hi / unit) + 1) * unit))

    def at(self, positions: Array, cells: int) -> Array:
        """Return the points that lie so many cells from the lower end."""
        return self.lo + positions * ((self.hi - self.lo) / cells)

    def knots(self, cells: int) -> Array:
        """Return the edges of the cells, and two more beyond each end, which give every edge a fourth difference."""
        return self.at(np.arange(-2, cells + 3), cells)

    def locate(self, values: Array, cells: int) -> tuple[Array, Array]:
        """Return the cell of each value, and how far into the cell it lies."""
        positions = (values - self.lo) * (cells / (self.hi - self.lo))
        whole = np.minimum(np.floor(positions), cells - 1)
        return whole.astype(np.intp), positions - whole


class _Scale(NamedTuple):
    """The form in which a function is interpolated, and the error that it may have in that form."""

    is_logarithm: bool
    typical: float  # the size of the function's larger values
    tolerance: float

    @classmethod
    def of(cls, values: Array, dtype: str) -> "_Scale":
        """Choose the logarithm for a function that is never negative, since it keeps the digits of a tail."""
        finite = values[np.isfinite(values)]
        if not finite.size:
            return cls(False, 0.0, TOLERANCES[dtype])
        is_positive = bool(finite.min() >= 0 and finite.max() > 0)
        return cls(is_positive, float(np.quantile(np.abs(finite), 0.75)), TOLERANCES[dtype])

    def stored(self, values: Array) -> Array:
        """Return what is interpolated in place of the values."""
        return np.log(values) if self.is_logarithm else values

    def restored(self, stored: Array) -> Array:
        """Return the values that were stored as these."""
        return np.exp(stored) if self.is_logarithm else stored

    def allowed_error(self, stored: Array) -> Array:
        """Return the error that each stored value may have. Relative accuracy is not asked for at a zero."""
        if self.is_logarithm:
            return self.tolerance * np.maximum(np.log(self.typical) - stored, 1) ** 2
        return self.tolerance * (np.abs(stored) + self.typical / 100) + np.finfo(float).tiny


class _Grid:
    """The cubics of f(w, v) on one grid, with so many `cells`: columns of them along w, and rows along v.

    If v has no span, it is the number of a row, and nothing is interpolated between rows. `growth` is the factor by
    which the columns and the rows should each be more; 1 if they are enough.
    """

    def __init__(self, f: _OfTwo, w: _Span, v: _Span | None, cells: Array, dtype: str, scale: _Scale | None) -> None:
        columns, rows = cells.tolist()
        self._w, self._v, self._columns, self._rows = w, v, columns, rows
        values = f(*np.meshgrid(w.knots(columns), v.knots(rows) if v else np.arange(rows)))
        self._scale = scale or _Scale.of(values, dtype)
        stored = self._scale.stored(values)

        along_w, along_v = self._relative_errors(stored)
        self.growth = np.array([_growth(along_w), _growth(along_v)])
        is_good = along_w + along_v <= 1  # at each knot. A cell is good if all its corners are.
        is_good = is_good[:, 1:] & is_good[:, :-1]
        if v:
            is_good = is_good[1:] & is_good[:-1]
        self._is_good = is_good.ravel()

        stencils = np.lib.stride_tricks.sliding_window_view(stored[:, 1:-1], 4, axis=1)
        self._coefficients = (_CUBIC @ stencils.reshape(-1, 4).T).astype(dtype)  # of 1, t, t² and t³, for each cell
        if not v:  # each cubic then serves one cell, and can carry the verdict, which saves a look-up
            self._coefficients[:, ~self._is_good] = np.nan

    def _relative_errors(self, stored: Array) -> tuple[Array, Array]:
        """Return the errors of interpolation along w and along v at each edge of a cell, over what is allowed."""
        along_w = _ERROR * np.abs(np.diff(stored, 4, axis=1))
        if not self._v:
            return along_w / self._scale.allowed_error(stored[:, 2:-2]), np.zeros(1)
        along_v = _ERROR * np.abs(np.diff(stored, 4, axis=0))
        allowed = self._scale.allowed_error(stored[2:-2, 2:-2])
        return along_w[2:-2] / allowed, along_v[:, 2:-2] / allowed

    def passes_spot_checks(self, f: _OfTwo) -> bool:
        """Return whether the grid agrees with f at some random points, which are the same in every run."""
        along_w, along_v = np.random.default_rng(0).random((2, _SPOT_CHECKS))
        w = self._w.at(along_w, 1)
        v = self._v.at(along_v, 1) if self._v else (along_v * self._rows).astype(np.intp)
        truth, found = self._scale.stored(np.array([f(w, v), self(w, v)]))
        return not (np.abs(found - truth) > _SPOT_SLACK * self._scale.allowed_error(truth)).any()

    def __call__(self, w: Array, v: Array) -> Array:
        """Return the interpolated values, with nan in each cell that is not accurate."""
        column, t = self._w.locate(w, self._columns)
        if not self._v:
            return self._scale.restored(self._along_w(v, column, t))
        # The cubic in v through the four nearest rows of knots. Those rows are numbered from two below the span.
        row, s = self._v.locate(v, self._rows)
        weights = [((c3 * s + c2) * s + c1) * s + c0 for c0, c1, c2, c3 in _CUBIC.T.tolist()]
        stored = sum(weight * self._along_w(row + i, column, t) for i, weight in enumerate(weights, start=1))
        is_good = self._is_good.take(column + row * self._columns, mode="clip")
        return self._scale.restored(np.where(is_good, stored, np.nan))

    def _along_w(self, row: Array, column: Array, t: Array) -> Array:
        """Evaluate the cubics in w. The column of a w that is nan is arbitrary, so it is clipped."""
        cell = column
        if row.any():  # most tables have one row, and skip this pass over the points
            cell = column + row * self._columns
        result = self._coefficients[3].take(cell, mode="clip")
        for coefficients in self._coefficients[2::-1]:
            result = result * t + coefficients.take(cell, mode="clip")
        return result


def _growth(relative_errors: Array) -> float:
    """Return the factor by which an axis needs more cells. The error of a cubic falls as their fourth power."""
    finite = relative_errors[np.isfinite(relative_errors)]
    if not finite.size:
        return 1.0
    worst = np.quantile(finite, _GOOD_SHARE)
    if worst <= 0.5:  # each axis may take half of the allowed error
        return 1.0
    return float(np.clip((4 * worst) ** 0.25, _LEAST_GROWTH, _MOST_GROWTH))  # aims at half of that


class _SecondAxis(NamedTuple):
    """The arguments after w, reduced to the one variable v of a table."""

    span: _Span | None  # over which v is interpolated; None if v is the number of a row
    rows: int  # of the first grid
    v: Array  # at each entry
    arguments: Callable[[Array], list[Array]]  # at values of v
    key: object  # equal where `arguments` is the same function


def _second_axis(others: Sequence[Array]) -> _SecondAxis:
    """Interpolate over the one argument that varies, or else list the distinct sets of arguments."""
    fixed = [np.array(array.flat[0], float) for array in others]
    varying = [i for i, array in enumerate(others) if array.size > 1 and array.min() != array.max()]
    if not varying:
        return _SecondAxis(None, 1, np.array(0), lambda _: fixed, tuple(map(float, fixed)))
    if len(varying) == 1:
        place, values = varying[0], others[varying[0]]
        before, after = fixed[:place], fixed[place + 1 :]
        key = (place, *map(float, before + after))
        if (values == np.floor(values)).all() and np.ptp(values) < _MAX_LISTED:  # counts, as of trials
            least = float(values.min())
            rows, v = int(_Span.around(values).hi - least + 1), (values - least).astype(np.intp)
            return _SecondAxis(None, rows, v, lambda v: [*before, least + v, *after], (key, least))
        if values.size > _FIRST_COLUMNS:
            is_scale = bool(values.min() > 0)  # a function of a scale is smoother in its logarithm
            forward, back = (np.log, np.exp) if is_scale else (np.arcsinh, np.sinh)
            v = forward(values)
            return _SecondAxis(_Span.around(v), _FIRST_ROWS, v, lambda v: [*before, back(v), *after], (key, is_scale))
    table, v = distinct_rows(others)
    return _SecondAxis(None, len(table), v, lambda v: [column[v] for column in table.T], table.tobytes())


def _refined_grid(
    f: _OfTwo, w: _Span, v: _Span | None, rows: int, dtype: str, budget: int, scale: _Scale | None = None
) -> _Grid | None:
    """Refine a grid until it is accurate, or would pass its `budget` of cells. None if it then fails a spot check."""
    cells = np.array([_FIRST_COLUMNS, rows])
    while True:
        grid = _Grid(f, w, v, cells, dtype, scale)
        growth = grid.growth
        if growth.max() == 1:
            if grid.passes_spot_checks(f):
                return grid
            growth = np.array([2, 1])  # the knots have missed something
        if (cells * growth).prod() > budget:
            return grid if grid.passes_spot_checks(f) else None
        cells = np.ceil(cells * growth).astype(int)


def surface(f: _OfTwo, w: tuple[float, float], v: tuple[float, float], typical: float) -> _OfTwo:
    """Return f(w, v) over a rectangle, roughly: to a thousandth of its size or of a `typical` one.

    It is nan outside the rectangle, and where the grid is not so accurate.
    """

    def in_parts(at_w: Array, at_v: Array) -> Array:
        return in_blocks(f, [at_w, at_v], float, _FEW)  # so few that f makes no finer table of its own

    scale = _Scale(False, 100 * typical, _ROUGH)
    with np.errstate(all="ignore"):
        grid = _refined_grid(in_parts, _Span(*w), _Span(*v), _FIRST_COLUMNS, "float32", _SURFACE_BUDGET, scale)

    def interpolated(at_w: Array, at_v: Array) -> Array:
        is_inside = (w[0] <= at_w) & (at_w <= w[1]) & (v[0] <= at_v) & (at_v <= v[1])
        with np.errstate(all="ignore"):
            return np.where(is_inside, grid(at_w, at_v) if grid else np.nan, np.nan)

    return interpolated


class Tabulated:
    """``function(w, *others)`` on broadcast arrays, given that it takes flat float64 ones."""

    def __init__(self, function: Entrywise) -> None:
        self._function = function
        self._grids: dict[object, _Grid | None] = {}

    def directly(self, *arrays: Array) -> Array:
        """Return the function with no interpolation."""
        return once_each(self._function, *arrays)

    def __call__(self, w: Array, *others: Array) -> Array:
        """Return the function in the precision of w."""
        arrays = w, *others
        entries = np.broadcast(*arrays)
        with np.errstate(all="ignore"):
            result = self._interpolated(w, others, entries.size)
            if result is None:
                return self.directly(*arrays).astype(w.dtype)
            if result.shape != entries.shape:  # an argument that does not vary had a shape of its own
                result = np.broadcast_to(result, entries.shape).copy()
            return patched(result, np.isnan(result), self.directly, arrays)

    def _interpolated(self, w: Array, others: Sequence[Array], count: int) -> Array | None:
        """Return the values from a grid, with nan where it is not accurate; or None if no grid serves."""
        if count <= _FEW:
            return None
        span = _Span.around(w)
        if not np.isfinite(span).all():
            return None
        second = _second_axis(others)
        if second.span and not np.isfinite(second.span).all():
            return None
        if second.rows * _FIRST_COLUMNS > count:
            return None
        # A grid is never much dearer than the points themselves. A power of two lets similar arrays share it.
        budget = max(2 ** (count.bit_length() - 1), _LEAST_BUDGET)
        key = second.key, span, second.span, second.rows, w.dtype.name, budget
        grids = self._grids  # replaced and never changed, so that threads need no lock
        if key not in grids:

            def f(w: Array, v: Array) -> Array:
                return self.directly(w, *second.arguments(v))

            grid = _refined_grid(f, span, second.span, second.rows, w.dtype.name, budget)
            self._grids = grids = dict(list(grids.items())[1 - _KEPT_TABLES :]) | {key: grid}
        grid = grids[key]
        return in_blocks(grid, [w, second.v], w.dtype) if grid else None
