"""Cut a formula into intervals on which it is smooth, with abs, sign, max and floor resolved on each."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import sympy as sp
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from symlr.errors import UndecidedError
from symlr.language.symbols import w
from symlr.precise.context import Real, between, mp
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.maps.limits import limit
from symlr.symbolic.maps.zeros import EndlessError, zeros
from symlr.symbolic.probe import Probe

MAX_PIECES = 300
SWITCHES = (sp.Abs, sp.sign, sp.Heaviside, sp.Max, sp.Min, sp.Piecewise, sp.floor)
REPEATING = (TrigonometricFunction, sp.floor)  # the functions that can give a map infinitely many pieces


class Piece(NamedTuple):
    """An interval and the formula that holds on it."""

    lo: sp.Expr
    hi: sp.Expr
    formula: sp.Expr

    def inside(self, probe: Probe, fraction: float = 0.4142135623) -> Real:
        """Return an unremarkable point of the interval."""
        lo, hi = probe.value(self.lo), probe.value(self.hi)
        with mp.workprec(3 * mp.prec):  # the interval may be as short as a tiny signal makes it
            return between(lo, hi, fraction)

    @property
    def middle(self) -> sp.Expr:
        """An exact point that lies inside the interval at all values of the parameters."""
        if self.lo.is_infinite:
            return sp.S.Zero if self.hi.is_infinite else self.hi - 1
        return self.lo + 1 if self.hi.is_infinite else (self.lo + self.hi) / 2


def with_floors(expression: sp.Expr) -> sp.Expr:
    """Write mod and ceiling through floor."""
    expression = expression.replace(sp.Mod, lambda a, m: a - m * sp.floor(a / m))
    return expression.replace(sp.ceiling, lambda a: -sp.floor(-a))


def smooth_pieces(
    piece: Piece, u: sp.Symbol, probe: Probe, signal: sp.Symbol | None = None, leave_waves: bool = False
) -> list[Piece]:
    """Return smooth pieces in order. A floor that takes infinitely many values is left in the formula.

    Switches that hold `signal` but not u are resolved too, at the probe's value of it. With `leave_waves`, every floor
    is left, and so is each switch that a floor or a trigonometric function throws.
    """
    variables = (u,) if signal is None else (u, signal)
    pieces = list(islice(_split(piece, u, variables, probe, frozenset(), leave_waves), MAX_PIECES + 1))
    if len(pieces) > MAX_PIECES:
        raise too_many()
    return pieces


def too_many() -> UndecidedError:
    """Return the error for a formula with more pieces than the limit."""
    return UndecidedError(f"The formula has more than {MAX_PIECES} pieces, which is symlr's limit.")


def cut(piece: Piece, points: list[sp.Expr]) -> list[Piece]:
    """Cut the piece at ordered interior points."""
    return [Piece(lo, hi, piece.formula) for lo, hi in pairwise([piece.lo, *points, piece.hi])]


def monotone_pieces(piece: Piece, u: sp.Symbol, probe: Probe) -> list[Piece]:
    """Cut a smooth piece at its turning points."""
    slope = piece.formula.diff(u)
    # Where the signal shifts a level point, as in z**3 + w, a singularity of the density moves: it must be an edge.
    if piece.formula.has(w) and u != w:
        lag = reduced(slope / piece.formula.diff(w)).as_numer_denom()[0] if piece.formula.diff(w) != 0 else sp.S.One
        stalls = zeros(lag, u, piece.lo, piece.hi, probe)
    else:
        stalls = []
    try:
        level = zeros(slope, u, piece.lo, piece.hi, probe)
    except EndlessError:  # u + sin(u) is level without end, but never turns
        level = zeros(slope, u, piece.lo, piece.hi, probe, touching=False)
    parts = cut(piece, probe.ordered([*stalls, *level]))
    merged = parts[:1]
    for part in parts[1:]:
        if part.lo not in stalls and direction(part, u, probe) == direction(merged[-1], u, probe):
            merged[-1] = merged[-1]._replace(hi=part.hi)
        else:
            merged.append(part)
    # Among several branches, a level point is a singularity of the average over them, so it stays an edge.
    return merged if len(merged) == 1 else parts


def direction(piece: Piece, u: sp.Symbol, probe: Probe) -> int:
    """Return 1 if a monotone piece rises, -1 if it falls and 0 if it is flat."""
    return _sign_on(piece.formula.diff(u), piece, u, probe)


def image(piece: Piece, u: sp.Symbol, probe: Probe) -> tuple[sp.Expr, sp.Expr]:
    """Return the formula's limits at the lower and at the upper end."""
    return limit(piece.formula, u, piece.lo, 1, probe), limit(piece.formula, u, piece.hi, -1, probe)


def is_defined(piece: Piece, u: sp.Symbol, probe: Probe) -> bool:
    """Whether the formula of a smooth piece is real and finite."""
    return bool(mp.isfinite(probe.at(piece.formula, u, piece.inside(probe))))


def _sign_on(f: sp.Expr, piece: Piece, u: sp.Symbol, probe: Probe) -> int:
    if not f.has(u):
        return probe.sign(f)
    function = probe.function([f], u)
    values = (function(piece.inside(probe, fraction))[0] for fraction in (0.4142135623, 0.7320508, 0.0923))
    return next((1 if value > 0 else -1 for value in values if value and not mp.isnan(value)), 0)


