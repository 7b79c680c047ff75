"""What symlr assumes of the machine and of the libraries under it."""

import ctypes
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import symlr
from symlr import machine
from symlr.matrices import blas
from symlr.numerics.quadrature import unit_rule

GIB = 2**30
NO_LIMIT = "9223372036854771712"  # as version 1 writes it
CONTROL_GROUPS = {
    "container, version 2": ("0::/", {"memory.max": GIB}),
    "container, version 1": ("4:memory:/docker/1f\n3:cpu:/", {"memory/memory.limit_in_bytes": GIB}),
    "SLURM, version 2": (
        "0::/slurm/job_7/step_0/task_0",
        {"slurm/memory.max": 8 * GIB, "slurm/job_7/memory.max": GIB, "slurm/job_7/step_0/task_0/memory.max": "max"},
    ),
    "SLURM, version 1": (
        "5:hugetlb,memory:/slurm/job_7/step_0\n0::/",
        {
            "memory/memory.limit_in_bytes": NO_LIMIT,
            "memory/slurm/job_7/memory.limit_in_bytes": GIB,
            "memory/slurm/job_8/memory.limit_in_bytes": 1,
        },
    ),
}


@pytest.mark.parametrize("system", CONTROL_GROUPS)
def test_the_free_memory_is_within_the_tightest_control_group(system, tmp_path, monkeypatch):
    membership, limits = CONTROL_GROUPS[system]
    for name, content in (limits | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GIB))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=100, vms=100, data=100))
    assert machine.free_memory() == GIB - 100
    (tmp_path / "membership").unlink()  # as on a system other than Linux
    assert machine.free_memory() == 64 * GIB


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces these limits")
@pytest.mark.parametrize(("limit", "counted"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_matrix_that_ulimit_forbids_is_refused(limit, counted):
    process, kind = psutil.Process(), getattr(psutil, limit)
    model, before = symlr.SingleIndexModel("w"), process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), counted) + GIB, before[1]))
    try:
        assert machine.free_memory() <= 1.01 * GIB
        with pytest.raises(symlr.InputError, match=r"needs 1\.49 GiB"):
            model.sample(2, d=10_000)
    finally:
        process.rlimit(kind, before)


@pytest.mark.parametrize(("declared", "integer"), [(b"int", ctypes.c_int), (b"int64_t", ctypes.c_int64)])
def test_blas_gets_integers_as_wide_as_its_signature_says(declared, integer, monkeypatch):
    received, signature = [], b"void (char *, " + declared + b" *)"
    routine = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.POINTER(integer))(lambda _, n: received.append(n[0]))
    kind = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    capsule = kind(("PyCapsule_New", ctypes.pythonapi))(ctypes.cast(routine, ctypes.c_void_p), signature, None)
    monkeypatch.setitem(blas.cython_blas.__pyx_capi__, declared.decode(), capsule)
    blas._call(declared.decode(), b"N", -3)  # a negative number, since zero padding would pass for a wider positive one
    assert received == [-3]


def test_lobattos_rule_is_real_and_exact_on_polynomials():
    nodes, weights = unit_rule(10, closed=True)
    assert nodes.dtype == weights.dtype == np.float64
    assert weights @ nodes**17 == pytest.approx(1 / 18, rel=1e-13)


def test_the_finite_size_error_of_a_quantised_channel_is_near_its_limit():
    table = symlr.SpikedModel("floor(z + w)", prior="rademacher").predict(2, n=1000)
    assert table.amp[0] < table.amp_finite[0] < table.amp[0] + 0.005
