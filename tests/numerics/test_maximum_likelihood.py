"""The fit of θ reaches the maxima that are known in closed form, at any scale and whether or not the law fits."""

from functools import cache

import numpy as np
import pytest

import symlr
from symlr.matrices.observed import Entries
from symlr.spiked.fitting.parameters import first_guess, maximum_likelihood

COUNT = 3000
Z, U = np.random.default_rng(0).normal(size=COUNT), np.random.default_rng(1).random(COUNT)


@cache
def family(formula, noise):
    return symlr.derive(formula, noise=noise).engine.family


def fitted(y, formula, noise):
    law, places = family(formula, noise), np.zeros(COUNT, int)
    entries = Entries(places, places, y, np.full(COUNT, 1 / COUNT))
    return maximum_likelihood(law, first_guess(law, entries), entries, np.zeros(COUNT)).theta


@pytest.mark.parametrize(
    "y",
    [1e20 * Z - 3e22, 1e-20 * Z, Z + 123456789, np.where(U < 0.2, -999, Z), np.append(Z[1:], -9999), np.exp(3 * Z)],
    ids=["huge", "tiny", "offset", "codes", "outlier", "skewed"],
)
def test_normal_noise_gets_the_mean_and_the_deviation_of_any_data(y):
    error = y.std() / COUNT**0.5
    assert fitted(y, "mu + z + w", "normal(0, s)") == pytest.approx(
        {"mu": y.mean(), "s": y.std()}, abs=error / 3, rel=0
    )


def test_a_factor_whose_sign_the_noise_hides_stays_positive():
    for y in (700 * Z, -700 * Z):
        assert fitted(y, "a*(z + w)", "normal")["a"] == pytest.approx(np.mean(y**2) ** 0.5, rel=0.005)


def test_the_weight_of_a_mixture_stays_a_probability():
    found = fitted(np.where(U < 0.1, 8 * Z, Z), "z + w", "p*normal(0, 1) + (1 - p)*normal(0, s)")
    assert found == pytest.approx({"p": 0.9, "s": 8}, rel=0.1)
