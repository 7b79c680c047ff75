"""Under gaps, the flipped entries of a nearly noiseless binary signal do not pass for components."""

import numpy as np
import pytest

import symlr


@pytest.fixture(scope="module")
def model():
    return symlr.SpikedModel(likelihood="bernoulli(p + w)")


def observed(rng, signs):
    """Return the signs as 0 and 1, with 1% of them flipped and 10% missing."""
    return np.where(rng.random(signs.shape) < 0.1, np.nan, rng.random(signs.shape) < 0.5 + 0.49 * signs)


@pytest.mark.parametrize("seed", [1, 3])
@pytest.mark.parametrize("shape", [(60, 150), (150,)], ids=["rectangle", "symmetric"])
def test_the_rank_is_one_and_gamma_is_right(model, shape, seed):
    rng = np.random.default_rng(seed)
    sides = [rng.choice([-1, 1], length) for length in shape]
    y = observed(rng, np.outer(sides[0], sides[-1]))
    if len(shape) == 1:
        y = np.triu(y, 1) + np.triu(y, 1).T
    found = model.estimate(y)
    assert (found.rank, found.gamma) == (1, pytest.approx(0.49 * shape[0] ** 0.5, rel=0.02))


def test_a_small_block_that_is_really_there_still_counts(model):
    rng = np.random.default_rng(0)
    signs = np.outer(rng.choice([-1, 1], 60), rng.choice([-1, 1], 150))
    signs[:8, :15] *= -1
    assert model.estimate(observed(rng, signs)).rank == 2
