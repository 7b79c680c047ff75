"""Reading a table of numbers: find its header and names, parse the body, and check what came out."""

import numpy as np

from symlr.errors import InputError, warn
from symlr.files.body import read_body
from symlr.files.cells import filled_width, is_text, name
from symlr.files.labelled import Labelled
from symlr.files.layout import commented_header, find_start, is_comment, shape_of
from symlr.files.names import INDEX_HEADING, Margins, are_distinct_integers
from symlr.files.options import FileOptions
from symlr.files.text import SPACES, Sheet
from symlr.files.totals import without_totals
from symlr.protocols import Array


def read_table(sheet: Sheet, options: FileOptions) -> Labelled:
    """Return the matrix in a sheet."""
    headings, rows, is_named = _layout(sheet, options)
    if not len(rows):
        raise InputError(f"{sheet.path} holds names but no numbers. If it is a list of edges, pass --edges.")
    chosen = [at for at in options.pick(sheet.path, headings, sheet.width) if at > 0 or not is_named]
    naming = [0] if is_named else _later_names(sheet, rows, chosen, headings, options)
    chosen = [at for at in chosen if at not in naming]
    values, texts = read_body(sheet, rows, chosen, naming, headings)
    names = [name(cell) for cell in texts[0]] if texts else []
    table = Labelled(values, names if any(names) else None, headings and [headings[at] for at in chosen])
    return without_totals(sheet.path, _without_padding(sheet, table, rows, chosen), options.totals)


def _layout(sheet: Sheet, options: FileOptions) -> tuple[list[str] | None, Array, bool]:
    """Return each column's heading, the rows of data, and whether the first column names them."""
    top, lead, is_worded = find_start(sheet)
    comment = None if is_worded else commented_header(sheet, min([top, *lead]))
    rows = _without_notes(sheet, sheet.rows[sheet.rows >= top])
    is_commented = comment is not None and options.names not in ("none", "rows")
    if comment is not None and is_commented:
        cells, rows = comment, np.r_[top - 1, lead, rows].astype(int)
    else:
        cells = sheet.cells(top)
    if len(cells) < sheet.width - 1 or any(cells[sheet.width :]):
        raise sheet.ragged(top)

    if is_worded and len(rows) > 2:
        _refuse_second_header(sheet, rows[1:], 0 in sheet.worded and options.names is None)
    if options.names is not None:
        is_named, has_header = options.names in ("rows", "both"), options.names in ("columns", "both")
    else:
        is_named, has_header = _named_sides(Margins(sheet, cells, rows), cells, is_commented, options)
        _refuse_title_as_header(sheet, rows, has_header and not is_commented)
    if not has_header:
        return None, np.r_[lead, rows].astype(int), is_named
    if len(cells) < sheet.width:
        # Names in the first column and an empty last one are R's lower triangle, so the count of rows decides.
        is_square = is_named and len(rows) == sheet.width
        if all(not line[-1] for line in sheet.sample) and cells[-1] and not is_square:
            cells.append("")  # the rows end in a separator and the header does not
        elif is_named:
            cells.insert(0, "")  # R leaves out the corner
        else:
            raise sheet.ragged(top)
    return [name(cell) for cell in cells[: sheet.width]], rows[1:], is_named


def _named_sides(margins: Margins, top: list[str], is_commented: bool, options: FileOptions) -> tuple[bool, bool]:
    # Columns chosen by name show that there is a header, and a first column that is left out raises no doubt.
    is_chosen = options.are_named_in(top)
    try:
        return (margins.has_row_names(header=True), True) if is_commented else margins.find()
    except InputError:
        if is_chosen and 0 not in options.pick(margins.sheet.path, top, len(top)):
            return False, True
        raise


def _refuse_title_as_header(sheet: Sheet, rows: Array, has_header: bool) -> None:
    """Between spaces, a title may have a word for each column. A gap under it alone raises that doubt."""
    is_spaced = sheet.separator == SPACES and sheet.width > 1 and '"' not in sheet.lines[rows[0]]
    if has_header and is_spaced and rows[0] == sheet.rows[0] and sheet.is_above_gap(rows[0]):
        advice = f"Pass --skip {rows[0] + 1} for a title, or --names columns or both for a header."
        raise sheet.refusal(rows[0], None, f"this could be a title or a header. {advice}")


def _refuse_second_header(sheet: Sheet, rows: Array, needs_name: bool) -> None:
    """Refuse a line under the header that holds units, or that has no name while the rows have."""
    line = shape_of(sheet, sheet.cells(rows[0]))
    advice = f"Start it with #, or pass --skip {rows[0]} to make it the header."
    if line.texts and not line.numbers and sum(map(is_text, line.cells)) > len(sheet.worded) + 1:
        raise sheet.refusal(rows[0], None, f"this line holds words, as units or a second header do. {advice}")
    if needs_name and not line.cells[0] and sheet.first(rows[1]) and sheet.first(rows[-1]):
        cause = "this could be a second header, or a row with no name."
        raise sheet.refusal(rows[0], None, f"{cause} {advice} If it is a row, pass --names both.")


