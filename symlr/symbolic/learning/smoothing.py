"""A teacher smoothed by a normal field, p̃(y | w) = E p(y | w + √m₂ G), is a channel with one more noise.

Its Fisher index is the teacher's generative exponent, and its ratios r_k = ∂^k p̃/p̃ at w = 0 give

    ζ_k(y) = E[He_k(w/√m₂) | y] = m₂^(k/2) r_k(y)
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.channel import Statement
from symlr.language.laws import Distribution, named_law
from symlr.language.noises import fresh_noises, holds
from symlr.language.symbols import parameters_of, w, z
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.algebra.polynomials import bell_polynomials
from symlr.symbolic.algebra.tidy import factored, tidy
from symlr.symbolic.channel.cases import Shown, simplest
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.fisher.parameters import Analysis
from symlr.symbolic.learning.teacher import ExactTeacher, derive_teacher

_REACH = 9.5  # standard deviations of the field, beyond which lies 2e-21 of its mass


def smoothed(teacher: Statement, m2: sp.Expr, constraints: Sequence[sp.Basic]) -> Statement:
    """Return the smoothed teacher. `constraints` bind the parameters of m₂."""
    names = fresh_noises([*teacher.parameters, *parameters_of(m2), *(law.variable for law in teacher.laws)])
    formula, law, others = teacher.formula, teacher.law, list(teacher.others)
    is_free = z not in {noise.variable for noise in teacher.noises}
    field = named_law("normal", (sp.S.Zero, sp.sqrt(m2)), z if is_free else next(names))
    if formula is None and law.name == "bernoulli":  # a teacher's labels are then -1 and 1
        coin = next(names)
        if isinstance(bias := sp.expand(2 * law.arguments[0] - 1, deep=False), sp.erf):  # a probit, which then closes
            formula, draw = sp.sign(sp.sqrt(2) * bias.args[0] + coin), named_law("normal", (sp.S.Zero, sp.S.One), coin)
        else:
            formula, draw = 2 * coin - 1, named_law("bernoulli", law.arguments, coin)
        others.append(draw)
        is_free = True
    if any(_is_typed_in_the_field(one) for one in teacher.laws):
        raise UndecidedError(
            "symlr smooths a typed density that holds w only in floats. A formula or a named law serves."
        )
    shift = {w: w + field.variable}
    laws = [field, *(one.subs(shift) for one in others)]
    if formula is None or not is_free:
        laws.insert(0, law.subs(shift))
    elif field.variable != z:
        laws.sort(key=lambda one: one.variable != z)
    formula = None if formula is None else formula.xreplace(shift)
    return Statement(formula, laws[0], (*teacher.constraints, *constraints), tuple(laws[1:]))


def _is_typed_in_the_field(law: Distribution) -> bool:
    """Whether a typed density holds w. It would then hold a noise, which a channel's cannot."""
    if law.parts:
        return any(_is_typed_in_the_field(part) for _, part in law.parts)
    return not (law.name or law.discrete) and holds(law, w)


def teacher_within_reach(teacher: Statement, m2: float) -> ExactTeacher:
    """Analyse a teacher. One with endless pieces, such as floor(w), is held constant where the field never goes."""
    try:
        return derive_teacher(teacher)
    except UndecidedError:
        if teacher.formula is None or teacher.noises:
            raise
        reach = sp.Rational(f"{_REACH * m2**0.5:.3g}")
        return derive_teacher(replace(teacher, formula=teacher.formula.xreplace({w: sp.Max(-reach, sp.Min(w, reach))})))


def _mapped(shown: Shown, change: Callable[[sp.Expr], sp.Expr]) -> Shown:
    def changed(formula: sp.Expr) -> sp.Expr:
        return tidy(change(formula)) if is_closed(formula) else change(formula)

    return shown.map(changed) if isinstance(shown, Cases) else changed(shown)


def zeta(analysis: Analysis, m2: sp.Expr, order: int) -> Shown:
    """Return ζ_k. r_k is the Bell polynomial of the g_j, and so k! times the score at the index."""
    derivation, scale = analysis.derivation, sp.sqrt(m2) ** order
    if order < derivation.index:
        return sp.S.Zero
    if order == derivation.index:
        return _mapped(analysis.score_shown, lambda score: scale * sp.factorial(order) * score)
    by_stratum = zip(*(derivation.g(j) for j in range(1, order + 1)), strict=True)
    ratios = [scale * bell_polynomials(g, lambda e: e)[-1] for g in by_stratum]
    return simplest(derivation.cases(ratios), derivation.probe)


def preprocessing(zeta_2: Shown) -> Shown:
    """Return T = ζ₂/(1 + ζ₂)."""
    return _mapped(zeta_2, lambda value: value / (1 + value))


def spectral_ratio(analysis: Analysis, m2: sp.Expr) -> sp.Expr:
    """Return the spectral threshold 1/E[ζ₂²] = 1/(4 m₂² I), at the generative exponent 2."""
    ratio = 1 / (4 * m2**2 * analysis.information)
    return min(ratio, factored(ratio), tidy(ratio), key=sp.count_ops) if is_closed(ratio) else ratio
