"""The score of a channel with free parameters, at any of their values, and the clipping of a score that is too wild.

The channel is derived once, with its parameters as symbols. For Z + w with normal noise of scale s that gives
S = y/s² and I = 1/s². A fit that has learned s = 2 puts the value into these formulas, and derives nothing again.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import sympy as sp

from symlr.compiled.formula import constant
from symlr.compiled.score.function import OutputFunction, reachable_outputs
from symlr.precise.scope import Scope
from symlr.protocols import Array, ArrayFunction, Statistic
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.fisher.derivation import Derivation, as_cases
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.smooth import Piece

CLIP = 10  # standard deviations at which a wild score is cut off
_DIGITS = 30  # of a parameter's value in a formula, so that sympy's arithmetic on it loses none that a float holds

Part = TypeVar("Part", Piece, Atom, Lattice)


class ScoreFamily:
    """The formulas of the score and of its information, in y and θ.

    `is_wild` says that the score breaks an assumption of the theory, as one with no fourth moment does.
    """

    def __init__(self, derivation: Derivation, closed_information: sp.Expr | None, scope: Scope) -> None:
        self.is_wild = derivation.broken_assumption is not None
        self._symbols, self._scope = derivation.statement.parameters, scope
        self._scores = as_cases(derivation.strata, derivation.scores_in_y)
        self._reachable = reachable_outputs(derivation)
        self._information = closed_information

    def closed_information(self, theta: Mapping[str, float]) -> float | None:
        """Return the information at w = 0, if it has a closed form."""
        if self._information is None:
            return None
        return constant(replace_free(self._information, self._values(theta)))

    def function(self, theta: Mapping[str, float], bulk: Sequence[float], scale: float | None) -> OutputFunction:
        """Return the score on arrays, given typical values of y, and its own typical size if that is known."""
        values = self._values(theta)
        scores = _substituted(self._scores, values)
        # The mass of the score's own sums and integrals moves with the parameters, so it is sought again.
        guess = Scope.guessed(sp.Tuple(*scores.formulas))
        scope = Scope({}, [*self._scope.peaks, *guess.peaks], [*self._scope.sum_peaks, *guess.sum_peaks])
        return OutputFunction(scores, bulk, scope, scale, _substituted(self._reachable, values))

    def _values(self, theta: Mapping[str, float]) -> dict[sp.Symbol, sp.Expr]:
        values = {}
        for symbol in self._symbols:
            number = theta[symbol.name]
            if symbol.is_integer:
                values[symbol] = sp.Integer(number)
            else:
                values[symbol] = sp.Float(number, _DIGITS)
        return values


def _substituted(cases: Cases, values: dict[sp.Symbol, sp.Expr]) -> Cases:
    """Return the cases with values for the parameters, in their places as well as their formulas."""

    def substituted(part: Part) -> Part:
        return type(part)(*(replace_free(sp.S(field), values) for field in part))

    return Cases(
        tuple(map(substituted, cases.pieces)),
        tuple(map(substituted, cases.atoms)),
        tuple(map(substituted, cases.lattices)),
    )


@dataclass(frozen=True)
class Clipped:
    """A `function` that is cut off at ±`limit`, less the constant `centre`."""

    function: ArrayFunction
    limit: float
    centre: float = 0.0

    def __call__(self, values: Array) -> Array:
        """Return it at each value."""
        return np.clip(self.function(values), -self.limit, self.limit) - self.centre


def clipped(score: Statistic, null_moments: Callable[[ArrayFunction], tuple[Array, Array]]) -> Statistic:
    """Return the score cut off and centred again, given the mean and the variance of any function with no signal.

    A few huge entries would otherwise make the top eigenvectors of the matrix. The clipped function f has the gain
    E[f S] and the variance Var f, so it keeps the information E[f S]²/Var f, which is a little less than I.
    """
    limit = CLIP * score.variance**0.5
    mean, variance = null_moments(Clipped(score.function, limit))
    function = Clipped(score.function, limit, float(mean[0]))
    gain, _ = null_moments(lambda values: function(values) * score.function(values))
    return Statistic(function, score.index, float(gain[0]), float(variance[0]))
