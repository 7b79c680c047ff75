"""The command, the refusals and the figures."""

import csv
import inspect
import io
import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from click.testing import CliRunner

import symlr
from symlr import Ensemble
from symlr.api.channel import CHANNEL_KEYWORDS
from symlr.cli import main
from symlr.cli.ensemble import ensemble as command

SETTING = {"penalty": 0.1, "n_over_d": 2, "p_over_n": 0.5}
FLAGS = ["--penalty", "0.1", "--n-over-d", "2", "--p-over-n", "0.5,inf"]
TRAIN = ["--d", "15", "--samples", "2", "--test-size", "50", "--seed", "0"]
WHITE = {"covariance": np.eye(4), "field_covariance": [0.4] * 4}


def run(*arguments, status=0):
    result = CliRunner().invoke(main, ["ensemble", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def test_json_holds_what_python_returns():
    document = json.loads(
        run("--loss", "huber(c)", "--set", "c=1/2", "--teacher", "-w + z/2", *FLAGS, *TRAIN, "--format=json")
    )
    ensemble = Ensemble("huber(0.5)", teacher=symlr.Channel("z/2 - w"))
    grid = SETTING | {"p_over_n": [0.5, np.inf]}
    assert (
        document.pop("simulated") == ensemble.simulate(**grid, d=15, samples=2, test_size=50, rng=0).to_dict()["rows"]
    )
    assert document == ensemble.predict(**grid).to_dict()
    assert (document["loss"], document["rows"][1]["p_over_n"]) == ("huber(1/2)", "inf")


def test_text_csv_and_a_picture(tmp_path):
    pytest.importorskip("matplotlib")
    text = run("--loss", "logistic", *FLAGS, *TRAIN, "--plot", tmp_path / "a.png")
    row = next(csv.DictReader(io.StringIO(run("--loss", "logistic", *FLAGS, *TRAIN, "--format", "csv"))))
    assert f"{float(row['majority_error_3']):.6g}" in text
    assert f" ± {float(row['simulated_q1_stderr']):#.2g}" in text
    assert max(map(len, text.splitlines())) <= 110
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_with_no_setting_the_command_prints_the_exact_results():
    document = json.loads(run("--loss", "square", "--activation", "relu", "--format", "json"))
    assert sp.sympify(document["kappa_star"]) ** 2 == sp.sympify("1/4 - 1/(2*pi)")
    assert sp.sympify(document["force"]) == sp.sympify("(y - omega)/(1 + v)")
    assert run("--loss", "hinge", "--format", "latex").strip() == Ensemble("hinge").latex()


def test_given_features_come_from_files(tmp_path):
    np.save(tmp_path / "c.npy", np.eye(4))
    np.savetxt(tmp_path / "f.txt", [0.4] * 4)
    files = ["--covariance", tmp_path / "c.npy", "--field-covariance", tmp_path / "f.txt", "--widths", "1,3"]
    arguments = ["--loss", "square", "--loss", "huber(1)", *files, "--penalties", "1,2", "--n", "9"]
    expected = Ensemble(["square", "huber(1)"], **WHITE, widths=[1, 3]).predict(penalties=[1, 2], n=9)
    assert json.loads(run(*arguments, "--format", "json")) == expected.to_dict()
    assert f"{expected.q_1_2[0]:.6g}" in run(*arguments)


def test_an_ensemble_pickles():
    ensemble = Ensemble("hinge", activation="tanh")
    rows, force = ensemble.predict(**SETTING).rows, ensemble.force
    copy = pickle.loads(pickle.dumps(ensemble))
    assert (copy.predict(**SETTING).rows, copy.force) == (rows, force)


def test_every_keyword_is_a_flag():
    flags = {name for option in command.params for name in option.opts}
    keywords = {
        name for f in (Ensemble, Ensemble.predict, Ensemble.simulate) for name in inspect.signature(f).parameters
    }
    assert {
        "--" + name.replace("_", "-") for name in {*keywords, *CHANNEL_KEYWORDS} - {"self", "progress", "channel"}
    } <= flags


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--loss", "(y - tanh(h))**2", *FLAGS], 2, "not convex"),
        (["--loss", "(y - h1)**2 + abs(h1 - h2)", *FLAGS], 4, "corner"),
        ([*FLAGS, "--rho", "1,2"], 2, "rho must be one number"),
        (["--loss", "max(0, abs(y - h) - t)"], 2, "--assume"),
        (["--loss", "huber(c)", "--assume", "c < 1", "--set", "c=2"], 2, "c < 1 must hold"),
        ([*FLAGS, "--jobs", "2"], 2, "needs --d"),
        (["--loss", "__import__('os').getcwd()"], 2, "Error"),
    ],
)
def test_the_command_refuses_with_a_status(arguments, status, message):
    assert message in run(*arguments, status=status)


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"loss": "logistc"}, "logistic"),
        ({"loss": "hinge^2"}, "write hinge as max"),
        ({"loss": "huber(-1)"}, "c > 0"),
        ({"loss": "(y - x)**2"}, "cannot hold x"),
        ({"loss": "(y - h - h1)**2"}, "score h"),
        ({"loss": "logistic", "teacher": "w"}, "labels -1 and 1"),
        ({"loss": ["square"] * 2, "widths": [1, 2, 3]}, "number of learners"),
        ({"loss": ["square", "(y - h1)**2"]}, "only one"),
        ({"loss": []}, "between 1 and"),
        ({"activation": "3"}, "function of z"),
        ({"activation": "exp(z**2)"}, "finite variance"),
        ({"activation": "log(z)"}, "not a real number"),
        ({"teacher": "z"}, "does not depend on w"),
        ({"teacher": "w", "noise": "laplace"}, "does not hold"),
        ({"teacher": "w", "likelihood": "normal(w, 1)"}, "exactly one way"),
        ({"widths": [1, 0]}, "above 0"),
        ({"covariance": np.eye(4)}, "with field_covariance"),
        (WHITE | {"activation": "erf"}, "take the place"),
        (WHITE | {"widths": [1, 2]}, "add up to 3"),
        (WHITE | {"covariance": np.eye(3)}, "4 × 4"),
        (WHITE | {"covariance": np.tri(4)}, "not symmetric"),
        (WHITE | {"covariance": 1.5 * np.eye(4) - 1}, "semi-definite"),
        (WHITE | {"covariance": np.full((4, 4), np.nan)}, "missing"),
        ({"features": np.eye(5), "field": np.arange(4)}, "5 rows"),
        ({"features": np.eye(5), "field": np.arange(5)}, "too few"),
        ({"features": np.eye(50)[:, :2], "field": np.arange(50)}, "centred"),
    ],
)
def test_a_bad_ensemble_is_refused(stated, message):
    with pytest.raises(symlr.InputError, match=message):
        Ensemble(**stated)