def _without_notes(sheet: Sheet, rows: Array) -> Array:
    """Leave out comments, and footnotes: lone phrases that a gap parts from the last row."""
    rows = np.setdiff1d(rows, [row for row in sheet.marked if is_comment(sheet, row)], assume_unique=True)
    end = len(rows)
    while end > 2 and filled_width(cells := sheet.cells(rows[end - 1])) == 1 < sheet.width and " " in cells[0]:
        end -= 1
    is_set_apart = end < len(rows) and rows[end] > rows[end - 1] + 1
    return rows[:end] if is_set_apart and is_text(sheet.first(rows[end])) else rows


def _later_names(
    sheet: Sheet, rows: Array, chosen: list[int], headings: list[str] | None, options: FileOptions
) -> list[int]:
    """Return the column other than the first that names the rows, if just one does."""
    if options.names is not None or len(chosen) < 2:
        return []
    found = [at for at in chosen if at in sheet.worded]
    if not found and headings:
        found = [at for at in chosen[-1:] if not headings[at] or INDEX_HEADING.fullmatch(headings[at])]
    if len(found) != 1 or not sheet.sample[0][found[0]]:
        return []
    cells = [name(cell) for cell in read_body(sheet, rows, [], found)[1][0]]
    # Dates, and numbers with a unit such as 5%, are no names.
    are_words = all(cell[:1].isalpha() and is_text(cell) for cell in cells) and len(set(cells)) == len(cells)
    return found if are_words or (are_distinct_integers(cells) and len(cells) > 1) else []


def _without_padding(sheet: Sheet, table: Labelled, rows: Array, chosen: list[int]) -> Labelled:
    """Settle which empty rows and columns are part of the matrix.

    A spreadsheet pads a table with empty cells, but a wholly missing row, and one row and column of a triangle without
    its diagonal, look just the same. Squareness is the evidence that tells them apart.
    """
    values, names, headings = table
    after = max((row for row in sheet.rows[: np.searchsorted(sheet.rows, rows[0])][-1:]), default=-1)
    bare = [] if names else [row for row in sheet.bare if row > after]
    if after >= 0 and not headings and shape_of(sheet, sheet.cells(rows[0])).filled > 1:
        bare = [row for row in bare if row > rows[0]]  # the gap under a title
    empty = np.isnan(values)
    if not bare and not empty.any() and values.size:
        return table
    # NaN or NA is written on purpose, and is no padding.
    kept_rows, kept_columns = ~empty.all(axis=1), ~empty.all(axis=0)
    for at in np.flatnonzero(~kept_rows):
        cells = sheet.cells(rows[at])
        kept_rows[at] = sheet.width == 1 or any(cells[column] for column in chosen)
    kept_columns |= [any(cells[column] for cells in sheet.sample) for column in chosen]
    if not kept_rows.any():
        raise InputError(f"{sheet.path} holds names but no numbers. If it is a list of edges, pass --edges.")
    places = np.searchsorted(rows, bare)
    values, rows = np.insert(values, places, np.nan, axis=0), np.insert(rows, places, bare)
    kept_rows = np.insert(kept_rows, places, False)
    if len(values) == values.shape[1] and (_is_triangle(values) or np.array_equal(kept_rows, kept_columns)):
        return Labelled(values, names, headings)

    if headings:
        kept_columns |= np.array(headings) != ""
    kept_columns = _span(kept_columns)
    if names:
        kept_columns[: np.argmax(kept_columns)] = True
        # A named row without values is kept, unless it is a title or a footnote on a square matrix.
        is_square = _span(kept_rows).sum() == kept_columns.sum()
        if not (headings or is_square or kept_rows[0]):
            advice = f"Pass --skip {rows[0] + 1}, or write NaN in it."
            raise sheet.refusal(rows[0], None, f"this could be a title or a row of missing values. {advice}")
        kept_rows = _span(kept_rows) if is_square else np.ones_like(kept_rows)
    else:
        _require_spacing(sheet, values[np.ix_(kept_rows, kept_columns)], rows, kept_rows, kept_columns, bool(headings))
    return table._replace(values=values).part(kept_rows, kept_columns)


def _require_spacing(
    sheet: Sheet, core: Array, rows: Array, kept_rows: Array, kept_columns: Array, has_header: bool
) -> None:
    """Refuse to drop an unnamed empty line that moves entries, unless it is plainly no part of the `core`."""
    gaps = rows[np.flatnonzero(~kept_rows[: np.flatnonzero(kept_rows)[-1]])]
    if len(core) == core.shape[1] and not _is_triangle(core):
        return
    advice = "Delete it, or write NaN in it."
    if not (kept_columns[0] or has_header):
        raise sheet.refusal(rows[0], 0, f"this empty column could be padding or a column of missing values. {advice}")
    if gaps.size and (not has_header or np.isnan(core).any()):
        raise sheet.refusal(gaps[0], None, f"this empty row could be padding or a row of missing values. {advice}")
    if gaps.size:
        warn(f"{sheet.path}, line {gaps[0] + 1}: empty rows are not counted. To keep one, write NaN in it.")


def _span(kept: Array) -> Array:
    """Return which places lie from the first that is kept to the last."""
    return np.maximum.accumulate(kept) & np.maximum.accumulate(kept[::-1])[::-1]


def _is_triangle(values: Array) -> bool:
    return len(values) > 1 and not (np.triu(~np.isnan(values), 1).any() and np.tril(~np.isnan(values), -1).any())
