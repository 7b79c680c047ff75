"""An affine change of y, to a Y + b, changes no prediction and no estimate."""

from functools import cache

import numpy as np
import pytest
from spiked_support import model

import symlr

MODELS = [("z + w", "laplace", "rademacher"), ("abs(z + w)", None, "{0: 1/2, 1: 1/2}"), ("sign(z + w)", None, "normal")]


def changes(seed):
    """Yield a small and a huge a, of opposite signs, each with a b of up to 10⁴ times its size."""
    rng = np.random.default_rng(seed)
    for sign, decades in zip(rng.permutation([-1, 1]), (-rng.integers(5, 40), rng.integers(5, 40)), strict=True):
        yield f"{sign * rng.integers(1, 10)}e{decades}", f"{rng.integers(-9, 10)}e{decades + rng.integers(4)}"


@cache
def data(formula, noise, prior):
    return model(formula, prior, noise, missing=0.05).sample(3, n=150, rng=0).y


@cache
def results(formula, noise, prior, a="1", b="0"):
    spiked, y = model(f"({a})*({formula}) + ({b})", prior, noise), float(a) * data(formula, noise, prior) + float(b)
    row = spiked.predict(3).rows[0]
    row["data_outlier"] = abs(row["data_outlier"])  # a negative a puts it below the bulk
    found, raw = spiked.estimate(y), spiked.estimate(y, method="data_pca")
    filled = (found.filled() - float(b)) / float(a)
    estimates = [found.gamma, found.predicted_mse, *found.variance[:5], *filled.diagonal()[:5], raw.gamma]
    numbers = {name: value for name, value in (row | spiked.thresholds()).items() if isinstance(value, float)}
    return numbers, estimates


@pytest.mark.parametrize(("case", "a", "b"), [(case, *ab) for i, case in enumerate(MODELS) for ab in changes(i)])
def test_a_channel_in_other_units_gives_the_same_results(case, a, b):
    (predicted, estimated), (same_predicted, same_estimated) = results(*case), results(*case, a, b)
    assert None not in estimated
    assert same_predicted == pytest.approx(predicted, rel=1e-9)
    assert same_estimated == pytest.approx(estimated, rel=2e-3, abs=1e-4)  # the matrix is in float32


@pytest.mark.parametrize(("a", "b"), list(changes(7)))
def test_learned_parameters_follow_the_units(a, b):
    free, y, a, b = model(noise="normal(m, s)"), model().sample(3, n=150, rng=0).y, abs(float(a)), float(b)
    plain, moved = free.estimate(y), free.estimate(a * y + b)
    back = [moved.gamma / a, moved.parameters["s"] / a, (moved.parameters["m"] - b) / a, moved.predicted_mse]
    wanted = [plain.gamma, plain.parameters["s"], plain.parameters["m"], plain.predicted_mse]
    assert back == pytest.approx(wanted, abs=3e-3)  # a parameter is rounded to a tenth of its standard error


@pytest.mark.parametrize("a", [1e-150, 1e150])
def test_units_in_which_no_parameter_can_be_fitted_are_refused(a):
    with pytest.raises(symlr.InputError, match="Change their units"):
        model(noise="normal(m, s)").estimate(a * model().sample(3, n=30, rng=0).y)
