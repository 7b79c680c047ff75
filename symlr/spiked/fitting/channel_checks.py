"""Whether the entries of the data look like draws from the channel, under the signal that was fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from symlr.errors import SymlrError
from symlr.priors.vectors import tensor_power
from symlr.protocols import Array, ArrayFunction
from symlr.spiked.fitting.faults import CHECK_THE_CHANNEL, ERRORS, EVERYTHING, MARK_GAPS, PARAMETERS, SIGNAL, Fault
from symlr.spiked.fitting.leftovers import UNEVEN
from symlr.spiked.fitting.signals import PAIRS, KnownChannel, LowRank, interpolated
from symlr.spiked.fitting.spike import Spike

UNSEEN_SHIFT = 0.5  # the strength θ of a shift in every entry that is let pass: half of what makes an outlier

# How far the standardised score's moments may be from the channel's. A false alarm is worse than a missed one.
_SIGMAS = 5
_MEAN_ERRORS = 7  # over √count: five standard errors, where `count` has each entry of a symmetric matrix twice
_POWER_ERRORS = 25  # the same for the mean square, of a score whose kurtosis is up to 13
_POWER_SLACK = 0.1  # a variance that is off by this share costs the estimate next to nothing
_SIGNAL_SLACK = 0.3  # the share of the fitted signal's effect on a moment by which that effect may be wrong
_CHI_SQUARE = 15  # passed once in 10,000. The mean of x_i x_j is χ²/n for a draw from a centred prior.

_TAIL_ORDER, _UNLIKELY = 16, 1e-4  # Markov's inequality at this order must give an entry so little chance to occur
_OWN_ENTRIES = 20  # the largest of the fitted signal, which may be mere copies of the entry in question

_MOST_DISTORTION = 0.1**0.5  # of E[S | w] from its leading term: a tenth of the signal's power
_NEGLIGIBLE = 1e-14  # a signal's power in an entry, over the noise's, at which quadrature's error would pass for that
_DECIDED = 0.01  # the error below which every row is taken to sit on an atom of the prior
_MOST_DISTORTION_IF_DECIDED = 0.55  # a distortion does not move such rows, and γ is corrected for this much of it
_MOST_VARIANCE = 3  # times I, for Var[S | w] where the signal is


class _Sampled(NamedTuple):
    """A signal w at random places, with E[S | w] and Var[S | w]."""

    signals: Array
    means: Array
    variances: Array


class Departure(NamedTuple):
    """How far E[S | w] is from I w**index, and Var[S | w] from I, over a signal's entries."""

    gain: float = 1.0  # the regression of E[S | w] on its leading term
    distortion: float = 0.0  # the norm of their difference, relative to the leading term's
    variance: float = 1.0  # Var[S | w]/I, weighted by the signal's power


