"""One-sided limits."""

from collections.abc import Sequence
from contextlib import suppress

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import parameters_of, w
from symlr.precise.context import Real, mp
from symlr.symbolic.algebra.implicit import holds, is_closed, replace_free
from symlr.symbolic.limits import worker
from symlr.symbolic.probe import Probe

_UNSETTLED = (sp.nan, sp.zoo, sp.AccumBounds, sp.oo, -sp.oo, sp.I)
_SETTLED = 1e-12  # above the rounding of any working precision, and far below the error of a wrong limit


def limit(expression: sp.Expr, variable: sp.Symbol, end: sp.Expr, inward: int, probe: Probe) -> sp.Expr:
    """Return the limit as `variable` tends to `end` from above (`inward` is 1) or from below (-1)."""
    if variable not in expression.free_symbols:
        return expression
    direct = replace_free(expression, {variable: end})
    numeric = expression.free_symbols <= {variable, *probe.values}
    if end.is_infinite and numeric and parameters_of(expression) and holds(direct, *_UNSETTLED):
        direct = _with_signs(expression, variable, end, probe)
    if direct in (sp.oo, -sp.oo) and end.is_infinite and (numeric or not parameters_of(expression)):
        return direct
    if not holds(direct, *_UNSETTLED) and (not numeric or mp.isfinite(probe.value(direct))):
        return direct
    if numeric and (guess := _by_approach(expression, variable, end, inward, probe)) is not None:
        return guess
    if numeric and (composed := _by_continuity(expression, variable, end, inward, probe)) is not None:
        return composed
    free = sp.Dummy(real=True)  # sympy's limit must not know the variable's own sign
    # It does need the parameters' signs.
    unsigned = [s for s in parameters_of(expression) if s in probe.values and not (s.is_positive or s.is_negative)]
    signed = {s: sign * sp.Dummy(positive=True) for s in unsigned if end.is_infinite and (sign := probe.sign(s))}
    found = worker.attempt(
        "limit", expression.xreplace({variable: free, **signed}), free, end, "+" if inward > 0 else "-", seconds=10
    )
    if found is not None and not found.has(sp.nan, sp.zoo, sp.AccumBounds, sp.Limit):
        found = found.xreplace({size: s * sign for s, value in signed.items() for sign, size in [value.as_coeff_Mul()]})
        if not (numeric and _settles_elsewhere(expression, variable, end, inward, probe, found)):
            return found
    raise UndecidedError(f"The limit of {expression} as {variable} tends to {end} could not be found.")


def _settles_elsewhere(
    expression: sp.Expr, variable: sp.Symbol, end: sp.Expr, inward: int, probe: Probe, claimed: sp.Expr
) -> bool:
    """Whether the values near the end contradict sympy, which gives 1 for tanh(cos(z*exp(-z**2))) at infinity."""
    if variable != w and expression.has(w):  # w is tiny, so tanh(w*z) has not begun to move at these depths
        return False
    before, last = _near(expression, variable, end, inward, probe, depths=(30, 60))
    return _agree(before, last) and not _agree(probe.value(claimed), last)


def _agree(value: Real, reference: Real) -> bool:
    return bool(mp.isfinite(reference) and abs(value - reference) <= _SETTLED * (1 + abs(reference)))


