"""Time `estimate`, with everything learned, against a randomised SVD of the same matrix.

Pass a file that `read_matrix` reads, and for a ``.npz`` the name of its array. With no file, the matrix is made
up, and is shaped like a small table of gene expression. Times are CPU seconds, summed over threads.
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.utils.extmath import randomized_svd

import symlr
from symlr.files import read_matrix


def made_up() -> np.ndarray:
    """Return 700 rows in ten groups of unequal sizes, whose differences fall from strong to barely visible."""
    rng = np.random.default_rng(0)
    groups = rng.choice(10, 700, p=np.arange(1, 11) / 55)
    centres = np.geomspace(0.3, 0.7, 10)[:, None] * rng.standard_normal((10, 765))
    return (centres[groups] + rng.standard_normal((700, 765))).astype(np.float32)


def seconds(job: Callable[[], object], repeats: int) -> float:
    """Return the least CPU time of several runs, so that compiling is left out."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def main(path: str | None = None, variable: str | None = None) -> None:
    """Print the times and their ratios."""
    warnings.simplefilter("ignore", symlr.SymlrWarning)
    y = made_up() if path is None else np.array(read_matrix(path, variable=variable).values)
    y = y - y.mean(axis=0)
    baseline = seconds(partial(randomized_svd, y, 10, n_iter=10, random_state=0), 9)
    print(f"randomized_svd of {y.shape[0]} × {y.shape[1]}: {baseline:.3f} s")
    free = symlr.SpikedModel("z + w", noise="normal(0, s)")
    found = free.estimate(y)
    for name, model in (
        ("prior, rank and gamma", free.subs(s=found.parameters["s"] or y.std())),
        ("the noise's scale too", free),
    ):
        ours = seconds(partial(model.estimate, y), 3)
        print(f"learning {name}: {ours:.3f} s, ratio {ours / baseline:.0f}, rank {found.rank}")


if __name__ == "__main__":
    main(*sys.argv[1:])
