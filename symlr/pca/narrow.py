"""The outliers of the Fisher matrix of a table with few columns, or few rows.

There the edge of the bulk is a poor guide, and what the fit has taken out is a large part of the space. So the fitted
directions are projected out of J, and out of many copies with random signs. The top value over the mean of all is then
compared with the same in the copies, as in a permutation test. So is the top value over their geometric mean: where
each column has its own noise, a component that is lacking shows as much in a value that is too small.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import orth

from symlr.matrices.strips import COLUMNS, ROWS
from symlr.pca.model import LowRankModel
from symlr.pca.spectrum import FisherOperator, TopOfSpectrum
from symlr.protocols import Array

NARROW = 40  # lines on the shorter side, up to which this test is used
_COPIES = 600
# The chance that noise passes each of the two thresholds. Once a table has shown structure, a component that is left
# out costs more than a needless one, which its prior shrinks.
_FIRST_LEVEL, _LATER_LEVEL = 0.005, 0.025
_SHORT = 8  # lines on the longer side, up to which there are too few patterns of signs, and copies are normal
_LONG = 64  # lines on the longer side, past which a sum of terms with random signs is as good as normal
_LEAST_SHARE = 0.05  # of a line's noise that is taken to be left by the projection
_LEAST_MARGIN = 0.01  # of the edge: in a long table, the errors of the fit exceed those of chance


def is_narrow(model: LowRankModel, shape: tuple[int, int]) -> bool:
    """Whether a table is for this test."""
    return not model.symmetric and min(shape) <= NARROW


def _fitted_directions(matrix: FisherOperator, model: LowRankModel, side: int) -> Array:
    """Return an orthonormal basis of the vectors over a side's lines on which the other side was regressed."""
    own, free = model.side(side), model.side(1 - side).free
    regressors = np.column_stack([own.mean[:, :-1], np.ones(len(own.mean))])[:, free] * matrix.roots[side][:, None]
    norms = np.linalg.norm(regressors, axis=0)
    return orth(regressors[:, norms > 0] / norms[norms > 0]) if norms.any() else regressors[:, :0]


def _without(basis: Array, matrices: Array) -> Array:
    """Project the span of a basis out of the columns of some matrices."""
    return matrices - basis @ (basis.T @ matrices)


def _flipped_grams(tall: Array, long_basis: Array, rng: np.random.Generator) -> Array:
    """Return CᵀC for copies C of a tall matrix with random signs."""
    length, width = tall.shape
    if length <= _SHORT:
        copies = _without(long_basis, rng.standard_normal((_COPIES, length, width)))
        copies *= np.linalg.norm(tall, axis=0) / np.linalg.norm(copies, axis=1, keepdims=True)
        return copies.transpose(0, 2, 1) @ copies
    if length <= _LONG:
        copies = _without(long_basis, tall * rng.choice([-1.0, 1.0], (_COPIES, length, width)))
        return copies.transpose(0, 2, 1) @ copies
    squares = tall**2
    above = np.triu(rng.standard_normal((_COPIES, width, width)) * np.sqrt(squares.T @ squares), 1)
    return above + above.transpose(0, 2, 1) + np.diag(squares.sum(axis=0))


def _geometric_mean(squares: Array) -> Array:
    return np.exp(np.log(np.maximum(squares, _LEAST_SHARE * squares.mean(axis=-1, keepdims=True))).mean(axis=-1))


def _noise_at(own: Array, copies: Array, size: Callable[[Array], Array], level: float) -> tuple[float, float]:
    """Return the mean and the upper quantile of the copies' top value, once their squared values have J's size."""
    tops = np.sqrt(copies[:, 0] / size(copies) * size(own))
    edge = float(np.nanmean(tops))
    return edge, max(float(np.nanquantile(tops, 1 - level)), edge * (1 + _LEAST_MARGIN))


def narrow_outliers(
    matrix: FisherOperator, model: LowRankModel, trusts_law: bool, rng: np.random.Generator
) -> TopOfSpectrum:
    """Return all the values. If the law is trusted, one also stands out that noise of the law's size cannot reach."""
    shape, level = matrix.scaled.shape, _LATER_LEVEL if model.rank else _FIRST_LEVEL
    short = COLUMNS if shape[COLUMNS] <= shape[ROWS] else ROWS
    times = matrix.scaled.matmat if short == COLUMNS else matrix.scaled.rmatmat
    whole = times(np.eye(shape[short], dtype=np.float32)).astype(float)
    long_basis, short_basis = (_fitted_directions(matrix, model, side) for side in (1 - short, short))
    tall = _without(short_basis, _without(long_basis, whole).T).T
    left, values, right = np.linalg.svd(tall, full_matrices=False)
    room = shape[1 - short] - long_basis.shape[1], shape[short] - short_basis.shape[1]

    edge = threshold = float(np.linalg.norm(whole))  # with one direction left, its share says nothing
    if min(room) > 1 and tall.any():
        shares = np.maximum(1 - np.sum(short_basis**2, axis=1), _LEAST_SHARE)
        grams = _flipped_grams(tall / np.sqrt(shares), long_basis, rng)
        squares = np.linalg.eigvalsh(_without(short_basis, _without(short_basis, grams).transpose(0, 2, 1)))
        copies, own = squares[:, ::-1][:, : min(room)], values[: min(room)] ** 2
        edge, threshold = _noise_at(own, copies, lambda squares: squares.mean(axis=-1), level)
        of_the_top = _noise_at(own, copies, _geometric_mean, level)[1]
        threshold = min(threshold, max(of_the_top, values[1]))
    if trusts_law and min(room) > 0:  # J's entries then have the variance 1
        tops = np.linalg.norm(rng.standard_normal((_COPIES, *room)), 2, axis=(1, 2))
        edge, threshold = min((edge, threshold), (tops.mean(), np.quantile(tops, 1 - level)), key=lambda pair: pair[1])
    vectors = [left, right.T] if short == COLUMNS else [right.T, left]
    return TopOfSpectrum(values, edge, threshold * (1 + 1e-6), vectors, np.ones(len(values)))
