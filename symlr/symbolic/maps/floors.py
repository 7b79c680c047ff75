"""Turn a function of one unbounded floor, y = g(floor(m(z))), into lattices.

With m monotone, the floor equals n on one interval of z, from m⁻¹(n) to m⁻¹(n + 1). That interval is the preimage of
*step* n, on which y = g(n). So infinitely many constant pieces have one formula in n:

>>> constant, (part,) = lattices_of([Piece(-sp.oo, sp.oo, 3 * sp.floor(2 * z))], [], Probe())
>>> part.lattice.value, part.lattice.index, part.intervals
(3*_n, y/3, ((_n/2, _n/2 + 1/2),))

One formula fails at a few *exceptional* steps: where m ends, where g turns or has a kink, and where the noise's density
has a breakpoint. The steps around those are listed one by one as constant pieces, and the tails on the two sides are
lattices. For abs(floor(z)), the steps -1, 0 and 1 are listed. The two tails both take the values 2, 3, ..., so they are
joined into one lattice with two intervals to a step.
"""

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import w, y, z
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.maps.inverse import inverse
from symlr.symbolic.maps.lattice import Lattice, meets_interval, mingled_pair
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.maps.smooth import Piece, direction, image, monotone_pieces, require_few, smooth_pieces, whole_part
from symlr.symbolic.maps.translates import MapPart, n
from symlr.symbolic.probe import Probe

_T = sp.Dummy("level", real=True)  # the value of m, and the variable of g, as a real number
_MARGINS = (1, 2, 4, 8)  # steps beyond the exceptional ones that are listed, each tried if the one before is too few


class LatticePart(NamedTuple):
    """The part of a map that takes the values of a lattice."""

    lattice: Lattice  # its counter is n
    intervals: tuple[tuple[sp.Expr, sp.Expr], ...]  # of z, written in n: together the preimage of step n

    @property
    def step_pieces(self) -> list[MapPart]:
        """The constant pieces of step n."""
        return [MapPart(Piece(lo, hi, self.lattice.value)) for lo, hi in self.intervals]


def lattices_of(
    pieces: list[Piece], breakpoints: Sequence[sp.Expr], probe: Probe
) -> tuple[list[Piece], list[LatticePart]]:
    """Return the constant pieces and the lattices of pieces g(floor(m(z))), in each of which m is monotone.

    No step of a lattice holds any of the `breakpoints`. Where g turns, the first steps of one tail may lie among the
    values of the other. More steps are then listed.
    """
    functions = [_FloorFunction(piece, breakpoints, probe) for piece in pieces]
    # Pieces that share their values, as the two sides of floor(abs(z)) do, must become lattices at the same step.
    exceptional = [step for function in functions for step in function.exceptional_steps]
    for margin in _MARGINS:
        listed = range(0)
        if exceptional:
            listed = range(min(exceptional) - margin, max(exceptional) + margin + 1)
        require_few(len(listed))
        constant, parts = [], []
        for function in functions:
            own_constant, own_parts = function.resolve(listed)
            constant += own_constant
            parts += own_parts
        unshared, parts = _joined(_with_equal_lattices_joined(parts), probe)
        constant += unshared
        if not _mingle(parts, constant, probe):
            break
    return constant, parts


def require_apart(parts: Sequence[LatticePart], pieces: Sequence[Piece], probe: Probe) -> None:
    """Refuse lattices whose values mingle with one another's, or with those of the map's other pieces."""
    if _mingle(parts, pieces, probe):
        raise EndlessError(
            "The channel has infinitely many atoms that mingle with its other values, which symlr cannot sort. "
            "Bounding the noise with noise_support may help."
        )


def _mingle(parts: Sequence[LatticePart], pieces: Sequence[Piece], probe: Probe) -> bool:
    """Whether a value of y might belong both to a lattice and to some other part."""
    lattices = [part.lattice for part in parts]
    images = [probe.decide_sorted(image(piece, z, probe)) for piece in pieces]  # of a constant piece, one value
    if mingled_pair(lattices, probe, may_interleave=False):
        return True
    return any(meets_interval(lattice, ends[0], ends[-1], probe) for lattice in lattices for ends in images)


