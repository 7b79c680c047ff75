"""The other preimages of h(z), written in z: for u/(1 + u**2) the partner of z is 1/z.

Whatever outer map two pieces share is dropped first. It only relabels the outputs, so it changes neither the partner
nor the information.
"""

from collections.abc import Iterator
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import z
from symlr.precise.context import Real
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import multiply_out, reduced, size, tidy
from symlr.symbolic.maps.inverse import inverse, quadratic_roots
from symlr.symbolic.maps.layers import INNER, layers
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.maps.zeros import degree_bound, linear_form
from symlr.symbolic.probe import Probe

_OTHER = sp.Dummy("v", real=True)
_MAX_DEGREE = 8  # of an equation between two preimages, up to which it is worth factoring
_SAME = 1e-15  # relative; values are computed to many more digits


class Pairing(NamedTuple):
    """Two monotone pieces have one output at z and at v exactly when ``first(z) = second(v)``; then v is `partner`."""

    first: sp.Expr
    second: sp.Expr  # written in z
    partner: sp.Expr


def pairing(first: Piece, second: Piece, points: tuple[Real, Real], probe: Probe) -> Pairing:
    """Relate two pieces, given a point inside each at which they have the same output."""
    left, right = min(_equations(first.formula, second.formula, points, probe), key=lambda sides: size(sides[1]))
    if linear_form(left, z) and linear_form(right, z):
        return Pairing(left, right, multiply_out(inverse(right, z, left, second.lo, second.hi, probe)))
    for root in _algebraic_partners(left, right):
        if _is_same(probe.at(root, z, points[0]), points[1]):
            return Pairing(left, right, tidy(root))
    return Pairing(left, right, inverse(right, z, left, second.lo, second.hi, probe))


def _is_same(a: Real, b: Real) -> bool:
    return bool(abs(a - b) <= _SAME * abs(b))


def _equations(
    first: sp.Expr, second: sp.Expr, points: tuple[Real, Real], probe: Probe
) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Yield the inner parts that agree wherever the two formulas do.

    An outer map is monotone over the values that a monotone piece feeds it. If two pieces feed it the same value at
    one point, it is monotone over the values of both, and so they feed it the same wherever their outputs agree.
    """
    yield first, second
    ours, theirs = layers(first, z), layers(second, z)
    values = [probe.function(list(parts), z)(point) for parts, point in zip((ours, theirs), points, strict=True)]
    for (left, outer), a in zip(ours.items(), values[0], strict=True):
        for (right, other), b in zip(theirs.items(), values[1], strict=True):
            for sign in (1, -1):
                if _is_same(a, sign * b) and reduced(replace_free(other, {INNER: sign * INNER}) - outer) == 0:
                    yield sign * left, right


def _algebraic_partners(left: sp.Expr, right: sp.Expr) -> Iterator[sp.Expr]:
    """Solve the factors of degree 1 or 2 of ``right(v) = left(z)``. Where the sides are alike, v - z splits off."""
    if all(side.is_rational_function(z) and degree_bound(side, z) <= _MAX_DEGREE for side in (left, right)):
        equation = sp.together(replace_free(right, {z: _OTHER}) - left).as_numer_denom()[0]
        _, factors = sp.Poly(equation, _OTHER, z).factor_list()
        for factor, _ in factors:
            yield from quadratic_roots(factor.as_expr(), _OTHER)
