"""The tokens of one text as a parser takes them, and the mistakes that show in the tokens alone."""

from collections.abc import Callable
from typing import TypeVar

from symlr.errors import InputError
from symlr.language.ambiguity import TwoReadingsError
from symlr.language.tokens import Token, mistake, rewritten, tokenise

T = TypeVar("T")


class TokenStream:
    """A place in the tokens of `text`. The grammar is in `Parser`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._tokens = tokenise(text)
        self._at = 0

    def peek(self, ahead: int = 0) -> Token:
        """Return a coming token without taking it."""
        return self._tokens[min(self._at + ahead, len(self._tokens) - 1)]

    def take(self) -> Token:
        """Return the next token and move past it."""
        self._at += 1
        return self.peek(-1)

    def accept(self, *words: str) -> str | None:
        """Take the next token if it is one of `words`."""
        return self.take().text if self.peek().text in words and self.peek().kind != "raised" else None

    def expect(self, word: str) -> None:
        """Take `word`, or refuse."""
        if not self.accept(word):
            raise self._unexpected(f"Expected {word!r}")

    def whole(self, rule: Callable[[], T]) -> T:
        """Apply `rule`, which must use up the text."""
        if self.peek().kind == "end":
            raise InputError("The formula is empty.")
        result = rule()
        if self.peek().kind != "end":
            raise self._unexpected("The formula should end")
        return result

    def separated(self, rule: Callable[[], T]) -> list[T]:
        """Read one or more items with commas between them."""
        items = [rule()]
        while self.accept(",", "and"):
            items.append(rule())
        return items

    def coming_bracket(self) -> list[tuple[int, str]]:
        """Return the words of the bracket that opens next, with the depth at each; nothing if none opens."""
        words: list[tuple[int, str]] = []
        depth = 0
        for token in self._tokens[self._at : -1] if self.peek().text == "(" else ():
            depth += {"(": 1, ")": -1}.get(token.text, 0)
            words.append((depth, token.text))
            if depth == 0:
                break
        return words

    def _is_base(self, index: int) -> bool:
        """Whether the token at `index`, in any brackets of its own, is raised to a power."""
        before, after = self._tokens[:index], self._tokens[index + 1 :]
        while before and (before[-1].text, after[0].text) == ("(", ")"):
            before, after = before[:-1], after[1:]
            if before and before[-1].kind == "name":  # as in sin(e)**2
                return False
        return after[0].text == "**" or after[0].kind == "raised"

    def _e_with_two_readings(self) -> TwoReadingsError:
        places = [one.position for i, one in enumerate(self._tokens) if one.text == "e" and not self._is_base(i)]
        name = "epsilon"
        while name in [one.text for one in self._tokens]:
            name += "0"
        readings = {"Euler's number": "exp(1)", "a parameter": name}
        return TwoReadingsError(
            "e is Euler's number only as the base of a power, as in e**w. Elsewhere write exp(1) for the number, and "
            f"give a parameter another name, such as {name}.",
            {meaning: rewritten(self.text, [(i, i + 1, word) for i in places]) for meaning, word in readings.items()},
        )

    def _unexpected(self, expectation: str) -> InputError:
        token, previous = self.peek(), self.peek(-1)
        after_operand = self._at > 0 and (previous.kind in ("number", "name", "raised") or previous.text in (")", "|"))
        if after_operand and (token.kind in ("number", "name") or token.text == "("):
            left = self.text[previous.position : token.position].strip()
            return mistake(self.text, token.position, f"An operator is missing: write {left}*{token.text}")
        found = "but the formula ends" if token.kind == "end" else f"at {token.text!r}"
        return mistake(self.text, token.position, f"{expectation}{',' if token.kind == 'end' else ''} {found}")
