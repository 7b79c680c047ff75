"""Normal noise that is only ever added to the teacher's field, and so costs no integral of its own."""

from dataclasses import replace

import sympy as sp

from symlr.language.channel import Statement
from symlr.language.noises import holds
from symlr.language.symbols import w
from symlr.symbolic.algebra.tidy import multiply_out


def without_blur(statement: Statement) -> tuple[sp.Expr, Statement]:
    """Return σ² and the channel G, where the teacher is G(w + σξ) for a standard normal ξ.

    >>> from symlr.language.channel import read_channel
    >>> blur, rest = without_blur(read_channel("abs(w + z/2) + laplace(0, 1)"))
    >>> blur, rest.formula
    (1/4, u + Abs(w))
    """
    blur, variables = sp.S.Zero, [law.variable for law in statement.noises]
    for law in statement.noises:
        if law.name == "normal" and not holds(law, w, *variables):
            (mean, deviation), noise = law.arguments, law.variable
            if (ratio := _ratio(_acting(statement, noise), noise)) is not None:
                blur, statement = blur + (ratio * deviation) ** 2, _with_value(statement, noise, mean)
    return blur, statement


def _acting(statement: Statement, noise: sp.Symbol) -> sp.Tuple:
    """Return everything through which the field or this noise acts."""
    laws = [law for law in statement.laws if law.variable != noise]
    parts = [e for law in laws for e in (law.arguments if law.name else law.expressions)]
    return sp.Tuple(*parts, *([] if statement.formula is None else [statement.formula]))


def _ratio(acting: sp.Tuple, noise: sp.Symbol) -> sp.Expr | None:
    """Return c if w and the noise occur only as w + c·noise."""

    def opened(e: sp.Basic) -> sp.Basic:
        if not e.has(noise):
            return e
        e = e.func(*map(opened, e.args)) if e.args else e
        return multiply_out(e) if e.is_Add else e

    for part in sp.ordered(acting.atoms(sp.Add)):
        linear = sp.Add(*(term for term in part.args if (term.diff(w) + term.diff(noise)).is_number))
        if linear.has(w) and linear.has(noise):
            ratio = linear.diff(noise) / linear.diff(w)
            if not opened(acting.xreplace({w: w - ratio * noise})).has(noise):
                return ratio
    return None


def _with_value(statement: Statement, noise: sp.Symbol, value: sp.Expr) -> Statement:
    formula = None if statement.formula is None else statement.formula.xreplace({noise: value})
    law = statement.law if statement.law.variable == noise else statement.law.subs({noise: value})
    others = tuple(other.subs({noise: value}) for other in statement.others if other.variable != noise)
    return replace(statement, formula=formula, law=law, others=others)
