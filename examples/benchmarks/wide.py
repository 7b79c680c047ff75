"""Time every public method and command, on a small and a large input, for a channel of each kind.

The other benchmarks measure a few paths closely. This one looks for the long wait that lies one step to the side.
Words select the cases whose names hold them all: ``python examples/benchmarks/wide.py integral large``.

Times are CPU seconds, without imports. Each call runs in a fork of one process that holds its inputs, such as the
derived channel, so no call finds another's tables. That needs Linux or macOS.
"""

import argparse
import multiprocessing
import os
import shlex
import signal
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache, partial
from importlib import import_module
from io import StringIO
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

import symlr
import symlr.cli
from symlr.files import read_matrix, write_matrix

Call = Callable[[], object]
Case = tuple[str, Call, Call]  # a name, what prepares the inputs, and what is timed

PRIOR = "{-1: 1/3, 1: 1/3, 2: 1/3}"
PRELOADED = ("scipy.special", "scipy.interpolate", "scipy.optimize", "scipy.linalg", "matplotlib.pyplot", "pandas")


class Kind(NamedTuple):
    """A kind of channel: a small one with a positive parameter a, the value that a takes, and a large one."""

    small: str
    value: float
    large: str

    @property
    def fixed(self) -> str:
        """The small channel at that value."""
        return self.small.replace("{a}", str(self.value))

    @property
    def free(self) -> str:
        """The small channel with its parameter."""
        return self.small.replace("{a}", "a")


KINDS = {
    "elementary": Kind("max({a}*z + w, -1/2)", 0.5, "clip(abs(z + w - 1), 1/4, 2) + floor(z + w)"),
    "root": Kind("z + w + {a}*atan(z + w)", 0.5, "(z + w)**3 - 2*(z + w) + tanh(z + w)"),
    "sum": Kind("poisson(2*exp(w)) + normal(0, {a})", 0.75, "mod(z + w, 3) + bernoulli(1/3)"),
    "integral": Kind("sigmoid(2*(z + w)) + normal(0, {a})", 0.25, "softplus(z + w) + logistic(0, 1/3)"),
}


class Size(NamedTuple):
    """How large the inputs of a call are."""

    name: str
    n: int  # the rows of a matrix; an array of data has n² entries
    points: int  # of a grid
    order: int  # of a derivative or a series
    digits: int


SIZES = Size("small", 60, 3, 2, 12), Size("large", 700, 40, 4, 40)


class Inputs:
    """What the calls on one kind of channel work on. Each is made once."""

    def __init__(self, kind: Kind, size: Size) -> None:
        self.kind, self.size = kind, size

    @property
    def fisher(self) -> Any:
        """The derived channel."""
        return _derived(self.kind.fixed)

    @property
    def free(self) -> Any:
        """The same with a free parameter."""
        return _derived(self.kind.free, assume="a > 0")

    @property
    def model(self) -> Any:
        """The spiked model."""
        return symlr.SpikedModel(self.fisher, prior=PRIOR)

    @property
    def y(self) -> np.ndarray:
        """A symmetric matrix from that model."""
        return _sampled(self.kind.fixed, self.size.n)

    @property
    def w(self) -> np.ndarray:
        """A different signal for each of its entries."""
        return np.random.default_rng(0).normal(0, 0.3, self.y.shape)

    def grid(self, lo: float, hi: float) -> str:
        """Return a grid of this size."""
        return f"{lo}:{hi}:{self.size.points}"


@cache
def _derived(text: str, **keywords: str) -> Any:
    return symlr.derive(text, **keywords)


@cache
def _sampled(text: str, n: int) -> np.ndarray:
    return symlr.SpikedModel(_derived(text), prior=PRIOR).sample(2, n=n, rng=0).y


