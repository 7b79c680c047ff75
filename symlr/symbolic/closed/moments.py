"""The moments that integrals are reduced to: Gaussian, Student, Gamma and Beta, whole or truncated."""

from dataclasses import dataclass
from math import comb

import sympy as sp

from symlr.symbolic.algebra.terms import like_terms
from symlr.symbolic.algebra.tidy import factored, multiply_out, reduced
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.probe import Probe

_MAX_TERMS = 200
_MAX_STEPS = 40  # of a reduction formula


@dataclass
class Term:
    """``coefficient * x**power * log(x)**logs * exp(exponent)``, times each of `bases` to its exponent."""

    coefficient: sp.Expr
    power: sp.Expr
    logs: int
    exponent: sp.Expr
    bases: dict[sp.Expr, sp.Expr]

    def expression(self, x: sp.Symbol) -> sp.Expr:
        """Return the term as a product."""
        rest = sp.Mul(*(base**exponent for base, exponent in self.bases.items()))
        return self.coefficient * x**self.power * sp.log(x) ** self.logs * sp.exp(self.exponent) * rest

    @property
    def is_polynomial(self) -> bool:
        """Whether the power of x is a whole number and there is no logarithm."""
        return bool(self.power.is_Integer and self.power >= 0 and not self.logs)


def terms_of(f: sp.Expr, x: sp.Symbol) -> list[Term] | None:
    """Multiply f out into terms; None if it holds a function of x that no moment covers."""
    constant, f = f.as_independent(x, as_Add=False)
    products = sp.Add.make_args(multiply_out(_with_powers_joined(f, x)))
    if len(products) > _MAX_TERMS:
        return None
    terms = []
    for rest, coefficient in like_terms(filter(None, products), x).items():
        term = Term(constant * coefficient, sp.S.Zero, 0, sp.S.Zero, {})
        for base, exponent in (factor.as_base_exp() for factor in sp.Mul.make_args(rest) if factor != 1):
            if exponent.has(x) and not base.has(x):
                for part in sp.Add.make_args(multiply_out(exponent * sp.log(base))):
                    scale, shape = part.as_independent(x, as_Add=False)
                    term.power += scale if shape == sp.log(x) else 0
                    term.exponent += 0 if shape == sp.log(x) else part
            elif base == x and not exponent.has(x):
                term.power += exponent
            elif base == sp.log(x) and exponent.is_Integer and exponent > 0:
                term.logs += int(exponent)
            elif (base.is_Add or base.is_Mul) and not exponent.has(x):
                term.bases[base] = term.bases.get(base, 0) + exponent
            else:
                return None
        terms.append(term)
    return terms


