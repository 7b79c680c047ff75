"""The cores and the memory that this process may use."""

from pathlib import Path

import psutil
from joblib import cpu_count

from symlr.errors import InputError

_GROUP = Path("/sys/fs/cgroup")


def cores() -> int:
    """Return the number of cores, within any limit that a container or a batch system sets."""
    return int(cpu_count())


def free_memory() -> float:
    """Return the bytes that can be had without swapping, within a container's limit."""
    free = psutil.virtual_memory().available
    try:
        return min(free, int((_GROUP / "memory.max").read_text()) - psutil.Process().memory_info().rss)
    except (OSError, ValueError):  # no such file, or the word "max"
        return free


def require_memory(needed: float, what: str, advice: str = "Lower n.") -> int:
    """Refuse what needs more bytes than are free; else return how many such fit."""
    if needed > (free := free_memory()):
        raise InputError(
            f"{what} needs {needed / 2**30:.3g} GiB of memory, and {free / 2**30:.3g} GiB are free. {advice}"
        )
    return int(free // max(needed, 1))
