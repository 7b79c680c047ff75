"""A worked derivation in LaTeX: to paste into a paper, for a document of its own, or as Markdown for a notebook."""

from collections.abc import Iterator

import sympy as sp

from symlr.printing.latex.article import NORMAL_LAW
from symlr.printing.latex.displays import ARTICLE_ROOM, Displays
from symlr.printing.latex.names import escaped
from symlr.printing.latex.results import add_channel, assumed, condition
from symlr.printing.worked import Paragraph, sections
from symlr.symbolic.channel.cases import as_expression
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.worked.equations import Place, Prose, Range
from symlr.symbolic.worked.explain import Explanation

_LAW_SYMBOLS = {
    "normal": r"The arguments of the normal law $\mathcal{N}$ are its mean and its variance.",
    "point": r"The law $\delta_{c}$ is the point mass at $c$.",
    "poisson": "The argument of the Poisson law is its mean.",
    "student": "The first argument of Student's law is its number of degrees of freedom.",
}
_FUNCTIONS = {
    sp.gamma: r"$\Gamma$ is the gamma function",
    sp.polygamma: r"$\psi$ is the digamma function",
    sp.besseli: "$I$ with an index and an argument is the modified Bessel function of the first kind",
    sp.besselk: "$K$ is the modified Bessel function of the second kind",
    sp.LambertW: "$W$ is Lambert's function, on the branch of its index",
    sp.hyper: "$F$ with an index on each side is the hypergeometric function",
    sp.Heaviside: r"$\operatorname{step}$ is 1 at a positive argument and 0 at a negative one",
    sp.EulerGamma: r"$\gamma_{\mathrm{E}}$ is Euler's constant",
    sp.Catalan: r"$\mathrm{G}$ is Catalan's constant",
}


class Appendix:
    """Writes the parts of one explanation on a page. With `in_markdown`, words stay plain and displays are in $$."""

    def __init__(self, explanation: Explanation, page: Displays, in_markdown: bool = False) -> None:
        self._explanation, self._page, self._in_markdown = explanation, page, in_markdown
        page.abbreviations.reserve(explanation.names)

    def channel(self) -> Iterator[str]:
        """Yield the channel as it was given, what is assumed of its parameters, and what its noises combine into."""
        page, derivation = self._page, self._explanation.derivation
        typed, combined = derivation.typed, derivation.statement
        yield "A signal $w$ is observed through"
        add_channel(page, typed)
        yield self._display()
        plain = {function.parameter for function in typed.functions}
        parameters = [symbol for symbol in typed.parameters if symbol not in plain]
        if known := assumed(page, parameters, typed.constraints):
            yield f"with {', '.join(known)}."
        laws = [part for law in typed.laws for part in (law, *(part for _, part in law.parts))]
        yield from (words for name, words in _LAW_SYMBOLS.items() if any(law.name == name for law in laws))
        if special := self._special_functions():
            yield f"Below, {', and '.join(special)}."
        if typed.is_compound and not combined.is_compound:
            yield "The noises can be combined, which gives the same law of $Y$ as"
            add_channel(page, combined)
            yield self._display()
        yield from map(self.prose, self._explanation.remarks)

    def _special_functions(self) -> list[str]:
        """Return a clause for each function in the steps whose symbol does not say what it is."""
        sides = sp.Tuple(*(as_expression(equation.right) for equation in self._explanation.equations))
        return [words for function, words in _FUNCTIONS.items() if sides.has(function)]

    def sections(self) -> dict[str, list[str]]:
        """Return the lines of each section, by its title."""
        found = sections(self._explanation.equations)
        return {title: [line for p in paragraphs for line in self._paragraph(p)] for title, paragraphs in found}

    def closing(self) -> Iterator[str]:
        """Yield how the steps were checked, and what was left out."""
        yield from map(self.prose, self._explanation.closing)

    def prose(self, sentences: Prose) -> str:
        """Return sentences with their formulas."""
        return sentences.written(str if self._in_markdown else escaped, lambda f: f"${self._page.inline(f)}$")

    def _paragraph(self, paragraph: Paragraph) -> Iterator[str]:
        page = self._page
        yield self.prose(paragraph.reason)
        for left, rights, place in paragraph.chains:
            page.chain(left, rights, self._where(place))
        yield self._display()

    def _where(self, place: Place) -> str:
        if isinstance(place, Range):
            return self._page.interval(*place)
        return self._page.steps(place) if isinstance(place, Lattice) else ""

    def _display(self) -> str:
        return f"\n$${self._page.display('aligned')}$$\n" if self._in_markdown else self._page.display()


def appendix(explanation: Explanation, in_markdown: bool = False) -> str:
    """Return the whole derivation, with a heading for each section. The LaTeX needs amsmath and amssymb."""
    derivation = explanation.derivation
    page = Displays(derivation.typed.parameters, derivation.probe, ARTICLE_ROOM)
    writer, words = Appendix(explanation, page, in_markdown), str if in_markdown else escaped
    parts = {"The channel": list(writer.channel()), **writer.sections(), "Checks": list(writer.closing())}
    parts["Checks"] += [f"\nIf ${condition(page, when)}$, {words(then)}." for when, then in explanation.conditions]
    if page.abbreviations.has_normal_law:
        parts["The channel"].append(NORMAL_LAW)
    heading = "**{}.**" if in_markdown else r"\paragraph{{{}.}}"
    return "\n\n".join("\n".join([heading.format(title), *lines]) for title, lines in parts.items())
