"""Time `FisherPCA`: on counts against a randomised SVD and `glmpca`, and on large ratings and graphs.

Pass a file of counts that `read_matrix` reads, and for a ``.npz`` the name of its array; with none, the counts
are made up. ``--scale`` runs the large cases, each in a process of its own so that its peak memory can be read.
"""

import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec

import numpy as np
from estimate import seconds
from scipy import sparse
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

import symlr
from symlr.files import read_matrix
from symlr.matrices.listed import ListedEntries


def counts(path: str | None = None, variable: str | None = None) -> None:
    """Print the CPU time of a Poisson fit, over that of a randomised SVD on one thread."""
    rng = np.random.default_rng(0)
    made_up = rng.poisson(np.exp(rng.normal(0, 0.4, (1500, 10)) @ rng.normal(0, 0.4, (10, 1000)) - 1))
    y = np.array(made_up if path is None else read_matrix(path, variable=variable).values, float)
    with threadpool_limits(1):
        baseline = seconds(partial(randomized_svd, y, 10, n_iter=10, random_state=0), 9)
    for rank in (None, 10):
        pca = symlr.FisherPCA(likelihood="poisson(exp(w))", n_components=rank)
        ours = seconds(partial(pca.fit, y), 3)
        print(f"n_components={rank}: {pca.n_components_} in {ours:.2f} s, {ours / baseline:.0f} times {baseline:.3f} s")
    if find_spec("glmpca") is None:
        print("glmpca is skipped, since it is not installed: pip install glmpca")
        return
    from glmpca.glmpca import glmpca

    with threadpool_limits(1):
        theirs = seconds(partial(glmpca, y.T, 10), 3)  # it takes the cells as columns, and starts at random
    print(f"glmpca with 10 components: {theirs:.2f} s, {theirs / ours:.1f} times as long")


def ratings(rows: int) -> tuple[symlr.FisherPCA, ListedEntries]:
    """Return a table of 10,000 columns and rank 5, with about 100 ratings in a row."""
    rng, columns = np.random.default_rng(0), 10_000
    i, j = np.divmod(np.unique(rng.integers(rows * columns, size=100 * rows)), columns)
    values = rng.normal(3.5, 0.8, len(i)).astype(np.float32)
    for _ in range(5):
        values += rng.normal(0, 0.55, rows)[i] * rng.normal(0, 0.55, columns)[j]
    return symlr.FisherPCA(), ListedEntries(sparse.csr_array((values, (i, j)), (rows, columns)))


def graph(nodes: int) -> tuple[symlr.FisherPCA, sparse.csr_array]:
    """Return a graph with mean degree 10, uneven degrees and four communities."""
    rng, size = np.random.default_rng(0), nodes // 4
    weights = rng.gamma(3, 1, size)
    ends = rng.choice(size, (2, 5 * nodes), p=weights / weights.sum())
    groups = rng.integers(4, size=ends.shape)
    groups[1] = np.where(rng.random(5 * nodes) < 0.7, groups[0], groups[1])
    links = sparse.csr_array((np.ones(5 * nodes, bool), tuple(ends + size * groups)), (nodes, nodes))
    return symlr.FisherPCA(likelihood="bernoulli(sigmoid(w))", symmetric=True), links + links.T


def large(make: object, size: int) -> str:
    """Fit one large case."""
    warnings.simplefilter("ignore", symlr.SymlrWarning)
    pca, y = make(size)
    start = time.perf_counter()
    pca.fit(y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"{time.perf_counter() - start:.1f} s, {peak:.2f} GiB, rank {pca.n_components_}, converged {pca.converged_}"


if __name__ == "__main__":
    if sys.argv[1:] == ["--scale"]:
        for make, size in (ratings, 10**4), (ratings, 10**5), (graph, 10**5), (graph, 10**6):
            with ProcessPoolExecutor(1) as pool:
                print(f"{make.__name__} with {size} rows: {pool.submit(large, make, size).result()}", flush=True)
    else:
        counts(*sys.argv[1:])
