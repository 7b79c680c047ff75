"""One compiled channel serves the solvers and the fits, and its parts agree."""

import pickle

import numpy as np
import pytest
from derive_support import derived
from scipy import stats

from symlr.compiled.moments import Moments


def test_a_family_pickles_without_its_derivation():
    family = pickle.loads(pickle.dumps(derived("z + w", noise="normal(0, s)").engine.family))
    values, theta = np.array([-1.0, 3.0]), {"s": 2.0}
    assert family.log_likelihood(values, 0.5, theta) == pytest.approx(stats.norm(0.5, 2).logpdf(values))
    assert family.information(0.3, theta) == pytest.approx(1 / 4)
    assert family.score(theta).function(values) == pytest.approx(values / 4)


def test_the_score_and_the_likelihood_both_take_an_end_that_float32_has_rounded_outwards():
    channel = derived("min(z + w, pi)").engine.compiled
    end = np.array([np.pi], np.float32)
    assert float(end[0]) > np.pi
    assert channel.score_function(end) == pytest.approx([stats.norm.pdf(np.pi) / stats.norm.sf(np.pi)], rel=1e-6)
    assert channel.log_likelihood(end, 0.0, {}) == pytest.approx([stats.norm.logsf(np.pi)], rel=1e-6)


def test_moments_at_many_signals_are_interpolated_to_six_digits():
    channel, signals = derived("abs(z + w)").engine.compiled, np.random.default_rng(0).normal(size=300)
    mean, variance = Moments(channel, channel.score_function)(signals)
    np.testing.assert_allclose([mean, variance], [signals**2 / 2, 1 / 2 + signals**2], atol=1e-5)


def test_moments_with_a_kink_in_the_signal_are_still_found():
    channel, signals = derived("z + w + max(w - 1/3, 0)").engine.compiled, np.linspace(-1, 1, 200)
    mean, _ = Moments(channel, channel.score_function)(signals)
    np.testing.assert_allclose(mean, signals + np.maximum(signals - 1 / 3, 0), atol=2e-3)  # a line spans the kink
