"""The views of one law agree: its sampler, its outcomes, its likelihood and its posteriors."""

import math
import pickle
from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad

import symlr
from symlr.compiled.learning.label_law import CompiledLabelLaw, standard_label_law
from symlr.ensemble.labels import Labels
from symlr.language.channel import read_channel
from symlr.precise.context import precision
from symlr.single_index.observed import ObservedLabels
from symlr.single_index.smoothed import SmoothedTeacher
from symlr.symbolic.learning.label_law import derive_label_law, with_likelihood
from symlr.symbolic.learning.label_signs import possible_labels
from symlr.teachers.evidence import LikelihoodEvidence


@cache
def exact(teacher, noise=None):
    with precision():
        return derive_label_law(read_channel(teacher, noise=noise).as_likelihood())


@cache
def standard(teacher, noise=None):
    with precision():
        return standard_label_law(read_channel(teacher, noise=noise).as_likelihood(), 1.0)


# E y², and E uy, for a standard normal field.
MOMENTS = [
    ("sign(w + z)", None, 1, 2 / math.sqrt(math.pi)),
    ("relu(w)", None, 1 / 2, 1 / 2),
    ("w + z", "rademacher", 2, 1),
    ("w**2 + z", "laplace", 5, 0),
    ("w + relu(w)*z", None, 3 / 2, 1),
    ("abs(w + z)", "laplace", 3, 0),
    ("poisson(exp(w/2))", None, math.exp(1 / 8) + math.exp(1 / 2), math.exp(1 / 8) / 2),
    ("bernoulli(1/2)*poisson(exp(w/2))", None, (math.exp(1 / 8) + math.exp(1 / 2)) / 2, math.exp(1 / 8) / 4),
]


@pytest.mark.parametrize(("teacher", "noise", "square", "product"), MOMENTS)
def test_both_rules_and_the_sampler_give_the_moments(teacher, noise, square, product):
    rng = np.random.default_rng(0)
    with precision():
        laws = [CompiledLabelLaw(law) for law in {exact(teacher, noise), with_likelihood(exact(teacher, noise))}]
    for law in laws:
        index, labels, weights = Labels(law, 1.0).rule(24)
        assert [weights @ labels**2, weights @ (index * labels)] == pytest.approx([square, product], abs=1e-7)
        squares = pickle.loads(pickle.dumps(law)).draw(rng.standard_normal(20_000), rng) ** 2
        assert squares.mean() == pytest.approx(square, abs=4 * squares.std() / math.sqrt(squares.size) + 1e-12)


def test_an_outcome_keeps_a_noise_whose_likelihood_has_poles():
    with precision():
        _, labels, weights = Labels(CompiledLabelLaw(exact("w + sin(z)")), 1.0).rule(12)
    assert weights @ labels**2 == pytest.approx(1 + (1 - math.exp(-2)) / 2, abs=1e-12)


@pytest.mark.parametrize(
    ("teacher", "noise", "likelihood"),
    [
        ("abs(w) + z/2", None, lambda y, u: stats.norm.pdf(y, abs(u), 0.5)),  # by the closed segments
        ("w + z/4", "laplace", lambda y, u: 2 * math.exp(-4 * abs(y - u))),
        ("w*z", None, lambda y, u: math.exp(-((y / u) ** 2) / 2) / abs(u) / math.sqrt(2 * math.pi)),
    ],
)
@pytest.mark.parametrize(("label", "centre", "deviation"), [(0.7, 0.4, 0.8), (0.01, 0.3, 0.5), (1.2, -0.9, 0.002)])
def test_the_posterior_is_that_of_a_plain_quadrature(teacher, noise, likelihood, label, centre, deviation):
    def integral(power):
        def integrand(g):
            return g**power * math.exp(-g * g / 2) * likelihood(label, centre + deviation * g)

        places = (np.array([-label, 0, label]) - centre) / deviation
        return quad(integrand, -9, 9, points=places[np.abs(places) < 9], epsabs=1e-13, limit=200)[0]

    total, first, second = map(integral, range(3))
    evidence = LikelihoodEvidence(standard(teacher, noise), np.array([label]), 1.0)
    found = evidence.posterior(np.zeros(1, int), np.array([centre]), deviation**2)
    expected = first / total, second / total - (first / total) ** 2, math.log(total / math.sqrt(2 * math.pi))
    assert np.ravel(found) == pytest.approx(expected, abs=1e-7)


