"""The information at w = 0, at many values of the free parameters at once."""

from collections.abc import Callable, Iterator

import numpy as np
import sympy as sp

from symlr.compiled.family import ChannelFamily
from symlr.compiled.likelihood import Domain
from symlr.compiled.stable.function import Logarithm
from symlr.compiled.stable.steps import Steps
from symlr.precise.evaluate import Scope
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
        self._scope = Scope({}, derivation.probe.peaks, derivation.probe.steps)
        self._domain = Domain(derivation.statement, self._scope)

    def admits(self, *theta: Array) -> Array:
        """Return whether the values meet the channel's assumptions."""
        return np.broadcast_to(self._domain(np.zeros(()), *theta), theta[0].shape)

    def is_special(self, *theta: Array) -> Array:
        """Return whether the score degenerates at the values, so that the general formulas do not apply."""
        found = np.zeros(theta[0].shape, bool)
        for equations in self._analysis.special:
            gaps = Steps(self._symbols, self._scope).finish(equations)(*theta)
            found |= np.all(np.abs(np.broadcast_arrays(*gaps, found)[:-1]) <= _TIE, axis=0)
        return found

    def diverges(self, *theta: Array) -> Array:
        """Return whether the information is infinite at the values. Its formula may well be finite there."""
        found = np.zeros(theta[0].shape, bool)
        if any(isinstance(when, str) for when in self._analysis.divergent):
            return found | [self._diverges(row) for row in np.transpose(theta).tolist()]
        for when in self._analysis.divergent:
            found |= Steps(self._symbols, self._scope).finish([when])(*theta)[0].astype(bool)
        return found

    def _diverges(self, values: list[float]) -> bool:
        derivation = self._analysis.derivation
        probe = derivation.probe.extended(dict(zip(self._symbols, map(sp.Rational, values), strict=True)))
        return derivation.diverges([score**2 for score in derivation.scores], probe)

    def routes(self) -> Iterator[Route]:
        """Yield ways to log I, the quickest first. The logarithm does not underflow, far out in a tail."""
        information, derivation = self._analysis.information, self._analysis.derivation
        if not is_closed(information) and derivation.index == 1 and derivation.model.law is not None:
            family = ChannelFamily(self._analysis)
            yield lambda *theta: np.log(family.information(0.0, dict(zip(family.names, theta, strict=True))))
        yield Logarithm(information, self._symbols, self._scope)
