"""Draws of one noise, whose law may hold the signal and the noises that were drawn before it.

In ``poisson(exp(w + normal(0, 1)))`` there are two noises. The normal one is drawn first, and the count's rate then
holds both it and w. A law is drawn in one of three ways:

- a named law, by its own method in `language/laws.py`;
- a mixture, by picking a part for each entry and then drawing from that part;
- any other formula, from a table (`tables.py`).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from symlr.compiled.formula import ArrayFormula, constant
from symlr.compiled.sampling.tables import Tabulator, TypedDraws, outside_the_domain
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
    """The quantities that must be positive for a law to be one, as functions of w and of some noises.

    For ``bernoulli(1/2 + w)`` they are 1/2 + w and 1/2 − w.
    """

    def __init__(self, law: Distribution, noises: Sequence[sp.Symbol], probe: Probe) -> None:
        self._law = str(law)
        self._allows_zero = law.discrete or law.is_mixed  # a probability may be 0, but a scale may not
        self._quantities = [q for q in law.positive if q.free_symbols and q.free_symbols <= {w, *noises}]
        self._values = ArrayFormula(self._quantities, [w, *noises], probe)

    def check(self, signals: Array, *noises: Array) -> None:
        """Refuse the signals if one of them breaks a requirement, and name the one that breaks it most."""
        for quantity, values in zip(self._quantities, self._values(signals, *noises), strict=True):
            is_broken = values < 0 if self._allows_zero else values <= 0
            if is_broken.any():
                worst = np.where(is_broken, values, np.inf).argmin()
                raise outside_the_domain(
                    f"The signal w = {signals.flat[worst]:.4g} is outside the domain of {self._law}: "
                    f"it makes {quantity} equal to {values.flat[worst]:.4g}."
                )


class Noise:
    """Draws from a law. `is_part` says that the law is one part of a mixture, and so need not have mass 1.

    Attributes
    ----------
    name
        The law's name, if it has one.
    is_dependent
        Whether the law holds w or one of the `earlier` noises. A call then takes an array for w and for each of them.
    arguments
        The arguments of a named law, or the masses of a mixture's parts, unless the law is dependent.
    total
        The mass of the law as it was typed.
    """

    def __init__(
        self, law: Distribution, probe: Probe, earlier: Sequence[sp.Symbol] = (), is_part: bool = False
    ) -> None:
        self.name, self.is_dependent = law.name, holds(law, w, *earlier)
        self.total = 1.0
        self._parts: list[Noise] = []
        self._typed: TypedDraws | None = None
        arguments = law.arguments
        if self._is_split(law, earlier):
            self._parts = [Noise(part, probe, earlier, is_part=True) for _, part in law.parts]
            arguments = _masses(law, self._parts)
        elif not law.name:
            breakpoints: Sequence[sp.Expr] = ()
            if not (law.discrete or self.is_dependent):
                breakpoints = Density(law, probe, "The noise density").breaks
            tabulator = Tabulator(law, breakpoints, probe)
            self._typed = TypedDraws(tabulator, is_normalised=self.is_dependent and not is_part)
            self.total = self._typed.table(0.0).total
        self.arguments = [] if self.is_dependent else [constant(argument) for argument in arguments]
        self._arguments = ArrayFormula(arguments, [w, *earlier], probe)
        self._requirements = Requirements(law, earlier, probe)

    def _is_split(self, law: Distribution, earlier: Sequence[sp.Symbol]) -> bool:
        """Whether to draw a mixture part by part. Otherwise one table serves its whole density."""
        if not law.parts:
            return False
        if law.is_mixed or holds(law, *earlier):  # no table holds both atoms and a density, or runs over a noise
            return True
        return self.is_dependent and is_drawn_by_parts(law)  # which spares a table for each w

    def __call__(self, variates: Variates, *given: Array) -> Array:
        """Return a new array of draws."""
        arguments: Sequence[Array | float] = self.arguments
        if self.is_dependent:
            given = tuple(array.astype(float, copy=False) for array in given)  # w - tanh(w) would cancel in float32
            self._requirements.check(*given)
            arguments = self._arguments(*given)
        if self.name:
            return draw_named(self.name, arguments, variates)
        if self._typed is None:
            return self._from_parts(arguments, variates, given)
        if self.is_dependent:  # on w alone, since a table runs over nothing else
            return self._typed(variates, signals=given[0])
        return self._typed(variates, signals=None)

    def _from_parts(self, masses: Sequence[Array | float], variates: Variates, given: Sequence[Array]) -> Array:
        total = sum(masses)
        chosen = variates.categorical(*(mass / total for mass in masses))
        values = np.empty(variates.shape, variates.dtype)
        for number, part in enumerate(self._parts):
            places = chosen == number
            values[places] = part(replace(variates, shape=(int(places.sum()),)), *(array[places] for array in given))
        return values


def _masses(law: Distribution, parts: Sequence[Noise]) -> tuple[sp.Expr, ...]:
    """Return the mass of each part of a mixture. A typed part that holds w has whatever the others leave."""
    known = {}
    for number, ((weight, _), part) in enumerate(zip(law.parts, parts, strict=True)):
        if part.name or not part.is_dependent:
            known[number] = weight * part.total
    rest = 1 - sp.Add(*known.values())
    return tuple(known.get(number, rest) for number in range(len(parts)))
