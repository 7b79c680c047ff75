"""Texts with two readings. Each is refused with a spelling of either reading.

``normal(0, 1)/2 + normal(0, 2)/2`` is a mixture to one who thinks of densities, and a mean of two draws to one who
thinks of variables. ``mixture(...)`` and ``draws(...)`` say which, wherever a law may stand.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeVar

import sympy as sp
from sympy.printing.str import StrPrinter

from symlr.errors import InputError

T = TypeVar("T")
MIXTURE, DRAWS = "the mixture", "the arithmetic of independent draws"
_MOST_REWRITINGS = 16  # of a spelling, one for each further place in it with two readings
_NUMBERED = re.compile(r"[zZwW]_?\d+")


class TwoReadingsError(InputError):
    """A text has two readings. `spellings` has the whole text again for each, under what it then means."""

    def __init__(self, cause: str, spellings: Mapping[str, str] | None = None) -> None:
        self.cause, self.spellings = cause, dict(spellings or {})
        super().__init__(
            cause + "".join(f"\n  For {meaning}, write: {text}" for meaning, text in self.spellings.items())
        )


def read_unambiguous(read: Callable[[str], T], text: str) -> T:
    """Return ``read(text)``. If the text has two readings, show only the spellings that `read` itself accepts."""
    try:
        return read(text)
    except TwoReadingsError as error:
        accepted = {meaning: _accepted(read, meaning, spelling) for meaning, spelling in error.spellings.items()}
        raise TwoReadingsError(error.cause, {meaning: text for meaning, text in accepted.items() if text}) from None


def _accepted(read: Callable[[str], object], meaning: str, text: str) -> str | None:
    for _ in range(_MOST_REWRITINGS):
        try:
            read(text)
        except TwoReadingsError as error:
            if meaning not in error.spellings:
                return text  # its other doubt is of another kind, and is for the user to settle next
            text = error.spellings[meaning]
        except InputError:
            return None
        else:
            return text
    return None


class _Speller(StrPrinter):
    """Writes an expression so that the parser reads it back."""

    def __init__(self, words: Mapping[sp.Basic, str]) -> None:
        super().__init__()
        self._words = words

    def _print_Dummy(self, symbol: sp.Dummy) -> str:
        return self._words[symbol]

    def _print_Exp1(self, number: sp.Expr) -> str:
        return "exp(1)"

    def _print_binomial(self, call: sp.Expr) -> str:
        return f"choose({self.stringify(call.args, ', ')})"


def spelled(formula: sp.Expr, words: Mapping[sp.Basic, str]) -> str:
    """Return a formula as it can be typed, with `words` for the symbols that stand for its laws."""
    return _Speller(words).doprint(formula)


def undeclared(parameters: Iterable[sp.Symbol], assumed: Collection[str] = ()) -> str | None:
    """Return a free parameter such as z2 or w_1, which may be meant as a variable, unless it is `assumed` of."""
    return next((s.name for s in parameters if s.name not in assumed and _NUMBERED.fullmatch(s.name)), None)
