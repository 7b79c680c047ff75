"""Sums over the integers in closed form."""

from itertools import product

import sympy as sp
from sympy.functions.combinatorial.numbers import stirling

from symlr.language.distribution import Distribution
from symlr.precise.context import mp
from symlr.symbolic.algebra.implicit import Sum, replace_free
from symlr.symbolic.algebra.tidy import factored, reduced, size, tidy
from symlr.symbolic.closed.moments import geometric_form, positive_power, terms_of
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.probe import Probe

MAX_WRITTEN_OUT = 24  # terms of a finite sum


def summed(f: sp.Expr, n: sp.Symbol, first: sp.Expr, last: sp.Expr, probe: Probe) -> sp.Expr:
    """Return the sum of f over n from `first` to `last`: closed where a rule applies, else as a ``Sum``."""
    if (last - first).is_Integer and last - first < MAX_WRITTEN_OUT:
        return sp.Add(*(replace_free(f, {n: first + j}) for j in range(last - first + 1)))
    both = first.is_infinite and last.is_infinite
    if both and f.is_rational_function(n):  # branch by branch, as each has its own quadratic
        parts = [_over_quadratic(term, n, probe) for term in sp.Add.make_args(f)]
        if all(part is not None for part in parts):
            return sp.Add(*map(tidy, parts))
    if (short := tidy(f)) == 0 or (both and _cancels(f, n, probe)):
        return sp.S.Zero
    f = short
    closed = _over_quadratic(f, n, probe) if both else _geometric(f, n, first, last)
    if closed is not None:
        return closed
    constant, rest = f.as_independent(*(f.free_symbols - set(probe.values)), as_Add=False)
    return constant * Sum(rest, (n, first, last))


def _cancels(f: sp.Expr, n: sp.Symbol, probe: Probe) -> bool:
    """Whether the terms cancel in pairs: with their own mirror images, or with those of a second branch."""
    others = {s: sp.Rational(3, 11) for s in f.free_symbols - {n, *probe.values}}
    for first, second in [(f, f), *[f.args] * (f.is_Add and len(f.args) == 2)]:
        one, two = (probe.extended(others).function([part], n) for part in (first, second))
        (value,) = one(mp.mpf(2))
        for sense, shift in product((-1, 1), (0, -1, 1, -2, 2)):
            if abs(value + two(mp.mpf(2 * sense + shift))[0]) <= 1e-15 * abs(value):
                pair = first + replace_free(second, {n: sense * n + shift})
                if reduced(pair) == 0 or (size(pair) < 300 and reduced(sp.expand(pair, power_exp=False)) == 0):
                    return True
    return False


def _geometric(f: sp.Expr, n: sp.Symbol, first: sp.Expr, last: sp.Expr) -> sp.Expr | None:
    total, rate = sp.S.Zero, sp.Dummy()
    terms = terms_of(f, n)
    for term in terms or ():
        if (form := geometric_form(term, n)) is None:
            return None
        ends = sum(s * sp.exp(rate * end) for end, s in ((first, 1), (last + 1, -1)) if not end.is_infinite)
        series = sp.diff(ends / (1 - sp.exp(rate)), rate, term.power)
        total += term.coefficient * sp.exp(form[1]) * series.xreplace({rate: form[0]})
    return None if terms is None else total


def _over_quadratic(f: sp.Expr, n: sp.Symbol, probe: Probe) -> sp.Expr | None:
    """Sum a ratio of polynomials whose denominator is a power of ``(n - a)**2 + b**2``, as a Cauchy law gives."""
    if not f.is_rational_function(n):
        return None
    outside, f = f.as_independent(n, as_Add=False)  # a long factor would make the rest too large to factor
    top, bottom = factored(f).as_numer_denom()
    constant, bottom = bottom.as_independent(n, as_Add=False)
    base, power = bottom.as_base_exp()
    quadratic = sp.Poly(base, n)
    if quadratic.degree() != 2 or power > 12:
        return None
    lead, middle, low = quadratic.all_coeffs()
    centre = reduced(-middle / (2 * lead))
    square = reduced(low / lead - centre**2)
    if not square.free_symbols <= set(probe.values) or probe.value(square) <= 0:
        return None
    x, b, angle = sp.Dummy(), sp.Dummy(positive=True), 2 * sp.pi * centre
    below = sp.cosh(2 * sp.pi * b) - sp.cos(angle)
    # The sums of 1/(x**2 + b**2) and x/(x**2 + b**2) over x = n - a; derivatives in b give the higher powers.
    sums = [[sp.pi * sp.sinh(2 * sp.pi * b) / (b * below), -sp.pi * sp.sin(angle) / below]]
    for j in range(1, power):
        sums.append([-entry.diff(b) / (2 * j * b) for entry in sums[-1]])
    total, rest = sp.S.Zero, sp.Poly(top.xreplace({n: x + centre}), x)
    for even, odd in reversed(sums):
        rest, remainder = rest.div(sp.Poly(x**2 + square, x))
        total += remainder.coeff_monomial(1) * even + remainder.coeff_monomial(x) * odd
    total = total.xreplace({b: positive_power(square, sp.S.Half, probe)})
    return outside * total / (constant * lead**power) if rest.is_zero else None


def polynomial_mean(f: sp.Expr, law: Distribution) -> sp.Expr | None:
    """Return the mean of a polynomial under a named discrete law, from its factorial moments."""
    if law.falling_moment(0) is None or not f.is_polynomial(law.variable):
        return None
    return sp.Add(
        *(
            coefficient * stirling(power, j) * law.falling_moment(j)
            for (power,), coefficient in sp.Poly(f, law.variable).terms()
            for j in range(power + 1)
        )
    )


def recurrent_mean(f: sp.Expr, mass: sp.Expr, n: sp.Symbol, first: sp.Expr) -> sp.Expr | None:
    """Return the mean of a polynomial under a mass for which p(n + 1)/p(n) is a ratio of two linear functions.

    With that ratio written as A(n)/B(n + 1), the mean of B(n) n**j is that of A(n) (n + 1)**j, up to the first term.
    """
    mass = mass.replace(sp.factorial, lambda a: sp.gamma(a + 1))
    if first.is_infinite or not f.is_polynomial(n):
        return None
    above, below = factored(sp.powsimp(replace_free(mass, {n: n + 1}) / mass)).as_numer_denom()
    if not (linear_form(above, n) and linear_form(below, n)):
        return None
    if not (above * below).has(n):  # a geometric law, in a form that raises the degree as the others do
        above, below = above * (n + 1), below * (n + 1)
    below, moments = below.xreplace({n: n - 1}), [sp.S.One]
    for j in range(sp.degree(f, n)):
        lead, *lower = sp.Poly(below * n**j - above * (n + 1) ** j, n).all_coeffs()
        if len(lower) != j + 1:
            return None
        known = sp.Add(*(c * moment for c, moment in zip(lower[::-1], moments, strict=True)))
        moments.append(reduced((replace_free(below * n**j * mass, {n: first}) - known) / lead))
    return sp.Add(*(c * moments[power] for (power,), c in sp.Poly(f, n).terms()))
