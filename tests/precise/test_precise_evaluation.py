"""The evaluator against mpmath's own functions, at a precision so high that no care is needed."""

import mpmath
import pytest
import sympy as sp

from symlr.errors import UndecidedError
from symlr.precise.context import mp, precision
from symlr.precise.evaluate import PreciseFunction
from symlr.precise.nodes import BOUND, RootNode, RootSumNode
from symlr.precise.quadrature import Peak
from symlr.precise.scope import Scope

y, n, a = sp.symbols("y n a")


def value(expression, point, scope=None):
    with precision():
        return PreciseFunction([expression], [y], scope)(mp.mpf(point))[0]


def is_close(found, expected, digits=20):
    return abs(found / mp.mpf(expected) - 1) < 10.0**-digits


@pytest.mark.parametrize(
    ("expression", "point"),
    [
        (1 / (sp.exp(y) - 1) - 1 / y, 1e-40),
        ((sp.sin(y) - y) / y**3, 1e-60),
        (sp.log(1 + sp.exp(y)), -900),
        (sp.erf(y + 1) - sp.erf(y), 45),
        (sp.erf(y) ** 2 + 2 * sp.erf(y) + 1, -33),
        (1 - sp.tanh(y) ** 2, 700),
        (y * sp.tanh(y) - y, 700),
        ((1 + 1 / y) ** y, 1e300),
        (sp.sin(y), 1e30),
        (sp.LambertW(-sp.exp(-1 - y**2)) + 1, 1e-20),
    ],
)
def test_digits_are_kept_where_terms_cancel(expression, point):
    with mpmath.workdps(1100):
        expected = sp.lambdify(y, expression, "mpmath")(mpmath.mpf(point))
    assert is_close(value(expression, point), expected)


def test_what_cancels_exactly_is_zero():
    assert value(sp.cosh(y) ** 2 - sp.sinh(y) ** 2 - 1, 0.7) == 0


@pytest.mark.parametrize("expression", [sp.log(y - 1), sp.sqrt(y - 1), 1 / y, sp.Piecewise((1, y > 0))])
def test_what_is_undefined_is_nan(expression):
    assert mp.isnan(value(expression, 0))


def test_an_unknown_function_is_refused():
    with pytest.raises(UndecidedError, match="cannot evaluate unknown"):
        value(sp.Function("unknown")(y), 1)


def test_a_sum_with_a_heavy_tail():
    folded_cauchy = sp.Sum(1 / (sp.pi * (1 + (y + n) ** 2)), (n, -sp.oo, sp.oo))
    assert is_close(value(folded_cauchy, 0.25), mp.tanh(2 * mp.pi))


def test_an_integral_finds_a_peak_that_the_scope_names():
    integral = sp.Integral(sp.exp(-(((n - a) * 1000) ** 2)), (n, -sp.oo, y))
    scope = Scope({a: sp.Integer(300)}, peaks=[Peak(mp.mpf(300), mp.mpf(0.001))])
    assert is_close(value(integral, 400, scope), mp.sqrt(mp.pi) / 1000)


@pytest.mark.parametrize("point", [1e-200, 0.5, 1e200])
def test_an_implicit_root_on_any_scale(point):
    root = RootNode(sp.Lambda(BOUND, BOUND * sp.exp(BOUND)), y, sp.S.Zero, sp.oo)
    assert is_close(value(root, point), mp.lambertw(point))


def test_a_sum_over_the_roots_of_a_map_that_turns_without_end():
    h, term = BOUND + 2 * sp.sin(BOUND), sp.exp(-(BOUND**2) / 8)
    total = RootSumNode(sp.Lambda(BOUND, h), sp.Lambda(BOUND, term), y, -sp.oo)
    roots = [mp.findroot(lambda u: u + 2 * mp.sin(u) - 3, start) for start in (1.16, 3.28, 4.95)]
    assert is_close(value(total, 3), mp.fsum(mp.exp(-(u**2) / 8) for u in roots))
