"""The table of estimation methods, which both `simulate` and `estimate` read.

To add an estimator, write a function from `Estimators` and `Options` to a `Fit`, and enter it in `METHODS`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from symlr.protocols import Array
from symlr.spiked.solvers.amp import Options, Run
from symlr.spiked.solvers.averages import quadratic_forms
from symlr.spiked.solvers.bethe import Belief
from symlr.spiked.solvers.spectral import Estimators

StatisticName = Literal["score", "data", "transform"]


@dataclass(frozen=True, eq=False)
class Fit:
    """An estimate of each side's φ, and the model behind it."""

    means: list[Array]
    covariances: list[Array]
    amplitude: float  # √λ, where λ counts the observed entries only
    error: float  # the matrix error to expect
    converged: bool = True
    iterations: int = 0
    history: list[Array] | None = None  # the rows' mean after each step
    noise: float = 1.0  # the variance that the fit takes it to have, over 1/n; it differs from 1 only if it is learned
    agreement: float = 1.0  # ⟨M, M̂⟩/‖M̂‖² as the data show it, for the signal M and its estimate; 1 for a posterior mean

    @property
    def power(self) -> float:
        """‖M̂‖², where M̂ = amplitude · Φ̂ Ψ̂ᵀ/n."""
        rows, columns = self.means[0], self.means[-1]
        return float(np.sum((rows.T @ rows) * (columns.T @ columns))) * (self.amplitude / len(rows)) ** 2


@dataclass(frozen=True)
class Method:
    """An estimator, and the entrywise function of the data on whose matrix it runs."""

    statistic: StatisticName
    run: Callable[[Estimators, Options], Fit]
    is_iterative: bool = False
    has_posterior: bool = True  # if not, the means are singular vectors at the signal's norm


def pca(estimators: Estimators, options: Options) -> Fit:
    """Take the singular vectors, as in (3.13) of Mergny et al. Their mean squared error stands for a covariance."""
    spikes, amplitude, means = estimators.spikes, estimators.problem.amplitude, estimators.pca()
    covariances = []
    for mean, loading, cosines in zip(means, spikes.loadings, spikes.cosines(amplitude**2), strict=True):
        error = (loading * 2 * (1 - cosines)) @ loading.T
        covariances.append(np.broadcast_to(error, (len(mean), *error.shape)))
    return Fit(means, covariances, amplitude, float(spikes.pca_error(amplitude**2)))


def denoised_pca(estimators: Estimators, options: Options) -> Fit:
    """Take the posterior given the singular vectors alone: (3.14) of Mergny et al."""
    beliefs = estimators.denoised_pca()
    fit = _posterior_fit(beliefs, estimators.problem.amplitude)
    return replace(fit, agreement=_agreement(beliefs[0]) * _agreement(beliefs[-1]))


def amp(estimators: Estimators, options: Options) -> Fit:
    """Run Bayes-optimal AMP: Theorem 3.6 of Mergny et al."""
    return _iterated_fit(estimators.amp(options))


def linearised_amp(estimators: Estimators, options: Options) -> Fit:
    """Run AMP with linear denoisers: Appendix G.3 of Mergny et al."""
    return _iterated_fit(estimators.linearised_amp(options))


METHODS = {
    "amp": Method("score", amp, is_iterative=True),
    "denoised_pca": Method("score", denoised_pca),
    "pca": Method("score", pca, has_posterior=False),
    "linearised_amp": Method("score", linearised_amp, is_iterative=True),
    "data_pca": Method("data", pca, has_posterior=False),
    "transform_pca": Method("transform", pca, has_posterior=False),
}


def matrix_error(truth: Sequence[Array], estimate: Sequence[Array]) -> float:
    """Return ‖Φ Ψᵀ - Φ̂ Ψ̂ᵀ‖²/‖Φ Ψᵀ‖² from inner products, as in (3.10) of Mergny et al.

    Each argument has one factor for each side.
    """

    def inner(a: Sequence[Array], b: Sequence[Array]) -> float:
        return float(np.sum((a[0].T @ b[0]) * (a[-1].T @ b[-1])))

    return max(1 + (inner(estimate, estimate) - 2 * inner(truth, estimate)) / inner(truth, truth), 0.0)


def _posterior_fit(beliefs: Sequence[Belief], amplitude: float) -> Fit:
    """Return the posterior, with the error that it expects of its own mean: 1 - ‖Φ̂ Ψ̂ᵀ‖²/E‖Φ Ψᵀ‖²."""
    means, covariances = [b.posterior.mean for b in beliefs], [b.posterior.variance for b in beliefs]
    grams = [mean.T @ mean for mean in means]
    seconds = [gram + covariance.sum(axis=0) for gram, covariance in zip(grams, covariances, strict=True)]
    power = np.sum(seconds[0] * seconds[-1])
    known = np.sum(grams[0] * grams[-1]) / power if power > 0 else 0.0
    return Fit(means, covariances, amplitude, float(np.clip(1 - known, 0, 1)))


def _iterated_fit(run: Run) -> Fit:
    fit = _posterior_fit(run.beliefs, run.parameters.amplitude)
    return replace(
        fit,
        converged=run.converged,
        iterations=run.iterations,
        history=run.history,
        noise=run.parameters.noise,
        agreement=_agreement(run.beliefs[0]),  # these fields hold the other side's overlap too
    )


def _agreement(belief: Belief) -> float:
    """Return Σ s·û over Σ û·a û, for fields b = s + √a G that the denoiser takes to have s = a u.

    By Stein's lemma E[s·û] = E[b·û] - tr a Cov(u), whatever the true prior and strength are.
    """
    of_mean, of_variance = quadratic_forms(belief.precision, belief.weights, belief.posterior)
    return (float(np.sum(belief.field * belief.posterior.mean)) - of_variance) / of_mean if of_mean > 0 else 1.0
