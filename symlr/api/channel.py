"""A channel as the user states it, and the one way in which every model takes its channel and its time limit."""

import math
from collections.abc import Collection, Mapping
from copy import copy
from typing import Any, Protocol, Self, TypeAlias, Unpack, runtime_checkable

import sympy as sp

from symlr.api.arguments import real
from symlr.api.parametric import Parametric, Values, among
from symlr.errors import InputError
from symlr.language.ambiguity import undeclared
from symlr.language.channel import ChannelKeywords, read_channel
from symlr.language.declarations import own_functions
from symlr.language.distribution import Distribution
from symlr.language.reading import Formula, read_values
from symlr.language.symbols import y
from symlr.printing.text import text
from symlr.symbolic.general.forms import in_plain_sympy
from symlr.symbolic.general.instances import with_instances
from symlr.symbolic.limits.deadline import time_limit, working
from symlr.symbolic.user_symbols import handed_over, own_symbols

DEFAULT_SECONDS = 60  # for each step of symbolic work
READING_SECONDS = 10  # for reading text, which takes longer only if it asks for huge exact numbers
# Those that every model takes. Arbitrary functions serve only a derivation.
CHANNEL_KEYWORDS = tuple(name for name in ChannelKeywords.__annotations__ if name != "functions")


class Channel(Parametric):
    """The law of an observation Y given a signal w. Give exactly one of `formula`, `h` and `likelihood`.

    Parameters
    ----------
    formula
        Y in terms of the noise ``z`` and the signal ``w``. A law in it, as in ``z + w + laplace(0, 1)``, is a
        fresh draw.
    h
        A function of ``z`` alone, which stands for Y = h(Z + w).
    likelihood
        A named law whose arguments hold ``w`` and any noises, a weighted sum of such laws, or a normalised
        density in ``y`` and ``w``.
    noise
        The law of ``z``: a named law (by default ``normal``), a density, or a law of ``sympy.stats`` or
        ``scipy.stats``. Several noises are declared as in ``"z ~ student(3), u ~ normal(0, s)"``, or by a dictionary.
    noise_support, support
        The ends, as in ``"0,oo"``, of a typed noise or of a typed likelihood.
    discrete
        Whether the typed likelihood is a mass on the integers.
    assume
        Inequalities on the parameters, such as ``"t > 0"``. Of an arbitrary function also ``"even(p)"``, ``"odd(f)"``,
        ``"increasing(h)"``, ``"decreasing(h)"``, and values such as ``"f'(0) = 0"``.
    functions
        Names, as in ``"p, f"``, that stand for arbitrary smooth functions of one argument. One that is the noise is a
        positive density of mass 1. A `sympy.Function` needs no declaration.

    Examples
    --------
    >>> Channel("abs(z + w)", noise="student(nu)").subs(nu=4.1)
    Channel(Y = Abs(z + w), z ~ student(41/10))
    """

    def __init__(self, formula: Formula = None, **keywords: Unpack[ChannelKeywords]) -> None:
        given = stated(keywords)
        self.symbols = own_symbols([formula, *given.values()])
        self.functions = own_functions([formula, *given.values()])
        with time_limit(READING_SECONDS, "reading the channel"):
            self.statement = read_channel(formula, **given)

    def handed_over(self, expression: sp.Expr) -> sp.Expr:
        """Return one of symlr's own expressions in the user's symbols."""
        return in_plain_sympy(handed_over(expression, self.symbols), self.functions)

    @property
    def parameters(self) -> dict[str, sp.Symbol]:
        """The free parameters by name. An arbitrary function is one too, as a `sympy.Function`."""
        symbols = {symbol.name: self.handed_over(symbol) for symbol in self.statement.parameters}
        names = [function.name for function in self.statement.functions]
        return symbols | {name: self.functions.get(name, sp.Function(name)) for name in names}

    def require_declared(self, assumed: Collection[str] = ()) -> None:
        """Refuse a name such as z2 with no value or assumption. This waits until the channel is used, for `subs`."""
        name = undeclared(self.statement.parameters, {*self.statement.assumed, *assumed})
        if name is None:
            return
        variable = "A channel has one signal, which is written w."
        if name[0] in "zZ":
            variable = f"If it is a noise, declare it: noise='{name} ~ normal(0, 1)'."
        raise InputError(
            f"{name} is not declared, and could be a variable or a constant. {variable} If it is a constant, rename "
            f"it, give it a value (--set {name}=1, or Channel(...).subs({name}=1)), or name it in an assumption "
            f"(assume='{name} > 0')."
        )

    def _with_values(self, values: Values) -> Self:
        channel = copy(self)
        instances = among(values, [function.name for function in self.statement.functions])
        numbers = {name: value for name, value in values.items() if name not in instances}
        with working(READING_SECONDS, "reading the values"):
            statement = self.statement.subs(read_values(numbers, self.statement.parameters))
            channel.statement = with_instances(statement, instances)
        channel.symbols = own_symbols(values.values()) | self.symbols
        return channel

    def __str__(self) -> str:
        laws = [f"{'Y' if law.variable == y else law.variable} ~ {_in_words(law)}" for law in self.statement.laws]
        return ", ".join(laws if self.statement.formula is None else [f"Y = {text(self.statement.formula)}", *laws])

    def __repr__(self) -> str:
        return f"Channel({self})"

    def _repr_latex_(self) -> str:
        from symlr.printing.latex.results import channel_equations

        return f"$${channel_equations(self.statement, 'aligned')}$$"


