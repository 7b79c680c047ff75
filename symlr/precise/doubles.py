"""Formulas with inner integrals, evaluated on arrays of doubles.

With two noises, p(y|w) is an integral over one of them, and the information is an integral over y of that. It takes a
million evaluations, which is minutes in mpmath. So such formulas are evaluated here, to about eleven digits.

Each value is held as factor × exp(exponent), so that a density keeps its digits however far down its tail. The type
and the rules for tails are those of `symlr.stable`. But a derivation evaluates most formulas only once, so they are not
rewritten and compiled: this walks them, and applies each rule to numbers.

>>> y, u = sp.symbols("y u", real=True)
>>> convolution = sp.Integral(sp.exp(-(u**2) - (y - u) ** 2), (u, -sp.oo, sp.oo))  # √(π/2) exp(-y²/2)
>>> Doubles({y: np.array([0.0, 60.0])})(convolution).log_modulus.round(4).tolist()
[0.2258, -1799.7742]
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np
import sympy as sp
from sympy.logic.boolalg import BooleanAtom

from symlr.errors import UndecidedError
from symlr.language.arbitrary import Applied, with_generic_functions
from symlr.language.functions import PRIMITIVES
from symlr.numerics.batch import Integrals, integrate
from symlr.numerics.roots import inverse
from symlr.precise.context import DIGITS, Real, mp
from symlr.precise.integrands import Part, parts_within
from symlr.precise.nodes import MarginalNode, RootNode
from symlr.protocols import Array
from symlr.stable import tails
from symlr.stable.arrays import array_function, has_array_function
from symlr.stable.expansion import differentiate
from symlr.stable.exponential import Exponential
from symlr.stable.nodes import special

RELIABLE_DIGITS = 11  # of an expectation that is found this way
# Between a rule and the rule of half its order. On a long panel in a tail, the finer one is little better.
_TOLERANCE = 1e-12
_FAILED = 1e-5  # an integral whose two rules still differ by this much has no value
_NOISE = 1e-12  # integrals that cancel to this share of their size are taken to cancel exactly
_LEVEL_NOISE = 4 * float(np.finfo(float).eps)  # the same for levels, which have only been rounded
_HINTS = np.arange(-4, 4.1, 0.5)  # the edges of the first panels about a peak, in its widths
_HINTS_IF_PERIODIC = np.arange(-8, 8.1, 0.125)  # a sine gives the integrand a narrow peak in every period

Peaks = Sequence[tuple[Real, Real]]  # the centre and the width of each place where an integrand may have its mass


class _DoubleScope(Protocol):
    """What is needed here of a `Scope`."""

    @property
    def values(self) -> Mapping[sp.Symbol, sp.Expr]: ...

    @property
    def peaks(self) -> Peaks: ...


def in_doubles(expression: sp.Basic, digits: float) -> bool:
    """Whether the expression is evaluated here: it holds an integral over a noise, and few digits are asked for."""
    return digits <= DIGITS and expression.has(MarginalNode)


class NotInDoublesError(UndecidedError):
    """The formula holds something that numpy and scipy cannot evaluate on an array."""


class LogScaled(Exponential[Array]):
    """An `Exponential` whose two parts are arrays, with the ways to read it."""

    @property
    def plain(self) -> Array:
        """The numbers themselves, which may overflow or underflow."""
        if not _has_exponent(self):
            return self.factor
        with np.errstate(all="ignore"):
            return self.factor * np.exp(self.exponent)

    @property
    def precise(self) -> Real:
        """A single such number, in mpmath."""
        return mp.mpf(float(self.factor)) * mp.exp(float(self.exponent)) if self.factor else mp.zero

    @property
    def log_modulus(self) -> Array:
        """The logarithms of their absolute values."""
        with np.errstate(all="ignore"):
            return np.log(np.abs(self.factor)) + self.exponent


_NO_EXPONENT, _ONE = np.zeros(()), np.ones(())


def _unscaled(values: Array) -> LogScaled:
    return LogScaled(values, _NO_EXPONENT)


def _has_exponent(number: LogScaled) -> bool:
    return bool(np.ndim(number.exponent) or number.exponent)


class _LevelAndRest(NamedTuple):
    """The values of a function, in the two parts that its `TailRule` gives."""

    level: LogScaled
    rest: LogScaled


class Doubles:
    """The values of expressions, given an array or a number for each symbol. What is undefined comes back as nan.

    An instance belongs to one set of values, and remembers every subexpression that it has computed for them. An inner
    integral makes a new instance at each refinement, for its nodes.
    """

    def __init__(self, values: Mapping[sp.Symbol, Array | float], peaks: Peaks = ()) -> None:
        """`peaks` are where the inner integrals may have their mass."""
        self._peaks = peaks
        self._wanted: tuple[Part, ...] = ()  # the inner integrals of what is being evaluated
        self._integrals: dict[Part, LogScaled] = {}
        self._known = {symbol: _unscaled(np.asarray(value, float)) for symbol, value in values.items()}

    @classmethod
    def within(cls, scope: _DoubleScope, values: Mapping[sp.Symbol, Array | float] | None = None) -> "Doubles":
        """Return the evaluator for a scope's parameters and peaks, and some further values."""
        # One parameter may be given in terms of others, as at the special value a = b.
        numbers = {symbol: float(value.xreplace(scope.values)) for symbol, value in scope.values.items()}
        return cls(numbers | dict(values or {}), scope.peaks)

    def __call__(self, expression: sp.Expr) -> LogScaled:
        """Return the expression's values."""
        self._wanted = parts_within(expression)
        with np.errstate(all="ignore"):
            return self.scaled(expression)

    def totals(
        self, weight: sp.Expr, functions: Sequence[sp.Expr], limits: Sequence[sp.Expr], discrete: bool, peaks: Peaks
    ) -> list[LogScaled]:
        """Return ∫ weight × f, or the sum if `discrete`, for each function f. `limits` are the variable and its ends.

        There is one integral for each entry of the other symbols' arrays, and all are refined together.
        """
        variable, *ends = limits
        symbols = sorted(sp.Tuple(weight, *functions).free_symbols - {variable}, key=str)
        lo, hi, *outer = np.broadcast_arrays(*(self.scaled(e).plain for e in (*ends, *symbols)))
        shape, outer = lo.shape, [array.ravel() for array in outer]

        wanted = parts_within(sp.Tuple(weight, *functions))

        def integrand(x: Array, which: Array) -> tuple[Array, Array]:
            """Return log |weight| and the signed functions at points x, of which each belongs to `which` integral."""
            others = {symbol: array[which] for symbol, array in zip(symbols, outer, strict=True)}
            inner = Doubles({variable: x} | others, self._peaks)
            inner._wanted = wanted
            found = inner.scaled(weight)
            signed = [np.sign(found.factor) * inner.scaled(f).plain for f in functions]
            return found.log_modulus + np.zeros(len(x)), np.stack(np.broadcast_arrays(x, *signed)[1:], axis=1)

        with np.errstate(all="ignore"):
            found = integrate(
                integrand,
                lambda columns, _: columns.T,
                lo.ravel(),
                hi.ravel(),
                _TOLERANCE,
                discrete=discrete,
                hints=[np.full(lo.size, edge) for edge in _first_edges(weight, variable, peaks)],
                dispensable=10.0**-RELIABLE_DIGITS,  # as near y = 0 in z*u, where the score's integrand cancels
            )
        return [LogScaled(row.reshape(shape), found.log_unit.reshape(shape)) for row in _trusted(found)]

    def scaled(self, e: sp.Basic) -> LogScaled:
        """Return the values of a part of an expression, computed once. numpy's warnings are the caller's to silence."""
        if e not in self._known:
            self._known[e] = self._computed(e)
        return self._known[e]

    def _computed(self, e: sp.Basic) -> LogScaled:
        """Compute the outermost operation, from the values of its parts."""
        if e.is_Number or e.is_NumberSymbol:
            return _unscaled(np.array(float(e)))
        if isinstance(e, BooleanAtom):
            return _unscaled(np.array(float(bool(e))))
        if e.is_Add:
            return self._sum(e)
        if e.is_Mul:
            return _product([self.scaled(factor) for factor in e.args])
        if e.is_Pow:
            return self._power(self.scaled(e.base), e.exp)
        if isinstance(e, sp.exp):
            return LogScaled(_ONE, self.scaled(e.args[0]).plain)
        if isinstance(e, sp.log):
            factor, exponent = self.scaled(e.args[0])
            return _unscaled(np.log(factor) + exponent)
        if isinstance(e, sp.Integral | sp.Sum):
            return self._accumulated(e)
        if isinstance(e, sp.Piecewise):
            return self._cases(e)
        if isinstance(e, RootNode):
            return self._root(e)
        if isinstance(e, Applied):
            return self.scaled(with_generic_functions(e))
        rule = tails.rule_for(e)
        if rule is not None and rule.level == 0:
            return self._in_rule(e, rule).scaled(rule.rest)
        if rule is not None and rule.may_be_small:
            return _total(self._split(e, rule))
        return self._call(e)

    def _call(self, e: sp.Basic) -> LogScaled:
        """Return a function as numpy or scipy computes it."""
        name = type(e).__name__
        if name in PRIMITIVES and PRIMITIVES[name].plainly:
            return self.scaled(_plainly(e))
        if isinstance(e, sp.DiracDelta):  # its spike was accounted for when the law was derived
            return _unscaled(np.zeros_like(self.scaled(e.args[0]).plain))
        if isinstance(e, sp.LambertW):
            x, *branch = (self.scaled(argument).plain for argument in e.args)
            return _unscaled(np.where(x < -1 / np.e, np.nan, special("lambertw")(x, *map(int, branch)).real))
        if has_array_function(name):
            return _unscaled(array_function(name)(*(self.scaled(argument).plain for argument in e.args)))
        raise NotInDoublesError(f"symlr cannot integrate {name} over a noise.")

    def _in_rule(self, e: sp.Basic, rule: tails.TailRule) -> "Doubles":
        """Return the evaluator in which a rule's own symbols have the values for this call."""
        values = {symbol: self.scaled(given).plain for symbol, given in zip(rule.function.args, e.args, strict=True)}
        offset = values[tails.x] - Doubles(values).scaled(rule.centre).plain
        return Doubles(values | {tails.side: np.copysign(1, offset), tails.size: np.abs(offset)})

    def _split(self, e: sp.Basic, rule: tails.TailRule) -> _LevelAndRest:
        """Return a function as its level and its rest. Between its tails it is all level, since the two may cancel.

        For erf(x) at x = -40 they are -1 and erfcx(40) exp(-1600). At x = 0.1 they are erf(0.1) and 0.
        """
        within = self._in_rule(e, rule)
        level, rest = within.scaled(rule.level), within.scaled(rule.rest)
        is_central = within.scaled(tails.size).plain < rule.start
        if not is_central.any():
            return _LevelAndRest(level, rest)
        level = _unscaled(np.where(is_central, self._call(e).plain, level.plain))
        return _LevelAndRest(level, LogScaled(np.where(is_central, 0, rest.factor), rest.exponent))

    def _sum(self, e: sp.Add) -> LogScaled:
        """Add. The levels of erf and its like are added first, so that 1 + erf(-40) keeps its digits."""
        if e.has(sp.Integral, sp.Sum):
            return _total([self.scaled(term) for term in e.args], _NOISE)
        levels, rests = [], []
        for term, function in _levels_that_may_cancel(e):
            rule = None if function is None else tails.rule_for(function)
            if rule is None:
                levels.append(self.scaled(term))
                continue
            coefficient = _product([self.scaled(factor) for factor in sp.Mul.make_args(term) if factor != function])
            level, rest = self._split(function, rule)
            levels.append(coefficient.times(level))
            rests.append(coefficient.times(rest))
        if not rests:
            return _total(levels)
        return _total([_total(levels, _LEVEL_NOISE), *rests])

    def _power(self, base: LogScaled, exponent: sp.Expr) -> LogScaled:
        """Return a power. A high one goes into the exponent."""
        if exponent.is_Integer and abs(exponent) <= 2:
            return base.to_the(float(exponent))
        power = self.scaled(exponent).plain
        return LogScaled(np.sign(base.factor) ** power, np.where(power == 0, 0, power * base.log_modulus))

    def _cases(self, e: sp.Piecewise) -> LogScaled:
        """Take the factor and the exponent of the first case that holds at each entry."""
        holds = [self.scaled(case.cond).plain.astype(bool) for case in e.args]
        factors, exponents = zip(*(self.scaled(case.expr) for case in e.args), strict=True)
        return LogScaled(np.select(holds, factors, np.nan), np.select(holds, exponents))

    def _root(self, e: RootNode) -> LogScaled:
        """Solve h(u) = target by Newton's method."""
        (u,), h = e.args[0].args
        others = sorted(h.free_symbols - {u}, key=str)
        target, lo, hi, *rest = np.broadcast_arrays(*(self.scaled(part).plain for part in (*e.args[1:], *others)))

        def with_slope(points: Array) -> list[Array]:
            there = Doubles(dict(zip((u, *others), (points, *rest), strict=True)))
            return [there.scaled(part).plain for part in (h, differentiate(h, u))]

        return _unscaled(inverse(with_slope, target, lo, hi))

    def _accumulated(self, e: sp.Integral | sp.Sum) -> LogScaled:
        """Return an inner integral or sum. Its quadrature also gives the wanted ones that share its weight."""
        terms = []
        for part in parts_within(e):
            if part not in self._integrals:
                group = list(dict.fromkeys([part, *filter(part.shares_its_weight_with, self._wanted)]))
                self._integrals.update(zip(group, self._together(group), strict=True))
            terms.append(self.scaled(part.outside).times(self._integrals[part]))
        return _total(terms, _NOISE)

    def _together(self, group: Sequence[Part]) -> Sequence[LogScaled]:
        """Return the integrals of several polynomials against one weight."""
        _, weight, _, limits, is_sum = group[0]
        problem = weight, tuple(part.polynomial for part in group), limits, is_sum
        peaks = () if is_sum else tuple(self._peaks)
        symbols = _variables_of((weight, *problem[1], *limits)) - {limits[0]}
        if all(np.ndim(self.scaled(symbol).factor) == 0 for symbol in symbols):
            numbers = frozenset((symbol, float(self.scaled(symbol).plain)) for symbol in symbols)
            return _constant_totals(numbers, tuple(self._peaks), *problem, peaks)
        return self.totals(*problem, peaks)


