"""How `doubles` takes an inner integral apart, so that its quadrature keeps its digits and is done once.

The score of tanh(Z + w) + V is a ratio of two integrals like ∫ z exp(-z²/2 - 4y + 4 tanh z) dz. Here

    exp(-4y)                    stands outside, so that what is left is the same for every y;
    exp(-z²/2 + 4 tanh z)       is the weight, which both integrals share, and which shows where their mass is;
    z                           is a polynomial, and one pass over the weight serves all of those.
"""

from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from symlr.stable.expansion import multiply_out

Limits = tuple[sp.Expr, sp.Expr, sp.Expr]  # a variable and its two ends
_MAX_DEGREE = 2  # a higher power could diverge unseen, far out where the weight alone underflows


class Part(NamedTuple):
    """``outside`` times the integral or the sum of ``weight * polynomial``."""

    outside: sp.Expr
    weight: sp.Expr
    polynomial: sp.Expr
    limits: Limits
    is_sum: bool

    def shares_its_weight_with(self, other: "Part") -> bool:
        """Whether one quadrature can give both."""
        return (self.weight, self.limits, self.is_sum) == (other.weight, other.limits, other.is_sum)


@lru_cache(maxsize=1024)
def parts_within(e: sp.Basic) -> tuple[Part, ...]:
    """Return the parts of each outermost integral and sum in e. An integral has one for each singular end."""
    if isinstance(e, sp.Sum):
        return (_part(e.function, tuple(e.limits[0]), is_sum=True),)
    if isinstance(e, sp.Integral):
        return tuple(_part(f, limits, is_sum=False) for f, limits in _from_singular_ends(e))
    if isinstance(e, sp.Lambda):
        return ()
    return tuple(part for argument in e.args for part in parts_within(argument))


def _part(f: sp.Expr, limits: Limits, is_sum: bool) -> Part:
    """Sort the factors of an integrand."""
    x, degree = limits[0], 0.0
    outside, weight, polynomial = [], [], []
    for factor in sp.Mul.make_args(f):
        # Left inside, a factor such as exp(-exp(-y)) would drown the differences between the logarithms there.
        if x not in factor.free_symbols:
            outside.append(factor)
        elif isinstance(factor, sp.exp):
            constant, varying = factor.args[0].as_independent(x, as_Add=True)
            outside.append(sp.exp(constant))
            weight.append(sp.exp(varying))
        elif degree + _degree(factor, x) <= _MAX_DEGREE:
            degree += _degree(factor, x)
            polynomial.append(factor)
        else:
            weight.append(factor)
    return Part(sp.Mul(*outside), sp.Mul(*weight), sp.Mul(*polynomial), limits, is_sum)


def _degree(factor: sp.Expr, x: sp.Symbol) -> float:
    """Return the degree of a polynomial in x as it is written, and infinity for anything else."""
    if factor == x or x not in factor.free_symbols:
        return int(factor == x)
    if factor.is_Add:
        return max(_degree(term, x) for term in factor.args)
    if factor.is_Mul:
        return sum(_degree(part, x) for part in factor.args)
    if factor.is_Pow and factor.exp.is_Integer and factor.exp > 0:
        return _degree(factor.base, x) * int(factor.exp)
    return float("inf")


def is_singular_at(f: sp.Expr, x: sp.Symbol, end: sp.Expr) -> bool:
    """Whether f holds a root, a pole or a logarithm of something that is zero at this end."""
    if end.is_finite is False:
        return False
    return any(multiply_out(base.xreplace({x: end})) == 0 for base in _singular_bases(f, x))


def _singular_bases(f: sp.Expr, x: sp.Symbol) -> set[sp.Expr]:
    """Return the functions of x whose roots, reciprocals or logarithms are in f."""
    bases = {power.base for power in f.atoms(sp.Pow) if not (power.exp.is_Integer and power.exp > 0)}
    bases |= {log.args[0] for log in f.atoms(sp.log)}
    return {base for base in bases if base.has(x)}


def _from_singular_ends(e: sp.Integral) -> list[tuple[sp.Expr, Limits]]:
    """Return the integral in parts, with the variable measured from each singular end that is not zero.

    Otherwise ``1/sqrt(y - x)`` would lose half its digits to the rounding of x next to y.
    """
    f, (x, lo, hi) = e.function, e.limits[0]
    if not any(end != 0 and is_singular_at(f, x, end) for end in (lo, hi)):
        return [(f, (x, lo, hi))]
    finite_ends = [(end, inward) for end, inward in ((lo, 1), (hi, -1)) if end.is_finite is not False]
    length = (hi - lo) / 2 if len(finite_ends) == 2 else sp.oo
    parts = []
    for end, inward in finite_ends:
        moved = {x: end + inward * x}
        # Multiplied out, y - (y - x) becomes x before any rounding.
        moved |= {base: multiply_out(base.xreplace(moved)) for base in _singular_bases(f, x) if base.is_Add}
        parts.append((f.xreplace(moved), (x, sp.S.Zero, length)))
    return parts
