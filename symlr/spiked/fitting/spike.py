"""Fitting the spike under a channel with no free parameter: count the outliers, choose the rank, run the method.

An entry's signal is w = γ n^(-1/(2k)) ⟨x_i, x_j⟩ at the channel's index k. A statistic of index l and information I
has the mean gain · w**l to leading order, so J is a spike of amplitude √λ = √(I n seen) (γ n^(-1/(2k)))**l in noise.
"""

from dataclasses import dataclass, replace

import numpy as np

from symlr.errors import SymlrError
from symlr.matrices.observed import Observations
from symlr.priors.scalar import ScalarPrior
from symlr.priors.vectors import components
from symlr.protocols import Statistic
from symlr.spiked.fitting.chance import TopValues
from symlr.spiked.fitting.detection import detect, past_edge
from symlr.spiked.fitting.factors import count_despite_gaps, fit_learning_prior, fit_under_prior
from symlr.spiked.fitting.fisher_matrix import FisherMatrix
from symlr.spiked.fitting.leftovers import Leftovers, leftovers
from symlr.spiked.fitting.main_effects import follows_row_means, main_effects_p_value
from symlr.spiked.fitting.request import Request
from symlr.spiked.fitting.signals import KnownChannel, LowRank, interpolated
from symlr.spiked.fitting.strengths import Outliers, least_rank
from symlr.spiked.solvers.methods import Fit
from symlr.spiked.theory.finite import pairs
from symlr.spiked.theory.signal import Signal

LEAST_SHOWN = 3  # eigenvalues that are reported; with more outliers, one more than those
_CERTAIN = 1e-6  # a p-value that leaves no doubt
_WELL_PAST, _JUST_PAST = 4, 2  # Tracy-Widom widths beyond the edge, which noise reaches once in 4000 and once in 100
_GAIN_PASSES, _GAIN_TOLERANCE = 3, 1e-3  # γ is corrected to well within its statistical error
_UNRESOLVED = 1e-4  # a noise with this share of the power is near the least that AMP can learn
_MOST_GAIN = 2  # past this factor the expansion in w has failed, and γ is left as it is


@dataclass(frozen=True, eq=False)
class Spike:
    """The spike, fitted under one channel, and what the matrix showed. It does not keep the matrix in memory."""

    statistic: Statistic
    fit: Fit
    signal: Signal | None  # the given prior, at the rank
    rank: int
    gamma: float
    low_rank: LowRank

    p_value: float  # of the spectrum's edge
    outliers: int
    leftovers: Leftovers
    top_values: TopValues
    mean: float  # this and the next three are those of the `FisherMatrix`
    power: float
    count: float
    has_harmful_gaps: bool
    gap_gain: float  # the factor by which the gaps' pattern may raise an outlier
    is_reversed: bool  # whether the only outliers are below the bulk
    only_main_effects: bool  # whether nothing but the means of the rows or columns was found to vary

    @property
    def excess_noise(self) -> float:
        """The factor by which the fit overstates the noise's variance, beside a signal too strong to resolve that."""
        return max(self.fit.noise, 1.0) if self.fit.noise < _UNRESOLVED * self.power else 1.0


def fit_spike(data: Observations, statistic: Statistic, channel_index: int, request: Request) -> Spike:
    """Fit the spike in the matrix of a statistic."""
    matrix = FisherMatrix(data, statistic, request.dtype, request.rng)
    detection = detect(matrix, request.level)
    # Equalising the rows divided the matrix by the root of its power.
    count, strengths = len(detection.strengths), detection.strengths * matrix.power**0.5
    if count and request.method.is_iterative and matrix.has_harmful_gaps:
        count = count_despite_gaps(Outliers(matrix, count), request.options)
        strengths = np.full(count, strengths[0])  # AMP has vouched for each of them
    shown = len(matrix.spectrum(max(count + 1, LEAST_SHOWN)).values)
    outliers = Outliers(matrix, max(count, _presumed_outliers(matrix, statistic.index, request)))

    # The amplitude is `unit` (γ `step`)**index. A transform with no gain has no such relation.
    n, index = matrix.shape[0], statistic.index
    unit, step = (statistic.information * n * matrix.seen) ** 0.5, n ** (-0.5 / channel_index)
    gamma = request.gamma
    amplitude = None if gamma is None or not unit else unit * (gamma * step) ** index
    fit, signal, rank = _fit_factors(outliers, index, amplitude, request)
    if gamma is None:
        gamma = float((fit.amplitude / unit) ** (1 / index) / step) if unit else 0.0

    if signal is None and rank == 1 and outliers.count == 1:
        only_main_effects = matrix.symmetric and index == 1 and follows_row_means(matrix, fit.means[0][:, 0])
    else:
        only_main_effects = not rank and main_effects_p_value(matrix) < _CERTAIN
    is_quiet_above = matrix.symmetric and not (count or past_edge(matrix, 1, _JUST_PAST))
    values = matrix.spectrum(max(shown, len(signal.spikes.sizes) if signal else 0)).values
    return Spike(
        statistic=statistic,
        fit=fit,
        signal=signal,
        rank=rank,
        gamma=gamma,
        low_rank=LowRank(fit.means, gamma * step, index),
        p_value=detection.p_value,
        outliers=count,
        leftovers=leftovers(outliers, fit),
        top_values=TopValues(values, outliers.noise, strengths, matrix.shape, matrix.symmetric),
        mean=matrix.mean,
        power=matrix.power,
        count=matrix.count,
        has_harmful_gaps=matrix.has_harmful_gaps,
        is_reversed=is_quiet_above and detect(matrix, level=0, sign=-1).p_value < _CERTAIN,
        gap_gain=matrix.gap_gain(),
        only_main_effects=only_main_effects,
    )


