"""Gaussian averages of error functions, such as the probit model's E Φ(a Z + b) = Φ(b/√(1 + a²)).

Let P be a product of error functions of linear arguments, p a polynomial and q a polynomial of degree at most two.
Write p e^q = (R e^q)′ + κ e^q, with a polynomial R and a constant κ. Then by parts

    ∫ p e^q P = [R e^q P] − ∫ R e^q P′ + κ ∫ e^q P.

The derivative of an error function is a Gaussian, so the second term is of the same kind with one factor fewer. The
third is one of the few averages that `_plain_average` knows. The others need Owen's T function, and stay integrals.

>>> x = sp.Symbol("x", real=True)
>>> error_function_moment(x * sp.exp(-(x**2)) * sp.erfc(x), x, -sp.oo, sp.oo, Probe())
-sqrt(2)/2
"""

from collections import defaultdict

import sympy as sp

from symlr.symbolic.algebra.tidy import multiply_out, reduced
from symlr.symbolic.closed.moments import Term, coefficients_of, gaussian_moment, positive_power, terms_of
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.probe import Probe

_MAX_FACTORS = 6  # error functions in one product; the work grows with the number of their subsets


def error_function_moment(f: sp.Expr, x: sp.Symbol, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> sp.Expr | None:
    """Return the integral of a sum of terms p e^q P, or None if f is not of that kind or has no closed form."""
    f = f.replace(sp.erfc, lambda argument: 1 - sp.erf(argument))
    names = {part: sp.Dummy() for part in sp.ordered(f.atoms(sp.erf)) if part.has(x)}
    named = f.xreplace(names)
    if not named.is_polynomial(*names.values()) or not all(linear_form(part.args[0], x) for part in names):
        return None

    # Terms are gathered before they are integrated, since a κ that has no closed form may cancel between them.
    polynomials: dict[tuple[sp.Expr, sp.Expr], sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for product in sp.Add.make_args(multiply_out(named)):
        rest, factors = product.as_independent(*names.values(), as_Add=False)
        terms = terms_of(rest, x)
        if terms is None or factors.has(sp.Add):  # it was too large to multiply out
            return None
        for term in terms:
            if not term.is_polynomial or term.bases:
                return None
            constant, exponent = multiply_out(term.exponent).as_independent(x, as_Add=True)
            polynomials[exponent, factors] += term.coefficient * sp.exp(constant) * x**term.power

    total = sp.S.Zero
    for (exponent, factors), polynomial in polynomials.items():
        arguments = [part.args[0] for part, name in names.items() for _ in range(sp.degree(factors, name))]
        if len(arguments) > _MAX_FACTORS:
            return None
        total += _by_parts(polynomial, exponent, arguments, x, lo, hi, probe)
    return None if total.has(sp.nan) else total


def _by_parts(
    p: sp.Expr, q: sp.Expr, arguments: list[sp.Expr], x: sp.Symbol, lo: sp.Expr, hi: sp.Expr, probe: Probe
) -> sp.Expr:
    """Integrate p e^q times the error function of each of the `arguments`. The result is nan if that fails."""
    if p == 0:
        return sp.S.Zero
    quadratic = coefficients_of(q, x, 2)
    if quadratic is None:
        return sp.nan
    if not arguments:
        terms = [Term(c, sp.Integer(power), 0, q, {}) for (power,), c in sp.Poly(p, x).terms()]
        moments = [gaussian_moment(term, x, lo, hi, probe) for term in terms]
        return sp.nan if None in moments else sp.Add(*moments)

    _, b, a = quadratic
    if a != 0 and probe.value(a) > 0:
        return sp.nan
    r, kappa = _primitive(p, a, b, x)
    total = sp.S.Zero if kappa == 0 else kappa * _plain_average(quadratic, arguments, x, lo, hi, probe)
    if total.has(sp.nan):
        return sp.nan
    # At an infinite end these terms vanish, or cancel between the terms of an integral that converges.
    at_an_end = r * sp.exp(q) * sp.Mul(*map(sp.erf, arguments))
    total += sum(sign * at_an_end.xreplace({x: end}) for end, sign in ((hi, 1), (lo, -1)) if not end.is_infinite)
    for argument in dict.fromkeys(arguments):
        others = list(arguments)
        others.remove(argument)
        factor = 2 / sp.sqrt(sp.pi) * arguments.count(argument) * argument.diff(x)
        total -= factor * _by_parts(r, q - argument**2, others, x, lo, hi, probe)
    return total


def _primitive(p: sp.Expr, a: sp.Expr, b: sp.Expr, x: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    """Return R and κ with p = R′ + (2 a x + b) R + κ, found from the highest power down."""
    left = defaultdict(lambda: sp.S.Zero, {power: c for (power,), c in sp.Poly(p, x).terms()})
    if a == 0 and b == 0:
        return sp.Add(*(c * x ** (power + 1) / (power + 1) for power, c in left.items())), sp.S.Zero
    lead, degree = (b, 0) if a == 0 else (2 * a, 1)  # of q′
    r = sp.S.Zero
    for power in reversed(range(max(left) + 1 - degree)):
        c = reduced(left[power + degree] / lead)
        r += c * x**power
        left[power + 1] -= 2 * a * c
        left[power] -= b * c
        left[power - 1] -= power * c
    return r, reduced(left[0])


def _plain_average(
    quadratic: list[sp.Expr], arguments: list[sp.Expr], x: sp.Symbol, lo: sp.Expr, hi: sp.Expr, probe: Probe
) -> sp.Expr:
    """Return ∫ e^q P for a Gaussian e^q, or nan. The cases are those of `_standard_average`."""
    c, b, a = quadratic
    centre, root = reduced(-b / (2 * a)), positive_power(-a, sp.S.Half, probe)
    forms = [(reduced(e.diff(x) / root), reduced(e.xreplace({x: centre}))) for e in arguments]
    ends = [end if end.is_infinite else reduced(root * (end - centre)) for end in (lo, hi)]
    mass = sp.exp(reduced(c - a * centre**2)) * sp.sqrt(sp.pi) / root
    return mass * _standard_average(forms, *ends)


def _standard_average(forms: list[tuple[sp.Expr, sp.Expr]], lo: sp.Expr, hi: sp.Expr) -> sp.Expr:
    """Return ∫ exp(−t²)/√π · Π erf(α t + δ) dt, given the pairs (α, δ); or nan."""
    count, slopes = len(forms), [slope for slope, _ in forms]
    is_line = (lo, hi) == (-sp.oo, sp.oo)
    if is_line and count == 1:
        slope, shift = forms[0]
        return sp.erf(shift / sp.sqrt(reduced(1 + slope**2)))
    if any(shift != 0 for _, shift in forms):
        return sp.nan
    if all(slope in (1, -1) for slope in slopes):  # a power of the Gaussian's own distribution function
        return sp.Mul(*slopes) * (sp.erf(hi) ** (count + 1) - sp.erf(lo) ** (count + 1)) / (2 * count + 2)
    if count % 2 and lo == -hi:
        return sp.S.Zero
    if count > 2 or not {lo, hi} <= {-sp.oo, sp.S.Zero, sp.oo}:
        return sp.nan
    # What is left are the probabilities of orthants, over t > 0 and t < 0.
    above, below = int(hi == sp.oo), int(lo == -sp.oo)
    if count == 1:
        return (above - below) * sp.atan(slopes[0]) / sp.pi
    correlation = slopes[0] * slopes[1] / sp.sqrt(reduced(1 + slopes[0] ** 2) * reduced(1 + slopes[1] ** 2))
    return (above + below) * sp.asin(correlation) / sp.pi
