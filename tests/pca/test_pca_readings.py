"""Shares of deviance, the way back from the scores, and the plots."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.metrics import mean_poisson_deviance
from sklearn.preprocessing import scale

import symlr
from symlr import FisherPCA

COUNTS = "poisson(exp(w))"


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(1 + rng.normal(0, [0.8, 0.4], (210, 2)) @ rng.normal(0, 0.7, (2, 60))))
    return y, FisherPCA(likelihood=COUNTS).fit(pd.DataFrame(y).add_prefix("gene$"))


def test_under_normal_noise_the_shares_are_those_of_pca():
    rng = np.random.default_rng(1)
    y = rng.normal(0, [3, 2, 1], (300, 3)) @ rng.normal(size=(3, 50)) + rng.normal(size=(300, 50))
    shares = PCA(3).fit(scale(y)).explained_variance_ratio_
    assert FisherPCA().fit(y).explained_deviance_ratio_ == pytest.approx(shares, abs=0.01)


def test_the_shares_add_up_to_the_fall_in_deviance(counts):
    y, pca = counts
    independent = np.outer(y.sum(axis=1), y.sum(axis=0)) / y.sum()
    full, null = (mean_poisson_deviance(y.ravel(), mean.ravel()) for mean in (pca.fitted_mean(), independent))
    assert pca.explained_deviance_ratio_.sum() == pytest.approx(1 - full / null, abs=0.005)
    assert pca.explained_deviance_ratio_[0] > 2 * pca.explained_deviance_ratio_[1] > 0


def test_the_scores_lead_back_to_the_means(counts):
    pca = counts[1]
    assert pca.inverse_transform(pca.scores_, row_offset=pca.row_offset_) == pytest.approx(pca.fitted_mean(), rel=0.1)
    assert pca.inverse_transform([[0, 0]])[0] == pytest.approx(np.exp(pca.column_offset_), rel=0.02)
    with pytest.raises(symlr.InputError, match="2 in each row"):
        pca.inverse_transform(np.zeros((4, 3)))


@pytest.mark.parametrize(
    ("color", "key"),
    [
        (["_other", "b"] * 105, ["_other", "b"]),
        (pd.Series(["a", "$b$", None] * 70), [r"\$b\$", "a", "(missing)"]),
        (np.arange(210) % 42, list(map(str, range(42)))),
        ([2.0, 1.0, np.nan] * 70, ["1", "2", "(missing)"]),
    ],
)
def test_every_label_has_its_own_mark_and_an_entry_in_the_key(counts, color, key):
    ax = counts[1].plot(Figure().subplots(), color=color)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == key
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == 210
    marks = {(dots.get_facecolor().tobytes(), dots.get_paths()[0].vertices.tobytes()) for dots in ax.collections}
    assert len(marks) == len(key)


def test_numbers_get_a_scale(counts):
    ax = counts[1].plot(Figure().subplots(), color=pd.Series(np.linspace(0, 1, 210), name="dose"))
    assert ax.figure.axes[1].get_ylabel() == "dose"


def test_a_biplot_points_along_the_greatest_loadings(counts):
    pca = counts[1]
    arrow, name = pca.plot(Figure().subplots(), biplot=True).texts[:2]
    loading = pca.components_[:, int(name.get_text().removeprefix(r"gene\$"))]
    assert np.arctan2(*arrow.xy) == pytest.approx(np.arctan2(*loading))
    assert np.hypot(*loading) > np.median(np.hypot(*pca.components_))


def test_the_spectrum_shows_what_stood_out_and_that_nothing_is_left(counts):
    first, *_, last, threshold, rank = counts[1].plot_spectrum(Figure().subplots()).lines
    assert np.sum(first.get_ydata() > 1.1 * threshold.get_ydata()[0]) == 2
    assert (last.get_xdata()[0], rank.get_xdata()[0]) == (3, 2.5)
    assert last.get_ydata().max() < threshold.get_ydata()[0]


def test_the_names_in_a_biplot_of_one_score_do_not_overlap():
    rng = np.random.default_rng(0)
    pca = FisherPCA(n_components=1).fit(rng.normal(size=(80, 15)) + 2 * rng.normal(size=(80, 1)))
    ax = pca.plot(Figure().subplots(), biplot=True)
    boxes = [text.get_window_extent() for text in ax.texts if text.get_text()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 15
    assert ax.get_xticks().max() <= 80
