"""Small operations on sums and products."""

from functools import lru_cache

import sympy as sp

MAX_TERMS = 600  # of a polynomial; past this the expression is left as it is


@lru_cache(maxsize=8192)
def size(expression: sp.Basic) -> float:
    """Return how long the expression is to read."""
    if expression.is_Rational:
        return 1 + (expression.q > 1) * 0.5 if expression != -1 else 0.3
    cost = 2.5 if isinstance(expression, sp.Function) else 1 if expression.is_Atom or expression.is_Add else 0.3
    if isinstance(expression, sp.exp) and expression.has(sp.asinh, sp.acosh, sp.atanh):
        cost += 10  # it is algebraic in disguise
    if isinstance(expression, sp.gamma) and expression.free_symbols:
        cost += 8  # a ratio of two gives way to a rational function, even a longer one
    return cost + sum(map(size, expression.args))


@lru_cache(maxsize=4096)
def multiply_out(e: sp.Expr) -> sp.Expr:
    """Multiply out sums and products, without looking inside functions."""
    if e.is_Add:
        return sp.Add(*map(multiply_out, e.args))
    if e.is_Mul or (e.is_Pow and e.exp.is_Integer and 0 < e.exp <= 8):
        terms = [sp.S.One]
        for factor in e.args if e.is_Mul else [e.base] * int(e.exp):
            terms = list(
                sp.Add.make_args(sp.Add(*(a * b for a in terms for b in sp.Add.make_args(multiply_out(factor)))))
            )
            if len(terms) > MAX_TERMS:
                return e
        return sp.Add(*terms)
    return e


def merge_exponentials(product: sp.Expr) -> sp.Expr:
    """Write the exponentials of a product as one."""
    factors = sp.Mul.make_args(product)
    exponents = [factor.as_base_exp()[1] for factor in factors if factor.as_base_exp()[0] is sp.E]
    if len(exponents) < 2:
        return product
    total = sp.Add(*exponents)
    total = min(total, sp.factor(total), key=size) if len(total.args) == 3 and total.is_polynomial() else total
    return sp.Mul(sp.exp(total), *(factor for factor in factors if factor.as_base_exp()[0] is not sp.E))
