"""The functions that the evaluator knows, each reporting how many bits its result has lost.

Most are mpmath's, by the names in `language.functions`. The others need a version of their own, and have it here.
"""

import operator
from collections.abc import Callable, Hashable
from functools import partial

import sympy as sp

from symlr.language.functions import PRIMITIVES
from symlr.precise.context import Real, magnitude, mp

GUARD = 40  # bits carried beyond the working precision
MAX_EXTRA = 1500  # bits added at most; what still cancels then is taken as zero
_NOISY_BITS = 8  # the last bits of a result, which its own rounding may have spoilt
_HARMLESS_BITS = 4  # a cancellation of no more than this is not added to other losses
_ERFC_ASYMPTOTIC = 200  # bits of x past which the first term of erfc's asymptotic series is all that is kept
_WORD = 64  # bits of x past which mpmath's exp(x) is slow
_FAR = 10**6  # an argument at which a function of exponential growth or decay shows which of the two it has


class Evaluation(dict[Hashable, Real]):
    """The values of one evaluation by node, and the most bits that any value lost."""

    lost = 0.0
    _at_one_node = 0.0

    def lose(self, bits: float) -> None:
        """Record that one node lost this many bits."""
        if bits > self._at_one_node:
            self._at_one_node, self.lost = bits, max(bits, self.lost)

    def cancel(self, bits: float) -> None:
        """Record a cancellation. It adds to what its terms had lost, as in 1/(exp(x) - 1) - 1/x."""
        if bits > _HARMLESS_BITS:
            self.lost = max(self.lost, bits + self._at_one_node)
        self.lose(bits)


def cancelled(total: Real, largest: float, run: Evaluation, floor: int = 0) -> Real:
    """Record the bits by which `total` falls short of its largest term; rounding noise becomes zero."""
    if largest == -float("inf") or not mp.isfinite(total):
        return total
    lost = largest - magnitude(total) if total else mp.prec
    # The terms have errors of their own, so the noise is more than the last bit or two.
    is_noise = lost >= mp.prec - _NOISY_BITS - mp.prec // 16
    run.cancel(mp.prec if is_noise else lost - floor)
    return mp.zero if is_noise else total


def real_part(value: Real) -> Real:
    """Return a real result as it is, and nan for a complex one."""
    if isinstance(value, mp.mpc):
        return value.real if abs(value.imag) <= mp.eps * abs(value.real) else mp.nan
    return value


def _erfc(value: Real) -> Real:
    if magnitude(value) < _ERFC_ASYMPTOTIC:
        return mp.erfc(value)
    return mp.mpf(2) if value < 0 else _exp(Evaluation(), -(value**2)) / (value * mp.sqrt(mp.pi))


def _exp(run: Evaluation, value: Real) -> Real:
    size = magnitude(value)
    if size > MAX_EXTRA:  # no digit of the result could be had, and a ratio of two such must come out as nan
        return mp.inf if value > 0 else mp.zero
    run.lose(size)
    if size > _WORD:  # mpmath would raise e to a whole power, with a multiplication for each bit
        with mp.extraprec(int(size)):
            doublings = int(value / mp.ln2)
            value -= doublings * mp.ln2
        return mp.ldexp(mp.exp(value), doublings)
    return mp.exp(value)


def _log(run: Evaluation, value: Real) -> Real:
    if value < 0:
        return mp.nan
    result = mp.log(value)
    run.lose(-magnitude(result) if result else mp.prec)
    return result


def log1p(value: Real, run: Evaluation) -> Real:
    """Return log(1 + value)."""
    if value > -0.5:
        return mp.log1p(value)
    return real_part(mp.log(cancelled(1 + value, 1, run)))


def _periodic(name: str, run: Evaluation, value: Real) -> Real:
    if magnitude(value) > 2 * MAX_EXTRA:
        return mp.nan
    result = getattr(mp, name)(value)
    if magnitude(value) > 0:
        lost = magnitude(value) + abs(magnitude(result))
        run.lose(min(lost, mp.prec))
        if name in ("sin", "cos") and -magnitude(result) > mp.prec - _NOISY_BITS:
            return mp.zero
    return result