def pca(channel: object, y: np.ndarray) -> object:
    """Fit the upper right quarter of a matrix, and use the fit in every way."""
    block = y[: len(y) // 2, len(y) // 2 :]
    fit = symlr.FisherPCA(channel, n_components=2).fit(block)
    return fit.inverse_transform(fit.transform(block)), fit.score(block), fit.fitted_mean()


def teach(teacher: Any, d: int) -> object:
    """Draw samples from a teacher, and estimate its weights."""
    model = symlr.SingleIndexModel(teacher)
    sample = model.sample(3, d=d, rng=0)
    return model.estimate(sample.x, y=sample.y)


def learner(teacher: object) -> Any:
    """Return ridge regression on random features."""
    return symlr.Ensemble("square", activation="tanh(z)", teacher=teacher)


def of_a_law(matrix: Any) -> object:
    """Use an information matrix in every way."""
    return matrix.inverse, matrix.jeffreys, matrix.latex(), matrix.compile()


def command(line: str, y: np.ndarray | None = None) -> None:
    """Run a command in a folder that holds the matrix as y.npy."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if y is not None:
            np.save("y.npy", y)
        symlr.cli.main(shlex.split(line), standalone_mode=False)


# The calls that have no size, and those that have.
ONCE: dict[str, Callable[[Inputs], object]] = {
    "density": lambda i: i.fisher.density,
    "latex": lambda i: (i.fisher.latex(), i.fisher.export("tex")),
    "explain": lambda i: str(i.fisher.explain()),
    "export": lambda i: i.fisher.export("c"),
    "plot": lambda i: i.fisher.plot(),
    "expect": lambda i: i.fisher.expect("y**2"),
    "transformed": lambda i: i.fisher.transformed("tanh(y)"),
    "efficiency": lambda i: i.model.efficiency("sign(y)"),
    "thresholds": lambda i: (i.model.thresholds(), i.model.spectral_formula, i.model.latex()),
    "fixed_points": lambda i: (i.model.fixed_points(2), i.model.trajectory(2), i.model.plot_free_energy(2)),
    "teacher thresholds": lambda i: symlr.SingleIndexModel(i.fisher).thresholds(),
    "teacher formulas": lambda i: symlr.SingleIndexModel(i.fisher).latex(),
    "free subs": lambda i: i.free.subs(a=2),
    "free export": lambda i: i.free.export("python"),
    "free maximize": lambda i: i.free.maximize(a=(0.2, 1.5)),
    "free information_matrix": lambda i: of_a_law(symlr.information_matrix(i.kind.free, assume="a > 0")),
    "command derive": lambda i: command(f"derive '{i.kind.fixed}'"),
}
SIZED: dict[str, Callable[[Inputs], object]] = {
    "g": lambda i: i.fisher.g(i.size.order),
    "coefficient": lambda i: i.fisher.coefficient(i.size.order),
    "divergence": lambda i: i.fisher.divergence("kl", order=i.size.order),
    "evaluate": lambda i: i.fisher.evaluate(i.size.digits),
    "score_at": lambda i: (i.fisher.score_at(i.y), i.fisher.compile()(i.y), i.fisher.matrix(i.y)),
    "g_at": lambda i: i.fisher.g_at(i.y, order=2),
    "log_likelihood at one w": lambda i: i.fisher.log_likelihood(i.y, 0.3),
    "log_likelihood at many w": lambda i: i.fisher.log_likelihood(i.y, i.w),
    "predict": lambda i: i.model.predict(i.grid(0.5, 3), n=1000),
    "sample": lambda i: i.model.sample(2, n=i.size.n, rng=1),
    "estimate": lambda i: (i.model.estimate(i.y), i.model.spectrum(i.y)),
    "simulate": lambda i: i.model.simulate("1,2", n=i.size.n, samples=2, rng=0),
    "FisherPCA": lambda i: pca(i.fisher, i.y),
    "teacher predict": lambda i: symlr.SingleIndexModel(i.fisher).predict(i.grid(0.5, 4)),
    "teacher estimate": lambda i: teach(i.fisher, i.size.n // 2),
    "ensemble predict": lambda i: learner(i.fisher).predict(0.1, n_over_d=2, p_over_n=i.grid(0.2, 2)),
    "free vary": lambda i: i.free.vary(a=i.grid(0.2, 1.5)),
    "free phases": lambda i: symlr.phases(i.free, prior=PRIOR, vary={"a": i.grid(0.2, 1.5)}),
    "free estimate": lambda i: symlr.SpikedModel(i.free, prior=PRIOR).estimate(i.y),
}


def on_channels() -> Iterator[Case]:
    """Yield the calls that take a channel, for each kind."""
    for name, kind in KINDS.items():
        yield f"{name} derive small", nothing, partial(symlr.derive, kind.fixed)
        yield f"{name} derive large", nothing, partial(symlr.derive, kind.large)
        yield f"{name} free derive", nothing, partial(symlr.derive, kind.free, assume="a > 0")
    for name, kind in KINDS.items():
        calls = [(task, call, Inputs(kind, SIZES[0])) for task, call in ONCE.items()]
        for size in SIZES:
            calls += [(f"{task} {size.name}", call, Inputs(kind, size)) for task, call in SIZED.items()]
        for task, call, inputs in calls:
            yield f"{name} {task}", partial(_prepare, inputs, task.startswith("free")), partial(call, inputs)


def _prepare(inputs: Inputs, is_free: bool) -> object:
    return inputs.y, is_free and inputs.free


def nothing() -> None:
    """Prepare nothing."""


def round_trip(y: np.ndarray, name: str) -> object:
    """Write a matrix to a file, and read it."""
    with tempfile.TemporaryDirectory() as folder:
        write_matrix(os.path.join(folder, name), y)
        return read_matrix(os.path.join(folder, name))


def others(size: Size) -> Iterator[Case]:
    """Yield the commands, and the calls whose time does not depend on a kind of channel."""
    inputs = Inputs(KINDS["elementary"], size)
    channel, grid, n = inputs.kind.fixed, inputs.grid(0.5, 3), size.n
    model = f"'{channel}' --prior '{PRIOR}'"
    hinge = partial(symlr.Ensemble, "hinge", activation="relu", teacher="sign(w + z/3)")
    xs = sp.symbols(f"x:{3 * size.order}")
    calls: dict[str, Call] = {
        "polynomials": lambda: (symlr.bell_polynomial(xs), symlr.cumulant_polynomial(xs)),
        "functions": lambda: symlr.derive("abs(z + f(w))", noise="p(z)", functions="p,f").g(size.order),
        "files": lambda: round_trip(inputs.y, "y.csv"),
        "hinge predict": lambda: hinge().predict("best", n_over_d=2, p_over_n=grid),
        "hinge formulas": lambda: hinge().latex(),
        "hinge simulate": lambda: hinge().simulate(0.1, n_over_d=2, p_over_n=1, d=n // 3, samples=2, rng=0),
        "teacher simulate": lambda: symlr.SingleIndexModel("abs(w) + z/4").simulate(2, d=n // 2, samples=2, rng=0),
    }
    lines = [
        f"predict {model} --gamma {grid} --format latex",
        f"phases '{channel}' --prior 'sparse_rademacher(rho)' --vary rho={inputs.grid(0.03, 0.3)} --format csv",
        f"sample {model} --gamma 2 --n {n} --out sample.csv",
        f"estimate '{channel}' --data y.npy --format json",
        f"simulate {model} --gamma 1,2 --n {n} --samples 2",
        f"pca '{channel}' --data y.npy --plot scores.png",
        f"single-index 'w**2 + laplace(0, 1/2)' --n-over-d {grid}",
        f"ensemble --loss logistic --teacher 'sign(w)' --penalty 0.01 --n-over-d 2 --p-over-n {grid}",
        f"information --likelihood 'gamma(k, s)' --set k={size.order} --set s=2",
    ]
    for line in lines:
        calls[f"command {line.split()[0]}"] = lambda line=line: command(line, inputs.y)
    for name, call in calls.items():
        yield f"{name} {size.name}", partial(_prepare, inputs, False), call


def _run(call: Call, cap: float, results: Connection) -> None:
    signal.setitimer(signal.ITIMER_PROF, cap)  # its signal ends the process, whatever that is doing
    start, remark = time.process_time(), ""
    try:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            call()
    except Exception as error:
        remark = f"{type(error).__name__}: {error}"
    results.send((time.process_time() - start, remark))


def timed(call: Call, cap: float) -> tuple[float, str]:
    """Return the CPU seconds of a call in a process of its own, and its error if it has one."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=_run, args=(call, cap, sender))
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return cap, "stopped"
    finally:
        process.join()


def main() -> None:
    """Print the time of each case, and then the slowest."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="run the cases whose names hold all of these; a,b means either")
    parser.add_argument("--cap", type=float, default=10, help="CPU seconds after which a call is stopped")
    parser.add_argument("--slowest", type=int, default=10, help="how many calls to list at the end")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for module in PRELOADED:
        import_module(module)
    for name in symlr.__all__:
        getattr(symlr, name)

    rows = []
    for name, prepare, call in (*on_channels(), *others(SIZES[0]), *others(SIZES[1])):
        if all(any(word in name for word in choices.split(",")) for choices in arguments.words):
            prepare()
            seconds, remark = timed(call, arguments.cap)
            rows.append((seconds, f"{seconds:6.2f}  {name:45} {remark[:100]}".rstrip()))
            print(rows[-1][1], flush=True)
    print(f"\n{len(rows)} calls took {sum(seconds for seconds, _ in rows):.0f} s. The slowest:")
    for _, row in sorted(rows, reverse=True)[: arguments.slowest]:
        print(row)


if __name__ == "__main__":
    main()
