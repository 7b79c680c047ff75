"""The branches of fixed points of state evolution, and the thresholds and the rows that both follow from them.

Nothing here is particular to the spiked model. λ, or `snr`, stands for any control parameter whose growth makes a
problem easier, such as the number of samples to a dimension. Where several fixed points are stable, AMP stops at the
least informative, and the optimal one has the least mutual information, which is the greatest free energy.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from symlr.numerics.roots import rising_zeros
from symlr.protocols import Array

_ROUNDING = 1e-13  # of a threshold, relative to itself


class State(NamedTuple):
    """Estimates of some quality, one for each λ. Overlaps are q/m₂; the information is per row of the matrix."""

    error: Array
    overlap: Array
    column_overlap: Array
    information: Array


def is_past(snr: Array, threshold: float) -> NDArray[np.bool_]:
    """Whether each λ is above a threshold. One that is met to within rounding counts as not yet passed."""
    return snr > threshold * (1 + _ROUNDING)


class Branch(NamedTuple):
    """A stretch of the curve on which λ is monotone: its ends in the curve's own parameter, and the λ at each."""

    lo: float
    hi: float
    snr_lo: float
    snr_hi: float
    stable: bool

    def holds(self, snr: Array) -> NDArray[np.bool_]:
        """Whether the branch has a point at each λ."""
        least, most = sorted((self.snr_lo, self.snr_hi))
        return (snr >= least) & ~is_past(snr, most)


Solver = Callable[[Branch, Array], State]  # `Branches.state`, or a more accurate one


class Transition(NamedTuple):
    """A first-order transition, in λ."""

    spinodal: float  # a more informative branch appears
    information: float  # it becomes the optimal one
    algorithmic: float  # the branch below it ends, and AMP jumps


class Branches(ABC):
    """A curve of fixed points from λ = 0 to ∞, cut at its turning points, from the least informative branch up."""

    branches: list[Branch]
    ignorance: float  # the slope of the information in λ where nothing is known

    @abstractmethod
    def state(self, branch: Branch, snr: Array) -> State:
        """Return the branch's state at each λ that it holds."""

    def _compare(self, branch: Branch, snr: Array) -> State:
        """Return the state by which branches are compared: its information may be off by a constant."""
        return self.state(branch, snr)

    def _information_slope(self, state: State) -> Array:
        """Return d information/dλ along a branch, over `ignorance`."""
        return state.error

    @property
    def _stable(self) -> list[Branch]:
        return [branch for branch in self.branches if branch.stable]

    def _crossing(self, low: Branch, high: Branch, after: float) -> float:
        """Return the λ past `after` at which the higher branch's free energy overtakes, or infinity."""

        def lead(log_snr: Array, which: Array | None = None) -> tuple[Array, Array]:
            snr = np.exp(log_snr)
            lower, higher = self._compare(low, snr), self._compare(high, snr)
            slope = self._information_slope(lower) - self._information_slope(higher)
            return (lower.information - higher.information) / (snr * self.ignorance), slope

        ends = np.array([max(after, low.snr_lo, high.snr_lo), min(low.snr_hi, high.snr_hi)])
        if ends[0] > ends[1] or (high.snr_hi < low.snr_hi and lead(np.log(ends[1:]))[0][0] < 0):
            return np.inf
        lo, hi = np.log(ends[:1]), np.log(ends[1:])
        return float(np.clip(np.exp(rising_zeros(lead, lo, hi, (lo + hi) / 2)[0]), *ends))

    @cached_property
    def transitions(self) -> list[Transition]:
        """One between each two stable branches. Where the optimum jumps over several, they share its threshold."""
        stable, jumps = self._stable, [0.0]
        while (current := len(jumps) - 1) < len(stable) - 1:
            crossings = [self._crossing(stable[current], high, jumps[-1]) for high in stable[current + 1 :]]
            jumps += [min(*crossings, stable[current].snr_hi)] * (int(np.argmin(crossings)) + 1)
        pairs = zip(pairwise(stable), jumps[1:], strict=True)
        return [Transition(high.snr_lo, jump, low.snr_hi) for (low, high), jump in pairs]

    def optimal_and_lowest(self, snr: Array, state: Solver) -> tuple[State, State]:
        """Return the optimal fixed points and the lowest stable ones. The thresholds say which branch holds each."""
        stable = self._stable
        lowest = np.argmax([branch.holds(snr) for branch in stable], axis=0)
        optimal = np.zeros(len(snr), int)
        for transition in self.transitions:
            optimal[is_past(snr, transition.information)] += 1
        found = np.empty((len(stable), len(State._fields), len(snr)))
        for number, branch in enumerate(stable):
            if (needed := (optimal == number) | (lowest == number)).any():
                found[number][:, needed] = state(branch, snr[needed])
        rows = np.arange(len(snr))
        return State(*found[optimal, :, rows].T), State(*found[lowest, :, rows].T)

    def fixed_points(self, snr: float, state: Solver) -> list[tuple[State, bool]]:
        """Return the point of each branch that has one at λ, and whether it is stable."""
        one = np.array([snr])
        return [(state(branch, one), branch.stable) for branch in self.branches if branch.holds(one)[0]]
