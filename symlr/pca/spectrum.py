"""The Fisher matrix at the current fit, whose outliers are the components that the fit still lacks.

    J_ij = G_ij / √(r_i c_j)

r and c are the means of the information H over each row and each column, raised where a line is louder than H allows.
The same matrix with a random sign on each entry has no signal but the same uneven noise, so its top value is the edge
of the bulk, as in Hong, Sheng and Dobriban, "Selecting the number of components in PCA via random signflips".
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from symlr.matrices.lanczos import Lanczos, Spectrum, top_by_blocks
from symlr.matrices.observed import Observations, random_mask
from symlr.matrices.strips import COLUMNS, ROWS, Strip
from symlr.matrices.tracy_widom import edge_width
from symlr.pca.laws import EntryLaw
from symlr.pca.model import LowRankModel
from symlr.pca.scoring import expansions
from symlr.protocols import Array

# Each r and c is raised by this share of their mean, or a few faint lines would own the spectrum.
_RAISED, _RAISED_IN_A_GRAPH = 0.1, 1.0
_SKEWED = 3  # times the median, which stands in for a mean that is greater
_LOUDEST = 1.3  # a line's Σ J² over its mean. In a square matrix, one line makes an outlier from 2.
_STORED = 1 << 24  # entries of a full matrix up to which J is kept, in 64 MiB; a larger one is computed at each product
_SMALL = 200  # lines on each side, up to which a whole decomposition takes no longer than a step
_FIRST_COUNT, _LATER_COUNT = 8, 3  # values that are sought at the first look, and later; more while all stand out
_TOLERANCE = 0.01  # of the residuals: a value is then right to about its square
_FLIPS = 2  # draws of the signs
_MARGIN = 3.6  # in Tracy and Widom's units. Noise passes the mean of two other draws by so much once in 100 times.
_LEAST_MARGIN = 0.01  # of the edge. In a large matrix, the errors of the solver and of the fit exceed those units.


class FisherOperator(NamedTuple):
    """J, a source of copies with random signs, and √r and √c."""

    scaled: LinearOperator
    flipped: Callable[[np.random.Generator], LinearOperator]
    roots: list[Array]
    is_streamed: bool = False


class TopOfSpectrum(NamedTuple):
    """The top of J's spectrum."""

    values: Array  # singular values, falling
    edge: float  # where noise ends
    threshold: float  # past which a value stands out
    vectors: list[Array]  # for each side; in a symmetric matrix, eigenvectors for the one side
    signs: Array  # of the eigenvalues

    @property
    def standing_out(self) -> int:
        """How many stand out."""
        return int(np.sum(self.values > self.threshold))


def regularised_roots(sums: list[Array], symmetric: bool) -> list[Array]:
    """Return √r and √c from the sums of H along each side, in units for which J_ij ≈ √r_i δw_ij √c_j."""
    if symmetric:
        raised = [total + _RAISED_IN_A_GRAPH * total.mean() for total in sums]
    else:  # one line with next to no noise can hold most of the information, and must not drown the others
        raised = [total + _RAISED * min(total.mean(), _SKEWED * np.median(total[total > 0])) for total in sums]
    return [np.sqrt(total / np.sqrt(total.sum())) for total in raised]


def loudest_power(powers: Array, weights: Array) -> float:
    """Return the greatest Σ J² that a line may have, from those of all lines and their r or c."""
    return _LOUDEST * float(np.average(powers, weights=weights))


def quieten(roots: list[Array], powers: Callable[[], list[Array]], symmetric: bool) -> None:
    """Raise √r and √c for the lines that are louder than the rest, since each would make an outlier of its own.

    `powers` gives Σ J² along each side, at the roots as they stand.
    """
    for side in (ROWS,) if symmetric else (ROWS, COLUMNS, ROWS):
        power = powers()[side]
        roots[side] *= np.sqrt(np.fmax(power / loudest_power(power, roots[side] ** 2), 1))
    if symmetric:
        roots[COLUMNS] = roots[ROWS]


def _add_to(sums: list[Array], strip: Strip) -> None:
    """Add a strip of rows to the sums along each side."""
    height, length = strip.values.shape
    sums[ROWS][strip.lines] = strip.values @ np.ones(length, strip.values.dtype)
    if isinstance(strip.partners, slice):
        sums[COLUMNS] += np.ones(height, strip.values.dtype) @ strip.values
    else:
        np.add.at(sums[COLUMNS], strip.partners.ravel(), strip.values.astype(float).ravel())


