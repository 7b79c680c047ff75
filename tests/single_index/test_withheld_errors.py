"""predicted_mse is right, or withheld with the reason."""

import json
from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner

import symlr
from symlr.cli import main

model = cache(symlr.SingleIndexModel)
RNG = np.random.default_rng(0)
X, THETA, Z = RNG.normal(size=(800, 100)), RNG.normal(size=100), RNG.normal(size=800)
W = X @ THETA / 10


def assert_withheld(teacher, x, y, reason):
    with pytest.warns(symlr.SymlrWarning) as caught:
        found = model(teacher).estimate(x, y=y)
    assert found.warnings == [str(warning.message) for warning in caught]
    assert reason in " ".join(found.warnings)
    assert (found.predicted_mse, found.variance) == (None, None)
    assert "predicted_mse=None" in repr(found)
    assert np.isfinite(found.mean).all()


@pytest.mark.parametrize(
    ("teacher", "y", "reason"),
    [
        ("w + z/2", W + 2 * Z, "noisier"),
        ("w + z/2", W + 0.7 * Z, "noisier"),
        ("w", W + Z / 100, "noisier"),
        ("sign(w)", np.sign(W + Z / 2), "noisier"),
        ("w + z/2", W + Z / 10, "less noisy"),
        ("w + z/2", 3 * W + Z / 2, "mean square"),
        ("w + z/2", Z / 2, "mean square"),
        ("w + z/2", W + Z / 2.2 + 0.2, "another function"),
    ],
)
def test_labels_from_another_model_void_it(teacher, y, reason):
    assert_withheld(teacher, X, y, reason)


def test_repeated_samples_void_it():
    rows = np.r_[:600, :200]
    assert_withheld("w + z/2", X[rows], (W + Z / 2)[rows], "200 rows of the inputs are copies")


def test_noisier_labels_void_it_for_inputs_that_are_not_standard_too():
    assert_withheld("w + z/2", 3 * X, 3 * W + Z, "noisier")


@pytest.mark.parametrize(
    ("teacher", "prior"),
    [
        ("w + z/2", "normal"),
        ("w + z/10", "gauss_bernoulli(0.3)"),
        ("abs(w) + z/4", "normal"),
        ("sign(w)", "rademacher"),
    ],
)
def test_on_data_from_the_model_it_is_given_and_right(teacher, prior):
    found, true = [], []
    for seed, (ratio, size) in enumerate([(0.4, 300), (3, 100), (3, 100), (6, 10), (40, 20)]):
        x, y, theta = model(teacher, prior=prior).sample(ratio, d=size, rng=seed)
        estimate = model(teacher, prior=prior).estimate(x, y=y)
        found.append(estimate.variance.sum())
        true.append(min(np.sum((sign * estimate.mean - theta) ** 2) for sign in (1, -1)))
    assert sum(found) == pytest.approx(sum(true), rel=0.3)


@pytest.mark.filterwarnings("ignore::symlr.SymlrWarning")
@pytest.mark.parametrize("steps", [1, 2, 4, 8, 16])
@pytest.mark.parametrize(("teacher", "y"), [("w", W), ("abs(w) + z/4", np.abs(W) + Z / 4)])
def test_a_run_that_is_cut_short_claims_no_more_than_it_has(teacher, y, steps):
    found = model(teacher).estimate(X, y=y, steps=steps)
    error = min(np.mean((sign * found.mean - THETA) ** 2) for sign in (1, -1))
    assert found.predicted_mse is None or error < 2 * found.predicted_mse


def test_the_command_prints_the_rest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.savetxt("y.csv", W + 2 * Z)
    line = ["single-index", "w + z/2", "--data", "x.npy", "--labels", "y.csv", "--out", "theta.npy"]
    document = json.loads(CliRunner().invoke(main, [*line, "--format", "json"]).stdout)
    assert (document["predicted_mse"], document["converged"]) == (None, True)
    assert "withheld" in document["warnings"][0]
    assert "converged" in CliRunner().invoke(main, line).stdout
    assert np.corrcoef(np.load("theta.npy").ravel(), THETA)[0, 1] > 0.7
