"""Sums, integrals and constants that have a closed form get a short one."""

import mpmath
import pytest
import sympy as sp

import symlr
from symlr.symbolic.algebra.relations import with_fewer_unknowns
from symlr.symbolic.algebra.tidy import size, tidy
from symlr.symbolic.closed.integrals import definite
from symlr.symbolic.closed.series import hypergeometric_sum
from symlr.symbolic.closed.summation import closed_sum
from symlr.symbolic.probe import Probe

n, x = sp.Symbol("n", integer=True), sp.Symbol("x", real=True)
a, b = sp.symbols("a b", positive=True)
POINT = {a: sp.Rational(7, 5), b: sp.Rational(2, 7)}


@pytest.mark.parametrize(
    ("term", "first", "last"),
    [
        ((n - a) ** 2 * a**n / sp.factorial(n), 1, sp.oo),
        (n**3 * a**n / (sp.factorial(n) * (n + 1)), 0, sp.oo),
        (n**2 * sp.gamma(n + a) / sp.factorial(n) * b**n * (a + b) ** (-n - a), 2, sp.oo),
        (n**2 * sp.binomial(40, n) * b**n * (1 - b) ** (40 - n), 1, 40),
        ((n + 1) * (b**n + a**n / sp.factorial(n)), 3, sp.oo),
        ((n - a) ** 2 * b**n / n, 2, sp.oo),
        (n**3 * a**n / sp.factorial(n) ** 2, 0, sp.oo),
        (n * a**n / sp.factorial(2 * n), 0, sp.oo),
    ],
)
def test_a_series_equals_the_sum_of_its_terms(term, first, last):
    closed = hypergeometric_sum(term, n, sp.S(first), sp.S(last), Probe(POINT))
    value = sp.lambdify(n, term.subs(POINT), "mpmath")
    added = mpmath.fsum(value(mpmath.mpf(k)) for k in range(first, min(last, 60) + 1))
    assert float(closed.subs(POINT)) == pytest.approx(float(added), rel=1e-12)


def test_a_series_that_is_cut_short_is_not_taken_for_the_whole():
    assert hypergeometric_sum(a**n / sp.factorial(n), n, sp.S.Zero, sp.Integer(30), Probe(POINT)) is None


@pytest.mark.parametrize(
    ("f", "lo", "hi"),
    [
        (sp.sin(x - b) ** 2 * sp.cos(x) * sp.exp(a * sp.cos(x - b)), -sp.pi, sp.pi),
        (sp.sin(2 * x) * sp.exp(a * sp.cos(x) - b * sp.sin(x)), 0, 2 * sp.pi),
        (sp.cos(x) ** 3 * sp.exp(-a * sp.cos(x)), 0, sp.pi),
        ((x - b) ** 2 * x ** sp.Rational(-7, 2) * sp.exp(-a * (x - b) ** 2 / x), 0, sp.oo),
        ((x**2 + x**-3) * x**b * sp.exp(-a * x - 1 / x), 0, sp.oo),
        ((-x) ** a * sp.log(-x) * sp.exp(-((-x) ** a)), -sp.oo, 0),
    ],
)
def test_a_moment_equals_its_quadrature(f, lo, hi):
    ends = sp.S(lo), sp.S(hi)
    closed = definite(f, x, ends, ends, Probe(POINT))
    quadrature = mpmath.quad(sp.lambdify(x, f.subs(POINT), "mpmath"), [float(end) for end in ends])
    assert float(closed.subs(POINT)) == pytest.approx(float(quadrature), rel=1e-9)


@pytest.mark.parametrize(
    ("constant", "short"),
    [
        (sp.erf(a) + sp.erfc(a), 1),
        (b / (sp.atan(2) + sp.atan(3)), 4 * b / (3 * sp.pi)),
        (4 * sp.atan(sp.Rational(1, 5)) - sp.atan(sp.Rational(1, 239)), sp.pi / 4),
        (sp.atan(sp.sqrt(2)) + sp.atan(1 / sp.sqrt(2)), sp.pi / 2),
        (sp.atan(a) + sp.atan(1 / a), sp.pi / 2),
        (sp.log(12) - sp.log(sp.sqrt(3)) - 2 * sp.log(2), sp.log(3) / 2),
    ],
)
def test_related_constants_are_combined(constant, short):
    assert tidy(constant) == short


