"""A law that is too narrow, a law for each column, and covariates."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import symlr
from symlr import FisherPCA

COUNTS, LINKS = "poisson(exp(w))", "bernoulli(sigmoid(w))"
ORDINAL = symlr.Channel("(z + w > -t) + (z + w > 0) + (z + w > t)", assume="t > 0")
DRAWS = {
    "normal": ({}, lambda rng, w: w + rng.normal(size=w.shape) * rng.uniform(0.5, 2, w.shape[1])),
    "poisson": ({"likelihood": COUNTS}, lambda rng, w: rng.poisson(np.exp(w))),
    "logistic": ({"likelihood": LINKS}, lambda rng, w: rng.random(w.shape) < expit(w - 1.5)),
    "too narrow": ({"likelihood": COUNTS}, lambda rng, w: rng.negative_binomial(2, 2 / (2 + np.exp(w)))),
}


@pytest.mark.parametrize("name", DRAWS)
def test_the_intervals_of_the_scores_cover(name):
    (arguments, draw), rng = DRAWS[name], np.random.default_rng(0)
    u, v = rng.normal(0, 0.7, (400, 2)), rng.normal(0, 0.7, (2, 150))
    pca = FisherPCA(**arguments).fit(draw(rng, 1.5 + u @ v))
    truth = (u - u.mean(axis=0)) @ (v / pca.scale_) @ (pca.components_ / pca.scale_).T
    assert pca.n_components_ == 2
    assert 0.92 < np.mean(np.abs(pca.scores_ - truth) < 1.96 * pca.score_variances_**0.5) < 0.98
    if name != "too narrow":
        assert pca.dispersion_ == pytest.approx(1, abs=0.05)


def test_the_dispersion_is_that_of_the_counts_and_makes_no_component():
    rng = np.random.default_rng(1)
    means, shapes = np.exp(rng.normal(2, 1, 50)), np.repeat([1.0, 8.0], 25)
    pca = FisherPCA(likelihood=COUNTS).fit(rng.negative_binomial(shapes, shapes / (shapes + means), (500, 50)))
    assert pca.n_components_ == 0
    assert pca.dispersion_ == pytest.approx(1 + means / shapes, rel=0.35)


def test_hidden_counts_are_predicted_under_a_law_that_is_too_narrow():
    rng = np.random.default_rng(2)
    mean = np.exp(1 + rng.normal(size=50) + rng.normal(0, 0.9, (80, 2)) @ rng.normal(0, 0.9, (2, 50)))
    hidden, y = rng.random(mean.shape) < 0.1, rng.negative_binomial(0.7, 0.7 / (0.7 + mean))
    guess = FisherPCA(likelihood=COUNTS).fit(np.where(hidden, np.nan, y)).fitted_mean()
    assert np.abs(np.log(guess / mean))[hidden].max() < 4


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(3)
    u = rng.normal(size=(500, 2))
    w = u @ (0.8 * np.array([np.cos(angles := 2.4 * np.arange(16)), np.sin(angles)]))
    parts = {
        "yes": rng.random((500, 4)) < expit(w[:, :4] - 1),
        "grade": np.digitize(w[:, 4:8] + rng.normal(size=(500, 4)), [-1.2, 0, 1.2]),
        "visits": rng.poisson(np.exp(w[:, 8:12] + 2)),
        "size": 1e4 + 300 * (w[:, 12:] + 0.5 * rng.normal(size=(500, 4))),
    }
    frame = pd.concat([pd.DataFrame(values).add_prefix(name) for name, values in parts.items()], axis=1)
    laws = {tuple(frame.columns[:4]): LINKS, (4, 5, 6, 7): ORDINAL} | dict.fromkeys(frame.columns[8:12], COUNTS)
    return frame, u, FisherPCA(likelihood=laws).fit(frame)


def test_columns_of_four_laws_are_fitted_together(mixed):
    frame, u, pca = mixed
    assert pca.n_components_ == 2
    assert np.linalg.lstsq(pca.scores_, u - u.mean(axis=0))[1] / len(u) == pytest.approx(0, abs=0.08)
    assert pca.parameters_["t"][4:8] == pytest.approx(1.2, rel=0.15)
    assert pca.parameters_["s"][12:] == pytest.approx(150, rel=0.15)
    assert np.isnan(pca.parameters_["s"][:12]).all()
    assert pca.fitted_mean().mean(axis=0) == pytest.approx(frame.mean().to_numpy(), rel=0.02)
    assert pickle.loads(pickle.dumps(pca)).transform(frame) == pytest.approx(pca.scores_, abs=0.05)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"likelihood": {"age": LINKS}}, "no column 'age'"),
        ({"likelihood": {16: LINKS}}, "from 0 to 15"),
        ({"likelihood": {"yes0": LINKS, 0: COUNTS}}, "'yes0' is given two"),
        ({"likelihood": {"visits1": LINKS}}, "cannot give the value .* column 10"),
        ({"likelihood": {"*": COUNTS}, "channel": "z + w"}, "two laws"),
        ({"likelihood": {"yes0": LINKS}, "per_row": "s"}, "per_row"),
    ],
)
def test_a_bad_dictionary_is_refused(mixed, arguments, cause):
    with pytest.raises(symlr.InputError, match=cause):
        FisherPCA(**arguments).fit(mixed[0])


@pytest.mark.parametrize("name", DRAWS)
def test_the_intervals_of_the_coefficients_cover_and_the_scores_lack_the_covariates(name):
    (arguments, draw), rng = DRAWS[name], np.random.default_rng(4)
    design, effects = np.c_[rng.integers(2, size=300), rng.normal(50, 10, 300)], rng.normal(0, [0.5, 0.03], (120, 2))
    w = 1.5 + (design - [0, 50]) @ effects.T + rng.normal(0, 0.5, (300, 2)) @ rng.normal(size=(2, 120))
    pca = FisherPCA(**arguments).fit(y := draw(rng, w), covariates=design)
    assert pca.n_components_ == 2
    assert 0.89 < np.mean(np.abs(pca.coef_ - effects) < 1.96 * pca.coef_stderr_) < 0.995
    assert np.corrcoef(design.T, pca.scores_.T)[:2, 2:] == pytest.approx(0, abs=0.02)
    moved = pca.transform(y, covariates=design) - pca.scores_
    assert np.abs(moved / pca.score_variances_**0.5).max() < 0.3


def test_the_coefficients_and_their_errors_are_those_of_least_squares():
    """The scores are not observed, so they are part of each column's noise."""
    rng = np.random.default_rng(5)
    design = pd.DataFrame({"site": rng.choice(["b", "a", "c"], 300), "age": rng.normal(50, 9, 300)})
    numbers = np.column_stack([design.site == "b", design.site == "c", design.age, np.ones(300)])
    y = (
        numbers @ rng.normal(size=(4, 8))
        + np.outer(rng.normal(size=300), rng.normal(2, 1, 8))
        + rng.normal(size=(300, 8))
    )
    pca = FisherPCA().fit(pd.DataFrame(y), covariates=design.sample(frac=1, random_state=0))
    coefficients, squares, *_ = np.linalg.lstsq(numbers, y)
    errors = np.sqrt(np.outer(squares / 296, np.diag(np.linalg.inv(numbers.T @ numbers))))[:, :3]
    assert pca.covariate_names_ == ["site=b", "site=c", "age"]
    assert (pca.coef_ - coefficients[:3].T) / errors == pytest.approx(0, abs=0.1)
    assert pca.coef_stderr_ == pytest.approx(errors, rel=0.03)
    whole = pca.column_offset_ + numbers[:, :3] @ pca.coef_.T + pca.scores_ @ pca.components_
    assert pca.inverse_transform(pca.scores_, covariates=design) == pytest.approx(whole, abs=1e-3)
    assert pca.fitted_mean() == pytest.approx(whole, abs=1e-3)
    with pytest.raises(symlr.InputError, match="covariates must be given"):
        pca.transform(y)
    with pytest.raises(symlr.InputError, match="'d', which the fit has not seen"):
        pca.score(y, covariates=design.assign(site="d"))


