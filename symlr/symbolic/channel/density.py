"""A density analysed: its smooth pieces, where its mass lies, its normalising constant and its probabilities."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import sympy as sp

from symlr.errors import InputError, IrregularChannelError, UndecidedError
from symlr.language.distribution import Distribution
from symlr.precise.context import Real, mp
from symlr.precise.nodes import BOUND
from symlr.precise.quadrature import Peak, end_exponents, integrate
from symlr.precise.roots import solve_monotone
from symlr.symbolic.algebra.implicit import Integral, replace_free
from symlr.symbolic.algebra.tidy import reduced, tidy
from symlr.symbolic.closed.integrals import definite
from symlr.symbolic.maps.smooth import Piece, cut, smooth_pieces, with_floors
from symlr.symbolic.maps.zeros import EndlessError, search_grid, zeros
from symlr.symbolic.probe import Probe

_NUDGE = sp.Rational(1, 1000)  # the step of a difference that stands for a slope, in the search for a mode


class NotADensityError(InputError):
    """The formula is negative or undefined somewhere, or does not have the mass it should."""


class InfiniteMassError(IrregularChannelError):
    """The formula cannot be normalised."""


class Density:
    """A continuous law that does not depend on the signal. `what` names it in messages."""

    def __init__(self, law: Distribution, probe: Probe, what: str) -> None:
        self.law, self.variable = law, law.variable
        self.pieces = positive_pieces(law, probe, what)
        self.peaks = locate_mass(law, self.pieces, probe)
        self.probe = probe = probe.with_mass(self.peaks)  # for whatever integrates over this law
        self.normaliser = sp.S.One if law.name else self._total(what)
        self.pieces = [piece._replace(formula=piece.formula / self.normaliser) for piece in self.pieces]
        self.breaks = breaks_of(self.pieces, probe)
        self.everywhere = law.everywhere / self.normaliser

    def _total(self, what: str) -> sp.Expr:
        probe, total = self.probe, sp.S.Zero
        for piece in self.pieces:
            if (end := divergent_end(piece, self.variable, self.peaks, probe)) is not None:
                raise InfiniteMassError(
                    f"{what} cannot be normalised: its integral diverges at {self.variable} = {end}."
                )
            total += integral_over(piece.formula, piece, self.variable, self.peaks, probe)
        # A density that was typed with its constant, or came from sympy.stats, needs no integral below the line.
        return sp.S.One if total.has(sp.Integral) and _is_one(total, probe) else tidy(total)

    def piece_at(self, point: sp.Expr, probe: Probe) -> Piece | None:
        """Return the piece that holds a constant, or None where the density is zero."""
        return next((p for p in self.pieces if probe.compare(p.lo, point) <= 0 < probe.compare(p.hi, point)), None)

    def mass(self, lo: sp.Expr, hi: sp.Expr) -> sp.Expr:
        """Return the probability of an interval, whose ends may hold the signal or a step number."""
        total = sp.S.Zero
        for piece in self.pieces:
            a, b = self._clip(lo, piece), self._clip(hi, piece)
            if a != b:
                total += self.mass_within(piece, a, b)
        return total

    def mass_within(self, piece: Piece, lo: sp.Expr, hi: sp.Expr) -> sp.Expr:
        """Return the probability of an interval that lies in one piece."""
        closed = definite(piece.formula, self.variable, (lo, hi), (piece.lo, piece.hi), self.probe)
        return unevaluated(piece.formula, self.variable, lo, hi) if closed is None else closed

    def _clip(self, end: sp.Expr, piece: Piece) -> sp.Expr:
        if end.free_symbols <= set(self.probe.values):
            compare = self.probe.compare
            return piece.lo if compare(end, piece.lo) <= 0 else piece.hi if compare(end, piece.hi) >= 0 else end
        end = end if piece.lo.is_infinite else sp.Max(end, piece.lo, evaluate=False)
        return end if piece.hi.is_infinite else sp.Min(end, piece.hi, evaluate=False)


def breaks_of(pieces: Sequence[Piece], probe: Probe) -> list[sp.Expr]:
    """Return the finite ends of the pieces, in rising order."""
    return probe.ordered([end for piece in pieces for end in piece[:2] if not end.is_infinite])


def _is_one(total: sp.Expr, probe: Probe) -> bool:
    if not abs(probe.value(total) - 1) < 1e-12:
        return False
    with mp.workdps(50):
        return bool(abs(probe.value(total) - 1) < 1e-36)


def unevaluated(f: sp.Expr, x: sp.Symbol, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Return the integral of f as it stands."""
    constant, rest = f.as_independent(x, as_Add=False)
    return constant * Integral(replace_free(rest, {x: BOUND}), (BOUND, a, b))


