"""A record of finished instances, one JSON line each, from which a sweep resumes."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import islice
from typing import Any

import numpy as np
import scipy

from symlr.errors import InputError, warn
from symlr.files.whole import PathLike, regular_file, require_writable, writing
from symlr.version import __version__

FORMAT, VERSION = "symlr-checkpoint", 1
Key = tuple[int, int]  # the place in the grid, and the number of the sample
Versions = dict[str, str]


def versions() -> Versions:
    """Return the versions of the packages on which the numbers that a seed gives depend."""
    return {"symlr": __version__, "numpy": np.__version__, "scipy": scipy.__version__}


def require_checkpoint(path: PathLike) -> None:
    """Refuse, before any long work, a checkpoint that cannot be started, or that another run holds."""
    if not regular_file(path).exists():
        require_writable(path)
        return
    with _opened(path) as file, _locked(file, path):
        pass


@contextmanager
def open_checkpoint(
    path: PathLike, experiment: Mapping[str, object], entropy: list[int], is_seeded: bool
) -> Iterator["Checkpoint"]:
    """Open or start the file, and keep other runs out of it. A sweep that is not seeded takes the file's `entropy`."""
    with _opened(path) as file, _locked(file, path):
        yield Checkpoint(file, path, experiment, entropy, is_seeded)


def _opened(path: PathLike) -> FileIO:
    """Open the file once for the whole run, so that no record can go to another file that later takes its name."""
    target = regular_file(path)
    is_read_only = target.exists() and not os.access(target, os.W_OK)  # it can still give what it holds
    try:
        return FileIO(target, "r" if is_read_only else "a+")
    except OSError as error:
        raise InputError(f"Cannot use {path} as a checkpoint: {error.strerror or error}.") from error


@contextmanager
def _locked(file: FileIO, path: PathLike) -> Iterator[None]:
    """Hold the system's lock on the file, which ends with the process, so that a crash leaves none behind."""
    if sys.platform == "win32" or not file.writable():
        yield
        return
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"{path} is in use by another run. Wait for it to end, or name another file.") from None
    except OSError as error:  # some clusters mount their disks without locks
        warn(f"Cannot lock {path}: {error.strerror}. Make sure that no other run uses it at the same time.")
    try:
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_UN)  # closing would leave it to any child that was forked meanwhile


