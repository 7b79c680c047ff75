"""Recognise a channel in which the signal only shifts and scales the noise, before a map that does not hold it.

Such a channel is Y = h(U) with U = a(w) Z + b(w), where U = Z at w = 0. Most channels are, and they are the cheap ones:
h is cut into monotone pieces once, and that serves for every w. The noise that gives U = u is ζ(u, w) = (u - b)/a.

>>> from symlr.symbolic.channel.taylor import TINY
>>> as_affine(sp.Abs(2 * z + w), Probe({w: TINY}), in_powers=False)
(2*Abs(z), -w/2 + z)
>>> as_affine(z + w * z**2, Probe({w: TINY}), in_powers=False) is None
True
"""

from collections.abc import Callable

import sympy as sp

from symlr.language.symbols import w, z
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.taylor import at_zero, resolved_near_zero
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.probe import Probe


def as_affine(formula: sp.Expr, near_zero: Probe, in_powers: bool) -> tuple[sp.Expr, sp.Expr] | None:
    """Return h and ζ, both with z written for u, or None if the formula is not of this kind.

    With `in_powers`, U is also sought inside a product of powers: z**2*exp(w) is the square of z*exp(w/2), and
    Weibull's z**(1/k)*exp(w) is a root of z*exp(k*w).
    """
    # The first part a z + b that holds the signal is the candidate for U, up to a constant shift and scale.
    parts: list[sp.Expr] = []

    def collect(part: sp.Expr) -> sp.Expr:
        parts.append(part)
        return part

    _replace_linear_parts(formula, collect, in_powers)
    forms = (linear_form(part, z) for part in parts if part.has(w))
    a, b = next(filter(None, forms), (0, 0))
    if a == 0:
        return None
    a0, b0 = (at_zero(resolved_near_zero(e, near_zero), near_zero) for e in (a, b))
    if a0 == 0 or a0.is_infinite or b0.is_infinite:
        return None

    def in_u(part: sp.Expr) -> sp.Expr:
        """Write a linear part in the u for which a z + b = a0 u + b0."""
        scale, shift = linear_form(part, z) or (0, 0)
        ratio = reduced(scale / a)
        return ratio * (a0 * z + b0) + reduced(shift - ratio * b)

    h = _replace_linear_parts(formula, in_u, in_powers)
    if h.has(w):  # the signal also acts in some other way
        return None
    return h, (a0 * z + b0 - b) / a


def _replace_linear_parts(e: sp.Basic, change: Callable[[sp.Expr], sp.Expr], in_powers: bool) -> sp.Expr:
    """Apply `change` to each largest part that is linear in z.

    sympy flattens sums and products, so such a part may be some arguments of a longer one: z + w is in z + w + sin(z).
    """
    if not e.has(z):
        return e
    if isinstance(e, sp.Expr) and linear_form(e, z):
        return change(e)
    group: list[sp.Expr] = []  # the arguments that together make a linear part
    if e.is_Add:
        group = [term for term in e.args if linear_form(term, z)]
    elif e.is_Mul and any(factor.has(w) and not factor.has(z) for factor in e.args):
        linear = [factor for factor in e.args if factor.has(z) and linear_form(factor, z)]
        if in_powers and not linear and (power := _as_one_power(e)):
            base, exponent, rest = power
            return change(base) ** exponent * _replace_linear_parts(rest, change, in_powers)
        group = [factor for factor in e.args if not factor.has(z)] + linear[:1]
    if not any(argument.has(z) for argument in group):
        return e.func(*(_replace_linear_parts(argument, change, in_powers) for argument in e.args))
    changed = change(e.func(*group))
    others = [_replace_linear_parts(argument, change, in_powers) for argument in e.args if argument not in group]
    return e.func(changed, *others)


def _as_one_power(product: sp.Mul) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
    """Put back together the (z*(1 + w))**2 that sympy writes z**2*(1 + w)**2. Return base, exponent and the rest."""
    scales = [factor for factor in product.args if factor.has(w) and not factor.has(z)]
    for power in product.args:
        if not (power.is_Pow and power.has(z) and not power.exp.has(z, w) and linear_form(power.base, z)):
            continue
        roots = [(b, k / power.exp) for b, k in (scale.as_base_exp() for scale in scales)]
        # b**k is the power of a real root for every w only if b is e, or if both are whole powers.
        is_whole = power.exp.is_Integer
        if power.exp.is_positive and all(b is sp.E or (is_whole and k.is_Integer) for b, k in roots):
            rest = sp.Mul(*(factor for factor in product.args if factor not in (power, *scales)))
            return sp.Mul(power.base, *(b**k for b, k in roots)), power.exp, rest
    return None
