"""The law of Y = F(Z, w) for one noise Z: the noise pushed through the parts of a `Partition`.

Most channels are Y = h(U), where the signal only shifts or scales the noise to give U. Then one partition of h serves
for every w. The noise that gives U = u under the signal w is written ζ(u, w), `zeta` in the code, with the symbol z
standing for u. For ``abs(z + w)``, h(u) = abs(u) and ζ = u - w. With φ and Φ the noise's density and distribution,

    p(y|w) = Σ φ(ζ(u_j, w)) |∂ζ/∂u| / |h'(u_j)|    over the preimages u_j of y, which gives φ(y - w) + φ(-y - w), and
    P(Y = c|w) = Σ Φ(ζ(b, w)) - Φ(ζ(a, w))         over the constant pieces (a, b) on which h = c.

`pushed_cases` writes these out. The score is not taken from them: `affine_strata` finds the derivatives at w = 0
directly, those of a density in `branches` and those of an atom in `atoms`.

If the signal enters in any other way, as in ``z**3 + w*z``, F itself is partitioned at a tiny signal, and the signal
then goes to zero: that is `general_strata`. A probe that is called `near_zero` gives w that tiny value.
"""

from collections.abc import Sequence

import sympy as sp

from symlr.errors import InputError, IrregularChannelError
from symlr.language.symbols import w, z
from symlr.precise.quadrature import Peak
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.atoms import by_value, discrete_strata, probability, sum_over_translates
from symlr.symbolic.channel.branches import MonotonePart, continuous_strata
from symlr.symbolic.channel.density import Density
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.channel.taylor import Taylor, at_zero, zeta_derivatives_of
from symlr.symbolic.maps.cells import Cell, absolute_slope, cells
from symlr.symbolic.maps.partition import Partition
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.maps.translates import ONCE, MapPart, n
from symlr.symbolic.probe import Probe


def affine_strata(
    parts: Partition, zeta: sp.Expr, zeta_derivatives: Taylor, noise: Density, near_zero: Probe, probe: Probe
) -> list[Stratum]:
    """Return the law of Y = h(U) at w = 0, with the derivatives of its logarithm. `parts` is the partition of h."""
    monotone = [MonotonePart(piece, translates, zeta_derivatives) for piece, translates in parts.monotone]
    return continuous_strata(monotone, noise.pieces, probe) + discrete_strata(parts, zeta, noise, near_zero, probe)


def general_strata(parts: Partition, noise: Density, near_zero: Probe, probe: Probe) -> list[Stratum]:
    """Return the same for any Y = F(Z, w). `parts` is the partition of F at the tiny signal of `near_zero`.

    The ends of its pieces hold w. Each monotone piece has a ζ of its own, defined by F(ζ, w) = F(z, 0).
    """
    atoms = [part.piece.formula for part in parts.constant] + [part.lattice.value for part in parts.lattices]
    for value in atoms:
        if value.has(w) and reduced(differentiate(value, w)) != 0:
            raise IrregularChannelError(
                f"Y has an atom at {value}, which moves with w: one observation there gives w away, "
                "so the information is infinite."
            )
    monotone = []
    for piece, translates in parts.monotone:
        null_piece = Piece(*(at_zero(e, near_zero) for e in piece))
        if probe.decide_order(null_piece.lo, null_piece.hi) == 0:  # it shrinks to a point with the signal
            continue
        if reduced(differentiate(null_piece.formula, z)) == 0:
            raise IrregularChannelError(
                f"At w = 0, Y has an atom at {null_piece.formula}, which any signal spreads out, "
                "so the information is infinite."
            )
        zeta_derivatives = zeta_derivatives_of(replace_free(piece.formula, {z: translates.phase}), near_zero)
        monotone.append(MonotonePart(null_piece, translates.map(lambda e: at_zero(e, near_zero)), zeta_derivatives))
    return continuous_strata(monotone, noise.pieces, probe) + discrete_strata(parts, z, noise, near_zero, probe)


def pushed_cases(parts: Partition, noise: Density, zeta: sp.Expr, probe: Probe) -> Cases:
    """Return p(y|w): a density on each cell, and a probability for each atom and for the steps of each lattice."""
    scale = differentiate(zeta, z)
    density_of_u = replace_free(noise.everywhere, {z: zeta}) * sp.Abs(scale)

    def density(cell: Cell) -> sp.Expr:
        terms = []
        for branch in cell.branches:
            translates, point = parts.monotone[branch.source].translates, branch.preimage
            slope = replace_free(absolute_slope(branch.formula, branch.piece, probe), {z: point})
            term = replace_free(density_of_u, {z: translates.at(point)}) * translates.jacobian(point) / slope
            terms.append((term, translates))
        return sum_over_translates(terms)

    def mass(constant: Sequence[MapPart]) -> sp.Expr:
        if_rising = probability(constant, noise, zeta)
        if scale.is_positive:
            return if_rising
        # A large signal can turn the noise over, as w < -1 does in z*(1 + w).
        return sp.Piecewise((if_rising, scale > 0), (probability(constant, noise, zeta, rises=False), True))

    pieces = [Piece(cell.lo, cell.hi, density(cell)) for cell in cells([part.piece for part in parts.monotone], probe)]
    atoms = [Atom(value, mass(constant)) for value, constant in by_value(parts.constant, probe).items()]
    lattices = []
    for part in parts.lattices:
        mass_in_y = replace_free(mass(part.step_pieces), {n: part.lattice.index})
        lattices.append(part.lattice._replace(formula=mass_in_y))
    return Cases(tuple(pieces), tuple(atoms), tuple(lattices))


def require_defined(parts: Partition, zeta: sp.Expr, noise: Density, near_zero: Probe) -> None:
    """Refuse a map that is not a real number somewhere that the noise can fall, as sqrt(z + w) under normal noise.

    A part that recurs is refused without a look at its translates.
    """

    def as_noise(end: sp.Expr, part: MapPart) -> sp.Expr:
        return end if end.is_infinite else replace_free(zeta, {z: part.translates.at(end, sp.S.Zero)})

    order = near_zero.decide_order
    for part in parts.undefined:
        a, b = as_noise(part.piece.lo, part), as_noise(part.piece.hi, part)
        is_reached = any(order(a, piece.hi) < 0 and order(b, piece.lo) > 0 for piece in noise.pieces)
        if is_reached or part.translates != ONCE:
            raise InputError(
                f"The channel is not a real number for z between {a} and {b}, where the noise can fall. "
                "Use abs, or bound the noise with noise_support; an odd root of u is sign(u)*abs(u)**(1/3)."
            )


def translate_peaks(parts: Partition, noise_peaks: Sequence[Peak], probe: Probe) -> list[Peak]:
    """Return the numbers n around which a sum over the translates of a piece has its mass.

    For mod(z, 1) under a noise at 100 ± 3, that is n = 100 ± 3. Each peak is also given at -n, since some sums count
    their translates backwards.
    """
    starts = {translates: piece.lo for piece, translates in (*parts.monotone, *parts.constant) if translates != ONCE}
    peaks = []
    for translates, start in starts.items():
        period = probe.value(translates.period)
        origin = 0 if translates.fills_the_line else probe.value(start)
        for centre, width in translates.in_phase(noise_peaks, probe):
            peaks += [Peak(sign * (centre - origin) / period, width / period) for sign in (-1, 1)]
    return peaks
