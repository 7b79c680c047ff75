"""`FisherPCA` on made-up data, whose rank and parameters are known."""

import pickle

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import expit

import symlr
from symlr import FisherPCA
from symlr.matrices.listed import ListedEntries
from symlr.matrices.strips import Strip
from symlr.pca import sparse as large_sparse
from symlr.pca import spectrum
from symlr.pca.partners import Partners
from symlr.pca.scoring import Expansion, _trusted_share

COUNTS, LINKS = "poisson(exp(w))", "bernoulli(sigmoid(w))"


def signal(rng, shape=(400, 150), rank=3, size=0.6):
    rows, columns = (rng.normal(0, size, (n, rank)) for n in shape)
    return rows @ columns.T + rng.normal(0, 0.3, (shape[0], 1)) + rng.normal(0, 0.3, shape[1])


def graph(rng, nodes, degree, groups=1, inside=0.0):
    weights, labels = rng.gamma(2, 1 / 2, nodes), rng.integers(groups, size=nodes)
    affinity = 1 - inside + inside * groups * (labels[:, None] == labels)
    links = np.triu(rng.random((nodes, nodes)) < degree / nodes * np.outer(weights, weights) * affinity, 1)
    return sparse.csr_array((links | links.T).astype(float)), labels


def agreement(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1]


CHANNELS = {
    "normal": ({"noise": "normal(0, s)"}, lambda rng, w: w + rng.normal(0, 0.7, w.shape), {"s": 0.7}),
    "censored": (
        {"channel": "max(z + w, 0)", "noise": "normal(0, s)"},
        lambda rng, w: np.maximum(w + rng.normal(0, 0.8, w.shape), 0),
        {"s": 0.8},
    ),
    "ordinal": (
        {"channel": "(z + w > -t) + (z + w > 0) + (z + w > t)", "assume": "t > 0"},
        lambda rng, w: np.digitize(w + rng.normal(size=w.shape), [-1.3, 0, 1.3]),
        {"t": 1.3},
    ),
    "overdispersed": (
        {"likelihood": "negative_binomial(exp(w), r)"},
        lambda rng, w: rng.negative_binomial(3, 3 / (3 + np.exp(w + 1))),
        {"r": 3},
    ),
    "zero-inflated": (
        {"likelihood": "p*point(0) + (1 - p)*poisson(exp(w))"},
        lambda rng, w: rng.poisson(np.exp(w + 1)) * (rng.random(w.shape) > 0.3),
        {"p": 0.3},
    ),
    "heavy-tailed": (
        {"channel": "z + w", "noise": "student(nu, 0, s)"},
        lambda rng, w: w + 0.5 * rng.standard_t(3, w.shape),
        {"nu": 3, "s": 0.5},
    ),
}


@pytest.mark.parametrize("name", CHANNELS)
def test_the_rank_and_the_parameters_are_learned(name):
    (arguments, draw, parameters), rng = CHANNELS[name], np.random.default_rng(0)
    w = signal(rng)
    pca = FisherPCA(**arguments).fit(draw(rng, w))
    assert (pca.n_components_, pca.converged_) == (3, True)
    assert pca.parameters_ == pytest.approx(parameters, rel=0.1)
    assert agreement(pca.scores_ @ pca.components_ + pca.row_offset_[:, None] + pca.column_offset_, w) > 0.93
    copied = pickle.loads(pickle.dumps(pca))  # its formulas are compiled again, and may round in another order
    assert copied.fitted_mean([0], [0]) == pytest.approx(pca.fitted_mean([0], [0]), rel=1e-14, abs=0)
    assert pca.components_ @ pca.components_.T == pytest.approx(np.eye(3), abs=1e-6)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_the_unit_of_the_data_does_not_matter(scale):
    rng = np.random.default_rng(1)
    y = signal(rng, (120, 60), 2) + rng.normal(0, 0.5, (120, 60))
    plain, scaled = FisherPCA().fit(y), FisherPCA().fit(scale * y)
    assert scaled.fitted_mean() / scale == pytest.approx(plain.fitted_mean(), abs=0.02)


def test_each_row_gets_its_own_scale():
    rng = np.random.default_rng(2)
    scales = np.exp(rng.normal(-1, 0.5, (150, 1)))
    y = signal(rng, (150, 300)) + scales * rng.standard_t(4, (150, 300))
    pca = FisherPCA("z + w", noise="student(4, 0, s)", per_row="s").fit(y)
    assert pca.n_components_ == 3
    assert np.log(pca.parameters_["s"] / scales[:, 0]) == pytest.approx(0, abs=0.25)


