"""Multiplying out at a bounded cost. sympy's `expand` also works inside functions, and has no bound."""

from functools import lru_cache

import sympy as sp

MAX_TERMS = 600  # of a polynomial; past this the expression is left as it is
_MAX_POWER = 8  # a higher power of a sum is left as it is, since it is shorter and cancels less


@lru_cache(maxsize=4096)
def multiply_out(e: sp.Expr) -> sp.Expr:
    """Multiply out sums and products, without looking inside functions.

    >>> y = sp.Symbol("y")
    >>> multiply_out((y + 1) * sp.exp((y - 1) ** 2))
    y*exp((y - 1)**2) + exp((y - 1)**2)
    """
    if e.is_Add:
        return sp.Add(*map(multiply_out, e.args))
    if e.is_Mul:
        factors = e.args
    elif e.is_Pow and e.exp.is_Integer and 0 < e.exp <= _MAX_POWER:
        factors = [e.base] * int(e.exp)
    else:
        return e
    product = sp.S.One
    for factor in factors:
        left, right = sp.Add.make_args(product), sp.Add.make_args(multiply_out(factor))
        product = sp.Add(*(a * b for a in left for b in right))
        if len(sp.Add.make_args(product)) > MAX_TERMS:
            return e
    return product
