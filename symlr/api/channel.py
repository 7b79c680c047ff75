"""A channel as the user states it."""

from collections.abc import Collection, Mapping
from copy import copy
from typing import Any

import sympy as sp

from symlr.api.symbols import handed_over, own_symbols
from symlr.errors import InputError
from symlr.language.ambiguity import undeclared
from symlr.language.assumptions import Assumptions
from symlr.language.channel import read_channel
from symlr.language.distribution import Distribution
from symlr.language.reading import Formula, LawSource, NoiseSource, Support, read_values
from symlr.language.symbols import y
from symlr.printing.text import text
from symlr.symbolic.limits.deadline import time_limit

READING_SECONDS = 10


class Channel:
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
        Inequalities on the parameters, such as ``"t > 0"``.

    Examples
    --------
    >>> Channel("abs(z + w)", noise="student(nu)").subs(nu=4.1)
    Channel(Y = Abs(z + w), z ~ student(41/10))
    """

    def __init__(
        self,
        formula: Formula = None,
        *,
        h: Formula = None,
        likelihood: LawSource = None,
        noise: NoiseSource = None,
        noise_support: Support = None,
        support: Support = None,
        discrete: bool = False,
        assume: Assumptions = None,
    ) -> None:
        self.symbols = own_symbols([formula, h, likelihood, noise, noise_support, support, assume])
        with time_limit(READING_SECONDS, "reading the channel"):
            self.statement = read_channel(
                formula,
                h=h,
                likelihood=likelihood,
                noise=noise,
                noise_support=noise_support,
                support=support,
                discrete=discrete,
                assume=assume,
            )

    def handed_over(self, expression: sp.Expr) -> sp.Expr:
        """Return one of symlr's own expressions in the user's symbols."""
        return handed_over(expression, self.symbols)

    @property
    def parameters(self) -> dict[str, sp.Symbol]:
        """The free parameters, by name."""
        return {symbol.name: self.handed_over(symbol) for symbol in self.statement.parameters}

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

    def subs(self, values: Mapping[Any, Formula] | None = None, /, **named: Formula) -> "Channel":
        """Return the channel with values for some parameters. Decimals are taken exactly."""
        if not isinstance(values, Mapping | None):
            raise InputError(f"subs takes names with their values, as in subs(nu=4), not {values!r}.")
        given, channel = {**(values or {}), **named}, copy(self)
        with time_limit(READING_SECONDS, "reading the values"):
            channel.statement = self.statement.subs(read_values(given, self.statement.parameters))
        channel.symbols = own_symbols(given.values()) | self.symbols
        return channel

    def __str__(self) -> str:
        laws = [f"{'Y' if law.variable == y else law.variable} ~ {_in_words(law)}" for law in self.statement.laws]
        return ", ".join(laws if self.statement.formula is None else [f"Y = {text(self.statement.formula)}", *laws])

    def __repr__(self) -> str:
        return f"Channel({self})"

    def _repr_latex_(self) -> str:
        from symlr.printing.latex.results import channel_equations

        return f"$${channel_equations(self.statement, 'aligned')}$$"


def _in_words(law: Distribution) -> str:
    if law.name:
        return f"{law.name}({', '.join(map(text, law.arguments))})"
    if law.parts and (law.is_mixed or any(part.lo == part.hi for _, part in law.parts)):
        weights = [f"({text(weight)})" if weight.is_Add else text(weight) for weight, _ in law.parts]
        words = [_in_words(part) if part.name else f"({_in_words(part)})" for _, part in law.parts]
        return " + ".join(map("*".join, zip(weights, words, strict=True)))
    bounded = not (law.lo.is_infinite and law.hi.is_infinite)
    return text(law.density) + " on the integers" * law.discrete + f" in [{law.lo}, {law.hi}]" * bounded
