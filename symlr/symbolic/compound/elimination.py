"""The law of Y = F(noises), found by integrating the noises out one at a time.

With every noise held fixed, Y is an atom at F. Releasing a noise x does one of three things to each part of the law:

- an atom whose place moves with x is spread into a density, by the change of variable from x to y;
- the mass of an atom that stays in place is integrated over x;
- a density between lo(x) and hi(x) is integrated over those x for which lo(x) < y < hi(x).

The parts that come back may overlap. `assembly` adds them up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import sympy as sp

from symlr.errors import InputError
from symlr.language.functions import condition_of, indicator
from symlr.language.symbols import y, z
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import reduced, tidy
from symlr.symbolic.channel.law import Atom, Cases, Lattice
from symlr.symbolic.channel.taylor import has_gap
from symlr.symbolic.closed.integrals import Interval
from symlr.symbolic.compound.joint import SIGNAL, Joint, Range
from symlr.symbolic.compound.marginal import MarginalSum, closed_integral, marginal
from symlr.symbolic.compound.regions import Held, inside, regions
from symlr.symbolic.maps.copies import ONCE, Copies, MapPart, n
from symlr.symbolic.maps.inverse import inverse
from symlr.symbolic.maps.partition import Partition, partition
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
from symlr.symbolic.maps.zeros import EndlessError
from symlr.symbolic.probe import Probe

MAX_OUTCOMES = 64  # of discrete noises that are taken one by one
_COPY = Held("n", integer=True)  # numbers the copies of a piece of a periodic map
_BUNDLE = sp.Function("bundle")  # holds several expressions, so that they are cut into smooth pieces together


def law_of(joint: Joint, probe: Probe) -> Cases:
    """Return the law of Y, as parts that may overlap. The probe holds every other variable fixed."""
    if joint.density == 0:
        return Cases()
    if not joint.ranges:
        return Cases(atoms=(Atom(joint.formula, joint.density),))
    noise, given = joint.ranges[0], joint._replace(ranges=joint.ranges[1:])
    if noise.discrete:
        return joined(_summed_out(noise, given, probe))
    x, parts = noise.variable, list[Cases]()
    for start, stop, smooth in smooth_in(x, noise.lo, noise.hi, given, probe):
        for lo, hi, cases in regions(x, start, stop, partial(law_of, smooth), probe):
            there = noise._replace(lo=lo, hi=hi)
            marks = list(_collapses(smooth.formula, there, probe)) if cases.pieces else []
            parts += _integrated_out(cases, there, marks, probe)
    return joined(parts)


def joined(parts: Iterator[Cases] | Sequence[Cases]) -> Cases:
    """Return all the parts side by side."""
    kinds = zip(*((part.pieces, part.atoms, part.lattices) for part in parts), strict=True)
    return Cases(*(tuple(chain.from_iterable(kind)) for kind in kinds))


def outputs_of(lattice: Lattice, probe: Probe) -> Interval:
    """Return the least and the greatest value of a lattice, or their limits."""
    lo, hi = image(Piece(lattice.first, lattice.last, lattice.value.xreplace({lattice.counter: z})), z, probe)
    return (lo, hi) if probe.compare(lo, hi) < 0 else (hi, lo)


def smooth_in(x: Held, lo: sp.Expr, hi: sp.Expr, joint: Joint, probe: Probe) -> list[tuple[sp.Expr, sp.Expr, Joint]]:
    """Cut the interval at the kinks and poles that x alone brings about, and resolve the former on each part.

    The formula of the innermost noise is left to `partition`, which can follow a floor without end.
    """
    inner = [noise.variable for noise in joint.ranges]
    holders = [joint.density, *(end for noise in joint.ranges for end in (noise.lo, noise.hi))]
    holders += [joint.formula] if inner else []
    parts = list(dict.fromkeys(part for holder in holders for part in _parts_in(x, holder, inner)))
    values = [with_floors(indicator(part) if isinstance(part, sp.Rel) else part) for part in parts]
    found = []
    for piece in smooth_pieces(Piece(lo, hi, _BUNDLE(*values)), x, probe):
        if any(floor.has(x) for floor in piece.formula.atoms(sp.floor)):
            raise EndlessError(f"The channel has infinitely many pieces in {x}, which symlr cannot follow.")
        pairs = zip(parts, piece.formula.args, strict=True)
        resolved = {part: condition_of(value) if isinstance(part, sp.Rel) else value for part, value in pairs}
        found.append((piece.lo, piece.hi, joint.replaced(resolved)))
    return found


def _parts_in(x: Held, e: sp.Basic, inner: Sequence[Held]) -> Iterator[sp.Basic]:
    """Yield the largest parts that hold x but no inner noise."""
    if isinstance(e, sp.Expr | sp.Rel) and e.has(x) and not e.has(*inner):
        yield e
    elif e.has(x):
        for argument in e.args:
            yield from _parts_in(x, argument, inner)


def _integrated_out(cases: Cases, noise: Range, marks: Sequence[sp.Expr], probe: Probe) -> Iterator[Cases]:
    for atom in cases.atoms:
        yield _spread(atom, noise, probe)
    for piece in cases.pieces:
        yield Cases(tuple(_swept(piece, noise, marks, probe)))
    for lattice in cases.lattices:
        if lattice.value.has(noise.variable):
            yield _smeared(lattice, noise, probe)
        else:
            there = probe.extended({y: lattice.value.xreplace({lattice.counter: _a_step(lattice.first, lattice.last)})})
            cell = outputs_of(lattice, probe)
            yield Cases(lattices=(lattice._replace(formula=_integral(lattice.formula, noise, there, cell)),))


def _integral(f: sp.Expr, noise: Range, probe: Probe, cell: Interval | None = None) -> sp.Expr:
    """Integrate over the noise. The result is a constant, or else it must hold for every y in the `cell`."""
    f, x = replace_free(f, {noise.variable: noise.bound}), noise.bound
    closed = closed_integral(f, x, noise.lo, noise.hi, probe, cell)
    # Partial fractions can give a form that is 0/0 at w = 0, just where the derivatives are taken.
    if closed is None or (has_gap(closed, SIGNAL) and not has_gap(f, SIGNAL)):
        return marginal(f, x, noise.lo, noise.hi)
    return closed


def _partition(formula: sp.Expr, noise: Range, probe: Probe) -> Partition:
    """Return the monotone and the flat parts of a formula in z, over the range of the noise."""
    parts = partition(formula, noise.lo, noise.hi, [], probe)
    for (lo, hi, _), _ in parts.undefined:
        raise InputError(
            f"The channel is not a real number for {noise.variable} between {lo} and {hi}, where that noise can fall. "
            "Use abs, or bound the noise."
        )
    return parts


def _within(parts: Sequence[MapPart], noise: Range, probe: Probe) -> Iterator[tuple[Piece, Copies]]:
    """Cut each part that repeats where a copy of it meets an end of the range, and keep the copies that lie inside."""
    for piece, copies in parts:
        if copies == ONCE:
            yield piece, copies
            continue
        marks = [copies.original(end, piece.lo, probe) for end in (noise.lo, noise.hi) if not end.is_infinite]
        marks = [m for m in marks if m is not None and probe.compare(piece.lo, m) < 0 < probe.compare(piece.hi, m)]
        for part in cut(piece, probe.ordered(marks)):
            if numbers := copies.between(part.middle, noise.lo, noise.hi, probe):
                yield part, replace(copies, first=numbers[0], last=numbers[1])


def _over_copies(term: sp.Expr, copies: Copies) -> sp.Expr:
    return _sum(replace_free(term, {n: _COPY}), Range(_COPY, copies.first, copies.last, discrete=True))


def _spread(atom: Atom, noise: Range, probe: Probe) -> Cases:
    """Return the law of an atom's place, as the noise moves it: p(y) = Σ p(x) / |dy/dx| over the preimages x."""
    x, pieces = noise.variable, []
    if not atom.value.has(x):
        return Cases(atoms=(Atom(atom.value, _integral(atom.formula, noise, probe)),))
    parts = _partition(replace_free(atom.value, {x: z}), noise, probe)
    for slope, copies in _within(parts.slopes, noise, probe):
        sense = direction(slope, z, probe)
        root = copies.at(inverse(slope.formula, z, y, slope.lo, slope.hi, probe))
        lo, hi = map(tidy, image(slope, z, probe)[::sense])
        pieces.append(Piece(lo, hi, _over_copies(replace_free(atom.formula, {x: root}) * sense * root.diff(y), copies)))

    def mass(lo: sp.Expr, hi: sp.Expr, step: sp.Expr) -> sp.Expr:
        return _integral(atom.formula, noise._replace(lo=lo, hi=hi), probe.extended({n: step}))

    atoms = [
        Atom(value, _over_copies(mass(copies.at(lo), copies.at(hi), _a_step(copies.first, copies.last)), copies))
        for (lo, hi, value), copies in _within(parts.flats, noise, probe)
    ]
    lattices = []
    for stair in parts.stairs:
        total = sp.Add(*(mass(lo, hi, _a_step(stair.first, stair.last)) for lo, hi in stair.treads))
        lattices.append(
            Lattice(
                stair.index, stair.first, stair.last, stair.value, n, replace_free(total, {n: stair.index}), stair.limit
            )
        )
    return Cases(tuple(pieces), tuple(atoms), tuple(lattices))


