"""What `estimate` returns is right or withheld, and on data from the model it is not withheld."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from spiked_support import error, model

import symlr
from symlr.cli import main

N, GAMMA = 200, 3
ERRORS = {"predicted_mse", "variance"}
SIGNAL = ERRORS | {"gamma", "filled"}
TEST = {"detected", "p_value"}
SHAPES = pytest.mark.parametrize("aspect", [None, 1.5])


def planted(aspect=None, gamma=GAMMA, prior="rademacher"):
    return model(prior=prior, aspect=aspect).sample(gamma, n=N, rng=0)


def mirrored(y):
    return np.tril(y) + np.tril(y, -1).T if y.shape[0] == y.shape[1] else y


def with_code(y, code, share):
    return np.where(np.random.default_rng(1).random(y.shape) < share, code, y)


def with_one(y, value):
    y = y.copy()
    y[4, 3] = value
    return y


def withheld(spiked, y, reason, **options):
    """Return the names of what is withheld, having checked that each is absent and that the reason is given."""
    with pytest.warns(symlr.SymlrWarning) as heard:
        found = spiked.estimate(mirrored(y), **options)
    assert [str(each.message) for each in heard] == found.warnings
    assert reason in " ".join(found.warnings)
    for name in SIGNAL - {"filled"} | TEST:
        assert (getattr(found, name) is None) == (name in found.withheld)
    assert (None in found.parameters.values()) == ("parameters" in found.withheld)
    assert np.isfinite(found.mean).all()
    assert found.summary != "No signal stands out."
    return set(found.withheld)


@SHAPES
@pytest.mark.parametrize(
    ("damage", "reason", "void"),
    [
        (lambda y: y + 0.5, "mean is", SIGNAL | TEST),
        (lambda y: 2 * y, "mean square is", SIGNAL),
        (lambda y: with_one(y, -999), "standard deviations out", SIGNAL | TEST),
        (lambda y: with_one(y, 30), "standard deviations out", SIGNAL | TEST),
        (lambda y: with_code(y, 0, 0.08), "8% of them are 0", SIGNAL | TEST),
    ],
)
def test_damaged_data_void_the_fit(aspect, damage, reason, void):
    assert withheld(model(aspect=aspect), damage(planted(aspect).y), reason) == void


@pytest.mark.parametrize("damage", [lambda y: with_one(y, -999), lambda y: with_code(y, -999, 0.2)])
def test_a_learned_scale_does_not_absorb_codes_for_gaps(damage):
    void = withheld(model(noise="normal(m, s)"), damage(planted().y), "mark them as missing")
    assert void == SIGNAL | TEST | {"parameters"}


def test_pure_noise_has_no_error_to_predict_under_an_offset_or_a_given_gamma():
    noise = planted(gamma=0).y
    assert withheld(model(), noise + 0.5, "mean is") == SIGNAL | TEST
    assert withheld(model(), noise, "too large", gamma=3) == SIGNAL - {"gamma"}


@pytest.mark.parametrize("scale", [0.5, 0.8])
def test_a_wrong_law_voids_gamma_but_not_the_error(scale):
    # The score is sign(y), whose moments are right under any law. At 0.8 even the distribution functions are close.
    spiked, sample = model(noise="laplace(0, 0.7)", aspect=1.5), planted(1.5)
    assert withheld(spiked, scale * sample.y, "distribution function") == {"gamma", "filled"}
    with pytest.warns(symlr.SymlrWarning):
        found = spiked.estimate(scale * sample.y)
    assert found.predicted_mse == pytest.approx(error(sample, found), abs=0.04)


def test_a_linear_score_is_right_under_another_law_of_the_same_variance():
    sample = model(noise="laplace(0, sqrt(1/2))").sample(GAMMA, n=N, rng=0)
    assert model().estimate(sample.y).gamma == pytest.approx(GAMMA, rel=0.1)


@SHAPES
@pytest.mark.parametrize("method", ["amp", "denoised_pca"])
def test_a_wrong_prior_voids_the_fit(aspect, method):
    y = planted(aspect, 4, "normal").y
    assert withheld(model(aspect=aspect), y, "contradicts the model", method=method) == SIGNAL


def test_a_wrong_prior_that_does_no_harm_is_let_pass():
    sample = planted()
    found = model(prior="normal").estimate(sample.y)
    assert found.predicted_mse == pytest.approx(error(sample, found), abs=0.04)


def test_levels_of_the_rows_void_a_symmetric_fit():
    levels = 0.2 * np.random.default_rng(1).standard_normal(N)
    assert withheld(model(prior=None), planted().y + levels + levels[:, None], "below the bulk") == SIGNAL


def test_rows_with_scales_of_their_own_void_the_fit():
    scales = np.exp(0.4 * np.random.default_rng(1).standard_normal((N, 1)))
    y = planted(1.5).y * scales / np.sqrt(np.mean(scales**2))
    assert withheld(model(aspect=1.5), y, "size of their noise", method="pca") == SIGNAL


def test_correlated_noise_is_not_taken_for_a_signal():
    white = np.random.default_rng(0).standard_normal((N + 1, 300))
    y = (white[1:] + 0.4 * white[:-1]) / 1.16**0.5
    assert withheld(model(prior=None), y, "noise is correlated", method="pca") == SIGNAL | TEST


def test_a_run_that_does_not_converge_gives_only_its_estimate():
    assert withheld(model(), planted(gamma=1.5).y, "did not converge", steps=2) == SIGNAL


def test_a_transform_that_fails_voids_its_results():
    spiked = model(noise="student(3)")
    y = spiked.sample(5, n=N, rng=0).y
    assert withheld(spiked, y, "fourth moment", method="data_pca") == SIGNAL | TEST


@pytest.mark.parametrize(("prior", "aspect"), [("rademacher", None), ("normal", None), ("normal", 1.5)])
def test_a_very_strong_signal_leaves_the_scale_and_the_error_right(prior, aspect):
    sample = planted(aspect, 3000, prior)
    found = model(prior=prior, noise="normal(0, s)", aspect=aspect).estimate(sample.y)
    assert found.parameters["s"] == pytest.approx(1, abs=0.02)
    columns = (found.mean, sample.x) if aspect is None else (found.column_mean, sample.column_x)
    truth, fitted = 3000 * np.outer(sample.x, columns[1]), found.gamma * np.outer(found.mean, columns[0])
    assert found.predicted_mse == pytest.approx(np.mean((fitted - truth) ** 2) / np.mean(truth**2), rel=0.4, abs=1e-8)


def test_a_signal_beyond_single_precision_has_no_scale():
    void = withheld(model(prior="normal", noise="normal(0, s)"), planted(None, 1e8, "normal").y, "so strong")
    assert void >= ERRORS | {"parameters"}


def test_a_signal_that_only_raises_the_variance_leaves_gamma():
    spiked = model("abs(z + w)", "{0: 1/2, 1: 1/2}")
    y = spiked.sample(5, n=N, rng=0).y
    assert withheld(spiked, y, "means little") == ERRORS
    with pytest.warns(symlr.SymlrWarning):
        assert spiked.estimate(y).gamma == pytest.approx(5, rel=0.05)


def test_gamma_is_corrected_for_the_bend_of_the_channel_above_rank_one():
    spiked = model(likelihood="bernoulli(sigmoid(w))", rank=2)
    assert spiked.estimate(spiked.sample(10, n=N, rng=0).y).gamma == pytest.approx(10, rel=0.05)  # uncorrected: 8.6


@pytest.mark.parametrize(
    ("options", "gamma"),
    [
        ({"prior": "normal"}, 30),
        ({"prior": "bernoulli(0.3)"}, 6),
        ({"noise": "cauchy", "aspect": 0.5}, 5),
        ({"noise": "laplace", "missing": 0.3}, 3),
        ({"likelihood": "bernoulli(0.3 + w)"}, 1.2),
    ],
)
def test_nothing_is_withheld_on_data_from_the_model(options, gamma):
    spiked = model(**options)
    assert not any(spiked.estimate(spiked.sample(gamma, n=150, rng=seed).y).withheld for seed in range(4))


@pytest.mark.filterwarnings("ignore::symlr.SymlrWarning")
def test_every_output_copes_with_withheld_numbers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y = mirrored(with_one(planted().y, -999))
    found = model(noise="normal(0, s)").estimate(y)
    assert "gamma=None" in repr(found)
    assert found.plot(Figure().subplots()).lines
    with pytest.raises(symlr.InputError, match=r"cannot be filled.*standard deviations out"):
        found.filled()

    np.save("y.npy", y)
    command = ["estimate", "z + w", "--noise", "normal(0, s)", "--data", "y.npy"]
    report = json.loads(CliRunner().invoke(main, [*command, "--format", "json"]).stdout)
    assert (report["gamma"], report["parameters"], report["withheld"]) == (None, {"s": None}, found.withheld)
    result = CliRunner().invoke(main, [*command, "--out", "mean.csv", "--variance-out", "variance.csv"])
    assert (result.exit_code, "s = -" in result.stdout, "variance is withheld" in result.stderr) == (2, True, True)
    assert {path.name for path in tmp_path.iterdir()} == {"y.npy", "mean.csv"}


@pytest.mark.parametrize(
    ("aspect", "prior", "missing", "level", "reason"),
    [(None, None, 0.5, 0.25, "below the bulk"), (1.5, "rademacher", 0.8, 0.6, "nearly the same in every row")],
)
def test_levels_of_rows_are_seen_through_gaps(aspect, prior, missing, level, reason):
    y = model(aspect=aspect, missing=missing).sample(0, n=N, rng=0).y
    levels = level * np.random.default_rng(0).standard_normal(N)
    y = y + levels[:, None] + (0 if aspect else levels)
    assert withheld(model(prior=prior, aspect=aspect), y, reason) >= SIGNAL


def test_groups_of_unequal_size_are_no_fault_of_a_centred_prior():
    sample = planted(prior="{1: 3/4, -1: 1/4}")
    found = model().estimate(sample.y)
    assert found.predicted_mse == pytest.approx(error(sample, found), abs=0.03)


def test_a_distortion_voids_nothing_once_every_row_is_decided():
    spiked = symlr.SpikedModel(likelihood="bernoulli(sigmoid(w - 2))", prior="rademacher")
    sample = spiked.sample(12, n=150, rng=0)
    found = spiked.estimate(sample.y)
    assert found.gamma == pytest.approx(12, rel=0.06)
    assert found.predicted_mse == pytest.approx(error(sample, found), abs=0.01)


def test_amp_that_wanders_next_to_the_threshold_keeps_its_error():
    sample = model().sample(1.3, n=150, rng=[3, 150, 13])
    with pytest.warns(symlr.ConvergenceWarning):
        found = model().estimate(sample.y, gamma=1.3)
    assert not found.withheld
    assert found.predicted_mse == pytest.approx(error(sample, found), abs=0.1)


def test_a_learned_gamma_that_dies_away_is_not_called_too_strong():
    spiked = symlr.SpikedModel(likelihood="bernoulli(1/5 + w/5)", prior="communities(3)")
    sample = spiked.sample(1.3 * spiked.thresholds().spectral, n=150, rng=[3, 150, 13])
    found = spiked.estimate(sample.y)
    assert found.gamma == pytest.approx(0, abs=1e-6)
    assert found.predicted_mse == pytest.approx(1)
