"""A law's slope and information, read from a table with a row for each common value of y and a fine grid in w.

The law is evaluated at some knots only, once for each θ. Cubics fill in the grid, and an entry takes the nearest point
of it. Rounding w to a step δ adds a noise of variance δ² H/12 to the score, in units of its own. Where that or the
cubic's error is too great, the table holds nan, and the entry is computed from the law's formulas.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from symlr.errors import UndecidedError
from symlr.matrices.observed import Entries
from symlr.matrices.strips import zeroed
from symlr.numerics.tabulated import finer, surface
from symlr.pca.averages import NODES, WEIGHTS
from symlr.pca.laws import QuickLaw
from symlr.protocols import Array, Family, Parameters

FINEST_TOLERANCE = 1e-4  # of a fit that may use a table: five times the variance of the rounding
_MOST_JUMP = 0.015  # δ √H, which makes that variance 2e-5
_MOST_ERROR = 1e-4  # of the cubics for the slope, in the same units. It must be smaller, since it does not average out.
_MOST_ERROR_OF_H = 1e-3  # relative: a fifth of the least excess that is ever taken for real
_POINTS, _FEWER_POINTS = 8192, (2048, 4096)  # of the grid; fewer where the information is small
_CELLS_OF_H = 32, 128, 256  # between the knots of the information, in turn until they are enough
_RESIDUALS = 24  # the half-width of a grid of y - w, in units of 1/√I
_MOST_COUNTS = 128  # rows of the table, which then takes 8 MiB
_RARE = 0.001  # the share of the entries that may lie beyond the last row, or beyond each end of the grid
_ATOM = 0.02  # the share of the entries from which a value that is no count has a row
_MOST_ATOMS = 12
_MARGIN = 0.5  # of its span, by which the grid is widened at each end, so that it serves for some steps
_FIRST_REACH = 4  # the least half-width of the grid, in changes of w that are not small
_MOST_OUTSIDE = 0.01  # the share of a strip's entries beyond the grid, from which it is widened
_PROBES = 2000  # entries of a strip, from which those shares are found


class ValueRows(NamedTuple):
    """The values of y that have rows. After them come a row for all other values, and one for the gaps."""

    values: Array
    are_counts: bool  # whether they are 0, 1, 2, ..., so that y is the number of its row

    @classmethod
    def of(cls, sample: Entries) -> "ValueRows":
        """Choose the values from a sample of the entries."""
        values, places = np.unique(sample.values, return_inverse=True)
        shares = np.bincount(places, sample.shares)
        if values[0] >= 0 and (values == np.floor(values)).all():
            last = values[np.searchsorted(np.cumsum(shares), 1 - _RARE).clip(max=len(values) - 1)]
            return cls(np.arange(min(max(last, 1) + 1, _MOST_COUNTS), dtype=np.float32), True)
        commonest = np.argsort(-shares)[:_MOST_ATOMS]
        is_atom = shares[commonest] > max(_ATOM, sample.shares.max())
        return cls(values[commonest[is_atom]].astype(np.float32), False)

    def __call__(self, y: Array) -> Array:
        """Return the row of each entry, as a float."""
        other = np.float32(len(self.values))
        if self.are_counts and not np.fmin.reduce(y, axis=None) < 0 and not (np.floor(y) < y).any():
            rows = np.minimum(y, other)  # which passes a nan on
            return np.fmin(rows, other + 1, out=rows)
        rows = other + np.isnan(y)
        for row, value in enumerate(self.values):
            rows -= (y == value) * (other - row)
        return rows


class TabulatedLaw(QuickLaw):
    """A family whose parameters have one value for all entries."""

    _CELLS = 256  # between the knots of the slope

    def __init__(self, family: Family, rows: ValueRows, reach: float) -> None:
        """`reach` is a change in w that is not small."""
        super().__init__(family)
        self._rows, self._reach = rows, reach
        self._span, self._points = (0.0, 0.0), _POINTS  # of the grid
        self._information = np.empty(0)  # on the finest grid
        self._table = np.empty(0, np.complex64)  # the slope and the information as one number, which one read fetches

    def averages(self, y: Array, mean: Array, variance: Array, theta: Parameters) -> tuple[list[Array], int]:
        """Return G and H, with nan for each that the table lacks, and whether there is any such."""
        self._prepare(mean, variance, theta)
        starts, centre = self._rows(y) * self._points, self._position(mean)
        reach = np.sqrt(variance)
        reach *= NODES[1] * self._points / (self._span[1] - self._span[0])
        total = self._read(starts, centre + reach)
        total += self._read(starts, centre - reach)
        total *= WEIGHTS[1] / WEIGHTS[0]
        total += self._read(starts, centre)
        slope, information = WEIGHTS[0] * total[..., 0], WEIGHTS[0] * total[..., 1]
        return [slope, information], bool(np.isnan(total.max()))

    def _quick_slope(self, y: Array, w: Array, theta: Parameters) -> Array:
        """Read the table as it stands: w may be a trial that is far from the fit."""
        if not self._is_for(theta) or not len(self._rows.values):
            return self._other_slope(y, w, theta)
        slope = self._read(self._rows(y) * self._points, self._position(w))[..., 0] + 0 * y  # nan at a gap
        places = np.flatnonzero(np.isnan(slope) & (y == y))
        if len(places):
            slope.put(places, self._other_slope(y.take(places), w.take(places), theta))
        return slope

    def _position(self, w: Array) -> Array:
        """Return the place of each w on the grid. Its whole part is the number of the nearest point."""
        lo, hi = self._span
        position = w - lo
        position *= self._points / (hi - lo)
        return position

    def _read(self, starts: Array, position: Array) -> Array:
        """Return the slope and the information along a last axis. `position` is overwritten."""
        np.clip(position, 0, self._points - 1, out=position)
        np.floor(position, out=position)
        position += starts
        found = self._table.take(position.astype(np.intp), mode="clip")
        return found.view(np.float32).reshape(*position.shape, 2)

    def _prepare(self, mean: Array, variance: Array, theta: Parameters) -> None:
        """Make a table, unless there is one for this θ that spans nearly all the nodes."""
        stride = (mean.size // _PROBES) | 1
        centre, reach = mean.ravel()[::stride], NODES[1] * np.sqrt(variance.ravel()[::stride])
        lows, highs = centre - reach, centre + reach
        lo, hi = self._span
        if self._is_for(theta) and np.mean((lows <= lo) | (highs >= hi)) <= _MOST_OUTSIDE:
            return
        least, most = float(np.quantile(lows, _RARE)), float(np.quantile(highs, 1 - _RARE))
        margin = max(_MARGIN * (most - least), _FIRST_REACH * self._reach - (most - least) / 2)
        if self._is_for(theta):
            self._span = min(least - margin, lo), max(most + margin, hi)
        else:
            self._span = least - margin, most + margin
        self._table, self._theta = self._tabulated(theta), theta

    def _tabulated(self, theta: Parameters) -> Array:
        """Return the table, row after row."""
        self._information = self._information_on_the_grid(theta)
        # A coarser grid is read sooner, since more of it stays in the cache. The entries are mostly in its middle half.
        greatest = np.fmax.reduce(self._information[_POINTS // 4 : -_POINTS // 4])
        needed = (self._span[1] - self._span[0]) * np.sqrt(greatest) / _MOST_JUMP
        self._points = points = next((count for count in _FEWER_POINTS if count > needed), _POINTS)
        information = self._information.reshape(points, -1).mean(axis=1)
        slopes = self.family.slope(self._rows.values[:, None], self._knots(self._CELLS), theta)
        fine, errors = finer(slopes, points // self._CELLS)
        jumps = np.abs(np.diff(slopes[:, 2:-2])) * (self._CELLS / points)
        sizes = np.minimum(np.abs(slopes[:, 2:-3]), np.abs(slopes[:, 3:-2]))
        sizes += np.sqrt(information.reshape(self._CELLS, -1).min(axis=1))
        fine[~((errors <= _MOST_ERROR * sizes) & (jumps <= _MOST_JUMP * sizes))] = np.nan
        table = np.zeros((len(slopes) + 2, points, 2), np.float32)
        table[:-2, :, 0], table[-2, :, 0], table[:-1, :, 1] = fine.reshape(-1, points), np.nan, information
        table[:-1, [0, -1]] = np.nan  # these stand for every w beyond the grid
        return table.view(np.complex64).ravel()

    def _knots(self, cells: int) -> Array:
        """Return the edges of so many cells, and two more beyond each end."""
        lo, hi = self._span
        return lo + (hi - lo) * np.arange(-2, cells + 3) / cells

    def _information_on_the_grid(self, theta: Parameters) -> Array:
        """Interpolate log I. Each knot may be an integral, so a few are tried first."""
        for cells in _CELLS_OF_H:
            try:
                logarithms = np.log(self.information(self._knots(cells), theta))
            except UndecidedError:  # perhaps only in the margin, where no entry is
                return np.full(_POINTS, np.nan)
            (fine,), (errors,) = finer(logarithms[None], _POINTS // cells)
            if not (errors > _MOST_ERROR_OF_H).any():
                break
        fine[~(errors <= _MOST_ERROR_OF_H)] = np.nan
        return np.exp(fine.ravel())


class CostlyLaw(TabulatedLaw):
    """A law whose every value is a sum or an integral. The values of y that have no row are interpolated in y too."""

    _CELLS = 64

    def __init__(self, family: Family, sample: Entries, reach: float) -> None:
        super().__init__(family, ValueRows.of(sample), reach)
        least, self._median, most = np.quantile(sample.values, [_RARE, 1 / 2, 1 - _RARE]).tolist()
        self._unit = float(sample.values.std()) or 1.0
        self._levels = float(self._level(least)), float(self._level(most))
        self._surface: Callable[[Array, Array], Array] | None = None  # made on first need, for the present table

    def _level(self, y: Array | float) -> Array:
        """Return a coordinate in which the bulk of the data takes most of the room."""
        return np.arcsinh((y - self._median) / self._unit)

    def _tabulated(self, theta: Parameters) -> Array:
        self._surface = None
        return super()._tabulated(theta)

    def information(self, w: Array | float, theta: Parameters) -> Array:
        """Return I(w; θ). For the few nodes beyond the grid, each a double integral, log I goes on in a straight line.

        H only weighs the steps and the variances, and such a node has a sixth of its entry's weight.
        """
        if not (isinstance(w, np.ndarray) and w.dtype == np.float32 and self._is_for(theta)):
            return self.family.information(w, theta)
        grid = np.linspace(*self._span, _POINTS)
        found = np.exp(make_interp_spline(grid, np.log(self._information), k=1, check_finite=False)(w))
        if (is_lacking := np.isnan(found)).any():
            found[is_lacking] = self.family.information(w[is_lacking], theta)
        return found

    def _other_slope(self, y: Array, w: Array, theta: Parameters) -> Array:
        if self._rows.are_counts or not self._is_for(theta):
            return self.family.slope(y, w, theta)

        def exact(at: Array, level: Array) -> Array:
            return self.family.slope(self._median + self._unit * np.sinh(level), at, theta)

        if self._surface is None:
            typical = float(np.nanmedian(self._information)) ** 0.5
            self._surface = surface(exact, self._span, self._levels, typical)
        y, w = np.broadcast_arrays(y, w)
        slope = self._surface(w, self._level(y)).astype(np.float32)
        is_lacking = np.isnan(slope) & (y == y)
        slope[is_lacking] = self.family.slope(y[is_lacking], w[is_lacking], theta)
        return slope


class TabulatedLocationLaw(TabulatedLaw):
    """y = w + z. The slope at y and w is that at 0 and w - y, so one row serves every value."""

    _CELLS = 1024

    def __init__(self, family: Family, reach: float) -> None:
        super().__init__(family, ValueRows(np.zeros(1, np.float32), are_counts=False), reach)

    def averages(self, y: Array, mean: Array, variance: Array, theta: Parameters) -> tuple[list[Array], int]:
        """Return G and H, with nan for each that the table lacks, and whether there is any such."""
        return super().averages(0 * y, zeroed(mean - y, y == y), variance, theta)

    def _quick_slope(self, y: Array, w: Array, theta: Parameters) -> Array:
        return super()._quick_slope(0 * y, zeroed(w - y, y == y), theta)

    def _prepare(self, mean: Array, variance: Array, theta: Parameters) -> None:
        """Span the bulk of the noise. Heavy tails would stretch a grid that followed the entries."""
        if not self._is_for(theta):
            reach = _RESIDUALS / float(self.information(0.0, theta)) ** 0.5
            self._span = -reach, reach
            self._table, self._theta = self._tabulated(theta), theta

    def _information_on_the_grid(self, theta: Parameters) -> Array:
        return np.full(_POINTS, self.information(0.0, theta))