def fisher_matrix(family: EntryLaw, data: Observations, model: LowRankModel) -> FisherOperator:
    """Return J. It is sparse if the data are listed, and dense only if it is small."""
    is_listed = data.is_listed
    is_streamed = not is_listed and data.shape[0] * data.shape[1] > _STORED
    sums, slopes = [np.zeros(size) for size in data.shape], []
    for expansion in expansions(family, data, model, ROWS):
        _add_to(sums, expansion.strip._replace(values=expansion.information))
        slopes += [] if is_streamed else [expansion.strip._replace(values=expansion.slope)]
    roots = regularised_roots(sums, data.symmetric)

    def scaled(strip: Strip) -> Strip:
        rows, columns = strip.places()
        values = strip.values * (1 / roots[ROWS][rows]).astype(strip.values.dtype)
        values *= (1 / roots[COLUMNS][columns]).astype(values.dtype)
        return strip._replace(values=values.astype(np.float32, copy=False))

    def streamed() -> Iterator[Strip]:
        return (scaled(e.strip._replace(values=e.slope)) for e in expansions(family, data, model, ROWS))

    def powers() -> list[Array]:
        totals = [np.zeros(size) for size in data.shape]
        for strip in streamed() if is_streamed else map(scaled, slopes):
            _add_to(totals, strip._replace(values=strip.values**2))
        return totals

    quieten(roots, powers, data.symmetric)
    for i, strip in enumerate(slopes):
        slopes[i] = scaled(strip)

    def operator(strips: Iterator[Strip]) -> LinearOperator:
        return _in_single(_as_sparse(strips, data.shape) if is_listed else np.vstack([s.values for s in strips]))

    def flipped(rng: np.random.Generator) -> LinearOperator:
        is_negative = random_mask(data.shape, data.symmetric, 1 / 2, rng)

        def flip(strip: Strip) -> Strip:
            return strip._replace(values=strip.values * (1 - 2 * is_negative(*strip.places()).view(np.int8)))

        return _streaming(lambda: map(flip, streamed()), data.shape) if is_streamed else operator(map(flip, slopes))

    whole = _streaming(streamed, data.shape) if is_streamed else operator(iter(slopes))
    return FisherOperator(whole, flipped, roots, is_streamed)


def _in_single(matrix: Array | sparse.csr_array) -> LinearOperator:
    """Return a matrix of float32 as an operator. A block of float64 would have it copied at each product."""

    def times(block: Array) -> Array:
        return matrix @ block.astype(np.float32, copy=False)

    def transposed_times(block: Array) -> Array:
        return transposed @ block.astype(np.float32, copy=False)

    transposed = matrix.T
    return LinearOperator(matrix.shape, times, transposed_times, times, np.float32, transposed_times)


def _as_sparse(strips: Iterator[Strip], shape: tuple[int, int]) -> sparse.csr_array:
    """Return strips of listed rows as a matrix, without their zeros."""
    parts = []
    for strip in strips:
        rows, columns, kept = *np.broadcast_arrays(*strip.places()), strip.values != 0
        parts.append((strip.values[kept], rows[kept].astype(np.int32), columns[kept]))
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((values, (rows, columns)), shape)


def _streaming(strips: Callable[[], Iterator[Strip]], shape: tuple[int, int]) -> LinearOperator:
    def times(block: Array) -> Array:
        return np.concatenate([strip.values @ block for strip in strips()])

    def transposed_times(block: Array) -> Array:
        return np.asarray(sum(strip.values.T @ block[strip.lines] for strip in strips()))

    return LinearOperator(shape, times, transposed_times, times, np.float32, transposed_times)


def _unfitted_edge(shape: tuple[int, int], rank: int) -> float:
    """Return the edge of noise from which `rank` components were fitted away, over that of its copy with random signs.

    The rest of the noise fills n - k by m - k dimensions, and the signs spread it over all n by m.
    """
    left = np.maximum(np.subtract(shape, rank), 1)
    return float(np.sqrt(left).sum() / np.sqrt(shape).sum() / np.sqrt(left / shape).prod())


def _every_value(operator: LinearOperator) -> Callable[[int], Spectrum]:
    """Decompose a small matrix whole. Lanczos misses copies of a repeated value, as equal cliques give."""
    left, values, right = np.linalg.svd(operator.matmat(np.eye(operator.shape[1])), full_matrices=False)
    return lambda count: Spectrum(values[:count], [left[:, :count], right[:count].T])


def outliers(
    matrix: FisherOperator, model: LowRankModel, least: int, most: int, rng: np.random.Generator
) -> TopOfSpectrum:
    """Return at least `least` of the top values, and more, up to `most`, until one does not stand out."""

    def solver(operator: LinearOperator) -> Callable[[int], Spectrum]:
        if matrix.is_streamed:
            return lambda count: top_by_blocks(operator, count, rng)
        lanczos = Lanczos(operator, False, rng)
        return lambda count: lanczos.top(count, _TOLERANCE)

    edge = float(np.mean([solver(matrix.flipped(rng))(1).values[0] for _ in range(_FLIPS)]))
    edge *= _unfitted_edge(matrix.scaled.shape, model.rank)
    n, m = matrix.scaled.shape
    width = edge_width(n, m, model.symmetric) / (1 + (m / n) ** 0.5)  # relative to the edge
    threshold = edge * (1 + max(_MARGIN * width, _LEAST_MARGIN))
    top = _every_value(matrix.scaled) if max(matrix.scaled.shape) <= _SMALL else solver(matrix.scaled)
    count = max(least, _LATER_COUNT if model.rank else _FIRST_COUNT)
    while (found := top(min(count, most))).values[-1] > threshold and count < most:
        count += max(count // 3, 2)  # a value in the bulk takes far more products than an outlier
    if not model.symmetric:
        return TopOfSpectrum(found.values, edge, threshold, found.vectors, np.ones(len(found.values)))
    # A singular vector may mix the eigenvalues s and -s. Those of the two sides together span both eigenvectors.
    basis = np.linalg.qr(np.hstack(found.vectors).astype(np.float32))[0]
    values, turn = np.linalg.eigh(basis.T @ matrix.scaled.matmat(basis))
    order = np.argsort(-np.abs(values))[: len(found.values)]
    values, vectors = values[order].astype(float), (basis @ turn[:, order]).astype(float)
    return TopOfSpectrum(np.abs(values), edge, threshold, [vectors], np.where(values < 0, -1.0, 1.0))