@pytest.mark.parametrize(
    ("covariates", "cause"),
    [
        (np.arange(19), "a row for each"),
        (np.ones(20), "'x0' is constant"),
        (np.c_[np.arange(20), 2 * np.arange(20)], "'x1' is constant, or follows"),
        (["a", None] * 10, "missing or infinite in row 2"),
        (list("abcdefghijklmnopqrst"), "a name for each row"),
        (pd.date_range("2020", periods=20), "real numbers or text"),
    ],
)
def test_bad_covariates_are_refused(covariates, cause):
    with pytest.raises(symlr.InputError, match=cause):
        FisherPCA().fit(np.random.default_rng(0).normal(size=(20, 5)), covariates=covariates)


def test_covariates_in_a_dictionary_are_matched_by_the_names_of_their_rows_and_their_own():
    rng = np.random.default_rng(0)
    dose = pd.Series(rng.normal(size=60), [f"patient {row}" for row in range(60)])
    table = pd.DataFrame(rng.normal(size=(60, 4)), dose.index).add(3 * dose, axis=0)
    pca = FisherPCA().fit(table, covariates={"dose": dose[::-1]})
    assert pca.coef_ == pytest.approx(3, abs=0.4)
    assert pca.score(table, covariates={"dose": dose[::-1]}) == pca.score(table, covariates=dose.to_numpy())
    with pytest.raises(symlr.InputError, match="must be dose, and are age"):
        pca.transform(table, covariates={"age": dose})


def test_an_empty_selection_of_covariates_is_none():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 4)) + 2 * rng.normal(size=(60, 1)))
    pca = FisherPCA().fit(table, covariates=table[[]])
    assert pca.transform(table, covariates=table[[]]) == pytest.approx(pca.scores_, abs=0.05)
