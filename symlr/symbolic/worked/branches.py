"""The steps for a map of one noise, Y = h(U): its pieces, the likelihood that they give, and its derivatives in w.

U is the noise Z, shifted and scaled by the signal, and ζ(z, w) is the value of Z at which U = z. With z_i(y) the
inverse of h on its i-th monotone piece, and F_Z the noise's distribution function,

    p(y|w) = Σ_i p_Z(ζ(z_i(y), w)) |∂ζ/∂z| |z_i'(y)|,       P(Y = c|w) = Σ F_Z(ζ(b, w)) - F_Z(ζ(a, w))

over the pieces (a, b) on which h = c. Derivatives of p_Z are p_Z times a Bell polynomial B_j in those of log p_Z. So
m_j, the j-th derivative of p(y|w) over p(y|0), is a weighted mean of Bell polynomials. For abs(z + w),

    m_2(y) = (p_Z(y) B_2(y) + p_Z(-y) B_2(-y)) / p(y|0).

These are the formulas of appendices A and F of Mergny et al. The pieces are those that the derivation found.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from math import comb
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import w, y, z
from symlr.symbolic.algebra.implicit import Preimage, is_closed, replace_free
from symlr.symbolic.algebra.polynomials import bell_polynomials, partial_bell_polynomials
from symlr.symbolic.algebra.tidy import reduced, size, tidy
from symlr.symbolic.channel.atoms import by_value, sum_over_translates
from symlr.symbolic.channel.build import MapOfNoise
from symlr.symbolic.channel.density import derivative_ratio
from symlr.symbolic.channel.strata import Stratum, tidy_on
from symlr.symbolic.channel.taylor import density_ratio
from symlr.symbolic.maps.cells import Cell, absolute_slope, cells
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.smooth import Piece, image
from symlr.symbolic.maps.translates import ONCE, MapPart, Translates, n
from symlr.symbolic.worked.equations import Graded, Place, Prose, Range, place_of
from symlr.symbolic.worked.sheet import Sheet, equals

MAX_EXPANDED = 6  # the order up to which a polynomial is written in full: 11 terms. Beyond, its recurrence is shown.
_SIMPLE = 8  # the size up to which an inverse, such as -y or sqrt(y), takes the place of its name


class _Preimage(NamedTuple):
    """A preimage of y as it is written, such as -y or z_1(y) + 2πn."""

    point: sp.Expr
    jacobian: sp.Expr  # the absolute value of its derivative in y
    translates: Translates
    root: sp.Expr  # the derivation's own formula for it, before any translation


class _Event(NamedTuple):
    """An atom, or the steps of a lattice, with the pieces on which h takes that value."""

    output: sp.Expr  # the atom's value, or y
    pieces: list[MapPart]  # on a lattice their ends hold y
    place: Lattice | None


def on_recurrences(order: int) -> str:
    """Return a sentence for a list of polynomials up to this order, if some are too long to be written in full."""
    return f" Above order {MAX_EXPANDED}, each is written in the earlier ones." if order > MAX_EXPANDED else ""


def has_plain_branches(channel: MapOfNoise) -> bool:
    """Whether each monotone piece is an interval of z. Those of sin(z**2) are intervals of the phase z²."""
    return all(part.translates.phase == z for part in channel.parts.monotone)


class Branches:
    """Writes the steps that are particular to a map of one noise."""

    def __init__(self, sheet: Sheet, channel: MapOfNoise) -> None:
        self._sheet, self._channel, self._noise, self._probe = sheet, channel, channel.noise, sheet.probe
        self._notation = notation = sheet.notation
        self._parts = parts = channel.parts
        self._is_additive = channel.zeta == z - w
        self._scale = tidy(channel.zeta.diff(z))  # it is 1 with no signal, and so positive nearby
        self._cells = cells([part.piece for part in parts.monotone], sheet.derivation.probe)
        self._events = list(self._find_events())
        self._h, self._p = notation.function("h"), notation.density
        notation.define(self._h, lambda: channel.h, z)
        for j in range(1, sheet.order + 1):
            notation.define(notation.function("B", j), partial(self._on_the_noise, self._bell_value, j), z)
            notation.define(notation.function("H", j), partial(self._on_the_noise, self._ratio_value, j), z)
        self._preimages: dict[int, _Preimage] = {}  # by the number of the monotone piece, once `write_map` has run

    def _find_events(self) -> Iterator[_Event]:
        for value, pieces in by_value(self._parts.constant, self._probe).items():
            yield _Event(value, pieces, None)
        for part in self._parts.lattices:
            in_y = [Piece(*(replace_free(e, {n: part.lattice.index}) for e in p.piece)) for p in part.step_pieces]
            yield _Event(y, [MapPart(piece) for piece in in_y], part.lattice)

    # The map.

    def write_map(self) -> None:
        """Write the noise's density, the map h, its pieces and their inverses."""
        sheet, notation, pieces = self._sheet, self._notation, self._noise.pieces
        is_identity = self._channel.h == z
        sheet.title = "The noise" if is_identity else "The noise and the map"
        is_bounded = pieces[0].lo.is_finite or pieces[-1].hi.is_finite
        sheet.say(
            "The noise {Z} has this density, and none elsewhere:" if is_bounded else "The noise {Z} has the density"
        )
        for lo, hi, formula in pieces:
            sheet.state(self._p(z), sheet.readable(formula) or formula, place=Range(z, lo, hi))
        if is_identity:  # then U is Y, and needs no name of its own
            notation.letters["U"] = "Y"
            self._preimages[0] = _Preimage(y, sp.S.One, ONCE, y)
            return
        moved = equals(notation.symbol("U"), self._u().xreplace({z: notation.symbol("Z")}))
        output = equals(sp.Symbol("Y"), self._h(notation.symbol("U")))
        sheet.say("The channel is {0}, where {1} and", output, moved)
        sheet.state(self._h(z), self._channel.h, place=self._domain())
        self._write_monotone_pieces()
        self._write_constant_pieces()

    def _u(self) -> sp.Expr:
        """Return U in the noise z and the signal, by inverting ζ, which is linear."""
        zeta = self._channel.zeta
        return tidy(z / zeta.diff(z)) + tidy(-zeta.xreplace({z: sp.S.Zero}) / zeta.diff(z))

    def _domain(self) -> Place:
        """Return the noise's support if h is not real everywhere, as log(z) is not."""
        return Range(z, self._noise.pieces[0].lo, self._noise.pieces[-1].hi) if self._parts.undefined else None

    def _write_monotone_pieces(self) -> None:
        sheet, monotone = self._sheet, self._parts.monotone
        if not monotone:
            return
        conditions = [Range(z, piece.lo, piece.hi).condition for piece, _ in monotone]
        places = [sheet.prose("on the whole line" if c is sp.true else "for {0}", c) for c in conditions]
        inverses = [self._notation.function("z", i + 1)(y) for i in range(len(monotone))]
        sheet.say(
            "The map {h} is smooth and strictly monotone {0}.{1} Let {2} be its "
            + ("inverse there." if len(monotone) == 1 else "inverses on these pieces."),
            sheet.listed(places),
            self._periodicity(monotone),
            sheet.listed(inverses),
        )
        roots = {branch.source: branch.preimage for cell in self._cells for branch in cell.branches}
        for i, (piece, translates) in enumerate(monotone):
            if piece.formula != self._channel.h:
                sheet.state(self._h(z), piece.formula, place=Range(z, piece.lo, piece.hi))
            point, jacobian = self._write_inverse(i + 1, piece, roots[i])
            self._preimages[i] = _Preimage(translates.at(point), jacobian, translates, roots[i])

    def _write_inverse(self, number: int, piece: Piece, root: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """Write z_i(y), and return how it and its absolute slope are written from here on."""
        sheet, notation = self._sheet, self._notation
        inverse, slope = notation.function("z", number), notation.function("z", number, primes=1)
        numerical_root = Preimage.of(piece.formula, z, y, piece.lo, piece.hi)
        notation.define(inverse, lambda: numerical_root, y)
        notation.define(slope, lambda: numerical_root.diff(y), y)
        lo, hi = self._probe.decide_sorted([tidy(end) for end in image(piece, z, self._probe)])
        outputs = Range(y, lo, hi)
        if is_closed(root):
            sheet.state(inverse(y), sheet.readable(root) or root, place=outputs)
        else:  # the equation that defines it
            sheet.state(replace_free(piece.formula, {z: inverse(y)}), y, place=outputs)
            sheet.named_roots[root] = inverse(y)
        if is_closed(root) and size(root) <= _SIMPLE:
            at_root = replace_free(absolute_slope(piece.formula, piece, self._probe), {z: root})
            return root, tidy_on(1 / at_root, lo, hi, self._probe)
        sheet.state(slope(y), 1 / replace_free(piece.formula.diff(z), {z: inverse(y)}), place=outputs)
        return inverse(y), sp.Abs(slope(y), evaluate=False)

    def _periodicity(self, parts: Sequence[MapPart]) -> Prose:
        """Return a sentence that says where the pieces recur, if any do."""
        sheet = self._sheet
        recurring = dict.fromkeys(part.translates for part in parts if part.translates != ONCE)
        if not recurring:
            return sheet.prose("")
        if all(translates.fills_the_line for translates in recurring):
            return sheet.prose(" It has the period {0}, so each piece recurs in every period.", self._parts.period)
        return sheet.prose(" Where it is periodic, a piece recurs once for each {0} in the sums below.", n)

    def _write_constant_pieces(self) -> None:
        sheet, parts = self._sheet, self._parts
        sheet.say(
            "Where the map {h} is constant, it gives {Y} an atom: a value with a positive probability.{0}",
            self._periodicity(parts.constant),
        )
        for piece, translates in parts.constant:
            ends = [translates.at(end, sp.S.Zero) for end in (piece.lo, piece.hi)]
            sheet.state(self._h(z), piece.formula, place=Range(z, *self._probe.decide_sorted(ends)))
        for event in filter(lambda event: event.place, self._events):
            for (lo, hi, _), _ in event.pieces:
                sheet.say(
                    "Each of the following outputs {y} is an atom, a value with a positive probability, since {h} "
                    "equals {y} everywhere strictly between {0} and {1}. At its middle, for instance,",
                    lo,
                    hi,
                )
                sheet.state(self._h(tidy((lo + hi) / 2)), y, place=event.place)

    # The likelihood.

    def write_likelihood(self) -> None:
        """Write p(y|w) as a sum over the preimages, and the probability of each atom."""
        sheet, notation, is_identity = self._sheet, self._notation, self._channel.h == z
        value = y if is_identity else z
        since = sheet.prose(
            "Since {0} exactly when {1}," if self._scale.is_positive else "Since {0} exactly when {1}, for small {w}",
            equals(notation.symbol("U"), value),
            equals(notation.symbol("Z"), self._zeta_at(value)),
        )
        terms = "" if is_identity else " one term for each preimage of {y}, times the absolute slope of the inverse:"
        sheet.say(
            "Let {likelihood} be the density of {Y} at {y} under the signal {w}. {0} a change of variable gives"
            + terms,
            since,
        )
        for cell in self._cells:
            density = _total(
                (self._p(self._zeta_at(p.point)) * self._scale * p.jacobian, p.translates) for p in self._of(cell)
            )
            sheet.state(notation.p(), density, place=Range(y, cell.lo, cell.hi))
        if self._cells:
            opening = sheet.prose("At an atom, {likelihood} is instead the probability of {y}. That is")
        else:
            opening = sheet.prose("Let {likelihood} be the probability of {y} under the signal {w}. {0} that is", since)
        sheet.say(
            "{0} the probability of its preimage, in terms of the noise's distribution function {distribution}:",
            opening,
        )
        for event in self._events:
            mass = self._across(event, lambda end: notation.distribution(self._zeta_at(end)))
            sheet.state(notation.p(event.output), mass, place=event.place)

    def _zeta_at(self, point: sp.Expr) -> sp.Expr:
        return point if point.is_infinite else replace_free(self._channel.zeta, {z: point})

    def _of(self, cell: Cell) -> list[_Preimage]:
        return [self._preimages[branch.source] for branch in cell.branches]

    def _across(self, event: _Event, f: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        """Return the sum of f(b) - f(a) over the pieces (a, b) of an event, and over their translates."""

        def at(end: sp.Expr, translates: Translates) -> sp.Expr:
            return f(end if end.is_infinite else translates.at(end))

        return sum_over_translates((at(hi, t) - at(lo, t), t) for (lo, hi, _), t in event.pieces)

    # Bell polynomials.

    def write_bell_polynomials(self) -> None:
        """Write the derivatives of ℓ = log p_Z, the Bell polynomials in them, and how the signal combines those."""
        sheet, notation = self._sheet, self._notation
        sheet.title = "Bell polynomials"
        orders = range(1, self._highest_bell_order() + 1)
        ell = equals(notation.function("ell")(z), sp.log(self._p(z)))
        sheet.say("Let {0}. " + ("Its derivative is" if len(orders) == 1 else "Its derivatives are"), ell)
        for piece in self._noise.pieces:
            slope = derivative_ratio(piece.formula, z, 1)
            for j in orders:
                sheet.state(notation.log_density(j), sheet.readable(tidy(slope)), place=self._place_of(piece))
                slope = reduced(slope.diff(z))
        sheet.say(
            "By Faà di Bruno's formula, the {j}-th derivative of {density} is {density} times {0}, the complete "
            "Bell polynomial in the first {j} derivatives of {ell}." + on_recurrences(len(orders)),
            notation.function("B", notation.letters["j"])(z),
        )
        ells = [notation.log_density(j) for j in orders]
        expanded = bell_polynomials(ells[:MAX_EXPANDED])
        for j in orders:
            recurrence = sp.Add(*(comb(j - 1, i) * self._bell(j - 1 - i, z) * ells[i] for i in range(j)))
            sheet.state(self._bell(j, z), Graded.of(expanded[j] if j <= MAX_EXPANDED else recurrence))
            self._state_values(self._bell(j, z), self._bell_value, j)
        if self._cells and not self._is_additive:
            self._write_ratios()

    def _highest_bell_order(self) -> int:
        """Return the highest B_j that is used. An atom's probability is one integral up from a density."""
        ratios = [self._combination(j, z) for j in range(1, self._sheet.order + 1)]
        used = [j for j in range(1, self._sheet.order + 1) if sp.Tuple(*ratios).has(self._bell(j, z))]
        return max(used, default=0) - (not self._cells)

    def _write_ratios(self) -> None:
        sheet, notation, orders = self._sheet, self._notation, range(1, self._sheet.order + 1)
        density = self._p(self._channel.zeta) * self._scale
        sheet.say(
            "The density of {U} at {z} is {0}. Let {H_j} be its {j}-th derivative in {w} at {at_rest}, divided "
            "by {density}. The chain rule gives",
            density,
        )
        for j in orders:
            ratio = notation.function("H", j)(z)
            sheet.state(ratio, self._combination(j, z))
            self._state_values(ratio, self._ratio_value, j)

    def _state_values(self, left: sp.Expr, value: Callable[[Piece, int], sp.Expr], order: int) -> None:
        for piece in self._noise.pieces:
            self._sheet.state(left, self._sheet.readable(tidy(value(piece, order))), place=self._place_of(piece))

    def _place_of(self, piece: Piece) -> Place:
        """Return where a piece of the noise's formula holds; if it is the only one, that goes without saying."""
        return Range(z, piece.lo, piece.hi) if len(self._noise.pieces) > 1 else None

    def _bell(self, order: int, point: sp.Expr) -> sp.Expr:
        return self._notation.function("B", order)(point) if order else sp.S.One

    def _bell_value(self, piece: Piece, order: int) -> sp.Expr:
        return derivative_ratio(piece.formula, z, order)

    def _ratio_value(self, piece: Piece, order: int) -> sp.Expr:
        return density_ratio(piece.formula, self._channel.zeta_derivatives, order)

    def _on_the_noise(self, value: Callable[[Piece, int], sp.Expr], order: int) -> sp.Expr:
        """Return a function that has a formula on each piece of the noise, and is zero where that has no density."""
        rows = [(value(piece, order), Range(z, piece.lo, piece.hi).condition) for piece in self._noise.pieces]
        return sp.Piecewise(*rows, (0, True))

    def _chain_rule(self, order: int) -> Iterator[tuple[int, sp.Expr]]:
        """Yield i and the factor of the i-th derivative of F_Z in the derivative of F_Z(ζ(z, w)) of this order."""
        yield from enumerate(partial_bell_polynomials(self._channel.zeta_derivatives.up_to(order), reduced), start=1)

    def _combination(self, order: int, point: sp.Expr) -> sp.Expr:
        """Return H_j in the Bell polynomials, as `taylor.density_ratio` has it in their values."""
        terms = (c * self._bell(i, z) + c.diff(z) * self._bell(i - 1, z) for i, c in self._chain_rule(order))
        return replace_free(sp.Add(*terms), {z: point})

    def ratio(self, order: int, point: sp.Expr) -> sp.Expr:
        """Return H_j at a point. For U = Z + w it needs no name of its own, being (-1)^j B_j."""
        combination = self._combination(order, point)
        return combination if self._is_additive or combination == 0 else self._notation.function("H", order)(point)

    # The derivatives of the likelihood.

    def null(self, stratum: Stratum) -> sp.Expr:
        """Return p(y|0) on a stratum, in p_Z or F_Z."""
        if stratum.discrete:
            return self._across(self._event_of(stratum), self._notation.distribution)
        return _total((self._p(p.point) * p.jacobian, p.translates) for p in self._reached(stratum))

    def mean(self, order: int, stratum: Stratum) -> sp.Expr:
        """Return m_j on a stratum, in the Bell polynomials."""
        null = self._notation.p(stratum.output if stratum.is_atom else y, sp.S.Zero)
        if stratum.discrete:
            return self._across(self._event_of(stratum), partial(self._flux, order)) / null
        preimages = self._reached(stratum)
        if [p.translates for p in preimages] == [ONCE]:
            return self.ratio(order, preimages[0].point)
        terms = [(self._p(p.point) * p.jacobian * self.ratio(order, p.point), p.translates) for p in preimages]
        total = _total(term for term in terms if term[0] != 0)
        if total.is_Add and all(term.could_extract_minus_sign() for term in total.args):
            return sp.Mul(-1, -total, 1 / null)
        return total / null

    def rules(self) -> Prose:
        """Return the sentences that say how `mean` comes about, for a density and for an atom."""
        sheet, notation, strata = self._sheet, self._notation, self._sheet.derivation.strata
        j, words = notation.symbol("j"), ""
        intervals = [stratum for stratum in strata if not stratum.discrete]
        if any([p.translates for p in self._reached(stratum)] != [ONCE] for stratum in intervals):
            words += (
                " At {at_rest}, differentiating {j} times multiplies each term of the density by {0}, taken at its "
                "preimage. So {m_j} is the mean of {0} over the preimages of {y}, each weighted by its share of {null}."
            )
        elif intervals:
            words += " At {at_rest}, differentiating {j} times multiplies the density by {0}, taken at the preimage."
        if len(intervals) < len(strata):
            words += " At an atom, " + self._rule_at_an_atom()
        factor = (-1) ** j * notation.symbol("B", j) if self._is_additive else notation.symbol("H", j)
        return sheet.prose(words, factor, (-1) ** j * self._p(z), j - 1, -self._p(z))

    def _rule_at_an_atom(self) -> str:
        if not self._is_additive:
            return "the chain rule turns each {distribution} into {density} times a factor, taken at the same end."
        if self._sheet.order == 1:
            return "differentiating once in {w} turns each {distribution} into {3}, with {z} at the same end."
        return (
            "differentiating {j} times turns each {distribution} into {1} times the Bell polynomial of order {2}, "
            "which at order 0 is 1."
        )

    def _flux(self, order: int, end: sp.Expr) -> sp.Expr:
        """Return a derivative in w of F_Z(ζ(end, w)), as `taylor.flux` has it in values."""
        if end.is_infinite:
            return sp.S.Zero
        factor = sp.Add(*(c * self._bell(i - 1, z) for i, c in self._chain_rule(order)))
        return replace_free(self._p(z) * factor, {z: end})

    def _event_of(self, stratum: Stratum) -> _Event:
        place = place_of(stratum)
        if isinstance(place, Lattice):
            return next(event for event in self._events if event.place and event.place[:3] == place[:3])
        atoms = (event for event in self._events if event.place is None)
        return next(event for event in atoms if self._probe.decide_order(event.output, stratum.output) == 0)

    def _reached(self, stratum: Stratum) -> list[_Preimage]:
        """Return the preimages of a stratum's outputs at which the noise has any density."""
        order, output = self._probe.decide_order, self._sheet.checker.outputs[stratum][0]
        cell = next(cell for cell in self._cells if order(cell.lo, output) < 0 < order(cell.hi, output))

        def is_reached(preimage: _Preimage) -> bool:
            point = replace_free(preimage.root, {y: output})
            return preimage.translates != ONCE or self._noise.piece_at(point, self._probe) is not None

        return list(filter(is_reached, self._of(cell)))

    def why_zero(self, order: int) -> Prose | None:
        """Return why m_j vanishes, if the cause is one of the two that the formulas show at a glance."""
        sheet = self._sheet
        if all(factor == 0 for _, factor in self._chain_rule(order)):
            return sheet.prose("the signal does not move {U} at this order")

        def mirrored(f: sp.Expr, sign: int) -> bool:
            return reduced(replace_free(f, {z: -z}) - sign * f) == 0

        (piece, *others) = self._noise.pieces
        is_even = not others and piece.lo == -piece.hi and mirrored(piece.formula, 1) and mirrored(self._channel.h, 1)
        if is_even and mirrored(self._ratio_value(piece, order), -1):
            odd = self._notation.function("B" if self._is_additive else "H", order)(z)
            if self._cells:
                cause = "{0} and {density} are even and {1} is odd, so the terms from {z} and {2} cancel"
            else:
                cause = "{0} and {density} are even, so what an atom gains at one end it loses at the mirror image"
            return sheet.prose(cause, self._h(z), odd, -z)
        return None


def _total(terms: Iterable[tuple[sp.Expr, Translates]]) -> sp.Expr:
    """Sum terms over their translates, with what does not depend on the translate in front of each sum."""

    def with_factor_in_front(total: sp.Sum) -> sp.Expr:
        factor, summand = sp.factor_terms(total.function, fraction=False, clear=False).as_independent(n, as_Add=False)
        return factor * total.func(summand, *total.limits)

    total = sum_over_translates(terms)
    return total.xreplace({part: with_factor_in_front(part) for part in total.atoms(sp.Sum)})
