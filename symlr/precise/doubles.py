"""Formulas with inner integrals, evaluated on arrays of doubles.

An integral over y of an integral over a noise takes a million evaluations, which is minutes in mpmath. Each value is
held here as a mantissa and a logarithm, so that a density keeps its digits however far down its tail.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, reduce
from importlib import import_module
from typing import NamedTuple, Protocol

import numpy as np
import sympy as sp
from sympy.logic.boolalg import BooleanAtom

from symlr.errors import UndecidedError
from symlr.language.arbitrary import Applied, with_generic_functions
from symlr.language.functions import PRIMITIVES
from symlr.numerics.batch import Integrals, integrate
from symlr.numerics.roots import inverse
from symlr.precise.context import DIGITS, Real, mp
from symlr.precise.nodes import MarginalNode, RootNode
from symlr.protocols import Array
from symlr.stable.expansion import multiply_out

RELIABLE_DIGITS = 11  # of an expectation that is found this way
# Between a rule and the rule of half its order. On a long panel in a tail, the finer one is little better.
_TOLERANCE = 1e-12
_FAILED = 1e-5  # an integral whose two rules still differ by this much has no value
_NOISE = 1e-12  # terms that cancel to this share of their size are taken to cancel exactly
_HINTS = np.arange(-4, 4.1, 0.5)  # the first panels about a peak, in its widths
_HINTS_FOR_WAVES = np.arange(-8, 8.1, 0.125)  # a wave gives the integrand a narrow peak in every period

Peaks = Sequence[tuple[Real, Real]]


class _DoubleScope(Protocol):
    @property
    def values(self) -> Mapping[sp.Symbol, sp.Expr]: ...

    @property
    def peaks(self) -> Peaks: ...


def in_doubles(expression: sp.Basic, digits: float) -> bool:
    """Whether the expression is evaluated here: it holds an integral over a noise, and few digits are asked for."""
    return digits <= DIGITS and expression.has(MarginalNode)


class NotInDoublesError(UndecidedError):
    """The formula holds something that numpy and scipy cannot evaluate on an array."""


class LogScaled(NamedTuple):
    """The numbers ``mantissa * exp(log)``."""

    mantissa: Array
    log: Array | float = 0.0

    @property
    def plain(self) -> Array:
        """The numbers themselves, which may overflow or underflow."""
        with np.errstate(all="ignore"):
            return self.mantissa * np.exp(self.log) if np.ndim(self.log) or self.log else self.mantissa

    @property
    def precise(self) -> Real:
        """A single such number, in mpmath."""
        return mp.mpf(float(self.mantissa)) * mp.exp(float(self.log)) if self.mantissa else mp.zero

    @property
    def log_modulus(self) -> Array:
        """The logarithms of their absolute values."""
        with np.errstate(all="ignore"):
            return np.log(np.abs(self.mantissa)) + self.log


class Doubles:
    """The values of expressions, given an array or a number for each symbol. What is undefined comes back as nan."""

    def __init__(self, values: Mapping[sp.Symbol, Array | float], peaks: Peaks = ()) -> None:
        """`peaks` are the centres and the widths of the places where the inner integrals may have their mass."""
        self._values, self._peaks = {symbol: np.asarray(v, float) for symbol, v in values.items()}, peaks
        self._known: dict[sp.Basic, LogScaled] = {symbol: LogScaled(v) for symbol, v in self._values.items()}

    @classmethod
    def within(cls, scope: _DoubleScope, values: Mapping[sp.Symbol, Array | float] | None = None) -> "Doubles":
        """Return the evaluator for a scope's parameters and peaks, and some further values."""
        # One parameter may be given in terms of others, as at the special value a = b.
        numbers = {symbol: float(value.xreplace(scope.values)) for symbol, value in scope.values.items()}
        return cls(numbers | dict(values or {}), scope.peaks)

    def __call__(self, expression: sp.Expr) -> LogScaled:
        """Return the expression's values."""
        with np.errstate(all="ignore"):
            return self._of(expression)

    def totals(
        self, weight: sp.Expr, functions: Sequence[sp.Expr], limits: Sequence[sp.Expr], discrete: bool, peaks: Peaks
    ) -> list[LogScaled]:
        """Return the integral or the sum of the weight times each function. `limits` are its variable and its ends."""
        variable, *ends = limits
        symbols = sorted(sp.Tuple(weight, *functions).free_symbols - {variable}, key=str)
        lo, hi, *outer = np.broadcast_arrays(*(self._of(e).plain for e in (*ends, *symbols)))
        shape, outer = lo.shape, [array.ravel() for array in outer]

        def log_weight(x: Array, which: Array) -> tuple[Array, Array]:
            inner = Doubles({variable: x} | {s: a[which] for s, a in zip(symbols, outer, strict=True)}, self._peaks)
            found = inner._of(weight)
            factors = np.broadcast_arrays(x, *(np.sign(found.mantissa) * inner._of(f).plain for f in functions))[1:]
            return found.log_modulus + np.zeros(len(x)), np.stack(factors, axis=1)

        has_waves = any(wave.has(variable) for wave in weight.atoms(sp.sin, sp.cos))
        places = {
            float(c) + float(s) * j
            for c, s in peaks or [(0.0, 1.0)]
            for j in (_HINTS_FOR_WAVES if has_waves else _HINTS)
        }
        with np.errstate(all="ignore"):
            found = integrate(
                log_weight,
                lambda factors, _: factors.T,
                lo.ravel(),
                hi.ravel(),
                _TOLERANCE,
                discrete=discrete,
                hints=[np.full(lo.size, place) for place in places],
                dispensable=10.0**-RELIABLE_DIGITS,  # as beside y = 0 in z*u, where the score's integrand cancels
            )
        return [LogScaled(row.reshape(shape), found.log_unit.reshape(shape)) for row in _trusted(found)]

    def _of(self, e: sp.Basic) -> LogScaled:
        if e not in self._known:
            self._known[e] = self._computed(e)
        return self._known[e]

    def _computed(self, e: sp.Basic) -> LogScaled:
        if e.is_Number or e.is_NumberSymbol or isinstance(e, BooleanAtom):
            return LogScaled(np.array(float(e) if isinstance(e, sp.Expr) else float(bool(e))))
        if e.is_Add:
            return self._sum(e)
        if e.is_Mul:
            return _product([self._of(factor) for factor in e.args])
        if e.is_Pow:
            return self._power(self._of(e.base), e.exp)
        if isinstance(e, sp.Integral | sp.Sum):
            return self._accumulated(e)
        if isinstance(e, sp.Piecewise):
            return self._cases(e)
        if isinstance(e, RootNode):
            return self._root(e)
        if isinstance(e, Applied):
            return self._of(with_generic_functions(e))
        name = type(e).__name__
        if name in _PLAIN:
            return LogScaled(_PLAIN[name](*(self._of(argument).plain for argument in e.args)))
        if name == "log":
            return LogScaled(np.log(self._of(e.args[0]).mantissa) + self._of(e.args[0]).log)
        if name in _IN_LOGS:
            return _IN_LOGS[name](*(self._of(argument).plain for argument in e.args))
        row = PRIMITIVES.get(name)
        if row and row.plainly:
            return self._of(_plainly(e))
        if row and row.array and row.counts[0] == row.counts[1]:
            return LogScaled(_array_function(row.array)(*(self._of(argument).plain for argument in e.args)))
        raise NotInDoublesError(f"symlr cannot integrate {name} over a noise.")

    def _cases(self, e: sp.Piecewise) -> LogScaled:
        holds = [self._of(case.cond).plain.astype(bool) for case in e.args]
        values = [self._of(case.expr) for case in e.args]
        return LogScaled(
            np.select(holds, [v.mantissa for v in values], np.nan), np.select(holds, [v.log for v in values])
        )

    def _root(self, e: RootNode) -> LogScaled:
        (u,), h = e.args[0].args
        others = sorted(h.free_symbols - {u}, key=str)
        target, lo, hi, *rest = np.broadcast_arrays(*(self._of(part).plain for part in (*e.args[1:], *others)))

        def with_slope(points: Array) -> list[Array]:
            there = Doubles(dict(zip((u, *others), (points, *rest), strict=True)))
            return [there._of(part).plain for part in (h, _slope(h, u))]

        return LogScaled(inverse(with_slope, target, lo, hi))

    def _power(self, base: LogScaled, exponent: sp.Expr) -> LogScaled:
        if exponent.is_Integer and abs(exponent) <= 2:
            return LogScaled(base.mantissa ** float(exponent), base.log * float(exponent))
        power = self._of(exponent).plain
        return LogScaled(np.sign(base.mantissa) ** power, np.where(power == 0, 0, power * base.log_modulus))

    def _sum(self, e: sp.Add) -> LogScaled:
        """Add. An erf is split into the ±1 that it tends to and a small rest, so that 1 + erf(-40) keeps its digits."""
        if e.has(sp.Integral, sp.Sum):
            return _total([self._of(term) for term in e.args], _NOISE)
        levels, rests = [], []
        for term in e.args:
            steps = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.erf | sp.erfc)]
            if len(steps) != 1:
                levels.append(self._of(term))
                continue
            factor = _product([self._of(f) for f in sp.Mul.make_args(term) if f is not steps[0]])
            x = self._of(steps[0].args[0]).plain
            level, rest = np.sign(x), _product([LogScaled(np.sign(x)), _erfc(np.abs(x))])
            level, sense = (level, -1) if isinstance(steps[0], sp.erf) else (1 - level, 1)
            levels.append(_product([factor, LogScaled(level)]))
            rests.append(_product([factor, rest, LogScaled(np.array(float(sense)))]))
        return _total([_total(levels, 4 * np.finfo(float).eps), *rests]) if rests else _total(levels)

    def _accumulated(self, e: sp.Integral | sp.Sum) -> LogScaled:
        is_sum = isinstance(e, sp.Sum)
        parts = [(e.function, e.limits[0])] if is_sum else _from_singular_ends(e)
        peaks = () if is_sum else self._peaks
        terms = []
        for f, limits in parts:
            # Left inside, a factor such as exp(-exp(-y)) would drown the differences between the logarithms there.
            outside, inside = f.as_independent(limits[0], as_Add=False)
            terms.append(_product([self._of(outside), *self.totals(inside, [sp.S.One], limits, is_sum, peaks)]))
        return _total(terms, _NOISE)


