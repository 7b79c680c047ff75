"""The stable array function knows where floats fail it, and then takes a slower route."""

import pickle

import mpmath
import numpy as np
import pytest
import sympy as sp

from symlr.compiled.stable.function import Logarithm, LogDerivative, Stable
from symlr.language.symbols import w, y
from symlr.precise.scope import Scope
from symlr.stable.arrays import array_function
from symlr.stable.nodes import Erfcx
from symlr.symbolic.algebra.implicit import Preimage, Sum

PHI = (1 + sp.erf(w / sp.sqrt(2))) / 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sum_that_no_rule_mends_goes_to_the_next_route(dtype):
    function, points = Stable((y - sp.sin(y)) / y**3, [y], Scope()), np.array([1e-9, 2, np.nan], dtype)
    assert np.isnan(function.in_floats(points)).tolist() == [True, False, True]
    values = pickle.loads(pickle.dumps(function))(points)
    assert values.dtype == dtype
    np.testing.assert_allclose(values, [1 / 6, (2 - np.sin(2)) / 8, np.nan], rtol=10 * np.finfo(dtype).eps)


def test_cancellation_inside_a_series_is_seen():
    n, points = sp.Dummy(integer=True), np.array([0.1, 0.3])
    series = Sum((y + n) * sp.exp(-((y + n) ** 2) / 2), (n, -sp.oo, sp.oo))
    # Poisson's summation formula. Its next term is smaller by exp(-6π²).
    truth = 4 * np.pi * np.sqrt(2 * np.pi) * np.exp(-2 * np.pi**2) * np.sin(2 * np.pi * points)
    function = Stable(series, [y], Scope())
    assert np.isnan(function.in_floats(points)).all()
    np.testing.assert_allclose(function(points), truth, rtol=1e-13)


def test_exponents_that_cancel_only_in_floats_are_seen():
    # A bin of Gumbel's law. At w = 30 the exponents are -1e13, and those above and below the line must cancel.
    slope = LogDerivative(sp.exp(-sp.exp(w - 1)) - sp.exp(-sp.exp(w)), w, [w], Scope())
    first, second = np.exp(-np.exp(-1)), np.exp(-1)
    assert slope(np.array([0.0]))[0] == pytest.approx((second - first / np.e) / (first - second))
    assert slope(np.array([30.0]))[0] == pytest.approx(-np.exp(29), rel=1e-13)


def test_a_floor_lets_a_function_pass_through_zero():
    points = np.array([np.sqrt(2) + 1e-7])
    assert np.isnan(Stable(y**2 - 2, [y], Scope()).in_floats(points)[0])
    assert Stable(y**2 - 2, [y], Scope(), floor=1.0).in_floats(points)[0] == pytest.approx(2e-7 * np.sqrt(2))
    assert np.isnan(Stable(1 / (y**2 - 2), [y], Scope(), floor=1.0).in_floats(points)[0])


def test_a_wrong_route_is_dropped_on_first_use(monkeypatch):
    function = Stable(PHI, [w], Scope())
    monkeypatch.setattr("symlr.compiled.formula.array_function", wrong_erfcx)
    assert function(np.array([-3.0]))[0] == pytest.approx(float(mpmath.ncdf(-3)), rel=1e-15)
    assert not function.is_fast


def wrong_erfcx(name):
    return np.ones_like if name == Erfcx.__name__ else array_function(name)


def test_a_logarithm_and_its_derivative_hold_where_the_formula_underflows():
    points = np.array([-500.0, 0.5])
    logs = [float(mpmath.log(mpmath.ncdf(point))) for point in points]
    slopes = [float(mpmath.npdf(point) / mpmath.ncdf(point)) for point in points]
    np.testing.assert_allclose(Logarithm(PHI, [w], Scope()).in_floats(points), logs, rtol=1e-14)
    np.testing.assert_allclose(LogDerivative(PHI, w, [w], Scope()).in_floats(points), slopes, rtol=1e-10)
    assert Logarithm(1 - w, [w], Scope())(np.array([2.0]))[0] == -np.inf


def test_an_implicit_root_is_found_on_arrays():
    root, points = Preimage.of(w**3 + w, w, y, -sp.oo, sp.oo), np.array([-1e5, 0.3, 40])
    np.testing.assert_allclose(Stable(root, [y], Scope()).in_floats(points**3 + points), points, rtol=1e-13)
