"""Exponents, formulas and learning curves of single-index models."""

import json
import math
import pickle
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from latex_support import overfull_boxes
from matplotlib.figure import Figure
from scipy import integrate, stats

import symlr

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "single_index.json").read_text())
model = cache(symlr.SingleIndexModel)


@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: case["id"])
def test_the_reference_values(case):
    table = model(case["teacher"], prior=case["prior"]).predict([row["n_over_d"] for row in case["rows"]])
    assert {name: table.thresholds[name] for name in case["thresholds"]} == pytest.approx(case["thresholds"], abs=1e-6)
    for found, row in zip(table, case["rows"], strict=True):
        assert {name: found[name] for name in row} == pytest.approx(row, abs=1e-6)


@pytest.mark.parametrize(
    ("teacher", "information", "generative", "power"),
    [
        ("abs(w)", 2, 2, 1),
        ("w**3 - 3*w", 3, 1, 1),
        ("w**4 - 6*w**2", 4, 2, 1),
        ("w**2*exp(-w**2)", 4, 4, 2),
        ("poisson(w**2)", 2, 2, 1),
        ("floor(w)", 1, 1, 1),
        ("(1 + 2*(abs(w) > 1))*z", None, 2, 1),
    ],
)
def test_the_exponents_and_the_same_by_quadrature(teacher, information, generative, power):
    found = model(teacher)
    assert (found.information_exponent, found.generative_exponent) == (information, generative)
    assert found.sample_complexity == sp.Symbol("d") ** power
    assert found._predictor.teacher.exponent == generative


def test_zeta_is_a_posterior_mean_of_a_hermite_polynomial():
    found, label = model("abs(w) + z/4", prior="normal(0, 2)"), 1.3

    def moment(f):
        return integrate.quad(lambda w: f(w / 2) * stats.norm.pdf(w, 0, 2) * stats.norm.pdf(label, w, 1 / 4), 0, 9)[0]

    for order, polynomial in (2, lambda x: x**2 - 1), (4, lambda x: x**4 - 6 * x**2 + 3):
        assert float(found.zeta(order).subs("y", label)) == pytest.approx(moment(polynomial) / moment(np.ones_like))
    assert found.zeta(1) == 0
    assert float(found.preprocessing.subs("y", label)) == pytest.approx(1 - moment(np.ones_like) / moment(np.square))
    assert float(found.spectral_formula) == pytest.approx(found.thresholds().spectral, rel=1e-8)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_formulas_compile_and_fit_the_page(tmp_path):
    teachers = "sign(w)", "abs(w) + z/4", "poisson(w**2)", "w**3 - 3*w", "bernoulli(sigmoid(a*w))"
    pieces = [model(teacher).latex() for teacher in teachers]
    assert not overfull_boxes([*pieces, model("abs(w)").predict([1, 2]).latex()], tmp_path)


def test_formulas_keep_the_parameters_of_the_teacher_and_of_the_prior():
    found, (rho, s) = model("abs(w + s*z)", prior="gauss_bernoulli(rho)", assume="s > 0"), sp.symbols("rho s")
    assert sp.simplify(found.spectral_formula - (1 + s**2 / rho) ** 2 / 2) == 0
    assert found.information_exponent == 2
    assert r"\alpha_{\mathrm{spectral}} &= \frac{(\rho + s^{2})^{2}}{2 \rho^{2}}" in found.latex()
    assert found.subs(s=1, rho="1/2").thresholds().spectral == pytest.approx(4.5)
    assert model("w**2 + a*w").conditions == [{"when": "a = 0", "then": "the generative exponent is 2"}]
    with pytest.raises(symlr.InputError, match=r"rho has no value|holds s"):
        found.predict(1)


def test_a_probit_is_a_noisy_sign():
    probit, noisy = model("bernoulli(Phi(2*w))"), model("sign(w + z/2)")
    assert sp.simplify(probit.zeta(1) - noisy.zeta(1)) == 0
    assert probit.predict(2).rows[0] == pytest.approx(noisy.predict(2).rows[0], abs=1e-6)


def test_the_test_error_against_its_closed_forms():
    table = model("sign(w)").predict([0, 0.5, 30])
    assert table.test_error == pytest.approx(np.arccos(np.sqrt(1 - table.mmse)) / np.pi, abs=1e-9)
    table = model("2*w + laplace(0, 1/2)", prior="rademacher").predict([0, 1])
    assert table.test_error == pytest.approx(4 * table.mmse + 1 / 2, rel=1e-8)
    table = model("poisson(exp(w))").predict(2)  # E y² = e² + √e, and E M² = exp(1 + q)
    assert table.test_error == pytest.approx(math.e**2 + math.e**0.5 - np.exp(2 - table.mmse), rel=1e-7)


