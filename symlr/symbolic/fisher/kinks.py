"""The delta functions that g_k holds where the signal moves a kink of the density.

Under Laplace noise log p(y|w) is -|y - w| less a constant. So g_1 = sign(y), and g_2 = -2 δ(y), though g_2 vanishes at
every y but one. In general let the kink lie at y = c + s(w), and let D(y, w) be the formula for log p above it less the
formula below it, with Taylor coefficients D_ab about (c, 0). The kink sweeps over the outputs from c to c + s(w), which
adds to log p the terms

    -Σ_n (-1)^n δ^(n)(y - c)/n! Σ_ab D_ab w^b s(w)^(a + n + 1)/(a + n + 1).
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import count

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import w, y
from symlr.symbolic.algebra.implicit import holds, is_closed, replace_free
from symlr.symbolic.algebra.tidy import reduced, tidy
from symlr.symbolic.channel.density import log_derivative
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.channel.taylor import TINY, NotDifferentiableError, Taylor, at_zero, resolved_near_zero
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.maps.limits import limit
from symlr.symbolic.maps.smooth import SWITCHES, Piece, smooth_pieces, with_floors
from symlr.symbolic.probe import Decisions, Probe


def delta_functions(derivation: Derivation, order: int) -> dict[sp.Expr, sp.Expr]:
    """Return each delta function in g_k, or derivative of one, with its weight.

    Up to the index there is none, since the derivation has refused a kink that is sharp enough.
    """
    law = derivation.model.law_at(TINY)
    if order <= derivation.index or not any(point.has(w) for point in law.breaks):
        return {}
    beside = replace(derivation.probe.extended({w: TINY}), decisions=Decisions())
    density, points = Cases(law.cases.pieces).piecewise(), [-sp.oo, *beside.decide_sorted(law.breaks), sp.oo]
    weights: dict[sp.Expr, sp.Expr] = {}
    for before, kink, after in zip(points, points[1:], points[2:], strict=False):
        sides = Piece(before, kink, density), Piece(kink, after, density)
        for delta, weight in _at_kink(resolved_near_zero(kink, beside), sides, order, beside) if kink.has(w) else ():
            weights[delta] = weights.get(delta, 0) + weight
    return {delta: tidy(weight) for delta, weight in weights.items() if beside.value(weight)}


def delta_places(derivation: Derivation, order: int) -> list[sp.Expr]:
    """Return the values of y at which g_k holds a delta function; every moving kink, if that cannot be worked out."""
    try:
        places = [y - delta.args[0] for delta in delta_functions(derivation, order)]
    except (UndecidedError, NotDifferentiableError):
        beside = derivation.probe.extended({w: TINY})
        kinks = (resolved_near_zero(point, beside) for point in derivation.model.law_at(TINY).breaks if point.has(w))
        places = [at_zero(kink, beside) for kink in kinks]
    return list(dict.fromkeys(places))


def first_delta_order(derivation: Derivation, highest: int) -> int | None:
    """Return the least k up to `highest` for which g_k holds a delta function: 2 under Laplace noise."""
    return next((k for k in range(derivation.index + 1, highest + 1) if delta_functions(derivation, k)), None)


def delta_share(derivation: Derivation, f: sp.Expr, order: int) -> sp.Expr:
    """Return what delta functions add to the coefficient of w^k in E f(Y), for a formula f in y.

    A term c δ(y - a) of g_k adds c p(a|0) f(a)/k!. That needs f to be continuous at a, and no delta function of a
    lower order, which other g_j would multiply. Under Laplace noise, with k = 2, it is -f(0)/2.
    """
    first = first_delta_order(derivation, order)
    if first is None:
        return sp.S.Zero
    beside = derivation.probe.extended({w: TINY}).unrecorded()
    density, total = Cases(derivation.model.law_at(sp.S.Zero).cases.pieces).piecewise(), sp.S.Zero
    density = replace_free(density, {w: sp.S.Zero})
    for delta, weight in delta_functions(derivation, first).items():
        place = y - delta.args[0]
        below, above = (_one_sided(f * density, place, side, derivation.probe) for side in (-1, 1))
        if first < order or len(delta.args) > 1 or beside.value(above - below) != 0:
            raise NotDifferentiableError(order, f"g_{first} holds a delta function at y = {place}")
        total += weight * above
    return total / sp.factorial(order)


def _one_sided(f: sp.Expr, place: sp.Expr, side: int, probe: Probe) -> sp.Expr:
    """Return the limit of a formula in y with kinks and jumps, from above (`side` 1) or from below."""
    if side > 0:
        nearest = smooth_pieces(Piece(place, sp.oo, with_floors(f)), y, probe)[0]
    else:
        nearest = smooth_pieces(Piece(-sp.oo, place, with_floors(f)), y, probe)[-1]
    return limit(nearest.formula, y, place, side, probe)


def _at_kink(kink: sp.Expr, sides: tuple[Piece, Piece], order: int, beside: Probe) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Yield the terms of one kink, which lies between two smooth `sides` of the density."""
    place = at_zero(kink, beside)
    speeds = [] if place.is_infinite else Taylor(kink.diff(w), beside).up_to(order)
    shift = sp.Poly(sum(speed * w**j / sp.factorial(j) for j, speed in enumerate(speeds, 1)), w)  # s(w)
    if shift.is_zero:
        return
    below, above = (_smooth_formula(side, order, beside) for side in sides)
    if below == 0 or above == 0:
        # Where a density falls to zero, log p has a pole, which the pointwise formula shows.
        height = limit(at_zero(below + above, beside), y, place, 1 if below == 0 else -1, beside)
        if height.is_infinite or beside.value(height):
            raise NotDifferentiableError(order, f"the density jumps from zero at y = {place}, which moves with w")
        return
    lower, upper = _log_series(below, place, -1, beside), _log_series(above, place, 1, beside)
    terms = []
    for n in range(order):
        total = sp.S.Zero
        for a, b, share in _shares(shift, n, order):
            if holds(sp.Tuple(upper(a, b), lower(a, b)), sp.oo, -sp.oo, sp.zoo):
                return  # a cusp, beside which the pointwise formula is not integrable
            total += (upper(a, b) - lower(a, b)) * share
        delta = sp.DiracDelta(y - place, *([n] if n else []), evaluate=False)  # or sympy may turn its argument round
        terms.append((delta, -((-1) ** n) * sp.factorial(order) / sp.factorial(n) * total))
    yield from terms


