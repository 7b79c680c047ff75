"""How the signal moves the noise: Taylor coefficients in w, and the derivatives of p that follow from them.

Let ζ(z, w) be the noise value that gives, under signal w, the output that z gives under no signal. With Φ the
noise's distribution function, the density of z is the z-derivative of Φ(ζ), and an atom's mass is a difference of
values of Φ(ζ). Faà di Bruno's formula gives the w-derivatives of both.
"""

from collections.abc import Callable, Sequence

import sympy as sp

from symlr.errors import IrregularChannelError
from symlr.language.symbols import w, z
from symlr.symbolic.algebra.implicit import holds, replace_free
from symlr.symbolic.algebra.polynomials import partial_bell_polynomials
from symlr.symbolic.algebra.tidy import multiply_out, reduced
from symlr.symbolic.channel.density import derivative_ratio
from symlr.symbolic.maps.limits import limit
from symlr.symbolic.maps.smooth import SWITCHES, Piece, smooth_pieces, with_floors
from symlr.symbolic.probe import Probe

TINY = sp.Rational(1, 10**30)  # the signal at which "just beside w = 0" is decided


class NotDifferentiableError(IrregularChannelError):
    """A derivative in w does not exist at w = 0."""

    def __init__(self, order: int, detail: str = "it is infinite") -> None:
        super().__init__(f"The log-likelihood has no derivative of order {order} at w = 0: {detail}.")


def beside_zero(expression: sp.Expr, probe: Probe) -> sp.Expr:
    """Resolve abs(w), max(w, 0) and the like on the probe's side of w = 0."""
    if not expression.has(*SWITCHES, sp.Mod, sp.ceiling):
        return expression
    (piece,) = smooth_pieces(Piece(-sp.oo, sp.oo, with_floors(expression)), sp.Dummy(), probe, signal=w)
    return piece.formula


def at_zero(expression: sp.Expr, probe: Probe) -> sp.Expr:
    """Return the limit as w tends to zero from the probe's side."""
    return limit(expression, w, sp.S.Zero, probe.sign(probe.values[w]), probe)


def has_gap(expression: sp.Expr, signal: sp.Symbol = w) -> bool:
    """Whether the expression has no value as written where the signal is zero, as sin(w)/w has none."""
    return replace_free(expression, {signal: sp.S.Zero}).has(sp.nan, sp.zoo)


class Taylor:
    """The derivatives at w = 0 of an expression, on the probe's side, found as they are asked for."""

    def __init__(self, first: sp.Expr, probe: Probe, step: Callable[[sp.Expr], sp.Expr] | None = None) -> None:
        """`first` is the first derivative, and `step` takes each to the next."""
        self._latest, self._probe = first, probe
        self._step = step or (lambda e: e.diff(w))
        self._values: list[sp.Expr] = []

    def up_to(self, order: int) -> list[sp.Expr]:
        """Return the derivatives of orders 1 to `order`."""
        while len(self._values) < order:
            if self._values:
                self._latest = self._step(self._latest)
                if self._latest.has(w):
                    self._latest = _compact(self._latest)
            value = at_zero(self._latest, self._probe)
            if holds(value, sp.oo, -sp.oo):
                raise NotDifferentiableError(len(self._values) + 1)
            self._values.append(reduced(value))
        return self._values[:order]


def _compact(e: sp.Expr) -> sp.Expr:
    """Keep repeated derivatives from swelling."""
    return reduced(e) if any(p.exp.is_negative and p.base.is_Add for p in e.atoms(sp.Pow)) else multiply_out(e)


def shifts_along(formula: sp.Expr, probe: Probe) -> Taylor:
    """Return the derivatives of ζ on a smooth branch of ``Y = formula(z, w)``, with no need to invert it."""
    speed = reduced(formula.diff(w) / formula.diff(z))
    return Taylor(-speed, probe, lambda e: e.diff(w) - speed * e.diff(z))


def density_ratio(density: sp.Expr, shifts: Taylor, order: int) -> sp.Expr:
    """Return r_n in terms of z: the n-th derivative in w of one branch's density, over that density."""
    total = sp.S.Zero
    for j, bell in enumerate(partial_bell_polynomials(shifts.up_to(order), reduced), start=1):
        if bell != 0:
            total += bell * derivative_ratio(density, z, j) + bell.diff(z) * derivative_ratio(density, z, j - 1)
    return reduced(total)


def flux(piece: Piece, point: sp.Expr, shifts: Taylor, order: int, probe: Probe) -> sp.Expr:
    """Return the n-th derivative in w of Φ at an edge that starts from `point`, within a piece of the noise."""
    total = sp.S.Zero
    for j, bell in enumerate(partial_bell_polynomials(shifts.up_to(order), reduced)):
        if bell != 0:
            derivative = derivative_ratio(piece.formula, z, j) * piece.formula
            if point in (piece.lo, piece.hi):
                value = limit(reduced(derivative), z, point, 1 if point == piece.lo else -1, probe)
            else:
                value = replace_free(derivative, {z: point})
            if holds(value, sp.oo, -sp.oo):
                raise NotDifferentiableError(order)
            total += bell * value
    return total


def name_signal_terms(e: sp.Basic, names: dict[sp.Expr, sp.Symbol], noises: Sequence[sp.Symbol] = (z,)) -> sp.Expr:
    """Put a symbol for each largest part that holds w but no noise, and record it in `names`."""
    if not e.has(w):
        return e
    if isinstance(e, sp.Expr) and not e.has(*noises):
        return names.setdefault(e, sp.Dummy(real=True))
    parts = e.as_independent(*noises, as_Add=e.is_Add) if e.is_Add or e.is_Mul else ()
    arguments = [parts[0], *e.func.make_args(parts[1])] if parts else e.args
    return e.func(*(name_signal_terms(argument, names, noises) for argument in arguments))
