"""A checkpoint belongs to one run, knows what wrote it, and outlives releases and schedulers."""

import errno
import json
import math
import os
import shlex
import shutil
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from distributed import LocalCluster
from spiked_support import model

import symlr
from symlr.cli import main
from symlr.sweeps import cluster
from symlr.sweeps import sweep as sweeps
from symlr.sweeps.checkpoint import Checkpoint
from symlr.sweeps.sweep import sweep

RELEASED = Path(__file__).parents[1] / "stored" / "release-1"
COMMANDS = dict(zip(("spiked", "ensemble"), (RELEASED / "commands.txt").read_text().splitlines(), strict=True))
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs flock")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def draw(point, rng):
    return {"value": point + rng.random()}


def swept(instance=draw, point=0, samples=3, checkpoint="run.jsonl"):
    return sweep(instance, [point], samples=samples, rng=0, jobs=1, checkpoint=checkpoint, experiment={"at": point})


def lines(path="run.jsonl"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def numbers(rows):
    flat = {}
    for place, row in enumerate(rows):
        for name, value in row.items():
            flat |= {(place, name, k): v for k, v in (value.items() if isinstance(value, dict) else [("", value)])}
    return flat


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("records", [6, 3])
def test_a_checkpoint_of_the_first_release_resumes(name, records):
    kept = b"".join((RELEASED / f"{name}.jsonl").read_bytes().splitlines(keepends=True)[: 1 + records])
    (path := Path(f"{name}.jsonl")).write_bytes(kept + b'{"point": 1, "sam' * (records < 6))
    result = CliRunner().invoke(main, [*shlex.split(COMMANDS[name]), "--samples", "3", "--format", "json"])
    assert result.exit_code == 0 and "Warning" not in result.stderr, result.output
    found, wanted = json.loads(result.stdout), json.loads((RELEASED / f"{name}.json").read_text())
    key = "rows" if name == "spiked" else "simulated"
    # What is computed again is summed in float32, in an order that depends on the processor.
    assert numbers(found[key]) == pytest.approx(numbers(wanted[key]), abs=1e-14 if records == 6 else 1e-4)
    assert path.read_bytes().startswith(kept) and len(lines(path)) == 7


def test_a_read_only_checkpoint_gives_what_it_holds(monkeypatch):
    wanted = swept()
    monkeypatch.setattr(os, "access", lambda *_: False)  # even for root
    assert swept() == wanted
    with pytest.raises(symlr.InputError, match="read-only"):
        swept(lambda *_: pytest.fail("the work began"), samples=4)


@posix
def test_a_second_run_is_kept_out_until_the_first_ends():
    def intruding(point, rng):
        with pytest.raises(symlr.InputError, match="in use by another run"):
            swept()
        return draw(point, rng)

    assert swept(intruding) == swept() == swept(checkpoint=None)
    assert len(lines()) == 4


@posix
def test_a_disk_without_locks_gets_a_warning(monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.warns(symlr.SymlrWarning, match="Cannot lock"):
        assert swept() == swept(checkpoint=None)


@posix
@pytest.mark.parametrize("remove", [os.unlink, lambda path: shutil.move(path, "elsewhere")])
def test_no_record_goes_to_a_file_that_takes_the_name(remove):
    others = []

    def displaced(point, rng):
        if not others:
            remove("run.jsonl")
            others.append(swept(point=10))
        return draw(point, rng)

    with pytest.warns(symlr.SymlrWarning, match="deleted, moved or replaced"):
        assert swept(displaced) == swept(checkpoint=None)
    assert [line["values"] for line in lines()[1:]] == others[0][0]


def test_a_blend_of_versions_is_recorded_and_warned_of(monkeypatch):
    wanted, real = swept(), np.__version__
    assert lines()[0]["versions"]["numpy"] == real
    monkeypatch.setattr(np, "__version__", "9.9")
    assert swept() == wanted  # nothing is added, so nothing is blended
    for _ in range(2):  # as it becomes a blend, and whenever it is read afterwards
        with pytest.warns(symlr.SymlrWarning, match=f"begun with numpy {real}, and goes on with numpy 9.9") as caught:
            swept(samples=5)
        assert len(caught) == 1
    assert [line.get("versions", {}).get("numpy") for line in lines()[1:]] == [None] * 3 + ["9.9"] * 2


@pytest.mark.parametrize("options", ["--checkpoint run.jsonl", "--checkpoint run.jsonl --tiled"])
def test_a_lost_scheduler_ends_in_advice_that_works(monkeypatch, options):
    monkeypatch.setattr(cluster, "_PATIENCE", 2)
    line = "simulate 'z + w' --prior rademacher --gamma 2 --n 50 --methods pca --seed 0 --no-progress --format json"
    record = Checkpoint.record
    settings = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, silence_logs=50, **settings) as local:

        def record_and_lose(*arguments):
            record(*arguments)
            local.close()

        with monkeypatch.context() as patch:
            patch.setattr(Checkpoint, "record", record_and_lose)
            lost = CliRunner().invoke(
                main, shlex.split(f"{line} --samples 300 {options} --scheduler {local.scheduler_address}")
            )
    assert lost.exit_code == 4 and "in run.jsonl. To resume" in lost.stderr and "Traceback" not in lost.stderr
    samples = len(lines()) + 1
    resumed = model().simulate(2, n=50, methods="pca", rng=0, samples=samples, checkpoint="run.jsonl")
    assert resumed.pca == pytest.approx(model().simulate(2, n=50, methods="pca", rng=0, samples=samples).pca, abs=1e-4)


class PerThreadPool(threading.local):
    """Stands in for OpenMP, where each thread starts with the default number of threads."""

    num_threads = 8

    def set_num_threads(self, count):
        self.num_threads = count


def test_each_local_task_has_the_callers_limit_on_threads(monkeypatch):
    (pool := PerThreadPool()).set_num_threads(1)
    monkeypatch.setattr(sweeps, "ThreadpoolController", type("Pools", (), {"lib_controllers": [pool]}))
    assert sweep(lambda *_: {"threads": pool.num_threads}, [0], samples=4, jobs=2) == [[{"threads": 1}] * 4]


def test_each_thread_of_a_cluster_limits_itself(monkeypatch):
    pool, seen = PerThreadPool(), []
    monkeypatch.setattr(cluster, "threadpool_limits", pool.set_num_threads)
    for _ in range(2):
        (thread := threading.Thread(target=cluster._apply, args=(0, lambda _: seen.append(pool.num_threads)))).start()
        thread.join()
    assert seen == [1, 1]


def renamed(**names):
    header, *records = lines()
    header["experiment"] |= names
    Path("run.jsonl").write_text("".join(json.dumps(line) + "\n" for line in (header, *records)))


@pytest.mark.parametrize(
    ("teacher", "stored", "is_same"),
    [
        ("(poisson(exp(w)))", "u, u ~ poisson(exp(w))", True),
        ("gamma(2, exp(w))", "u, u ~ gamma(2, exp(w))", True),
        ("binomial(1, sigmoid(w))", "u, u ~ bernoulli(1/(1 + exp(-w)))", True),
        ("(bernoulli(sigmoid(w)))", "u, u ~ bernoulli(1/(1 + exp(-w)))", False),  # its labels were 0 and 1
    ],
)
def test_a_teacher_that_was_stored_as_a_draw_is_known_by_its_law(teacher, stored, is_same):
    ensemble = symlr.Ensemble(loss="square", teacher=teacher)
    settings = {"penalty": 0.1, "n_over_d": 2, "p_over_n": 0.5, "d": 10, "rng": 0, "checkpoint": "run.jsonl"}
    ensemble.simulate(samples=1, **settings)
    renamed(teacher=stored)
    with nullcontext() if is_same else pytest.raises(symlr.InputError, match="another experiment"):
        ensemble.simulate(samples=2, **settings)
    assert len(lines()) == 2 + is_same


def test_a_large_shape_is_stored_written_out():
    spiked = symlr.SpikedModel(
        symlr.Channel("sign(z + w - 99)", noise="gamma(110, 1)", noise_support="0,400"), prior="rademacher"
    )
    spiked.simulate(gamma=[2], n=20, samples=1, methods=["pca"], rng=0, checkpoint="run.jsonl")
    assert (
        lines()[0]["experiment"]["channel"]
        == f"Y = sign(z + w - 99), z ~ z**109*exp(-z)/{math.factorial(109)} in [0, 400]"
    )
