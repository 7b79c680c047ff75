"""Predictions for independent learners, against reference values, other routes, and what must always hold."""

import json
import math
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, optimize, special

import symlr
from symlr import Ensemble

ROOT = Path(__file__).parents[2]
CASES = json.loads((ROOT / "tests" / "reference" / "ensembles.json").read_text())
ORDER_PARAMETERS = ("v", "m", "q0", "q1")


@cache
def made(loss, activation="erf(z)", teacher="sign(w)", noise=None):
    return Ensemble(loss, activation=activation, teacher=teacher, noise=noise)


def solved(ensemble, penalty=0.1, **setting):
    return ensemble.predict(penalty, **{"n_over_d": 2, "p_over_n": 0.7, **setting}).rows[0]


def order_parameters(row):
    return [row[name] for name in ORDER_PARAMETERS]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_reference_values(case):
    ensemble = made(case["loss"], case["activation"], case["teacher"])
    row = solved(ensemble, **{name: case[name] for name in ("penalty", "n_over_d", "p_over_n", "rho")})
    for name in case.keys() & {*ORDER_PARAMETERS, "train_loss", "test_error", "majority_error", "disagreement"}:
        found = {key: row[name][key] for key in case[name]} if isinstance(case[name], dict) else row[name]
        assert found == pytest.approx(case[name], rel=1e-8, abs=0 if case[name] else 1e-14), name


def test_adaptive_quadrature_leaves_the_solution_fixed():
    baseline = runpy.run_path(str(ROOT / "examples" / "benchmarks" / "ensemble_baseline.py"))
    state = np.array(order_parameters(solved(made("logistic"), 1e-4, p_over_n=0.13)))
    assert baseline["update"](state, 0.13) == pytest.approx(state, rel=1e-7)


@pytest.mark.parametrize(
    ("teacher", "noise", "mean_label", "noise_variance"),
    [
        ("tanh(w)", None, math.tanh, 0),
        ("relu(w) + z/2", None, lambda w: max(w, 0), 1 / 4),
        ("w + z", "laplace", lambda w: w, 2),
        ("w**3 + z", "uniform(-1, 1)", lambda w: w**3, 1 / 3),
    ],
)
def test_square_loss_sees_only_two_moments_of_the_teacher(teacher, noise, mean_label, noise_variance):
    def mean(f):
        return integrate.quad(lambda w: f(w) * math.exp(-w * w / 2), -12, 12, points=[0])[0] / math.sqrt(2 * math.pi)

    slope = mean(lambda w: w * mean_label(w))
    spread = math.sqrt(mean(lambda w: mean_label(w) ** 2) + noise_variance - slope**2)
    found = solved(made("square", teacher=teacher, noise=noise))
    linear = solved(made("square", teacher=f"{slope:.14f}*w + {spread:.14f}*z"))
    assert order_parameters(found) == pytest.approx(order_parameters(linear), rel=1e-8)
    assert found["test_error"] == pytest.approx(linear["test_error"], rel=1e-8)


@pytest.mark.parametrize(
    ("loss", "slope"),
    [
        ("max(0, 1 - y*h)**2", lambda h: -2 * max(0, 1 - h)),
        ("exp(-y*h)", lambda h: -math.exp(-h)),
        ("-log(erfc(-y*h/sqrt(2))/2)", lambda h: -math.sqrt(2 / math.pi) / special.erfcx(-h / math.sqrt(2))),
    ],
)
def test_typed_losses_with_flipped_labels_solve_the_kernel_equations(loss, slope):
    flips, penalty, linear, rest = 0.1, 0.3, 2 / math.pi, 1 - 2 / math.pi
    row = solved(made(loss, "sign(z)", "bernoulli(1/10 + 4/5*heaviside(w))"), penalty, p_over_n="inf")
    v, m, q, _ = order_parameters(row)
    unknown = 1 - m * m / q

    def terms(omega):
        force = -slope(optimize.brentq(lambda h: h + v * slope(h) - omega, -40, 40, xtol=1e-14))
        weight = 2 * math.exp(-omega * omega / (2 * q)) / math.sqrt(2 * math.pi * q)
        chance = flips + (1 - 2 * flips) * special.ndtr(m * omega / (q * math.sqrt(unknown)))
        edge = (1 - 2 * flips) * math.exp(-((m * omega / q) ** 2) / (2 * unknown)) / math.sqrt(2 * math.pi * unknown)
        # The first is a, integrated by parts.
        return weight * force * np.array([(m * edge - omega * chance) / q, edge, chance * force])

    a, b, e = integrate.quad_vec(terms, -10 * q**0.5, 10 * q**0.5, points=[1], epsrel=1e-10)[0]
    gain = linear / (penalty + 2 * a * linear)
    assert [v, m, q] == pytest.approx([rest / penalty + gain, 2 * b * gain, m * m + 2 * e * gain**2], rel=1e-8)
    assert row["test_error"]["1"] == pytest.approx(flips + (1 - 2 * flips) * math.acos(m / q**0.5) / math.pi)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("logistic", "erf", "sign(w + z/2)"), ("softplus(-y*h)", "erf(z)", "bernoulli((1 + erf(sqrt(2)*w))/2)")),
        (("hinge", "erf", "sign(w + z)", "logistic"), ("relu(1 - y*h)", "erf(z) + 3", "bernoulli(sigmoid(w))")),
        (("logistic", "erf", "bernoulli(sigmoid(w))"), ("softplus(h) - y*h", "erf", "binomial(1, sigmoid(w))")),
        (("square", "erf", "w + z/2"), ("h**2/2 - y*h", "erf", "normal(w, 1/2)")),
    ],
)
@pytest.mark.filterwarnings("ignore:The labels are 0 and 1")
def test_one_problem_written_in_two_ways(one, other):
    first, second = (solved(made(*words), 3.0, p_over_n=1) for words in (one, other))
    assert order_parameters(first) == pytest.approx(order_parameters(second), rel=1e-8)
    if first.keys() == second.keys():  # the labels 0 and 1 have a squared error instead
        assert first["test_error"] == pytest.approx(second["test_error"], rel=1e-8)


