"""Where the integrals and sums of an expression have their mass, judged from the expression alone."""

from collections.abc import Iterator
from math import floor

import sympy as sp

from symlr.precise.context import mp
from symlr.precise.quadrature import Peak


def guessed_peaks(expression: sp.Expr) -> tuple[list[Peak], list[Peak]]:
    """Return peaks for the integrals and for the sums: each zero of a linear part, such as z - 50, is taken as one.

    In a sum over the copies of a period, a part such as z + 2*pi*n - 50 places the mass in n first, and then in z.
    """
    starts = {
        variable: next((float(end) for end in ends if end.is_number and end.is_finite), 0.0)
        for integral in expression.atoms(sp.Integral)
        for variable, *ends in integral.limits
    }
    counters = {counter for total in expression.atoms(sp.Sum) for counter in total.variables}
    centres, steps = {0.0}, set()
    for shift, rates in _linear_parts(expression, {*starts, *counters}):
        slopes = [(rate, starts[v]) for v, rate in rates.items() if v not in counters]
        strides = [rate for v, rate in rates.items() if v in counters]
        if len(slopes) > 1 or len(strides) > 1:
            continue
        shifts = [shift]
        for stride in strides:
            step = -(shift + sum(slope * start for slope, start in slopes)) / stride
            steps.add(step)
            shifts = [shift + stride * (floor(step) + j) for j in (-1, 0, 1, 2)]
        centres |= {-moved / slope for slope, _ in slopes for moved in shifts}
    return [Peak(mp.mpf(c), mp.one) for c in sorted(centres)], [Peak(mp.mpf(c), mp.one) for c in sorted(steps)]


def _linear_parts(expression: sp.Expr, bound: set[sp.Symbol]) -> Iterator[tuple[float, dict[sp.Symbol, float]]]:
    """Yield the constant and the coefficients of each sum that is linear in the bound variables."""
    for part in expression.atoms(sp.Add):
        variables = part.free_symbols
        if variables and variables <= bound and part.is_polynomial(*variables) and not part.has(sp.Lambda):
            shift, rates = part.xreplace(dict.fromkeys(variables, sp.S.Zero)), {v: part.diff(v) for v in variables}
            if all(e.is_number and e.is_real for e in (shift, *rates.values())) and all(rates.values()):
                yield float(shift), {variable: float(rate) for variable, rate in rates.items()}
