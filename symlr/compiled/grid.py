"""A float64 coordinate that covers a density: its peaks, its singular ends and its tails."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from symlr.precise.context import mp, precision
from symlr.precise.quadrature import Peak, segments
from symlr.protocols import Array

REACH = 3.5  # of the double-exponential variable, on each side: to within 1e-14 of an end
FAR_REACH = 6.4  # to within 1e-260, for an end such as y**(-9/10) that has mass even nearer


class Grid:
    """Maps ``0 <= s <= size`` onto some intervals, one segment per unit of s, with nodes crowding at the ends."""

    def __init__(
        self, intervals: Sequence[tuple[float, float]], peaks: Sequence[tuple[float, float]], reach: float
    ) -> None:
        self._reach = reach
        rows = []
        with precision():
            modes = [Peak(mp.mpf(centre), mp.mpf(width)) for centre, width in peaks]
            for lo, hi in intervals:
                for a, b, (centre, width) in segments(mp.mpf(lo), mp.mpf(hi), modes):
                    cuts = [a, centre, b] if mp.isinf(a) and mp.isinf(b) else [a, b]
                    rows += [(float(c), float(d), float(width)) for c, d in pairwise(cuts)]
        self._lo, self._hi, self._width = np.array(rows).T
        self.size = len(rows)

    def __call__(self, s: Array) -> tuple[Array, Array]:
        """Return x and dx/ds."""
        segment = np.minimum(s.astype(np.intp), self.size - 1)
        lo, hi, width = self._lo[segment], self._hi[segment], self._width[segment]
        t = (2 * (s - segment) - 1) * self._reach
        with np.errstate(all="ignore"):
            odds, rate = np.exp(np.sinh(t) * 2), 4 * self._reach * np.cosh(t)
            share = odds / (1 + odds)
            bounded = np.where(t < 0, lo + (hi - lo) * share, hi - (hi - lo) / (1 + odds))
            x = np.where(np.isinf(hi), lo + width * odds, np.where(np.isinf(lo), hi - width / odds, bounded))
            slope = np.where(
                np.isinf(hi), width * odds, np.where(np.isinf(lo), width / odds, (hi - lo) * share / (1 + odds))
            )
        return x, slope * rate
