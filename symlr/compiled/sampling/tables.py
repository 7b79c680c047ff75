"""Random draws from a density or a mass function that the user typed, by inverting its distribution function.

A named law has a method of its own. A typed one, such as exp(−z⁴), has only its formula. So its support is cut into
a few thousand cells, and the mass of each is found by the midpoint rule. A uniform draw u then picks the cell in which
the cumulative mass passes u, and a point within it. A mass function is the same with cells of no width:

>>> coin = Quantiles(starts=np.array([0.0, 1.0]), widths=np.zeros(2), masses=np.array([0.25, 0.75]))
>>> round(float(coin.draw(np.random.default_rng(0), 10_000).mean()), 2)
0.75

Checkpoints store seeds and not draws, so a change to the cells or to the order of the draws would alter stored runs.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import sympy as sp

from symlr.compiled.formula import ArrayFormula
from symlr.errors import InputError
from symlr.language.distribution import Distribution
from symlr.language.symbols import w
from symlr.language.variates import Variates
from symlr.precise.context import mp, precision
from symlr.precise.quadrature import Peak, segments
from symlr.precise.scope import Scope
from symlr.protocols import Array

_SLOTS = 1 << 16  # of the index table, which takes most uniform draws to their cell with no search
_ROUNDING = 1e-12  # a share of the mass that may be missing, or negative, by rounding alone

# A density.
_CELLS = 4096  # in each segment of its support
_REACH = 3.5  # of the double-exponential variable t, on each side: to within 1e-14 of an end
_FAR_REACH = 6.4  # to within 1e-260, for an end such as y**(-9/10) that has mass even nearer
_OUTERMOST_SHARE = 1e-8  # if the last cell has more of the mass, a hundred times as much may lie beyond it
_HALF_CELL = 0.499999  # just short of a cell's end, which may lie at infinity

# A mass function.
_FIRST_OUTCOMES, _GROWTH = 64, 8  # on each side of the mode that are tried first, and the factor for each further try
_MAX_OUTCOMES = 1 << 22

# A law that holds w.
_FEW_SIGNALS = 32  # distinct values of w that each get a table; more are rounded to a grid
_GRID_POINTS = 64  # of that grid, on each side of zero
_MAX_TABLES = 400  # that are kept at a time: a few such grids
_MASS_TOLERANCE = 1e-5  # by which the mass of a likelihood, as tabulated, may miss 1


def outside_the_domain(fault: str) -> InputError:
    """Return the error for a signal at which a channel is no law. `fault` is a whole sentence."""
    return InputError(f"{fault} Lower gamma or raise N, if this is a spiked model.")


class Quantiles:
    """Inverse-transform sampling from cells with given masses, uniform within each. `total` is their sum."""

    def __init__(self, starts: Array, widths: Array, masses: Array) -> None:
        keep = masses > 0
        self.total = float(masses.sum())
        self._starts, self._widths, self._masses = starts[keep], widths[keep], masses[keep] / self.total
        self._below = np.cumsum(self._masses) - self._masses  # the probability below each cell
        self._cell_at_slot = self._search(np.arange(_SLOTS + 1) / _SLOTS).astype(np.int32)

    def _search(self, u: Array) -> Array:
        """Return the cell in which the cumulative mass passes each u."""
        return np.searchsorted(self._below, u, side="right") - 1

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Return `count` draws."""
        u = rng.random(count)
        slot = (u * _SLOTS).astype(np.intp)
        cell = self._cell_at_slot[slot]
        # Only a slot whose two ends lie in different cells needs a search: the method of Chen and Asau.
        is_split = np.flatnonzero(cell != self._cell_at_slot[slot + 1])
        cell[is_split] = self._search(u[is_split])
        within = np.minimum((u - self._below[cell]) / self._masses[cell], 1)
        return self._starts[cell] + self._widths[cell] * within


class _Coordinate:
    """A coordinate s in which evenly spaced cells cover a density: its peaks, its singular ends and its tails.

    The intervals are cut at the peaks into `size` segments, and each takes one unit of s. Within it t runs from −reach
    to reach, and the odds exp(2 sinh t) place the point, as in a double-exponential quadrature:

        x = lo + (hi − lo) odds/(1 + odds)   if it is bounded,      x = lo + width · odds   on a half-line.
    """

    def __init__(
        self, intervals: Sequence[tuple[float, float]], peaks: Sequence[tuple[float, float]], reach: float
    ) -> None:
        self._reach = reach
        rows = []
        with precision():
            modes = [Peak(mp.mpf(centre), mp.mpf(width)) for centre, width in peaks]
            for lo, hi in intervals:
                for a, b, (centre, width) in segments(mp.mpf(lo), mp.mpf(hi), modes):
                    cuts = [a, centre, b] if mp.isinf(a) and mp.isinf(b) else [a, b]  # the line is two half-lines
                    rows += [(float(start), float(stop), float(width)) for start, stop in pairwise(cuts)]
        self._lo, self._hi, self._width = np.array(rows).T
        self.size = len(rows)

    def __call__(self, s: Array) -> tuple[Array, Array]:
        """Return x and dx/ds."""
        segment = np.minimum(s.astype(np.intp), self.size - 1)
        lo, hi, width = self._lo[segment], self._hi[segment], self._width[segment]
        t = (2 * (s - segment) - 1) * self._reach
        half_lines = [np.isinf(hi), np.isinf(lo)]
        with np.errstate(all="ignore"):
            odds = np.exp(np.sinh(t) * 2)
            share = odds / (1 + odds)
            # Measured from the nearer end, so that the distance to it keeps its digits.
            bounded = np.where(t < 0, lo + (hi - lo) * share, hi - (hi - lo) / (1 + odds))
            x = np.select(half_lines, [lo + width * odds, hi - width / odds], bounded)
            by_log_odds = np.select(half_lines, [width * odds, width / odds], (hi - lo) * share / (1 + odds))
        return x, by_log_odds * (4 * self._reach * np.cosh(t))


