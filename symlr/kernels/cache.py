"""Compiled loops on disk. The cache only saves time: whatever is wrong with it, the loop is compiled afresh.

numba's own files have no checksum, so a damaged one ends the run or is run as machine code. These take their place.
"""

import hashlib
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_DIGEST_BYTES = hashlib.sha256().digest_size


def keep(path: Path, content: bytes) -> bool:
    """See that a file holds `content`, and return whether it does. Another process never meets half of it."""
    if _read(path) == content:
        return True
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        return False
    return True


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


class _SealedFiles:
    """One file for each signature of a loop: a digest of its sources, its key and its code, and then that code."""

    def __init__(self, stem: Path, sources: object) -> None:
        self._stem, self._sources = stem, sources

    def _path(self, key: object) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def _digest(self, key: object, code: bytes) -> bytes:
        return hashlib.sha256(repr((numba.__version__, self._sources, key)).encode() + code).digest()

    def load(self, key: object) -> object:
        """Return what was saved under the key, or None if that is absent, stale or damaged."""
        content = _read(self._path(key))
        digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        return pickle.loads(code) if digest == self._digest(key, code) else None

    def save(self, key: object, compiled: object) -> None:
        """Save it, if there is room."""
        code = dumps(compiled)
        keep(self._path(key), self._digest(key, code) + code)


class LoopCache(FunctionCache):
    """numba's cache of one function, in sealed files. `called` identifies the other code that is compiled into it."""

    def __init__(self, function: Callable[..., object], called: bytes) -> None:
        super().__init__(function)
        sources = self._impl.locator.get_source_stamp(), called
        self._cache_file = _SealedFiles(Path(self.cache_path, self._impl.filename_base), sources)

    def save_overload(self, sig: object, data: object) -> None:
        """Save a compiled loop, unless the folder has become full or read-only since it was chosen."""
        with suppress(OSError):
            super().save_overload(sig, data)
