"""The root of a monotone function, on any scale: Newton's method inside a bracket.

This gives the preimages that no formula gives, such as the z with z + tanh(z) = y:

>>> z, slope = solve_monotone(lambda z: (z + mp.tanh(z), 1 + mp.sech(z) ** 2), mp.one, -mp.inf, mp.inf, rising=True)
>>> mp.nstr(z, 12)
'0.521298457'

A quadrature also asks for y = 1e-300, and for roots at 1e100. So the bracket may be infinite, it is halved in the
exponent, and Newton's step has variants for a function that is like an exponential or like a power.
"""

from collections.abc import Callable, Sequence

from symlr.precise.arithmetic import Arithmetic, Number
from symlr.precise.context import Real, between, magnitude, mp

_ROUNDING = 16  # a step or a residual within this many roundings is none
_PROGRESS = 3  # a Newton step must be this many times shorter than the last, or bisection takes over
_LARGEST_EXPONENT = 10**7  # in bits; a root further than this from 1 is taken to be at the end of the interval
_BISECTIONS_TO_DOUBT = 3  # that all go towards one end, after which the function is read there
_MAX_PLAIN_STEPS = 80  # of Newton's method alone. Beside a turning point each gains just one bit.
_SHRINKING = 0.7  # the ratio of successive steps above which Newton's method alone is not getting anywhere


def by_newton(
    f: Callable[[Real], Sequence[Number]], start: Real, lo: Real, hi: Real, bits: int, arithmetic: Arithmetic
) -> Real:
    """Take Newton's steps between `lo` and `hi` while they shrink, and return the last point.

    `f` gives the target less the value, and the slope. The result is only a guess for `solve_monotone`, which needs one
    evaluation to confirm it if it is good to `bits`.
    """
    point, last_step = start, None
    for count in range(_MAX_PLAIN_STEPS):
        residual, slope = f(point)
        step = residual / slope
        if last_step is not None and count > 2 and not abs(step) < _SHRINKING * abs(last_step):
            break
        moved = arithmetic.revert(arithmetic.convert(point) + step)
        if not lo < moved < hi:
            break
        point, size = moved, arithmetic.magnitude(step)
        # Where the digits double, the next step is this one times the square of the ratio of the last two.
        next_size = size if last_step is None else 3 * size - 2 * arithmetic.magnitude(last_step)
        if not step or next_size < magnitude(point) - bits - _ROUNDING:
            break
        last_step = step
    return point


def solve_monotone(
    f: Callable[[Real], Sequence[Real]], target: Real, lo: Real, hi: Real, rising: bool, guess: Real | None = None
) -> tuple[Real, Real]:
    """Return the point of ``[lo, hi]`` where the function takes `target`, and the slope there.

    `f` gives the value and the slope. If the function never gets there, the nearer end is returned. Both results are
    nan if it cannot be evaluated.
    """
    a, b = lo, hi  # the bracket
    direction = 1 if rising else -1
    point = guess if guess is not None and lo < guess < hi else between(lo, hi)
    last_step, bisections = mp.inf, 0
    factor = mp.mpf(2)  # by which to move towards zero or infinity, while that is an end of the bracket
    for _ in range(400 + 4 * mp.prec):  # enough for bisection alone, of the exponent and then of every bit
        value, slope = f(point)
        if mp.isnan(value):  # perhaps 0/0 at this one point, as bisection is apt to hit a round number
            gap = mp.sqrt(mp.eps) * (abs(point) or 1)
            (before, _), (value, slope) = f(point - gap), f(point + gap)
            if mp.isnan(before + value):
                return mp.nan, mp.nan
            if (before - target) * (value - target) <= 0:
                return point, slope
        if value == target or abs(value - target) <= 2 * mp.eps * abs(target) < mp.inf:
            return point, slope

        if direction * (value - target) < 0:
            a = point
        else:
            b = point

        step = _newton_step(value, slope, target)
        rounding = _ROUNDING * mp.eps * abs(point)
        if abs(step) <= rounding and abs(target - value) <= rounding * abs(slope):
            return point, slope

        nearer = _along_power(point, value, slope, target) if 0 in (a, b) else mp.nan
        if a < nearer < b:
            point, last_step = nearer, mp.inf
        elif a < point + step < b and abs(step) < last_step / _PROGRESS:
            point, last_step = point + step, abs(step)
        else:
            end = hi if point == a else lo
            bisections += 1
            if bisections == _BISECTIONS_TO_DOUBT and end in (a, b) and mp.isfinite(end):
                # Where a parameter has done away with the root, bisection would creep to the end bit by bit.
                at_end, slope_at_end = f(end)
                if min(value, target) <= at_end <= max(value, target):
                    return end, slope_at_end
            middle = _middle(a, b, factor)
            if not a < middle < b or mp.mag(factor) > _LARGEST_EXPONENT:
                return point, slope
            if not (a and b and mp.isfinite(b - a)):
                factor **= 2
            point, last_step = middle, abs(middle - point) * _PROGRESS
    return mp.nan, mp.nan


def _newton_step(value: Real, slope: Real, target: Real) -> Real:
    """Return Newton's step, or infinity if there is none.

    Where the value is many times too large or small, it is the step for log f, which is straight in a light tail.
    """
    if not slope or not mp.isfinite(slope) or not mp.isfinite(value):
        return mp.inf
    if target and value / target > 0 and abs(mp.mag(value / target) - 1) > 2:
        return mp.log(target / value) * value / slope
    return (target - value) / slope


def _along_power(point: Real, value: Real, slope: Real, target: Real) -> Real:
    """Return the root if f were c·x**p, where that is plausible and the target is far nearer to zero; else nan.

    Newton's method would take 500 steps to solve x² = 1e-300. The power is p = x f′/f.
    """
    if not value * point * slope:
        return mp.nan
    shrinkage, inverse_power = target / value, value / (point * slope)
    if 0 < shrinkage < 0.125 and 0.1 < inverse_power < 10:
        return point * shrinkage**inverse_power
    return mp.nan


def _middle(a: Real, b: Real, factor: Real) -> Real:
    """Bisect: at zero first, then in the exponent while the ends differ much in size, and then as usual."""
    if not a < b:  # the interval has closed up, as one between two roots can at some value of a parameter
        return a
    if a < 0 < b:
        return mp.zero
    if b <= 0:
        return -_middle(-b, -a, factor)
    if mp.isinf(b):
        return max(a, 1) * factor
    if not a:
        return b / factor
    if b > 4 * a:
        return mp.sqrt(a * b)
    return (a + b) / 2
