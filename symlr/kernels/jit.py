"""How symlr calls numba: the options under which loops vectorise, and the loading of generated source."""

import hashlib
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TypeVar, cast

import numba
from platformdirs import user_cache_path

from symlr.kernels.cache import LoopCache, keep

F = TypeVar("F", bound=Callable[..., object])
_CALLED = "jit.py", "elementary.py", "bfloat.py"  # by loops; numba would not notice a change in them
_LOADING = threading.RLock()  # a source may load others


@cache
def _called() -> bytes:
    """Return a digest of the files whose functions are compiled into loops."""
    return hashlib.sha256(b"".join(Path(__file__).with_name(name).read_bytes() for name in _CALLED)).digest()


def _compiled(function: F, **options: object) -> F:
    # With Python's error model every division would test for zero, and no loop would vectorise.
    return cast(F, numba.njit(function, nogil=True, error_model="numpy", **options))


def scalar(function: F) -> F:
    """Compile a function of numbers, to be written into each loop that calls it. It keeps nan and the order of sums."""
    return _compiled(function, forceinline=True, fastmath={"contract"})


def loop(function: F, reorders_sums: bool = False) -> F:
    """Compile a loop over arrays, and keep it on disk if there is somewhere to write."""
    fastmath = {"contract", "reassoc"} if reorders_sums else {"contract"}
    compiled = _compiled(function, fastmath=fastmath)
    with suppress(RuntimeError, OSError):  # no folder can be written, or the function has no file that can be read
        vars(compiled)["_cache"] = LoopCache(function, _called())  # where cache=True would put numba's own
    return compiled


def summing_loop(function: F) -> F:
    """Compile a loop whose sums may be taken in any order, as they must be to vectorise."""
    return loop(function, reorders_sums=True)


@cache
def load(source: str) -> ModuleType:
    """Return generated source as a module. numba caches only what has a file, so a copy goes to the user's cache."""
    name = "symlr_kernel_" + hashlib.sha256(source.encode() + _called()).hexdigest()[:24]
    with _LOADING:
        if name not in sys.modules:
            path, module = user_cache_path("symlr") / f"{name}.py", ModuleType(name)
            origin = path if keep(path, source.encode()) else f"<{name}>"
            exec(compile(source, origin, "exec"), vars(module))  # no name of the user's is in it
            sys.modules[name] = module
        return sys.modules[name]
