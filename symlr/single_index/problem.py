"""What the two solvers take and give, and the choice between θ̂ and a rival."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from symlr.priors.scalar import ScalarPrior
from symlr.protocols import Array
from symlr.single_index.observed import ObservedLabels

EXACT = 1e-10  # a V/m₂ that counts as exact recovery; at zero, g would be infinite
FIRST_OVERLAP = 0.1  # the q/m₂ that a spectral start claims, and from which an estimate has a sign to speak of
_LEAST_DOUBT = 1e-3  # the share of its variance left to each field when two estimates are compared
_RIVAL = 30  # -θ̂ is worth a run of its own if its log-likelihood falls no further short of that of θ̂


class IndexProblem(NamedTuple):
    """The data, the prior, and the variance of the fields that the labels suggest."""

    inputs: Array
    labels: ObservedLabels
    prior: ScalarPrior
    rho: float
    is_standard: bool  # whether the inputs are taken to be independent, with mean 0 and variance 1


class IndexPosterior(NamedTuple):
    """The posterior of each entry of θ, and the law N(ω, V) of each field without its own sample."""

    mean: Array
    variance: Array
    fields: Array
    field_variance: Array | float
    steps: int = 0
    converged: bool = False


def merit(problem: IndexProblem, found: IndexPosterior) -> float:
    """Return the log-likelihood of the labels. Each ω leaves its own sample out, so this is a cross-validation."""
    logs = problem.labels.forces(found.fields, np.maximum(found.field_variance, _LEAST_DOUBT * problem.rho))
    return float(np.nan_to_num(logs.log_partition.sum(), nan=-np.inf))


def better(problem: IndexProblem, one: IndexPosterior, other: IndexPosterior) -> IndexPosterior:
    """Return the one that predicts the labels better. Its variance allows for the chance that the other is right."""
    lead = merit(problem, one) - merit(problem, other)
    best = other if lead < 0 else one
    if problem.labels.is_even or not math.isfinite(lead):  # under an even teacher, errors are counted up to the sign
        return best
    return best._replace(variance=best.variance + expit(-abs(lead)) * (one.mean - other.mean) ** 2)


def with_mirror_image(
    problem: IndexProblem, found: IndexPosterior, run_from: Callable[[IndexPosterior], IndexPosterior]
) -> IndexPosterior:
    """Run again from -θ̂ if it is a rival, as it is under a teacher that is all but even."""
    mirrored = found._replace(mean=-found.mean, fields=-found.fields)
    are_equivalent = problem.labels.is_even and problem.prior.is_even
    if are_equivalent or np.mean(found.mean**2) < FIRST_OVERLAP * problem.prior.m2:
        return found
    if merit(problem, mirrored) < merit(problem, found) - _RIVAL:
        return found
    return better(problem, found, run_from(mirrored))
