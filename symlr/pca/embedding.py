"""New rows for a fit that stopped at the Fisher matrix.

There a row's factors are its row of J times the columns' singular vectors, scaled. With G and H at the fit of the
offsets alone, that is

    u_i = Σ_j G_ij t_j / r_i

for vectors t_j that are the same for all rows, with r_i as in `spectrum`. A new row takes the same steps.
"""

from dataclasses import dataclass

import numpy as np

from symlr.matrices.observed import Observations
from symlr.matrices.strips import COLUMNS, ROWS, summed
from symlr.pca.laws import EntryLaw
from symlr.pca.model import LowRankModel
from symlr.pca.scoring import expansions, update_side
from symlr.pca.sparse import Zeros
from symlr.pca.spectrum import FisherOperator, loudest_power, regularised_roots
from symlr.protocols import Array

_MOST_STEPS, _SETTLED = 50, 1e-4  # for the offsets of new rows, in posterior variances


@dataclass(frozen=True, eq=False)
class Embedding:
    """What the fit's rows say about how to embed another."""

    family: EntryLaw
    null: LowRankModel  # the offsets alone
    directions: Array  # t
    line: Array  # the slope and the intercept of r_i in Σ_j H_ij
    quietening: Array  # r_i is at least the product of these weights with the squares of what its entries add to G

    @classmethod
    def of(
        cls, family: EntryLaw, data: Observations, null: LowRankModel, model: LowRankModel, matrix: FisherOperator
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
        return cls(family, null, directions, line, 1 / (columns * loudest))

    def factors(self, data: Observations, known: Array) -> Array:
        """Return u for new rows, whose offsets are `known` unless they are learned."""
        model = self.null.with_rows(np.array(known, float)[:, None])
        for _ in range(_MOST_STEPS):
            progress = update_side(self.family, data, model, ROWS, fastest=1.0)
            model.side(ROWS).covariance[:] = 0  # as in the fit, an offset's variance is left out of w
            if progress.movement <= _SETTLED * max(progress.determined, 1):
                break
        found = np.empty((data.shape[ROWS], self.directions.shape[1]))
        for expansion in expansions(self.family, data, model, ROWS):
            strip, signal = expansion.strip, expansion.signal
            at_zero = self.family.slope(np.zeros_like(signal), signal, expansion.theta)
            added = np.where(np.isnan(strip.values), 0, expansion.slope - at_zero)
            plain = np.polyval(self.line, expansion.information.sum(axis=1))
            size = np.maximum(plain, np.sum(added**2 * self.quietening[strip.partners], axis=1))
            found[strip.lines] = summed(expansion.slope, self.directions[strip.partners]) / size[:, None]
        return found
