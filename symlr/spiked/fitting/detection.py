"""The Tracy-Widom test: which values at the top of the spectrum of J stand clear of the noise."""

from typing import NamedTuple

import numpy as np

from symlr.matrices.lanczos import top
from symlr.matrices.operators import Scaled
from symlr.matrices.tracy_widom import edge_width, tracy_widom_tail
from symlr.protocols import Array, Operator
from symlr.spiked.fitting.fisher_matrix import FisherMatrix, side_sums
from symlr.spiked.theory.outliers import bulk_edge, strength

MAX_OUTLIERS = 64
_FURTHER = 1e-3  # the level for each outlier after the first: a false one costs a wrong rank
_MOST_RAISED = 1.5  # the factor on a quiet row's variance; see `_equalising_scales`
_SINKHORN_STEPS, _SINKHORN_TOLERANCE = 40, 3e-4  # scales this close move the edge by far less than its width
_TOLERANCE = 1e-3  # on a Lanczos residual; the error of a value is of the order of its square
_LEAST_NOISE = 0.01  # the share of the variance that is left to the noise, however strong the outliers


class Detection(NamedTuple):
    """The test of the spectrum's edge."""

    p_value: float
    strengths: Array  # the θ behind each outlier, once the rows are equalised


def _equalising_scales(squares: Operator, symmetric: bool) -> tuple[Array, Array]:
    """Return r and c for which r_i J_ij² c_j sums to one in each column, and to m/n in each row, by Sinkhorn scaling.

    A quiet row is raised only a little. Under skewed noise, such as a sparse graph's, the quiet rows are alike, and
    raised in full they would make an outlier of their own.
    """
    (n, m), total = squares.shape, side_sums(squares).sum()
    even = (m / total) ** 0.5 if total > 0 else 0.0

    def inverse(sums: Array) -> Array:  # a row with nothing in it is left out
        return np.divide(1, sums, out=np.zeros(sums.shape), where=sums > 1e-12 * sums.max())

    rows, columns = np.full((n, 1), even), np.full((m, 1), even)
    for _ in range(_SINKHORN_STEPS):
        before = rows
        rows = np.minimum(inverse(squares.matmat(columns)) * m / n, _MOST_RAISED * even)
        if symmetric:  # the geometric mean keeps the two sides equal, and stops them from oscillating
            rows = columns = np.sqrt(rows * before)
        else:
            columns = np.minimum(inverse(squares.rmatmat(rows)), _MOST_RAISED * even)
        if np.allclose(rows, before, rtol=_SINKHORN_TOLERANCE, atol=0):
            break
    return rows, columns


def detect(matrix: FisherMatrix, level: float, sign: int = 1) -> Detection:
    """Test the upper edge of the spectrum of J, or with `sign` -1 the lower edge of a symmetric one.

    The rows' variances are made equal first: a signal raises them unevenly, which would push bulk values past the
    edge. The matrix is then like a regular graph, whose edge lies a little inside the limit. With κ = Σ J_ij⁴/m,
    which is 1/degree in such a graph, it is at √(aspect - κ) + √(1 - κ). This keeps the test calibrated under heavy
    tails and for sparse data.
    """
    rows, columns = _equalising_scales(matrix.squares, matrix.symmetric)
    n, m = int(np.count_nonzero(rows)), int(np.count_nonzero(columns))
    if min(n, m) < 3:
        return Detection(1.0, np.zeros(0))
    equalised = Scaled(matrix.entries, sign * np.sqrt(rows), np.sqrt(columns))
    aspect, width = m / n, edge_width(n, m, matrix.symmetric)
    kappa = float(rows[:, 0] ** 2 @ matrix.powers(4).matmat(columns**2)[:, 0]) / m
    first_edge = np.sqrt(max(aspect - kappa, 0)) + np.sqrt(max(1 - kappa, 0))

    def tested(values: Array) -> Detection:
        p_value = tracy_widom_tail((values[0] - first_edge) / width)
        if p_value > level:
            return Detection(p_value, np.zeros(0))
        thetas = [float(strength(values[0], aspect))]
        for value in values[1:]:
            noise = max(1 - sum(theta**2 for theta in thetas) / m, _LEAST_NOISE) ** 0.5  # what the outliers leave
            if tracy_widom_tail((value / noise - bulk_edge(aspect)) / width) > min(level, _FURTHER):
                break
            thetas.append(float(strength(value / noise, aspect)) * noise)
        return Detection(p_value, np.array(thetas))

    count = 3
    while True:
        detection = tested(top(equalised, count, matrix.symmetric, _TOLERANCE, matrix.rng).values)
        if len(detection.strengths) < count or count >= MAX_OUTLIERS:
            return detection
        count = min(3 * count, MAX_OUTLIERS)


def past_edge(matrix: FisherMatrix, count: int, widths: float) -> int:
    """Return how many of the top `count` values of J itself are past the bulk, by so many Tracy-Widom widths."""
    edge = bulk_edge(matrix.aspect) + widths * edge_width(*matrix.shape, matrix.symmetric)
    return int(np.sum(matrix.spectrum(min(count, MAX_OUTLIERS)).values > edge * matrix.power**0.5))
