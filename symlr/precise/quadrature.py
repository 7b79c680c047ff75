"""Double-exponential quadrature of several integrands at once, guided by where the mass lies.

A change of variable x(s) makes the integrand die out like exp(-exp|s|), even at a singular end. The trapezoid rule in s
then doubles its digits each time that the step is halved (Takahasi and Mori, *Double exponential formulas for numerical
integration*). The integrands share their nodes, so the mass, the mean score and the information take one pass.

>>> def moments(y):  # of Y = |Z + w|, whose score is (y² - 1)/2
...     return [2 * mp.npdf(y) * ((y**2 - 1) / 2) ** k for k in (0, 2)]
>>> [mp.nstr(value, 15) for value in integrate(moments, mp.zero, mp.inf, [Peak(mp.zero, mp.one)], digits=15)]
['1.0', '0.5']
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count, pairwise
from typing import NamedTuple

from symlr.precise.context import NoConvergenceError, Real, mp

Integrand = Callable[[Real], Sequence[Real]]
# From s to x(s) and x′(s); None where x(s) is nearer to an end than the precision can hold.
Substitution = Callable[[Real], tuple[Real, Real] | None]

_APART = 4  # widths; a peak nearer than this to a cut is served by the nodes that crowd there
_WIDE = 30  # widths, past which a few nodes over a finite segment would miss the peak at its end
_LONG = 1000  # widths of its peak, past which a segment is split near that peak and not in the middle
_MAX_SPLITS = 12  # of a segment that does not settle
_BULK = 1.9  # the |s| within which nearly all the mass lies
_CLEARLY_INTEGRABLE = 0.3  # an exponent below this is measured again, nearer to the end


class Peak(NamedTuple):
    """A place where an integrand has mass. Quadrature finds nothing at a narrow peak that it is not told of."""

    centre: Real
    width: Real


def segments(lo: Real, hi: Real, peaks: Sequence[Peak]) -> list[tuple[Real, Real, Peak]]:
    """Cut the interval so that each peak is near an end of a segment; pair each segment with its nearest peak."""
    peaks = peaks or [Peak(mp.zero, mp.one)]
    cuts = [lo, hi]
    for centre, width in sorted(peaks, key=lambda peak: peak.width):
        if lo < centre < hi and all(abs(centre - cut) > _APART * width for cut in cuts):
            cuts.append(centre)
    if len(cuts) == 3 and lo == -mp.inf and hi == mp.inf:
        cuts.pop()  # the substitution for the whole line is already centred on its peak
    return [(a, b, _nearest(a, b, peaks)) for a, b in pairwise(sorted(cuts))]


def _nearest(lo: Real, hi: Real, peaks: Sequence[Peak]) -> Peak:
    """Return the peak that is fewest of its own widths from a segment, and of those the narrowest."""
    return min(peaks, key=lambda peak: (max(lo - peak.centre, peak.centre - hi, 0) / peak.width, peak.width))


def integrate(
    f: Integrand, lo: Real, hi: Real, peaks: Sequence[Peak], digits: int, breaks: Sequence[Real] = ()
) -> list[Real]:
    """Return the integrals of the components of `f`, each to `digits` relative to the integral of its modulus.

    Ends with a singularity should be given to more than the working precision, and so should the `breaks`: rising
    points in between at which `f` is not smooth.
    """
    parts = []
    for a, b in pairwise([lo, *breaks, hi]):
        parts += [_Segment(f, *segment, peaks, digits) for segment in segments(a, b, peaks)]
    # A segment with little of the mass needs few digits of its own.
    scale = _by_component(part.moduli() for part in parts)
    return _by_component(part.refine(scale) for part in parts)


def _by_component(parts: Iterable[Sequence[Real]]) -> list[Real]:
    """Add up the segments' integrals."""
    return [mp.fsum(column) for column in zip(*parts, strict=True)]


