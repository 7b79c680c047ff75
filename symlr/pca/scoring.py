"""Fisher scoring of one side's beliefs, with the other side held.

With t_j for a partner's vector, K for the prior's precision, and G and H as in `averages`, a line's mean x solves

    Σ_j G_ij t_j - Σ_j H_ij Cov(t_j, w_ij) - K x = 0.

The second sum is the Onsager term of AMP, and the same equation maximises the variational bound. The line's
covariance is AMP's, (K + Σ_j H_ij t_j t_jᵀ)⁻¹. The variational one has Cov(t_j) in it too, and wipes out components of
up to 1.6 times the threshold's strength. See Lesieur, Krzakala and Zdeborová, "Constrained low-rank matrix estimation".
AMP's holds where both sides are long. With a handful of columns it is too wide, and the variational one is taken.

Lines with many entries have covariances of much the same shape. Until the last steps they are taken to be diagonal
along shared axes b, with the variances 1/bᵀ(K + Σ_j H_ij t_j t_jᵀ)b, which give a line's entries the right leverage in
all. The step itself always has the full curvature, without which a fit takes four times as many.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from symlr.matrices.observed import Observations
from symlr.matrices.strips import Strip, inner, summed, zeroed
from symlr.pca.averages import slope_and_information
from symlr.pca.laws import EntryLaw
from symlr.pca.model import LowRankModel
from symlr.pca.partners import Partners, along_axes
from symlr.protocols import Array, Parameters

_MOST_FALL = 1.5  # of the slope along a step, over the fall that the whole step assumed; at 2 it would gain nothing
_CUT, _MOST_CUTS = 1 / 3, 30  # a step that fails that test is shortened by this factor, so many times at most
_SAFE_STEP = 1.0  # in posterior standard deviations for each unknown: a shorter step is taken untested
_SLOWEST, _FASTEST = 0.01, 1.6  # paces. Two sides that step in turn converge sooner if each goes too far.
_FASTEST_TOGETHER = 0.8  # where both ends of an entry step at once, as in a symmetric matrix
# A line keeps this share of its last information, up to so many times the present one. Where links are separable, the
# information and the variance of w would otherwise drive each other to and fro.
_LEAST_KEPT, _MOST_KEPT = 0.7, 4.0
_NEAR_SOLUTION = 0.25  # the relative error of a first solution, up to which one correction is enough
_DEEPEST_FALL = 0.95  # the share of a line's information that one step of its offset may take away
_MOST_SPEEDUP = 1.3  # of a pace from one step to the next


class Expansion(NamedTuple):
    """The log-likelihood of a strip, to second order about the current fit."""

    strip: Strip
    partners: Partners
    theta: Parameters
    signal: Array  # the mean of w
    variance: Array  # and its variance
    slope: Array  # G
    information: Array  # H
    weight: Array | None = None  # one over the dispersion, if G and H were divided by one


class Progress(NamedTuple):
    """What a pass over one side found."""

    movement: float  # the sum of the squared steps, each in posterior standard deviations
    determined: float  # how many of the unknowns the data determine, and not the prior
    sharpness: float  # the greatest |w| √H: how finely w must be resolved


def expansions(family: EntryLaw, data: Observations, model: LowRankModel, side: int) -> Iterator[Expansion]:
    """Yield G and H for each strip of a side."""
    own, table = model.side(side), model.partners(side)
    excess = model.excess.astype(model.dtype) if model.excess.any() else None
    for strip in data.strips(side, model.dtype):
        partners, theta = table[strip.partners], model.parameters_in(strip, side)
        signal, variance = partners.signal(own.mean[strip.lines], own.covariance[strip.lines])
        slope, information = slope_and_information(family, strip.values, signal, variance, theta)
        weight = None
        if excess is not None:
            weight = excess[strip.places()[1 - side]] * information
            weight += 1
            np.divide(1, weight, out=weight)
            slope *= weight
            information *= weight
        yield Expansion(strip, partners, theta, signal, variance, slope, information, weight)


def update_side(
    family: EntryLaw,
    data: Observations,
    model: LowRankModel,
    side: int,
    watchers: Sequence[Callable[[Expansion], None]] = (),
    fastest: float = _FASTEST,
) -> Progress:
    """Take one step for each line of a side, at most `fastest` times the full one. The watchers see every strip."""
    own = model.side(side)
    if not (own.unknowns or watchers):
        return Progress(0.0, 0.0, 0.0)
    free, precision = own.free, scaled_inverse(own.prior[own.free, own.free])
    fastest, movement, sharpness = _FASTEST_TOGETHER if model.symmetric else fastest, 0.0, 0.0
    axes = _shared_axes(model, side, precision) if model.is_diagonal else None
    variances = np.empty((len(own.mean), own.unknowns), model.dtype)  # along those
    for expansion in expansions(family, data, model, side):
        for watch in watchers:
            watch(expansion)
        if not own.unknowns:
            continue
        lines = expansion.strip.lines
        curvature, onsager, reaction = expansion.partners.sums(expansion.information, own.mean[lines])
        pull = summed(expansion.slope, expansion.partners.mean)
        gradient = pull[:, free] - reaction[:, free] - own.mean[lines, free] @ precision
        information = curvature[:, -1, -1].astype(float)  # Σ H, since t ends in 1
        kept = np.clip(_LEAST_KEPT * own.information[lines], information, _MOST_KEPT * information)
        raised = np.where(information > np.finfo(np.float32).tiny, kept / information, 1)
        stiffness = curvature[:, free, free] * raised[:, None, None]
        stiffness += precision
        if model.is_variational:
            stiffness += onsager[:, free, free]
        if axes is None:
            own.covariance[lines, free, free] = covariance = np.linalg.inv(stiffness)
            rough_solution = partial(_times, covariance)
        else:
            variances[lines] = 1 / along_axes(stiffness, axes[free])
            rough_solution = partial(_times_along, variances[lines], axes[free])
        if not model.is_variational:
            stiffness += onsager[:, free, free]
        step = solved(stiffness, gradient, rough_solution)
        if model.growth and own.mean.shape[1] == 1 and expansion.weight is None:
            step = _for_growing_information(step, model.growth)

        pace = np.minimum(_adapted(own.pace[lines], step, own.last_step[lines, free], stiffness), fastest)
        lengths = np.einsum("ni,ni->n", step, gradient)
        taken = pace * _trusted_share(family, expansion, free, pace[:, None] * step, pace**2 * lengths)
        own.mean[lines, free] += taken[:, None] * step
        own.pace[lines], own.last_step[lines, free] = pace, step
        own.information[lines] = kept

        movement += float(lengths @ np.minimum(pace, 1) ** 2)
        largest = float(max(expansion.signal.max(), -expansion.signal.min()))
        sharpness = max(sharpness, largest * float(expansion.information.max()) ** 0.5)
    if axes is not None:
        own.covariance, own.axes = variances, axes
    undetermined = len(own.mean) * np.sum(precision * own.mean_covariance()[free, free])
    return Progress(movement, len(own.mean) * own.unknowns - float(undetermined), sharpness)


def _shared_axes(model: LowRankModel, side: int, precision: Array) -> Array:
    """Return the axes along which both the prior and the sum of all lines' curvatures are diagonal.

    They turn with the factors, so the fit does not depend on the basis. Along fixed axes it would drift without end.
    """
    own, other = model.side(side), model.side(1 - side)
    t = model.partner_means(side)[:, own.free].astype(float)
    axes = np.zeros((own.mean.shape[1], own.unknowns))
    axes[own.free] = eigh(t.T * other.information @ t, precision, check_finite=False)[1]
    return axes


def scaled_inverse(covariance: Array) -> Array:
    """Return the inverse of a covariance whose coordinates may differ widely in scale, or depend on each other."""
    scales = np.outer(*[np.sqrt(np.diag(covariance))] * 2)
    return np.linalg.inv(covariance / scales + np.finfo(np.float32).eps * 10 * np.eye(len(scales))) / scales


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def _times_along(variances: Array, axes: Array, vectors: Array) -> Array:
    return (vectors @ axes * variances) @ axes.T


def solved(stiffness: Array, gradient: Array, rough_solution: Callable[[Array], Array]) -> Array:
    """Return stiffness⁻¹ gradient for each line, to within about a tenth.

    A line's covariance is nearly that inverse, and gives a `rough_solution`. Applied again to the residual, it squares
    the error. Only the lines for which that is not enough are solved by elimination, which costs far more.
    """
    first = rough_solution(gradient)
    residual = gradient - _times(stiffness, first)
    correction = rough_solution(residual)
    step = first + correction
    is_far = ~(np.vecdot(correction, residual) <= _NEAR_SOLUTION**2 * np.vecdot(first, gradient))
    if is_far.any():
        step[is_far] = np.linalg.solve(stiffness[is_far], gradient[is_far, :, None])[:, :, 0]
    return step


def _adapted(pace: Array, step: Array, last_step: Array, stiffness: Array) -> Array:
    """Return a greater pace for a line that goes on in the same direction, and a lesser for one that turns back.

    If the full step is ρ times the last, a secant says that the pace should have been 1/(1 - ρ) times what it was.
    """
    pull = _times(stiffness, last_step)
    overlap, norm = np.einsum("ni,ni->n", pull, step), np.einsum("ni,ni->n", pull, last_step)
    ratio = np.clip(overlap / np.where(norm > 0, norm, np.inf), -1, 1 - 1 / _MOST_SPEEDUP)
    return np.maximum(pace / (1 - ratio), _SLOWEST)


def _trusted_share(family: EntryLaw, expansion: Expansion, free: slice, step: Array, lengths: Array) -> Array:
    """Return how much of its step each line may take, so that the slope falls little further than was assumed.

    `lengths` is stepᵀ A step, for the assumed curvature A. The test needs no unit for w, and keeps w in its domain.
    """
    shares, suspects = np.ones(len(step)), np.flatnonzero(lengths > _SAFE_STEP**2 * step.shape[1])
    if not len(suspects):
        return shares
    lines = suspects if len(suspects) < len(step) else slice(None)  # a slice copies nothing
    vectors = expansion.partners.mean[..., free]
    y, signal = expansion.strip.values[lines], expansion.signal[lines]
    change = inner(step[lines].astype(y.dtype), vectors if vectors.ndim == 2 else vectors[lines])
    weighted = change if expansion.weight is None else change * expansion.weight[lines]
    theta = _of_lines(expansion.theta, lines)
    before = family.slope(y, signal, theta)
    for _ in range(_MOST_CUTS):
        falls = before - family.slope(y, signal + change, theta)
        if not np.isfinite([before.min(), before.max()]).all():
            falls = zeroed(falls, np.isfinite(before))
        fails = ~(np.vecdot(falls, weighted) <= _MOST_FALL * lengths[suspects])  # nan fails
        suspects, theta = suspects[fails], _of_lines(theta, fails)
        if not len(suspects):
            break
        y, signal, before, weighted, change = (part[fails] for part in (y, signal, before, weighted, change))
        change *= _CUT
        shares[suspects] *= _CUT
    return shares


def _of_lines(theta: Parameters, lines: Array | slice) -> Parameters:
    """Return θ for some lines of a strip."""
    return {name: np.asarray(value)[lines] if np.ndim(value) == 2 else value for name, value in theta.items()}


def _for_growing_information(step: Array, growth: float) -> Array:
    """Return the step of an offset that is exact if I(w) ∝ exp(κ w), for the `growth` κ: log(1 + κ step)/κ.

    Newton's step takes I for a constant, and needs several rounds to reach a line with many times the usual counts.
    """
    return np.log1p(np.maximum(growth * step, -_DEEPEST_FALL)) / growth
