"""General formulas as an author writes them, and in plain sympy.

No integral that holds an arbitrary function has a closed form, so all that can be done for it is to write it well. For
``abs(z + w)`` under an even density the engine leaves ∫ 2p (p''/2p)² over z > 0, which becomes ¼ ∫ p''²/p on the line.
"""

from collections.abc import Mapping
from itertools import permutations

import sympy as sp
from sympy.core.function import UndefinedFunction

from symlr.language.arbitrary import Applied
from symlr.language.symbols import x
from symlr.symbolic.algebra.implicit import Integral, Sum, replace_free
from symlr.symbolic.algebra.tidy import factored, reduced, size, tidy
from symlr.symbolic.user_symbols import KEPT_AS_WRITTEN


def simplified(mean: sp.Expr) -> sp.Expr:
    """Return an expectation with its integrals joined and tidied, and with a factor that all terms share in front."""
    if isinstance(mean, sp.Piecewise) or not mean.has(Applied):
        return mean
    integrands: dict[tuple[type, sp.Tuple], sp.Expr] = {}  # by the kind, a sum or an integral, and the limits
    constants = []
    for term in _terms(mean):
        operators = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.Integral | sp.Sum)]
        if len(operators) != 1 or len(operators[0].limits) != 1:
            constants.append(term)
            continue
        (operator,) = operators
        key = (Sum if isinstance(operator, sp.Sum) else Integral), operator.limits[0]
        integrands[key] = integrands.get(key, 0) + term / operator * operator.function
    parts = _joined({key: _shortest(f) for key, f in integrands.items()})
    total = sp.Add(_shortest(sp.Add(*constants)), *(_written(kind, f, limits) for (kind, limits), f in parts.items()))
    return min(total, sp.factor_terms(total), key=size) if total.is_Add else total


def _terms(e: sp.Expr) -> list[sp.Expr]:
    """Return the terms of an expression, with each bracket that holds an integral or a sum opened."""
    if e.is_Add:
        return [term for argument in e.args for term in _terms(argument)]
    for factor in e.args if e.is_Mul else ():
        if factor.is_Add and factor.has(sp.Integral, sp.Sum):
            return [term * e / factor for term in _terms(factor)]
    return [e]


def _shortest(f: sp.Expr) -> sp.Expr:
    """Return the shortest of a few forms. One of them keeps the terms apart, as the atoms of a quantiser are."""
    return min(factored(f), tidy(f), sp.Add(*map(tidy, sp.Add.make_args(f))), f, key=size)


def _joined(parts: dict[tuple[type, sp.Tuple], sp.Expr]) -> dict[tuple[type, sp.Tuple], sp.Expr]:
    """Join neighbouring integrals that have one integrand."""
    for first, second in permutations(parts, 2):
        (kind, (variable, lo, middle)), (other, (_, start, hi)) = first, second
        if kind is other is Integral and middle == start and parts[first] == parts[second]:
            rest = {key: f for key, f in parts.items() if key not in (first, second)}
            whole = Integral, sp.Tuple(variable, lo, hi)
            return _joined(rest | {whole: rest.get(whole, 0) + parts[first]})
    return parts


def _written(kind: type, f: sp.Expr, limits: sp.Tuple) -> sp.Expr:
    """Return one sum or integral with its constant in front. An even integrand is taken over the whole line."""
    variable, lo, hi = limits
    is_half_line = kind is Integral and (lo, hi) in ((0, sp.oo), (-sp.oo, 0))
    points = {call.point for call in f.atoms(Applied) if call.point.has(variable)}
    is_folded = any(replace_free(point, {variable: -variable}) in points for point in points)  # as p(z) + p(-z) is
    if is_half_line and not is_folded and reduced(replace_free(f, {variable: -variable}) - f) == 0:
        f, lo, hi = f / 2, -sp.oo, sp.oo
    constant, rest = f.as_independent(variable, as_Add=False)
    return constant * kind(rest, (variable, lo, hi)) if f != 0 else f


def in_plain_sympy(expression: sp.Expr, own: Mapping[str, UndefinedFunction]) -> sp.Expr:
    """Write each node with `sympy.Function`, `Derivative`, `Subs` and `Integral`. `own` are the user's functions.

    >>> from symlr.language.arbitrary import ArbitraryFunction
    >>> p = ArbitraryFunction("p", is_density=True)
    >>> in_plain_sympy(p(sp.S.One, order=1) / (1 - p(sp.S.One, order=-1)), {})
    Subs(Derivative(p(x), x), x, 1)/Integral(p(x), (x, 1, oo))
    """
    if not expression.has(Applied):
        return expression
    bound = sp.Symbol(x.name)  # no channel holds x

    def mass(node: Applied, lo: sp.Expr, hi: sp.Expr) -> sp.Expr:
        return Integral(rebuilt(node.function(bound)), (bound, rebuilt(lo), rebuilt(hi)))

    def call(node: Applied) -> sp.Expr:
        if node.order < 0:
            return mass(node, -sp.oo, node.point)
        f, point = own.get(node.function.name, sp.Function(node.function.name)), rebuilt(node.point)
        if node.order == 0:
            return f(point)
        if point.is_Symbol:
            return sp.Derivative(f(point), (point, node.order))
        return sp.Subs(sp.Derivative(f(bound), (bound, node.order)), bound, point)

    def rebuilt(e: sp.Basic) -> sp.Basic:
        if not e.has(Applied):
            return e
        if isinstance(e, Applied):
            return call(e)
        if e.is_Add and (found := _as_probability(e)):
            weight, node, lo, hi, rest = found
            return rebuilt(rest) + weight * mass(node, lo, hi)
        options = {"evaluate": False} if isinstance(e, KEPT_AS_WRITTEN) else {}
        return e.func(*map(rebuilt, e.args), **options)

    return rebuilt(expression)


def _as_probability(total: sp.Add) -> tuple[sp.Expr, Applied, sp.Expr, sp.Expr, sp.Expr] | None:
    """Find c F(b) - c F(a) or c - c F(a) in a sum. Return c, one of the nodes, a, b, and the other terms."""
    weights = total.as_coefficients_dict()
    nodes = [term for term in sp.ordered(weights) if isinstance(term, Applied) and term.order < 0]
    for upper, lower in permutations(nodes, 2):
        weight, length = weights[upper], upper.point - lower.point
        is_in_order = length.is_positive or (not length.is_negative and weight > 0)
        if upper.function == lower.function and weight == -weights[lower] and is_in_order:
            return weight, upper, lower.point, upper.point, total - weight * (upper - lower)
    for lower in nodes:
        weight = -weights[lower]
        if weights.get(sp.S.One) == weight:
            return weight, lower, lower.point, sp.oo, total - weight * (1 - lower)
    return None
