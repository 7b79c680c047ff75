"""Write one preimage of an output in terms of another.

Where two monotone pieces h₁ and h₂ have outputs in common, the *transition* τ = h₂⁻¹ ∘ h₁ takes a point of the first to
the point of the second with the same output. It is often far simpler than either inverse. For z/(1 + z**2) the
inverses hold a square root, while τ(z) = 1/z:

>>> from symlr.precise.context import mp
>>> h, one = z / (1 + z**2), sp.S.One
>>> transition(Piece(-one, one, h), Piece(one, sp.oo, h), (mp.mpf(0.5), mp.mpf(2)), Probe()).formula
1/z

With the transitions, an average over the preimages is a function of the first alone, and can be integrated in z.

Any outer function that the two pieces share is dropped first. It only relabels the outputs, so it changes neither the
transition nor the information: exp(z**3 - z) has the transitions of z**3 - z.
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
from symlr.symbolic.maps.linear import degree_bound, linear_form
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

_V = sp.Dummy("v", real=True)  # the preimage on the second piece
_MAX_DEGREE = 8  # of an equation between two preimages, up to which it is worth factoring
_SAME = 1e-15  # relative; values are computed to many more digits


class Transition(NamedTuple):
    """Two monotone pieces have the same output at z and at v exactly when ``first(z) = second(v)``."""

    first: sp.Expr  # the first piece's formula, less the outer function that the two share
    second: sp.Expr  # the same for the second piece; it too is written in the symbol z
    formula: sp.Expr  # v = τ(z), the solution of that equation


def transition(first: Piece, second: Piece, points: tuple[Real, Real], probe: Probe) -> Transition:
    """Return the transition from one piece to another, given a point inside each at which they have the same output."""
    equations = _equivalent_equations(first.formula, second.formula, points, probe)
    left, right = min(equations, key=lambda sides: size(sides[1]))  # the right side is the one to invert
    if linear_form(left, z) and linear_form(right, z):
        return Transition(left, right, multiply_out(inverse(right, z, left, second.lo, second.hi, probe)))
    for root in _algebraic_roots(left, right):
        if _is_same(probe.at(root, z, points[0]), points[1]):
            return Transition(left, right, tidy(root))
    return Transition(left, right, inverse(right, z, left, second.lo, second.hi, probe))


def _is_same(a: Real, b: Real) -> bool:
    return bool(abs(a - b) <= _SAME * abs(b))


def _equivalent_equations(
    first: sp.Expr, second: sp.Expr, points: tuple[Real, Real], probe: Probe
) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Yield the two sides of ``first(z) = second(v)``, and of each equation left without a shared outer function.

    An outer function need not be one-to-one, so why may it be dropped? It is monotone over the values that a monotone
    piece gives it. If the two pieces give it the same value at the `points`, the two ranges are intervals that
    overlap, and it is monotone over both. So they give it the same value wherever their outputs agree.
    """
    yield first, second
    # Each way to write a formula as outer(inner), with the symbol INNER in the outer function.
    ours, theirs = layers(first, z), layers(second, z)
    our_values = probe.function(list(ours), z)(points[0])
    their_values = probe.function(list(theirs), z)(points[1])
    for (left, our_outer), our_value in zip(ours.items(), our_values, strict=True):
        for (right, their_outer), their_value in zip(theirs.items(), their_values, strict=True):
            for sign in (1, -1):  # under an even outer function, such as a square, the inner values may be opposite
                if not _is_same(our_value, sign * their_value):
                    continue
                if reduced(replace_free(their_outer, {INNER: sign * INNER}) - our_outer) == 0:
                    yield sign * left, right


def _algebraic_roots(left: sp.Expr, right: sp.Expr) -> Iterator[sp.Expr]:
    """Yield the roots v of the factors of degree 1 or 2 of a rational equation ``left(z) = right(v)``.

    Where the two sides are the same function, v - z splits off. So a cubic map has transitions in square roots.
    """
    if not all(side.is_rational_function(z) and degree_bound(side, z) <= _MAX_DEGREE for side in (left, right)):
        return
    numerator, _ = sp.together(replace_free(right, {z: _V}) - left).as_numer_denom()
    _, factors = sp.Poly(numerator, _V, z).factor_list()
    for factor, _ in factors:
        yield from quadratic_roots(factor.as_expr(), _V)
