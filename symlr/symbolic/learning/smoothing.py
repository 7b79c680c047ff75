"""The exact results about a single-index model, from the teacher smoothed by a normal field.

The smoothed teacher p̃(y | w) = E p(y | w + √m₂ G) is a channel with one more noise. Its Fisher index is the teacher's
generative exponent, and its ratios r_k = ∂^k p̃/p̃ at w = 0 give

    ζ_k(y) = E[He_k(w/√m₂) | y] = m₂^(k/2) r_k(y)

For phase retrieval, ``abs(w)`` with m₂ = 1, it is the channel |z + w|. That has the index 2, and ζ₂ = y² − 1.

>>> from symlr.language.channel import read_channel
>>> print(smoothed(read_channel("abs(w)"), sp.S.One, ()))
Y = Abs(w + z), z ~ normal(0, 1)
"""

from collections.abc import Callable, Sequence

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.channel import Statement
from symlr.language.laws import Distribution, named_law
from symlr.language.noises import fresh_noises, holds
from symlr.language.symbols import parameters_of, w, y, z
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.algebra.polynomials import bell_polynomials
from symlr.symbolic.algebra.tidy import factored, tidy
from symlr.symbolic.channel.cases import Shown, simplest
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.fisher.parameters import Analysis
from symlr.symbolic.fisher.transform import TransformMoments
from symlr.symbolic.learning.label_law import gives_signs

_RECHECKED = 2  # orders at which a correlation that is zero in floats is checked; each takes a derivation


def smoothed(teacher: Statement, m2: sp.Expr, constraints: Sequence[sp.Basic]) -> Statement:
    """Return the smoothed teacher. `constraints` bind the parameters of m₂."""
    if any(_is_typed_in_the_field(law) for law in teacher.laws):
        raise UndecidedError(
            "symlr smooths a typed density that holds w only in floats. A formula or a named law serves."
        )
    names = fresh_noises([*teacher.parameters, *parameters_of(m2), *(law.variable for law in teacher.laws)])
    uses_z = z in {noise.variable for noise in teacher.noises}
    field = named_law("normal", (sp.S.Zero, sp.sqrt(m2)), next(names) if uses_z else z)
    formula, laws = teacher.formula, [field, *teacher.others]
    if gives_signs(teacher):
        formula, draw = _signs_as_formula(teacher.law.arguments[0], next(names))
        laws.append(draw)
    elif formula is None or uses_z:  # otherwise the teacher's first law is that of a z which nothing holds
        laws.insert(0, teacher.law)
    shift = {w: w + field.variable}
    if formula is not None:
        formula = formula.xreplace(shift)
        laws.sort(key=lambda law: law.variable != z)  # the first law of a formula is that of z
    first, *others = (law.subs(shift) for law in laws)
    return Statement(formula, first, (*teacher.constraints, *constraints), tuple(others))


def _signs_as_formula(chance: sp.Expr, noise: sp.Symbol) -> tuple[sp.Expr, Distribution]:
    """Return a formula that is 1 with this chance and else -1, and the law of the noise in it.

    A probit, whose chance is (1 + erf(x))/2, is sign(√2 x + noise). Its normal noise merges with the field's, and so
    the smoothed teacher has a closed form.
    """
    mean = sp.expand(2 * chance - 1, deep=False)
    if isinstance(mean, sp.erf):
        return sp.sign(sp.sqrt(2) * mean.args[0] + noise), named_law("normal", (sp.S.Zero, sp.S.One), noise)
    return 2 * noise - 1, named_law("bernoulli", (chance,), noise)


def _is_typed_in_the_field(law: Distribution) -> bool:
    """Whether a typed density holds w. Once smoothed it would hold a noise, which a channel's cannot."""
    if law.parts:
        return any(_is_typed_in_the_field(part) for _, part in law.parts)
    return not (law.name or law.discrete) and holds(law, w)


def zeta(analysis: Analysis, m2: sp.Expr, order: int) -> Shown:
    """Return ζ_k, given the analysis of the smoothed teacher.

    r_k is the Bell polynomial of the derivatives g_j of log p̃. Below the index they vanish, so at the index r_k is g_k,
    which is k! times the score.
    """
    derivation, scale = analysis.derivation, sp.sqrt(m2) ** order
    if order < derivation.index:
        return sp.S.Zero
    if order == derivation.index:
        return _mapped(analysis.score_shown, lambda score: scale * sp.factorial(order) * score)
    by_stratum = zip(*(derivation.g(j) for j in range(1, order + 1)), strict=True)
    ratios = [scale * bell_polynomials(g, lambda e: e)[-1] for g in by_stratum]
    return simplest(derivation.cases(ratios), derivation.probe)


def first_correlated_order(derivation: Derivation, below: int) -> int | None:
    """Return the least k with E[y He_k] ≠ 0 at full precision, among the first orders from the generative exponent on.

    It mends an information exponent that floats have put at `below`, because a correlation was too faint for them.
    """
    moments = TransformMoments(derivation, y)
    for order in range(derivation.index, below)[:_RECHECKED]:
        if moments.variance and moments.gain(order):
            return order
    return None


def preprocessing(zeta_2: Shown) -> Shown:
    """Return T = ζ₂/(1 + ζ₂), with which the top eigenvector of Σ T(y) x xᵀ is the best spectral estimate."""
    return _mapped(zeta_2, lambda value: value / (1 + value))


def spectral_ratio(analysis: Analysis, m2: sp.Expr) -> sp.Expr:
    """Return the spectral threshold 1/E[ζ₂²] = 1/(4 m₂² I), at the generative exponent 2, in its shortest form."""
    ratio = 1 / (4 * m2**2 * analysis.information)
    if not is_closed(ratio):
        return ratio
    return min(ratio, factored(ratio), tidy(ratio), key=sp.count_ops)


def _mapped(shown: Shown, change: Callable[[sp.Expr], sp.Expr]) -> Shown:
    """Change a function of y in each of its cases, and tidy those that hold no integral."""

    def changed(formula: sp.Expr) -> sp.Expr:
        return tidy(change(formula)) if is_closed(formula) else change(formula)

    return shown.map(changed) if isinstance(shown, Cases) else changed(shown)
