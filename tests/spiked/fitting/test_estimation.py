import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from spiked_support import PAPER_PRIOR, STUDENT, error, fisher, model

import symlr
from symlr.api.data import read_data
from symlr.matrices.entrywise import operator
from symlr.matrices.tracy_widom import tracy_widom_tail
from symlr.protocols import Statistic
from symlr.spiked.fitting.fisher_matrix import FisherMatrix
from symlr.spiked.fitting.main_effects import rank_one_from_main_effects

CHANNELS = [
    ("z + w", "sparse_rademacher(0.5)", "student(4)", 6),
    ("abs(z + w)", PAPER_PRIOR, None, 1.1),
    (STUDENT[0], "rademacher", STUDENT[1], 2.1),
]


def test_amp_is_the_textbook_iteration():
    spiked, n, gamma = model("abs(z + w)", PAPER_PRIOR), 500, 1.0
    y = spiked.sample(gamma, n=n, rng=0).y
    a, atoms, snr = gamma**2 * (y**2 - 1) / 2 / n**0.5 * (1 - np.eye(n)), 2 + np.array([-1, 1]) / 2**0.5, gamma**4 / 2
    history = spiked.estimate(y, gamma=gamma, dtype=np.float64).history
    previous, mean, variance = np.zeros(n), np.full(n, 2.0), 0
    for found in history[:6]:
        assert found == pytest.approx(mean, abs=1e-10)
        weights = np.exp(
            np.outer(a @ mean - snr * np.mean(variance) * previous, atoms) - snr * np.mean(mean**2) * atoms**2 / 2
        )
        weights /= weights.sum(axis=1, keepdims=True)
        previous, mean, variance = mean, weights @ atoms, weights @ atoms**2 - (weights @ atoms) ** 2


@pytest.mark.parametrize(("formula", "prior", "noise", "gamma"), CHANNELS)
def test_learning_costs_little(formula, prior, noise, gamma):
    spiked = model(formula, prior, noise)
    sample, k = spiked.sample(gamma, n=1500, rng=3), spiked.fisher.index
    oracle, learned = spiked.estimate(sample.y, gamma=gamma), spiked.estimate(sample.y)
    assert learned.gamma == pytest.approx(gamma, rel=0.05)
    assert error(sample, learned, k) < error(sample, oracle, k) + 0.02
    assert learned.predicted_mse == pytest.approx(error(sample, learned, k), abs=0.03)
    blind = model(formula, None, noise).estimate(sample.y)
    assert error(sample, blind, k, normalised=True) < error(sample, oracle, k) + 0.05
    assert blind.gamma == pytest.approx(gamma * np.mean(sample.x ** (2 * k)) ** (1 / k), rel=0.05)
    assert (blind.rank, blind.detected, blind.converged, blind.mean.shape) == (1, True, True, (1500,))
    atoms = np.unique(sample.x)
    assert oracle.x == pytest.approx(atoms[np.abs(oracle.mean[:, None] - atoms**k).argmin(axis=1)])


def test_the_noise_scale_is_fitted_together_with_the_spike():
    free = model("abs(z + w)", PAPER_PRIOR, "normal(0, s)")
    sample = free.subs(s=1).sample(1, n=1200, rng=0)
    oracle, found = free.subs(s=1).estimate(sample.y, gamma=1), free.estimate(sample.y)
    assert np.sqrt(np.mean(sample.y**2)) > 1.05  # what a fit to p(y|0) would give
    assert found.parameters == {"s": pytest.approx(1, abs=0.01)}
    assert found.gamma == pytest.approx(1, rel=0.05)
    assert error(sample, found, 2) < error(sample, oracle, 2) + 0.02


def test_two_parameters_and_a_base_rate():
    free = model("mu + z + w", noise="laplace(0, b)")
    found = free.estimate(free.subs(mu=40, b=0.01).sample(0.03, n=300, rng=0).y)
    assert found.parameters == {"b": pytest.approx(0.01, rel=0.03), "mu": pytest.approx(40, abs=1e-3)}
    graph = model(likelihood="bernoulli(p + w)")
    sample = graph.subs(p=0.05).sample(0.7, n=400, rng=0)
    found = graph.estimate(sparse.csr_array(sample.y))
    assert found.parameters["p"] == pytest.approx(0.05, rel=0.05)
    assert error(sample, found) < 0.1


