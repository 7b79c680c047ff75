"""Write out a whole derivation, from the channel to the information.

section                          for a map of one noise                  for any other channel
the noise and the map            pieces, inverses and atoms              -
the likelihood                   a sum over the preimages                as stated, or with the noises integrated out
Bell polynomials                 B_j in the derivatives of log p_Z       -
derivatives of the likelihood    m_j as a mean of B_j, and its value     the value of m_j
cumulant polynomials             g_j in the m_j, and its value           the same, as is all that follows
the index and the score
the information                  the integral, its moments, its value
"""

from collections.abc import Iterator
from functools import partial
from math import floor, log10
from typing import NamedTuple

import sympy as sp

from symlr.errors import IrregularChannelError
from symlr.language.arbitrary import ArbitraryFunction
from symlr.language.channel import Statement
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.fisher.kinks import delta_places
from symlr.symbolic.fisher.parameters import Analysis
from symlr.symbolic.general.analysis import ImageAnalysis
from symlr.symbolic.worked import orders
from symlr.symbolic.worked.branches import Branches, has_plain_branches
from symlr.symbolic.worked.equations import Equation, Prose
from symlr.symbolic.worked.image import write_image
from symlr.symbolic.worked.integral import Information
from symlr.symbolic.worked.sheet import Sheet, equals

_MOST_DIGITS = 12  # of agreement that are claimed, since some quadratures are made to no more


class Explanation(NamedTuple):
    """A worked derivation, ready to be printed."""

    derivation: Derivation
    remarks: list[Prose]  # what the steps assume
    equations: list[Equation]
    left_out: list[Prose]  # a sentence for each step that could not be confirmed
    closing: list[Prose]  # how the steps were checked, and those sentences
    conditions: list[tuple[str, str]]  # the values of the parameters at which the formulas fail, as (when, then)
    names: list[str]  # of the parameters and of the notation, which an abbreviation must avoid


def explain(analysis: Analysis, order: int | None = None) -> Explanation:
    """Return the checked steps up to `order`, and at least up to the index."""
    derivation = analysis.derivation
    order = max(order or 1, derivation.index)
    if isinstance(analysis, ImageAnalysis):
        sheet = Sheet(derivation, order, analysis.instances[0])
        write_image(sheet, analysis)
    else:
        _require_no_kink(derivation, order)
        sheet = Sheet(derivation, order)
        _write_sections(sheet, analysis)
    names = [symbol.name for symbol in derivation.typed.parameters]
    names += [function.__name__ for function in sheet.notation.defined]
    remarks, closing = list(_remarks(sheet, analysis)), [_how_checked(sheet, derivation.typed), *sheet.left_out]
    return Explanation(derivation, remarks, sheet.equations, sheet.left_out, closing, analysis.conditions, names)


def _write_sections(sheet: Sheet, analysis: Analysis) -> None:
    derivation, channel = analysis.derivation, analysis.derivation.model.affine
    branches = Branches(sheet, channel) if channel and has_plain_branches(channel) else None
    if branches:
        branches.write_map()
    orders.write_likelihood(sheet, branches)
    if branches:
        branches.write_bell_polynomials()
    orders.write_ratios(sheet, branches)
    is_zero = [all(g == 0 for g in derivation.g(j)) for j in range(1, sheet.order + 1)]
    orders.write_cumulants(sheet, is_zero, partial(orders.g_value, sheet))
    orders.write_score(sheet, analysis.score_shown)
    information = Information(sheet, analysis)
    information.write()
    information.write_coefficients()


def _remarks(sheet: Sheet, analysis: Analysis) -> Iterator[Prose]:
    """Yield what is assumed of each arbitrary function, and the signs that the steps take for granted."""
    for function in analysis.derivation.typed.functions:
        yield _described(sheet, function)
    for sign in _assumed_signs(analysis):
        yield sheet.prose("The steps are written for {0}. The score and the information hold without that.", sign)


def _described(sheet: Sheet, function: ArbitraryFunction) -> Prose:
    properties = {"smooth": True, "even": function.parity > 0, "odd": function.parity < 0}
    properties |= {"increasing": function.direction > 0, "decreasing": function.direction < 0}
    words = "Here {0} is any " + ", ".join(word for word, holds in properties.items() if holds)
    if function.is_density:
        words += " density that is positive on the whole line, and for which the means below are finite"
    else:
        words += " function"
    values = [equals(sp.Function(function.spelled(order))(point), value) for order, point, value in function.values]
    words += ", with {1}." if values else "."
    if function.parity:
        words += " The formulas are simplified by its symmetry."
    return sheet.prose(words, function.parameter, *([sheet.listed(values)] if values else []))


def _how_checked(sheet: Sheet, statement: Statement) -> Prose:
    words = (
        "Both sides of each step towards the information were evaluated numerically, with finite differences for the "
        "derivatives of the likelihood, and quadrature or summation for the means. They agree to {0} digits or more."
    )
    if statement.functions:
        words += " An example stood in for each arbitrary function."
    if len(statement.parameters) > len(statement.functions):
        words += " The parameters had sample values that meet the assumptions."
    worst = max((equation.residual for equation in sheet.equations), default=0.0)
    return sheet.prose(words, sp.Integer(floor(-log10(max(worst, 10**-_MOST_DIGITS)))))


def _require_no_kink(derivation: Derivation, order: int) -> None:
    """Refuse an order at which g_j holds a delta function, which the polynomials would multiply by a jump."""
    for j in range(derivation.index + 1, order + 1):
        if places := delta_places(derivation, j):
            raise IrregularChannelError(
                f"The steps stop at order {j - 1}. The signal moves a kink of the density at y = {places[0]}, which "
                f"puts a delta function into g_{j}; g({j}) gives it."
            )
        derivation.g(j)  # refuses an order that differs between the two sides of w = 0


def _assumed_signs(analysis: Analysis) -> list[sp.Basic]:
    """Return the signs that the steps rest on, and the results do not.

    In sign(a*z + w), the atom 1 comes from z > 0 only if a > 0. The score and the information hold for either sign.
    """
    probe, found = analysis.regime.derivation.probe, []
    for constant in probe.decisions.open_signs:
        if not constant.free_symbols <= set(probe.values):  # it holds the signal or a step too
            continue
        is_positive = probe.value(constant) > 0
        if any((other.probe.value(constant) > 0) != is_positive for other in analysis.regime.others):
            oriented = constant if is_positive else -constant
            found.append(sp.Gt(oriented.as_content_primitive()[1], 0, evaluate=False))
    return list(dict.fromkeys(found))
