"""Comparing some observations with a draw from the fitted channel at the same places.

The score's moments can be right under a wrong law: those of sign(y) are, at any scale. The matrix is then still a
spike in noise, so the errors hold, but the spike's size does not tell γ.
"""

import numpy as np

from symlr.errors import SymlrError
from symlr.matrices.observed import Entries
from symlr.protocols import Array, ArrayFunction, Statistic
from symlr.spiked.fitting.faults import CHECK_THE_CHANNEL, EVERYTHING, MARK_GAPS, PARAMETERS, STRENGTH, Fault
from symlr.spiked.fitting.signals import KnownChannel
from symlr.spiked.fitting.spike import Spike

_MOST_DISTANCE = 0.03  # between two distribution functions; a scale that is off by a tenth gives about this
_DISTANCE_ERRORS = 3.2  # over √count: two samples of one law are so far apart once in 10,000 times
_BLUR = 0.02  # of the interquartile range: values this close count as equal, as an atom and its rounding must
_MOST_TRANSPORT = 0.4  # standard deviations; stars or Student's noise pass for normal noise, and two clusters do not
_STRAIGHT = 1e-6  # 1 - correlation with y, up to which a statistic is affine in y
_CODE_SHARE, _CODE_COUNT, _CODE_RATIO = 0.02, 20, 5  # a code's least share, count, and ratio to any other value's
_STEP = 0.3  # standard deviations by which a trial signal moves the statistic's mean
_QUANTILES = 40_000  # draws that stand for the law at one w
_GAIN_SLACK, _SIGMAS = 0.05, 4  # by which the gain may be off, and the standard errors beyond that


def wrong_law(spike: Spike, channel: KnownChannel, entries: Entries, rng: np.random.Generator) -> Fault | None:
    """Return the fault, or None if the law is near enough for what is learned."""
    if len(entries.values) < _CODE_COUNT:
        return None
    seen, shares = entries.values.astype(float), entries.shares
    try:
        drawn = channel.draw(spike.low_rank.signals(entries.rows, entries.columns, channel), rng)
    except SymlrError:
        return None
    is_continuous = len(np.unique(drawn)) > (1 - _CODE_SHARE / 2) * len(drawn)
    if is_continuous and (code := _lone_atom(seen, shares)) is not None:
        share = shares[seen == code].sum()
        return Fault(
            f"The data do not look like this channel: {share:.0%} of them are {code:g}. {MARK_GAPS}", EVERYTHING
        )

    points, gaps = _distribution_gaps(seen, drawn, shares, blur=0.0)
    chance = _DISTANCE_ERRORS * float(shares @ shares) ** 0.5
    reason = (
        f"The data do not look like this channel: their distribution function is up to {gaps.max():.2g} away from the "
        f"fitted one. {CHECK_THE_CHANNEL} {MARK_GAPS}"
    )
    # An affine statistic has the same gain under every law, so only a gross mismatch counts.
    if _is_affine(spike.statistic.function, entries.values):
        transport = gaps[:-1] @ np.diff(points) / np.cov(drawn, aweights=shares) ** 0.5  # Wasserstein's distance
        return Fault(reason, EVERYTHING) if transport > _MOST_TRANSPORT + 2 * chance else None
    blur = _BLUR * np.ptp(np.quantile(drawn, [0.25, 0.75])) + np.abs(np.spacing(np.median(entries.values)))
    is_far = _distribution_gaps(seen, drawn, shares, blur)[1].max() > _MOST_DISTANCE + chance
    if is_far or (is_continuous and _gains_differ(spike.statistic, channel, seen, drawn, rng)):
        return Fault(reason, STRENGTH | PARAMETERS)
    return None


def _lone_atom(values: Array, shares: Array) -> float | None:
    """Return a value that is common while no other is, as a code for a gap is and a rounded measurement is not."""
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    masses = np.bincount(places, shares)
    first = int(masses.argmax())
    others = np.delete(masses, first).max(initial=0)
    is_lone = counts[first] >= _CODE_COUNT and masses[first] > max(_CODE_SHARE, _CODE_RATIO * others)
    return float(distinct[first]) if is_lone else None


def _distribution_gaps(one: Array, other: Array, shares: Array, blur: float) -> tuple[Array, Array]:
    """Return the values of two samples, rising, and how far one distribution function is above the other at each.

    The lower one is read `blur` further on, as in Lévy's distance.
    """
    points = np.sort(np.concatenate([one, other]))

    def below(sample: Array, shift: float) -> Array:
        order = np.argsort(sample)
        return np.append(0, np.cumsum(shares[order]))[np.searchsorted(sample[order], points + shift, side="right")]

    return points, np.maximum(below(one, 0) - below(other, blur), below(other, 0) - below(one, blur)).clip(0)


def _is_affine(function: ArrayFunction, values: Array) -> bool:
    """Return whether a function is affine on these values."""
    distinct = np.unique(values)
    inputs, results = distinct.astype(float), function(distinct).astype(float)
    if not np.ptp(results):
        return False
    correlation = np.corrcoef((inputs - inputs[0]) / np.ptp(inputs), results / np.ptp(results))[0, 1]
    return bool(1 - abs(correlation) < _STRAIGHT)


def _gains_differ(
    statistic: Statistic, channel: KnownChannel, seen: Array, drawn: Array, rng: np.random.Generator
) -> bool:
    """Move both samples as a small signal moves the channel's quantiles, and compare what the statistic gains.

    For Y = Z + w this compares the means of S'(Y), which can be far apart though the distribution functions are close.
    """
    step, seed = (_STEP / statistic.information**0.5) ** (1 / statistic.index), rng.integers(2**63)
    try:
        before, after = (np.sort(channel.draw(np.full(_QUANTILES, w), np.random.default_rng(seed))) for w in (0, step))
        after = after.clip(before[0], before[-1])  # where the statistic has a value
        gains = [
            statistic.function(np.interp(sample, before, after)) - statistic.function(sample.clip(*before[[0, -1]]))
            for sample in (seen, drawn)
        ]
    except SymlrError:
        return False
    found, expected = gains
    error = ((found.var() + expected.var()) / len(seen)) ** 0.5
    return bool(abs(found.mean() - expected.mean()) > _GAIN_SLACK * abs(expected.mean()) + _SIGMAS * error)
