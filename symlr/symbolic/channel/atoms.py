"""The discrete part of the law of Y = F(Z, w): each flat of F is an atom, and each stair a lattice of atoms.

An atom's probability changes with w only through the mass that crosses the edges of its flats.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import w, z
from symlr.precise.context import between, mp
from symlr.precise.quadrature import Peak
from symlr.precise.roots import solve_monotone
from symlr.symbolic.algebra.implicit import Sum, replace_free
from symlr.symbolic.algebra.terms import READABLE
from symlr.symbolic.algebra.tidy import multiply_out, reduced, size, tidy
from symlr.symbolic.channel.density import Density
from symlr.symbolic.channel.strata import Orders, Stratum, from_ratios
from symlr.symbolic.channel.taylor import Taylor, at_zero, beside_zero, flux
from symlr.symbolic.closed.integrals import Interval
from symlr.symbolic.closed.sums import summed
from symlr.symbolic.maps.floors import Stair, stair_range
from symlr.symbolic.maps.partition import Partition
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.maps.translates import ONCE, MapPart, n
from symlr.symbolic.probe import Probe

_FARTHEST_STEP = 1e6  # a mode of the noise that lies beyond this step is where the steps crowd without end
_MAX_SWELLING = 1.2  # a fraction that is only a little longer than its parts may yet factor
_PRIMITIVES = (sp.erf, sp.erfc, sp.atan, sp.uppergamma, sp.hyper, sp.Integral, sp.Sum)  # nothing cancels against these


def by_value(flats: Sequence[MapPart], probe: Probe) -> dict[sp.Expr, list[MapPart]]:
    """Return each value that the map takes on a flat, in rising order, with the flats on which it does."""
    values = probe.ordered([flat.piece.formula for flat in flats])
    groups: dict[sp.Expr, list[MapPart]] = {value: [] for value in values}
    for flat in flats:
        groups[values[probe.place(flat.piece.formula, values)]].append(flat)
    return groups


def treads(stair: Stair) -> list[MapPart]:
    """Return the flats of step n."""
    return [MapPart(Piece(lo, hi, stair.value)) for lo, hi in stair.treads]


def probability(flats: Sequence[MapPart], noise: Density, moved: sp.Expr = z, sense: int = 1) -> sp.Expr:
    """Return the probability that U falls on the flats, where the noise is ``moved(U)``, which has this `sense`."""
    groups: dict[Interval, sp.Expr] = {}
    for piece, copies in flats:
        ends = [sense * end if end.is_infinite else replace_free(moved, {z: copies.at(end)}) for end in piece[:2]]
        numbers = copies.first, copies.last
        groups[numbers] = groups.get(numbers, 0) + noise.mass(*ends[::sense])
    return sp.Add(*(mass if a == b else Sum(mass, (n, a, b)) for (a, b), mass in groups.items()))


def discrete_strata(parts: Partition, moved: sp.Expr, noise: Density, beside: Probe, probe: Probe) -> list[Stratum]:
    """Return the atoms and the lattices of a map of U, where the noise is ``moved(U, w)``."""
    strata = []
    atoms = {value: _Edges(flats, moved, noise, beside) for value, flats in by_value(parts.flats, probe).items()}
    changes: dict[sp.Expr, Orders] = {value: edges.change for value, edges in atoms.items()}
    if parts.period is not None and len(atoms) == 2 and not parts.slopes:
        lower, upper = atoms  # what one gains the other loses, so one sum serves both
        changes[lower] = partial(atoms[upper].change, sense=-1)
    for value, edges in atoms.items():
        mass = sp.S.Half if _is_half(edges.at_rest, noise) else tidy(probability(edges.at_rest, noise))
        if probe.value(mass):
            g = _log_derivatives(changes[value], mass)
            strata.append(Stratum(n, sp.S.Zero, sp.S.Zero, mass, value, value, value, [], g, {}, discrete=True))
    return strata + [s for stair in parts.stairs if (s := _lattice(stair, moved, noise, beside, probe))]


def _is_half(flats: Sequence[MapPart], noise: Density) -> bool:
    """Whether the copies of one flat and their mirror images fill the line, under an even noise."""
    ((lo, hi, _), copies), *others = flats
    if others or not copies.fills_the_line:
        return False
    tiles = reduced(2 * (hi - lo) - copies.period) == 0 and reduced(2 * lo / copies.period).is_Integer
    return bool(tiles and reduced(replace_free(noise.everywhere, {z: -z}) - noise.everywhere) == 0)


def _log_derivatives(change: Orders, mass: sp.Expr) -> Orders:
    """Return g_n from the derivatives of a probability.

    A probability such as a difference of erf stays whole: its powers, multiplied out, cancel beyond any precision in
    a tail.
    """
    change = cache(change)
    plain = from_ratios(lambda order: _cancelled(change(order) / mass))
    if not any(part.has(*_PRIMITIVES) for part in mass.atoms(sp.Add)):
        return plain
    inverse = sp.Dummy(positive=True)
    in_powers = from_ratios(lambda order: multiply_out(change(order) * inverse), multiply_out)

    @cache
    def g(order: int) -> sp.Expr:
        if all(reduced(change(lower)) == 0 for lower in range(1, order)):
            return plain(order)
        powers = sp.collect(in_powers(order), inverse, evaluate=False)
        # A product that is too long to multiply out keeps the symbol inside its factor.
        return sp.Add(*(tidy(factor) * power for power, factor in powers.items())).xreplace({inverse: 1 / mass})

    return g


def _cancelled(ratio: sp.Expr) -> sp.Expr:
    """Return one fraction, unless the edges have so little in common that a shared denominator only swells it."""
    fraction = reduced(ratio)
    return fraction if size(fraction) <= max(_MAX_SWELLING * size(ratio), READABLE / 2) else ratio


def _lattice(stair: Stair, moved: sp.Expr, noise: Density, beside: Probe, probe: Probe) -> Stratum | None:
    """Return a stair as a stratum. Each tread stays in one piece of the noise, so one step tells which."""
    step = next((end for end in (stair.first, stair.last) if not end.is_infinite), sp.S.Zero)
    edges, mass, peaks = _Edges(treads(stair), moved, noise, beside.extended({n: step})), sp.S.Zero, []
    for (lo, hi, _), _ in edges.at_rest:
        piece = noise.piece_at(replace_free((lo + hi) / 2, {n: step}), probe)
        mass += 0 if piece is None else noise.mass_within(piece, lo, hi)
        peaks += [_in_steps(lo, peak, stair, probe) for peak in probe.peaks]
    if mass == 0:
        return None
    mass = tidy(mass)
    g = _log_derivatives(edges.change, mass)
    lo, hi = stair_range(stair, probe)
    return Stratum(n, stair.first, stair.last, mass, stair.value, lo, hi, peaks, g, {n: stair.index}, discrete=True)


def _in_steps(edge: sp.Expr, peak: Peak, stair: Stair, probe: Probe) -> Peak:
    """Return a mode of the noise as a centre and a width in the step number."""
    f = probe.function([edge, edge.diff(n)], n)
    first, last = probe.value(stair.first), probe.value(stair.last)
    rising = f(between(first, last))[1] > 0
    # The mode itself may lie where the steps crowd without end, as it does for floor(log(abs(z))).
    with mp.workdps(8):
        places = [
            solve_monotone(f, peak.centre + d * peak.width, first, last, rising)[0] for d in (0, 1, -1, 0.3, -0.3)
        ]
    centre, *others = [place for place in places if abs(place) < _FARTHEST_STEP] or [between(first, last)]
    return Peak(centre, max([mp.one, *(abs(other - centre) for other in others[:2])]))


class _Edge(NamedTuple):
    """An end of a flat, as a value of the noise. Where the flat has copies, it is the end of copy n."""

    sign: int  # 1 for an upper end, and -1 for a lower one
    at_rest: sp.Expr
    shifts: Taylor
    within: dict[Piece, Interval | None]  # the pieces of the noise, with the range of the copies in each


class _Edges:
    """The moving ends of some flats, and the mass that crosses them."""

    def __init__(self, flats: Sequence[MapPart], moved: sp.Expr, noise: Density, beside: Probe) -> None:
        self._moved, self._noise, self._beside = beside_zero(moved, beside), noise, beside

        def at_rest(e: sp.Expr) -> sp.Expr:
            return at_zero(beside_zero(e, beside), beside) if e.has(w) else e

        self.at_rest = [MapPart(Piece(*map(at_rest, piece)), copies.map(at_rest)) for piece, copies in flats]
        self._edges = [edge for flat in flats for edge in self._ends_of(flat)]

    def _ends_of(self, flat: MapPart) -> Iterator[_Edge]:
        (piece, copies), beside, moved = flat, self._beside, self._moved

        def unmoved(end: sp.Expr) -> sp.Expr:
            return end if end.is_infinite else (end - replace_free(moved, {z: sp.S.Zero})) / moved.diff(z)

        for sign, end in zip((-1, 1), piece[:2], strict=True):
            if end.is_infinite:
                continue
            edge = beside_zero(replace_free(moved, {z: copies.at(end)}), beside)
            if not (rest := at_zero(edge, beside)).is_infinite:
                ranges = {p: copies.between(end, unmoved(p.lo), unmoved(p.hi), beside) for p in self._noise.pieces}
                within = {p: None if copies == ONCE else numbers for p, numbers in ranges.items() if numbers}
                yield _Edge(sign, rest, Taylor(edge.diff(w), beside), within)

    def change(self, order: int, sense: int = 1) -> sp.Expr:
        """Return the derivative of this order of the flats' probability, times `sense`."""
        groups: dict[Interval | None, sp.Expr] = {}
        for sign, rest, shifts, within in self._edges:
            for piece, numbers in within.items():
                groups[numbers] = groups.get(numbers, 0) + sign * flux(piece, rest, shifts, order, self._beside)
        sums = (summed(term, n, *numbers, self._beside) if numbers else term for numbers, term in groups.items())
        return sense * sp.Add(*sums)
