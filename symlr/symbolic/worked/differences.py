"""Derivatives by finite differences: the second route against which the steps are checked, with no algebra in it.

A polynomial is laid through the values at x = h, 2h, ..., and its coefficients are read off. The point 0 itself is not
used, so the function may be 0/0 there, or have a kink. With n + 3 values, the n-th derivative has an error of the order
of h³, and each order cancels the digits of h, which a higher precision supplies.

>>> [round(float(d), 12) for d in derivatives(lambda x: mp.exp(2 * x), 3, mp.mpf("1e-6"))]
[1.0, 2.0, 4.0, 8.0]
"""

from collections.abc import Callable
from functools import cache
from math import factorial

import sympy as sp

from symlr.precise.context import Real, mp

_SPARE_NODES = 3  # beyond the order: the power of the step in the error
_DIGITS = 20  # that are left after the cancellation


def derivatives(f: Callable[[Real], Real], order: int, step: Real) -> list[Real]:
    """Return f and its derivatives up to `order` at 0, from the right."""
    count = order + _SPARE_NODES
    lost_per_order = max(0, int(-mp.log10(step))) + 1
    with mp.workdps(_DIGITS + order * lost_per_order):
        values = [f(node * step) for node in range(1, count + 1)]
        rows = _weights(count)[: order + 1]
        return [mp.fdot([mp.mpf(c.p) / c.q for c in row], values) / step**n for n, row in enumerate(rows)]


@cache
def _weights(count: int) -> list[list[sp.Rational]]:
    """Return, for each order, the weights of the values at 1, ..., `count` in that derivative at 0."""
    nodes = sp.Matrix(count, count, lambda i, j: sp.Rational((i + 1) ** j, factorial(j)))
    return nodes.inv().tolist()