@runtime_checkable
class Derived(Protocol):
    """A `Fisher`, as far as this module knows it."""

    channel: Channel

    @property
    def time_limit(self) -> float:
        """Seconds for each step of symbolic work."""


ChannelSource: TypeAlias = Formula | Channel | Derived


def stated(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a channel's keywords that say something. None, and ``discrete=False``, leave one out."""
    for name in keywords:
        if name not in ChannelKeywords.__annotations__:
            raise TypeError(f"Unexpected keyword argument {name!r}. A channel takes {', '.join(CHANNEL_KEYWORDS)}.")
    given = {name: value for name, value in keywords.items() if value is not None}
    if not given.get("discrete"):
        given.pop("discrete", None)
    return given


def read_time_limit(seconds: float | None, source: ChannelSource = None) -> float:
    """Return the time limit that the user gave; or else that of a derived channel, or the default."""
    if seconds is None:
        return source.time_limit if isinstance(source, Derived) else DEFAULT_SECONDS
    return seconds if seconds == math.inf else real(seconds, "time_limit", 0, strict=True)


def as_channel(source: ChannelSource, seconds: float, **keywords: Any) -> Channel:
    """Return the channel that a model was given: as text with the keywords of `Channel`, as a `Channel`, or derived.

    >>> as_channel(None, 60, h="abs(z)", noise="cauchy")
    Channel(Y = Abs(z + w), z ~ cauchy(0, 1))
    """
    if not isinstance(source, Channel | Derived):
        with time_limit(seconds, "reading the channel"):
            return Channel(source, **keywords)
    if given := stated(keywords):
        state = "a Channel" if isinstance(source, Channel) else "derived"
        raise InputError(f"The channel is already {state}, so it takes no {', '.join(given)}.")
    return source if isinstance(source, Channel) else source.channel


def _in_words(law: Distribution) -> str:
    if law.name:
        return f"{law.name}({', '.join(map(text, law.arguments))})"
    if law.parts and (law.is_mixed or any(part.lo == part.hi for _, part in law.parts)):
        weights = [f"({text(weight)})" if weight.is_Add else text(weight) for weight, _ in law.parts]
        words = [_in_words(part) if part.name else f"({_in_words(part)})" for _, part in law.parts]
        return " + ".join(map("*".join, zip(weights, words, strict=True)))
    bounded = not (law.lo.is_infinite and law.hi.is_infinite)
    return text(law.density) + " on the integers" * law.discrete + f" in [{law.lo}, {law.hi}]" * bounded
