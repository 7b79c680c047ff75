"""The constants and functions that the evaluator knows, by the name of their class in sympy.

`PLAIN` holds those that keep the digits of their arguments, such as Abs. `SENSITIVE` holds those that can lose some:
they take the `Evaluation` first, and record the loss in it. For example log(1 + 1e-20) is 1e-20, so it has lost 66
bits of its argument.

Most come from mpmath, through the table in `language.functions`. A version here is also there to stay quick: a
quadrature asks for exp(-y²) at y = 10**1000, where mpmath would work for minutes.
"""

import operator
from collections.abc import Callable
from functools import partial

import sympy as sp

from symlr.language.functions import PRIMITIVES
from symlr.precise.context import Real, magnitude, mp
from symlr.precise.rounding import MAX_EXTRA, NOISY_BITS, Evaluation, cancelled

_ERFC_ASYMPTOTIC = 200  # bits of x past which the first term of erfc's asymptotic series is all that is kept
_WORD = 64  # bits of x past which mpmath's exp(x) is slow
_FAR = 10**6  # an argument at which a function of exponential growth or decay shows which of the two it has


def real_part(value: Real) -> Real:
    """Return a result that is real within rounding as a real number, and nan for a complex one."""
    if not isinstance(value, mp.mpc):
        return value
    return value.real if abs(value.imag) <= mp.eps * abs(value.real) else mp.nan


def exp(run: Evaluation, value: Real) -> Real:
    """Return exp(value), which loses as many bits as `value` has before the point."""
    size = magnitude(value)
    if size > MAX_EXTRA:  # no digit of the result could be had, and a ratio of two such must come out as nan
        return mp.inf if value > 0 else mp.zero
    run.lose(size)
    if size > _WORD:
        # exp(x) = 2**n exp(x - n log 2). mpmath would raise e to a whole power, with a multiplication for each bit.
        with mp.extraprec(int(size)):
            doublings = int(value / mp.ln2)
            value -= doublings * mp.ln2
        return mp.ldexp(mp.exp(value), doublings)
    return mp.exp(value)


def erfc(value: Real) -> Real:
    """Return erfc(value); very far out this is exp(-x²)/(x√π) on the right, and 2 on the left."""
    if magnitude(value) < _ERFC_ASYMPTOTIC:
        return mp.erfc(value)
    if value < 0:
        return mp.mpf(2)
    return exp(Evaluation(), -(value**2)) / (value * mp.sqrt(mp.pi))


def _log(run: Evaluation, value: Real) -> Real:
    """Return log(value). A small result comes from an argument near 1, whose leading bits it has lost."""
    if value < 0:
        return mp.nan
    result = mp.log(value)
    run.lose(-magnitude(result) if result else mp.prec)
    return result


def log1p(run: Evaluation, value: Real) -> Real:
    """Return log(1 + value), which loses nothing at a small value, and cancels only next to -1."""
    if value > -0.5:
        return mp.log1p(value)
    return real_part(mp.log(cancelled(1 + value, 1, run)))


def _periodic(name: str, run: Evaluation, value: Real) -> Real:
    """Evaluate sin, tan or their like. Whole periods use up the argument's bits, and so does a zero or a pole."""
    if magnitude(value) > 2 * MAX_EXTRA:
        return mp.nan
    result = getattr(mp, name)(value)
    if magnitude(value) > 0:
        lost = magnitude(value) + abs(magnitude(result))
        run.lose(min(lost, mp.prec))
        is_noise = -magnitude(result) > mp.prec - NOISY_BITS  # as sin(π) is, with π rounded
        if is_noise and name in ("sin", "cos"):
            return mp.zero
    return result


def _growing(name: str, run: Evaluation, *arguments: Real) -> Real:
    """Evaluate a function that grows or decays exponentially, such as cosh or besseli. It loses bits as exp does."""
    *orders, value = arguments
    function = getattr(mp, name)
    if magnitude(value) > MAX_EXTRA:
        far = real_part(function(*orders, mp.sign(value) * _FAR))
        return mp.zero if abs(far) < 1 else far * mp.inf
    run.lose(magnitude(value))
    return real_part(function(*arguments))


def _level(name: str, run: Evaluation, value: Real) -> Real:
    """Evaluate a function that levels off, such as tanh, taking its limit where the argument is huge."""
    if magnitude(value) > MAX_EXTRA:
        value *= mp.inf
    return getattr(mp, name)(value)


def _at_one(name: str, run: Evaluation, value: Real) -> Real:
    """Evaluate a function that is singular at ±1, such as asin. The argument's distance from there is what counts."""
    distance = cancelled(1 - abs(value), 1, run)
    if not distance:
        value = mp.sign(value)  # rounding must not carry it past the singularity
    return real_part(getattr(mp, name)(value))


def _lambert(run: Evaluation, value: Real, branch: Real = 0) -> Real:
    """Return Lambert's W. Its two real branches meet at W(-1/e) = -1, and move like a square root next to it."""
    distance = cancelled(mp.e * value + 1, 1, run)
    run.lose(min(-2 * magnitude(distance), mp.prec))
    if distance < 0:
        return mp.nan
    if not distance:
        return -mp.one
    return real_part(mp.lambertw(value, int(branch)))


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
    "exp": exp,
    "log": _log,
    "LambertW": _lambert,
    "floor": _floor,
    "ceiling": lambda run, value: -_floor(run, -value),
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
    "erfc": erfc,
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
