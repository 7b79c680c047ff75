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


def require_declared(parameters: Iterable[sp.Symbol], assumed: Collection[str] = ()) -> None:
    """Refuse a free parameter such as z2 or w_1, which may be meant as a variable, unless it is `assumed` of."""
    for name in (symbol.name for symbol in parameters):
        if name in assumed or not _NUMBERED.fullmatch(name):
            continue
        if name[0] in "zZ":
            variable = f"If it is a noise, declare it: noise='{name} ~ normal(0, 1)'."
        else:
            variable = "A channel has one signal, which is written w."
        raise InputError(
            f"{name} is not declared, and could be a variable or a constant. {variable} If it is a constant, rename "
            f"it, give it a value (--set {name}=1, or Channel(...).subs({name}=1)), or name it in an assumption "
            f"(assume='{name} > 0')."
        )
