"""Components of a fit that are nothing but a few large entries of the noise.

Once a nearly noiseless binary signal is fitted, what is left is a sparse matrix of flipped entries. A row with six
flips gives it a singular value well past the edge of normal noise, with vectors on that row and those six columns.

Let R be J less the stronger components. A component u vᵀ has the strength Σ u_i R_ij v_j. A signal on a rows and b
columns has it from about a·b entries, while scattered entries that happen to link those lines number about a + b. So
the a + b largest terms are left out. A signal then stays above the critical strength, and scattered entries do not.
"""

from collections.abc import Sequence

import numpy as np

from symlr.protocols import Array
from symlr.spiked.fitting.fisher_matrix import FisherMatrix

_BLOCK = 64  # rows and columns that are looked at; entries too rare to average out never link more lines
_HELD = 0.8  # the share of a vector's weight that those must hold, for it to be judged by them
_COVERED = 0.1  # of the matrix; rare entries do not spread a component over more, however small the matrix is
_NOISIER = 2  # times the noise's variance, from which the entries under a component count as large


def count_of_rare_entries(matrix: FisherMatrix, factors: Sequence[Array], count: int, variance: float) -> int:
    """Return how many of the top `count` components of a fit rest on rare entries. The strongest is not doubted.

    The fit to J is the product of the first and the last of the `factors`, and leaves noise of this `variance`.
    """
    (left, left_triangle), (right, right_triangle) = np.linalg.qr(factors[0]), np.linalg.qr(factors[-1])
    turn_left, strengths, turn_right = np.linalg.svd(left_triangle @ right_triangle.T)
    us, vs = left @ turn_left, right @ turn_right.T
    found = 0
    for k in range(1, count):
        rows, columns = (np.argsort(-np.abs(vector))[:_BLOCK] for vector in (us[:, k], vs[:, k]))
        u, v = us[rows, k], vs[columns, k]
        a, b = np.abs(u).sum() ** 2, np.abs(v).sum() ** 2  # the numbers of lines, if the unit vectors are even on them
        if min(u @ u, v @ v) < _HELD or a * b > _COVERED * matrix.shape[0] * matrix.shape[1]:
            continue
        chosen = np.zeros((matrix.shape[1], len(columns)))
        chosen[columns, np.arange(len(columns))] = 1
        entries, mask = matrix.entries.matmat(chosen)[rows], matrix.mask.matmat(chosen)[rows]
        stronger = (us[rows, :k] * strengths[:k]) @ vs[columns, :k].T
        residual = entries - matrix.shape[0] * mask * stronger  # n times the mask has the mean 1
        if u**2 @ residual**2 @ v**2 < _NOISIER * variance * (u**2 @ mask @ v**2):
            continue  # entries of the ordinary size, for which the bulk's edge is the right test
        terms = np.sort(u[:, None] * residual * v, axis=None)
        found += bool(terms[: -round(a + b)].sum() < matrix.aspect**0.25 * variance**0.5)
    return found
