"""The denoiser, the state evolution and the potential that a model prints are those that its solver uses."""

from itertools import product

import numpy as np
import pytest
import sympy as sp
from latex_support import needs_pdflatex, overfull_boxes
from scipy.stats import norm

import symlr
from symlr.compiled import denoiser
from symlr.language.prior import read_prior
from symlr.symbolic.denoiser import FIELD, PRECISION, Denoiser

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(120)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def overlap_and_entropy(atoms, index):
    """Return a function that gives M(a) and ψ(a), by quadrature of the printed Z and η."""
    formulas = denoiser.checked_denoiser(read_prior(atoms, None), index)
    partition, mean = (sp.lambdify([PRECISION, FIELD], formula) for formula in formulas)

    def at(a):
        total = np.zeros(2)
        for x, probability in atoms.items():
            b = a * x**index + np.sqrt(a) * NODES
            total += probability * np.array([x**index * mean(a, b), np.log(partition(a, b))]) @ WEIGHTS
        return total

    return at


def test_the_solvers_fixed_point_solves_the_printed_equations():
    atoms = {0: 0.5, 1: 0.25, -2: 0.25}
    model = symlr.SpikedModel("abs(z + w)", prior=atoms, missing=0.5)
    tex = model.latex()
    assert r"\lambda &= \frac{\gamma^{4}}{4}" in tex
    assert r"q^{(t + 1)} &= M(\lambda \, q^{(t)})" in tex
    assert r"F(q) &= \psi(\lambda q) - \frac{\lambda}{4} q^{2}" in tex
    (row,) = model.predict(0.9)
    snr, q = 0.9**4 / 4, row["overlap"] * 17 / 4
    overlap, entropy = overlap_and_entropy(atoms, 2)(snr * q)
    assert overlap == pytest.approx(q, rel=1e-7)
    assert entropy - snr * q**2 / 4 == pytest.approx(row["free_energy"], rel=1e-7)


def test_so_does_that_of_a_rectangle():
    rows, columns = {-1: 0.5, 1: 0.5}, {0: 0.5, 1: 0.5}
    model = symlr.SpikedModel("z + w", prior=rows, column_prior=columns, aspect=2)
    tex = model.latex()
    assert r"q_{u}^{(t + 1)} &= M_{u}(\alpha \lambda \, q_{v}^{(t)})" in tex
    assert (
        r"\psi_{u}(\alpha \lambda q_{v}) + \alpha \psi_{v}(\lambda q_{u}) - \frac{\alpha \lambda}{2} q_{u} q_{v}" in tex
    )
    assert r"&= \tanh(b)" in tex
    (row,) = model.predict(1.5)
    snr, q_u, q_v = 1.5**2, row["overlap"], row["column_overlap"] / 2
    (m_u, psi_u), (m_v, psi_v) = overlap_and_entropy(rows, 1)(2 * snr * q_v), overlap_and_entropy(columns, 1)(snr * q_u)
    assert (m_u, m_v) == pytest.approx((q_u, q_v), rel=1e-6)
    assert psi_u + 2 * psi_v - snr * q_u * q_v == pytest.approx(row["free_energy"], rel=1e-6)


def test_so_does_that_of_the_perceptron():
    model = symlr.SingleIndexModel("sign(w)", prior="normal")
    assert r"q^{(t + 1)} &= M(\alpha J(q^{(t)}))" in model.latex()
    assert r"&= \frac{b}{a + 1}" in model.latex()
    q = 1 - model.predict(2)[0]["mmse"]
    t = NODES * np.sqrt(q / (1 - q))  # Z_out is Φ(y t)
    a = 2 * 2 * WEIGHTS @ np.exp(2 * norm.logpdf(t) - norm.logcdf(t)) / (1 - q)
    assert a / (1 + a) == pytest.approx(q, rel=1e-5)


@pytest.mark.parametrize(
    ("prior", "index"), [("gauss_bernoulli(rho)", 1), ("normal(1, 2)", 1), ("uniform(0, 1)", 2), ("poisson(2)", 1)]
)
def test_each_kind_of_prior_has_a_formula(prior, index):
    assert denoiser.checked_denoiser(read_prior(prior, None), index) is not None


def test_a_wrong_denoiser_is_withheld(monkeypatch):
    wrong = Denoiser(sp.exp(-PRECISION / 2) * sp.cosh(FIELD), sp.tanh(FIELD) * sp.Rational(1001, 1000))
    monkeypatch.setattr(denoiser, "exact_denoiser", lambda *_: wrong)
    assert r"\tanh" not in symlr.SpikedModel("z + w", prior="rademacher").latex()


