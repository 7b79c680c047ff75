"""Outputs are checked before the work, a finished result is kept, and the command never ends in a traceback."""

import errno
import io
import json
import os
import shlex
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from spiked_support import model

import symlr
from symlr.api.spiked.estimate import Estimate
from symlr.cli import main
from symlr.cli.output import echo
from symlr.files import read_matrix, write_matrix

MODEL = "'z + w' --prior rademacher"
ESTIMATE = f"estimate {MODEL} --data y.npy"
SAMPLE = f"sample {MODEL} --gamma 2 --n 9"
SIMULATE = f"simulate {MODEL} --gamma 2 --n 30 --samples 1 --no-progress"
ENSEMBLE = "ensemble --penalty 0.1 --n-over-d 2 --p-over-n 0.5"
PHASES = "phases 'z + w' --prior 'bernoulli(rho)' --vary rho=0.5"
PLOTTING = ["derive 'z + w'", f"predict {MODEL} --gamma 2", PHASES, ESTIMATE, SIMULATE, ENSEMBLE]
WRITING = [
    *(f"{command} --plot" for command in PLOTTING),
    *(f"{ESTIMATE} {flag}" for flag in ("--out", "--variance-out", "--x-out", "--filled")),
    f"{SAMPLE} --out",
    f"{SAMPLE} --out good.npy --truth",
    f"{SIMULATE} --checkpoint",
    f"{ENSEMBLE} --d 9 --checkpoint",
]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


@pytest.fixture(autouse=True)
def _in_a_folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("y.npy", model().sample(3, n=60, rng=0).y)


@pytest.fixture
def no_fit(monkeypatch):
    monkeypatch.setattr(symlr.SpikedModel, "estimate", lambda *_, **__: pytest.fail("the fit began"))
    monkeypatch.setattr(symlr.Ensemble, "predict", lambda *_, **__: pytest.fail("the predictions began"))


@pytest.fixture
def no_work(monkeypatch, no_fit):
    monkeypatch.setattr("symlr.api.fisher.derive", lambda *_, **__: pytest.fail("the derivation began"))


def run(line, status=0, **options):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def fail_with(error):
    def fail(*_, **__):
        raise error

    return fail


@posix
@pytest.mark.parametrize("line", WRITING)
def test_a_bad_path_is_refused_before_the_work(no_work, line):
    os.mkfifo("pipe.png")
    os.symlink("loop.png", "loop.png")
    causes = {"no/a.png": "no folder", "a" * 300 + ".png": "too long", "pipe.png": "regular file", "loop.png": "links"}
    for path, cause in (causes | {"new.png/": "folder", "''": "not the name", "y.npy/a.png": "no folder"}).items():
        assert cause in run(f"{line} {path}", 2).stderr
    assert sorted(os.listdir()) == ["loop.png", "pipe.png", "y.npy"]


@pytest.mark.parametrize("line", WRITING)
def test_a_folder_that_takes_no_file_is_refused_before_the_work(no_work, monkeypatch, line):
    monkeypatch.setattr(Path, "touch", fail_with(PermissionError(errno.EACCES, "Permission denied")))  # even for root
    assert "Permission denied" in run(f"{line} a.png", 2).stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("derive 'z + w' --plot a.txt", "kind of picture"),
        ("derive 'z + a*w' --plot a.png", "--set a"),
        ("derive 'z + a*w' --at 1", "--set a"),
        (f"{ESTIMATE} --out a.csv --filled ./a.csv", "named twice"),
        (f"{ESTIMATE} --out link.npy", "named twice"),
        (f"{SIMULATE} --plot a.png --checkpoint a.png", "named twice"),
        (f"{ENSEMBLE} --d 9 --plot a.png --checkpoint a.png", "named twice"),
        ("ensemble --features x.npy --field y.npy --penalty 1 --n 9 --samples 1 --checkpoint y.npy", "named twice"),
        (f"{ENSEMBLE} --d 1", "d must be"),
        (f"{ENSEMBLE} --d 9 --samples 0", "samples must be"),
    ],
)
def test_outputs_that_clash_or_cannot_apply_are_refused_before_the_work(no_work, line, cause):
    os.link("y.npy", "link.npy")
    result = run(line, 2)
    assert cause in result.stderr and not result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("'z + w' --x-out x.csv", "atoms"),
        ("'z + w' --prior normal --x-out x.csv", "atoms"),
        ("'abs(z + w)' --prior '{-1: 1/3, 1: 1/3, 2: 1/3}' --x-out x.csv", "atoms"),
        ("'z + w' --column-out c.csv", "rectangle"),
        (f"{MODEL} --column-out c.csv", "rectangle"),
        (f"{MODEL} --noise cauchy --filled f.csv", "no mean"),
    ],
)
def test_what_a_fit_cannot_give_is_refused_before_it(no_fit, arguments, cause):
    assert cause in run(f"estimate {arguments} --data y.npy", 2).stderr


def test_a_picture_that_needs_an_absent_program_is_refused_before_the_work(no_work):
    assert "Cannot draw" in run("derive 'z + w' --plot a.pgf", 2, env={"PATH": ""}).stderr


def test_progress_is_shown_on_request_and_stays_out_of_the_result():
    quiet, shown = run(ESTIMATE), run(f"{ESTIMATE} --progress")
    assert shown.stderr and not quiet.stderr and shown.stdout == quiet.stdout


