"""A bound on the rounding error of a formula, as another formula that the exported code computes beside it.

This is running error analysis, to first order: each operation passes on the errors of its arguments, times its
derivatives, and adds its own. Errors are in units of `ROUNDING`, and the variables themselves are exact. In ab - 1 the
product is rounded, and then the difference:

>>> a, b = sp.symbols("a b")
>>> rounding_error(a * b - 1)
Abs(a*b) + Abs(a*b - 1)

Arrays get by with the cancellation of each sum (`compiled.stable.function`), as mpmath stands behind them. Exported
code has nothing behind it, so it follows every operation, and gives nan where the bound is too large.
"""

from typing import NamedTuple

import sympy as sp

from symlr.compiled.export.special import in_common_terms
from symlr.stable.nodes import Bracket, Erfcx, GammaRatio, GammaSign, LogGamma, ScaledI, ScaledK, Side
from symlr.symbolic.algebra.implicit import Preimage, Sum, replace_free

ROUNDING = 2.0**-53
_UNDERFLOW = sp.Float(1e-290)  # the error of a result that has gone to zero
_SPECIAL = 100  # the error of a gamma function or a scaled erfc, whose exponents are rounded on the way
_RECURRENCE = 4  # the error of a polygamma function, which is a sum of a dozen terms
_DIGAMMA_TERMS = 10  # the total size of the terms that cancel in the digamma function

absolute = sp.Function("Abs")  # which sympy leaves as it is written


class _Error(NamedTuple):
    """An error of ``relative * |value| + extra``. Plain products have only the first part, which keeps code short."""

    relative: sp.Expr = sp.S.Zero
    extra: sp.Expr = sp.S.Zero


def rounding_error(e: sp.Expr) -> sp.Expr:
    """Return the bound for e. It is infinite or nan where some operation overflows."""
    if isinstance(e, sp.Piecewise):
        return sp.Piecewise(*((rounding_error(value), holds) for value, holds in e.args), evaluate=False)
    relative, extra = _error(e)
    return relative * _size(e) + extra


def _size(e: sp.Expr) -> sp.Expr:
    """Return |e|, without a call where e is plainly positive."""
    number, rest = e.as_coeff_Mul()
    if rest == 1 or isinstance(rest, sp.exp | Erfcx):
        return abs(number) * rest
    return abs(number) * absolute(rest)


def _error(e: sp.Expr) -> _Error:
    """Return the error of e from those of its parts.

    A sum turns the relative errors of its terms into an absolute one, which is how a cancellation shows: the value is
    small, and the extra error is not.
    """
    if e.is_Symbol or e.is_Integer:
        return _Error()
    if not e.free_symbols:
        return _Error(sp.S.One)
    if e.is_Add:
        # Of several terms, some are added before the others cancel them.
        partial_sums = sp.Add(*map(_size, e.args)) if len(e.args) > 2 else 0
        return _Error(sp.S.One, sp.Add(*map(rounding_error, e.args), partial_sums))
    if e.is_Mul:
        return _product_error(e)
    if e.is_Pow:
        return _power_error(e)
    if isinstance(e, Bracket):
        return _error(e.args[0])
    if isinstance(e, sp.Piecewise):
        return _Error(extra=rounding_error(e))
    if isinstance(e, sp.Sum):
        return _Error(extra=Sum(rounding_error(e.function) + _size(e.function), *e.limits))
    if isinstance(e, Preimage):  # an error δ in h(u) or in its target moves the root by δ/h'(u)
        (u,), h = e.args[0].args
        shift = (rounding_error(e.args[1]) + rounding_error(h)) / _size(h.diff(u))
        return _Error(sp.S.One, replace_free(shift, {u: e}))
    return _Error(extra=_call_error(e))


def _product_error(e: sp.Mul) -> _Error:
    """Relative errors add. The extra error of a factor is multiplied by the other factors."""
    relative, extra = sp.S.One, sp.S.Zero
    for i, factor in enumerate(e.args):
        error, others = _error(factor), sp.Mul(*e.args[:i], *e.args[i + 1 :])
        relative += error.relative
        extra += error.extra * _size(others)
    return _Error(relative, extra)


def _power_error(e: sp.Pow) -> _Error:
    """Use d(b^p) = p b^(p - 1) db + b^p log b dp."""
    (relative, extra), power = _error(e.base), _size(e.exp)
    if e.exp.is_Rational and e.exp > 0:  # written with no division by b, which may be zero
        return _Error(power * relative + 1, power * _size(e.base ** (e.exp - 1)) * extra)
    by_base = power * _size(e) * extra / absolute(e.base)
    if e.exp.is_Rational:
        return _Error(power * relative + 1, by_base)
    by_exponent = rounding_error(e.exp) * _size(sp.log(_size(e.base)))
    return _Error(extra=by_base + (power * relative + 1 + by_exponent) * _size(e) + _UNDERFLOW)


def _call_error(e: sp.Expr) -> sp.Expr:
    """Return the error of f(x): its own rounding, plus |f'(x)| times the error of x."""
    x = e.args[-1]
    if isinstance(e, sp.floor | sp.ceiling | sp.sign | sp.Heaviside | Side | GammaSign):
        return sp.S.Zero
    if isinstance(e, sp.Abs | sp.Max | sp.Min | sp.Mod):
        return sp.Add(*map(rounding_error, e.args))
    if (exported := in_common_terms(e)) is not None:
        return rounding_error(exported)
    if isinstance(e, Erfcx | ScaledI | ScaledK | sp.gamma | LogGamma | GammaRatio | sp.polygamma):
        return _special_error(e)
    underflow = _UNDERFLOW if isinstance(e, sp.exp | sp.erfc) else 0
    return _size(e) + rounding_error(x) * _size(e.fdiff(len(e.args))) + underflow


def _special_error(e: sp.Expr) -> sp.Expr:
    """Do the same for a function that loses more than one rounding, with a simple bound in place of its derivative."""
    x = e.args[-1]
    if isinstance(e, Erfcx):  # which behaves as 1/x
        return e * (_SPECIAL + rounding_error(x) / _size(x))
    if isinstance(e, ScaledI | ScaledK):  # which behave as a power of x, of about their order
        order = e.args[0]
        by_order = rounding_error(order) * (_digamma_bound(1 + _size(order)) + _size(sp.log(_size(x))))
        return _size(e) * (_SPECIAL + (1 + _size(order)) * rounding_error(x) / _size(x) + by_order)
    if isinstance(e, sp.gamma):  # Γ' = Γψ
        return _size(e) * (_SPECIAL + rounding_error(x) * _digamma_bound(x))
    if isinstance(e, LogGamma):
        return _size(e) + (rounding_error(x) + _size(x)) * _digamma_bound(x)
    if isinstance(e, GammaRatio):
        start, shift = e.args
        by_start = rounding_error(start) * _size(shift) * (1 / _size(start) + 1 / _size(start + shift))
        by_shift = (rounding_error(shift) + _size(shift)) * _digamma_bound(start + shift)
        return _size(e) * (_SPECIAL + by_start + by_shift)
    near_its_zero = _DIGAMMA_TERMS if e.args[0] == 0 else 0  # of the polygamma functions, only ψ has one for x > 0
    return rounding_error(x) * _size(e.fdiff(2)) + _RECURRENCE * _size(e) + near_its_zero


def _digamma_bound(x: sp.Expr) -> sp.Expr:
    """Return |log x| + 1/|x|, which bounds |ψ(x)| for positive x."""
    return _size(sp.log(_size(x))) + 1 / _size(x)
