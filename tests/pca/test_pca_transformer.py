"""`FisherPCA` as a scikit-learn transformer, and what it refuses."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import symlr
from symlr import FisherPCA

COUNTS = "poisson(exp(w))"


@pytest.fixture(scope="module")
def cells():
    rng = np.random.default_rng(0)
    factors = rng.normal(0, 0.7, (240, 2))
    return rng.poisson(np.exp(factors @ rng.normal(0, 0.7, (2, 60)))), factors[:, 0] > 0


@pytest.mark.filterwarnings("ignore::symlr.SymlrWarning", "ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_the_checks_of_scikit_learn():
    results = check_estimator(FisherPCA(n_components=2), on_fail=None)
    assert {result["check_name"] for result in results if result["status"] != "passed"} <= {"check_array_api_input"}


def test_it_works_in_a_pipeline_and_a_grid_search(cells):
    pipeline = make_pipeline(FisherPCA(likelihood=COUNTS), LogisticRegression())
    assert cross_val_score(pipeline, *cells, cv=2).min() > 0.85
    search = GridSearchCV(FisherPCA(likelihood=COUNTS), {"n_components": [0, 1, 2]}, cv=2).fit(cells[0])
    assert search.best_params_ == {"n_components": 2}


def test_a_pickled_fit_projects_its_own_rows_onto_their_scores(cells):
    pca = FisherPCA(likelihood=COUNTS).fit(cells[0])
    scores = pickle.loads(pickle.dumps(pca)).transform(cells[0][:50])
    assert (np.abs(scores - pca.scores_[:50]) < 0.2 * pca.score_variances_[:50] ** 0.5).all()


def test_the_names_of_a_data_frame_are_kept(cells):
    frame = pd.DataFrame(cells[0]).add_prefix("gene").rename(index="cell{}".format)
    pca = FisherPCA(likelihood=COUNTS).set_output(transform="pandas")
    scores = pca.fit_transform(frame)
    assert list(scores.index) == list(frame.index)
    assert list(scores.columns) == ["fisherpca0", "fisherpca1"]
    assert list(pca.feature_names_in_) == list(frame.columns)
    with pytest.raises(symlr.InputError, match="feature names should match"):
        pca.transform(frame.iloc[:, ::-1])


@pytest.mark.parametrize(("inside", "between"), [(0.3, 0.05), (0.05, 0.3)])
def test_a_networkx_graph_is_split_whether_like_or_unlike_nodes_link(inside, between):
    graph = nx.planted_partition_graph(2, 60, inside, between, seed=0)
    pca = FisherPCA(likelihood="bernoulli(sigmoid(w))").fit(graph)
    assert abs(np.sign(pca.scores_[:, 0]) @ np.repeat([1, -1], 60)) >= 116
    assert pca.fitted_mean()[:60, 60:].mean() == pytest.approx(between, abs=0.03)
    assert pca.transform(graph) == pytest.approx(pca.scores_, abs=0.05 * np.abs(pca.scores_).max())


def test_a_fit_that_is_cut_short_says_so(cells, capsys):
    with pytest.warns(symlr.ConvergenceWarning, match="had not settled after 2 steps"):
        pca = FisherPCA(likelihood="negative_binomial(exp(w), r)", max_iter=2, progress=True).fit(cells[0])
    assert (pca.converged_, pca.score_variances_, pca.parameters_) == (False, None, {"r": None})
    assert "steps" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"channel": "abs(z + w)"}, "index 2.*SpikedModel"),
        ({"likelihood": "bernoulli(sigmoid(w))"}, "cannot give the value"),
        ({"likelihood": "binomial(n, sigmoid(w))"}, "n is a whole number"),
        ({"per_row": "t"}, "no parameter 't'"),
        ({"per_row": "s", "per_column": "s"}, "both per_row and per_column"),
        ({"offsets": "all"}, "offsets must be one of"),
        ({"n_components": 61}, "n_components"),
        ({"holdout": 1}, "below 1"),
        ({"symmetric": True}, "square|symmetric"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(cells, arguments, cause):
    with pytest.raises(symlr.InputError, match=cause):
        FisherPCA(**arguments).fit(cells[0])


def test_a_refused_fit_leaves_no_half_of_an_earlier_one(cells):
    pca = FisherPCA(likelihood=COUNTS).fit(cells[0])
    with pytest.raises(symlr.InputError):
        pca.fit(-cells[0][:, :10])
    with pytest.raises(NotFittedError):
        pca.transform(cells[0][:, :10])


@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "missing"), (np.inf, "inf"), (3, "constant"), (1e160, "larger unit")]
)
def test_data_with_nothing_to_fit_are_refused(value, cause):
    with pytest.raises(symlr.InputError, match=cause):
        FisherPCA().fit(np.full((9, 5), value))


def test_a_file_is_read_with_the_options_of_read_matrix(tmp_path):
    graph, path = nx.Graph(nx.karate_club_graph().edges), tmp_path / "links.csv"
    path.write_text("".join(f"n{a:02},n{b:02}\n" for a, b in graph.edges))
    pca = FisherPCA(likelihood="bernoulli(sigmoid(w))", n_components=1)
    from_file = pd.Series(pca.fit_transform(path, edges=True)[:, 0], pca.row_names_).sort_index()
    assert pca.row_offset_ - pca.row_offset_.mean() == pytest.approx(pca.column_offset_ - pca.column_offset_.mean())
    assert pca.transform(path, edges=True) == pytest.approx(pca.scores_, abs=0.05 * pca.scores_.max())
    from_graph = pd.Series(pca.fit_transform(graph)[:, 0], list(graph)).sort_index()
    assert from_file.to_numpy() == pytest.approx(from_graph.to_numpy(), abs=0.1)
    with pytest.raises(TypeError, match="sample_weight"):
        pca.fit(graph, sample_weight=1)


def test_a_table_that_is_not_symmetric_gets_no_advice_for_spiked_models(cells):
    with pytest.raises(symlr.InputError, match=r"which is not square\.$"):
        FisherPCA(symmetric=True).fit(cells[0])
    with pytest.raises(symlr.InputError, match="give column_prior or aspect"):
        symlr.SpikedModel("z + w").estimate(cells[0][:60])
