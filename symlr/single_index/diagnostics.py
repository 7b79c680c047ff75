"""Signs that the data are not from the model, in which case the posterior variances are void.

The inputs are tested for their columns' means and variances, their rows' lengths, singular values well outside
√n ± √d, and repeated rows. The labels are tested through g = ∂ log Z/∂ω, for more noise than the teacher has, for less,
for another function of the field, and for a θ of another scale.

Each sign must be both beyond chance and large enough to matter, so that data from the model hardly ever show one.
"""

import math

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from scipy.special import gammainc, gammaincc

from symlr.matrices.lanczos import top
from symlr.protocols import Array
from symlr.single_index.calibration import widened
from symlr.single_index.length import length_shape
from symlr.single_index.observed import LabelForces
from symlr.single_index.problem import IndexPosterior, IndexProblem

_SIGMAS = 6  # standard errors by which the worst of many columns may miss its mean or its variance
_SLACK = 0.1  # and a share beyond that, which costs the estimate little; also the share of rows that may be copies
_TOLERANCE = 0.01  # of the inputs' extreme singular values
_LEAST_SHARE, _LEAST_MARGIN = 0.75, 2  # of √n - √d, less twice its scatter in a small matrix: the least singular value
_LEAST_DOUBT = 1e-8  # the V/ρ with which an exact recovery is judged: labels with four decimals then pass
_ALL_BUT_EXACT = 1e-6  # the V/ρ below which the error may lag behind V, as both fall towards 0
_NOISIER, _QUIETER = 1.2, 1.5  # the factors by which mean g² may exceed its expectation, and fall short of it
_UNLIKELY = 10.0  # a log-likelihood ratio against the true model, which has a chance below exp(-10)
_FAR = 100  # the greatest V that is tried, over the variance of the field
_BINS, _MISFIT = 6, 36  # ranges of ω, and a χ² over them that has the chance 3e-6
_RARE = 1e-4  # the chance of a length of θ that is put down to the model, on either side
_NEVER_ZERO = 3  # the shape of the law of ‖θ‖² from which a sparse θ has only that chance of being 0


def faults_of_inputs(inputs: Array, rng: np.random.Generator) -> list[str]:
    """Return the ways in which the inputs are far from independent entries of mean 0 and variance 1."""
    (count, size), faults = inputs.shape, []
    means, squares = inputs.mean(axis=0, dtype=float), np.einsum("ni,ni->i", inputs, inputs, dtype=float) / count
    variances, allowed = squares - means**2, _SIGMAS / math.sqrt(count)
    # A common mean μ puts a singular value μ √(nd) beside a bulk that ends at √n + √d.
    edge = math.sqrt(count) + math.sqrt(size)
    if np.abs(means).max() > allowed + _SLACK or abs(means.mean()) * math.sqrt(count * size) > edge:
        faults.append(f"are not centred (a column has the mean {means[np.abs(means).argmax()]:.3g})")
    is_uneven = np.abs(variances - 1).max() > 2 * allowed + _SLACK and variances.std() > allowed
    is_scaled = abs(squares.mean() - means.mean() ** 2 - 1) > allowed * math.sqrt(2 / size) + _SLACK
    if is_uneven or is_scaled:
        faults.append(f"do not have variance 1 (the columns' run from {variances.min():.3g} to {variances.max():.3g})")
    if not faults and (dependence := _dependence(inputs, rng)):
        faults.append(dependence)
    lengths = np.einsum("ni,ni->n", inputs, inputs, dtype=float) / size  # of variance 2/d, if the entries are normal
    if not faults and lengths.var() > 2 / size * (2 + 3 * allowed) + _SLACK:
        faults.append(f"have rows of uneven length (their mean squares run up to {lengths.max():.3g})")
    return faults


def _dependence(inputs: Array, rng: np.random.Generator) -> str | None:
    """Return a sign that the entries are not independent, which would put the singular values within √n ± √d."""
    count, size = inputs.shape
    lower, upper = math.sqrt(count) - math.sqrt(size), math.sqrt(count) + math.sqrt(size)
    greatest = top(aslinearoperator(inputs), 1, False, _TOLERANCE, rng).values[0]
    if greatest > upper * (1 + _SLACK + min(count, size) ** (-2 / 3)):
        return f"are correlated (their top singular value is {greatest / upper:.3g} times that of independent ones)"

    def reflected(block: Array) -> Array:
        """Multiply by a matrix whose top eigenvalue comes from the least singular value."""
        return upper**2 * block - inputs.T @ (inputs @ block)

    if (floor := _LEAST_SHARE * lower - _LEAST_MARGIN) > 0:
        matrix = LinearOperator((size, size), reflected, matmat=reflected, dtype=inputs.dtype)
        if upper**2 - top(matrix, 1, True, _TOLERANCE, rng).values[0] < floor**2:
            return "are correlated (some combination of the columns hardly varies)"
    return None


