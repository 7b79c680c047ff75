"""Cut a formula into pieces on which it is smooth, and those into pieces on which it is monotone.

A *switch* is a function that is given by cases: abs, sign, max, floor and their like. On each piece one case holds, and
takes the place of the switch, so that the piece's formula can be differentiated and inverted. The formula is also cut
at its poles and at the ends of its domain.

>>> u, probe = sp.Symbol("u", real=True), Probe()
>>> left, right = smooth_pieces(Piece(-sp.oo, sp.oo, sp.Abs(u) * (u - 2)), u, probe)
>>> left, right
(Piece(lo=-oo, hi=0, formula=-u*(u - 2)), Piece(lo=0, hi=oo, formula=u*(u - 2)))
>>> [(piece.lo, piece.hi, direction(piece, u, probe)) for piece in monotone_pieces(right, u, probe)]
[(0, 1, -1), (1, oo, 1)]

The ends of the pieces belong to none of them: a continuous noise falls there with probability zero.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

import sympy as sp
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from symlr.errors import UndecidedError
from symlr.language.symbols import w
from symlr.precise.context import Real, between, mp
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.maps.limits import limit
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.maps.zeros import zeros
from symlr.symbolic.probe import Probe

MAX_PIECES = 300  # each has formulas and checks of its own, so more would outlast any time limit
SWITCHES = (sp.Abs, sp.sign, sp.Heaviside, sp.Max, sp.Min, sp.Piecewise, sp.floor)
REPEATING = (TrigonometricFunction, sp.floor)  # the functions that can give a map infinitely many pieces
# Shares of an interval at which to sample a formula. They are far from simple fractions, where a formula may vanish.
_GENERIC_SHARES = (0.4142135623, 0.7320508, 0.0923)


class Piece(NamedTuple):
    """An open interval, either end of which may be infinite, and the formula that holds on it."""

    lo: sp.Expr
    hi: sp.Expr
    formula: sp.Expr

    def inside(self, probe: Probe, fraction: float = _GENERIC_SHARES[0]) -> Real:
        """Return a generic point of the interval, as a number at the probe."""
        lo, hi = probe.value(self.lo), probe.value(self.hi)
        with mp.workprec(3 * mp.prec):  # the interval may be as short as a tiny signal makes it
            return between(lo, hi, fraction)

    @property
    def middle(self) -> sp.Expr:
        """An exact point that lies inside the interval at all values of the parameters."""
        if self.lo.is_infinite and self.hi.is_infinite:
            return sp.S.Zero
        if self.lo.is_infinite:
            return self.hi - 1
        if self.hi.is_infinite:
            return self.lo + 1
        return (self.lo + self.hi) / 2


def with_floors(expression: sp.Expr) -> sp.Expr:
    """Write mod and ceiling through floor, the only one of the three that the functions here know."""
    expression = expression.replace(sp.Mod, lambda a, m: a - m * sp.floor(a / m))
    return expression.replace(sp.ceiling, lambda a: -sp.floor(-a))


def smooth_pieces(
    piece: Piece, u: sp.Symbol, probe: Probe, signal: sp.Symbol | None = None, leave_repeating: bool = False
) -> list[Piece]:
    """Return the smooth pieces of a formula in u, in rising order.

    A floor that takes infinitely many values is left in the formula, for `floors` to deal with. Switches that hold
    `signal` but not u, such as abs(w), are resolved at the probe's value of it. With `leave_repeating`, every floor of
    u is left, and so is each switch of a floor or of a trigonometric function, such as sign(sin(u)).
    """
    variables = (u,) if signal is None else (u, signal)
    splitter = _Splitter(u, variables, probe, leave_repeating)
    pieces = list(islice(splitter.split(piece, done=frozenset()), MAX_PIECES + 1))
    require_few(len(pieces))
    return pieces


def require_few(count: int) -> None:
    """Refuse a formula with this many pieces, if that is over the limit."""
    if count > MAX_PIECES:
        raise UndecidedError(f"The formula has more than {MAX_PIECES} pieces, which is symlr's limit.")


def cut(piece: Piece, points: list[sp.Expr]) -> list[Piece]:
    """Cut the piece at interior points, which must be in rising order."""
    return [Piece(lo, hi, piece.formula) for lo, hi in pairwise([piece.lo, *points, piece.hi])]


def monotone_pieces(piece: Piece, u: sp.Symbol, probe: Probe) -> list[Piece]:
    """Cut a smooth piece at its turning points.

    A stationary point at which the formula does not turn, as 0 is for u**3, is no cut if the whole piece is monotone.
    Among several branches it is one, since the average over the branches is singular there.
    """
    slope = differentiate(piece.formula, u)
    moving = _moving_stationary_points(piece, u, probe)
    try:
        stationary = zeros(slope, u, piece.lo, piece.hi, probe)
    except EndlessError:  # u + sin(u) has infinitely many stationary points, but never turns
        stationary = zeros(slope, u, piece.lo, piece.hi, probe, touching=False)
    parts = cut(piece, probe.decide_sorted([*moving, *stationary]))
    turns = [direction(before, u, probe) != direction(after, u, probe) for before, after in pairwise(parts)]
    if moving or any(turns):
        return parts
    return [piece]


def _moving_stationary_points(piece: Piece, u: sp.Symbol, probe: Probe) -> list[sp.Expr]:
    """Return the stationary points whose output the signal moves, as 0 is for u**3 + w.

    The density of Y is singular at such an output, and a singularity that moves must be the end of a piece. They are
    the zeros of (∂F/∂u)/(∂F/∂w), in which the stationary point of (u + w)**3, whose output stays at 0, cancels.
    """
    if u == w or not piece.formula.has(w) or differentiate(piece.formula, w) == 0:
        return []
    numerator, _ = reduced(differentiate(piece.formula, u) / differentiate(piece.formula, w)).as_numer_denom()
    return zeros(numerator, u, piece.lo, piece.hi, probe)


def direction(piece: Piece, u: sp.Symbol, probe: Probe) -> int:
    """Return 1 if a monotone piece rises, -1 if it falls and 0 if it is constant."""
    return _sign_on(differentiate(piece.formula, u), piece, u, probe)


def image(piece: Piece, u: sp.Symbol, probe: Probe) -> tuple[sp.Expr, sp.Expr]:
    """Return the formula's limits at the lower and at the upper end. For a falling piece the first is the greater."""
    return limit(piece.formula, u, piece.lo, 1, probe), limit(piece.formula, u, piece.hi, -1, probe)


