"""Posteriors of the index u that have a closed form, under the prior u ~ N(ω, V).

The partition function is Z(y, ω, V) = E p(y | ω + √V G), for a standard normal G. Every `Posterior` in this package is
that of G = (u − ω)/√V. So g = ∂ log Z/∂ω is its mean over √V, and ∂g/∂ω is its variance less 1, over V.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import log_ndtr

from symlr.priors.tilts import mix
from symlr.protocols import Array, Posterior
from symlr.teachers.protocols import Segment

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
LOWEST = -1e300  # stands for log 0, so that differences stay finite
_FARTHEST = 1e4  # deviations from the mean, at which an end of a segment counts as infinitely far


def in_blocks(
    posterior: Callable[[Array, Array, Array], Posterior],
    which: Array,
    centres: Array,
    variance: Array | float,
    size: int,
) -> Posterior:
    """Return ``posterior(which, centres, variances)``, worked out for `size` labels at a time."""
    variances = np.broadcast_to(variance, centres.shape)
    blocks = [slice(start, start + size) for start in range(0, len(which), size)]
    parts = [posterior(which[block], centres[block], variances[block]) for block in blocks]
    return Posterior(*map(np.concatenate, zip(*parts, strict=True)))


def linear_posterior(residual: Array, slope: Array | float, noise: Array | float, variance: Array | float) -> Posterior:
    """Return the posterior where y = slope·u plus normal noise of variance `noise`. `residual` is y − slope·ω."""
    total = noise + slope**2 * variance  # the variance of y
    log_partition = -(residual**2) / (2 * total) - np.log(total) / 2 - LOG_ROOT_TWO_PI
    return Posterior(residual * (slope * np.sqrt(variance) / total), np.asarray(noise / total), log_partition)


def segment_posterior(segments: Sequence[Segment], labels: Array, centres: Array, variance: Array | float) -> Posterior:
    """Return the posterior under a teacher such as abs(w) + z/2: a mixture of truncated normal laws."""
    parts = [_on_segment(segment, labels, centres, variance) for segment in segments]
    return mix(Posterior(*map(np.array, zip(*parts, strict=True))))


def _on_segment(segment: Segment, labels: Array, centres: Array, variance: Array | float) -> Posterior:
    """Return the linear teacher's posterior, truncated to the segment.

    A standard normal variable that is truncated to (a, b), of mass M, has the mean s = (φ(a) − φ(b))/M and the variance
    1 + (aφ(a) − bφ(b))/M − s².
    """
    lo, hi, slope, intercept, noise = segment
    whole = linear_posterior(labels - intercept - slope * centres, slope, noise, variance)
    deviation = np.sqrt(whole.variance)

    def standardised(end: float) -> Array:
        return np.clip(((end - centres) / np.sqrt(variance) - whole.mean) / deviation, -_FARTHEST, _FARTHEST)

    a, b = standardised(lo), standardised(hi)
    if math.isinf(lo):
        log_mass = log_ndtr(b)
    elif math.isinf(hi):
        log_mass = log_ndtr(-a)
    else:  # in the nearer tail, where the difference keeps its digits
        upper, lower = log_ndtr(np.minimum(b, -a)), log_ndtr(np.minimum(a, -b))
        log_mass = upper + np.log(np.maximum(-np.expm1(lower - upper), 1e-300))

    def density_over_mass(end: float, x: Array) -> Array | float:
        if math.isinf(end):
            return 0.0
        return np.exp(np.clip(-x * x / 2 - LOG_ROOT_TWO_PI - log_mass, -200, 10))

    at_a, at_b = density_over_mass(lo, a), density_over_mass(hi, b)
    shift = at_a - at_b
    shrinkage = np.clip(1 + a * at_a - b * at_b - shift**2, 0, 1)
    return Posterior(whole.mean + deviation * shift, whole.variance * shrinkage, whole.log_partition + log_mass)
