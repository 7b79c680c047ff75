"""Time a 200-point curve with all thresholds against iterated state evolution, and a 50-column phase diagram."""

import statistics
import time

import numpy as np
from spiked_baseline import RHO, predicted

import symlr


def main() -> None:
    """Print the times, their ratio, and how far the two curves differ."""
    gammas, times = np.linspace(15, 30, 200), []
    for _ in range(7):
        fisher = symlr.derive("z + w")  # afresh, so that nothing is kept from the run before
        start = time.perf_counter()
        table = symlr.SpikedModel(fisher, prior=f"sparse_rademacher({RHO})").predict(gammas)
        times.append(time.perf_counter() - start)
    start = time.perf_counter()
    rows = [predicted(gamma) for gamma in gammas.tolist()]
    theirs, ours = time.perf_counter() - start, statistics.median(times)
    gap = max(np.abs(table[name] - [row[name] for row in rows]).max() for name in ("mmse", "amp"))
    print(f"curve: symlr {ours:.3f} s, baseline {theirs:.2f} s, ratio {theirs / ours:.0f}; they differ by {gap:.0e}")
    for prior, grid in (("sparse_rademacher", "0.01:0.2:50"), ("gauss_bernoulli", "0.02:0.4:50")):
        start = time.perf_counter()
        symlr.phases(fisher, prior=f"{prior}(rho)", vary=f"rho={grid}")
        print(f"phase diagram of {prior}: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