class Tabulator:
    """Tabulates a typed density or mass function, which may hold w. No cell straddles one of the `breakpoints`."""

    def __init__(self, law: Distribution, breakpoints: Sequence[sp.Expr], scope: Scope) -> None:
        self._law = law
        self._density = ArrayFormula([law.density], [law.variable, w], scope)
        self._places = ArrayFormula([law.lo, law.hi, *breakpoints], [w], scope)
        peaks = scope.sum_peaks if law.discrete else scope.peaks
        self._peaks = [(float(centre), float(width)) for centre, width in peaks]

    def at(self, signal: float = 0.0) -> Quantiles:
        """Return the table for one value of w. Refuse one at which the formula is negative."""
        lo, hi, *breakpoints = (float(place[0]) for place in self._places(np.array([signal])))
        if not lo <= hi:
            raise self.no_law_at(signal)
        if self._law.discrete:
            starts, widths, masses = self._outcomes(lo, hi, signal)
        else:
            starts, widths, masses = self._cells(lo, hi, breakpoints, signal)
        masses = np.where(np.isfinite(masses), masses, 0)  # only far tails overflow, which the total confirms
        if masses.min() < -_ROUNDING * masses.max() or not masses.max() > 0:
            raise self.no_law_at(signal)
        return Quantiles(starts, widths, masses)

    def no_law_at(self, signal: float) -> InputError:
        """Return the error for a signal at which this is no law."""
        return outside_the_domain(f"At w = {signal:.4g}, {self._law} is negative or does not have mass 1.")

    def _outcomes(self, lo: float, hi: float, signal: float) -> tuple[Array, Array, Array]:
        """Return cells of no width at the whole numbers around the mode, as many as hold all the mass."""
        first, last = np.ceil(lo), np.floor(hi)
        mode = self._peaks[0][0] if self._peaks else 0
        centre, reach = np.clip(np.rint(mode), first, last), _FIRST_OUTCOMES
        while True:
            values = np.arange(max(first, centre - reach), min(last, centre + reach) + 1)
            (masses,) = self._density(values, np.array(signal))
            is_whole_support = values.size > hi - lo
            if np.nansum(masses) > 1 - _ROUNDING or is_whole_support or reach >= _MAX_OUTCOMES:
                return values, np.zeros(values.size), masses
            reach *= _GROWTH

    def _cells(self, lo: float, hi: float, breakpoints: list[float], signal: float) -> tuple[Array, Array, Array]:
        """Return the start, the width and the mass of each cell of a density."""
        edges = sorted({lo, hi, *(point for point in breakpoints if lo < point < hi)})
        for reach in (_REACH, _FAR_REACH):  # the second makes coarser cells, so it is kept for where it is needed
            coordinate = _Coordinate(list(pairwise(edges)), self._peaks, reach)
            middles = (np.arange(coordinate.size * _CELLS) + 0.5) / _CELLS
            x, slope = coordinate(middles)
            with np.errstate(all="ignore"):
                masses = self._density(x, np.array(signal))[0] * slope / _CELLS
            by_segment = np.where(np.isfinite(masses), masses, 0).reshape(coordinate.size, _CELLS)
            if by_segment[:, [0, -1]].max() <= _OUTERMOST_SHARE * by_segment.sum():
                break
        left, _ = coordinate(middles - _HALF_CELL / _CELLS)
        right, _ = coordinate(middles + _HALF_CELL / _CELLS)
        return left, right - left, masses


class TypedDraws:
    """Draws from a typed law, with a table for each value of w.

    If `is_normalised`, the formula must have mass 1 as it stands, as a likelihood must. A noise need not.
    """

    def __init__(self, tabulator: Tabulator, is_normalised: bool) -> None:
        self._tabulator, self._is_normalised = tabulator, is_normalised
        self._tables: dict[float, Quantiles] = {}

    def table(self, signal: float) -> Quantiles:
        """Return the table for one value of w. Refuse a value at which a normalised law has lost its mass 1."""
        table = self._tables.get(signal)
        if table is None:
            table = self._tabulator.at(signal)
            if self._is_normalised and abs(table.total - 1) > _MASS_TOLERANCE:
                raise self._tabulator.no_law_at(signal)
            if len(self._tables) >= _MAX_TABLES:
                self._tables = {}
            self._tables[signal] = table
        return table

    def __call__(self, variates: Variates, signals: Array | None) -> Array:
        """Return one draw for each signal, or draws of a law that holds no w."""
        rng, draws = variates.rng, np.empty(math.prod(variates.shape), variates.dtype)
        if signals is None:
            draws[:] = self.table(0.0).draw(rng, draws.size)
            return draws.reshape(variates.shape)
        signals = signals.ravel().astype(float)
        if np.unique(signals).size > _FEW_SIGNALS:
            # Rounding at random to the grid keeps the mean of w, and adds under 1e-4 of the largest w² to its variance.
            # The spacing is a power of two, so that the blocks of a matrix share their tables.
            spacing = 2.0 ** np.ceil(np.log2(np.abs(signals).max() / _GRID_POINTS))
            signals = np.floor(signals / spacing + rng.random(signals.size)) * spacing
        order = np.argsort(signals, kind="stable")
        values, starts, counts = np.unique(signals[order], return_index=True, return_counts=True)
        for value, start, count in zip(values, starts, counts, strict=True):
            draws[order[start : start + count]] = self.table(float(value)).draw(rng, count)
        return draws.reshape(variates.shape)
