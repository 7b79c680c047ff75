"""The law of Y = F(Z, w): the noise pushed through the monotone and the flat parts of F.

The functions take a partition of a map of U, and the noise as ``moved(U, w)``, which is affine in U. If the signal
enters in any other way, U is the noise itself and the partition is that of F at a tiny signal.
"""

from collections.abc import Sequence

import sympy as sp

from symlr.errors import InputError, IrregularChannelError
from symlr.language.symbols import w, z
from symlr.precise.quadrature import Peak
from symlr.symbolic.algebra.implicit import Sum, replace_free
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.atoms import by_value, discrete_strata, probability, treads
from symlr.symbolic.channel.branches import Slope, continuous_strata
from symlr.symbolic.channel.density import Density
from symlr.symbolic.channel.law import Atom, Cases, Lattice
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.channel.taylor import Taylor, at_zero, shifts_along
from symlr.symbolic.closed.integrals import Interval
from symlr.symbolic.maps.cells import Cell, cells, steepness
from symlr.symbolic.maps.partition import Partition
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.maps.translates import ONCE, MapPart, n
from symlr.symbolic.probe import Probe


def likely_copies(parts: Partition, modes: Sequence[Peak], probe: Probe) -> list[Peak]:
    """Return where a sum over the copies of a piece has its mass. A mirrored piece counts them backwards."""
    peaks = []
    for copies, start in {copies: piece.lo for piece, copies in (*parts.slopes, *parts.flats)}.items():
        if copies != ONCE:
            period, origin = probe.value(copies.period), 0 if copies.fills_the_line else probe.value(start)
            for centre, width in copies.in_phase(modes, probe):
                peaks += [Peak(sign * (centre - origin) / period, width / period) for sign in (-1, 1)]
    return peaks


def require_defined(parts: Partition, moved: sp.Expr, noise: Density, beside: Probe) -> None:
    """Refuse a map that is not a real number somewhere that the noise can fall."""
    for piece, copies in parts.undefined:
        a, b = (end if end.is_infinite else replace_free(moved, {z: copies.at(end, sp.S.Zero)}) for end in piece[:2])
        reached = any(beside.compare(a, p.hi) < 0 and beside.compare(b, p.lo) > 0 for p in noise.pieces)
        if reached or copies != ONCE:
            raise InputError(
                f"The channel is not a real number for z between {a} and {b}, where the noise can fall. "
                "Use abs, or bound the noise with noise_support; an odd root of u is sign(u)*abs(u)**(1/3)."
            )


def affine_strata(
    parts: Partition, moved: sp.Expr, shifts: Taylor, noise: Density, beside: Probe, probe: Probe
) -> list[Stratum]:
    """Return the law with no signal of Y = h(U), where `parts` partition h. `shifts` are the derivatives of `moved`."""
    slopes = [Slope(piece, copies, shifts) for piece, copies in parts.slopes]
    return continuous_strata(slopes, noise.pieces, probe) + discrete_strata(parts, moved, noise, beside, probe)


def general_strata(parts: Partition, noise: Density, beside: Probe, probe: Probe) -> list[Stratum]:
    """Return the law with no signal of Y = F(Z, w), where `parts` partition F at the tiny signal of `beside`."""
    for value in [*(flat.piece.formula for flat in parts.flats), *(stair.value for stair in parts.stairs)]:
        if value.has(w) and reduced(value.diff(w)) != 0:
            raise IrregularChannelError(
                f"Y has an atom at {value}, which moves with w: one observation there gives w away, "
                "so the information is infinite."
            )
    slopes = []
    for piece, copies in parts.slopes:
        rest = Piece(*(at_zero(e, beside) for e in piece))
        if probe.compare(rest.lo, rest.hi) == 0:
            continue
        if reduced(rest.formula.diff(z)) == 0:
            raise IrregularChannelError(
                f"At w = 0, Y has an atom at {rest.formula}, which any signal spreads out, "
                "so the information is infinite."
            )
        shifts = shifts_along(replace_free(piece.formula, {z: copies.phase}), beside)
        slopes.append(Slope(rest, copies.map(lambda e: at_zero(e, beside)), shifts))
    return continuous_strata(slopes, noise.pieces, probe) + discrete_strata(parts, z, noise, beside, probe)


def pushed_cases(parts: Partition, noise: Density, moved: sp.Expr, probe: Probe) -> Cases:
    """Return p(y|w)."""
    stretch = moved.diff(z)
    latent = replace_free(noise.everywhere, {z: moved}) * sp.Abs(stretch)  # the density of U

    def density(cell: Cell) -> sp.Expr:
        groups: dict[Interval, sp.Expr] = {}
        for branch in cell.branches:
            copies, point = parts.slopes[branch.source].copies, branch.preimage
            slope = replace_free(steepness(branch.formula, branch.piece, probe), {z: point})
            term = replace_free(latent, {z: copies.at(point)}) * copies.stretch(point) / slope
            groups[copies.first, copies.last] = groups.get((copies.first, copies.last), 0) + term
        return sp.Add(*(term if a == b else Sum(term, (n, a, b)) for (a, b), term in groups.items()))

    def mass(flats: Sequence[MapPart]) -> sp.Expr:
        rising = probability(flats, noise, moved)
        if stretch.is_positive:
            return rising
        return sp.Piecewise((rising, stretch > 0), (probability(flats, noise, moved, sense=-1), True))

    return Cases(
        tuple(Piece(cell.lo, cell.hi, density(cell)) for cell in cells([part.piece for part in parts.slopes], probe)),
        tuple(Atom(value, mass(flats)) for value, flats in by_value(parts.flats, probe).items()),
        tuple(
            Lattice(s.index, s.first, s.last, s.value, n, replace_free(mass(treads(s)), {n: s.index}), s.limit)
            for s in parts.stairs
        ),
    )
