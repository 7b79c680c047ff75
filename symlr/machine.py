"""The cores and the memory that this process may use."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from threadpoolctl import ThreadpoolController

from symlr.errors import InputError

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def cores() -> int:
    """Return the number of cores, within any limit that a container or a batch system sets."""
    from joblib import cpu_count  # slow to import, and most commands never ask

    return int(cpu_count())


@contextmanager
def blas_threads(count: int | None = None) -> Iterator[None]:
    """Give the large products `count` threads, or as many as they have, and numpy's own copy of BLAS one.

    The wheels of numpy and scipy each bring a BLAS, whose threads spin for a while after a call. Left alone, numpy's
    would spin after each inner product, and halve the speed of the matrix product that follows in scipy's.
    """
    pools = ThreadpoolController()
    files = [pool["filepath"] for pool in pools.info()]
    own = [file for file in files if any(part.startswith("numpy") for part in Path(file).parts[-3:-1])]
    with pools.limit(limits=count), pools.select(filepath=own).limit(limits=1):
        yield


def free_memory() -> float:
    """Return the bytes that can be had without swapping, within the limits of a shell, container or batch system."""
    used = psutil.Process().memory_info().rss
    room = [psutil.virtual_memory().available, *(limit - used for limit in _memory_limits()), *_room_under_ulimit()]
    return max(min(room), 0)


def _room_under_ulimit() -> Iterator[int]:
    """Yield what ``ulimit -v`` and ``ulimit -d`` leave. They count the addresses reserved, whether used or not."""
    if not psutil.LINUX:  # Windows has no such limits, and macOS does not enforce them
        return
    process = psutil.Process()
    reserved = process.memory_info()
    for kind, taken in (psutil.RLIMIT_AS, reserved.vms), (psutil.RLIMIT_DATA, reserved.data):
        limit, _ = process.rlimit(kind)
        if limit != psutil.RLIM_INFINITY:
            yield limit - taken


def _memory_limits() -> Iterator[int]:
    """Yield the limit of each Linux control group that holds this process, and of each group above those.

    SLURM sets the limit on the job, and puts the process two levels below. A container may show only the top group.
    """
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, place = line.split(":", 2)
        if not controllers:  # version 2
            top, name = _GROUPS, "memory.max"
        elif "memory" in controllers.split(","):  # version 1
            top, name = _GROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = Path(place.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # no such file, or the word "max"
                yield int((top / folder / name).read_text())


def require_memory(needed: float, what: str, advice: str = "Lower n.") -> int:
    """Refuse what needs more bytes than are free; else return how many such fit."""
    if needed > (free := free_memory()):
        raise InputError(
            f"{what} needs {needed / 2**30:.3g} GiB of memory, and {free / 2**30:.3g} GiB are free. {advice}"
        )
    return int(free // max(needed, 1))