def _by_continuity(e: sp.Expr, variable: sp.Symbol, end: sp.Expr, inward: int, probe: Probe) -> sp.Expr | None:
    """Return f(lim a, lim b) for f(a, b), if that is finite and the values very near the end agree with it."""
    if not _is_composition(e):
        return None

    def limit_of(part: sp.Expr) -> sp.Expr | None:
        # A limit that is read off from numbers would hold only at the probe's values of the other symbols.
        has_other_symbols = bool((part.free_symbols | end.free_symbols) - {variable})
        if part.has(variable) and has_other_symbols:
            return _by_continuity(part, variable, end, inward, probe)
        with suppress(UndecidedError):
            return limit(part, variable, end, inward, probe)
        return None

    parts = e.args
    if (e.is_Add or e.is_Mul) and not all(part.has(variable) for part in parts):
        parts = e.as_independent(variable, as_Add=e.is_Add)  # the rest may have a limit where its factors have none
    limits = [limit_of(part) for part in parts]
    if None in limits or (e.is_Pow and limits[0] == 0):  # sympy would take 0**0 for 1
        return None
    if holds(value := e.func(*limits), *_UNSETTLED):
        return None
    (last,) = _near(e, variable, end, inward, probe, depths=(60,))
    return value if _agree(last, probe.value(value)) else None


def _is_composition(e: sp.Expr) -> bool:
    """Whether e is one formula in the values of its arguments, so that a limit can be taken argument by argument."""
    return (e.is_Add or e.is_Mul or e.is_Pow or isinstance(e, sp.Function)) and is_closed(e) and not e.is_Piecewise


def _near(
    expression: sp.Expr, variable: sp.Symbol, end: sp.Expr, inward: int, probe: Probe, depths: Sequence[int]
) -> list[Real]:
    """Return the value at 10**-depth from the end for each depth, or at 10**depth if the end is infinite."""
    f, edge = probe.function([expression], variable), probe.value(end)
    gaps = (mp.mpf(10) ** -depth for depth in depths)
    return [f(-inward / gap if mp.isinf(edge) else mp.fadd(edge, inward * gap, exact=True))[0] for gap in gaps]


def _with_signs(e: sp.Expr, variable: sp.Symbol, end: sp.Expr, probe: Probe) -> sp.Expr:
    """Substitute an infinite end, giving each constant that multiplies an infinity its sign at the probe."""
    if not _is_composition(e):
        return replace_free(e, {variable: end})
    arguments = [_with_signs(argument, variable, end, probe) for argument in e.args]
    infinite = [argument in (sp.oo, -sp.oo) for argument in arguments]
    if any(holds(argument, *_UNSETTLED) for argument, far in zip(arguments, infinite, strict=True) if not far):
        return sp.nan
    if e.is_Mul and any(infinite):
        arguments = [a if far else probe.sign(a) for a, far in zip(arguments, infinite, strict=True)]
    elif e.is_Pow and any(infinite) and arguments[0] == sp.oo:
        return {1: sp.oo, -1: sp.S.Zero}.get(probe.sign(arguments[1]), sp.nan)
    elif e.is_Add and any(infinite):
        arguments = [a for a, far in zip(arguments, infinite, strict=True) if far]
    return e.func(*arguments)


def _by_approach(expression: sp.Expr, variable: sp.Symbol, end: sp.Expr, inward: int, probe: Probe) -> sp.Expr | None:
    """Recognise a limit that is infinite, zero or a small fraction from values ever nearer to the end."""
    a, b, c = _near(expression, variable, end, inward, probe, depths=(15, 30, 60))
    if mp.isnan(c) or mp.isnan(b):
        return None
    if mp.isinf(c) or (abs(c) > abs(b) > abs(a) and abs(c - b) > 0.9 * abs(b - a) and abs(c - b) > 1e-6 * abs(c)):
        return sp.oo * int(mp.sign(c))
    if abs(c) <= abs(b) * 1e-3 and abs(b) <= abs(a) * 1e-2:
        return sp.S.Zero
    return None if parameters_of(expression) else small_fraction(c)


def small_fraction(value: Real) -> sp.Rational | None:
    """Return the fraction with a small denominator that `value` equals to twenty digits, if there is one."""
    if not mp.isfinite(value) or abs(mp.mag(value)) > 60:
        return None if value else sp.S.Zero
    guess = sp.Rational(float(value)).limit_denominator(10**4)
    return guess if abs(mp.mpf(guess.p) / guess.q - value) <= 1e-20 * abs(value) else None