def is_singular_at(f: sp.Expr, x: sp.Symbol, end: sp.Expr) -> bool:
    """Whether f holds a root, a pole or a logarithm of something that is zero at this end."""
    return end.is_finite is not False and any(multiply_out(b.xreplace({x: end})) == 0 for b in _bases(f, x))


def _bases(f: sp.Expr, x: sp.Symbol) -> set[sp.Expr]:
    bases = {p.base for p in f.atoms(sp.Pow) if not (p.exp.is_Integer and p.exp > 0)}
    return {base for base in bases | {log.args[0] for log in f.atoms(sp.log)} if base.has(x)}


@lru_cache(maxsize=256)
def _from_singular_ends(e: sp.Integral) -> list[tuple[sp.Expr, tuple[sp.Expr, sp.Expr, sp.Expr]]]:
    """Return the integral in parts, with the variable measured from each singular end that is not zero.

    Otherwise ``1/sqrt(y - x)`` would lose half its digits to the rounding of x next to y.
    """
    f, (x, lo, hi) = e.function, e.limits[0]
    if not any(end != 0 and is_singular_at(f, x, end) for end in (lo, hi)):
        return [(f, (x, lo, hi))]
    ends = [(end, inward) for end, inward in ((lo, 1), (hi, -1)) if end.is_finite is not False]
    parts = []
    for end, inward in ends:
        moved = {x: end + inward * x}
        moved |= {base: multiply_out(base.xreplace(moved)) for base in _bases(f, x) if base.is_Add}
        parts.append((f.xreplace(moved), (x, sp.S.Zero, (hi - lo) / 2 if len(ends) == 2 else sp.oo)))
    return parts


