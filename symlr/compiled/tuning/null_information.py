"""The information at w = 0, at many values of the free parameters at once, for tuning a channel.

For Y = sign(Z + w − t) with standard normal noise it is I(t) = φ(t)²/(Φ(t) Φ(−t)), and a search for the best threshold
asks for it at hundreds of t. The channel is derived once, with t as a symbol. That general derivation does not hold
at every value, so this module also says where it does not: outside the assumptions, at a special value where the score
vanishes and the index rises, and where the information is infinite.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial

import numpy as np
import sympy as sp

from symlr.compiled.channel import CompiledChannel
from symlr.compiled.formula import NotVectorisableError
from symlr.compiled.likelihood import Domain
from symlr.compiled.stable.function import Logarithm
from symlr.compiled.stable.stages import StagedFormula
from symlr.compiled.support import picklable
from symlr.compiled.tuning.preimages import OverPreimages, single_integrals
from symlr.numerics.entrywise import patched
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.fisher.parameters import Analysis

_TIE = 1e-12  # the gap within which an equation among the parameters holds

Route = Callable[..., Array]  # from a flat array for each parameter to log I


class NullInformation:
    """Its methods take a flat array for each of the channel's parameters, in the order of their names."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, derivation = analysis, analysis.derivation
        self._symbols = derivation.statement.parameters
        self._scope = picklable(derivation.probe)
        self._domain = Domain(derivation, self._scope)

    def admits(self, *theta: Array) -> Array:
        """Return whether the values meet the channel's assumptions."""
        return np.broadcast_to(self._domain(np.zeros(()), *theta), theta[0].shape)

    def is_special(self, *theta: Array) -> Array:
        """Return whether the score degenerates at the values, so that the general formulas do not apply.

        That is so where all the expressions of any one special case are zero.
        """
        is_special = np.zeros(theta[0].shape, bool)
        for expressions in self._analysis.special:
            all_vanish = np.ones(theta[0].shape, bool)
            for gap in StagedFormula(self._symbols, self._scope).finish(expressions)(*theta):
                all_vanish &= np.abs(gap) <= _TIE
            is_special |= all_vanish
        return is_special

    def diverges(self, *theta: Array) -> Array:
        """Return whether the information is infinite at the values. Its formula may well be finite there."""
        conditions = self._analysis.divergent
        if any(isinstance(condition, str) for condition in conditions):  # it is known in words only, so try each θ
            return np.array([self._diverges_at(values) for values in np.transpose(theta).tolist()], bool)
        diverges = np.zeros(theta[0].shape, bool)
        for condition in conditions:
            (is_met,) = StagedFormula(self._symbols, self._scope).finish([condition])(*theta)
            diverges |= is_met.astype(bool)
        return diverges

    def _diverges_at(self, values: list[float]) -> bool:
        derivation = self._analysis.derivation
        probe = derivation.probe.extended(dict(zip(self._symbols, map(sp.Rational, values), strict=True)))
        return derivation.diverges([score**2 for score in derivation.scores], probe)

    def routes(self) -> Iterator[Route]:
        """Yield ways to log I, the quickest first. The logarithm does not underflow, far out in a tail.

        The last is the derived formula. If that holds an integral, the quadrature over p(y|w) goes before it. Both are
        slow at the turning points of a map, which therefore has a route of its own.
        """
        information, derivation = self._analysis.information, self._analysis.derivation
        general: list[Callable[[], Route]] = [lambda: Logarithm(information, self._symbols, self._scope)]
        if not is_closed(information) and derivation.index == 1 and derivation.model.law is not None:
            general.insert(0, self._over_outputs)
        built = [cache(build) for build in general]  # each on first need, since compiling takes time
        if derivation.model.noise is not None and single_integrals(information):
            with suppress(NotVectorisableError):
                yield partial(_or_else, OverPreimages(information, self._symbols, self._scope), built[0])
        for build in built:
            yield build()

    def _over_outputs(self) -> Route:
        """Return log E[(∂_w log p)²] at w = 0, as a quadrature over y."""
        family = CompiledChannel(self._analysis.derivation, self._analysis).as_family()
        return lambda *theta: np.log(family.information(0.0, dict(zip(family.names, theta, strict=True))))


def _or_else(route: Route, build_other: Callable[[], Route], *theta: Array) -> Array:
    """Return log I by one route, and by another where the first is unsure."""
    logs = route(*theta)
    return patched(logs, np.isnan(logs), lambda *rest: build_other()(*rest), theta)