def is_defined(piece: Piece, u: sp.Symbol, probe: Probe) -> bool:
    """Whether the formula of a smooth piece is real and finite. One point tells, since the domain's ends are cuts."""
    return bool(mp.isfinite(probe.at(piece.formula, u, piece.inside(probe))))


def whole_part(value: sp.Expr, probe: Probe) -> int:
    """Return the floor of a constant, and log the decision that the constant lies between it and the next integer.

    >>> a = sp.Symbol("a", positive=True)
    >>> probe = Probe({a: sp.Rational(7, 3)})
    >>> whole_part(a, probe), probe.decisions.open_signs
    (2, [a - 2, a - 3])
    """
    whole = int(mp.nint(probe.value(value)))
    if probe.decide_sign(value - whole) < 0:
        whole -= 1
    for gap in (value - whole, value - whole - 1):
        if probe.value(gap):
            probe.decisions.rest_on_sign(gap)
    return whole


def break_functions(node: sp.Basic) -> list[sp.Expr]:
    """Return the functions at whose zeros this one node stops being smooth: at a kink, a pole or its domain's end.

    To teach symlr a function that is not smooth everywhere, add it here. Floor is apart: it breaks at every integer.

    >>> u = sp.Symbol("u", real=True)
    >>> break_functions(sp.Abs(u - 1)), break_functions(sp.tan(u)), break_functions(sp.exp(u))
    ([u - 1], [cos(u)], [])
    """
    if isinstance(node, sp.Abs | sp.sign | sp.Heaviside | sp.log | sp.gamma | sp.coth | sp.csch | sp.acot | sp.acsch):
        return [node.args[0]]
    if isinstance(node, sp.Max | sp.Min):
        return [a - b for i, a in enumerate(node.args) for b in node.args[:i]]
    if isinstance(node, sp.Piecewise):
        return [relation.lhs - relation.rhs for case in node.args for relation in case.cond.atoms(sp.Rel)]
    if node.is_Pow and not (node.exp.is_Integer and node.exp > 0) and not node.base.is_positive:  # a pole or a root
        return [node.base]
    if isinstance(node, sp.tan | sp.sec):
        return [sp.cos(node.args[0])]
    if isinstance(node, sp.cot | sp.csc):
        return [sp.sin(node.args[0])]
    if isinstance(node, sp.asin | sp.acos | sp.atanh | sp.acosh | sp.acoth | sp.asec | sp.acsc):
        return [node.args[0] - 1, node.args[0] + 1]
    if isinstance(node, sp.asech):
        return [node.args[0] - 1, node.args[0] + 1, node.args[0]]
    return []


def _sign_on(f: sp.Expr, piece: Piece, u: sp.Symbol, probe: Probe) -> int:
    """Return the sign of a function that does not change sign on the piece.

    Only that of a constant is logged here. For any other, `zeros` logged what the sign rests on when it cut the piece.
    """
    if not f.has(u):
        return probe.decide_sign(f)
    function = probe.function([f], u)
    for share in _GENERIC_SHARES:  # it may touch zero at the first
        (value,) = function(piece.inside(probe, share))
        if value and not mp.isnan(value):
            return 1 if value > 0 else -1
    return 0