@lru_cache(maxsize=256)
def _constant_totals(values: frozenset[tuple[sp.Symbol, float]], peaks: Peaks, *problem: Any) -> list[LogScaled]:
    """Return `Doubles.totals` where no symbol has an array. Each refinement of an outer quadrature asks for them."""
    return Doubles(dict(values), peaks).totals(*problem)


def _levels_that_may_cancel(e: sp.Add) -> list[tuple[sp.Expr, sp.Expr | None]]:
    """Return each term of a sum with its one factor that levels off, or with None if that is not worth splitting.

    A level can cancel only against a term in the same variables: that of tanh(u) does in 1 - tanh(u), and does not in
    y - tanh(u).
    """
    if not any(tails.levels_off(factor) for term in e.args for factor in sp.Mul.make_args(term)):
        return [(term, None) for term in e.args]
    functions, variables = [], []  # for each term; the variables are those outside its function
    for term in e.args:
        factors = sp.Mul.make_args(term)
        levelling = [factor for factor in factors if tails.levels_off(factor)]
        function = levelling[0] if len(levelling) == 1 else None
        functions.append(function)
        variables.append(_variables_of(tuple(factor for factor in factors if factor != function)))
    found = []
    for i, term in enumerate(e.args):
        has_rival = any(other <= variables[i] for other in variables[:i] + variables[i + 1 :])
        found.append((term, functions[i] if has_rival else None))
    return found


