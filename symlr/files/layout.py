"""Where a table or a list lies among its titles, comments and footnotes.

Each line is compared with the sample, which comes from the end of the file. A line that has its shape is data.
"""

from itertools import takewhile
from typing import NamedTuple

from symlr.files.cells import filled_width, is_text
from symlr.files.headings import paired
from symlr.files.text import SAMPLE, SPACES, Sheet, split_cells
from symlr.protocols import Array


class Beginning(NamedTuple):
    """The first lines that matter."""

    top: int  # the header, or else the first line that is plainly data
    lead: list[int]  # lines above `top` that are data if it is, such as the tip of a triangle
    is_worded: bool  # whether `top` is a line of words above the data


class LineShape(NamedTuple):
    """What a line holds, as far as the layout goes."""

    cells: list[str]
    filled: int  # cells that are not empty
    numbers: int  # of those below which the sample has numbers, the ones that are numbers or missing
    texts: int  # and the others
    fits: bool  # whether it has the sheet's width, or one cell less as R's headers have


def shape_of(sheet: Sheet, cells: list[str]) -> LineShape:
    """Compare a line with the sample. Its first cell may be a name, and so counts only if it is the only one."""
    columns = [at for at in sheet.probed[sheet.used > 1 :] if at not in sheet.worded]
    values = [cells[at] for at in columns if at < len(cells) and cells[at]]
    texts = sum(map(is_text, values))
    fits = len(cells) >= sheet.width - 1 and not any(cells[sheet.width :])
    return LineShape(cells, sum(map(bool, cells)), len(values) - texts, texts, fits)


def find_start(sheet: Sheet) -> Beginning:
    """Go down to the first line of data. The header is the fullest line of words above it, and the rest are titles."""
    enough = min(2, max(shape_of(sheet, cells).numbers for cells in sheet.sample))

    def is_data(row: int) -> bool:
        line = shape_of(sheet, sheet.cells(row))
        if not enough:  # a list of names
            return len(line.cells) == sheet.width and line.filled >= min(2, sheet.used)
        return line.fits and line.numbers >= enough and line.numbers > line.texts

    rows = sheet.rows[_count_details(sheet) :]
    above = list(takewhile(lambda row: row in sheet.marked or not is_data(row), map(int, rows)))
    if headers := [row for row in above if row not in sheet.marked and _may_be_header(sheet, row)]:
        # A gap ends the titles. Between spaces, any title of the right length looks like a header.
        gaps = [row for row in range(headers[-1]) if row not in above]
        block = headers[-1:] if sheet.separator == SPACES else [row for row in headers if row > max(gaps, default=-1)]
        return Beginning(max(block, key=lambda row: len(set(sheet.cells(row)[1:]) - {""})), [], True)

    lead = [row for row in above if _may_be_row(sheet, row)]
    rest = lead[-1:] if len(above) == len(rows) else [int(rows[len(above)])]
    if not rest:
        raise sheet.refusal(above[-1], None, "the file is empty but for titles and comments: it holds no numbers.")
    top = next((row for row in lead if is_data(row) and sheet.first(rest[0])), rest[0])
    lead = [row for row in lead if row < top]
    while 0 in sheet.worded and len(lead) > 1 and all(is_phrase(sheet, row) for row in lead[:2]):
        del lead[0]  # a title above the tip of a triangle
    return Beginning(top, lead, False)


def _count_details(sheet: Sheet) -> int:
    """Return how many rows at the top are details of an export, such as ``Date,2024-05-01``, with a gap below them."""
    rows = sheet.rows[:SAMPLE].tolist()
    count = next((at + 1 for at, row in enumerate(rows) if sheet.is_above_gap(row)), 0)
    lines = [sheet.cells(row) for row in rows[:count]]
    if not count or not all(is_text(cells[0]) for cells in lines):
        return 0
    below = shape_of(sheet, sheet.cells(sheet.rows[count]))
    if paired(below.cells) and not any(map(paired, lines)):
        return count
    # In a narrow file such lines could be the header and some data, unless another header follows.
    is_narrow = sheet.used < 3 or (sheet.used == 3 and len(sheet.worded) > 1)
    are_details = count > 1 and max(map(filled_width, lines)) == 2 and any(is_text(c) for x in lines for c in x[1:])
    return count if are_details and (not is_narrow or below.texts or not below.cells[0]) else 0


def _may_be_row(sheet: Sheet, row: int) -> bool:
    line = shape_of(sheet, sheet.cells(row))
    if row in sheet.marked:
        return not is_comment(sheet, row)
    if is_text(line.cells[0]) and 0 not in sheet.worded:
        return False
    return not line.texts and (line.numbers > 0 or len(line.cells) == sheet.width)


def _may_be_header(sheet: Sheet, row: int) -> bool:
    line = shape_of(sheet, sheet.cells(row))
    corner, is_short = line.cells[0], len(line.cells) < sheet.width
    if not line.fits:
        return False
    if line.filled == sheet.width - 1 and (not corner or (is_short and not is_text(corner))):
        return True  # the corner is empty or left out, and the names may be numbers
    is_quoted = '"' in sheet.lines[row]
    if is_short and not is_quoted and sheet.is_above_gap(row) and (sheet.separator == SPACES or line.filled == 1):
        return False
    # Above two columns, one word is a title unless the first column could hold names.
    has_names = 0 in sheet.worded or is_quoted or (is_short and sheet.sample[0][0].isdecimal())
    is_full = 2 * line.filled > sheet.used or (line.filled == sheet.used - 1 and has_names)
    return is_full and not _may_be_row(sheet, row)


def is_phrase(sheet: Sheet, row: int) -> bool:
    """Tell whether a line of a wider table holds text in its first cell, and nothing else."""
    cells = sheet.cells(row)
    return filled_width(cells) == 1 < sheet.width and is_text(cells[0])


def is_comment(sheet: Sheet, row: int) -> bool:
    """Tell a comment from a row of data whose name starts like one, as #1 and % urban do."""
    line = shape_of(sheet, sheet.cells(row))
    is_name = len(line.cells[0]) > 1 and (0 in sheet.worded or line.cells[0][1] != " ")
    return not (is_name and len(line.cells) == sheet.width and line.numbers > 0 and not line.texts)


def without_footnotes(sheet: Sheet, rows: Array) -> Array:
    """Leave out the lone phrases that a gap parts from the last row, if one of them has several words."""
    end = len(rows)
    while end > 2 and is_phrase(sheet, rows[end - 1]):
        end -= 1
    end = next((at for at in range(end, len(rows)) if rows[at] > rows[at - 1] + 1), len(rows))
    return rows[:end] if any(" " in sheet.first(row) for row in rows[end:]) else rows


def commented_header(sheet: Sheet, first: int) -> list[str] | None:
    """Return the names on a line such as ``#OTU ID,a,b``, or numpy's ``# x y``, if it is the last above row `first`."""
    row = next((row for row in reversed(range(first)) if sheet.lines[row].strip()), first)
    if row == first or not (line := sheet.lines[row].lstrip()).startswith("#"):
        return None
    cells = split_cells(line.lstrip("# "), sheet.separator)
    is_prose = sheet.separator in (",", SPACES) and '"' not in line and ", " in line
    is_prose = is_prose and ", " not in sheet.lines[first]
    names = cells[1 : sheet.used] or cells[:1]
    return cells if len(cells) == sheet.width and all(map(is_text, names)) and not is_prose else None
