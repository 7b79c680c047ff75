"""Draws of one noise, whose law may hold the signal and the noises that were drawn before it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from symlr.compiled.formula import ArrayFormula, constant
from symlr.compiled.sampling.tables import Tabulator, TypedDraws
from symlr.errors import InputError
from symlr.language.distribution import Distribution
from symlr.language.laws import FAMILIES
from symlr.language.noises import holds
from symlr.language.symbols import w
from symlr.language.variates import Variates
from symlr.protocols import Array
from symlr.symbolic.channel.density import Density
from symlr.symbolic.probe import Probe


def draw_named(name: str, arguments: Sequence[Array | float], variates: Variates) -> Array:
    """Draw from a named law."""
    return FAMILIES[name].draw(variates, *arguments).astype(variates.dtype, copy=False)


def is_drawn_by_parts(law: Distribution) -> bool:
    """Whether it is a mixture of named laws, which needs no table."""
    return bool(law.parts) and all(part.name and not weight.is_negative for weight, part in law.parts)


class Requirements:
    """The quantities that must be positive for a law to be one, as functions of w and of some noises."""

    def __init__(self, law: Distribution, noises: Sequence[sp.Symbol], probe: Probe) -> None:
        self._law, self._allows_zero = str(law), law.discrete or law.is_mixed
        self._quantities = [q for q in law.positive if q.free_symbols and q.free_symbols <= {w, *noises}]
        self._values = ArrayFormula(self._quantities, [w, *noises], probe)

    def check(self, signals: Array, *noises: Array) -> None:
        """Refuse a signal that breaks one of them."""
        for quantity, values in zip(self._quantities, self._values(signals, *noises), strict=True):
            if (broken := values < 0 if self._allows_zero else values <= 0).any():
                worst = np.where(broken, values, np.inf).argmin()
                raise InputError(
                    f"The signal w = {signals.flat[worst]:.4g} is outside the domain of {self._law}: "
                    f"it makes {quantity} equal to {values.flat[worst]:.4g}. Lower gamma or raise N."
                )


class Noise:
    """Draws from a law. If it `is_dependent`, a call takes w and each of the `earlier` noises, as arrays."""

    def __init__(
        self, law: Distribution, probe: Probe, earlier: Sequence[sp.Symbol] = (), is_part: bool = False
    ) -> None:
        self.name, self.is_dependent = law.name, holds(law, w, *earlier)
        self.total = 1.0  # the mass of the law as it was typed
        self._parts: list[Noise] = []
        self._typed: TypedDraws | None = None
        arguments = law.arguments
        if law.parts and (law.is_mixed or holds(law, *earlier) or (self.is_dependent and is_drawn_by_parts(law))):
            self._parts = [Noise(part, probe, earlier, is_part=True) for _, part in law.parts]
            arguments = _chances(law, self._parts)
        elif not law.name:
            breaks = () if law.discrete or self.is_dependent else Density(law, probe, "The noise density").breaks
            self._typed = TypedDraws(Tabulator(law, breaks, probe), is_normalised=self.is_dependent and not is_part)
            self.total = self._typed.table(0.0).total
        self.arguments = [] if self.is_dependent else [constant(argument) for argument in arguments]
        self._arguments = ArrayFormula(arguments, [w, *earlier], probe)
        self._requirements = Requirements(law, earlier, probe)

    def __call__(self, variates: Variates, *given: Array) -> Array:
        """Return a new array of draws."""
        arguments: Sequence[Array | float] = self.arguments
        if self.is_dependent:
            given = tuple(array.astype(float, copy=False) for array in given)  # w - tanh(w) would cancel in float32
            self._requirements.check(*given)
            arguments = self._arguments(*given)
        if self.name:
            return draw_named(self.name, arguments, variates)
        if self._typed is not None:
            return self._typed(variates, given[0] if self.is_dependent else None)
        total = sum(arguments)
        chosen = variates.categorical(*(weight / total for weight in arguments))
        values = np.empty(variates.shape, variates.dtype)
        for number, part in enumerate(self._parts):
            places = chosen == number
            values[places] = part(replace(variates, shape=(int(places.sum()),)), *(array[places] for array in given))
        return values


def _chances(law: Distribution, parts: Sequence[Noise]) -> tuple[sp.Expr, ...]:
    """Return the mass of each part of a mixture. A typed part that holds w has whatever the others leave."""
    masses = [
        None if part.is_dependent and not part.name else weight * part.total
        for (weight, _), part in zip(law.parts, parts, strict=True)
    ]
    rest = 1 - sp.Add(*(mass for mass in masses if mass is not None))
    return tuple(rest if mass is None else mass for mass in masses)
