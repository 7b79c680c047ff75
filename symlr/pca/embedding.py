"""New rows for a fit that stopped at the Fisher matrix.

There a row's factors are its row of J times the columns' singular vectors, scaled. With G and H at the fit of the
offsets alone, that is

    u_i = Σ_j G_ij t_j / r_i

for vectors t_j that are the same for all rows, with r_i as in `spectrum`. A new row takes the same steps. The zeros of
a sparse matrix are not visited: their sums come from `sparse.Zeros`, and the stored entries correct those.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from symlr.matrices.observed import Observations
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.pca.laws import EntryLaw
from symlr.pca.model import LowRankModel
from symlr.pca.sparse import Zeros
from symlr.pca.spectrum import FisherOperator, loudest_power, regularised_roots
from symlr.protocols import Array

_MOST_STEPS, _SETTLED = 50, 1e-4  # for the offsets of new rows, in posterior variances


class _RowSums(NamedTuple):
    """Sums over the observed entries of each row."""

    slopes: Array  # Σ G t, for each column of a table of t
    information: Array  # Σ H
    loudness: Array  # of the squares of what the entries add to G, beyond zeros, with the weights of `quietening`


@dataclass(frozen=True, eq=False)
class Embedding:
    """What the fit's rows say about how to embed another."""

    family: EntryLaw
    null: LowRankModel  # the offsets alone
    reach: float  # the longest step of an offset
    directions: Array  # t
    line: Array  # the slope and the intercept of r_i in Σ_j H_ij
    quietening: Array  # r_i is at least the product of these weights with the squares of what its entries add to G

    @classmethod
    def of(
        cls,
        family: EntryLaw,
        data: Observations,
        null: LowRankModel,
        model: LowRankModel,
        matrix: FisherOperator,
        reach: float,
    ) -> "Embedding":
        """Take the steps of a fit again."""
        zeros = Zeros(family, data, null)
        sums = [zeros.information(side) for side in (ROWS, COLUMNS)]
        rows, columns = (root**2 for root in regularised_roots(sums, data.symmetric))
        loudest = loudest_power(zeros.departures().power(2) @ (1 / columns) / rows, rows)
        left = model.side(ROWS).mean[:, :-1] * matrix.roots[ROWS][:, None]
        right = matrix.scaled.rmatmat(left.astype(np.float32))
        squared_values = np.sum(right**2, axis=0) / np.sum(left**2, axis=0)
        directions = right / squared_values / matrix.roots[COLUMNS][:, None]
        line = np.linalg.lstsq(np.column_stack([sums[ROWS], np.ones(len(rows))]), rows)[0]
        return cls(family, null, reach, directions, line, 1 / (columns * loudest))

    def factors(self, data: Observations, known: Array) -> Array:
        """Return u for new rows, whose offsets are `known` unless they are learned."""
        model = self.null.with_rows(np.array(known, float)[:, None])
        own, ones = model.side(ROWS), np.ones((data.shape[COLUMNS], 1))
        offsets, precision = own.mean[:, 0], 1 / own.prior[0, 0]
        longest, last = np.full(len(offsets), self.reach), np.zeros(len(offsets))
        for _ in range(_MOST_STEPS if own.learns_offset else 0):
            sums = self._sums(data, model, ones)
            stiffness = precision + sums.information
            step = (sums.slopes[:, 0] - precision * offsets) / stiffness
            longest[step * last < 0] /= 2  # so that no offset swings to and fro for ever
            last = np.clip(step, -longest, longest)
            offsets += last
            if np.max(step**2 * stiffness) <= _SETTLED:
                break
        sums = self._sums(data, model, self.directions)
        return sums.slopes / np.maximum(np.polyval(self.line, sums.information), sums.loudness)[:, None]

    def _sums(self, data: Observations, model: LowRankModel, table: Array) -> _RowSums:
        """Return the sums at the offsets of a model. As in the fit, their variances are left out of w."""
        count, theta = data.shape[ROWS], {name: float(value) for name, value in model.theta.items()}
        of_rows, of_columns = model.offsets()
        slopes, information, loudness = np.zeros((count, table.shape[1])), np.zeros(count), np.zeros(count)
        if data.has_implicit_zeros:
            zeros = Zeros(self.family, data, model)
            slopes, information = zeros.slopes_times(table, ROWS), zeros.information(ROWS)
        for cells in data.explicit.cells():
            rows, columns, y = (part.ravel() for part in np.broadcast_arrays(*cells))
            w, is_seen = of_rows[rows] + of_columns[columns], ~np.isnan(y)
            slope, at_zero = (np.nan_to_num(self.family.slope(value, w, theta)) for value in (y, np.zeros_like(y)))
            weight = np.nan_to_num(self.family.information(w, theta))
            loudness += np.bincount(rows, is_seen * (slope - at_zero) ** 2 * self.quietening[columns], count)
            information += np.bincount(rows, is_seen * weight, count)
            if data.has_implicit_zeros:  # a stored entry, or a gap, takes the place of a zero
                slope -= at_zero
                information -= np.bincount(rows, weight, count)
            slopes += sparse.coo_array((slope, (rows, columns)), data.shape) @ table
        return _RowSums(slopes, information, loudness)
