"""From fitted factors back to the signal w of single entries, and to what the channel does at that w."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from symlr.matrices.observed import Entries
from symlr.numerics.roots import bisect
from symlr.protocols import Array, ArrayFunction, Statistic
from symlr.spiked.theory.finite import MomentsOfSignal

PAIRS = 50_000  # random places at which something is averaged over a signal
SAFE_MARGIN = 1.2  # keeps w from the edge of its domain, where the likelihood is singular
_HALVINGS, _BISECTIONS = 60, 10  # to bracket the edge of the domain of w, and then to find three digits of it
_PROBES = 5  # points from 0 to an end that must all be in the domain, which may have holes
_KNOTS = 16  # of an interpolant at quantiles of w, and as many again evenly spaced
_QUANTILE_SAMPLE = 99_999
_MOST_LEVERAGE = 0.5  # beyond this a correction of the first order means nothing


class KnownChannel(Protocol):
    """A channel whose parameters all have values."""

    def admits(self, signals: Array) -> bool:
        """Return whether every w is in the channel's domain."""

    def draw(self, signals: Array, rng: np.random.Generator) -> Array:
        """Return one observation at each w."""

    def moments(self, function: ArrayFunction) -> MomentsOfSignal:
        """Return w ↦ the mean and the variance of function(Y) given w."""


@dataclass(frozen=True, eq=False)
class LowRank:
    """The matrix of w_ij**index = scale**index ⟨φ_i, ψ_j⟩. A symmetric one has a single factor."""

    factors: Sequence[Array]
    scale: float  # w is this times ⟨x_i, x_j⟩
    index: int

    def powers(self, rows: Array, columns: Array) -> Array:
        """Return w**index at each place."""
        total = np.zeros(len(rows))
        for left, right in zip(self.factors[0].T, self.factors[-1].T, strict=True):
            total += left[rows] * right[columns]
        return self.scale**self.index * total

    def signals(self, rows: Array, columns: Array, channel: KnownChannel, margin: float = SAFE_MARGIN) -> Array:
        """Return w at each place, kept within the channel's domain by the factor `margin`."""
        signals = signed_roots(self.powers(rows, columns), self.index, rows + columns)
        return np.clip(signals, *signal_range(channel.admits, np.abs(signals).max(), margin))

    def sampled(self, channel: KnownChannel, rng: np.random.Generator) -> Array:
        """Return w at random places."""
        rows, columns = (rng.integers(len(self.factors[side]), size=PAIRS) for side in (0, -1))
        return self.signals(rows, columns, channel)


def signed_roots(powers: Array, index: int, parity: Array) -> Array:
    """Return w from w**index. At an even index its sign is unknown, so it alternates with `parity`."""
    if index == 1:
        return powers
    if index % 2:
        return np.sign(powers) * np.abs(powers) ** (1 / index)
    return np.where(parity % 2, -1, 1) * powers.clip(0) ** (1 / index)


def signal_range(admits: Callable[[Array], bool], reach: float, margin: float = SAFE_MARGIN) -> tuple[float, float]:
    """Return the least and the greatest w, up to `reach` in size, that times `margin` are in the channel's domain."""

    def is_inside(end: float) -> bool:
        return admits(np.linspace(0, margin * end, _PROBES))

    def furthest(end: float) -> float:
        inside = next((trial for trial in end * 0.5 ** np.arange(_HALVINGS) if is_inside(trial)), 0.0)
        if inside == end:
            return float(inside)
        last, _ = bisect(
            lambda w: np.array(not is_inside(float(w))), np.array(inside), np.array(2 * inside), _BISECTIONS
        )
        return float(last)

    return furthest(-reach), furthest(reach)


def interpolated(moments: MomentsOfSignal, signals: Array, index: int) -> tuple[Array, Array]:
    """Return the mean and the variance at each w from a few knots. To leading order they are linear in w**index."""
    crowded = np.quantile(signals[:: 1 + len(signals) // _QUANTILE_SAMPLE], np.linspace(0, 1, _KNOTS))
    knots = np.union1d(crowded, np.linspace(signals.min(), signals.max(), _KNOTS))
    places, known = (np.sign(values) * np.abs(values) ** index for values in (signals, knots))
    mean, variance = moments(knots)
    return np.interp(places, known, mean), np.interp(places, known, variance)


def leave_one_out(fitted: LowRank, covariances: Sequence[Array], score: Statistic, entries: Entries) -> Array:
    """Return the estimate of w**index at each observation, as it would be to first order without that observation.

    S(Y_ij)/gain observes w**index with the precision I. As in regression, it pulls its own fitted value p_ij by the
    leverage h_ij = I Var(p_ij) times the residual, so the value without it is p_ij - h_ij (S(Y_ij)/gain - p_ij).
    With it, the signal seems to explain more than it does, which in a sparse graph takes a sixth off the base rate.
    """
    rows, columns = entries.rows, entries.columns
    powers, variance = fitted.powers(rows, columns), np.zeros(len(rows))
    if not score.gain:
        return powers
    for k, (left, right) in enumerate(zip(fitted.factors[0].T, fitted.factors[-1].T, strict=True)):
        variance += covariances[0][:, k, k][rows] * (right**2)[columns]
        variance += covariances[-1][:, k, k][columns] * (left**2)[rows]
    leverage = np.minimum(score.information * fitted.scale ** (2 * fitted.index) * variance, _MOST_LEVERAGE)
    return powers - leverage * (score.function(entries.values) / score.gain - powers)