class Checkpoint:
    """The `finished` instances in an open file, and the `entropy` from which their seeds derive."""

    def __init__(
        self, file: FileIO, path: PathLike, experiment: Mapping[str, object], entropy: list[int], is_seeded: bool
    ) -> None:
        self._file, self._path, self.entropy = file, path, entropy
        self.finished: dict[Key, dict[str, float]] = {}
        self._usual: Versions | None = versions()  # the header's, which hold for each record that names none
        self._writers: list[Versions] = []  # of the records so far
        self._is_displaced = False
        stated = json.loads(json.dumps(experiment))
        header = {"format": FORMAT, "version": VERSION, "experiment": stated, "entropy": entropy}
        content = self._intact(json.dumps(header).encode()[: len(FORMAT) + 12])
        try:
            lines = [(n, line) for n, line in enumerate(content.decode("utf-8-sig").split("\n"), 1) if line.strip()]
        except UnicodeDecodeError:
            raise self._refusal("is not a symlr checkpoint") from None
        if lines:
            self._check(_parsed(lines[0][1]), header, is_seeded)
            for number, line in lines[1:]:
                self._load(number, _parsed(line))
        if file.writable():
            with writing(path):
                if (kept := len(content) if lines else 0) < file.tell():
                    file.truncate(kept)
            if not lines:
                self._append(json.dumps(header | {"versions": self._usual}))
            elif not content.endswith(b"\n"):
                self._append("")

    def _intact(self, opening: bytes) -> bytes:
        """Return the content without a torn last line. If that is the only line, it must begin like a header."""
        try:
            self._file.seek(0)
            content = self._file.readall()
        except OSError as error:
            raise InputError(f"Cannot read {self._path}: {error.strerror or error}.") from error
        before, newline, last = content.rpartition(b"\n")
        is_ours = before.strip() or last[: len(opening)] == opening[: len(last)]
        return before + newline if is_ours and _parsed(last) is None else content

    def _refusal(self, fault: str) -> InputError:
        return InputError(f"{self._path} {fault}. It was left as it is: name another file, or delete it.")

    def _check(self, found: Any, wanted: dict[str, Any], is_seeded: bool) -> None:
        if not isinstance(found, dict) or found.get("format") != FORMAT:
            raise self._refusal("is not a symlr checkpoint")
        if found.get("version") != VERSION:
            raise self._refusal(f"has format version {found.get('version')!r}, and this symlr reads version {VERSION}")
        theirs, ours, entropy = found.get("experiment"), wanted["experiment"], found.get("entropy")
        is_seed = isinstance(entropy, list) and all(isinstance(part, int) and part >= 0 for part in entropy)
        if not (isinstance(theirs, dict) and is_seed and isinstance(found.get("versions"), dict | None)):
            raise self._refusal("has a damaged first line")
        for name in ours | theirs:
            is_same_teacher = name == "teacher" and len({_as_likelihood(str(s.get(name))) for s in (theirs, ours)}) == 1
            if theirs.get(name) != ours.get(name) and not is_same_teacher:
                was, now = (str(side.get(name))[:80] for side in (theirs, ours))
                raise self._refusal(f"is from another experiment: its {name} is {was}, not {now}")
        if is_seeded and entropy != self.entropy:
            raise self._refusal("is from another experiment: it has another seed")
        self.entropy, self._usual = found["entropy"], found.get("versions")

    def _load(self, number: int, record: Any) -> None:
        try:
            values = {name: float(value) for name, value in record["values"].items()}
            if any(values.keys() != known.keys() for known in islice(self.finished.values(), 1)):
                raise KeyError(values)
            self.finished[int(record["point"]), int(record["sample"])] = values
            writer = dict(record.get("versions", self._usual or {}))
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            raise self._refusal(f"is damaged at line {number}") from None
        if writer:
            self._note_writer(writer)

    def _note_writer(self, writer: Versions) -> None:
        """Warn, once for each, of versions that differ from those of the first record."""
        if writer in self._writers:
            return
        self._writers.append(writer)
        first = self._writers[0]
        if changed := [name for name in first | writer if first.get(name) != writer.get(name)]:
            was, now = (" and ".join(f"{name} {side.get(name)}" for name in changed) for side in (first, writer))
            warn(
                f"{self._path} was begun with {was}, and goes on with {now}. A seed may draw other numbers there, so "
                "the results may be a blend that no single run repeats. To avoid that, start another checkpoint."
            )

    def expect_records(self, writer: Versions | None) -> None:
        """Say what is wrong with adding records before any is computed. `writer` is None if it is not yet known."""
        if not self._file.writable():
            raise InputError(f"Cannot add to {self._path}: it is read-only.")
        if writer:
            self._note_writer(writer)

    def record(self, key: Key, values: Mapping[str, float], writer: Versions) -> None:
        """Append one instance, computed with the versions `writer`, and wait until it is on the disk."""
        self._note_writer(writer)
        entry = {"point": key[0], "sample": key[1], "values": values}
        self._append(json.dumps(entry if writer == self._usual else entry | {"versions": writer}))
        if not self._is_displaced and not self._has_its_name():
            self._is_displaced = True
            warn(f"{self._path} was deleted, moved or replaced. This run goes on, but cannot resume from that name.")

    def _has_its_name(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._file.fileno()), os.stat(self._path))
        except OSError:
            return False

    def _append(self, line: str) -> None:
        left = line.encode() + b"\n"
        with writing(self._path):
            while left:  # a disk that is filling up takes only a part
                left = left[self._file.write(left) :]
            os.fsync(self._file.fileno())


def _as_likelihood(teacher: str) -> str:
    """Name a teacher that is one draw by its law. As a formula, a `bernoulli` has the labels 0 and 1.

    >>> _as_likelihood("Y = v, u ~ normal(0, 1), v ~ poisson(exp(u + w))"), _as_likelihood("u, u ~ bernoulli(p)")
    ('Y ~ poisson(exp(u + w)), u ~ normal(0, 1)', 'binomial(1, p)')
    """
    draw = re.fullmatch(r"(?P<output>Y = )?(?P<name>[uv]\w*)(?P<others>, .*)?, (?P=name) ~ (?P<law>.*)", teacher)
    if draw is None:
        return teacher
    law = re.sub(r"^bernoulli\(", "binomial(1, ", draw["law"])
    return ("Y ~ " if draw["output"] else "") + law + (draw["others"] or "")


def _parsed(line: str | bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