@pytest.mark.parametrize("per_row", [None, "s"])
def test_noise_with_uneven_rows_has_no_component(per_row):
    rng = np.random.default_rng(3)
    y = rng.normal(size=(300, 200)) * np.exp(rng.normal(0, 0.7, (300, 1))) * np.exp(rng.normal(0, 0.7, 200))
    assert FisherPCA(per_row=per_row).fit_transform(y).shape == (300, 0)
    levelled = FisherPCA(noise="normal(0, s)", per_row=per_row)
    assert levelled.fit_transform(y + rng.normal(0, 2, (300, 1))).shape == (300, 0)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_graph_has_components_only_if_it_has_communities(is_large, monkeypatch):
    rng, pca = np.random.default_rng(4), FisherPCA(likelihood=LINKS, symmetric=True)
    if is_large:
        monkeypatch.setattr(large_sparse, "_LARGE", 1000)
        monkeypatch.setattr(large_sparse, "_SPARSE", 0.1)

    def fit(links):
        if not is_large:
            return pca.fit(links)
        with pytest.warns(symlr.SymlrWarning, match="large and sparse"):
            return pca.fit(links)

    links = graph(rng, 700, 14)[0]
    assert fit(links).n_components_ == 0
    assert np.nansum(pca.fitted_mean()) == pytest.approx(links.sum(), rel=0.05)
    links, labels = graph(rng, 700, 14, groups=2, inside=0.7)
    assert fit(links).n_components_ == 1
    assert abs(agreement(pca.scores_ > 0, labels)) > 0.8
    assert pca.transform(links) == pytest.approx(pca.scores_, abs=0.05 * np.abs(pca.scores_).max())
    assert (pca.score_variances_ is None) == is_large
    if is_large:
        with pytest.raises(symlr.InputError, match="no fitted means"):
            pca.fitted_mean()


def test_a_rate_of_one_in_a_million_is_found():
    rng, nodes = np.random.default_rng(5), 100_000
    links = sparse.csr_array((np.ones(5000), tuple(rng.permutation(nodes)[:10_000].reshape(2, -1))), (nodes, nodes))
    with pytest.warns(symlr.SymlrWarning, match="large and sparse"):
        pca = FisherPCA(likelihood=LINKS, symmetric=True, offsets="both", n_components=0, tol=0.05).fit(links + links.T)
    assert np.exp(pca.row_offset_).mean() ** 2 == pytest.approx(1e-6, rel=0.2)


def test_at_twice_the_threshold_the_error_is_that_of_amp():
    model = symlr.SpikedModel("z + w", prior="normal")
    sample = model.sample(2, n=1000, rng=0)
    truth = np.outer(sample.x, sample.x)
    pca = FisherPCA("z + w", symmetric=True, offsets="none").fit(sample.y)
    amp = model.estimate(sample.y, gamma=2).mean
    ours, theirs = (
        np.mean((guess - truth) ** 2) for guess in (pca.scores_ @ pca.components_ * 1000**0.5 / 2, np.outer(amp, amp))
    )
    assert pca.n_components_ == 1
    assert ours == pytest.approx(theirs, abs=0.03)


def test_the_posterior_variances_are_the_squared_errors():
    rng = np.random.default_rng(6)
    u, v = rng.normal(0, 0.5, 1000), rng.normal(0, 0.5, 200)
    pca = FisherPCA(likelihood=COUNTS, offsets="none").fit(rng.poisson(np.exp(np.outer(u, v))))
    errors = pca.scores_[:, 0] - u * (v @ pca.components_[0])
    assert np.mean(errors**2 / pca.score_variances_[:, 0]) == pytest.approx(1, abs=0.15)


def test_every_storage_gives_the_same_fit(monkeypatch):
    rng = np.random.default_rng(7)
    counts, pca = rng.poisson(np.exp(signal(rng, rank=2))), FisherPCA(likelihood=COUNTS)
    dense = pca.fit(counts).fitted_mean()
    assert pca.fit(sparse.csr_array(counts)).fitted_mean() == pytest.approx(dense, rel=1e-3)
    monkeypatch.setattr(spectrum, "_STORED", 0)
    assert pca.fit(counts).fitted_mean() == pytest.approx(dense, rel=0.03)


def test_listed_entries_give_the_fit_of_a_table_with_gaps():
    rng = np.random.default_rng(8)
    w = signal(rng, rank=2, size=1)
    y, seen = w + rng.normal(0, 0.5, w.shape), rng.random(w.shape) < 0.25
    full = FisherPCA().fit(np.where(seen, y, np.nan))
    listed = FisherPCA().fit(ListedEntries(sparse.csr_array((y[seen], np.nonzero(seen)), y.shape)))
    assert listed.fitted_mean() == pytest.approx(full.fitted_mean(), abs=0.05)
    assert np.std((listed.fitted_mean() - w)[~seen]) < 0.25
    assert listed.fitted_mean([3, 5], [0, 9]) == pytest.approx(listed.fitted_mean()[[3, 5], [0, 9]], abs=1e-5)