def _first_edges(weight: sp.Expr, variable: sp.Symbol, peaks: Peaks) -> set[float]:
    """Return the edges of the panels that a quadrature starts from.

    A rule that began with one panel over the whole line could miss a narrow peak altogether, and report no error.
    """
    is_periodic = any(call.has(variable) for call in weight.atoms(sp.sin, sp.cos))
    offsets = _HINTS_IF_PERIODIC if is_periodic else _HINTS
    return {float(centre) + float(width) * offset for centre, width in peaks or [(0.0, 1.0)] for offset in offsets}


def _trusted(found: Integrals) -> Array:
    """Return the totals, with zero for those that are only noise, and nan for those that did not converge."""
    totals = np.where(np.abs(found.totals) <= _NOISE * found.sizes, 0, found.totals)
    return np.where(found.errors <= _FAILED * found.sizes, totals, np.nan)


def _product(factors: Sequence[LogScaled]) -> LogScaled:
    if not factors:
        return _unscaled(_ONE)
    return LogScaled(reduce(np.multiply, (f.factor for f in factors)), reduce(np.add, (f.exponent for f in factors)))


def _total(terms: Sequence[LogScaled], noise: float = 0.0) -> LogScaled:
    """Add the terms, relative to their greatest exponential. A total below `noise` times their size becomes zero."""
    top = _NO_EXPONENT
    values = [term.factor for term in terms]
    if any(map(_has_exponent, terms)):
        exponents = [np.where(term.factor == 0, -np.inf, term.exponent) for term in terms]
        top = np.nan_to_num(reduce(np.maximum, exponents))
        values = [value * np.exp(exponent - top) for value, exponent in zip(values, exponents, strict=True)]
    total = reduce(np.add, values)
    if noise:
        total = np.where(np.abs(total) < noise * sum(map(np.abs, values)), 0, total)
    return LogScaled(total, top)


# These two are asked for again at every refinement of a quadrature, and sympy is slow to find them.
@lru_cache(maxsize=1024)
def _variables_of(factors: tuple[sp.Expr, ...]) -> set[sp.Symbol]:
    return sp.Tuple(*factors).free_symbols


@lru_cache(maxsize=256)
def _plainly(call: sp.Function) -> sp.Expr:
    return PRIMITIVES[type(call).__name__].plainly(*call.args)  # type: ignore[misc]
