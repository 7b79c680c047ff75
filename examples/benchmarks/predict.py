"""Time a 200-point curve with all thresholds against iterated state evolution, and a 50-column phase diagram."""

import statistics
import time

import numpy as np
from spiked_baseline import RHO, predicted

import symlr


def main() -> None:
    """Print the times, their ratio, and how far the two curves differ."""
    gammas, times = np.linspace(15, 30, 200), []
    for _ in range(9):
        fisher = symlr.derive("z + w")  # afresh, so that nothing is kept from the run before
        # A channel's first model also derives the moments of Y itself, for PCA of the raw data.
        for _ in ("first", "second"):
            start = time.perf_counter()
            table = symlr.SpikedModel(fisher, prior=f"sparse_rademacher({RHO})").predict(gammas)
            times.append(time.perf_counter() - start)
    start = time.perf_counter()
    rows = [predicted(gamma) for gamma in gammas.tolist()]
    theirs = time.perf_counter() - start
    gap = max(np.abs(table[name] - [row[name] for row in rows]).max() for name in ("mmse", "amp"))
    print(f"curve: baseline {theirs:.2f} s; the two differ by {gap:.0e}")
    for name, ours in (("first", statistics.median(times[::2])), ("second", statistics.median(times[1::2]))):
        print(f"  symlr, on a channel's {name} model: {ours:.3f} s, ratio {theirs / ours:.0f}")
    for prior, grid in (("sparse_rademacher", "0.01:0.2:50"), ("gauss_bernoulli", "0.02:0.4:50")):
        start = time.perf_counter()
        symlr.phases(fisher, prior=f"{prior}(rho)", vary=f"rho={grid}")
        print(f"phase diagram of {prior}: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
