"""Rows and columns that are totals of the others, which a fit would take for the strongest signal."""

import re

import numpy as np

from symlr.errors import InputError, warn
from symlr.files.cells import shown
from symlr.files.labelled import Labelled
from symlr.files.whole import PathLike
from symlr.protocols import Array

_TOTAL = re.compile(r"(?i:(grand |sub-?|row |column )?totals?|sum)[:.]?|All|all")  # ALL is a disease, and a share
_MEAN = re.compile(r"mean|average", re.IGNORECASE)
_ADVICE = "Pass --totals drop to leave out such rows and columns, or --totals keep if they are data."
_COMPARED = 200  # entries of a line that are compared with the sums of the other lines
_ROUNDING = 1e-3  # the share by which a printed total may miss the sum
_TELLING = 3  # with fewer terms or fewer sums, small numbers add up by chance


def without_totals(path: PathLike, table: Labelled, choice: str | None, is_stored: bool = False) -> Labelled:
    """Refuse totals, or leave them out if the `choice` is "drop". A table with no names is not asked unless it is.

    What `write_matrix` may have stored opens whole, unless it has margins on both sides, as a cross-tabulation has.
    """
    if choice == "keep" or not (choice or table.rows or table.columns):
        return table
    with np.errstate(all="ignore"):
        rows, columns = _totals(table.values, table.rows), _totals(table.values.T, table.columns)
    last_row, last_column = _named_last(table.rows), _named_last(table.columns)
    has_margins = last_row and last_column and rows[-1] and columns[-1] and abs(table.values[-1, -1]) > 0
    if is_stored and choice is None and not has_margins:
        rows[:], columns[:] = False, False
    else:
        # A last row of that name may hold means or rounded sums. But a column is often a measurement of its own.
        rows[-1] |= bool(last_row)
        columns[-1] |= bool(last_column) and (rows[-1] or choice == "drop")
    if choice == "drop":
        return table.part(~rows, ~columns)
    for side, found, names in ("row", rows, table.rows), ("column", columns, table.columns):
        if found.any():
            at = int(np.argmax(found))
            raise InputError(f"{path}: {side} {shown(names[at]) if names else at + 1} looks like a total. {_ADVICE}")
    for side, name in ("row", last_row), ("column", last_column):
        if name:
            warn(f"{path}: {side} {shown(name)} is read as data. {_ADVICE}")
    return table


def _named_last(names: list[str] | None) -> str | None:
    """Return the last name if it is one such as Total."""
    return names[-1] if names and len(names) >= _TELLING and _TOTAL.fullmatch(names[-1]) else None


def _totals(values: Array, names: list[str] | None) -> Array:
    """Return which rows are totals: those that are named so and add up. The last needs no such name."""
    found, part = np.zeros(len(values), bool), np.nan_to_num(values[:, :_COMPARED])
    if len(values) < _TELLING:
        return found

    def agrees(at: int, sums: Array) -> bool:
        return np.allclose(sums, part[at], rtol=_ROUNDING, atol=0)

    start = 0  # of the rows below the last subtotal
    for at, name in enumerate(names or ()):
        if _TOTAL.fullmatch(name):
            sums = part[start:at].sum(axis=0), part[~found].sum(axis=0) - part[at]
            found[at], start = any(agrees(at, each) for each in sums), at + 1
        elif _MEAN.fullmatch(name) and at:
            found[at] = agrees(at, part[:at][~found[:at]].mean(axis=0))
    others = part[:-1][~found[:-1]]
    is_telling = np.sum((np.count_nonzero(others, axis=0) >= _TELLING) & (part[-1] != 0)) >= _TELLING
    found[-1] |= is_telling and agrees(-1, others.sum(axis=0))
    return found
