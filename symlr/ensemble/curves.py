"""Functions of a score that know where they bend, and their averages over normal noise."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from symlr.ensemble.protocols import Function
from symlr.ensemble.quadrature import BELL, STEP, halved, merged, panels
from symlr.numerics.chebyshev import PiecewiseChebyshev
from symlr.protocols import Array

_NONE = np.empty(0)
_CELLS = np.arange(-4, 6)  # the edges of `BELL` about a point, in steps from the edge below it
_DIRECT = 2500  # more points than this are read from a table
_BLOCK = 48  # neighbouring points that share a window, so that their kernel stays in the cache


class Curve(NamedTuple):
    """A function from points to rows of values. Between `marks` it is close to a polynomial; `kinks` are marks too."""

    function: Function
    marks: Array
    kinks: Array = _NONE

    def then(self, change: Function) -> "Curve":
        """Return the curve with its rows changed."""
        return self._replace(function=lambda points: change(self.function(points)))

    def shifted(self, shift: float) -> "Curve":
        """Return the curve moved to the right."""
        return Curve(lambda points: self.function(points - shift), self.marks + shift, self.kinks + shift)

    def blurred(self, deviation: float, order: int) -> "Curve":
        """Return the mean of the curve at a point plus normal noise.

        That is smooth on the scale of the noise, so kinks and crowded marks give way to a lattice of that scale.
        """
        if deviation == 0:
            return self
        step = STEP * deviation
        gaps = np.diff(self.marks, prepend=-np.inf, append=np.inf)
        crowded = np.minimum(gaps[:-1], gaps[1:]) < 2 * step
        lattice = _lattice(np.concatenate([self.marks[crowded], self.kinks]), step)
        marks = np.union1d(lattice, self.marks[~crowded])

        def function(points: Array) -> Array:
            if points.size <= _DIRECT:
                return _convolved(self, points, deviation, order)
            edges = _table_edges(points, marks, step)
            if edges.size * order > points.size:
                return _convolved(self, points, deviation, order)
            values = _convolved(self, panels(edges, order)[0], deviation, order)
            return PiecewiseChebyshev.through_gauss_nodes(edges, values)(points)

        return Curve(function, marks)


def weighted_sum(curves: Sequence[Curve], weights: Sequence[Array]) -> Curve:
    """Return the sum of the curves, each with a weight for each of its rows."""

    def function(points: Array) -> Array:
        terms = (weight[:, None] * curve.function(points) for curve, weight in zip(curves, weights, strict=True))
        return sum(terms, np.zeros(1))

    marks = np.unique(np.concatenate([curve.marks for curve in curves]))
    return Curve(function, marks, np.unique(np.concatenate([curve.kinks for curve in curves])))


class LabelCurves(NamedTuple):
    """A curve for each label. If `residual`, each is the curve of the label zero, shifted by the label.

    `mirrored` promises that the averages wanted of it are unchanged when label and score both change sign.
    """

    make: Callable[[float], Curve]
    residual: bool = False
    mirrored: bool = False

    def of(self, label: float) -> Curve:
        """Return the curve of one label."""
        return self.make(0.0).shifted(label) if self.residual else self.make(label)

    def map(self, change: Callable[[Curve], Curve]) -> "LabelCurves":
        """Return the family with every curve changed."""
        return self._replace(make=cache(lambda label: change(self.make(label))))

    def marks(self, labels: Array) -> Array:
        """Return a row of marks for each label, padded with infinity."""
        if self.residual:
            return self.make(0.0).marks + labels[:, None]
        values, places = np.unique(labels, return_inverse=True)
        rows = [self.make(float(label)).marks for label in values]
        most = max(row.size for row in rows)
        return np.array([np.pad(row, (0, most - row.size), constant_values=np.inf) for row in rows])[places]

    def at(self, labels: Array, points: Array) -> Array:
        """Return the rows of values for one label at each point."""
        if self.residual:
            return self.make(0.0).function(points - labels)
        order = np.argsort(labels, kind="stable")
        values, starts = np.unique(labels[order], return_index=True)
        groups = np.split(points[order], starts[1:])
        parts = [self.make(float(label)).function(group) for label, group in zip(values, groups, strict=True)]
        return np.concatenate(parts, 1)[:, np.argsort(order)]


def _lattice(points: Array, step: float) -> Array:
    """Return the multiples of `step` that a normal density at any of the points reaches."""
    return np.unique(np.unique(np.floor(points / step))[:, None] + _CELLS) * step


def _convolved(curve: Curve, points: Array, deviation: float, order: int) -> Array:
    """Return the integral of the curve against a normal density about each point, over that of the density alone."""
    far = np.abs(points) > 1e10 * deviation  # where the noise is lost in rounding
    if far.any():
        values = curve.function(points)
        if not far.all():
            values[:, ~far] = _convolved(curve, points[~far], deviation, order)
        return values
    # One grid serves every point, and each block of points reads the window of it that their densities reach.
    edges = merged(_lattice(points, STEP * deviation), curve.marks)
    nodes, weights = panels(edges, order)
    values = curve.function(nodes)
    unit, reach, ranks = 0.5**0.5 / deviation, 0.95 * BELL[-1] * deviation, np.argsort(points)
    weighted, nodes, ordered = np.vstack([values * weights, weights]).T, nodes * unit, points[ranks]
    firsts = order * np.maximum(np.searchsorted(edges, ordered - reach) - 1, 0)
    lasts = order * np.searchsorted(edges, ordered + reach)
    sums, ordered = np.empty((weighted.shape[1], points.size)), ordered[:, None] * unit
    for start in range(0, points.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        window = slice(firsts[start], lasts[block][-1])
        kernel = nodes[window] - ordered[block]
        kernel *= kernel
        np.exp(np.negative(np.minimum(kernel, 600, out=kernel), out=kernel), out=kernel)  # underflow is slow
        sums[:, ranks[block]] = (kernel @ weighted[window]).T
    with np.errstate(invalid="ignore"):  # noise at the level of rounding gives nan, which the solvers report
        return sums[:-1] / sums[-1]


def _table_edges(points: Array, marks: Array, step: float) -> Array:
    """Return panels over the points, on each of which a polynomial stands for the blurred curve."""
    lo, hi = points.min() - step, points.max() + step
    ladder = step * 2.0 ** np.arange(np.ceil(np.log2(max(-lo, hi) / step)) + 1)  # far out, a curve follows a power
    return halved(merged(np.array([lo, hi]), marks, ladder, -ladder))
