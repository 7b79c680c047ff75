"""Time limits bound all symbolic work, and neither they, forks nor Ctrl-C leave anything stuck."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref

import pytest
import sympy as sp

import symlr
from symlr.api.spiked.priors import read_priors
from symlr.precise.context import precision
from symlr.symbolic.limits import deadline, worker

WILD_PRIOR = "exp(-x**4 + a*sin(1000*x))"
u = sp.Symbol("u")


def run_python(code):
    """Run in a process of its own, so that a deadlock fails the test and does not hang the suite."""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_prior_keeps_its_time_limit_through_subs_and_pickling():
    priors = read_priors([(WILD_PRIOR, None)]).at({"a": 1})
    hurried = pickle.loads(pickle.dumps(type(priors)(priors.statements, 0.05)))
    for step in (lambda: hurried.signal(1, 1, 1.0), lambda: hurried.strongest(1, 1), lambda: hurried.warnings(1, 2)):
        with pytest.raises(symlr.UndecidedError, match=r"0\.05 s ran out while integrating the prior"):
            step()


@pytest.mark.parametrize(
    "work",
    [
        lambda fisher: symlr.SpikedModel(fisher, prior=WILD_PRIOR).subs(a=1).predict(2),
        lambda fisher: symlr.SpikedModel(fisher, prior="normal").efficiency("sin(1000*y**2)"),
        lambda _: symlr.Ensemble(activation="sin(1000*z**3)", time_limit=0.2).predict(1, n_over_d=1, p_over_n=1),
        lambda _: symlr.Ensemble(teacher="w + z", noise="exp(-z**4 + sin(1000*z))", time_limit=0.2),
    ],
)
def test_the_limit_that_was_given_ends_each_kind_of_work(work):
    fisher = symlr.derive("z + w")
    fisher.engine.time_limit = 0.2  # after the derivation, which a busy machine might not finish in that time
    with pytest.raises(symlr.UndecidedError, match=r"time limit of 0\.2 s"):
        work(fisher)


def test_an_outer_limit_may_strike_anywhere_in_inner_ones():
    code = """
import sys, threading
from symlr import UndecidedError
from symlr.symbolic.limits.deadline import remaining, time_limit, uninterrupted
from symlr.precise.context import precision

sys.setswitchinterval(1e-5)
for trial in range(300):
    try:
        with time_limit(1e-5 * (1 + trial % 50), "outer"):
            while True:
                try:
                    with time_limit(0.99 * remaining(), "inner"), precision(), uninterrupted():
                        threading.Thread(target=int).start()
                except UndecidedError:
                    pass
    except UndecidedError as error:
        assert "outer" in str(error) and remaining() == float("inf")

def take_a_turn():
    with time_limit(60, "waiting"), precision():
        print("free")

threading.Thread(target=take_a_turn).start()
"""
    assert run_python(code) == "free\n"


def test_an_inner_limit_starts_no_thread_and_leaves_the_outer_one_running(monkeypatch):
    with pytest.raises(symlr.UndecidedError, match="outer"), deadline.time_limit(0.5, "outer"):
        monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread was started"))
        with pytest.raises(symlr.UndecidedError, match="inner"), deadline.time_limit(0.001, "inner"):
            while True:
                time.sleep(0.001)
        while True:
            time.sleep(0.001)


@pytest.mark.parametrize("by_weakref", [False, True])
def test_a_limit_lets_a_finaliser_finish(by_weakref):
    finished = []

    def clean_up():
        while deadline.remaining() > -0.05:
            time.sleep(0.001)
        finished.append(True)

    class Owner:
        def __del__(self):
            if not by_weakref:
                clean_up()

    owners = [Owner()]
    if by_weakref:
        weakref.finalize(owners[0], clean_up)
    with pytest.raises(symlr.UndecidedError, match="waiting"), deadline.time_limit(0.3, "waiting"):
        owners.clear()
        while True:
            time.sleep(0.001)
    assert finished


def test_a_limit_ends_the_wait_for_another_threads_turn():
    held, done = threading.Event(), threading.Event()

    def hold():
        with precision():
            held.set()
            done.wait()

    (holder := threading.Thread(target=hold)).start()
    held.wait()
    try:
        with pytest.raises(symlr.UndecidedError, match="waiting"), deadline.time_limit(0.01, "waiting"), precision():
            pytest.fail("two threads had the turn")
    finally:
        done.set()
        holder.join()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_forked_while_another_thread_works_can_derive():
    code = """
import os, signal, threading, time, symlr
from symlr.api.spiked.priors import Priors
from symlr.precise.context import precision

strongest, inside, parent = Priors.strongest, threading.Event(), os.getpid()

def slowly(*arguments):
    if os.getpid() == parent:
        with precision():
            inside.set()
            time.sleep(0.2)
        time.sleep(0.2)  # between two turns, and still inside a cached property
    return strongest(*arguments)

Priors.strongest = slowly
threading.Thread(target=symlr.SpikedModel("z + w", prior="normal").latex).start()
inside.wait()
if not os.fork():
    signal.alarm(100)
    print(symlr.SpikedModel("z + 2*w", prior="normal").spectral_formula, flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python(code) == "1/2\n"


def test_a_worker_that_died_while_idle_is_replaced():
    assert worker.attempt("integrate", u, (u, 0, 2), seconds=60) == 2
    worker._idle[-1].process.kill()
    assert worker.attempt("integrate", u, (u, 0, 4), seconds=60) == 8


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_an_idle_worker_outlives_ctrl_c():
    assert worker.attempt("integrate", u, (u, 0, 2), seconds=60) == 2
    (idle := worker._idle[-1]).process.send_signal(signal.SIGINT)
    assert worker.attempt("integrate", u, (u, 0, 4), seconds=60) == 8
    assert worker._idle[-1] is idle
