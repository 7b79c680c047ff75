"""The law of Y = F(noises), found by integrating the noises out one at a time.

Given every noise, Y is an atom at F, whose mass is the joint density. `law_of` finds the law given the outermost noise
x by calling itself, and then integrates over x. That does one of three things to each part of the law:

- an atom whose value moves with x becomes a density, by the change of variable from x to y;
- the mass of an atom that stays in place is integrated over x;
- a density between lo(x) and hi(x) is integrated over those x for which lo(x) < y < hi(x).

Take Y = U + V, with both uniform on (0, 1). Given both, Y is an atom at u + v. Given U alone, it has the density 1 on
(u, u + 1). The third rule then gives the triangle:

>>> u, v, zero, one = Given("u", real=True), Given("v", real=True), sp.S.Zero, sp.S.One
>>> joint = Joint(u + v, one, (Range(u, zero, one, discrete=False), Range(v, zero, one, discrete=False)))
>>> [tuple(piece) for piece in law_of(joint, Probe()).pieces]
[(0, 1, y), (1, 2, 2 - y)]

A noise that is a count is summed over in the same way, and an atom that it moves becomes a lattice. The parts that come
back may overlap; `superposition.py` adds them up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from symlr.errors import InputError
from symlr.language.functions import condition_of, indicator
from symlr.language.symbols import y, z
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import reduced, tidy
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.channel.taylor import has_gap
from symlr.symbolic.closed.integrals import Interval
from symlr.symbolic.compound.joint import SIGNAL, Joint, Range
from symlr.symbolic.compound.marginal import MarginalSum, closed_integral, marginal
from symlr.symbolic.compound.regions import Given, inside, regions
from symlr.symbolic.maps.inverse import inverse
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.partition import Partition, cut_at_stationary_points, partition
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.maps.smooth import (
    Piece,
    cut,
    direction,
    image,
    monotone_pieces,
    smooth_pieces,
    whole_part,
    with_floors,
)
from symlr.symbolic.maps.translates import ONCE, MapPart, Translates, n
from symlr.symbolic.probe import Probe

MAX_OUTCOMES = 64  # of a count that are taken one by one; more are written as a sum
_TRANSLATE = Given("n", integer=True)  # numbers the translates of a piece of a periodic map
_BUNDLE = sp.Function("bundle")  # holds several expressions, so that they are cut into smooth pieces together


def law_of(joint: Joint, probe: Probe) -> Cases:
    """Return the law of Y, as parts that may overlap. The probe gives a value to every variable outside the joint."""
    if joint.density == 0:
        return Cases()
    if not joint.ranges:
        return Cases(atoms=(Atom(joint.formula, joint.density),))
    noise, inner = joint.ranges[0], joint._replace(ranges=joint.ranges[1:])
    if noise.discrete:
        return Cases.concatenated(_summed_out(noise, inner, probe))
    parts: list[Cases] = []
    for interval, smooth in _smooth_intervals(noise, inner, probe):
        for lo, hi, conditional in regions(noise.variable, *interval, partial(law_of, smooth), probe):
            parts += _integrated_out(conditional, smooth.formula, noise._replace(lo=lo, hi=hi), probe)
    return Cases.concatenated(parts)


# Continuous noises.


def _smooth_intervals(noise: Range, inner: Joint, probe: Probe) -> list[tuple[Interval, Joint]]:
    """Cut the range of a noise x at the kinks and poles that x alone brings about, and resolve the switches.

    A Laplace density exp(-|x|) gives two intervals, with exp(x) on one and exp(-x) on the other.
    """
    x, inner_noises = noise.variable, [other.variable for other in inner.ranges]
    expressions = [inner.density, *(end for other in inner.ranges for end in (other.lo, other.hi))]
    if inner_noises:  # as a map of the innermost noise, the formula is left to `partition`, which can follow any floor
        expressions.append(inner.formula)
    parts = list(dict.fromkeys(part for e in expressions for part in _parts_in(x, e, inner_noises)))
    # A comparison is cut up as its indicator, which is then turned back into true or false.
    functions = [with_floors(indicator(part) if isinstance(part, sp.Rel) else part) for part in parts]
    found = []
    for piece in smooth_pieces(Piece(noise.lo, noise.hi, _BUNDLE(*functions)), x, probe):
        if any(floor.has(x) for floor in piece.formula.atoms(sp.floor)):
            raise EndlessError(f"The channel has infinitely many pieces in {x}, which symlr cannot follow.")
        resolved = {}
        for part, value in zip(parts, piece.formula.args, strict=True):
            resolved[part] = condition_of(value) if isinstance(part, sp.Rel) else value
        found.append(((piece.lo, piece.hi), inner.replaced(resolved)))
    return found


def _parts_in(x: Given, e: sp.Basic, inner_noises: Sequence[Given]) -> Iterator[sp.Basic]:
    """Yield the largest parts that hold x but no inner noise."""
    if isinstance(e, sp.Expr | sp.Rel) and e.has(x) and not e.has(*inner_noises):
        yield e
    elif e.has(x):
        for argument in e.args:
            yield from _parts_in(x, argument, inner_noises)


def _integrated_out(conditional: Cases, formula: sp.Expr, noise: Range, probe: Probe) -> Iterator[Cases]:
    """Integrate, part by part, the law that Y = `formula` has given a noise. It has one form on the noise's range."""
    for atom in conditional.atoms:
        yield _pushforward(atom, noise, probe)
    for piece in conditional.pieces:
        yield Cases(tuple(_integrated_density(piece, noise, _degenerate_outputs(formula, noise, probe), probe)))
    for lattice in conditional.lattices:
        if lattice.value.has(noise.variable):
            yield _moving_lattice(lattice, noise, probe)
        else:
            at_a_step = probe.extended({y: lattice.at(lattice.a_step)})
            mass = _integral(lattice.formula, noise, at_a_step, lattice.decide_range(probe))
            yield Cases(lattices=(lattice._replace(formula=mass),))


