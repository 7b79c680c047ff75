"""Generalised approximate message passing (Rangan), for labels of the fields X θ/√d.

    ω = X θ̂/√d - V g          the field of each sample, as it would be estimated without that sample
    g = ∂ log Z(y, ω, V)/∂ω    what its label adds
    a = -α mean(∂g/∂ω)        b = Xᵀ g/√d + a θ̂
    θ̂ = η(a, b)               V = mean(∂η/∂b)

Damping mixes g, a, V and the θ̂ in b with their last values, as in Vila, Schniter, Rangan, Krzakala and Zdeborová,
"Adaptive damping and mean removal for the generalized approximate message passing algorithm".

Two things vanish as d → ∞, and decide the outcome where α is large beside d. Neither moves a fixed point.

- The labels can contradict the length of θ̂, or V. Then `calibration` sets them anew.
- The labels can say far less of the length of θ than of its direction: signs say nothing of it. Then the length takes
  a step of Newton's method of its own, and its variance is added to the one that GAMP knows of.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from symlr.priors.scalar import ScalarPrior
from symlr.protocols import Array
from symlr.single_index.calibration import length_shape, recalibrated
from symlr.single_index.observed import LabelForces, ObservedLabels
from symlr.single_index.spectral import preprocessed

EXACT = 1e-10  # a V/m₂ that counts as exact recovery; at zero, g would be infinite
_SHARES = (0.9, 0.5, 0.25, 0.1, 0.03)  # of each new value that is taken; each is tried if the one before fails
_SETTLED = 1e-6  # the mean squared step, over V
_RUNAWAY = 1e4  # a mean θ̂², over m₂; one step may overshoot by far, and be recalibrated
_PATIENCE = 10  # steps that turn back without shrinking, after which the iteration is going round in circles
_LEAST_PRECISION = 1e-9  # of a m₂: near q = 0 its estimate may be negative
_LEAST_DOUBT = 1e-3  # the V/m₂ with which a state that claims to be exact is compared with another
_FIRST_OVERLAP = 0.1  # the q/m₂ that a spectral start claims
_MISMATCH = 0.5  # the share of the precision by which α mean(g²) may miss a, which it equals on average
_SIGMAS = 5  # standard errors by which the labels may pull on the length of θ̂
_RECALIBRATIONS = 12  # in one run. Labels that need more are not from this model.
_LEAST_RECALIBRATED = 0.5  # the least share in such a run, since a recalibration is an undamped step
_RIVAL = 30  # -θ̂ is worth a run of its own if its log-likelihood falls no further short of that of θ̂
_SLOW = 0.2  # the share of the way to its fixed point below which the length of θ̂ takes a step of its own
_LONGEST_STEP = 0.5  # of the logarithm of that length


class GampState(NamedTuple):
    """An estimate of θ. `variance` is that of the denoiser, and `missed` is that of the length and the sign."""

    mean: Array
    variance: Array
    forces: Array  # the g that led to it
    missed: Array | float = 0.0
    steps: int = 0
    converged: bool = False

    @property
    def whole_variance(self) -> Array:
        """The posterior variance of each entry."""
        return self.variance + self.missed

    def fields(self, inputs: Array) -> Array:
        """Return ω."""
        return _projected(inputs, self.mean) - self.variance.mean() * self.forces


class IndexProblem(NamedTuple):
    """The data, the prior, and the ‖θ‖²/d that the labels suggest."""

    inputs: Array
    labels: ObservedLabels
    prior: ScalarPrior
    rho: float


def _projected(inputs: Array, mean: Array) -> Array:
    """Return X θ̂/√d, with no copy of inputs in single precision."""
    return inputs @ mean.astype(inputs.dtype) / math.sqrt(len(mean))


def _length_scores(fields: Array, variance: float, found: LabelForces) -> Array:
    """Return d log Z/d log t for each label, where θ, and with it ω and √V, are stretched by t."""
    return fields * found.g + variance * (found.g**2 - found.curvature)


def _is_contradicted(problem: IndexProblem, fields: Array, variance: float, found: LabelForces) -> bool:
    """Whether the labels break the Nishimori identity E g² = -E ∂g/∂ω, or call for another length of θ̂."""
    alpha = problem.inputs.shape[0] / problem.inputs.shape[1]
    expected, observed = alpha * found.curvature.mean(), alpha * np.mean(found.g**2)
    if not abs(observed - expected) < _MISMATCH * (1 / problem.prior.m2 + max(expected, 0)):
        return True
    scores = _length_scores(fields, variance, found)
    return bool(scores.sum() ** 2 > _SIGMAS**2 * (1 + scores @ scores))


def _length(prior: ScalarPrior, a: float, b: Array, state: GampState, scores: Array) -> tuple[float, float]:
    """Return Newton's step for log ‖θ̂‖ where GAMP's own is slow, and the variance of log ‖θ‖ that GAMP misses.

    The labels' `scores` pull on the length, and the prior pulls back; at a fixed point the two are equal. The sum of
    the squares of either is its information. The prior has at least as much as its law of ‖θ‖² gives.
    """
    mean, variance = state.mean, state.variance
    if not (square := float(mean @ mean)):
        return 0.0, 0.0
    prior_scores = b * mean - a * (mean**2 + variance)
    information = scores @ scores + max(prior_scores @ prior_scores, 4 * length_shape(prior, len(mean)))
    known = float(variance @ mean**2) / square**2  # the variance of log ‖θ‖, if the entries were independent
    step = (scores.sum() - prior_scores.sum()) / information if a * square * _SLOW > information else 0.0
    free = min(a * known * square, 1.0)  # the share of θ̂ that can stretch: an entry that sits on an atom cannot
    return float(np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)), free * max(1 / information - known, 0.0)


def _iterates(problem: IndexProblem, start: GampState, share: float) -> Iterator[GampState]:
    """Yield the state after each step, for as long as it is finite and bounded."""
    inputs, labels, prior, rho = problem
    (count, size), mean, forces = inputs.shape, start.mean, start.forces
    anchor, variance, precision = mean, max(float(start.variance.mean()), EXACT * prior.m2), 0.0
    taken = 1.0  # there is nothing yet to mix with
    recalibrations = _RECALIBRATIONS if share >= _LEAST_RECALIBRATED else 0
    noise = 0.0  # added to V for good if the labels never stop asking for it, so that they cannot force θ̂ to 0
    while True:
        fields = _projected(inputs, mean) - variance * forces
        found = labels.forces(fields, variance + noise)
        if recalibrations and _is_contradicted(problem, fields, variance, found):
            recalibrations -= 1
            if belief := recalibrated(labels, fields, variance, found, rho):
                mean, fields, variance = belief.stretch * mean, belief.stretch * fields, belief.variance
                found, taken = labels.forces(fields, variance), 1.0
                noise = 0.0 if recalibrations else variance
        forces = forces + taken * (found.g - forces)
        precision += taken * (count / size * float(found.curvature.mean()) - precision)
        anchor = anchor + taken * (mean - anchor)
        a = max(precision, _LEAST_PRECISION / prior.m2)
        b = forces.astype(inputs.dtype) @ inputs / math.sqrt(size) + precision * anchor
        mean, variances, _ = prior.posterior(a, b)
        state = GampState(mean, np.broadcast_to(variances, mean.shape), forces)
        if not np.mean(mean**2) + state.variance.mean() < _RUNAWAY * prior.m2:
            return
        step, length_variance = _length(prior, a, b, state, _length_scores(fields, variance, found))
        yield state._replace(missed=length_variance * mean**2)
        variance = max(variance + taken * (float(state.variance.mean()) - variance), EXACT * prior.m2)
        t, taken = math.exp(share * step), share
        mean, anchor, variance, forces, precision = t * mean, t * anchor, t**2 * variance, forces / t, precision / t**2


def _merit(problem: IndexProblem, state: GampState) -> float:
    """Return the log-likelihood of the labels. Each ω leaves its own sample out, so this is a cross-validation."""
    variance = max(float(state.variance.mean()), _LEAST_DOUBT * problem.prior.m2)
    found = problem.labels.forces(state.fields(problem.inputs), variance)
    return float(np.nan_to_num(found.log_partition.sum(), nan=-np.inf))


def _from_start(problem: IndexProblem, start: GampState, most_steps: int) -> GampState:
    """Iterate, and start again with more damping if the estimate runs away or goes round in circles."""
    best, steps, m2 = start, 0, problem.prior.m2
    for share in _SHARES:
        last, last_step, turns = start, np.zeros(len(start.mean)), 0
        for state in _iterates(problem, start, share):
            step, variance, steps = state.mean - last.mean, float(state.variance.mean()), steps + 1
            movement = np.mean(step**2) + (variance - last.variance.mean()) ** 2 / m2
            if movement < share**2 * max(_SETTLED * variance, EXACT * m2) and last is not start:
                return state._replace(steps=steps, converged=True)
            turns += step @ last_step < 0 and step @ step > last_step @ last_step * (1 - share / 10)
            last, last_step = state, step
            if turns >= _PATIENCE or steps >= most_steps:
                break
        else:
            continue
        best = max(best, last, key=partial(_merit, problem))
        if steps >= most_steps:
            break
    return best._replace(steps=steps)


def _better(problem: IndexProblem, one: GampState, other: GampState) -> GampState:
    """Return the state that predicts the labels better. Its variance allows for the chance that the other is right."""
    lead = _merit(problem, one) - _merit(problem, other)
    best = other if lead < 0 else one
    if problem.labels.is_even or not math.isfinite(lead):  # under an even teacher, errors are counted up to the sign
        return best
    return best._replace(missed=best.missed + expit(-abs(lead)) * (one.mean - other.mean) ** 2)


def _with_mirror_image(problem: IndexProblem, state: GampState, most_steps: int) -> GampState:
    """Run again from -θ̂ if it is a rival, as it is under a teacher that is all but even."""
    mirrored = GampState(-state.mean, state.variance, -state.forces)
    has_learned = np.mean(state.mean**2) > _FIRST_OVERLAP * problem.prior.m2
    if not has_learned or _merit(problem, mirrored) < _merit(problem, state) - _RIVAL:
        return state
    return _better(problem, state, _from_start(problem, mirrored, most_steps))


def gamp(problem: IndexProblem, direction: Array | None, most_steps: int) -> GampState:
    """Return GAMP's estimate, from the prior's mean or else from the spectral estimate's unit `direction`.

    The spectral estimate is a fixed point of the linearised iteration, at which g = T X θ̂/(m₂ √d). Its sign is
    unknown. Unless the teacher and the prior are both even, both signs are tried, and the better is kept.
    """
    inputs, labels, prior, rho = problem
    count, size = inputs.shape

    def run(mean: Array, variance: float, weights: Array) -> GampState:
        start = GampState(mean, np.full(size, variance), weights * _projected(inputs, mean) / rho)
        return _from_start(problem, start, most_steps)

    with np.errstate(all="ignore"):
        if direction is None:
            found = run(np.full(size, prior.m1), rho * (1 - prior.m1**2 / prior.m2), np.zeros(count))
            return found if labels.is_even and prior.is_even else _with_mirror_image(problem, found, most_steps)
        mean, variance = direction * math.sqrt(_FIRST_OVERLAP * rho * size), (1 - _FIRST_OVERLAP) * rho
        weights = preprocessed(labels.zeta_2(rho))
        found = run(mean, variance, weights)
        return found if labels.is_even and prior.is_even else _better(problem, found, run(-mean, variance, weights))
