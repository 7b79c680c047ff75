"""Time a 100-point logistic curve with all its observables, against one easy point of the baseline.

Run ``python examples/benchmarks/ensemble.py``. Times are CPU seconds on one thread. They leave out imports, and
symlr's include reading and deriving the formulas.
"""

import statistics
import time

import ensemble_baseline as baseline
import numpy as np
from sympy.core.cache import clear_cache
from threadpoolctl import threadpool_limits

from symlr import Ensemble

EASY_POINT = 0.13
GRID = np.linspace(0.02, 2, 100)  # through the peak at 0.37


def predict(p_over_n: object) -> list[dict]:
    """Return the rows of the curve."""
    ensemble = Ensemble("logistic", activation="erf(z)", teacher="sign(w)")
    return ensemble.predict(baseline.PENALTY, n_over_d=baseline.N_OVER_D, p_over_n=p_over_n).rows


def curve_seconds() -> float:
    """Return the time of one curve, from the text of the formulas on."""
    clear_cache()
    start = time.process_time()
    predict(GRID)
    return time.process_time() - start


def main() -> None:
    """Print both times, their ratio, and how closely the two agree."""
    with threadpool_limits(1):
        curve = statistics.median(curve_seconds() for _ in range(5))
        start = time.process_time()
        expected = baseline.solve(EASY_POINT)
        point = time.process_time() - start
    (row,) = predict(EASY_POINT)
    gap = np.abs(np.array([row[name] for name in ("v", "m", "q0", "q1")]) / expected - 1).max()
    print(f"symlr     {curve:6.2f} s for {GRID.size} points (median of 5)")
    print(f"baseline  {point:6.2f} s for the point p/n = {EASY_POINT}")
    print(f"ratio     {point / curve * GRID.size:6.0f} per point; they agree there to {gap:.0e}")


if __name__ == "__main__":
    main()
