"""Normal noise that is only ever added to the teacher's field, and so costs no integral of its own.

The field w is normal. So is the *index* u = w + √Δ ξ, for a standard normal ξ. A teacher that depends on w and ξ only
through u is therefore a simpler teacher, whose field has a variance that is greater by Δ. ``sign(w + z/2)`` is sign(u),
with Δ = 1/4. In ``sign(w) + z/2`` the noise is added to the label, and stays.
"""

from dataclasses import replace

import sympy as sp

from symlr.language.channel import Statement
from symlr.language.noises import holds
from symlr.language.symbols import w
from symlr.symbolic.algebra.tidy import multiply_out


def without_field_noise(teacher: Statement) -> tuple[sp.Expr, Statement]:
    """Return Δ, and the teacher as a channel in the index.

    >>> from symlr.language.channel import read_channel
    >>> variance, rest = without_field_noise(read_channel("abs(w + z/2) + laplace(0, 1)"))
    >>> variance, rest.formula
    (1/4, u + Abs(w))
    """
    variance, noises = sp.S.Zero, teacher.noises
    for law in noises:
        if law.name != "normal" or holds(law, w, *(other.variable for other in noises)):
            continue
        ratio = _ratio_to_field(_uses(teacher, law.variable), law.variable)
        if ratio is not None:
            mean, deviation = law.arguments
            variance += (ratio * deviation) ** 2
            teacher = _with_value(teacher, law.variable, mean)
    return variance, teacher


def _uses(teacher: Statement, noise: sp.Symbol) -> sp.Tuple:
    """Return all that the field or this noise can act through: the formula, and what the other laws hold."""
    uses: list[sp.Expr] = []
    for law in teacher.laws:
        if law.variable != noise:
            uses += law.arguments if law.name else law.expressions
    if teacher.formula is not None:
        uses.append(teacher.formula)
    return sp.Tuple(*uses)


def _ratio_to_field(uses: sp.Tuple, noise: sp.Symbol) -> sp.Expr | None:
    """Return c if w and the noise occur only as w + c·noise.

    Each sum that is linear in both suggests a c. It is the right one if the noise cancels everywhere once w is
    replaced by w − c·noise, and the sums are multiplied out.
    """
    for total in sp.ordered(uses.atoms(sp.Add)):
        linear = sp.Add(*(term for term in total.args if (term.diff(w) + term.diff(noise)).is_number))
        if linear.has(w) and linear.has(noise):
            ratio = linear.diff(noise) / linear.diff(w)
            shifted = uses.xreplace({w: w - ratio * noise})
            if not shifted.replace(lambda e: e.is_Add and e.has(noise), multiply_out).has(noise):
                return ratio
    return None


def _with_value(teacher: Statement, noise: sp.Symbol, value: sp.Expr) -> Statement:
    """Return the teacher with a constant in the place of a noise."""
    change = {noise: value}
    if teacher.formula is not None:
        teacher = replace(teacher, formula=teacher.formula.xreplace(change))
    if teacher.law.variable != noise:  # a statement always has a law of z, even if nothing holds z
        teacher = replace(teacher, law=teacher.law.subs(change))
    return replace(teacher, others=tuple(law.subs(change) for law in teacher.others if law.variable != noise))
