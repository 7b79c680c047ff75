"""The worked derivation as a whole document."""

from collections.abc import Iterator, Sequence

import sympy as sp

from symlr.printing.latex.article import DOCUMENT_ROOM, article, table_of_checks
from symlr.printing.latex.names import escaped
from symlr.printing.latex.results import Results, add_channel
from symlr.symbolic.fisher.concise import concise_likelihood
from symlr.symbolic.fisher.conditional import null_density, over_the_noise, written
from symlr.symbolic.fisher.parameters import Analysis

_CREDIT = r"""The theory is that of Mergny, Ko, Krzakala and Zdeborov\'a,
\emph{Fundamental limits of Non-Linear Low-Rank Matrix Estimation}."""
_CHECKS = {
    "mass": "The total probability is 1",
    "zero_mean": "The score has mean zero",
    "density": "The likelihood agrees with the change of variable",
    "hellinger": "The Hellinger limit gives the same score",
    "formula": "The score as printed agrees with differences of the likelihood",
    "closed_form": "The closed form agrees with quadrature",
    "parameters": "The information agrees with fresh derivations at other parameters",
}
_DECIDED = {"proof": "by exact algebra", "numerical": "numerically, at rising precision"}


def document(analysis: Analysis, gamma: sp.Symbol | None, warnings: Sequence[str]) -> str:
    """Return a document that pdflatex compiles."""
    results = Results(analysis, gamma, DOCUMENT_ROOM)
    sections = {
        "Channel": _channel(results),
        "Likelihood": _likelihood(results),
        "Fisher index and score": _score(results),
        "Information": _information(results),
        "Scaling and equivalent Gaussian model": _scaling(results),
        "Validity and checks": _checks(results, warnings),
    }
    return article("Fisher quantities of a channel", sections, results.page, _CREDIT)


def _channel(results: Results) -> Iterator[str]:
    page, statement, noise = results.page, results.derivation.typed, results.derivation.model.noise
    yield "A signal $w$ is observed through"
    add_channel(page, statement, noise.normaliser if noise and not statement.is_compound else None)
    yield page.display()
    signs = [sp.Gt(s, 0, evaluate=False) for s in results.parameters if s.is_positive]
    signs += [sp.Lt(s, 0, evaluate=False) for s in results.parameters if s.is_negative]
    if assumptions := [*signs, *statement.constraints]:
        yield f"with {', '.join(f'${page.tex(relation)}$' for relation in assumptions)}."


def _likelihood(results: Results) -> Iterator[str]:
    page, derivation, p = results.page, results.derivation, results.p
    kinds = {stratum.discrete for stratum in derivation.strata}
    if len(kinds) == 2:
        kind = "a probability at each atom and a density elsewhere"
    else:
        kind = "a probability" if kinds.pop() else "a density"
    yield f"The law of the observation, {kind}, is"
    if derivation.model.law is None:
        page.equation(rf"{p}(y \mid w)", over_the_noise(derivation))
        page.equation(rf"{p}(y \mid 0)", null_density(derivation))
    else:
        cases = written(derivation.model.law.cases, derivation.probe)
        page.equation(rf"{p}(y \mid w)", concise_likelihood(cases, derivation))
    yield page.display()
    yield "It is zero at any value of $y$ that is not listed."


def _score(results: Results) -> Iterator[str]:
    page, k, g = results.page, results.index, results.page.letter("g", r"\mathsf{g}")
    yield rf"Let ${g}_j(y) = \partial_w^j \log {results.p}(y \mid w)$ at $w = 0$."
    if results.derivation.vanishing:
        yield "The lowest orders vanish at every possible output:" if k > 2 else "The first order vanishes:"
        for order, how in results.derivation.vanishing.items():
            page.row(f"{g}_{{{order}}}(y)", rf"0 \qquad \text{{({_DECIDED[how]})}}")
        yield page.display()
    strength = "" if results.gamma is None else page.tex(results.gamma**k) + " "
    score = f"{strength}{g}_{{{k}}}" + (f"/{k}!" if k > 1 else "")
    yield (
        f"The first order that does not vanish is the Fisher index, ${results.order} = {k}$. "
        f"The score ${results.score} = {score}$ is, at every possible output,"
    )
    results.add_score()
    yield page.display()


def _information(results: Results) -> Iterator[str]:
    name = results.information if results.gamma is None else f"1/{results.delta}"
    yield rf"With no signal, the mean square of the score is ${name} = \mathbb{{E}}[{results.score}^2]$:"
    results.add_information()
    yield results.page.display()


def _scaling(results: Results) -> Iterator[str]:
    page, k = results.page, results.index
    size, output = page.letter("N", r"\mathsf{N}"), page.letter("Y", r"\mathsf{Y}")
    gamma = page.letter(r"\gamma", r"\gamma_{\star}") if results.gamma is None else page.tex(results.gamma)
    noise = page.letter("G", r"\mathsf{G}")

    def power(base: str, exponent: int) -> str:
        return base if exponent == 1 else f"{base}^{{{exponent}}}"

    yield (
        rf"A planted vector $x \in \mathbb{{R}}^{{{size}}}$ with independent entries can be estimated once its "
        rf"signal is ${size}^{{{results.exponent}}}$ times that of the Gaussian spiked model:"
    )
    exponent = page.tex(sp.Rational(k - 1, 2 * k))
    page.row(results.exponent, rf"\frac{{1}}{{2}} \left(1 - \frac{{1}}{{{results.order}}}\right) = {exponent}")
    signal = rf"w = {gamma} \, {size}^{{-1/{2 * k}}} x_i x_j"
    page.row(f"{output}_{{ij}}", rf"{results.p}(\,\cdot \mid {signal}),\qquad i < j", r"\sim")
    yield page.display()
    # Without `gamma` the score and Δ are the channel's alone, and the strength appears here.
    delta = results.delta if results.gamma else rf"\frac{{{results.delta}}}{{{power(gamma, 2 * k)}}}"
    factor = results.delta if results.gamma else rf"\frac{{{results.delta}}}{{{power(gamma, k)}}}"
    yield rf"As ${size} \to \infty$ this is equivalent to a Gaussian model, which the score attains:"
    spike = rf"\frac{{{power('x_i', k)} {power('x_j', k)}}}{{\sqrt{{{size}}}}}"
    page.row(
        rf"{factor} \, {results.score}({output}_{{ij}})",
        rf"{spike} + \sqrt{{{delta}}} \, {noise}_{{ij}},\qquad {noise}_{{ij}} \sim \mathcal{{N}}(0, 1)",
        r"\simeq",
    )
    yield page.display()
    moment = rf"\mathbb{{E}}[x^{{{2 * k}}}]^2"
    strength = "" if results.gamma else power(gamma, 2 * k) + r" \, "
    yield f"The matrix of scores has an outlying eigenvalue when ${strength}{moment} > {results.delta}$."


def _checks(results: Results, warnings: Sequence[str]) -> Iterator[str]:
    analysis = results.analysis
    for when, then in analysis.conditions:
        yield rf"If ${results.condition(when)}$, {escaped(then)}.\par"
    for warning in warnings:
        yield rf"\textbf{{Warning.}} {escaped(warning)}\par"
    if results.derivation.statement.parameters:
        yield "The checks were made at sample values of the parameters that meet the assumptions."
    yield from table_of_checks({_CHECKS[name]: check.residual for name, check in analysis.checks.items()})
