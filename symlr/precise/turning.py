"""The monotone pieces of a map h that turns infinitely often, such as h(u) = u + 2 sin(u).

The density of Y = h(U) is the sum of p(u)/|h′(u)| over all u with h(u) = y, and each monotone piece holds at most one
such u. The pieces cannot be listed, so they are found outwards from the centre of the noise, as far as is needed.
Above, h′ = 1 + 2 cos(u) changes sign at ±2π/3, ±4π/3, and so on. The density at y = 3 has three terms, at u = 1.16,
3.28 and 4.95.
"""

from collections.abc import Callable, Iterator, Sequence
from heapq import merge
from itertools import count
from typing import NamedTuple

from symlr.precise.context import NoConvergenceError, Real, mp
from symlr.precise.quadrature import Peak
from symlr.precise.roots import solve_monotone

Values = Callable[[Real], Sequence[Real]]

MAX_PIECES = 400  # on each side of the centre
_SAMPLES = 8  # of the slope, in a width of the noise, or in half a period if that is shorter
_LONGEST = 8  # widths of the noise, after which a piece is ended even if h has not turned
_SEARCH_DIGITS = 20  # enough for the sign of the slope
_NEGLIGIBLE_RUN = 2  # pieces in a row whose terms must be negligible; one may be so by chance


class PieceEnd(NamedTuple):
    """The end of a piece: the turning point that lies between `lo` and `hi`, or a plain cut if the two are equal."""

    lo: Real
    hi: Real


class _Root(NamedTuple):
    """The last root that was found on a piece. A numerator and a denominator ask for the same one."""

    target: Real
    bits: int
    point: Real
    slope: Real


