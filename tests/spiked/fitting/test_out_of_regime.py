"""`estimate` outside the spiked model's regime: it copes, or it names the cause."""

import numpy as np
import pytest
from scipy import sparse
from spiked_support import error, fisher, model

import symlr
from symlr.priors.mixture import Mixture


def in_blocks(rng, n, m):
    """Return a mask in which a row mostly sees the columns of its own group."""
    is_alike = rng.integers(3, size=(n, 1)) == rng.integers(3, size=m)
    return rng.random((n, m)) < np.outer(rng.gamma(5, 0.2, n), rng.gamma(3, 1 / 3, m)) * np.where(is_alike, 0.8, 0.1)


def stars(rng, n=160, m=200):
    truth = 3.5 + 0.4 * rng.standard_normal((n, 1)) + 0.45 * rng.standard_normal(m)
    truth += 0.35 * np.outer(rng.standard_normal(n), rng.standard_normal(m))
    return np.clip(np.round(truth + 0.8 * rng.standard_normal((n, m))), 1, 5), in_blocks(rng, n, m)


def strong(rng, shape, rank, missing):
    truth = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    return truth, np.where(rng.random(shape) < missing, np.nan, truth + rng.standard_normal(shape))


def graph_with_degrees(rng, n, mean_degree, shape):
    sizes = rng.gamma(shape, 1 / shape, n)
    lower = np.tril(rng.random((n, n)) < np.outer(sizes, sizes) * mean_degree / n, -1)
    return sparse.csr_array((lower | lower.T).astype(float))


