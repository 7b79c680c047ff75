"""A density, made ready for use: its smooth pieces, its peaks, its normalising constant and its probabilities.

A user may type a density without its constant, with kinks, or on a bounded support. `Density` checks that the formula
is a density, and gives the rest of the engine one form for all of these. For the Laplace law typed as exp(-abs(z)):

    pieces      exp(z)/2 on (-oo, 0), and exp(-z)/2 on (0, oo)
    breaks      [0]
    peaks       one at 0, of width 1
    mass(0, 1)  1/2 - exp(-1)/2

The pieces are exact. The peaks are rough numbers, which only tell quadrature where to look.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import sympy as sp

from symlr.errors import InputError, IrregularChannelError, UndecidedError
from symlr.language.arbitrary import Applied
from symlr.language.distribution import Distribution
from symlr.precise.context import Real, mp
from symlr.precise.nodes import BOUND
from symlr.precise.quadrature import Peak, end_exponents, integrate
from symlr.precise.roots import solve_monotone
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.implicit import Integral, replace_free
from symlr.symbolic.algebra.tidy import reduced, tidy
from symlr.symbolic.closed.integrals import Interval, definite
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.maps.search import EndlessError, distinct_peaks, search_grid
from symlr.symbolic.maps.smooth import Piece, cut, smooth_pieces, with_floors
from symlr.symbolic.maps.zeros import zeros
from symlr.symbolic.probe import Probe

DIVERGENT = 1e-6  # an end exponent below this is zero or negative, to the accuracy of its estimate
_NUDGE = sp.Rational(1, 1000)  # half the span of a difference that stands for a slope, in the search for a mode
_MAX_MODES = 16  # of one term of a density; each cuts every later integral
_MAX_DOUBLINGS = 120  # so that widths from 1e-36 to 1e36 are found


class NotADensityError(InputError):
    """The formula is negative or undefined somewhere, or does not have the mass it should."""


class InfiniteMassError(IrregularChannelError):
    """The formula cannot be normalised."""


class Density:
    """A continuous law that does not depend on the signal, such as a noise or a prior. `what` names it in messages."""

    def __init__(self, law: Distribution, probe: Probe, what: str) -> None:
        self.law, self.variable = law, law.variable
        self.pieces = positive_pieces(law, probe, what)  # in rising order; the density is zero outside them
        self.peaks = locate_mass(law, self.pieces, probe)
        self.probe = probe.with_mass(self.peaks)  # for whatever integrates over this law
        self.normaliser = sp.S.One if law.name else self._total_mass(what)  # a named law has its constant
        self.pieces = [piece._replace(formula=piece.formula / self.normaliser) for piece in self.pieces]
        self.breaks = breaks_of(self.pieces, self.probe)  # the breakpoints: kinks, zeros and the ends of the support
        self.everywhere = law.everywhere / self.normaliser  # one formula for the whole line

    def _total_mass(self, what: str) -> sp.Expr:
        """Return the integral of the formula as it was typed."""
        x, probe = self.variable, self.probe
        total = sp.S.Zero
        for piece in self.pieces:
            end = divergent_end(piece, x, self.peaks, probe)
            if end is not None:
                raise InfiniteMassError(f"{what} cannot be normalised: its integral diverges at {x} = {end}.")
            total += integral_over(piece.formula, piece, x, self.peaks, probe)
        # A density that was typed with its constant, or came from sympy.stats, needs no integral below the line.
        if total.has(sp.Integral) and _is_one(total, probe):
            return sp.S.One
        return tidy(total)

    def piece_at(self, point: sp.Expr, probe: Probe) -> Piece | None:
        """Return the piece that holds a constant, or None where the density is zero."""
        for piece in self.pieces:
            if probe.decide_order(piece.lo, point) <= 0 < probe.decide_order(piece.hi, point):
                return piece
        return None

    def mass(self, lo: sp.Expr, hi: sp.Expr) -> sp.Expr:
        """Return the probability of an interval, whose ends may hold the signal or a step.

        It is the sum of what each piece holds of the interval. Under a uniform law on (0, 1), the interval from -w to
        oo gives 1 - Min(1, Max(0, -w)).
        """
        total = sp.S.Zero
        for piece in self.pieces:
            a, b = self._clipped(lo, piece), self._clipped(hi, piece)
            if a != b:
                total += self.mass_within(piece, a, b)
        return total

    def mass_within(self, piece: Piece, lo: sp.Expr, hi: sp.Expr) -> sp.Expr:
        """Return the probability of an interval that lies in one piece: a closed form, or else an integral."""
        closed = _closed_form(piece.formula, self.variable, (lo, hi), (piece.lo, piece.hi), self.probe)
        return unevaluated(piece.formula, self.variable, lo, hi) if closed is None else closed

    def _clipped(self, end: sp.Expr, piece: Piece) -> sp.Expr:
        """Return the point of the piece that is nearest to `end`."""
        if end.free_symbols <= set(self.probe.values):
            if self.probe.decide_order(end, piece.lo) <= 0:
                return piece.lo
            if self.probe.decide_order(end, piece.hi) >= 0:
                return piece.hi
            return end
        # The end moves with the signal or the step, so the choice stays in the formula.
        if not piece.lo.is_infinite:
            end = sp.Max(end, piece.lo, evaluate=False)
        if not piece.hi.is_infinite:
            end = sp.Min(end, piece.hi, evaluate=False)
        return end


def _is_one(total: sp.Expr, probe: Probe) -> bool:
    """Whether an integral is 1 to 36 digits. A quick look comes first, since most are not."""
    if not abs(probe.value(total) - 1) < 1e-12:
        return False
    with mp.workdps(50):
        return bool(abs(probe.value(total) - 1) < 1e-36)


# The pieces of a density.


def positive_pieces(law: Distribution, probe: Probe, what: str, signal: sp.Symbol | None = None) -> list[Piece]:
    """Return the smooth pieces on which the density is positive, and refuse a formula that is no density.

    They are also cut where the density touches zero, since the score has a pole there.
    """
    x = law.variable
    if probe.decide_order(law.lo, law.hi) >= 0:
        raise NotADensityError(f"{what} has an empty support.")
    is_positive = _is_known_positive(law, probe)
    pieces = []
    for smooth in smooth_pieces(Piece(law.lo, law.hi, with_floors(law.density)), x, probe, signal):
        if any(floor.has(x) for floor in smooth.formula.atoms(sp.floor)):
            raise UndecidedError(f"{what} has infinitely many pieces, which symlr cannot follow. Bound its support.")
        if smooth.formula == 0:
            continue
        try:
            roots = [] if is_positive else zeros(smooth.formula, x, smooth.lo, smooth.hi, probe)
        except EndlessError:
            raise UndecidedError(f"{what} has more zeros than symlr can follow. Bound its support.") from None
        for piece in cut(smooth, roots):
            value = probe.at(piece.formula, x, piece.inside(probe))  # it has one sign between its zeros
            if not value >= 0 or mp.isinf(value):
                fault = "negative" if value < 0 else "not a real number"
                raise NotADensityError(
                    f"{what} is {fault} for {x} between {piece.lo} and {piece.hi}. Correct it, or give its support."
                )
            pieces.append(piece)
    if not pieces:
        raise NotADensityError(f"{what} is zero everywhere.")
    return pieces


def _is_known_positive(law: Distribution, probe: Probe) -> bool:
    """Whether the search for zeros can be spared: a named law has none in its support, nor has a mixture of them."""
    if law.name:
        return True
    if any(call.point.has(law.variable) for call in law.density.atoms(Applied)):  # nor has an arbitrary density
        terms = [term.as_independent(law.variable, as_Add=False) for term in sp.Add.make_args(law.density)]
        return all(shape.is_positive and probe.decide_sign(weight) > 0 for weight, shape in terms)
    return bool(law.parts) and all(part.name and probe.decide_sign(weight) > 0 for weight, part in law.parts)


def breaks_of(pieces: Sequence[Piece], probe: Probe) -> list[sp.Expr]:
    """Return the finite ends of the pieces, in rising order."""
    return probe.decide_sorted([end for lo, hi, _ in pieces for end in (lo, hi) if not end.is_infinite])


# Integrals over a piece.


def unevaluated(f: sp.Expr, x: sp.Symbol, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Return the integral of f from a to b as it stands, with its constant factor in front."""
    constant, rest = f.as_independent(x, as_Add=False)
    return constant * Integral(replace_free(rest, {x: BOUND}), (BOUND, a, b))


