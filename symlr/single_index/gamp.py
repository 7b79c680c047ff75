"""Generalised approximate message passing (Rangan), for labels of the fields X θ/√d.

    ω = X θ̂/√d - V g          the field of each sample, as it would be estimated without that sample
    g = ∂ log Z(y, ω, V)/∂ω    what its label adds
    a = -α mean(∂g/∂ω)        b = Xᵀ g/√d + a θ̂
    θ̂ = η(a, b)               V = mean(∂η/∂b)

Damping mixes g, a, V and the θ̂ in b with their last values, as in Vila, Schniter, Rangan, Krzakala and Zdeborová,
"Adaptive damping and mean removal for the generalized approximate message passing algorithm".

Two things vanish as d → ∞, and decide the outcome where α is large beside d. Neither moves a fixed point.

- The labels can contradict the length of θ̂, or V. Then `calibration` sets them anew.
- The labels can say far less, or far more, of the length of θ than of its direction. Then `length` corrects the step,
  and adds to the variance that GAMP knows of.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from symlr.protocols import Array
from symlr.single_index.calibration import recalibrated
from symlr.single_index.length import Length, label_pull
from symlr.single_index.observed import LabelForces
from symlr.single_index.problem import (
    EXACT,
    FIRST_OVERLAP,
    IndexPosterior,
    IndexProblem,
    better,
    merit,
    with_mirror_image,
)
from symlr.single_index.spectral import preprocessed

_SHARES = (0.9, 0.5, 0.25, 0.1, 0.03)  # of each new value that is taken; each is tried if the one before fails
_SETTLED = 1e-6  # the mean squared step, over V
_RUNAWAY = 1e4  # a mean θ̂², over m₂; one step may overshoot by far, and be recalibrated
_PATIENCE = 10  # steps that turn back without shrinking, after which the iteration is going round in circles
_LEAST_PRECISION = 1e-9  # of a m₂: near q = 0 its estimate may be negative
_MISMATCH = 0.5  # the share of the precision by which α mean(g²) may miss a, which it equals on average
_SIGMAS = 5  # standard errors by which the labels may pull on the length of θ̂
_RECALIBRATIONS = 12  # in one run. Labels that need more are not from this model.
_LEAST_RECALIBRATED = 0.5  # the least share in such a run, since a recalibration is an undamped step


class GampState(NamedTuple):
    """An estimate of θ. `variance` is that of the denoiser, and `missed` what it leaves out of the length."""

    mean: Array
    variance: Array
    forces: Array  # the g that led to it
    missed: Array | float = 0.0


def _projected(inputs: Array, mean: Array) -> Array:
    """Return X θ̂/√d, with no copy of inputs in single precision."""
    return inputs @ mean.astype(inputs.dtype) / math.sqrt(len(mean))


def _posterior(problem: IndexProblem, state: GampState) -> IndexPosterior:
    variance = float(state.variance.mean())
    fields = _projected(problem.inputs, state.mean) - variance * state.forces
    return IndexPosterior(state.mean, state.variance + state.missed, fields, variance)


def _is_contradicted(problem: IndexProblem, fields: Array, variance: float, found: LabelForces) -> bool:
    """Whether the labels break the Nishimori identity E g² = -E ∂g/∂ω, or call for another length of θ̂."""
    alpha = problem.inputs.shape[0] / problem.inputs.shape[1]
    expected, observed = alpha * found.curvature.mean(), alpha * np.mean(found.g**2)
    if not abs(observed - expected) < _MISMATCH * (1 / problem.prior.m2 + max(expected, 0)):
        return True
    score, information = label_pull(fields, variance, found)
    return bool(score**2 > _SIGMAS**2 * (1 + information))


def _iterates(problem: IndexProblem, start: GampState, share: float) -> Iterator[GampState]:
    """Yield the state after each step, for as long as it is finite and bounded."""
    inputs, labels, prior, rho, _ = problem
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
        length = Length(prior, a, b, state.mean, state.variance, label_pull(fields, variance, found))
        yield state._replace(missed=length.missed(known=state.variance @ mean**2))
        variance = max(variance + taken * (float(state.variance.mean()) - variance), EXACT * prior.m2)
        t, taken = math.exp(share * length.step()), share
        mean, anchor, variance, forces, precision = t * mean, t * anchor, t**2 * variance, forces / t, precision / t**2


def _from_start(problem: IndexProblem, start: GampState, most_steps: int) -> IndexPosterior:
    """Iterate, and start again with more damping if the estimate runs away or goes round in circles."""
    best, steps, m2 = _posterior(problem, start), 0, problem.prior.m2
    for share in _SHARES:
        last, last_step, turns = start, np.zeros(len(start.mean)), 0
        for state in _iterates(problem, start, share):
            step, variance, steps = state.mean - last.mean, float(state.variance.mean()), steps + 1
            movement = np.mean(step**2) + (variance - last.variance.mean()) ** 2 / m2
            if movement < share**2 * max(_SETTLED * variance, EXACT * m2) and last is not start:
                return _posterior(problem, state)._replace(steps=steps, converged=True)
            turns += step @ last_step < 0 and step @ step > last_step @ last_step * (1 - share / 10)
            last, last_step = state, step
            if turns >= _PATIENCE or steps >= most_steps:
                break
        else:
            continue
        best = max(best, _posterior(problem, last), key=partial(merit, problem))
        if steps >= most_steps:
            break
    return best._replace(steps=steps)


def gamp(problem: IndexProblem, direction: Array | None, most_steps: int) -> IndexPosterior:
    """Return GAMP's estimate, from the prior's mean or else from the spectral estimate's unit `direction`.

    The spectral estimate is a fixed point of the linearised iteration, at which g = T X θ̂/(m₂ √d). Its sign is
    unknown. Unless the teacher and the prior are both even, both signs are tried, and the better is kept.
    """
    inputs, labels, prior, rho, _ = problem
    count, size = inputs.shape

    def run(mean: Array, variance: float, weights: Array) -> IndexPosterior:
        start = GampState(mean, np.full(size, variance), weights * _projected(inputs, mean) / rho)
        return _from_start(problem, start, most_steps)

    def run_from(other: IndexPosterior) -> IndexPosterior:
        variance = np.maximum(other.field_variance, EXACT * prior.m2)
        start = GampState(other.mean, np.full(size, variance), labels.forces(other.fields, variance).g)
        return _from_start(problem, start, most_steps)

    with np.errstate(all="ignore"):
        if direction is None:
            found = run(np.full(size, prior.m1), rho * (1 - prior.m1**2 / prior.m2), np.zeros(count))
            return with_mirror_image(problem, found, run_from)
        mean, variance = direction * math.sqrt(FIRST_OVERLAP * rho * size), (1 - FIRST_OVERLAP) * rho
        weights = preprocessed(labels.zeta_2(rho))
        found = run(mean, variance, weights)
        return found if labels.is_even and prior.is_even else better(problem, found, run(-mean, variance, weights))
