"""Fixed rules of quadrature on panels, in float64.

A panel is an interval on which the integrand is close to a polynomial. Gauss's rule with n nodes gives

    ∫ f(x) dx ≈ Σ_i weight_i f(node_i),

exactly if f is a polynomial of degree 2n − 1. `symlr.numerics.panels` chooses the panels.

>>> nodes, weights = panel_nodes(np.array([0.0, 1.0]), np.array([1.0, np.pi]))
>>> round(float((weights * np.sin(nodes)).sum()), 12)
2.0
"""

from functools import cache

import numpy as np

from symlr.protocols import Array

NODES = 10  # in a panel, unless the caller chooses: ten digits of a normal density across 3.5 standard deviations


@cache
def unit_rule(order: int, closed: bool = False) -> tuple[Array, Array]:
    """Return `order` nodes on [0, 1] and their weights: Gauss's, or if `closed` Lobatto's, which include both ends."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    if closed:
        legendre = np.polynomial.Legendre.basis(order - 1)
        nodes = np.array([-1, *legendre.deriv().roots().real, 1])  # from numpy 2.5 on, real roots have a complex type
        weights = 2 / (order * (order - 1) * legendre(nodes) ** 2)
    return (nodes + 1) / 2, weights / 2


def panel_nodes(lo: Array, hi: Array, order: int = NODES) -> tuple[Array, Array]:
    """Return Gauss's nodes and weights on each panel from `lo` to `hi`, along a new last axis."""
    nodes, weights = unit_rule(order)
    width = (hi - lo)[..., None]
    return lo[..., None] + width * nodes, width * weights
