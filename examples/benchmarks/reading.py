"""Time `read_matrix` against `pandas.read_csv` on tables and edges; with ``--large``, at ten times the size too."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from symlr.files import read_matrix

REPEATS = 5


def best_times(*jobs: Callable[[], object]) -> np.ndarray:
    """Return the least wall time and the least CPU time of each job. They take turns, so they meet the same load."""
    times = np.empty((REPEATS, len(jobs), 2))
    for turn, at in np.ndindex(REPEATS, len(jobs)):
        wall, cpu = time.perf_counter(), time.process_time()
        jobs[at]()
        times[turn, at] = time.perf_counter() - wall, time.process_time() - cpu
    return times.min(axis=0)


def measure(label: str, path: Path, kind: str) -> None:
    """Print the times, their ratios, and the memory that reading adds to a process of its own."""
    ours, theirs = best_times(lambda: read_matrix(path, edges=kind == "edges"), lambda: pd.read_csv(path, header=None))
    peak = subprocess.run([sys.executable, __file__, kind, str(path)], check=True, capture_output=True, text=True)
    wall, cpu = ours / theirs
    print(
        f"{label}: {ours[0]:.2f} s, pandas {theirs[0]:.2f} s, ratio {wall:.2f} (of CPU time {cpu:.2f}), "
        f"{float(peak.stdout):.2f} GiB at the peak"
    )


def main(scales: list[int]) -> None:
    """Write each file, and measure it."""
    print(f"pandas {pd.__version__}, {'with' if find_spec('pyarrow') else 'without'} pyarrow")
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        for scale in scales:
            for digits in "%.17g", "%.6f":
                with path.open("w") as file:
                    for _ in range(scale):
                        np.savetxt(file, rng.normal(size=(2000, 2000)), digits, ",")
                measure(f"{2000 * scale} × 2000 as {digits}", path, "table")
            with path.open("w") as file:
                for _ in range(scale):
                    np.savetxt(file, rng.integers(200_000 * scale, size=(1_000_000, 2)), "%d", ",")
            measure(f"{scale} million edges", path, "edges")


def peak_memory() -> float:
    """Return the most GiB that this process has held. On Linux, getrusage would count its parent's too."""
    if sys.platform == "linux":
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**30


if __name__ == "__main__":
    if len(sys.argv) == 3:
        read_matrix(sys.argv[2], edges=sys.argv[1] == "edges")
        print(peak_memory())
    else:
        main([1, 10] if "--large" in sys.argv else [1])
