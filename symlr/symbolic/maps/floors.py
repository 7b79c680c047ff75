"""The endless steps of a function of one floor, g(floor(m(z)))."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sympy as sp

from symlr.language.symbols import w, y, z
from symlr.precise.context import mp
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.maps.inverse import inverse
from symlr.symbolic.maps.smooth import (
    MAX_PIECES,
    Piece,
    direction,
    image,
    monotone_pieces,
    smooth_pieces,
    too_many,
    whole_part,
)
from symlr.symbolic.maps.translates import n
from symlr.symbolic.maps.zeros import EndlessError
from symlr.symbolic.probe import Probe

_LEVEL = sp.Dummy("level", real=True)
_MARGINS = (1, 2, 4, 8)  # steps beyond the last turn that are made flats, each tried if the one before is too few


@dataclass(frozen=True)
class Stair:
    """For each integer n from `first` to `last`, the map takes `value` on every interval of `treads`."""

    value: sp.Expr
    index: sp.Expr  # n as a function of the value y
    first: sp.Expr
    last: sp.Expr
    treads: tuple[tuple[sp.Expr, sp.Expr], ...]
    limit: sp.Expr = sp.oo  # of the values, if the steps have one end


def stairs_of(pieces: list[Piece], marks: Sequence[sp.Expr], probe: Probe) -> tuple[list[Piece], list[Stair]]:
    """Resolve pieces of the form g(floor(m(z))), with m monotone and unbounded.

    Where g turns, the first steps of one stair may lie among the values of another. They then become flats.
    """
    runs = [_Staircase(piece, marks, probe) for piece in pieces]
    for margin in _MARGINS:
        flats, stairs = _resolved(runs, margin, probe)
        if not _mingle(stairs, flats, probe):
            break
    return flats, stairs


def _resolved(runs: list["_Staircase"], margin: int, probe: Probe) -> tuple[list[Piece], list[Stair]]:
    # Runs that share their values, as in floor(abs(z)), must turn into stairs at the same step.
    special = [level for run in runs for level in run.special]
    window = range(min(special) - margin, max(special) + margin + 1) if special else None
    if window and len(window) > MAX_PIECES:
        raise too_many()
    flats = []
    stairs: dict[tuple[sp.Expr, ...], Stair] = {}
    for run in runs:
        own_flats, own_stairs = run.resolve(window)
        flats += own_flats
        for stair in own_stairs:
            key = stair.value, stair.index, stair.first, stair.last
            stairs[key] = replace(stair, treads=stairs[key].treads + stair.treads) if key in stairs else stair
    return _sorted_out(flats, list(stairs.values()), probe)


def _sorted_out(flats: list[Piece], stairs: list[Stair], probe: Probe) -> tuple[list[Piece], list[Stair]]:
    """Join stairs that take the same values, as the two sides of abs(floor(z)) do. Unshared steps become flats."""
    joined: list[Stair] = []
    for stair in stairs:
        for i, other in enumerate(joined):
            if (twin := _renumbered(stair, other, probe)) is not None:
                first, last = max(twin.first, other.first), min(twin.last, other.last)
                flats += [*_steps_outside(twin, first, last), *_steps_outside(other, first, last)]
                joined[i] = replace(other, first=first, last=last, treads=other.treads + twin.treads)
                break
        else:
            joined.append(stair)
    return flats, joined


def _renumbered(stair: Stair, other: Stair, probe: Probe) -> Stair | None:
    """Return the stair with its steps numbered as the other's, if the two agree from some step on."""
    start, direction = (stair.last, -1) if stair.first.is_infinite else (stair.first, 1)
    if start.is_infinite:
        return None
    a, b = (_step_at(other, stair.value.xreplace({n: start + j}), probe) for j in (0, direction))
    if a is None or b is None or b - a not in (1, -1):
        return None
    own = {n: start + direction * (b - a) * (n - a)}
    first, last = (a, sp.oo) if b > a else (-sp.oo, a)
    if reduced(stair.value.xreplace(own) - other.value) != 0 or not {first, last} & {other.first, other.last} - {a}:
        return None
    treads = tuple((replace_free(lo, own), replace_free(hi, own)) for lo, hi in stair.treads)
    return replace(other, first=first, last=last, treads=treads)


def _step_at(stair: Stair, value: sp.Expr, probe: Probe) -> sp.Integer | None:
    """Return the step at which the stair, if it had no ends, would take this value."""
    start = stair.value.xreplace({n: stair.last if stair.first.is_infinite else stair.first})
    if not stair.limit.is_infinite and probe.compare(value, stair.limit) != probe.compare(start, stair.limit):
        return None  # the index has no meaning from the limit on
    index = probe.value(replace_free(stair.index, {y: value}))
    step = sp.Integer(int(mp.nint(index))) if mp.isfinite(index) else None
    return None if step is None or probe.compare(stair.value.xreplace({n: step}), value) else step


def _steps_outside(stair: Stair, first: sp.Expr, last: sp.Expr) -> list[Piece]:
    numbers = range(last + 1, stair.last + 1) if first.is_infinite else range(stair.first, first)
    if len(numbers) > MAX_PIECES:
        raise too_many()
    parts = [Piece(lo, hi, stair.value) for lo, hi in stair.treads]
    return [Piece(*(replace_free(e, {n: sp.Integer(j)}) for e in part)) for j in numbers for part in parts]