def _closed_form(f: sp.Expr, x: sp.Symbol, limits: Interval, domain: Interval, probe: Probe) -> sp.Expr | None:
    """Return a definite integral, or None. That of an arbitrary density p(a x + b) is F(a x + b)/a, by definition."""
    if not any(call.point.has(x) for call in f.atoms(Applied)):
        return definite(f, x, limits, domain, probe)
    constant, varying = f.as_independent(x, as_Add=False)
    if varying.is_Add:  # a mixture
        parts = [_closed_form(term, x, limits, domain, probe) for term in varying.args]
        return None if None in parts else constant * sp.Add(*parts)
    is_density = isinstance(varying, Applied) and varying.function.is_density and varying.order == 0
    if not (is_density and (line := linear_form(varying.point, x))):
        return None
    slope, offset = line
    lo, hi = (probe.decide_sign(slope) * end if end.is_infinite else slope * end + offset for end in limits)
    return constant * (varying.function(hi, order=-1) - varying.function(lo, order=-1)) / slope


def integral_over(f: sp.Expr, piece: Piece, x: sp.Symbol, peaks: Sequence[Peak], probe: Probe) -> sp.Expr:
    """Return the integral of f over the piece: a closed form if one is found and quadrature agrees with it."""
    ends = piece.lo, piece.hi
    closed = _closed_form(f, x, ends, ends, probe)
    if closed is not None:
        lo, hi = map(probe.value, ends)
        (value,) = integrate(probe.function([f], x), lo, hi, peaks, 14)
        # The error is judged against the integral of |f|. That has a kink at each zero, and two digits of it will do.
        (scale,) = integrate(probe.function([sp.Abs(f, evaluate=False)], x), lo, hi, peaks, 2)
        if abs(probe.value(closed) - value) < 1e-11 * scale:
            return closed
    return unevaluated(f, x, *ends)


