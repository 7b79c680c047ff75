"""GAMP where n/d is large beside d, so that ‖θ‖²/d is far from m₂ on the scale of the error."""

import numpy as np
import pytest

from symlr import SingleIndexModel


def error_of(found, theta, signs=(1,)):
    return min(np.mean((sign * found.mean - theta) ** 2) for sign in signs)


@pytest.mark.parametrize(
    ("teacher", "prior", "signs"),
    [
        ("abs(w) + z/4", "normal", (1, -1)),
        ("abs(w)", "gauss_bernoulli(0.5)", (1, -1)),
        ("w**4 - 6*w**2", "normal", (1, -1)),
        ("abs(w - 0.3) + z/10", "normal", (1,)),
        ("abs(w) + w/10 + z/4", "normal", (1,)),
        ("abs(w + z/3)", "{-1: 2/3, 2: 1/3}", (1,)),
    ],
)
def test_theta_is_recovered_as_well_as_predicted(teacher, prior, signs):
    model = SingleIndexModel(teacher, prior=prior)
    for ratio, size, seed in (100, 30, 0), (100, 30, 1), (1000, 4, 0), (1000, 4, 2):
        x, y, theta = model.sample(ratio, d=size, rng=seed)
        found = model.estimate(x, y=y)
        assert error_of(found, theta, signs) < 5 * found.predicted_mse < 1 / ratio


def test_a_simulation_meets_the_prediction():
    model = SingleIndexModel("abs(w) + z/4")
    measured = model.simulate(100, d=100, samples=3, rng=0, jobs=1)
    assert measured.amp == pytest.approx(model.predict(100).amp, rel=0.25)  # three standard errors


def test_signs_leave_the_length_of_theta_as_uncertain_as_the_prior_does():
    model, size = SingleIndexModel("sign(w)"), 16
    x, y, theta = model.sample(100, d=size, rng=0)
    found = model.estimate(x, y=y)
    assert np.mean(found.mean**2) == pytest.approx(1, abs=0.01)
    assert error_of(found, theta / np.sqrt(np.mean(theta**2))) < 1e-3
    assert found.predicted_mse == pytest.approx(1 / (2 * size), rel=0.05)  # the variance of √(χ²/d)


@pytest.mark.parametrize(("ratio", "size", "seed"), [(100, 20, 50), (1000, 3, 51)])
def test_a_far_threshold_does_not_make_the_length_of_theta_oscillate(ratio, size, seed):
    model = SingleIndexModel("sign(w - 1)", prior="gauss_bernoulli(0.3)")
    x, y, theta = model.sample(ratio, d=size, rng=seed)
    found = model.estimate(x, y=y)
    assert error_of(found, theta) < 5 * 0.3 * found.predicted_mse < 0.005


def test_a_long_theta_of_two_entries_gives_no_impossible_label():
    x, theta = np.random.default_rng(0).normal(size=(4000, 2)), np.array([3.0, -2.7])
    assert SingleIndexModel("w").estimate(x, y=x @ theta / 2**0.5).mean == pytest.approx(theta, abs=1e-4)