def repeated_rows(inputs: Array, rng: np.random.Generator) -> int:
    """Return the number of rows that are copies of others, or 0 if they are few or chance could give them.

    A copy with the same label tells nothing new, and the solvers would count it twice.
    """
    count, size = inputs.shape
    repeated = count - len(np.unique(np.einsum("ni,i->n", inputs, rng.standard_normal(size))))
    can_coincide = count**2 > 2.0 ** min(size, 100)  # as short rows of signs do
    return repeated if repeated > _SLACK * count and not can_coincide else 0


def fault_of_labels(problem: IndexProblem, state: IndexPosterior) -> str | None:
    """Return how the labels contradict the teacher and the prior, if they do.

    Each ω leaves its own sample out. So under the true model each label has the law Z(y, ω, V), under which g has the
    mean 0 and the mean square -E ∂g/∂ω.
    """
    labels, least = problem.labels, _LEAST_DOUBT * problem.rho
    fields, variance = state.fields, np.maximum(state.field_variance, least)
    with np.errstate(all="ignore"):
        found = labels.forces(fields, variance)
        if _are_noisier(problem, fields, variance, found):
            return "they are noisier than the model allows"
        if ratio := _unlikely_length(problem, state):
            return f"they call for a θ whose mean square is {ratio:.3g} times the prior's"
        if np.median(variance) <= _ALL_BUT_EXACT * problem.rho:
            return None
        if _are_bent(fields, found, problem.rho):
            return "they follow another function of the field"
        if _are_quieter(problem, found):
            return "they are less noisy than the model has them"
    return None


def _unlikely_length(problem: IndexProblem, state: IndexPosterior) -> float | None:
    """Return ‖θ‖²/(m₂ d), by the posterior or by the labels alone, if the prior rules it out."""
    shape = length_shape(problem.prior, len(state.mean))
    squares = [float(np.mean(state.mean**2 + state.variance)), *([problem.rho] if problem.is_standard else [])]
    for square in squares:
        ratio = square / problem.prior.m2
        is_long = gammaincc(shape, shape * ratio / (1 + _SLACK)) < _RARE
        is_short = gammainc(shape, shape * ratio * (1 + _SLACK)) < _RARE and shape > _NEVER_ZERO
        if is_long or is_short:
            return ratio
    return None


def _excess(problem: IndexProblem, found: LabelForces) -> float:
    """Return the factor by which the noise in GAMP's field b exceeds what it assumes. Both count the prior in."""
    count, size = problem.inputs.shape
    from_prior = size / (count * problem.rho)
    return float((from_prior + np.mean(found.g**2)) / (from_prior + max(found.curvature.mean(), 0)))


def _are_noisier(problem: IndexProblem, fields: Array, variance: Array | float, found: LabelForces) -> bool:
    """Use the likelihood ratio for a greater V, which holds its level however few labels carry the evidence."""
    if _excess(problem, found) < _NOISIER:
        return False
    wider = widened(problem.labels, fields, variance, _FAR * problem.rho)
    return not wider.log_likelihood < found.log_partition.sum() + _UNLIKELY


def _are_quieter(problem: IndexProblem, found: LabelForces) -> bool:
    """A sum of squares falls t short of its mean with a chance below exp(-t²/(2 Σ E g⁴)).

    Rare surprises make up E g⁴, and quiet labels lack them. So it is taken as for a normal g of the greatest variance.
    """
    fourth = 3 * np.abs(found.curvature).sum() * found.curvature.max()
    shortfall = max(float(np.sum(found.curvature - found.g**2)), 0)
    is_significant = shortfall**2 > 2 * _UNLIKELY * fourth
    return bool(is_significant) and _excess(problem, found) < 1 / _QUIETER


def _are_bent(fields: Array, found: LabelForces, rho: float) -> bool:
    """Whether g has a mean in some ranges of ω. Of the two measures of its variance, the greater is taken."""
    bins = np.searchsorted(np.quantile(fields, np.arange(1, _BINS) / _BINS), fields)
    sums, squares, curvatures = (np.bincount(bins, terms) for terms in (found.g, found.g**2, found.curvature))
    variances = np.maximum(squares, curvatures) + 1 / rho  # where labels hold no surprise, g is only rounding
    return bool(np.sum(sums**2 / variances) > _MISFIT)
