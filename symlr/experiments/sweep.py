"""Run many random instances at each point of a grid, with the same numbers for any number of workers."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from symlr.errors import InputError

Measurements = Mapping[str, float]
Instance = Callable[[Any, np.random.Generator], Measurements]


def generator(rng: Any) -> np.random.Generator:
    """Return the generator for whatever was passed as ``rng=``."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(f"rng must be a seed or a numpy Generator, not {rng!r}: {error}.") from error


def require_memory(needed: float, what: str) -> int:
    """Refuse what needs more bytes than are free; else return how many such fit."""
    import psutil

    free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(f"{what} needs {needed / 2**30:.3g} GiB of memory, and {free / 2**30:.3g} GiB are free.")
    return int(free // max(needed, 1))


def sweep(
    instance: Instance,
    points: Sequence[Any],
    *,
    samples: int,
    rng: Any = None,
    jobs: int | None = None,
    memory: float = 0,
    progress: bool = False,
) -> list[list[Measurements]]:
    """Return ``instance(point, generator)``, `samples` times for each point.

    `instance` should pickle, and spend its time in numpy. `memory` is the number of bytes that one call needs.
    """
    from joblib import Parallel, cpu_count, delayed
    from threadpoolctl import threadpool_limits
    from tqdm import tqdm

    entropy = generator(rng).integers(0, 2**63, 2).tolist()
    keys = [(i, j) for j in range(samples) for i in range(len(points))]
    workers = min(jobs or cpu_count(), len(keys), require_memory(memory, "One instance"))

    def run(i: int, j: int) -> Measurements:
        return instance(
            points[i], np.random.Generator(np.random.SFC64(np.random.SeedSequence(entropy, spawn_key=(i, j))))
        )

    results: list[list[Measurements]] = [[] for _ in points]
    # One BLAS thread whatever the number of workers: threads change the order of sums, and so the last digits.
    with threadpool_limits(1):
        finished = Parallel(workers, backend="threading", return_as="generator")(delayed(run)(*key) for key in keys)
        for (i, _), result in zip(
            keys, tqdm(finished, total=len(keys), disable=None if progress else True, leave=False), strict=True
        ):
            results[i].append(result)
    return results


def summarise(runs: Sequence[Measurements]) -> dict[str, float | None]:
    """Return each quantity's mean and, as ``<name>_stderr``, its standard error, which one run does not have."""
    row: dict[str, float | None] = {}
    for name in runs[0]:
        values = np.array([run[name] for run in runs], float)
        row[name] = float(values.mean())
        row[f"{name}_stderr"] = float(values.std(ddof=1) / math.sqrt(len(runs))) if len(runs) > 1 else None
    return row