def _integral(f: sp.Expr, noise: Range, probe: Probe, outputs: Interval | None = None) -> sp.Expr:
    """Integrate f over the range of a noise. If f holds y, the result must be right for all the `outputs`."""
    x = noise.dummy
    f = replace_free(f, {noise.variable: x})
    closed = closed_integral(f, x, noise.lo, noise.hi, probe, outputs)
    # Partial fractions can give a form that is 0/0 at w = 0, just where the derivatives are taken.
    if closed is None or (has_gap(closed, SIGNAL) and not has_gap(f, SIGNAL)):
        return marginal(f, x, noise.lo, noise.hi)
    return closed


def _pushforward(atom: Atom, noise: Range, probe: Probe) -> Cases:
    """Return the law of an atom's value h(x) as the noise x varies. The atom's mass is the density of x.

    A monotone piece of h gives the density p(x(y)) |dx/dy|, a constant piece an atom, and a floor a lattice.
    """
    x = noise.variable
    if not atom.value.has(x):
        return Cases(atoms=(Atom(atom.value, _integral(atom.formula, noise, probe)),))
    parts = _partition(atom.value, noise, probe)

    def probability(lo: sp.Expr, hi: sp.Expr, sample_step: sp.Expr) -> sp.Expr:
        """Return that of lo < x < hi. The ends may hold n, for which the probe needs some value."""
        return _integral(atom.formula, noise._replace(lo=lo, hi=hi), probe.extended({n: sample_step}))

    # Where the slope vanishes, as that of z**3 does at 0, the density is infinite. Quadrature needs an end there.
    monotone = [smaller for part in parts.monotone for smaller in cut_at_stationary_points(part, probe)]
    pieces = []
    for piece, translates in _inside_the_range(monotone, noise, probe):
        sign = direction(piece, z, probe)
        preimage = translates.at(inverse(piece.formula, z, y, piece.lo, piece.hi, probe))
        density = replace_free(atom.formula, {x: preimage}) * sign * preimage.diff(y)
        pieces.append(Piece(*_rising_image(piece, z, sign, probe), _over_translates(density, translates)))
    atoms = []
    for (lo, hi, value), translates in _inside_the_range(parts.constant, noise, probe):
        a_translate = next((end for end in (translates.first, translates.last) if not end.is_infinite), sp.S.Zero)
        mass = probability(translates.at(lo), translates.at(hi), a_translate)
        atoms.append(Atom(value, _over_translates(mass, translates)))
    lattices = []
    for lattice, intervals in parts.lattices:
        mass = sp.Add(*(probability(lo, hi, lattice.a_step) for lo, hi in intervals))
        lattices.append(lattice._replace(formula=replace_free(mass, {n: lattice.index})))
    return Cases(tuple(pieces), tuple(atoms), tuple(lattices))


def _partition(h: sp.Expr, noise: Range, probe: Probe) -> Partition:
    """Return the monotone and the constant pieces of a function of the noise, written in z as `maps/` has it."""
    parts = partition(replace_free(h, {noise.variable: z}), noise.lo, noise.hi, [], probe)
    if parts.undefined:
        lo, hi, _ = parts.undefined[0].piece
        raise InputError(
            f"The channel is not a real number for {noise.variable} between {lo} and {hi}, where that noise can fall. "
            "Use abs, or bound the noise."
        )
    return parts


def _rising_image(piece: Piece, x: sp.Symbol, sign: int, probe: Probe) -> Interval:
    """Return the least and the greatest value of a piece, whose slope has this sign."""
    at_start, at_end = map(tidy, image(piece, x, probe))
    return (at_end, at_start) if sign < 0 else (at_start, at_end)