def test_a_fitted_parameter_makes_no_signal_out_of_noise():
    free = model("abs(z + w)", PAPER_PRIOR, "normal(0, s)")
    found = free.estimate(free.subs(s=2).sample(0, n=300, rng=0).y)
    assert (found.detected, found.gamma, found.rank) == (False, 0, 0)
    assert found.parameters["s"] == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize(("formula", "message"), [("z + a*w", "cannot tell it from gamma"), ("z + w + a + b", "apart")])
def test_parameters_that_data_cannot_tell_are_refused(formula, message):
    with pytest.raises(symlr.InputError, match=message):
        model(formula).estimate(model().sample(2, n=100, rng=0).y)


def test_missing_entries_cost_what_is_predicted_and_can_be_filled():
    spiked = model("z + w + 5", missing=0.3)
    sample = spiked.sample(2.5, n=1200, rng=0)
    found = spiked.estimate(sample.y, gamma=2.5)
    assert error(sample, found) == pytest.approx(spiked.predict(2.5).amp[0], abs=0.04)
    filled, gaps = found.filled(), np.isnan(sample.y) | np.eye(1200, dtype=bool)
    assert np.array_equal(filled[~gaps], sample.y[~gaps])
    assert np.abs(filled - 5 - 2.5 / 1200**0.5 * np.outer(found.mean, found.mean))[gaps].max() < 1e-8


def test_a_row_that_is_seldom_seen_is_reported_as_unsure():
    sample = model().sample(3, n=600, rng=0)
    hidden = np.random.default_rng(0).random((600, 600)) < 0.95 * (np.arange(600) < 200)[:, None]
    hidden[0] = True
    found = model().estimate(np.where(hidden | hidden.T, np.nan, sample.y), gamma=3)
    wrong = (found.mean * np.sign(found.mean @ sample.x) - sample.x) ** 2
    assert found.variance[0] == pytest.approx(1)
    assert found.variance[:200].mean() == pytest.approx(wrong[:200].mean(), abs=0.15)
    assert found.variance[200:].mean() < 0.1 < 0.5 < found.variance[:200].mean()


def test_the_tail_of_tracy_and_widom_matches_its_tables():
    assert [tracy_widom_tail(s) for s in (-1.2686, 0.4501, 2.0234)] == pytest.approx([0.5, 0.1, 0.01], rel=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"noise": "cauchy"},
        {"formula": "abs(z + w)", "aspect": 0.5, "missing": 0.4},
        {"likelihood": "bernoulli(0.03 + w)"},
    ],
)
@pytest.mark.filterwarnings("ignore::symlr.SymlrWarning")
def test_pure_noise_is_seldom_detected(options):
    spiked = model(prior=PAPER_PRIOR, **options)
    blind = symlr.SpikedModel(spiked.fisher)
    p_values = np.array([blind.estimate(spiked.sample(0, n=120, rng=i).y).p_value for i in range(60)])
    assert np.sum(p_values < 0.05) <= 7  # by chance once in a hundred
    assert np.sum(p_values < 0.8) >= 10


@pytest.mark.parametrize(
    ("formula", "prior", "gamma"), [("z + w", "rademacher", 2.5), ("abs(z + w)", "{-1: 1/3, 0: 1/3, 1: 1/3}", 3)]
)
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.filterwarnings("ignore:.*expansion in w")
def test_the_rank_is_chosen_from_the_outliers(formula, prior, gamma, rank):
    y = model(formula, prior, rank=rank).sample(gamma, n=900, rng=rank).y
    assert model(formula, None).estimate(y, method="pca").rank == rank
    assert model(formula, prior).estimate(y, method="pca").rank == rank


