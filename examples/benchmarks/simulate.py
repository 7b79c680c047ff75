"""Throughput of `simulate` against plain numpy and scipy, on six channels with all four estimators.

usage: python simulate.py [NAME ...] [--huge]

Both use every core. They take turns, so that a change in the machine's speed falls on both. ``--huge`` runs one
instance at N = 100,000 instead.
"""

import os
import resource
import sys
import tempfile
import time
from typing import NamedTuple

import numpy as np
from spiked_baseline import MODELS, instance

import symlr

N, ROUNDS, OURS, THEIRS = 4000, 3, 40, 4  # in each round, so many instances by symlr and so many by the baseline


class Case(NamedTuple):
    """A model as symlr takes it. The baseline has the same one, worked out by hand."""

    channel: str
    noise: str | None
    prior: str
    gamma: float

    def model(self) -> symlr.SpikedModel:
        """Derive it."""
        return symlr.SpikedModel(symlr.derive(self.channel, noise=self.noise), prior=self.prior)


# The paper's two models come first. The others are at a signal-to-noise ratio of about 3, where the threshold is 1.
CASES = {
    "abs": Case("abs(z + w)", "normal", "{sqrt(2 - sqrt(2)/2): 1/2, -sqrt(2 + sqrt(2)/2): 1/2}", 1.0),
    "student": Case("z + w - tanh(w) + 2*w**5/15", "student(4.1)", "rademacher", 1.8),
    "relu": Case("relu(z + w)", "normal", "rademacher", 2.0),
    "floor": Case("floor(2*(z + w))", "normal", "rademacher", 1.75),
    "logistic": Case("z + w", "logistic", "rademacher", 3.0),
    "poisson": Case("poisson(3*exp(w))", None, "rademacher", 1.0),
}


def huge() -> None:
    """Print the time and the memory of one instance."""
    model, gamma, start = CASES["abs"].model(), CASES["abs"].gamma, time.perf_counter()
    print(model.simulate(gamma, n=100_000, samples=1, rng=0), model.predict(gamma), sep="\n")
    print(f"{time.perf_counter() - start:.0f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")


def compare(name: str) -> None:
    """Print the seconds per instance, their ratio, and the mean errors of each."""
    model, gamma, rng = CASES[name].model(), CASES[name].gamma, np.random.default_rng(0)
    start = time.perf_counter()
    model.simulate(gamma, n=N, samples=OURS, rng=ROUNDS)
    with_compiling = time.perf_counter() - start

    our_time = their_time = 0.0
    rows, runs = [], []
    for seed in range(ROUNDS):
        start = time.perf_counter()
        rows += model.simulate(gamma, n=N, samples=OURS, rng=seed).rows
        middle = time.perf_counter()
        runs += [instance(MODELS[name], N, gamma, rng) for _ in range(THEIRS)]
        our_time += (middle - start) / (ROUNDS * OURS)
        their_time += (time.perf_counter() - middle) / (ROUNDS * THEIRS)
    print(
        f"{name}: symlr {our_time:.4f} s, baseline {their_time:.2f} s, ratio {their_time / our_time:.1f}; "
        f"compiling takes {with_compiling - OURS * our_time:.1f} s"
    )
    for method in runs[0]:
        ours, theirs = [row[method] for row in rows], [run[method] for run in runs]
        deviation = np.mean([row[f"{method}_stderr"] for row in rows]) * OURS**0.5  # of one instance
        print(
            f"  {method:13} {np.mean(ours):.4f} ± {deviation / (ROUNDS * OURS) ** 0.5:.4f}"
            f"   baseline {np.mean(theirs):.4f} ± {deviation / len(runs) ** 0.5:.4f}"
        )


if __name__ == "__main__":
    names = sys.argv[1:] or list(CASES)
    if names != ["--huge"] and not set(names) <= set(CASES):
        sys.exit(f"Give --huge alone, or some of the names {', '.join(CASES)}.")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = os.environ["NUMBA_CACHE_DIR"] = folder  # so that nothing is compiled yet
        if names == ["--huge"]:
            huge()
        else:
            for name in names:
                compare(name)
