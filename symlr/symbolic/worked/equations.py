"""The parts of a worked derivation: equations, the places where they hold, and the sentences that justify them.

For abs(z + w), one equation is m_2(y) = y² - 1. It holds on the `Range` y > 0, stands in the section "Derivatives of
the likelihood", and follows a sentence that defines m_j. Nothing here knows of text or LaTeX.
"""

from collections.abc import Callable, Iterator, Mapping
from string import Formatter
from typing import NamedTuple, TypeAlias

import sympy as sp

from symlr.language.symbols import y
from symlr.symbolic.channel.cases import Shown
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.maps.lattice import Lattice


class Prose(NamedTuple):
    """Sentences with formulas in them. Each ``{field}`` of the template names a formula, or further prose.

    >>> Prose("Let {0} be small.", {"0": y}).written(str.upper, lambda formula: f"${formula}$")
    'LET $y$ BE SMALL.'
    """

    template: str
    fields: Mapping[str, "sp.Basic | Prose"]

    def written(self, words: Callable[[str], str], formula: Callable[[sp.Basic], str]) -> str:
        """Return the sentences, given how to write words and how to write a formula."""
        return "".join(self._parts(words, formula))

    def _parts(self, words: Callable[[str], str], formula: Callable[[sp.Basic], str]) -> Iterator[str]:
        for literal, name, _, _ in Formatter().parse(self.template):
            yield words(literal)
            if name is not None:
                field = self.fields[name]
                yield field.written(words, formula) if isinstance(field, Prose) else formula(field)


class Range(NamedTuple):
    """An open interval of a variable."""

    variable: sp.Symbol
    lo: sp.Expr
    hi: sp.Expr

    @property
    def condition(self) -> sp.Basic:
        """The inequalities, without those that an infinite end makes idle."""
        bounds = []
        if not self.lo.is_infinite:
            bounds.append(sp.Gt(self.variable, self.lo, evaluate=False))
        if not self.hi.is_infinite:
            bounds.append(sp.Lt(self.variable, self.hi, evaluate=False))
        return sp.And(*bounds)


Place: TypeAlias = Range | Lattice | None  # None is wherever the symbols have a meaning: for y, every possible output


class Equation(NamedTuple):
    """One step. Neighbours with one `reason` share a paragraph, and those with one left side form a chain."""

    title: str  # of its section
    reason: Prose
    left: sp.Expr
    right: Shown  # a Float makes the equation approximate
    place: Place = None
    residual: float = float("nan")  # the largest relative difference between the sides, once they have been compared

    @property
    def is_approximate(self) -> bool:
        """Whether the right side is a rounded number."""
        return isinstance(self.right, sp.Float)


class Graded(sp.Add):
    """A polynomial that is written from its lowest degree up, as Bell and cumulant polynomials are."""

    def as_ordered_terms(self, order: str | None = None, data: bool = False) -> list[sp.Expr]:
        """Return the terms in the order of their degrees."""

        def degree(term: sp.Expr) -> int:
            return sum(factor.as_base_exp()[1] for factor in sp.Mul.make_args(term) if not factor.is_Number)

        return sorted(self.args, key=lambda term: (degree(term), len(term.free_symbols), sp.default_sort_key(term)))

    @classmethod
    def of(cls, polynomial: sp.Expr) -> sp.Expr:
        """Return a sum as a graded one, and a single term as it is."""
        return cls(*polynomial.args, evaluate=False) if polynomial.is_Add else polynomial


def condition_of(place: Place) -> sp.Basic:
    """Return a place as a condition on its variable."""
    if isinstance(place, Lattice):
        return sp.And(place.in_range(), place.on_a_step())
    return sp.true if place is None else place.condition


def output_of(stratum: Stratum) -> sp.Expr:
    """Return the argument of a function on this stratum: an atom's value, as in m_1(0), and otherwise y."""
    return stratum.output if stratum.is_atom else y


def place_of(stratum: Stratum) -> Place:
    """Return the outputs of a stratum. An atom needs none, since its equations hold its value and no y."""
    if stratum.is_atom:
        return None
    if stratum.discrete:
        step = stratum.coordinate
        index = stratum.preimages.get(step, y)
        return Lattice(index, stratum.start, stratum.end, stratum.output, step, limit=stratum.limit)
    return Range(y, stratum.lo, stratum.hi)
