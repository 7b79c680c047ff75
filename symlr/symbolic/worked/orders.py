"""The steps from p(y|w) to the score, which every kind of channel shares.

With m_j the j-th derivative of p(y|w) in w at 0, over p(y|0), the derivatives g_j of log p(y|w) are the cumulant
polynomials g_1 = m_1, g_2 = m_2 - m_1², and so on. The first that does not vanish gives the index and the score.

For poisson(exp(w)): m_1 = y - 1 and m_2 = y² - 3y + 1, so g_1 = y - 1 and g_2 = -1.

A map of one noise hands in its `Branches`, which write each m_j in Bell polynomials before its value is given.
"""

from collections.abc import Callable, Sequence

import sympy as sp

from symlr.language.symbols import w, y
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.polynomials import bell_polynomials, cumulant_polynomials, next_cumulant
from symlr.symbolic.algebra.tidy import reduced, size
from symlr.symbolic.channel.cases import Shown, simplest
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.channel.strata import Stratum, tidy_on
from symlr.symbolic.channel.taylor import TINY
from symlr.symbolic.fisher.conditional import written
from symlr.symbolic.worked.branches import MAX_EXPANDED, Branches, on_recurrences
from symlr.symbolic.worked.equations import Graded, Prose, output_of, place_of
from symlr.symbolic.worked.sheet import LONGEST, Sheet, equals, is_short

RATIOS_TITLE = "Derivatives of the likelihood"
RATIOS = "Let {m_j} be the {j}-th derivative of {likelihood} in {w} at {at_rest}, divided by {null}."
_HOW_DECIDED = {"proof": "", "numerical": " This was found numerically, at rising precision."}


def write_likelihood(sheet: Sheet, branches: Branches | None) -> None:
    """Write p(y|w), and then p(y|0) on each stratum."""
    derivation, notation = sheet.derivation, sheet.notation
    sheet.title = "The likelihood"
    if branches:
        branches.write_likelihood()
    else:
        sheet.say("Let {likelihood} be {0} under the signal {w}. {1}", _kind(sheet), _origin(sheet))
        with sheet.optional(notation.p()):
            sheet.state(notation.p(), written(derivation.model.law_at(TINY).cases, sheet.probe))
    if len({stratum.discrete for stratum in derivation.strata}) == 2:
        sheet.say("With no signal, the atoms have these probabilities, and the other outputs this density:")
    else:
        sheet.say("With no signal, this is")
    for stratum in derivation.strata:
        left = notation.p(output_of(stratum), sp.S.Zero)
        with sheet.optional(left):
            general = branches.null(stratum) if branches else None
            sheet.state(left, general, _null_value(sheet, stratum), place=place_of(stratum))


def _kind(sheet: Sheet) -> Prose:
    kinds = {stratum.discrete for stratum in sheet.derivation.strata}
    if len(kinds) == 2:
        return sheet.prose("the probability of {y} at each atom of {Y}, and its density elsewhere,")
    return sheet.prose("the probability that {Y} equals {y}" if kinds.pop() else "the density of {Y} at {y}")


def _origin(sheet: Sheet) -> Prose:
    """Return where p(y|w) comes from, for a channel whose branches are not listed."""
    derivation = sheet.derivation
    if derivation.statement.formula is None:
        return sheet.prose("The stated law gives")
    if derivation.statement.is_compound:
        origin = "Integrating or summing the noises out gives"
    else:
        origin = (
            "Each value of the noise that yields {y} contributes its density, divided by the absolute slope of the "
            "channel in the noise there. This gives"
        )
    return sheet.prose(origin if derivation.model.law else origin + ", for {w} just above zero,")


def _null_value(sheet: Sheet, stratum: Stratum) -> sp.Expr | None:
    """Return p(y|0) on a stratum: its weight, which is a density in its own coordinate, as a density in y."""
    weight = stratum.weight
    if stratum.transitions:  # the weight holds the other preimages as functions of the first, which is long
        return None
    if not stratum.discrete and stratum.coordinate != y:
        slope = stratum.output.diff(stratum.coordinate)
        at_output = sheet.probe.extended({y: sheet.checker.outputs[stratum][0]})
        weight = weight / slope * at_output.decide_sign(replace_free(slope, dict(stratum.preimages)))
    in_y = replace_free(weight, dict(stratum.preimages))
    if not stratum.discrete and size(in_y) <= LONGEST:
        in_y = min(in_y, tidy_on(in_y, stratum.lo, stratum.hi, sheet.probe), key=size)
    return sheet.readable(in_y, stratum)


def write_ratios(sheet: Sheet, branches: Branches | None) -> None:
    """Write each m_j on each stratum, and why those below the index vanish."""
    derivation, notation = sheet.derivation, sheet.notation
    sheet.title = RATIOS_TITLE
    opening = sheet.prose(RATIOS + "{0}", branches.rules() if branches else sheet.prose(""))
    for order in range(1, sheet.order + 1):
        remark = _remark_on(order, sheet, branches)
        if order == 1:
            remark = sheet.prose("{0} {1}", opening, remark) if remark else opening
        if remark:
            sheet.say("{0}", remark)
        for i, stratum in enumerate(derivation.strata):
            left = notation.m(order, output_of(stratum))
            with sheet.optional(left):
                general = branches.mean(order, stratum) if branches else None
                value = _ratio_value(sheet, order, i, is_needed=general is None)
                sheet.state(left, general, value, place=place_of(stratum))


