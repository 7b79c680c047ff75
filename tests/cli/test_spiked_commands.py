import csv
import io
import json
import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from spiked_support import model

import symlr
from symlr.cli import main

MODEL = "'z + w' --prior rademacher"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def document(line):
    return json.loads(run(line + " --format json").stdout)


def test_predict_prints_what_python_returns():
    line = "predict 'z + w' --noise 'normal(0, s)' --prior 'bernoulli(s/50)' --set s=1 --gamma 10:40:3 --n 100000"
    table, found = model(prior="bernoulli(0.02)").predict([10, 25, 40], n=100_000), document(line)
    assert found == table.to_dict()
    assert all(hasattr(table, key) for key in found)
    assert [float(row["mmse"]) for row in csv.DictReader(io.StringIO(run(line + " --format csv").stdout))] == list(
        table.mmse
    )
    assert run(line + " --format latex").stdout.startswith(r"\begin{tabular}")
    assert "spinodal" in run(line).stdout


def test_predict_without_numbers_gives_the_formula():
    assert document("predict 'z + w' --prior 'bernoulli(rho)'")["spectral_formula"] == "1/rho"
    assert document(f"predict {MODEL}")["thresholds"]["spectral"] == 1
    assert [row["stable"] for row in document(f"predict {MODEL} --gamma 2 --fixed-points")["rows"]] == [False, True]
    assert document(f"predict {MODEL} --gamma 2 --trajectory 3 --start 0.1")["rows"][0]["overlap"] == 0.1


def test_sample_then_estimate(tmp_path):
    run(f"sample {MODEL} --gamma 3 --n 300 --seed 1 --out y.npy --truth x.npy")
    found = document(f"estimate {MODEL} --data y.npy --out mean.npy --x-out atoms.npy --variance-out variance.npy")
    keys = {
        "gamma",
        "parameters",
        "rank",
        "eigenvalues",
        "detected",
        "p_value",
        "converged",
        "iterations",
        "predicted_mse",
    }
    assert keys <= set(found)
    assert (found["detected"], found["rank"], found["gamma"]) == (True, 1, pytest.approx(3, rel=0.1))
    assert abs(np.load("atoms.npy") @ np.load("x.npy")) > 290
    assert np.load("variance.npy") == pytest.approx(1 - np.load("mean.npy") ** 2)


def test_names_carry_over_from_a_table_to_the_outputs(tmp_path):
    y = model(aspect=0.5, missing=0.1).sample(4, n=80, rng=0).y
    lines = [";".join(["", *(f"g{j}" for j in range(40))])]
    lines += [
        ";".join([f"cell {i}", *("" if v != v else str(v).replace(".", ",") for v in row)]) for i, row in enumerate(y)
    ]
    (tmp_path / "y.csv").write_text("\r\n".join(lines))
    run("estimate 'z + w' --data y.csv --out u.csv --column-out v.csv --filled full.csv")
    rows, columns, full = (
        list(csv.reader((tmp_path / f"{name}.csv").read_text().splitlines())) for name in ("u", "v", "full")
    )
    assert (rows[-1][0], columns[-1][0], full[0][-1]) == ("cell 79", "g39", "g39")
    assert float(rows[-1][1]) == pytest.approx(model(prior=None).estimate(y).mean[-1])
    assert np.isfinite(np.array([row[1:] for row in full[1:]], float)).all()


def test_simulate_keeps_progress_off_the_output():
    result = run(f"simulate {MODEL} --gamma 1,2 --n 100 --samples 2 --seed 3 --format json")
    assert json.loads(result.stdout)["rows"] == model().simulate([1, 2], n=100, samples=2, rng=3).rows
    assert "0/4" in result.stderr


@pytest.mark.parametrize(
    "line",
    [
        f"predict {MODEL} --gamma 0.5:2:5",
        f"predict {MODEL} --gamma 2 --fixed-points",
        "phases 'z + w' --prior 'bernoulli(rho)' --vary rho=0.02,0.03",
        f"simulate {MODEL} --gamma 2 --n 50 --samples 2",
    ],
)
def test_commands_draw(tmp_path, line):
    run(line + " --plot picture.png")
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