def _split(
    piece: Piece,
    u: sp.Symbol,
    variables: tuple[sp.Symbol, ...],
    probe: Probe,
    done: frozenset[sp.Basic],
    leave_waves: bool,
) -> Iterator[Piece]:
    """Deal with the innermost node that is not smooth, then with the rest on each resulting piece."""
    rough = _rough_nodes(piece.formula, variables, done)
    node = next((node for node in rough if not (leave_waves and _follows_a_wave(node, u))), None)
    if node is None:
        yield piece
        return
    if isinstance(node, sp.floor):
        parts = _floor_pieces(piece, node, u, probe)
    else:
        points = [root for f in break_functions(node) if f.has(u) for root in zeros(f, u, piece.lo, piece.hi, probe)]
        parts = cut(piece, probe.ordered(points))
        if isinstance(node, SWITCHES):
            parts = [_replaced(part, node, _resolve(node, part, u, probe)) for part in parts]
    for part in parts:
        yield from _split(part, u, variables, probe, done | {node}, leave_waves)


def _replaced(piece: Piece, node: sp.Basic, value: sp.Basic) -> Piece:
    return piece._replace(formula=replace_free(piece.formula, {node: value}))


def _rough_nodes(e: sp.Basic, variables: tuple[sp.Symbol, ...], done: frozenset[sp.Basic]) -> Iterator[sp.Basic]:
    """Yield the nodes that may not be smooth and are yet to be dealt with, from the inside out."""
    if not e.args or not e.has(*variables) or (e in done and isinstance(e, sp.floor)):
        return
    # A case of a Piecewise may be undefined where it does not apply, so its conditions go first.
    deciding = [case.cond for case in e.args] if isinstance(e, sp.Piecewise) else e.args
    for argument in deciding:
        yield from _rough_nodes(argument, variables, done)
    holds_stair = any(floor in done for argument in deciding for floor in argument.atoms(sp.floor))
    if not holds_stair and (isinstance(e, SWITCHES) or (e not in done and break_functions(e))):
        yield e


def _follows_a_wave(node: sp.Basic, u: sp.Symbol) -> bool:
    return any(call.has(u) for f in break_functions(node) or [node] for call in f.atoms(*REPEATING))


def break_functions(node: sp.Basic) -> list[sp.Expr]:
    """Return the functions at whose zeros the node stops being smooth."""
    if isinstance(node, sp.Abs | sp.sign | sp.Heaviside | sp.log | sp.gamma):
        return [node.args[0]]
    if isinstance(node, sp.Max | sp.Min):
        return [a - b for i, a in enumerate(node.args) for b in node.args[:i]]
    if isinstance(node, sp.Piecewise):
        return [r.lhs - r.rhs for case in node.args for r in case.cond.atoms(sp.Rel)]
    if node.is_Pow and not (node.exp.is_Integer and node.exp > 0) and not node.base.is_positive:
        return [node.base]
    if isinstance(node, sp.tan | sp.sec):
        return [sp.cos(node.args[0])]
    if isinstance(node, sp.cot | sp.csc):
        return [sp.sin(node.args[0])]
    if isinstance(node, sp.coth | sp.csch | sp.acot | sp.acsch):
        return [node.args[0]]
    if isinstance(node, sp.asin | sp.acos | sp.atanh | sp.acosh | sp.acoth | sp.asec | sp.acsc | sp.asech):
        return [node.args[0] - 1, node.args[0] + 1, *([node.args[0]] if isinstance(node, sp.asech) else [])]
    return []


def _resolve(node: sp.Basic, piece: Piece, u: sp.Symbol, probe: Probe) -> sp.Expr:
    def sign(f: sp.Expr) -> int:
        return _sign_on(f, piece, u, probe)

    if isinstance(node, sp.Piecewise):
        for value, condition in node.args:
            if condition.xreplace({r: r.func(sign(r.lhs - r.rhs), 0) for r in condition.atoms(sp.Rel)}):
                return value
        return sp.nan
    best, *others = node.args
    if not is_defined(piece._replace(formula=best), u, probe):
        return sp.nan
    if isinstance(node, sp.Max | sp.Min):
        for other in others:
            if not is_defined(piece._replace(formula=other), u, probe):
                return sp.nan
            if sign(other - best) == (1 if isinstance(node, sp.Max) else -1):
                best = other
        return best
    return best * sign(best) if isinstance(node, sp.Abs) else node.func(sign(best), *others)


def _floor_pieces(piece: Piece, node: sp.floor, u: sp.Symbol, probe: Probe) -> list[Piece]:
    inner = node.args[0]
    if not inner.has(u):
        return [_replaced(piece, node, sp.Integer(whole_part(inner, probe)))]
    parts = []
    for part in monotone_pieces(piece._replace(formula=inner), u, probe):
        ends = image(part, u, probe)
        if any(end.is_infinite for end in ends):
            parts.append(part._replace(formula=piece.formula))
            continue
        first, last = sorted(whole_part(end, probe) for end in ends)
        parts += steps(part, node, piece.formula, range(first, last + 2), u, probe)
    return parts


def whole_part(value: sp.Expr, probe: Probe) -> int:
    """Return the floor of a constant, recording that it lies between these two integers."""
    nearest = int(mp.nint(probe.value(value)))
    whole = nearest - (probe.sign(value - nearest) < 0)
    probe.sign(value - whole), probe.sign(value - whole - 1)
    return whole


def steps(inner: Piece, node: sp.floor, formula: sp.Expr, levels: range, u: sp.Symbol, probe: Probe) -> list[Piece]:
    """Cut where the monotone `inner` crosses each of `levels`, and give the floor its value on each part."""
    if len(levels) > MAX_PIECES:
        raise too_many()
    points = [root for n in levels for root in zeros(inner.formula - n, u, inner.lo, inner.hi, probe)]
    level = probe.function([inner.formula], u)
    return [
        _replaced(part._replace(formula=formula), node, sp.Integer(int(mp.floor(level(part.inside(probe))[0]))))
        for part in cut(inner, probe.ordered(points))
    ]
