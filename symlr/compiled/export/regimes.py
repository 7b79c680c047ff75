"""The stable form of a formula for code that has branches: a simple formula for each regime of its variables.

A *regime* is a region in which all the rewriter's choices fall the same way: each function is in a known tail, and
each sum has a known greatest term. It is found from a point in it. The hazard of the normal law is 0/0 at t = 30:

>>> t = sp.Symbol("t", real=True)
>>> regime_at(sp.exp(-(t**2)) / (1 - sp.erf(t)), [t], [30], Scope())
Regime(form=1/Erfcx(t), bounds=[t - 1])

With the choices known, exponents cancel symbolically. So these forms keep more digits than the one formula that
`stable.rewriting` gives for arrays, whose exponents may have to cancel in floats.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import sympy as sp

from symlr.precise.context import Real, mp
from symlr.precise.evaluate import PreciseFunction
from symlr.precise.scope import Scope
from symlr.stable.exponential import Exponential
from symlr.stable.identities import with_named_functions
from symlr.stable.nodes import written_out
from symlr.stable.rewriting import Rewriter
from symlr.symbolic.algebra.tidy import tidy

_MAX_REGIMES = 32  # each is a branch of the exported code

Evaluator = Callable[[Sequence[Real], sp.Expr], Real]  # from a point and a formula to its value there


class Regime(NamedTuple):
    """A form of a formula, which is stable wherever none of the bounds is negative."""

    form: sp.Expr
    bounds: list[sp.Expr]


def regime_at(e: sp.Expr, variables: Sequence[sp.Symbol], point: Sequence[Real], scope: Scope) -> Regime:
    """Return the regime of a formula in which a point lies."""
    return _regime(e, partial(_evaluator(variables, scope), point))


def by_regimes(e: sp.Expr, variables: Sequence[sp.Symbol], points: Sequence[Sequence[Real]], scope: Scope) -> sp.Expr:
    """Return e with a case for each regime in which one of the points lies, and as it stands elsewhere."""
    evaluate = _evaluator(variables, scope)
    regimes: list[Regime] = []
    for point in points:
        is_covered = any(all(evaluate(point, bound) >= 0 for bound in regime.bounds) for regime in regimes)
        if not is_covered and len(regimes) < _MAX_REGIMES:
            regimes.append(_regime(e, partial(evaluate, point)))
    conditions: dict[sp.Expr, list[sp.Basic]] = {}  # by form, since several regimes may share one
    for form, bounds in regimes:
        if not bounds:
            return form
        if form != e:
            conditions.setdefault(form, []).append(sp.And(*(sp.Ge(bound, 0, evaluate=False) for bound in bounds)))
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
    return Regime(form, rewriter.bounds)


class _RegimeRewriter(Rewriter):
    """Makes each choice to suit one point, and records in `bounds` what must not be negative for it to be right."""

    uses_logarithms = False  # exported code checks itself, and gives nan if a power overflows

    def __init__(self, evaluate: Callable[[sp.Expr], Real]) -> None:
        super().__init__()
        self._evaluate = evaluate
        self.bounds: list[sp.Expr] = []

    def decide(self, test: sp.Expr) -> bool:
        """Return whether test ≥ 0 at the point, and confine the regime to where the answer is the same."""
        is_met = bool(self._evaluate(test) >= 0)
        self._confine(test if is_met else -test)
        return is_met

    def _confine(self, bound: sp.Expr) -> None:
        _, bound = bound.primitive()  # t and 2t are one bound
        if bound.free_symbols and not bound.is_nonnegative and bound not in self.bounds:
            self.bounds.append(bound)

    def greatest(self, exponents: Sequence[sp.Expr]) -> tuple[sp.Expr, list[sp.Expr]]:
        top = max(exponents, key=self._evaluate)
        gaps = [tidy(exponent - top) for exponent in exponents]
        for gap in gaps:
            self._confine(-gap)
        return top, gaps

    def simplified(self, difference: sp.Expr) -> sp.Expr:
        return tidy(difference)

    def final_exponent(self, exponent: sp.Expr) -> sp.Expr:
        return self.value(tidy(exponent)) if exponent.free_symbols else exponent

    def cases(self, e: sp.Piecewise) -> Exponential:
        """Leave cases as they are: one that does not hold at the point has no value there to choose by."""
        return Exponential(e, sp.S.Zero)