def test_empty_lines_and_one_huge_count_do_no_harm():
    rng = np.random.default_rng(9)
    w = signal(rng)
    y = rng.poisson(np.exp(w)).astype(float)
    y[0], y[:, 0], y[1], y[:, 1], y[7, 7] = 0, 0, np.nan, np.nan, 1e9
    with pytest.warns(symlr.SymlrWarning, match="row 8, column 8"):
        pca = FisherPCA(likelihood=COUNTS).fit(y)
    assert pca.converged_
    assert agreement(np.log(pca.fitted_mean()[2:, 2:]), w[2:, 2:]) > 0.95
    assert pca.score_variances_[1, 0] > 5 * np.median(pca.score_variances_[:, 0])


def test_a_few_erratic_raters_do_not_hide_the_signal():
    rng = np.random.default_rng(10)
    y = signal(rng, (300, 600), 2, 0.45) + rng.normal(size=(300, 600)) * np.where(np.arange(300) < 5, 5, 1)[:, None]
    y[5:][rng.random((295, 600)) < 0.7] = np.nan
    pca = FisherPCA().fit(y)
    assert np.sum(np.sum(pca.scores_[5:] ** 2, axis=0) > pca.singular_values_**2 / 2) == 2


def test_a_step_is_taken_where_the_information_understates_the_curvature():
    """At a value far inside the range, where the fit expects a censored one, I(w) is next to nothing."""
    family = symlr.derive("max(z + w, 0)").engine.family
    y, w, ones = np.ones((1, 10)), np.full((1, 10), -6.0), np.ones((10, 2))
    expansion = Expansion(Strip(np.arange(1), slice(None), y), Partners(ones, ones), {}, w, 0 * w, y - w, 0 * w)
    step = np.array([[70.0]])  # under a prior of precision 1, where the best is 70/11
    assert 70 / 11 / 3 < 70 * _trusted_share(family, expansion, slice(1), step, step[0] ** 2)[0] < 2 * 70 / 11


def test_known_offsets_are_used_as_given():
    rng = np.random.default_rng(11)
    depths = rng.normal(1, 1, 400)
    y = rng.poisson(np.exp(signal(rng) + depths[:, None]))
    pca = FisherPCA(likelihood=COUNTS).fit(y, row_offset=depths)
    assert pca.row_offset_ == pytest.approx(depths)
    assert agreement(pca.transform(y, row_offset=depths), pca.scores_) > 0.999
    with pytest.raises(symlr.InputError, match="row_offset must be given"):
        pca.transform(y)


def test_a_holdout_scores_the_fit_and_tells_two_channels_apart():
    rng = np.random.default_rng(12)
    w = signal(rng)
    y = rng.random(w.shape) < expit(w)
    found = FisherPCA(likelihood=LINKS, holdout=0.2).fit(y).holdout_
    oracle = stats.bernoulli.logpmf(y, expit(w)).mean()
    assert found["offsets_log_likelihood"] < found["log_likelihood"] < oracle
    assert np.std(y - expit(w)) < found["error"] < found["offsets_error"] < 0.5

    y = CHANNELS["overdispersed"][1](rng, w)
    right = FisherPCA(likelihood="negative_binomial(exp(w), r)", holdout=0.2).fit(y).holdout_
    wrong = FisherPCA(likelihood=COUNTS, holdout=0.2, n_components=3).fit(y).holdout_
    assert right["log_likelihood"] > wrong["log_likelihood"] + 0.05


@pytest.mark.parametrize("side", ["row_offset", "column_offset"])
def test_a_fit_with_known_size_factors_converges(side):
    rng = np.random.default_rng(0)
    sizes = np.log(rng.uniform(0.05, 20, 300))
    y = rng.poisson(np.exp(sizes[:, None] + 0.4 * rng.normal(size=(300, 2)) @ rng.normal(size=(2, 100))))
    pca = symlr.FisherPCA(likelihood="poisson(exp(w))").fit(y if side == "row_offset" else y.T, **{side: sizes})
    assert (pca.converged_, pca.n_components_) == (True, 2)


def test_a_column_with_no_entry_is_taken_for_a_typical_one():
    rng = np.random.default_rng(0)
    table = 5000 + 100 * (rng.normal(size=(60, 1)) + rng.normal(size=(60, 6)) / 2)
    table[:, -1] = np.nan
    assert symlr.FisherPCA().fit(table).fitted_mean()[:, -1] == pytest.approx(5000, abs=100)
