"""Reading a table of numbers: find its header and names, parse the body, and check what came out."""

import re

import numpy as np

from symlr.errors import InputError, warn
from symlr.files.body import read_body
from symlr.files.cells import are_distinct_integers, is_text, name, shown
from symlr.files.headings import CORNER, ends_of
from symlr.files.labelled import Labelled
from symlr.files.layout import commented_header, find_start, is_comment, is_phrase, shape_of, without_footnotes
from symlr.files.names import Margins, is_axis
from symlr.files.options import FileOptions
from symlr.files.padding import without_padding
from symlr.files.text import SAMPLE, Sheet
from symlr.files.totals import without_totals
from symlr.protocols import Array

_ID_HEADING = re.compile(r"((.*[ _.])?id)?", re.IGNORECASE)  # or none, as above the index of pandas


def read_table(sheet: Sheet, options: FileOptions) -> Labelled:
    """Return the matrix in a sheet."""
    headings, rows, is_named = table_layout(sheet, options)
    chosen = [at for at in options.pick(sheet.path, headings, sheet.width) if at > 0 or not is_named]
    if not (len(rows) and chosen):
        raise InputError(f"{sheet.path} holds names but no numbers.")
    naming = [0] if is_named else _later_names(sheet, rows, chosen, headings, options)
    chosen = [at for at in chosen if at not in naming]
    values, texts = read_body(sheet, rows, chosen, naming, headings)
    names = [name(cell) for cell in texts[0]] if texts else []
    table = Labelled(values, names if any(names) else None, headings and [headings[at] for at in chosen])
    if sheet.stored and not (headings or options.names) and is_axis(list(map(str, values[0])), values[1:SAMPLE]):
        advice = f"If it names the columns, pass --names {'both' if is_named else 'columns'}."
        warn(f"The first line of {sheet.path} is unlike the others. It is read as data. {advice}")
    return without_totals(sheet.path, without_padding(sheet, table, rows, chosen), options.totals, bool(sheet.stored))


def table_layout(sheet: Sheet, options: FileOptions) -> tuple[list[str] | None, Array, bool]:
    """Return each column's heading, the rows of data, and whether the first column names them."""
    if sheet.stored and options.names is None:
        is_named, has_header = sheet.stored
        headings = list(map(name, sheet.cells(0))) if has_header else None
        return headings, sheet.rows[sheet.rows >= has_header], is_named
    top, lead, is_worded = find_start(sheet)
    comments = [row for row in sheet.marked if is_comment(sheet, row)]
    rows = without_footnotes(sheet, np.setdiff1d(sheet.rows[sheet.rows >= top], comments, assume_unique=True))
    cells, is_commented = sheet.cells(top), False
    if not is_worded and options.names not in ("none", "rows"):
        first = min([top, *lead])
        if comment := commented_header(sheet, first):
            cells, rows, is_commented = comment, np.r_[first - 1, lead, rows].astype(int), True
    if len(cells) < sheet.width - 1 or any(cells[sheet.width :]):
        raise sheet.ragged(top)

    is_stacked = is_worded and top > 0 and len(above := sheet.cells(top - 1)) == len(cells) and all(above[1:])
    if is_stacked and len(rows) > 2 and not cells[0] and not above[0] and is_phrase(sheet, rows[1]):
        rows = np.delete(rows, 1)  # under two lines of headings, pandas gives the name of the index a line of its own
    if is_worded and len(rows) > 2:
        _refuse_second_header(sheet, rows[1:], 0 in sheet.worded and options.names is None)
    if options.names is not None:
        is_named, has_header = options.names in ("rows", "both"), options.names in ("columns", "both")
    else:
        is_named, has_header = _named_sides(Margins(sheet, cells, rows), cells, is_commented, options)
    if not has_header:
        return None, np.r_[lead, rows].astype(int), is_named
    if len(cells) < sheet.width:
        # Names in the first column and an empty last one are R's lower triangle, so the count of rows decides.
        is_square = is_named and len(rows) == sheet.width
        is_trailing = all(sheet.lines[row].rstrip(" ").endswith(sheet.separator) for row in rows[1:])
        if is_trailing and cells[-1] and not is_square:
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


def _refuse_second_header(sheet: Sheet, rows: Array, needs_name: bool) -> None:
    """Refuse a line under the header that holds units, or that has no name while the rows have."""
    line = shape_of(sheet, sheet.cells(rows[0]))
    advice = f"Start it with #, or pass --skip {rows[0]} to make it the header."
    if line.texts and not line.numbers and sum(map(is_text, line.cells)) > len(sheet.worded) + 1:
        raise sheet.refusal(rows[0], None, f"this line holds words, as units or a second header do. {advice}")
    if needs_name and not line.cells[0] and sheet.first(rows[1]) and sheet.first(rows[-1]):
        cause = "this could be a second header, or a row with no name."
        raise sheet.refusal(rows[0], None, f"{cause} {advice} If it is a row, pass --names both.")


def _later_names(
    sheet: Sheet, rows: Array, chosen: list[int], headings: list[str] | None, options: FileOptions
) -> list[int]:
    """Return the column other than the first that names the rows, if just one does."""
    if options.names is not None or len(chosen) < 2:
        return []
    found = [at for at in chosen if at in sheet.worded]
    if not found and headings:
        found = [at for at in chosen[-1:] if _ID_HEADING.fullmatch(headings[at])]
    if len(found) != 1 or not sheet.sample[0][found[0]]:
        return []
    cells = [name(cell) for cell in read_body(sheet, rows, [], found)[1][0]]
    heading = headings[found[0]] if headings else ""
    if are_distinct_integers(cells):
        return found if len(cells) > 1 else []
    if len(set(cells)) == len(cells) and CORNER.fullmatch(heading) and any(map(is_text, cells)):
        return found  # under a heading such as gene, a name may start with a digit
    # Dates, and numbers with a unit such as 5%, are no names.
    if not all(cell[:1].isalpha() and is_text(cell) for cell in cells):
        return []
    if len(set(cells)) == len(cells):
        return found
    # Words that repeat are classes, which by custom stand last. Beside the two ends of a link they are its kind.
    if found != chosen[-1:] or len(set(cells)) == 1 or ends_of(headings or []):
        return []
    column = f"column {shown(heading)}" if heading else "last column"
    warn(f"The {column} of {sheet.path} holds words that repeat. They are taken as the rows' names, and not as data.")
    return found
