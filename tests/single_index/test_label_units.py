"""An affine change of y changes no information or prediction."""

from functools import cache

import numpy as np
import pytest

import symlr

model = cache(symlr.SingleIndexModel)
TEACHERS = ["w + z/2", "abs(w) + z/4", "sign(w + z/2)", "relu(w)", "poisson(exp(w))", "w**3 - 3*w"]


@pytest.mark.parametrize("seed", range(len(TEACHERS)))
def test_an_affine_change_of_the_label_changes_no_prediction_or_estimate(seed):
    rng = np.random.default_rng(seed)
    scale = f"{rng.choice([-3, -1, 1, 7])}e{rng.integers(-12, 13)}"
    offset = f"{rng.integers(-99, 100)}e{rng.integers(0, 7)}"
    plain, changed = model(TEACHERS[seed]), model(f"{scale}*({TEACHERS[seed]} + {offset})")
    ratio = rng.uniform(0.6, 1.9)
    (before,), (after,) = plain.predict(ratio), changed.predict(ratio)
    assert changed.information_exponent == plain.information_exponent
    assert changed.thresholds() == pytest.approx(plain.thresholds())
    for name in "amp", "mmse", "spectral_overlap", "phase":
        assert after[name] == pytest.approx(before[name])
    if "sign" not in TEACHERS[seed]:  # whose labels -1 and 1 alone have a rate of misclassification
        assert after["test_error"] / float(scale) ** 2 == pytest.approx(before["test_error"])

    x, y, _ = plain.sample(4, d=30, rng=seed)
    stated = float(scale) * (y + float(offset))
    assert changed.sample(4, d=30, rng=seed).y == pytest.approx(stated, rel=1e-12, abs=0)
    assert changed.estimate(x, y=stated).mean == pytest.approx(plain.estimate(x, y=y).mean, abs=1e-4)
    options = {"d": 20, "samples": 1, "rng": seed, "jobs": 1}
    assert changed.simulate(4, **options).amp == pytest.approx(plain.simulate(4, **options).amp)


@pytest.mark.parametrize(
    ("hidden", "plain", "scale"),
    [
        ("w + z/2 + 1e30", "w + z/2", 1),
        ("normal(w + 1e7, 1/2)", "w + z/2", 1),
        ("w + normal(1e7, 1/2)", "w + z/2", 1),
        ("normal(1e-8*w, 1e-8/2)", "w + z/2", 1e-8),
        ("max(w + 1e7, 1e7)", "relu(w)", 1),
        ("max(1e-20*w, 0)", "relu(w)", 1e-20),
    ],
)
def test_units_inside_a_law_or_a_function_change_nothing_either(hidden, plain, scale):
    (after,), (before,) = model(hidden).predict(1.5), model(plain).predict(1.5)
    assert (after["amp"], after["test_error"] / scale**2) == pytest.approx((before["amp"], before["test_error"]))


@pytest.mark.parametrize(
    ("teacher", "classifies"), [("-sign(w)", True), ("2*heaviside(w) - 1", True), ("sign(w) + 1", False)]
)
def test_the_labels_as_stated_decide_between_a_rate_and_a_squared_error(teacher, classifies):
    table = model(teacher).predict(2)
    rate, squared = np.arccos(np.sqrt(1 - table.mmse)) / np.pi, 1 - 2 / np.pi * np.arcsin(1 - table.mmse)
    assert table.test_error == pytest.approx(rate if classifies else squared)


@pytest.mark.parametrize(
    ("teacher", "scale"), [("w + z/2 + 1e7", 1), ("-1e8*(w + z/2)", 1e8), ("1e-8*(w + z/2)", 1e-8)]
)
def test_the_bayes_error_of_an_ensemble_follows_the_units(teacher, scale):
    table = symlr.Ensemble("square", teacher=teacher).predict(0.1, n_over_d=4, p_over_n=1, learners=1)
    assert table.bayes_error / scale**2 == pytest.approx(1 / 4 + (np.sqrt(3.25**2 + 1) - 3.25) / 2)


def test_counts_in_other_units_teach_an_ensemble_the_same():
    plain, changed = (symlr.Ensemble("square", teacher=f"{scale}*poisson(exp(w/2))") for scale in ("1", "-1e-8"))
    setting = {"penalty": 1, "n_over_d": 2, "p_over_n": 0.5, "learners": 1}
    before, after = plain.predict(**setting), changed.predict(**setting)
    assert after.test_error_1 * 1e16 == pytest.approx(before.test_error_1)
    assert after.bayes_error * 1e16 == pytest.approx(before.bayes_error)
    before, after = (one.simulate(**setting, d=10, samples=1, rng=0, jobs=1) for one in (plain, changed))
    assert after.m * -1e8 == pytest.approx(before.m)


@pytest.mark.parametrize("density", ["phi(y - w - 1e7)", "1e8*phi(1e8*y - w)"])
def test_a_typed_density_may_have_any_units(density):
    typed = symlr.SingleIndexModel(likelihood=density)
    assert typed.predict(4).amp == pytest.approx(np.sqrt(5) - 2)  # V² + 4V - 1 = 0
    x, y, theta = typed.sample(20, d=10, rng=0)
    assert np.mean((typed.estimate(x, y=y).mean - theta) ** 2) < 0.15
    with pytest.warns(symlr.SymlrWarning, match="quadrature in floats"):
        assert typed.generative_exponent == 1


def test_messages_speak_of_the_labels_as_stated():
    with pytest.raises(symlr.InputError, match=r"label 10000000, of sample 2.*are 9999999, 10000001"):
        model("1e7 - sign(w)").estimate(np.eye(3), y=1e7 + np.array([1, 0, -1]))


def test_floats_that_cannot_hold_the_labels_are_refused():
    with pytest.raises(symlr.InputError, match="float64 cannot hold changes of 1"):
        model("w + z/2 + 1e30").sample(2, d=5)
    with pytest.raises(symlr.InputError, match="float32 cannot hold"):
        model("w + z/2 + 1e7").estimate(np.eye(3), y=np.full(3, 1e7, np.float32))
