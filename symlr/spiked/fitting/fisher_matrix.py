"""The Fisher matrix of a user's data, scaled so that it looks like the spiked Wigner or Wishart model.

For a statistic S, usually the score, and n rows of which a share `seen` of the entries is observed,

    J_ij = S(Y_ij) / √(Var S · n · seen),    and 0 in a gap.

With no signal its entries have variance 1/n on average, so its spectrum ends at 1 + √aspect.
"""

from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from symlr.errors import InputError
from symlr.machine import cores, free_memory
from symlr.matrices.entrywise import operator, stored_operators
from symlr.matrices.lanczos import Spectrum, top
from symlr.matrices.observed import Observations
from symlr.matrices.operators import Scaled, capacity
from symlr.protocols import Array, ArrayFunction, Operator, Statistic
from symlr.spiked.solvers.gaps import precision_mismatch
from symlr.spiked.theory.outliers import bulk_edge, strength

_MEMORY_SHARE = 0.9  # of the free memory, for stored matrices; the rest is for vectors and blocks
_LARGEST = 1e9  # standard deviations at which an entry is cut off, so that its fourth power fits float32
_WEIGHT_STEP = 1.02  # rows whose counts are within this ratio get one weight, and share the work of a denoiser
_UNEVEN = 1e-3  # the relative variance of the rows' power from which their differences mislead what is learned
_HARMLESS = 0.02  # the noise that a shared precision adds to AMP's fields, as a share of theirs, that is let pass
_DWARFING = 0.9  # the signal's share of the power from which the bulk is a poor measure of the noise
_STRONG = 3  # times the bulk's edge, for a value to count towards that share
_LEADING = 3  # singular vectors on which that noise is measured


def side_sums(matrix: Operator, side: int = 0) -> Array:
    """Return the sum of each row (side 0) or of each column (side 1)."""
    product = matrix.rmatmat if side else matrix.matmat
    return product(np.ones((matrix.shape[1 - side], 1)))[:, 0]


def _standardised(statistic: Statistic, exponent: int) -> ArrayFunction:
    """Return y ↦ (S(y)/√Var S)**exponent, with S signed so that a signal raises it."""
    scale = np.copysign(statistic.variance**-0.5, statistic.gain).item()
    limit = _LARGEST / abs(scale)

    def function(values: Array) -> Array:
        result = np.clip(statistic.function(values), -limit, limit) * scale
        if exponent == 1:
            return result
        if exponent > 4:  # which would overflow in float32
            return result.astype(float) ** exponent
        square = np.square(result)  # products are many times faster than numpy's general power
        if exponent == 2:
            return square
        if exponent == 3:
            return square * result
        return square * square

    return function


def _weights(counts: Array) -> Array:
    """Return each row's number of observations over the mean number, rounded to a power of `_WEIGHT_STEP`."""
    steps = np.rint(np.log(np.maximum(counts, 1) / counts.mean()) / np.log(_WEIGHT_STEP))
    return np.where(counts > 0, _WEIGHT_STEP**steps, 0.0)


