"""Lone values that no law of the column explains, such as 9999 for a gap. They are treated as missing."""

from dataclasses import dataclass, field

import numpy as np

from symlr.matrices.observed import Entries, Mask, Observations
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.numerics.likelihood import LEVEL, quantiles
from symlr.pca.laws import ColumnLaw
from symlr.pca.start import constant_fit
from symlr.protocols import Array

_WILD_RATIO = 10  # an entry's distance from the median, over that of every other in its row and in its column
_WILD_SLOPE = 30  # its slope in w, in standard deviations


@dataclass(eq=False)
class WildRule:
    """What makes an entry wild among the columns of one law. It is learned from the fit's rows, and holds for new ones.

    `sample` and every `data` hold that law's columns only.
    """

    law: ColumnLaw
    median: float
    typical: float  # distance from it
    runners_up: Array = field(init=False)  # the second greatest distance in each column
    calm: dict[str, float] = field(default_factory=dict)  # the level and θ that suit all entries but the extremes

    @classmethod
    def learned(
        cls, law: ColumnLaw, data: Observations, sample: Entries, has_own_units: bool
    ) -> tuple["WildRule", Entries]:
        """Return the rule, and the entries that it finds."""
        y, shares = quantiles(sample.values, sample.shares)
        median = y[np.searchsorted(np.cumsum(shares), 1 / 2).clip(max=len(y) - 1)]
        rule = cls(law, median, np.median(np.abs(y[y != median] - median)) if (y != median).any() else np.inf)
        rule.runners_up = rule._farthest(data, COLUMNS)[2]
        if has_own_units:  # a column that is constant but for one value has its unit from that value
            rule.runners_up[rule.runners_up <= rule.typical] = np.inf
        extremes = rule._lone_extremes(data)
        if len(extremes.rows):
            others = ~mask_over(extremes, data.shape)(sample.rows, sample.columns)
            calm = Entries(*(column[others] for column in sample))
            rule.calm = constant_fit(law.family, calm, np.zeros(len(calm.rows)), has_level=True)[0]
        return rule, rule._pulling(extremes)

    def find(self, data: Observations) -> Entries:
        """Return the wild entries of new rows."""
        return self._pulling(self._lone_extremes(data))

    def _farthest(self, data: Observations, side: int) -> tuple[Array, Array, Array]:
        """Return for each line the place and the value of its farthest entry, and the distance of the next."""
        places, (values, runners_up) = np.zeros(data.shape[side], int), np.empty((2, data.shape[side]))
        for strip in data.explicit.strips(side, float):
            distances = np.fmax(np.abs(strip.values - self.median), self.typical)
            farthest = np.arange(len(distances)), distances.argmax(axis=1)
            distances[farthest] = self.typical
            places[strip.lines] = np.broadcast_to(strip.places()[1], distances.shape)[farthest]
            values[strip.lines], runners_up[strip.lines] = strip.values[farthest], distances.max(axis=1)
        return places, values, runners_up

    def _lone_extremes(self, data: Observations) -> Entries:
        """Return the entries that lie far beyond all others in their row and in their column."""
        columns, values, runners_up = self._farthest(data, ROWS)
        rivals = np.maximum(runners_up, self.runners_up[columns])
        rows = np.flatnonzero(np.abs(values - self.median) > _WILD_RATIO * rivals)
        return Entries(rows, columns[rows], values[rows], np.ones(len(rows)))

    def _pulling(self, extremes: Entries) -> Entries:
        """Return those that would pull on w far harder than the law allows for. Under heavy tails none do."""
        if not len(extremes.rows):
            return extremes
        family, level, theta = self.law.family, self.calm[LEVEL], self.law.own(self.calm)
        pull = np.abs(family.slope(extremes.values, level, theta)) / np.sqrt(family.information(level, theta))
        is_wild = (pull > _WILD_SLOPE) & np.isfinite(family.log_likelihood(extremes.values, level, theta))
        return Entries(*(column[is_wild] for column in extremes))


def mask_over(entries: Entries, shape: tuple[int, int]) -> Mask:
    """Return a mask over some entries, of which no two share a row."""
    column_of = np.full(shape[ROWS], -1)
    column_of[entries.rows] = entries.columns
    return lambda rows, columns: column_of[rows] == columns
