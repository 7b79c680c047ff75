"""Where the instances of the spiked model run: here, one to a worker of a cluster, or in tiles over all its workers."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from symlr.errors import InputError
from symlr.kernels.switch import is_available, repays
from symlr.machine import require_memory
from symlr.numerics.summary import summarise
from symlr.sweeps.cluster import connected, memory_per_thread
from symlr.sweeps.sweep import sweep
from symlr.sweeps.trial import Trial

if TYPE_CHECKING:
    from distributed import Client

_COMPILED = 1000**2  # entries below which an instance's time goes to the solvers' own steps, and loops gain little
_BYTES_PER_ROW = 1e3  # for the vectors that Lanczos and AMP keep beside the matrix
_SPILL = 0.6  # the share of a worker's memory from which Dask spills to disk


def run_trials(
    trial: Trial,
    gammas: list[float],
    scales: list[float],
    client: "Client | str | None",
    tiled: bool,
    with_kernels: Callable[[Trial], Trial],
    **options: Any,
) -> list[dict[str, float | None]]:
    """Run a sweep here, or spread its instances over a cluster, or spread each instance's tiles.

    Return a row for each γ, at which w is the matching scale times ⟨x, x'⟩. `with_kernels` gives a trial its compiled
    loops, and is called if the job repays them. The `options` are those of `sweep`.
    """
    rows, columns = trial.signal.shape(trial.n)
    if tiled and client is None:
        raise InputError("Tiles are kept on a cluster: give client (--scheduler).")
    with connected(client, options.get("checkpoint")) as cluster:
        is_worth = rows * columns >= _COMPILED and repays(rows * columns * len(scales) * options["samples"])
        if is_worth and (cluster is None or all(cluster.run(is_available).values())):
            trial = with_kernels(trial)
        vectors, matrix = _BYTES_PER_ROW * (rows + columns), trial.bytes_per_entry * rows * float(columns)
        if cluster is None:
            require_memory(matrix + vectors, f"One {rows} × {columns} instance", "Lower n, or use a cluster.")
            runs = sweep(trial, scales, memory=matrix + vectors, threads=trial.threads, **options)
        elif tiled or matrix + vectors > _SPILL * memory_per_thread(cluster):
            options["jobs"] = 1
            runs = sweep(replace(trial, client=cluster), scales, memory=vectors, **options)
        else:
            runs = sweep(replace(trial, threads=1), scales, client=cluster, **options)
    # In the order asked for, whichever order a checkpoint was written in.
    names = [name + suffix for name in trial.methods for suffix in ("", "_stderr")]
    if "amp" in trial.methods:
        names.append("amp_converged")
    means = map(summarise, runs)
    return [{"gamma": gamma} | {name: row[name] for name in names} for gamma, row in zip(gammas, means, strict=True)]
