"""Solutions of x = update(x) in several dimensions, such as the order parameters of an ensemble's replica equations.

Plain iteration crawls next to an interpolation peak, where the map barely contracts. So there are two faster methods:

- `newton`, for a few unknowns, where a Jacobian by differences is cheap;
- `anderson`, for many unknowns, or for a map whose averages are sampled, which has no smooth Jacobian.

Both need a start that is near. `by_stages` supplies one by continuation from a large penalty. Each returns None if it
fails, and the caller tries another start or refuses. Steps and tolerances are absolute, so x should hold logarithms.

>>> anderson(np.cos, np.zeros(1)).round(8)
array([0.73908513])
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symlr.protocols import Array, ArrayFunction

TOLERANCE = 1e-10  # of a fixed point, in coordinates that are mostly logarithms, so that it is relative
FARTHEST = 150  # a trial point with a larger coordinate has run away: products of its exponentials would overflow
_LONGEST_STEP = 2.0  # a longer one leaves the region in which the map is nearly linear

_NEWTON_STEPS = 30  # a start that needs more is better replaced by a nearer stage
_DIFFERENCE = 1e-6  # the step of a finite difference: about the root of the quadrature's error
_LAST_STEP = 3e-8  # of Newton's method, which leaves an error far below its own length
_GOOD_STEP = 0.3  # a step that cuts the residual to this share shows that the Jacobian still serves
_NOISE_STEP = 1e-5  # a step this short that does not help has reached the noise of the quadrature

_ANDERSON_STEPS, _ANDERSON_DEPTH = 120, 8  # teams need up to about 40 steps; older iterates than 8 are stale
_DAMPING, _LEAST_DAMPING = 0.7, 0.05  # the weight of the new iterate, which is halved at each restart
_BLOW_UP = 20  # a residual this many times the best so far restarts the mixing from the best point
_PROGRESS = 0.9  # a step that leaves more than this share of the best residual has stalled
_STALLED_SAMPLED, _STALLED_EXACT = 4, 8  # such steps in a row, after which a residual at the noise is accepted
_GIVE_UP = 25  # such steps in a row, with a residual above the noise
_SOLVED = 1e-14  # a residual that is zero but for rounding
_COLLINEAR = 1e-9  # a singular value below which past residuals repeat each other
_ROUNDING_FLOOR = 1e-7  # a residual that stalls below this is put down to rounding

_STRIDE = math.log(100)  # the longest step between stages, in the logarithm of the penalty
_SHORTEST_STRIDE = 0.01  # if a step of 1% fails, the solution has ended
_MOST_STAGES = 60  # full strides cross twenty decades in ten, which leaves room for failures
_FIRST_PENALTIES = 100.0 ** np.arange(5)  # tried in turn for the first stage, times the penalty if that is above 1
_SMALLEST = 1e-10  # the last stage before a penalty of zero
_NO_TREND = 0.03  # a solution that moves less, for a factor e in the penalty, is as good as at a penalty of zero


class FixedPoint(NamedTuple):
    """A solution of x = update(x), and the Jacobian of update(x) − x there."""

    point: Array
    jacobian: Array


def newton(
    update: ArrayFunction, axes: ArrayFunction, point: Array, jacobian: Array | None = None
) -> FixedPoint | None:
    """Return a fixed point by Newton's method, or None.

    While steps do well, Broyden's update stands in for differences, which are taken along the rows of ``axes(x)``.
    `jacobian` may come from a problem nearby; it is trusted only once it has made a step here.
    """
    residual, is_borrowed = update(point) - point, jacobian is not None
    for _ in range(_NEWTON_STEPS):
        is_fresh = jacobian is None
        if jacobian is None:
            shifts = _DIFFERENCE * axes(point)
            changes = np.transpose([update(x) - x - residual for x in point + shifts])
            jacobian = changes @ np.linalg.inv(shifts.T)
        if not np.isfinite(jacobian).all() or not np.isfinite(residual).all() or np.linalg.det(jacobian) == 0:
            return None
        step = -np.linalg.solve(jacobian, residual)
        length = np.abs(step).max()
        if length < _LAST_STEP and (is_fresh or not is_borrowed):
            return FixedPoint(point + step, jacobian)

        step = _capped(step)
        new_residual = update(point + step) - (point + step)
        size, new_size = np.abs(residual).max(), np.abs(new_residual).max()
        if new_size < _GOOD_STEP * size:  # Broyden: the least change of the Jacobian that explains this step
            jacobian = jacobian + np.outer(new_residual - residual - jacobian @ step, step / (step @ step))
        elif is_fresh and length < _NOISE_STEP:  # a finer quadrature will judge it
            return FixedPoint(point, jacobian)
        else:
            jacobian = None
            if not is_fresh and not new_size < size:
                continue  # take the step again, with a fresh Jacobian
        point, residual, is_borrowed = point + step, new_residual, False
    return None


def _capped(step: Array) -> Array:
    length = np.abs(step).max()
    if length > _LONGEST_STEP:
        return step * (_LONGEST_STEP / length)
    return step


def anderson(update: ArrayFunction, point: Array, noise: Callable[[], float] = lambda: 0.0) -> Array | None:
    """Return a fixed point by Anderson mixing, which needs one evaluation a step, or None.

    A map that is built on samples moves in small jumps. `noise` gives their size, below which no residual need go.
    """
    points: list[Array] = []  # the latest iterates
    residuals: list[Array] = []
    best_point, best_size = point, math.inf
    stalled, damping = 0, _DAMPING
    for _ in range(_ANDERSON_STEPS):
        residual = update(point) - point
        size = float(np.abs(residual).max())
        stalled += 1
        if size < _PROGRESS * best_size:
            stalled = 0
        if size < best_size:
            best_point, best_size = point, size

        if stalled >= _STALLED_SAMPLED and best_size < noise():
            return best_point
        if stalled >= _STALLED_EXACT and best_size < _ROUNDING_FLOOR:
            return best_point
        if not math.isfinite(best_size) or stalled > _GIVE_UP:
            return None
        if not size < _BLOW_UP * max(best_size, noise()):  # also if the size is nan
            point, points, residuals = best_point, [], []
            damping = max(damping / 2, _LEAST_DAMPING)
            continue

        depth = min(point.size, _ANDERSON_DEPTH)
        points, residuals = [*points[-depth:], point], [*residuals[-depth:], residual]
        step = _mixed_step(points, residuals, damping, noise())
        # Near a peak the map barely contracts, so a small residual is not enough: the step must be small too.
        is_close = max(size, np.abs(step).max()) < max(TOLERANCE, noise() / 4)
        if size < _SOLVED or (is_close and len(points) > 2):
            return point
        point = point + _capped(step)
    return None


def _mixed_step(points: list[Array], residuals: list[Array], damping: float, noise: float) -> Array:
    """Return the damped step from the affine combination of the points whose residual is least.

    With the differences ΔX of the points and ΔR of the residuals, that is  β r − (ΔX + β ΔR) γ,  where β is the
    damping, r the last residual, and γ minimises |r − ΔR γ|.
    """
    step = damping * residuals[-1]
    if len(points) == 1:
        return step
    moves, changes = np.diff(points, axis=0).T, np.diff(residuals, axis=0).T
    lengths = np.linalg.norm(changes, axis=0) + 1e-300  # the latest changes are far the smallest, so all are rescaled
    gamma = np.linalg.lstsq(changes / lengths, residuals[-1], rcond=max(_COLLINEAR, noise))[0] / lengths
    return step - (moves + damping * changes) @ gamma


def by_stages(
    solve: Callable[[float, Array], Array | None], start: Callable[[float], Array], penalty: float
) -> Array | None:
    """Begin where a large penalty makes the problem easy, and lower it to `penalty`, which may be zero.

    ``solve(penalty, guess)`` returns a fixed point or None, and ``start(penalty)`` is a guess for a large penalty.
    Each stage starts from the line through the last two. The stride shrinks after a failure, and then grows back.
    """
    for current in (max(penalty, 1.0) * _FIRST_PENALTIES).tolist():
        found = solve(current, start(current))
        if found is not None:
            break
    else:
        return None
    last = penalty or _SMALLEST  # strides in the logarithm never reach zero
    stride, trend = _STRIDE, np.zeros(found.size)  # the trend is −d point/d log penalty
    for _ in range(_MOST_STAGES):
        if current == last or stride < _SHORTEST_STRIDE:
            break
        target = current * math.exp(-stride)
        if target < (1 + _SHORTEST_STRIDE) * last:
            target = last
        distance = math.log(current / target)
        new = solve(target, found + trend * distance)
        if new is None:
            stride = distance / 3
            continue
        trend, stride = (new - found) / distance, min(1.5 * stride, _STRIDE)
        found, current = new, target
        if not penalty and np.abs(trend).max() < _NO_TREND:
            last = current
    if current != last:
        return None
    return found if penalty else solve(0.0, found)
