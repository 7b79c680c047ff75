"""Partition the line by what a map does there: monotone stretches, flat ones, and endless stairs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial, reduce

import sympy as sp

from symlr.language.symbols import w, z
from symlr.precise.context import mp
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.maps.floors import Stair, require_apart, stairs_of
from symlr.symbolic.maps.periodic import shifted, waves
from symlr.symbolic.maps.smooth import Piece, cut, direction, is_defined, monotone_pieces, smooth_pieces, with_floors
from symlr.symbolic.maps.translates import Copies, MapPart
from symlr.symbolic.maps.zeros import EndlessError, zeros
from symlr.symbolic.probe import Probe


@dataclass
class Partition:
    """The parts of a map of z. With their copies, they cover its domain."""

    slopes: list[MapPart] = field(default_factory=list)  # on which it is smooth and strictly monotone
    flats: list[MapPart] = field(default_factory=list)  # on which it is constant
    stairs: list[Stair] = field(default_factory=list)
    undefined: list[MapPart] = field(default_factory=list)  # on which it is not a real number

    @property
    def period(self) -> sp.Expr | None:
        """The period, if the map repeats over the whole line."""
        return next((copies.period for _, copies in (*self.slopes, *self.flats) if copies.fills_the_line), None)


def partition(h: sp.Expr, lo: sp.Expr, hi: sp.Expr, marks: Sequence[sp.Expr], probe: Probe) -> Partition:
    """Partition ``(lo, hi)``. No stair passes over any of `marks`: the steps near them become flats."""
    result = Partition()
    monotone: dict[Copies, list[Piece]] = {}
    endless = []
    for stretch, copies in waves(Piece(lo, hi, with_floors(h)), probe):
        for piece in smooth_pieces(stretch, z, probe, signal=w):
            if any(floor.has(z) for floor in piece.formula.atoms(sp.floor)):
                endless.append(piece)
            elif not is_defined(piece, z, probe):
                result.undefined.append(MapPart(piece, copies))
            else:
                monotone.setdefault(copies, []).extend(monotone_pieces(piece, z, probe))
    if endless:
        flats, result.stairs = stairs_of(endless, marks, probe)
        monotone.setdefault(Copies(), []).extend(flats)
    for copies, pieces in monotone.items():
        for piece in _joined(pieces, copies, probe):
            if direction(piece, z, probe):
                result.slopes.append(MapPart(piece, copies))
            else:
                result.flats.append(MapPart(piece._replace(formula=_level(piece, probe)), copies))
    if len({direction(piece, z, probe) for piece, _ in result.slopes}) > 1:
        result.slopes = [
            MapPart(part, copies) for piece, copies in result.slopes for part in _cut_where_level(piece, probe)
        ]
    if result.stairs:
        require_apart(result.stairs, [part.piece for part in (*result.slopes, *result.flats)], probe)
    return result


def _cut_where_level(slope: Piece, probe: Probe) -> list[Piece]:
    """Cut a slope where it is level for a moment. The average over several branches is singular there."""
    try:
        return cut(slope, zeros(slope.formula.diff(z), z, slope.lo, slope.hi, probe))
    except EndlessError:
        return [slope]


def _level(flat: Piece, probe: Probe) -> sp.Expr:
    def chosen(*values: sp.Expr, sense: int) -> sp.Expr:
        return reduce(lambda a, b: a if sense * probe.compare(a, b) >= 0 else b, values)

    value = reduced(flat.formula)
    if not value.has(z):  # the two ends of a clip leave Min(a, b) behind
        value = value.replace(sp.Max, partial(chosen, sense=1)).replace(sp.Min, partial(chosen, sense=-1))
    return replace_free(value, {z: flat.middle})


def _joined(pieces: list[Piece], copies: Copies, probe: Probe) -> list[Piece]:
    """Join neighbouring flats of one value, and the two parts of a piece that the period's window cut."""
    joined: list[Piece] = []
    for piece in sorted(pieces, key=lambda piece: probe.value(piece.lo)):
        if joined and (joined[-1].hi, joined[-1].formula) == (piece.lo, piece.formula) and not piece.formula.has(z):
            piece = piece._replace(lo=joined.pop().lo)
        joined.append(piece)
    period, is_endless = copies.period, copies.first.is_infinite and copies.last.is_infinite
    if is_endless and len(joined) > 1 and joined[-1].hi - joined[0].lo == period:
        first, last = joined[0], joined[-1]
        same = reduced(shifted(last.formula, period) - first.formula) == 0
        edge, slope = (probe.value(replace_free(e, {z: first.lo})) for e in (first.formula, first.formula.diff(z)))
        unbroken = mp.isfinite(edge) and (slope or not first.formula.has(z))
        if same and unbroken and direction(first, z, probe) == direction(last, z, probe):
            joined = [*joined[1:-1], last._replace(hi=first.hi + period)]
    return joined
