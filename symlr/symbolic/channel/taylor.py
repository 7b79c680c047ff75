"""Derivatives in the signal at w = 0: of any expression, and of the law of a noise that the signal moves.

A channel may hold abs(w), or be 0/0 at w = 0 as sin(w)/w is. So "at w = 0" means a limit from one side. The side is
that of the probe `near_zero`, which gives w the value TINY or -TINY.

For Y = F(Z, w), let ζ(z, w) be the value of the noise that gives, under the signal w, the output that z gives under no
signal. With Φ the noise's distribution function, the density of that output (in the coordinate z) is ∂Φ(ζ)/∂z, and the
mass of an atom is a difference of values of Φ(ζ). Faà di Bruno's formula gives the derivatives of both:

    ∂ⁿΦ(ζ)/∂wⁿ = Σ_j Φ^(j)(z) B_nj(ζ', ζ'', ...),

where the B_nj are the partial Bell polynomials. For z + w, ζ = z - w, and with normal noise the ratio of the n-th
derivative of the density to the density is the Hermite polynomial He_n:

>>> zeta_derivatives = zeta_derivatives_of(z + w, Probe({w: TINY}))
>>> zeta_derivatives.up_to(2), density_ratio(sp.exp(-z**2 / 2), zeta_derivatives, 2)
([-1, 0], z**2 - 1)
"""

from collections.abc import Callable, Sequence

import sympy as sp

from symlr.errors import IrregularChannelError
from symlr.language.symbols import w, z
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.implicit import holds, replace_free
from symlr.symbolic.algebra.polynomials import partial_bell_polynomials
from symlr.symbolic.algebra.tidy import multiply_out, reduced
from symlr.symbolic.channel.density import derivative_ratio
from symlr.symbolic.maps.limits import limit
from symlr.symbolic.maps.smooth import SWITCHES, Piece, smooth_pieces, with_floors
from symlr.symbolic.probe import Probe

TINY = sp.Rational(1, 10**30)  # the signal at which signs and branches near w = 0 are decided


class NotDifferentiableError(IrregularChannelError):
    """A derivative in w does not exist at w = 0."""

    def __init__(self, order: int, detail: str = "it is infinite") -> None:
        super().__init__(f"The log-likelihood has no derivative of order {order} at w = 0: {detail}.")


def resolved_near_zero(expression: sp.Expr, near_zero: Probe) -> sp.Expr:
    """Resolve the switches in w on the probe's side of w = 0: just below it, abs(w) is -w."""
    if not expression.has(*SWITCHES, sp.Mod, sp.ceiling):
        return expression
    # In a variable that it does not hold, the expression is one piece, whose switches are all decided at the probe.
    (piece,) = smooth_pieces(Piece(-sp.oo, sp.oo, with_floors(expression)), sp.Dummy(), near_zero, signal=w)
    return piece.formula


def at_zero(expression: sp.Expr, near_zero: Probe) -> sp.Expr:
    """Return the limit as w tends to zero from the probe's side."""
    side = near_zero.decide_sign(near_zero.values[w])
    return limit(expression, w, sp.S.Zero, side, near_zero)


def has_gap(expression: sp.Expr, signal: sp.Symbol = w) -> bool:
    """Whether the expression has no value as written where the signal is zero, as sin(w)/w has none."""
    return replace_free(expression, {signal: sp.S.Zero}).has(sp.nan, sp.zoo)


class Taylor:
    """The derivatives at w = 0 of an expression, on the probe's side. Each is found when it is first asked for.

    >>> Taylor(sp.exp(2 * w).diff(w), Probe({w: TINY})).up_to(3)
    [2, 4, 8]
    """

    def __init__(self, first: sp.Expr, near_zero: Probe, next_one: Callable[[sp.Expr], sp.Expr] | None = None) -> None:
        """Start from the `first` derivative, since the expression itself may have no formula, as ζ often has none.

        `next_one` takes each derivative to the next. By default it is the partial derivative in w.
        """
        self._latest = first  # the highest derivative so far, as a function of w
        self._near_zero = near_zero
        self._next_one = next_one or (lambda e: differentiate(e, w))
        self._values: list[sp.Expr] = []  # at w = 0, from the first on

    def up_to(self, order: int) -> list[sp.Expr]:
        """Return the derivatives of orders 1 to `order`."""
        while len(self._values) < order:
            if self._values:
                self._latest = _compact(self._next_one(self._latest))
            value = at_zero(self._latest, self._near_zero)
            if holds(value, sp.oo, -sp.oo):
                raise NotDifferentiableError(len(self._values) + 1)
            self._values.append(reduced(value))
        return self._values[:order]

    def derivative(self, order: int) -> sp.Expr:
        """Return the derivative of one order."""
        return self.up_to(order)[-1]