def test_the_time_limit_covers_reading_the_channel():
    formula = "+".join(f"max(z, {i}*w, sin({i}*z))" for i in range(1, 30))
    assert "0.001 s ran out while reading" in run(f"derive '{formula}' --time-limit 0.001", 4).stderr


@pytest.mark.parametrize("name", ["a.xlsx", "a.PARQUET", "a.csv.gz", "a.json", "a.png", "notes.mine"])
def test_a_name_of_another_format_is_refused_before_the_work_and_its_file_kept(no_work, name):
    Path(name).write_text("my work")
    assert "End the name in" in run(f"{SAMPLE} --out {name}", 2).stderr
    with pytest.raises(symlr.InputError, match="End the name in"):
        write_matrix(name, [1.5])
    assert Path(name).read_text() == "my work"


def test_an_unknown_suffix_gets_a_npy_file_that_the_next_run_replaces():
    for size in 9, 4:
        assert "will be a .npy file" in run(f"{SAMPLE} --n {size} --out a.run1").stderr
        assert np.load("a.run1").shape == (size, size)


@pytest.mark.parametrize("line", PLOTTING)
def test_a_result_is_printed_though_its_picture_fails(monkeypatch, line):
    def savefig(figure, file, **_):
        if isinstance(file, Path):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Figure, "savefig", savefig)
    result = run(f"{line} --plot a.png --format json", 2)
    assert json.loads(result.stdout) and "No space" in result.stderr
    assert os.listdir() == ["y.npy"]


def test_the_other_outputs_are_written_though_one_fails(monkeypatch):
    monkeypatch.setattr(Estimate, "filled", fail_with(symlr.InputError("Too large.")))
    result = run(f"{ESTIMATE} --filled f.csv --out mean.csv --plot a.png", 2)
    assert "gamma" in result.stdout and "Too large" in result.stderr
    assert sorted(os.listdir()) == ["a.png", "mean.csv", "y.npy"]


def test_predictions_are_printed_though_the_simulation_fails():
    Path("run.jsonl").write_text("my notes")
    assert run(f"{ENSEMBLE} --d 9 --checkpoint run.jsonl", 2).stdout == run(ENSEMBLE).stdout


@posix
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_is_cut_short_is_an_error(unbuffered):
    code = "import resource, symlr.cli; resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)); symlr.cli.main()"
    with open("out.json", "w") as file:
        command = [sys.executable, "-B", "-c", code, "derive", "z + w", "--format", "json"]
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        result = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True, env=environment, check=False)
    assert (result.returncode, result.stderr) == (2, "Error: Cannot write the output: File too large.\n")


def test_a_letter_that_the_terminal_lacks_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "latin-1", newline=""))
    echo("γ = 2")
    assert terminal.buffer.getvalue() == b"\\u03b3 = 2\n"


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_overwriting_keeps_the_permissions_and_a_link(mode):
    Path("old.csv").touch()
    os.chmod("old.csv", mode)
    os.symlink("old.csv", "link.csv")
    write_matrix("link.csv", [1.5])
    assert (stat.S_IMODE(os.stat("old.csv").st_mode), Path("old.csv").read_text()) == (mode, "1.5\n")


def test_a_read_only_file_is_not_replaced(monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # even for root
    with pytest.raises(symlr.InputError, match="read-only"):
        write_matrix("y.npy", [1.5])


def test_a_name_may_be_as_long_as_the_system_allows():
    write_matrix(name := "a" * 251 + ".npy", [[1.5]])
    assert read_matrix(name).values.tolist() == [[1.5]]


def test_an_unforeseen_error_gets_one_line_and_a_way_to_the_trace(monkeypatch):
    monkeypatch.setattr("symlr.api.fisher.derive", fail_with(ZeroDivisionError("two\nlines")))
    (line,) = run("derive 'z + w'", 1).stderr.splitlines()
    assert "ZeroDivisionError: two lines" in line and "SYMLR_TRACEBACK=1" in line
    with pytest.raises(ZeroDivisionError):
        run("derive 'z + w'", env={"SYMLR_TRACEBACK": "1"})


@pytest.mark.parametrize(
    ("extreme", "moderate"),
    [
        ("1e299*y", "y"),
        ("1e-299*y", "y"),
        ("y + 1e10", "y"),
        ("-1e50*tanh(y)", "-tanh(y)"),
        ("tanh(1e-50*y)", "y"),
        ("exp(700 + y/9)", "exp(y/9)"),
    ],
)
def test_a_transform_gives_the_same_at_any_scale(extreme, moderate):
    def results(transform):
        simulated = model().simulate(2, n=100, samples=1, rng=0, methods="transform_pca", transform=transform)
        return model().predict(2, transform=transform).transform_pca[0], simulated.transform_pca[0]

    assert results(extreme) == pytest.approx(results(moderate), rel=1e-4)  # the matrices are float32


def test_pca_of_tiny_data_is_that_of_the_score():
    found = model("1e-50*(z + w)").simulate(2, n=100, samples=1, rng=0, methods="pca,data_pca")
    assert found.data_pca == pytest.approx(found.pca, rel=1e-4)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{ENSEMBLE} --activation 1e299*z", "variance of the activation"),
        (f"{ENSEMBLE} --loss '1e299*(y - h)**2'", "Rescale the loss"),
        (f"{ENSEMBLE} --loss 'huber(1e299)'", "Rescale the loss"),
        (f"predict {MODEL} --gamma 2 --transform 'exp(900 + y)'", "floats cannot hold"),
    ],
)
def test_a_scale_beyond_floats_is_named(line, cause):
    assert cause in run(line, 2).stderr