@needs_pdflatex
def test_the_equations_fit_a_plain_article(tmp_path):
    models = [symlr.SpikedModel("z + gamma*w", prior=prior) for prior in ("gauss_bernoulli(a)", "communities(3)")]
    assert not overfull_boxes([model.latex() for model in models], tmp_path)


def test_the_solvers_fixed_point_is_stationary_for_the_single_index_potential():
    model = symlr.SingleIndexModel("sign(w)", prior="normal")
    assert r"F(q, a) &= \psi(a) - \frac{a q}{2} + \alpha \, \mathbb{E}\bigl[\log Z_{\mathrm{out}}" in model.latex()

    def potential(q, a):
        t = NODES * np.sqrt(q / (1 - q))  # Z_out is Φ(y t), and y has that law
        return (a - np.log1p(a)) / 2 - a * q / 2 + 2 * 2 * WEIGHTS @ (norm.cdf(t) * norm.logcdf(t))

    q, step = 1 - model.predict(2)[0]["mmse"], 1e-5
    a = q / (1 - q)
    slopes = [potential(q + step, a) - potential(q - step, a), potential(q, a + step) - potential(q, a - step)]
    assert np.array(slopes) / (2 * step) == pytest.approx(0, abs=1e-4)


def matrix_overlap_and_entropy(atoms, a):
    """Return M(a) and ψ(a) for a vector X that is uniform on the rows of `atoms`, by a product rule."""
    values, vectors = np.linalg.eigh(a)
    root = (vectors * np.sqrt(np.abs(values)))[:, values > 1e-9]  # √a G, in the directions that have any noise
    nodes, weights = np.polynomial.hermite_e.hermegauss(28)
    grid = np.array(list(product(range(len(nodes)), repeat=root.shape[1])))
    weight = (weights / weights.sum())[grid].prod(axis=1) / len(atoms)
    overlap, entropy = 0, 0
    for x in atoms:
        tilts = np.exp((a @ x + nodes[grid] @ root.T) @ atoms.T - np.sum(atoms @ a * atoms, axis=1) / 2)
        overlap = overlap + np.outer(weight @ (tilts @ atoms / tilts.sum(axis=1)[:, None]), x)
        entropy += weight @ np.log(tilts.mean(axis=1))
    return overlap, entropy


COINS = np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]])
GROUPS = np.eye(3) - 1 / 3


@pytest.mark.parametrize(
    ("keywords", "atoms", "gamma"),
    [({"prior": "communities(3)"}, GROUPS, 3.6), ({"prior": {0: 0.5, 1: 0.5}, "rank": 2}, COINS, 1.5)],
)
def test_the_printed_equations_hold_at_a_higher_rank(keywords, atoms, gamma):
    model = symlr.SpikedModel("z + w", **keywords)
    assert r"F(q) &= \psi(\lambda q) - \frac{\lambda}{4} \operatorname{tr}(q^{2})" in model.latex()
    snr, q = gamma**2, atoms.T @ atoms / len(atoms)
    whole = np.trace(q)
    for _ in range(40):
        q, entropy = matrix_overlap_and_entropy(atoms, snr * q)
    (row,) = model.predict(gamma)
    assert np.trace(q) / whole == pytest.approx(row["overlap"], rel=1e-3)
    assert entropy - snr * np.trace(q @ q) / 4 == pytest.approx(row["free_energy"], rel=1e-3)


def test_so_do_those_of_a_rectangle_of_higher_rank():
    model = symlr.SpikedModel("z + w", prior="communities(3)", aspect=2)
    assert r"- \frac{\alpha \lambda}{2} \operatorname{tr}(q_{u} q_{v})" in model.latex()
    snr, q_u = 3.2**2, GROUPS.T @ GROUPS / 3
    for _ in range(30):
        q_v, psi_v = matrix_overlap_and_entropy(GROUPS, snr * q_u)
        q_u, psi_u = matrix_overlap_and_entropy(GROUPS, 2 * snr * q_v)
    (row,) = model.predict(3.2)
    assert 1.5 * np.trace(q_u) == pytest.approx(row["overlap"], rel=1e-3)
    assert psi_u + 2 * psi_v - snr * np.trace(q_u @ q_v) == pytest.approx(row["free_energy"], rel=1e-3)