def divergent_end(piece: Piece, x: sp.Symbol, peaks: Sequence[Peak], probe: Probe) -> sp.Expr | None:
    """Return an end at which the integral of the piece's formula diverges, judged by its power law there; or None."""
    f = probe.function([piece.formula], x)
    lo, hi = probe.value(piece.lo), probe.value(piece.hi)
    for end, value, inward in ((piece.lo, lo, 1), (piece.hi, hi, -1)):
        if end_exponents(f, value, inward, end_scale(value, hi - lo, peaks))[0] < DIVERGENT:
            return end
    return None


def end_scale(end: Real, length: Real, peaks: Sequence[Peak]) -> Real:
    """Return the distance beyond which (or within which, at a finite end) an integrand follows its power law."""
    if mp.isinf(end):
        return max([abs(centre) + width for centre, width in peaks], default=mp.one)
    return min(length, min([width for _, width in peaks], default=mp.one))


# Derivatives.


@lru_cache(maxsize=1024)
def derivative_ratio(density: sp.Expr, x: sp.Symbol, order: int) -> sp.Expr:
    """Return q_n = φ⁽ⁿ⁾/φ, by the recurrence q_n = q_(n-1)' + q_1 q_(n-1). The density's constant never enters.

    >>> x = sp.Symbol("x", real=True)
    >>> sp.expand(derivative_ratio(sp.exp(-(x**2) / 2), x, 2))  # a Hermite polynomial
    x**2 - 1
    """
    if order == 0:
        return sp.S.One
    if order == 1:
        return reduced(log_derivative(density, x))
    lower = derivative_ratio(density, x, order - 1)
    return reduced(differentiate(lower, x) + derivative_ratio(density, x, 1) * lower)