def _compact(e: sp.Expr) -> sp.Expr:
    """Keep repeated derivatives from swelling: cancel a fraction, and collect the terms of anything else."""
    if not e.has(w):  # the next derivative is no longer than this one
        return e
    is_fraction = any(power.exp.is_negative and power.base.is_Add for power in e.atoms(sp.Pow))
    return reduced(e) if is_fraction else multiply_out(e)


def zeta_derivatives_of(formula: sp.Expr, near_zero: Probe) -> Taylor:
    """Return the derivatives of ζ on a smooth branch of Y = F(z, w), with no need to invert it.

    F(ζ, w) does not change with w, so ζ' = -F_w/F_z. Each further derivative follows that curve: ∂_w + ζ' ∂_z.
    """
    speed = reduced(differentiate(formula, w) / differentiate(formula, z))
    return Taylor(-speed, near_zero, lambda e: differentiate(e, w) - speed * differentiate(e, z))


def density_ratio(density: sp.Expr, zeta_derivatives: Taylor, order: int) -> sp.Expr:
    """Return r_n in terms of z: the n-th derivative in w of one branch's density, over that density.

    With p the noise's `density`, r_n = Σ_j ∂_z (p^(j-1) B_nj) / p.
    """
    total = sp.S.Zero
    for j, bell in enumerate(partial_bell_polynomials(zeta_derivatives.up_to(order), reduced), start=1):
        if bell != 0:
            total += bell * derivative_ratio(density, z, j) + differentiate(bell, z) * derivative_ratio(
                density, z, j - 1
            )
    return reduced(total)


def flux(piece: Piece, point: sp.Expr, zeta_derivatives: Taylor, order: int, probe: Probe) -> sp.Expr:
    """Return the n-th derivative in w of Φ(ζ) at z = `point`: Σ_j p^(j-1)(point) B_nj.

    The first is the rate at which probability crosses the point, as it crosses 0 into the atom of max(z + w, 0).
    `piece` is the smooth piece of the noise's density p in which the point moves.
    """
    total = sp.S.Zero
    for j, bell in enumerate(partial_bell_polynomials(zeta_derivatives.up_to(order), reduced)):
        if bell == 0:
            continue
        derivative = derivative_ratio(piece.formula, z, j) * piece.formula
        if point in (piece.lo, piece.hi):  # the formula may have no value at its own end
            inwards = 1 if point == piece.lo else -1
            value = limit(reduced(derivative), z, point, inwards, probe)
        else:
            value = replace_free(derivative, {z: point})
        if holds(value, sp.oo, -sp.oo):
            raise NotDifferentiableError(order)
        total += bell * value
    return total


def name_signal_terms(e: sp.Basic, names: dict[sp.Expr, sp.Symbol], noises: Sequence[sp.Symbol] = (z,)) -> sp.Expr:
    """Put a symbol for each largest part that holds w but no noise, and add the part and its symbol to `names`.

    So z*exp(w) + w**2 + 1 becomes z*s + t, with s for exp(w) and t for w**2 + 1.
    """
    if not e.has(w):
        return e
    if isinstance(e, sp.Expr) and not e.has(*noises):
        return names.setdefault(e, sp.Dummy(real=True))
    arguments = e.args
    if e.is_Add or e.is_Mul:  # the arguments that hold no noise count as one
        without_noise, with_noise = e.as_independent(*noises, as_Add=e.is_Add)
        arguments = (without_noise, *e.func.make_args(with_noise))
    return e.func(*(name_signal_terms(argument, names, noises) for argument in arguments))