class MonotonePieces:
    """The monotone pieces of h above `start`, which is finite if h is even and only its right half is needed.

    `h` gives (h, h′), `slope` gives (h′, h″), and `frequencies` the derivative of the argument of each sine in h.
    `peak` is the narrowest one of the noise.
    """

    def __init__(self, h: Values, slope: Values, frequencies: Values, start: Real, peak: Peak) -> None:
        self._h, self._slope, self._frequencies = h, slope, frequencies
        self._start, self._width = start, peak.width
        self.sides: tuple[int, ...]  # the directions in which the pieces go on
        if mp.isfinite(start):
            self._origin, self.sides = start, (1,)
        else:  # off the centre, where a symmetric function turns
            self._origin, self.sides = peak.centre + peak.width * mp.mpf(0.0137), (1, -1)
        self._ends = {side: [PieceEnd(self._origin, self._origin)] for side in self.sides}
        self._places: dict[tuple[PieceEnd, int], tuple[Real, Real]] = {}
        self._roots: dict[tuple[PieceEnd, PieceEnd], _Root] = {}

    def outwards(self) -> Iterator[tuple[PieceEnd, PieceEnd]]:
        """Yield the inner and the outer end of each piece, nearest first."""
        return merge(*map(self._along, self.sides), key=lambda ends: abs(ends[0].lo - self._origin))

    def _along(self, side: int) -> Iterator[tuple[PieceEnd, PieceEnd]]:
        """Yield the pieces on one side, and find those that are not known yet."""
        ends = self._ends[side]
        for i in count(1):
            if i > MAX_PIECES:
                raise NoConvergenceError(f"The channel turns more than {MAX_PIECES} times where the noise can fall.")
            if i == len(ends):
                just_past = ends[-1].hi if side > 0 else ends[-1].lo
                with mp.workdps(_SEARCH_DIGITS):
                    ends.append(self._next_end(just_past, side))
            yield ends[i - 1], ends[i]

    def _next_end(self, point: Real, side: int) -> PieceEnd:
        """Walk on from a point until the slope changes sign."""
        if point == self._start:  # an even function turns there
            point += self._width * 1e-6
        begin = point
        slope, curvature = self._slope(point)
        while abs(point - begin) < _LONGEST * self._width:
            ahead = point + side * self._spacing(point)
            new_slope, new_curvature = self._slope(ahead)
            # A slope that heads for zero and then away from it may have crossed twice in between.
            has_dipped = slope * new_slope > 0 and curvature * new_curvature < 0 and side * slope * curvature < 0
            if has_dipped:
                dip = self._inflection(min(point, ahead), max(point, ahead), rising=side * new_curvature > 0)
                if self._slope(dip)[0] * slope < 0:
                    return PieceEnd(*sorted((point, dip)))
            if slope * new_slope < 0:
                return PieceEnd(*sorted((point, ahead)))
            point, slope, curvature = ahead, new_slope or slope, new_curvature
        return PieceEnd(point, point)

    def _spacing(self, point: Real) -> Real:
        fastest = max((abs(frequency) for frequency in self._frequencies(point)), default=0)
        half_period = mp.pi / fastest if fastest else mp.inf
        return min(self._width, half_period) / _SAMPLES

    def _inflection(self, lo: Real, hi: Real, rising: bool) -> Real:
        """Return the zero of h″, roughly. With a slope of zero, the solver bisects."""
        with mp.workdps(12):
            return solve_monotone(lambda u: (self._slope(u)[1], mp.zero), mp.zero, lo, hi, rising)[0]

    def place(self, end: PieceEnd) -> tuple[Real, Real]:
        """Return the end as a point, at the working precision, and the value of h there."""
        if (end, mp.prec) not in self._places:
            point = end.lo
            if end.lo != end.hi:
                point = solve_monotone(self._slope, mp.zero, end.lo, end.hi, rising=self._slope(end.hi)[0] > 0)[0]
            value = self._h(point)[0]
            if mp.isnan(value):  # 0/0 at a centre of symmetry, as sin(u)/u is
                value = self._h(point + mp.eps)[0]
            self._places[end, mp.prec] = point, value
        return self._places[end, mp.prec]

    def root(self, inner: PieceEnd, outer: PieceEnd, target: Real) -> tuple[Real, Real] | None:
        """Return the point of a piece at which h takes `target`, and the slope there; None if there is none."""
        last = self._roots.get((inner, outer))
        if last and last.target == target and last.bits == mp.prec:
            return last.point, last.slope
        (a, at_a), (b, at_b) = sorted((self.place(inner), self.place(outer)))
        if not min(at_a, at_b) <= target < max(at_a, at_b):
            return None
        if last and last.target == target:
            guess = last.point
        else:  # as if the piece were half a period of a cosine
            guess = a + (b - a) * 2 / mp.pi * mp.asin(mp.sqrt((target - at_a) / (at_b - at_a)))
        point, slope = solve_monotone(self._h, target, a, b, at_b > at_a, guess)
        self._roots[inner, outer] = _Root(target, mp.prec, point, slope)
        return point, slope


def _side_of(inner: PieceEnd, outer: PieceEnd) -> int:
    return 1 if outer.hi > inner.hi else -1


def is_beyond_peaks(inner: PieceEnd, outer: PieceEnd, peaks: Sequence[Peak]) -> bool:
    """Whether a piece lies beyond every peak of the noise, so that the density only falls from there on."""
    side = _side_of(inner, outer)
    return all(side * (inner.lo - centre) > 2 * width for centre, width in peaks)


def over_preimages(
    pieces: MonotonePieces, target: Real, term: Callable[[Real], Real], peaks: Sequence[Peak]
) -> Iterator[tuple[Real, Real, Real]]:
    """Yield each u with h(u) = `target`, with h′(u) and term(u), until the terms of the pieces left are negligible."""
    total = mp.zero
    negligible = dict.fromkeys(pieces.sides, 0)  # how many pieces in a row have been so, on each side
    for inner, outer in pieces.outwards():
        side = _side_of(inner, outer)
        if min(negligible.values()) >= _NEGLIGIBLE_RUN:
            return
        if negligible[side] >= _NEGLIGIBLE_RUN:
            continue
        if root := pieces.root(inner, outer, target):
            point, slope = root
            value = term(point)
            total += abs(value)
            yield point, slope, value
        elif total:  # no root here, but a point of the piece shows how large a later one's term could be
            value = term(inner.lo + (outer.lo - inner.lo) * 0.37)
        if total and is_beyond_peaks(inner, outer, peaks):
            negligible[side] = negligible[side] + 1 if abs(value) < mp.eps * total else 0
