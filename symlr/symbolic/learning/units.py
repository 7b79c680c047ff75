"""The origin and the scale of a teacher's labels, which say nothing of the field."""

from dataclasses import replace

import sympy as sp

from symlr.language.channel import Statement
from symlr.language.symbols import w


def without_units(teacher: Statement) -> tuple[sp.Expr, sp.Expr, Statement]:
    """Return an offset, a scale and a teacher G, such that the given teacher is offset + scale·G.

    G has no constant term, and its greatest coefficient is 1. So every affine change of a formula has the same G, and
    no digits are lost to the offset when G is computed in floats.

    >>> from symlr.language.channel import read_channel
    >>> offset, scale, standard = without_units(read_channel("10**7 - 4*abs(w) - z"))
    >>> offset, scale, standard.formula
    (10000000, -4, z/4 + Abs(w))
    """
    if teacher.formula is None or not teacher.formula.has(*(variables := _variables(teacher))):
        return sp.S.Zero, sp.S.One, teacher
    offset, coefficients = _linear_combination(teacher.formula, variables)
    scale = max((coefficients[term] for term in sp.ordered(coefficients)), key=abs)
    formula = sp.Add(*(coefficient / scale * term for term, coefficient in coefficients.items()))
    return offset, scale, replace(teacher, formula=formula)


def _variables(teacher: Statement) -> list[sp.Symbol]:
    return [w, *(law.variable for law in teacher.noises), *teacher.parameters]


def _linear_combination(formula: sp.Expr, variables: list[sp.Symbol]) -> tuple[sp.Expr, dict[sp.Expr, sp.Expr]]:
    """Return the constant term of a sum and the coefficient of each other term, opening brackets as in π·(w + 1)."""
    offset, varying = formula.as_independent(*variables, as_Add=True)
    coefficients: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(varying):
        factor, rest = term.as_independent(*variables, as_Add=False)
        inner_offset, inner = _linear_combination(rest, variables) if rest.is_Add else (0, {rest: sp.S.One})
        offset += factor * inner_offset
        for part, coefficient in inner.items():
            coefficients[part] = coefficients.get(part, 0) + factor * coefficient
    return offset, coefficients