def _trusted(found: Integrals) -> Array:
    totals = np.where(np.abs(found.totals) <= _NOISE * found.sizes, 0, found.totals)
    return np.where(found.errors <= _FAILED * found.sizes, totals, np.nan)


def _product(factors: Sequence[LogScaled]) -> LogScaled:
    return LogScaled(reduce(np.multiply, (f.mantissa for f in factors), np.ones(())), sum(f.log for f in factors))


def _total(terms: Sequence[LogScaled], noise: float = 0.0) -> LogScaled:
    """Add the terms. A total below `noise` times their size becomes zero."""
    unit: Array | float = 0.0
    values = [term.mantissa for term in terms]
    if any(np.ndim(term.log) or term.log for term in terms):
        logs = [np.where(term.mantissa == 0, -np.inf, term.log) for term in terms]
        unit = np.nan_to_num(reduce(np.maximum, logs))
        values = [value * np.exp(log - unit) for value, log in zip(values, logs, strict=True)]
    total = reduce(np.add, values)
    return LogScaled(np.where(np.abs(total) < noise * sum(map(np.abs, values)), 0, total) if noise else total, unit)


@cache
def _array_function(name: str) -> Callable[..., Array]:
    """Return ``np.exp`` or ``special.erf``. scipy takes half a second to import, and many channels do without it."""
    library, word = name.split(".")
    return getattr(np if library == "np" else import_module("scipy.special"), word)


