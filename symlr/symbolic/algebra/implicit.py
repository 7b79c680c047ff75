"""Exact expressions that have no elementary formula: roots, integrals and sums."""

from typing import Any

import sympy as sp
from sympy.core.function import UndefinedFunction

from symlr.errors import UndecidedError
from symlr.precise.context import Real, mp, precision
from symlr.precise.evaluate import PreciseFunction
from symlr.precise.nodes import BOUND, RootNode, RootSumNode
from symlr.precise.scope import Scope
from symlr.stable.expansion import differentiate, multiply_out

_NEED_NUMBERS = (sp.Rel, sp.uppergamma, sp.lowergamma, sp.expint, sp.hyper, sp.Max, sp.Min, sp.floor, sp.sign, sp.Abs)


class Unevaluated(sp.Expr):
    """Evaluated only on request.

    sympy evaluates any constant whenever it sorts, prints or asks for a sign, which for an integral can take
    minutes. So these do not admit to being numbers.
    """

    is_number = False

    def _value(self) -> Real:
        """Return the number, to the working precision."""
        return PreciseFunction([self], (), Scope.guessed(self))()[0]

    def _eval_subs(self, old: Any, new: Any) -> Any:
        # sympy's own rule for a sum or an integral fails on subs(p, Lambda(...)). None asks for the plain one.
        return None if isinstance(old, UndefinedFunction) else super()._eval_subs(old, new)

    def _eval_evalf(self, bits: int) -> Any:
        if self.free_symbols or self.has(sp.DiracDelta):  # quadrature would miss the spike
            return None
        with precision(bits // 3 + 5):
            try:
                value = self._value()
            except UndecidedError:
                return None
            return sp.Float(value._mpf_, precision=bits) if mp.isfinite(value) else None


class Integral(Unevaluated, sp.Integral):
    """A sympy integral that symlr's own quadrature evaluates."""


class Sum(Unevaluated, sp.Sum):
    """A sympy sum that symlr's own summation evaluates."""


class Preimage(Unevaluated, RootNode):
    """``Preimage(Lambda(u, h), y, lo, hi)`` is the u between lo and hi with h(u) = y; h is monotone there."""

    is_commutative = True
    is_real = True

    def __new__(cls, function: sp.Lambda, value: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> "Preimage":
        """Keep the arguments as they are. The root of u = y is y itself."""
        if function is sp.S.IdentityFunction:
            return sp.S(value)
        return sp.Expr.__new__(cls, function, sp.S(value), sp.S(lo), sp.S(hi))

    @classmethod
    def of(cls, h: sp.Expr, variable: sp.Symbol, value: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> "Preimage":
        """Return the root of ``h = value`` in `variable`."""
        return cls(sp.Lambda(BOUND, replace_free(h, {variable: BOUND})), value, lo, hi)

    @property
    def spelling(self) -> tuple[sp.Expr, ...]:
        """Its h, y, lo and hi multiplied out, which are the same for two ways of writing one root."""
        return tuple(map(multiply_out, (self.args[0].expr, *self.args[1:])))

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        function, value = self.args[:2]
        (bound,), h = function.args
        direct = 0 if symbol == bound else differentiate(h, symbol)
        return (differentiate(value, symbol) - replace_free(sp.S(direct), {bound: self})) / replace_free(
            differentiate(h, bound), {bound: self}
        )

    def _eval_subs(self, old: sp.Expr, new: sp.Expr) -> sp.Expr:
        function, *rest = self.args
        if old not in function.variables:
            function = sp.Lambda(function.variables, function.expr.subs(old, new))
        return self.func(function, *(argument.subs(old, new) for argument in rest))


class ComparablePreimage(Preimage):
    """A root as users get it. It admits to being a number, so that a condition such as ``y >= root`` can be decided."""

    @property
    def is_number(self) -> bool:  # type: ignore[override]
        """Whether it holds no free symbol."""
        return not self.free_symbols


ComparablePreimage.__name__ = Preimage.__name__  # for printing; pickling goes by the qualified name


class PreimageSum(Unevaluated, RootSumNode):
    """``PreimageSum(Lambda(u, h), Lambda(u, f), y, lo)`` is the sum of f(u) over every u above lo with h(u) = y."""

    is_commutative = True
    is_real = True

    @classmethod
    def of(cls, h: sp.Expr, f: sp.Expr, variable: sp.Symbol, value: sp.Expr, lo: sp.Expr) -> "PreimageSum":
        """Return the sum over the roots of ``h = value`` in `variable`."""
        return cls(*(sp.Lambda(BOUND, replace_free(e, {variable: BOUND})) for e in (h, f)), value, lo)


def as_preimage(inverse: sp.LambertW | sp.erfinv | sp.erfcinv) -> Preimage:
    """Return a named inverse function as the root that it is."""
    value, *branch = inverse.args
    if isinstance(inverse, sp.LambertW):
        return Preimage.of(BOUND * sp.exp(BOUND), BOUND, value, *((-sp.oo, -1) if branch else (-1, sp.oo)))
    return Preimage.of((sp.erf if isinstance(inverse, sp.erfinv) else sp.erfc)(BOUND), BOUND, value, -sp.oo, sp.oo)


def roots_to_compare(expression: sp.Basic) -> set[Preimage]:
    """Return the roots that must admit to being numbers before sympy will evaluate what holds them."""
    return {root for holder in expression.atoms(*_NEED_NUMBERS) for root in holder.atoms(Preimage)}


def replace_free(expression: sp.Basic, mapping: dict[sp.Basic, sp.Expr]) -> sp.Expr:
    """Like ``xreplace``, but leave alone the variables that a root, a sum or an integral binds."""
    done: dict[sp.Basic, sp.Basic] = dict(mapping)  # a long formula repeats its parts, and each is rebuilt once

    def replaced(e: sp.Basic) -> sp.Basic:
        if e.args and e not in done:
            done[e] = _replace_under(e, mapping) if isinstance(e, sp.Lambda | sp.Sum | sp.Integral) else rebuilt(e)
        return done.get(e, e)

    def rebuilt(e: sp.Basic) -> sp.Basic:
        arguments = [replaced(argument) for argument in e.args]
        is_unchanged = all(new is old for new, old in zip(arguments, e.args, strict=True))
        return e if is_unchanged else e.func(*arguments)

    return replaced(expression)


def _replace_under(binder: sp.Lambda | sp.Sum | sp.Integral, mapping: dict[sp.Basic, sp.Expr]) -> sp.Expr:
    """Replace in the body and the limits, but not the variables that are bound there."""
    inner = {old: new for old, new in mapping.items() if old not in binder.variables}
    if isinstance(binder, sp.Lambda):
        body = replace_free(binder.expr, inner)
        return binder if body is binder.expr else sp.Lambda(binder.variables, body)
    limits = [(v, *(replace_free(end, mapping) for end in ends)) for v, *ends in binder.limits]
    return binder.func(replace_free(binder.function, inner), *limits)


def holds(expression: sp.Basic, *kinds: Any) -> bool:
    """Like ``has``, but not inside a root, a sum or an integral, whose infinite limits are no infinite value."""
    return expression.xreplace(dict.fromkeys(expression.atoms(Unevaluated), BOUND)).has(*kinds)


def is_closed(expression: sp.Basic) -> bool:
    """Whether the expression is free of integrals, sums and implicit roots."""
    return not expression.has(sp.Integral, sp.Sum, Preimage, PreimageSum)
