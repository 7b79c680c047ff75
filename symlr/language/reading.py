"""Turn what a user passes (text, a number, a sympy object) into expressions and laws."""

import math
import numbers
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeAlias, TypeVar

import sympy as sp
from sympy.core.function import UndefinedFunction

from symlr.errors import InputError
from symlr.language.ambiguity import TwoReadingsError, read_unambiguous
from symlr.language.declarations import is_declared
from symlr.language.distribution import Distribution
from symlr.language.foreign import FrozenLaw, adopt, from_scipy, from_sympy, random_symbols
from symlr.language.guard import MAX_LENGTH, exact, require_real
from symlr.language.mixtures import truncated
from symlr.language.parser import Parser
from symlr.language.symbols import VARIABLES, NoiseSymbol, parameters_of, w, y, z
from symlr.language.tokens import plain_name, tokenise
from symlr.language.typed_laws import ReadLaw, read_law

# What a user may pass. A sympy.stats variable is a sympy expression, and None leaves an argument out.
Formula: TypeAlias = str | float | Fraction | sp.Expr | None
Support: TypeAlias = str | Sequence[Formula] | sp.Interval | None
LawSource: TypeAlias = Formula | FrozenLaw
NoiseSource: TypeAlias = LawSource | Mapping[str | sp.Symbol, LawSource]
_Value = TypeVar("_Value")

_DECLARATION = re.compile(r"(?:^|[,;]|\band\b)\s*([^\W\d]\w*)\s*[~∼]")


def read_expression(source: Formula, what: str, variables: Collection[sp.Symbol] = ()) -> sp.Expr:
    """Read `source`, which may hold parameters and `variables`; `what` names it in messages."""
    if isinstance(source, str):
        parser = Parser(source, variables)
        expression = parser.whole(parser.expression)
    elif isinstance(source, sp.Expr):
        named = {symbol.name: symbol for symbol in variables}
        expression = adopt(source)
        expression = expression.xreplace({s: named.get(s.name, s) for s in expression.free_symbols})
    elif isinstance(source, numbers.Rational) and not isinstance(source, bool):
        expression = sp.Rational(int(source.numerator), int(source.denominator))
    elif isinstance(source, numbers.Real) and not isinstance(source, bool) and not math.isnan(source):
        expression = exact(str(source)) if math.isfinite(source) else sp.oo * float(source)
    else:
        raise InputError(f"{what} must be a formula or a real number, not {source!r}.")
    require_written_in(expression, what, variables)
    return expression


def read_interval(source: Support, what: str) -> tuple[sp.Expr, sp.Expr]:
    """Read ``"LO,HI"``, a pair or a sympy interval; None is the whole line."""
    if source is None:
        return -sp.oo, sp.oo
    if isinstance(source, str):
        text = source.strip()
        parser = Parser(
            text[1:-1] if text[:1] in ("[", "(") and text[-1:] in ("]", ")") and _one_bracket(text) else text
        )
        source = parser.whole(lambda: parser.separated(parser.sum))
    elif isinstance(source, sp.Interval):
        source = source.start, source.end
    ends = list(source) if isinstance(source, Iterable) else []
    if len(ends) != 2:
        raise InputError(f"{what} needs two ends, as in '0,oo'.")
    lo, hi = (read_expression(end, what, [w]) for end in ends)
    if lo == hi or (hi - lo).is_extended_positive is False:
        raise InputError(f"{what} is empty: {lo} is not below {hi}.")
    return lo, hi


def read_distribution(
    source: LawSource, what: str, variables: Sequence[sp.Symbol], support: Support = None, discrete: bool = False
) -> ReadLaw:
    """Read the law of ``variables[0]``: text, a density, or a law of sympy.stats or scipy.stats."""
    variable = variables[0]
    if isinstance(source, str | UndefinedFunction) and is_declared(name := str(source).strip()):
        source = f"{name}({variable})"  # the name alone, as in noise="p"
    lo, hi = read_interval(support, f"The support of {what.lower()}")
    if isinstance(source, str):
        stated = Distribution(variable, sp.S.One, lo, hi, discrete)
        law, draws, positive = read_unambiguous(lambda text: read_law(text, stated, variables[1:]), source)
    elif isinstance(source, FrozenLaw) or random_symbols(source):
        whole = from_scipy(source, variable) if isinstance(source, FrozenLaw) else from_sympy(source, variable)
        noises = {noise.name: noise for noise in variables[1:]}
        whole = whole.subs({s: noises[s.name] for s in parameters_of(*whole.expressions) if s.name in noises})
        law, draws, positive = truncated(whole, lo, hi), [], whole.positive
    else:
        density = read_expression(source, what, variables)
        law, draws, positive = Distribution(variable, density, lo, hi, discrete), [], []
    if discrete and not law.discrete and not law.is_mixed:
        raise InputError(f"{law} is continuous, so it cannot go with discrete=True.")
    for expression in (expression for part in (law, *draws) for expression in part.expressions):
        require_written_in(expression, what, variables)
    return ReadLaw(law, draws, [*positive, *law.positive])