def integral_over(f: sp.Expr, piece: Piece, x: sp.Symbol, peaks: Sequence[Peak], probe: Probe) -> sp.Expr:
    """Return the integral of f over the piece: a closed form if one is found and quadrature agrees with it."""
    ends = piece.lo, piece.hi
    closed = definite(f, x, ends, ends, probe)
    if closed is not None:
        lo, hi = map(probe.value, ends)
        (value,) = integrate(probe.function([f], x), lo, hi, peaks, 14)
        # The modulus has a kink wherever f changes sign, and only its size is needed.
        (scale,) = integrate(probe.function([sp.Abs(f, evaluate=False)], x), lo, hi, peaks, 2)
        if abs(probe.value(closed) - value) < 1e-11 * scale:
            return closed
    return unevaluated(f, x, *ends)


def divergent_end(piece: Piece, x: sp.Symbol, peaks: Sequence[Peak], probe: Probe) -> sp.Expr | None:
    """Return an end at which the integral of the piece's formula diverges, if there is one."""
    f, (lo, hi) = probe.function([piece.formula], x), map(probe.value, piece[:2])
    for end, value, inward in ((piece.lo, lo, 1), (piece.hi, hi, -1)):
        if end_exponents(f, value, inward, end_scale(value, hi - lo, peaks))[0] < DIVERGENT:
            return end
    return None


DIVERGENT = 1e-6  # an end exponent below this is zero or negative, to the accuracy of its estimate


def end_scale(end: Real, length: Real, peaks: Sequence[Peak]) -> Real:
    """Return the distance beyond which (or within which, at a finite end) an integrand follows its power law."""
    if mp.isinf(end):
        return max([abs(centre) + width for centre, width in peaks], default=mp.one)
    return min([length, *(width for _, width in peaks)] if peaks else [length, mp.one])


@lru_cache(maxsize=1024)
def derivative_ratio(density: sp.Expr, x: sp.Symbol, order: int) -> sp.Expr:
    """Return the density's derivative of this order over the density. Constants never enter."""
    if order == 0:
        return sp.S.One
    if order == 1:
        return reduced(log_derivative(density, x))
    lower = derivative_ratio(density, x, order - 1)
    return reduced(lower.diff(x) + derivative_ratio(density, x, 1) * lower)


