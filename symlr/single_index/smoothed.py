"""The teacher smoothed by a normal field, Z(y, ω, V) = E p(y | ω + √V G), as state evolution needs it.

All that it needs is one function, the mean Fisher information of Z at ω ~ N(0, q) and V = ρ − q:

    J(q) = E ∫ Z (∂_ω log Z)² dy

Its integral gives the labels' share of the free energy, since d/dq E ∫ Z log Z dy = J/2. As q → 0, J is governed by
ζ_k(y) = E[He_k(w/√ρ) | y] at the generative exponent k: J → E[ζ_k²] q^(k−1)/((k−1)! ρ^k).
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from symlr.errors import InputError, UndecidedError
from symlr.numerics.quadrature import panel_nodes
from symlr.protocols import Array
from symlr.single_index.averages import averages_of
from symlr.teachers.protocols import LabelLaw

MAX_EXPONENT = 12
_ZERO = 1e-15  # an E[ζ_k²]/k! that quadrature cannot tell from zero
_CHECKED = 1e-6  # by which a rule may miss the total probability, and the mean of G²
_DEGREE, _INTERPOLATED = 7, 2e-7  # of the spline, and its error in log J
_MOST_POINTS = 200  # of that spline
_FIRST_STEP, _GROWTH = 0.06, 0.16  # of its grid in log(ρ/V), where each step is this share of the way so far
_SETTLED = 1e-7  # a V·J below which J no longer grows, to about as many digits
_DEEPEST, _DEEPEST_EXACT = 1e-16, 1e-9  # the least V/ρ; and that for noiseless labels, where V·J has settled by then
_UNBOUNDED = 0.05  # a slope of log J in log(1/V) at the table's end, above which J is taken to grow without end


def allowance(depths: Array) -> Array:
    """Return the factor by which J may be less exact at each log(ρ/V). It moves V by the same share, and V is small."""
    return np.maximum(1, np.exp(depths / 3 - 2))


class _Spline(NamedTuple):
    depths: Array  # log(ρ/V)
    spline: BSpline  # of log J − (k − 1) log(q/ρ), which is smooth at q = 0


class SmoothedTeacher:
    """A teacher whose field has variance `rho`. `exact_share` is the probability of a label that has no noise."""

    def __init__(self, law: LabelLaw, rho: float) -> None:
        self.law, self.rho, self.variance = law, rho, rho + law.field_noise
        noiseless, others = averages_of(law, self.variance)
        self._averages = [average for average in (noiseless, others) if average is not None]
        self.probabilities = np.concatenate([average.probabilities for average in self._averages])
        if not abs(self.probabilities.sum() - 1) < _CHECKED:
            raise UndecidedError(
                f"The teacher's probabilities add up to {self.probabilities.sum():.9g}, not to 1. Either it is not a "
                "law at every w, or it varies too sharply for symlr to integrate it."
            )
        share = noiseless.probabilities.sum() / self.probabilities.sum() if noiseless else 0.0
        self.exact_share = 0.0 if law.field_noise else share
        orders = np.arange(MAX_EXPONENT + 1)
        zetas = np.hstack([average.evidence.hermite(self.variance, MAX_EXPONENT) for average in self._averages])
        self.zetas = zetas * ((rho / self.variance) ** (orders / 2) * (1 - law.is_even * (orders % 2)))[:, None]
        self.powers = self.zetas**2 @ self.probabilities  # E[ζ_k²]

    @cached_property
    def exponent(self) -> int:
        """The generative exponent, as far as floats can tell."""
        for k in range(1, MAX_EXPONENT + 1):
            if self.powers[k] > _ZERO * math.factorial(k):
                return k
        raise InputError(f"The labels say nothing of the field: every ζ_k up to k = {MAX_EXPONENT} is zero in floats.")

    def integrated(self, q: float, variance: float) -> float:
        """Return J by quadrature. By the Nishimori identity, G has the mean square 1 under its posterior too."""
        variance, totals = variance + self.law.field_noise, np.zeros(3)
        for average in self._averages:
            masses, (mean, uncertainty, _) = average.posteriors(q, variance)
            totals += masses.sum(), masses @ (uncertainty + mean**2), masses @ mean**2
        if not np.abs(totals[:2] - 1).max() < _CHECKED:
            raise UndecidedError(f"The teacher varies too sharply to be averaged at the variance {variance:.3g}.")
        return float(totals[2] / variance)

    def _height(self, depth: float) -> float:
        learned, k = -math.expm1(-depth), self.exponent
        if not depth:
            return math.log(self.powers[k] / (math.factorial(k - 1) * self.rho))
        return math.log(self.integrated(self.rho * learned, self.rho * math.exp(-depth)) / learned ** (k - 1))

    @cached_property
    def _table(self) -> _Spline:
        """Tabulate J until it has settled, and add points wherever splines of two degrees differ."""
        heights, depth = {0.0: self._height(0.0)}, 0.0
        deepest = -math.log(_DEEPEST_EXACT if self.exact_share else _DEEPEST)
        while depth < deepest and (depth < 8 or self.rho * math.exp(heights[depth] - depth) > _SETTLED):
            depth += _FIRST_STEP + _GROWTH * depth
            heights[depth] = self._height(depth)
        while len(heights) < _MOST_POINTS:
            depths, values = np.transpose(sorted(heights.items()))
            spline, other = (make_interp_spline(depths, values, k) for k in (_DEGREE, _DEGREE - 2))
            middles = (depths[:-1] + depths[1:]) / 2
            errors = np.abs(spline(middles) - other(middles)) / allowance(middles)
            if errors.max() < _INTERPOLATED:
                return _Spline(depths, spline)
            heights |= {depth: self._height(depth) for depth in middles[errors > max(errors.max() / 4, _INTERPOLATED)]}
        raise UndecidedError("The information that this teacher gives varies too sharply to be tabulated.")

    @property
    def least_error(self) -> float:
        """The V/ρ at which the table ends. Below it J is held constant."""
        return math.exp(-self._table.depths[-1])

    @cached_property
    def is_unbounded(self) -> bool:
        """Whether J grows without end as V → 0, as it does where p(y | w) jumps or some labels have no noise."""
        depths, spline = self._table
        if not self.exact_share and self.rho * math.exp(spline(depths[-1]) - depths[-1]) > 1e-3:
            raise UndecidedError("The teacher's noise is too small to resolve in floats. Leave it out.")
        return bool(spline(depths[-1], 1) > _UNBOUNDED)

    def _depth(self, overlap: Array, error: Array) -> Array:
        return np.log1p(overlap / np.maximum(error, self.least_error / 2)).clip(None, self._table.depths[-1])

    def information(self, overlap: Array, error: Array) -> tuple[Array, Array]:
        """Return J and d log J/d(q/ρ), given both q/ρ and V/ρ, since either may be tiny."""
        depth, spline, power = self._depth(overlap, error), self._table.spline, self.exponent - 1
        slope = np.where(error > self.least_error, spline(depth, 1) / np.maximum(error, self.least_error), 0)
        return np.exp(spline(depth)) * overlap**power, slope + power / np.maximum(overlap, 1e-300)

    def gain(self, overlap: Array, error: Array) -> Array:
        """Return the integral of J/2 from 0 to q: the mutual information of a label and ω."""
        depths, spline = self._table
        ends = np.minimum(depths, self._depth(overlap, error)[:, None])
        nodes, widths = panel_nodes(ends[:, :-1], ends[:, 1:])
        values = np.exp(spline(nodes) - nodes) * (-np.expm1(-nodes)) ** (self.exponent - 1)
        return self.rho / 2 * (values * widths).sum(axis=(1, 2))
