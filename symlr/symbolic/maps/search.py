"""Find the zeros of a smooth function as numbers, at the probe's values of the parameters.

The function is sampled on a grid that resolves each scale that its formula shows, and each change of sign is narrowed
to a root. This is a search and no proof: a zero is missed if the function crosses and returns between two points of the
grid with no sign of it in the slope. `zeros` turns the numbers into exact expressions.

>>> u = sp.Symbol("u", real=True)
>>> [round(float(zero.point), 4) for zero in located_zeros(sp.exp(u) - u - 2, u, -sp.oo, sp.oo, Probe(), True)]
[-1.8414, 1.1462]
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sympy as sp
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from symlr.errors import UndecidedError
from symlr.language.symbols import parameters_of
from symlr.precise.context import Real, between, mp
from symlr.precise.quadrature import Peak
from symlr.precise.roots import solve_monotone
from symlr.stable.expansion import differentiate
from symlr.symbolic.maps.linear import degree_bound, linear_parts
from symlr.symbolic.probe import Probe

MAX_ZEROS = 64  # each zero ends a piece, with formulas and checks of its own
_DISTINCT = 3  # the ratio of widths from which two peaks in one place are both kept
# Distances from a centre, in widths: even through the bulk, then growing. The first avoids the centre itself.
_OFFSETS = [0.0131, *(0.3 * j for j in range(1, 11)), *(3 * 1.5**j for j in range(1, 8)), 200, 1e3, 1e4, 1e6]
_FAR_POINTS = (1e15, 1e60, 1e300)  # a moderate parameter sends the zero of u**a - 2 or log(u) - a this far
_DECADES_FROM_AN_END = (1, 2, 4, 8, 14)  # a function that is singular at an end may have a zero very close to it
_EVEN_POINTS = 24  # over the whole interval, for a function that shows no scale
_MAX_DEGREE = 40  # up to which numpy's roots of a polynomial are close enough to be worth a point on each side
_PERIODS = 16  # searched on each side of the middle, for a function that oscillates
_POINTS_PER_RADIAN = 1.3  # eight to a period
_TOUCHING = 1e-36  # an extremum this small, relative to the values around it, is a double zero


class EndlessError(UndecidedError):
    """A function has infinitely many pieces that do not repeat."""


class LocatedZero(NamedTuple):
    """A zero of f as a number, with a bracket that holds no other."""

    function: sp.Expr  # what changes sign there: f, or its derivative where f only touches zero
    point: Real
    below: Real
    above: Real


class Grid(NamedTuple):
    """The points at which to sample a function."""

    points: list[Real]  # in rising order
    # If an oscillating function has a zero further than `radius` from `centre`, it is taken to have infinitely many.
    centre: Real
    radius: Real


def distinct_peaks(peaks: Iterable[Peak]) -> list[Peak]:
    """Drop each peak that an earlier one, of about its place and width, stands for.

    >>> distinct_peaks([Peak(0, 1), Peak(0.5, 2), Peak(0.5, 0.01), Peak(9, 1)])
    [Peak(centre=0, width=1), Peak(centre=0.5, width=0.01), Peak(centre=9, width=1)]
    """

    def stands_for(known: Peak, new: Peak) -> bool:
        is_apart = abs(new.centre - known.centre) > known.width
        return not is_apart and known.width / _DISTINCT < new.width < _DISTINCT * known.width

    kept: list[Peak] = []
    for peak in peaks:
        if not any(stands_for(known, peak) for known in kept):
            kept.append(peak)
    return kept


def located_zeros(
    f: sp.Expr, u: sp.Symbol, lo: sp.Expr, hi: sp.Expr, probe: Probe, touching: bool
) -> list[LocatedZero]:
    """Return the zeros between `lo` and `hi` at which f changes sign, and with `touching` also the double ones."""
    slope = differentiate(f, u)
    value_and_slope = probe.function([f, slope], u)
    grid = search_grid(f, u, probe.value(lo), probe.value(hi), probe)
    samples = [(point, *value_and_slope(point)) for point in grid.points]
    samples = [sample for sample in samples if not mp.isnan(sample[1])]
    values = {point: value for point, value, _ in samples}
    found = []

    # Where f heads for zero and turns back between two samples, it may cross twice. The turning point joins the grid.
    slope_and_curvature = None  # built when first needed: the second derivative can be long
    for (a, f_a, slope_a), (b, f_b, slope_b) in pairwise(samples):
        if not (slope_a * slope_b < 0 and f_a * f_b > 0 and f_a * slope_a < 0):
            continue
        if slope_and_curvature is None:
            slope_and_curvature = probe.function([slope, differentiate(slope, u)], u)
        turn = solve_monotone(slope_and_curvature, mp.zero, a, b, slope_b > 0)[0]
        extremum = value_and_slope(turn)[0]
        is_double_zero = abs(extremum) < _TOUCHING * min(abs(f_a), abs(f_b))
        if not is_double_zero:
            values[turn] = extremum
        elif touching:
            found.append(LocatedZero(slope, turn, a, b))

    signed = sorted((point, value) for point, value in values.items() if value)
    for (a, f_a), (b, f_b) in pairwise(signed):
        if f_a * f_b < 0:
            root = solve_monotone(value_and_slope, mp.zero, a, b, f_b > 0)[0]
            found.append(LocatedZero(f, root, a, b))

    if len(found) > MAX_ZEROS or any(abs(zero.point - grid.centre) > grid.radius for zero in found):
        raise EndlessError(
            f"{f} changes sign more than {MAX_ZEROS} times or without end, and the channel is not periodic. "
            "symlr cannot list its preimages; bounding the noise with noise_support may help."
        )
    return found


def search_grid(f: sp.Expr, u: sp.Symbol, lo: Real, hi: Real, probe: Probe) -> Grid:
    """Return points between `lo` and `hi` that resolve each scale in the formula of f.

    The formula shows its scales in its linear parts: tanh(1000*(u - 5)) changes within 0.001 of 5, and a grid that knew
    only the interval would step over that.
    """
    points = _around_linear_parts(f, u, probe) + _over_interval(lo, hi) + _around_polynomial_roots(f, u, probe)
    grows_slowly = all(isinstance(call, sp.log) for call in f.atoms(sp.Function) if call.has(u))
    if parameters_of(f) and grows_slowly:
        points += [sign * mp.mpf(far) for sign in (-1, 1) for far in _FAR_POINTS]
    periodic = _over_periods(f, u, lo, hi, probe)
    inside = {point for point in points + periodic.points if lo < point < hi}
    return periodic._replace(points=sorted(inside))


def _around_linear_parts(f: sp.Expr, u: sp.Symbol, probe: Probe) -> list[Real]:
    """Return points around 0, and around the zero of each part a*u + b, near which f changes on the scale 1/|a|."""
    scales = [Peak(mp.zero, mp.one)]
    for a, b in linear_parts(f, u):
        rate = probe.value(a)
        if rate:
            scales.append(Peak(-probe.value(b) / rate, 1 / abs(rate)))
    points = []
    for centre, width in distinct_peaks(scales):
        points += [centre + sign * width * offset for sign in (-1, 1) for offset in _OFFSETS]
    return points


def _over_interval(lo: Real, hi: Real) -> list[Real]:
    """Return points all over the interval, and ever closer to its ends."""
    length = hi - lo if mp.isfinite(hi - lo) else 1
    points = [between(lo, hi, (j + 0.37) / _EVEN_POINTS) for j in range(_EVEN_POINTS)]  # 0.37 avoids round numbers
    for decades in _DECADES_FROM_AN_END:
        gap = length * mp.mpf(10) ** -decades
        points += [lo + gap, hi - gap]
    return points


def _around_polynomial_roots(f: sp.Expr, u: sp.Symbol, probe: Probe) -> list[Real]:
    """Return a point on each side of each root that floats find, if f is a polynomial."""
    if not f.is_polynomial(u) or degree_bound(f, u) > _MAX_DEGREE:
        return []
    coefficients = [float(probe.value(c)) for c in sp.Poly(f, u).all_coeffs()]
    return [mp.mpf(root.real * factor) for root in np.roots(coefficients) for factor in (0.999, 1.001)]


def _over_periods(f: sp.Expr, u: sp.Symbol, lo: Real, hi: Real, probe: Probe) -> Grid:
    """Return points that resolve the fastest oscillation in f, over several periods of the slowest."""
    middle = between(lo, hi)
    rates = [probe.at(call.args[0].diff(u), u, middle) for call in f.atoms(TrigonometricFunction) if call.has(u)]
    frequencies = [abs(rate) for rate in rates if rate and mp.isfinite(rate)]
    if not frequencies:
        return Grid([], mp.zero, mp.inf)
    reach = min(hi - lo, _PERIODS * 2 * mp.pi / min(frequencies))
    count = int(reach * max(frequencies) * _POINTS_PER_RADIAN) + 1
    if count > 20 * MAX_ZEROS:
        raise EndlessError(f"{f} oscillates on scales too far apart for symlr to list its zeros.")
    points = [middle + reach * j / count for j in range(-count, count + 1)]
    if reach == hi - lo:  # the whole interval is searched
        return Grid(points, middle, reach)
    return Grid(points, middle, reach / 2)  # the outer half must be free of zeros, to show that they have ended
