"""Sums of a polynomial against a Poisson, binomial, negative binomial, logarithmic or Bessel weight.

Such a weight t(n) is known by its ratio t(n + 1)/t(n) = x (n + a_1)(n + a_2).../((n + b_1)(n + b_2)...), whatever its
formula. With G(x) the series of the weights, the sum of n (n − 1) ... (n − j + 1) t(n) is x^j G^(j)(x). A sum that
starts late, as the counts above zero of a zero-inflated law do, is the whole series less its first terms.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import sympy as sp
from sympy.functions.combinatorial.numbers import stirling

from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import factored, multiply_out, reduced, tidy
from symlr.symbolic.closed.bessel import bessel_i
from symlr.symbolic.closed.moments import positive_power
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.probe import Probe

_MAX_SKIPPED = 24  # first or last terms that are taken off a whole series


class _Ratio(NamedTuple):
    """t(n + 1)/t(n), as x and the numbers a and b of its factors n + a above the line and n + b below."""

    x: sp.Expr
    above: list[sp.Expr]
    below: list[sp.Expr]

    def at(self, n: int) -> sp.Expr:
        """Return t(n + 1)/t(n)."""
        return self.x * sp.Mul(*(n + a for a in self.above)) / sp.Mul(*(n + b for b in self.below))


def hypergeometric_sum(f: sp.Expr, n: sp.Symbol, first: sp.Expr, last: sp.Expr, probe: Probe) -> sp.Expr | None:
    """Return the sum of f over n from `first` to `last`, or None. Convergence is the caller's to check.

    >>> n, m = sp.symbols("n m", positive=True)
    >>> hypergeometric_sum(n**2 * m**n / sp.factorial(n), n, sp.Integer(2), sp.oo, Probe({m: sp.S.One}))
    m*(m + 1)*exp(m) - m
    """
    if not first.is_Integer:
        return None
    polynomials: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for polynomial, weight in _weighted_polynomials(f, n):
        polynomials[weight] += polynomial
    total = sp.S.Zero
    for weight, polynomial in polynomials.items():
        if (part := _weighted_sum(polynomial, weight, n, first, last, probe)) is None:
            return None
        total += part
    return total


def _weighted_polynomials(f: sp.Expr, n: sp.Symbol) -> list[tuple[sp.Expr, sp.Expr]]:
    """Return f as a sum of polynomials times weights, with as little multiplied out as will do."""
    pairs = []
    for term in sp.Add.make_args(f):
        factors = sp.Mul.make_args(term)
        polynomial = sp.Mul(*(factor for factor in factors if factor.is_polynomial(n)))
        weight = sp.Mul(*(factor for factor in factors if not factor.is_polynomial(n)))
        if (expanded := multiply_out(weight)).is_Add:
            inner = (pair for part in expanded.args for pair in _weighted_polynomials(part, n))
            pairs += [(polynomial * factor, rest) for factor, rest in inner]
        else:
            pairs.append((polynomial, weight))
    return pairs


def _weighted_sum(
    polynomial: sp.Expr, weight: sp.Expr, n: sp.Symbol, first: sp.Integer, last: sp.Expr, probe: Probe
) -> sp.Expr | None:
    if (ratio := _ratio(weight, n)) is None:
        return None
    if last != sp.oo:  # the terms must stop of themselves, as a binomial law's do, and at most a few steps later
        spare = [gap for a in ratio.above if (gap := reduced(-a - last)).is_Integer and 0 <= gap <= _MAX_SKIPPED]
        if not spare or (spare[0] and last - first < spare[0]):
            return None
        if spare[0]:
            whole = _weighted_sum(polynomial, weight, n, first, last + spare[0], probe)
            extra = [replace_free(polynomial * weight, {n: last + 1 + j}) for j in range(spare[0])]
            return None if whole is None else whole - sp.Add(*extra)
    if len(ratio.above) == 1 and ratio.below == [ratio.above[0] + 1]:
        return _logarithmic_sum(polynomial, weight, n, first, ratio, probe)
    # Count from where the terms start: from the zero of a factorial below the line, or at once for a geometric series.
    origin = max((1 - b for b in ratio.below if b.is_Integer), default=first)
    if not 0 <= first - origin <= _MAX_SKIPPED:
        return None
    above, below = ([c + origin for c in side] for side in (ratio.above, ratio.below))
    if 1 in below:
        below.remove(1)
    else:
        above.append(sp.S.One)
    if (series := _series(ratio.x, above, below, probe)) is None:
        return None
    scale, derivative = series
    terms = sp.Poly(polynomial.xreplace({n: n + origin}), n).terms()
    moments = (c * stirling(power, j) * ratio.x**j * derivative(j) for (power,), c in terms for j in range(power + 1))
    # The weights before the first come from the ratio, since the formula may be 0/0 there, as 1/(n! (n + 1)) is at −1.
    at_k, skipped = _in_powers(replace_free(weight, {n: first}), probe), sp.S.Zero
    for k in reversed(range(origin, first)):
        if ratio.at(k) in (0, sp.zoo, sp.nan):
            return None
        at_k = at_k / ratio.at(k)
        skipped += polynomial.xreplace({n: sp.Integer(k)}) * at_k
    return at_k * scale * tidy(sp.Add(*moments)) - skipped


def _series(
    x: sp.Expr, above: list[sp.Expr], below: list[sp.Expr], probe: Probe
) -> tuple[sp.Expr, Callable[[int], sp.Expr]] | None:
    """Return the derivatives of G(x) = Σ xⁿ (a)ₙ/((b)ₙ n!): a factor that they share, and the rest by order."""
    match above, below:
        case [], []:
            return sp.exp(x), lambda j: sp.S.One
        case [a], [] if probe.value(1 - x) > 0:
            return positive_power(1 - x, -a, probe), lambda j: sp.Mul(*(a + i for i in range(j))) / (1 - x) ** j
        case [], [b] if probe.value(x) > 0:
            root = positive_power(x, sp.S.Half, probe)
            return sp.gamma(b) * root ** (1 - b), lambda j: bessel_i(b - 1 + j, 2 * root) / root**j
    return None


def _logarithmic_sum(
    polynomial: sp.Expr, weight: sp.Expr, n: sp.Symbol, first: sp.Integer, ratio: _Ratio, probe: Probe
) -> sp.Expr | None:
    """Sum against a weight that is c xⁿ/(n + a). Dividing by n + a leaves a geometric series and Σ xᵏ/k."""
    (a,), x = ratio.above, ratio.x
    if not (a.is_Integer and 0 < first + a <= _MAX_SKIPPED):
        return None
    quotient, remainder = sp.div(polynomial, n + a, n)
    scale = replace_free(weight, {n: first}) * (first + a)
    geometric = _weighted_sum(quotient, x ** (n - first), n, first, sp.oo, probe)
    tail = -sp.log(reduced(1 - x)) - sp.Add(*(x**k / k for k in range(1, first + a)))
    return None if geometric is None else scale * (geometric + remainder * tail / x ** (first + a))


def _ratio(weight: sp.Expr, n: sp.Symbol) -> _Ratio | None:
    in_gammas = weight.replace(sp.binomial, lambda a, b: sp.gamma(a + 1) / (sp.gamma(b + 1) * sp.gamma(a - b + 1)))
    in_gammas = in_gammas.replace(sp.factorial, lambda a: sp.gamma(a + 1))
    x, above, below = sp.S.One, list[sp.Expr](), list[sp.Expr]()
    for base, exponent in (factor.as_base_exp() for factor in sp.Mul.make_args(in_gammas) if factor.has(n)):
        if not base.has(n) and (rate := linear_form(exponent, n)):
            x *= base ** rate[0]
            continue
        form = linear_form(base.args[0] if isinstance(base, sp.gamma) else base, n)
        if not form or not exponent.is_Integer or (isinstance(base, sp.gamma) and not form[0].is_Integer):
            return None
        slope, start = form
        if not isinstance(base, sp.gamma):  # (slope (n + 1) + start)/(slope n + start)
            up, down = [start / slope + 1], [start / slope]
        else:  # Γ(u + slope)/Γ(u), which is u (u + 1) ... or 1/((u − 1)(u − 2) ...)
            up, down = ([(start + i) / slope for i in steps] for steps in (range(slope), range(slope, 0)))
            x *= slope ** (slope * exponent)
        up, down = (up, down) if exponent > 0 else (down, up)
        above += list(map(multiply_out, up)) * abs(exponent)
        below += list(map(multiply_out, down)) * abs(exponent)
    for shared in list(above):
        if shared in below:
            above.remove(shared)
            below.remove(shared)
    return _Ratio(factored(x), above, below)


def _in_powers(constant: sp.Expr, probe: Probe) -> sp.Expr:
    """Write (m/(m + r))**r factor by factor, as `positive_power` does, so that equal powers cancel."""
    powers = (factor.as_base_exp() for factor in sp.Mul.make_args(constant))
    return sp.Mul(*(base**power if base is sp.E else positive_power(base, power, probe) for base, power in powers))
