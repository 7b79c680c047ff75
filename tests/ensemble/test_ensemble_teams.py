"""Teams, given features and joint training, each against a route that shares none of its equations."""

import numpy as np
import pytest
from scipy.special import erfc

from symlr import Ensemble

SETTING = {"n_over_d": 2, "p_over_n": 0.6}
LINEAR, REST = 2 / np.pi, 1 - 2 / np.pi  # κ1² and κ*² of sign(z)


def first_layer(widths, d, seed=0):
    """Return the covariances of normal features that are equivalent to random ones."""
    rows = np.random.default_rng(seed).standard_normal((sum(widths), d)) / np.sqrt(d)
    covariance = LINEAR * rows @ rows.T + REST * np.eye(len(rows))
    return {"covariance": covariance, "field_covariance": rows.sum(1) * np.sqrt(LINEAR / d), "widths": widths}


def numbers(row, names=("m", "q", "v")):
    return [value for name in names for value in row[name].values()]


@pytest.mark.parametrize(("loss", "teacher"), [("hinge", "sign(w + z/2)"), ("huber(0.5)", "w + z/2")])
@pytest.mark.parametrize("l1", [0, 0.1])
def test_a_team_of_equals_is_an_ensemble(loss, teacher, l1):
    alike = Ensemble(loss, teacher=teacher).predict(0.01, l1=l1, learners=2, **SETTING).rows[0]
    team = Ensemble([loss, loss], teacher=teacher).predict(0.01, l1=l1, **SETTING).rows[0]
    assert numbers(team) == pytest.approx([alike[k] for k in ("m", "m", "q0", "q1", "q0", "v", "v")], rel=1e-6)
    assert team["test_error"] == pytest.approx(alike["test_error"], rel=1e-6)


@pytest.mark.parametrize(("penalty", "l1", "p_over_n"), [(0.1, 0, 0.3), (1e-6, 0, 0.5), (0, 0.2, 0.6), (0.1, 0, "inf")])
def test_two_learners_that_add_their_scores_are_one_of_twice_the_width(penalty, l1, p_over_n):
    pair = Ensemble("(y - h1 - h2)**2/2", teacher="w + z/2").predict(penalty, l1=l1, n_over_d=2, p_over_n=p_over_n)
    # h1 + h2 is a score on 2p features, with weights √2 times as large.
    single = Ensemble("square", teacher="w + z/2").predict(
        penalty / 2, l1=l1 / np.sqrt(2), n_over_d=2, p_over_n=2 * float(p_over_n)
    )
    assert pair.m_1 + pair.m_2 == pytest.approx(single.m, rel=1e-6)
    assert pair.q_1_1 + 2 * pair.q_1_2 + pair.q_2_2 == pytest.approx(single.q0, rel=1e-6)
    assert pair.train_loss == pytest.approx(single.train_loss, rel=1e-6)
    assert pair.sampling_error == 0


@pytest.mark.parametrize(
    ("single", "joint", "teacher", "penalty"),
    [("hinge", "max(0, 1 - y*(h1 + h2)/2)", "sign(w)", 1e-5), ("abs(y - h)", "abs(2*y - h1 - h2)/2", "w + z/2", 0.1)],
)
def test_a_loss_of_the_mean_score_is_exact_and_may_have_a_corner(single, joint, teacher, penalty):
    pair = Ensemble(joint, teacher=teacher).predict(penalty, n_over_d=2, p_over_n=0.175)
    wide = Ensemble(single, teacher=teacher).predict(2 * penalty, n_over_d=2, p_over_n=0.35)
    assert [pair.m_1, pair.test_error_2, pair.train_loss] == [
        pytest.approx(value, rel=1e-7) for value in (wide.m, wide.test_error_1, wide.train_loss)
    ]
    assert pair.sampling_error == 0


def test_a_strong_l1_leaves_a_team_no_weights():
    row = Ensemble("(y - h1 - h2)**2", teacher="sign(w)").predict(l1=25, **SETTING).rows[0]
    assert not any(numbers(row, ("m", "q", "v", "nonzero"))) and row["test_error"] == {"2": 0.5}


def test_a_sampled_loss_lies_within_its_reported_error():
    apart = Ensemble(["logistic", "max(0, 1 - y*h)**2"], widths=[1, 2]).predict(penalties=[0.1, 1], **SETTING).rows[0]
    summed = Ensemble("softplus(-y*h1) + max(0, 1 - y*h2)**2", widths=[1, 2])
    row = summed.predict(penalties=[0.1, 1], **SETTING).rows[0]
    names = ("m", "q", "test_error")
    gaps, errors = np.subtract(numbers(row, names), numbers(apart, names)), numbers(row, [f"{n}_stderr" for n in names])
    assert (np.abs(gaps) < 4 * np.array(errors)).all()  # Student's t with seven degrees of freedom
    assert 0 < row["sampling_error"] == row["test_error_stderr"]["2"] < 1e-3


