"""The proximal map of a loss and its force: equations (31) and (30) of Loureiro et al.

The proximal point h = argmin (t − ω)²/(2v) + ℓ(y, t) solves h + v ℓ'(h) = ω. The force is f = (h − ω)/v = −ℓ'(h), and
its stiffness is −∂f/∂ω = ℓ''/(1 + vℓ''). A corner of the loss holds h over an interval of ω, with the stiffness 1/v.
"""

import math
from functools import cache

import numpy as np

from symlr.ensemble.bagging import Bagging
from symlr.ensemble.curves import Curve, LabelCurves, weighted_sum
from symlr.ensemble.protocols import Loss
from symlr.errors import InputError, UndecidedError
from symlr.numerics.hermite import hermite_cubic
from symlr.numerics.roots import ROUNDING, bracketed_newton
from symlr.protocols import Array

# The first scores of a table, as distances from each place where the loss may bend: densest where most losses do.
_OFFSETS = np.concatenate([np.geomspace(1e-14, 1e-3, 30), np.geomspace(1.3e-3, 1e3, 60), np.geomspace(2e3, 1e15, 30)])
_CURVATURE_STEP = 0.2  # the change of log ℓ'' across a cell, at which a cubic starts Newton's method next to its root
_MOST_HALVINGS, _MOST_SCORES = 12, 20_000  # a formula that loses its digits would otherwise be refined without end
_SPAN = 70  # curvatures beyond exp(±70) count as none, or as a corner
_STEEPEST = 1e150  # a slope whose square is still a float
_BULK = 9  # scores below this size set the scale of the slope
_FELT = 32  # where v ℓ'' lies beyond exp(±32), a change of curvature moves the force by less than 1e-14
_CELL_TOLERANCE = 1e-11  # of a proximal point, as a share of its cell


def _log_curvatures(curvatures: Array) -> Array:
    return np.log(np.clip(curvatures, np.exp(-_SPAN), np.exp(_SPAN)))


def _tabulated(loss: Loss, label: float, kinks: Array, centres: Array) -> tuple[Array, Array, Array]:
    """Return rising scores, with ℓ' and ℓ'' at each. Every kink lies in a cell of its own, as narrow as rounding."""
    gaps = np.maximum(ROUNDING / 2 * np.abs(kinks), 1e-100)
    anchors = np.unique(np.concatenate([kinks, centres, [0.0]]))
    scores = (anchors[:, None] + np.concatenate([_OFFSETS, -_OFFSETS])).ravel()
    scores = scores[(np.abs(scores[:, None] - kinks) > 2 * gaps).all(1)]
    scores = np.unique(np.concatenate([scores, kinks - gaps, kinks + gaps]))
    slopes, curvatures = loss.derivatives(label, scores)
    for _ in range(_MOST_HALVINGS):
        middles = (scores[:-1] + scores[1:]) / 2
        can_be_halved = np.diff(scores) > 1e-14 * np.maximum(1, np.abs(middles))
        rough = can_be_halved & (np.abs(np.diff(_log_curvatures(curvatures))) > _CURVATURE_STEP)
        if not rough.any() or scores.size > _MOST_SCORES:
            break
        places, new = np.flatnonzero(rough) + 1, middles[rough]
        columns = zip((scores, slopes, curvatures), (new, *loss.derivatives(label, new)), strict=True)
        scores, slopes, curvatures = (np.insert(old, places, added) for old, added in columns)
    return scores, slopes, curvatures


class _SlopeTable:
    """The slope ℓ' for one label, at so many scores that the curvature changes little between them.

    For any v, the values h + v ℓ'(h) at these scores bracket the proximal point of every ω.
    """

    def __init__(self, loss: Loss, label: float) -> None:
        kinks, centres = loss.places(label)
        scores, slopes, curvatures = _tabulated(loss, label, kinks, centres)
        keep = np.abs(slopes) < _STEEPEST
        if not (keep[np.abs(scores) < _BULK].any() and keep[np.searchsorted(scores, kinks)].all()):
            raise InputError(f"At y = {label:.3g} the slope of the loss is beyond {_STEEPEST:g}. Rescale the loss.")
        scores, slopes, curvatures = scores[keep], slopes[keep], curvatures[keep]
        falls = slopes[:-1] - slopes[1:] > 1e-10 * (np.abs(slopes[1:]) + np.abs(slopes[np.abs(scores) < _BULK]).max())
        if falls.any() or (np.diff(kinks) < 0).any():
            raise UndecidedError(
                f"At y = {label:.3g} the slope of the loss falls near h = {scores[falls.argmax()]:.3g}: either the "
                "loss is not convex for this label, or its formula loses its digits there."
            )
        self.scores, self.slopes = scores, np.maximum.accumulate(slopes)
        self.curvatures = np.clip(curvatures, 0, 1e100)
        cells = np.searchsorted(scores, kinks) - 1
        self.kinks = np.concatenate([cells, cells + 1])  # the rows on both sides of each
        self.holds_kink = np.isin(np.arange(scores.size), cells)  # for the cell that starts at each row
        self._logs = _log_curvatures(curvatures)
        self._changes = np.where(self.holds_kink[:-1], 0.0, np.abs(np.diff(self._logs)))
        self.marks = cache(self._marks)

    def _marks(self, log_v: float) -> Array:
        """Return the rows between which the force is close to a polynomial.

        The force bends most where v ℓ'' is near 1, or else as near as it comes. There a panel may span a change of
        1.5 in log ℓ''; further off, where the change matters exponentially less, it may span more.
        """
        distance = np.abs(self._logs[1:] + max(log_v, -float(self._logs.max())))
        panels = np.cumsum(np.where(distance < _FELT, self._changes / (1.5 + 0.3 * distance), 0.0))
        starts = np.flatnonzero(np.diff(np.floor(panels), prepend=-1))[1:] + 1
        rows = [starts, self.kinks]
        if panels[-1] > 0.01:  # the curvature does change, so mark where that begins and ends
            rows.append(np.searchsorted(panels, [1e-3, panels[-1] - 1e-3]) + np.array([0, 1]))
        return np.unique(np.concatenate(rows))


