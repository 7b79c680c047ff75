"""Random draws from a typed density or mass function, through a table of its quantiles."""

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
from symlr.precise.evaluate import Scope
from symlr.precise.quadrature import Peak, segments
from symlr.protocols import Array

_CELLS = 4096  # per segment of a tabulated density
_GUIDE = 1 << 16  # slots of the table that takes a uniform draw to its cell
_MAX_OUTCOMES = 1 << 22  # on each side of the mode of a typed mass function
_FIRST_REACH, _REACH_GROWTH = 64, 8  # of the search for its outcomes
_ROUNDING = 1e-12  # a share of the mass that may be missing, or negative, by rounding alone
_MAX_TABLES = 400  # kept at a time
_FEW_SIGNALS = 32  # distinct values of w that each get a table; more are rounded to a grid
_GRID_STEPS = 64  # of that grid, on each side of zero
_MASS_TOLERANCE = 1e-5  # by which the mass of a likelihood, as tabulated, may miss 1
_OUTERMOST_SHARE = 1e-8  # if the last cell has more of the mass, a hundred times as much may lie beyond it
_HALF_CELL = 0.499999  # just short of a cell's end, which may lie at infinity


class Quantiles:
    """Inverse-transform sampling from cells with given masses, uniform within each."""

    def __init__(self, starts: Array, widths: Array, masses: Array) -> None:
        keep = masses > 0
        self.total = float(masses.sum())
        self._starts, self._widths, self._masses = starts[keep], widths[keep], masses[keep] / self.total
        self._below = np.cumsum(self._masses) - self._masses
        self._guide = (np.searchsorted(self._below, np.arange(_GUIDE + 1) / _GUIDE, side="right") - 1).astype(np.int32)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Return `count` draws."""
        u = rng.random(count)
        slot = (u * _GUIDE).astype(np.intp)
        cell = self._guide[slot]
        unsure = np.flatnonzero(cell != self._guide[slot + 1])  # the guide settles the rest without a search
        cell[unsure] = np.searchsorted(self._below, u[unsure], side="right") - 1
        return self._starts[cell] + self._widths[cell] * np.minimum((u - self._below[cell]) / self._masses[cell], 1)


class Tabulator:
    """Tabulates a typed density or mass function, which may hold w, for sampling."""

    def __init__(self, law: Distribution, breaks: Sequence[sp.Expr], scope: Scope) -> None:
        self._law = law
        self._density = ArrayFormula([law.density], [law.variable, w], scope)
        self._ends = ArrayFormula([law.lo, law.hi, *breaks], [w], scope)
        self._peaks = [
            (float(centre), float(width)) for centre, width in (scope.steps if law.discrete else scope.peaks)
        ]

    def at(self, signal: float = 0.0) -> Quantiles:
        """Return the table for one value of w."""
        lo, hi, *breaks = (float(end[0]) for end in self._ends(np.array([signal])))
        if not lo <= hi:
            raise self.outside(signal)
        starts, widths, masses = (
            self._outcomes(lo, hi, signal) if self._law.discrete else self._cells(lo, hi, breaks, signal)
        )
        masses = np.where(np.isfinite(masses), masses, 0)  # only far tails overflow, which the total confirms
        if masses.min() < -_ROUNDING * masses.max() or not masses.max() > 0:
            raise self.outside(signal)
        return Quantiles(starts, widths, masses)

    def outside(self, signal: float) -> InputError:
        """Return the error for a signal at which this is no law."""
        return InputError(
            f"At w = {signal:.4g}, {self._law} is negative or does not have mass 1. Lower gamma or raise N."
        )

    def _outcomes(self, lo: float, hi: float, signal: float) -> tuple[Array, Array, Array]:
        centre = np.clip(np.rint(self._peaks[0][0]) if self._peaks else 0, np.ceil(lo), np.floor(hi))
        reach = _FIRST_REACH
        while True:
            values = np.arange(max(np.ceil(lo), centre - reach), min(np.floor(hi), centre + reach) + 1)
            (masses,) = self._density(values, np.array(signal))
            if np.nansum(masses) > 1 - _ROUNDING or reach >= _MAX_OUTCOMES or values.size > hi - lo:
                return values, np.zeros(values.size), masses
            reach *= _REACH_GROWTH

    def _cells(self, lo: float, hi: float, breaks: list[float], signal: float) -> tuple[Array, Array, Array]:
        ends = sorted({lo, hi, *(point for point in breaks if lo < point < hi)})
        for reach in (REACH, FAR_REACH):
            grid = Grid(list(pairwise(ends)), self._peaks, reach)
            middles = (np.arange(grid.size * _CELLS) + 0.5) / _CELLS
            (left, _), (x, slope), (right, _) = (grid(middles + s / _CELLS) for s in (-_HALF_CELL, 0, _HALF_CELL))
            with np.errstate(all="ignore"):
                masses = self._density(x, np.array(signal))[0] * slope / _CELLS
            finite = np.where(np.isfinite(masses), masses, 0).reshape(grid.size, _CELLS)
            if finite[:, [0, -1]].max() <= _OUTERMOST_SHARE * finite.sum():
                break
        return left, right - left, masses


class TypedDraws:
    """Draws from a typed law, tabulated at each value of w, or at up to 129 evenly spaced ones."""

    def __init__(self, tabulator: Tabulator, is_normalised: bool) -> None:
        self._tabulator, self._is_normalised = tabulator, is_normalised
        self._tables: dict[float, Quantiles] = {}

    def table(self, signal: float) -> Quantiles:
        """Return the table for one value of w. Refuse a value at which a normalised law has lost its mass 1."""
        table = self._tables.get(signal)
        if table is None:
            table = self._tabulator.at(signal)
            if self._is_normalised and abs(table.total - 1) > _MASS_TOLERANCE:
                raise self._tabulator.outside(signal)
            if len(self._tables) >= _MAX_TABLES:
                self._tables = {}
            self._tables[signal] = table
        return table

    def __call__(self, variates: Variates, signals: Array | None) -> Array:
        """Return one draw for each signal, or draws of a law that holds no w."""
        rng, out = variates.rng, np.empty(math.prod(variates.shape), variates.dtype)
        if signals is None:
            out[:] = self.table(0.0).draw(rng, out.size)
            return out.reshape(variates.shape)
        signals = signals.ravel().astype(float)
        if np.unique(signals).size > _FEW_SIGNALS:
            # Rounding at random to the grid keeps the mean of w, and adds under 1e-4 of the largest w² to its variance.
            step = 2.0 ** np.ceil(np.log2(np.abs(signals).max() / _GRID_STEPS))
            signals = np.floor(signals / step + rng.random(signals.size)) * step
        order = np.argsort(signals, kind="stable")
        values, starts, counts = np.unique(signals[order], return_index=True, return_counts=True)
        for value, start, count in zip(values, starts, counts, strict=True):
            out[order[start : start + count]] = self.table(float(value)).draw(rng, count)
        return out.reshape(variates.shape)


REACH = 3.5  # of the double-exponential variable, on each side: to within 1e-14 of an end
FAR_REACH = 6.4  # to within 1e-260, for an end such as y**(-9/10) that has mass even nearer


class Grid:
    """Maps ``0 <= s <= size`` onto some intervals, one segment per unit of s, with nodes crowding at the ends."""

    def __init__(
        self, intervals: Sequence[tuple[float, float]], peaks: Sequence[tuple[float, float]], reach: float
    ) -> None:
        self._reach = reach
        rows = []
        with precision():
            modes = [Peak(mp.mpf(centre), mp.mpf(width)) for centre, width in peaks]
            for lo, hi in intervals:
                for a, b, (centre, width) in segments(mp.mpf(lo), mp.mpf(hi), modes):
                    cuts = [a, centre, b] if mp.isinf(a) and mp.isinf(b) else [a, b]
                    rows += [(float(c), float(d), float(width)) for c, d in pairwise(cuts)]
        self._lo, self._hi, self._width = np.array(rows).T
        self.size = len(rows)

    def __call__(self, s: Array) -> tuple[Array, Array]:
        """Return x and dx/ds."""
        segment = np.minimum(s.astype(np.intp), self.size - 1)
        lo, hi, width = self._lo[segment], self._hi[segment], self._width[segment]
        t = (2 * (s - segment) - 1) * self._reach
        with np.errstate(all="ignore"):
            odds, rate = np.exp(np.sinh(t) * 2), 4 * self._reach * np.cosh(t)
            share = odds / (1 + odds)
            bounded = np.where(t < 0, lo + (hi - lo) * share, hi - (hi - lo) / (1 + odds))
            x = np.where(np.isinf(hi), lo + width * odds, np.where(np.isinf(lo), hi - width / odds, bounded))
            slope = np.where(
                np.isinf(hi), width * odds, np.where(np.isinf(lo), width / odds, (hi - lo) * share / (1 + odds))
            )
        return x, slope * rate
