"""Run many random instances at each point of a grid, with the same numbers for any number of workers."""

import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, nullcontext
from contextvars import copy_context
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from symlr.errors import InputError
from symlr.files import PathLike
from symlr.machine import blas_threads, cores, require_memory
from symlr.numerics.summary import Measurements
from symlr.progress import progress as shown
from symlr.sweeps.checkpoint import Key, Versions, open_checkpoint, versions
from symlr.sweeps.cluster import as_finished, connected

if TYPE_CHECKING:
    from distributed import Client

MAX_INSTANCES = 10**6
Point = TypeVar("Point")
Instance = Callable[[Point, np.random.Generator], Measurements]
Seed = int | Sequence[int] | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator | None


def generator(rng: Seed) -> np.random.Generator:
    """Return the generator for whatever was passed as ``rng=``."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(f"rng must be a seed or a numpy Generator, not {rng!r}: {error}.") from error


class _Finished(NamedTuple):
    key: Key
    values: dict[str, float]
    writer: Versions  # on a cluster, the worker's


@dataclass(frozen=True)
class _Task(Generic[Point]):
    """Runs the instance with a key. Its seed comes from the key, so neither order nor place matters."""

    instance: Instance[Point]
    points: Sequence[Point]
    entropy: list[int]

    def __call__(self, key: Key) -> _Finished:
        rng = np.random.Generator(np.random.SFC64(np.random.SeedSequence(self.entropy, spawn_key=key)))
        measured = self.instance(self.points[key[0]], rng)
        return _Finished(key, {name: float(value) for name, value in measured.items()}, versions())


def _locally(task: _Task[Point], keys: list[Key], workers: int) -> Generator[_Finished, None, None]:
    limits = [(pool, pool.num_threads) for pool in ThreadpoolController().lib_controllers]
    context = copy_context()  # which holds those who listen for warnings

    def within_limits(key: Key) -> _Finished:
        for pool, count in limits:  # with OpenMP or MKL, the caller's limits hold in the caller's thread alone
            if pool.num_threads != count:
                pool.set_num_threads(count)
        return context.copy().run(task, key)

    # Threads start at once and share the compiled channel; numpy and BLAS let go of the interpreter's lock.
    parallel = Parallel(workers, backend="threading", return_as="generator_unordered", batch_size=1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*tasks.*(not used|cancelled)")  # joblib's remark on an interruption
        yield from parallel(map(delayed(within_limits), keys))


def sweep(
    instance: Instance[Point],
    points: Sequence[Point],
    *,
    samples: int,
    rng: Seed = None,
    jobs: int | None = None,
    memory: float = 0,
    threads: int = 1,
    progress: bool = False,
    checkpoint: PathLike | None = None,
    experiment: Mapping[str, object] | None = None,
    client: "Client | str | None" = None,
) -> list[list[Measurements]]:
    """Return ``instance(point, generator)``, `samples` times for each point.

    Parameters
    ----------
    instance
        It should pickle, and spend its time in numpy.
    memory, threads
        The bytes and the BLAS threads of one call. The threads must not depend on `jobs`: they change the order of
        sums, and so the last digits.
    checkpoint, experiment
        A file that records each finished instance, and everything that tells this sweep from another, the grid
        included, in the types of JSON.
    client
        A Dask client or the address of a scheduler.
    """
    if samples * len(points) > MAX_INSTANCES:
        raise InputError(f"The sweep has {samples * len(points)} instances; the limit is {MAX_INSTANCES}.")
    entropy = generator(rng).integers(0, 2**63, 2).tolist()
    workers = 0 if client else min(jobs or max(cores() // threads, 1), require_memory(memory, "One instance"))
    file = (
        nullcontext() if checkpoint is None else open_checkpoint(checkpoint, experiment or {}, entropy, rng is not None)
    )
    with connected(client, checkpoint) as cluster, file as record, blas_threads(threads):
        task, done = _Task(instance, points, record.entropy if record else entropy), record.finished if record else {}
        keys = [(i, j) for j in range(samples) for i in range(len(points)) if (i, j) not in done]
        if record and keys:
            record.expect_records(None if cluster else versions())
        total = samples * len(points)
        results = as_finished(cluster, task, keys) if cluster else _locally(task, keys, min(workers, len(keys) or 1))
        # A checkpoint from a release that measured less goes on with the quantities that it holds.
        recorded = next(iter(done.values()), None)
        with closing(results), shown("simulating", total, resumed=total - len(keys), at_once=progress) as instances:
            for key, values, writer in results:
                if recorded is not None:
                    values = {name: value for name, value in values.items() if name in recorded}
                done[key] = values
                if record:
                    record.record(key, values, writer)
                instances.advance()
    return [[done[i, j] for j in range(samples)] for i in range(len(points))]