def _remark_on(order: int, sheet: Sheet, branches: Branches | None) -> Prose | None:
    """Return why an order vanishes, or how it stands to the index; None if there is nothing new to say."""
    derivation = sheet.derivation
    if order < derivation.index:
        cause = branches.why_zero(order) if branches else None
        if cause is None:
            cause = sheet.prose("its terms cancel" if branches else "the likelihood has no term in {0}", w**order)
        return sheet.prose(
            f"Here {{0}} vanishes, because {{1}}.{_HOW_DECIDED[derivation.vanishing[order]]}",
            sheet.notation.symbol("m", order),
            cause,
        )
    if order == derivation.index > 1:
        return sheet.prose(f"Order {order} is the first that does not vanish.")
    if order == derivation.index + 1:
        return sheet.prose("The higher orders follow in the same way.")
    return None


def _ratio_value(sheet: Sheet, order: int, i: int, is_needed: bool) -> sp.Expr | None:
    """Return m_j on stratum i, in y. A long one is returned only if it `is_needed`, there being no other formula."""
    derivation = sheet.derivation
    stratum, gs = derivation.strata[i], [derivation.g(j)[i] for j in range(1, order + 1)]
    if not is_needed and sum(map(size, gs)) > 4 * LONGEST:
        return None
    if order == derivation.index:
        in_y = derivation.scores_in_y[i] * sp.factorial(order)
    else:
        # The derivation keeps the g_j. Bell polynomials undo the cumulant polynomials.
        in_y = stratum.in_y(bell_polynomials(gs, sp.S if stratum.keeps_its_form else reduced)[-1], sheet.probe)
    short = sheet.readable(in_y, stratum)
    return in_y if short is None and is_needed else short


def write_cumulants(sheet: Sheet, is_zero: Sequence[bool], value: Callable[[int], Shown | None]) -> None:
    """Write each g_j as a cumulant polynomial, then without the m_j that vanish, and then its `value` if it has one."""
    notation = sheet.notation
    sheet.title = "Cumulant polynomials"
    sheet.say(
        "Let {g_j} be the {j}-th derivative of {0} in {w} at {at_rest}. The {g_j} follow from the {m_j} as cumulants "
        "do from moments." + on_recurrences(sheet.order) + " At every possible output,",
        sp.log(notation.p(y, w)),
    )
    orders = range(1, sheet.order + 1)
    ms, gs = [notation.m(j) for j in orders], [notation.g(j) for j in orders]
    expanded = cumulant_polynomials(ms[:MAX_EXPANDED])
    # Each term of m_j is a product of g's whose orders add up to j, so m_j vanishes if each such product does.
    bells = bell_polynomials([sp.S.Zero if zero else sp.S.One for zero in is_zero])[1:]
    zeros = {m: sp.S.Zero for m, bell in zip(ms, bells, strict=True) if bell == 0}
    zeros |= {g: sp.S.Zero for g, zero in zip(gs, is_zero, strict=True) if zero}
    for j, g in zip(orders, gs, strict=True):
        polynomial = expanded[j - 1] if j <= MAX_EXPANDED else next_cumulant(ms[:j], gs[: j - 1])
        with sheet.optional(g):
            sheet.state(g, Graded.of(polynomial), Graded.of(polynomial.xreplace(zeros)), value(j))


def g_value(sheet: Sheet, order: int) -> Shown | None:
    """Return g_j in its fewest cases, or None if it is too long to be of use."""
    derivation = sheet.derivation
    if sum(map(size, derivation.g(order))) > 4 * LONGEST * len(derivation.strata):
        return None
    return _if_short(sheet, simplest(derivation.cases(derivation.g(order)), sheet.probe))


def _if_short(sheet: Sheet, shown: Shown) -> Shown | None:
    """Return a function of y with its roots named, or None if it is too long to be of use."""
    named = shown.map(sheet.with_names) if isinstance(shown, Cases) else sheet.with_names(shown)
    return named if is_short(named) else None


def write_score(sheet: Sheet, score: Shown) -> None:
    """Write the index and the score."""
    notation, k = sheet.notation, sheet.derivation.index
    sheet.title = "The index and the score"
    generalised = " The usual score is zero here, and {S} is the one for the parameter {1}." if k > 1 else ""
    sheet.say(
        f"The first {{g_j}} that is not identically zero has {{0}}, so the Fisher index is {k}. The score {{S}} is the "
        "coefficient of {1} in {2}." + generalised + " Thus",
        equals(notation.symbol("j"), k),
        w**k,
        sp.log(notation.p(y, w)),
    )
    sheet.state(notation.score(), notation.g(k) / sp.factorial(k), _if_short(sheet, score))
