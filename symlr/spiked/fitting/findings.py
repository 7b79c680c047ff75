"""The last steps of `estimate`: fit the spike under the final channel, check it, and say which results hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from symlr.matrices.observed import Observations
from symlr.priors.vectors import nearest_atom
from symlr.protocols import Array, Statistic
from symlr.spiked.fitting.alternation import ROUNDS, JointFit
from symlr.spiked.fitting.diagnostics import Diagnosis
from symlr.spiked.fitting.faults import EVERYTHING, OTHER_TOOL, PARAMETERS, SIGNAL, Fault
from symlr.spiked.fitting.request import Request
from symlr.spiked.fitting.signals import KnownChannel, LowRank, interpolated
from symlr.spiked.fitting.spike import Spike, beyond_leading_order, fit_spike

_IGNORANT = 0.8  # the error above which AMP wanders among estimates that are all as poor, as next to the threshold
_AT_THE_EDGE = 1.005  # a filled value keeps this margin from the domain's edge, so that no outcome is called impossible


class ChosenStatistic(NamedTuple):
    """The function of the data in whose matrix the spike is fitted, and the channel at its final parameters."""

    statistic: Statistic
    channel: KnownChannel
    channel_index: int
    is_plain_score: bool  # whether it is the score, with no transform and no clipping
    is_blind: bool = False  # whether PCA after it fails, whatever the signal
    warnings: Sequence[str] = ()  # about a transform


class Side(NamedTuple):
    """The posterior of x**index for the rows, or for the columns. Each array has a column for each component."""

    mean: Array
    variance: Array
    x: Array | None  # the prior's nearest atom, where x**index tells the atoms apart


@dataclass(frozen=True, eq=False)
class Findings:
    """A spike that has been held against the data."""

    spike: Spike
    p_value: float
    void: frozenset[str]  # the names of the results that have no meaning for these data
    faults: list[str]  # the reasons, in words
    unsettled: list[str]  # and those that are a failure to converge

    def side(self, side: int) -> Side:
        """Return the posterior of the rows (0) or of the columns (1)."""
        spike = self.spike
        mean = spike.fit.means[side]
        variance = np.maximum(np.einsum("ijj->ij", spike.fit.covariances[side]), 0)
        atoms = spike.signal.priors[side].atoms if spike.signal else None
        return Side(mean, variance, None if atoms is None else nearest_atom(mean, atoms, spike.statistic.index))


def fit_and_check(data: Observations, chosen: ChosenStatistic, joint: JointFit | None, request: Request) -> Findings:
    """Fit the spike, and hold it against the data. `joint` is the fit that learned the channel's parameters, if any."""
    spike, p_value = _final_spike(data, chosen, joint, request)
    index = spike.statistic.index
    diagnosis = Diagnosis(data, spike, chosen.channel, request, index == chosen.channel_index, bool(joint))
    if chosen.is_blind:
        faults = [Fault(reason, EVERYTHING - PARAMETERS) for reason in chosen.warnings]
    else:
        faults = diagnosis.faults() + [Fault(reason, frozenset()) for reason in chosen.warnings]
    unsettled = _unsettled(diagnosis, joint)

    results = EVERYTHING if joint else EVERYTHING - PARAMETERS  # what the user gave is never withheld
    if request.gamma is not None:
        results -= {"gamma"}
    return Findings(
        spike,
        p_value,
        void=results & set().union(*(fault.voids for fault in faults + unsettled)),
        faults=[_in_words(fault, results, index) for fault in faults],
        unsettled=[_in_words(fault, results, index) for fault in unsettled],
    )


def _final_spike(
    data: Observations, chosen: ChosenStatistic, joint: JointFit | None, request: Request
) -> tuple[Spike, float]:
    """Return the spike in the matrix of the chosen statistic, and the p-value of the test for a signal."""
    statistic = chosen.statistic
    # The parameters were learned with the family's score. It is the derived one, unless that is clipped, or the
    # values are special enough to change the index.
    if joint and chosen.is_plain_score and statistic.index == joint.spike.statistic.index:
        spike = replace(joint.spike, statistic=statistic)
    else:
        spike = fit_spike(data, statistic, chosen.channel_index, joint.request if joint else request)
    if request.gamma is None and not chosen.is_blind:
        spike = beyond_leading_order(spike, chosen.channel)
    if joint is None:
        return spike, spike.p_value
    if joint.p_value <= request.level and not (spike.outliers or spike.fit.amplitude):
        # The means of the rows gave that p-value, and no spike accounts for them.
        return replace(spike, only_main_effects=True), spike.p_value
    return spike, joint.p_value


def fill_gaps(matrix: Array, low_rank: LowRank, channel: KnownChannel) -> None:
    """Write E[Y | w] over each nan of a matrix, with w from the fitted signal."""
    rows, columns = np.nonzero(np.isnan(matrix))
    signals = low_rank.signals(rows, columns, channel, _AT_THE_EDGE)
    centre = float(np.nanmean(matrix))  # quadrature has a relative error, which an offset would magnify
    means, _ = interpolated(channel.moments(lambda y: y - centre), signals, low_rank.index)
    matrix[rows, columns] = centre + means


def _unsettled(diagnosis: Diagnosis, joint: JointFit | None) -> list[Fault]:
    """Return a fault for each iteration that did not converge."""
    fit, faults = diagnosis.spike.fit, []
    if not fit.converged:
        reason = (
            f"AMP did not converge in {fit.iterations} steps; its last estimate is returned. The model may not "
            "fit the data: try another prior or a lower rank, more steps, or the method denoised_pca."
        )
        voids = diagnosis.signal_and_its_effects
        if fit.error > _IGNORANT:
            voids &= {"gamma", "parameters"}
        faults.append(Fault(reason, voids))
    if joint and not joint.has_settled:
        faults.append(Fault(f"The channel's parameters did not settle in {ROUNDS} rounds.", SIGNAL | PARAMETERS))
    return faults


def _in_words(fault: Fault, results: frozenset[str], index: int) -> str:
    """Return the warning for a fault, which names those of the `results` that it makes void."""
    sentences = [fault.reason]
    if fault.suggests_pca and index == 1:
        sentences.append(OTHER_TOOL)
    if void := sorted(fault.voids & results):
        sentences.append(f"Withheld: {', '.join(void)}.")
    return " ".join(sentences)
