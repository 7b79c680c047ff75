"""Cut the range of a map into cells: intervals of y over each of which the number of preimages is constant.

The images of the monotone pieces are laid over the axis of y, and their ends are the ends of the cells. A *branch* is
the part of one monotone piece that maps onto one cell. The map that is -z for z < 0 and z for 0 < z < 1 has two
branches over 0 < y < 1, and one beyond:

>>> pieces = [Piece(-sp.oo, sp.S.Zero, -z), Piece(sp.S.Zero, sp.S.One, z)]
>>> [(cell.lo, cell.hi, [branch.preimage for branch in cell.branches]) for cell in cells(pieces, Probe())]
[(0, 1, [y, -y]), (1, oo, [-y])]

A cell is later integrated in the z of its first branch. So every other branch also gets its preimage in terms of an
earlier one: by a `Symmetry` where that is as simple as z -> -z, and otherwise by its `Transition` from the first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import parameters_of, y, z
from symlr.precise.context import between, mp
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.implicit import Preimage, replace_free
from symlr.symbolic.algebra.tidy import multiply_out, reduced, size, tidy
from symlr.symbolic.maps.inverse import inverse
from symlr.symbolic.maps.limits import small_fraction
from symlr.symbolic.maps.linear import linear_form, linear_parts
from symlr.symbolic.maps.smooth import Piece, direction, image
from symlr.symbolic.maps.transitions import Transition, transition
from symlr.symbolic.probe import Probe

_SHORT = 8  # the size of a constant below which no other form of it is sought
_SAME = 1e-20  # relative: two values that agree so far are taken to be equal


class Symmetry(NamedTuple):
    """A preimage that is a ratio of linear functions of another, as -z is of z for an even map."""

    of: int  # the other branch's place in the cell; that branch has no symmetry itself
    formula: sp.Expr  # the function, in z


@dataclass(frozen=True)
class InverseBranch:
    """The part of a monotone piece that maps onto one cell. All but a cell's first have a symmetry or a transition."""

    piece: Piece
    source: int  # which of the pieces that were given to `cells` it is part of
    direction: int  # 1 if the map rises, and -1 if it falls
    preimage: sp.Expr  # z as a function of y
    symmetry: Symmetry | None = None
    transition: Transition | None = None  # from the cell's first branch

    @property
    def formula(self) -> sp.Expr:
        """The map on this branch."""
        return self.piece.formula


@dataclass(frozen=True)
class Cell:
    """An interval of y and its branches, of which the first makes the best coordinate."""

    lo: sp.Expr
    hi: sp.Expr
    branches: tuple[InverseBranch, ...]


def cells(pieces: Sequence[Piece], probe: Probe) -> list[Cell]:
    """Return the cells that the monotone pieces cover, in rising order.

    They are cached in the probe, since the law with no signal and p(y|w) mostly ask for the same.
    """
    key = tuple(pieces)
    if key not in probe.cells:
        probe.cells[key] = _Overlay(pieces, probe).cells()
    return probe.cells[key]


def absolute_slope(f: sp.Expr, piece: Piece, probe: Probe) -> sp.Expr:
    """Return |df/dz| on the interval of a piece, where f is monotone, with no Abs around a function of z.

    A constant factor goes under Abs, so that the result holds for either of its signs, and no decision is needed.
    """
    constant, rest = differentiate(f, z).as_independent(z, as_Add=False)
    if rest.has(z):
        sign_of_rest = direction(piece._replace(formula=f), z, probe) * mp.sign(probe.value(constant))
        if sign_of_rest < 0:
            return -(sp.Abs(constant) * rest)
    return sp.Abs(constant) * rest


