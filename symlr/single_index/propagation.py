"""Expectation propagation (Minka), which does GAMP's job for inputs of any means, scales and correlations.

Each label, and the prior of each entry, is replaced by a normal *site* exp(-τ u²/2 + β u) in the one variable u that
it concerns: a field, or an entry of θ. With Φ = X/√d, the posterior of θ is then normal, with

    Σ = (Φᵀ diag(τ) Φ + diag(τ_prior))⁻¹        μ = Σ (Φᵀ β + β_prior)

The law of u without its own site is its *cavity*: GAMP's N(ω, V) for a field, and its a and b for an entry. Each site
is set so that with the cavity it gives the mean and the variance that the true factor does. For independent standard
inputs and d → ∞, the fixed points are GAMP's. A step costs n d², where GAMP's costs n d.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cholesky, eigh, solve_triangular

from symlr.protocols import Array
from symlr.single_index.calibration import recalibrated
from symlr.single_index.length import Length, label_pull
from symlr.single_index.observed import LabelForces
from symlr.single_index.problem import EXACT, FIRST_OVERLAP, IndexPosterior, IndexProblem, merit, with_mirror_image
from symlr.single_index.spectral import preprocessed

_MOST_WORK = 1e10  # (n + d) d², at which a step takes about half a second
_MOST_STEPS = 150  # in one attempt: it settles well within them, or else wanders
# The share of each new site that is taken, and how much wider than its cavity a label's factor may be, for which its
# site needs a negative precision. The second pair is tried if the first fails.
_ATTEMPTS = ((0.7, 2.0), (0.3, 1.0))
_FASTEST = 0.5  # the factor by which the prior may shrink a variance in a step, lest an entry freeze on the wrong atom
_SETTLED = 1e-5  # the mean squared step, over the mean variance
_SHARPEST = 1e4  # a site's precision over its cavity's: taking a sharper one out again would cost too many digits
_SHRUNK = 0.001  # the share by which the mean variance may still change
_ROUNDING = 1e-12  # of a marginal's precision


class _Sites(NamedTuple):
    """Each has τ in its first row and β in its second."""

    labels: Array
    prior: Array


def is_affordable(inputs: Array) -> bool:
    """Whether a step on these inputs takes less than about a second."""
    count, size = inputs.shape
    return bool((count + size) * size**2 <= _MOST_WORK)


def _site(a: Array | float, b: Array, mean: Array, variance: Array, widest: float) -> Array:
    """Return τ and β that turn the cavity exp(-a u²/2 + b u) into a law with this mean and about this variance."""
    precision = np.clip(1 / variance, a / widest, a * _SHARPEST)
    return np.array([precision - a, precision * mean - b])


def _cavity(mean: Array, variance: Array, site: Array) -> tuple[Array, Array]:
    """Return a and b of a normal marginal without its own site. Where nothing else bears on u, a is only rounding."""
    a = np.maximum(1 / variance - site[0], _ROUNDING / variance)
    return a, mean / variance - site[1]


def _label_sites(found: LabelForces, fields: Array, variances: Array | float, widest: float) -> Array:
    mean, variance = fields + variances * found.g, variances * np.maximum(1 - variances * found.curvature, 0)
    return _site(1 / variances, fields / variances, mean, variance, widest)


def _step(problem: IndexProblem, design: Array, sites: _Sites, widest: float) -> tuple[IndexPosterior, _Sites]:
    """Return what these sites give, and the sites that follow from it."""
    precision = design.T @ (sites.labels[0][:, None] * design) + np.diag(sites.prior[0])
    root = solve_triangular(cholesky(precision, lower=True), np.eye(len(precision)), lower=True)  # Σ = rootᵀ root
    centre, whitened = root.T @ (root @ (sites.labels[1] @ design + sites.prior[1])), design @ root.T

    of_fields = np.maximum(np.einsum("ni,ni->n", whitened, whitened), EXACT**2 * problem.rho)  # a row may be all 0
    a, b = _cavity(design @ centre, of_fields, sites.labels)
    fields, field_variances = b / a, np.maximum(1 / a, EXACT * problem.rho)
    found = problem.labels.forces(fields, field_variances)

    of_entries = np.einsum("ki,ki->i", root, root)
    a, b = _cavity(centre, of_entries, sites.prior)
    mean, variance, _ = problem.prior.posterior(a, b)
    length = Length(problem.prior, a, b, mean, variance, label_pull(fields, field_variances, found))
    missed = length.missed(np.sum((root @ mean) ** 2)) if length.is_unseen else 0.0  # the sites claim to see it
    state = IndexPosterior(mean, variance + missed, fields, field_variances)
    prior_sites = sites.prior  # a normal prior is its own site
    if not problem.prior.is_normal:
        prior_sites = _site(a, b, mean, np.maximum(variance, _FASTEST * of_entries), 1.0)
    return state, _Sites(_label_sites(found, fields, field_variances, widest), prior_sites)


def _spectral_start(problem: IndexProblem, design: Array) -> tuple[Array, float]:
    """Return fields and their variance from the spectral method, on inputs whitened as far as n/d allows."""
    labels, (count, size) = problem.labels, design.shape
    gram = design.T @ design
    weighted = design.T @ (preprocessed(labels.zeta_2(problem.rho))[:, None] * design)
    metric = gram + np.trace(gram) / count * np.eye(size)
    fields = design @ eigh(weighted, metric, subset_by_index=[size - 1] * 2)[1][:, 0]
    fields *= math.sqrt(FIRST_OVERLAP * problem.rho / np.mean(fields**2))
    variance = (1 - FIRST_OVERLAP) * problem.rho
    if belief := recalibrated(labels, fields, variance, labels.forces(fields, variance), problem.rho):
        fields, variance = belief.stretch * fields, belief.variance
    return fields, variance


def _is_settled(state: IndexPosterior, last: IndexPosterior, m2: float) -> bool:
    variance = state.variance.mean()
    has_stopped = np.mean((state.mean - last.mean) ** 2) < max(_SETTLED * variance, EXACT * m2)
    return bool(has_stopped and abs(variance - last.variance.mean()) < max(_SHRUNK * variance, EXACT * m2))


def _iterate(
    problem: IndexProblem, design: Array, sites: _Sites, state: IndexPosterior, share: float, widest: float, steps: int
) -> IndexPosterior:
    """Take at most so many steps. Stop early if sites of negative precision outweigh the rest."""
    for step in range(1, steps + 1):
        last = state
        if not np.isfinite(sites.labels).all():
            break
        try:
            state, new = _step(problem, design, sites, widest)
        except LinAlgError:
            break
        if step > 1 and _is_settled(state, last, problem.prior.m2):
            return state._replace(steps=step, converged=True)
        sites = _Sites(*(old + share * (site - old) for old, site in zip(sites, new, strict=True)))
    return state._replace(steps=step)


def propagate(problem: IndexProblem, needs_spectral_start: bool, most_steps: int) -> IndexPosterior:
    """Iterate from the prior, or from the spectral estimate where the prior is a fixed point."""
    prior, (count, size) = problem.prior, problem.inputs.shape
    design, spread = problem.inputs.astype(float) / math.sqrt(size), prior.m2 - prior.m1**2
    prior_sites = np.repeat([[1 / spread], [prior.m1 / spread]], size, axis=1)

    def run_from(start: IndexPosterior) -> IndexPosterior:
        found = problem.labels.forces(start.fields, start.field_variance)
        sites = _Sites(_label_sites(found, start.fields, start.field_variance, 1.0), prior_sites)
        best, steps = start, 0
        for share, widest in _ATTEMPTS:
            state = _iterate(problem, design, sites, start, share, widest, min(most_steps - steps, _MOST_STEPS))
            best, steps = max(state, best, key=partial(merit, problem)), steps + state.steps
            if state.converged:
                return state._replace(steps=steps)
            if steps >= most_steps:
                break
        return best._replace(steps=steps)

    with np.errstate(all="ignore"):
        start, _ = _step(problem, design, _Sites(np.zeros((2, count)), prior_sites), 1.0)
        if needs_spectral_start:
            fields, variance = _spectral_start(problem, design)
            start = start._replace(fields=fields, field_variance=variance)
        return with_mirror_image(problem, run_from(start), run_from)