def test_a_noiseless_label_leaves_the_field_at_its_preimages():
    law, centre, variance = standard("abs(w)"), 0.3, 0.5
    forces = ObservedLabels(law, np.array([2.0]), law.units, 1.0).forces(np.array([centre]), variance)
    assert forces.g[0] == pytest.approx((2 * math.tanh(2 * centre / variance) - centre) / variance)


def test_labels_with_noise_and_without_are_told_apart_by_their_ranges():
    law = standard("relu(w) - heaviside(-w)*abs(z)")
    forces = ObservedLabels(law, np.array([0.5, -0.5]), law.units, 1.0).forces(np.zeros(2), 1.0)
    assert forces.g == pytest.approx([0.5, -math.sqrt(2 / math.pi)])  # w = 1/2, and w < 0


def test_a_label_that_may_have_noise_or_none_is_not_known_to_have_either():
    """Given ω, the residual y − ω has the law N(0, V)/2 + N(0, V + 1)/2, whose Fisher information is J."""
    variances = np.array([0.1, 1.1])

    def integrand(residual):
        parts = np.exp(-(residual**2) / (2 * variances)) / np.sqrt(8 * math.pi * variances)
        return (parts @ (residual / variances)) ** 2 / parts.sum()

    found = SmoothedTeacher(standard("w + bernoulli(1/2)*z"), 1.0).integrated(0.9, 0.1)
    assert found == pytest.approx(quad(integrand, -12, 12)[0], rel=1e-6)


@pytest.mark.parametrize(
    ("teacher", "noise", "is_even"),
    [("abs(w)", None, True), ("w*z", None, True), ("relu(w)", None, False), ("w + z/4", "laplace", False)],
)
def test_evenness(teacher, noise, is_even):
    assert standard(teacher, noise).is_even is is_even


@pytest.mark.parametrize(
    ("teacher", "noise", "signs"),
    [("sign(w + z)", None, [-1, 1]), ("poisson(exp(w/2))", None, [0, 1]), ("exp(w)*z", "exponential", [1])],
)
def test_the_signs_that_labels_cannot_have_are_ruled_out(teacher, noise, signs):
    assert possible_labels(exact(teacher, noise)).signs == signs


def test_any_loss_goes_with_any_noise():
    """(y − h)²/2 + h²/2 is twice the square loss of the label y/2, up to a term in y alone."""
    grid = {"n_over_d": 2, "p_over_n": 0.5, "learners": 1}
    general = symlr.Ensemble("(y - h)**2/2 + h**2/2", teacher="tanh(w) + z/2").predict(1, **grid)
    residual = symlr.Ensemble("square", teacher="tanh(w)/2 + z/4").predict(0.5, **grid)
    assert [general.m[0], general.q0[0], general.q1[0]] == pytest.approx(
        [residual.m[0], residual.q0[0], residual.q1[0]], rel=1e-7
    )


def test_text_a_channel_and_a_derived_channel_are_the_same_teacher():
    text = "bernoulli(sigmoid(2*w))"
    teachers = text, symlr.Channel(text), symlr.derive(text)
    labels = [symlr.SingleIndexModel(teacher).sample(2, d=10, rng=0).y.tolist() for teacher in teachers]
    assert labels[0] == labels[1] == labels[2]
    assert set(labels[0]) == {-1, 1}
    assert len({repr(symlr.Ensemble("logistic", teacher=teacher)) for teacher in teachers}) == 1
