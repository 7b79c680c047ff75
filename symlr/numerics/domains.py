"""The two kinds of domain of `symlr.numerics.batch`: intervals to integrate over, and whole numbers to sum over.

Each has a coordinate u in which panels are laid, a first scan of u that reaches every scale, a way to halve a panel,
and a pair of rules on it. With these, one algorithm gives both ∫ f(x) dx and Σ f(n). On (0, ∞), say, u = log x:

>>> half_line = RealIntervals(np.array([0.0]), np.array([np.inf]))
>>> x, log_jacobian = half_line.point(np.log([3.0]), which=np.array([0]))
>>> x, np.exp(log_jacobian)
(array([3.]), array([3.]))
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from symlr.protocols import Array

DEGREE = 16  # of the rule on a panel, which has one node more
_FARTHEST = 1e100  # the scan's reach; the square of any x still fits a float
_SCAN = np.array([0.7, 1.5, 2.5, 4, 6, 9, 14, 22, 36, 64, 128, np.log(_FARTHEST)])  # of |u|: finest at |x| near 1
_WHOLE_SCAN = DEGREE * np.r_[1, 2, 4.0 ** np.arange(1, 24)]  # of |u| in a sum, up to where floats skip whole numbers


class RealIntervals:
    """An interval for each integral. The same ends must be finite in all of them.

    The coordinate takes an interval to the whole line, so that a power of x, or of the distance to an end, decays
    exponentially in it: u = asinh x with no finite end, and otherwise log(x − lo) − log(hi − x) over the finite ends.
    """

    narrowest = 0.0  # the width of a panel that cannot be halved
    reach = float(_SCAN[-1])  # the greatest |u|

    def __init__(self, lo: Array, hi: Array) -> None:
        self._has_lo, self._has_hi = np.isfinite(lo).any(), np.isfinite(hi).any()
        self._lo, self._hi = np.maximum(lo, -_FARTHEST), np.minimum(hi, _FARTHEST)
        # The weight may be infinite at an end, so rounding must not reach it.
        self._first, self._last = np.nextafter(self._lo, self._hi), np.nextafter(self._hi, self._lo)

    def scan(self, hints: Sequence[Array]) -> Array:
        """Return the first edges in u, in one column for each integral. Each hint has a value of x for each."""
        fixed = np.r_[-_SCAN, 0, _SCAN][:, None] + np.zeros(len(self._lo))
        hinted = [np.nan_to_num(self._coordinate(x)).clip(-self.reach, self.reach) for x in hints]
        return np.vstack([fixed, *hinted])

    def _coordinate(self, x: Array) -> Array:
        if self._has_lo and self._has_hi:
            return np.log(x - self._lo) - np.log(self._hi - x)
        if self._has_lo:
            return np.log(x - self._lo)
        if self._has_hi:
            return -np.log(self._hi - x)
        return np.arcsinh(x)

    def point(self, u: Array, which: Array) -> tuple[Array, Array]:
        """Return x and log dx/du, for each u in the integral with the number `which`."""
        if not (self._has_lo or self._has_hi):
            return np.sinh(u), np.log(np.cosh(u))
        if not self._has_hi:
            return np.maximum(self._lo[which] + np.exp(u), self._first[which]), u
        if not self._has_lo:
            return np.minimum(self._hi[which] - np.exp(-u), self._last[which]), -u
        lo, hi = self._lo[which], self._hi[which]
        odds = np.exp(-np.abs(u))
        distance = (hi - lo) * odds / (1 + odds)  # to the nearer end, from which x keeps more digits
        x = np.where(u < 0, lo + distance, hi - distance)
        return np.clip(x, self._first[which], self._last[which]), np.log(distance / (1 + odds))

    def middle(self, a: Array, b: Array) -> Array:
        """Return where to halve each panel."""
        return (a + b) / 2

    def rules(self, widths: Array) -> Array:
        """Return the nodes less the panel's start, the weights, and those of the coarse rule: a row for each panel."""
        return _clenshaw_curtis(np.inf)[:, None] * widths[:, None]

    def tail(self, terms: Array, u: Array) -> Array:
        """Return the rough size of the integral beyond u, given the integrand there. It decays on a scale of one."""
        return terms


