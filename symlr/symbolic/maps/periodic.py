"""Find the endless stretches on which a map repeats itself, as sin(u), cos(relu(u)) and mod(u**2, 1) do."""

from functools import reduce

import sympy as sp

from symlr.language.symbols import parameters_of, w, z
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import multiply_out, reduced
from symlr.symbolic.maps.inverse import inverse
from symlr.symbolic.maps.layers import INNER, outer_of
from symlr.symbolic.maps.smooth import REPEATING, Piece, cut, direction, image, is_defined, smooth_pieces
from symlr.symbolic.maps.translates import ONCE, Copies, MapPart
from symlr.symbolic.maps.zeros import linear_form, linear_parts, substituted, zeros
from symlr.symbolic.probe import Probe


def waves(whole: Piece, probe: Probe) -> list[MapPart]:
    """Cut a map of z into one period of each stretch on which it repeats, and the stretches that are left."""
    if not _phases(whole.formula):
        return [MapPart(whole)]
    if wave := _wave(whole._replace(lo=-sp.oo, hi=sp.oo), z, probe):
        return [wave]
    stretches = smooth_pieces(whole, z, probe, signal=w, leave_waves=True)
    formulas = {stretch.formula for stretch in stretches}
    if len(formulas) == 1 and (wave := _wave(Piece(-sp.oo, sp.oo, formulas.pop()), z, probe)):  # as for cos(abs(z))
        return [wave]
    parts = [part for stretch in stretches for part in _by_phase(stretch, probe)]
    return [MapPart(whole)] if all(part.copies == ONCE for part in parts) else parts


def _phases(h: sp.Expr) -> list[sp.Expr]:
    """Return the arguments of the innermost waves and floors, without their shifts and scales."""
    arguments = [call.args[0] for call in sp.ordered(h.atoms(*REPEATING)) if call.has(z)]
    innermost = [a for a in arguments if not any(call.has(z) for call in a.atoms(*REPEATING))]
    return [
        z if linear_form(a, z) else a.as_independent(z, as_Add=True)[1].as_independent(z, as_Add=False)[1]
        for a in innermost
    ]


def _by_phase(stretch: Piece, probe: Probe) -> list[MapPart]:
    """Cut a stretch where its phase is level, and take one period of each part on which the phase has no bound."""
    phase = next(iter(_phases(stretch.formula)), None)
    if phase is None or phase.has(w) or not is_defined(stretch._replace(formula=phase), z, probe):
        return [MapPart(stretch)]
    outer = outer_of(stretch.formula, phase, z)
    if outer is None or _period(outer := replace_free(outer, {INNER: z})) is None:
        return [MapPart(stretch)]
    parts = []
    for part in cut(stretch, zeros(phase.diff(z), z, stretch.lo, stretch.hi, probe)):
        sense = direction(part._replace(formula=phase), z, probe)
        wave = _wave(part._replace(formula=substituted(outer, z, sense * z)), sense * phase, probe)
        parts.append(wave or MapPart(part))
    return parts


def _wave(stretch: Piece, phase: sp.Expr, probe: Probe) -> MapPart | None:
    """Return one period, if the phase has no bound on the stretch and its formula, a function of the phase, repeats."""
    lo, hi = image(stretch._replace(formula=phase), z, probe)
    if not (lo.is_infinite or hi.is_infinite) or (period := _period(stretch.formula)) is None:
        return None
    period *= probe.sign(period)
    first, last = (end if end.is_infinite else sp.S.Zero for end in (lo, hi))
    if lo.is_infinite and hi.is_infinite:
        # The window follows a shift that is a free parameter, so that the pieces are the same at all its values.
        shifts = (multiply_out(-b / a) for a, b in linear_parts(stretch.formula, z))
        lo = next((shift for shift in shifts if parameters_of(shift) and not shift.has(w)), 0) - period / 2
    elif lo.is_infinite:
        lo = hi - period
    place = inverse(phase, z, z, stretch.lo, stretch.hi, probe)
    copies = Copies(period, first, last, stretch.lo, stretch.hi, phase, place)
    return MapPart(Piece(lo, lo + period, stretch.formula), copies)


def _period(h: sp.Expr) -> sp.Expr | None:
    """Return a period of h, of either sign: the common period of its waves and floors, or half of that."""
    periods = []
    for node in h.atoms(*REPEATING):
        # floor(floor(z)/2) climbs at the mean rate of z/2
        form = linear_form(node.args[0].replace(sp.floor, lambda inner: inner), z)
        if form and form[0] != 0:
            periods.append((1 if isinstance(node, sp.floor) else 2 * sp.pi) / form[0])
    ratios = [reduced(period / periods[0]) for period in periods]
    if not periods or not all(ratio.is_Rational for ratio in ratios):
        return None
    common, base = periods[0] * reduce(sp.lcm, map(abs, ratios)), shifted(h, sp.S.Zero)
    return next((period for period in (common / 2, common) if reduced(shifted(h, period) - base) == 0), None)


def shifted(h: sp.Expr, shift: sp.Expr) -> sp.Expr:
    """Return h(z + shift), in a form in which whole periods drop out."""

    def move(e: sp.Basic) -> sp.Basic:
        if not e.has(z):
            return e
        if isinstance(e, sp.Expr) and (form := linear_form(e, z)):
            return multiply_out(e) + multiply_out(form[0] * shift)
        if isinstance(e, sp.floor):  # sympy takes the 1 out of floor(z + 1), but not out of floor(z + 3/2)
            whole = sp.floor((inner := move(e.args[0])).as_coeff_Add()[0])
            return sp.floor(inner - whole) + whole
        return e.func(*map(move, e.args))

    return move(h)
