"""From a user's matrix to an estimate, learning the strength, the rank and the prior where they are not given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from symlr.errors import InputError
from symlr.protocols import Array, ArrayFunction, Operator, Statistic
from symlr.spiked.amp import Belief, Options, Problem, Run
from symlr.spiked.detection import Detection, detect
from symlr.spiked.empirical import LearnedPrior
from symlr.spiked.estimators import Estimators, informative_side
from symlr.spiked.matrices.lanczos import Spectrum, top
from symlr.spiked.matrices.observed import Data
from symlr.spiked.matrices.operators import Scaled
from symlr.spiked.outliers import strength
from symlr.spiked.signal import Signal
from symlr.spiked.vectors import MAX_COMPONENTS, components

METHODS = ("amp", "denoised_pca", "pca", "linearised_amp", "data_pca", "transform_pca")


def _power(statistic: Statistic, exponent: int) -> ArrayFunction:
    """Return a power of the standardised statistic, signed so that a signal raises it."""
    scale = np.copysign(statistic.variance**-0.5, statistic.gain).item()

    def function(values: Array) -> Array:
        result = np.clip(statistic.function(values), -1e9 / abs(scale), 1e9 / abs(scale)) * scale
        return result if exponent == 1 else np.square(result) if exponent == 2 else np.square(np.square(result))

    return function


class Survey:
    """A statistic of the data as the matrix J, whose entries have variance 1/n with no signal."""

    def __init__(
        self, data: Data, statistic: Statistic, dtype: DTypeLike, memory: float, threads: int, rng: np.random.Generator
    ) -> None:
        self._data, self._statistic, self.rng, self.symmetric = data, statistic, rng, data.symmetric
        n, m = data.shape
        self.aspect, self.weights = m / n, None
        self.count = float(n * (m - self.symmetric))  # of observations, with both triangles counted
        self.seen = 1.0
        if data.has_gaps:
            mask = data.once(lambda values: np.ones(values.shape))
            counts = [mask.matmat(np.ones((m, 1))), *([] if self.symmetric else [mask.rmatmat(np.ones((n, 1)))])]
            if not counts[0].sum() > 0.5:
                raise InputError("Every entry of the data is missing.")
            self.seen, self.count = counts[0].sum() / self.count, float(counts[0].sum())
            # Rounded to 2%, so that rows can share the work of a denoiser.
            self.weights = [
                (c[:, 0] > 0.5) * 1.02 ** np.rint(np.log(np.maximum(c[:, 0], 1) / c.mean()) / np.log(1.02))
                for c in counts
            ]
        self._unit = 1 / (n * self.seen)
        matrix, squares = data.stored([_power(statistic, 1), _power(statistic, 2)], dtype, memory, threads)
        self.matrix: Operator = Scaled(matrix, self._unit**0.5)
        self._squares = Scaled(squares, self._unit)
        # The mean and the mean square of the standardised statistic, which are 0 and 1 with no signal.
        self.mean, self.power = (
            float(o.matmat(np.ones((m, 1))).sum(dtype=float)) / self.count for o in (matrix, squares)
        )
        self._spectrum = Spectrum(np.zeros(0), [])

    def detection(self, level: float) -> Detection:
        """Test the edge of the spectrum."""
        fourths = Scaled(self._data.once(_power(self._statistic, 4)), self._unit**2)
        return detect(self.matrix, self._squares, fourths, self.symmetric, level, self.rng)

    def equalise(self, detection: Detection) -> None:
        """Work from now on with the matrix whose rows have equal variances."""
        self.matrix, self.power, self.weights = Scaled(self.matrix, *detection.scales), 1.0, None
        self._spectrum = Spectrum(np.zeros(0), [])

    def spectrum(self, count: int, tolerance: float = 1e-4) -> Spectrum:
        """Return the top of the spectrum of J."""
        if min(count, *self.matrix.shape) > len(self._spectrum.values):
            self._spectrum = top(self.matrix, count, self.symmetric, tolerance, self.rng)
        return Spectrum(self._spectrum.values[:count], [v[:, :count] for v in self._spectrum.vectors])


@dataclass(frozen=True, eq=False)
class Fit:
    """An estimate of each side's φ, and the model behind it."""

    means: list[Array]
    covariances: list[Array]
    amplitude: float  # √λ, where λ counts the observed entries only
    error: float  # the matrix error to expect
    converged: bool = True
    iterations: int = 0
    history: list[Array] | None = None


