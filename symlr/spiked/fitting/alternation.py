"""Learning a channel's parameters θ together with the spike, by fitting each in turn.

A fit of θ to p(y | 0) alone would absorb the signal's mean. So:

1. Fit θ with no signal, and test for a signal there. Later rounds assume one, so they cannot test for it.
2. If the means of the rows vary, fit θ again to the signal that they imply, which gives that mean back.
3. Fit the spike in the matrix of the score at θ. Then fit θ with that spike's w in each entry, as it would be
   estimated without that entry. Repeat.

The rounds use the channel as compiled once, with its parameters free. The caller then derives it at their rounded
values, for the checks and for filling gaps.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from symlr.errors import InputError
from symlr.matrices.observed import Entries, Observations
from symlr.protocols import Array, Family, Statistic
from symlr.spiked.fitting.channel_checks import UNSEEN_SHIFT
from symlr.spiked.fitting.detection import detect
from symlr.spiked.fitting.fisher_matrix import FisherMatrix
from symlr.spiked.fitting.main_effects import main_effects_p_value, rank_one_from_main_effects
from symlr.spiked.fitting.parameters import Maximum, first_guess, maximum_likelihood
from symlr.spiked.fitting.request import Request
from symlr.spiked.fitting.signals import LowRank, leave_one_out, signal_range, signed_roots
from symlr.spiked.fitting.spike import Spike, fit_spike

ROUNDS = 8  # of step 3, at most
_MANY = 1_000_000  # observations from which the parameters are learned
_SHRINKAGES = 0.7 ** np.arange(12)  # factors tried on an estimate of the signal, down to a fiftieth
_MOST_OUTSIDE = 0.01  # the share of the entries whose estimated w may lie outside the channel's domain
_WIDEST = 1e50  # the range of the data, and its inverse; the derivation checks no signal that is scaled by more
_SLIGHT = 0.3  # a move of θ, in standard errors of one observation, that leaves the spike much as it was
# Standard errors by which a round may move θ and have settled. A learned prior can trade its mean against θ.
_STILL, _STILL_WITH_LEARNED_PRIOR = 1, 3


class JointFit(NamedTuple):
    """The parameters, and the spike that was fitted at them."""

    parameters: Maximum
    spike: Spike
    request: Request  # under which that spike was fitted
    p_value: float  # of the test for a signal
    has_settled: bool


def fit_jointly(data: Observations, family: Family, request: Request) -> JointFit:
    """Fit the channel's parameters and the spike."""
    if family.whole:
        raise InputError(f"{min(family.whole)} is a whole number, which symlr does not fit. Give it with --set.")
    entries = data.sample(_MANY, request.rng)
    if len(entries.values) <= len(family.names):
        raise InputError("Too few entries of the data are observed to fit the channel's parameters.")
    if not (span := np.ptp(entries.values.astype(float))):
        raise InputError(f"The data hold only {entries.values[0]:g}, so the channel's parameters cannot be fitted.")
    if not 1 / _WIDEST < span < _WIDEST:
        raise InputError(f"The data span {span:.3g}, at which the parameters cannot be fitted. Change their units.")
    guess = first_guess(family, entries)
    best = maximum_likelihood(family, guess, entries, np.zeros(len(entries.values)))

    signal = request.prior(request.rank or 1, family.index, 1.0) if request.prior else None
    has_mean = signal is None or all(prior.first.any() for prior in signal.priors)
    is_centred = not has_mean
    score = family.score(best.theta)
    p_value, first = _test_for_signal(data, score, has_mean, request)
    if p_value > request.level and request.gamma is None:
        request = replace(request, level=request.level / 2) if has_mean else request  # as in that test
        return JointFit(best, fit_spike(data, score, family.index, request), request, p_value, has_settled=True)
    if first is not None:
        best, has_mean = _refit(family, best.theta, entries, first.powers(entries.rows, entries.columns), has_mean)

    for round_ in range(ROUNDS):
        # What θ still holds of the signal's mean shifts every entry of J alike, and AMP learns that offset.
        request = replace(request, options=replace(request.options, offset=has_mean))
        spike = fit_spike(data, family.score(best.theta), family.index, request)
        result = JointFit(best, spike, request, p_value, has_settled=True)
        # The spread of a weak signal moves the parameters little, and once.
        if round_ > 0 and not has_mean and best.moved < _SLIGHT * len(entries.values) ** 0.5:
            return result
        covariances = [covariance / spike.excess_noise for covariance in spike.fit.covariances]
        powers = leave_one_out(spike.low_rank, covariances, spike.statistic, entries)
        # Under a centred prior the signal's mean is that of its draw, which is more than the noise if it is strong.
        best, keeps_mean = _refit(family, best.theta, entries, powers, has_mean or is_centred)
        keeps_mean = keeps_mean and not is_centred
        # Each round starts AMP afresh, so θ may wander for ever, by too little to show in the matrix.
        shift = best.moved * (spike.count / len(entries.values)) ** 0.5 / np.prod(data.shape, dtype=float) ** 0.25
        is_wandering = round_ >= ROUNDS // 2 and shift < UNSEEN_SHIFT
        is_still = best.moved < (_STILL if request.prior else _STILL_WITH_LEARNED_PRIOR)
        if keeps_mean == has_mean and (is_still or is_wandering):
            return result
        has_mean = keeps_mean
    return result._replace(has_settled=False)


