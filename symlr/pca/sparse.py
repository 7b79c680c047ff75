"""A large sparse matrix, whose zeros are never visited.

With offsets alone, G and H at a zero are smooth functions of a_i + b_j. Interpolated linearly between a few levels of a
and of b, each is a matrix of low rank, so the Fisher matrix is sparse plus low rank.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from symlr.matrices.observed import Observations, random_mask
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.pca.factors import learn_prior
from symlr.pca.laws import EntryLaw
from symlr.pca.model import LowRankModel
from symlr.pca.scoring import Progress
from symlr.pca.spectrum import FisherOperator, quieten, regularised_roots
from symlr.protocols import Array

_LEVELS = 256  # over a range of 16 in w, the error in exp(w) is then a two-thousandth
_LARGE, _SPARSE = 1 << 25, 0.01  # from so many entries, with less than this share stored, the zeros are not visited


def is_large_and_sparse(data: Observations) -> bool:
    """Whether Fisher scoring over every zero would cost far more than the stored entries warrant."""
    is_large = data.shape[0] * data.shape[1] > _LARGE
    return data.has_implicit_zeros and is_large and data.values.nnz < _SPARSE * data.places


def _hats(offsets: Array) -> tuple[Array, sparse.csr_array]:
    """Return evenly spaced levels, and the weights that interpolate between them at each offset."""
    levels = np.linspace(offsets.min(), offsets.max(), _LEVELS)
    place = (offsets - levels[0]) / (levels[1] - levels[0] or 1)
    below = np.minimum(place.astype(np.int32), _LEVELS - 2)
    weights, columns = np.column_stack([below + 1 - place, place - below]), np.column_stack([below, below + 1])
    starts = 2 * np.arange(len(offsets) + 1)
    return levels, sparse.csr_array((weights.ravel(), columns.ravel(), starts), (len(offsets), _LEVELS))


class Zeros:
    """G and H as they would be if every entry were zero."""

    def __init__(self, family: EntryLaw, data: Observations, model: LowRankModel) -> None:
        self._family, self._data, self._model = family, data, model
        self._offsets = [model.side(side).mean[:, -1] for side in (ROWS, COLUMNS)]
        (of_rows, rows), (of_columns, columns) = map(_hats, self._offsets)
        self._hats, self._seen = [rows, columns], data.unmasked_share
        self._theta = {name: float(value) for name, value in model.theta.items()}
        w = model.level + of_rows[:, None] + of_columns
        self._slopes, self._information = (
            self._seen * self._slope(0.0, w),
            self._seen * family.information(w, self._theta),
        )

    def _slope(self, y: Array | float, w: Array) -> Array:
        return np.nan_to_num(self._family.slope(np.broadcast_to(y, w.shape), w, self._theta))

    def _times(self, table: Array, block: Array, side: int) -> Array:
        return self._hats[side] @ ((table.T if side == COLUMNS else table) @ (self._hats[1 - side].T @ block))

    def information(self, side: int) -> Array:
        """Return Σ_j H_ij for each line of a side."""
        return self._times(np.nan_to_num(self._information), np.ones(self._data.shape[1 - side]), side)

    def slopes_times(self, block: Array, side: int) -> Array:
        """Return the product of G, or for the columns of its transpose, with a block."""
        return self._times(self._slopes, block, side)

    def departures(self) -> sparse.csr_array:
        """Return what the stored entries add to G. The diagonal of a symmetric matrix, a share 1/n, stays as zeros."""

        def departure(rows: Array, columns: Array, y: Array) -> Array:
            w = self._model.level + self._offsets[ROWS][rows] + self._offsets[COLUMNS][columns]
            return np.where(np.isnan(y), 0, self._slope(y, w) - self._slope(0.0, w)).astype(np.float32)

        parts = [(departure(*cells), *cells[:2]) for cells in self._data.explicit.cells()]
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        once = sparse.csr_array((values, (rows, columns)), self._data.shape)
        return once + once.T if self._data.symmetric else once


def update_offsets(family: EntryLaw, data: Observations, model: LowRankModel, side: int, reach: float) -> Progress:
    """Take a step of Fisher scoring for the offsets of a side, of at most `reach`. Their variance is left out of w."""
    own = model.side(side)
    if not own.learns_offset:
        return Progress(0.0, 0.0, 0.0)
    zeros, precision = Zeros(family, data, model), 1 / own.prior[0, 0]
    slopes = zeros.departures().sum(axis=1 - side) + zeros.slopes_times(np.ones(data.shape[1 - side]), side)
    own.information = zeros.information(side)
    variance = 1 / (precision + own.information)
    step = np.clip(variance * (slopes - precision * own.mean[:, 0]), -reach, reach)
    own.mean[:, 0] += step * (2 / 3 if model.symmetric else 1)  # both ends of an entry move at once
    own.covariance[:, 0, 0] = variance
    learn_prior(model, side)
    own.covariance[:] = 0
    return Progress(float(np.sum(step**2 / variance)), float(np.sum(1 - precision * variance)), 0.0)


def sparse_fisher_matrix(family: EntryLaw, data: Observations, model: LowRankModel) -> FisherOperator:
    """Return J as sparse plus low rank. The zeros add next to no noise, so only the stored entries get random signs."""
    zeros = Zeros(family, data, model)
    roots = regularised_roots([zeros.information(side) for side in (ROWS, COLUMNS)], data.symmetric)
    stored = zeros.departures().tocoo()

    def powers() -> list[Array]:
        squares = (stored.data / (roots[ROWS][stored.row] * roots[COLUMNS][stored.col])) ** 2
        return [np.bincount(lines, squares, size) for lines, size in zip(stored.coords, data.shape, strict=True)]

    quieten(roots, powers, data.symmetric)
    inverses = [(1 / root).astype(np.float32) for root in roots]
    stored.data *= inverses[ROWS][stored.row] * inverses[COLUMNS][stored.col]
    compressed = stored.tocsr()

    def times(block: Array, side: int) -> Array:
        block = block.reshape(len(block), -1)
        smooth = inverses[side][:, None] * zeros.slopes_times(inverses[1 - side][:, None] * block, side)
        return (compressed.T if side == COLUMNS else compressed) @ block + smooth.astype(np.float32)

    def flipped(rng: np.random.Generator) -> LinearOperator:
        is_negative = random_mask(data.shape, data.symmetric, 1 / 2, rng)(stored.row, stored.col)
        values = np.where(is_negative, -stored.data, stored.data)
        return aslinearoperator(sparse.csr_array((values, stored.coords), data.shape))

    forward, backward = (lambda block: times(block, ROWS)), (lambda block: times(block, COLUMNS))
    return FisherOperator(LinearOperator(data.shape, forward, backward, forward, np.float32, backward), flipped, roots)
