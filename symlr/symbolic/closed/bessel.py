"""The moments of the von Mises and the generalised inverse Gaussian laws, which are Bessel functions."""

import sympy as sp

from symlr.symbolic.algebra.tidy import multiply_out, reduced
from symlr.symbolic.closed.circular import in_one_angle
from symlr.symbolic.closed.moments import Term, positive_power
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.probe import Probe

_MAX_ORDER = 24  # up to which the recurrence is followed


def bessel_i(order: sp.Expr, x: sp.Expr) -> sp.Expr:
    """Return I_order(x) in the two lowest orders of its kind, by I_(ν+1) = I_(ν−1) − 2ν I_ν/x."""
    if abs(order) == sp.S.Half:
        return sp.sqrt(2 / (sp.pi * x)) * (sp.sinh(x) if order > 0 else sp.cosh(x))
    if not 1 < order.as_coeff_Add()[0] <= _MAX_ORDER:
        return sp.besseli(order, x)
    return bessel_i(order - 2, x) - 2 * (order - 1) * bessel_i(order - 1, x) / x


def bessel_k(order: sp.Expr, x: sp.Expr) -> sp.Expr:
    """Return K_order(x) in the two lowest orders of its kind, by K_(ν+1) = K_(ν−1) + 2ν K_ν/x and K_(−ν) = K_ν.

    >>> bessel_k(sp.Rational(-3, 2), sp.Integer(2)).factor()
    3*sqrt(pi)*exp(-2)/4
    """
    whole, rest = order.as_coeff_Add()
    if (whole if rest == 0 else rest).could_extract_minus_sign():
        return bessel_k(-order, x)
    if order == sp.S.Half:
        return sp.sqrt(sp.pi / 2) * sp.exp(-x) / sp.sqrt(x)
    if 1 < whole <= _MAX_ORDER:
        return bessel_k(order - 2, x) + 2 * (order - 1) * bessel_k(order - 1, x) / x
    if -_MAX_ORDER <= whole < 0:
        return bessel_k(order + 2, x) - 2 * (order + 1) * bessel_k(order + 1, x) / x
    return sp.besselk(order, x)


def inverse_gaussian_moment(term: Term, x: sp.Symbol, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> sp.Expr | None:
    """Integrate x^(s−1) exp(−a x^p − b x^−p) over x > 0, which gives (2/p) (b/a)^(s/2p) K_(s/p)(2√(ab))."""
    if (lo, hi) != (0, sp.oo) or term.bases or term.logs:
        return None
    constant, exponent = multiply_out(term.exponent).as_independent(x, as_Add=True)
    rates: dict[sp.Expr, sp.Expr] = {}
    for rate, power in (part.as_coeff_exponent(x) for part in sp.Add.make_args(exponent)):
        rates[power] = rates.get(power, 0) - rate
    if len(rates) != 2 or sum(rates) != 0 or any(rate.has(x) or probe.value(rate) <= 0 for rate in rates.values()):
        return None
    p = max(rates, key=probe.value)
    a, b, order = rates[p], rates[-p], multiply_out((term.power + 1) / p)
    bessel = bessel_k(order, 2 * positive_power(a * b, sp.S.Half, probe))
    return term.coefficient * sp.exp(constant) * 2 / p * positive_power(b / a, order / 2, probe) * bessel


def circular_moment(f: sp.Expr, x: sp.Symbol, lo: sp.Expr, hi: sp.Expr) -> sp.Expr | None:
    """Integrate a polynomial in sines and cosines times exp(a cos θ + b sin θ), where θ is linear in x.

    The range is whole turns of θ, or half turns between the extremes of cos θ where the integrand is even about them.
    """
    angles = {part.args[0] for e in f.atoms(sp.exp) for part in e.atoms(sp.sin, sp.cos) if part.has(x)}
    if len(angles) != 1 or not (form := linear_form(angles.pop(), x)) or lo.is_infinite or hi.is_infinite:
        return None
    slope, shift = form
    start, half_turns = reduced((slope * lo + shift) / sp.pi), reduced(slope * (hi - lo) / sp.pi)
    if not half_turns.is_Integer:
        return None
    cosine, sine = sp.Dummy(real=True), sp.Dummy(real=True)
    f = in_one_angle(f, x, slope * x + shift, cosine, sine)
    if f is None:
        return None
    total = sp.S.Zero
    for term in sp.Add.make_args(multiply_out(f)):
        is_even = start.is_Integer and term.xreplace({sine: -sine}) == term
        mean = _mean_on_circle(term, cosine, sine)
        if mean is None or not (half_turns.is_even or is_even):
            return None
        total += mean
    return (hi - lo) * total


def _mean_on_circle(term: sp.Expr, cosine: sp.Symbol, sine: sp.Symbol) -> sp.Expr | None:
    """Return the mean over a turn. That of exp(κ cos θ) is I_0(κ), and each factor cos θ is a derivative in κ."""
    exponentials, others = sp.sift(sp.Mul.make_args(term), lambda factor: isinstance(factor, sp.exp), binary=True)
    polynomial, exponent = sp.Mul(*others), sp.Add(*(e.args[0] for e in exponentials))
    a, b = exponent.diff(cosine), exponent.diff(sine)
    if sp.Tuple(a, b).has(cosine, sine) or a == b == 0 or not polynomial.is_polynomial(cosine, sine):
        return None
    kappa = a + b if a == 0 or b == 0 else sp.sqrt(a**2 + b**2)  # its sign is free, which spares an absolute value
    # Turn the circle so that the exponent is κ cos θ.
    turned = polynomial.xreplace({cosine: (a * cosine - b * sine) / kappa, sine: (b * cosine + a * sine) / kappa})
    terms = sp.Poly(turned, cosine, sine).terms()
    even = sp.Add(*(c * cosine**i * (1 - cosine**2) ** (j // 2) for (i, j), c in terms if j % 2 == 0))
    # The mean of cosⁿ θ exp(κ cos θ) is p I_0 + q I_1, with I_0' = I_1 and I_1' = I_0 − I_1/κ.
    k, p, q, total = sp.Dummy(), sp.S.One, sp.S.Zero, sp.S.Zero
    for coefficient in reversed(sp.Poly(even, cosine).all_coeffs()):
        total += coefficient * (p * sp.besseli(0, k) + q * sp.besseli(1, k)).xreplace({k: kappa})
        p, q = multiply_out(p.diff(k) + q), multiply_out(p + q.diff(k) - q / k)
    return sp.exp(exponent.xreplace({cosine: 0, sine: 0})) * total
