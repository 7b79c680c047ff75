"""The cache of compiled loops saves time, and nothing that is wrong with it ends a run or changes a result."""

import errno
import sys
from pathlib import Path

import pytest

pytest.importorskip("numba")

from symlr.kernels import jit

SOURCE = "from symlr.kernels import jit\n@jit.loop\ndef loop(x):\n    return 3 * x + 1\n"


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")


def was_cached():
    """Load and run the loop as a new process would, and return whether it came from the disk."""
    module = jit.load.__wrapped__(SOURCE)
    try:
        assert module.loop(2.5) == 8.5
    finally:
        del sys.modules[module.__name__]
    return bool(module.loop.stats.cache_hits)


def with_one_bit_flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda old: old[: len(old) // 2], with_one_bit_flipped])
def test_damaged_files_are_replaced(tmp_path, damage):
    assert not was_cached()
    for path in tmp_path.rglob("*.*"):
        path.write_bytes(damage(path.read_bytes()))
    assert [was_cached(), was_cached()] == [False, True]


@pytest.mark.parametrize("pattern", ["*.py", "*.nbc"])
def test_a_file_that_can_be_neither_read_nor_replaced_is_done_without(tmp_path, pattern):
    was_cached()
    (path,) = tmp_path.rglob(pattern)
    path.unlink()
    path.mkdir()
    assert not was_cached()
    assert not list(tmp_path.rglob("*.tmp"))


@pytest.mark.parametrize(("room", "code"), [(0, errno.EROFS), (1000, errno.ENOSPC)])
def test_a_disk_that_takes_nothing_more_is_left_with_no_torn_file(tmp_path, monkeypatch, room, code):
    write = Path.write_bytes

    def limited(path, content):
        write(path, content[:room])
        if len(content) > room:
            raise OSError(code, "no room")

    monkeypatch.setattr(Path, "write_bytes", limited)
    assert not was_cached()
    assert {path.suffix for path in tmp_path.rglob("*.*")} <= {".py"}