def _presumed_outliers(matrix: FisherMatrix, index: int, request: Request) -> int:
    """Return how many values are taken for a signal's on the user's word, whether or not they pass the test."""
    if request.rank:
        return past_edge(matrix, components(request.rank, index), widths=0)
    if request.prior:  # in a small, uneven matrix the test is cautious, and an estimate is still of use
        return past_edge(matrix, 1, _WELL_PAST)
    return 0


def _fit_factors(
    outliers: Outliers, index: int, amplitude: float | None, request: Request
) -> tuple[Fit, Signal | None, int]:
    """Return the fit, the given prior at the rank, and that rank, which is zero if nothing speaks for a signal."""
    prior, matrix = request.prior, outliers.matrix
    if prior is None:
        rank = request.rank or least_rank(outliers.count, index)
        fit = fit_learning_prior(outliers, components(max(rank, 1), index), amplitude, request.method, request.options)
        if rank == 1 and index % 2 == 0 and matrix.symmetric:  # x**index is not negative, unlike a learned prior
            means = [fit.means[0].clip(0)]
            fit = replace(fit, means=means, history=fit.history and fit.history[:-1] + means)
        return fit, None, rank
    rank = request.rank or outliers.best_rank(lambda rank: prior(rank, index, matrix.aspect), amplitude)
    signal = prior(rank, index, matrix.aspect)
    fit = fit_under_prior(outliers, signal, amplitude, request.method, request.options)
    has_signal = request.rank or fit.amplitude or request.gamma is not None
    return fit, signal, rank if has_signal else 0


def beyond_leading_order(spike: Spike, channel: KnownChannel) -> Spike:
    """Correct a γ that was learned as if E[S | w] were I w**index, which at a high index is some percent off.

    If the exact mean delivers a share g(γ) of that term, the true γ solves γ**index g(γ) = learned**index.
    """
    if not spike.gamma:
        return spike
    factor = 1.0
    try:
        for _ in range(_GAIN_PASSES):
            gain = _gain(spike, channel, factor * spike.low_rank.scale)
            if not 1 / _MOST_GAIN < gain < _MOST_GAIN:
                return spike
            before, factor = factor, gain ** (-1 / spike.statistic.index)
            if abs(factor - before) < _GAIN_TOLERANCE:
                break
    except SymlrError:  # the signal leaves the channel's domain
        return spike
    low_rank = replace(spike.low_rank, scale=factor * spike.low_rank.scale)
    return replace(spike, gamma=factor * spike.gamma, low_rank=low_rank)


def _gain(spike: Spike, channel: KnownChannel, scale: float) -> float:
    """Return g at a scale of w: by quadrature over a given prior of rank one, and else over the fitted signal."""
    statistic, shape = spike.statistic, spike.top_values.shape
    moments = channel.moments(statistic.function)
    if spike.signal and spike.rank == 1:
        priors = [prior for prior in spike.signal.priors if isinstance(prior, ScalarPrior)]
        return pairs(priors, scale, shape[0], statistic, moments).gain
    signals = replace(spike.low_rank, scale=scale).sampled(channel, np.random.default_rng(0))
    leading = statistic.gain * signals**statistic.index
    if not leading.any():
        return 1.0
    return float(interpolated(moments, signals, statistic.index)[0] @ leading / (leading @ leading))
