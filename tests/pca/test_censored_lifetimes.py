"""A Weibull law whose scale holds the signal has one formula for every w, also when it is censored."""

import numpy as np
from scipy import stats

import symlr


def test_a_censored_weibull_law_is_a_family():
    family = symlr.derive("min(weibull(k, exp(w)), 2)").engine.family
    y, w = np.array([0.1, 1.5, 2.0]), np.array([[-1.0], [0.0], [1.5]])
    law = stats.weibull_min(0.7, scale=np.exp(w))
    expected = np.where(y < 2, law.logpdf(y), law.logsf(y))
    np.testing.assert_allclose(family.log_likelihood(y, w, {"k": 0.7}), expected, rtol=1e-10)
    np.testing.assert_allclose(family.information(w, {"k": 0.7}), 0.7**2 * law.cdf(2), rtol=1e-6)
