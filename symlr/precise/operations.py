"""The constants and functions that the evaluator knows, by the name of their class in sympy.

`PLAIN` holds those that keep the digits of their arguments, such as Abs. `SENSITIVE` holds those that can lose some:
they take the `Evaluation` first, and record the loss in it. For example log(1 + 1e-20) is 1e-20, so it has lost 66
bits of its argument.

Most come from mpmath, through the table in `language.functions`. The common ones, which `IN_ANY_ARITHMETIC` lists, take
their numbers and functions from the evaluation's `arithmetic`.
"""

import operator
from collections.abc import Callable
from functools import partial
from math import factorial, inf

import sympy as sp

from symlr.language.functions import PRIMITIVES
from symlr.precise.arithmetic import MAX_EXTRA, MPMATH, Number
from symlr.precise.context import Real, mp
from symlr.precise.rounding import NOISY_BITS, Evaluation, cancelled

_BESSEL_SERIES = 100  # the x below which the power series of I_n(x) is short
_LAMBERT_STEPS = 12  # each gives four times the digits, so that six give thousands
_FAR = 10**6  # an argument at which a function of exponential growth or decay shows which of the two it has


def real_part(value: Real) -> Real:
    """Return a result that is real within rounding as a real number, and nan for a complex one."""
    if not isinstance(value, mp.mpc):
        return value
    return value.real if abs(value.imag) <= mp.eps * abs(value.real) else mp.nan


def _function(name: str, run: Evaluation) -> Callable[..., Number]:
    """Return the function of this name in the evaluation's arithmetic. Only mpmath is asked for a rare one."""
    if name == "besseli":
        return _besseli
    return run.arithmetic.functions.get(name) or getattr(mp, name)


def _besseli(order: Real, x: Real) -> Real:
    """Return I_n(x), which is (x/2)ⁿ ₀F₁(n + 1; x²/4)/n!. At a whole order that spares mpmath a search for poles."""
    if order not in (0, 1, 2) or abs(x) > _BESSEL_SERIES:
        return mp.besseli(order, x)
    n, half = int(order), x / 2
    return half**n * mp.hyp0f1(n + 1, half * half) / factorial(n)


def _exp(run: Evaluation, value: Number) -> Number:
    """Return exp(value), which loses as many bits as `value` has before the point."""
    size = run.arithmetic.magnitude(value)
    if size <= MAX_EXTRA:  # past this the result is zero or infinity, at any precision
        run.lose(size)
    return run.arithmetic.functions["exp"](value)


def _log(run: Evaluation, value: Number) -> Number:
    """Return log(value). A small result comes from an argument near 1, whose leading bits it has lost."""
    if value < 0:
        return run.arithmetic.convert(mp.nan)
    result = _function("log", run)(value)
    run.lose(-run.arithmetic.magnitude(result) if result else run.bits)
    return result


def log1p(run: Evaluation, value: Number) -> Number:
    """Return log(1 + value), which loses nothing at a small value, and cancels only next to -1."""
    if value > -0.5:
        return _function("log1p", run)(value)
    return real_part(_function("log", run)(cancelled(1 + value, 1, run)))


def _periodic(name: str, run: Evaluation, value: Number) -> Number:
    """Evaluate sin, tan or their like. Whole periods use up the argument's bits, and so does a zero or a pole."""
    size = run.arithmetic.magnitude(value)
    if size > 2 * MAX_EXTRA:
        return run.arithmetic.convert(mp.nan)
    result = _function(name, run)(value)
    if size > 0:
        smallness = -run.arithmetic.magnitude(result)
        run.lose(min(size + abs(smallness), run.bits))
        is_noise = smallness > run.bits - NOISY_BITS  # as sin(π) is, with π rounded
        if is_noise and name in ("sin", "cos"):
            return run.arithmetic.whole(0)
    return result


def _growing(name: str, run: Evaluation, *arguments: Number) -> Number:
    """Evaluate a function that grows or decays exponentially, such as cosh or besseli. It loses bits as exp does."""
    *orders, value = arguments
    size = run.arithmetic.magnitude(value)
    if size > MAX_EXTRA:
        far = real_part(getattr(mp, name)(*orders, mp.mpf(_FAR if value > 0 else -_FAR)))
        return run.arithmetic.convert(mp.zero if abs(far) < 1 else far * mp.inf)
    run.lose(size)
    return real_part(_function(name, run)(*arguments))


def _level(name: str, run: Evaluation, value: Number) -> Number:
    """Evaluate a function that levels off, such as tanh, taking its limit where the argument is huge."""
    if run.arithmetic.magnitude(value) > MAX_EXTRA:
        value *= run.arithmetic.convert(mp.inf)
    return _function(name, run)(value)


def _as_it_is(name: str, run: Evaluation, value: Number) -> Number:
    """Evaluate a function whose loss is not counted."""
    return run.arithmetic.functions[name](value)


def _at_one(name: str, run: Evaluation, value: Real) -> Real:
    """Evaluate a function that is singular at ±1, such as asin. The argument's distance from there is what counts."""
    distance = cancelled(1 - abs(value), 1, run)
    if not distance:
        value = mp.sign(value)  # rounding must not carry it past the singularity
    return real_part(getattr(mp, name)(value))


