"""Roots of monotone functions, for a whole array of equations at once.

There are two methods. `bracketed_newton` needs the derivative, and takes a few steps. `bisect` needs only to know on
which side of the root a point lies, and takes a step for each binary digit. The rest prepare a problem for one of them:

- `rising_zeros`, for functions so costly that an equation must be dropped as soon as it is solved;
- `inverse`, where an end of the bracket may be infinite, and the root must be vouched for;
- `nearest_whole`, for a function of whole numbers.

scipy's `elementwise.find_root` takes over ten times as long on 200 roots, and `predict` starts without scipy.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from symlr.errors import UndecidedError
from symlr.protocols import Array

ROUNDING = 4 * float(np.finfo(float).eps)  # the relative error of a few operations in floats
HALVINGS = 56  # narrow any bracket to the rounding of its ends
_MOST_STEPS = 64  # of Newton's method: a few more than halving alone would need

_MOST_COSTLY_STEPS = 200  # of `rising_zeros`, which raises after them: enough to halve at every third step
_ZERO = 1e-15  # a value of order one that is zero but for rounding
_LAST_NEWTON_STEP = 2e-7  # Newton's method doubles the digits, so a step this short leaves an error near 1e-13
_LAST_HALVING = 1e-12  # a halving leaves an error as long as itself

_MOST_DOUBLINGS = 60  # of the search for a bracket, which thus reaches 1e18
TRUSTED = 1e-12  # the relative error up to which `inverse` vouches for a root
_LARGEST_WHOLE = 2.0**52  # beyond this, floats do not hold every whole number and the sum of two

# From points to the function's values, its slopes, and anything else that the caller wants at the roots.
Differentiable = Callable[[Array], Sequence[Array]]


class NewtonResult(NamedTuple):
    """What `bracketed_newton` found."""

    points: Array  # the roots
    evaluated: Sequence[Array]  # what the function returned one last, short step before them
    is_settled: Array  # False where the steps ran out


def bracketed_newton(
    f: Differentiable,
    target: Array,
    lo: Array,
    hi: Array,
    start: Array,
    atol: Array | float,
    rtol: float = ROUNDING,
    last_newton_step: float = 0.0,
    most_steps: int = _MOST_STEPS,
) -> NewtonResult:
    """Solve f(x) = target for a rising f, between finite ends. A target that f does not reach gives the nearer end.

    Newton's method is used wherever its step stays inside the bracket and is at most half the step before the last.
    Elsewhere the bracket is halved. A root is settled when its step is below ``atol + rtol·|x|``, or when f meets the
    target to within rounding. A step that the bracket did not cut short may settle it sooner, at the length
    `last_newton_step`. A settled point moves no more, so no root depends on the other equations.

    >>> two = np.array([2.0])
    >>> bracketed_newton(lambda x: (x * x, 2 * x), two, 0 * two, two, start=two, atol=0).points
    array([1.41421356])
    """
    x, target_rounding = start, ROUNDING * np.abs(target)
    last_move = move_before = hi - lo
    for _ in range(most_steps):
        evaluated = f(x)
        excess, slope = evaluated[0] - target, evaluated[1]
        unbounded = x - excess / slope
        newton = np.minimum(np.maximum(unbounded, lo), hi)
        move = np.abs(newton - x)
        is_settled = (move <= atol + rtol * np.abs(x)) | (np.abs(excess) <= target_rounding)
        if last_newton_step:
            is_settled |= (newton == unbounded) & (move <= last_newton_step)
        is_settled |= np.isnan(excess)  # no step can help, and the root is nan
        if is_settled.all():
            break
        lo, hi = np.where(excess < 0, x, lo), np.where(excess > 0, x, hi)
        is_safe = (lo < newton) & (newton < hi) & (2 * move <= move_before)
        moved = np.where(is_settled, x, np.where(is_safe, newton, (lo + hi) / 2))
        x, last_move, move_before = moved, np.abs(moved - x), last_move
    return NewtonResult(newton, evaluated, is_settled)


def rising_zeros(f: Callable[[Array, Array], tuple[Array, Array]], lo: Array, hi: Array, start: Array) -> Array:
    """Return the zero of each of several costly rising functions, to about 1e-12.

    ``f(points, which)`` gives the values and the slopes of the functions with the indices `which`: those that are not
    yet solved. The tolerances are absolute, so the points and the values should be logarithms, or of order one.

    >>> goals = np.array([2.0, 3.0])
    >>> rising_zeros(lambda x, which: (x * x - goals[which], 2 * x), 0 * goals, goals, start=goals)
    array([1.41421356, 1.73205081])
    """
    known_at, values, slopes = np.full((3, len(start)), np.nan)

    def where_moved(x: Array) -> tuple[Array, Array]:
        which = np.flatnonzero(x != known_at)
        if which.size:
            value, slope = f(x[which], which)
            known_at[which] = x[which]
            # A value is nan where it has overflowed, which is above the zero.
            values[which] = np.where(np.abs(value) < _ZERO, 0.0, np.where(np.isnan(value), np.inf, value))
            # At a turning point rounding can give the slope either sign. A tiny one leads to a halving.
            slopes[which] = np.fmax(slope, 1e-100)
        return values, slopes

    found = bracketed_newton(
        where_moved,
        np.zeros(len(start)),
        lo,
        hi,
        np.clip(start, lo, hi),
        atol=_LAST_HALVING,
        last_newton_step=_LAST_NEWTON_STEP,
        most_steps=_MOST_COSTLY_STEPS,
    )
    if not found.is_settled.all():
        raise UndecidedError("An equation of the theory could not be solved: the search for its root did not settle.")
    return found.points


def inverse(f: Differentiable, target: Array, lo: Array, hi: Array, trusted: float = TRUSTED) -> Array:
    """Return the point between two ends, which may be infinite, at which a monotone f takes each value.

    The arrays have one shape. The result is nan where there is no such point, or its relative error may pass `trusted`.

    >>> target, far = np.array([1.0, -1.0]), np.full(2, np.inf)
    >>> inverse(lambda x: (x * x, 2 * x), target, -far, np.zeros(2))
    array([-1., nan])
    """
    # The first bracket: the finite ends, and a point near them in place of each infinite one.
    a = np.where(np.isfinite(lo), lo, np.where(np.isfinite(hi), hi - 1, -1.0))
    b = np.where(np.isfinite(hi), hi, a + 2)
    direction = np.sign(f((a + 2 * b) / 3)[0] - f((2 * a + b) / 3)[0])  # read inside, as an end may be singular
    target = direction * target

    def rising(x: Array) -> tuple[Array, Array]:
        value, slope = f(x)
        # A slope that is zero or has overflowed says nothing of the distance to the root.
        return direction * value, np.where(np.isfinite(slope) & (slope != 0), direction * slope, np.nan)

    a, b, is_outside = _widened(lambda x: rising(x)[0], target, a, b, lo, hi)
    target = np.where(is_outside, np.nan, target)
    found = bracketed_newton(rising, target, a, b, (a + b) / 2, atol=0.0, rtol=TRUSTED / 2)
    value, slope = found.evaluated
    # Next to a turning point the rounding of the target alone moves the root by far.
    error = (np.abs(value - target) + np.spacing(np.abs(target))) / np.abs(slope)
    is_exact_zero = (value == 0) & (target == 0)
    return np.where((error <= trusted * np.abs(found.points)) | is_exact_zero, found.points, np.nan)


def _widened(
    f: Callable[[Array], Array], target: Array, a: Array, b: Array, lo: Array | float, hi: Array | float
) -> tuple[Array, Array, Array]:
    """Double each bracket (a, b), within (lo, hi), until a rising f passes the target in it.

    Return the brackets, and whether the target still lies outside.
    """
    for _ in range(_MOST_DOUBLINGS):
        is_below, is_above = f(a) > target, f(b) < target
        lowers, raises = is_below & (a > lo), is_above & (b < hi)
        if not (lowers | raises).any():
            break
        a, b = np.where(lowers, np.maximum(2 * a - b, lo), a), np.where(raises, np.minimum(2 * b - a, hi), b)
    return a, b, is_below | is_above


def bisect(
    is_past: Callable[[Array], Array], before: Array, after: Array, halvings: int = HALVINGS
) -> tuple[Array, Array]:
    """Close in on the point at which a condition starts to hold. Return the points just before it and just after.

    `is_past` is false at each point `before`, and true at each point `after`, which may be the smaller of the two.

    >>> bisect(lambda x: x * x > 2, np.array([1.0]), np.array([2.0]), halvings=4)
    (array([1.375]), array([1.4375]))
    """
    for _ in range(halvings):
        middle = (before + after) / 2
        holds = is_past(middle)
        before, after = np.where(holds, before, middle), np.where(holds, middle, after)
    return before, after


def nearest_whole(f: Callable[[Array], Array], target: Array, first: float, last: float) -> Array:
    """Return the whole number from `first` to `last` at which a strictly monotone f is nearest to each target.

    The ends may be infinite. f is called at whole numbers only, given as a flat array of floats.

    >>> nearest_whole(lambda n: n**3, np.array([-30.0, 990.0]), -np.inf, np.inf)
    array([-3., 10.])
    """
    first, last = max(first, -_LARGEST_WHOLE), min(last, _LARGEST_WHOLE)
    origin = float(np.clip(0, first, last - 1))
    direction = np.sign(np.diff(f(np.array([origin, origin + 1]))))
    target = direction * target

    def rising(n: Array) -> Array:
        return direction * f(n)

    with np.errstate(invalid="ignore"):  # far out, f may overflow to the infinity that a target has too
        start = np.full(target.shape, origin)
        a, b, _ = _widened(rising, target, start, start + 1, first, last)
        # From a width that is a power of two, every middle is whole. f is not read beyond b.
        halvings = int(np.ceil(np.log2(np.max(b - a, initial=1))))
        below, above = bisect(lambda n: (n >= b) | ~(rising(np.minimum(n, b)) < target), a, a + 2.0**halvings, halvings)
        return np.where(np.abs(rising(above) - target) < np.abs(rising(below) - target), above, below)
