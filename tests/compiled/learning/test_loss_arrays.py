"""A loss and its derivatives keep their digits from the bulk to the far tails."""

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

from symlr.compiled.learning.loss import CompiledCoupledLoss, CompiledLoss
from symlr.language.loss import LossStatement, h, score
from symlr.language.symbols import y
from symlr.symbolic.learning.coupled import derive_coupled
from symlr.symbolic.learning.loss import derive_loss

SIGNS = [-sp.S.One, sp.S.One]
SCORES = np.array([-3e4, -800.0, -40.0, -7.0, -0.3, 1e-9, 2.0, 9.0, 30.0, 400.0, 900.0])


def rows(formula, labels, label, scores=SCORES):
    loss = CompiledLoss(derive_loss(LossStatement(formula), labels))
    return [loss.value(label, scores), *loss.derivatives(label, scores)]


@pytest.mark.parametrize(("labels", "label"), [(SIGNS, -1.0), ([], 0.5)])
def test_the_logistic_loss(labels, label):
    margin = label * SCORES
    slope = -label * special.expit(-margin)
    truth = [np.logaddexp(0, -margin), slope, -label * slope * special.expit(margin)]
    np.testing.assert_allclose(rows(sp.log(1 + sp.exp(-y * h)), labels, label), truth, rtol=1e-10, atol=1e-290)


def test_log_cosh_keeps_its_digits_at_its_minimum_and_does_not_overflow():
    value, slope, _ = rows(sp.log(sp.cosh(y - h)), [], 0.0, np.array([1e-9, 2000.0]))
    np.testing.assert_allclose([value, slope], [[5e-19, 2000 - np.log(2)], [1e-9, 1]], rtol=1e-10)


def test_the_probit_loss_where_its_probability_has_no_digits():
    scores = SCORES[2:-2]
    value, slope, curvature = rows(-sp.log((1 + sp.erf(y * h / sp.sqrt(2))) / 2), SIGNS, 1.0, scores)
    hazard = np.exp(stats.norm.logpdf(scores) - special.log_ndtr(scores))
    truth = [-special.log_ndtr(scores), -hazard, hazard * (hazard + scores)]
    np.testing.assert_allclose([value, slope, curvature], truth, rtol=1e-9, atol=1e-16)


def test_a_coupled_loss_whose_exponentials_overflow():
    a, b = score(1), score(2)
    formula = sp.log(1 + sp.exp(-y * a)) + sp.log(1 + sp.exp(-y * b)) + (a - b) ** 2
    loss = CompiledCoupledLoss(derive_coupled(LossStatement(formula, coupled=2), SIGNS, (-1, 1)))
    value, gradient, hessian = loss(np.array([1.0]), np.array([[-1000.0, 0.0]]))
    assert value == pytest.approx([1000 + np.log(2) + 1e6], rel=1e-14)
    np.testing.assert_allclose(gradient, [[-2001, 1999.5]], rtol=1e-14)
    np.testing.assert_allclose(hessian, [[[2, -2], [-2, 2.25]]], rtol=1e-14)


def test_the_probit_loss_with_real_labels_far_on_the_wrong_side():
    margins = np.array([-30.0, -7.0, 1.0])
    value, slope, _ = rows(-sp.log((1 + sp.erf(y * h / sp.sqrt(2))) / 2), [], 0.5, 2 * margins)
    hazard = np.exp(stats.norm.logpdf(margins) - special.log_ndtr(margins))
    np.testing.assert_allclose([value, slope], [-special.log_ndtr(margins), -hazard / 2], rtol=1e-11)