def log_derivative(f: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Differentiate log f factor by factor."""
    total = sp.S.Zero
    for base, exponent in (factor.as_base_exp() for factor in sp.Mul.make_args(f) if factor.has(x)):
        if exponent.has(x):
            total += exponent.diff(x) * sp.log(base)
        if base.has(x):
            total += exponent * base.diff(x) / base
    return total


def positive_pieces(law: Distribution, probe: Probe, what: str, signal: sp.Symbol | None = None) -> list[Piece]:
    """Return the smooth pieces on which the density is positive, cut also where it touches zero."""
    x, pieces = law.variable, []
    if probe.compare(law.lo, law.hi) >= 0:
        raise NotADensityError(f"{what} has an empty support.")
    # A named law is positive inside its support, and so is a mixture of them.
    has_no_zero = bool(law.name) or (bool(law.parts) and all(p.name and probe.sign(c) > 0 for c, p in law.parts))
    for smooth in smooth_pieces(Piece(law.lo, law.hi, with_floors(law.density)), x, probe, signal):
        if any(floor.has(x) for floor in smooth.formula.atoms(sp.floor)):
            raise UndecidedError(f"{what} has infinitely many pieces, which symlr cannot follow. Bound its support.")
        if smooth.formula == 0:
            continue
        try:
            parts = [smooth] if has_no_zero else cut(smooth, zeros(smooth.formula, x, smooth.lo, smooth.hi, probe))
        except EndlessError:
            raise UndecidedError(f"{what} has more zeros than symlr can follow. Bound its support.") from None
        for piece in parts:
            value = probe.at(piece.formula, x, piece.inside(probe))
            if not value >= 0 or mp.isinf(value):
                raise NotADensityError(
                    f"{what} is {'negative' if value < 0 else 'not a real number'} for {x} between {piece.lo} and "
                    f"{piece.hi}. Correct it, or give its support."
                )
            pieces.append(piece)
    if not pieces:
        raise NotADensityError(f"{what} is zero everywhere.")
    return pieces


def locate_mass(law: Distribution, pieces: Sequence[Piece], probe: Probe) -> list[Peak]:
    """Return the modes of the density, with their widths."""
    return [Peak(*map(probe.value, law.bulk))] if law.bulk else modes_of(pieces, law.variable, probe)


def modes_of(pieces: Sequence[Piece], x: sp.Symbol, probe: Probe) -> list[Peak]:
    """Return the modes of a density that is known by its formulas alone."""
    peaks: list[Peak] = []
    for piece in pieces:
        # Term by term, since one part of a mixture may hide another.
        for term in sp.Add.make_args(piece.formula.as_independent(x, as_Add=False)[1]):
            for peak in _modes(piece._replace(formula=term), x, probe):
                if all(abs(peak.centre - c) > s or not s / 3 < peak.width < 3 * s for c, s in peaks):
                    peaks.append(peak)
    return peaks


def _modes(piece: Piece, x: sp.Symbol, probe: Probe) -> list[Peak]:
    if not piece.formula.has(x):
        return []
    lo, hi = probe.value(piece.lo), probe.value(piece.hi)
    rate = log_derivative(piece.formula, x)
    if rate.has(sp.Derivative):  # as in the order of a Bessel function
        ahead, behind = (replace_free(piece.formula, {x: x + step}) for step in (_NUDGE, -_NUDGE))
        rate = sp.log(ahead / behind)
    height, slope = probe.function([piece.formula], x), probe.function([rate], x)
    signs = [(point, slope(point)[0]) for point in search_grid(piece.formula, x, lo, hi, probe)[0]]
    signs = [(point, value) for point, value in signs if value and not mp.isnan(value)]
    brackets = [(a, b) for (a, rise), (b, fall) in pairwise(signs) if rise > 0 > fall]
    with mp.workdps(10):
        centres = [solve_monotone(lambda t: (slope(t)[0], 0), mp.zero, a, b, False)[0] for a, b in brackets[:16]]
    if signs:
        centres += [end for end, falls in ((lo, signs[0][1] < 0), (hi, signs[-1][1] > 0)) if falls and mp.isfinite(end)]

    def width(centre: Real) -> Real:
        """Find the distance d at which d times the density is greatest: that is where the mass lies."""

        def held(d: Real) -> Real:
            return d * max((abs(height(t)[0]) for t in (centre - d, centre + d) if lo < t < hi), default=0)

        d = min(mp.one, (hi - lo) / 4)
        for factor in (0.5, 2):
            for _ in range(120):
                if not (held(d * factor) > held(d) or (factor < 1 and not held(d))):
                    break
                d *= factor
        return d

    return [Peak(centre, width(centre)) for centre in centres]
