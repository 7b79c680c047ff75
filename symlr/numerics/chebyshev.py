"""Piecewise Chebyshev interpolation of a costly function, with its error checked.

On a piece from lo to hi the function is replaced by the polynomial

    Σ_k c_k T_k(t),    t = (2x − lo − hi)/(hi − lo),

that agrees with it at some nodes. For a smooth function the c_k fall geometrically, so the last few measure the error.
`PiecewiseChebyshev` holds such polynomials and evaluates them. `ChebyshevFitter` chooses the pieces: it halves each
until its coefficients have died out. For |x| on (−1, 3) that takes two halvings, which put an edge at the kink:

>>> fitter = ChebyshevFitter(np.abs, degree=8, allowed_error=lambda values: 1e-12)
>>> interpolant = fitter.cover(-1.0, 3.0, halvings=5)
>>> interpolant.edges
array([-1.,  0.,  1.,  3.])
>>> interpolant(np.array([-0.25, 2.0]))
array([0.25, 2.  ])
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from symlr.numerics.quadrature import unit_rule
from symlr.protocols import Array

_LAST_COEFFICIENTS = 3  # that measure the error: every other one is zero for an even or an odd function
_LARGEST = 1e300  # a greater value could overflow in the sum of the series


class PiecewiseChebyshev(NamedTuple):
    """A polynomial between each two edges. It may stand for several functions, which are then the rows of its value."""

    edges: Array  # rising
    coefficients: Array  # c_k along the first axis, the pieces along the last, and any rows between them

    @classmethod
    def through_gauss_nodes(cls, edges: Array, values: Array) -> "PiecewiseChebyshev":
        """Interpolate rows of values that a quadrature has already computed, at Gauss's nodes on each piece in turn."""
        by_piece = values.reshape(len(values), edges.size - 1, -1)
        transform = _gauss_to_chebyshev(by_piece.shape[-1])
        return cls(edges, np.einsum("kn,rpn->krp", transform, by_piece, order="C"))

    def __call__(self, points: Array) -> Array:
        """Return the values at a flat array of points, by Clenshaw's recurrence b_k = c_k + 2t b_(k+1) − b_(k+2)."""
        piece = np.zeros(1, np.intp)  # a single piece is broadcast, which saves copying its coefficients to each point
        if self.edges.size > 2:
            piece = np.searchsorted(self.edges[1:-1], points)
        twice_t = 4 * (points - self.edges[piece]) / np.diff(self.edges)[piece] - 2
        b1, b2 = 0.0, 0.0
        for c in self.coefficients[:0:-1]:
            b1, b2 = c.take(piece, axis=-1) + twice_t * b1 - b2, b1
        return self.coefficients[0].take(piece, axis=-1) + twice_t / 2 * b1 - b2


@cache
def _gauss_to_chebyshev(order: int) -> Array:
    """Return the matrix that takes values at Gauss's nodes to Chebyshev coefficients."""
    nodes, _ = unit_rule(order)
    return np.linalg.inv(chebyshev.chebvander(2 * nodes - 1, order - 1))


class ChebyshevFitter:
    """Fits polynomials of one `degree` to a function, on the pieces that are asked for, and remembers each fit.

    `function` takes a flat array of points, which never holds an end of a piece. It returns their values, or a row of
    values for each of several functions: `shape` is then (rows,). `allowed_error` takes rows of values at nearby
    points, and returns the error that each row may have, as ``1e-6 * abs(values).max(axis=-1)`` does.
    """

    def __init__(
        self,
        function: Callable[[Array], Array],
        degree: int,
        allowed_error: Callable[[Array], Array | float],
        shape: tuple[int, ...] = (),
    ) -> None:
        self.degree, self.allowed_error = degree, allowed_error
        self._function, self._shape = function, shape
        self._fits: dict[tuple[float, float], Array | None] = {}

    def fit(self, lo: float, hi: float) -> Array | None:
        """Return the coefficients on one piece, from c_0 up, or None if they do not die out."""
        if (lo, hi) not in self._fits:
            self._fits[lo, hi] = self._new_fit(lo, hi)
        return self._fits[lo, hi]

    def _new_fit(self, lo: float, hi: float) -> Array | None:
        nodes = chebyshev.chebpts1(self.degree + 1)
        values = self._function((lo + hi) / 2 + (hi - lo) / 2 * nodes)
        if not np.all(np.abs(values) < _LARGEST):
            return None
        coefficients = chebyshev.chebfit(nodes, values.T, self.degree)
        error = np.abs(coefficients[-_LAST_COEFFICIENTS:]).max(axis=0)
        if np.any(error > self.allowed_error(values)):
            return None
        return coefficients

    def cover(
        self, lo: float, hi: float, halvings: int, points: Array | None = None, fewest: int = 1
    ) -> PiecewiseChebyshev:
        """Return an interpolant from `lo` to `hi`. It is nan on a piece that has no fit after so many `halvings`.

        If the `points` at which it will be read are given, no new fit is made on a piece with under `fewest` of them,
        and the interpolant is nan there too. A fit costs degree + 1 values, so a few points are cheaper one by one.
        """
        starts, coefficients = [], []
        for start, fit in self._pieces(lo, hi, halvings, points, fewest):
            if fit is None:
                fit = np.full((self.degree + 1, *self._shape), np.nan)
            starts.append(start)
            coefficients.append(fit)
        return PiecewiseChebyshev(np.array([*starts, hi]), np.stack(coefficients, axis=-1))

    def _pieces(
        self, lo: float, hi: float, halvings: int, points: Array | None, fewest: int
    ) -> Iterator[tuple[float, Array | None]]:
        """Yield the lower end of each piece in order, with its fit."""
        if points is not None and points.size < fewest and (lo, hi) not in self._fits:
            yield lo, None
            return
        fit = self.fit(lo, hi)
        if fit is not None or halvings == 0:
            yield lo, fit
            return
        middle = (lo + hi) / 2
        left = right = None
        if points is not None:
            left, right = points[points <= middle], points[points > middle]
        yield from self._pieces(lo, middle, halvings - 1, left, fewest)
        yield from self._pieces(middle, hi, halvings - 1, right, fewest)
