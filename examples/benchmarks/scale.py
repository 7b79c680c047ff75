"""One large matrix: an AMP step against the memory's bandwidth, peak memory, growth with N, and start-up.

``--n 60000`` runs one instance of that size instead. Peak memory is read as Linux reports it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import symlr
from symlr.machine import blas_threads, cores
from symlr.matrices.lanczos import top
from symlr.matrices.operators import Scaled, store
from symlr.matrices.planted import Planted
from symlr.spiked.solvers.amp import Options, Problem
from symlr.spiked.solvers.spectral import Estimators

PRIOR = "{sqrt(2 - sqrt(2)/2): 1/2, -sqrt(2 + sqrt(2)/2): 1/2}"
MODEL = ["abs(z + w)", "--prior", PRIOR, "--gamma", "1"]


def quickest(work: Callable[[], object], repeats: int = 5) -> float:
    """Return the least of several timings."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def command(*arguments: object) -> tuple[float, float, str]:
    """Return the seconds, the peak bytes and the output of one symlr command."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "symlr", *map(str, arguments)], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"symlr {arguments[0]} failed.")
    return time.perf_counter() - start, 1024.0 * usage.ru_maxrss, output.decode()


def memory(n: int) -> None:
    """Print the peak of one instance with four estimators, above that of a tiny one."""
    (_, small, _), (seconds, large, output) = (
        command("simulate", *MODEL, "--n", size, "--samples", 1, "--seed", 0, "--no-progress") for size in (100, n)
    )
    print(f"simulate at N = {n}: {seconds:.0f} s, peak {(large - small) / n**2:.3f} N² bytes + {small / 2**20:.0f} MiB")
    print(output)


def mapped_file(n: int) -> None:
    """Print the peak of `estimate` on a float64 file, which is 8 N² bytes."""
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        for size in (300, n):
            command("sample", *MODEL, "--n", size, "--seed", 0, "--out", Path(folder, "y.npy"))
            peaks.append(command("estimate", *MODEL, "--data", Path(folder, "y.npy"))[:2])
    print(f"estimate at N = {n}: {peaks[1][0]:.0f} s, peak {(peaks[1][1] - peaks[0][1]) / n**2:.3f} N² bytes")


def bandwidth(model: symlr.SpikedModel, n: int) -> None:
    """Print the rate at which AMP reads its triangle, and the best rate at which numpy or BLAS reads anything."""
    rng, signal, score = np.random.default_rng(0), model.parts.signal(), model.fisher.engine.score
    planted = Planted(model.fisher.engine.sampler, signal.sample(n, rng), n**-0.25, 1, np.float32, rng)
    space = np.empty((n, n), np.float32)
    matrix = Scaled(store(planted, [score.function] * 2, space, cores())[0], (n * score.variance) ** -0.5)
    estimators = Estimators(
        Problem(matrix, signal.priors, score.variance**0.5), lambda c: top(matrix, c, True, 1e-3, rng), rng
    )
    parts, rates = np.array_split(space.ravel(), cores()), []
    with ThreadPoolExecutor(cores()) as pool:
        readers = [lambda f=f: list(pool.map(f, parts)) for f in (np.max, lambda part: part.dot(part))]
        for _ in range(9):  # in turns, since the bandwidth of a shared machine changes by the second
            with blas_threads():
                step = quickest(lambda: estimators.amp(Options()), 1) / estimators.amp(Options()).iterations
            whole = quickest(lambda: [space @ space[0] for _ in range(4)], 1)
            time.sleep(0.2)  # until BLAS's threads stop spinning
            with threadpool_limits(1):
                reads = [quickest(lambda read=read: [read() for _ in range(4)], 1) for read in readers]
            rates.append([space.nbytes / 2 / step, *(4 * space.nbytes / seconds for seconds in (whole, *reads))])
    ours, *others = np.median(rates, axis=0) / 1e9
    print(f"AMP step at N = {n}: {ours:.1f} GB/s, {ours / max(others):.0%} of the best read, {max(others):.1f} GB/s")
    print("  reads by gemv, max and dot: " + ", ".join(f"{rate:.1f}" for rate in others))


def growth(model: symlr.SpikedModel) -> None:
    """Print the time per instance at each size, and the power of N that fits them."""
    sizes, times = [2000, 4000, 8000, 20_000], []
    for n in sizes:
        samples = max(2, 16 * 4000**2 // n**2)
        times.append(quickest(lambda n=n, m=samples: model.simulate(1, n=n, samples=m, rng=0), 2) / samples)
        print(f"N = {n}: {times[-1]:.3f} s per instance, {times[-1] / n**2 * 1e9:.1f} ns per N²")
    print(f"time grows as N^{np.polyfit(np.log(sizes), np.log(times), 1)[0]:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int)
    if size := parser.parse_args().n:
        memory(size)
    else:
        # First, since a child's peak starts from its parent's.
        print(f"symlr --help: {quickest(lambda: command('--help')):.2f} s")
        memory(20_000)
        mapped_file(20_000)
        paper = symlr.SpikedModel(MODEL[0], prior=PRIOR)
        bandwidth(paper, 20_000)
        growth(paper)
