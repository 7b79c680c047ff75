"""Predictions from rows of features are right, withheld or refused. Training on the rows is always possible."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

from symlr import Ensemble, InputError, SymlrWarning
from symlr.cli import main

RNG = np.random.default_rng(0)
X = RNG.standard_normal((4000, 20))
W, LINEAR = X[:, 0], X @ RNG.standard_normal((20, 40)) / 20**0.5
FEATURES = np.sign(LINEAR)


@pytest.mark.parametrize(
    ("field", "sign"),
    [
        (np.sign(W), "only 2 values"),
        (1e-90 * np.sign(W), "only 2 values"),
        (np.clip(np.round(W), -1, 1), "only 3 values"),
        (np.tanh(2 * W), "correlation"),
        (np.exp(W) - np.exp(0.5), "correlation"),
    ],
)
def test_a_field_that_is_far_from_normal_is_refused(field, sign):
    with pytest.raises(InputError, match=f"far from normal: .*{sign}.*simulate"):
        Ensemble("logistic", features=FEATURES, field=field).predict(0.1, n=100)


def test_least_squares_needs_only_the_covariances_of_the_field():
    team = Ensemble("square", features=FEATURES, field=np.sign(W))
    trained = team.simulate(0.1, n=200, samples=8, rng=0, jobs=1)
    assert team.predict(0.1, n=200).test_error_1 == pytest.approx(trained.test_error_1, rel=0.06)


@pytest.mark.parametrize("features", [np.exp(1.5 * LINEAR), np.tanh(3 * X[:, :3] @ LINEAR[:3])])
def test_features_whose_learners_miss_the_prediction_are_refused(features):
    with pytest.raises(InputError, match=r"too far from normal.*trained on the rows reach"):
        Ensemble("logistic", features=features, field=W).predict(0.1, n=[200, 10_000])


def test_sparse_features_with_heavy_tails_are_predicted_where_they_follow_the_theory():
    team = Ensemble("logistic", features=np.maximum(LINEAR - 1.5, 0), field=W)
    trained = team.simulate(0.1, n=[60, 300], samples=8, rng=0, jobs=1)
    assert team.predict(0.1, n=[60, 300]).test_error_1 == pytest.approx(trained.test_error_1, rel=0.07)


@pytest.mark.parametrize(("rows", "width"), [(20, 1), (20, 2), (100, 10), (400, 40)])
def test_ten_ordinary_rows_for_each_feature_are_never_refused(rows, width):
    for start, activation in enumerate([np.tanh, np.sign, np.abs, np.positive, lambda u: np.maximum(u, 0)]):
        chosen = slice(start * rows, (start + 1) * rows)
        team = Ensemble("square", teacher="tanh(w)", features=activation(LINEAR[chosen, :width]), field=W[chosen])
        assert team.predict(1e-3, n=1000).test_error_1 > 0


def test_too_few_rows_are_refused_with_the_number_that_would_serve():
    with pytest.raises(InputError, match=r"50 rows are too few.*Give 400 rows"):
        Ensemble(features=FEATURES[:50], field=W[:50]).predict(1, n=400)
    with pytest.raises(InputError, match="up to 40 degrees of freedom"):
        Ensemble(features=FEATURES[:200], field=W[:200]).predict(1e-4, n=400)


def test_only_the_settings_that_would_overfit_the_rows_are_withheld():
    whole, few = (Ensemble(features=FEATURES[:rows], field=W[:rows] / W[:rows].std()) for rows in (4000, 200))
    with pytest.warns(SymlrWarning, match="1 of 3 settings are withheld"):
        table = few.predict(1, n=[5, 15, 400])
    assert table.test_error_1[:2] == pytest.approx(whole.predict(1, n=[5, 15]).test_error_1, rel=0.1)
    assert (table.rows[2]["n"], table.rows[2]["test_error"], table.rows[2]["m"]) == (400, {"1": None}, {"1": None})
    assert table.csv().splitlines()[3].endswith(",,,")
    assert repr(table).endswith("-")
    assert np.isnan(table.plot(ax=Figure().subplots()).lines[0].get_ydata()).tolist() == [False, False, True]


@pytest.mark.parametrize("style", ["text", "json", "csv", "latex"])
def test_the_command_prints_the_rest(style, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, values in {"u": FEATURES[:200], "w": W[:200], "y": np.sign(W[:200])}.items():
        np.save(name, values)

    def run(options, status=0):
        line = f"ensemble --loss logistic --features u.npy --format {style} --plot a.png {options}"
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    for penalty in "0.01", "best":
        assert "1 of 2 settings are withheld" in run(f"--field w.npy --penalty {penalty} --n 5000,5").stderr
    assert "--samples" in run("--field y.npy --penalty 1 --n 100", 2).stderr
    trained = run("--field y.npy --penalty 1 --n 100 --samples 2 --jobs 1")
    assert "predictions are withheld" in trained.stderr
    assert "test" in trained.stdout
    if style == "json":
        document = json.loads(trained.stdout)
        assert "test_error" not in document["rows"][0]
        assert 0 < document["simulated"][0]["test_error"]["1"] < 0.5


def test_learners_that_lack_an_intercept_are_predicted_as_they_train():
    team = Ensemble("square", teacher="w + 3", features=FEATURES + 1, field=W)
    with pytest.warns(SymlrWarning, match="intercept"):
        predicted = team.predict(0.1, n=200).test_error_1
    assert predicted == pytest.approx(team.simulate(0.1, n=200, samples=8, rng=0, jobs=1).test_error_1, rel=0.05)
