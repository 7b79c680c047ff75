"""Estimating from a matrix: fit the spike, then the channel's free parameters, in turn, and check the result."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from symlr.api.arguments import short_fraction
from symlr.api.data import Named
from symlr.api.estimate import Estimate, Fitted
from symlr.api.fisher import Fisher
from symlr.api.predictions import Predictor
from symlr.api.priors import Priors
from symlr.api.simulation import squeezed
from symlr.api.statistics import Transform, sampler_of, score_of
from symlr.compiled.family import LikelihoodFamily
from symlr.errors import ConvergenceWarning, InputError, SymlrError, warn
from symlr.experiments.machine import cores, free_memory
from symlr.language.reading import Formula
from symlr.protocols import Array, Statistic
from symlr.spiked.amp import Options
from symlr.spiked.channel_fit import Maximum, first_guess, held_out, improved, plug_in
from symlr.spiked.detection import Detection
from symlr.spiked.inference import Fit, Inference, Survey, least_rank
from symlr.spiked.signal import Signal
from symlr.spiked.vectors import components, nearest_atom, tensor_power

_FEW, _MANY = 4000, 1_000_000  # observations for the first search of the parameters, and for the rest
_PAIRS = 50_000  # places at which the fitted channel's moments are averaged
_ROUNDS = 8
_PLAIN = 1e-6  # a p-value that leaves no doubt
_REVERSED = (
    "An eigenvalue stands out below the bulk, where this model puts none. If the signal has the opposite sign, as in "
    "a graph that links unlike nodes, write -w for w in the channel, or state the signs of its parameters (--assume)."
)


class _Round(NamedTuple):
    """The spike, fitted under one channel."""

    fitted: Fitted
    fit: Fit
    detection: Detection
    signal: Signal | None
    rank: int
    gamma: float
    eigenvalues: Array
    null: tuple[float, float, float]  # the statistic's mean and mean square, standardised, and the observations' count
    is_reversed: bool  # whether the only outliers are below the bulk


@dataclass(frozen=True, eq=False)
class Estimation:
    """One request. What is None is learned."""

    named: Named
    priors: Priors | None
    rank: int | None
    gamma: float | None
    method: str
    transform: Formula
    level: float
    options: Options
    dtype: np.dtype[Any]
    rng: np.random.Generator

    def run(self, fisher: Fisher) -> Estimate:
        """Return the estimate."""
        if not fisher.parameters:
            return self._report(self._fit_spike(fisher), {}, True, None)
        family, data = LikelihoodFamily(fisher._derivation), self.named.data
        entries = data.entries(_MANY, self.rng)
        if len(entries.values) <= len(family.names):
            raise InputError("Too few entries of the data are observed to fit the channel's parameters.")
        if not np.ptp(entries.values.astype(float)):
            raise InputError(f"The data hold only {entries.values[0]:g}, so the channel's parameters cannot be fitted.")
        guess = first_guess(family, data.entries(_FEW, self.rng))
        best, count = improved(family, guess, entries, np.zeros(len(entries.values))), float(np.prod(data.shape))

        def refitted(fitted: Fitted, powers: Array) -> tuple[Maximum, bool]:
            point, index = best.point, fitted.statistic.index
            signals, kept = plug_in(family, point, entries, powers, index, sampler_of(fitted.fisher), has_mean)
            return improved(family, point, entries, signals), kept

        null, values = _at(fisher, family, best, count)
        signal = self.priors and self.priors.signal(self.rank or 1, null.index, 1.0)
        has_mean = not signal or all(prior.first.any() for prior in signal.priors)
        p_value, first = self._under_no_signal(null, has_mean)
        if p_value > self.level and self.gamma is None:
            return self._report(self._fit_spike(null, level=self.level / (1 + has_mean)), values, True, p_value)
        if first:
            best, has_mean = refitted(first, first.powers(entries.rows, entries.columns))
        for turn in range(_ROUNDS):
            channel, values = _at(fisher, family, best, count)
            found = self._fit_spike(channel, offset=has_mean)
            if has_settled := turn > 0 and not has_mean:  # the spread alone moves the parameters little, and once
                break
            powers = held_out(
                found.fit.means, found.fit.covariances, found.fitted.scale, found.fitted.statistic, entries
            )
            had_mean, (best, has_mean) = has_mean, refitted(found.fitted, powers)
            # In standard errors for a known signal. A learned prior can trade its mean against a parameter.
            if has_settled := has_mean == had_mean and best.moved < (1 if self.priors else 3):
                break
        return self._report(found, values, has_settled, p_value)

    def _survey(self, statistic: Statistic) -> Survey:
        return Survey(self.named.data, statistic, self.dtype, 0.9 * free_memory(), cores(), self.rng)

    def _under_no_signal(self, fisher: Fisher, has_mean: bool) -> tuple[float, Fitted | None]:
        """Return the p-value with the parameters fitted to p(y|0), and a first spike if they have taken up its mean.

        Later rounds assume a signal and move the parameters to suit it, so they cannot test for one.
        """
        score, data = score_of(fisher), self.named.data
        survey = self._survey(score)
        edge = survey.detection(self.level).p_value
        if not has_mean:
            return edge, None
        margins, factors = survey.margins()
        is_needed = self.priors or score.index % 2 == 0 or edge > self.level / 2  # a learned prior starts from outliers
        scale = (data.shape[0] / (score.information * survey.seen)) ** (0.5 / score.index)
        first = Fitted(data, fisher, score, factors, scale) if is_needed and margins < self.level else None
        return min(2 * min(edge, margins), 1.0), first

    def _fit_spike(self, fisher: Fisher, offset: bool = False, level: float | None = None) -> _Round:
        data, priors = self.named.data, self.priors
        statistic = score_of(fisher) if self.transform is None else Transform(fisher, self.transform).statistic
        survey = self._survey(statistic)
        null, detection = (survey.mean, survey.power, survey.count), survey.detection(level or self.level)
        outliers, index, n = detection.outliers, statistic.index, data.shape[0]
        eigenvalues = survey.spectrum(max(outliers + 1, 3)).values
        if self.rank:  # the user says that there is a signal, so every value past the edge is taken for part of it
            outliers = max(outliers, survey.past_edge(components(self.rank, index), 0))
        elif priors:  # in a small, uneven matrix the test is cautious, and an estimate is still of use
            outliers = max(outliers, survey.past_edge(1, 4))
        # The amplitude √λ is `unit` times (gamma × `step`)**index. A transform with no gain has no such relation.
        unit, step = (statistic.information * n * survey.seen) ** 0.5, n ** (-0.5 / fisher.index)
        amplitude = None if self.gamma is None or not unit else unit * (self.gamma * step) ** index
        inference, signal = Inference(survey, outliers, self.method, replace(self.options, offset=offset)), None
        if priors is None:
            rank = self.rank or least_rank(outliers, index)
            fit = inference.without_prior(
                components(max(rank, 1), index), amplitude, rank == 1 and index % 2 == 0 and data.symmetric
            )
        else:
            rank = self.rank or inference.best_rank(lambda r: priors.signal(r, index, survey.aspect), amplitude)
            signal = priors.signal(rank, index, survey.aspect)
            fit = inference.with_prior(signal, amplitude)
            rank = rank if self.rank or fit.amplitude or self.gamma is not None else 0
        gamma = (fit.amplitude / unit) ** (1 / index) / step if unit else 0.0
        if self.gamma is None and gamma and signal and rank == 1 and self.transform is None:
            gamma = _beyond_leading_order(Predictor(fisher, signal, survey.seen), gamma, n, index)
        gamma = gamma if self.gamma is None else self.gamma
        fitted = Fitted(data, fisher, statistic, fit.means, gamma * step)
        is_quiet = data.symmetric and not (detection.outliers or survey.past_edge(1, 2))
        is_reversed = is_quiet and survey.opposite() < _PLAIN
        return _Round(fitted, fit, detection, signal, rank, float(gamma), eigenvalues, null, is_reversed)

    def _misfit(self, found: _Round) -> list[str]:
        """Compare the statistic's mean and variance with those that the channel gives under the fitted signal."""
        fitted, (mean, power, count) = found.fitted, found.null
        statistic, size = fitted.statistic, np.sqrt(np.prod(fitted.data.shape, dtype=float))

        def faults(expected: float, square: float, doubt: float = 0.0) -> list[str]:
            # A mean of 1/√n is enough to make an outlier.
            slack = 0.5 / size**0.5 + 7 / count**0.5 + 0.3 * abs(expected) + doubt
            wrong = []
            if abs(mean - expected) > slack:
                wrong.append(f"mean is {mean:.3g} where {expected:.3g} is expected")
            if abs(power / square - 1) > 0.1 + 25 / count**0.5 + 0.3 * abs(1 - 1 / square):
                wrong.append(f"mean square is {power:.3g} where {square:.3g} is expected")
            return wrong

        if self.transform is not None or not (wrong := faults(0.0, 1.0)):
            return []
        if found.signal:  # an estimate would follow the data, even where the prior makes that absurd
            drawn = found.signal.sample(fitted.data.shape[0], self.rng)
            fitted = replace(fitted, means=[tensor_power(x, statistic.index) for x in drawn])
        if fitted.scale:
            signals = fitted.signals(*(self.rng.integers(length, size=_PAIRS) for length in fitted.data.shape))
            try:
                means, variances = fitted.moments(statistic.function, signals)
                means, variances = means / statistic.variance**0.5, variances / statistic.variance
                # A strong signal's own mean varies with the places sampled, and from one draw of x to another.
                doubt = means.std() * (5 / _PAIRS**0.5 + 15 / size)
                wrong = faults(means.mean(), np.mean(variances + means**2), doubt)
            except SymlrError:  # the signal found is far outside the channel's range, which is a misfit too
                pass
        advice = "Check the channel, or leave its parameters free to be learned."
        return [
            f"The data do not look like this channel: the standardised score's {' and its '.join(wrong)}. {advice}"
        ] * bool(wrong)

    def _too_strong(self, fitted: Fitted) -> list[str]:
        """Check the two things that every estimator assumes: E[S | w] is I w**index, and Var[S | w] is I."""
        statistic = fitted.statistic
        if self.transform is not None or not fitted.scale:
            return []
        try:
            signals = fitted.signals(*(self.rng.integers(length, size=_PAIRS) for length in fitted.data.shape))
            leading = statistic.gain * signals**statistic.index
            if not (power := leading @ leading):
                return []
            means, variances = fitted.moments(statistic.function, signals)
        except SymlrError:
            return []
        if np.sum((means - leading) ** 2) < power / 10 and variances @ leading**2 < 3 * power * statistic.variance:
            return []
        return [
            "The signal's entries are so large for a matrix of this size that the expansion in w means little. "
            "Expect the variances and predicted_mse to be too low, and a learned gamma to be off."
        ]

    def _report(
        self, found: _Round, parameters: dict[str, float], has_settled: bool, p_value: float | None
    ) -> Estimate:
        p_value = found.detection.p_value if p_value is None else p_value
        fit, signal, fisher = found.fit, found.signal, found.fitted.fisher
        # A wrong mean gives such an eigenvalue too, as does a signal whose mean a learned parameter has taken up.
        notes = self._misfit(found) or [_REVERSED] * (found.is_reversed and not (parameters and fit.amplitude))
        notes = notes or self._too_strong(found.fitted)
        notes += Transform(fisher, self.transform).warnings if self.transform is not None else []
        notes += fisher.warnings if parameters else []
        slow = [
            f"AMP did not converge in {fit.iterations} steps; its last estimate is returned. The model may not fit "
            "the data: try another prior or a lower rank, more steps, or the method denoised_pca."
        ] * (not fit.converged)
        slow += [f"The channel's parameters did not settle in {_ROUNDS} rounds."] * (not has_settled)
        for note in notes:
            warn(note)
        for note in slow:
            warn(note, ConvergenceWarning)
        sides: list[tuple[Any, Any, Any]] = []
        for side, (mean, covariance) in enumerate(zip(fit.means, fit.covariances, strict=True)):
            atoms = signal.priors[side].atoms if signal else None
            x = None if atoms is None else nearest_atom(mean, atoms, found.fitted.statistic.index)
            variance = np.maximum(np.einsum("ijj->ij", covariance), 0)
            sides.append((squeezed(mean), squeezed(variance), None if x is None else squeezed(x)))
        rows, columns = sides[0], sides[1] if len(sides) > 1 else (None, None, None)
        return Estimate(
            mean=rows[0],
            variance=rows[1],
            x=rows[2],
            column_mean=columns[0],
            column_variance=columns[1],
            column_x=columns[2],
            history=squeezed(np.array(fit.history or fit.means[:1])),
            names=self.named.rows or (self.named.columns if self.named.data.symmetric else None),
            column_names=self.named.columns,
            gamma=found.gamma,
            parameters=parameters,
            rank=found.rank,
            eigenvalues=found.eigenvalues,
            outliers=found.detection.outliers,
            detected=p_value <= self.level,
            p_value=p_value,
            converged=fit.converged and has_settled,
            iterations=fit.iterations,
            predicted_mse=fit.error,
            method=self.method,
            warnings=notes + slow,
            _fitted=found.fitted,
        )


