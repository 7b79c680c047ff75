"""Holding GAMP's beliefs against the labels.

GAMP believes that each field is normal, with the mean ω and the variance V. That is exact as d → ∞ at a fixed
α = n/d. But ‖θ‖²/d misses m₂ by about 1/√d, and each step multiplies such a miss by α. So with many samples the
*direction* of θ̂ is right, while its length and V can be far off. Each ω leaves its own sample out, so the labels can
settle those two numbers, by their likelihood Π Z(y, ω, V).
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from symlr.protocols import Array
from symlr.single_index.observed import LabelForces, ObservedLabels

_WIDEST = math.log(1000)  # by which log(‖θ‖²/d) is sought on each side of log m₂
_ODDS = 4.0 ** np.arange(-3, 15)  # the values of q/V that are tried
_WIDENINGS = 2.0 ** np.arange(1, 41)  # the factors on V that are tried
_HOPELESS = 20.0  # a fall of the log-likelihood below its best, after which a search stops
_DECISIVE = 5.0  # the gain in log-likelihood for which GAMP's own belief is given up


class FieldBelief(NamedTuple):
    """That each field is normal, with the mean `stretch`·ω and this variance; and the labels' log-likelihood then."""

    log_likelihood: float
    stretch: float
    variance: float


def field_variance(labels: ObservedLabels, expected: float, shape: float) -> float:
    """Return the likeliest variance of the fields, given the labels and a gamma prior of this mean and shape."""
    zeros = np.zeros(labels.count)

    def cost(log_ratio: float) -> float:
        log_prior = shape * (log_ratio - math.exp(log_ratio))
        return -float(labels.forces(zeros, expected * math.exp(log_ratio)).log_partition.sum()) - log_prior

    return expected * math.exp(minimize_scalar(cost, bounds=(-_WIDEST, _WIDEST), options={"xatol": 1e-4}).x)


def _likeliest(labels: ObservedLabels, fields: Array, candidates: Iterable[tuple[float, Array | float]]) -> FieldBelief:
    """Try each stretch with its variance in turn, until the likelihood has clearly passed its peak."""
    best = FieldBelief(-math.inf, 1.0, math.nan)
    for stretch, variance in candidates:
        log_likelihood = float(labels.forces(stretch * fields, variance).log_partition.sum())
        if log_likelihood > best.log_likelihood:
            best = FieldBelief(log_likelihood, stretch, float(np.mean(variance)))
        elif log_likelihood < best.log_likelihood - _HOPELESS:
            break
    return best


def widened(labels: ObservedLabels, fields: Array, variance: Array | float, widest: float) -> FieldBelief:
    """Return the likeliest belief in these fields with a greater variance: twice, and on until it is `widest`."""
    factors = _WIDENINGS[: max(np.sum(_WIDENINGS * np.mean(variance) <= widest), 1)]
    return _likeliest(labels, fields, ((1.0, factor * variance) for factor in factors))


def recalibrated(
    labels: ObservedLabels, fields: Array, variance: float, found: LabelForces, rho: float
) -> FieldBelief | None:
    """Return a belief that predicts the labels decisively better than GAMP's, under which they gave the forces `found`.

    It has a greater V, or else it splits the fields' variance `rho` anew into q = mean ω² and V, with either sign of ω.
    """
    beliefs = [widened(labels, fields, variance, rho)]
    if known := float(np.mean(fields**2)):
        variances = rho / (1 + _ODDS)
        stretches = np.sqrt((rho - variances) / known)
        for sign in (1,) if labels.is_even else (1, -1):
            beliefs.append(_likeliest(labels, fields, zip(sign * stretches, variances, strict=True)))
    best = max(beliefs)
    return None if best.log_likelihood <= found.log_partition.sum() + _DECISIVE else best