class WholeNumbers:
    """A range of whole numbers for each sum. The coordinate counts from a finite end, or else from zero.

    Edges are multiples of `DEGREE`, and a panel counts each of its two ends by half. A long panel is summed by a rule
    that reads only some of its terms. In one of the width `DEGREE`, that rule reads them all.
    """

    narrowest = float(DEGREE)
    reach = float(_WHOLE_SCAN[-1])

    def __init__(self, lo: Array, hi: Array) -> None:
        self._lo, self._hi = np.ceil(lo), np.floor(hi)
        self._origin = np.select([np.isfinite(lo), np.isfinite(hi)], [self._lo, self._hi], 0)

    def scan(self, hints: Sequence[Array]) -> Array:
        """Return the first edges in u. They pass each finite end, whose term must not be counted by half."""
        fixed = np.r_[-_WHOLE_SCAN, 0, _WHOLE_SCAN][:, None] + np.zeros(len(self._lo))
        hinted = [np.nan_to_num(x - self._origin).clip(-self.reach, self.reach) for x in hints]
        edges = np.clip(np.vstack([fixed, *hinted]), self._lo - self._origin - 1, self._hi - self._origin + 1)
        return np.sign(edges) * np.ceil(np.abs(edges) / DEGREE) * DEGREE

    def point(self, u: Array, which: Array) -> tuple[Array, Array]:
        """Return the whole number, and the logarithm of a factor that is 1 within the range and 0 outside it."""
        x = self._origin[which] + u
        inside = np.clip(x, self._lo[which], self._hi[which])
        return inside, np.where(inside == x, 0, -np.inf)

    def middle(self, a: Array, b: Array) -> Array:
        """Return a multiple of `DEGREE` near the middle of each panel."""
        return np.floor((a + b) / (2 * DEGREE)) * DEGREE

    def rules(self, widths: Array) -> Array:
        """Return what `RealIntervals.rules` does, for sums."""
        distinct, places = np.unique(widths, return_inverse=True)
        return np.stack([_clenshaw_curtis(width) for width in distinct.tolist()], axis=1)[:, places]

    def tail(self, terms: Array, u: Array) -> Array:
        """Return the rough size of the sum beyond u, given the term there. A heavy tail is n times its nth term."""
        return terms * (1 + np.abs(u))


Domain = RealIntervals | WholeNumbers


@cache
def _clenshaw_curtis(width: float) -> Array:
    """Return nodes, weights and coarse weights for the sum from 0 to `width`; if that is infinite, for ∫₀¹.

    The nodes are Chebyshev's, moved to distinct whole numbers in a sum. The coarse rule reads every other one, so it
    checks the first at no cost.
    """
    numbers = np.arange(DEGREE + 1)
    shares = (1 - np.cos(np.pi * numbers / DEGREE)) / 2
    nodes, unit = shares, 1.0
    if np.isfinite(width):
        nodes, unit = numbers + np.rint((width - DEGREE) * shares), width
    coarse = slice(None, None, 2)
    if width == DEGREE:  # every term is read, so there is nothing to check
        coarse = slice(None)
    weights = np.zeros((2, DEGREE + 1))
    for row, used in zip(weights, (slice(None), coarse), strict=True):
        row[used] = _mean_weights(2 * nodes[used] / unit - 1, width) * unit * (1 + 1 / width)
    weights[:, [0, -1]] -= unit / (2 * width)  # the ends count by half
    return np.vstack([nodes, weights])


def _mean_weights(t: Array, width: float) -> Array:
    """Return the weights at the nodes t that give a polynomial's mean over width + 1 evenly spaced points of [−1, 1].

    Gram's polynomials are orthogonal over those points, so all but the first have the mean zero. At an infinite width
    they are Legendre's.
    """
    polynomials = [np.ones_like(t), t]
    for j in range(1, len(t) - 1):
        ratio = j**2 / (4 * j**2 - 1) * ((1 + 1 / width) ** 2 - (j / width) ** 2)
        polynomials.append(t * polynomials[-1] - ratio * polynomials[-2])
    return np.linalg.inv(polynomials)[:, 0]