@pytest.mark.filterwarnings("ignore:.*expansion in w")
def test_rank_two_through_a_fold_gives_three_outliers():
    spiked = model("abs(z + w)", "uniform(-1.7, 1.7)", rank=2)
    found = spiked.estimate(spiked.sample(2, n=900, rng=0).y, gamma=2, method="denoised_pca")
    assert (found.outliers, found.mean.shape) == (3, (900, 3))


def test_a_rectangle_with_its_priors_and_rank_learned():
    spiked = model(prior="sparse_rademacher(0.3)", column_prior="{1: 1/2, 2: 1/2}", aspect=0.5, rank=2)
    sample = spiked.sample(5, n=1000, rng=0)
    oracle, blind = spiked.estimate(sample.y, gamma=5), model(prior=None).estimate(sample.y, gamma=5)
    assert blind.column_mean.shape[0] == blind.column_variance.shape[0] == 500
    assert error(sample, blind) < error(sample, oracle) + 0.05


def test_communities_of_a_real_graph():
    graph = nx.karate_club_graph()
    names = [f"member {node}" for node in graph]
    frame = pd.DataFrame(nx.to_numpy_array(graph, weight=None), names, names)
    found = model(likelihood="bernoulli(0.14 + w)", prior="communities(2)").estimate(frame, gamma=1.5)
    agreement = np.mean(found.x.argmax(axis=1) == [graph.nodes[node]["club"] == "Officer" for node in graph])
    assert max(agreement, 1 - agreement) > 0.9
    assert found.names == names


def test_sparse_data_stay_sparse():
    n, rng = 60_000, np.random.default_rng(0)
    rows, columns = rng.integers(n, size=(2, 400_000))
    kept = (rows > columns) & ((rows % 2 == columns % 2) | (rng.random(len(rows)) < 0.1))
    graph = sparse.csr_array((np.ones(kept.sum(), bool), (rows[kept], columns[kept])), (n, n))
    matrix = operator(read_data(graph, True).data, lambda y: y - 1)
    degrees = (graph.astype(int) + graph.T).sum(axis=1)
    assert matrix.matmat(np.ones((n, 1)))[:, 0] == pytest.approx(degrees - (n - 1))


@pytest.mark.parametrize("method", ["pca", "denoised_pca", "linearised_amp", "data_pca", "transform_pca"])
def test_each_method_reaches_its_prediction(method):
    spiked, transform = model(noise="laplace"), "-tanh(y)" if method == "transform_pca" else None
    sample = spiked.sample(3, n=900, rng=0)
    found = spiked.estimate(sample.y, gamma=3, method=method, transform=transform)
    wanted = spiked.predict(3, transform=transform)[method][0]
    assert (error(sample, found), found.predicted_mse) == pytest.approx((wanted, wanted), rel=0.25, abs=0.02)


def test_data_from_another_channel_are_reported():
    y = model().sample(2, n=200, rng=0).y
    with pytest.raises(symlr.InputError, match="cannot produce"):
        model("abs(z + w)", PAPER_PRIOR).estimate(y)
    for wrong, message in ((2 * y, "mean square is"), (y + 0.5, "mean is")):
        with pytest.warns(symlr.SymlrWarning, match=message):
            model().estimate(wrong, method="pca")


def test_running_out_of_steps_is_reported():
    with pytest.warns(symlr.ConvergenceWarning, match="did not converge in 2 steps"):
        found = model().estimate(model().sample(2, n=200, rng=0).y, gamma=2, steps=2)
    assert (found.converged, found.history.shape) == (False, (3, 200))
    assert np.array_equal(pickle.loads(pickle.dumps(found)).mean, found.history[-1])