def read_noises(source: NoiseSource, support: Support = None) -> list[ReadLaw]:
    """Read ``"z ~ student(3), u ~ normal(0, s)"``, a mapping of names to laws, or the law of z alone.

    `support` bounds z, or else the only noise.
    """
    declared = _declarations(source)
    symbols = [_noise_named(name) for name, _ in declared]
    if repeated := [symbol for symbol in symbols if symbols.count(symbol) > 1]:
        raise InputError(f"The noise {repeated[0]} is declared twice.")
    bounded = symbols[0] if len(symbols) == 1 else z
    if support is not None and symbols and bounded not in symbols:
        raise InputError("With several noises, noise_support bounds z: declare its law too.")
    laws = []
    for symbol, (_, law) in zip(symbols, declared, strict=True):
        what = "The noise" if symbols == [z] else f"The noise {symbol}"
        variables = [symbol, *(other for other in symbols if other != symbol)]
        try:
            laws.append(read_distribution(law, what, variables, support if symbol == bounded else None))
        except TwoReadingsError as error:
            if not isinstance(source, str) or source == law:
                raise
            spellings = {
                meaning: _redeclared(declared, symbols.index(symbol), text) for meaning, text in error.spellings.items()
            }
            raise TwoReadingsError(error.cause, spellings) from None
    return laws


def _redeclared(declared: list[tuple[str, LawSource]], changed: int, text: str) -> str:
    return ", ".join(f"{name} ~ {text if i == changed else law}" for i, (name, law) in enumerate(declared))


def _declarations(source: NoiseSource) -> list[tuple[str, LawSource]]:
    if source is None:
        return []
    if isinstance(source, Mapping):
        return [(str(name), law) for name, law in source.items()]
    if not isinstance(source, str) or len(source) > MAX_LENGTH:  # which the parser refuses
        return [("z", source)]
    undeclared, *rest = _DECLARATION.split(source)
    named: list[tuple[str, LawSource]] = list(zip(rest[::2], map(str.strip, rest[1::2]), strict=True))
    return [("z", undeclared), *named] if undeclared.strip() or not named else named


def _noise_named(name: str) -> sp.Symbol:
    word, *rest = tokenise(name)
    if word.kind != "name" or len(rest) != 1 or word.text in (w.name, y.name):
        raise InputError(f"{name!r} cannot name a noise: take a name other than w and y.")
    return z if word.text == z.name else NoiseSymbol(word.text, real=True)


def by_parameter(values: Mapping[Any, _Value], names: Collection[str]) -> dict[str, _Value]:
    """Return the values under the `names` of their parameters. A key may also be a symbol, or a Greek letter."""
    named = {plain_name(str(key).strip()): value for key, value in values.items()}
    for name in named:
        if name not in names:
            listing = f"The parameters are {', '.join(names)}." if names else "There are no free parameters."
            raise InputError(f"There is no parameter {name!r}. {listing}")
    return named


def read_values(values: Mapping[str | sp.Symbol, Formula], parameters: Iterable[sp.Symbol]) -> dict[sp.Symbol, sp.Expr]:
    """Match names to `parameters` and read their values."""
    known, result = {symbol.name: symbol for symbol in parameters}, {}
    for name, source in by_parameter(values, known).items():
        value = read_expression(source, f"The value of {name}")
        if value.has(sp.oo, -sp.oo):
            raise InputError(f"The value of {name} must be finite.")
        result[known[name]] = value.xreplace({s: known.get(s.name, s) for s in parameters_of(value)})
    return result


def _one_bracket(text: str) -> bool:
    """Whether the first bracket of `text` stays open until the last character."""
    depth = 0
    for character in text[:-1]:
        depth += (character in "([") - (character in ")]")
        if depth == 0:
            return False
    return True


def require_written_in(expression: sp.Expr, what: str, variables: Collection[sp.Symbol]) -> None:
    """Refuse an expression that is not real, or that holds one of z, w, y and x other than `variables`."""
    require_real(expression, what)
    for symbol in VARIABLES.values():
        if symbol not in variables and expression.has(symbol):
            allowed = f"is written in {' and '.join(map(str, list(variables)[:2]))}" if variables else "is a constant"
            raise InputError(f"{what} {allowed}, so it cannot hold {symbol}.")