def test_ridge_regression_is_bayes_optimal_for_a_linear_teacher():
    ratios, noise = np.array([0.3, 1, 4]), 1 / 4
    b = noise + ratios - 1  # V² + b V - noise = 0
    assert model("w + z/2").predict(ratios).mmse == pytest.approx((np.sqrt(b**2 + 4 * noise) - b) / 2, rel=1e-6)


@pytest.mark.parametrize(("teacher", "prior", "ratio"), [("relu(w)", "normal", 2), ("w", "gauss_bernoulli(0.3)", 0.3)])
def test_exact_recovery_needs_an_exact_label_for_each_continuous_unknown(teacher, prior, ratio):
    table = model(teacher, prior=prior).predict([0.99 * ratio, 1.01 * ratio])
    assert [jump.information for jump in table.transitions] == pytest.approx([ratio], rel=1e-9)
    assert table.mmse[0] > table.mmse[1] == 0


def test_above_exponent_two_no_ratio_is_enough():
    with pytest.warns(symlr.SymlrWarning, match=r"no finite n/d.*d\*\*2"):
        table = model("w**2*exp(-w**2)").predict([0.5, 100])
    assert (list(table.amp), list(table.mmse), list(table.phase)) == ([1, 1], [1, 0], ["impossible", "hard"])
    assert table.thresholds.algorithmic == math.inf


def test_in_a_hard_phase_gamp_has_a_test_error_of_its_own():
    table = model("sign(w)", prior="rademacher").predict([1, 1.4, 2])
    assert list(table.phase) == ["easy", "hard", "easy"]
    assert table.amp_test_error == pytest.approx(np.arccos(np.sqrt(1 - table.amp)) / np.pi, abs=1e-9)
    assert table.amp_test_error[1] > 0.1 > table.test_error[1] == 0
    for rows, is_drawn in (table, True), (table[[0, 2]], False):
        assert ("test error of GAMP" in rows.plot(Figure().subplots()).get_legend_handles_labels()[1]) == is_drawn


def test_a_pickled_model_draws_its_curves():
    table = pickle.loads(pickle.dumps(model("abs(w)"))).predict("0.2:2:20")
    ax = table.plot(Figure().subplots())
    assert [y for y in ax.lines[0].get_ydata() if not np.isnan(y)] == pytest.approx(table.amp)
    assert {"spectral", "algorithmic"} <= {text.get_text() for text in ax.child_axes[0].get_xticklabels()}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "Give the teacher"),
        ({"teacher": "z"}, "does not depend on w"),
        ({"teacher": "w", "prior": "communities(3)"}, "one vector"),
        ({"teacher": "w", "prior": "{1: 1}"}, "nothing to learn"),
        ({"teacher": "bernoulli(1/2 + w)"}, "not a law at every w|between 0 and 1"),
    ],
)
def test_a_model_that_makes_no_sense_is_refused(arguments, cause):
    with pytest.raises(symlr.SymlrError, match=cause):
        symlr.SingleIndexModel(**arguments).predict(1)


@pytest.mark.filterwarnings("ignore::symlr.SymlrWarning")
@pytest.mark.parametrize("seed", range(8))
def test_no_ensemble_beats_the_bayes_error(seed):
    rng = np.random.default_rng(seed)
    classifiers = [("logistic", "sign(w)"), ("hinge", "sign(w + z/2)"), ("square", "bernoulli(sigmoid(3*w))")]
    loss, teacher = [*classifiers, ("square", "tanh(w) + z/3")][seed % 4]
    ensemble = symlr.Ensemble(loss, teacher=teacher, activation=rng.choice(["z", "erf(z)", "tanh(z)"]))
    ratios, rho = np.exp(rng.uniform(-1, 2.5, 2)), float(np.exp(rng.uniform(-1, 1)).round(2))
    table = ensemble.predict(np.exp(rng.uniform(-4, 1, 2)), n_over_d=ratios, p_over_n=[0.7, "inf"], rho=rho)
    assert all(min(row["test_error"].values()) > row["bayes_error"] > 0 for row in table)


def test_the_best_linear_kernel_meets_the_bayes_error_and_the_plot_shows_it():
    ensemble = symlr.Ensemble("square", teacher="w + z/2", activation="z")
    table = ensemble.predict("best", n_over_d=[0.5, 2], p_over_n="inf", rho=2, learners=1)
    assert table.test_error_1 == pytest.approx(table.bayes_error, rel=1e-6)
    (floor,) = (line for line in table.plot(ax=Figure().subplots()).lines if line.get_label() == "Bayes error")
    assert floor.get_ydata() == pytest.approx(table.bayes_error)


def test_a_one_sided_noise_has_a_test_error():
    table = symlr.SingleIndexModel("w + abs(z)").predict(1)
    assert table.test_error == pytest.approx(table.mmse + 1 - 2 / np.pi, rel=1e-7)  # E[y | w] is w plus a constant