@pytest.mark.parametrize(
    ("stated", "change", "message"),
    [
        ({}, {"penalty": 0}, "1e-8"),
        ({}, {"penalty": None}, "Give the penalty"),
        ({}, {"penalty": -1}, "at least 0"),
        ({}, {"penalty": float("nan")}, "finite"),
        ({}, {"penalties": [1]}, "not both"),
        ({}, {"n_over_d": "inf"}, "finite"),
        ({}, {"p_over_n": []}, "between 1 and"),
        ({}, {"p_over_n": 1e-300}, "must lie between"),
        ({}, {"p_over_n": "inf", "l1": 1}, "kernel limit"),
        ({}, {"n": 10}, "Only given features"),
        ({}, {"rho": 0}, "above 0"),
        ({}, {"learners": 2.5}, "whole number"),
        ({}, {"best_for": 3}, "goes with"),
        ({"widths": [1, 1, 1]}, {"l1": [1, 2]}, "one value for each"),
        ({}, {"l1": [0, 2]}, "above 0 throughout"),
        ({}, {"confidence": [0.5]}, "classifiers"),
        ({"loss": "logistic"}, {"confidence": [0, 0.5]}, "strictly between"),
        ({"loss": "logistic"}, {"confidence": [0.5], "p_over_n": "inf"}, "no joint density"),
        ({"loss": "huber(c)"}, {}, "c has no value"),
        ({"loss": "max(0, -y*h)"}, {}, "nothing is learnt"),
        ({"loss": "max(0, -y*h)**2"}, {}, "nothing is learnt"),
        ({"loss": ["hinge", "max(0, -y*h)**2"]}, {}, "nothing is learnt"),
        ({"loss": "max(0, -y*h1)**2 + max(0, -y*h2)**2"}, {}, "nothing is learnt"),
        ({"teacher": "w + z", "noise": "cauchy"}, {}, "infinite variance"),
        ({"teacher": "bernoulli(1/2 + w)"}, {}, "not between 0 and 1"),
        ({"widths": [1, 2]}, {"learners": 5}, "fixed team"),
        ({"loss": "softplus(-y*h1) + softplus(-y*h2)"}, {"penalty": "best"}, "grid of penalties"),
        (WHITE, {}, "number of samples n"),
        (WHITE, {"n_over_d": None, "p_over_n": None, "n": 9, "rho": 0.5}, "at least 0.64"),
    ],
)
def test_a_bad_setting_is_refused(stated, change, message):
    with pytest.raises(symlr.InputError, match=message):
        Ensemble(**stated).predict(**SETTING | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "number of inputs d"),
        ({"d": 10, "p_over_n": 0.001}, "no features"),
        ({"d": 10, "samples": 0}, "samples"),
        ({"d": 10, "learners": 10**6}, "At most"),
        ({"d": 10**6}, "memory.* Lower d"),
    ],
)
def test_a_bad_simulation_is_refused(change, message):
    with pytest.raises(symlr.InputError, match=message):
        Ensemble().simulate(**SETTING | change)


def test_the_figures_are_drawn(tmp_path):
    pytest.importorskip("matplotlib")
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "ensemble_figures.py"))["draw"](tmp_path, quick=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"ensemble_figure{i}.png" for i in range(2, 6)]


def test_files_of_features_take_the_options_of_text_files(tmp_path):
    rows = np.random.default_rng(0).standard_normal((40, 3))
    np.savetxt(tmp_path / "x.csv", rows, delimiter=",", header="côté,b,champ", comments="", encoding="cp1252")
    np.save(tmp_path / "w.npy", rows[:, 2])
    files = ["--features", tmp_path / "x.csv", "--field", tmp_path / "w.npy", "--encoding", "cp1252"]
    document = json.loads(run(*files, "--drop", "champ", "--penalty", 1, "--n", 9, "--format", "json"))
    assert document == Ensemble(features=rows[:, :2], field=rows[:, 2]).predict(1, n=9).to_dict()
    assert "columns of --features" in run(*FLAGS, "--drop", "champ", status=2)
