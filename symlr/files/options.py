"""How a file is to be read, and which of its columns."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches

from symlr.errors import InputError
from symlr.files.cells import plain, shown
from symlr.files.text import split_cells
from symlr.files.whole import PathLike

ColumnNames = str | Sequence[str | int]  # as text, separated by commas as in a CSV line
_CHOICES = {"names": ("none", "rows", "columns", "both"), "totals": ("drop", "keep"), "repeats": ("sum", "once")}
_MOST_SHOWN = 8  # names that a message lists


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """The keywords of `read_matrix`, which docs/files.md describes."""

    edges: bool = False
    directed: bool = False
    triples: bool = False
    unlisted: float | None = None
    repeats: str | None = None
    variable: str | None = None
    names: str | None = None
    totals: str | None = None
    skip: int | None = None
    columns: ColumnNames | None = None
    drop: ColumnNames | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for option, choices in _CHOICES.items():
            if getattr(self, option) not in (None, *choices):
                raise InputError(f"--{option} must be one of {', '.join(choices)}, not {getattr(self, option)!r}.")
        if self.edges and self.triples:
            raise InputError("Pass --edges for a graph, or --triples for two kinds of nodes, but not both.")
        if self.directed and not self.edges:
            raise InputError("--directed keeps the direction of links, so it needs --edges.")
        if self.repeats and not self.is_list:
            raise InputError("--repeats is for the lines of a list, so it needs --edges or --triples.")
        if self.totals and self.is_list:
            raise InputError("--totals is for the margins of a table, and a list has none.")
        if self.unlisted is not None and not self.triples:
            raise InputError("--unlisted gives the cells that --triples leaves out, so it needs --triples.")
        if self.unlisted not in (None, 0) and not (isinstance(self.unlisted, float) and math.isnan(self.unlisted)):
            raise InputError(f"--unlisted must be 0, or nan for missing, not {self.unlisted!r}.")
        if self.skip is not None and not (isinstance(self.skip, int) and self.skip >= 0):
            raise InputError(f"--skip must be a whole number from 0 up, not {self.skip!r}.")
        if self.columns is not None and not column_labels(self.columns):
            raise InputError("--columns names no column.")

    @property
    def is_list(self) -> bool:
        """Whether the file lists edges or triples."""
        return self.edges or self.triples

    def are_named_in(self, cells: Sequence[str]) -> bool:
        """Tell whether a line holds every chosen name, and so is the header. Small numbers may count columns."""
        labels = {*column_labels(self.columns), *column_labels(self.drop)}
        return not all(_place(label, len(cells)) for label in labels) and labels <= set(map(plain, cells))

    def pick(self, path: PathLike, headings: Sequence[str] | None, width: int) -> list[int]:
        """Return the positions of the chosen columns. A number that names no column counts them from 1."""
        known = [plain(heading) for heading in headings or ()]
        dropped = {at for label in column_labels(self.drop) for at in find_columns(path, label, known, width, "--drop")}
        kept = [
            at for label in column_labels(self.columns) for at in find_columns(path, label, known, width, "--columns")
        ]
        chosen = [at for at in dict.fromkeys(kept or range(width)) if at not in dropped]
        if not chosen:
            raise InputError(f"--drop leaves no column of {path}.")
        return chosen


def column_labels(names: ColumnNames | None) -> tuple[str, ...]:
    """Return the names or the numbers in a list of columns."""
    if names is None:
        return ()
    cells = split_cells(names, ",") if isinstance(names, str) else names
    return tuple(label for cell in cells if (label := plain(str(cell))))


def _place(label: str, width: int) -> int | None:
    return int(label) if label.isdecimal() and len(label) < 10 and 1 <= int(label) <= width else None


def find_columns(path: PathLike, label: str, known: Sequence[str], width: int, flag: str) -> list[int]:
    """Return the positions that a label names among the `known` headings, or else counts from 1."""
    if label in known:
        return [at for at, heading in enumerate(known) if heading == label]
    if place := _place(label, width):
        return [place - 1]
    named = [heading for heading in known if heading]
    if not named:
        advice = f"Its columns have no names: give their numbers, from 1 to {width}."
    elif near := get_close_matches(label, named, 1):
        advice = f"Did you mean {shown(near[0])}?"
    else:
        advice = f"It has {', '.join(map(shown, named[:_MOST_SHOWN]))}{' and more' if named[_MOST_SHOWN:] else ''}."
    raise InputError(f"{flag}: {path} has no column {shown(label)}. {advice}")


def require_known(keywords: Iterable[str]) -> None:
    """Refuse, as Python would, a keyword that a function passes on as a file's option, and that is none."""
    for name in keywords:
        if name not in {option.name for option in fields(FileOptions)}:
            raise TypeError(f"Unexpected keyword argument {name!r}.")
