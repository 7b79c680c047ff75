"""The curve of fixed points with a scalar overlap, scanned in the field's precision and cut at its turning points.

A model gives a `FixedPointMap`, from the precision a to the control parameter λ, the overlap and the information of
the one fixed point that has it. Where λ rises with a the point is stable, and where λ turns a branch ends.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from symlr.errors import InputError
from symlr.numerics.hermite import hermite_cubic
from symlr.numerics.roots import rising_zeros
from symlr.protocols import Array
from symlr.spiked.theory.branches import Branch, Branches, State, is_past

MAX_RARITY = 1e14  # a rare value's information is about its probability, and is rounded at 1e-16
_SPACING = 0.25  # of the scan, in log a
_BATCH = 8  # points by which the scan is extended
_FAINTEST = 1e-15  # the a m₂ times the rarity below which a point is not told from zero
_ROUNDING = 1e-14  # in a posterior mean, over √m₂
_CLEAR = 100  # times the rounding of the growth, the a m₂ times the rarity from which its sign can be seen
_DIFFERENCE = 1e-4  # in log a, for the growth's derivative
_DEEPEST = 200  # in log a, how far below its bound a fixed point may lie when the prior's mean is tiny
_FLAT = 1e-3  # a growth at which Newton's method on the scan's cubic is not to be trusted


class Points(NamedTuple):
    """Fixed points, with the fields of their `State`."""

    a: Array
    snr: Array
    growth: Array  # d log λ / d log a, which is positive where the point is stable
    overlap: Array
    column_overlap: Array
    error: Array
    information: Array

    @property
    def state(self) -> State:
        """The quality of the estimates at these points."""
        return State(self.error, self.overlap, self.column_overlap, self.information)


class FixedPointMap(Protocol):
    """The non-zero fixed points of a model as a function of a, and the scales on which they vary."""

    has_zero: bool  # whether q = 0 is a fixed point too
    spectral: float  # if so, the λ at which it becomes unstable
    ignorance: float  # the slope of the information in λ where nothing is known
    m2: float  # of the variable that the field observes, so that a m₂ is its signal-to-noise ratio
    rarity: float  # one over the probability of the rarest value that matters
    rounding: float  # the error of the growth
    after_turns: float  # an error below which the curve turns no more
    weakest: float  # the least signal-to-noise ratio of any field in the model, over a m₂, as a tends to zero

    @property
    def before_turns(self) -> float:
        """An a m₂ below which the curve cannot turn."""

    def at(self, a: Array, snr: Array | None = None) -> Points:
        """Return the point with each precision. `snr` is given where `a` may be zero."""

    def greatest_precision(self, snr: Array) -> Array:
        """Return a bound on the a of any fixed point at each λ."""

    def information_slope(self, state: State) -> Array:
        """Return d information/dλ along the curve, over `ignorance`."""


class FixedPointCurve(Branches):
    """The branches, with log a as their parameter. Stable and unstable ones alternate.

    Where q = 0 is a fixed point, it belongs to the first branch for as long as it is stable.
    """

    def __init__(self, points: FixedPointMap) -> None:
        self.points, self.ignorance = points, points.ignorance
        if points.rarity > MAX_RARITY:
            raise InputError(
                "The prior is too sparse to tell its phases apart: its signal lies in values of probability "
                f"about {1 / points.rarity:.3g}, and the limit is {1 / MAX_RARITY:g}."
            )
        self._floor = float(np.log(_FAINTEST / (points.m2 * points.rarity)))
        self._log_a, self._log_snr, self._growth = self._scan()
        self.branches = self._cut()

    def _information_slope(self, state: State) -> Array:
        return self.points.information_slope(state)

    def _at(self, log_a: float) -> Points:
        return self.points.at(np.exp([log_a]))

    def _scan(self) -> tuple[Array, Array, Array]:
        """Return log a, log λ and the growth on a grid that holds every turning point."""
        points = self.points
        start = max(points.before_turns, _CLEAR * points.rounding / points.rarity)
        log_a = np.arange(np.log(start / points.m2), -np.log(points.m2), _SPACING)
        parts = [points.at(np.exp(log_a))]
        while parts[-1].error[-1] > points.after_turns:
            log_a = log_a[-1] + _SPACING * np.arange(1, _BATCH + 1)
            parts.append(points.at(np.exp(log_a)))
        scan = Points(*map(np.concatenate, zip(*parts, strict=True)))
        return np.log(scan.a), np.log(scan.snr), scan.growth

    @cached_property
    def _is_clear(self) -> NDArray[np.bool_]:
        """Whether the growth's sign is known at each point of the scan. In a faint field, η ~ √a cancels."""
        faintness = np.exp(self._log_a) * self.points.m2 * self.points.weakest
        return np.abs(self._growth) > self.points.rounding + _ROUNDING / np.sqrt(faintness)

    def _steepness(self, log_a: Array, growth: Array) -> Array:
        """Rescale the growth, which for a centred prior vanishes with a whatever its sign."""
        return growth * (1 + np.exp(-log_a) / self.points.m2) if self.points.has_zero else growth

    @cached_property
    def _dips(self) -> list[tuple[float, float]]:
        """Each local minimum of the steepness that may reach zero between two points of the scan: log a and value."""
        values, dips = self._steepness(self._log_a, self._growth), []
        for i in 1 + np.flatnonzero((values[1:-1] < values[:-2]) & (values[1:-1] <= values[2:])):
            if abs(values[i]) < values[i - 1] + values[i + 1] - 2 * values[i] and self._is_clear[i]:
                dips.append(_lowest(lambda t: self._steepness(t, self.points.at(np.exp(t)).growth), self._log_a[i]))
        return dips

    @property
    def margin(self) -> tuple[float, float]:
        """A number that is negative just when there is a first-order transition, and the λ where it is least."""
        values = self._steepness(self._log_a, self._growth)
        place, least = min([*zip(self._log_a, values, strict=True), *self._dips], key=lambda pair: pair[1])
        if self.points.has_zero and place == self._log_a[0]:
            # The least is at a = 0 itself, where the growth drowns in rounding. The steepness is smooth in a.
            few = [0, 4, 8]  # a factor of e apart, for a parabola
            a = np.exp(self._log_a[few] - self._log_a[0])
            return float(np.polyfit(a, values[few], 2)[-1]), self.points.spectral
        return float(least), float(self._at(place).snr[0])

    def _cut(self) -> list[Branch]:
        """Find where the growth changes sign, which is where λ turns, and return the branches between."""
        clear = self._is_clear
        signs = sorted(
            [*zip(self._log_a[clear], self._growth[clear] > 0, strict=True), *((t, v > 0) for t, v in self._dips)]
        )
        turns = [(lo, hi, 1.0 if rises else -1.0) for (lo, before), (hi, rises) in pairwise(signs) if before != rises]
        lo, hi, direction = np.array(turns).reshape(-1, 3).T

        def growth(log_a: Array, which: Array) -> tuple[Array, Array]:
            here, beside = np.split(self.points.at(np.exp(np.append(log_a, log_a + _DIFFERENCE))).growth, 2)
            return direction[which] * here, direction[which] * (beside - here) / _DIFFERENCE

        places = rising_zeros(growth, lo, hi, (lo + hi) / 2)
        ends = list(zip(places.tolist(), self.points.at(np.exp(places)).snr.tolist(), strict=True))
        if not signs[0][1]:  # the curve leaves q = 0 backwards
            ends.insert(
                0, (self._floor, self.points.spectral if self.points.has_zero else float(np.exp(self._log_snr[0])))
            )
        ends = [(-np.inf, 0.0), *ends, (np.inf, np.inf)]
        return [Branch(a[0], b[0], a[1], b[1], i % 2 == 0) for i, (a, b) in enumerate(pairwise(ends))]

    def state(self, branch: Branch, snr: Array) -> State:
        """Return the branch's state at each λ that it holds."""
        return self.solve(branch, snr).state

    def solve(self, branch: Branch, snr: Array) -> Points:
        """Return the branch's point at each λ that it holds."""
        points, sign = self.points, 1.0 if branch.stable else -1.0
        zero = snr == 0
        if points.has_zero and branch.lo == -np.inf:
            zero = ~is_past(snr, points.spectral)
        goal = np.log(snr[~zero])

        def excess(log_a: Array, which: Array) -> tuple[Array, Array]:
            here = points.at(np.exp(log_a))
            return sign * (np.log(here.snr) - goal[which]), sign * here.growth

        hi = np.minimum(branch.hi, np.log(points.greatest_precision(snr[~zero])))
        lo = np.minimum(
            np.maximum(branch.lo, self._floor if points.has_zero else np.minimum(2 * hi, hi) - _DEEPEST), hi
        )
        own = (self._log_a > branch.lo) & (self._log_a < branch.hi)
        start = np.interp(sign * goal, sign * self._log_snr[own], self._log_a[own]) if own.any() else (lo + hi) / 2
        if own.any():  # two steps on a cubic through the scan cost nothing, and save one on the curve itself
            ends = self._log_a[own][[0, -1]]
            for _ in range(2):
                height, slope = self._cubic(start)
                step = np.divide(goal - height, slope, out=np.zeros(len(goal)), where=np.abs(slope) > _FLAT)
                start = np.clip(start + np.clip(step, -_SPACING, _SPACING), *ends)
        a = np.zeros(len(snr))
        a[~zero] = np.exp(rising_zeros(excess, lo, hi, np.where(goal > self._log_snr.max(), hi, start)))
        return points.at(a, snr)

    def _cubic(self, log_a: Array) -> tuple[Array, Array]:
        """Return log λ and its slope by Hermite interpolation of the scan."""
        i = np.clip(np.searchsorted(self._log_a, log_a) - 1, 0, len(self._log_a) - 2)
        t, rise = (log_a - self._log_a[i]) / _SPACING, self._log_snr[i + 1] - self._log_snr[i]
        c1, c2, c3 = hermite_cubic(rise, _SPACING * self._growth[i], _SPACING * self._growth[i + 1])
        return self._log_snr[i] + t * (c1 + t * (c2 + t * c3)), (c1 + t * (2 * c2 + 3 * t * c3)) / _SPACING

    @property
    def weak_recovery(self) -> float:
        """The λ at which the best overlap leaves zero."""
        return min([self.points.spectral, *(t.information for t in self.transitions)]) if self.points.has_zero else 0.0


def _lowest(f: Callable[[Array], Array], place: float) -> tuple[float, float]:
    """Return the place and the value of a smooth minimum within one spacing of `place`, from three parabolas."""
    for reach in (_SPACING, _SPACING / 8, _SPACING / 128):
        before, here, after = f(place + reach * np.array([-1.0, 0.0, 1.0]))
        if before + after > 2 * here:
            place += float(np.clip(reach * (before - after) / (2 * (before + after - 2 * here)), -_SPACING, _SPACING))
    return place, float(f(np.array([place]))[0])
