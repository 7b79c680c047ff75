"""The state of a fit: a normal belief about each row and each column, their priors, and the channel's parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import DTypeLike

from symlr.matrices.strips import COLUMNS, ROWS, Strip
from symlr.pca.partners import DiagonalPartners, Partners, along_axes, chunks, from_axes
from symlr.protocols import Array, Parameters


@dataclass(eq=False)
class Side:
    """The rows or the columns. A line is x = (z, u, a): its covariates or their coefficients, its factors, its offset.

    Each has the belief N(mean, covariance), and all share the prior N(0, prior). A row's covariates, and an offset that
    is not learned, are known exactly, and the prior says nothing of them.
    """

    mean: Array  # (n, covariates + rank + 1)
    covariance: Array  # a square matrix of that size for each line, or the variances along the `axes`
    prior: Array  # a square matrix for all
    learns_offset: bool
    covariates: int = 0  # how many there are
    learns_coefficients: bool = False  # true of the columns
    has_unrelated_offsets: bool = False  # as columns in different units have: one says nothing about another
    least_vague: float = 0.0  # the least prior variance of such an offset, and of a coefficient
    axes: Array | None = None  # if given, Cov(x) = Σ_k variance_k b_k b_kᵀ for its columns b: see `scoring`
    information: Array = field(init=False)  # Σ_j H_ij
    pace: Array = field(init=False)  # the share of a full step that each line takes
    last_step: Array = field(init=False)

    def __post_init__(self) -> None:
        self.information, self.pace = np.zeros(len(self.mean)), np.ones(len(self.mean))
        self.last_step = np.zeros_like(self.mean)

    @classmethod
    def without_factors(
        cls, leading: Array, known: Array | None, variance: float, dtype: DTypeLike, *, learns_coefficients: bool
    ) -> "Side":
        """Return a side whose lines begin with `leading`. Its offsets are `known`, or else learned from this prior."""
        count, size = len(leading), leading.shape[1] + 1
        mean = np.column_stack([leading, np.zeros(count) if known is None else known])
        covariance, prior = np.zeros((count, size, size), dtype), variance * np.eye(size)
        return cls(mean, covariance, prior, known is None, size - 1, learns_coefficients, least_vague=variance)

    @property
    def factors(self) -> slice:
        """Where in a line its factors are."""
        return slice(self.covariates, self.mean.shape[1] - 1)

    @property
    def free(self) -> slice:
        """The coordinates of a line that are learned."""
        return slice(0 if self.learns_coefficients else self.covariates, self.factors.stop + self.learns_offset)

    @property
    def unknowns(self) -> int:
        """How many they are."""
        return self.free.stop - self.free.start

    @property
    def variances(self) -> Array:
        """The variance of each coordinate of each line."""
        if self.axes is None:
            return np.einsum("nii->ni", self.covariance)
        return self.covariance @ self.axes.T**2

    def share_axes(self) -> None:
        """Keep of each covariance only its variances along the principal axes of their mean."""
        if self.axes is None:
            axes = np.linalg.eigh(self.mean_covariance())[1]
            self.covariance, self.axes = along_axes(self.covariance, axes).clip(0).astype(self.covariance.dtype), axes

    def free_axes(self) -> None:
        """Give each line a full covariance again."""
        if self.axes is not None:
            self.covariance, self.axes = from_axes(self.covariance, self.axes), None

    def mean_covariance(self) -> Array:
        """Return the mean of the lines' covariances, as a square matrix."""
        mean = self.covariance.mean(axis=0, dtype=float)
        return mean if self.axes is None else self.axes * mean @ self.axes.T

    def second_moment(self) -> Array:
        """Return the mean of E[x xᵀ] over the lines."""
        return self.mean.T @ self.mean / len(self.mean) + self.mean_covariance()

    def along(self, directions: Array) -> tuple[Array, Array]:
        """Return the means and the variances of the factors' products with the columns of `directions`."""
        variances, factors = np.empty((len(self.mean), directions.shape[1])), self.factors
        for part in chunks(len(variances), self.mean.shape[1]):
            variances[part] = np.sum(self.covariance[part, factors, factors] @ directions * directions, axis=1)
        return self.mean[:, factors] @ directions, variances

    def change_basis(self, matrix: Array) -> None:
        """Replace each x by xᵀ `matrix`, which may have fewer or more columns than rows."""
        self.mean, self.last_step = self.mean @ matrix, self.last_step @ matrix
        self.prior = matrix.T @ self.prior @ matrix
        if self.axes is not None:
            self.axes = matrix.T @ self.axes
            return
        size, single = matrix.shape[1], matrix.astype(self.covariance.dtype)
        covariance = np.empty((len(self.mean), size, size), single.dtype)
        for part in chunks(len(covariance), max(matrix.shape)):
            covariance[part] = np.ascontiguousarray(single.T) @ self.covariance[part] @ single
        self.covariance = covariance