@dataclass(frozen=True)
class _Splitter:
    """The recursion of `smooth_pieces`. It works from the inside of the formula outwards.

    The argument of the innermost rough node is smooth, so its zeros can be found. In ``abs(abs(u) - 1)`` the inner
    abs cuts the line at 0, which leaves ``abs(-u - 1)`` and ``abs(u - 1)`` to be cut at -1 and at 1.
    """

    u: sp.Symbol
    variables: tuple[sp.Symbol, ...]  # a node that holds none of these is left alone
    probe: Probe
    leave_repeating: bool

    def split(self, piece: Piece, done: frozenset[sp.Basic]) -> Iterator[Piece]:
        """Yield the smooth pieces. The nodes in `done` have made their cuts, and may remain, as log(u) does."""
        node = next((node for node in self._rough_nodes(piece.formula, done) if not self._is_left(node)), None)
        if node is None:
            yield piece
            return
        for part in self._cut_at(node, piece):
            yield from self.split(part, done | {node})

    def _rough_nodes(self, e: sp.Basic, done: frozenset[sp.Basic]) -> Iterator[sp.Basic]:
        """Yield the nodes that may not be smooth and are yet to be dealt with, from the inside out."""
        is_unbounded_floor = isinstance(e, sp.floor) and e in done  # any other floor was replaced by its value
        if not e.args or not e.has(*self.variables) or is_unbounded_floor:
            return
        # A case of a Piecewise may be undefined where it does not apply, so its conditions go first.
        arguments = [case.cond for case in e.args] if isinstance(e, sp.Piecewise) else e.args
        for argument in arguments:
            yield from self._rough_nodes(argument, done)
        if any(floor in done for argument in arguments for floor in argument.atoms(sp.floor)):
            return  # a function of an unbounded floor has no smooth argument to find the zeros of
        if isinstance(e, SWITCHES) or (e not in done and break_functions(e)):
            yield e

    def _is_left(self, node: sp.Basic) -> bool:
        """Whether the node may break infinitely often, and the caller has asked to keep such nodes."""
        if not self.leave_repeating:
            return False
        return any(call.has(self.u) for f in break_functions(node) or [node] for call in f.atoms(*REPEATING))

    def _cut_at(self, node: sp.Basic, piece: Piece) -> list[Piece]:
        """Cut the piece where one node breaks. If that is a switch, put its case in its place on each part."""
        u, probe = self.u, self.probe
        if isinstance(node, sp.floor):
            return self._cut_at_floor(node, piece)
        points = []
        for f in break_functions(node):
            if f.has(u):
                points += zeros(f, u, piece.lo, piece.hi, probe)
        parts = cut(piece, probe.decide_sorted(points))
        if not isinstance(node, SWITCHES):
            return parts
        return [_replaced(part, node, self._case_on(part, node)) for part in parts]

    def _case_on(self, piece: Piece, switch: sp.Basic) -> sp.Expr:
        """Return what a switch equals on a piece that holds none of its breaks: nan if it is undefined there.

        No function of `break_functions` changes sign on such a piece, so the signs at one point choose the case.
        """

        def sign(f: sp.Expr) -> int:
            return _sign_on(f, piece, self.u, self.probe)

        if isinstance(switch, sp.Piecewise):
            for value, condition in switch.args:
                truths = {r: r.func(sign(r.lhs - r.rhs), 0) for r in condition.atoms(sp.Rel)}
                if condition.xreplace(truths):
                    return value
            return sp.nan
        if not all(is_defined(piece._replace(formula=argument), self.u, self.probe) for argument in switch.args):
            return sp.nan
        first, *others = switch.args
        if isinstance(switch, sp.Abs):
            return first * sign(first)
        if isinstance(switch, sp.sign | sp.Heaviside):
            return switch.func(sign(first), *others)
        better = 1 if isinstance(switch, sp.Max) else -1
        best = first
        for other in others:
            if sign(other - best) == better:
                best = other
        return best

    def _cut_at_floor(self, floor: sp.floor, piece: Piece) -> list[Piece]:
        """Cut where the floor's argument crosses an integer. Where the argument is unbounded, leave the floor.

        The argument of floor(2*tanh(u)) runs from -2 to 2, which gives four constant pieces. That of floor(exp(u)) has
        no upper bound, so the whole line comes back as one piece that still holds the floor.
        """
        u, probe, argument = self.u, self.probe, floor.args[0]
        if not argument.has(u):
            return [_replaced(piece, floor, sp.Integer(whole_part(argument, probe)))]
        parts = []
        for monotone in monotone_pieces(piece._replace(formula=argument), u, probe):
            ends = image(monotone, u, probe)
            if any(end.is_infinite for end in ends):
                parts.append(monotone._replace(formula=piece.formula))
                continue
            least, greatest = sorted(whole_part(end, probe) for end in ends)
            # One integer beyond each end is sought too, to log the decision that the argument does not reach it.
            integers = range(least, greatest + 2)
            require_few(len(integers))
            crossings = [root for k in integers for root in zeros(argument - k, u, monotone.lo, monotone.hi, probe)]
            for part in cut(monotone._replace(formula=piece.formula), probe.decide_sorted(crossings)):
                value = int(mp.floor(probe.at(argument, u, part.inside(probe))))
                parts.append(_replaced(part, floor, sp.Integer(value)))
        return parts


def _replaced(piece: Piece, node: sp.Basic, value: sp.Basic) -> Piece:
    return piece._replace(formula=replace_free(piece.formula, {node: value}))