def log_derivative(f: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Differentiate log f factor by factor, which leaves nothing to cancel: (log bᵉ)' = e' log b + e b'/b."""
    total = sp.S.Zero
    for factor in sp.Mul.make_args(f):
        base, exponent = factor.as_base_exp()
        if exponent.has(x):
            total += differentiate(exponent, x) * sp.log(base)
        if base.has(x):
            total += exponent * differentiate(base, x) / base
    return total


# Where the mass lies.


def locate_mass(law: Distribution, pieces: Sequence[Piece], probe: Probe) -> list[Peak]:
    """Return the peaks of a density. A named law states its own."""
    if law.bulk:
        return [Peak(*map(probe.value, law.bulk))]
    return modes_of(pieces, law.variable, probe)


def modes_of(pieces: Sequence[Piece], x: sp.Symbol, probe: Probe) -> list[Peak]:
    """Return the peaks of a density that is known by its formulas alone: its modes, each with a width."""
    peaks = []
    for piece in pieces:
        _, without_constant = piece.formula.as_independent(x, as_Add=False)
        for term in sp.Add.make_args(without_constant):  # term by term, since one part of a mixture may hide another
            if term.has(x):
                own = piece._replace(formula=term)
                peaks += [Peak(mode, _width_around(mode, own, x, probe)) for mode in _modes(own, x, probe)]
    return distinct_peaks(peaks)


def _modes(piece: Piece, x: sp.Symbol, probe: Probe) -> list[Real]:
    """Return the local maxima of the formula on the piece, with each finite end from which it falls."""
    lo, hi = probe.value(piece.lo), probe.value(piece.hi)
    rate = log_derivative(piece.formula, x)
    if rate.has(sp.Derivative):  # as in the order of a Bessel function
        ahead, behind = (replace_free(piece.formula, {x: x + offset}) for offset in (_NUDGE, -_NUDGE))
        rate = sp.log(ahead / behind)
    slope = probe.function([rate], x)
    samples = [(point, slope(point)[0]) for point in search_grid(piece.formula, x, lo, hi, probe).points]
    samples = [(point, value) for point, value in samples if value and not mp.isnan(value)]
    if not samples:
        return []
    brackets = [(a, b) for (a, slope_a), (b, slope_b) in pairwise(samples) if slope_a > 0 > slope_b]
    with mp.workdps(10):  # a derivative of 0 makes the solver bisect, which spares the second derivative
        modes = [solve_monotone(lambda t: (slope(t)[0], 0), mp.zero, a, b, False)[0] for a, b in brackets[:_MAX_MODES]]
    (_, first_slope), (_, last_slope) = samples[0], samples[-1]
    if first_slope < 0 and mp.isfinite(lo):
        modes.append(lo)
    if last_slope > 0 and mp.isfinite(hi):
        modes.append(hi)
    return modes


def _width_around(mode: Real, piece: Piece, x: sp.Symbol, probe: Probe) -> Real:
    """Return, within a factor of 2, the distance d from a mode at which d times the density is greatest.

    That product is the mass for each doubling of the distance. For a normal law it is greatest at one standard
    deviation, and unlike a curvature it also serves at a kink or a pole.
    """
    lo, hi = probe.value(piece.lo), probe.value(piece.hi)
    density = probe.function([piece.formula], x)

    def mass_at(d: Real) -> Real:
        return d * max((abs(density(point)[0]) for point in (mode - d, mode + d) if lo < point < hi), default=0)

    d = min(mp.one, (hi - lo) / 4)
    for _ in range(_MAX_DOUBLINGS):
        if not (mass_at(d / 2) > mass_at(d) or mass_at(d) == 0):
            break
        d /= 2
    for _ in range(_MAX_DOUBLINGS):
        if not mass_at(2 * d) > mass_at(d):
            break
        d *= 2
    return d
