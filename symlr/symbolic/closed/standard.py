"""Take a location and a scale out of an integral that stays: write it in the standard variable u = (y − μ)/σ.

The variable belongs to the law, whatever is averaged. It is the one in which the density holds the fewest parameters,
and after that the limits. So a skew normal law keeps only its shape under the integral sign.

>>> y, mu, s = sp.Symbol("y", real=True), sp.Symbol("mu", real=True), sp.Symbol("s", positive=True)
>>> density = 1 / (2 * s * sp.cosh((y - mu) / s) ** 2)
>>> variable = standard_variable(density, y, -sp.oo, sp.oo)
>>> variable.location, variable.scale, variable.scale * variable.rewritten(density)
(mu, s, 1/(2*cosh(_u)**2))
"""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import parameters_of
from symlr.precise.nodes import BOUND
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.algebra.polish import common_factor_out
from symlr.symbolic.algebra.terms import READABLE
from symlr.symbolic.algebra.tidy import factored, multiply_out, reduced, size
from symlr.symbolic.maps.linear import linear_parts

_MAX_LOCATIONS = 3  # that are tried, each with every scale


class StandardVariable(NamedTuple):
    """The variable u, which is written `BOUND`, with x = location + scale · u. The scale is positive."""

    x: sp.Symbol
    location: sp.Expr
    scale: sp.Expr

    def at(self, end: sp.Expr) -> sp.Expr:
        """Return the value of u at a value of x."""
        return end if end.is_infinite else factored((end - self.location) / self.scale)

    def rewritten(self, e: sp.Expr) -> sp.Expr:
        """Return a function of x as one of u, with the constants moved outwards as far as they go."""
        if not e.has(self.x):
            return e
        if not e.is_Pow and e.is_polynomial(self.x):
            moved = e.xreplace({self.x: self.location + self.scale * BOUND})
            return min(factored(moved), multiply_out(moved), moved, key=size)
        e = e.func(*map(self.rewritten, e.args))
        if e.is_Pow:
            return sp.expand_power_base(e, deep=False)
        if isinstance(e, sp.log):
            return sp.expand_log(e, deep=False)
        if isinstance(e, sp.exp):
            return _split_exponential(e.args[0])
        return common_factor_out(min(e, multiply_out(e), key=size)) if e.is_Add else e


def _split_exponential(exponent: sp.Expr) -> sp.Expr:
    """Return the exponential as a constant times the rest. Only a square is kept whole: other terms may yet cancel."""
    if not exponent.as_independent(BOUND, as_Add=False)[1].is_Pow:
        exponent = multiply_out(exponent)
    return sp.Mul(*map(sp.exp, exponent.as_independent(BOUND, as_Add=True)))


@lru_cache(maxsize=256)
def standard_variable(density: sp.Expr, x: sp.Symbol, lo: sp.Expr, hi: sp.Expr) -> StandardVariable | None:
    """Return the standard variable of a density between `lo` and `hi`, or None if x itself is as good as any."""
    density = density.as_independent(x, as_Add=False)[1]
    if not parameters_of(density) or size(density) > READABLE or not is_closed(sp.Tuple(density, lo, hi)):
        return None
    forms = list(dict.fromkeys(linear_parts(density, x)))
    locations = [sp.S.Zero, *(end for end in (lo, hi) if not end.is_infinite), *(reduced(-b / a) for a, b in forms)]
    scales = [sp.S.One, *(1 / a for a, _ in forms)]
    for parameter in parameters_of(density):  # a scale, a rate or a variance
        scales += [parameter, 1 / parameter, sp.sqrt(parameter)]
    locations = [sp.S.Zero, *[e for e in dict.fromkeys(locations) if parameters_of(e)][:_MAX_LOCATIONS]]
    scales = [sp.S.One, *(e for e in dict.fromkeys(scales) if parameters_of(e) and e.is_positive)]

    def cost(variable: StandardVariable) -> tuple[int, int, bool, int]:
        """Count the parameters in the density and in the limits. If those tie, a scale may still spare mentions."""
        inside = variable.rewritten(density).as_independent(BOUND, as_Add=False)[1]
        parameters = parameters_of(inside)
        in_limits = parameters_of(variable.at(lo), variable.at(hi))
        return len(parameters), len(in_limits), variable.location != 0, sum(map(inside.count, parameters))

    candidates = [StandardVariable(x, *pair) for pair in product(locations, scales)]
    best = min(candidates, key=cost)
    return None if best == candidates[0] else best
