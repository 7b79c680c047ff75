"""Small operations on sums and products."""

from collections.abc import Iterable
from functools import lru_cache

import sympy as sp

READABLE = 150  # the `size` of about three lines of a page. Up to it, a formula is left in the plainest notation.
_MAX_TO_FACTOR = 40  # the `size` of an exponent. sympy would expand a longer one, nested roots and all.


@lru_cache(maxsize=8192)
def size(expression: sp.Basic) -> float:
    """Return how long the expression is to read."""
    if expression.is_Rational:
        return 1 + (expression.q > 1) * 0.5 if expression != -1 else 0.3
    if isinstance(expression, sp.Function):
        cost = 2.5
    elif expression.is_Atom or expression.is_Add:
        cost = 1
    else:  # a product or a power, which adds little ink of its own
        cost = 0.3
    if isinstance(expression, sp.exp) and expression.has(sp.asinh, sp.acosh, sp.atanh):
        cost += 10  # it is algebraic in disguise
    if isinstance(expression, sp.gamma) and expression.free_symbols:
        cost += 8  # a ratio of two gives way to a rational function, even a longer one
    return cost + sum(map(size, expression.args))


def like_terms(terms: Iterable[sp.Expr], x: sp.Symbol) -> dict[sp.Expr, sp.Expr]:
    """Return each different function of x among the terms, with the sum of its coefficients.

    >>> a, x = sp.symbols("a x")
    >>> like_terms([a * x, 2 * x, a], x)
    {x: a + 2, 1: a}
    """
    coefficients: dict[sp.Expr, sp.Expr] = {}
    for term in terms:
        constant, function = term.as_independent(x, as_Add=False)
        coefficients[function] = coefficients.get(function, 0) + constant
    return coefficients


@lru_cache(maxsize=4096)
def merge_exponentials(product: sp.Expr) -> sp.Expr:
    """Write the exponentials of a product as one, and likewise the powers of any one number."""
    bases = [power.base for power in sp.Mul.make_args(product) if power.is_Pow and power.base.is_Rational]
    if len(set(bases)) < len(bases):
        product = sp.powsimp(product, combine="exp")
    factors = sp.Mul.make_args(product)
    exponents = [factor.as_base_exp()[1] for factor in factors if factor.as_base_exp()[0] is sp.E]
    if len(exponents) < 2:
        return product
    total = sp.Add(*exponents)
    if len(total.args) == 3 and size(total) <= _MAX_TO_FACTOR and total.is_polynomial():  # perhaps a square
        total = min(total, sp.factor(total), key=size)
    return sp.Mul(sp.exp(total), *(factor for factor in factors if factor.as_base_exp()[0] is not sp.E))