def _inside_the_range(parts: Sequence[MapPart], noise: Range, probe: Probe) -> Iterator[MapPart]:
    """Keep those translates of each piece of a periodic map that lie in the noise's range.

    A translate may straddle an end of the range. The piece is cut there, so that each translate is in or out.
    """
    for piece, translates in parts:
        if translates == ONCE:
            yield MapPart(piece, translates)
            continue
        cuts = []
        for end in (noise.lo, noise.hi):
            point = None if end.is_infinite else translates.representative(end, piece.lo, probe)
            if point is not None and probe.decide_inside(point, piece.lo, piece.hi):
                cuts.append(point)
        for part in cut(piece, probe.decide_sorted(cuts)):
            if numbers := translates.between(part.middle, noise.lo, noise.hi, probe):
                yield MapPart(part, replace(translates, first=numbers[0], last=numbers[1]))


def _over_translates(term: sp.Expr, translates: Translates) -> sp.Expr:
    """Sum a term in n over the translates. For a piece that occurs once, that is the term itself."""
    numbers = Range(_TRANSLATE, translates.first, translates.last, discrete=True)
    return _sum(replace_free(term, {n: _TRANSLATE}), numbers)


def _degenerate_outputs(formula: sp.Expr, noise: Range, probe: Probe) -> list[sp.Expr]:
    """Return the values that Y takes, whatever the inner noises, at an end of this noise's range.

    So u*z is 0 at u = 0. The density of Y is not smooth at such a value, and is cut there.
    """
    inner_noises = [s for s in formula.atoms(Given) if s != noise.variable and s not in probe.values]
    generic = {s: sp.Dummy(positive=True) for s in inner_noises}  # with a sign, so that z*oo has a value
    values = [replace_free(formula.xreplace(generic), {noise.variable: end}) for end in (noise.lo, noise.hi)]
    undefined = (sp.nan, sp.zoo, sp.oo, -sp.oo, sp.AccumBounds)
    return [value for value in values if not value.has(*generic.values(), *undefined)]


class _MovingEnd(NamedTuple):
    """An end of a density's interval, as a function of the noise x that is monotone or constant."""

    least: sp.Expr  # of its values
    greatest: sp.Expr
    direction: int  # 1 if it rises with x, -1 if it falls, and 0 if it is constant
    crossing: sp.Expr  # the x at which it equals y; nan if it is constant


