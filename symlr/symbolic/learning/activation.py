"""The moments of an activation φ, which are all that the theory needs of it: equation (94) of Loureiro et al.

In high dimension, a random feature φ(z) acts as its *Gaussian equivalent* κ0 + κ1 z + κ* z', where z and z' are
independent standard normal variables, and

    κ0 = E φ(z)        κ1 = E zφ(z)        κ*² = E φ(z)² − κ0² − κ1²

Each is a sum of integrals over the smooth pieces of φ: closed where a rule applies, and else left as it stands.

>>> relu = derive_activation(sp.Max(z, 0))
>>> relu.kappa1, relu.kappa_star_squared
(1/2, 1/4 - 1/(2*pi))
"""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from symlr.errors import InputError
from symlr.language.symbols import parameters_of, z
from symlr.precise.context import mp
from symlr.precise.quadrature import Peak, integrate
from symlr.symbolic.algebra.tidy import multiply_out, reduced
from symlr.symbolic.channel.density import divergent_end, unevaluated
from symlr.symbolic.closed.integrals import definite
from symlr.symbolic.learning.pieces import line_pieces, require_settled
from symlr.symbolic.maps.linear import linear_parts
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe, admissible_points

_NORMAL = sp.exp(-(z**2) / 2) / sp.sqrt(2 * sp.pi)
_STEEP = 3  # a term in rate·z + shift bends within less than a panel of the quadrature if its rate is above this
_DIGITS = 14  # of the quadrature that checks a closed form
_RELATIVE, _ABSOLUTE = 1e-11, 1e-13  # by which the two may differ; the second is for an integral that is zero


@dataclass(frozen=True, eq=False)
class Activation:
    """An activation φ and its moments."""

    formula: sp.Expr
    kappa0: sp.Expr
    kappa1: sp.Expr
    kappa_star_squared: sp.Expr
    odd: bool  # whether φ − κ0 is known to be odd
    probe: Probe  # knows where the integrals that are left have their mass


def derive_activation(formula: sp.Expr, constraints: Sequence[sp.Basic] = ()) -> Activation:
    """Return the moments of a formula in z. `constraints` are inequalities on its parameters."""
    probe = Probe(next(admissible_points(parameters_of(formula, *constraints), constraints)))
    pieces = line_pieces(formula, z, probe, "The activation")
    if len({piece.formula for piece in pieces}) == 1 and not pieces[0].formula.has(z):
        raise InputError("The activation is constant: write it as a function of z, such as erf(z).")
    probe = probe.with_mass(_peaks(formula, probe))
    for piece in pieces:
        square = piece._replace(formula=piece.formula**2 * _NORMAL)
        if divergent_end(square, z, probe.peaks, probe) is not None:
            raise InputError("The activation has no finite variance under a normal z.")

    def mean(power: int, factor: sp.Expr = sp.S.One) -> sp.Expr:
        """Return E[factor·φ(z)^power]."""
        parts = (_integral(factor * piece.formula**power * _NORMAL, piece, probe) for piece in pieces)
        return multiply_out(sp.Add(*parts))

    # κ0 depends only on the even part of φ, and κ1 only on the odd part. That closes many with no integration.
    mirrored = formula.xreplace({z: -z})
    even_part = reduced(formula + mirrored) / 2
    is_odd, is_even = not even_part.has(z), reduced(formula - mirrored) == 0
    kappa0 = even_part if is_odd else mean(1)
    kappa1 = sp.S.Zero if is_even else mean(1, z)
    if kappa1.has(sp.Integral) and len(pieces) == 1:
        # The odd part of softplus, and that of z·sigmoid(z), is z/2. Its slope is then κ1.
        slope = formula.diff(z)
        odd_slope = reduced(slope + slope.xreplace({z: -z})) / 2
        if not odd_slope.has(z):
            kappa1 = odd_slope
    is_closed = not (kappa0 + kappa1).has(sp.Integral)  # an integrand is better left unexpanded
    rest = multiply_out(mean(2) - sp.expand(kappa0**2 + kappa1**2, deep=is_closed))
    require_settled(probe, parameters_of(formula), constraints, "the activation")
    return Activation(formula, kappa0, kappa1, rest, is_odd, probe)


def _peaks(formula: sp.Expr, probe: Probe) -> list[Peak]:
    """Return where a quadrature must look closely: at the normal density, and at steep terms such as tanh(50z − 1)."""
    peaks = [Peak(mp.zero, mp.one)]
    for form in set(linear_parts(formula, z)):
        rate, shift = map(probe.value, form)
        if abs(rate) > _STEEP:
            peaks.append(Peak(-shift / rate, 1 / abs(rate)))
    return peaks


def _integral(f: sp.Expr, piece: Piece, probe: Probe) -> sp.Expr:
    """Return the integral over a piece: a closed form if one is found and quadrature agrees with it."""
    if f == 0:
        return f
    ends = piece.lo, piece.hi
    closed = definite(f, z, ends, ends, probe)
    if closed is not None:
        (value,) = integrate(probe.function([f], z), probe.value(piece.lo), probe.value(piece.hi), probe.peaks, _DIGITS)
        if abs(probe.value(closed) - value) < _RELATIVE * abs(value) + _ABSOLUTE:
            return closed
    return unevaluated(f, z, *ends)