def _a_step(first: sp.Expr, last: sp.Expr) -> sp.Expr:
    return next((end for end in (first, last) if not end.is_infinite), sp.S.Zero)


def _collapses(formula: sp.Expr, noise: Range, probe: Probe) -> Iterator[sp.Expr]:
    """Yield the values of y onto which an end of the noise's range squeezes the inner noises, as u = 0 does in u*z.

    The density of Y is not smooth there.
    """
    for end in (noise.lo, noise.hi):
        signs = {
            s: sp.Dummy(positive=True) for s in formula.atoms(Held) if s != noise.variable and s not in probe.values
        }
        value = replace_free(formula.xreplace(signs), {noise.variable: end})
        if not value.has(*signs.values(), sp.nan, sp.zoo, sp.oo, -sp.oo, sp.AccumBounds):
            yield value


class _MovingEnd(NamedTuple):
    """An end of a density, over an interval of the noise on which it is monotone or constant."""

    least: sp.Expr
    greatest: sp.Expr
    sense: int
    crossing: sp.Expr  # the value of the noise at which the edge is at y


def _edge(end: sp.Expr, x: Held, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> _MovingEnd:
    if not end.has(x):
        return _MovingEnd(end, end, 0, sp.nan)
    piece = Piece(lo, hi, end)
    sense = direction(piece, x, probe)
    least, greatest = map(tidy, image(piece, x, probe)[:: sense or 1])
    return _MovingEnd(least, greatest, sense, inverse(end, x, y, lo, hi, probe) if sense else sp.nan)


def _swept(piece: Piece, noise: Range, marks: Sequence[sp.Expr], probe: Probe) -> Iterator[Piece]:
    """Integrate a density whose ends move with the noise."""
    x, turns = noise.variable, [noise.lo, noise.hi]
    for end in (end for end in (piece.lo, piece.hi) if end.has(x)):
        for smooth in smooth_pieces(Piece(noise.lo, noise.hi, end), x, probe):
            turns += [part.hi for part in monotone_pieces(smooth, x, probe)]
    for start, stop in pairwise(probe.ordered(turns)):
        lower, upper = (_edge(end, x, start, stop, probe) for end in (piece.lo, piece.hi))
        inner = [mark for mark in marks if probe.compare(lower.least, mark) < 0 < probe.compare(upper.greatest, mark)]
        for lo, hi in pairwise(probe.ordered([lower.least, lower.greatest, upper.least, upper.greatest, *inner])):
            limits = [start, stop]
            if probe.compare(lo, lower.greatest) < 0:  # the lower edge is below y on one side of its crossing only
                limits[1 if lower.sense > 0 else 0] = lower.crossing
            if probe.compare(hi, upper.least) > 0:
                limits[0 if upper.sense > 0 else 1] = upper.crossing
            there = probe.extended({y: inside(lo, hi, probe)})
            yield Piece(lo, hi, _integral(piece.formula, noise._replace(lo=limits[0], hi=limits[1]), there, (lo, hi)))


def _smeared(lattice: Lattice, noise: Range, probe: Probe) -> Cases:
    """Integrate a lattice that the noise moves, as in floor(z) + u: each of its atoms spreads out."""
    steps = Range(Held("m", integer=True), lattice.first, lattice.last, discrete=True)
    value = lattice.value.xreplace({lattice.counter: steps.variable})
    mass = replace_free(lattice.formula, {lattice.index: steps.variable, y: value})
    return law_of(Joint(value, mass, (steps, noise)), probe)


def _summed_out(noise: Range, given: Joint, probe: Probe) -> Iterator[Cases]:
    """Sum over a noise that takes whole values."""
    x = noise.variable
    if not given.ranges:
        yield from _on_steps(Atom(given.formula, given.density), noise, probe)
        return
    # The first value often stands apart, as 0 does in a product.
    start, stop = noise.lo, noise.hi
    if not start.is_infinite:
        yield law_of(given.replaced({x: start}), probe)
        start += 1
    for lo, hi, cases in regions(x, start - sp.S.Half, stop + sp.S.Half, partial(law_of, given), probe):
        first, last = _counted(lo, probe), _counted(hi, probe) - 1
        if first == lo != -sp.oo:
            yield law_of(given.replaced({x: first}), probe)
            first += 1
        if (last - first).is_Integer and last - first < MAX_OUTCOMES:
            yield from (law_of(given.replaced({x: sp.Integer(k)}), probe) for k in range(first, last + 1))
            continue
        run = noise._replace(lo=first, hi=last)
        places = [end for piece in cases.pieces for end in piece[:2]]
        places += [e for lattice in cases.lattices for e in (lattice.value, lattice.first, lattice.last)]
        if any(place.has(x) for place in places):
            raise EndlessError(f"Each value of {x} gives the law of Y an edge of its own, which symlr cannot follow.")
        yield Cases(cases.pieces, (), cases.lattices).map(partial(_sum, noise=run))
        for atom in cases.atoms:
            yield from _on_steps(atom, run, probe)


def _counted(end: sp.Expr, probe: Probe) -> sp.Expr:
    """Return the least whole number that is not below the end."""
    if end.is_infinite or (end - sp.S.Half).is_integer:
        return end + sp.S.Half
    return end if end.is_integer else sp.Integer(-whole_part(-end, probe))


def _sum(f: sp.Expr, noise: Range) -> sp.Expr:
    if (noise.hi - noise.lo).is_Integer and noise.hi - noise.lo < MAX_OUTCOMES:
        return sp.Add(*(replace_free(f, {noise.variable: sp.Integer(k)}) for k in range(noise.lo, noise.hi + 1)))
    constant, rest = replace_free(f, {noise.variable: noise.bound}).as_independent(noise.bound, as_Add=False)
    return constant * MarginalSum(rest, (noise.bound, noise.lo, noise.hi))


def _on_steps(atom: Atom, noise: Range, probe: Probe) -> Iterator[Cases]:
    """Return the law of an atom's place, as a whole number moves it."""
    x, half = noise.variable, sp.S.Half
    parts = _partition(replace_free(atom.value, {x: z}), noise._replace(lo=noise.lo - half, hi=noise.hi + half), probe)
    if parts.stairs or any(copies != ONCE for _, copies in (*parts.flats, *parts.slopes)):
        raise EndlessError(f"symlr cannot follow a floor or a periodic function of the count {x}.")
    for piece, _ in (*parts.flats, *parts.slopes):
        first, last = _counted(piece.lo, probe), _counted(piece.hi, probe) - 1
        if first == piece.lo != -sp.oo:  # at a jump, the formula itself says on which side this value falls
            yield Cases(atoms=(Atom(*(replace_free(e, {x: first}) for e in atom)),))
            first += 1
        if not piece.formula.has(z):
            yield Cases(atoms=(Atom(piece.formula, _sum(atom.formula, noise._replace(lo=first, hi=last))),))
        elif not (last - first).is_negative:
            index = reduced(inverse(piece.formula, z, y, piece.lo, piece.hi, probe))
            mass = replace_free(atom.formula, {x: index})
            yield Cases(lattices=(Lattice(index, first, last, piece.formula.xreplace({z: n}), n, mass),))
