"""The law of the top value of a matrix of pure noise.

An n × m matrix whose entries have variance 1/n has its top singular value, or eigenvalue if it is symmetric, at

    1 + √(m/n) + width · s,    with s drawn from Tracy and Widom's law F₁.
"""

import numpy as np
from scipy.special import airy

from symlr.numerics.quadrature import unit_rule

_FREDHOLM_NODES = 24  # the rule converges exponentially: these give eight digits


def tracy_widom_tail(s: float) -> float:
    """Return 1 - F₁(s), where F₁(s) = det(1 - K) on (s, ∞) with the kernel K(x, y) = Ai((x + y)/2)/2.

    >>> round(tracy_widom_tail(0.9793), 4)
    0.05
    """
    if not -8 < s < 100:  # the tail is within rounding of 1 or of 0
        return 1.0 if s < 0 else 0.0
    nodes, weights = unit_rule(_FREDHOLM_NODES)
    length = (max(s, 0) ** 1.5 + 45) ** (2 / 3) - s  # past s + length, Ai has fallen by a further e^-30
    x, root = s + length * nodes, np.sqrt(length * weights)
    kernel = root[:, None] * airy((x[:, None] + x) / 2)[0] * root / 2
    return float(-np.expm1(np.log1p(-np.minimum(np.linalg.eigvalsh(kernel), 1 - 1e-16)).sum()))


def edge_width(n: int, m: int, symmetric: bool) -> float:
    """Return the scale on which the top value of pure noise follows the Tracy-Widom law: n^(-2/3) if symmetric."""
    return float((n**-0.5 + m**-0.5) ** (1 / 3) / (2 * n**0.5) * (2 ** (2 / 3) if symmetric else 1))
