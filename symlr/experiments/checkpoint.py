"""A record of finished instances, one JSON line each, from which a sweep resumes."""

import json
import os
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from symlr.errors import InputError
from symlr.files import PathLike, require_writable, whole_file

FORMAT, VERSION = "symlr-checkpoint", 1
Key = tuple[int, int]  # the place in the grid, and the number of the sample


class Checkpoint:
    """Opens or starts the file. A sweep that is not seeded takes the `entropy` that the file already has."""

    def __init__(self, path: PathLike, experiment: Mapping[str, Any], entropy: list[int], is_seeded: bool) -> None:
        require_writable(path)
        self._path, self.entropy = Path(path), entropy
        self.finished: dict[Key, dict[str, float]] = {}
        stated = json.loads(json.dumps(experiment))
        header = {"format": FORMAT, "version": VERSION, "experiment": stated, "entropy": entropy}
        text = self._text()
        lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        opening = json.dumps(header)[: len(FORMAT) + 12]
        last = lines[-1][1] if lines and not text.endswith("\n") else None
        # A torn last line is dropped. If it is the only line, it must be the start of a header to count as ours.
        if last and _parsed(last) is None and (len(lines) > 1 or last[: len(opening)] == opening[: len(last)]):
            lines.pop()
        if lines:
            self._check(_parsed(lines[0][1]), header, is_seeded)
            for number, line in lines[1:]:
                self._load(number, _parsed(line))
        if not (lines and text.endswith("\n")):
            with whole_file(path) as draft:
                draft.write_text("".join(f"{line}\n" for _, line in lines or [(1, json.dumps(header))]), "utf-8")

    def _text(self) -> str:
        if self._path.exists() and not self._path.is_file():
            raise InputError(f"Cannot use {self._path} as a checkpoint: it is not a regular file.")
        try:
            return self._path.read_text("utf-8-sig")
        except FileNotFoundError:
            return ""
        except UnicodeDecodeError:
            raise self._refusal("is not a symlr checkpoint") from None
        except OSError as error:
            raise InputError(f"Cannot read {self._path}: {error.strerror or error}.") from error

    def _refusal(self, fault: str) -> InputError:
        return InputError(f"{self._path} {fault}. It was left as it is: name another file, or delete it.")

    def _check(self, found: Any, wanted: dict[str, Any], is_seeded: bool) -> None:
        if not isinstance(found, dict) or found.get("format") != FORMAT:
            raise self._refusal("is not a symlr checkpoint")
        if found.get("version") != VERSION:
            raise self._refusal(f"has format version {found.get('version')!r}, and this symlr reads version {VERSION}")
        theirs, ours, entropy = found.get("experiment"), wanted["experiment"], found.get("entropy")
        is_seed = isinstance(entropy, list) and all(isinstance(part, int) and part >= 0 for part in entropy)
        if not (isinstance(theirs, dict) and is_seed):
            raise self._refusal("has a damaged first line")
        for name in ours | theirs:
            if theirs.get(name) != ours.get(name):
                was, now = (str(side.get(name))[:80] for side in (theirs, ours))
                raise self._refusal(f"is from another experiment: its {name} is {was}, not {now}")
        if is_seeded and entropy != self.entropy:
            raise self._refusal("is from another experiment: it has another seed")
        self.entropy = found["entropy"]

    def _load(self, number: int, record: Any) -> None:
        try:
            values = {name: float(value) for name, value in record["values"].items()}
            if any(values.keys() != known.keys() for known in islice(self.finished.values(), 1)):
                raise KeyError(values)
            self.finished[int(record["point"]), int(record["sample"])] = values
        except (KeyError, TypeError, ValueError, AttributeError):
            raise self._refusal(f"is damaged at line {number}") from None

    def record(self, key: Key, values: Mapping[str, float]) -> None:
        """Append one instance, and wait until it is on the disk."""
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"point": key[0], "sample": key[1], "values": values}) + "\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(f"Cannot write {self._path}: {error.strerror or error}.") from error


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
