"""Invert a smooth function on an interval where it is monotone.

The equation h(u) = y is solved as by hand, one layer at a time from the outside. A layer such as a square or a sine has
several inverses, and sympy's ``solve`` loses some of them. Here the interval is known, so one point of it picks the
right inverse at each layer.

>>> u, y = sp.symbols("u y", real=True)
>>> inverse(sp.exp((u - 1) ** 2), u, y, -sp.oo, sp.S.One, Probe())
1 - sqrt(log(y))

If a layer has no inverse in closed form, as u + sin(u) has none, the result is a `Preimage`: an exact object that
stands for the one root in the interval, and can be evaluated to any precision.
"""

from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from symlr.precise.context import Real, between, mp
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.implicit import Preimage, replace_free
from symlr.symbolic.algebra.tidy import factored, multiply_out, reduced, size
from symlr.symbolic.maps.layers import INNER, layers
from symlr.symbolic.probe import Probe

_TARGET = sp.Dummy("target", real=True)  # the value of the whole function h
_LEVEL = sp.Dummy("level", real=True)  # the value of what is left of it
_SHARES = (0.4142135623, 0.13, 0.88)  # of the interval: the first point picks the branch, and all check the result
_WORTH_UNDOING = 4  # by how much an implicit root may grow longer for having a simpler equation
_INVERSE_OF = {
    sp.exp: sp.log, sp.log: sp.exp, sp.sinh: sp.asinh, sp.asinh: sp.sinh, sp.tanh: sp.atanh, sp.atanh: sp.tanh,
    sp.acosh: sp.cosh, sp.asin: sp.sin, sp.acos: sp.cos, sp.atan: sp.tan, sp.erf: sp.erfinv, sp.erfc: sp.erfcinv,
}  # fmt: skip
_RECIPROCAL = {sp.sec: sp.cos, sp.csc: sp.sin, sp.cot: sp.tan, sp.sech: sp.cosh, sp.csch: sp.sinh, sp.coth: sp.tanh}


class _Equation(NamedTuple):
    """``left = right``, where only the left holds the unknown. It is solved when that is the unknown alone."""

    left: sp.Expr
    right: sp.Expr