@pytest.mark.parametrize("unrelated", [sp.atan(x) + sp.atan(1 / x), sp.atan(2) + sp.atan(3 + sp.Rational(1, 10**80))])
def test_what_only_looks_related_is_left(unrelated):
    assert with_fewer_unknowns(unrelated) == unrelated


@pytest.mark.parametrize(
    ("likelihood", "information"),
    [
        ("von_mises(mu + w, kappa)", "kappa*besseli(1, kappa)/besseli(0, kappa)"),
        ("inverse_gaussian(m*exp(w), k)", "k/m"),
        ("weibull(k*exp(w), s)", "(1 - EulerGamma)**2 + pi**2/6"),
        (
            "student(nu + w)",
            "(polygamma(1, nu/2) - polygamma(1, (nu + 1)/2))/4 - (nu + 5)/(2*nu*(nu + 1)*(nu + 3))",
        ),
    ],
)
def test_a_classical_information_comes_out_as_short_as_it_is_known(likelihood, information):
    found, known = symlr.derive(likelihood=likelihood).information, sp.sympify(information)
    assert sp.expand(sp.numer(sp.together(found - known))) == 0
    assert size(found) <= size(known) + 2


@pytest.mark.parametrize(
    ("f", "lo", "hi"),
    [
        ((x**2 + 1) * sp.exp(-((x - b) ** 2)) * sp.erfc(a * x + 1), -sp.oo, sp.oo),
        (x**2 * sp.exp(-a * x**2) * sp.erf(x) * sp.erfc(b * x), -sp.oo, sp.oo),
        (x**2 * sp.exp(-a * x**2) * sp.erf(b * x), -sp.oo, 0),
        (sp.exp(-(x**2)) * sp.erf(a * x) * sp.erf(b * x), 0, sp.oo),
        (x * sp.exp(-(x**2)) * sp.erf(a * x + b), 1, 2),
        (sp.exp(-(x**2)) * sp.erfc(x) ** 3, b, sp.oo),
        (x * sp.exp(-a * x) * sp.erfc(b - x), -sp.oo, sp.oo),
        (x**2 * sp.erf(a * x), -1, 2),
        (sp.cos(2 * x) * sp.sin(x) / (b * sp.sin(x - 1) - a) ** 3, 0, 4 * sp.pi),
        (x * sp.cos(3 * x - b) ** 2 * sp.exp(-a * x), 1, sp.oo),
        (x**2 * sp.exp(-(x**2)) / (1 + sp.exp(-a * x)), -sp.oo, sp.oo),
        (x**2 * sp.log(x) * sp.exp(-a * x), b, sp.oo),
        (sp.log(sp.erfc(x)) ** 2 * sp.exp(-(x**2)), -sp.oo, sp.oo),
    ],
)
def test_an_integral_by_parts_or_by_substitution_equals_its_quadrature(f, lo, hi):
    ends = sp.S(lo), sp.S(hi)
    closed = definite(f, x, ends, ends, Probe(POINT))
    points = mpmath.linspace(*(float(sp.Max(-25, sp.Min(25, end.subs(POINT)))) for end in ends), 9)
    quadrature = mpmath.quad(sp.lambdify(x, f.subs(POINT), "mpmath"), points)
    assert float(closed.subs(POINT)) == pytest.approx(float(quadrature), rel=1e-9)


def test_an_average_that_needs_owens_function_is_left():
    ends = sp.S.One, sp.oo
    assert definite(sp.exp(-(x**2)) * sp.erf(2 * x), x, ends, ends, Probe()) is None


@pytest.mark.parametrize(
    ("term", "first", "last"),
    [
        ((n + sp.sign(2 * n - 5)) * b ** sp.Abs(2 * n - 5), -sp.oo, sp.oo),
        (n**2 * a**-n / sp.factorial(-n), -sp.oo, -2),
        (n * sp.binomial(40, n) * b**n, 2, 37),
    ],
)
def test_a_sum_that_is_cut_or_turned_round_equals_the_sum_of_its_terms(term, first, last):
    closed = closed_sum(term, n, sp.S(first), sp.S(last), Probe(POINT))
    value = sp.lambdify(n, term.subs(POINT), "mpmath")
    added = mpmath.fsum(value(mpmath.mpf(k)) for k in range(max(first, -60), min(last, 60) + 1))
    assert float(closed.subs(POINT)) == pytest.approx(float(added), rel=1e-12)
