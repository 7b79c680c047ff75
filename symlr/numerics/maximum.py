"""The greatest value of a function in a box, such as the Fisher information over the ranges of a channel's parameters.

The function may have several peaks, on any scale, and no derivatives. So the whole box is scanned, Nelder and Mead's
simplex climbs from the best peaks of the scan, and the winner is checked to be a peak and not a pole.

>>> box = Box(np.array([0.1]), np.array([1000.0]))
>>> maximum(lambda points: 3 * np.log(points[:, 0]) - points[:, 0], box, box.scan(20)).round(4)
array([3.])
"""

from collections.abc import Callable

import numpy as np

from symlr.protocols import Array

# From points, one in each row, to values. Minus infinity marks a point that is not allowed.
Objective = Callable[[Array], Array]

_CLIMBS = 4  # peaks of the scan that are climbed; the scan may rank two similar ones wrongly
_NEIGHBOURS = 4  # for each dimension, that a peak of the scan must match: about two on each side
_DECADES = 100  # the ratio of its ends from which a range is searched in the logarithm
_MANY_DECADES = 1e8  # that ratio from which even the logarithm leaves few points to a decade
_FAR = 1e6  # what still rises this far out is taken to rise for ever
_NEARBY = 1e-6  # the share of a range within which a peak is taken to be flat, unless it is seen not to be
_FLAT = 1e-4  # a difference in the objective; even a logarithmic pole shows more between neighbours
_ZOOMS, _FINEST = 60, 1e-8  # halvings of the distance to a peak, and the least distance relative to its place
_BEYOND_FLOATS = 700  # the size of a logarithm from which its number overflows or underflows
_SETTLED = {"xatol": 1e-8, "fatol": 1e-11}  # of Nelder and Mead's simplex; a smooth peak is flat within 1e-8
_MOST_CALLS = 600  # of one climb, for each dimension


class UnboundedError(ArithmeticError):
    """The function rises towards a point for as far as that can be resolved."""

    def __init__(self, place: Array) -> None:
        self.place = place


class Box:
    """A finite range for each coordinate. An angle a stands for the point at the share sin² a of its range.

    So no angle leaves the box, and a greatest value on its edge is a smooth peak in the angle. The share is of x, or
    of log x in a positive range of some decades. In the `stretched` coordinates it is of asinh(log x), or of
    asinh(asinh x) unless the range is positive: these reach the largest floats, and keep most points near |x| = 1.
    """

    def __init__(self, lo: Array, hi: Array, stretched: Array | bool = False) -> None:
        self.lo, self.hi, self._stretched = lo, hi, np.asarray(stretched)
        self._is_logarithmic = (lo > 0) & (stretched | (hi / _DECADES >= lo))

    def _coordinate(self, x: Array) -> Array:
        """Return the function of x that the shares divide evenly."""
        with np.errstate(all="ignore"):
            inner = np.select([self._is_logarithmic, self._stretched], [np.log(x), np.arcsinh(x)], x)
        return np.where(self._stretched, np.arcsinh(inner), inner)

    def at(self, shares: Array) -> Array:
        """Return the point for each row of shares."""
        outer = self._coordinate(self.lo) * (1 - shares) + self._coordinate(self.hi) * shares
        with np.errstate(all="ignore"):
            inner = np.where(self._stretched, np.sinh(outer), outer)
            x = np.select([self._is_logarithmic, self._stretched], [np.exp(inner), np.sinh(inner)], inner)
        return x.clip(self.lo, self.hi)

    def point(self, angles: Array) -> Array:
        """Return the point for each row of angles."""
        return self.at(np.sin(angles) ** 2)

    def scan(self, density: int) -> Array:
        """Return angles that cover the box evenly, `density` of them for each dimension."""
        return np.pi / 2 * _kronecker(density * len(self.lo), len(self.lo))