def _moving_end(end: sp.Expr, x: Given, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> _MovingEnd:
    """Describe an end that does not turn for x between `lo` and `hi`."""
    if not end.has(x):
        return _MovingEnd(end, end, 0, sp.nan)
    piece = Piece(lo, hi, end)
    sign = direction(piece, x, probe)
    least, greatest = _rising_image(piece, x, sign, probe)
    return _MovingEnd(least, greatest, sign, inverse(end, x, y, lo, hi, probe) if sign else sp.nan)


def _integrated_density(piece: Piece, noise: Range, breakpoints: Sequence[sp.Expr], probe: Probe) -> Iterator[Piece]:
    """Integrate a density on lo(x) < y < hi(x) over the noise x. The result is also cut at the `breakpoints` in y.

    This swaps the order of x and y in a region of the plane. The range of x is cut where an end turns. On each part,
    the x that go with one y make an interval, which is bounded by the part's own ends or by where an end crosses y.
    """
    x, turning_points = noise.variable, [noise.lo, noise.hi]
    for end in (piece.lo, piece.hi):
        if end.has(x):
            for smooth in smooth_pieces(Piece(noise.lo, noise.hi, end), x, probe):
                turning_points += [part.hi for part in monotone_pieces(smooth, x, probe)]
    for start, stop in pairwise(probe.decide_sorted(turning_points)):
        lower, upper = _moving_end(piece.lo, x, start, stop, probe), _moving_end(piece.hi, x, start, stop, probe)
        cuts = [lower.least, lower.greatest, upper.least, upper.greatest]
        cuts += [point for point in breakpoints if probe.decide_inside(point, lower.least, upper.greatest)]
        for lo, hi in pairwise(probe.decide_sorted(cuts)):
            part = noise._replace(lo=start, hi=stop)
            if probe.decide_order(lo, lower.greatest) < 0:  # a rising lower end is below y until it crosses y
                part = part._replace(hi=lower.crossing) if lower.direction > 0 else part._replace(lo=lower.crossing)
            if probe.decide_order(hi, upper.least) > 0:  # a rising upper end is above y once it has crossed y
                part = part._replace(lo=upper.crossing) if upper.direction > 0 else part._replace(hi=upper.crossing)
            at_an_output = probe.extended({y: inside(lo, hi, probe)})
            yield Piece(lo, hi, _integral(piece.formula, part, at_an_output, (lo, hi)))


def _moving_lattice(lattice: Lattice, noise: Range, probe: Probe) -> Cases:
    """Integrate a lattice that the noise moves, as in floor(z) + u. Its step becomes an outer count."""
    step = Range(Given("m", integer=True), lattice.first, lattice.last, discrete=True)
    value = lattice.at(step.variable)
    mass = replace_free(lattice.formula, {lattice.index: step.variable, y: value})
    return law_of(Joint(value, mass, (step, noise)), probe)


# Counts. A range of whole numbers is widened by a half at each end, and is then cut up like an interval.


def _summed_out(count: Range, inner: Joint, probe: Probe) -> Iterator[Cases]:
    """Sum the law of Y over a count."""
    x = count.variable
    if not inner.ranges:
        yield from _pushforward_of_count(Atom(inner.formula, inner.density), count, probe)
        return

    def law_given(value: sp.Expr) -> Cases:
        return law_of(inner.replaced({x: value}), probe)

    start = count.lo
    if not start.is_infinite:  # the first value often stands apart, as 0 does in a product
        yield law_given(start)
        start += 1
    for lo, hi, conditional in regions(x, start - sp.S.Half, count.hi + sp.S.Half, partial(law_of, inner), probe):
        first, last = _ceiling(lo, probe), _ceiling(hi, probe) - 1
        if first == lo != -sp.oo:  # on the boundary of a region, neither side's formulas need hold
            yield law_given(first)
            first += 1
        if _are_few(first, last):
            yield from (law_given(sp.Integer(k)) for k in range(first, last + 1))
        else:
            yield from _summed_in_general(conditional, count._replace(lo=first, hi=last), probe)


def _summed_in_general(conditional: Cases, count: Range, probe: Probe) -> Iterator[Cases]:
    """Sum a law that has one form for all values of the count. Only its atoms may move with the count."""
    places = list(conditional.edges)
    for lattice in conditional.lattices:
        places += [lattice.value, lattice.first, lattice.last]
    if any(place.has(count.variable) for place in places):
        raise EndlessError(
            f"Each value of {count.variable} gives the law of Y an edge of its own, which symlr cannot follow."
        )
    yield replace(conditional, atoms=()).map(partial(_sum, count=count))
    for atom in conditional.atoms:
        yield from _pushforward_of_count(atom, count, probe)


def _pushforward_of_count(atom: Atom, count: Range, probe: Probe) -> Iterator[Cases]:
    """Yield the law of an atom's value h(x) as the count x varies: a lattice where h is monotone, else an atom."""
    x = count.variable
    parts = _partition(atom.value, count._replace(lo=count.lo - sp.S.Half, hi=count.hi + sp.S.Half), probe)
    listed = [*parts.constant, *parts.monotone]
    if parts.lattices or any(part.translates != ONCE for part in listed):
        raise EndlessError(f"symlr cannot follow a floor or a periodic function of the count {x}.")
    for (lo, hi, h), _ in listed:
        first, last = _ceiling(lo, probe), _ceiling(hi, probe) - 1
        if first == lo != -sp.oo:  # at a jump, the formula itself says on which side this value falls
            yield Cases(atoms=(atom,)).replaced({x: first})
            first += 1
        if not h.has(z):
            yield Cases(atoms=(Atom(h, _sum(atom.formula, count._replace(lo=first, hi=last))),))
        elif not (last - first).is_negative:
            index = reduced(inverse(h, z, y, lo, hi, probe))
            mass = replace_free(atom.formula, {x: index})
            yield Cases(lattices=(Lattice(index, first, last, h.xreplace({z: n}), n, mass),))


def _ceiling(end: sp.Expr, probe: Probe) -> sp.Expr:
    """Return the least whole number that is not below the end. Where its form shows that, a parameter stays free."""
    if end.is_infinite or end.is_integer:
        return end
    if (end - sp.S.Half).is_integer:
        return end + sp.S.Half
    return sp.Integer(-whole_part(-end, probe))


def _are_few(first: sp.Expr, last: sp.Expr) -> bool:
    """Whether the whole numbers from `first` to `last` are few enough to be taken one by one."""
    return bool((last - first).is_Integer and last - first < MAX_OUTCOMES)


def _sum(f: sp.Expr, count: Range) -> sp.Expr:
    """Sum f over the range of a count."""
    if _are_few(count.lo, count.hi):
        return sp.Add(*(replace_free(f, {count.variable: sp.Integer(k)}) for k in range(count.lo, count.hi + 1)))
    k = count.dummy
    constant, term = replace_free(f, {count.variable: k}).as_independent(k, as_Add=False)
    return constant * MarginalSum(term, (k, count.lo, count.hi))