class _FloorFunction:
    """One piece g(floor(m(z))), on which m is monotone and unbounded.

    For exp(floor(2*z)), m(z) = 2*z and g(t) = exp(t). Creating one inverts m, cuts g into monotone pieces, and finds
    the `exceptional_steps`. `resolve` can then be called for one range of listed steps after another.
    """

    def __init__(self, piece: Piece, breakpoints: Sequence[sp.Expr], probe: Probe) -> None:
        self._piece, self._probe = piece, probe
        floors = [floor for floor in piece.formula.atoms(sp.floor) if floor.has(z)]
        innermost = min(floors, key=lambda floor: floor.count(sp.floor))
        self._g = replace_free(piece.formula, {innermost: _T})
        if self._g.has(z):
            raise EndlessError(
                f"{piece.formula} has infinitely many pieces, and is neither periodic nor a function of one floor. "
                "symlr cannot list its preimages; bounding the noise with noise_support may help."
            )
        m = piece._replace(formula=innermost.args[0])
        self._m_rises = direction(m, z, probe) > 0
        self._m_inverse = inverse(m.formula, z, _T, piece.lo, piece.hi, probe)
        self._m_least, self._m_greatest = image(m, z, probe)
        if not self._m_rises:
            self._m_least, self._m_greatest = self._m_greatest, self._m_least
        self._g_pieces = self._monotone_pieces_of_g()

        exceptional = [self._m_least, self._m_greatest, *(part.lo for part in self._g_pieces)]
        for point in breakpoints:
            if probe.decide_inside(point, piece.lo, piece.hi):
                exceptional.append(replace_free(m.formula, {z: point}))
        self.exceptional_steps = [whole_part(level, probe) for level in exceptional if not level.is_infinite]

    def _monotone_pieces_of_g(self) -> list[Piece]:
        """Cut g, as a function of a real variable, at its kinks and turning points."""
        formula, probe = self._piece.formula, self._probe
        try:
            smooth = smooth_pieces(Piece(self._m_least, self._m_greatest, self._g), _T, probe, signal=w)
            if not any(piece.formula.has(sp.floor) for piece in smooth):
                return [part for piece in smooth for part in monotone_pieces(piece, _T, probe)]
        except EndlessError:
            raise EndlessError(
                f"{formula} turns without end as its floor rises, so its atoms lie among one another and a "
                "rounded y does not tell its step. Bounding the noise with noise_support may help."
            ) from None
        raise EndlessError(f"{formula} nests floors in a way that symlr cannot follow.")

    def resolve(self, listed: range) -> tuple[list[Piece], list[LatticePart]]:
        """Return the `listed` steps as constant pieces, and each tail beyond them as a lattice."""
        order = self._probe.decide_order
        constant, parts = [], []
        for step in map(sp.Integer, listed):
            if order(step + 1, self._m_least) > 0 and order(step, self._m_greatest) < 0:  # the floor takes this value
                constant.append(Piece(*self._preimage(step, step), replace_free(self._g, {_T: step})))
        for first, last, g in self._tails(listed):
            if g.formula.has(_T):
                parts.append(LatticePart(self._lattice(first, last, g), (self._preimage(n, n),)))
            else:  # the whole tail has one value, as the lower one of max(floor(z), 0) has
                constant.append(Piece(*self._preimage(first, last), g.formula))
        return constant, parts

    def _tails(self, listed: range) -> list[tuple[sp.Expr, sp.Expr, Piece]]:
        """Return the first and the last step of each tail, with the monotone piece of g that holds on it."""
        if not listed:
            return [(-sp.oo, sp.oo, self._g_pieces[0])]
        tails = []
        if self._m_least.is_infinite:
            tails.append((-sp.oo, sp.Integer(listed.start - 1), self._g_pieces[0]))
        if self._m_greatest.is_infinite:
            tails.append((sp.Integer(listed.stop), sp.oo, self._g_pieces[-1]))
        return tails

    def _lattice(self, first: sp.Expr, last: sp.Expr, g: Piece) -> Lattice:
        """Return the values g(n) for n from `first` to `last`."""
        index = inverse(g.formula, _T, y, g.lo, g.hi, self._probe)
        at_first, at_last = image(Piece(first, last, g.formula), _T, self._probe)
        if first.is_infinite and last.is_infinite:
            limit = sp.oo
        elif first.is_infinite:
            limit = at_first
        else:
            limit = at_last
        return Lattice(index, first, last, g.formula.xreplace({_T: n}), n, limit=limit)

    def _preimage(self, first: sp.Expr, last: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """Return the interval of z on which the floor is from `first` to `last`, that is, first <= m < last + 1."""
        order = self._probe.decide_order
        # m may end within a listed step, whose preimage then stops at the end of the piece.
        start, stop = self._piece.lo, self._piece.hi
        if not self._m_rises:
            start, stop = stop, start
        if first.has(n) or order(first, self._m_least) > 0:
            start = replace_free(self._m_inverse, {_T: first})
        if last.has(n) or order(last + 1, self._m_greatest) < 0:
            stop = replace_free(self._m_inverse, {_T: last + 1})
        return (start, stop) if self._m_rises else (stop, start)


def _with_equal_lattices_joined(parts: Sequence[LatticePart]) -> list[LatticePart]:
    """Join the parts whose lattices are the same as written, as those of the two sides of floor(abs(z)) are."""
    intervals: dict[Lattice, tuple[tuple[sp.Expr, sp.Expr], ...]] = {}
    for part in parts:
        intervals[part.lattice] = intervals.get(part.lattice, ()) + part.intervals
    return [LatticePart(*item) for item in intervals.items()]


def _joined(parts: Sequence[LatticePart], probe: Probe) -> tuple[list[Piece], list[LatticePart]]:
    """Join the parts that take the same values under other step numbers, as the two tails of abs(floor(z)) do.

    The steps that only one of two such parts has are returned too, as constant pieces.
    """
    unshared: list[Piece] = []
    joined: list[LatticePart] = []
    for part in parts:
        for i, other in enumerate(joined):
            renumbered = _renumbered(part, other.lattice, probe)
            if renumbered is None:
                continue
            first = max(renumbered.lattice.first, other.lattice.first)
            last = min(renumbered.lattice.last, other.lattice.last)
            unshared += _steps_outside(renumbered, first, last) + _steps_outside(other, first, last)
            shared = other.lattice._replace(first=first, last=last)
            joined[i] = LatticePart(shared, other.intervals + renumbered.intervals)
            break
        else:
            joined.append(part)
    return unshared, joined


def _renumbered(part: LatticePart, other: Lattice, probe: Probe) -> LatticePart | None:
    """Return a tail with its steps numbered as those of `other`; None unless the two agree from some step on.

    The upper tail of abs(floor(z)) has the value n on (n, n + 1) for n >= 2. The lower has the value -n for n <= -2.
    Numbered as the lower, the upper has the value -n on (-n, -n + 1).
    """
    lattice = part.lattice
    if lattice.first.is_infinite and lattice.last.is_infinite:
        return None
    # The tail's first two values must be neighbouring steps of the other lattice. That fixes the numbering.
    start = other.decide_step(lattice.at(lattice.a_step), probe)
    second = other.decide_step(lattice.at(lattice.a_step + lattice.inwards), probe)
    if start is None or second is None or second - start not in (1, -1):
        return None
    own_step = lattice.a_step + lattice.inwards * (second - start) * (n - start)  # at step n of the other
    if second > start:
        first, last, runs_the_same_way = start, sp.oo, other.last.is_infinite
    else:
        first, last, runs_the_same_way = -sp.oo, start, other.first.is_infinite
    if not runs_the_same_way or reduced(lattice.at(own_step) - other.value) != 0:
        return None
    intervals = tuple((replace_free(lo, {n: own_step}), replace_free(hi, {n: own_step})) for lo, hi in part.intervals)
    return LatticePart(other._replace(first=first, last=last), intervals)


def _steps_outside(part: LatticePart, first: sp.Expr, last: sp.Expr) -> list[Piece]:
    """Return the constant pieces of the steps that a tail loses when it is shortened to run from `first` to `last`."""
    lattice = part.lattice
    steps = range(last + 1, lattice.last + 1) if first.is_infinite else range(lattice.first, first)
    require_few(len(steps))
    pieces = []
    for step in map(sp.Integer, steps):
        for piece, _ in part.step_pieces:
            pieces.append(Piece(*(replace_free(e, {n: step}) for e in piece)))
    return pieces
