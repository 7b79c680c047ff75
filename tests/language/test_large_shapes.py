"""Named laws take shapes far past the limits on a typed formula, and give their textbook informations."""

import pickle

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import symlr


@pytest.mark.parametrize("n", [2000, 10**6])
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"likelihood": "negative_binomial(exp(w), n)"}, lambda n: n / (n + 1)),
        ({"formula": "z + w", "noise": "student(n)"}, lambda n: (n + 1) / (n + 3)),
        ({"formula": "z*exp(w)", "noise": "student(n)", "noise_support": "0,oo"}, lambda n: 2 * n / (n + 3)),
        ({"formula": "sign(z + w)", "noise": "student(n)"}, lambda n: 4 * stats.t.pdf(0, n) ** 2),
        ({"formula": "z + w", "noise": "chi2(n)"}, lambda n: 1 / (2 * (n - 4))),
        ({"likelihood": "gamma(n, exp(w))"}, lambda n: n),
        ({"likelihood": "gamma(n*exp(w), 3)"}, lambda n: n**2 * special.polygamma(1, n)),
        ({"likelihood": "beta(n + w, n)"}, lambda n: special.polygamma(1, n) - special.polygamma(1, 2 * n)),
        ({"likelihood": "beta_binomial(1, n*exp(w), n)"}, lambda n: 1 / 4),
    ],
)
@pytest.mark.filterwarnings("ignore:The score has a pole")
def test_a_large_shape_derives(arguments, expected, n):
    fisher = symlr.derive(symlr.Channel(**arguments).subs(n=n))
    assert fisher.information_value == pytest.approx(expected(n), rel=1e-9)
    assert fisher.closed_form["information"] and len(str(fisher.information)) < 200


def test_rational_results_are_plain_numbers():
    y = sp.Symbol("y")
    assert symlr.derive(likelihood="negative_binomial(exp(w), 2000)").information == sp.Rational(2000, 2001)
    fisher = symlr.derive(likelihood="binomial(5000, sigmoid(w))")
    assert (fisher.score, fisher.information) == (y - 2500, 1250)


def test_a_result_that_holds_a_large_shape_is_evaluated_exported_and_printed():
    fisher, y = symlr.derive(likelihood="gamma(3000*exp(w), 1)"), np.array([2950.0, 3100.0])
    score, exported = 3000 * (np.log(y) - special.digamma(3000)), {}
    exec(fisher.export("python"), exported)
    for values in (fisher.compile()(y), exported["score"](y), sp.lambdify(sp.Symbol("y"), fisher.score)(y)):
        np.testing.assert_allclose(values, score, rtol=1e-9)
    np.testing.assert_allclose(fisher.log_likelihood(y), stats.gamma.logpdf(y, 3000), rtol=1e-9)
    assert str(fisher.information) == "9000000*polygamma(1, 3000)" and "(3000)" in fisher.latex()
    assert float(pickle.loads(pickle.dumps(fisher.information))) == pytest.approx(fisher.information_value)


@pytest.mark.parametrize(
    ("prior", "moment"),
    [
        ("gamma(3000, 1)", 3000 * 3001),
        ("beta(3000, 3000)", 3001 / 12002),
        ("student(3000)/2 + gamma(400, 1/400)/2", (3000 / 2998 + 401 / 400) / 2),
    ],
)
def test_a_prior_may_have_a_large_shape(prior, moment):
    assert symlr.SpikedModel("z + w", prior=prior).thresholds().spectral == pytest.approx(1 / moment)


@pytest.mark.parametrize(
    "likelihood", ["normal(w, gamma(10**8))", "student(gamma(10**8*exp(w)))", "student(1e40, w)", "gamma(9**9**9, w)"]
)
def test_typed_bombs_and_shapes_past_a_float_are_refused(likelihood):
    with pytest.raises(symlr.InputError, match=r"too large|at most"):
        symlr.derive(likelihood=likelihood)


def test_a_large_shape_in_a_mixture_does_not_overflow_in_a_teacher():
    def error(count):
        return symlr.SingleIndexModel(likelihood=f"{count}/2 + point(0)/2").predict(n_over_d=[3]).amp[0]

    # The variance of the first count exceeds that of the second by mean²/2000.
    assert error("negative_binomial(sigmoid(w), 2000)") == pytest.approx(error("poisson(sigmoid(w))"), rel=1e-4)
