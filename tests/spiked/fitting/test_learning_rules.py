"""A case for each rule of thumb in fitting, which goes wrong without that rule."""

import networkx as nx
import numpy as np
import pytest
from spiked_support import model

import symlr


def test_weaker_outliers_of_another_origin_do_not_raise_the_rank_of_a_given_prior():
    rng, n = np.random.default_rng(0), 300
    x, noise = rng.choice([-1, 1], (n, 4)), rng.standard_normal((n, n))
    with pytest.warns(symlr.SymlrWarning, match="fits best at rank 1, but the spectrum has 4 outliers"):
        found = model().estimate((x * [4, 2, 2, 2]) @ x.T / n**0.5 + (noise + noise.T) / 2**0.5, method="pca")
    assert (found.outliers, found.rank, found.predicted_mse) == (4, 1, None)


def test_under_a_prior_a_clear_outlier_is_fitted_though_the_test_is_cautious():
    graph = nx.Graph(nx.karate_club_graph().edges)
    with pytest.warns(symlr.SymlrWarning, match="below the bulk"):  # the club's hubs link to its quiet members
        found = model(likelihood="bernoulli(0.135 + w)").estimate(graph)
    assert (found.detected, found.rank) == (False, 1)


def test_a_strong_signal_in_the_squared_entries_does_not_move_a_learned_gamma():
    spiked = model(prior="normal")
    sample = spiked.sample(6, n=200, rng=0)
    assert spiked.estimate(sample.y).gamma == pytest.approx(6 * np.mean(sample.x**2), rel=0.05)


def test_a_rectangle_in_which_only_the_rows_differ_is_called_that():
    # Each column has the same sum, so there is no interaction to measure; the rows' means differ all the same.
    rng = np.random.default_rng(0)
    y = rng.standard_normal((400, 100)) + 0.06 * rng.choice([-1, 1], (400, 1))
    with pytest.warns(symlr.SymlrWarning, match="Only the means of the rows"):
        assert model(prior=None).estimate(y - y.mean(axis=0)).rank == 0