def inverse(h: sp.Expr, u: sp.Symbol, value: sp.Expr, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> sp.Expr:
    """Return the u between `lo` and `hi` with h(u) = `value`: a formula, or a root of the layers that are left."""
    start, stop = probe.value(lo), probe.value(hi)
    left, right = _solved_and_checked(h, u, [between(start, stop, share) for share in _SHARES], probe)
    if left == u:
        return replace_free(right, {_TARGET: value})
    if size(left) + size(right) > size(h) + size(_TARGET) + _WORTH_UNDOING:
        left, right = h, _TARGET
    return Preimage.of(left, u, replace_free(right, {_TARGET: value}), lo, hi)


def explicit_inverse(h: sp.Expr, u: sp.Symbol, value: sp.Expr, points: list[Real], probe: Probe) -> sp.Expr | None:
    """Return a formula for the branch of the inverse through `points`, at `value`; None if there is no formula."""
    left, right = _solved_and_checked(h, u, points, probe)
    return replace_free(right, {_TARGET: value}) if left == u else None


def _solved_and_checked(h: sp.Expr, u: sp.Symbol, points: list[Real], probe: Probe) -> _Equation:
    """Solve ``h = _TARGET`` as far as formulas go. If the result fails at any of the points, solve nothing.

    The inverses are chosen at the first point alone. The others guard against a formula that leaves the branch within
    the interval.
    """
    unsolved = _Equation(h, _TARGET)
    solved = _undo(unsolved, u, points[0], probe)
    is_linear = not differentiate(h, u).has(u)
    if solved == unsolved or is_linear:
        return solved
    forward = probe.function([h, differentiate(h, u), solved.left], u)
    backward = probe.function([solved.right], _TARGET)
    with mp.workdps(2 * mp.dps):
        for i, point in enumerate(points):
            target, slope, left = forward(point)
            if i > 0 and abs(slope) < 1e20 * mp.eps * abs(target):
                continue  # h has saturated, as erf soon does, so its value no longer tells the point
            (right,) = backward(target)
            if not abs(right - left) <= 1e-15 * (1 + abs(left)):
                return unsolved
    return solved


def _undo(equation: _Equation, u: sp.Symbol, point: Real, probe: Probe) -> _Equation:
    """Undo one layer after another, on the branch through u = `point`, until u is alone or a layer resists."""
    while equation.left != u:
        simpler = _undo_layer(equation, u, point, probe)
        if simpler is None:
            break
        equation = simpler
    return equation


def _undo_layer(equation: _Equation, u: sp.Symbol, point: Real, probe: Probe) -> _Equation | None:
    """Move the outermost operation of the left side to the right, or return None.

    exp(u**2) = y becomes u**2 = log(y), and at the next call u = sqrt(log(y)) or its negative, by the sign of `point`.
    """
    h, value = equation
    holders = [argument for argument in h.args if argument.has(u)]
    if len(holders) != 1:
        return _undo_repeated(equation, u, point, probe)
    (inner,) = holders
    others = [argument for argument in h.args if argument is not inner]
    if h.is_Add:
        return _Equation(inner, value - sp.Add(*others))
    if h.is_Mul:
        return _Equation(inner, value / sp.Mul(*others))
    near = probe.at(inner, u, point)
    if not mp.isfinite(near):
        return None
    if h.is_Pow:
        return _Equation(inner, _undo_power(h, inner, value, near))
    undone = _undo_function(h.func, value, near)
    return None if undone is None else _Equation(inner, undone)


def _undo_power(power: sp.Pow, inner: sp.Expr, value: sp.Expr, near: Real) -> sp.Expr:
    """Solve ``power = value`` for its base or its exponent, whichever is `inner`, on the branch through `near`."""
    if inner is power.exp:
        return sp.log(value) / sp.log(power.base)
    if power.exp == -1:
        return 1 / value
    if power.exp.is_odd:  # the real root: sympy's cube root of a negative number is complex
        return sp.sign(value) * sp.Abs(value) ** (1 / power.exp)
    sign = 1 if near > 0 else -1
    return sign * value ** (1 / power.exp)


def _undo_function(function: sp.FunctionClass, value: sp.Expr, near: Real) -> sp.Expr | None:
    """Solve ``function(x) = value`` on the branch through x = `near`; None for a function with no known inverse."""
    if function in _RECIPROCAL:
        function, value = _RECIPROCAL[function], 1 / value
    if function in _INVERSE_OF:
        return _INVERSE_OF[function](value)
    sign = 1 if near > 0 else -1
    if function is sp.Abs:
        return sign * value
    if function is sp.cosh:
        return sign * sp.acosh(value)
    half_turns = int(mp.nint(near / mp.pi))  # sin and tan are monotone within π/2 of each multiple of π
    if function is sp.sin:
        return half_turns * sp.pi + (-1) ** (half_turns % 2) * sp.asin(value)
    if function is sp.tan:
        return half_turns * sp.pi + sp.atan(value)
    if function is sp.cos:  # it is even about each multiple of 2π
        turns = int(mp.nint(near / (2 * mp.pi)))
        side = 1 if near > 2 * turns * mp.pi else -1
        return 2 * turns * sp.pi + side * sp.acos(value)
    return None


@lru_cache(maxsize=64)
def _outer_variable(u: sp.Symbol) -> sp.Dummy:
    """Return a symbol other than u. It is the same for every piece of a map, so that their algebra is done once."""
    return sp.Dummy(real=True)


def _undo_repeated(equation: _Equation, u: sp.Symbol, point: Real, probe: Probe) -> _Equation | None:
    """Undo a layer in which u occurs more than once."""
    h, value = equation
    # It may be an outer function of one repeated part: exp(u)/(1 + exp(u)) is x/(1 + x) of x = exp(u).
    for inner, outer in layers(h, u).items():
        is_proper = inner != h and differentiate(inner, u).has(u) and size(outer) < size(h)
        if is_proper:
            x = _outer_variable(u)
            solved = _undo(_Equation(outer.xreplace({INNER: x}), value), x, probe.at(inner, u, point), probe)
            if solved.left == x:
                return _Equation(inner, solved.right)
    # Or it is of a kind with known roots, of which the one that gives back the point is the branch.
    level = probe.at(h, u, point)
    best, least_error = None, 1e-10 * (1 + abs(point))
    for root in [*_rational_roots(h, u), *_lambert_roots(h, u)]:
        error = abs(probe.at(root, _LEVEL, level) - point)
        if error < least_error:
            best, least_error = root, error
    return None if best is None else _Equation(u, best.xreplace({_LEVEL: value}))


@lru_cache(maxsize=256)  # every piece of a map asks for the same
def _rational_roots(h: sp.Expr, u: sp.Symbol) -> list[sp.Expr]:
    """Solve ``h = _LEVEL`` if h is a ratio of quadratics."""
    if not h.is_rational_function(u):
        return []
    top, bottom = reduced(h).as_numer_denom()
    for power in (top * bottom).atoms(sp.Pow):
        if power.has(u) and power.exp.is_Integer and abs(power.exp) > 2:
            return []  # spare the expansion of a high power
    return quadratic_roots(top - _LEVEL * bottom, u)


def quadratic_roots(polynomial: sp.Expr, u: sp.Symbol) -> list[sp.Expr]:
    """Return the roots of a polynomial of degree 1 or 2, real or not, and none for any other degree."""
    match sp.Poly(polynomial, u).all_coeffs():
        case [b, c]:
            return [-c / b]
        case [a, b, c]:
            root = sp.sqrt(sp.factor_terms(multiply_out(b**2 - 4 * a * c)))
            return [(-b + sign * root) / (2 * a) for sign in (1, -1)]
    return []


@lru_cache(maxsize=256)
def _lambert_roots(h: sp.Expr, u: sp.Symbol) -> list[sp.Expr]:
    """Solve ``h = _LEVEL`` if h is c*u*exp(b*u): then u = W(b*level/c)/b, on either real branch of Lambert's W."""
    rate = reduced(differentiate(h, u) / h - 1 / u)  # b
    if rate.has(u) or rate == 0:
        return []
    scale = factored(h / (u * sp.exp(rate * u)))  # c
    if scale.has(u):
        return []
    argument = rate * _LEVEL / scale
    return [sp.LambertW(argument) / rate, sp.LambertW(argument, -1) / rate]