def root_mean_square(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.parametrize("covariances", [0, 1, 4])
def test_a_precision_for_each_row_agrees_with_one_row_at_a_time(covariances):
    rng = np.random.default_rng(0)
    roots, factors = rng.standard_normal((covariances, 3, 3)), rng.standard_normal((6, 3, 3))
    law = Mixture(
        rng.standard_normal((4, 3)), np.arange(1, 5) / 10, roots @ roots.transpose(0, 2, 1) if covariances else None
    )
    a, b = factors @ factors.transpose(0, 2, 1), rng.standard_normal((6, 3))
    singly = [law.denoise(a[i], b[i : i + 1]) for i in range(6)]
    for together, *parts in zip(law.denoise(a, b), *singly, strict=True):
        assert together == pytest.approx(np.concatenate(parts), abs=1e-10)


@pytest.mark.parametrize("noise", ["normal(m, s)", "normal(3.5, s)"])
def test_ratings_with_gaps_in_blocks_are_filled_better_than_by_row_and_column_means(noise):
    y, seen = stars(np.random.default_rng(0))
    data = np.where(seen, y, np.nan)
    columns = np.nanmean(data, axis=0)
    means = columns + np.nanmean(data - columns, axis=1, keepdims=True)
    found = model(prior=None, noise=noise).estimate(data)
    filled = found.filled()
    assert root_mean_square((filled - y)[~seen]) < root_mean_square((means - y)[~seen])
    assert filled.min() > 0
    assert filled.max() < 6.5
    assert (found.converged, found.detected, found.outliers, found.rank) == (True, True, 3, 3)


def test_with_gaps_in_blocks_a_normal_prior_reaches_the_fixed_point_of_variational_bayes():
    spiked, rng = model(prior="normal", column_prior="normal", aspect=1.25), np.random.default_rng(1)
    sample, seen = spiked.sample(12, n=160, rng=rng), in_blocks(rng, 160, 200)
    found = spiked.estimate(np.where(seen, sample.y, np.nan), gamma=12, dtype=np.float64)
    scale, v = 12 / 160**0.5, found.column_mean
    precision = 1 + scale**2 * seen @ v**2
    assert found.variance == pytest.approx(1 / precision, rel=1e-3)
    onsager = scale**2 * seen @ found.column_variance
    assert found.mean == pytest.approx(scale * (seen * sample.y) @ v / (precision + onsager), abs=1e-3)
    assert found.predicted_mse == pytest.approx(error(sample, found), rel=0.3)


def test_under_harmful_gaps_a_learned_prior_still_finds_its_atoms():
    sample = model(rank=2, missing=0.5).sample(4, n=200, rng=1)
    assert error(sample, model(prior=None).estimate(sample.y, gamma=4)) < 0.06  # a normal prior gives 0.23


def test_a_spectral_method_warns_of_gaps_in_blocks():
    y, seen = stars(np.random.default_rng(0))
    with pytest.warns(symlr.SymlrWarning, match="gaps distort the spectrum"):
        model(prior=None, noise="normal(3.5, 1)").estimate(np.where(seen, y, np.nan), method="pca")


def test_a_strong_signal_does_not_pass_for_noise():
    truth, y = strong(np.random.default_rng(0), (90, 200), 3, 0.75)
    found = model(prior=None, noise="normal(0, s)").estimate(y)
    assert np.nanstd(y) > 1.9
    assert (found.parameters["s"], found.rank, found.converged) == (pytest.approx(1, abs=0.1), 3, True)
    assert root_mean_square((found.filled() - truth)[np.isnan(y)]) < 0.65


@pytest.mark.parametrize("seed", [0, 4])
def test_components_that_the_gaps_hide_from_the_spectrum_are_found(seed):
    rng = np.random.default_rng(seed)
    truth = (rng.standard_normal((100, 2)) * [8, 0.7]) @ rng.standard_normal((2, 150))
    y = np.where(rng.random(truth.shape) < 0.7, np.nan, truth + rng.standard_normal(truth.shape))
    found = model(prior=None).estimate(y)
    assert (found.outliers, found.rank) == (2, 2)
    assert root_mean_square((found.filled() - truth)[np.isnan(y)]) < 0.5  # the second component alone is 0.7


@pytest.mark.parametrize("seed", [0, 1, 4])
def test_a_strong_signal_with_few_entries_to_a_column_draws_a_warning(seed):
    _, y = strong(np.random.default_rng(seed), (30, 100), 4, 0.72)
    with pytest.warns(symlr.SymlrWarning, match="too strong for the expansion.*FisherPCA"):
        model(prior=None, noise="normal(0, s)").estimate(y)


def test_filled_probabilities_span_the_whole_range():
    rng = np.random.default_rng(0)
    chances = np.where(np.outer(rng.choice([-1, 1], 60), rng.choice([-1, 1], 150)) > 0, 0.99, 0.01)
    gaps = rng.random(chances.shape) < 0.1
    y = np.where(gaps, np.nan, rng.random(chances.shape) < chances)
    filled = model(prior=None, likelihood="bernoulli(p + w)").estimate(y).filled()[gaps]
    assert 0 < filled.min() < 0.02 < 0.98 < filled.max() < 1
    assert np.abs(filled - chances[gaps]).mean() < 0.03


@pytest.mark.parametrize(("likelihood", "mean_degree", "rank"), [("p", 4, 0), ("0.008", 4, 0), ("p", 12, 1)])
@pytest.mark.filterwarnings("ignore:.*expansion in w", "ignore:.*do not look like")
def test_a_random_graph_with_uneven_degrees_is_called_that(likelihood, mean_degree, rank):
    graph = graph_with_degrees(np.random.default_rng(2), 500, mean_degree, 3)
    with pytest.warns(symlr.SymlrWarning, match="only the degrees vary"):
        found = model(prior=None, likelihood=f"bernoulli({likelihood} + w)").estimate(graph)
    assert "only the degrees vary" in found.summary
    assert (found.detected, found.outliers, found.rank) == (rank > 0, rank, rank)


def test_communities_are_not_put_down_to_degrees():
    graph = model(likelihood="bernoulli(0.3 + w)").sample(3, n=200, rng=0).y
    found = model(prior=None, likelihood="bernoulli(0.3 + w)").estimate(graph)
    assert found.summary == "A signal stands out, with 1 outlier; it is fitted at rank 1."


@pytest.mark.parametrize(
    ("formula", "prior", "truth", "given", "fault"),
    [
        ("z + w", "rademacher", 1.5, 1000, "large"),
        ("z + w", "rademacher", 0, 3, "large"),
        ("z + w", "normal", 6, 3, "small"),
        ("z + w", "rademacher", 2, 0, "small"),
        ("abs(z + w)", "{0: 1/2, 1: 1/2}", 2.5, 4.5, "large"),
        ("abs(z + w)", "{0: 1/2, 1: 1/2}", 2.5, 1.2, "small"),
    ],
)
@pytest.mark.filterwarnings("ignore::symlr.SymlrWarning")
def test_a_gamma_that_the_spectrum_contradicts_draws_a_warning(formula, prior, truth, given, fault):
    spiked = model(formula, prior)
    y = spiked.sample(truth, n=400, rng=0).y
    assert spiked.estimate(y, gamma=given, steps=20).warnings[0].startswith(f"gamma = {given} is too {fault}")
    assert not spiked.estimate(y, gamma=truth).warnings


@pytest.mark.parametrize("prior", [None, "rademacher"])
@pytest.mark.parametrize(("truth", "given", "fault"), [(1, 2, "large"), (2, 1, "small")])
@pytest.mark.filterwarnings("ignore::symlr.SymlrWarning")
def test_a_rank_that_the_spectrum_contradicts_draws_a_warning(prior, truth, given, fault):
    y = model(rank=truth).sample(4, n=200, rng=0).y
    found = model(prior=prior, rank=given).estimate(y, method="denoised_pca")
    assert found.warnings[0].startswith(f"rank = {given} is too {fault}")


@pytest.mark.parametrize(
    ("options", "gamma"),
    [
        ({"prior": "rademacher", "rank": 1}, 1.1),
        ({"prior": "sparse_rademacher(0.1)", "rank": 1}, 30),
        ({"prior": "normal", "rank": 3}, 2),
        ({"prior": "normal", "rank": 2, "aspect": 0.3}, 4),
        ({"prior": "communities(4)"}, 8),
    ],
)
def test_the_true_gamma_and_rank_draw_no_warning(options, gamma):
    spiked = model(**options)
    for seed in range(15):
        assert not spiked.estimate(spiked.sample(gamma, n=150, rng=seed).y, gamma=gamma, method="pca").warnings


def test_a_fit_whose_factors_drift_has_converged():
    # More components than a learned prior can pin down: the factors keep moving long after their product has settled.
    _, y = strong(np.random.default_rng(0), (80, 150), 6, 0.65)
    found = symlr.SpikedModel(fisher("z + w")).estimate(y, steps=70)
    assert found.converged
    assert np.mean((found.history[-1] - found.history[-2]) ** 2) > 1e-9  # the tolerance on the factors themselves


@pytest.mark.parametrize("progress", [False, True])
def test_progress_is_shown_on_request(progress, capsys):
    model().estimate(model().sample(3, n=50, rng=0).y, progress=progress)
    out, err = capsys.readouterr()
    assert (out, "steps" in err) == ("", progress)
