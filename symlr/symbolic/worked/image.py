"""The steps for Y = h(V), where h is an arbitrary function whose branches are unknown.

With q(u|w) the density of V, p(y|w) is the sum of q(u|w)/|h'(u)| over the u with h(u) = y. The sum is linear, so the
derivatives in w pass through it. For h(z + w) under a density p, that gives

    m_1(y) = -Σ p'(u)/|h'(u)|  /  Σ p(u)/|h'(u)|.

No numbers can be put into these formulas as they stand. So the sheet is that of an instance, a particular h that turns,
and each equation is checked with that instance put into it.
"""

import sympy as sp

from symlr.language.symbols import y
from symlr.symbolic.algebra.implicit import Integral
from symlr.symbolic.channel.images import Pushforward
from symlr.symbolic.fisher.conditional import written
from symlr.symbolic.general.analysis import ImageAnalysis
from symlr.symbolic.worked import orders
from symlr.symbolic.worked.integral import INFORMATION, begin_coefficients, measured_coefficient
from symlr.symbolic.worked.sheet import Sheet, equals


def write_image(sheet: Sheet, analysis: ImageAnalysis) -> None:
    """Write every section."""
    general, notation = analysis.derivation, sheet.notation
    _write_likelihood(sheet, analysis)

    sheet.title = orders.RATIOS_TITLE
    sheet.say(orders.RATIOS + " The sum over the preimages is linear, so the derivatives pass through it.")
    for j in range(1, sheet.order + 1):
        if j < general.index <= general.inner.derivation.index:
            sheet.say(orders.RATIOS + " Below the index, the density of {U} does not change with {w}.")
        elif j < general.index:
            sheet.say(orders.RATIOS + " Below the index the terms cancel, in pairs since the map is even.")
        elif j == general.index > 1:
            sheet.say("The sum over the preimages is linear, so the further derivatives pass through it.")
        sheet.state(notation.m(j), general.image(j) / general.image(0))

    orders.write_cumulants(sheet, [j < general.index for j in range(1, sheet.order + 1)], general.g_in_y)
    orders.write_score(sheet, analysis.score_shown)

    sheet.title = "The information"
    sheet.say(INFORMATION + " The integrand is zero where {y} has no preimage.")
    information = notation.measure(notation.symbol("I"), lambda _: sheet.derivation.information)
    definition = Integral(notation.score() ** 2 * notation.p(y, sp.S.Zero), (y, -sp.oo, sp.oo))
    sheet.state(information, definition, analysis.information)

    begin_coefficients(sheet)
    for j in range(general.index + 1, sheet.order + 1):
        with sheet.optional(1 / notation.symbol("Delta", j)):
            sheet.state(measured_coefficient(sheet, j)[0], general.mean_square(j))


def _write_likelihood(sheet: Sheet, analysis: ImageAnalysis) -> None:
    general, notation = analysis.derivation, sheet.notation
    inner, argument = general.inner.derivation, notation.symbol("U")
    assert inner.typed.formula is not None
    noises = {law.variable: sp.Symbol(law.variable.name.capitalize()) for law in general.typed.noises}
    sheet.title = "The likelihood"
    sheet.say(
        "The channel is {0}, with {1}. Let {likelihood} be the density of {Y} at {y} under the signal {w}. If the map "
        "is constant on no interval, each preimage of {y} contributes the density of {U} there, divided by the "
        "absolute slope of the map.",
        equals(sp.Symbol("Y"), general.outer.h.xreplace({y: argument})),
        equals(argument, inner.typed.formula.xreplace(noises)),
    )
    if inner.model.law:
        density = written(inner.model.law.cases, inner.probe).piecewise()
        sheet.state(notation.p(), Pushforward.of(general.outer.h, density, y, y))
    sheet.state(notation.p(y, sp.S.Zero), general.image(0))
