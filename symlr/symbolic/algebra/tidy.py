"""Bring an expression to the form a person would write, with algebra of bounded size.

Every exponential, radical and other function becomes a generator of a field of rational functions, where
cancelling is fast and exact. ``simplify`` is never called: it has no bound on its time.
"""

from collections.abc import Iterator
from functools import lru_cache

import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.polys.polyerrors import BasePolynomialError

from symlr.language.large import released
from symlr.stable.expansion import multiply_out
from symlr.symbolic.algebra.field import Field, TooLargeError
from symlr.symbolic.algebra.fraction_forms import Writer
from symlr.symbolic.algebra.relations import with_fewer_unknowns
from symlr.symbolic.algebra.terms import size

__all__ = ["factored", "multiply_out", "reduced", "size", "tidy"]

_MAX_TO_VARY = 30  # terms of a fraction for which other forms are tried


@lru_cache(maxsize=4096)
def reduced(expression: sp.Expr) -> sp.Expr:
    """Return one cancelled fraction: the cheap form for the steps of a recurrence."""
    expression = released(expression)
    return next(_forms(expression, polish=False), expression) if expression.args else expression


@lru_cache(maxsize=4096)
def tidy(expression: sp.Expr) -> sp.Expr:
    """Return the shortest of several equal forms.

    Examples
    --------
    >>> y = sp.Symbol("y", real=True)
    >>> tidy((sp.exp(y) - 1) / (sp.exp(y) + 1))
    tanh(y/2)
    """
    expression = released(expression)
    if not expression.args:
        return expression
    starts = dict.fromkeys([expression, with_fewer_unknowns(expression)])
    return min((form for e in starts for form in [*_forms(e, polish=True, shorter=True), e]), key=size)


@lru_cache(maxsize=1024)
def factored(expression: sp.Expr) -> sp.Expr:
    """Return one fraction in factors, with hyperbolic functions written as exponentials."""
    expression = released(expression)
    return next(_forms(expression, polish=True), expression) if expression.args else expression


_field_of = lru_cache(maxsize=256)(Field)  # an expression is often reduced, and then tidied or factored


def _forms(expression: sp.Expr, polish: bool, shorter: bool = False) -> Iterator[sp.Expr]:
    """Yield equal forms, the plain fraction first. With `shorter`, give up if that is far longer than the original."""
    if expression.has(sp.nan, sp.zoo):
        return
    try:
        writer = Writer(_field_of(expression))
        fraction = writer.fraction
        terms = len(fraction[0]) + len(fraction[1])
        if (
            shorter
            and terms > 16
            and terms > expression.count(sp.Add) * 3 + sum(len(a.args) for a in expression.atoms(sp.Add))
        ):
            return
        yield released(writer.write(fraction, polish))
        if not polish or not fraction[0] or terms > _MAX_TO_VARY:
            return
        yield from map(released, writer.variants())
        if expression.has(HyperbolicFunction):
            writer = Writer(Field(expression, exponentials=False))
            yield released(writer.write(writer.fraction, polish))
    except (TooLargeError, BasePolynomialError, ZeroDivisionError):
        return
