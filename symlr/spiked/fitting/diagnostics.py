"""The ways in which the data are outside the spiked model, and a summary of what was found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symlr.matrices.observed import Observations
from symlr.priors.vectors import components
from symlr.spiked.fitting.channel_checks import ChannelChecks
from symlr.spiked.fitting.faults import ERRORS, PARAMETERS, SIGNAL, STRENGTH, TEST, Fault, counted
from symlr.spiked.fitting.law_checks import wrong_law
from symlr.spiked.fitting.request import Request
from symlr.spiked.fitting.signals import KnownChannel
from symlr.spiked.fitting.spike import Spike
from symlr.spiked.fitting.strengths import least_rank

_OBSERVATIONS = 40_000  # that are compared with the channel's law, which they resolve to about a percent
_MOST_UNRESOLVED = 0.5  # the signal's posterior variance over the noise's, from which it inflates a learned scale
_MOST_UNKNOWNS = 0.4  # for each observation, from which further components of a strong signal cannot be found
_MOST_RESIDUAL = 1.5  # times the norm of pure noise, for what the fit leaves of a strong signal
_MOST_NOISE = 1.5  # times the level that the residual shows, for the level that the fit assumes
_MOST_CORRELATION = 3  # in components of the critical strength: a few may hide in the bulk and cost little
_BEYOND_BULK = 3  # times the critical strength, for an outlier that correlated noise does not readily give
_ERROR_SLACK, _ERROR_SHARE = 0.03, 0.25  # by which the predicted error may miss the measured one: a sum of both
_STRENGTH_SLACK = 1.15  # the factor by which a learned strength may miss the one that the outliers show
_CLEAR_VECTOR = 1.5  # times the critical strength, below which a singular vector's overlap is too unsure to test
_MOST_CONSTANT = 0.6  # the share of a constant vector in an estimate; signs in the ratio 8 to 1 give this
_CONSTANT_BY_CHANCE = 15  # over the number of rows: a further share that a centred draw passes once in 10,000
_FAINT = 0.02  # standard deviations by which a signal may move the entries' mean or scale, and not their parameters

_REVERSED = (
    "An eigenvalue stands out below the bulk, where this model puts none. If the signal has the opposite sign, as in "
    "a graph that links unlike nodes, write -w for w in the channel, or state the signs of its parameters (--assume)."
)
_ONLY_MAIN_EFFECTS = (
    "Only the means of the rows or columns vary (in a graph, only the degrees vary). No other structure, such as "
    "communities, stands out from the noise. FisherPCA (symlr pca) fits those means, and looks beyond them."
)
_GAPS = (
    "The gaps distort the spectrum, since they are uneven or the signal is strong. A spectral method takes that for "
    "signal. Use the method amp."
)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The checks of one fit. Each returns its fault, or None where the model holds."""

    data: Observations
    spike: Spike
    channel: KnownChannel
    request: Request
    has_channel_index: bool  # whether the statistic's index is the channel's, so that γ sets its outliers
    has_learned_parameters: bool

    def faults(self) -> list[Fault]:
        """Return the ways in which the data are outside the model. One that explains the rest is given alone."""
        spike, request, entries = self.spike, self.request, self._entries
        if spike.has_harmful_gaps and spike.outliers > (request.rank or 1) and not request.method.is_iterative:
            return [Fault(_GAPS, SIGNAL | PARAMETERS, suggests_pca=True)]
        fault = entries.stray_entry() or entries.wrong_moments()
        # A wrong mean gives such an eigenvalue too, as does a signal whose mean a learned parameter has taken up.
        if not fault and spike.is_reversed and not (self.has_learned_parameters and spike.fit.amplitude):
            return [Fault(_REVERSED, self.signal_and_its_effects | TEST)]
        found = [each for each in (self._wrong_gamma(), fault) if each]
        if not found:
            fault = entries.too_strong() or self._unresolved() or self._wrong_rank() or self._more_than_noise()
            fault = fault or entries.uneven_noise() or self._wrong_error() or self._off_centre()
            found = [each for each in (fault, self._wrong_law()) if each]
        # Within the model a signal may well show in the means alone, so that is no fault if it was fitted soundly.
        if spike.only_main_effects and (found or not spike.rank):
            return [Fault(_ONLY_MAIN_EFFECTS, STRENGTH), *found]
        return found

    @cached_property
    def _entries(self) -> ChannelChecks:
        return ChannelChecks(self.spike, self.channel, self.request.rng)

    @property
    def signal_and_its_effects(self) -> frozenset[str]:
        """What is void if the signal is not fitted well: the parameters too, unless it is too faint to move them."""
        spike, (rows, columns) = self.spike, self.spike.top_values.shape
        seen = np.sum(spike.top_values.thetas(spike.outliers) ** 2) + spike.leftovers.below_bulk**2
        power = max(float(seen), spike.fit.power) * rows / spike.count  # in an entry, over the noise's
        first, second = (mean.mean(axis=0) for mean in (spike.fit.means[0], spike.fit.means[-1]))
        mean = spike.fit.amplitude * (first @ second) * (columns / spike.count) ** 0.5
        return SIGNAL if abs(mean) + power / 2 < _FAINT else SIGNAL | PARAMETERS

    def _wrong_law(self) -> Fault | None:
        if not (self.spike.gamma or self.has_learned_parameters):
            return None
        entries = self.data.sample(_OBSERVATIONS, self.request.rng)
        return wrong_law(self.spike, self.channel, entries, self.request.rng)

    def _unresolved(self) -> Fault | None:
        """Check that what is still unknown of each entry's signal is small beside the noise."""
        if not self.has_learned_parameters:
            return None
        fit, count, columns = self.spike.fit, self.spike.count, self.spike.top_values.shape[1]
        seconds = [m.T @ m / len(m) + c.mean(axis=0) for m, c in zip(fit.means, fit.covariances, strict=True)]
        power = fit.amplitude**2 * np.sum(seconds[0] * seconds[-1]) * columns / count  # in an entry, over the noise's
        unknowns = fit.means[0].size + fit.means[-1].size  # if symmetric, twice over, as `count` is
        if fit.error * power / self.spike.excess_noise < _MOST_UNRESOLVED and (
            power < 1 or unknowns < _MOST_UNKNOWNS * count
        ):
            return None
        return Fault(
            "The signal is too strong for the expansion in w, with so few entries observed in each row or column. "
            "What is left unexplained passes for noise.",
            SIGNAL | PARAMETERS,
            suggests_pca=True,
        )

    def _wrong_gamma(self) -> Fault | None:
        """Compare the top of the spectrum with the outlier that the given γ and the prior predict."""
        spike, signal, top_values = self.spike, self.spike.signal, self.spike.top_values
        if self.request.gamma is None or not self.has_channel_index:
            return None
        if signal is None:  # a learned prior takes whatever scale suits γ
            return None
        theta = signal.spikes.theta(spike.fit.amplitude**2)[:1]

        def verdict(gain: float) -> str | None:
            if top_values.falls_short(theta * min(gain, 1), signal):
                return "large"
            return "small" if top_values.exceeds(theta * max(gain, 1) * spike.gap_gain, signal) else None

        # The gain takes quadrature, so it is found only where the leading order fails.
        if not verdict(1) or not (fault := verdict(self._entries.departure(from_prior=True).gain)):
            return None
        shown = "no outlier"
        if spike.outliers:
            shown = f"its top value at {top_values.values[0]:.3g}"
            if theta[0]:
                suggested = spike.gamma * (top_values.top_theta / theta[0]) ** (1 / signal.index)
                shown += f", which suggests a gamma near {suggested:.3g}"
        return Fault(
            f"gamma = {spike.gamma:g} is too {fault} for these data under this prior: the spectrum has {shown}. "
            "Leave gamma out, to have it learned.",
            self.signal_and_its_effects,
        )

    def _wrong_rank(self) -> Fault | None:
        """Compare the number of outliers with the number of components that the rank has."""
        spike, signal, top_values = self.spike, self.spike.signal, self.spike.top_values
        if not spike.outliers:  # a rank is also the way to ask for a signal that is not detected
            return None
        expected = len(signal.spikes.sizes) if signal else components(spike.rank, spike.statistic.index)
        if spike.outliers > expected:
            is_wrong = top_values.clear_outliers(self._entries.departure().distortion) > expected
        elif not self.request.rank:
            is_wrong = False
        elif signal:
            sizes, seen = signal.spikes.sizes, top_values.thetas(spike.outliers)
            thetas = sizes * seen.mean() / sizes[: len(seen)].mean()
            is_short = top_values.falls_short(thetas / spike.gap_gain, signal)
            is_wrong = spike.outliers < expected and is_short
        else:
            is_wrong = least_rank(spike.outliers, spike.statistic.index) < spike.rank
        if not is_wrong:
            return None
        shown = f"the spectrum has {counted(spike.outliers)}, where that rank gives {expected}"
        if self.request.rank:
            fault = "small" if spike.outliers > expected else "large"
            reason = (
                f"rank = {spike.rank} is too {fault} for these data: {shown}. Leave the rank out, to have it chosen."
            )
        else:
            reason = f"This prior fits best at rank {spike.rank}, but {shown}. Leave the prior out, to have it learned."
        return Fault(reason, self.signal_and_its_effects, suggests_pca=not self.request.rank)

    def _more_than_noise(self) -> Fault | None:
        """Check that the fit leaves nothing but independent noise."""
        left, top_values = self.spike.leftovers, self.spike.top_values
        if not any((left.below_bulk, left.correlation, left.residual)):
            return None
        departure, voids = self._entries.departure(), self.signal_and_its_effects
        by_distortion = departure.distortion * top_values.top_theta  # the strength of what is not of low rank
        if left.below_bulk > top_values.least_clear(departure.distortion):
            reason = (
                "An eigenvalue stands out below the bulk, where this model puts none. Rows with levels of their own "
                "give one, as does a component of the opposite sign."
            )
        elif left.correlation > _MOST_CORRELATION + by_distortion**4:
            reason = (
                "The bulk of the spectrum is wider than independent noise makes it. The noise is correlated, or the "
                "signal has many weak components, so the outliers do not tell signal from noise."
            )
            voids |= TEST if top_values.top_theta < _BEYOND_BULK * top_values.critical else frozenset()
        elif left.residual > _MOST_RESIDUAL * max(departure.variance, 1) ** 0.5 + by_distortion:
            reason = "The signal is so strong that what the fit misses of it stands out from the noise."
            if left.residual < _ERROR_SLACK * top_values.top_theta:  # a small share of the signal
                voids -= STRENGTH
        elif left.residual and self.spike.fit.noise > (_MOST_NOISE * max(left.residual, 1)) ** 2:
            return Fault(
                "The signal is so strong that the fit cannot resolve the noise beside it.", ERRORS | PARAMETERS
            )
        else:
            return None
        return Fault(reason, voids, suggests_pca=True)

    def _off_centre(self) -> Fault | None:
        """Check that the estimate under a centred prior is not all but constant, as levels of rows make it."""
        spike = self.spike
        if not (spike.signal and spike.outliers):
            return None
        for prior, mean in zip(spike.signal.priors, spike.fit.means, strict=False):
            if not np.allclose(prior.first, 0):
                continue
            constant = mean @ np.linalg.lstsq(mean, np.ones(len(mean)))[0]  # its projection on the estimate
            if np.mean(constant**2) > _MOST_CONSTANT + _CONSTANT_BY_CHANCE / len(mean):
                reason = (
                    "The prior is centred, but the estimate is nearly the same in every row or column. Rows or columns "
                    "with levels of their own do that. Remove those, or leave the prior out, to have it learned."
                )
                return Fault(reason, self.signal_and_its_effects, suggests_pca=True)
        return None

    def _wrong_error(self) -> Fault | None:
        """Measure the error of the estimate M̂ without the prior, and compare it with what the posterior expects.

        Stein's lemma gives ⟨M, M̂⟩, and the outliers give ‖M‖². The error of the best multiple of M̂ is
        1 - ⟨M, M̂⟩²/(‖M‖² ‖M̂‖²), and a posterior mean is its own best multiple.
        """
        spike, fit = self.spike, self.spike.fit
        if not (self.request.method.has_posterior and fit.power and fit.converged):
            return None
        count = min(spike.outliers, 1) if spike.has_harmful_gaps else spike.outliers  # gaps make further outliers
        least = spike.top_values.least_power(count) / spike.gap_gain**2
        if least <= (0 if self.request.method.is_iterative else (_CLEAR_VECTOR * spike.top_values.critical) ** 2):
            return None
        measured = 1 - max(fit.agreement, 0) ** 2 * fit.power / least
        # Under the posterior, E‖M‖² is ‖M̂‖²/(1 - error).
        is_too_weak = fit.power * _STRENGTH_SLACK**2 < least * (1 - fit.error)
        if measured > fit.error + _ERROR_SLACK + _ERROR_SHARE * min(fit.error, 1 - fit.error / 2):
            shown = "a larger error"
        elif is_too_weak and self.request.gamma is None and self.request.method.is_iterative:
            shown = "a stronger signal"
        else:
            return None
        advice = " Leave the prior out, to have it learned." if spike.signal else ""
        return Fault(
            f"The estimate contradicts the model: the spectrum shows {shown} than the posterior expects.{advice}",
            self.signal_and_its_effects,
            suggests_pca=True,
        )


def summary(spike: Spike, is_detected: bool | None, is_sound: bool) -> str:
    """Return one sentence or two on what was found. `is_detected` is None if the test is void."""
    if spike.only_main_effects:
        return _ONLY_MAIN_EFFECTS
    if is_detected is None:
        return "The data are outside the model, so it cannot tell whether they hold a signal."
    doubt = "" if is_sound else " The fit is not to be relied on: see the warnings."
    if spike.outliers and is_detected:
        return f"A signal stands out, with {counted(spike.outliers)}; it is fitted at rank {spike.rank}.{doubt}"
    if is_detected:
        return f"A signal shows in the means of the rows, with no outlier; it is fitted at rank {spike.rank}.{doubt}"
    if spike.fit.power:
        return f"No signal passes the test; one of rank {spike.rank} is fitted all the same.{doubt}"
    return f"No signal stands out.{doubt}"
