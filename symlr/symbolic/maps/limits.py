"""One-sided limits."""

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import parameters_of
from symlr.symbolic import worker
from symlr.symbolic.implicit import holds, replace_free
from symlr.symbolic.precise.context import Real, mp
from symlr.symbolic.witness import Witness

_UNSETTLED = (sp.nan, sp.zoo, sp.AccumBounds, sp.oo, -sp.oo, sp.I)


def limit(expression: sp.Expr, variable: sp.Symbol, end: sp.Expr, inward: int, witness: Witness) -> sp.Expr:
    """Return the limit as `variable` tends to `end` from above (`inward` is 1) or from below (-1)."""
    if variable not in expression.free_symbols:
        return expression
    direct = replace_free(expression, {variable: end})
    numeric = expression.free_symbols <= {variable, *witness.values}
    if direct in (sp.oo, -sp.oo) and end.is_infinite and not parameters_of(expression):
        return direct
    if not holds(direct, *_UNSETTLED) and (not numeric or mp.isfinite(witness.value(direct))):
        return direct
    if numeric and (guess := _by_approach(expression, variable, end, inward, witness)) is not None:
        return guess
    free = sp.Dummy(real=True)  # sympy's limit must not know the variable's own sign
    found = worker.attempt(
        "limit", expression.xreplace({variable: free}), free, end, "+" if inward > 0 else "-", seconds=10
    )
    if found is None or found.has(sp.nan, sp.zoo, sp.AccumBounds, sp.Limit):
        raise UndecidedError(f"The limit of {expression} as {variable} tends to {end} could not be found.")
    return found


def _by_approach(
    expression: sp.Expr, variable: sp.Symbol, end: sp.Expr, inward: int, witness: Witness
) -> sp.Expr | None:
    """Recognise a limit that is infinite, zero or a small fraction from values ever nearer to the end."""
    f, edge = witness.function([expression], variable), witness.value(end)

    def near(depth: int) -> Real:
        gap = mp.mpf(10) ** -depth
        return f(-inward / gap if mp.isinf(edge) else mp.fadd(edge, inward * gap, exact=True))[0]

    a, b, c = map(near, (15, 30, 60))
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
