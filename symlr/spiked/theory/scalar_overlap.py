"""What state evolution says as N → ∞, wherever the overlap is one number. Nothing is iterated.

At a higher rank, symmetry reduces the overlap to one number in three cases:

- independent entries of mean zero, at index 1: each entry follows the curve of rank one;
- `communities(r)` at any index k: ⟨x, x'⟩^k is a constant plus a multiple of ⟨x, x'⟩, so r − 1 directions are alike;
- communities opposite independent entries, at index 1: the data show those less their mean, in the same directions.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from symlr.protocols import Array
from symlr.spiked.theory.branches import State, Transition
from symlr.spiked.theory.curve import FixedPointCurve
from symlr.spiked.theory.fixed_points import FixedPoints, Isotropic
from symlr.spiked.theory.outliers import Spikes


class Directions(NamedTuple):
    """The directions in which one side is learned, all alike.

    The side may have others, which are known or which the data do not show. Its overlap as a whole, tr Q/tr E φφᵀ,
    is `whole` where each direction's q/m₂ is `each`, and linear in between.
    """

    prior: Isotropic
    each: Sequence[float] = (0.0, 1.0)
    whole: Sequence[float] = (0.0, 1.0)


class CurveTheory:
    """A signal with `copies` directions that follow one curve of fixed points. Any other of `spikes` is known."""

    def __init__(
        self, sides: Sequence[Directions], spikes: Spikes, copies: int = 1, is_approximate: bool = False
    ) -> None:
        self.is_approximate = is_approximate  # whether some average is sampled
        self._sides, self.spikes, self._copies = sides, spikes, copies
        self.points = points = FixedPoints([side.prior for side in sides], spikes.aspect)
        self._has_known = len(spikes.sizes) > copies
        # The share of the signal's power that is to be learned.
        self._unknown = copies * points.rows.m2 * points.columns.m2 / spikes.power if self._has_known else 1.0
        # The free energy is λ times this, less the information.
        self.ignorance = copies * points.ignorance / self._unknown
        self.overlap_range = sides[0].whole[0], sides[0].whole[-1]

    @cached_property
    def curve(self) -> FixedPointCurve:
        """The branches."""
        return FixedPointCurve(self.points)

    @property
    def transitions(self) -> list[Transition]:
        """The first-order transitions."""
        return self.curve.transitions

    @property
    def weak_recovery(self) -> float:
        """The λ at which the best overlap leaves zero."""
        return 0.0 if self._has_known else self.curve.weak_recovery

    def _whole(self, state: State) -> State:
        """Return the state of the whole signal from that of one direction."""
        rows, columns = self._sides[0], self._sides[-1]
        return State(
            self._unknown * state.error,
            np.interp(state.overlap, rows.each, rows.whole),
            np.interp(state.column_overlap, columns.each, columns.whole),
            self._copies * state.information,
        )

    def solve(self, snr: Array) -> tuple[State, State]:
        """Return the optimal fixed points, and those at which AMP stops: (3.8) and (3.17) of Mergny et al."""
        best, lowest = self.curve.optimal_and_lowest(snr, self.curve.state)
        return self._whole(best), self._whole(lowest)

    def potential(self, snr: float, overlaps: Array) -> Array:
        """Return the free energy at each overlap."""
        each = np.interp(overlaps, self._sides[0].whole, self._sides[0].each)
        return self._copies * self.points.potential(snr, each) + snr * self.ignorance * (1 - self._unknown)

    def _denoised(self, snr: Array) -> list[Array]:
        """Return each side's q₁/m₂, where q₁ = M(c²/((1 - c²) m₂))."""
        priors = [side.prior for side in self._sides]
        spikes = Spikes([np.array([[prior.m2]]) for prior in priors], self.points.aspect)
        pairs = zip(priors, spikes.odds(snr[:, None]), strict=True)
        return [prior.recovery(odds[:, 0] / prior.m2).overlap / prior.m2 for prior, odds in pairs]

    def denoised_error(self, snr: Array) -> Array:
        """Return the error of the denoised singular vectors: 1 - (q₁/m₂)², in (3.15) of Mergny et al."""
        overlaps = self._denoised(snr)
        return self._unknown * (1 - overlaps[0] * overlaps[-1])

    def fixed_points(self, snr: float) -> list[tuple[State, bool]]:
        """Return every fixed point from the least informative up, and whether each is stable."""
        found = self.curve.fixed_points(snr, self.curve.state)
        if self.points.has_zero and found[0][0].overlap[0] > 0:
            found.insert(0, (self.points.at(np.zeros(1), np.array([snr])).state, False))
        return [(self._whole(state), stable) for state, stable in found]

    def trajectory(self, snr: float, start: float | None) -> Iterator[tuple[float, float, float]]:
        """Yield the error and both overlaps at each step, from an overlap of `start` or from AMP's own start."""
        first = [side.prior.m1**2 / side.prior.m2 for side in self._sides]
        if start is not None:
            first = [float(np.interp(start, side.whole, side.each)) for side in self._sides]
        elif self.points.has_zero:
            first = [float(overlap[0]) for overlap in self._denoised(np.array([snr]))]
        overlaps = first[0], first[-1]
        while True:
            state = self._whole(State(*np.array([[1 - overlaps[0] * overlaps[1], *overlaps, 0.0]]).T))
            yield float(state.error[0]), float(state.overlap[0]), float(state.column_overlap[0])
            overlaps = self.points.step(snr, overlaps)
