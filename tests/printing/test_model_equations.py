"""The denoiser, the state evolution and the potential that a model prints are those that its solver uses."""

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