def coarse_rule(lo: Real, hi: Real, peaks: Sequence[Peak], step: float) -> list[tuple[Real, Real]]:
    """Return a few nodes and weights that cover the bulk of the mass and keep away from the ends.

    They serve as typical outputs, at which to see whether a formula vanishes or how large it is.
    """
    nodes = []
    last = int(_BULK / step)
    for a, b, peak in segments(lo, hi, peaks):
        ranges = [(a, b)]
        if _WIDE * peak.width < b - a < mp.inf:
            ranges = [(a, mp.inf), (-mp.inf, b)]  # each end by itself, on the scale of the peak
        for start, stop in ranges:
            substitution = _substitution(start, stop, peak, is_heavy=False)
            for j in range(-last, last + 1):
                # The offset keeps nodes off points of symmetry, where a non-zero function may vanish.
                point = substitution(mp.mpf(j + 0.137) * step)
                if point and a < point[0] < b:
                    nodes.append((point[0], point[1] * step))
    return nodes


def end_exponents(f: Integrand, end: Real, inward: int, scale: Real) -> list[Real]:
    """Return, per component, the a for which the integral within δ of `end` (or beyond 1/δ) behaves as δ**a.

    The integral diverges there unless a > 0. `inward` is +1 at a lower end and -1 at an upper one.

    >>> [round(float(a), 6) for a in end_exponents(lambda y: [y**-0.5, y**-2], mp.zero, 1, mp.one)]
    [0.5, -1.0]
    """

    def mass_at(depth: float) -> list[Real]:
        """Return the integrand times the distance, which is `depth` decades towards the end."""
        if mp.isinf(end):
            distance = scale * mp.mpf(10) ** depth
            point = -inward * distance
        else:
            distance = scale * mp.mpf(10) ** -depth
            point = mp.fadd(end, inward * distance, exact=True)
        return [value * distance for value in f(point)]

    def measure(depth: float) -> list[Real] | None:
        outer, inner = mass_at(depth), mass_at(2 * depth)
        if any(map(mp.isnan, outer + inner)):
            return None
        return [_decades_fallen(a, b) / depth for a, b in zip(outer, inner, strict=True)]

    # Less deep, if the integrand cannot be evaluated that far out.
    exponents = measure(8) or measure(2) or measure(1)
    if exponents is None:
        shallow = measure(0.5)
        if shallow and min(shallow) > 1:  # so shallow, only a quick decay is plain
            return shallow
        raise NoConvergenceError(f"An integrand cannot be evaluated next to {mp.nstr(end, 8)}.")
    if min(exponents) < _CLEARLY_INTEGRABLE:
        # The power law may set in late. An end other than 0 or infinity is known only to so many digits.
        deepest = 20 if mp.isfinite(end) and end else 100
        return measure(deepest) or exponents
    return exponents


def _decades_fallen(before: Real, after: Real) -> Real:
    """Return log10 |before/after|, also where one of them has overflowed or vanished."""
    if mp.isinf(after) or (after and not before):
        return -mp.inf
    if not after:
        return mp.inf
    return mp.log10(abs(before / after))


def _substitution(lo: Real, hi: Real, peak: Peak, is_heavy: bool) -> Substitution:
    """Return the change of variable for a segment. A tail that falls like a power needs a faster one: `is_heavy`."""
    length, resolution = hi - lo, mp.eps**3

    def from_end(end: Real, offset: Real, weight: Real) -> tuple[Real, Real] | None:
        if abs(offset) < abs(end) * resolution or mp.mag(offset) < -(10**6):
            return None
        return mp.fadd(end, offset, exact=True), weight  # exact, so that a singular end keeps its distance

    def interval(s: Real) -> tuple[Real, Real] | None:
        distance, weight = _unit_interval(abs(s), mp.prec)
        if s < 0:
            return from_end(lo, length * distance, length * weight)
        return from_end(hi, -length * distance, length * weight)

    def half_line(s: Real) -> tuple[Real, Real] | None:
        distance, weight = _unit_half_line(s, is_heavy, mp.prec)
        if mp.isfinite(lo):
            return from_end(lo, peak.width * distance, peak.width * weight)
        return from_end(hi, -peak.width * distance, peak.width * weight)

    def line(s: Real) -> tuple[Real, Real]:
        offset, weight = _unit_line(s, is_heavy, mp.prec)
        return peak.centre + peak.width * offset, peak.width * weight

    if mp.isfinite(length):
        return interval
    return half_line if mp.isfinite(lo) or mp.isfinite(hi) else line


