"""Partition the line by what a map does there. Each kind of part gives Y = h(Z) one kind of law.

- A *monotone piece* is smooth and strictly monotone, and gives Y a density.
- A *constant piece* gives Y an atom.
- A *lattice* is infinitely many constant pieces with one formula, and gives Y infinitely many atoms.

>>> parts = partition(sp.Max(z, 0) ** 2, -sp.oo, sp.oo, [], Probe())
>>> [part.piece for part in parts.constant], [part.piece for part in parts.monotone]
([Piece(lo=-oo, hi=0, formula=0)], [Piece(lo=0, hi=oo, formula=z**2)])

Of a periodic map only one period is listed, and each piece says where it recurs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import sympy as sp

from symlr.language.symbols import w, z
from symlr.precise.context import mp
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.maps.floors import LatticePart, lattices_of, require_apart
from symlr.symbolic.maps.periodic import periodic_parts, shifted
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.maps.smooth import Piece, cut, direction, is_defined, monotone_pieces, smooth_pieces, with_floors
from symlr.symbolic.maps.translates import ONCE, MapPart, Translates
from symlr.symbolic.maps.zeros import zeros
from symlr.symbolic.probe import Probe


@dataclass
class Partition:
    """The parts of a map of z. With their translates, they cover its domain."""

    monotone: list[MapPart] = field(default_factory=list)
    constant: list[MapPart] = field(default_factory=list)  # the formula of each is its value
    lattices: list[LatticePart] = field(default_factory=list)
    undefined: list[MapPart] = field(default_factory=list)  # where it is not real: harmless if no noise falls there

    @property
    def period(self) -> sp.Expr | None:
        """The period, if the map repeats over the whole line."""
        for part in (*self.monotone, *self.constant):
            if part.translates.fills_the_line:
                return part.translates.period
        return None


def partition(h: sp.Expr, lo: sp.Expr, hi: sp.Expr, breakpoints: Sequence[sp.Expr], probe: Probe) -> Partition:
    """Partition the interval from `lo` to `hi`. If h holds the signal w, the probe must give that a value.

    `breakpoints` are those of the noise's density. No step of a lattice holds one, so that one formula can give the
    probability of every step.
    """
    result = Partition()

    # Cut the map into pieces that do not turn, and group them by where they recur.
    groups: dict[Translates, list[Piece]] = {}
    with_unbounded_floor = []
    for interval, translates in periodic_parts(Piece(lo, hi, with_floors(h)), probe):
        for piece in smooth_pieces(interval, z, probe, signal=w):
            if any(floor.has(z) for floor in piece.formula.atoms(sp.floor)):
                with_unbounded_floor.append(piece)
            elif is_defined(piece, z, probe):
                groups.setdefault(translates, []).extend(monotone_pieces(piece, z, probe))
            else:
                result.undefined.append(MapPart(piece, translates))
    if with_unbounded_floor:
        listed_steps, result.lattices = lattices_of(with_unbounded_floor, breakpoints, probe)
        groups.setdefault(ONCE, []).extend(listed_steps)

    # Undo the cuts that were not needed, and sort the pieces by kind.
    for translates, pieces in groups.items():
        for piece in _joined_across_periods(_joined_constants(pieces, probe), translates, probe):
            if direction(piece, z, probe):
                result.monotone.append(MapPart(piece, translates))
            else:
                result.constant.append(MapPart(piece._replace(formula=_constant_value(piece, probe)), translates))

    rises_and_falls = len({direction(part.piece, z, probe) for part in result.monotone}) > 1
    if rises_and_falls:
        result.monotone = [new for part in result.monotone for new in cut_at_stationary_points(part, probe)]
    if result.lattices:
        require_apart(result.lattices, [part.piece for part in (*result.monotone, *result.constant)], probe)
    return result


def cut_at_stationary_points(part: MapPart, probe: Probe) -> list[MapPart]:
    """Cut a monotone piece where its slope touches zero, since an average over several branches is singular there."""
    piece = part.piece
    try:
        points = zeros(differentiate(piece.formula, z), z, piece.lo, piece.hi, probe)
    except EndlessError:
        return [part]
    return [MapPart(smaller, part.translates) for smaller in cut(piece, points)]


def _constant_value(piece: Piece, probe: Probe) -> sp.Expr:
    """Return the value of a constant piece. Its formula may still hold z, as sin(z)**2 + cos(z)**2 does."""

    def extreme(*values: sp.Expr, sign: int) -> sp.Expr:
        best, *others = values
        for other in others:
            if sign * probe.decide_order(best, other) < 0:
                best = other
        return best

    value = reduced(piece.formula)
    if not value.has(z):  # the two ends of a clip leave Min(a, b) behind
        value = value.replace(sp.Max, partial(extreme, sign=1)).replace(sp.Min, partial(extreme, sign=-1))
    return replace_free(value, {z: piece.middle})


def _joined_constants(pieces: list[Piece], probe: Probe) -> list[Piece]:
    """Return the pieces in rising order, with neighbouring constant pieces of one value joined.

    The switches can cut where the map does not change: max(abs(z), 1) is cut at 0, and is 1 on both sides.
    """
    joined: list[Piece] = []
    for piece in sorted(pieces, key=lambda piece: probe.value(piece.lo)):
        continues = bool(joined) and joined[-1].hi == piece.lo and joined[-1].formula == piece.formula
        if continues and not piece.formula.has(z):
            joined[-1] = joined[-1]._replace(hi=piece.hi)
        else:
            joined.append(piece)
    return joined


def _joined_across_periods(pieces: list[Piece], translates: Translates, probe: Probe) -> list[Piece]:
    """Join the last piece of a period to the first of the next, if only the choice of the period parted them.

    The period (-π, π) cuts sin(z) into three pieces, of which the outer two make one, from π/2 to 3π/2.
    """
    recurs_both_ways = translates.first.is_infinite and translates.last.is_infinite
    if not recurs_both_ways or len(pieces) < 2:
        return pieces
    first, *middle, last = pieces
    if last.hi - first.lo != translates.period:  # the map is undefined at an end
        return pieces
    if reduced(shifted(last.formula, translates.period) - first.formula) != 0:
        return pieces
    value = probe.value(replace_free(first.formula, {z: first.lo}))
    slope = probe.value(replace_free(differentiate(first.formula, z), {z: first.lo}))
    is_stationary = first.formula.has(z) and not slope
    if not mp.isfinite(value) or is_stationary or direction(first, z, probe) != direction(last, z, probe):
        return pieces
    return [*middle, last._replace(hi=first.hi + translates.period)]
