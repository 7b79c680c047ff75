"""Every non-zero fixed point of state evolution with a scalar overlap, as a function of one number.

State evolution is q ← M(λq), equation (2.3) of Mergny et al., where M(a) is the overlap that the denoiser reaches
from a field of precision a. So the fixed point whose field has the precision a is

    q = M(a)        λ = a/M(a)

and a rectangle, with q_v = M_v(λ q_u) and q_u = M_u(α λ q_v), needs one more monotone equation. Nothing is iterated,
so nothing slows down next to a transition. `curve.py` follows these points as a grows.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from symlr.numerics.roots import rising_zeros
from symlr.priors.scalar import Recovery
from symlr.protocols import Array
from symlr.spiked.theory.branches import State
from symlr.spiked.theory.curve import Points

# The curve can first turn where a m₂ is about one over the rarity, or over the squared kurtosis, or where a small
# mean stops mattering, at |m₁|/√m₂. A scan starts at these shares of each.
_BEFORE_RARITY, _BEFORE_KURTOSIS, _BEFORE_MEAN = 1e-2, 1e-3, 1e-2
_SLACK = 1e-9  # by which a bracket in log a is widened, since a normal prior has its root at the very end


class Isotropic(Protocol):
    """A prior whose overlap is one number, described along one of its directions."""

    m1: float
    m2: float
    kurtosis: float  # m₄/m₂²
    rarity: float  # one over the probability of the rarest value that matters, and at least the kurtosis
    rounding: float  # what rounding and quadrature leave in a M'/M

    def recovery(self, a: Array) -> Recovery:
        """Return how well the signal is recovered from fields of each precision."""


class FixedPoints:
    """The fixed points for a prior, or for the two priors of a rectangle with `aspect` columns to a row."""

    after_turns = 0.02  # with less left to learn than this, M cannot outgrow a

    def __init__(self, sides: Sequence[Isotropic], aspect: float = 1.0) -> None:
        self.rows, self.columns, self.aspect, self.symmetric = sides[0], sides[-1], aspect, len(sides) == 1
        power = self.rows.m2 * self.columns.m2
        self.spectral = 1 / (power * aspect**0.5)  # the λ at which an outlier appears
        self.has_zero = self.rows.m1 == 0 and self.columns.m1 == 0  # whether q = 0 is a fixed point
        self.ignorance = power / 4 if self.symmetric else aspect * power / 2  # the information at q = 0, over λ
        self.m2, self.weakest = self.columns.m2, min(1, aspect)
        self.rarity = max(self.rows.rarity, self.columns.rarity)
        self.rounding = max(self.rows.rounding, self.columns.rounding)

    @property
    def before_turns(self) -> float:
        """An a m₂ below which the curve cannot turn."""
        bounds = [_BEFORE_RARITY / self.rarity]
        for prior in (self.rows, self.columns):
            bounds.append(_BEFORE_KURTOSIS / prior.kurtosis**2)
            if prior.m1:
                bounds.append(_BEFORE_MEAN * abs(prior.m1) / prior.m2**0.5)
        return min(bounds) * min(self.aspect, 1 / self.aspect)

    def greatest_precision(self, snr: Array) -> Array:
        """Return a bound on a at each λ: a = λ q, and q lies below m₂."""
        return snr * self.rows.m2

    def information_slope(self, state: State) -> Array:
        """Return d information/dλ over `ignorance`. By the I-MMSE relation, that is the matrix error."""
        return state.error

    def at(self, a: Array, snr: Array | None = None) -> Points:
        """Return the points at which the columns' field has the precision `a`; give `snr` where a may be zero.

        With the errors e = 1 - q/m₂, the information is that of the scalar channels plus λ `ignorance` e_u e_v.
        """
        columns = self.columns.recovery(a)
        row_a = a if self.symmetric else self._row_precision(self.aspect * a * columns.overlap)
        rows = columns if self.symmetric else self.rows.recovery(row_a)
        row_gain, column_gain = _elasticity(row_a, rows), _elasticity(a, columns)
        snr = a / rows.overlap if snr is None else snr
        row_error, column_error = rows.error / self.rows.m2, columns.error / self.columns.m2
        scalar = rows.information + (0 if self.symmetric else self.aspect * columns.information)
        return Points(
            a,
            snr,
            (1 - row_gain * column_gain) / (1 + row_gain),
            rows.overlap / self.rows.m2,
            columns.overlap / self.columns.m2,
            row_error + column_error - row_error * column_error,
            scalar + snr * self.ignorance * row_error * column_error,
        )

    def _row_precision(self, target: Array) -> Array:
        """Solve a M(a) = target for the rows: both sides are α λ times the product of the overlaps."""
        result, goal = np.zeros(len(target)), np.log(target[target > 0])

        def excess(log_a: Array, which: Array) -> tuple[Array, Array]:
            rows = self.rows.recovery(np.exp(log_a))
            return log_a + np.log(rows.overlap) - goal[which], 1 + _elasticity(np.exp(log_a), rows)

        # M(a) lies between m₂ and what the best linear estimate reaches.
        lo = goal - np.log(self.rows.m2)
        hi = np.logaddexp(lo, goal / 2 - np.log(self.rows.m2)) + _SLACK
        result[target > 0] = np.exp(rising_zeros(excess, lo - _SLACK, hi, hi))
        return result

    def step(self, snr: float, overlaps: tuple[float, float]) -> tuple[float, float]:
        """Return the rows' and the columns' q/m₂ after one step of state evolution."""
        columns = self.columns.recovery(np.array([snr * overlaps[0] * self.rows.m2])).overlap
        rows = columns if self.symmetric else self.rows.recovery(self.aspect * snr * columns).overlap
        return float(rows[0] / self.rows.m2), float(columns[0] / self.columns.m2)

    def potential(self, snr: float, overlaps: Array) -> Array:
        """Return the replica-symmetric potential F(q) = ψ(λq) - λq²/4 at the rows' q/m₂: (3.7) of Mergny et al.

        Here ψ(a) = a m₂/2 - I(a), with I the scalar channel's information. For a rectangle, the columns' q takes its
        stationary value.
        """
        q = overlaps * self.rows.m2
        columns = self.columns.recovery(snr * q)
        if self.symmetric:
            return snr * (self.ignorance - (self.rows.m2 - q) ** 2 / 4) - columns.information
        rows = self.rows.recovery(self.aspect * snr * columns.overlap)
        coupling = self.aspect * (self.rows.m2 - q) * columns.error / 2
        return snr * (self.ignorance - coupling) - rows.information - self.aspect * columns.information


def _elasticity(a: Array, recovery: Recovery) -> Array:
    """Return a M'/M, which tends to 1 where M tends to zero."""
    return np.divide(a * recovery.slope, recovery.overlap, out=np.ones(len(a)), where=recovery.overlap > 0)
