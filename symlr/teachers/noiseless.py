"""What a label with no noise says of the index u: that u is one of its preimages.

Under ``abs(w)`` the label 2 leaves u = ±2. In general, with the preimages u_i of y under the outcomes (c, f),

    Z(y, ω, V) = Σ_i N(u_i; ω, V) c(u_i)/|f'(u_i)|
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from symlr.numerics.panels import level_crossings
from symlr.priors.tilts import REACH, mix
from symlr.protocols import Array, Posterior
from symlr.teachers.gaussian import LOWEST, in_blocks, linear_posterior
from symlr.teachers.protocols import LabelLaw, NoiselessPiece

SEARCH = np.linspace(-REACH, REACH, 2000)  # in deviations of u: no function of a teacher turns twice in one cell
_BLOCK = 30_000  # preimages at a time, so that they stay in the cache
_INSET = 1e-15  # the share of a piece's length by which its ends are read from inside, where its formula holds


def monotone_pieces(law: LabelLaw, variance: float) -> list[NoiselessPiece]:
    """Return the noiseless pieces, cut where they turn, as far as u goes. An even teacher's are given for u > 0."""
    grid, found = SEARCH * math.sqrt(variance), []
    first, last = 0.0 if law.is_even else grid[0], grid[-1]
    for piece in law.noiseless:
        lo, hi = max(piece.lo, first), min(piece.hi, last)
        turns = _turns(piece, grid[(grid > lo) & (grid < hi)])
        found += [piece._replace(lo=a, hi=b) for a, b in pairwise([lo, *turns, hi]) if a < b]
    return found


def _turns(piece: NoiselessPiece, grid: Array) -> Array:
    """Return the points, in order, at which the slope of the label changes sign."""

    def slope(index: Array) -> Array:
        return piece.function(index)[1][None]

    grid = grid[slope(grid)[0] != 0]  # where the label saturates, its slope underflows
    if grid.size < 2:
        return np.empty(0)
    return np.sort(level_crossings(slope, grid, np.zeros(1))[1])


def preimages(pieces: Sequence[NoiselessPiece], labels: Array, slack: Array | float) -> Array:
    """Return the u at which each monotone piece gives each label, or nan. A label may pass an end by its `slack`."""
    return np.array([_preimages_on(piece, labels, slack) for piece in pieces]).reshape(len(pieces), len(labels))


def _preimages_on(piece: NoiselessPiece, labels: Array, slack: Array | float) -> Array:
    def label(index: Array) -> Array:
        return piece.function(index)[0][None]

    points, inset = np.full(len(labels), np.nan), _INSET * (piece.hi - piece.lo)
    ends = np.array([piece.lo + inset, piece.hi - inset])
    values, slopes, _ = piece.function(ends)
    for end, value, slope in zip(ends, values, slopes, strict=True):
        points[np.abs(labels - value) <= slack + 10 * inset * abs(slope)] = end
    which, places = level_crossings(label, ends, labels)
    points[which] = places
    return points


class PointEvidence:
    """Labels with no noise. `points` has their preimages, in one row for each of the monotone `pieces`.

    `errors` bounds the rounding of each label. It acts as a tiny normal noise, which matters where a piece is all but
    constant, as tanh is far out. `is_possible` tells whether each label has a preimage.
    """

    def __init__(
        self, pieces: Sequence[NoiselessPiece], points: Array, is_even: bool, errors: Array | float = 0.0
    ) -> None:
        # Where a piece has no preimage, its middle stands in, with the weight zero.
        is_absent = np.isnan(points)
        points = np.where(is_absent, [[(piece.lo + piece.hi) / 2] for piece in pieces], points)
        _, slopes, chances = np.stack([piece.function(row) for piece, row in zip(pieces, points, strict=True)], axis=1)
        is_absent |= ~(chances > 0)
        self.is_possible: Array = ~np.all(is_absent, axis=0)
        slopes = np.clip(np.abs(slopes), 1e-100, 1e100)
        log_chances = np.where(is_absent, LOWEST, np.log(chances + is_absent))
        if is_even:  # the pieces cover u > 0 alone
            points, slopes, log_chances = np.vstack([points, -points]), *np.tile([slopes, log_chances], (1, 2, 1))
        self._points, self._slopes, self._log_chances = points, slopes, log_chances
        self._noise = np.broadcast_to(np.square(errors), points.shape[1])

    def posterior(self, which: Array, centres: Array, variance: Array | float) -> Posterior:
        """Return the posterior for the labels with these numbers, each at its own ω and perhaps its own V."""
        return in_blocks(self._posterior, which, centres, variance, 1 + _BLOCK // len(self._points))

    def _posterior(self, which: Array, centres: Array, variance: Array) -> Posterior:
        slopes = self._slopes[:, which]  # near a preimage, the teacher is linear
        each = linear_posterior(slopes * (self._points[:, which] - centres), slopes, self._noise[which], variance)
        return mix(each._replace(log_partition=each.log_partition + self._log_chances[:, which]))

    def hermite(self, variance: float, order: int) -> Array:
        """Return E[He_k(u/√variance) | y] for each label, in one row for each k up to `order`."""
        logs = self._log_chances - np.log(self._slopes) - self._points**2 / (2 * variance)
        weights = np.exp(logs - logs.max(axis=0))
        polynomials = hermevander(self._points / math.sqrt(variance), order)
        return np.einsum("an,ank->kn", weights / weights.sum(axis=0), polynomials)