class _Overlay:
    """Monotone pieces laid over the axis of y.

    The *levels* are the ends of the pieces' images, in rising order. Throughout, i and j number pieces, and k levels.
    """

    def __init__(self, pieces: Sequence[Piece], probe: Probe) -> None:
        self._pieces, self._probe = pieces, probe
        self._preimages = [inverse(piece.formula, z, y, piece.lo, piece.hi, probe) for piece in pieces]
        self._directions = [direction(piece, z, probe) for piece in pieces]
        images = [tuple(map(tidy, image(piece, z, probe))) for piece in pieces]
        self._levels = probe.decide_sorted([level for ends in images for level in ends])
        # _ends[i][k] is the end of piece i whose image is level k. Each piece has two entries.
        self._ends: list[dict[int, sp.Expr]] = []
        for piece, (at_lo, at_hi) in zip(pieces, images, strict=True):
            k_lo, k_hi = probe.decide_position(at_lo, self._levels), probe.decide_position(at_hi, self._levels)
            self._ends.append({k_lo: piece.lo, k_hi: piece.hi})
        # Neighbouring cells ask for the same of these.
        self._transition, self._crossing = cache(self._find_transition), cache(self._find_crossing)

    def cells(self) -> list[Cell]:
        """Return each interval between neighbouring levels that some piece covers."""
        result = []
        for k, (lo, hi) in enumerate(pairwise(self._levels)):
            branches = [self._branch(i, k) for i, ends in enumerate(self._ends) if min(ends) <= k < max(ends)]
            if branches:
                branches.sort(key=lambda branch: _merit_as_coordinate(branch.piece, self._probe), reverse=True)
                result.append(Cell(lo, hi, self._related(branches)))
        return result

    def _branch(self, i: int, k: int) -> InverseBranch:
        """Return the part of piece i between the levels k and k + 1."""
        start, stop = self._crossing(i, k), self._crossing(i, k + 1)
        if self._directions[i] < 0:
            start, stop = stop, start
        return InverseBranch(Piece(start, stop, self._pieces[i].formula), i, self._directions[i], self._preimages[i])

    def _find_crossing(self, i: int, k: int) -> sp.Expr:
        """Return the z at which piece i reaches level k, in the shortest form that is found to be right.

        z**3 - 3*z has the value 2 at its turning point -1, so 2 is a level. The piece from 1 to oo reaches it at z = 2.
        These points become the limits of integrals in the result, which is why their form matters.
        """
        if k in self._ends[i]:
            return self._ends[i][k]
        probe, level, piece = self._probe, self._levels[k], self._pieces[i]
        root = Preimage.of(piece.formula, z, level, piece.lo, piece.hi)  # always right, but the last choice
        point, scale = probe.value(root), abs(piece.inside(probe))

        fraction = sp.S.Zero if abs(point) < _SAME**2 * scale else small_fraction(point)
        if fraction is not None and reduced(replace_free(piece.formula, {z: fraction}) - level) == 0:
            return fraction

        by_inverse = replace_free(self._preimages[i], {y: level})
        forms = [by_inverse]
        if by_inverse.has(Preimage, sp.LambertW) or size(by_inverse) > _SHORT:
            # The level is the image of the end of another piece, so the transition takes that end to the crossing.
            for j, ends in enumerate(self._ends):
                if k in ends and not ends[k].is_infinite:
                    forms.append(replace_free(self._transition(j, i).formula, {z: ends[k]}))
                    break
        tolerance = _SAME * (abs(point) + _SAME * scale)
        right = [tidy(form) for form in forms if abs(probe.value(form) - point) <= tolerance]
        return min(right, key=lambda form: (form.has(Preimage), size(form)), default=root)

    def _find_transition(self, i: int, j: int) -> Transition:
        """Return the transition from piece i to piece j, judged at an output that both reach."""
        lo = self._levels[max(min(self._ends[i]), min(self._ends[j]))]
        hi = self._levels[min(max(self._ends[i]), max(self._ends[j]))]
        start, stop = self._probe.value(lo), self._probe.value(hi)
        with mp.workprec(2 * mp.prec):
            first, second = self._probe.function([self._preimages[i], self._preimages[j]], y)(between(start, stop))
        return transition(self._pieces[i], self._pieces[j], (first, second), self._probe)

    def _related(self, branches: list[InverseBranch]) -> tuple[InverseBranch, ...]:
        """Give each branch after the first a symmetry with an earlier one, or else its transition from the first."""
        result = branches[:1]
        for branch in branches[1:]:
            symmetry = self._symmetry(branch, result)
            if symmetry is None:
                result.append(replace(branch, transition=self._transition(result[0].source, branch.source)))
                continue
            preimage = branch.preimage
            if linear_form(symmetry.formula, z):  # -root reads better than a second root, and is found only once
                preimage = replace_free(symmetry.formula, {z: result[symmetry.of].preimage})
            result.append(replace(branch, symmetry=symmetry, preimage=preimage))
        return tuple(result)

    def _symmetry(self, branch: InverseBranch, earlier: Sequence[InverseBranch]) -> Symmetry | None:
        """Return the branch's preimage as a ratio of linear functions of an earlier one, if it is such.

        A preimage z -> -z or z -> 1/z can be put into the noise's density and simplified. One that holds a square root
        would only swell the formulas, and is better left as a symbol.
        """
        for place, other in enumerate(earlier):
            if other.symmetry is not None:
                continue
            formula = _linear_symmetry(other, branch, self._probe)
            if formula is not None:
                return Symmetry(place, formula)
            formula = self._transition(other.source, branch.source).formula
            if formula.is_rational_function(z) and all(linear_form(side, z) for side in formula.as_numer_denom()):
                return Symmetry(place, formula)
        return None