def test_pictures_show_the_numbers():
    table, ax = model(prior="sparse_rademacher(0.05)").predict("15:25:9"), Figure().subplots()
    assert table.plot(ax) is ax
    for line, name, threshold in zip(ax.lines, ("mmse", "amp"), ("information", "algorithmic"), strict=False):
        x, y = line.get_data()
        (gap,) = np.flatnonzero(np.isnan(y))  # no slope is drawn across the jump
        assert list(np.delete(y, gap)) == list(table[name])
        assert x[gap - 1] <= table.thresholds[threshold] <= x[gap + 1]
    ax.figure.draw_without_rendering()
    labels = ax.child_axes[0].get_xticklabels()
    assert {"spinodal", "algorithmic"} <= {name for label in labels for name in label.get_text().split("\n")}
    assert all(label.get_window_extent().y0 >= ax.get_window_extent().y1 for label in labels)
    assert {line.get_xdata()[0] for line in ax.lines[5:]} == set(table.thresholds.values())
    for aspect in (None, 0.3, 2):
        ax = model(prior=None).estimate(model(aspect=aspect).sample(3, n=300, rng=0).y).plot(Figure().subplots())
        heights, edges, _ = ax.patches[0].get_data()
        assert heights @ np.diff(edges) == pytest.approx(1)
        assert np.trapezoid(ax.lines[0].get_ydata(), ax.lines[0].get_xdata()) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict 'z + w' --gamma 1", "needs a prior"),
        (f"predict {MODEL} --gamma 1 --noise 'student(nu)'", "--set nu"),
        (f"predict {MODEL} --gamma 1 --set rho=1", "no parameter 'rho'"),
        (f"predict {MODEL} --n 100", "need --gamma"),
        (f"phases {MODEL} --vary rho", "one parameter and its grid"),
        ("phases 'z + w' --prior 'bernoulli(rho)' --vary rho=1/2,2", "At rho = 2"),
        (f"sample {MODEL} --gamma 1 --n 9 --out no/y.npy", "no folder"),
        (f"sample {MODEL} --gamma 1 --n 9 --out y.npy --truth y.npy", "named twice"),
        (f"sample {MODEL} --gamma 1 --n 10000000 --out y.npy", "GiB"),
        (f"estimate {MODEL} --data absent.npy --out mean.npy", "absent.npy"),
        (f"estimate {MODEL} --data y.npy --out y.npy", "named twice"),
    ],
)
def test_bad_input_exits_with_status_2_and_writes_nothing(tmp_path, line, message):
    assert message in run(line, 2).stderr
    assert not list(tmp_path.iterdir())


def test_a_size_may_be_written_with_an_exponent():
    assert document(f"predict {MODEL} --gamma 2 --n 1e4") == document(f"predict {MODEL} --gamma 2 --n 10000")
    assert "whole number" in run(f"predict {MODEL} --gamma 2 --n 2.5", 2).stderr
    assert "gamma must be a number" in run(f"predict {MODEL} --gamma 1,,2", 2).stderr


def test_phase_diagrams_meet_at_the_tricritical_point_and_show_a_channel_in_gamma():
    table = symlr.phases(model(prior="bernoulli(rho)"), vary="rho=0.02,0.06")
    *lines, star = table.plot(Figure().subplots()).lines
    assert all(np.array_equal(line.get_xydata()[1], star.get_xydata()[0]) for line in lines[1:])
    table = symlr.phases(model(prior="bernoulli(0.02)", noise="student(nu)"), vary="nu=3,5,9")
    assert list(table.plot(Figure().subplots()).lines[2].get_ydata()) == list(table.information)


def test_an_atom_survives_single_precision_in_a_text_file():
    channel = "'max(z + w, 0.1)' --prior rademacher"
    for name in ("y.npy", "y.csv"):
        run(f"sample {channel} --gamma 4 --n 100 --seed 1 --dtype float32 --out {name}")
    assert document(f"estimate {channel} --data y.csv") == document(f"estimate {channel} --data y.npy")


def test_thresholds_without_a_formula_come_as_a_latex_table():
    assert run("predict 'abs(z + w)' --prior rademacher --rank 2 --format latex").stdout.startswith(r"\begin{tabular}")