@pytest.mark.filterwarnings("ignore::symlr.SymlrWarning")
@pytest.mark.parametrize("prior", [None, "rademacher", "normal", "bernoulli(0.1)", "communities(3)"])
@pytest.mark.parametrize("gamma", [None, 0, 2, 1e5])
def test_awkward_data_never_give_nan(prior, gamma):
    spike = np.zeros((12, 12))
    spike[3, 4] = spike[4, 3] = 1e30
    for y in (np.zeros((12, 12)), np.ones((12, 12)), spike, np.ones((2, 2)), 1e-30 * np.ones((5, 5))):
        found = symlr.SpikedModel(fisher("z + w"), prior=prior).estimate(y, gamma=gamma, steps=40)
        numbers = [found.mean, found.variance, found.gamma, found.p_value, found.predicted_mse, found.eigenvalues]
        assert all(np.isfinite(part).all() for part in numbers if part is not None)


def test_the_main_effects_give_back_the_mean_that_a_fitted_scale_took():
    # Under the fold, a row with a stronger signal is noisier too. Mistaken for signal, that took a third off the mean.
    spiked, n, ratios = model("abs(z + w)", PAPER_PRIOR), 1000, []
    for seed in range(8):
        y = spiked.sample(1.3, n=n, rng=seed).y
        scale = np.mean(y**2)
        score = Statistic(lambda values, scale=scale: values**2 - scale, 2, 1.0, 2.0)
        matrix = FisherMatrix(read_data(y, True).data, score, float, np.random.default_rng(0))
        left, right = rank_one_from_main_effects(matrix)
        ratios.append(left.mean() * right.mean() * (2 * n) ** 0.5 / (scale - 1))
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)  # three standard errors


def test_a_learned_exponent_is_derived_once_and_at_a_short_fraction(monkeypatch):
    free, given, subs = model(noise="exp(-abs(z)**p/s)"), [], symlr.Channel.subs
    y = free.subs(p=1.5, s=2).sample(3, n=250, rng=0).y
    monkeypatch.setattr(symlr.Channel, "subs", lambda self, values: given.append(values) or subs(self, values))
    assert free.estimate(y).parameters == pytest.approx({"p": 1.5, "s": 2}, rel=0.08)
    values = given[-1]
    assert values["p"].denominator < 10_000


def test_a_location_keeps_the_digits_that_the_noise_resolves():
    found = model("mu + z + w").estimate(model().sample(3, n=200, rng=0).y + 123456789.25)
    assert (found.parameters["mu"] - 123456789.25, found.rank) == (pytest.approx(0, abs=0.03), 1)


def test_a_signal_of_the_opposite_sign_is_pointed_out():
    with pytest.warns(symlr.SymlrWarning, match="write -w for w"):
        assert not model().estimate(-model().sample(3, n=200, rng=0).y).detected


def test_a_strong_signal_draws_a_warning_only_where_the_channel_bends():
    linear, bent = model(prior="normal"), model(likelihood="bernoulli(sigmoid(w - 2))", prior="normal")
    assert not linear.estimate(linear.sample(100, n=500, rng=0).y, gamma=100).warnings
    with pytest.warns(symlr.SymlrWarning, match="expansion in w means little"):
        bent.estimate(bent.sample(12, n=300, rng=0).y, gamma=12)


def test_data_that_cannot_fit_the_request_are_refused():
    for y, message in ((np.zeros((9, 9)), "hold only 0"), (np.full((9, 9), np.nan), "Too few entries")):
        with pytest.raises(symlr.InputError, match=message):
            model(noise="normal(0, s)").estimate(y)


def test_a_frame_of_numbers_stored_as_objects_is_read():
    y = model().sample(3, n=50, rng=0).y
    assert np.array_equal(read_data(pd.DataFrame(y).astype(object), True).data.values, y)


def test_hubs_of_a_sparse_graph_do_not_mislead_what_is_learned():
    graph = model(likelihood="bernoulli(p + w)")
    sample = graph.subs(p=0.004).sample(0.1, n=2000, rng=0)  # eight links to a node
    y = sparse.csr_array(sample.y)
    oracle, found = graph.subs(p=0.004).estimate(y, gamma=0.1), graph.estimate(y)
    assert found.parameters["p"] == pytest.approx(0.004, rel=0.04)  # three standard errors
    assert error(sample, found) < error(sample, oracle) + 0.05 < 0.55