def _growing(name: str, run: Evaluation, *arguments: Real) -> Real:
    """Evaluate a function that grows or decays exponentially, and so loses as many bits as its argument has."""
    *orders, value = arguments
    if magnitude(value) > MAX_EXTRA:
        far = real_part(getattr(mp, name)(*orders, mp.sign(value) * _FAR))
        return mp.zero if abs(far) < 1 else far * mp.inf
    run.lose(magnitude(value))
    return real_part(getattr(mp, name)(*arguments))


def _level(name: str, run: Evaluation, value: Real) -> Real:
    return getattr(mp, name)(value * mp.inf if magnitude(value) > MAX_EXTRA else value)


def _at_one(name: str, run: Evaluation, value: Real) -> Real:
    """Evaluate a function that is singular at ±1, where its argument's distance from there is what counts."""
    gap = cancelled(1 - abs(value), 1, run)
    return real_part(getattr(mp, name)(value if gap else mp.sign(value)))


def _lambert(run: Evaluation, value: Real, branch: Real = 0) -> Real:
    gap = cancelled(mp.e * value + 1, 1, run)
    run.lose(min(-2 * magnitude(gap), mp.prec))
    if gap <= 0:
        return -mp.one if not gap else mp.nan
    return real_part(mp.lambertw(value, int(branch)))


def _floor(run: Evaluation, value: Real) -> Real:
    nearest = mp.nint(value)
    return nearest if abs(value - nearest) <= 2**_NOISY_BITS * mp.eps * abs(value) else mp.floor(value)


def equal(a: Real, b: Real, bits: int) -> bool:
    """Whether two numbers agree to the rounding of this many bits, with a byte to spare."""
    return bool(a == b or abs(a - b) <= mp.ldexp(abs(b), _NOISY_BITS + 1 - bits))


def _split_erf(value: Real) -> tuple[int, Real]:
    return (0, mp.erf(value)) if abs(value) < 1 else (1, -_erfc(value)) if value > 0 else (-1, _erfc(-value))


def _split_erfc(value: Real) -> tuple[int, Real]:
    level, rest = _split_erf(value)
    return 1 - level, -rest


def _split_tanh(value: Real) -> tuple[int, Real]:
    if abs(value) < 1:
        return 0, mp.tanh(value)
    sign = 1 if value > 0 else -1
    return sign, -2 * sign / (1 + _exp(Evaluation(), 2 * abs(value)))


def _split_square(split: Callable[[Real], tuple[int, Real]], value: Real) -> tuple[int, Real]:
    level, rest = split(value)
    return level**2, rest * (2 * level + rest)


def levels_off(term: sp.Expr) -> tuple[Callable[[Real], tuple[int, Real]], sp.Expr] | None:
    """If the term levels off at an integer, return its argument after a function that gives that level and the rest."""
    if term.is_Pow and term.exp == 2 and type(term.base) in _SATURATING:
        return partial(_split_square, _SATURATING[type(term.base)]), term.base.args[0]
    return (_SATURATING[type(term)], term.args[0]) if type(term) in _SATURATING else None


_SATURATING = {sp.erf: _split_erf, sp.erfc: _split_erfc, sp.tanh: _split_tanh}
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
_WITH_CARE: dict[str, Callable[..., Real]] = {
    "periodic": _periodic,
    "growing": _growing,
    "level": _level,
    "at one": _at_one,
}
# By the name of the class in sympy. These take the evaluation first, to record what they lose.
SENSITIVE: dict[str, Callable[..., Real]] = {
    "exp": _exp,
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
    "Heaviside": lambda value, at_zero: mp.one if value > 0 else at_zero if not value else mp.zero,
    "DiracDelta": lambda *arguments: mp.zero,
    "erfc": _erfc,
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