class _Staircase:
    """One piece on which floor(m(z)) takes infinitely many values."""

    def __init__(self, piece: Piece, marks: Sequence[sp.Expr], probe: Probe) -> None:
        floors = [floor for floor in piece.formula.atoms(sp.floor) if floor.has(z)]
        floor = min(floors, key=lambda candidate: candidate.count(sp.floor))
        self._outer = replace_free(piece.formula, {floor: _LEVEL})
        if self._outer.has(z):
            raise EndlessError(
                f"{piece.formula} has infinitely many pieces, and is neither periodic nor a function of one floor. "
                "symlr cannot list its preimages; bounding the noise with noise_support may help."
            )
        self._piece, self._probe = piece, probe
        inner = piece._replace(formula=floor.args[0])
        self._rising = direction(inner, z, probe) > 0
        self._edge = inverse(inner.formula, z, _LEVEL, piece.lo, piece.hi, probe)
        self._range = image(inner, z, probe)[:: 1 if self._rising else -1]
        self._parts = self._monotone_parts()
        inside = [m for m in marks if probe.compare(m, piece.lo) > 0 and probe.compare(m, piece.hi) < 0]
        points = [
            *self._range,
            *(part.lo for part in self._parts),
            *(replace_free(inner.formula, {z: m}) for m in inside),
        ]
        levels = [whole_part(point, probe) for point in points if not point.is_infinite]
        self.special = levels

    def _monotone_parts(self) -> list[Piece]:
        """Cut the outer function, as one of a real level, where it turns."""
        formula, probe = self._piece.formula, self._probe
        try:
            whole = smooth_pieces(Piece(self._range[0], self._range[1], self._outer), _LEVEL, probe, signal=w)
            if not any(part.formula.has(sp.floor) for part in whole):
                return [part for smooth in whole for part in monotone_pieces(smooth, _LEVEL, probe)]
        except EndlessError:
            raise EndlessError(
                f"{formula} turns without end as its floor rises, so its atoms lie among one another and a "
                "rounded y does not tell its step. Bounding the noise with noise_support may help."
            ) from None
        raise EndlessError(f"{formula} nests floors in a way that symlr cannot follow.")

    def _tread(self, first: sp.Expr, last: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """Return the interval of z on which the floor lies between `first` and `last`."""
        ends, edges = (self._piece.lo, self._piece.hi)[:: 1 if self._rising else -1], []
        for level, bound, end, outward in zip((first, last + 1), self._range, ends, (-1, 1), strict=True):
            beyond = not level.has(n) and outward * self._probe.compare(level, bound) >= 0
            edges.append(end if beyond else replace_free(self._edge, {_LEVEL: level}))
        return (edges[0], edges[1]) if self._rising else (edges[1], edges[0])

    def resolve(self, window: range | None) -> tuple[list[Piece], list[Stair]]:
        """Return the steps within `window` as flats, and the rest as stairs or as one long flat."""
        compare, (low, high) = self._probe.compare, self._range
        flats, stairs = [], []
        for level in map(sp.Integer, window or ()):
            if compare(level + 1, low) > 0 and compare(level, high) < 0:
                lo, hi = self._tread(level, level)
                flats.append(Piece(lo, hi, replace_free(self._outer, {_LEVEL: level})))
        tails = [(-sp.oo, sp.oo, self._parts[0])]
        if window:
            tails = [(-sp.oo, sp.Integer(window.start - 1), self._parts[0])] if low.is_infinite else []
            tails += [(sp.Integer(window.stop), sp.oo, self._parts[-1])] if high.is_infinite else []
        for first, last, part in tails:
            if not part.formula.has(_LEVEL):
                flats.append(Piece(*self._tread(first, last), part.formula))
                continue
            index = inverse(part.formula, _LEVEL, y, part.lo, part.hi, self._probe)
            ends = image(Piece(first, last, part.formula), _LEVEL, self._probe)
            limit = ends[1 if last.is_infinite else 0] if first.is_infinite != last.is_infinite else sp.oo
            stairs.append(Stair(part.formula.xreplace({_LEVEL: n}), index, first, last, (self._tread(n, n),), limit))
        return flats, stairs


def stair_range(stair: Stair, probe: Probe) -> tuple[sp.Expr, sp.Expr]:
    """Return the least and the greatest value of a stair, or their limits."""
    ends = image(Piece(stair.first, stair.last, stair.value.xreplace({n: _LEVEL})), _LEVEL, probe)
    return ends if probe.compare(*ends) < 0 else ends[::-1]


def _mingle(stairs: Sequence[Stair], pieces: Sequence[Piece], probe: Probe) -> bool:
    """Whether a stair's range meets that of another part. It may share its limit, or hold a flat between its steps."""
    ranges = [stair_range(stair, probe) for stair in stairs]
    images = [probe.ordered(image(piece, z, probe)) for piece in pieces]
    for i, (stair, (lo, hi)) in enumerate(zip(stairs, ranges, strict=True)):
        others = [(list(ends), other.limit) for ends, other in zip(ranges[:i], stairs, strict=False)]
        for ends, limit in (*others, *((ends, None) for ends in images)):
            above, below = probe.compare(ends[-1], lo), probe.compare(ends[0], hi)
            if above < 0 or below > 0:
                continue
            touched = lo if above == 0 else hi if below == 0 else None
            if touched is not None and not stair.limit.is_infinite and not probe.compare(touched, stair.limit):
                if limit is not None and probe.compare(touched, limit):
                    return True
            elif len(ends) > 1 or _step_at(stair, ends[0], probe) is not None:
                return True
    return False


def require_apart(stairs: Sequence[Stair], pieces: Sequence[Piece], probe: Probe) -> None:
    """Refuse stairs whose values mingle with those of any other part."""
    if _mingle(stairs, pieces, probe):
        raise EndlessError(
            "The channel has infinitely many atoms that mingle with its other values, which symlr cannot sort. "
            "Bounding the noise with noise_support may help."
        )
