"""The origin and the scale of a teacher's labels, which say nothing of the field.

``10**7 - 4*abs(w) - z`` tells as much of w as ``abs(w) + z/4`` does. The solvers are given the second, so that floats
lose no digits to the offset, and their tolerances suit labels of any size. `teachers.units` converts the labels.
"""

from dataclasses import replace

import sympy as sp

from symlr.language.channel import Statement
from symlr.language.symbols import w


def without_units(teacher: Statement) -> tuple[sp.Expr, sp.Expr, Statement]:
    """Return an offset, a scale and a teacher G, such that the given teacher is offset + scale·G.

    G has no constant term, and its greatest coefficient is 1. So every affine change of a formula has the same G. A
    likelihood is left as it is.

    >>> from symlr.language.channel import read_channel
    >>> offset, scale, standard = without_units(read_channel("10**7 - 4*abs(w) - z"))
    >>> offset, scale, standard.formula
    (10000000, -4, z/4 + Abs(w))
    """
    variables = [w, *(law.variable for law in teacher.noises), *teacher.parameters]
    if teacher.formula is None or not teacher.formula.has(*variables):
        return sp.S.Zero, sp.S.One, teacher
    offset, coefficients = _linear_combination(teacher.formula, variables)
    scale = max((coefficients[term] for term in sp.ordered(coefficients)), key=abs)  # a tie goes to the same term
    formula = sp.Add(*(coefficient / scale * term for term, coefficient in coefficients.items()))
    return offset, scale, replace(teacher, formula=formula)


def _linear_combination(formula: sp.Expr, variables: list[sp.Symbol]) -> tuple[sp.Expr, dict[sp.Expr, sp.Expr]]:
    """Return the constant term of a sum, and the coefficient of each other term.

    Brackets are opened only where a constant multiplies them: π·(w + 1) gives π and {w: π}, but z·(w + 1) is one term.
    """
    if not formula.is_Add:
        factor, rest = formula.as_independent(*variables, as_Add=False)
        if not rest.is_Add:
            return sp.S.Zero, {rest: factor}
        offset, inner = _linear_combination(rest, variables)
        return factor * offset, {term: factor * coefficient for term, coefficient in inner.items()}
    offset, varying = formula.as_independent(*variables, as_Add=True)
    coefficients: dict[sp.Expr, sp.Expr] = {}
    for summand in sp.Add.make_args(varying):
        inner_offset, inner = _linear_combination(summand, variables)
        offset += inner_offset
        for term, coefficient in inner.items():
            coefficients[term] = coefficients.get(term, 0) + coefficient
    return offset, coefficients
