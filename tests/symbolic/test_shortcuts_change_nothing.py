"""Each quick route of a derivation gives what sympy's or scipy's general one does."""

import numpy as np
import pytest
import sympy as sp
from scipy import integrate

from symlr.precise.context import mp, precision
from symlr.precise.doubles import Doubles
from symlr.precise.evaluate import PreciseFunction
from symlr.precise.roots import solve_monotone
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.tidy import factored

x, y, a = sp.symbols("x y a", real=True)


@pytest.mark.parametrize(
    "e",
    [
        x**3 * sp.exp(-a * x**2) / (1 + x**2),
        sp.sqrt(1 + sp.tanh(a * x)) * sp.log(sp.erfc(x)),
        (1 + x**2) ** x + sp.gamma(x + a) * sp.atan(1 / x),
        sp.Abs(x - a) * sp.besseli(0, x),
    ],
    ids=str,
)
def test_a_derivative_is_sympys(e):
    point = {x: sp.Rational(7, 5), a: sp.Rational(1, 3)}
    assert abs(sp.N(differentiate(e, x).subs(point) / e.diff(x).subs(point), 30) - 1) < 1e-25


@pytest.mark.parametrize("product", [(x + a) * (y**2 + a + 1), (1 - x * y + a) * (y + 2), -(x * y + a + 3) * x])
def test_a_polynomial_that_is_linear_in_one_symbol_is_still_factored(product):
    found = factored(sp.expand(product))
    assert sp.expand(found - product) == 0
    assert len([factor for factor in sp.Mul.make_args(found) if factor.free_symbols]) == 2


def test_integrals_that_share_a_weight_keep_their_own_values():
    weight = sp.exp(-(x**2) / 2 + 4 * sp.tanh(x) - 4 * y)
    mass, moment = (sp.Integral(f * weight, (x, -sp.oo, y)) for f in (1, (x - y) ** 2))
    outputs = np.array([-1.0, 0.5, 3.0])

    def by_scipy(power, end):
        return integrate.quad(lambda u: (u - end) ** power * np.exp(-(u**2) / 2 + 4 * np.tanh(u) - 4 * end), -20, end)[
            0
        ]

    expected = [by_scipy(2, end) + 3 * by_scipy(0, end) for end in outputs]
    assert Doubles({y: outputs})(moment + 3 * mass).plain == pytest.approx(expected, rel=1e-8)


def test_a_root_that_does_not_exist_is_given_up_in_a_few_steps():
    points = []

    def square(u):
        points.append(u)
        return (u - 1) ** 2, 2 * (u - 1)

    with precision():
        assert solve_monotone(square, mp.mpf(-1), mp.one, mp.mpf(9), rising=True)[0] == 1
    assert len(points) < 12


@pytest.mark.parametrize("order", [0, 1, 2])
def test_a_bessel_function_of_whole_order_is_mpmaths(order):
    with precision():
        f = PreciseFunction([sp.besseli(order, x)], [x])
        for point in map(mp.mpf, (1e-30, -0.7, 12, 99, 101)):
            assert abs(f(point)[0] / mp.besseli(order, point) - 1) < 1e-22
