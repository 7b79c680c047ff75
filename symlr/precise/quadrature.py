"""Double-exponential quadrature of several integrands at once, guided by where the mass lies."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import count, pairwise
from typing import NamedTuple

from symlr.precise.context import NoConvergenceError, Real, mp

Integrand = Callable[[Real], Sequence[Real]]
Rule = Callable[[Real], tuple[Real, Real] | None]  # s -> (node, weight); None past what the precision can hold

_MAX_SPLITS = 12
_LONG = 1000  # widths of its peak, past which a segment is split near that peak and not in the middle


class Peak(NamedTuple):
    """A place where an integrand has mass. Quadrature finds nothing at a narrow peak that it is not told of."""

    centre: Real
    width: Real


def segments(lo: Real, hi: Real, peaks: Sequence[Peak]) -> list[tuple[Real, Real, Peak]]:
    """Cut the interval so that each peak is near an end of a segment; pair each segment with its nearest peak."""
    peaks = peaks or [Peak(mp.zero, mp.one)]
    cuts = [lo, hi]
    for centre, width in sorted(peaks, key=lambda peak: peak.width):
        if lo < centre < hi and all(abs(centre - cut) > 4 * width for cut in cuts):
            cuts.append(centre)
    if len(cuts) == 3 and lo == -mp.inf and hi == mp.inf:
        cuts.pop()  # the rule for the whole line is already centred on its peak

    def nearest(a: Real, b: Real) -> Peak:
        return min(peaks, key=lambda peak: (max(a - peak.centre, peak.centre - b, 0) / peak.width, peak.width))

    return [(a, b, nearest(a, b)) for a, b in pairwise(sorted(cuts))]


def integrate(
    f: Integrand, lo: Real, hi: Real, peaks: Sequence[Peak], digits: int, breaks: Sequence[Real] = ()
) -> list[Real]:
    """Return the integrals of the components of `f`, each to `digits` relative to the integral of its modulus.

    Ends with a singularity should be given to more than the working precision, and so should the `breaks`: rising
    points in between at which `f` is not smooth.
    """
    stretches = pairwise([lo, *breaks, hi])
    parts = [_Segment(f, *segment, digits) for a, b in stretches for segment in segments(a, b, peaks)]
    scale = [mp.fsum(column) for column in zip(*(part.moduli() for part in parts), strict=True)]
    return [mp.fsum(column) for column in zip(*(part.refine(scale) for part in parts), strict=True)]


def spread(lo: Real, hi: Real, peaks: Sequence[Peak], step: float) -> list[tuple[Real, Real]]:
    """Return a few nodes and weights that cover the bulk of the mass and keep away from the ends."""
    nodes = []
    for a, b, peak in segments(lo, hi, peaks):
        wide = b - a > 30 * peak.width and mp.isfinite(b - a)
        halves = [(a, mp.inf), (-mp.inf, b)] if wide else [(a, b)]
        for rule in (_rule(*half, peak, heavy=False) for half in halves):
            reach = int(1.9 / step)
            # The offset keeps nodes off points of symmetry, where a non-zero function may vanish.
            points = (rule(mp.mpf(j + 0.137) * step) for j in range(-reach, reach + 1))
            nodes += [(point[0], point[1] * step) for point in points if point and a < point[0] < b]
    return nodes


def end_exponents(f: Integrand, end: Real, inward: int, scale: Real) -> list[Real]:
    """Return, per component, the a for which the integral within δ of `end` (or beyond 1/δ) behaves as δ**a.

    The integral diverges there unless a > 0. `inward` is +1 at a lower end and -1 at an upper one.
    """

    def measure(depth: float) -> list[Real] | None:
        gaps = [scale * mp.mpf(10) ** (d if mp.isinf(end) else -d) for d in (depth, 2 * depth)]
        near, far = (f(-inward * gap if mp.isinf(end) else mp.fadd(end, inward * gap, exact=True)) for gap in gaps)
        if any(mp.isnan(value) for value in (*near, *far)):
            return None
        return [
            -mp.inf if mp.isinf(b) or (b and not a) else mp.inf if not b
            else mp.log10(abs(a * gaps[0] / (b * gaps[1]))) / depth
            for a, b in zip(near, far, strict=True)
        ]  # fmt: skip

    # Nearer, if the integrand cannot be evaluated that far out.
    exponents = measure(8) or measure(2) or measure(1)
    if exponents is None and (nearest := measure(0.5)) and min(nearest) > 1:  # so near, only a quick decay is plain
        return nearest
    if exponents is None:
        raise NoConvergenceError(f"An integrand cannot be evaluated next to {mp.nstr(end, 8)}.")
    if min(exponents) < 0.3:  # the power law may set in late
        return measure(20 if mp.isfinite(end) and end else 100) or exponents
    return exponents


def _rule(lo: Real, hi: Real, peak: Peak, heavy: bool) -> Rule:
    """Return the change of variable that makes the integrand die out doubly exponentially."""
    length, nearest = hi - lo, mp.eps**3

    def from_end(end: Real, gap: Real, weight: Real) -> tuple[Real, Real] | None:
        if abs(gap) < abs(end) * nearest or mp.mag(gap) < -(10**6):
            return None
        return mp.fadd(end, gap, exact=True), weight  # exact, so that a singular end keeps its distance

    def finite(s: Real) -> tuple[Real, Real] | None:
        gap, weight = (length * part for part in _unit_interval(abs(s), mp.prec))
        return from_end(lo, gap, weight) if s < 0 else from_end(hi, -gap, weight)

    def half_line(s: Real) -> tuple[Real, Real] | None:
        gap, weight = (peak.width * part for part in _unit_half_line(s, heavy, mp.prec))
        return from_end(lo, gap, weight) if mp.isfinite(lo) else from_end(hi, -gap, weight)

    def line(s: Real) -> tuple[Real, Real]:
        offset, weight = _unit_line(s, heavy, mp.prec)
        return peak.centre + peak.width * offset, peak.width * weight

    return (line, half_line, finite)[mp.isfinite(lo) + mp.isfinite(hi)]


# Every integral asks for the same nodes, up to a shift and a scale. `bits` only tells precisions apart.
@lru_cache(maxsize=4096)
def _unit_interval(s: Real, bits: int) -> tuple[Real, Real]:
    e = mp.exp(s)
    ratio = mp.exp(-1.5 * (e - 1 / e))
    gap = ratio / (1 + ratio)
    return gap, gap / (1 + ratio) * 1.5 * (e + 1 / e)


@lru_cache(maxsize=4096)
def _unit_half_line(s: Real, heavy: bool, bits: int) -> tuple[Real, Real]:
    e = mp.exp(s)
    exponent, slope = (0.75 * (e - 1 / e), 0.75 * (e + 1 / e)) if heavy else (s - 1 / e, 1 + 1 / e)
    gap = mp.exp(exponent)
    return gap, gap * slope


@lru_cache(maxsize=4096)
def _unit_line(s: Real, heavy: bool, bits: int) -> tuple[Real, Real]:
    inner, slope = (mp.sinh(s), mp.cosh(s)) if heavy else (s, 1)
    e = mp.exp(inner)
    return e - 1 / e, (e + 1 / e) * slope


class _Segment:
    """Trapezoid sums over one segment, with the step halved until they agree."""

    def __init__(self, f: Integrand, lo: Real, hi: Real, peak: Peak, digits: int, splits: int = 0) -> None:
        self._f, self._ends, self._peak, self._digits, self._splits = f, (lo, hi), peak, digits, splits
        self._tolerance = mp.mpf(10) ** -digits
        self._heavy = False
        if not self._first_pass():
            self._heavy = True
            if not self._first_pass():
                raise NoConvergenceError("An integral has a tail too heavy, or an end too singular, to evaluate.")

    def moduli(self) -> list[Real]:
        return [total * self._step for total in self._moduli]

    def refine(self, scale: Sequence[Real]) -> list[Real]:
        """Return the integrals, with errors small against `scale`."""
        # Each halving about doubles the digits, so the last change overstates the error by far.
        accept = mp.mpf(10) ** (-0.7 * self._digits - 0.5)
        for level in range(max(5, self._digits.bit_length())):
            before = [total * self._step for total in self._totals]
            self._step /= 2
            first, last = (int(edge / self._step) for edge in self._range)
            for j in range(first + 1, last, 2):
                self._add(j * self._step)
            after = [total * self._step for total in self._totals]
            bounds = [accept * max(a, b) for a, b in zip(scale, self.moduli(), strict=True)]
            if level and all(abs(a - b) <= bound for a, b, bound in zip(before, after, bounds, strict=True)):
                return after
        if self._splits >= _MAX_SPLITS:
            raise NoConvergenceError(f"An integral did not settle to {self._digits} digits.")
        scale = [max(a, b) for a, b in zip(scale, self.moduli(), strict=True)]
        return [mp.fsum(column) for column in zip(*(half.refine(scale) for half in self._halves()), strict=True)]

    def _halves(self) -> Iterator["_Segment"]:
        (lo, hi), (centre, width) = self._ends, self._peak
        if _LONG * width < hi - lo < mp.inf:  # halving would take too long to close in on the peak
            reach = mp.sqrt(width * (hi - lo))
            middle = lo + reach if abs(centre - lo) < abs(centre - hi) else hi - reach
        elif mp.isfinite(hi - lo):
            middle = (lo + hi) / 2
        elif mp.isfinite(lo) or mp.isfinite(hi):
            width *= 3
            middle = lo + width if mp.isfinite(lo) else hi - width
        else:
            middle = centre
        for a, b in ((lo, middle), (middle, hi)):
            yield _Segment(self._f, a, b, Peak(centre, width), self._digits, self._splits + 1)

    def _first_pass(self) -> bool:
        """Walk outwards until the terms are negligible. Return whether they became so."""
        self._rule = _rule(*self._ends, self._peak, self._heavy)
        self._step, self._range = mp.mpf(0.5), []
        self._totals: list[Real] = []
        self._moduli: list[Real] = []
        self._add(mp.zero)
        for direction in (-1, 1):
            terms = None
            for j in count(1):
                s = direction * j * self._step
                light_tail = not self._heavy and mp.isinf(self._ends[0] - self._ends[1])
                if abs(s) > (5.6 + self._digits**0.5 / 10 if light_tail else 13):
                    return False
                previous, terms = terms, self._add(s)
                if terms is None:  # the nodes are as near the end as its own precision allows
                    if previous is None or not self._negligible(previous, mp.sqrt(self._tolerance)):
                        return False
                    break
                if abs(s) >= 1.5 and self._negligible(terms, self._tolerance / 100) and (any(self._moduli) or j > 7):
                    break
            self._range.append(s)
        return True

    def _negligible(self, terms: Sequence[Real], tolerance: Real) -> bool:
        return all(abs(term) <= tolerance * total for term, total in zip(terms, self._moduli, strict=True))

    def _add(self, s: Real) -> list[Real] | None:
        point = self._rule(s)
        if point is None:
            return None
        terms = [value * point[1] for value in self._f(point[0])]
        if not all(map(mp.isfinite, terms)):
            if abs(s) > 2:
                return None
            raise NoConvergenceError(f"An integrand is not finite at {mp.nstr(point[0], 8)}.")
        if not self._totals:
            self._totals, self._moduli = [mp.zero] * len(terms), [mp.zero] * len(terms)
        for i, term in enumerate(terms):
            self._totals[i] += term
            self._moduli[i] += abs(term)
        return terms
