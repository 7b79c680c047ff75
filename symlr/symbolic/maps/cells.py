"""Cut the range of a map into cells, over each of which the number of preimages is constant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import parameters_of, y, z
from symlr.precise.context import between, mp
from symlr.symbolic.algebra.implicit import Preimage, replace_free
from symlr.symbolic.algebra.tidy import multiply_out, reduced, size, tidy
from symlr.symbolic.maps.inverse import inverse
from symlr.symbolic.maps.limits import small_fraction
from symlr.symbolic.maps.smooth import Piece, direction, image
from symlr.symbolic.maps.transitions import Pairing, pairing
from symlr.symbolic.maps.zeros import linear_form, linear_parts
from symlr.symbolic.probe import Probe

_SHORT = 8  # the size of a constant below which no other form of it is sought


class Twin(NamedTuple):
    """A preimage that is a simple function of another, as -z is of z for an even map."""

    of: int  # the other branch's place in the cell
    link: sp.Expr  # that function, in z


@dataclass(frozen=True)
class InverseBranch:
    """The part of a monotone piece that maps onto one cell."""

    piece: Piece
    source: int  # which of the given pieces it is part of
    sense: int  # 1 if the map rises, and -1 if it falls
    preimage: sp.Expr  # in y
    twin: Twin | None = None
    pairing: Pairing | None = None  # with the cell's first branch, for every other that has no twin

    @property
    def formula(self) -> sp.Expr:
        """The map on this branch."""
        return self.piece.formula


@dataclass(frozen=True)
class Cell:
    """An interval of y and its branches. The first branch has no twin, and reaches furthest."""

    lo: sp.Expr
    hi: sp.Expr
    branches: tuple[InverseBranch, ...]


def cells(pieces: Sequence[Piece], probe: Probe) -> list[Cell]:
    """Return the cells that the monotone pieces cover, in rising order.

    They are kept with the probe, since the strata and p(y|w) mostly ask for the same.
    """
    key = tuple(pieces)
    if key not in probe.cells:
        probe.cells[key] = _Overlay(pieces, probe).cells()
    return probe.cells[key]


def steepness(f: sp.Expr, piece: Piece, probe: Probe) -> sp.Expr:
    """Return |df/dz| on a piece where f is monotone.

    A constant factor of unknown sign goes under Abs, so that the result holds for either sign.
    """
    constant, rest = f.diff(z).as_independent(z, as_Add=False)
    sense = direction(piece._replace(formula=f), z, probe) if rest.has(z) else 0
    return sp.Abs(constant) * rest * (sense * int(mp.sign(probe.value(constant))) or 1)


class _Overlay:
    """Monotone pieces laid over the axis of y. The `levels` are the ends of their images."""

    def __init__(self, pieces: Sequence[Piece], probe: Probe) -> None:
        self._pieces, self._probe = pieces, probe
        self._preimages = [inverse(piece.formula, z, y, piece.lo, piece.hi, probe) for piece in pieces]
        self._senses = [direction(piece, z, probe) for piece in pieces]
        images = [tuple(map(tidy, image(piece, z, probe))) for piece in pieces]
        self._levels = probe.ordered([end for ends in images for end in ends])
        # For each piece, its two ends by the number of their level.
        self._ends = [
            {probe.place(level, self._levels): end for level, end in zip(levels, piece[:2], strict=True)}
            for levels, piece in zip(images, pieces, strict=True)
        ]
        self._pairing, self._crossing = cache(self._find_pairing), cache(self._find_crossing)

    def cells(self) -> list[Cell]:
        """Return each interval between neighbouring levels that some piece covers."""
        result = []
        for k, (lo, hi) in enumerate(pairwise(self._levels)):
            branches = [self._branch(i, k) for i, ends in enumerate(self._ends) if min(ends) <= k < max(ends)]
            if branches:
                branches.sort(key=lambda branch: _reach(branch.piece, self._probe), reverse=True)
                result.append(Cell(lo, hi, self._related(branches)))
        return result

    def _branch(self, i: int, k: int) -> InverseBranch:
        start, stop = (self._crossing(i, k), self._crossing(i, k + 1))[:: self._senses[i]]
        return InverseBranch(Piece(start, stop, self._pieces[i].formula), i, self._senses[i], self._preimages[i])

    def _find_crossing(self, i: int, k: int) -> sp.Expr:
        """Return the point at which piece i reaches level k, in the shortest form that is found to be right."""
        if k in self._ends[i]:
            return self._ends[i][k]
        probe, level, (lo, hi, h) = self._probe, self._levels[k], self._pieces[i]
        root = Preimage.of(h, z, level, lo, hi)
        point, scale = probe.value(root), abs(self._pieces[i].inside(probe))
        guess = sp.S.Zero if abs(point) < 1e-40 * scale else small_fraction(point)
        if guess is not None and reduced(replace_free(h, {z: guess}) - level) == 0:
            return guess
        # The level is the image of another piece's end, whose partner the point therefore is.
        forms = [replace_free(self._preimages[i], {y: level})]
        ends = [(j, ends[k]) for j, ends in enumerate(self._ends) if k in ends and not ends[k].is_infinite]
        if forms[0].has(Preimage, sp.LambertW) or size(forms[0]) > _SHORT:
            forms += [replace_free(self._pairing(j, i).partner, {z: end}) for j, end in ends[:1]]
        right = [tidy(form) for form in forms if abs(probe.value(form) - point) <= 1e-20 * (abs(point) + 1e-20 * scale)]
        return min(right, key=lambda form: (form.has(Preimage), size(form)), default=root)

    def _find_pairing(self, i: int, j: int) -> Pairing:
        """Relate two pieces whose images overlap, judging at a level that both reach."""
        ends = self._ends[i], self._ends[j]
        lo, hi = (self._probe.value(self._levels[k]) for k in (max(map(min, ends)), min(map(max, ends))))
        with mp.workprec(2 * mp.prec):
            first, second = self._probe.function([self._preimages[i], self._preimages[j]], y)(between(lo, hi))
        return pairing(self._pieces[i], self._pieces[j], (first, second), self._probe)

    def _related(self, branches: list[InverseBranch]) -> tuple[InverseBranch, ...]:
        """Give each branch a twin among the earlier ones, or else its pairing with the first."""
        result = branches[:1]
        for branch in branches[1:]:
            links = ((i, self._link(other, branch)) for i, other in enumerate(result) if other.twin is None)
            twin = next((Twin(i, link) for i, link in links if link is not None), None)
            if twin is None:
                branch = replace(branch, pairing=self._pairing(result[0].source, branch.source))
            elif linear_form(twin.link, z):
                branch = replace(branch, twin=twin, preimage=replace_free(twin.link, {z: result[twin.of].preimage}))
            else:
                branch = replace(branch, twin=twin)
            result.append(branch)
        return tuple(result)

    def _link(self, first: InverseBranch, second: InverseBranch) -> sp.Expr | None:
        """Return the second preimage as a function of the first, if that is provably a ratio of linear functions."""
        if (link := _affine_link(first, second, self._probe)) is not None:
            return link
        partner = self._pairing(first.source, second.source).partner
        is_simple = partner.is_rational_function(z) and all(linear_form(side, z) for side in partner.as_numer_denom())
        return partner if is_simple else None


def _reach(piece: Piece, probe: Probe) -> tuple[bool, bool, float]:
    """Rank branches as coordinates: an unbounded one sees the far tails, and positive ones read better."""
    unbounded = bool(piece.lo.is_infinite or piece.hi.is_infinite)
    return unbounded, bool(piece.inside(probe) > 0), -abs(float(piece.inside(probe)))


def _affine_link(first: InverseBranch, second: InverseBranch, probe: Probe) -> sp.Expr | None:
    """Return a*z + b if the second branch's preimage is that function of the first's."""
    if linear_form(first.formula, z) and linear_form(second.formula, z):
        return multiply_out(second.preimage.xreplace({y: first.formula}))
    form = linear_form(reduced(second.preimage.xreplace({first.preimage: z})), z)
    if form and form[0] != 0 and not sp.Tuple(*form).has(y):
        return form[0] * z + form[1]
    # Otherwise one branch may be a shifted copy or a mirror image of the other, which their ends would show.
    sense = first.sense * second.sense
    matched = zip(first.piece[:2], second.piece[:2][::sense], strict=True)
    for shift in (b - sense * a for a, b in matched if not a.is_infinite and not b.is_infinite):
        mirror = probe.function([replace_free(second.formula, {z: shift + sense * z}), first.formula], z)
        pairs = (mirror(first.piece.inside(probe, fraction)) for fraction in (0.2, 0.5, 0.9))
        if all(abs(a - b) <= 1e-20 * abs(b) for a, b in pairs):
            shift = tidy(shift)
            if shift.has(Preimage):
                shift = _without_roots(shift, first.formula, second.formula, sense, probe)
            return shift + sense * z
    return None


def _without_roots(shift: sp.Expr, first: sp.Expr, second: sp.Expr, sense: int, probe: Probe) -> sp.Expr:
    """Return a plain form of the shift for which ``second(shift + sense*z) = first(z)``, or the shift as it is."""
    if not parameters_of(shift):
        guess = small_fraction(probe.value(shift))
        return shift if guess is None else guess
    # At the probe any ratio of parameters looks like a fraction, so a guess needs a proof.
    for rate, offset in dict.fromkeys([(sp.S.One, sp.S.Zero), *linear_parts(first, z)]):
        if (number := small_fraction(probe.value(rate * shift + (1 - sense) * offset))) is not None:
            guess = tidy((number - (1 - sense) * offset) / rate)
            if reduced(replace_free(second, {z: guess + sense * z}) - first) == 0:
                return guess
    return shift
