"""A recursive-descent reader for the formula language."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import sympy as sp
from sympy.core.function import AppliedUndef

from symlr.language.ambiguity import spelled
from symlr.language.declarations import PROPERTIES, Property, call, is_declared
from symlr.language.distribution import Distribution
from symlr.language.functions import CONSTANTS, FUNCTIONS, GREEK, condition_of, indicator
from symlr.language.guard import MAX_DEPTH, build, exact
from symlr.language.hints import suggestion
from symlr.language.laws import ATOMIC, FAMILIES, named_law
from symlr.language.mixtures import atomic_law, mixture_of
from symlr.language.stream import TokenStream
from symlr.language.symbols import VARIABLES
from symlr.language.tokens import Token, mistake
from symlr.language.weights import add_up_to_one, weighted_sum

T = TypeVar("T")
_INEQUALITIES = {"<": sp.Lt, "<=": sp.Le, ">": sp.Gt, ">=": sp.Ge, "!=": sp.Ne}
_RELATIONS = _INEQUALITIES | {"==": sp.Eq}
LAW_NAMES = tuple(FAMILIES | ATOMIC)
_NOT_A_MIXTURE = (
    "mixture takes a weighted sum of laws, as in mixture(p*normal(0, 1) + (1 - p)*point(0)). Put a function of a law "
    "within draws(...)"
)


class Passage(NamedTuple):
    """A part of the text, and its formula."""

    start: int
    end: int
    formula: sp.Expr
    is_argument: bool = False  # whether it lies within the arguments of a law


class Parser(TokenStream):
    """Reads one text.

    Parameters
    ----------
    variables
        Symbols that go by their names, even where a constant or a function has the same.
    density_of
        With it, a law stands for its density in this variable. The formula gets a symbol there, a key of `laws`.
    takes_draws
        Whether any other law stands for a fresh draw. The formula gets a new variable there, a key of `draws`.
    is_law
        Whether the text states a law, so that ``gamma(2)`` as the whole of it is the law and not the function.

    Attributes
    ----------
    spellings
        The text of each key of `laws` and `draws`.
    positive
        What the laws need above zero.
    sums
        Each sum that holds draws, with no word on whether they are mixed; the innermost first.
    gammas
        Each call of the gamma function that stands where the law could, with its argument as the formula.
    """

    def __init__(
        self,
        text: str,
        variables: Iterable[sp.Symbol] = (),
        density_of: sp.Symbol | None = None,
        takes_draws: bool = False,
        is_law: bool = False,
    ) -> None:
        super().__init__(text)
        self.is_law = is_law
        self.laws: dict[sp.Symbol, Distribution] = {}
        self.draws: dict[sp.Symbol, Distribution] = {}
        self.spellings: dict[sp.Basic, str] = {}
        self.positive: list[sp.Expr] = []
        self.sums: list[Passage] = []
        self.gammas: list[Passage] = []
        self._variables = {symbol.name: symbol for symbol in variables}
        self._density_of, self._takes_draws = density_of, takes_draws
        self._depth = 0
        # What encloses the next token, the innermost last: "(", "|", "/", "law", "mixture" or "draws".
        self._within: list[str] = []

    def expression(self) -> sp.Expr:
        """Read a formula, or a condition as 1 where it holds and 0 elsewhere."""
        options = [self._conjunction()]
        while self.accept("or") or (self._within[-1:] != ["|"] and self.accept("|")):
            options.append(self._conjunction())
        return options[0] if len(options) == 1 else indicator(sp.Or(*map(condition_of, options)))

    def sum(self) -> sp.Expr:
        """Read a formula with no comparison outside its brackets."""
        start, result = self.peek().position, self._product()
        while sign := self.accept("+", "-"):
            term = self._product()
            result = build(sp.Add, result, term if sign == "+" else -term)
        if not result.free_symbols & self.draws.keys():
            return result
        if self._enclosing_law() == "mixture":
            if weighted_sum(result, self.draws).shift != 0:  # judged at once, since another shift may cancel it
                raise mistake(self.text, start, _NOT_A_MIXTURE)
        elif "draws" not in self._within:
            self.sums.append(Passage(start, self.peek().position, result, "law" in self._within))
        return result

    def assumption(self) -> Sequence[sp.Basic | Property]:
        """Read a chain such as ``0 < a < 1``, a property such as ``even(p)``, or a value such as ``f'(0) = 0``."""
        if self.peek().text in PROPERTIES and self.peek(1).text == "(":
            word, _, name = self.take(), self.take(), self.take()
            if not is_declared(name.text):
                message = f"{word.text} takes the name of an arbitrary function: declare one with functions"
                raise mistake(self.text, name.position, message)
            self.expect(")")
            return [Property(word.text, name.text)]
        left = self.sum()
        if left.has(AppliedUndef) and self.accept("=", "=="):
            return [sp.Eq(left, self.sum(), evaluate=False)]
        relations = self._chain(left, _INEQUALITIES)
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
        required = [key for key, default in defaults.items() if default is None]
        usage = f"{name.text}({', '.join(defaults)})"
        given: dict[str, sp.Expr] = {}

        def argument() -> None:
            start, key = self.peek(), next((key for key in defaults if key not in given), None)
            if self.peek(1).text == "=":
                key, _ = self.take().text, self.take()
            if key is None or key not in defaults or key in given:
                raise mistake(self.text, start.position, f"This argument does not fit {usage}")
            given[key] = self.expression()

        if self.accept("(") and not self.accept(")"):
            self.separated(argument)
            self.expect(")")
        values = [given.get(key, default) for key, default in defaults.items()]
        if any(value is None for value in values):
            raise mistake(self.text, name.position, f"An argument is missing: write {name.text}({', '.join(required)})")
        return tuple(map(sp.S, values))

    @contextmanager
    def _inside(self, place: str) -> Iterator[None]:
        self._within.append(place)
        yield
        self._within.pop()

    def _conjunction(self) -> sp.Expr:
        parts = [self._comparison()]
        while self.accept("and", "&"):
            parts.append(self._comparison())
        return parts[0] if len(parts) == 1 else indicator(sp.And(*map(condition_of, parts)))

    def _comparison(self) -> sp.Expr:
        first = self.sum()
        relations = self._chain(first, _RELATIONS)
        return indicator(sp.And(*relations)) if relations else first

    def _chain(self, left: sp.Expr, signs: Mapping[str, type[sp.Rel]]) -> list[sp.Basic]:
        relations = []
        while sign := self.accept(*signs):
            right = self.sum()
            relations.append(build(signs[sign], left, right))
            left = right
        return relations

    def _bracketed(self, rule: Callable[[], T]) -> list[T]:
        self.expect("(")
        with self._inside("("):
            items = self.separated(rule)
        self.expect(")")
        return items

    def _product(self) -> sp.Expr:
        result = self._signed()
        while sign := self.accept("*", "/"):
            if sign == "*":
                result = build(sp.Mul, result, self._signed())
            else:
                with self._inside("/"):
                    result = build(sp.Mul, result, 1 / self._signed())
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
        with self._inside(opening):
            inner = self.expression()
        self.expect(")" if opening == "(" else "|")
        return inner if opening == "(" else sp.Abs(inner)

    def _named(self, token: Token) -> sp.Expr:
        name, called = token.text, self.peek().text == "("
        if name in self._variables and not called:
            return self._variables[name]
        if is_declared(name):
            return self._arbitrary(token)
        if (name in LAW_NAMES and self._is_law(token)) or (called and name in ("mixture", "draws")):
            return self._law(token)
        if not called:
            if name in FUNCTIONS and name not in GREEK:
                raise mistake(self.text, token.position, f"{name} is a function: write {name}(...)")
            if name == "e" and not self._is_base(self._at - 1):
                raise self._e_with_two_readings()
            return CONSTANTS.get(name, VARIABLES.get(name, sp.Symbol(name, real=True)))
        if name == "Piecewise":
            return sp.Piecewise(*self._bracketed(self._case))
        if name not in FUNCTIONS:
            raise mistake(self.text, token.position, f"Unknown function {name!r}.{self._advice(name)}")
        make, (fewest, most) = FUNCTIONS[name]
        arguments = self._bracketed(self.expression)
        if not fewest <= len(arguments) <= most:
            count = fewest if fewest == most else f"{fewest} to {most}"
            raise mistake(self.text, token.position, f"{name} takes {count} argument(s), not {len(arguments)}")
        if name == "gamma" and not self._enclosing_law() and "/" not in self._within:
            self.gammas.append(Passage(token.position, self.peek(-1).position + 1, arguments[0]))
        return make(*arguments)

    def _arbitrary(self, token: Token) -> sp.Expr:
        """Read the call of a declared function."""
        arguments = self._bracketed(self.expression) if self.peek().text == "(" else []
        if len(arguments) != 1:
            message = f"{token.text} is an arbitrary function of one argument: write {token.text}(z)"
            raise mistake(self.text, token.position, message)
        return call(token.text, *arguments)

    def _advice(self, name: str) -> str:
        """Return what a user who called an unknown name most likely meant."""
        if name in self._variables or name in VARIABLES or name in CONSTANTS:
            return f" To multiply, write {name}*(...)"
        bare = name.rstrip("'")
        if bare in FUNCTIONS:
            return " Only an arbitrary function takes primes: write the derivative out"
        declaration = f"If it is an arbitrary function in a channel, declare it: functions='{bare}' (--functions)"
        if len(bare.rstrip("0123456789_")) == 1:
            return f" To multiply, write {bare}*(...). {declaration}"
        laws = (*LAW_NAMES, "mixture", "draws") if self._takes_draws else ()
        return f" {declaration}." + suggestion(name, [*FUNCTIONS, "Piecewise", *laws], closeness=0)

    def _case(self) -> tuple[sp.Expr, sp.Basic]:
        """Read ``(value, condition)``."""
        self.expect("(")
        value = self.expression()
        self.expect(",")
        condition = sp.true if self.accept("True") else condition_of(self.expression())
        self.expect(")")
        return value, condition

    def _is_law(self, token: Token) -> bool:
        """Whether the name of a law means that law here, and not a parameter or the function of the same name."""
        bracket = self.coming_bracket()
        if self.is_law and len(self._tokens) == len(bracket) + 2:  # it is the whole text
            return True
        if not bracket:
            return token.text not in GREEK
        if token.text not in FUNCTIONS:
            return True
        words = [word for depth, word in bracket if depth == 1]
        if "=" in words or words.count(",") >= FUNCTIONS[token.text].counts[1]:  # as in gamma(2, 3)
            return True
        if len(FAMILIES[token.text].arguments or ()) > FUNCTIONS[token.text].counts[1]:  # gamma(2)
            return False
        # What is left is beta(a, b), which is Euler's function below the line, and wherever the law makes no sense.
        if self._density_of is None or self._enclosing_law():
            return self._takes_draws and "/" not in self._within
        return "/" not in self._within and self._density_of.name not in [word for _, word in bracket]

    def _enclosing_law(self) -> str | None:
        """Return the innermost of "law", "mixture" and "draws" that encloses the next token."""
        return next((place for place in reversed(self._within) if place in ("law", "mixture", "draws")), None)

    def _law(self, token: Token) -> sp.Expr:
        """Read a law, and return what stands for its density or for a draw from it."""
        name, symbol = token.text, sp.Dummy(token.text, real=True)
        if not self._takes_draws:
            raise mistake(self.text, token.position, f"{name} is a law: give it as the noise or the likelihood")
        stands_for_density = self._density_of is not None and not self._enclosing_law()
        if name == "draws":
            law = named_law("point", (self._wrapped(name),), symbol)
        elif name == "mixture":
            law = self._mixture(token, symbol)
        else:
            law = self._named_law(token, symbol)
        self.spellings[symbol] = self.text[token.position : self.peek().position].strip()
        self.positive += law.positive
        if stands_for_density:
            self.laws[symbol] = law.subs({symbol: self._density_of})
        else:
            self.draws[symbol] = law
        return symbol

    def _named_law(self, token: Token, variable: sp.Symbol) -> Distribution:
        name = token.text
        defaults = FAMILIES[name].arguments if name in FAMILIES else ATOMIC[name][0]
        with self._inside("law"):
            if defaults is None:
                return named_law(name, tuple(self._bracketed(self.expression)), variable)
            arguments = self.law_arguments(token, defaults)
        return named_law(name, arguments, variable) if name in FAMILIES else atomic_law(name, arguments, variable)

    def _wrapped(self, word: str) -> sp.Expr:
        """Read the bracket of ``mixture(...)`` or ``draws(...)``."""
        self.expect("(")
        with self._inside(word):
            formula = self.expression()
        self.expect(")")
        return formula

    def _mixture(self, token: Token, variable: sp.Symbol) -> Distribution:
        formula = self._wrapped("mixture")
        weights = weighted_sum(formula, self.draws).weights
        if not weights or not weights.keys() <= self.draws.keys():
            raise mistake(self.text, token.position, _NOT_A_MIXTURE)
        if not add_up_to_one(weights.values()):
            total = spelled(sp.Add(*weights.values()), {})
            raise mistake(self.text, token.position, f"The weights of this mixture add up to {total}, not to 1")
        laws = {symbol: self.draws.pop(symbol) for symbol in list(self.draws) if symbol in weights}
        return mixture_of(formula, laws, Distribution(variable, formula, -sp.oo, sp.oo))