@lru_cache(maxsize=256)
def _plainly(call: sp.Function) -> sp.Expr:
    return PRIMITIVES[type(call).__name__].plainly(*call.args)  # type: ignore[misc]


@lru_cache(maxsize=256)
def _slope(h: sp.Expr, u: sp.Symbol) -> sp.Expr:
    return h.diff(u)


def _special(name: str, *arguments: Array | int) -> Array:
    return _array_function("special." + name)(*arguments)


def _erfc(x: Array) -> LogScaled:
    return LogScaled(np.where(x > 0, _special("erfcx", x), _special("erfc", x)), -(np.maximum(x, 0) ** 2))


# The functions that overflow or underflow, as a mantissa and a logarithm.
_IN_LOGS: dict[str, Callable[..., LogScaled]] = {
    "exp": lambda x: LogScaled(np.ones(()), x),
    "cosh": lambda x: LogScaled((1 + np.exp(-2 * np.abs(x))) / 2, np.abs(x)),
    "sinh": lambda x: LogScaled(-np.sign(x) * np.expm1(-2 * np.abs(x)) / 2, np.abs(x)),
    "erfc": _erfc,
    "gamma": lambda x: LogScaled(_special("gammasgn", x), _special("gammaln", x)),
    "besseli": lambda order, x: LogScaled(_special("ive", order, x), np.abs(x)),
    "besselk": lambda order, x: LogScaled(_special("kve", order, x), -x),
}
# What `language.functions` has no single array function for.
_PLAIN: dict[str, Callable[..., Array]] = {
    "Max": lambda *values: reduce(np.maximum, values),
    "Min": lambda *values: reduce(np.minimum, values),
    "LambertW": lambda x, branch=0: np.where(x < -1 / np.e, np.nan, _special("lambertw", x, int(branch)).real),
    "DiracDelta": lambda x, order=0: np.zeros_like(x),
    "And": lambda *conditions: reduce(np.logical_and, conditions),
    "Or": lambda *conditions: reduce(np.logical_or, conditions),
    "Not": np.logical_not,
    "ITE": np.where,
    "Equality": np.equal,
    "Unequality": np.not_equal,
    "StrictLessThan": np.less,
    "LessThan": np.less_equal,
    "StrictGreaterThan": np.greater,
    "GreaterThan": np.greater_equal,
}
