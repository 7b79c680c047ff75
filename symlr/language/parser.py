"""A recursive-descent reader for the formula language."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal, InvalidOperation
from typing import TypeVar

import sympy as sp

from symlr.errors import InputError
from symlr.language.functions import CONSTANTS, FUNCTIONS
from symlr.language.guard import MAX_DEPTH, MAX_DIGITS, build, too_large
from symlr.language.laws import FAMILIES, Distribution
from symlr.language.symbols import VARIABLES
from symlr.language.tokens import Token, mistake, tokenise

T = TypeVar("T")
_RELATIONS = {"<": sp.Lt, "<=": sp.Le, ">": sp.Gt, ">=": sp.Ge, "!=": sp.Ne}


class Parser:
    """Reads one text. With `density_of`, a named law inside a formula stands for its density in that variable."""

    def __init__(self, text: str, density_of: sp.Symbol | None = None) -> None:
        self.text = text
        self.laws: list[Distribution] = []  # those met inside the formula
        self._density_of = density_of
        self._tokens = tokenise(text)
        self._at = 0
        self._depth = 0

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

    def sum(self) -> sp.Expr:
        """Read an expression."""
        result = self._product()
        while sign := self.accept("+", "-"):
            term = self._product()
            result = build(sp.Add, result, term if sign == "+" else -term)
        return result

    def separated(self, rule: Callable[[], T]) -> list[T]:
        """Read one or more items with commas between them."""
        items = [rule()]
        while self.accept(",", "and"):
            items.append(rule())
        return items

    def comparisons(self) -> list[sp.Basic]:
        """Read a chain such as ``0 < a < 1``."""
        left, relations = self.sum(), []
        while sign := self.accept(*_RELATIONS):
            right = self.sum()
            relations.append(build(_RELATIONS[sign], left, right))
            left = right
        if not relations:
            raise self._unexpected("Expected a comparison such as 't > 0'")
        return relations

    def atoms(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """Read ``{value: probability, ...}``."""

        def pair() -> tuple[sp.Expr, sp.Expr]:
            value = self.sum()
            self.expect(":")
            return value, self.sum()

        self.expect("{")
        pairs = self.separated(pair)
        self.expect("}")
        return pairs

    def law_arguments(self, name: Token, defaults: Mapping[str, int | None]) -> tuple[sp.Expr, ...]:
        """Read the bracket after a law's name, by position or keyword, and fill in the defaults."""
        usage = f"{name.text}({', '.join(defaults)})"
        given: dict[str, sp.Expr] = {}

        def argument() -> None:
            start, key = self.peek(), next((key for key in defaults if key not in given), None)
            if self.peek(1).text == "=":
                key, _ = self.take().text, self.take()
            if key is None or key not in defaults or key in given:
                raise mistake(self.text, start.position, f"This argument does not fit {usage}")
            given[key] = self.sum()

        if self.accept("(") and not self.accept(")"):
            self.separated(argument)
            self.expect(")")
        values = [given.get(key, default) for key, default in defaults.items()]
        if any(value is None for value in values):
            raise mistake(self.text, name.position, f"An argument is missing: write {usage}")
        return tuple(map(sp.S, values))

    def _product(self) -> sp.Expr:
        result = self._signed()
        while sign := self.accept("*", "/"):
            factor = self._signed()
            result = build(sp.Mul, result, factor if sign == "*" else 1 / factor)
        return result

    def _signed(self) -> sp.Expr:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise mistake(self.text, self.peek().position, f"The formula is nested more than {MAX_DEPTH} levels deep")
        if sign := self.accept("+", "-"):
            result = self._signed() * (1 if sign == "+" else -1)
        else:
            result = self._operand()
            if self.peek().kind == "raised":
                result = build(sp.Pow, result, sp.Integer(self.take().text))
            if self.accept("**"):
                result = build(sp.Pow, result, self._signed())
        self._depth -= 1
        return result

    def _operand(self) -> sp.Expr:
        if self.peek().kind == "number":
            return exact(self.take().text)
        if self.peek().kind == "name":
            return self._named(self.take())
        opening = self.accept("(", "|")
        if opening is None:
            raise self._unexpected("Expected a number, a name or a bracket")
        inner = self.sum()
        self.expect(")" if opening == "(" else "|")
        return inner if opening == "(" else sp.Abs(inner)

    def _named(self, token: Token) -> sp.Expr:
        name, called = token.text, self.peek().text == "("
        is_law = name in FAMILIES and (name != "gamma" or (called and self._bracket_has_comma()))
        if is_law and self._density_of is not None:
            law = Distribution.named(name, self.law_arguments(token, FAMILIES[name].arguments), self._density_of)
            self.laws.append(law)
            return law.everywhere
        if is_law:
            raise mistake(self.text, token.position, f"{name} is a law: give it as the noise or the likelihood")
        if not called:
            if name in FUNCTIONS and name != "gamma":  # gamma is also a common name for a parameter
                raise mistake(self.text, token.position, f"{name} is a function: write {name}(...)")
            return CONSTANTS.get(name, VARIABLES.get(name, sp.Symbol(name, real=True)))
        if name not in FUNCTIONS:
            known = [*FUNCTIONS, *(FAMILIES if self._density_of is not None else ())]
            hint = (len(name) > 2 and suggestion(name, known)) or f" To multiply, write {name}*(...)"
            raise mistake(self.text, token.position, f"Unknown function {name!r}.{hint}")
        function, fewest, most = FUNCTIONS[name]
        self.expect("(")
        arguments = self.separated(self.sum)
        self.expect(")")
        if not fewest <= len(arguments) <= most:
            count = fewest if fewest == most else f"{fewest} to {most}"
            raise mistake(self.text, token.position, f"{name} takes {count} argument(s), not {len(arguments)}")
        return function(*arguments)

    def _bracket_has_comma(self) -> bool:
        depth = 0
        for token in self._tokens[self._at :]:
            depth += (token.text == "(") - (token.text == ")")
            if depth == 0 or (depth == 1 and token.text == ","):
                return depth == 1
        return False

    def _unexpected(self, expectation: str) -> InputError:
        token, previous = self.peek(), self.peek(-1)
        after_operand = self._at > 0 and (previous.kind in ("number", "name", "raised") or previous.text in (")", "|"))
        if after_operand and (token.kind in ("number", "name") or token.text == "("):
            left = self.text[previous.position : token.position].strip()
            return mistake(self.text, token.position, f"An operator is missing: write {left}*{token.text}")
        found = "but the formula ends" if token.kind == "end" else f"at {token.text!r}"
        return mistake(self.text, token.position, f"{expectation}{',' if token.kind == 'end' else ''} {found}")


def exact(decimal: str) -> sp.Rational:
    """Return the fraction that a decimal spells: 4.1 is 41/10."""
    try:
        number = Decimal(decimal)
    except InvalidOperation:
        raise too_large() from None
    if abs(number.adjusted()) > MAX_DIGITS or len(number.as_tuple().digits) > MAX_DIGITS:
        raise too_large()
    return sp.Rational(*number.as_integer_ratio())


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the nearest known name, or nothing."""
    names = list(known)
    synonym = {"gaussian": "normal", "gauss": "normal", "t": "student"}.get(name.lower())
    nearest = [synonym] if synonym in names else difflib.get_close_matches(name.lower(), names)
    nearest.sort(key=lambda near: sorted(near) != sorted(name.lower()))  # two swapped letters are the likeliest slip
    return f" Did you mean {nearest[0]}?" if nearest else ""