def _merit_as_coordinate(piece: Piece, probe: Probe) -> tuple[bool, bool, float]:
    """Rank a branch. An unbounded one sees the far tails. After that, a positive one, and one near 0, reads better."""
    is_unbounded = bool(piece.lo.is_infinite or piece.hi.is_infinite)
    point = piece.inside(probe)
    return is_unbounded, bool(point > 0), -abs(float(point))


def _linear_symmetry(first: InverseBranch, second: InverseBranch, probe: Probe) -> sp.Expr | None:
    """Return a*z + b if the second branch's preimage is that function of the first's."""
    if linear_form(first.formula, z) and linear_form(second.formula, z):
        return multiply_out(second.preimage.xreplace({y: first.formula}))
    # The formulas of the preimages may show it, as 1 + sqrt(y) and 1 - sqrt(y) do.
    form = linear_form(reduced(second.preimage.xreplace({first.preimage: z})), z)
    if form and form[0] != 0 and not sp.Tuple(*form).has(y):
        return form[0] * z + form[1]
    return _shift_or_reflection(first, second, probe)


def _shift_or_reflection(first: InverseBranch, second: InverseBranch, probe: Probe) -> sp.Expr | None:
    """Return b + z or b - z if that carries the first branch onto the second. This needs no formula for a preimage.

    Such a map takes an end of one branch to an end of the other, which gives b. It is then tried at three points.
    """
    sign = first.direction * second.direction
    our_ends, their_ends = [first.piece.lo, first.piece.hi], [second.piece.lo, second.piece.hi]
    if sign < 0:
        their_ends.reverse()
    for ours, theirs in zip(our_ends, their_ends, strict=True):
        if ours.is_infinite or theirs.is_infinite:
            continue
        shift = theirs - sign * ours
        outputs = probe.function([replace_free(second.formula, {z: shift + sign * z}), first.formula], z)
        pairs = (outputs(first.piece.inside(probe, share)) for share in (0.2, 0.5, 0.9))
        if all(abs(carried - own) <= _SAME * abs(own) for carried, own in pairs):
            shift = tidy(shift)
            if shift.has(Preimage):
                shift = _without_roots(shift, first.formula, second.formula, sign, probe)
            return shift + sign * z
    return None


def _without_roots(shift: sp.Expr, first: sp.Expr, second: sp.Expr, sign: int, probe: Probe) -> sp.Expr:
    """Return a plain form of the shift for which ``second(shift + sign*z) = first(z)``, or the shift as it is.

    The ends that gave the shift may be implicit roots whose sum is plain, such as two turning points that mirror each
    other about 0.
    """
    if not parameters_of(shift):
        guess = small_fraction(probe.value(shift))
        return shift if guess is None else guess
    # The shift may be a fraction in the variable rate*z + offset of a linear part, where it is
    # rate*shift + (1 - sign)*offset. At the probe any ratio of parameters looks like a fraction: a guess needs proof.
    for rate, offset in dict.fromkeys([(sp.S.One, sp.S.Zero), *linear_parts(first, z)]):
        fraction = small_fraction(probe.value(rate * shift + (1 - sign) * offset))
        if fraction is None:
            continue
        guess = tidy((fraction - (1 - sign) * offset) / rate)
        if reduced(replace_free(second, {z: guess + sign * z}) - first) == 0:
            return guess
    return shift
