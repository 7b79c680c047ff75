"""The stable form of a formula for code that has branches: a simple formula for each regime of its variables.

A *regime* is a region in which all the rewriter's choices fall the same way: each function is in a known tail, and
each sum has a known greatest term. It is found from a point in it. Up to scale, this is the normal
hazard, which is 0/0 at t = 30. Its form in Erfcx(t) = exp(t²) erfc(t) holds where t - 1 ≥ 0, in the upper tail of erf:

>>> t = sp.Symbol("t", real=True)
>>> regime_at(sp.exp(-(t**2)) / (1 - sp.erf(t)), [t], [30], Scope())
Regime(form=1/Erfcx(t), nonnegative=[t - 1])

With the choices known, exponents cancel symbolically. So these forms keep more digits than the one formula that
`stable.rewriting` gives for arrays, whose exponents may have to cancel in floats.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import sympy as sp

from symlr.compiled.stable.nested import count_at_output
from symlr.precise.context import Real, mp
from symlr.precise.evaluate import PreciseFunction
from symlr.precise.scope import Scope
from symlr.stable.exponential import Exponential
from symlr.stable.identities import with_named_functions
from symlr.stable.nodes import Bracket, written_out
from symlr.stable.rewriting import Rewriter
from symlr.symbolic.algebra.tidy import tidy

_MAX_REGIMES = 32  # each is a branch of the exported code

Evaluator = Callable[[Sequence[Real], sp.Expr], Real]  # from a point and a formula to its value there


class Regime(NamedTuple):
    """A form of a formula, which is stable wherever none of the nonnegative is negative."""

    form: sp.Expr
    nonnegative: list[sp.Expr]


def regime_at(e: sp.Expr, variables: Sequence[sp.Symbol], point: Sequence[Real], scope: Scope) -> Regime:
    """Return the regime of a formula in which a point lies."""
    return _regime(e, partial(_evaluator(variables, scope), point))


def by_regimes(e: sp.Expr, variables: Sequence[sp.Symbol], points: Sequence[Sequence[Real]], scope: Scope) -> sp.Expr:
    """Return e with a case for each regime that holds a point, up to `_MAX_REGIMES`, and as it stands elsewhere."""
    evaluate = _evaluator(variables, scope)
    regimes: list[Regime] = []
    for point in points:
        is_covered = any(all(evaluate(point, quantity) >= 0 for quantity in regime.nonnegative) for regime in regimes)
        if not is_covered and len(regimes) < _MAX_REGIMES:
            regimes.append(_regime(e, partial(evaluate, point)))
    conditions: dict[sp.Expr, list[sp.Basic]] = {}  # by form, since several regimes may share one
    for form, nonnegative in regimes:
        if not nonnegative:  # no condition, so this form holds everywhere
            return form
        if form != e:
            conditions.setdefault(form, []).append(
                sp.And(*(sp.Ge(quantity, 0, evaluate=False) for quantity in nonnegative))
            )
    cases = [(form, sp.Or(*alternatives)) for form, alternatives in conditions.items()]
    return sp.Piecewise(*cases, (e, True), evaluate=False) if cases else e


def _evaluator(variables: Sequence[sp.Symbol], scope: Scope) -> Evaluator:
    """Return an evaluator in mpmath, which compiles each formula once for all points."""

    @cache
    def compiled(e: sp.Expr) -> PreciseFunction:
        return PreciseFunction([written_out(e)], variables, scope)

    return lambda point, e: compiled(e)(*map(mp.convert, point))[0]


def _regime(e: sp.Expr, evaluate: Callable[[sp.Expr], Real]) -> Regime:
    rewriter = _RegimeRewriter(evaluate)
    form = rewriter.value(with_named_functions(e))
    return Regime(form, rewriter.nonnegative)


class _RegimeRewriter(Rewriter):
    """Makes each choice to suit one point, and records what must be `nonnegative` for that choice to be right."""

    uses_logarithms = False  # exported code checks itself, and gives nan if a power overflows

    def __init__(self, evaluate: Callable[[sp.Expr], Real]) -> None:
        super().__init__()
        self._evaluate = evaluate
        self.nonnegative: list[sp.Expr] = []

    def decide(self, test: sp.Expr) -> bool:
        """Return whether test ≥ 0 at the point, and confine the regime to where the answer is the same."""
        is_met = bool(self._evaluate(test) >= 0)
        self._confine(test if is_met else -test)
        return is_met

    def _confine(self, quantity: sp.Expr) -> None:
        _, quantity = quantity.primitive()  # t and 2t are one quantity
        if quantity.free_symbols and not quantity.is_nonnegative and quantity not in self.nonnegative:
            self.nonnegative.append(quantity)

    def greatest(self, exponents: Sequence[sp.Expr]) -> tuple[sp.Expr, list[sp.Expr]]:
        """Return the exponent that is greatest at the point, and each one's gap to it, which must stay negative."""
        top = max(exponents, key=self._evaluate)
        gaps = [tidy(exponent - top) for exponent in exponents]
        for gap in gaps:
            self._confine(-gap)
        return top, gaps

    def simplified(self, difference: sp.Expr) -> sp.Expr:
        """Cancel a difference of exponents by algebra."""
        return tidy(difference)

    def final_exponent(self, exponent: sp.Expr) -> sp.Expr:
        """Return an exponent as it is written out, itself in a stable form."""
        return self.value(tidy(exponent)) if exponent.free_symbols else exponent

    def cases(self, e: sp.Piecewise) -> Exponential:
        """Leave cases as they are, since one that is false at the point may be undefined there."""
        return Exponential(e, sp.S.Zero)


def with_series_scaled(e: sp.Expr) -> sp.Expr:
    """Return a stable form in which each series over a count is measured against its term at the output.

    Every term of Σ 50ⁿ exp(-2(y - n)²)/n! overflows or underflows on the way for y above 140 or so, though the score
    is a ratio of two such series. Relative to the term at n = y, all of them are moderate.
    """
    return _SeriesRewriter().value(with_named_functions(e))


class _SeriesRewriter(Rewriter):
    """Takes the exponent of one term out of each series."""

    def total(self, e: sp.Integral | sp.Sum) -> Exponential:
        """Return Σ f(n) exp(g(n)) as exp(g(m)) Σ f(n) exp(g(n) - g(m)), where m is the count that y tells."""
        count = count_at_output(e) if isinstance(e, sp.Sum) and len(e.limits) == 1 else None
        if count is None:
            return super().total(e)
        factor, exponent = self.scaled(e.function)
        at_count = Bracket(exponent.xreplace({e.variables[0]: count}))
        return Exponential(sp.Sum(factor * sp.exp(Bracket(exponent) - at_count, evaluate=False), *e.limits), at_count)
