"""Which empty rows and columns of a table are part of its matrix.

A spreadsheet pads a table with empty cells, but a wholly missing row, and one row and column of a triangle without its
diagonal, look just the same. Squareness is the evidence that tells them apart. NaN or NA is never padding.
"""

import numpy as np

from symlr.errors import InputError, warn
from symlr.files.labelled import Labelled
from symlr.files.text import Sheet
from symlr.protocols import Array


def without_padding(sheet: Sheet, table: Labelled, rows: Array, chosen: list[int]) -> Labelled:
    """Return the matrix, given the `table` that was read from these rows and columns."""
    values, names, headings = table
    bare, missing = [] if names else _bare_rows(sheet, rows[0], headings is not None), np.isnan(values)
    if not bare and not missing.any():
        return table
    kept_rows, kept_columns = ~missing.all(axis=1), ~missing.all(axis=0)
    for at in np.flatnonzero(~kept_rows):
        cells = sheet.cells(rows[at])
        kept_rows[at] = sheet.width == 1 or any(cells[column] for column in chosen)
    kept_columns |= [any(cells[column] for cells in sheet.sample) for column in chosen]
    if not (kept_rows.any() and kept_columns.any()):
        raise InputError(f"{sheet.path} holds names but no numbers.")
    places = np.searchsorted(rows, bare)
    values, rows = np.insert(values, places, np.nan, axis=0), np.insert(rows, places, bare)
    table, kept_rows = table._replace(values=values), np.insert(kept_rows, places, False)
    if len(values) == values.shape[1] and (_is_triangle(values) or np.array_equal(kept_rows, kept_columns)):
        return table

    if headings:
        kept_columns |= np.array(headings) != ""
    kept_columns = _span(kept_columns)
    if not names:
        _require_spacing(sheet, table.part(kept_rows, kept_columns), rows, kept_rows, kept_columns[0])
        return table.part(kept_rows, kept_columns)
    # A named row without values is kept, unless it is a title or a footnote on a square matrix.
    kept_columns[: np.argmax(kept_columns)] = True
    inner = table.part(_span(kept_rows), kept_columns)
    if len(inner.values) == inner.values.shape[1] and inner.columns in (None, inner.rows):
        return inner
    if not (headings or kept_rows[0]):
        advice = f"Pass --skip {rows[0] + 1}, or write NaN in it."
        raise sheet.refusal(rows[0], None, f"this could be a title or a row of missing values. {advice}")
    return table.part(np.ones_like(kept_rows), kept_columns)


def _bare_rows(sheet: Sheet, first: int, has_header: bool) -> list[int]:
    """Return the lines of bare separators that could be rows of a table whose first values are in row `first`."""
    above = sheet.rows[sheet.rows < first].max(initial=-1)
    # The gap under a title is no row, except at the tip of a triangle.
    if above >= 0 and not has_header and sum(map(bool, sheet.cells(first))) > 1:
        above = first
    return [row for row in sheet.bare if row > above]


def _require_spacing(sheet: Sheet, core: Labelled, rows: Array, kept_rows: Array, keeps_first_column: bool) -> None:
    """Refuse to drop an unnamed empty line that moves entries, unless it is plainly no part of the `core`."""
    if len(core.values) == core.values.shape[1] and not _is_triangle(core.values):
        return
    advice = "Delete it, or write NaN in it."
    if not (keeps_first_column or core.columns):
        raise sheet.refusal(rows[0], 0, f"this empty column could be padding or a column of missing values. {advice}")
    gaps = rows[np.flatnonzero(~kept_rows[: np.flatnonzero(kept_rows)[-1]])]
    if gaps.size and (not core.columns or np.isnan(core.values).any()):
        raise sheet.refusal(gaps[0], None, f"this empty row could be padding or a row of missing values. {advice}")
    if gaps.size:
        warn(f"{sheet.path}, line {gaps[0] + 1}: empty rows are not counted. To keep one, write NaN in it.")


def _span(kept: Array) -> Array:
    """Return which places lie from the first that is kept to the last."""
    return np.maximum.accumulate(kept) & np.maximum.accumulate(kept[::-1])[::-1]


def _is_triangle(values: Array) -> bool:
    return len(values) > 1 and not (np.triu(~np.isnan(values), 1).any() and np.tril(~np.isnan(values), -1).any())
