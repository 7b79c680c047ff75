"""Inputs that the theory or floats do not suit."""

import numpy as np
import pytest

from symlr import Ensemble

X = np.random.default_rng(0).standard_normal((2000, 5))


def test_a_constant_in_the_activation_changes_no_learner():
    def trained(activation):
        return Ensemble(activation=activation).simulate(0.1, n_over_d=2, p_over_n=1, d=20, samples=1, rng=0)

    assert trained("tanh(z) + 1e20").test_error_1 == pytest.approx(trained("tanh(z)").test_error_1)


def test_the_time_limit_may_be_infinite():
    assert Ensemble(activation="2*z", time_limit=np.inf).kappa1 == 2
