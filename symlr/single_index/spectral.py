"""The best spectral method: the top eigenvector of Σ T(y) x xᵀ/d, with T = ζ₂/(1 + ζ₂).

It correlates with θ above α = 1/E[ζ₂²] (Mondelli and Montanari). Its squared cosine with θ is 1/(1 + β), where

    E[ζ₂²/(1 + (1 + ζ₂)/β)] = 1/α        (Luo, Alghamdi and Lu)
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator

from symlr.matrices.lanczos import top
from symlr.numerics.roots import rising_zeros
from symlr.protocols import Array
from symlr.single_index.smoothed import SmoothedTeacher
from symlr.spiked.theory.branches import is_past

_LEAST_WEIGHT = -30.0  # T falls without end as ζ₂ → -1. A lower clip slows Lanczos, and gains under 0.002 in overlap.
_TOLERANCE = 1e-3  # of the eigenvector's residual
_WIDEST = 60.0  # of log β


def spectral_overlap(teacher: SmoothedTeacher, ratios: Array) -> Array:
    """Return the squared cosine at each α = n/d."""
    zeta = np.maximum(teacher.zetas[2], -1)
    powers, overlaps = teacher.probabilities * zeta**2, np.zeros(len(ratios))
    is_above = is_past(ratios * teacher.powers[2], 1.0)
    goals = -np.log(ratios[is_above])

    def excess(log_beta: Array, which: Array) -> tuple[Array, Array]:
        shares = 1 / (1 + np.outer(np.exp(-log_beta), 1 + zeta))
        total = shares @ powers
        return np.log(total) - goals[which], (shares * (1 - shares)) @ powers / total

    ends = np.full(len(goals), _WIDEST)
    overlaps[is_above] = 1 / (1 + np.exp(rising_zeros(excess, -ends, ends, 0 * ends)))
    return overlaps


def preprocessed(zeta: Array) -> Array:
    """Return T for each value of ζ₂."""
    return 1 - 1 / np.maximum(1 + zeta, 1 / (1 - _LEAST_WEIGHT))


def top_direction(inputs: Array, weights: Array, rng: np.random.Generator) -> Array:
    """Return the top unit eigenvector of Σ T x xᵀ/d."""
    size, weights = inputs.shape[1], (weights / inputs.shape[1]).astype(inputs.dtype)

    def times(block: Array) -> Array:
        return (inputs.T @ (weights * (inputs @ block.ravel())))[:, None]

    matrix = LinearOperator((size, size), times, matmat=times, dtype=inputs.dtype)
    return top(matrix, 1, True, _TOLERANCE, rng).vectors[0][:, 0]
