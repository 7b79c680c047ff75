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
    row_is_named, column_is_named = (bool(names and _TOTAL.fullmatch(names[-1])) for names in table[1:])
    has_margins = row_is_named and column_is_named and rows[-1] and columns[-1] and abs(table.values[-1, -1]) > 0
    if is_stored and choice is None and not has_margins:
        rows[:], columns[:] = False, False
    else:
        # A last row of that name may hold means or rounded sums. But a column is often a measurement of its own.
        rows[-1] |= row_is_named and len(rows) >= _TELLING
        columns[-1] |= column_is_named and len(columns) >= _TELLING and (rows[-1] or choice == "drop")
    sides = ("row", rows, table.rows, row_is_named), ("column", columns, table.columns, column_is_named)
    for side, found, names, is_named in sides if choice is None else ():
        at = int(np.argmax(found)) if found.any() else -1
        place = f"{path}: {side} {shown(names[at]) if names else at + 1}"
        advice = "Pass --totals drop to leave out such rows and columns, or --totals keep if they are data."
        if found.any():
            raise InputError(f"{place} looks like a total. {advice}")
        if is_named and len(found) >= _TELLING:
            warn(f"{place} is read as data. {advice}")
    return table.part(~rows, ~columns) if rows.any() or columns.any() else table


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
