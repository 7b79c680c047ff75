"""A report as text for people: one labelled line for each quantity, with names for the long parts of its formulas."""

from collections.abc import Iterable, Iterator, Mapping

import sympy as sp

from symlr.printing.abbreviations import Abbreviations, Root
from symlr.printing.text import text
from symlr.symbolic.algebra.implicit import PreimageSum
from symlr.symbolic.maps.lattice import tested_index


class Report:
    """Collects labelled lines. Its formulas share the `abbreviations`, which use none of the parameters' names.

    >>> y, report = sp.Symbol("y"), Report([])
    >>> report.add("index", "1")
    >>> report.formula("score", sp.Piecewise((-1, sp.Eq(y, 0)), (y, True)))
    >>> print(report)
    index  1
    score  -1  if y = 0
           y  otherwise
    """

    def __init__(self, parameters: Iterable[str]) -> None:
        self.abbreviations = Abbreviations(parameters)
        self._lines: list[tuple[str, str]] = []

    def add(self, label: str, *lines: str) -> None:
        """Add some lines of words, with the label on the first."""
        self._lines += [("" if i else label, line) for i, line in enumerate(lines)]

    def formula(self, label: str, expression: sp.Expr) -> None:
        """Add a formula, with a line for each of its cases."""
        self.add(label, *self.cases(expression))

    def cases(self, expression: sp.Expr) -> list[str]:
        """Return a line for each case of a formula, which says where it holds."""
        if not isinstance(expression, sp.Piecewise):
            return [self.text(expression)]
        return [f"{self.text(value)}  {self._where(holds)}" for value, holds in expression.args]

    def text(self, expression: sp.Basic) -> str:
        """Return an expression on one line, with the names given so far."""
        return text(self.abbreviations.shortened(expression))

    def define(self) -> None:
        """Add the lines that define the names used since the last call."""
        lines = list(self.definitions())
        if self.abbreviations.has_normal_law:
            lines.append("Phi and phi are the standard normal distribution function and density")
        self.add("where", *lines)

    def definitions(self) -> Iterator[str]:
        """Yield a line for each name that has been used and not yet defined."""
        for definition in self.abbreviations.definitions():
            name = text(definition.name)
            if isinstance(definition, Root):
                function, value, lo, hi = map(self.text, definition[2:])
                yield f"{name} is the {definition.variable} in ({lo}, {hi}) with {function} = {value}"
            elif isinstance(definition.part, PreimageSum) and definition.part.args[3] == -sp.oo:
                h, term, value, _ = definition.part.args
                among = f"every {text(h.variables[0])} with {text(h.expr)} = {text(value)}"
                yield f"{name} is the sum of {text(term.expr)} over {among}"
            else:
                yield f"{name} = {text(definition.part)}"

    def checks(self, residuals: Mapping[str, float]) -> None:
        """Add the names of the checks that were passed, and the largest of their residuals."""
        self.add("checks", f"passed: {', '.join(residuals)} (largest residual {max(residuals.values()):.0e})")

    def _where(self, holds: sp.Basic) -> str:
        if holds is sp.true:
            return "otherwise"
        parts = sp.ordered(sp.And.make_args(self.abbreviations.shortened(holds)))
        return "if " + " and ".join(map(_relation, parts))

    def __str__(self) -> str:
        width = max(len(label) for label, _ in self._lines)
        return "\n".join(f"{label:<{width}}  {words}" for label, words in self._lines)


def _relation(holds: sp.Basic) -> str:
    if (index := tested_index(holds)) is not None:
        return f"{text(index)} is whole"
    return text(holds)
