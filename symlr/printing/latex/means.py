"""Means, series and transforms as displayed equations."""

from collections.abc import Mapping

import sympy as sp

from symlr.language.symbols import VARIABLES, w
from symlr.printing.latex.displays import ARTICLE_ROOM, Displays
from symlr.printing.latex.width import width
from symlr.symbolic.probe import Probe

DIVERGENCE_NAMES = {"kl": r"D_{\mathrm{KL}}", "chi2": r"\chi^2", "hellinger": "H^2"}
_USUAL_LEFT = 7  # the width, in digits, that a page leaves for the left side of an equation


def _page(expressions: list[sp.Expr], lefts: list[str]) -> Displays:
    symbols = {symbol for expression in expressions for symbol in expression.free_symbols}
    parameters = sorted((symbol for symbol in symbols if symbol.name not in VARIABLES), key=str)
    return Displays(parameters, Probe(), ARTICLE_ROOM - max(0, *(width(left) - _USUAL_LEFT for left in lefts)))


def _cases(page: Displays, expression: sp.Expr) -> list[tuple[sp.Expr, str]]:
    """Return each formula of a result, with the words that follow it: the condition under which it holds."""
    if not isinstance(expression, sp.Piecewise) or any(s.name == "y" for s in expression.free_symbols):
        return [(expression, "")]
    cases = []
    for formula, holds in expression.args:
        relations = r",\ ".join(map(page.tex, sp.ordered(sp.And.make_args(holds))))
        cases.append((formula, r",\qquad " + (r"\text{otherwise}" if holds is sp.true else relations)))
    return cases


def equations(rows: Mapping[str, sp.Expr], environment: str = "align*") -> str:
    """Return ``left = right`` for each row, once for each of its cases. The left sides are already LaTeX."""
    page = _page(list(rows.values()), list(rows))
    for left, right in rows.items():
        for formula, condition in _cases(page, right):
            page.equation(left, formula, condition)
    return page.display(environment)


def mean_equation(formula: sp.Expr, mean: sp.Expr) -> str:
    """Return E_0[formula] = mean."""
    return equations({rf"\mathbb{{E}}_0\left[{_page([formula], ['']).tex(formula)}\right]": mean})


def series_equation(name: str, series: sp.Expr, order: int) -> str:
    """Return a divergence's series, with a line for each power of w in rising order."""
    page = _page([series], [DIVERGENCE_NAMES[name]])
    for polynomial, condition in _cases(page, series):
        left, sign = DIVERGENCE_NAMES[name], "="
        for term in rising_terms(polynomial):
            if sign != "=" and term.could_extract_minus_sign():
                sign, term = r"\quad {} -", -term
            page.equation(left, term, sign=sign)
            left, sign = "", r"\quad {} +"
        page.row("", rf"o\left(w^{{{order}}}\right){condition}", sign)
    return page.display()


def rising_terms(polynomial: sp.Expr) -> list[sp.Expr]:
    """Return the terms of a polynomial in the signal, the lowest power first."""
    signal = next((symbol for symbol in polynomial.free_symbols if symbol.name == w.name), w)
    return sorted(sp.Add.make_args(polynomial), key=lambda term: term.as_coeff_exponent(signal)[1])
