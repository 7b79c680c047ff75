"""The data's methods run on the Fisher matrix when the score is linear in y, and only then."""

import pytest

import symlr


@pytest.mark.parametrize(
    ("channel", "is_linear"),
    [("poisson(3*exp(w))", True), ("2 + z - w", True), ("relu(z + w)", False), ("floor(z + w)", False)],
)
def test_pca_of_the_data_is_that_of_the_transform_y(channel, is_linear):
    model = symlr.SpikedModel(channel, prior="rademacher")
    (row,) = model.simulate(2, n=120, samples=1, rng=0, methods="pca,data_pca", transform="y").rows
    assert row["data_pca"] == pytest.approx(row["transform_pca"], abs=1e-5)  # which has a matrix of its own
    assert (row["data_pca"] == row["pca"]) == is_linear
