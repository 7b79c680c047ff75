"""Inputs with means, scales and correlations get the posterior that belongs to them."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse

import symlr

model = cache(symlr.SingleIndexModel)
CHANGES = {
    "small": (lambda x: 0.3 * x, "variance 1"),
    "uneven": (lambda x: x * np.geomspace(0.2, 5, x.shape[1]), "variance 1"),
    "shifted": (lambda x: x + 0.5, "not centred"),
    "correlated": (lambda x: (x + x[:, :1]) / 2**0.5, "correlated"),
    "uneven rows": (lambda x: x * np.resize([0.1, 0.1, 0.1, 2], (len(x), 1)), "correlated|uneven length"),
    "centred rows": (lambda x: x - x.mean(axis=1, keepdims=True), "hardly varies"),
    "twin columns": (lambda x: np.column_stack([x[:, 1], x[:, 1:]]), "hardly varies"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_linear_teacher_has_the_posterior_of_ridge_regression(name):
    rng, (change, fault) = np.random.default_rng(0), CHANGES[name]
    x = change(rng.normal(size=(400, 100)))
    y = x @ rng.normal(size=100) / 10 + rng.normal(size=400) / 2
    with pytest.warns(symlr.SymlrWarning, match=fault):
        found = model("w + z/2").estimate(x, y=y)
    covariance = np.linalg.inv(4 * x.T @ x / 100 + np.eye(100))
    assert found.mean == pytest.approx(covariance @ x.T @ y * 0.4, abs=1e-6)
    assert found.variance == pytest.approx(covariance.diagonal())


@pytest.mark.filterwarnings("ignore:The inputs:symlr.SymlrWarning")
@pytest.mark.parametrize(
    ("teacher", "prior", "draw", "label"),
    [
        ("sign(w + z/2)", "normal", lambda rng: rng.normal(size=50), lambda w, z: np.sign(w + z / 2)),
        ("abs(w) + z/4", "normal", lambda rng: rng.normal(size=50), lambda w, z: np.abs(w) + z / 4),
        ("w + 2*z", "rademacher", lambda rng: rng.choice([-1, 1], 50), lambda w, z: w + 2 * z),
    ],
)
def test_other_models_know_their_own_error(teacher, prior, draw, label):
    rng, ratios = np.random.default_rng(0), []
    for name in ("uneven", "shifted", "correlated") * 5:
        x, theta = CHANGES[name][0](rng.normal(size=(400, 50))), draw(rng)
        found = model(teacher, prior=prior).estimate(x, y=label(x @ theta / 50**0.5, rng.normal(size=400)))
        assert found.converged and found.spectral is None
        ratios.append(min(np.mean((sign * found.mean - theta) ** 2) for sign in (1, -1)) / found.predicted_mse)
    assert np.mean(ratios) == pytest.approx(1, abs=0.27)  # three standard errors: each scatters by about 0.35


def test_inputs_that_are_all_zero_are_refused():
    with pytest.raises(symlr.InputError, match="all but zero"):
        model("w + z").estimate(np.zeros((500, 3)), y=np.ones(500))


def test_sparse_inputs_give_the_estimate_of_their_dense_copy():
    x, y, _ = model("sign(w)").sample(3, d=30, rng=0)
    dense, found = (model("sign(w)").estimate(inputs, y=y) for inputs in (x, sparse.coo_array(x)))
    assert found.mean == pytest.approx(dense.mean)