def _lambert(run: Evaluation, value: Number, branch: Number = 0) -> Number:
    """Return Lambert's W. Its two real branches meet at W(-1/e) = -1, and move like a square root next to it."""
    arithmetic = run.arithmetic
    distance = cancelled(arithmetic.convert(+mp.e) * value + 1, 1, run)
    run.lose(min(-2 * arithmetic.magnitude(distance), run.bits))
    if distance < 0:
        return arithmetic.convert(mp.nan)
    if not distance:
        return arithmetic.whole(-1)
    is_ordinary = arithmetic.magnitude(value) > -inf and (branch == 0 or (branch == -1 and value < 0))
    if is_ordinary:
        return _solve_for_lambert(run, value, distance, is_lower=branch == -1)
    return arithmetic.convert(real_part(mp.lambertw(arithmetic.revert(value), int(branch))))


def _solve_for_lambert(run: Evaluation, x: Number, distance: Number, is_lower: bool) -> Number:
    """Solve w exp(w) = x, where `distance` is ex + 1. mpmath's own routine would be most of a quadrature's cost.

    The first guesses are those of Corless et al., *On the Lambert W function*. The iteration is that of Fritsch, Shafer
    and Crowley, *Solution of the transcendental equation w exp(w) = x*, which is of order four.
    """
    size, log = run.arithmetic.magnitude, _function("log", run)
    if distance < 0.5:
        p = _function("sqrt", run)(2 * distance) * (-1 if is_lower else 1)
        w = -1 + p - p**2 / 3 + 11 * p**3 / 72
    elif is_lower or x > 3:
        w = log(abs(x)) - log(abs(log(abs(x))))
    else:
        w = _function("log1p", run)(x)
    nearness = max(-size(distance), 0)  # in bits, to where the branches meet: the error of a step grows with it
    for _ in range(_LAMBERT_STEPS):
        residual, rise = log(x / w) - w, 1 + w
        q = 2 * rise * (rise + 2 * residual / 3)
        change = residual / rise * (q - residual) / (q - 2 * residual)
        w += w * change
        if 4 * size(change) + 2 * nearness < -run.bits:
            break
    return w


def _floor(run: Evaluation, value: Real) -> Real:
    """Return the floor. A value within rounding of a whole number counts as that number, as 3*(1/3) should."""
    nearest = mp.nint(value)
    if abs(value - nearest) <= 2**NOISY_BITS * mp.eps * abs(value):
        return nearest
    return mp.floor(value)


def _heaviside(value: Real, at_zero: Real) -> Real:
    if not value:
        return at_zero
    return mp.one if value > 0 else mp.zero


# Each is a function, since the value depends on the precision. What is not a real number is nan.
CONSTANTS: dict[sp.Basic, Callable[[], Real]] = {
    sp.pi: lambda: +mp.pi,
    sp.E: lambda: +mp.e,
    sp.EulerGamma: lambda: +mp.euler,
    sp.Catalan: lambda: +mp.catalan,
    sp.oo: lambda: mp.inf,
    -sp.oo: lambda: -mp.inf,
    sp.nan: lambda: mp.nan,
    sp.zoo: lambda: mp.nan,
    sp.I: lambda: mp.nan,
    sp.true: lambda: True,
    sp.false: lambda: False,
}
# By the `care` that a function's row in `language.functions` asks for.
_WITH_CARE: dict[str, Callable[..., Real]] = {
    "periodic": _periodic,
    "growing": _growing,
    "level": _level,
    "at one": _at_one,
}
SENSITIVE: dict[str, Callable[..., Real]] = {
    "exp": _exp,
    "log": _log,
    "LambertW": _lambert,
    "floor": _floor,
    "ceiling": lambda run, value: -_floor(run, -value),
    **{name: partial(_as_it_is, name) for name in ("atan", "asinh", "erf", "erfc", "gamma", "factorial")},
    **{name: partial(_WITH_CARE[row.care], row.mpmath) for name, row in PRIMITIVES.items() if row.care},
}
PLAIN: dict[str, Callable[..., Real]] = {
    **{name: getattr(mp, row.mpmath) for name, row in PRIMITIVES.items() if row.mpmath and not row.care},
    "Abs": abs,
    "Max": max,
    "Min": min,
    "Mod": operator.mod,
    "Heaviside": _heaviside,
    "DiracDelta": lambda *arguments: mp.zero,  # formulas are evaluated away from their kinks
    "erfcinv": lambda value: mp.erfinv(1 - value),
    "uppergamma": lambda a, start: mp.gammainc(a, start),
    "lowergamma": lambda a, stop: mp.gammainc(a, 0, stop),
    "polygamma": lambda order, value: mp.psi(int(order), value),
    "re": lambda value: value,
    "im": lambda value: mp.zero,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "And": lambda *conditions: all(conditions),
    "Or": lambda *conditions: any(conditions),
    "Not": operator.not_,
    "ITE": lambda condition, then, otherwise: then if condition else otherwise,
}
# Those that work on every kind of number: the arithmetics' own functions, and what needs only Python's operators.
IN_ANY_ARITHMETIC = {
    *MPMATH.functions,
    *("LambertW", "Abs", "Max", "Min", "And", "Or", "Not", "ITE"),
    *("StrictLessThan", "LessThan", "StrictGreaterThan", "GreaterThan"),
}
