"""Predictions for a clipped score, for a tail on the edge, and next to a jump: right or withheld."""

from functools import cache

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import integrate, stats
from spiked_support import model

import symlr


@cache
def wild(noise="gamma(3)"):
    with pytest.warns(symlr.SymlrWarning, match="clip"):
        return symlr.derive("z + w", noise=noise)


def clipped_information():
    """Under gamma(3) noise the score is 1 - 2/y and the information is 1, so the clip is at y = 2/11."""

    def mean(f):
        parts = (0, 2 / 11), (2 / 11, np.inf)
        return sum(integrate.quad(lambda y: f(1 - 2 / y) * stats.gamma.pdf(y, 3), *ends)[0] for ends in parts)

    gain = mean(lambda s: max(s, -10) * s)
    return gain**2 / (mean(lambda s: max(s, -10) ** 2) - mean(lambda s: max(s, -10)) ** 2)


def test_the_solvers_are_predicted_from_the_clipped_score_and_the_optimum_from_the_whole():
    prior, root = "sparse_rademacher(0.05)", clipped_information() ** 0.5
    spiked, normal = symlr.SpikedModel(wild(), prior=prior), model(prior=prior)
    row, whole, kept = spiked.predict(25)[0], normal.predict(25)[0], normal.predict(25 * root)[0]
    for name in ("amp", "denoised_pca", "linearised_amp", "pca", "outlier"):
        assert row[name] == pytest.approx(kept[name], rel=1e-6)
    assert (row.mmse, row.mutual_information) == pytest.approx((whole.mmse, whole.mutual_information))
    ours, theirs = spiked.thresholds(), normal.thresholds()
    assert (ours.spectral * root, ours.algorithmic * root) == pytest.approx((theirs.spectral, theirs.algorithmic))
    assert ours.information == pytest.approx(theirs.information)
    assert float(spiked.spectral_formula) == pytest.approx(ours.spectral)
    assert spiked.trajectory(25, steps=100).error[-1] == pytest.approx(row.amp, rel=1e-5)
    assert spiked.fixed_points(25).error.min() == pytest.approx(row.amp)


def test_the_solvers_reach_a_tricritical_point_later():
    point = symlr.phases(wild(), prior="bernoulli(rho)", vary="rho=0.03,0.05").tricritical
    assert point.algorithmic == pytest.approx(point.gamma / clipped_information() ** 0.5)


def test_the_limit_for_a_clipped_score_is_that_of_the_finite_prediction():
    row = symlr.SpikedModel(wild(), prior="rademacher").predict(1.5, n=10**8)[0]
    assert row.amp == pytest.approx(row.amp_finite, abs=1e-5)


def test_a_phase_that_depends_on_the_clip_is_withheld():
    with pytest.warns(symlr.SymlrWarning, match="phase is withheld"):
        table = symlr.SpikedModel(wild(), prior="rademacher").predict([0.9, 1.03, 1.5])
    assert [row["phase"] for row in table.to_dict()["rows"]] == ["impossible", None, "easy"]
    assert table.csv().splitlines()[2].endswith(",")


def test_a_clipped_score_has_no_threshold_in_free_parameters():
    with pytest.raises(symlr.UndecidedError, match=r"falls to sqrt\(a - 2\)"):
        symlr.SpikedModel(wild("gamma(a)"), prior="rademacher").latex()


def test_pca_under_a_tail_of_exponent_four_is_not_predicted():
    with pytest.warns(symlr.SymlrWarning, match="only just lacks a fourth moment"):
        table = model(noise="student(4)").predict([4, 5])
    assert (table.rows[0]["data_pca"], model(noise="student(3.9)").predict(4).data_pca[0]) == (None, 2)
    assert table.plot(Figure().subplots()).lines
    assert "nan" not in table.latex()


def test_the_finite_prediction_is_withheld_next_to_a_jump():
    # At 21 and n = 600 state evolution gives 0.18, and simulation about 0.45.
    spiked = model(prior="sparse_rademacher(0.05)")
    with pytest.warns(symlr.SymlrWarning, match="gamma = 21, chance sways"):
        assert [row["amp_finite"] for row in spiked.predict([15, 21], n=600)] == [1, None]
    assert spiked.predict(21, n=10**6).amp_finite[0] == pytest.approx(0.178, abs=1e-3)
