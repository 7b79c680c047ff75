"""Recognise a channel in which the signal only shifts and scales the noise."""

from collections.abc import Callable

import sympy as sp

from symlr.language.symbols import w, z
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.taylor import at_zero, beside_zero
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.probe import Probe


def as_affine(formula: sp.Expr, probe: Probe, in_powers: bool) -> tuple[sp.Expr, sp.Expr] | None:
    """Write ``formula`` as h(u) with u affine in z and equal to z at w = 0; return h(z) and ζ(z, w), or None.

    With `in_powers`, u is also sought in a product of powers, such as z**2*exp(w).
    """
    groups: list[sp.Expr] = []
    _map_linear_groups(formula, lambda group: groups.append(group) or group, in_powers)  # type: ignore[func-returns-value]
    a, b = next((form for group in groups if group.has(w) and (form := linear_form(group, z))), (0, 0))
    if a == 0:
        return None
    a0, b0 = (at_zero(beside_zero(e, probe), probe) for e in (a, b))
    if a0 == 0 or a0.is_infinite or b0.is_infinite:
        return None

    def without_signal(group: sp.Expr) -> sp.Expr:
        scale, shift = linear_form(group, z) or (0, 0)
        ratio = reduced(scale / a)
        return ratio * (a0 * z + b0) + reduced(shift - ratio * b)

    h = _map_linear_groups(formula, without_signal, in_powers)
    return None if h.has(w) else (h, (a0 * z + b0 - b) / a)


def _map_linear_groups(e: sp.Basic, change: Callable[[sp.Expr], sp.Expr], in_powers: bool) -> sp.Expr:
    """Apply `change` to each largest part that is linear in z, including such a part of a longer sum or product."""
    if not e.has(z):
        return e
    if isinstance(e, sp.Expr) and linear_form(e, z):
        return change(e)
    group: list[sp.Expr] = []
    if e.is_Add:
        group = [term for term in e.args if linear_form(term, z)]
    elif e.is_Mul and any(factor.has(w) and not factor.has(z) for factor in e.args):
        group = [factor for factor in e.args if not factor.has(z)]
        linear = [factor for factor in e.args if factor.has(z) and linear_form(factor, z)]
        if in_powers and not linear and (power := _as_one_power(e)):
            base, exponent, rest = power
            return change(base) ** exponent * _map_linear_groups(rest, change, in_powers)
        group += linear[:1]
    if not any(part.has(z) for part in group):
        return e.func(*(_map_linear_groups(argument, change, in_powers) for argument in e.args))
    return e.func(change(e.func(*group)), *(_map_linear_groups(a, change, in_powers) for a in e.args if a not in group))


def _as_one_power(product: sp.Mul) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
    """Put back together the (z*(1 + w))**2 that sympy writes z**2*(1 + w)**2. Return base, exponent and the rest."""
    powers = (f for f in product.args if f.is_Pow and f.exp.is_Integer and f.has(z) and linear_form(f.base, z))
    scales = [factor for factor in product.args if factor.has(w) and not factor.has(z)]
    for power in powers:
        roots = [(b, k / power.exp) for b, k in (scale.as_base_exp() for scale in scales)]
        # b**k is the power of a real root for every w only if b is e, or if the root is a whole power of b.
        if power.exp > 0 and all(b is sp.E or k.is_Integer for b, k in roots):
            rest = sp.Mul(*(factor for factor in product.args if factor not in (power, *scales)))
            return sp.Mul(power.base, *(b**k for b, k in roots)), power.exp, rest
    return None