def _shares(shift: sp.Poly, n: int, order: int) -> Iterator[tuple[int, int, sp.Expr]]:
    """Yield a, b and the coefficient of w^k in w^b s(w)^(a + n + 1)/(a + n + 1), wherever that is not zero."""
    for a in count():
        terms = [(power, factor) for (power,), factor in (shift ** (a + n + 1)).terms() if power <= order]
        if not terms:
            return
        yield from ((a, order - power, factor / (a + n + 1)) for power, factor in terms)


def _smooth_formula(side: Piece, order: int, beside: Probe) -> sp.Expr:
    """Return the formula that the density has on an interval with no kink in it."""
    formula = with_floors(side.formula)
    if any(part.has(*SWITCHES) for part in formula.atoms(sp.Sum, sp.Integral)):
        raise UndecidedError(
            f"g_{order} may hold a delta function, since w moves a kink of the density. symlr cannot work it out where "
            "the kink lies inside a sum or an integral."
        )
    inside = beside.extended({y: replace_free(side.middle, {w: TINY})})
    for variable in (y, w):
        (piece,) = smooth_pieces(Piece(-sp.oo, sp.oo, formula), sp.Dummy(), inside, signal=variable)
        formula = piece.formula
    return formula


def _log_series(density: sp.Expr, place: sp.Expr, side: int, beside: Probe) -> Callable[[int, int], sp.Expr]:
    """Return the coefficient of (y - place)^a w^b in the logarithm of a density, as y comes from one side."""
    in_w = Taylor(log_derivative(density, w), beside)

    @cache
    def derivative(a: int, b: int) -> sp.Expr:
        if a == 0:
            return in_w.up_to(b)[-1] if b else sp.log(at_zero(density, beside))
        slope = log_derivative(at_zero(density, beside), y) if (a, b) == (1, 0) else derivative(a - 1, b).diff(y)
        return reduced(slope) if is_closed(slope) else slope

    @cache
    def coefficient(a: int, b: int) -> sp.Expr:
        return limit(derivative(a, b), y, place, side, beside) / (sp.factorial(a) * sp.factorial(b))

    return coefficient
