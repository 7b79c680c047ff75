"""GAMP and the spectral method against their predictions, and on data that break their assumptions."""

import json
import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from distributed import Client

import symlr
from symlr import SingleIndexModel
from symlr.cli import main


@pytest.mark.parametrize(
    ("teacher", "prior", "ratio"),
    [
        ("sign(w)", "rademacher", 0.8),
        ("abs(w) + z/4", "normal", 2.5),
        ("w + z/10", "gauss_bernoulli(0.2)", 1),
        ("bernoulli(sigmoid(2*w))", "{0: 1/2, 1: 1/2}", 2),
        ("relu(w)", "normal", 0.7),
        ("poisson(exp(w))", "uniform(-1, 1)", 3),
    ],
)
def test_gamp_and_the_spectral_method_follow_their_predictions(teacher, prior, ratio):
    model = SingleIndexModel(teacher, prior=prior)
    (predicted,), (measured,) = model.predict(ratio), model.simulate(ratio, d=500, samples=24, rng=0)
    assert measured["amp_converged"] == 1
    for name in {"amp", "spectral_overlap"} & set(measured):
        assert abs(measured[name] - predicted[name]) < 3 * measured[f"{name}_stderr"] < 0.25 * predicted[name]


@pytest.mark.parametrize(
    ("teacher", "prior", "ratio"),
    [("abs(w)", "normal", 1.6), ("sign(w)", "rademacher", 2), ("abs(w)", "{-1: 2/3, 2: 1/3}", 2.5)],
)
def test_with_no_noise_theta_is_recovered_exactly(teacher, prior, ratio):
    assert SingleIndexModel(teacher, prior=prior).simulate(ratio, d=600, samples=4, rng=0).amp < 1e-8


def test_an_estimate_knows_its_own_error():
    model = SingleIndexModel("w**2 + z/2")
    x, y, theta = model.sample(3, d=500, rng=1)
    found = model.estimate(x, y=y)
    sign = np.sign(found.mean @ theta)
    assert (found.converged, found.warnings) == (True, [])
    assert np.mean((sign * found.mean - theta) ** 2) == pytest.approx(found.predicted_mse, rel=0.3)
    assert np.corrcoef(sign * found.spectral, theta)[0, 1] > 0.7


def test_damping_rescues_mildly_correlated_inputs_that_are_too_large_for_propagation(monkeypatch):
    monkeypatch.setattr("symlr.single_index.propagation._MOST_WORK", 0)
    rng = np.random.default_rng(3)
    x, theta = rng.normal(size=(900, 300)) * 0.98 + 0.2 * rng.normal(size=(900, 1)), rng.normal(size=300)
    with pytest.warns(symlr.SymlrWarning, match="correlated"):
        found = SingleIndexModel("w + z/2").estimate(x, y=(y := x @ theta / 300**0.5 + rng.normal(0, 0.5, 900)))
    assert (found.converged, found.predicted_mse, found.variance) == (True, None, None)
    assert found.mean == pytest.approx(np.linalg.solve(x.T @ x / 300 + np.eye(300) / 4, x.T @ y / 300**0.5), abs=0.02)


@pytest.mark.parametrize(
    ("teacher", "labels", "cause"),
    [
        ("sign(w)", [1, 0, 1], "label 0, of sample 2.*are -1, 1"),
        ("abs(w)", [1, 2, -1], "label -1, of sample 3"),
        ("poisson(exp(w))", [1, 2.5, 0], "label 2.5"),
        ("w", [1, np.inf, 0], "missing or infinite value in sample 2"),
        ("w", [1, 2], "one label for each of the 3 rows"),
    ],
)
def test_bad_labels_are_refused(teacher, labels, cause):
    with pytest.raises(symlr.InputError, match=cause):
        SingleIndexModel(teacher).estimate(np.eye(3), y=labels)


def test_a_sweep_is_the_same_for_any_workers_and_resumes(tmp_path):
    model, options = SingleIndexModel("abs(w) + z/4"), {"d": 80, "rng": 4}
    whole = model.simulate([2, 3], samples=3, jobs=1, **options).rows
    model.simulate([2, 3], samples=2, checkpoint=tmp_path / "runs", **options)
    assert model.simulate([2, 3], samples=3, jobs=2, checkpoint=tmp_path / "runs", **options).rows == whole
    with Client(processes=False, dashboard_address=None) as client:
        assert model.simulate([2, 3], samples=3, client=client, **options).rows == whole


def run(line, status=0):
    result = CliRunner().invoke(main, ["single-index", *shlex.split(line)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_the_command_prints_what_python_returns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, line = SingleIndexModel("abs(w)"), "abs(w) --n-over-d 0.8,2 --d 100 --samples 2 --seed 0"
    found = json.loads(run(f"{line} --plot a.png --format json").stdout)
    assert (found["generative_exponent"], found["information_exponent"], found["spectral_formula"]) == (2, 2, "1/2")
    assert (found["thresholds"], found["rows"]) == (model.thresholds(), model.predict([0.8, 2]).rows)
    assert found["simulated"] == model.simulate([0.8, 2], d=100, samples=2, rng=0).rows
    assert "simulated_amp" in run(f"{line} --format csv").stdout
    assert "Simulated" in run(line).stdout
    assert run("abs(w) --format latex").stdout.strip() == model.latex().strip()
    assert "(s**2 + 1)**2/2" in run("'abs(w + s*z)' --assume s>0").stdout
    assert "needs --d" in run("abs(w) --samples 3", 2).stderr

    x, y, theta = model.sample(3, d=100, rng=0)
    np.save("x.npy", x)
    np.savetxt("y.csv", y, fmt="%.7g")
    run("abs(w) --data x.npy --labels y.csv --out theta.npy")
    assert np.abs(np.load("theta.npy").ravel()) == pytest.approx(np.abs(theta), abs=1e-3)


@pytest.mark.parametrize(
    ("teacher", "prior"),
    [("sign(w - 8)", "normal"), ("abs(w) + w/10**9", "normal"), ("relu(w - 1)", "normal(0, 1/10)")],
)
def test_a_correlation_too_faint_for_floats_still_sets_the_exponent(teacher, prior):
    assert SingleIndexModel(teacher, prior=prior).information_exponent == 1


def test_a_teacher_too_faint_for_floats_is_not_given_a_higher_exponent():
    with pytest.raises(symlr.UndecidedError, match="generative exponent is 1, but"):
        SingleIndexModel("sign(w - 7)").thresholds()