def test_a_vanishing_l1_gives_the_ridge():
    ensemble = Ensemble("logistic", activation="relu")
    ridge, net = (ensemble.predict(1e-3, l1=l1, **SETTING).rows[0] for l1 in (0, 1e-12))
    assert [net[k] for k in ("m", "q0", "q1", "v")] == pytest.approx([ridge[k] for k in ("m", "q0", "q1", "v")], 1e-8)


def test_a_large_l1_leaves_no_weights():
    row = Ensemble("square", teacher="w + z/2").predict(l1=30, **SETTING).rows[0]
    assert row["q0"] == row["v"] == row["nonzero"] == 0
    assert row["test_error"]["1"] == pytest.approx(1.25)


def test_given_covariances_of_a_random_layer_approach_its_limit():
    losses, d, draws = ["square", "(y - h)**2"], 100, 8
    teams = [Ensemble(losses, **first_layer([60, 120], d, seed)) for seed in range(draws)]
    given = np.array([numbers(team.predict(penalties=[0.5, 0.1], n=2 * d).rows[0]) for team in teams])
    limit = Ensemble(losses, activation="sign", widths=[1, 2]).predict(penalties=[0.5, 0.1], n_over_d=2, p_over_n=0.3)
    assert (np.abs(given.mean(0) - numbers(limit.rows[0])) < 3 * given.std(0, ddof=1) / np.sqrt(draws)).all()


def test_a_sum_of_losses_on_given_features_trains_the_learners_apart():
    features = first_layer([20, 30], 25) | {"teacher": "w + z/2"}
    apart = Ensemble(["square", "(y - h)**2"], **features).predict(penalties=[0.1, 0.02], n=40).rows[0]
    joint = Ensemble("(y - h1)**2/2 + (y - h2)**2", **features).predict(penalties=[0.1, 0.02], n=40).rows[0]
    assert numbers(joint, "mq") == pytest.approx(numbers(apart, "mq"), rel=1e-7)


def test_learners_on_the_same_features_are_the_same_learner():
    one = first_layer([20], 25)
    twice = {"covariance": np.tile(one["covariance"], (2, 2)), "field_covariance": np.tile(one["field_covariance"], 2)}
    row = Ensemble("hinge", **twice, widths=[20, 20]).predict(0.1, n=40).rows[0]
    assert row["q"]["1_2"] == pytest.approx(row["q"]["1_1"], rel=1e-6)


def test_least_squares_on_given_features_has_the_classical_error():
    features = first_layer([20], 25)
    signal = features["field_covariance"]
    irreducible = 1.25 - signal @ np.linalg.solve(features["covariance"], signal)
    table = Ensemble("square", teacher="w + z/2", **features).predict(1e-10, n=[30, 200])
    assert table.test_error_1 == pytest.approx(irreducible / (1 - 20 / table.n), rel=1e-7)


def test_the_sampled_lasso_on_white_features_is_soft_thresholding():
    p, n, l1 = 30, 45, 0.4
    signal = np.where(np.arange(p) < 5, 0.4, 0)
    ensemble = Ensemble("square", teacher="w + z/2", covariance=np.eye(p), field_covariance=signal)
    row = ensemble.predict(l1=l1, n=n).rows[0]
    a, error = 1 / (1 + row["v"]["1"]), row["test_error"]["1"]
    centre, spread = n * a * signal / np.sqrt(p), a * np.sqrt(n * error / p)
    nonzero = np.mean([erfc((l1 + side * centre) / (spread * np.sqrt(2))) for side in (-1, 1)])
    assert 0 < row["nonzero_stderr"]["1"] < 0.01
    assert row["nonzero"]["1"] == pytest.approx(nonzero, abs=4 * row["nonzero_stderr"]["1"])
    assert row["v"]["1"] == pytest.approx(nonzero * p / (n * a), abs=4 * row["v_stderr"]["1"])


def test_rows_of_features_estimate_their_covariances():
    rng = np.random.default_rng(1)
    inputs = rng.standard_normal((400, 12))
    rows = np.tanh(inputs @ rng.standard_normal((12, 14)) / 3) + 5
    joint = np.cov(np.column_stack([rows, inputs[:, 0]]).T, bias=True)
    measured = Ensemble("logistic", features=[rows[:, :6], rows[:, 6:]], field=inputs[:, 0]).predict(0.1, n=30)
    stated = Ensemble("logistic", covariance=joint[:-1, :-1], field_covariance=joint[-1, :-1], widths=[6, 8])
    assert numbers(measured.rows[0]) == pytest.approx(numbers(stated.predict(0.1, n=30, rho=joint[-1, -1]).rows[0]))