def boxes(lo: Array, hi: Array) -> list[Box]:
    """Return the boxes to search. A range that is very wide is searched twice, since its peak may be of any size.

    An infinite end is brought in to `_FAR` times the size of the other.
    """
    with np.errstate(over="ignore"):
        sizes = np.maximum(np.where(np.isinf([lo, hi]), 0, np.abs([lo, hi])).max(axis=0), 1)
        far = np.minimum(_FAR * sizes, np.finfo(float).max)
    is_infinite = np.isinf(lo) | np.isinf(hi)
    lo, hi = np.maximum(lo, -far), np.minimum(hi, far)
    is_wide = np.where(lo > 0, hi / _MANY_DECADES >= lo, np.maximum(-lo, hi) > _DECADES)
    found = [Box(lo, hi, is_infinite)]
    if (is_wide & ~is_infinite).any():
        found.append(Box(lo, hi, is_wide | is_infinite))
    return found


def maximum(objective: Objective, box: Box, angles: Array) -> Array | None:
    """Return the best point that is found from a scan at `angles`, or None if that meets no allowed point.

    The objective is a logarithm, so that its differences are relative ones. Raise `UnboundedError` at a pole.
    """
    from scipy.optimize import minimize

    dimension = len(box.lo)
    spacing = np.pi / 2 / len(angles) ** (1 / dimension)  # between neighbours in the scan

    def cost(at: Array) -> float:
        return -float(objective(box.point(at[None]))[0])

    def climb(start: Array) -> tuple[float, Array]:
        simplex = np.vstack([start, start + spacing / 2 * np.eye(dimension)])
        options = _SETTLED | {"initial_simplex": simplex, "maxfev": _MOST_CALLS * dimension}
        found = minimize(cost, start, method="Nelder-Mead", options=options)
        return found.fun, found.x

    climbs = [climb(start) for start in _peaks(angles, objective(box.point(angles)))[:_CLIMBS]]
    if not climbs:
        return None
    _, best = min(climbs, key=lambda found: found[0])
    if dimension > 1:  # a simplex can flatten and stall; a new one goes on
        _, best = climb(best)
    point, shares = box.point(best), np.sin(best) ** 2
    radii = box.at(np.minimum(shares + _NEARBY, 1)) - box.at(np.maximum(shares - _NEARBY, 0))
    for axis, radius in enumerate(radii):
        point = _checked_peak(objective, box, point, axis, radius)
    return point


def _checked_peak(objective: Objective, box: Box, point: Array, axis: int, radius: float) -> Array:
    """Close in on a peak along one axis, until a neighbour is as high as the best point. At a pole none ever is."""
    for _ in range(_ZOOMS):
        line = np.unique((point[axis] + radius * np.linspace(-1, 1, 5)).clip(box.lo[axis], box.hi[axis]))
        points = np.tile(point, (len(line), 1))
        points[:, axis] = line
        values = objective(points)
        heights = np.sort(values[values > -np.inf])
        if len(heights) < 2 or heights[-1] - heights[-2] < _FLAT:
            return point
        point, radius = points[values.argmax()], radius / 2
        if radius < _FINEST * abs(point[axis]):
            break
    # Far out in an exponential's tail, or where it meets the end of the range, a mere slope is as steep as a pole.
    is_at_end = point[axis] in (box.lo[axis], box.hi[axis])
    if heights[-1] < -_BEYOND_FLOATS or (heights[-1] > _BEYOND_FLOATS and is_at_end):
        return point
    raise UnboundedError(point)


def _kronecker(count: int, dimension: int) -> Array:
    """Return the Kronecker sequence n α mod 1. Unlike a grid it has no ties, which an assumption a < b would waste."""
    ratio = np.abs(np.roots([1, *[0] * (dimension - 1), -1, -1])).max()  # the golden one, in one dimension
    return (0.5 + np.arange(count)[:, None] * ratio ** -np.arange(1.0, dimension + 1)) % 1


def _peaks(points: Array, values: Array) -> Array:
    """Return the allowed points that none of their nearest neighbours exceeds, from the highest down."""
    squares = (points**2).sum(axis=1)
    distances = squares - 2 * points @ points.T  # squared, and less a constant in each row
    nearest = np.argsort(distances, axis=1)[:, : 1 + _NEIGHBOURS * points.shape[1]]
    peaks = np.flatnonzero(np.isfinite(values) & (values >= values[nearest].max(axis=1)))
    return points[peaks[np.argsort(-values[peaks], kind="stable")]]