def _with_powers_joined(product: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Write (x − 1)⁴ (1 − x)^(−k) as (1 − x)^(4 − k). Multiplied out, its terms diverge one by one at k = 1."""
    powers = [factor.as_base_exp() for factor in sp.Mul.make_args(product) if factor.has(x)]
    symbolic = [(base, exponent) for base, exponent in powers if base.is_Add and exponent.free_symbols]
    whole = [(base, exponent) for base, exponent in powers if base.is_Add and exponent.is_Integer and exponent > 0]
    for base, exponent in symbolic:
        for other, count in whole:
            if linear_form(base, x) and linear_form(other, x) and not (ratio := reduced(other / base)).has(x):
                factors = [f for f in sp.Mul.make_args(product) if f not in (base**exponent, other**count)]
                return _with_powers_joined(sp.Mul(*factors, ratio**count, base ** (exponent + count)), x)
    return product


def positive_power(base: sp.Expr, exponent: sp.Expr, probe: Probe) -> sp.Expr:
    """Raise a positive constant to a power factor by factor, so that the root of a square comes out."""
    if exponent.is_Integer:
        return base**exponent
    result = sp.S.One
    for part, multiplicity in (factor.as_base_exp() for factor in sp.Mul.make_args(factored(base))):
        if part.is_Symbol or part.is_number:
            part = sp.Abs(part)
        elif multiplicity.is_Integer:
            part *= probe.decide_sign(part)
        result *= part ** (multiplicity * exponent)
    return result


def coefficients_of(e: sp.Expr, x: sp.Symbol, degree: int) -> list[sp.Expr] | None:
    """Return the coefficients of 1, x, ..., x**degree if e is such a polynomial."""
    found = [sp.S.Zero] * (degree + 1)
    for term in sp.Add.make_args(multiply_out(e)):
        coefficient, power = term.as_coeff_exponent(x)
        if coefficient.has(x) or not (power.is_Integer and 0 <= power <= degree):
            return None
        found[power] += coefficient
    return [reduced(coefficient) for coefficient in found]


def _shifted_sum(power: int, centre: sp.Expr, moments: list[sp.Expr]) -> sp.Expr:
    return sp.Add(*(comb(power, j) * centre ** (power - j) * moments[j] for j in range(power + 1)))


def gaussian_moment(term: Term, x: sp.Symbol, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> sp.Expr | None:
    """Integrate a power of x times the exponential of a polynomial of degree at most two."""
    found = coefficients_of(term.exponent, x, 2) if term.is_polynomial and not term.bases else None
    if found is None:
        return None
    (c, b, a), m = found, int(term.power)

    def across(primitive: sp.Expr, shift: sp.Expr = sp.S.Zero) -> sp.Expr:
        return sum(s * primitive.xreplace({x: end - shift}) for end, s in ((hi, 1), (lo, -1)) if not end.is_infinite)

    if a == 0 and b == 0:
        return (
            None if lo.is_infinite or hi.is_infinite else term.coefficient * sp.exp(c) * across(x ** (m + 1)) / (m + 1)
        )
    if a == 0:
        primitive = sum((-1) ** j * sp.ff(m, j) * x ** (m - j) / b ** (j + 1) for j in range(m + 1))
        return term.coefficient * across(primitive * sp.exp(b * x + c))
    if probe.value(a) >= 0:
        return None
    centre, root = reduced(-b / (2 * a)), positive_power(-a, sp.S.Half, probe)
    erfs = [sp.erf(end if end.is_infinite else sp.factor_terms(root * (end - centre))) for end in (lo, hi)]
    moments = [sp.sqrt(sp.pi) / (2 * root) * (erfs[1] - erfs[0])]
    for j in range(1, m + 1):  # by parts
        lower = (j - 1) * moments[j - 2] if j > 1 else 0
        moments.append((across(x ** (j - 1) * sp.exp(a * x**2), centre) - lower) / (2 * a))
    return term.coefficient * sp.exp(reduced(c - a * centre**2)) * _shifted_sum(m, centre, moments)


def quadratic_moment(term: Term, x: sp.Symbol, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> sp.Expr | None:
    """Integrate a power of x times a power of a quadratic that has no real zero."""
    if not term.is_polynomial or term.exponent.has(x) or not term.bases:
        return None
    coefficient, r, shapes = term.coefficient * sp.exp(term.exponent), sp.S.Zero, set()
    for base, exponent in term.bases.items():
        c, b, a = coefficients_of(base, x, 2) or (0, 0, 0)
        if a == 0:
            return None
        least = reduced(c - b**2 / (4 * a))
        if least == 0 or probe.value(a / least) <= 0:
            return None
        shapes.add((reduced(-b / (2 * a)), factored(a / least)))
        coefficient, r = coefficient * least**exponent, r + exponent
    if len(shapes) > 1:
        return None
    (centre, curvature), m = shapes.pop(), int(term.power)
    root = positive_power(curvature, sp.S.Half, probe)
    ends = [end if end.is_infinite else root * (end - centre) for end in (lo, hi)]
    moments = [(_student(j, r, ends[1]) - _student(j, r, ends[0])) / root ** (j + 1) for j in range(m + 1)]
    return coefficient * _shifted_sum(m, centre, moments)


def _student(m: int, r: sp.Expr, v: sp.Expr) -> sp.Expr:
    """Return a primitive of ``v**m * (1 + v**2)**r``, or its limit at an infinite v."""
    r = multiply_out(r)
    if r == 0:
        if v.is_infinite:  # an infinite term cancels against another, or else the integral diverges
            return sp.S.Zero
        return sp.log(v) if m == -1 else v ** (m + 1) / (m + 1)
    if m < 0:
        return _student(m, r + 1, v) - _student(m + 2, r, v)
    if m > 1:
        return _student(m - 2, r + 1, v) - _student(m - 2, r, v)
    if m == 1:
        if r == -1:
            return sp.log(1 + v**2) / 2
        return sp.S.Zero if v.is_infinite else (1 + v**2) ** (r + 1) / (2 * r + 2)
    if v.is_infinite:
        return sp.sign(v) * sp.sqrt(sp.pi) * sp.gamma(-r - sp.S.Half) / (2 * sp.gamma(-r))
    if not ((2 * r).is_Integer and -_MAX_STEPS < r < 0):
        return v * sp.hyper([sp.S.Half, -r], [sp.Rational(3, 2)], -(v**2))
    if r >= -1:
        return sp.atan(v) if r == -1 else sp.asinh(v)
    return ((2 * r + 3) * _student(0, r + 1, v) - v * (1 + v**2) ** (r + 1)) / (2 * r + 2)


def _binomial(e: sp.Expr, x: sp.Symbol) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
    """Return (a, b, p) if e is ``a + b*x**p``."""
    a, rest = multiply_out(e).as_independent(x, as_Add=True)
    parts = [sp.powsimp(term, combine="exp").as_coeff_exponent(x) for term in sp.Add.make_args(rest)]
    if len({p for _, p in parts}) != 1 or any(b.has(x) for b, _ in parts):
        return None
    return reduced(a), reduced(sp.Add(*(b for b, _ in parts))), parts[0][1]


def power_moment(term: Term, x: sp.Symbol, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> sp.Expr | None:
    """Integrate a power of x > 0 times either ``exp(-c*x**p)`` or ``(1 + b*x**p)**r``, and powers of log(x)."""
    coefficient, power, r, shapes = term.coefficient, term.power, sp.S.Zero, set()
    for base, exponent in term.bases.items():
        if (form := _binomial(base, x)) is None:
            return None
        a, b, p = form
        if a == 0:
            coefficient, power = coefficient * b**exponent, power + p * exponent
            continue
        if len(term.bases) > 1 and p.is_negative:  # so that 1 + 1/x and 1 + x are seen to have one shape
            a, b, p, power = b, a, -p, power + p * exponent
        if not exponent.is_Integer and probe.value(a) < 0:
            return None
        coefficient, r = coefficient * a**exponent, r + exponent
        shapes.add((factored(b / a), p))
    constant, exponent = term.exponent.as_independent(x, as_Add=True)
    if len(shapes) + (exponent != 0) > 1:
        return None
    s = sp.Dummy() if term.logs else multiply_out(power + 1)  # a logarithm is a derivative in the power
    if exponent != 0:
        form = _binomial(exponent, x)
        result = form and _gamma_moment(s, -form[1], form[2], lo, hi, probe)
    elif shapes:
        result = _beta_moment(s, multiply_out(r), *shapes.pop(), lo, hi, probe)
    elif s == 0:
        result = sp.log(hi / lo)
    else:
        result = sum(sign * end**s / s for end, sign in ((hi, 1), (lo, -1)) if end not in (0, sp.oo))
    if result is not None and term.logs == 1:
        result = _linear_in_shape(sp.S(result), s, power + 1)
    if result is None or (term.logs and _is_incomplete(sp.S(result), s)):
        return None
    return coefficient * sp.exp(constant) * (sp.diff(result, s, term.logs).subs(s, power + 1) if term.logs else result)


def _is_incomplete(moment: sp.Expr, s: sp.Expr) -> bool:
    """Whether a moment holds an incomplete gamma or beta function of s. Its derivative in s has no closed form."""
    return any(part.has(s) for part in moment.atoms(sp.uppergamma, sp.lowergamma, sp.hyper))


def _linear_in_shape(moment: sp.Expr, s: sp.Expr, value: sp.Expr) -> sp.Expr:
    """Replace each Γ(a, t) by its tangent in a, if a is a whole number n where s has this `value`.

    That keeps the first derivative, J_n = ∫ uⁿ⁻¹ log(u) e⁻ᵘ du over u > t, which a censored law's score asks for. By
    parts, J_1 = e⁻ᵗ log(t) + E_1(t), and J_(n+1) = tⁿ e⁻ᵗ log(t) + n J_n + Γ(n, t).
    """

    def tangent(shape: sp.Expr, t: sp.Expr) -> sp.Expr:
        whole = reduced(shape.xreplace({s: value}))
        if not (whole.is_Integer and 0 < whole < _MAX_STEPS):
            return sp.uppergamma(shape, t)
        at_end = sp.exp(-t) * sp.expand_log(sp.log(t))
        slope = at_end + sp.expint(1, t)
        for n in range(1, whole):
            slope = t**n * at_end + n * slope + sp.uppergamma(n, t)
        return sp.uppergamma(whole, t) + (shape - whole) * slope

    return moment.replace(sp.uppergamma, tangent)


def _gamma_moment(s: sp.Expr, c: sp.Expr, p: sp.Expr, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> sp.Expr | None:
    if probe.value(c) <= 0:
        return None
    shape, rising = multiply_out(s / p), probe.decide_sign(p) > 0

    def beyond(end: sp.Expr) -> sp.Expr:
        if end in (0, sp.oo):
            return sp.gamma(shape) if (end == 0) == rising else sp.S.Zero
        return sp.uppergamma(shape, c * end**p)

    return positive_power(c, -shape, probe) * (beyond(lo) - beyond(hi)) / p


def _beta_moment(
    s: sp.Expr, r: sp.Expr, b: sp.Expr, p: sp.Expr, lo: sp.Expr, hi: sp.Expr, probe: Probe
) -> sp.Expr | None:
    shape, sign = multiply_out(s / p), 1 if probe.decide_sign(b) > 0 else -1
    if probe.decide_sign(p) < 0:  # (1 + b*x**p)**r is b**r * x**(p*r) * (1 + x**-p/b)**r
        result = _beta_moment(s + p * r, r, 1 / b, -p, lo, hi, probe) if sign > 0 else None
        return None if result is None else b**r * result
    ends = [end if end in (0, sp.oo) else reduced(sign * b * end**p) for end in (lo, hi)]

    def up_to(v: sp.Expr) -> sp.Expr:
        """Integrate ``t**(shape - 1) * (1 + sign*t)**r`` from 0 to v."""
        if v == 0:
            return sp.S.Zero
        if v == (sp.oo if sign > 0 else 1):
            other = -r - shape if sign > 0 else r + 1
            return sp.gamma(shape) * sp.gamma(other) / sp.gamma(multiply_out(shape + other))
        if shape.is_Integer and 0 < shape < _MAX_STEPS:
            t = 1 + sign * v
            parts = (sp.log(t) if r + j == -1 else (t ** (r + j + 1) - 1) / (r + j + 1) for j in range(shape))
            return sign**shape * sum(comb(shape - 1, j) * (-1) ** (shape - 1 - j) * e for j, e in enumerate(parts))
        if (2 * shape).is_Integer and sign > 0 and (shape > 0 or (r.is_Integer and -12 < r < 0)):
            return 2 * _student(int(2 * shape - 1), r, sp.sqrt(v))
        return v**shape / shape * sp.hyper([-r, shape], [shape + 1], -sign * v)

    return positive_power(sign * b, -shape, probe) * (up_to(ends[1]) - up_to(ends[0])) / p


def geometric_form(term: Term, x: sp.Symbol) -> tuple[sp.Expr, sp.Expr] | None:
    """Return (a, b) if the term is a whole power of x times ``exp(a*x + b)``, with a not zero."""
    form = linear_form(term.exponent, x) if term.is_polynomial and not term.bases else None
    return form if form and form[0] != 0 else None
