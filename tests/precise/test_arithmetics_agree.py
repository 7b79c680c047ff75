"""The evaluator gives the same numbers on MPFR's arithmetic as on mpmath's, and both are sympy's."""

import pytest
import sympy as sp

from symlr.precise import evaluate
from symlr.precise.context import mp, precision
from symlr.precise.evaluate import PreciseFunction
from symlr.symbolic.algebra.implicit import Preimage

x = sp.Symbol("x", real=True)
FORMULAS = [
    (sp.exp(x) - 1 - x) / x**2,
    sp.log(1 + x**2) * sp.atan(x) / sp.sqrt(1 + x**4) ** 3,
    (1 - sp.tanh(x) ** 2) * sp.cosh(x),
    (1 + sp.erf(x)) * sp.exp(x**2),
    sp.gamma(sp.Abs(x) + sp.Rational(1, 3)) / sp.factorial(sp.Abs(x)),
    (1 + 1 / sp.Abs(x)) ** sp.Abs(x),
    sp.Piecewise((sp.sin(x) - x, x < 1), (sp.besseli(1, x) * sp.exp(-x), True)),
]


@pytest.fixture(params=["quickest", "mpmath"], autouse=True)
def arithmetic(request, monkeypatch):
    if request.param == "mpmath":
        monkeypatch.setattr(evaluate, "QUICK", None)
    with precision():
        yield


@pytest.mark.parametrize("formula", FORMULAS, ids=str)
def test_values_keep_their_digits_through_cancellation_and_tails(formula):
    f = PreciseFunction([formula], [x])
    for point in (2.0**-70, -0.375, 2.5, -21.0, 45.0):
        exact = formula.subs(x, sp.Float(point, 300)).evalf(300)
        assert abs(f(mp.mpf(point))[0] / mp.mpf(exact._mpf_) - 1) < 1e-22


def test_exponents_have_no_bound():
    f = PreciseFunction([sp.exp(-(x**2)) / sp.erfc(x), sp.exp(-x)], [x])
    ratio, tiny = f(mp.mpf(10) ** 20)
    assert abs(ratio / (mp.sqrt(mp.pi) * 10**20) - 1) < 1e-22
    assert abs(mp.log(tiny) / 10**20 + 1) < 1e-22


def test_an_undefined_value_leaves_the_others_alone():
    root, pole, square = PreciseFunction([sp.sqrt(x), 1 / (x + 2), x**2], [x])(mp.mpf(-2))
    assert mp.isnan(root) and mp.isnan(pole) and square == 4


@pytest.mark.parametrize("digits", [24, 200])
@pytest.mark.parametrize("branch", [0, -1])
def test_lambert_function_is_mpmaths(branch, digits):
    f = PreciseFunction([sp.LambertW(x, branch)], [x])
    with mp.workdps(digits):
        points = [(mp.mpf(10) ** -k - 1) / mp.e for k in (0.01, 0.29, 0.31, 3, 20)] + [-mp.ldexp(1, -(10**12))]
        if branch == 0:
            points += [mp.mpf(value) for value in ("1e-300", "0.5", "2.99", "3.01", "1e50", "1e10000000000")]
        for point in points:
            found = f(point)[0]
            with mp.workdps(3 * digits):
                assert abs(found / mp.lambertw(point, branch) - 1) < mp.mpf(10) ** -digits
        assert mp.isnan(f(mp.mpf(-1))[0])


def test_a_root_is_found_from_any_earlier_one():
    u = sp.Symbol("u", real=True)
    f = PreciseFunction([Preimage.of(u**2 * sp.exp(u), u, x, sp.S.Zero, sp.oo)], [x])
    for target in map(mp.mpf, ("1", "1.01", "1e-60", "1e200", "3", "1e-9")):
        assert abs(f(target)[0] / (2 * mp.lambertw(mp.sqrt(target) / 2)) - 1) < 1e-22