def least_rank(outliers: int, index: int) -> int:
    """Return the least rank whose effective signal has that many components."""
    return next(rank for rank in range(outliers + 1) if components(rank, index) >= outliers)


def best_rank(thetas: Array, signal_at: Callable[[int], Signal], amplitude: float | None) -> int:
    """Return the rank at which a prior predicts the outliers best. Values in the bulk count as critical."""
    misfits: list[float] = []
    while len(misfits) < len(thetas) and components(len(misfits) + 1, signal_at(1).index) <= MAX_COMPONENTS:
        spikes = signal_at(len(misfits) + 1).spikes
        size, critical = max(len(thetas), len(spikes.sizes)), spikes.aspect**0.25
        unit, seen = (np.pad(values, (0, size - len(values))) for values in (spikes.theta(1.0), thetas))
        scale = amplitude or (unit @ seen) / (unit[: len(thetas)] @ unit[: len(thetas)])
        misfits.append(float(np.sum((np.maximum(scale * unit, critical) - np.maximum(seen, critical)) ** 2)))
    return 1 + int(np.argmin(misfits)) if misfits else 1


class Inference:
    """One method, run on a surveyed matrix."""

    def __init__(self, survey: Survey, detection: Detection, method: str, options: Options) -> None:
        self._survey, self._outliers, self._method, self._options = survey, len(detection.thetas), method, options
        self._is_pca = method in ("pca", "data_pca", "transform_pca")

    @cached_property
    def noise(self) -> float:
        """The noise's standard deviation as the data show it, relative to the channel's with no signal."""
        survey, variance = self._survey, self._survey.power
        for _ in range(3 * bool(self._outliers and variance)):
            thetas = strength(survey.spectrum(self._outliers).values / variance**0.5, survey.aspect)
            variance = max(survey.power - variance * thetas @ thetas / survey.matrix.shape[1], survey.power / 100)
        return float(variance**0.5) or 1.0

    def _thetas(self, count: int) -> Array:
        """Return the signal's singular values behind the top of the spectrum, in units of the noise."""
        critical = self._survey.aspect**0.25
        return np.maximum(
            strength(self._survey.spectrum(count).values / self.noise, self._survey.aspect), 1.05 * critical
        )

    def _estimators(self, priors: list, amplitude: float, noise: float) -> Estimators:
        survey = self._survey
        problem = Problem(Scaled(survey.matrix, 1 / noise), priors, amplitude, survey.weights)
        return Estimators(problem, survey.spectrum, survey.rng)

    def first_amplitude(self, signal: Signal) -> float:
        """Return √λ from the outliers, or else from the statistic's mean; zero if neither shows a signal."""
        survey, unit = self._survey, signal.spikes.theta(1.0)
        if self._outliers:
            thetas = self._thetas(min(self._outliers, len(unit)))
            return self.noise * float(thetas @ unit[: len(thetas)] / (unit[: len(thetas)] @ unit[: len(thetas)]))
        if informative_side(signal.priors, survey.matrix.shape) is None:
            return 0.0
        if self._options.offset:  # the channel's parameters have taken the mean; AMP must find the amplitude itself
            return signal.spikes.threshold**0.5
        shared = float(signal.priors[0].first @ signal.priors[-1].first)
        is_clear = np.sign(shared) * survey.mean > 4 * (2 * survey.power / survey.count) ** 0.5
        return survey.mean * (survey.seen * survey.matrix.shape[0]) ** 0.5 / shared if is_clear else 0.0

    def with_prior(self, signal: Signal, amplitude: float | None) -> Fit:
        """Estimate under a given prior. Where the amplitude is learned, so is the level of the noise."""
        noise, first = (self.noise, self.first_amplitude(signal)) if amplitude is None else (1.0, amplitude)
        options = replace(self._options, amplitude=amplitude is None and first > 0)
        fit = self._run(self._estimators(signal.priors, first / noise, noise), options, align=True)
        return replace(fit, amplitude=fit.amplitude * noise)

    def without_prior(self, size: int, amplitude: float | None, is_positive: bool) -> Fit:
        """Estimate `size` components with a learned prior, scaled to m₂ = 1 unless the amplitude is given."""
        survey, found = self._survey, min(size, self._outliers)
        shape = survey.matrix.shape[: 2 - survey.symmetric]
        if not found:
            ignorance = [np.broadcast_to(np.eye(size), (rows, size, size)) for rows in shape]
            return Fit([np.zeros((rows, size)) for rows in shape], ignorance, amplitude or 0.0, 1.0)
        thetas = self._thetas(found)
        priors = [LearnedPrior(np.diag(thetas / thetas.mean()), survey.rng) for _ in shape]
        estimators = self._estimators(priors, float(thetas.mean() / survey.aspect**0.5), self.noise)
        fit = self._run(estimators, self._options, align=False)
        powers = [
            (np.sum(m**2) + np.einsum("ijj", c).sum()) / m.size for m, c in zip(fit.means, fit.covariances, strict=True)
        ]
        powers = [1.0] * len(shape) if self._is_pca else powers
        natural = fit.amplitude * self.noise * float(powers[0] * powers[-1]) ** 0.5
        signs = np.where(fit.means[0].sum(axis=0) < 0, -1.0, 1.0)
        maps = [np.eye(found, size) * signs[:, None] * (natural / (amplitude or natural) / p) ** 0.5 for p in powers]
        means = [(mean @ to).clip(0 if is_positive else -np.inf) for mean, to in zip(fit.means, maps, strict=True)]
        covariances = [to.T @ covariance @ to for covariance, to in zip(fit.covariances, maps, strict=True)]
        history = fit.history and [*(mean @ maps[0] for mean in fit.history[:-1]), means[0]]
        return replace(fit, means=means, covariances=covariances, amplitude=amplitude or natural, history=history)

    def _run(self, estimators: Estimators, options: Options, align: bool) -> Fit:
        amplitude = estimators.problem.amplitude
        if self._is_pca:
            return _pca_fit(estimators, align)
        if self._method == "denoised_pca":
            return _fit(estimators.denoised_pca(align), amplitude)
        run: Run = (
            estimators.amp(options, align, tries=3) if self._method == "amp" else estimators.linearised_amp(options)
        )
        fit = _fit(run.beliefs, run.amplitude)
        return replace(fit, converged=run.converged, iterations=run.iterations, history=run.history)


def _fit(beliefs: list[Belief], amplitude: float) -> Fit:
    """Return the posterior, with the error that it expects of its own mean."""
    means, covariances = [b.posterior.mean for b in beliefs], [b.posterior.variance for b in beliefs]
    grams = [mean.T @ mean for mean in means]
    wholes = [gram + covariance.sum(axis=0) for gram, covariance in zip(grams, covariances, strict=True)]
    known = np.sum(grams[0] * grams[-1]) / max(np.sum(wholes[0] * wholes[-1]), 1e-300)
    return Fit(means, covariances, amplitude, float(np.clip(1 - known, 0, 1)))


def _pca_fit(estimators: Estimators, align: bool) -> Fit:
    """PCA has no posterior, so its mean squared error stands in for the covariance."""
    spikes, amplitude, means = estimators.spikes, estimators.problem.amplitude, estimators.pca(align)
    covariances = []
    for mean, loading, odds in zip(means, spikes.loadings, spikes.odds(amplitude**2), strict=True):
        error = (loading * 2 * (1 - np.sqrt(odds / (1 + odds)))) @ loading.T
        covariances.append(np.broadcast_to(error, (len(mean), *error.shape)))
    return Fit(means, covariances, amplitude, float(spikes.pca_error(amplitude**2)))
