"""The state of a fit: a normal belief about each row and each column, their priors, and the channel's parameters."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from symlr.matrices.strips import COLUMNS, ROWS, Strip, inner
from symlr.protocols import Array, Parameters

_CHUNK = 1 << 20  # numbers in a temporary that holds a small matrix for each line or entry


def chunks(count: int, size: int) -> Iterator[slice]:
    """Cut `count` things, each with a matrix of `size` rows and columns, into runs that take little memory."""
    length = max(_CHUNK // size**2, 1)
    return (slice(start, start + length) for start in range(0, count, length))


@dataclass(eq=False)
class Side:
    """The rows or the columns. A line is x = (z, u, a): its covariates or their coefficients, its factors, its offset.

    Each has the belief N(mean, covariance), and all share the prior N(0, prior). A row's covariates, and an offset that
    is not learned, are known exactly, and the prior says nothing of them.
    """

    mean: Array  # (n, covariates + rank + 1)
    covariance: Array  # a square matrix of that size for each line
    prior: Array  # and one for all
    learns_offset: bool
    covariates: int = 0  # how many there are
    learns_coefficients: bool = False  # true of the columns
    has_unrelated_offsets: bool = False  # as columns in different units have: one says nothing about another
    least_vague: float = 0.0  # the least prior variance of such an offset, and of a coefficient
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

    def second_moment(self) -> Array:
        """Return the mean of E[x xᵀ] over the lines."""
        return self.mean.T @ self.mean / len(self.mean) + self.covariance.mean(axis=0, dtype=float)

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
        size, single = matrix.shape[1], matrix.astype(self.covariance.dtype)
        covariance = np.empty((len(self.mean), size, size), single.dtype)
        for part in chunks(len(covariance), max(matrix.shape)):
            covariance[part] = single.T @ self.covariance[part] @ single
        self.covariance = covariance


@cache
def _triangle(size: int) -> tuple[Array, Array, Array]:
    """Return the rows and the columns of a packed symmetric matrix, and the place in it of each entry of the whole."""
    rows, columns = np.triu_indices(size)
    places = np.zeros((size, size), int)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows, columns, places


def unpacked(packed: Array, size: int) -> Array:
    """Return symmetric matrices from their upper triangles."""
    return packed[:, _triangle(size)[2]]


def _moments(mean: Array, covariance: Array) -> tuple[Array, Array]:
    """Return the upper triangles of the products m mᵀ, and of the covariances."""
    rows, columns, _ = _triangle(mean.shape[1])
    return mean[:, rows] * mean[:, columns], covariance[:, rows, columns]


@dataclass(frozen=True, eq=False)
class Partners:
    """One side as the other sees it: w_ij = x_i·t_j + c_j, with t = (β, v, 1) and c = μ + b."""

    mean: Array  # of (t, c), which has one coordinate more than a line
    squares: Array  # t tᵀ, packed
    spreads: Array  # Cov(t), packed; then Cov(t, c) and Var(c)

    def __getitem__(self, partners: Array | slice) -> "Partners":
        if isinstance(partners, slice):
            return self
        return Partners(*(table.take(partners, axis=0) for table in (self.mean, self.squares, self.spreads)))

    def signal(self, mean: Array, covariance: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of w for each entry of a strip, from the beliefs of its lines.

        Var(w) = tᵀ Cov(x) t + E[(x, 1)ᵀ Cov(t, c) (x, 1)], a sum with no cancellation for float32 to suffer from.
        """
        dtype, (rows, columns, _) = self.mean.dtype, _triangle(mean.shape[1])
        mean, twice = mean.astype(dtype), np.where(rows == columns, 1, 2).astype(dtype)
        squares, spreads = _moments(mean, covariance.astype(dtype, copy=False))
        ones = np.ones((len(mean), 1), dtype)
        variance = inner(twice * spreads, self.squares)
        variance += inner(np.hstack([twice * (squares + spreads), 2 * mean, ones]), self.spreads)
        return inner(np.hstack([mean, ones]), self.mean), np.maximum(variance, 0, out=variance)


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
        share = 1 / 2 if self.symmetric else 1 if self.side(COLUMNS).learns_offset else 0
        rows, columns = (self.side(side).mean[:, -1] for side in (ROWS, COLUMNS))
        return rows + (1 - share) * self.level, columns + share * self.level

    def partners(self, side: int) -> Partners:
        """Return the tables with which the lines of `side` are updated."""
        other = self.side(1 - side)
        count, size = other.mean.shape
        packed, signs = size * (size + 1) // 2, np.append(np.ones(other.covariates), self.signs)
        scale = np.append(signs, 0).astype(self.dtype)  # t is x times this, but for its constant
        mean = np.column_stack([other.mean[:, :-1] * signs, np.ones(count), self.level + other.mean[:, -1]])
        squares, spreads = np.empty((count, packed), self.dtype), np.empty((count, packed + size + 1), self.dtype)
        for part in chunks(count, size):
            covariance = other.covariance[part]
            squares[part], spreads[part, :packed] = _moments(mean[part, :-1], covariance * np.outer(scale, scale))
            spreads[part, packed:-1], spreads[part, -1] = covariance[:, -1] * scale, covariance[:, -1, -1]
        return Partners(mean.astype(self.dtype), squares, spreads)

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
        own, partners = self.side(ROWS), self.partners(ROWS)
        mean, variance = np.empty((2, len(rows), 1))
        for part in chunks(len(rows), own.mean.shape[1] + 1):
            lines = rows[part]
            mean[part], variance[part] = partners[columns[part, None]].signal(own.mean[lines], own.covariance[lines])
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

    def use(self, dtype: type[np.floating]) -> None:
        """Work in another precision from now on."""
        self.dtype = dtype
        for side in self.sides:
            side.covariance = side.covariance.astype(dtype, copy=False)