# Every integral asks for the same nodes, up to a shift and a scale. `bits` only tells precisions apart.
@lru_cache(maxsize=4096)
def _unit_interval(s: Real, bits: int) -> tuple[Real, Real]:
    """Return the distance from the nearer end of [0, 1], which is 1/(1 + exp(3 sinh s)), and its rate of change."""
    e = mp.exp(s)
    odds = mp.exp(-1.5 * (e - 1 / e))
    distance = odds / (1 + odds)
    return distance, distance / (1 + odds) * 1.5 * (e + 1 / e)


@lru_cache(maxsize=4096)
def _unit_half_line(s: Real, is_heavy: bool, bits: int) -> tuple[Real, Real]:
    """Return x = exp(s - exp(-s)), or exp(1.5 sinh s) for a heavy tail, and its slope."""
    e = mp.exp(s)
    if is_heavy:
        exponent, slope = 0.75 * (e - 1 / e), 0.75 * (e + 1 / e)
    else:
        exponent, slope = s - 1 / e, 1 + 1 / e
    x = mp.exp(exponent)
    return x, x * slope


@lru_cache(maxsize=4096)
def _unit_line(s: Real, is_heavy: bool, bits: int) -> tuple[Real, Real]:
    """Return x = 2 sinh(s), or 2 sinh(sinh s) for heavy tails, and its slope."""
    inner, slope = s, 1
    if is_heavy:
        inner, slope = mp.sinh(s), mp.cosh(s)
    e = mp.exp(inner)
    return e - 1 / e, (e + 1 / e) * slope