class Proximal:
    """The proximal map for one label and one v."""

    def __init__(self, loss: Loss, label: float, table: _SlopeTable, v: float) -> None:
        self._loss, self._label, self._table, self._v = loss, label, table, v
        self._omegas = table.scores + v * table.slopes

    def __call__(self, omega: Array) -> tuple[Array, Array, Array]:
        """Return the proximal point h, the force f and the stiffness −∂f/∂ω."""
        table, v = self._table, self._v
        cell = np.searchsorted(self._omegas[1:-1], omega)
        lo, hi = table.scores[cell], table.scores[cell + 1]
        start = self._guess(omega, cell, lo, hi)
        at_kink = table.holds_kink[cell]  # such a cell is as narrow as rounding, so any point of it will do
        tolerance = np.where(at_kink, 1.0, _CELL_TOLERANCE) * (hi - lo)
        found = bracketed_newton(self._omega_of, omega, lo, hi, start, atol=tolerance)
        _, omega_slope, h, slope, curvature = found.evaluated
        dh_domega = 1 / omega_slope
        stiffness = curvature * dh_domega
        if table.kinks.size:
            dh_domega[at_kink], stiffness[at_kink] = 0, 1 / v
        # Of the two formulas for the force, −ℓ' and (h − ω)/v, this weighs each where it keeps its digits.
        return found.points, stiffness * (h - omega) - dh_domega * slope, stiffness

    def _omega_of(self, h: Array) -> tuple[Array, ...]:
        """Return ω = h + v ℓ'(h) and its slope in h, and then h, ℓ' and ℓ''."""
        slope, curvature = self._loss.derivatives(self._label, h)
        curvature = np.minimum(curvature, 1e200)  # |h|**(3/2) has an infinite one at zero
        return h + self._v * slope, 1 + self._v * curvature, h, slope, curvature

    def _guess(self, omega: Array, cell: Array, lo: Array, hi: Array) -> Array:
        """Interpolate h(ω) by Hermite's cubic, from the slope 1/(1 + vℓ'') at both ends of each cell."""
        start = self._omegas[cell]
        width, span = hi - lo, self._omegas[cell + 1] - start + 1e-300
        t = np.minimum(np.maximum(omega - start, 0), span) / span
        first, last = (span / (1 + self._v * self._table.curvatures[end]) for end in (cell, cell + 1))
        c1, c2, c3 = hermite_cubic(width, first, last)
        return np.minimum(np.maximum(lo + t * (c1 + t * (c2 + t * c3)), lo), hi)

    def marks(self) -> tuple[Array, Array]:
        """Return the values of ω between which the force is close to a polynomial, and those at which it kinks."""
        rows = self._table.marks(round(2 * math.log(self._v)) / 2)  # rounded, so that one choice serves nearby v
        return self._omegas[rows], self._omegas[self._table.kinks]


class Forces:
    """The proximal maps of a loss, on samples that are drawn by `bagging`."""

    def __init__(self, loss: Loss, bagging: Bagging) -> None:
        self.loss, self.bagging, self._multiplicities = loss, bagging, bagging.multiplicities()
        self._table = cache(lambda label: _SlopeTable(loss, label))

    def family(self, v: float, with_loss: bool = False) -> LabelCurves:
        """Return curves in ω with the rows f, f² and −∂f/∂ω, and on request the loss at the proximal point.

        Under bagging each is a mean over the number of times that a sample is drawn.
        """
        make = self._bagged if self.bagging.is_random else self._curve
        return LabelCurves(cache(lambda label: make(label, v, with_loss)), self.loss.residual, self.loss.mirrored)

    def _curve(self, label: float, v: float, with_loss: bool) -> Curve:
        proximal = Proximal(self.loss, label, self._table(label), v)

        def rows(omega: Array) -> Array:
            h, force, stiffness = proximal(omega)
            return np.array([force, force * force, stiffness, *([self.loss.value(label, h)] if with_loss else [])])

        return Curve(rows, *proximal.marks())

    def _bagged(self, label: float, v: float, with_loss: bool) -> Curve:
        """Return the means over c of c·f, (c·f)², the stiffness of c·f and c·ℓ/E c, with f taken at cv."""
        curves, weights = [], []
        for c, chance in self._multiplicities.items():
            curves.append(self._curve(label, c * v, with_loss))
            factors = [c, c * c, c, c / self.bagging.subsample] if with_loss else [c, c * c, c]
            weights.append(chance * np.array(factors))
        return weighted_sum(curves, weights)

    def losses(self, label: float) -> Curve:
        """Return the loss itself, as a curve in the score."""
        table = self._table(label)
        marks, kinks = table.scores[table.marks(0.0)], table.scores[table.kinks]
        return Curve(lambda scores: self.loss.value(label, scores)[None], marks, kinks)
