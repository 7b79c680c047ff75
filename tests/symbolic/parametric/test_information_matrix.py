"""Information matrices, against independent values, textbook formulas and scipy's densities."""

import json
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import symlr
from symlr.symbolic.parametric import matrix

CASES = {case["id"]: case for case in json.loads((Path(__file__).parents[2] / "reference/matrices.json").read_text())}
s, w = sp.symbols("s w")


def arguments(name):
    case = CASES[name]
    return {key: case[key] for key in ("channel", "likelihood", "assume") if key in case} | {"wrt": list(case["at"])}


@cache
def general(name):
    return symlr.information_matrix(**arguments(name))


def assert_matches(found, name):
    np.testing.assert_allclose(np.array(found, float), CASES[name]["matrix"], rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["closed"] and "singular" not in name])
def test_closed_forms_give_the_reference_values(name):
    found = general(name)
    point = {sp.Symbol(key): sp.Rational(value) for key, value in CASES[name]["at"].items()}
    assert found.closed_form and found.parameters == list(CASES[name]["at"])
    assert_matches(found.matrix.subs(point).evalf(20), name)
    assert_matches(found.compile()(**{str(key): float(value) for key, value in point.items()}), name)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case["closed"]])
def test_values_where_there_is_no_closed_form(name):
    found = symlr.information_matrix(**arguments(name), at=CASES[name]["at"])
    assert_matches(found.matrix_value, name)
    np.testing.assert_allclose(found.inverse_value @ found.matrix_value, np.eye(len(found.parameters)), atol=1e-9)


def test_an_entry_that_is_a_sum_holds_at_other_values():
    assert_matches(general("negative-binomial").compile()(3, 2.5), "negative-binomial")


def test_the_scores_are_the_slopes_of_scipys_density():
    y, theta, step = np.array([0.2, 1.0, 7.0]), np.array([2.5, 1.5]), 1e-6

    def log_density(theta):
        return stats.weibull_min.logpdf(y, theta[0], scale=theta[1])

    slopes = [(log_density(theta + shift) - log_density(theta - shift)) / (2 * step) for shift in step * np.eye(2)]
    np.testing.assert_allclose(general("weibull").compile("scores")(y, *theta), np.transpose(slopes), rtol=1e-7)


def test_what_follows_from_the_matrix():
    found, point = general("student"), {sp.Symbol("nu"): 5, sp.Symbol("mu"): -1, s: 2}
    numbers = np.array(found.matrix.subs(point).evalf(), float)
    inverse = np.linalg.inv(numbers)
    np.testing.assert_allclose(np.array(found.inverse.subs(point).evalf(), float), inverse, rtol=1e-11, atol=1e-13)
    np.testing.assert_allclose(found.compile("inverse")(nu=5, mu=-1, s=2), inverse, rtol=1e-9, atol=1e-13)
    assert float(found.jeffreys.subs(point)) == pytest.approx(np.sqrt(np.linalg.det(numbers)), rel=1e-11)
    for i, name in enumerate(found.parameters):
        assert float(found.efficient(name).subs(point)) == pytest.approx(1 / inverse[i, i], rel=1e-11)


def test_a_value_is_where_the_derivative_is_taken():
    partly = general("gamma").subs(theta=2)
    assert partly.parameters == ["a", "theta"] and list(partly.free) == ["a"] and partly.matrix_value is None
    assert pickle.loads(pickle.dumps(partly)).subs(a=1).matrix == sp.Matrix([[sp.pi**2, 3], [3, sp.Rational(3, 2)]]) / 6


def test_the_signal_is_a_parameter_like_any_other():
    found = symlr.information_matrix("z + exp(w)", noise="laplace(0, s)")
    assert found.parameters == ["s", "w"] and found.matrix == sp.diag(1, sp.exp(2 * w)) / s**2
    assert found.subs(w=0, s=1).matrix == sp.eye(2)


def test_parameters_of_very_different_scales():
    found = symlr.information_matrix(likelihood="gamma(a, s)", at={"a": 1, "s": 1e-9})
    np.testing.assert_allclose(found.matrix_value, [[np.pi**2 / 6, 1e9], [1e9, 1e18]], rtol=1e-12)
    assert not found.unidentified


def test_a_singular_matrix_names_what_is_not_identified():
    with pytest.warns(symlr.SymlrWarning, match=r"a step of \(a, b\) along \(-a/b, 1\)"):
        found = symlr.information_matrix(likelihood="normal(a*b, s)")
    assert found.inverse is None and found.jeffreys == 0
    assert (found.efficient("a"), found.efficient("s")) == (0, 2 / s**2)


def test_a_matrix_may_be_singular_at_one_point_alone():
    name = "skew-normal-singular"
    with pytest.warns(symlr.SymlrWarning, match=r"a step of \(mu, a\)"):
        found = symlr.information_matrix(**arguments(name), at=CASES[name]["at"])
    assert found.closed_form and found.inverse_value is None
    assert_matches(found.matrix_value, name)


def test_arrays_are_nan_where_the_parameters_make_no_law():
    function = pickle.loads(pickle.dumps(general("zero-inflated").compile("jeffreys")))
    assert np.isnan(function(p=[0.5, 1.5, 0.5], m=[1, 1, -1])).tolist() == [False, True, True]


def test_arrays_are_nan_where_the_quantity_does_not_exist():
    inverse = symlr.information_matrix(likelihood="normal(m**3, 1)").compile("inverse")
    np.testing.assert_allclose(inverse([0, 1]).ravel(), [np.nan, 1 / 9])
    counts = symlr.information_matrix(likelihood="binomial(n, p)", wrt="p").compile()
    np.testing.assert_allclose(counts(n=[2.5, 3], p=0.5).ravel(), [np.nan, 12])
    shifted = symlr.information_matrix("m + z", noise="gamma(a, 1)", wrt="m").compile()  # 1/(a - 2), if a > 2
    np.testing.assert_allclose(shifted(a=[1.5, 4], m=0).ravel(), [np.nan, 0.5])


@pytest.mark.parametrize(
    ("typed", "error", "words"),
    [
        ({"likelihood": "pareto(a, b)"}, symlr.IrregularChannelError, "b is not a regular parameter"),
        ({"likelihood": "binomial(n, p)"}, symlr.InputError, "n is a whole number"),
        ({"likelihood": "normal(0, 1)"}, symlr.InputError, "no parameter"),
        ({"likelihood": "normal(a, 1)", "wrt": "b"}, symlr.InputError, "no parameter 'b'"),
        ({"likelihood": "normal(a, 1)", "wrt": "a, a"}, symlr.InputError, "none twice"),
        ({"likelihood": "normal(0, s)", "at": {"s": -1}}, symlr.InputError, "s = -1 is not allowed"),
    ],
)
def test_refusals_name_the_cause(typed, error, words):
    with pytest.raises(error, match=words):
        symlr.information_matrix(**typed)


def test_a_wrong_score_fails_the_checks(monkeypatch):
    right = matrix.Moments._along_axis
    monkeypatch.setattr(matrix.Moments, "_along_axis", lambda self, axis: [2 * f for f in right(self, axis)])
    with pytest.raises(symlr.UndecidedError, match="failed their checks"):
        symlr.information_matrix(likelihood="normal(a, b)")
