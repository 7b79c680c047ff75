"""Find the unbounded intervals on which a map is periodic, and take one period of each.

There are three kinds, tried in this order:

- periodic on the whole line, as sin(z) and mod(z, 1) are;
- periodic on a half-line, as cos(relu(z)) is;
- periodic in a phase, as mod(z**2, 1) is in z**2. See `translates`.

>>> (part,) = periodic_parts(Piece(-sp.oo, sp.oo, sp.sin(z) ** 2), Probe())
>>> part.piece, part.translates.period
(Piece(lo=-pi/2, hi=pi/2, formula=sin(z)**2), pi)

A period is proved, by showing that h(z + period) - h(z) reduces to zero. floor(z) itself has none: it goes to `floors`.
"""

from functools import reduce

import sympy as sp

from symlr.language.symbols import parameters_of, w, z
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import multiply_out, reduced
from symlr.symbolic.maps.inverse import inverse
from symlr.symbolic.maps.layers import INNER, outer_of
from symlr.symbolic.maps.linear import linear_form, linear_parts, substituted
from symlr.symbolic.maps.smooth import REPEATING, Piece, cut, direction, image, is_defined, smooth_pieces
from symlr.symbolic.maps.translates import ONCE, MapPart, Translates
from symlr.symbolic.maps.zeros import zeros
from symlr.symbolic.probe import Probe


def periodic_parts(whole: Piece, probe: Probe) -> list[MapPart]:
    """Cut a map of z into one period of each interval on which it is periodic, and the intervals that are left."""
    if _innermost_phase(whole.formula) is None:
        return [MapPart(whole)]
    if period := _one_period(Piece(-sp.oo, sp.oo, whole.formula), z, probe):
        return [period]
    pieces = smooth_pieces(whole, z, probe, signal=w, leave_repeating=True)
    formulas = {piece.formula for piece in pieces}
    # The switches may make no difference: cos(abs(z)) is cos(z) on both sides.
    if len(formulas) == 1 and (period := _one_period(Piece(-sp.oo, sp.oo, formulas.pop()), z, probe)):
        return [period]
    parts = [part for piece in pieces for part in _in_phase(piece, probe)]
    if all(part.translates == ONCE for part in parts):
        return [MapPart(whole)]
    return parts


def _innermost_phase(h: sp.Expr) -> sp.Expr | None:
    """Return the argument of an innermost periodic function or floor, without its shift and scale; None if h has none.

    For ``exp(sin(3*z**2 + 1))`` it is z**2.
    """
    for call in sp.ordered(h.atoms(*REPEATING)):
        argument = call.args[0]
        if not argument.has(z) or any(inner.has(z) for inner in argument.atoms(*REPEATING)):
            continue
        if linear_form(argument, z):
            return z
        _, unshifted = argument.as_independent(z, as_Add=True)
        _, unscaled = unshifted.as_independent(z, as_Add=False)
        return unscaled
    return None


def _in_phase(piece: Piece, probe: Probe) -> list[MapPart]:
    """Cut a piece at the stationary points of its phase. Take one period of each part where the phase is unbounded.

    sin(z**2) is cut at 0. Its phase is z**2 on the right, and -z**2 on the left, where it is -sin of that phase.
    """
    phase = _innermost_phase(piece.formula)
    if phase is None or phase.has(w) or not is_defined(piece._replace(formula=phase), z, probe):
        return [MapPart(piece)]
    outer = outer_of(piece.formula, phase, z)
    if outer is None:
        return [MapPart(piece)]
    outer = replace_free(outer, {INNER: z})
    if _period(outer) is None:
        return [MapPart(piece)]
    parts = []
    for part in cut(piece, zeros(phase.diff(z), z, piece.lo, piece.hi, probe)):
        # A phase must rise. Where it falls, take its negative, and mirror the outer function to match.
        sign = direction(part._replace(formula=phase), z, probe)
        period = _one_period(part._replace(formula=substituted(outer, z, sign * z)), sign * phase, probe)
        parts.append(period or MapPart(part))
    return parts


def _one_period(piece: Piece, phase: sp.Expr, probe: Probe) -> MapPart | None:
    """Return one period with its translates, or None if the phase is bounded or the formula is not periodic.

    The ends of `piece` are values of z, while its formula is a function of the phase, which rises between them.
    """
    lo, hi = image(piece._replace(formula=phase), z, probe)
    if not (lo.is_infinite or hi.is_infinite):
        return None
    period = _period(piece.formula)
    if period is None:
        return None
    period *= probe.decide_sign(period)
    # Translate 0 is the period next to the finite end, if there is one.
    if lo.is_infinite and hi.is_infinite:
        first, last, origin = lo, hi, _centre(piece.formula) - period / 2
    elif lo.is_infinite:
        first, last, origin = lo, sp.S.Zero, hi - period
    else:
        first, last, origin = sp.S.Zero, hi, lo
    inverse_phase = inverse(phase, z, z, piece.lo, piece.hi, probe)
    translates = Translates(period, first, last, piece.lo, piece.hi, phase, inverse_phase)
    return MapPart(Piece(origin, origin + period, piece.formula), translates)


def _centre(h: sp.Expr) -> sp.Expr:
    """Return the middle of the period to take: 0, or -b for sin(z + b), whose pieces are then alike at all b."""
    for rate, shift in linear_parts(h, z):
        centre = multiply_out(-shift / rate)
        if parameters_of(centre) and not centre.has(w):
            return centre
    return sp.S.Zero


def _period(h: sp.Expr) -> sp.Expr | None:
    """Return a period of h, of either sign, or None.

    The candidates are the least common period of its periodic functions and floors, and half of that, as for sin(z)**2.
    """
    periods = []
    for call in h.atoms(*REPEATING):
        # Inner floors are dropped, since floor(floor(z)/2) climbs at the mean rate of z/2.
        form = linear_form(call.args[0].replace(sp.floor, lambda inner: inner), z)
        if form and form[0] != 0:
            own_period = 1 if isinstance(call, sp.floor) else 2 * sp.pi
            periods.append(own_period / form[0])
    ratios = [reduced(period / periods[0]) for period in periods]
    if not periods or not all(ratio.is_Rational for ratio in ratios):
        return None
    common = periods[0] * reduce(sp.lcm, map(abs, ratios))
    unshifted = shifted(h, sp.S.Zero)  # h, in the same form as what it is compared with
    for period in (common / 2, common):
        if reduced(shifted(h, period) - unshifted) == 0:
            return period
    return None


def shifted(h: sp.Basic, shift: sp.Expr) -> sp.Expr:
    """Return h(z + shift), in a form from which sympy drops whole periods."""
    if not h.has(z):
        return h
    if isinstance(h, sp.Expr) and (form := linear_form(h, z)):
        return multiply_out(h) + multiply_out(form[0] * shift)
    if isinstance(h, sp.floor):  # sympy takes the 1 out of floor(z + 1), but not out of floor(z + 3/2)
        argument = shifted(h.args[0], shift)
        whole = sp.floor(argument.as_coeff_Add()[0])
        return sp.floor(argument - whole) + whole
    return h.func(*(shifted(argument, shift) for argument in h.args))
