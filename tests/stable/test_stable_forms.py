"""Formulas that fail in floats as they stand keep their digits once rewritten, on arrays and in exported code."""

import mpmath
import numpy as np
import pytest
import sympy as sp

from symlr.compiled.export.lowering import as_exported
from symlr.compiled.export.regimes import regime_at
from symlr.compiled.formula import ArrayFormula
from symlr.compiled.stable.function import Stable
from symlr.language.symbols import y
from symlr.precise.scope import Scope
from symlr.stable.rewriting import stable_form

HALF = sp.S.Half
SIGMOID = 1 / (1 + sp.exp(-y))


def phi(u):
    return (1 + sp.erf(u / sp.sqrt(2))) / 2


# Each fails as it stands at its first point.
EVERYWHERE = {
    "hazard": (sp.exp(-(y**2) / 2) / (1 - phi(y)), [40, -20, 0.2]),
    "normal bin": ((phi(y + 1) - phi(y)) * sp.exp(y**2 / 2), [40, -30, 0.2]),
    "square of a level": (1 - sp.erf(y) ** 2, [20, -20, 0.2]),
    "tanh": (1 - sp.tanh(y), [300, -300, 1e-9]),
    "atan": (sp.pi / 2 - sp.atan(y), [1e17, -1e17, 0.2]),
    "sigmoid": (1 - SIGMOID, [300, -800, 0.2]),
    "its slope": (SIGMOID - SIGMOID**2, [300, -300, 0.2]),
    "close exponentials": (sp.exp(3 * y) - sp.exp(y), [1e-13, -1e-13, 200]),
    "hyperbolic": (sp.sinh(y) / sp.cosh(y + 1), [900, -900, 1e-13]),
    "bessel": (sp.besseli(1, y) / sp.besseli(0, y), [900, -900, 1e-9]),
    "gamma ratio": (sp.gamma(y + HALF) / sp.gamma(y), [1e12, 0.2]),
    "lone gamma": (sp.factorial(y) * sp.exp(-4 * y), [180, 3]),
    "difference of roots": (sp.sqrt(y**2 + 1) - y, [1e12, -1e12, 0]),
    "softplus": (sp.log(1 + sp.exp(y)) - y, [300, -900, 0.2]),
    "log-sum-exp": (sp.log(1 + sp.exp(y) + sp.exp(2 * y)), [900, -300, 0.2]),
    "log cosh": (sp.log(sp.cosh(y)), [900, 1e-9, -2]),
    "log Phi": (sp.log(phi(y)), [-40, 20, 0.2]),
}
# No exported language has the functions that these need.
ON_ARRAYS = {
    "incomplete gamma": (2 - sp.lowergamma(3, y, evaluate=False), [300, 0.2]),
    "student": (1 - 4 * y * sp.hyper([HALF, 2], [3 * HALF], -(y**2)) / sp.pi, [1e9, -1e9, 0.2]),
}


def truth(formula, points):
    with mpmath.workdps(420):
        function = sp.lambdify([y], formula, "mpmath")
        return [float(function(mpmath.mpf(point))) for point in points]


@pytest.mark.parametrize("name", EVERYWHERE | ON_ARRAYS)
def test_one_form_holds_in_both_tails_without_mpmath(name):
    formula, points = (EVERYWHERE | ON_ARRAYS)[name]
    expected, points = truth(formula, points), np.array(points, float)
    assert ArrayFormula([formula], [y]).first(points)[0] != pytest.approx(expected[0], rel=1e-6, abs=0)
    np.testing.assert_allclose(Stable(formula, [y], Scope()).in_floats(points), expected, rtol=1e-12)
    np.testing.assert_allclose(ArrayFormula([stable_form(formula)], [y]).first(points), expected, rtol=1e-12)


@pytest.mark.parametrize("name", EVERYWHERE)
def test_the_form_of_a_regime_holds_at_its_point(name):
    formula, points = EVERYWHERE[name]
    for point, expected in zip(points, truth(formula, points), strict=True):
        form, bounds = regime_at(formula, [y], [point], Scope())
        assert as_exported(form, [], Scope())(np.array(point)) == pytest.approx(expected, rel=1e-12, abs=0)
        assert all(ArrayFormula([bound], [y]).first(np.array([point], float))[0] >= 0 for bound in bounds)


def test_a_tiny_argument_does_not_cancel_without_a_trace():
    # log(1 + t) - t is -t²/2. Taking t for the logarithm would give an exact and wrong zero.
    form = regime_at(sp.log(1 + sp.exp(y)) - sp.exp(y), [y], [-50], Scope()).form
    assert form != 0


def test_a_function_whose_level_cancels_nothing_is_left_alone():
    assert stable_form(y - 2 * sp.tanh(y)) == y - 2 * sp.tanh(y)