@dataclass(eq=False)
class LowRankModel:
    """w_ij = μ + a_i + b_j + z_i·β_j + Σ_k sign_k u_ik v_jk, and θ. A symmetric model has one side for both."""

    sides: list[Side]
    level: float  # μ
    theta: dict[str, Array]  # one value, or one for each line of the side that `owners` gives
    owners: Mapping[str, int]
    excess: Array  # τ² for each column: see `noise`
    dtype: type[np.floating] = np.float32  # of the work on the entries
    signs: Array = field(default_factory=lambda: np.ones(0))  # -1 where a symmetric matrix has a negative eigenvalue
    is_variational: bool = False  # which covariance the lines have: see `scoring`
    growth: float = 0.0  # κ, if I(w) ∝ exp(κ w), and else 0

    @property
    def rank(self) -> int:
        """The number of factors."""
        return len(self.signs)

    @property
    def symmetric(self) -> bool:
        """Whether rows and columns are the same things."""
        return len(self.sides) == 1

    def side(self, side: int) -> Side:
        """Return the rows or the columns."""
        return self.sides[ROWS if self.symmetric else side]

    def offsets(self) -> tuple[Array, Array]:
        """Return a and b, with μ in the columns' if those are learned. A symmetric model has half of it in each."""
        share: float = 0  # of μ that goes to the columns
        if self.symmetric:
            share = 1 / 2
        elif self.side(COLUMNS).learns_offset:
            share = 1
        rows, columns = (self.side(side).mean[:, -1] for side in (ROWS, COLUMNS))
        return rows + (1 - share) * self.level, columns + share * self.level

    def partner_means(self, side: int) -> Array:
        """Return the mean of (t, c) for each line of the other side."""
        other = self.side(1 - side)
        mean = np.empty((len(other.mean), other.mean.shape[1] + 1), self.dtype)
        mean[:, :-2], mean[:, -2], mean[:, -1] = other.mean[:, :-1], 1, self.level + other.mean[:, -1]
        mean[:, other.factors] *= self.signs
        return mean

    def partners(self, side: int) -> Partners:
        """Return the tables with which the lines of `side` are updated."""
        own, other, mean = self.side(side), self.side(1 - side), self.partner_means(side)
        scale = np.concatenate([np.ones(other.covariates), self.signs, [0]], dtype=self.dtype)  # t is x times this
        if own.axes is None or other.axes is None:
            return Partners.of(mean, other.covariance, scale)
        axes = np.vstack([scale[:, None] * other.axes, other.axes[-1]])
        return DiagonalPartners.along(mean, other.covariance, axes, own.axes)

    def parameters(self, rows: Array | slice, columns: Array | slice, dtype: DTypeLike = float) -> Parameters:
        """Return θ at some entries."""
        places = {ROWS: rows, COLUMNS: columns}
        return {
            name: value[places[self.owners[name]]].astype(dtype) if name in self.owners else float(value)
            for name, value in self.theta.items()
        }

    def parameters_in(self, strip: Strip, side: int) -> Parameters:
        """Return θ at the entries of a strip."""
        places = strip.lines[:, None], strip.partners
        return self.parameters(places[side], places[1 - side], strip.values.dtype)

    def signal(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of w at a list of entries."""
        own, partners = self.side(ROWS), self.partners(ROWS).for_signal()
        mean, variance = np.empty((2, len(rows), 1))
        for part in chunks(len(rows), own.mean.shape[1] + 1):
            beliefs = own.mean.take(rows[part], axis=0), own.covariance.take(rows[part], axis=0)
            mean[part], variance[part] = partners[columns[part, None]].signal(*beliefs)
        return mean[:, 0], variance[:, 0]

    def with_rows(self, mean: Array) -> "LowRankModel":
        """Return the model with these rows, known exactly, in place of its own. Their parameters are the median."""
        own = self.side(ROWS)
        rows = replace(own, mean=mean, covariance=np.zeros((len(mean), *own.prior.shape)))
        theta = {
            name: np.full(len(mean), np.median(value)) if self.owners.get(name) == ROWS else value
            for name, value in self.theta.items()
        }
        new = replace(self, sides=[rows, replace(self.side(COLUMNS))], theta=theta)
        new.use(np.float64)
        return new

    @property
    def is_diagonal(self) -> bool:
        """Whether the covariances of each side are diagonal along shared axes."""
        return self.sides[ROWS].axes is not None

    def keep_diagonal(self, is_diagonal: bool) -> None:
        """Work with such covariances from now on, or with full ones."""
        for side in self.sides:
            if is_diagonal:
                side.share_axes()
            else:
                side.free_axes()

    def use(self, dtype: type[np.floating]) -> None:
        """Work in another precision from now on."""
        self.dtype = dtype
        for side in self.sides:
            side.covariance = side.covariance.astype(dtype, copy=False)