@pytest.mark.parametrize("teacher", ["tanh(w)", "tanh(w) + z/1000"])
def test_a_strong_penalty_leaves_the_forces_of_a_zero_score(teacher):
    def weighted(w):
        return w * np.clip(math.tanh(w), -0.3, 0.3) * math.exp(-w * w / 2) / math.sqrt(2 * math.pi)

    pull = 2 * integrate.quad(weighted, 0, 12, points=[math.atanh(0.3)])[0]
    row = solved(made("huber(0.3)", "sign(z)", teacher), 1e6)
    assert row["m"] == pytest.approx(2 * pull * (2 / math.pi) / 1e6, rel=1e-5)  # first order in 1/penalty


def test_random_settings_converge_and_keep_their_order():
    rng = np.random.default_rng(5)
    problems = [
        *((loss, t) for loss in ("logistic", "hinge", "max(0, 1 - y*h)**2") for t in ("sign(w)", "sign(w + z/2)")),
        *((loss, t) for loss in ("square", "huber(0.5)", "log(cosh(y - h))") for t in ("w", "w + z/2")),
        ("logistic", "bernoulli(1/10 + 4/5*heaviside(w))"),
        ("square", "tanh(w)"),
    ]
    for i in range(28):
        loss, teacher = problems[i % len(problems)]
        penalty, n_over_d, p_over_n, rho = 10 ** rng.uniform([-8, -0.7, -1.2, -0.7], [2, 1.2, 1, 0.7])
        activation = ("erf(z)", "relu(z)", "sign(z)")[i % len(problems) % 3]  # so each problem is derived once
        ensemble = made(loss, activation, teacher)
        row = solved(ensemble, penalty, n_over_d=n_over_d, p_over_n=p_over_n, rho=rho, learners="1,2,3,9,inf")
        assert 0 < row["m"] ** 2 / rho <= row["q1"] <= row["q0"], row
        assert (np.diff(list(row["test_error"].values())) <= 0).all(), row
        if "majority_error" in row:
            assert (np.diff(list(row["majority_error"].values())) <= 1e-14).all(), row
            assert row["majority_error"]["3"] >= row["test_error"]["3"], row


@pytest.mark.parametrize("name", ["penalty", "n_over_d", "p_over_n"])
def test_a_point_of_a_grid_does_not_depend_on_the_path_to_it(name):
    setting = {"penalty": 1e-5, "n_over_d": 2, "p_over_n": 0.36}
    table = made("hinge").predict(**setting | {name: setting[name] * np.array([0.8, 0.85, 0.9, 0.95, 1])})
    assert order_parameters(table.rows[-1]) == pytest.approx(order_parameters(solved(made("hinge"), **setting)), 1e-8)


def test_wide_layers_approach_the_kernel_limit():
    wide, kernel = made("logistic").predict(0.01, n_over_d=2, p_over_n=[1e7, math.inf]).rows
    assert order_parameters(wide) == pytest.approx(order_parameters(kernel), rel=1e-6)
    assert kernel["fluctuation"]["1"] == kernel["disagreement"] == 0 < wide["fluctuation"]["1"]