def _at(fisher: Fisher, family: LikelihoodFamily, best: Maximum, count: float) -> tuple[Fisher, dict[str, float]]:
    """Derive again at the parameters, without the warnings that each round would repeat; return their values too.

    They are taken to a tenth of the standard error that `count` observations give.
    """
    fractions, values = {}, {}
    for name, sign, place, spread in zip(family.names, family.signs, best.point, best.spreads, strict=True):
        value = float(sign * np.exp(place) if sign else place)
        slack = min(0.1 * spread / count**0.5 * (abs(value) if sign else 1), 1e-4 * abs(value)) or 1e-300
        fractions[name], values[name] = short_fraction(value, slack), round(value, int(np.ceil(-np.log10(slack))))
    channel = fisher.channel.subs(fractions)
    return Fisher(channel, time_limit=fisher._time_limit, max_order=fisher._max_order), values


def _beyond_leading_order(predictor: Predictor, gamma: float, n: int, index: int) -> float:
    """Correct a γ that was read off as if E[S | w] were I w**index, which at a high index is some percent off."""
    corrected = gamma
    for _ in range(3):
        try:
            gain = predictor.pairs(corrected, n).gain
        except SymlrError:
            return gamma
        if not 0.5 < gain < 2:
            return gamma
        corrected = gamma * gain ** (-1 / index)
        if abs(gain - 1) < 1e-3:
            break
    return corrected
