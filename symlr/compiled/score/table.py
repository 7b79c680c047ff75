"""A table of a function of y that floats cannot compute, made once from values in mpmath.

The score of Y = u + sin(u)/2, with u = Z + w, holds the root u(y) of that equation. mpmath takes about a millisecond
to find one, and a matrix has millions of entries. So the score is computed at a few hundred points, and interpolated
to about ten digits by the polynomials of `numerics/chebyshev.py`. Only the parts on which data fall are built.

Polynomials fit badly near an end of the interval, where a score often behaves as a root or a logarithm of the
distance. So they are fitted in a coordinate s that moves the ends to infinity, and in which such a function is smooth.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from symlr.numerics.chebyshev import ChebyshevFitter
from symlr.numerics.cubics import CubicTable
from symlr.precise.context import Real, mp, precision
from symlr.protocols import Array

DEGREE = 20  # of each polynomial: enough for ten digits across a unit or two of s
_TOLERANCE = 5e-11  # relative to the value, or to the floor where the value is smaller
_FEW = 32  # points that are cheaper to evaluate exactly than to build a table for
_LARGEST = 1e308  # keeps the coordinate finite where a division overflows


@dataclass(frozen=True)
class Axis:
    """The coordinate s, which maps the interval from `lo` to `hi` onto the whole line.

    | interval | s |
    |---|---|
    | the whole line | asinh((y − centre)/width) |
    | a half-line | ± log of the distance to its end, less the same at the centre |
    | bounded | log((y − lo)/(hi − y)) |

    >>> Axis(0.0, np.inf, centre=2.0, width=1.0).position(np.array([2.0, 2 * np.e]))
    array([0., 1.])
    """

    lo: float
    hi: float
    centre: float  # a typical value of y
    width: float  # a typical distance from it

    def position(self, y: Array) -> Array:
        """Return s at float64 points strictly inside."""
        if np.isinf(self.lo) and np.isinf(self.hi):
            return np.arcsinh(np.clip((y - self.centre) / self.width, -_LARGEST, _LARGEST))
        if np.isinf(self.hi):
            return np.log(y - self.lo) - np.log(self.centre - self.lo)
        if np.isinf(self.lo):
            return np.log(self.hi - self.centre) - np.log(self.hi - y)
        return np.log(y - self.lo) - np.log(self.hi - y)

    def point(self, position: float) -> Real:
        """Return y at one s. It is an mpmath number, added exactly, so it can lie nearer to an end than any float."""
        s = mp.mpf(position)
        if np.isinf(self.lo) and np.isinf(self.hi):
            return mp.fadd(self.centre, self.width * mp.sinh(s), exact=True)
        if np.isinf(self.hi):
            return mp.fadd(self.lo, (self.centre - self.lo) * mp.exp(s), exact=True)
        if np.isinf(self.lo):
            return mp.fsub(self.hi, (self.hi - self.centre) * mp.exp(-s), exact=True)
        to_nearer_end = mp.fsub(self.hi, self.lo, exact=True) / (1 + mp.exp(abs(s)))
        if s < 0:
            return mp.fadd(self.lo, to_nearer_end, exact=True)
        return mp.fsub(self.hi, to_nearer_end, exact=True)


class Interpolant:
    """The function `exact` on an axis. Where it is smaller than `floor`, as near a zero, the error is absolute."""

    def __init__(self, exact: Callable[[Iterable[Real]], Array], axis: Axis, floor: float) -> None:
        self._exact, self._axis, self._floor = exact, axis, floor
        self._fitter = ChebyshevFitter(self.exactly_at, DEGREE, self._allowed_error)
        self._cubics = CubicTable(self._fitter, levels_off=(bool(np.isfinite(axis.lo)), bool(np.isfinite(axis.hi))))

    def __call__(self, y: Array) -> Array:
        """Return the values at a flat array of float64 points strictly inside the interval."""
        if y.size <= _FEW:
            return self._exact(y.tolist())
        with np.errstate(all="ignore"):
            values = self._cubics(self._axis.position(y))
        unresolved = np.flatnonzero(np.isnan(values))  # stray points, as beside a singularity
        if unresolved.size:  # mpmath makes the threads take turns, even for no points
            values[unresolved] = self._exact(y[unresolved].tolist())
        return values

    def panel(self, lo: float, hi: float) -> Array | None:
        """Return the Chebyshev coefficients on an interval of s, or None if they do not die out."""
        return self._fitter.fit(lo, hi)

    def exactly_at(self, positions: Iterable[float]) -> Array:
        """Return the function itself at some values of s."""
        with precision():
            return self._exact([self._axis.point(position) for position in positions])

    def _allowed_error(self, values: Array) -> Array:
        return _TOLERANCE * np.maximum(np.abs(values).min(axis=-1), self._floor)
