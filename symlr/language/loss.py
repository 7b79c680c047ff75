"""Losses, named or typed, in the label y and the score h (or the scores h1, h2, ... of coupled learners)."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import sympy as sp

from symlr.errors import InputError
from symlr.language.guard import require_real, substitute
from symlr.language.hints import suggestion
from symlr.language.parser import Parser
from symlr.language.reading import Formula, read_expression
from symlr.language.symbols import parameters_of, y

h = sp.Symbol("h", real=True)  # a learner's score


def _huber(c: sp.Expr) -> sp.Expr:
    return sp.Piecewise(((y - h) ** 2 / 2, abs(y - h) <= c), (c * abs(y - h) - c**2 / 2, True))


# name -> (the names of its positive arguments, the formula)
_NAMED: dict[str, tuple[tuple[str, ...], Callable[..., sp.Expr]]] = {
    "square": ((), lambda: (y - h) ** 2 / 2),
    "logistic": ((), lambda: sp.log(1 + sp.exp(-y * h))),
    "hinge": ((), lambda: sp.Max(0, 1 - y * h)),
    "huber": (("c",), _huber),
}
_TYPED = {
    "square": "(y - h)**2/2",
    "logistic": "log(1 + exp(-y*h))",
    "hinge": "max(0, 1 - y*h)",
    "huber": "((y - h)**2 - max(0, abs(y - h) - c)**2)/2",
}
_ALONE = re.compile(rf"\s*({'|'.join(_NAMED)})\s*(\(.*)?", re.DOTALL)
_SCORE = re.compile(r"h_?([1-9][0-9]*)")


def score(number: int) -> sp.Symbol:
    """Return the score of one of several learners, counted from 1."""
    return sp.Symbol(f"h{number}", real=True)


@dataclass(frozen=True)
class LossStatement:
    """A loss as the user stated it."""

    formula: sp.Expr
    name: str | None = None
    coupled: int = 0  # the highest number among the scores h1, h2, ...; zero for a loss in h
    arguments: tuple[sp.Expr, ...] = ()  # of a named loss

    def words(self, text: Callable[[sp.Expr], str]) -> str:
        """Return the loss as it could be typed, with `text` to print a formula."""
        if self.name is None:
            return text(self.formula)
        return self.name + (f"({', '.join(map(text, self.arguments))})" if self.arguments else "")

    @property
    def needs_signs(self) -> bool:
        """Whether its name promises a classifier, for labels -1 and 1."""
        return self.name in ("logistic", "hinge")

    @property
    def is_quadratic(self) -> bool:
        """Whether it is a polynomial of degree at most two in the label and the scores, as least squares is."""
        polynomial = self.formula.as_poly(*(self.formula.free_symbols | {y}))
        return polynomial is not None and polynomial.total_degree() <= 2

    @property
    def parameters(self) -> list[sp.Symbol]:
        """The free parameters, sorted by name."""
        return [s for s in parameters_of(self.formula) if s != h and not _SCORE.fullmatch(s.name)]

    def subs(self, values: Mapping[sp.Symbol, sp.Expr]) -> "LossStatement":
        """Return the loss with parameters replaced."""
        arguments = tuple(substitute(argument, values) for argument in self.arguments)
        for old, new in zip(self.arguments, arguments, strict=True):
            if new.is_positive is False:
                raise InputError(f"The {self.name} loss needs {old} > 0.")
        formula = substitute(self.formula, values)
        require_real(formula, "With these values the loss")
        return replace(self, formula=formula, arguments=arguments)


def read_loss(source: Formula) -> LossStatement:
    """Read a loss.

    >>> read_loss("hinge").formula
    Max(0, -h*y + 1)
    >>> read_loss("(y - (h1 + h2)/2)**2").coupled
    2
    """
    if isinstance(source, str) and (named := _read_named(source)):
        return named
    formula = read_expression(source, "The loss", [y])
    scores = {s: int(match[1]) for s in formula.free_symbols if (match := _SCORE.fullmatch(s.name))}
    formula = formula.xreplace({s: h for s in formula.free_symbols if s.name == "h"})
    if formula.has(h) == bool(scores):
        raise InputError("Write the loss in the label y and the score h, or else the scores h1, h2, ... of a team.")
    if not formula.has(y):
        raise InputError("The loss must hold the label y.")
    if formula.has(sp.oo, -sp.oo):
        raise InputError("The loss must be finite, so it cannot hold oo.")
    formula = formula.xreplace({symbol: score(number) for symbol, number in scores.items()})
    return LossStatement(formula, coupled=max(scores.values(), default=0))


def _read_named(text: str) -> LossStatement | None:
    parser = Parser(text)
    first = parser.peek()
    if (inner := re.search(rf"\b({'|'.join(_NAMED)})\b", text)) and not _ALONE.fullmatch(text):
        raise InputError(f"A named loss stands alone. Inside a formula, write {inner[1]} as {_TYPED[inner[1]]}.")
    if first.text not in _NAMED:
        if first.kind == "name" and parser.peek(1).kind == "end" and first.text not in ("h", "y"):
            raise InputError(
                f"Unknown loss {first.text!r}.{suggestion(first.text, _NAMED)} Name one of {', '.join(_NAMED)}, or "
                "type it in y and h, as in max(0, 1 - y*h)**2."
            )
        return None
    names, formula = _NAMED[first.text]
    arguments = parser.whole(lambda: parser.law_arguments(parser.take(), dict.fromkeys(names)))
    for name, argument in zip(names, arguments, strict=True):
        read_expression(argument, f"The {name} of {first.text}")
        if argument.has(h, sp.oo) or argument.is_positive is False:
            raise InputError(f"{first.text}({name}) needs a finite constant {name} > 0, not {argument}.")
    positive = [sp.Symbol(a.name, positive=True) if a.is_Symbol else a for a in arguments]
    return LossStatement(formula(*positive), first.text, arguments=tuple(positive))
