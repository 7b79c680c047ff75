"""A channel as the user states it."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from symlr.language.channel import Statement, read_channel
from symlr.language.reading import Formula, read_values
from symlr.symbolic.deadline import time_limit

READING_SECONDS = 10


class Channel:
    """The law of an observation Y given a signal w. Give exactly one of `formula`, `h` and `likelihood`.

    Parameters
    ----------
    formula
        Y in terms of the noise ``z`` and the signal ``w``.
    h
        A function of ``z`` alone, which stands for Y = h(Z + w).
    likelihood
        A named law whose arguments hold ``w``, or a normalised density in ``y`` and ``w``.
    noise
        A named law (by default ``normal``), a density in ``z`` or a ``sympy.stats`` variable.
    noise_support, support
        The ends, as in ``"0,oo"``, of a typed noise or of a typed likelihood.
    discrete
        Whether the typed likelihood is a mass on the integers.
    assume
        Inequalities on the parameters, such as ``"t > 0"``.

    Examples
    --------
    >>> Channel("abs(z + w)", noise="student(nu)").subs(nu=4.1)
    Channel(Y = Abs(w + z), z ~ student(41/10))
    """

    def __init__(
        self,
        formula: Formula = None,
        *,
        h: Formula = None,
        likelihood: Formula = None,
        noise: Formula = None,
        noise_support: Formula = None,
        support: Formula = None,
        discrete: bool = False,
        assume: Formula = None,
    ) -> None:
        with time_limit(READING_SECONDS, "reading the channel"):
            self._statement = read_channel(
                formula,
                h=h,
                likelihood=likelihood,
                noise=noise,
                noise_support=noise_support,
                support=support,
                discrete=discrete,
                assume=assume,
            )

    @classmethod
    def _of(cls, statement: Statement) -> "Channel":
        channel = cls.__new__(cls)
        channel._statement = statement
        return channel

    @property
    def parameters(self) -> dict[str, sp.Symbol]:
        """The free parameters, by name."""
        return {symbol.name: symbol for symbol in self._statement.parameters}

    def subs(self, values: Mapping[Any, Formula] | None = None, /, **named: Formula) -> "Channel":
        """Return the channel with values for some parameters. Decimals are taken exactly."""
        with time_limit(READING_SECONDS, "reading the values"):
            return self._of(self._statement.subs(read_values({**(values or {}), **named}, self._statement.parameters)))

    def __repr__(self) -> str:
        return f"Channel({self._statement})"
