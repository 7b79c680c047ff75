"""A law with parameters θ as a channel: let the signal move them along a direction c, to θ + c w.

That channel has the score Σ c_a S_a and the information cᵀ I c. The c_a stay symbols, so one derivation gives every
S_a, on one set of strata. For normal(mu, s) the channel is normal(mu + c₁ w, s + c₂ w), whose score is
c₁ (y - mu)/s² + c₂ ((y - mu)² - s²)/s³.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy as sp

from symlr.errors import InputError
from symlr.language.assumptions import restrict
from symlr.language.channel import STANDARD_NOISE, Statement
from symlr.language.guard import substitute
from symlr.language.noises import fresh_noises
from symlr.language.symbols import DirectionSymbol, w, z


class _SignalParameter(sp.Symbol):
    """The user's w, as a parameter like any other. Its type sets it apart from the signal that moves it."""


def without_signal(statement: Statement) -> Statement:
    """Return the channel as a law with no signal: its w, if it has one, becomes a parameter of that name."""
    if not any(expression.has(w) for expression in statement.expressions):
        return statement
    needs = [quantity > 0 for law in statement.laws for quantity in law.positive if quantity.free_symbols == {w}]
    constraints = [*statement.constraints, *needs]
    is_positive = (w > 0) in constraints
    signal = {w: _SignalParameter(w.name, positive=True) if is_positive else _SignalParameter(w.name, real=True)}
    return replace(_moved(statement, signal), constraints=restrict(constraints, signal))


def along_direction(
    law: Statement, wrt: Sequence[sp.Symbol], values: Mapping[sp.Symbol, sp.Expr]
) -> tuple[Statement, list[sp.Symbol]]:
    """Return the channel in which the signal moves each parameter of `wrt`, and the components c_a of its direction.

    A parameter with one of the `values` starts from it, and any other from its own symbol.
    """
    for parameter in wrt:
        if parameter.is_integer:
            raise InputError(
                f"{parameter} is a whole number, so the likelihood has no derivative in it. Leave it out of wrt."
            )
    at_values = law.subs(values)  # which refuses values that make no law
    taken = {symbol.name for symbol in at_values.parameters}
    direction = [DirectionSymbol(_unused(f"rate_{parameter}", taken), positive=True) for parameter in wrt]
    shifted = {parameter: values.get(parameter, parameter) + c * w for parameter, c in zip(wrt, direction, strict=True)}
    channel = _with_moving_noise_as_draw(_moved(law, {**values, **shifted}))
    return replace(channel, constraints=at_values.constraints), direction


def along_axis(law: Statement, parameter: sp.Symbol, values: Mapping[sp.Symbol, sp.Expr]) -> Statement:
    """Return the channel in which one parameter is moved by w itself."""
    channel, (c,) = along_direction(law, [parameter], values)
    return channel.subs({c: sp.S.One})


def _with_moving_noise_as_draw(channel: Statement) -> Statement:
    """Give z another name if its law now holds w. The engine allows that of every noise but z."""
    if channel.formula is None or not any(expression.has(w) for expression in channel.law.expressions):
        return channel
    name = {z: next(fresh_noises([*channel.parameters, *(law.variable for law in channel.others)]))}
    renamed = _moved(channel, name)
    return replace(renamed, law=STANDARD_NOISE, others=(renamed.law, *renamed.others))


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _moved(statement: Statement, values: Mapping[sp.Symbol, sp.Expr]) -> Statement:
    """Substitute into the formula and the laws, and leave the assumptions alone: they are about the starting point."""
    formula = None if statement.formula is None else substitute(statement.formula, values)
    others = tuple(law.subs(values) for law in statement.others)
    return replace(statement, formula=formula, law=statement.law.subs(values), others=others)
