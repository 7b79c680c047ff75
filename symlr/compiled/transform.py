"""A function f of the data that a user puts in place of the score S, and how much of the signal it keeps.

PCA of the matrix f(Y) behaves as that of S(Y) does, with the Fisher information E[S²] replaced by

    E[f S]² / Var f.

The ratio of the two is f's efficiency, which is at most 1 by the Cauchy-Schwarz inequality. Under Y = Z + w with
standard normal Z, the score is y. Then f = sign(y) has E[f S] = √(2/π) and Var f = 1, so its efficiency is 2/π.

Making a `WeighedTransform` takes quadrature, and two of its methods take exact algebra: call them under a time limit.
"""

from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from symlr.compiled.channel import CompiledChannel
from symlr.compiled.statistic import transform_statistic
from symlr.errors import InputError
from symlr.language.symbols import y
from symlr.precise.context import mp
from symlr.printing.text import text
from symlr.protocols import Array, ArrayFunction
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.algebra.polish import polished
from symlr.symbolic.algebra.tidy import tidy
from symlr.symbolic.fisher.borderline import is_borderline
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.fisher.transform import TransformMoments, transform_information

# Powers of ten in the standard deviation of f. Past the first, sums of squares may leave the range of float32, and
# past the second, f itself leaves that of float64.
_MODERATE, _EXTREME = 9, 305


def _without_scale_and_offset(transform: sp.Expr) -> sp.Expr:
    """Return f for a f + b with a > 0. No result depends on a or b, but in floats they can overflow or swamp f.

    >>> _without_scale_and_offset(10**30 - 7 * y**3)
    -y**3
    """
    if not transform.has(y):
        return transform
    _, varying = transform.as_independent(y, as_Add=True)
    factor, shape = sp.factor_terms(varying, fraction=False).as_independent(y, as_Add=False)
    if factor.is_positive:
        return shape
    if factor.is_negative:
        return -shape
    return varying  # sympy cannot tell the factor's sign, which says at which end of the spectrum the outlier is


@dataclass(frozen=True)
class _InFloat64:
    """A function whose values fit float32, though the steps towards them do not."""

    function: ArrayFunction

    def __call__(self, values: Array) -> Array:
        return self.function(values.astype(np.float64))


class WeighedTransform:
    """A formula f in y, under a channel whose parameters all have values.

    Attributes
    ----------
    moments
        The mean and the variance of f(Y) with no signal, and which of its moments are finite.
    statistic
        f as a function on arrays, centred and in units that floats can hold, with its own index and gain.
    has_channel_index
        Whether the signal shows in E f(Y) at the channel's own order in w. Under Y = Z + w it does for f = y³, but
        for f = y² only at the order w².
    """

    def __init__(self, derivation: Derivation, channel: CompiledChannel, expression: sp.Expr) -> None:
        self._derivation, self.expression = derivation, expression
        shape = _without_scale_and_offset(expression)
        self.moments = TransformMoments(derivation, shape)
        decades = int(mp.log10(self.moments.variance) / 2) if self.moments.variance else 0
        if abs(decades) > _EXTREME:
            raise InputError(f"The transform's standard deviation is about 1e{decades}, which floats cannot hold.")
        if abs(decades) <= _MODERATE:
            self.statistic = transform_statistic(channel, self.moments)
        else:
            # A scale such as that of exp(y) under Y = Z + w + 100 does not show as a factor. Divide it out.
            self.moments = TransformMoments(derivation, shape / sp.Integer(10) ** decades)
            statistic = transform_statistic(channel, self.moments)
            self.statistic = replace(statistic, function=_InFloat64(statistic.function))
        self.has_channel_index = self.statistic.index == derivation.index and self.statistic.gain != 0

    @property
    def efficiency(self) -> float:
        """E[f S]²/(Var f E[S²]), by quadrature."""
        if not self.has_channel_index:
            return 0.0
        return min(self.statistic.information / float(self._derivation.information), 1.0)

    @property
    def information(self) -> float:
        """What takes the place of the Fisher information in the formulas for PCA: zero where PCA fails."""
        if self.has_channel_index and self.moments.has_fourth_moment:
            return self.statistic.information
        return 0.0

    def is_borderline(self) -> bool:
        """Return whether f only just lacks a fourth moment, as y does under Student's noise with ν = 4."""
        return self.has_channel_index and is_borderline(self._derivation, self.moments)

    def exact_efficiency(self, information: sp.Expr) -> sp.Expr | None:
        """Return the efficiency in closed form, from that of E[S²], if one is found."""
        exact = transform_information(self._derivation, (), self.moments.transform).information / information
        if not is_closed(exact):
            return None
        return polished(tidy(exact), self._derivation.probe)

    def warnings(self, is_borderline: bool) -> list[str]:
        """Return why PCA after f fails at the channel's own scaling, if it does."""
        name, index, found = text(self.expression), self.statistic.index, []
        # Noise has a bounded spectrum only if its entries have a fourth moment.
        if is_borderline:
            found.append(
                f"{name} only just lacks a fourth moment. Its largest entry rivals the spike at every size, so chance "
                "decides whether PCA works, and its error is not predicted."
            )
        elif not self.moments.has_fourth_moment:
            found.append(f"{name} has no finite fourth moment, so single large entries own the spectrum and PCA fails.")
        # The signal makes an outlier only if it moves the mean of f at the order for which it was scaled.
        if self.moments.variance and not self.statistic.gain:
            found.append(f"The mean of {name} shows no signal at any order that symlr can confirm, so PCA fails.")
        elif self.statistic.gain and not self.has_channel_index:
            found.append(
                f"{name} has its own index {index}, above the channel's {self._derivation.index}. It gives no outlier "
                f"at this scaling, and needs the exponent {sp.Rational(index - 1, 2 * index)}."
            )
        return found
