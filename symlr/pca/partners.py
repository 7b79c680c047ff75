"""One side of the matrix as the other sees it: w_ij = x_i·t_j + c_j, with t = (β, v, 1) and c = μ + b.

A step needs the mean and the variance of every w, and for every line some sums over its entries. Each is a matrix
product with a table that has a row for each partner j. With k coordinates and full covariances, the products take about
2 k² multiplications for each entry. With those that are diagonal along axes which a side's lines share, only the
curvature Σ H t tᵀ is left, which takes k²/2.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from symlr.matrices.strips import inner, summed
from symlr.protocols import Array

_CHUNK = 1 << 20  # numbers in a temporary that holds a small matrix for each line or entry


def chunks(count: int, size: int) -> Iterator[slice]:
    """Cut `count` things, each with a matrix of `size` rows and columns, into runs that take little memory."""
    length = max(_CHUNK // size**2, 1)
    return (slice(start, start + length) for start in range(0, count, length))


class Sums(NamedTuple):
    """Sums over the entries of each line."""

    curvature: Array  # Σ H t tᵀ
    onsager: Array  # Σ H Cov(t)
    reaction: Array  # Σ H Cov(t, w)


@cache
def _triangle(size: int) -> tuple[Array, Array, Array]:
    """Return the rows and the columns of a packed symmetric matrix, and the place in it of each entry of the whole."""
    rows, columns = np.triu_indices(size)
    places = np.zeros((size, size), int)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows, columns, places


def _packed(matrices: Array) -> Array:
    """Return the upper triangles of symmetric matrices."""
    count, size, _ = matrices.shape
    rows, columns, _ = _triangle(size)
    return matrices.reshape(count, -1).take(rows * size + columns, axis=1)


def _unpacked(packed: Array, size: int) -> Array:
    """Return symmetric matrices from their upper triangles."""
    return packed.take(_triangle(size)[2], axis=1)


def _packed_squares(vectors: Array) -> Array:
    """Return the upper triangle of t tᵀ for each row t."""
    rows, columns, _ = _triangle(vectors.shape[1])
    coordinates = np.ascontiguousarray(vectors.T)
    return (coordinates[rows] * coordinates[columns]).T


@dataclass(frozen=True, eq=False)
class Partners:
    """The tables of a side with full covariances."""

    mean: Array  # of (t, c), which has one coordinate more than a line
    moments: Array  # t tᵀ and Cov(t), both packed, then Cov(t, c) and Var(c)

    @classmethod
    def of(cls, mean: Array, covariance: Array, scale: Array) -> Self:
        """Build the tables from the covariances of the lines x. But for its constant, t is x times `scale`."""
        count, size, _ = covariance.shape
        packed = size * (size + 1) // 2
        moments = np.empty((count, 2 * packed + size + 1), mean.dtype)
        for part in chunks(count, size):
            moments[part, :packed] = _packed_squares(mean[part, :-1])
            moments[part, packed : 2 * packed] = _packed(covariance[part]) * _packed_squares(scale[None])
        moments[:, 2 * packed : -1], moments[:, -1] = covariance[:, -1] * scale, covariance[:, -1, -1]
        return cls(mean, moments)

    def __getitem__(self, partners: Array | slice) -> Self:
        if isinstance(partners, slice):
            return self
        return replace(self, mean=self.mean.take(partners, axis=0), moments=self.moments.take(partners, axis=0))

    def for_signal(self) -> Self:
        """Return the tables without what only `sums` needs."""
        return self

    def signal(self, mean: Array, covariance: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of w for each entry of a strip, from the beliefs of its lines.

        Var(w) = tᵀ Cov(x) t + E[(x, 1)ᵀ Cov(t, c) (x, 1)], a sum with no cancellation for float32 to suffer from.
        """
        dtype = self.mean.dtype
        extended = np.ones((len(mean), mean.shape[1] + 1), dtype)
        extended[:, :-1] = mean
        return inner(extended, self.mean), self._variance(extended, covariance.astype(dtype, copy=False))

    def _variance(self, extended: Array, covariance: Array) -> Array:
        """Return Var(w) from (x, 1) and Cov(x)."""
        x, one = extended[:, :-1], extended[:, -1:]
        rows, columns, _ = _triangle(x.shape[1])
        twice = np.where(rows == columns, 1, 2).astype(x.dtype)  # what lies off the diagonal is packed only once
        own = _packed(covariance)
        variance = inner(np.hstack([twice * own, twice * (_packed_squares(x) + own), 2 * x, one]), self.moments)
        if variance.min() < 0:  # by rounding
            np.maximum(variance, 0, out=variance)
        return variance

    def sums(self, information: Array, mean: Array) -> Sums:
        """Return the sums for the lines of a strip, from H and the lines' means."""
        size = mean.shape[1]
        packed = size * (size + 1) // 2
        totals = summed(information, self.moments)
        onsager = _unpacked(totals[:, packed:], size)
        reaction = np.einsum("nij,nj->ni", onsager, mean) + totals[:, 2 * packed : -1]
        return Sums(_unpacked(totals, size), onsager, reaction)


@dataclass(frozen=True, eq=False)
class DiagonalPartners(Partners):
    """The tables where Cov(t, c) = Σ_l d_l e_l e_lᵀ, and the own lines have Cov(x) = Σ_k d'_k b_k b_kᵀ.

    The `moments` are t tᵀ, packed; then E (b_k·t)² for each k; then d_l for each l.
    """

    axes: Array  # e, as columns

    @classmethod
    def along(cls, mean: Array, variances: Array, axes: Array, own_axes: Array) -> Self:
        """Build the tables from d, e and b."""
        t, overlaps = mean[:, :-1], axes[:-1].T @ own_axes
        along_own = (t @ own_axes) ** 2 + variances @ overlaps**2
        moments = np.hstack([_packed_squares(t), along_own, variances], dtype=mean.dtype)
        return cls(mean, np.ascontiguousarray(moments), axes.astype(mean.dtype))

    def for_signal(self) -> Self:
        """Return the tables without t tᵀ, which only `sums` needs."""
        size = self.mean.shape[1] - 1
        return replace(self, moments=np.ascontiguousarray(self.moments[:, size * (size + 1) // 2 :]))

    def _variance(self, extended: Array, covariance: Array) -> Array:
        weights = np.hstack([covariance, (extended @ self.axes) ** 2])
        return inner(weights, self.moments[..., -weights.shape[1] :])

    def sums(self, information: Array, mean: Array) -> Sums:
        """Return the sums for the lines of a strip, from H and the lines' means."""
        size, of_t, of_c = mean.shape[1], self.axes[:-1], self.axes[-1]
        totals = summed(information, self.moments)
        weights = totals[:, totals.shape[1] - len(of_c) :]
        reaction = (weights * (mean @ of_t + of_c)) @ of_t.T
        return Sums(_unpacked(totals, size), from_axes(weights, of_t), reaction)


def _outer_products(axes: Array) -> Array:
    """Return b bᵀ, flattened, as a row for each column b."""
    return np.einsum("ik,jk->kij", axes, axes).reshape(axes.shape[1], len(axes) ** 2)


def from_axes(variances: Array, axes: Array) -> Array:
    """Return Σ_k d_k b_k b_kᵀ for each row d of `variances`."""
    return (variances @ _outer_products(axes).astype(variances.dtype)).reshape(-1, len(axes), len(axes))


def along_axes(matrices: Array, axes: Array) -> Array:
    """Return bᵀ A b for each matrix A and each column b of `axes`."""
    return matrices.reshape(len(matrices), -1) @ _outer_products(axes).T
