"""PCA after a transform has a threshold at that transform's own scaling."""

import pytest

import symlr

pytestmark = pytest.mark.filterwarnings("ignore::symlr.SymlrWarning")  # that it fails at the channel's scaling


def test_the_cubic_hermite_channel_has_its_threshold_and_a_simulation_bears_it_out():
    model = symlr.SpikedModel("(z + w)**3 - 3*(z + w)", prior="rademacher")
    threshold = model.thresholds(transform="y").transform_own_spectral
    assert threshold == pytest.approx(6 ** (1 / 6), rel=1e-10)
    n, weak, strong = 3000, 0.7 * threshold, 1.6 * threshold
    exponent = model.efficiency("y").exponent
    table = model.simulate([weak, strong], n=n, samples=1, rng=0, methods="data_pca", exponent=exponent, jobs=1)
    # The error is 2 below the threshold, and 2 (threshold/γ)**6 above it. At a finite size the signal also raises the
    # variance of y from 6 to 6 + 18 w² + 9 w⁴, and the error by that factor.
    w = strong * n ** (-1 / 6)
    assert table.data_pca[0] > 1.9
    assert table.data_pca[1] == pytest.approx(2 * (threshold / strong) ** 6 * (1 + 3 * w**2 + 1.5 * w**4), rel=0.15)


def test_the_threshold_takes_the_moment_of_the_own_index_and_the_gaps():
    model = symlr.SpikedModel("z + w", prior="normal", missing=0.5)
    # y**2 has the index 2 and the information 1/2, and E x**4 is 3.
    assert model.thresholds(transform="y**2").transform_own_spectral == pytest.approx((1 / 2 * 1 / 2 * 9) ** -0.25)
    same_index = model.thresholds(transform="sign(y)")
    assert same_index.transform_own_spectral == pytest.approx(same_index.transform_spectral)
