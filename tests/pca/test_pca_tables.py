"""The default on tables of measurements, and inputs on which a fit could collapse."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.preprocessing import scale

import symlr
from symlr import FisherPCA

COUNTS, STUDENT = "poisson(exp(w))", {"channel": "z + w", "noise": "student(nu, 0, s)"}


def planted(rng, rows=150, columns=60, rank=2):
    return rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns))


@pytest.mark.parametrize(
    "arguments",
    [{}, {"likelihood": "normal(w, sqrt(v))", "per_column": "v"}, {"noise": "student(5, 0, s)", "per_column": "s"}],
)
def test_the_fit_does_not_depend_on_a_column_s_unit_or_origin(arguments):
    y, rng = load_wine().data, np.random.default_rng(0)
    unit, origin = 10 ** rng.uniform(-6, 6, 13), rng.normal(0, 1e6, 13)
    plain, changed = FisherPCA(**arguments).fit(y), FisherPCA(**arguments).fit((y + origin) * unit)
    assert plain.n_components_ >= 3
    assert changed.scores_ == pytest.approx(plain.scores_, abs=1e-3)
    assert (changed.fitted_mean() / unit - origin - plain.fitted_mean()) / y.std(0) == pytest.approx(0, abs=1e-3)
    ((name, value),) = plain.parameters_.items()
    assert changed.parameters_[name] == pytest.approx(value * unit ** (2 if name == "v" else 1), rel=1e-3)


def test_the_default_is_factor_analysis_and_its_parts_add_up():
    rng = np.random.default_rng(1)
    y = (planted(rng, 800, 12) + rng.uniform(0.5, 1.5, 12) * rng.normal(size=(800, 12))) * 10 ** rng.uniform(-2, 2, 12)
    pca, peer = FisherPCA().fit(y), FactorAnalysis(2, svd_method="lapack", tol=1e-6).fit(scale(y))
    assert pca.parameters_["s"] == pytest.approx(peer.noise_variance_**0.5 * y.std(0), rel=0.03)  # a standard error
    assert (pca.column_offset_ + pca.scores_ @ pca.components_ - pca.fitted_mean()) / y.std(0) == pytest.approx(
        0, abs=1e-4
    )
    assert (pca.components_ / pca.scale_) @ (pca.components_ / pca.scale_).T == pytest.approx(np.eye(2), abs=1e-6)
    assert pca.score(y) * 12 == pytest.approx(peer.score(scale(y)) - np.log(y.std(0)).sum(), abs=0.05)


def test_the_first_score_is_the_main_direction():
    y = load_iris().data
    assert abs(np.corrcoef(FisherPCA().fit_transform(y)[:, 0], PCA(1).fit_transform(scale(y))[:, 0])[0, 1]) > 0.99


@pytest.mark.parametrize(("rows", "columns", "rank"), [(60, 3, 1), (200, 6, 2), (40, 15, 3), (12, 200, 2)])
def test_a_narrow_table_has_its_rank_and_none_once_shuffled(rows, columns, rank):
    rng = np.random.default_rng(2)
    y = planted(rng, rows, columns, rank) + 0.3 * rng.normal(size=(rows, columns))
    assert FisherPCA().fit(y).n_components_ == rank
    assert FisherPCA().fit(rng.permuted(y, axis=0)).n_components_ == 0


def test_a_small_table_of_counts_has_a_component_only_if_rows_and_columns_depend():
    rng, dependence = np.random.default_rng(0), np.outer(np.linspace(-1, 1, 8), [-0.9, -0.3, 0.3, 0.9])
    assert FisherPCA(likelihood=COUNTS).fit(rng.poisson(1000 * np.exp(dependence))).n_components_ == 1
    assert FisherPCA(likelihood=COUNTS).fit(rng.poisson(np.outer(np.arange(1, 9), [30, 5, 90, 20]))).n_components_ == 0


def test_thin_columns_of_ratings_borrow_from_the_others():
    rng = np.random.default_rng(3)
    stars = np.clip(np.round(3 + rng.normal(0, 0.4, 200) + rng.normal(size=(100, 200))), 1, 5)
    seen = rng.random(stars.shape) < rng.uniform(0.01, 0.2, 200)
    errors = FisherPCA().fit(np.where(seen, stars, np.nan)).fitted_mean() - stars
    assert np.std(errors[:, seen.sum(axis=0) < 4]) < 1.05 * np.std(stars)


@pytest.mark.parametrize("arguments", [{}, {"noise": "normal(0, s)"}])
@pytest.mark.parametrize("kind", ["constant", "quiet", "duplicate", "far"])
def test_one_odd_column_does_not_hide_the_others(kind, arguments):
    rng = np.random.default_rng(0)
    signal = planted(rng)
    y = signal + 0.5 * rng.normal(size=signal.shape)
    y[:, 0] = {"constant": 7, "quiet": 1e-3 * rng.normal(size=150), "duplicate": y[:, 1], "far": y[:, 0] + 1e8}[kind]
    pca = FisherPCA(**arguments).fit(y)
    assert pca.n_components_ in ((2, 3) if kind == "duplicate" else (2,))
    assert np.linalg.norm((pca.fitted_mean() - signal)[:, 2:]) < 0.15 * np.linalg.norm(signal)
    assert pca.fitted_mean()[:, 0] == pytest.approx(y[:, 0], abs=1e-9 if kind == "constant" else 2)


def test_a_table_without_noise_is_fitted_exactly():
    y = planted(np.random.default_rng(4), 60, 10)
    pca = FisherPCA().fit(y)
    assert pca.n_components_ == 2
    assert pca.fitted_mean() == pytest.approx(y, abs=1e-3)


def test_heavy_tails_do_not_collapse_on_ties():
    clean, rng = load_digits().data[:300], np.random.default_rng(0)
    y = np.where(rng.random(clean.shape) < 0.05, 48, clean)
    pca = FisherPCA(**STUDENT).fit(y)
    assert pca.parameters_["s"] > 1
    assert np.std(pca.fitted_mean() - clean) < 0.7 * np.std(clean - clean.mean(axis=0))


def test_a_converged_fit_has_settled_parameters():
    rng = np.random.default_rng(0)
    y = planted(rng, 200, 20, 3) + 0.5 * rng.normal(size=(200, 20))
    assert FisherPCA(**STUDENT).fit(y).parameters_["s"] == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize(("count", "size"), [(2, 20), (2, 100), (3, 50)])
def test_disjoint_cliques_are_told_apart(count, size):
    graph = nx.caveman_graph(count, size)
    pca = FisherPCA(likelihood="bernoulli(sigmoid(w))").fit(graph)
    assert pca.n_components_ == count - 1
    assert np.abs(pca.fitted_mean() - nx.to_numpy_array(graph))[~np.eye(count * size, dtype=bool)].mean() < 0.02


def test_counts_of_a_million_are_fitted():
    rng = np.random.default_rng(0)
    mean = np.exp(14 + 0.4 * planted(rng))
    pca = FisherPCA(likelihood="negative_binomial(exp(w), r)").fit(rng.negative_binomial(5, 5 / (5 + mean)))
    assert (pca.n_components_, pca.parameters_["r"]) == (2, pytest.approx(5, rel=0.1))
    assert np.std(np.log(pca.fitted_mean() / mean)) < 0.2


def test_fitted_means_stay_in_the_domain_of_the_law():
    rng = np.random.default_rng(2)
    counts = rng.poisson(np.maximum(4 + 1.7 * planted(rng, 100), 0)).astype(float)
    counts[rng.random(counts.shape) < 0.3] = np.nan
    pca = FisherPCA(likelihood="poisson(4 + w)", holdout=0.1).fit(counts)
    assert (pca.fitted_mean() >= 0).all()
    assert pca.holdout_["error"] < pca.holdout_["offsets_error"]


def test_a_lone_value_is_missing_to_transform_too():
    rng = np.random.default_rng(0)
    y = planted(rng, 120, 40) + rng.normal(size=(120, 40))
    y[3, 4] = 9999
    with pytest.warns(symlr.SymlrWarning, match="value 9999 at row 4, column 5"):
        pca = FisherPCA().fit(y)
    with pytest.warns(symlr.SymlrWarning, match="value 9999 at row 2, column 5"):
        assert pca.transform(y[2:5]) == pytest.approx(pca.scores_[2:5], abs=0.05)


def test_a_value_where_the_density_is_zero_or_infinite_is_refused():
    y = np.random.default_rng(0).beta(4, 4, (30, 10))
    y[2, 3] = 0
    with pytest.raises(symlr.InputError, match="cannot give the value 0, at row 3, column 4"):
        FisherPCA(likelihood="beta(k*sigmoid(w), k*(1 - sigmoid(w)))").fit(y)
    assert FisherPCA(likelihood="exponential(exp(w))").fit(y).converged_


def test_a_column_of_dates_is_refused_by_name():
    with pytest.raises(symlr.InputError, match=r"'day'.*dates"):
        FisherPCA().fit(pd.DataFrame(np.eye(4)).assign(day=pd.date_range("2020", periods=4)))
