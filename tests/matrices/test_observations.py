"""However a matrix is stored, its blocks, its strips and its samples show the same entries."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse

from symlr.matrices.entrywise import operator
from symlr.matrices.observed import Observations, Units, random_mask
from symlr.matrices.operators import dense
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.matrices.validation import checked_matrix


def from_strips(data, side):
    lines = np.full(data.shape if side == ROWS else data.shape[::-1], np.nan)
    for strip in data.strips(side, float):
        own, partners, values = np.broadcast_arrays(*strip.places(), strip.values)
        is_seen = ~np.isnan(values)
        lines[own[is_seen], partners[is_seen]] = values[is_seen]
    return lines if side == ROWS else lines.T


@pytest.mark.parametrize(
    ("storage", "symmetric", "view"), list(product(["array", "sparse", "listed"], [False, True], ["", "mask", "units"]))
)
def test_every_way_of_reading_shows_the_same_entries(storage, symmetric, view):
    rng, shape = np.random.default_rng(0), (30, 30 if symmetric else 17)
    y = np.where(rng.random(shape) < (0.9 if storage == "listed" else 0.1), np.nan, rng.poisson(0.7, shape))
    if symmetric:
        y = np.tril(y, -1) + np.tril(y, -1).T + np.diag(np.full(30, np.nan))
    data = checked_matrix(sparse.csr_array(y) if storage == "sparse" else y, symmetric).listed_if_mostly_missing()
    assert (data.is_listed, data.has_implicit_zeros) == (storage == "listed", storage == "sparse")
    if view == "mask":
        mask = random_mask(shape, symmetric, 0.3, rng)
        data, y = data.without(mask), np.where(mask(*np.indices(shape)), np.nan, y)
    if view == "units":
        data, y = data.in_units(Units(np.ones(shape[1]), np.full(shape[1], 4.0))), (y - 1) / 4

    is_off_diagonal = ~np.eye(*shape, dtype=bool)
    np.testing.assert_array_equal(dense(data, float)[is_off_diagonal], y[is_off_diagonal])
    np.testing.assert_array_equal(from_strips(data, ROWS), y)
    np.testing.assert_array_equal(from_strips(data, COLUMNS), y)
    assert operator(data, np.cos).matmat(np.eye(shape[1])) == pytest.approx(np.nan_to_num(np.cos(y)))
    for sample in (data.sample(10_000, rng), data.stratified_sample(10_000, rng)):
        assert len(sample.values) == np.isfinite(y).sum() // (1 + symmetric)
        np.testing.assert_array_equal(sample.values, y[sample.rows, sample.columns])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_stratified_sample_keeps_rare_links_and_weighs_them_by_their_share(store):
    links = np.tril(np.random.default_rng(0).random((400, 400)) < 0.002, -1).astype(float)
    data = Observations(store(links), symmetric=True)
    rows, columns, values, shares = data.stratified_sample(1000, np.random.default_rng(1))
    assert len(values) == pytest.approx(1000, rel=0.1)
    assert values.sum() == links.sum()
    assert values @ shares == pytest.approx(links.sum() / data.places)
    np.testing.assert_array_equal(values, links[rows, columns])
