"""Inputs that have names are matched by them, so shuffling any one changes no result."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from spiked_support import model

import symlr
from symlr.api.data import read_data, read_input, read_vector
from symlr.cli import main
from symlr.files import read_matrix
from symlr.matrices.operators import dense

SEEDS = range(2)


def frame(values, columns="c"):
    return pd.DataFrame(values).rename(index="r{}".format, columns=f"{columns}{{}}".format)


def shuffled(table, seed, axis=0):
    return table.sample(frac=1, random_state=seed, axis=axis)


@pytest.fixture(params=["frame", "file"])
def given(request, tmp_path):
    """Hand over a frame or a series as it is, or as a file."""

    def given(table):
        if request.param == "frame":
            return table
        table.to_csv(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.csv")
        return path

    return given


@pytest.mark.parametrize(
    "source",
    [
        np.ma.masked_array([[1, -9], [3, 4]], [[0, 1], [0, 0]]),
        [np.ma.masked_equal([1, -9], -9), np.ma.masked_equal([3, 4], -9)],
        [pd.Series({"a": 1, "b": None}), pd.Series({"b": 4, "a": 3})],
        pd.DataFrame({"a": [1, 3], "b": pd.array([None, 4], "Int64")}),
        pd.DataFrame({"a": pd.Categorical([1, 3]), "b": np.array([None, 4], object)}),
    ],
)
def test_every_kind_of_gap_is_nan(source):
    assert_array_equal(read_input(source).values, [[1, np.nan], [3, 4]])


def test_a_mask_on_a_later_row_of_a_list_is_a_gap():
    assert_array_equal(read_input([[3, 4], np.ma.masked_equal([1, -9], -9)]).values, [[3, 4], [1, np.nan]])


@pytest.mark.parametrize(("column", "kind"), [(["007", "7"], "text"), (pd.date_range("2024", periods=2), "dates")])
def test_a_column_of_text_or_dates_is_refused_by_name(column, kind):
    with pytest.raises(symlr.InputError, match=rf"'when' of the data holds {kind}.*drop\(columns=\['when'\]\)"):
        symlr.FisherPCA().fit(frame(np.eye(2)).assign(when=column))


@pytest.mark.parametrize(
    ("index", "names", "expected"),
    [
        (list("cab"), "abc", [2, 3, 1]),
        ([2, 0, 1], "012", [2, 3, 1]),
        (None, "abc", [1, 2, 3]),
        (None, "258", [1, 2, 3]),
        (list("aab"), "aab", [1, 2, 3]),
        (["b", "e\u0301", "a"], "aéb", [3, 2, 1]),
        (pd.date_range("2024-05-01", periods=3), ["2024-05-03", "2024-05-01", "2024-05-02"], [3, 1, 2]),
        (list("abd"), "abc", "'c' is not among the names of y"),
        (list("abc"), "ab", "'c' is not among those of the rows"),
        (list("aba"), "aab", "'a' is a name twice"),
        (None, "512", "differ"),
    ],
)
def test_names_are_matched_or_refused(index, names, expected):
    series = pd.Series([1, 2, 3], index)
    if isinstance(expected, str):
        with pytest.raises(symlr.InputError, match=expected):
            read_vector(series, "y", list(names))
    else:
        assert read_vector(series, "y", list(names)).tolist() == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_the_columns_of_a_symmetric_matrix_follow_its_rows(given, seed):
    y = model().sample(3, n=30, rng=seed).y
    np.fill_diagonal(y, np.nan)
    whole = frame(y, "r")
    triangle = whole.where(np.tri(30, k=-1, dtype=bool).T).iloc[:-1, 1:]  # as a pivoted list of pairs is
    for table in shuffled(whole, seed), shuffled(whole, seed, axis=1), triangle, shuffled(triangle, seed):
        data, rows, columns = read_data(given(table), True)
        assert rows == columns
        assert_array_equal(dense(data, float), whole.loc[rows, rows])


def test_sides_that_are_only_spelled_differently_keep_their_order():
    y = np.add.outer(np.arange(3.0), np.arange(3.0))
    for rows, columns in (["a-b", "c", "d"], ["a.b", "c", "d"]), ([0, 1, 2], [1, 2, 3]), (list("abc"), list("xyz")):
        assert dense(read_data(pd.DataFrame(y, rows, columns), True).data, float)[2, :2].tolist() == [2, 3]


@pytest.mark.parametrize("seed", SEEDS)
def test_offsets_colours_and_new_columns_of_a_pca_follow_their_names(given, seed):
    rng = np.random.default_rng(seed)
    a, b = (frame(rng.normal(size=size)).c0 for size in (60, 20))
    b.index = [f"c{at}" for at in range(20)]
    signal = np.outer(rng.normal(size=60), rng.normal(0, 0.5, 20))
    counts = frame(rng.poisson(np.exp(1 + np.add.outer(a.to_numpy(), b.to_numpy()) + signal)))

    def fit(data, rows, columns):
        pca = symlr.FisherPCA(likelihood="poisson(exp(w))", n_components=1)
        return pca.fit(data, row_offset=rows, column_offset=columns)

    wanted = fit(counts.to_numpy(), a.to_numpy(), b.to_numpy())
    found = fit(given(counts), given(shuffled(a, seed)), given(shuffled(b, seed)))
    assert_allclose(found.scores_, wanted.scores_, atol=1e-4)
    assert found.row_names_ == list(counts.index)
    new = read_input(shuffled(counts, seed, axis=1))
    scores = found.transform(new, row_offset=given(shuffled(a, seed)))
    assert_allclose(scores, wanted.transform(counts.to_numpy(), row_offset=a.to_numpy()), atol=1e-4)
    dots = found.plot(Figure().subplots(), color=shuffled(a, seed)).collections[0]
    assert_array_equal(dots.get_array(), a)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_graph_with_its_nodes_in_another_order_gets_the_same_scores(seed):
    graph, other = nx.planted_partition_graph(2, 30, 0.6, 0.05, seed=seed), nx.Graph()
    other.add_nodes_from(np.random.default_rng(seed).permutation(60).tolist())
    other.add_edges_from(graph.edges)
    pca = symlr.FisherPCA(likelihood="bernoulli(sigmoid(w))", n_components=1).fit(graph)
    assert_allclose(pca.transform(other), pca.transform(graph)[list(other)], atol=1e-3)


def test_an_anndata_gives_its_matrix_and_its_names():
    anndata, table = pytest.importorskip("anndata"), frame(np.random.default_rng(0).normal(size=(20, 8)))
    cells = anndata.AnnData(table, layers={"doubled": sparse.csr_matrix(2 * table.to_numpy())})
    pca = symlr.FisherPCA(n_components=1).fit(cells)
    assert_allclose(pca.scores_, symlr.FisherPCA(n_components=1).fit(table).scores_, atol=1e-4)
    assert (pca.row_names_, pca.column_names_) == (list(table.index), list(table.columns))
    assert_allclose(pca.transform(cells[:, ::-1]), pca.transform(cells), atol=1e-4)
    assert_array_equal(read_input(cells, variable="doubled").values.toarray(), 2 * table)


def test_directed_edges_are_a_rectangle(tmp_path):
    (path := tmp_path / "links.txt").write_text("1 2\n2 3\n3 1\n")
    data = read_data(path, None, edges=True, directed=True).data
    assert not data.symmetric
    assert_array_equal(dense(data, float), read_matrix(path, edges=True, directed=True).values.toarray())


@pytest.fixture(scope="module")
def learning():
    learner = symlr.SingleIndexModel("w + z/2")
    x, y, _ = learner.sample(4, d=20, rng=0)
    return learner, frame(x), frame(y).c0, learner.estimate(x, y=y).mean


@pytest.mark.parametrize("seed", SEEDS)
def test_labels_follow_the_names_of_the_inputs(learning, given, seed):
    learner, x, y, wanted = learning
    assert_allclose(learner.estimate(given(x), y=given(shuffled(y, seed))).mean, wanted, atol=1e-4)
    assert_allclose(learner.estimate(given(shuffled(x, seed)), y=given(y)).mean, wanted, atol=1e-4)


def test_sparse_inputs_are_taken_and_a_masked_label_is_a_gap(learning):
    learner, x, y, wanted = learning
    assert_allclose(learner.estimate(sparse.csr_matrix(x), y=y).mean, wanted, atol=1e-4)
    with pytest.warns(symlr.SymlrWarning, match="y is missing in 3 of the 80 rows"):
        found = learner.estimate(x, y=np.ma.masked_array(y, np.arange(len(y)) < 3))
    assert_allclose(found.mean, learner.estimate(x[3:], y=y[3:]).mean)
    assert len(found.warnings) == 1
    with pytest.raises(symlr.InputError, match="at least 2 values"):
        learner.estimate(x, y=y * np.nan)


def test_the_command_matches_labels_whose_names_are_numbers(learning, tmp_path, monkeypatch):
    _, x, y, wanted = learning
    monkeypatch.chdir(tmp_path)
    patients = pd.Index(range(101, 101 + len(x)), name="patient")
    x.set_axis(patients).to_csv("x.csv")
    shuffled(y.set_axis(patients), 0).to_csv("y.csv")
    line = ["single-index", "w + z/2", "--data", "x.csv", "--labels", "y.csv", "--out", "theta.npy"]
    assert "--names both" in CliRunner().invoke(main, line).stderr
    assert CliRunner().invoke(main, [*line, "--names", "both"]).exit_code == 0
    assert_allclose(np.load("theta.npy"), wanted, atol=1e-4)


def error_of(**features):
    return symlr.Ensemble("square", **features).predict(0.1, n=30).rows[0]["test_error"]


def test_a_field_and_each_learner_s_features_follow_their_names(given):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 6))
    tables = [frame(x @ rng.normal(size=(6, 3))), frame(x @ rng.normal(size=(6, 3))), frame(x[:, 0]).c0]
    wanted = error_of(features=[table.to_numpy() for table in tables[:2]], field=x[:, 0])
    for at in range(3):
        *features, field = (given(shuffled(table, at) if k == at else table) for k, table in enumerate(tables))
        assert error_of(features=features, field=field) == pytest.approx(wanted, rel=1e-6)
    with pytest.raises(symlr.InputError, match="all of them need names"):
        error_of(features=[tables[0], shuffled(tables[1], 0)], field=x[:, 0])


def test_seeded_draws_of_rows_follow_their_names_and_pass_over_a_masked_field():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 6))
    features, field = frame(x @ rng.normal(size=(6, 3))), frame(x[:, 0]).c0

    def simulated(features, field):
        model = symlr.Ensemble("square", features=features, field=field)
        return model.simulate(0.1, n=30, samples=2, rng=0, jobs=1).rows[0]["test_error"]

    wanted = simulated(features.to_numpy(), field.to_numpy())
    assert simulated(shuffled(features, 0), field) == pytest.approx(wanted, rel=1e-6)
    assert simulated(features, shuffled(field, 0)) == pytest.approx(wanted, rel=1e-6)
    with pytest.warns(symlr.SymlrWarning, match="field is missing in 5 of the 300 rows"):
        found = simulated(features, np.ma.masked_array(field, np.arange(300) < 5))
    assert found == pytest.approx(simulated(features[5:], field[5:]), rel=1e-6)


def test_a_covariance_and_that_with_the_field_follow_their_names(given):
    factors = np.random.default_rng(0).normal(size=(5, 9))
    covariance, signal = frame(factors @ factors.T, "r"), frame(factors[:, 0]).c0
    wanted = error_of(covariance=covariance.to_numpy(), field_covariance=signal.to_numpy())
    for one, other in (shuffled(covariance, 0), signal), (covariance, shuffled(signal, 0)):
        assert error_of(covariance=given(one), field_covariance=given(other)) == pytest.approx(wanted, rel=1e-6)