@dataclass(frozen=True, eq=False)
class ChannelChecks:
    """Each check returns its fault, or None where the model holds."""

    spike: Spike
    channel: KnownChannel
    rng: np.random.Generator

    def _moments(self, function: ArrayFunction, signals: Array) -> tuple[Array, Array]:
        return interpolated(self.channel.moments(function), signals, self.spike.statistic.index)

    def _sampled(self, low_rank: LowRank) -> _Sampled | None:
        """Return None if there is no signal, or if it is so far outside the channel's range that quadrature fails."""
        if not low_rank.scale:
            return None
        try:
            signals = low_rank.sampled(self.channel, self.rng)
            return _Sampled(signals, *self._moments(self.spike.statistic.function, signals))
        except SymlrError:
            return None

    @cached_property
    def _as_fitted(self) -> _Sampled | None:
        return self._sampled(self.spike.low_rank)

    @cached_property
    def _from_prior(self) -> _Sampled | None:
        """The same with x drawn afresh: an estimate follows the data, even where its prior forbids that."""
        low_rank, signal = self.spike.low_rank, self.spike.signal
        if signal is None:
            return self._as_fitted
        drawn = signal.sample(self.spike.top_values.shape[0], self.rng)
        return self._sampled(replace(low_rank, factors=[tensor_power(x, low_rank.index) for x in drawn]))

    def departure(self, *, from_prior: bool = False) -> Departure:
        """Return the departure over the fitted signal, or over one that is drawn from the prior."""
        if (sampled := self._from_prior if from_prior else self._as_fitted) is None:
            return Departure()
        statistic = self.spike.statistic
        leading = statistic.gain * sampled.signals**statistic.index
        if (power := leading @ leading) <= _NEGLIGIBLE * statistic.variance * len(leading):
            return Departure()
        return Departure(
            gain=sampled.means @ leading / power,
            distortion=(np.sum((sampled.means - leading) ** 2) / power) ** 0.5,
            variance=sampled.variances @ leading**2 / (power * statistic.variance),
        )

    def stray_entry(self) -> Fault | None:
        """Check that the channel could give the largest entry, even after allowing for a wrong scale."""
        spike, statistic = self.spike, self.spike.statistic
        if not (largest := spike.leftovers.largest_entry):
            return None
        bound = largest * (statistic.variance / max(spike.power, 1)) ** 0.5

        def tail(values: Array) -> Array:  # at least 1 wherever the statistic is past the bound
            return np.minimum(np.abs(statistic.function(values)) / bound, 1) ** _TAIL_ORDER

        try:
            signals = spike.low_rank.sampled(self.channel, self.rng)
            reach = np.quantile(np.abs(signals), 1 - min(_OWN_ENTRIES / min(spike.count, PAIRS), 0.1))
            chances, _ = self._moments(tail, signals.clip(-reach, reach))
        except SymlrError:
            return None
        if spike.count * chances.mean() > _UNLIKELY:
            return None
        return Fault(
            f"The data do not look like this channel: an entry lies {largest:.3g} standard deviations out, and "
            f"distorts the spectrum by itself. {MARK_GAPS} Otherwise choose a noise with heavier tails.",
            EVERYTHING,
        )

    def wrong_moments(self) -> Fault | None:
        """Compare the score's mean and mean square with those that the channel gives under the fitted signal."""
        spike, variance = self.spike, self.spike.statistic.variance
        size = np.sqrt(np.prod(spike.top_values.shape, dtype=float))  # a mean μ in every entry has θ = μ √size

        def misses(mean: float, power: float, doubt: float = 0.0) -> dict[str, str]:
            mean_slack = UNSEEN_SHIFT / size**0.5 + _MEAN_ERRORS / spike.count**0.5 + _SIGNAL_SLACK * abs(mean)
            power_slack = _POWER_SLACK + _POWER_ERRORS / spike.count**0.5 + _SIGNAL_SLACK * abs(1 - 1 / power)
            wrong = {}
            if abs(spike.mean - mean) > mean_slack + doubt:
                wrong["mean"] = f"mean is {spike.mean:.3g} where {mean:.3g} is expected"
            if abs(spike.power / power - 1) > power_slack:
                wrong["power"] = f"mean square is {spike.power:.3g} where {power:.3g} is expected"
            return wrong

        wrong = misses(mean=0.0, power=1.0)
        if wrong and (sampled := self._from_prior):  # the signal may account for them
            means = sampled.means / np.copysign(variance**0.5, spike.statistic.gain)
            # A strong signal's own mean varies with the places sampled, and from one draw of x to another.
            doubt = means.std() * (_SIGMAS / PAIRS**0.5 + _CHI_SQUARE / size)
            wrong = misses(means.mean(), np.mean(sampled.variances / variance + means**2), doubt)
        fitted = self._as_fitted if "power" in wrong else None  # the draw's power varies too, and the fit has it
        if fitted and "power" not in misses(spike.mean, np.mean(fitted.variances + fitted.means**2) / variance):
            del wrong["power"]
        if not wrong:
            return None
        return Fault(
            f"The data do not look like this channel: the standardised score's {' and its '.join(wrong.values())}. "
            + CHECK_THE_CHANNEL,
            EVERYTHING if "mean" in wrong else SIGNAL | PARAMETERS,  # the test itself allows for any scale
            suggests_pca=True,
        )

    def uneven_noise(self) -> Fault | None:
        """Check that the rows' powers differ by no more than the signal makes those of single entries differ."""
        if not (unevenness := self.spike.leftovers.unevenness) or self.spike.only_main_effects:
            return None
        sampled = self._as_fitted
        powers = sampled.variances + sampled.means**2 if sampled else np.ones(1)
        if unevenness <= UNEVEN + powers.var() / powers.mean() ** 2:
            return None
        reason = "The rows or the columns differ in the size of their noise, which this model takes to be even."
        return Fault(reason, SIGNAL | PARAMETERS, suggests_pca=True)

    def too_strong(self) -> Fault | None:
        """Check the two things that every estimator assumes: E[S | w] is I w**index, and Var[S | w] is I."""
        departure, signal = self.departure(), self.spike.signal
        has_atoms = signal is not None and all(prior.atoms is not None for prior in signal.priors)
        most = _MOST_DISTORTION_IF_DECIDED if has_atoms and self.spike.fit.error < _DECIDED else _MOST_DISTORTION
        is_linear = departure.distortion < most
        if is_linear and departure.variance < _MOST_VARIANCE:
            return None
        return Fault(
            "The signal's entries are so large for a matrix of this size that the expansion in w means little.",
            (ERRORS if is_linear else SIGNAL) | PARAMETERS,  # γ rests on the mean alone
            suggests_pca=True,
        )
