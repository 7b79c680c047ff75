"""Ratios of sines and cosines over whole turns, as the cardioid and the wrapped Cauchy laws give.

Over a whole turn the angle may start anywhere, so let θ be the angle of the denominator D = α + β cos θ. The part of
the numerator that is odd in θ has mean zero, and the rest is a polynomial in D. With R = √(α² − β²), the mean of every
whole power of D is given by Laplace's integrals for the Legendre polynomials P_k:

    mean of D^k = R^k P_k(α/R),        mean of D^(−k−1) = R^(−k−1) P_k(α/R).

>>> x = sp.Symbol("x", real=True)
>>> rational_circular_moment(1 / (5 + 3 * sp.cos(x - 1)), x, -sp.pi, sp.pi, Probe())
pi/2
"""

import sympy as sp

from symlr.symbolic.algebra.tidy import factored, multiply_out, reduced
from symlr.symbolic.closed.moments import positive_power
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.probe import Probe


def in_one_angle(f: sp.Expr, x: sp.Symbol, angle: sp.Expr, cosine: sp.Symbol, sine: sp.Symbol) -> sp.Expr | None:
    """Write f in the `cosine` and the `sine` of an angle that is linear in x; None if it holds x in any other way."""
    slope, shift = angle.diff(x), angle.xreplace({x: sp.S.Zero})
    theta = sp.Dummy(real=True)
    sinusoids = {
        part: sp.expand_trig(part.func(multiply_out(part.args[0].xreplace({x: (theta - shift) / slope}))))
        for part in f.atoms(sp.sin, sp.cos)
        if part.has(x)
    }
    f = f.xreplace(sinusoids).xreplace({sp.cos(theta): cosine, sp.sin(theta): sine})
    return None if f.has(x, theta) else f


def rational_circular_moment(f: sp.Expr, x: sp.Symbol, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> sp.Expr | None:
    """Integrate a polynomial in sines and cosines over a power of α + β cos θ, or of α + β sin θ."""
    below = [power.base for power in f.atoms(sp.Pow) if power.exp.is_negative]
    angles = {part.args[0] for base in below for part in base.atoms(sp.sin, sp.cos) if part.has(x)}
    if len(angles) != 1 or not (form := linear_form(angle := angles.pop(), x)) or lo.is_infinite or hi.is_infinite:
        return None
    if not reduced(form[0] * (hi - lo) / (2 * sp.pi)).is_Integer:
        return None
    cosine, sine = sp.Dummy(real=True), sp.Dummy(real=True)
    f = in_one_angle(f, x, angle, cosine, sine)
    if f is None or not f.is_rational_function(cosine, sine):
        return None
    top, bottom = f.as_numer_denom()
    if not bottom.has(cosine):  # a quarter turn exchanges the two
        cosine, sine = sine, cosine
    powers = _as_power_of_linear(bottom, cosine)
    if bottom.has(sine) or powers is None:
        return None
    scale, alpha, beta, order = powers
    if probe.value(alpha**2 - beta**2) <= 0:
        return None

    d = sp.Dummy()
    terms = sp.Poly(top, sine).terms()
    even = sp.Add(*(c * (1 - cosine**2) ** (power // 2) for (power,), c in terms if power % 2 == 0))
    in_d = sp.Poly(even.xreplace({cosine: (d - alpha) / beta}), d)
    radius = probe.decide_sign(alpha) * positive_power(alpha**2 - beta**2, sp.S.Half, probe)
    means = [factored(c) * _mean_of_power(power - order, alpha, radius) for (power,), c in in_d.terms()]
    return (hi - lo) * sp.Add(*means) / scale


def _as_power_of_linear(product: sp.Expr, t: sp.Symbol) -> tuple[sp.Expr, sp.Expr, sp.Expr, int] | None:
    """Return (c, α, β, k) if the product is c (α + β t)^k. Its factors may be different multiples of α + β t."""
    scale, rest = product.as_independent(t, as_Add=False)
    forms = []
    for factor in sp.Mul.make_args(rest):
        base, exponent = factor.as_base_exp()
        if not (form := linear_form(base, t)):
            return None
        forms += [form] * int(exponent)
    beta, alpha = forms[0]
    if any(reduced(slope * alpha - start * beta) != 0 for slope, start in forms):
        return None
    return scale * sp.Mul(*(reduced(slope / beta) for slope, _ in forms)), factored(alpha), factored(beta), len(forms)


def _mean_of_power(power: int, alpha: sp.Expr, radius: sp.Expr) -> sp.Expr:
    """Return the mean of (α + β cos θ)^power over a turn. The `radius` is √(α² − β²), with the sign of α."""
    degree = power if power >= 0 else -power - 1
    return radius**power * sp.legendre(degree, alpha / radius)
