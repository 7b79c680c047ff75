"""Each shortcut of a fit agrees with the plain route."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, polygamma

import symlr
from symlr import FisherPCA
from symlr.matrices.observed import Entries
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.pca import sparse as large_sparse
from symlr.pca.averages import slope_and_information
from symlr.pca.laws import ColumnLaw
from symlr.pca.lookup import CostlyLaw, TabulatedLaw, TabulatedLocationLaw, ValueRows
from symlr.pca.model import LowRankModel, Side
from symlr.pca.quick import LinearLaw, LocationLaw, LogLinearLaw
from symlr.pca.scoring import solved


def tabulated(family, sample):
    return TabulatedLaw(family, ValueRows.of(sample), 0.5)


def as_if_costly(family, sample):
    return CostlyLaw(family, sample, 0.5)


def student(rng, w):
    return w + rng.standard_t(2, w.shape)


ROUTES = {
    "w + normal(0, s)": (lambda family, _: LinearLaw(family), student),
    "w + logistic(0, s)": (lambda family, _: LocationLaw(family), student),
    "w + laplace(0, s)": (lambda family, _: TabulatedLocationLaw(family, 0.5), student),
    "poisson(2*exp(w))": (lambda family, _: LogLinearLaw(family), lambda rng, w: rng.poisson(np.exp(w))),
    "negative_binomial(exp(w), s)": (tabulated, lambda rng, w: rng.poisson(np.exp(1.5 * w))),
    "poisson(s + w)": (tabulated, lambda rng, w: rng.poisson(2, w.shape)),  # some w lie outside its domain
    "gamma(s, exp(w))": (as_if_costly, lambda rng, w: rng.gamma(3, np.exp(w))),
    "max(w + normal(0, s), 0)": (tabulated, lambda rng, w: np.maximum(student(rng, w), 0)),
}


@pytest.mark.parametrize("channel", ROUTES)
def test_a_quick_route_gives_the_averages_of_the_formulas(channel):
    (route, draw), shape = ROUTES[channel], (60, 50)
    rng, family = np.random.default_rng(0), symlr.derive(channel).engine.family
    mean, variance = rng.normal(size=shape).astype("f"), rng.exponential(0.02, shape).astype("f")
    y = draw(rng, mean).astype("f")
    law = route(family, Entries(None, None, y.ravel().astype(float), np.full(y.size, 1 / y.size)))
    y[rng.random(shape) < 0.1] = np.nan
    for value in (1.5, 2.5)[: 1 + len(family.names)]:  # a table must follow θ
        theta = dict.fromkeys(family.names, value)
        with np.errstate(all="ignore"):
            slope, information = slope_and_information(law, y, mean, variance, theta)
            exact = slope_and_information(family, *(part.astype(float) for part in (y, mean, variance)), theta)
            at_mean = law.slope(y, mean, theta), family.slope(y.astype(float), mean.astype(float), theta)
        unit = np.sqrt(exact[1]) + np.abs(exact[0])
        assert (np.abs(slope - exact[0]) <= 0.01 * unit).all()
        assert abs(np.sum(slope - exact[0])) < 2e-4 * unit.sum()  # the errors have no bias
        assert information == pytest.approx(exact[1], rel=0.02)
        assert at_mean[0] == pytest.approx(at_mean[1], rel=0.01, abs=0.01, nan_ok=True)


@pytest.mark.parametrize(("rate", "expected"), [("3*exp(w)", True), ("exp(2*w)", False), ("exp(min(w, 9))", False)])
def test_only_the_usual_link_is_taken_for_log_linear(rate, expected):
    family = symlr.derive(likelihood=f"poisson({rate})").engine.family
    assert ColumnLaw.of(family, np.ones(2, bool)).is_log_linear == expected


@pytest.mark.parametrize("channel", ["min(w + normal(0, s), 100)", "max(z + w, -1e6)", "min(poisson(exp(w)), 60)"])
def test_a_cap_far_from_zero_breaks_every_symmetry(channel):
    law = ColumnLaw.of(symlr.derive(channel).engine.family, np.ones(2, bool))
    assert not (law.is_location or law.is_linear or law.is_log_linear or law.powers)


def test_data_at_a_far_cap_are_fitted_as_censored():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(120, 1)) * rng.normal(size=50)
    y = np.minimum(100 + signal + 2 * rng.normal(size=signal.shape), 100)
    fit = FisherPCA("min(w + normal(0, s), 100)", random_state=0).fit(y)
    assert fit.parameters_["s"] == pytest.approx(2, rel=0.05)
    assert fit.singular_values_ == pytest.approx([np.linalg.norm(signal)], rel=0.2)


def test_covariances_along_shared_axes_give_the_sums_of_full_ones():
    rng = np.random.default_rng(1)
    sides = [
        Side(rng.normal(size=(n, 4)), rng.random((n, 3)), np.eye(4), True, axes=rng.normal(size=(4, 3))) for n in (7, 5)
    ]
    model = LowRankModel(sides, 0.3, {}, {}, np.zeros(5), np.float64, signs=np.array([1.0, -1, 1]))
    information, own = rng.random((7, 5)), model.side(ROWS)

    def results():
        partners, listed = model.partners(ROWS), model.signal(np.arange(5), np.arange(5))
        sums = partners.sums(information, own.mean)
        return [*partners.signal(own.mean, own.covariance), *sums, *listed, model.side(COLUMNS).variances]

    diagonal = results()
    model.keep_diagonal(False)
    for found, expected in zip(diagonal, results(), strict=True):
        assert found == pytest.approx(expected)


def test_a_step_is_near_the_solution_however_poor_its_first_guess():
    rng = np.random.default_rng(2)
    roots = np.eye(6) + rng.normal(size=(200, 6, 6)) * np.geomspace(0.001, 3, 200)[:, None, None]
    stiffness, gradient = roots @ roots.mT, rng.normal(size=(200, 6))
    exact = np.linalg.solve(stiffness, gradient[:, :, None])[:, :, 0]
    errors = solved(stiffness, gradient, lambda vectors: vectors / np.einsum("nii->ni", stiffness)) - exact
    assert (np.einsum("ni,nij,nj->n", errors, stiffness, errors) < 0.15**2 * np.vecdot(exact, gradient)).all()


def test_new_sparse_rows_are_embedded_as_their_dense_copies_are(monkeypatch):
    monkeypatch.setattr(large_sparse, "_LARGE", 1000)
    monkeypatch.setattr(large_sparse, "_SPARSE", 0.2)
    rng = np.random.default_rng(3)
    counts = rng.poisson(np.exp(rng.normal(-3, 0.4, (300, 1)) + np.outer(*rng.choice([-1, 1], (2, 300))))).astype(float)
    with pytest.warns(symlr.SymlrWarning, match="large and sparse"):
        pca = FisherPCA(likelihood="poisson(exp(w))", n_components=1).fit(sparse.csr_array(counts))
    counts[:20, ::3], counts[20] = np.nan, 0
    expected = pca.transform(counts[:40])
    assert pca.transform(sparse.csr_array(counts[:40])) == pytest.approx(expected, abs=1e-3 * np.abs(expected).max())
    assert expected[21:] == pytest.approx(pca.scores_[21:40], abs=0.05 * np.abs(expected).max())


def test_the_information_of_a_beta_law_is_known_far_beyond_the_reach_of_a_quadrature():
    family, w = symlr.derive(likelihood="beta(k*sigmoid(w), k*sigmoid(-w))").engine.family, np.linspace(-12, 12, 9)
    a, b = 20 * expit(w), 20 * expit(-w)
    assert family.information(w, {"k": 20.0}) == pytest.approx((a * b / 20) ** 2 * (polygamma(1, a) + polygamma(1, b)))


def test_a_shape_that_moves_the_mean_is_learned_in_few_steps():
    rng = np.random.default_rng(4)
    y = rng.gamma(3, np.exp(rng.normal(0, 0.7, (200, 3)) @ rng.normal(0, 0.7, (3, 60))))
    pca = FisherPCA(likelihood="gamma(k, exp(w))").fit(y)
    assert pca.parameters_["k"] == pytest.approx(3, rel=0.05)
    assert pca.n_iter_ < 25
