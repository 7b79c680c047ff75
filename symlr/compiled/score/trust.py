"""The range of y over which a formula is right in floats, found once by comparing it with mpmath.

A formula can lose its digits with no nan to show for it. exp(−y²/2)/(1 + erf(y/√2)) has twelve of them at y = −4, and
four at y = −7. `Stable` notices that entry by entry, at several times the cost of the formula. Code that must run at
full speed, or that leaves symlr as C, needs to know beforehand. In one variable it can: the formula is tried at
`probes` from the bulk out to the last floats, and trusted as far as the last probe before the first failure.

>>> points = np.array([-7.0, -4.0, 0.0, 4.0, 7.0])
>>> truth = np.exp(-(points**2))
>>> trusted_range(lambda y: 1 + np.exp(-(y**2)) - 1, points, truth, centre=0.0, relative=1e-6, floor=0.0)
(-4.0, 4.0)
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import sympy as sp

from symlr.compiled.formula import Exact, constant
from symlr.compiled.score.table import Axis
from symlr.language.symbols import y
from symlr.precise.context import Real, precision
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.symbolic.maps.linear import linear_parts

EMPTY = np.inf, -np.inf  # the range of a formula that fails even at the centre

# The probes on each side, in the coordinate of the axis. They are close where digits begin to go, and 690 is near the
# logarithm of the greatest float.
_BULK_POSITIONS = 0.21, 0.7, 1.3
_TAIL_POSITIONS = 1.9, 2.5, 3.1, 3.7, 4.3, 5, 6, 7.5, 9, 12, 15, 20, 27, 35, 50, 85, 200, 690
_MOST_ROOTS = 4  # of linear parts of the formula, beside which it is probed too
_NEAR_A_ROOT = 1e-2, 1e-5, 1e-9  # the distances of those probes
_SETTLED = 1e-13  # the relative change between two probes below which a function has reached its limit
# In units of the floor: a probe next to a change of sign with a value below the first is held to the second.
_SMALL_VALUE, _SIZE_AT_A_ZERO = 1e3, 4


class Reference:
    """A function of y in mpmath. In a tail that is too far out even for that, it gives the limit, if one was reached.

    ``exp(exp(y))`` has no digits left beyond y = 1000 or so, though a ratio of such terms settled long before.
    """

    def __init__(self, formula: sp.Expr, axis: Axis, scope: Scope) -> None:
        self._exact, self._axis = Exact(formula, [y], scope), axis
        self._limits: dict[int, tuple[float, float]] = {}

    def __call__(self, points: Iterable[Real]) -> Array:
        """Return the float64 values; nan where there is none."""
        points = list(points)
        values = self._exact(points)
        for i in np.flatnonzero(np.isnan(values)):
            side = 1 if points[i] > self._axis.centre else -1
            if side not in self._limits:
                self._limits[side] = self._limit(side)
            start, limit = self._limits[side]
            if side * (points[i] - start) > 0:
                values[i] = limit
        return values

    def _limit(self, side: int) -> tuple[float, float]:
        """Return the last probe on one side that has a value, and that value. Both are nan unless it has settled."""
        with precision():
            points = [self._axis.point(side * s) for s in _TAIL_POSITIONS]
        values = self._exact(points)
        last = int(np.argmax(np.isnan(values))) - 1
        if last > 0 and np.isclose(values[last], values[last - 1], rtol=_SETTLED, atol=1e-300):
            return float(points[last]), values[last]
        return np.nan, np.nan


def probes(formula: sp.Expr, axis: Axis, bulk: Sequence[float], scope: Scope) -> Array:
    """Return points over the bulk, far into each tail, and around where the formula may be 0/0.

    That may be at y = 0, or at the root of a linear part, as y = 1 is in sin(y − 1)/(y − 1).
    """
    points = list(bulk)
    with precision():
        for s in (*_BULK_POSITIONS, *_TAIL_POSITIONS):
            points += [float(axis.point(-s)), float(axis.point(s))]
    exact_roots = {-b / a for a, b in linear_parts(formula, y) if (b / a).free_symbols <= set(scope.values)}
    roots = {constant(root, scope) for root in list(sp.ordered(exact_roots))[:_MOST_ROOTS]}
    for root in roots | {0.0}:
        if axis.lo < root < axis.hi:
            points += [root, *np.subtract(root, _NEAR_A_ROOT), *np.add(root, _NEAR_A_ROOT)]
    return np.array(points)


def trusted_range(
    formula: Callable[[Array], Array], points: Array, truth: Array, centre: float, relative: float, floor: float
) -> tuple[float, float]:
    """Return the range of the rising `points`, around `centre`, over which `formula` gives `truth`; it may be `EMPTY`.

    The error may be a share `relative` of the true value, or of `floor` where the value is smaller.
    """
    with np.errstate(all="ignore"):
        values = formula(points)
        sizes = np.abs(truth)
        # Between two points of opposite sign lies a zero, where the same error must meet the floor instead.
        changes_sign = np.sign(truth[1:]) * np.sign(truth[:-1]) < 0
        is_near_zero = (np.r_[changes_sign, False] | np.r_[False, changes_sign]) & (sizes < _SMALL_VALUE * floor)
        sizes = np.where(is_near_zero, np.minimum(sizes, _SIZE_AT_A_ZERO * floor), sizes)
        is_close = np.abs(values - truth) <= relative * np.maximum(sizes, floor)
    failures = np.flatnonzero(~np.where(np.isinf(truth), values == truth, is_close))
    middle = int(np.argmin(np.abs(points - centre)))
    if middle in failures:
        return EMPTY
    first = max(failures[failures < middle], default=-1) + 1
    last = min(failures[failures > middle], default=len(points)) - 1
    return float(points[first]), float(points[last])
