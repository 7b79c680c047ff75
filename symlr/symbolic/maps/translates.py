"""Where a piece of a periodic map recurs along the line.

A periodic map has infinitely many pieces, so only one period is cut up. Each of its pieces stands for all its
*translates*, the same piece moved by n periods. For sin(z), the point v of a piece recurs at z = v + 2πn, and a density
of Y is a sum over n.

A map may also be periodic in a function of z, its *phase*. sin(z**2) is periodic in the phase z**2 for z > 0. The
pieces are then intervals of the phase, and the point v recurs at z = sqrt(v + 2πn), for n from 0 on:

>>> chirp = Translates(2 * sp.pi, sp.S.Zero, sp.oo, start=sp.S.Zero, phase=z**2, inverse_phase=sp.sqrt(z))
>>> chirp.at(sp.S.One, sp.Integer(3))
sqrt(1 + 6*pi)
>>> chirp.between(sp.S.One, sp.Integer(2), sp.Integer(5), Probe())  # those with 2 <= z < 5
(1, 3)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import z
from symlr.precise.quadrature import Peak
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.maps.smooth import Piece, whole_part
from symlr.symbolic.probe import Probe

# Numbers the translates of a piece, and the steps of a lattice. The fixed index makes it the same in every process.
n = sp.Dummy("n", dummy_index=2, integer=True)


@dataclass(frozen=True)
class Translates:
    """Translate n of a point v lies at z = inverse_phase(v + n*period), for n from `first` to `last`.

    The defaults, `ONCE`, describe a piece that does not recur: its only translate is itself.
    """

    period: sp.Expr = sp.S.Zero  # in the phase
    first: sp.Expr = sp.S.Zero  # 0 or -oo; a caller may narrow the range
    last: sp.Expr = sp.S.Zero  # 0 or oo
    start: sp.Expr = -sp.oo  # the map is periodic from z = start to z = stop
    stop: sp.Expr = sp.oo
    phase: sp.Expr = z  # a rising function of z
    inverse_phase: sp.Expr = z  # also written in the symbol z, which then stands for the phase

    @property
    def fills_the_line(self) -> bool:
        """Whether the whole map is periodic in z itself."""
        return self == Translates(self.period, -sp.oo, sp.oo)

    def map(self, change: Callable[[sp.Expr], sp.Expr]) -> "Translates":
        """Apply `change` to every expression."""
        return Translates(*(change(getattr(self, field.name)) for field in fields(self)))

    def at(self, point: sp.Expr, number: sp.Expr = n) -> sp.Expr:
        """Return the z of a translate of the point."""
        return replace_free(self.inverse_phase, {z: point + number * self.period})

    def jacobian(self, point: sp.Expr, number: sp.Expr = n) -> sp.Expr:
        """Return dz/dv at a translate of the point v. It turns a density in z into one in the phase."""
        slope = self.inverse_phase.diff(z)
        if slope.has(sp.Derivative):  # sympy leaves that of the sign in an odd root undone
            return 1 / replace_free(self.phase.diff(z), {z: self.at(point, number)})
        return replace_free(slope, {z: point + number * self.period})

    def between(self, point: sp.Expr, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> tuple[sp.Expr, sp.Expr] | None:
        """Return the numbers of the first and the last translate of the point with ``lo <= z < hi``; None if none.

        A sum over the translates runs over these, where one formula of the noise's density holds from `lo` to `hi`.
        """
        if self == ONCE:
            is_inside = probe.decide_order(lo, point) <= 0 < probe.decide_order(hi, point)
            return (self.first, self.last) if is_inside else None

        def first_from(end: sp.Expr) -> sp.Expr:
            """Return the least n whose translate is not below z = end: the ceiling of (phase(end) - point)/period."""
            if probe.decide_order(end, self.start) <= 0:
                return self.first
            if probe.decide_order(end, self.stop) >= 0:
                return self.last + 1
            phase = replace_free(self.phase, {z: end})
            return sp.Integer(-whole_part((point - phase) / self.period, probe))

        first, last = first_from(lo), first_from(hi) - 1
        if first > last or first == sp.oo or last == -sp.oo:
            return None
        return first, last

    def representative(self, point: sp.Expr, lo: sp.Expr, probe: Probe) -> sp.Expr | None:
        """Return the v, within a period above `lo`, that has a translate at z = `point`.

        It is None if the point lies outside the interval on which the map is periodic.
        """
        if self == ONCE:
            return point
        if not probe.decide_order(self.start, point) < 0 < probe.decide_order(self.stop, point):
            return None
        phase = replace_free(self.phase, {z: point})
        return phase - self.period * whole_part((phase - lo) / self.period, probe)

    def in_phase(self, peaks: Sequence[Peak], probe: Probe) -> list[Peak]:
        """Return the noise's peaks as values of the phase. One beyond `start` or `stop` goes to the nearer of them."""
        if self.phase == z:
            return list(peaks)
        phase = probe.function([self.phase], z)
        lo, hi = probe.value(self.start), probe.value(self.stop)
        found = []
        for centre, width in peaks:
            width = min(width, (hi - lo) / 4)
            centre = min(max(centre, lo + width), hi - width)  # the phase may be infinite at an end
            below, middle, above = (phase(centre + share * width)[0] for share in (-0.5, 0, 0.5))
            found.append(Peak(middle, above - below))
        return found


ONCE = Translates()


class MapPart(NamedTuple):
    """A piece of a map, and where it recurs. In the piece, the symbol z stands for the phase."""

    piece: Piece
    translates: Translates = ONCE
