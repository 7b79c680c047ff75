"""Sums over the integers in closed form."""

import sympy as sp
from sympy.functions.combinatorial.numbers import stirling

from symlr.language.laws import Distribution
from symlr.symbolic.closed.moments import geometric_form, positive_power, terms_of
from symlr.symbolic.implicit import Sum, replace_free
from symlr.symbolic.precise.context import mp
from symlr.symbolic.tidy import factored, reduced, tidy
from symlr.symbolic.witness import Witness

MAX_WRITTEN_OUT = 24  # terms of a finite sum


def summed(f: sp.Expr, n: sp.Symbol, first: sp.Expr, last: sp.Expr, witness: Witness) -> sp.Expr:
    """Return the sum of f over n from `first` to `last`: closed where a rule applies, else as a ``Sum``."""
    if (last - first).is_Integer and last - first < MAX_WRITTEN_OUT:
        return sp.Add(*(replace_free(f, {n: first + j}) for j in range(last - first + 1)))
    both = first.is_infinite and last.is_infinite
    if both and f.is_rational_function(n):  # branch by branch, as each has its own quadratic
        parts = [_over_quadratic(term, n, witness) for term in sp.Add.make_args(f)]
        if all(part is not None for part in parts):
            return sp.Add(*map(tidy, parts))
    f = tidy(f)
    if f == 0 or (both and _is_odd(f, n, witness)):
        return sp.S.Zero
    closed = _over_quadratic(f, n, witness) if both else _geometric(f, n, first, last)
    if closed is not None:
        return closed
    constant, rest = f.as_independent(*(f.free_symbols - set(witness.values)), as_Add=False)
    return constant * Sum(rest, (n, first, last))


def _is_odd(f: sp.Expr, n: sp.Symbol, witness: Witness) -> bool:
    """Whether the terms cancel in pairs about the middle."""
    others = {s: sp.Rational(3, 11) for s in f.free_symbols - {n, *witness.values}}
    term = witness.extended(others).function([f], n)
    for centre in (0, -1, 1):
        a, b = term(mp.mpf(2))[0], term(mp.mpf(centre - 2))[0]
        if abs(a + b) <= 1e-15 * abs(a) and reduced(f + replace_free(f, {n: centre - n})) == 0:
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


def _over_quadratic(f: sp.Expr, n: sp.Symbol, witness: Witness) -> sp.Expr | None:
    """Sum a ratio of polynomials whose denominator is a power of ``(n - a)**2 + b**2``, as a Cauchy law gives."""
    if not f.is_rational_function(n):
        return None
    top, bottom = factored(f).as_numer_denom()
    constant, bottom = bottom.as_independent(n, as_Add=False)
    base, power = bottom.as_base_exp()
    quadratic = sp.Poly(base, n)
    if quadratic.degree() != 2 or power > 12:
        return None
    lead, middle, low = quadratic.all_coeffs()
    centre = reduced(-middle / (2 * lead))
    square = reduced(low / lead - centre**2)
    if not square.free_symbols <= set(witness.values) or witness.value(square) <= 0:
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
    total = total.xreplace({b: positive_power(square, sp.S.Half, witness)})
    return total / (constant * lead**power) if rest.is_zero else None


def polynomial_mean(f: sp.Expr, law: Distribution) -> sp.Expr | None:
    """Return the mean of a polynomial under a named discrete law, from its factorial moments."""
    if law.name is None or not f.is_polynomial(law.variable):
        return None
    *count, rate = (1, *law.arguments) if law.name == "bernoulli" else law.arguments
    return sp.Add(
        *(
            coefficient * stirling(power, j) * rate**j * (sp.Mul(*(count[0] - i for i in range(j))) if count else 1)
            for (power,), coefficient in sp.Poly(f, law.variable).terms()
            for j in range(power + 1)
        )
    )
