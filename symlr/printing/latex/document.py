"""The worked derivation as a whole document, with the Gaussian model that it leads to and a table of the checks."""

from collections.abc import Iterator, Sequence

import sympy as sp

from symlr.printing.latex.article import DOCUMENT_ROOM, article, table_of_checks
from symlr.printing.latex.names import escaped
from symlr.printing.latex.results import Results, condition
from symlr.printing.latex.worked import Appendix
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.fisher.parameters import Analysis
from symlr.symbolic.worked.explain import explain

_CREDIT = r"""The theory is that of Mergny, Ko, Krzakala and Zdeborov\'a,
\emph{Fundamental limits of Non-Linear Low-Rank Matrix Estimation}."""
_CHECKS = {
    "mass": "The total probability is 1",
    "zero_mean": "The score has mean zero",
    "density": "The likelihood agrees with the channel as it was stated",
    "hellinger": "The Hellinger limit gives the same score",
    "formula": "The score agrees with finite differences of the likelihood",
    "closed_form": "The closed form agrees with a numerical evaluation",
    "parameters": "The information agrees with derivations at other values of the parameters",
    "instances": "The formulas agree with derivations for particular functions",
}


def document(analysis: Analysis, gamma: sp.Symbol | None, order: int | None, warnings: Sequence[str]) -> str:
    """Return a document that pdflatex compiles: the channel, the results, the steps up to `order`, and the checks."""
    results = Results(analysis, gamma, DOCUMENT_ROOM)
    appendix = Appendix(explain(analysis, order), results.page)
    sections = {"The channel": list(appendix.channel()), **appendix.sections()}
    closing = [rf"{line}\par" for line in appendix.closing()]
    sections["The result, and the equivalent Gaussian model"] = [*_summary(results), *_scaling(results)]
    sections["Validity and checks"] = list(_checks(results, warnings, closing))
    return article("The Fisher information of a channel", sections, results.page, _CREDIT)


def _summary(results: Results) -> Iterator[str]:
    page = results.page
    names = f"index ${results.order}$, the score ${results.score}$"
    if results.gamma is None:
        yield rf"In summary, the {names}, the information ${results.information}$ and its inverse ${results.delta}$ are"
    else:
        yield rf"With the signal's strength ${page.tex(results.gamma)}$ put in, the {names} and ${results.delta}$ are"
    page.row(results.order, str(results.index))
    results.add_score()
    results.add_information()
    yield page.display()


def _scaling(results: Results) -> Iterator[str]:
    page, k = results.page, results.index
    size, output = page.letter("N", r"\mathsf{N}"), page.letter("Y", r"\mathsf{Y}")
    gamma = page.letter(r"\gamma", r"\gamma_{\star}") if results.gamma is None else page.tex(results.gamma)
    noise = page.letter("G", r"\mathsf{G}")

    def power(base: str, exponent: int) -> str:
        return base if exponent == 1 else f"{base}^{{{exponent}}}"

    yield (
        rf"The rest of this section is quoted from Mergny et al., under their conditions on the moments. Let $x \in "
        rf"\mathbb{{R}}^{{{size}}}$ have independent entries with one law, which does not depend on ${size}$, and let "
        rf"${gamma} > 0$ be the signal's strength. One observes a symmetric matrix, whose entries above the diagonal "
        "are independent given $x$:"
    )
    signal = rf"w = {gamma} \, {size}^{{-1/{2 * k}}} x_i x_j"
    page.row(f"{output}_{{ij}}", rf"{results.p}(\,\cdot \mid {signal}),\qquad i < j", r"\sim")
    yield page.display()
    exponent = page.tex(sp.Rational(k - 1, 2 * k))
    yield (
        rf"This is the critical scale of $w$. It is ${size}^{{{results.exponent}}}$ times that of a spike in additive "
        rf"Gaussian noise, ${size}^{{-1/2}}$, where ${results.exponent} = (1 - 1/{results.order})/2 = {exponent}$."
    )
    # Without `gamma` the score and Δ are the channel's alone, and the strength appears here.
    delta = results.delta if results.gamma else rf"\frac{{{results.delta}}}{{{power(gamma, 2 * k)}}}"
    factor = results.delta if results.gamma else rf"\frac{{{results.delta}}}{{{power(gamma, k)}}}"
    yield (
        rf"As ${size} \to \infty$, the matrix of scores has the same limiting spectrum, and the data the same mutual "
        rf"information with $x$ per row, as a spike in independent standard normal noises ${noise}_{{ij}}$. In that "
        "sense, and not entry by entry,"
    )
    spike = rf"\frac{{{power('x_i', k)} {power('x_j', k)}}}{{\sqrt{{{size}}}}}"
    page.row(
        rf"{factor} \, {results.score}({output}_{{ij}})",
        rf"{spike} + \sqrt{{{delta}}} \, {noise}_{{ij}}",
        r"\simeq",
    )
    yield page.display()
    moment = rf"\mathbb{{E}}[x_1^{{{2 * k}}}]^2"
    strength = "" if results.gamma else power(gamma, 2 * k) + r" \, "
    yield (
        f"The matrix of scores has an outlying eigenvalue when ${strength}{moment} > {results.delta}$. Its eigenvector "
        f"is then correlated with the vector of the ${power('x_i', k)}$."
    )
    if k % 2 == 0:
        yield (
            f"The signs of the $x_i$ do not show at this scale. And since the ${power('x_i', k)}$ have a positive "
            "mean, an outlier does not by itself show that anything is learned about $x$."
        )


def _checks(results: Results, warnings: Sequence[str], on_the_steps: Sequence[str]) -> Iterator[str]:
    analysis = results.analysis
    for when, then in analysis.conditions:
        yield rf"If ${condition(results.page, when)}$, {escaped(then)}.\par"
    for warning in warnings:
        yield rf"\textbf{{Warning.}} {escaped(warning)}\par"
    yield from on_the_steps
    ratio = rf"{results.p}(y \mid w)/{results.p}(y \mid 0)"
    limit = rf"2 (\sqrt{{{ratio}}} - 1)/w^{{{results.order}}}"
    yield "The result itself passed the further numerical checks below, each at a precision of its own."
    if "hellinger" in analysis.checks:
        yield rf"The Hellinger limit, that of ${limit}$ as $w \to 0$, must equal the score."
    words = dict(_CHECKS)
    if not is_closed(analysis.information):
        words["closed_form"] = "The closed terms agree with a numerical evaluation"
    if analysis.derivation.typed.functions:  # whose generic examples the derivation treats as parameters
        words["parameters"] = "The information agrees with derivations for other generic functions"
    yield from table_of_checks({words[name]: check.residual for name, check in analysis.checks.items()})
