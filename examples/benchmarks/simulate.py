"""Throughput of `simulate` against plain numpy and scipy, on the paper's two models with all four estimators.

Both use every core. They take turns, so that a change in the machine's speed falls on both.
"""

import time

import numpy as np
from spiked_baseline import MODELS, instance

import symlr

N, ROUNDS, OURS, THEIRS = 4000, 3, 30, 4
CASES = {
    "abs": ("abs(z + w)", "normal", "{sqrt(2 - sqrt(2)/2): 1/2, -sqrt(2 + sqrt(2)/2): 1/2}", 1.0),
    "student": ("z + w - tanh(w) + 2*w**5/15", "student(4.1)", "rademacher", 1.8),
}


def main() -> None:
    """Print the seconds per instance, their ratio, and the mean errors of each."""
    for name, (channel, noise, prior, gamma) in CASES.items():
        model, rng = symlr.SpikedModel(symlr.derive(channel, noise=noise), prior=prior), np.random.default_rng(0)
        seconds, rows, runs = np.zeros(2), [], []
        for seed in range(ROUNDS):
            start = time.perf_counter()
            rows += model.simulate(gamma, n=N, samples=OURS, rng=seed).rows
            middle = time.perf_counter()
            runs += [instance(MODELS[name], N, gamma, rng) for _ in range(THEIRS)]
            seconds += np.array([(middle - start) / OURS, (time.perf_counter() - middle) / THEIRS]) / ROUNDS
        print(f"{name}: symlr {seconds[0]:.3f} s, baseline {seconds[1]:.2f} s, ratio {seconds[1] / seconds[0]:.1f}")
        for method in runs[0]:
            ours, theirs = [row[method] for row in rows], [run[method] for run in runs]
            spread = np.mean([row[f"{method}_stderr"] for row in rows]) * OURS**0.5
            print(
                f"  {method:13} {np.mean(ours):.4f} ± {spread / (ROUNDS * OURS) ** 0.5:.4f}"
                f"   baseline {np.mean(theirs):.4f} ± {spread / len(runs) ** 0.5:.4f}"
            )


if __name__ == "__main__":
    main()
