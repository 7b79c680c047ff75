"""Where a piece of a map recurs along the line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import z
from symlr.precise.quadrature import Peak
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.maps.smooth import Piece, whole_part
from symlr.symbolic.probe import Probe

n = sp.Dummy("n", dummy_index=2, integer=True)  # counts the copies of a piece, and the steps of a stair


@dataclass(frozen=True)
class Copies:
    """Between z = `start` and `stop`, a map is a periodic function of a rising `phase`, such as z or z**2.

    One period is then cut into pieces, with the phase as their variable. Copy n of a point v of such a piece lies at
    z = place(v + n*period), for n from `first` to `last`. The defaults describe a piece that occurs once.
    """

    period: sp.Expr = sp.S.Zero
    first: sp.Expr = sp.S.Zero
    last: sp.Expr = sp.S.Zero
    start: sp.Expr = -sp.oo
    stop: sp.Expr = sp.oo
    phase: sp.Expr = z
    place: sp.Expr = z  # the inverse of the phase, also written in z

    @property
    def fills_the_line(self) -> bool:
        """Whether the whole map is periodic in z itself."""
        return self == Copies(self.period, -sp.oo, sp.oo)

    def map(self, change: Callable[[sp.Expr], sp.Expr]) -> "Copies":
        """Apply `change` to every expression."""
        return Copies(*(change(getattr(self, field.name)) for field in fields(self)))

    def at(self, point: sp.Expr, number: sp.Expr = n) -> sp.Expr:
        """Return the z of a copy of the point."""
        return replace_free(self.place, {z: point + number * self.period})

    def stretch(self, point: sp.Expr, number: sp.Expr = n) -> sp.Expr:
        """Return dz/dv at a copy of the point v."""
        slope = self.place.diff(z)
        if slope.has(sp.Derivative):  # sympy leaves that of the sign in an odd root undone
            return 1 / replace_free(self.phase.diff(z), {z: self.at(point, number)})
        return replace_free(slope, {z: point + number * self.period})

    def between(self, point: sp.Expr, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> tuple[sp.Expr, sp.Expr] | None:
        """Return the first and the last copy of the point with ``lo <= z < hi``, if there are any."""
        if self == ONCE:
            return (self.first, self.last) if probe.compare(lo, point) <= 0 < probe.compare(hi, point) else None

        def first_from(end: sp.Expr) -> sp.Expr:
            if probe.compare(end, self.start) <= 0:
                return self.first
            if probe.compare(end, self.stop) >= 0:
                return self.last + 1
            return sp.Integer(-whole_part((point - replace_free(self.phase, {z: end})) / self.period, probe))

        first, last = first_from(lo), first_from(hi) - 1
        is_empty = first > last or first == sp.oo or last == -sp.oo
        return None if is_empty else (first, last)

    def original(self, mark: sp.Expr, lo: sp.Expr, probe: Probe) -> sp.Expr | None:
        """Return the point, within a period above `lo`, of which z = `mark` is a copy."""
        if self == ONCE:
            return mark
        if not probe.compare(self.start, mark) < 0 < probe.compare(self.stop, mark):
            return None
        phase = replace_free(self.phase, {z: mark})
        return phase - self.period * whole_part((phase - lo) / self.period, probe)

    def in_phase(self, peaks: Sequence[Peak], probe: Probe) -> list[Peak]:
        """Return the noise's modes as values of the phase. One that lies beyond the stretch goes to its nearer end."""
        if self.phase == z:
            return list(peaks)
        phase, (lo, hi) = probe.function([self.phase], z), map(probe.value, (self.start, self.stop))
        found = []
        for centre, width in peaks:
            step = min(width, (hi - lo) / 4)
            inside = min(max(centre, lo + step), hi - step)  # the phase may be infinite at an end
            below, middle, above = (phase(inside + share * step)[0] for share in (-0.5, 0, 0.5))
            found.append(Peak(middle, above - below))
        return found


ONCE = Copies()


class MapPart(NamedTuple):
    """A piece of a map, with its copies."""

    piece: Piece
    copies: Copies = ONCE
