"""A worked derivation as text, and its division into sections, paragraphs and chains, which LaTeX shares."""

import textwrap
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import y
from symlr.printing.report import Report
from symlr.symbolic.channel.cases import Shown, as_expression
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.worked.equations import Equation, Place, Prose, Range
from symlr.symbolic.worked.explain import Explanation

_WIDTH = 100  # characters of a line of prose
_INDENT = "    "
_TIE = "\N{NO-BREAK SPACE}"  # keeps a formula on one line


class Chain(NamedTuple):
    """``left = a = b = ...``, all in one place."""

    left: sp.Expr
    rights: list[Shown]
    place: Place


class Paragraph(NamedTuple):
    """A reason, and the equations that follow from it."""

    reason: Prose
    chains: list[Chain]


def sections(equations: Iterable[Equation]) -> Iterator[tuple[str, list[Paragraph]]]:
    """Yield the title of each section, with its paragraphs."""
    for title, in_section in groupby(equations, lambda e: e.title):
        paragraphs = []
        for reason, in_paragraph in groupby(in_section, lambda e: e.reason):
            links = groupby(in_paragraph, lambda e: (e.left, e.place))
            chains = [Chain(left, [e.right for e in chain], place) for (left, place), chain in links]
            paragraphs.append(Paragraph(reason, chains))
        yield title, paragraphs


def as_text(explanation: Explanation, channel: str) -> str:
    """Return the whole derivation of a channel, which is given in words."""
    report = Report(explanation.names)

    def prose(sentences: Prose) -> str:
        words = sentences.written(str, lambda formula: report.text(formula).replace(" ", _TIE))
        return textwrap.fill(words, _WIDTH, break_long_words=False, break_on_hyphens=False).replace(_TIE, " ")

    blocks = [f"The channel is {channel}.", *map(prose, explanation.remarks)]
    for number, (title, paragraphs) in enumerate(sections(explanation.equations), start=1):
        blocks.append(f"{number}. {title}")
        for reason, chains in paragraphs:
            words = prose(reason)
            lines = [line for chain in chains for line in _lines(chain, report)]
            lines += [f"where {line}" for line in report.definitions()]
            blocks.append("\n".join([words, *(_INDENT + line for line in lines)]))
    if report.abbreviations.has_normal_law:
        blocks.insert(1, "Phi and phi are the standard normal distribution function and density.")
    blocks += [f"If {when}, {then}." for when, then in explanation.conditions]
    return "\n\n".join([*blocks, *map(prose, explanation.closing)])


def _lines(chain: Chain, report: Report) -> list[str]:
    """Return a line for each right side and for each of its cases, with the equals signs under one another."""
    left = report.text(chain.left)
    lines: list[str] = []
    for right in chain.rights:
        first, *others = report.cases(as_expression(right))
        sign = "~" if isinstance(right, sp.Float) else "="
        lines.append(f"{' ' * len(left) if lines else left} {sign} {first}")
        lines += [" " * (len(left) + 3) + case for case in others]
    if where := _where(chain.place, report):
        lines[-1] += f"   for {where}"
    return lines


def _where(place: Place, report: Report) -> str:
    if isinstance(place, Range):
        variable, lo, hi = map(report.text, place)
        if place.hi.is_infinite:
            return "" if place.lo.is_infinite else f"{variable} > {lo}"
        return f"{variable} < {hi}" if place.lo.is_infinite else f"{lo} < {variable} < {hi}"
    if isinstance(place, Lattice):
        counter = y if place.value == place.counter else place.counter
        steps = f"whole {report.text(counter)}"
        if not place.first.is_infinite:
            steps += f" from {report.text(place.first)}"
        if not place.last.is_infinite:
            steps += f" up to {report.text(place.last)}"
        return steps if counter == y else f"y = {report.text(place.value)} with {steps}"
    return ""
