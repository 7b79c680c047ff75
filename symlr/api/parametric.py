"""`subs`, for everything that a user states with free parameters."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, Self

import sympy as sp

from symlr.errors import InputError
from symlr.language.reading import Formula, by_parameter

Values = Mapping[str, Formula]  # by the names of parameters


class Parametric(ABC):
    """A channel or a model. Giving values to its parameters makes a new one, and leaves this one as it is."""

    @property
    @abstractmethod
    def parameters(self) -> dict[str, sp.Symbol]:
        """The free parameters, by name."""

    def subs(self, values: Mapping[Any, Formula] | None = None, /, **named: Formula) -> Self:
        """Return this with values for some parameters, as in ``subs(nu=4.1)``. Decimals are taken exactly.

        A derived channel is derived again, since a value can change its index.
        """
        given = given_values(values, named, self.parameters)
        return self._with_values(given) if given else self

    @abstractmethod
    def _with_values(self, values: Values) -> Self:
        """Return a copy with these values. There is at least one, and each name is that of a parameter."""


def given_values(values: Mapping[Any, Formula] | None, named: Values, names: Collection[str]) -> Values:
    """Return the arguments of a `subs` as one mapping, from the `names` of free parameters."""
    if not isinstance(values, Mapping | None):
        raise InputError(f"subs takes names with their values, as in subs(nu=4), not {values!r}.")
    return by_parameter({**(values or {}), **named}, names)


def among(values: Values, names: Collection[str]) -> Values:
    """Return the values that concern one part of a model, whose parameters have these names."""
    return {name: value for name, value in values.items() if name in names}