def test_best_penalty_of_linear_ridge_is_the_noise_to_signal_ratio():
    row = solved(made("square", "z", "w + z/2"), "best", p_over_n="inf", rho=2)
    assert row["penalty"] == pytest.approx(1 / 8, rel=1e-4)  # the Bayes estimator


def test_best_penalty_falls_as_the_ensemble_grows():
    ensemble = made("square", teacher="w + z/2")
    single, many = (solved(ensemble, "best", best_for=count)["penalty"] for count in (1, 5))
    errors = ensemble.predict(many * np.array([0.99, 1, 1.01]), n_over_d=2, p_over_n=0.7).test_error_5
    assert many < single and errors.argmin() == 1


def test_a_best_penalty_at_the_end_of_the_range_is_flagged():
    with pytest.warns(symlr.SymlrWarning, match="end of the range"):
        assert solved(made("square", teacher="w"), "best", p_over_n="inf")["penalty"] == 1e-8


def test_the_density_of_confidences_has_unit_mass_and_holds_the_disagreement():
    grid = (np.arange(400) + 0.5) / 400
    row = solved(made("logistic"), 1.0, confidence=grid)
    cells = np.array(row["confidence_density"]) / grid.size**2
    assert cells.sum() == pytest.approx(1, abs=1e-6)
    assert 2 * cells[:200, 200:].sum() == pytest.approx(row["disagreement"], abs=1e-4)  # the midpoint rule's error


def test_an_even_activation_learns_nothing():
    row = solved(made("logistic", "abs(z)"))
    assert row["m"] == row["q1"] == 0 < row["q0"]
    assert row["test_error"]["3"] == pytest.approx(0.5)


def test_equations_that_do_not_converge_raise_and_name_the_setting():
    # This learner misses the teacher by less than the rounding of m.
    with pytest.raises(symlr.UndecidedError, match=r"At n/d = 4 and p/n = inf: .* did not converge"):
        solved(made("square", "z", "w"), 1e-12, n_over_d=4, p_over_n="inf")


def test_scores_below_the_solvers_floor_are_not_called_perfect():
    with pytest.raises(symlr.UndecidedError, match="too small"):
        solved(made("hinge", "erf(z)/10**9"), 1e12)


def test_a_corner_recovers_a_noiseless_teacher_exactly():
    ensemble = made("abs(y - h)", "z", "3*w")
    setting = {"n_over_d": 4, "p_over_n": [1, 0.15], "rho": 2, "learners": 1}
    exact, short = ensemble.predict(0.01, **setting).rows
    assert [*order_parameters(exact), exact["train_loss"], exact["test_error"]["1"]] == [0, 6, 18, 18, 0, 0]
    assert short["test_error"]["1"] > 0.4 * 18  # 0.6 d features miss that share of the teacher
    assert ensemble.simulate(0.01, **setting, d=30, samples=2, rng=0, jobs=1).test_error_1[0] < 1e-12
    assert solved(ensemble, "best", n_over_d=4, p_over_n=1)["test_error"]["1"] == 0


def test_a_corner_holds_the_weights_at_zero_where_most_labels_are():
    row = solved(made("abs(y - h)", "erf(z)", "relu(w - 1)"), p_over_n=0.05)
    density, tail = math.exp(-0.5) / math.sqrt(2 * math.pi), special.ndtr(-1)
    assert order_parameters(row) == [0, 0, 0, 0]
    assert (row["train_loss"], row["test_error"]["3"]) == pytest.approx((density - tail, 2 * tail - density), rel=1e-9)


def test_l1_is_a_grid_for_learners_of_one_kind():
    ensemble, weights = made("logistic"), [0.01, 0.1, 9, 0.3]
    table = ensemble.predict(l1=weights, n_over_d=2, p_over_n=0.7)
    assert table.l1.tolist() == weights
    assert table.q0 == pytest.approx([solved(ensemble, 0, l1=l1)["q0"] for l1 in weights], rel=1e-8)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("logistic", "relu(z)", "sign(w - 1/2)"), "intercept"),
        (("softplus(h) - y*h", "erf(z)", "bernoulli(sigmoid(w))"), "binomial"),
        (("softplus(h) - y*h", "erf", "binomial(1, sigmoid(w))"), "rate of misclassification"),
    ],
)
def test_a_problem_that_may_not_be_the_one_meant_is_flagged(words, message):
    with pytest.warns(symlr.SymlrWarning, match=message):
        solved(made(*words), 1.0)
