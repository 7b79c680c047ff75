"""What state evolution says as N → ∞, wherever the overlap is one number: exact to many digits, with no iteration."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from symlr.protocols import Array
from symlr.spiked.branches import Curve, Transition
from symlr.spiked.fixed_points import FixedPoints, Points
from symlr.spiked.outliers import Spikes


class State(NamedTuple):
    """Estimates of some quality, one for each λ. Overlaps are q/m₂; the information is per row of the matrix."""

    error: Array
    overlap: Array
    column_overlap: Array
    information: Array


class Theory(Protocol):
    """State evolution for given priors, as a function of λ."""

    spikes: Spikes
    ignorance: float  # the free energy is λ times this, less the information

    @property
    def transitions(self) -> list[Transition]:
        """The first-order transitions."""

    @property
    def weak_recovery(self) -> float:
        """The λ at which the best overlap leaves zero."""

    def solve(self, snr: Array) -> tuple[State, State]:
        """Return the optimal fixed points, and those at which AMP stops."""

    def denoised_error(self, snr: Array) -> Array:
        """Return the error of the denoised singular vectors."""

    def fixed_points(self, snr: float) -> list[tuple[State, bool]]:
        """Return the fixed points from the least informative up, and whether each is stable."""

    def trajectory(self, snr: float, start: float | None) -> Iterator[tuple[float, float, float]]:
        """Yield the error and both overlaps at each step, from an overlap of `start` or from AMP's own start."""


class CurveTheory:
    """A signal of `copies` directions, each of which follows the same curve of fixed points."""

    def __init__(self, points: FixedPoints, copies: int = 1) -> None:
        self.points, self._copies, self.ignorance = points, copies, copies * points.ignorance
        self._sides = [points.rows] if points.symmetric else [points.rows, points.columns]
        self.spikes = Spikes([np.array([[side.m2]]) for side in self._sides], points.aspect)

    @cached_property
    def curve(self) -> Curve:
        """The branches."""
        return Curve(self.points)

    @property
    def transitions(self) -> list[Transition]:
        """The first-order transitions."""
        return self.curve.transitions

    @property
    def weak_recovery(self) -> float:
        """The λ at which the best overlap leaves zero."""
        return self.curve.weak_recovery

    def _state(self, points: Points) -> State:
        return State(points.error, points.overlap, points.column_overlap, self._copies * points.information)

    def solve(self, snr: Array) -> tuple[State, State]:
        """Return the optimal fixed points, and the lowest stable ones."""
        stable = self.curve.branches[::2]
        found = np.full((len(stable), len(State._fields), len(snr)), np.inf)
        for states, branch in zip(found, stable, strict=True):
            if (held := self.curve.holds(branch, snr)).any():
                states[:, held] = self._state(self.curve.solve(branch, snr[held]))
        choices = np.argmin(found[:, -1], axis=0), np.argmax(np.isfinite(found[:, -1]), axis=0)
        best, lowest = (State(*found[choice, :, np.arange(len(snr))].T) for choice in choices)
        return best, lowest

    def potential(self, snr: float, overlaps: Array) -> Array:
        """Return the free energy at each overlap."""
        return self._copies * self.points.potential(snr, overlaps)

    def _denoised(self, snr: Array) -> list[Array]:
        pairs = zip(self._sides, self.spikes.odds(snr[:, None]), strict=True)
        return [side.recovery(odds[:, 0] / side.m2).overlap / side.m2 for side, odds in pairs]

    def denoised_error(self, snr: Array) -> Array:
        """Return the error of the denoised singular vectors."""
        overlaps = self._denoised(snr)
        return 1 - overlaps[0] * overlaps[-1]

    def fixed_points(self, snr: float) -> list[tuple[State, bool]]:
        """Return every fixed point from the least informative up, and whether each is stable."""
        one, curve = np.array([snr]), self.curve
        found = [(curve.solve(branch, one), branch.stable) for branch in curve.branches if curve.holds(branch, one)[0]]
        if self.points.has_zero and found[0][0].a[0] > 0:
            found.insert(0, (self.points.at(np.zeros(1), one), False))
        return [(self._state(points), stable) for points, stable in found]

    def trajectory(self, snr: float, start: float | None) -> Iterator[tuple[float, float, float]]:
        """Yield the error and both overlaps at each step."""
        first: Sequence[float] = [side.m1**2 / side.m2 for side in self._sides]
        if start is not None:
            first = [start]
        elif self.points.has_zero:
            first = [float(overlap[0]) for overlap in self._denoised(np.array([snr]))]
        overlaps = first[0], first[-1]
        while True:
            yield 1 - overlaps[0] * overlaps[1], *overlaps
            overlaps = self.points.step(snr, overlaps)
