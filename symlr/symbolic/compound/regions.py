"""Cut the range of a variable into regions, on each of which a computation that is given its value goes the same way.

The law of u·Z given u is found at one sample value of u, where the map z → u z either rises or falls. The formulas
keep u as a symbol, but they hold only as long as that choice does. The probe logs each sign that it reads off, here
that of u. The nearest zeros of the logged signs bound the region, and the rest of the range is treated in the same way.

>>> u = Given("u", real=True)
>>> [tuple(region) for region in regions(u, -sp.oo, sp.oo, lambda probe: probe.decide_sign(u - 1), Probe())]
[(-oo, 1, -1), (1, oo, 1)]
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import sympy as sp
from mpmath.libmp import to_rational

from symlr.errors import UndecidedError
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.maps.smooth import Piece, smooth_pieces
from symlr.symbolic.maps.zeros import zeros
from symlr.symbolic.probe import Decisions, Probe

T = TypeVar("T")
MAX_REGIONS = 24  # a range that needs more is taken to need infinitely many
_SPOT_CHECKS = (0.03, 0.25, 0.75, 0.97)  # the places in a region, as shares of it, at which a result is found again


class Given(sp.Symbol):
    """A variable that is conditioned on, such as an outer noise.

    The probe gives it a value and takes it for a parameter, so that every decision that rests on it is logged.
    """


class Region(NamedTuple, Generic[T]):
    """An interval of a given variable, and a result that holds throughout it."""

    lo: sp.Expr
    hi: sp.Expr
    result: T


def regions(x: Given, lo: sp.Expr, hi: sp.Expr, analyse: Callable[[Probe], T], probe: Probe) -> list[Region[T]]:
    """Return the regions of x from `lo` to `hi`, in rising order. `analyse` gets a probe that has a value for x."""
    found: list[Region[T]] = []
    uncovered = [(lo, hi)]
    while uncovered:
        if len(found) == MAX_REGIONS:
            raise EndlessError(f"The channel changes its form at more than {MAX_REGIONS} values of {x}.")
        start, stop = uncovered.pop()
        region = region_in(x, start, stop, analyse, probe)
        found.append(region)
        uncovered += [(a, b) for a, b in ((start, region.lo), (region.hi, stop)) if a != b]
    return sorted(found, key=lambda region: probe.value(region.lo))


def region_in(
    x: Given, lo: sp.Expr, hi: sp.Expr, analyse: Callable[[Probe], T], probe: Probe, point: sp.Expr | None = None
) -> Region[T]:
    """Analyse at one point of the interval, and return the region that reaches to where a decision would change.

    Decisions that do not rest on x are passed on to the probe's own log, since they may rest on an outer variable.
    """
    if point is None:
        point = inside(lo, hi, probe)
    log = Decisions()
    result = analyse(probe.extended({x: point}).logging_to(log))
    probe.decisions.absorb(log, except_on=x)
    for constant in log.open_signs:
        # A sign that also holds an inner variable has been dealt with when that variable's regions were found.
        if constant.has(x) and constant.free_symbols <= {x, *probe.values}:
            lo, hi = _same_sign(constant, x, point, lo, hi, probe)
    # Zeros that were counted in numbers leave no sign whose change could be located. Repeat the analysis instead.
    if log.has_fixed_bracket or any(search.has(x) for search in log.searched):
        for share in _SPOT_CHECKS:
            if analyse(probe.extended({x: inside(lo, hi, probe, share)}).unrecorded()) != result:
                raise UndecidedError(f"The channel's branches change with {x} in a way that symlr cannot follow.")
    return Region(lo, hi, result)


def inside(lo: sp.Expr, hi: sp.Expr, probe: Probe, share: float = 0.4142135623) -> sp.Rational:
    """Return a rational point of the interval. The default share, √2 - 1, avoids points of symmetry."""
    point = Piece(lo, hi, lo).inside(probe, share)
    if probe.value(lo) < float(point) < probe.value(hi):
        return sp.Rational(float(point))
    return sp.Rational(*to_rational(point._mpf_))  # the interval is as short as a tiny signal makes it


def keeps_its_sign(f: sp.Expr, x: Given, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> bool:
    """Whether f is smooth and has no zero between the ends."""
    return _same_sign(f, x, inside(lo, hi, probe), lo, hi, probe) == (lo, hi)


def _same_sign(f: sp.Expr, x: Given, point: sp.Expr, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> tuple[sp.Expr, sp.Expr]:
    """Return the part of the interval around the point in which f is smooth and has no zero."""
    value = probe.value(point)
    piece = next(piece for piece in smooth_pieces(Piece(lo, hi, f), x, probe) if value < probe.value(piece.hi))
    ends = [piece.lo, *zeros(piece.formula, x, piece.lo, piece.hi, probe), piece.hi]
    above = next(i for i, end in enumerate(ends) if value < probe.value(end))
    return ends[above - 1], ends[above]