def _test_for_signal(
    data: Observations, score: Statistic, has_mean: bool, request: Request
) -> tuple[float, LowRank | None]:
    """Return the p-value with θ fitted to p(y | 0), and a first estimate of a signal whose mean θ has absorbed.

    A signal that may have a mean is sought both at the spectrum's edge and in the main effects.
    """
    matrix = FisherMatrix(data, score, request.dtype, request.rng)
    at_edge = detect(matrix, level=0).p_value
    if not has_mean:
        return at_edge, None
    in_means = main_effects_p_value(matrix)
    p_value = min(2 * min(at_edge, in_means), 1.0)  # Bonferroni
    # A learned prior starts from the outliers, if there are any and it may take either sign.
    starts_from_outliers = request.prior is None and score.index % 2 == 1 and at_edge <= request.level / 2
    if starts_from_outliers or in_means >= request.level or not (factors := rank_one_from_main_effects(matrix)):
        return p_value, None
    # The factors' product is E J = w**index √(I seen/n).
    scale = (data.shape[0] / (score.information * matrix.seen)) ** (0.5 / score.index)
    return p_value, LowRank(factors, scale, score.index)


def _refit(
    family: Family, theta: dict[str, float], entries: Entries, powers: Array, has_mean: bool
) -> tuple[Maximum, bool]:
    """Fit θ given estimates of w**index, and return also whether the signal's mean was kept apart from θ.

    A strong signal is beyond the expansion that estimated it, so it is shrunk towards its mean for as long as the
    likelihood gains. One that leaves the domain is dropped: it and a parameter would chase each other to the edge.
    """
    parity, best = entries.rows + entries.columns, np.zeros(len(powers))
    signals = signed_roots(powers, family.index, parity)
    lo, hi = signal_range(lambda w: bool(np.all(family.admits(w, theta))), 2 * np.abs(signals).max())
    if entries.shares[(signals < lo) | (signals > hi)].sum() > _MOST_OUTSIDE:
        return maximum_likelihood(family, theta, entries, best), False
    centre, height = float(entries.shares @ powers), -np.inf
    for shrinkage in _SHRINKAGES:
        shrunk = (centre if has_mean else 0) + shrinkage * (powers - centre)
        signals = signed_roots(shrunk, family.index, parity).clip(lo, hi)
        if not (new := float(entries.shares @ family.log_likelihood(entries.values, signals, theta))) > height:
            break
        best, height = signals, new
    return maximum_likelihood(family, theta, entries, best), has_mean