class FisherMatrix:
    """J, and what is measured on it.

    Attributes
    ----------
    entries, squares
        J and the matrix of J_ij², as operators.
    sides
        0 for the rows, and 1 for the columns unless J is symmetric.
    count, seen
        The number of observed entries, with both triangles counted, and their share.
    weights
        With gaps, how much of each row (and column) is observed, relative to the mean; else None.
    mean, power
        The mean and the mean square of S/√Var S over the observed entries. With no signal they are 0 and 1.
    """

    def __init__(self, data: Observations, statistic: Statistic, dtype: DTypeLike, rng: np.random.Generator) -> None:
        self._data, self._statistic, self._dtype, self.rng = data, statistic, dtype, rng
        self.shape, self.symmetric = data.shape, data.symmetric
        self.sides = (0,) if data.symmetric else (0, 1)
        n, m = data.shape
        self.aspect = m / n
        self.count = places = float(n * (m - 1) if data.symmetric else n * m)
        self.weights: list[Array] | None = None
        if data.has_gaps:
            observed = operator(data, np.ones_like)
            counts = [np.rint(side_sums(observed, side)) for side in self.sides]
            if not counts[0].any():
                raise InputError("Every entry of the data is missing.")
            self.count, self.weights = float(counts[0].sum()), [_weights(each) for each in counts]
        self.seen = self.count / places
        self._variance = 1 / (n * self.seen)  # of an observed entry of J, with no signal

        memory = _MEMORY_SHARE * free_memory()
        functions = [_standardised(statistic, 1), _standardised(statistic, 2)]
        first, second = stored_operators(data, functions, dtype, memory, cores())
        self._memory_left = memory - 2 / capacity(data) * n * m * np.dtype(dtype).itemsize
        self.entries: Operator = Scaled(first, self._variance**0.5)
        self.squares: Operator = Scaled(second, self._variance)
        self.mean = float(side_sums(first).sum(dtype=float)) / self.count
        self.power = float(side_sums(second).sum(dtype=float)) / self.count
        self._spectrum = Spectrum(np.zeros(0), [])

    def powers(self, exponent: int) -> Operator:
        """Return the matrix of a higher power of J_ij. It is not stored, so each product reads the data."""
        return Scaled(operator(self._data, _standardised(self._statistic, exponent)), self._variance ** (exponent / 2))

    @cached_property
    def mask(self) -> Operator:
        """The variance of each entry of J with no signal, which is zero in a gap."""
        (observed,) = stored_operators(self._data, [np.ones_like], self._dtype, self._memory_left, cores())
        return Scaled(observed, self._variance)

    def spectrum(self, count: int, tolerance: float = 1e-4) -> Spectrum:
        """Return the top of the spectrum of J. The longest one so far is kept."""
        if min(count, *self.shape) > len(self._spectrum.values):
            self._spectrum = top(self.entries, count, self.symmetric, tolerance, self.rng)
        return Spectrum(self._spectrum.values[:count], [v[:, :count] for v in self._spectrum.vectors])

    def weighted_power(self, rows: Array, columns: Array) -> float:
        """Return `power` as an average with these weights, which sum to one on each side."""
        seen = (rows @ self.weights[0]) * (columns @ self.weights[-1]) if self.weights else 1
        return float(len(rows) * rows @ self.squares.matmat(columns[:, None])[:, 0] / seen)

    @cached_property
    def has_uneven_noise(self) -> bool:
        """Whether the rows or the columns differ in power, beyond their differences in the share observed."""
        for side in self.sides:
            sums = side_sums(self.squares, side)
            shares = self.weights[side] if self.weights else 1
            if np.mean((sums - sums.mean() * shares) ** 2) > _UNEVEN * sums.mean() ** 2:
                return True
        return False

    @cached_property
    def has_harmful_gaps(self) -> bool:
        """Whether the gaps do more than thin the data, so that AMP must sum over the observed entries."""
        if not self.weights:
            return False
        mask = Scaled(operator(self._data, np.ones_like), self._variance)  # not worth storing for one product
        values, vectors = self.spectrum(_LEADING)
        return precision_mismatch(mask, self.weights, strength(values, self.aspect), vectors) > _HARMLESS

    @cached_property
    def needs_mask(self) -> bool:
        """Whether AMP must sum over the observed entries, and learn the noise from the residual.

        Harmful gaps call for that, and so does a signal that dwarfs the noise: the bulk then does not show the noise's
        level, and in a symmetric matrix the diagonal is a gap that matters.
        """
        if self.has_harmful_gaps:
            return True
        values, vectors = self.spectrum(max(len(self._spectrum.values), _LEADING))
        squares = strength(values, self.aspect) ** 2 * (values > _STRONG * bulk_edge(self.aspect))
        on_diagonal = np.max(vectors[0] ** 2 @ squares**0.5) if self.symmetric else 0.0
        return bool(squares.sum() > _DWARFING * self.power * self.shape[1] or on_diagonal > 1)

    def gap_gain(self) -> float:
        """Return the norm of the mask over that of an even one: the gaps may raise an outlier by this factor."""
        if not self.weights:
            return 1.0
        if not self.has_harmful_gaps:  # the mask is then near the product of the two sides' weights
            return float(np.mean(self.weights[0] ** 2) * np.mean(self.weights[-1] ** 2)) ** 0.5
        return float(top(self.mask, 1, self.symmetric, 1e-2, self.rng).values[0]) / self.aspect**0.5