class _Segment:
    """Trapezoid sums in s over one segment. Making one takes a coarse pass, and `refine` halves the step."""

    def __init__(
        self, f: Integrand, lo: Real, hi: Real, peak: Peak, peaks: Sequence[Peak], digits: int, splits: int = 0
    ) -> None:
        self._f, self._lo, self._hi = f, lo, hi
        self._peak, self._peaks = peak, peaks  # its own, and all
        self._digits, self._splits = digits, splits
        if not (self._first_pass(is_heavy=False) or self._first_pass(is_heavy=True)):
            raise NoConvergenceError("An integral has a tail too heavy, or an end too singular, to evaluate.")

    def moduli(self) -> list[Real]:
        """Return the integrals of the components' moduli, as the nodes so far give them."""
        return [total * self._step for total in self._moduli]

    def _integrals(self) -> list[Real]:
        return [total * self._step for total in self._totals]

    def refine(self, scale: Sequence[Real]) -> list[Real]:
        """Return the integrals, with errors small against `scale`. A segment that does not settle is split in two."""
        # Each halving about doubles the digits, so the last change overstates the error by far.
        accepted = mp.mpf(10) ** (-0.7 * self._digits - 0.5)
        for halvings in range(max(5, self._digits.bit_length())):
            before = self._integrals()
            self._halve_step()
            after = self._integrals()
            sizes = list(map(max, scale, self.moduli()))
            is_settled = all(abs(a - b) <= accepted * size for a, b, size in zip(before, after, sizes, strict=True))
            if halvings and is_settled:  # the two coarsest sums may agree by chance
                return after
        if self._splits >= _MAX_SPLITS:
            raise NoConvergenceError(f"An integral did not settle to {self._digits} digits.")
        return _by_component(half.refine(sizes) for half in self._halves())

    def _halve_step(self) -> None:
        self._step /= 2
        first, last = (int(s / self._step) for s in self._range)
        for j in range(first + 1, last, 2):  # the even nodes are in the sums already
            self._add_node(j * self._step)

    def _halves(self) -> Iterator["_Segment"]:
        """Yield the two parts of the segment. An infinite one gives up a finite part next to its peak."""
        lo, hi = self._lo, self._hi
        centre, width = self._peak
        is_long = _LONG * width < hi - lo < mp.inf
        if is_long:  # halving would take too long to close in on the peak
            length = mp.sqrt(width * (hi - lo))
            middle = lo + length if abs(centre - lo) < abs(centre - hi) else hi - length
        elif mp.isfinite(hi - lo):
            middle = (lo + hi) / 2
        elif mp.isfinite(lo) or mp.isfinite(hi):
            width *= 3
            middle = lo + width if mp.isfinite(lo) else hi - width
        else:
            middle = centre
        for a, b in ((lo, middle), (middle, hi)):
            peak = Peak(centre, width)
            if is_long:  # the far part may have another peak at its end
                peak = _nearest(a, b, [peak, *self._peaks])
            yield _Segment(self._f, a, b, peak, self._peaks, self._digits, self._splits + 1)

    def _first_pass(self, is_heavy: bool) -> bool:
        """Start the sums, and find the range of s that holds all the mass. Return whether there is one."""
        self._substitution = _substitution(self._lo, self._hi, self._peak, is_heavy)
        self._step = mp.mpf(0.5)
        self._totals: list[Real] = []
        self._moduli: list[Real] = []
        self._range: list[Real] = []
        furthest = 13.0  # where x is beyond 10**100000, or as near to an end
        if not is_heavy and mp.isinf(self._hi - self._lo):
            furthest = 5.6 + self._digits**0.5 / 10  # some 400 widths, by which an exponential tail has ended
        self._add_node(mp.zero)
        for direction in (-1, 1):
            s = self._walk(direction, furthest)
            if s is None:
                return False
            self._range.append(s)
        return True

    def _walk(self, direction: int, furthest: float) -> Real | None:
        """Add nodes outwards, and return the s at which they become negligible; None if they do not."""
        tolerance = mp.mpf(10) ** -self._digits
        last_terms = None
        for j in count(1):
            s = direction * j * self._step
            if abs(s) > furthest:
                break
            terms = self._add_node(s)
            if terms is None:  # the nodes are as near the end as its own precision allows
                if last_terms is not None and self._are_negligible(last_terms, mp.sqrt(tolerance)):
                    return s
                break
            has_seen_enough = any(self._moduli) or j > 7  # an integrand that is zero so far may have mass further out
            if abs(s) >= 1.5 and has_seen_enough and self._are_negligible(terms, tolerance / 100):
                return s
            last_terms = terms
        return None

    def _are_negligible(self, terms: Sequence[Real], tolerance: Real) -> bool:
        return all(abs(term) <= tolerance * total for term, total in zip(terms, self._moduli, strict=True))

    def _add_node(self, s: Real) -> list[Real] | None:
        """Add the terms at s to the sums, and return them; None if s is too near an end for them to be had."""
        point = self._substitution(s)
        if point is None:
            return None
        x, weight = point
        terms = [value * weight for value in self._f(x)]
        if not all(map(mp.isfinite, terms)):
            if abs(s) > 2:
                return None
            raise NoConvergenceError(f"An integrand is not finite at {mp.nstr(x, 8)}.")
        if not self._totals:
            self._totals, self._moduli = [mp.zero] * len(terms), [mp.zero] * len(terms)
        for i, term in enumerate(terms):
            self._totals[i] += term
            self._moduli[i] += abs(term)
        return terms
