"""Estimating the factors Φ and Ψ of J = amplitude · Φ Ψᵀ/n + noise, under a prior that is given or learned."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from symlr.matrices.operators import Scaled
from symlr.priors.empirical import REFITS, LearnedPrior, LearnedPriorByRow
from symlr.protocols import Array, Prior
from symlr.spiked.fitting.detection import MAX_OUTLIERS
from symlr.spiked.fitting.fisher_matrix import FisherMatrix
from symlr.spiked.fitting.rare_entries import count_of_rare_entries
from symlr.spiked.fitting.strengths import Outliers
from symlr.spiked.solvers.amp import Options, Problem
from symlr.spiked.solvers.gaps import Gaps, visible_components
from symlr.spiked.solvers.methods import METHODS, Fit, Method
from symlr.spiked.solvers.spectral import Estimators
from symlr.spiked.theory.outliers import Spikes
from symlr.spiked.theory.signal import Signal

_AMP = METHODS["amp"]
_SMALL, _STARTS = 1000, 3  # rows up to which AMP's start matters, and how many are then tried if the prior is atoms
_PATIENCE = 10  # steps before a settled fitted matrix ends a run, by when a learned prior has taken its shape
_LONG_PATIENCE = 250  # the same under a given prior, with which AMP may cross a plateau near a spinodal
_DRIFT = 100  # times the tolerance, above rank one: a density cut into cells drifts, far below the error
_FEW_COMPONENTS = 3  # up to which an Onsager term for each row is affordable: it takes a product for each pair
_FEW_ATOMS = 3  # to an entry of x; so few fix the scale of x

_COUNTING_STEPS = 40  # of AMP, by which a needless component has shrunk
_DIVERGED = 2  # the factor on the noise's variance, from one run to the next, that shows a run to have failed
_SPARE = 2  # the fewest components beyond those known with which to look for more
_CHEAP = 8  # components below which a run costs so little that a slight suspicion of more is worth one
_SLIGHT, _STRONG = 1 / 4, 1  # the variance that gaps add to the bulk, over the noise's, for such suspicions


def _problem(matrix: FisherMatrix, priors: Sequence[Prior], amplitude: float, noise: float, by_entry: bool) -> Problem:
    """Return the problem for J/noise. With `by_entry`, the Onsager term comes from the squared entries."""
    squares = Scaled(matrix.squares, noise**-2) if by_entry else None
    gaps = Gaps(matrix.mask, matrix.count, matrix.power / noise**2) if matrix.needs_mask else None
    return Problem(Scaled(matrix.entries, 1 / noise), priors, amplitude, matrix.weights, squares, gaps)


def _with_best_onsager_term(run: Callable[[bool], Fit], matrix: FisherMatrix, method: Method, size: int) -> Fit:
    """Return ``run(by_entry)``, for a run that learns something on the way.

    The usual Onsager term puts 1/n for each J_ij². For a noisy row, such as a hub of a sparse graph, that is too
    little, and learning takes what is not cancelled for signal. The squared entries themselves cancel it all, but
    AMP then does not settle where the signal, not the noise, makes them large.
    """
    is_worth_trying = method is _AMP and size <= _FEW_COMPONENTS and not matrix.needs_mask
    if is_worth_trying and matrix.has_uneven_noise and (fit := run(True)).converged:
        return fit
    return run(False)


def fit_under_prior(
    outliers: Outliers, signal: Signal, amplitude: float | None, method: Method, options: Options
) -> Fit:
    """Estimate under a given prior. Where the amplitude is learned, so is the level of the noise."""
    matrix = outliers.matrix
    noise, start = (outliers.noise, outliers.amplitude(signal)) if amplitude is None else (1.0, amplitude)
    learns = amplitude is None and start > 0
    options = replace(options, amplitude=learns, noise=learns, patience=_LONG_PATIENCE)
    if signal.rank > 1:
        options = replace(options, tolerance=_DRIFT * options.tolerance)
    atoms = max(np.inf if prior.atoms is None else len(prior.atoms) for prior in signal.priors)
    tries = _STARTS if matrix.shape[0] <= _SMALL and atoms < np.inf else 1

    def run(by_entry: bool) -> Fit:
        problem = _problem(matrix, signal.priors, start / noise, noise, by_entry)
        return method.run(Estimators(problem, matrix.spectrum, matrix.rng, tries=tries), options)

    # A smooth prior barely fixes the scale of x, so the signal's part of the squared entries would move it.
    if learns and atoms <= _FEW_ATOMS**signal.rank:
        fit = _with_best_onsager_term(run, matrix, method, len(signal.priors[0].first))
    else:
        fit = run(False)
    return replace(fit, amplitude=fit.amplitude * noise, noise=fit.noise * noise**2)


def _empirical_bayes(outliers: Outliers, size: int, method: Method, options: Options, by_entry: bool = False) -> Fit:
    """Run a method from the top `size` singular vectors, with priors that it learns. The result is for J/noise."""
    matrix, thetas = outliers.matrix, outliers.thetas(size)
    kind = LearnedPriorByRow if matrix.needs_mask and method is _AMP else LearnedPrior
    priors = [kind(np.diag(thetas / thetas.mean()), matrix.rng) for _ in matrix.sides]
    problem = _problem(matrix, priors, float(thetas.mean() / matrix.aspect**0.5), outliers.noise, by_entry)
    return method.run(Estimators(problem, matrix.spectrum, matrix.rng, align=False), options)


def fit_learning_prior(outliers: Outliers, size: int, amplitude: float | None, method: Method, options: Options) -> Fit:
    """Estimate `size` components with a learned prior, scaled to a mean square of 1 unless the amplitude is given."""
    matrix, found = outliers.matrix, min(size, outliers.count)
    if not found:
        lengths = [matrix.shape[side] for side in matrix.sides]
        ignorance = [np.broadcast_to(np.eye(size), (length, size, size)) for length in lengths]
        return Fit([np.zeros((length, size)) for length in lengths], ignorance, amplitude or 0.0, error=1.0)
    options = replace(options, noise=True, patience=_PATIENCE)
    if matrix.needs_mask:  # AMP may settle under the first, normal prior
        options = replace(options, least_steps=min(REFITS, options.steps))
    fit = _with_best_onsager_term(
        lambda by_entry: _empirical_bayes(outliers, found, method, options, by_entry), matrix, method, found
    )
    fit = replace(fit, amplitude=fit.amplitude * outliers.noise, noise=fit.noise * outliers.noise**2)
    return _on_principal_axes(fit, size, amplitude, method.has_posterior)


def _on_principal_axes(fit: Fit, size: int, amplitude: float | None, has_posterior: bool) -> Fit:
    """Return the same amplitude · Φ Ψᵀ, which is all that the data fix, with factors in a standard form.

    They lie on the product's principal axes, the strongest first, with E φφᵀ the same on both sides and a positive
    sum over the rows. Zeros pad them to `size` components.
    """
    seconds = [mean.T @ mean / len(mean) for mean in fit.means]
    if has_posterior:
        seconds = [
            second + covariance.mean(axis=0) for second, covariance in zip(seconds, fit.covariances, strict=True)
        ]
    axes = Spikes(seconds)
    amplitude = amplitude or fit.amplitude * float(axes.sizes.sum()) / size
    signs = np.where(fit.means[0].sum(axis=0) @ axes.duals[0] < 0, -1, 1)
    lengths = signs * np.sqrt(axes.sizes * fit.amplitude / amplitude)
    maps: list[Array] = [dual * lengths @ np.eye(len(lengths), size) for dual in axes.duals]
    return replace(
        fit,
        means=[mean @ to for mean, to in zip(fit.means, maps, strict=True)],
        covariances=[to.T @ covariance @ to for covariance, to in zip(fit.covariances, maps, strict=True)],
        amplitude=amplitude,
        history=fit.history and [mean @ maps[0] for mean in fit.history],
    )


def count_despite_gaps(outliers: Outliers, options: Options) -> int:
    """Return the number of outliers that the signal would give with no harm from the gaps.

    Gaps in blocks split one component into several outliers, and scattered gaps turn a strong one into noise that
    hides the weak. AMP suffers from neither, so it is run with components to spare, and those are counted that it
    keeps, unless they are a few large entries of the noise.
    """
    matrix, size = outliers.matrix, outliers.count
    most = min(MAX_OUTLIERS, min(matrix.shape) // 2)
    options = replace(options, steps=_COUNTING_STEPS, noise=True, history=False)
    count, variance_before = size, np.inf
    while True:
        fit = _empirical_bayes(outliers, size, _AMP, options)
        variance = fit.noise * outliers.noise**2
        if variance > _DIVERGED * variance_before:  # further components cannot leave more noise, unless AMP diverged
            return count
        count, variance_before = visible_components(fit.means, fit.amplitude / fit.noise**0.5), variance
        factors = [fit.means[0] * (fit.amplitude * outliers.noise / matrix.shape[0]), fit.means[-1]]
        count -= count_of_rare_entries(matrix, factors, count, variance)
        # Gaps raise the bulk's variance by the missing share of the signal's power, found or not.
        inflation = (1 - matrix.seen) * (matrix.power - variance) / variance
        may_hide_more = matrix.seen < 1 / 2 or inflation > (_SLIGHT if size < _CHEAP else _STRONG)
        if count < size or size >= most or not may_hide_more:
            return max(count, 1)
        size = min(size + max(_SPARE, size // 3), most)
