"""A transform f(y) that the user typed, as a statistic that the solvers can apply to data in place of the score.

A statistic is centred, and knows how a weak signal moves its mean: E[f(Y) | w] = gain · w^index + …. It keeps the
information gain²/Var f, which the score makes greatest. For Y = |Z + w| with standard normal noise, f = y has the
index 2, the gain 1/√(2π) and the variance 1 − 2/π. So it keeps 0.438, where the score keeps 1/2.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symlr.compiled.channel import CompiledChannel
from symlr.compiled.formula import ArrayFormula
from symlr.compiled.score.family import Clipped
from symlr.errors import InputError, IrregularChannelError, UndecidedError
from symlr.language.symbols import y
from symlr.protocols import Array, ArrayFunction, Statistic
from symlr.symbolic.fisher.transform import NoIndexError, TransformMoments

_HUGE = 1e12  # standard deviations at which heavy tails are cut off, so that sums of squares fit float32
_SMALL_SHIFT = 1e-7  # of a mean, in standard deviations: above the quadrature's rounding, yet of the leading order
_SHIFT_TOLERANCE = 0.3  # by which that shift may miss gain · w^index; at a wrong index it misses by powers of ten


@dataclass(frozen=True)
class TypedTransform:
    """A typed transform less its mean."""

    expression: sp.Expr  # in y
    formula: ArrayFormula | None  # the same on arrays; None for y itself, which needs no copy of the data
    centre: float  # its mean with no signal

    def __call__(self, values: Array) -> Array:
        """Return it at each value. An overflow gives the greatest float, and an undefined value is refused."""
        if values.dtype.char not in "fd":
            values = values.astype(float)
        if self.formula is None:
            return values - self.centre if self.centre else values
        (result,) = self.formula(values)
        if not np.isfinite(result).all():
            if np.isnan(result).any():
                raise InputError(f"The transform is not a real number at y = {values[np.isnan(result)][0]:.6g}.")
            result = np.nan_to_num(result)
        return result - self.centre


def transform_statistic(channel: CompiledChannel, moments: TransformMoments) -> Statistic:
    """Return a transform at its own index. Its gain is zero if it has none, or no variance to weigh it against."""
    formula = None
    if moments.transform != y:
        formula = ArrayFormula([moments.transform], [y], channel.derivation.probe)
    function: ArrayFunction = TypedTransform(moments.transform, formula, float(moments.mean or 0))
    variance = float(moments.variance or 1)
    if not moments.has_fourth_moment:
        function = Clipped(function, _HUGE * variance**0.5)

    with suppress(IrregularChannelError, NoIndexError):
        order, gain = moments.leading_term()
        statistic = Statistic(function, order, float(gain), variance)
        if order == channel.index or _is_confirmed(channel, statistic):
            return statistic
    return Statistic(function, channel.index, 0.0, variance)


def _is_confirmed(channel: CompiledChannel, statistic: Statistic) -> bool:
    """Compare with E f(Y) at a small signal: past the index, a kink in the noise makes the derivatives mislead."""
    signal = (_SMALL_SHIFT / statistic.information**0.5) ** (1 / statistic.index)
    try:
        (below, at_zero, above), _ = channel.moments(statistic.function, np.array([-signal, 0.0, signal]))
    except (InputError, UndecidedError):
        return False
    found = np.array([below, above]) - at_zero
    expected = statistic.gain * np.array([-signal, signal]) ** statistic.index
    return bool(np.abs(found / expected - 1).max() < _SHIFT_TOLERANCE)
