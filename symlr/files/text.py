"""A text file as lines, with the separator and the width that its last lines show."""

import csv
import gzip
import re
import zlib
from collections import Counter
from itertools import islice, repeat
from pathlib import Path

import numpy as np

from symlr.errors import InputError
from symlr.files.cells import filled_width, is_number, is_text, number
from symlr.files.whole import PathLike
from symlr.protocols import Array

SAMPLE = 25  # lines that show the layout; taken from the end, away from any title
SPACES = " "  # as a separator, any run of white space
WRITTEN_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_QUOTED = '"(?:[^"]|"")*"'
_PROBED = 50  # columns at either end of a line that show its layout
_BLOCK, _SHORT = 4096, 80  # lines that are searched at once, if the first has fewer characters than this
_SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may be a decimal mark
_OPEN_QUOTE = re.compile(r'(?:^|[\t;|, ])"(?:[^"]|"")*$')
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_MARKED = re.compile(r"\s*([%!]|```|#(?!N/A|DIV/0!|VALUE!|NUM!|REF!|NAME\?|NULL!))")  # not a spreadsheet's errors


def read_lines(path: PathLike, encoding: str | None) -> list[str]:
    """Return the lines of a file, which may be gzipped."""
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    kind = encoding or "UTF-8"
    advice = "Pass --encoding, such as cp1252 or utf-16 from Windows, or save it as UTF-8 ('CSV UTF-8')."
    lines: list[str] = []
    try:
        with opener(path, "rt", encoding=kind) as file:
            lines.extend(map(str.removesuffix, file, repeat("\n")))
    except LookupError as error:
        raise InputError(f"--encoding {kind!r} is not known. Try utf-8, cp1252, latin-1 or utf-16.") from error
    except UnicodeError as error:
        unread = error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
        raise InputError(f"{path}, line {len(lines) + unread + 1}: the file is not {kind} text. {advice}") from error
    except (EOFError, zlib.error) as error:
        raise InputError(f"{path} is truncated or damaged: {error}.") from error
    if any("\0" in line for line in lines[:SAMPLE]):
        raise InputError(f"{path} holds zero bytes: it is damaged or not {kind} text. {advice}")
    lines[:1] = ["".join(lines[:1]).removeprefix("\ufeff")]
    return lines


class Sheet:
    """The lines of a delimited file. A row is the index of a line, and is split into cells only on demand.

    Attributes
    ----------
    rows : ndarray
        The lines that hold something. Those in the set `marked` start as a comment does.
    bare : list of int
        The lines that hold separators alone.
    width, used : int
        The usual number of cells in a line, and how many are left without the empty ones at its end.
    margin : int
        How many empty columns were cut from the left of the lines; messages count them.
    sample : list of list of str
        The cells of some last lines of that width.
    probed : list of int
        The columns that show the layout. Those in the set `worded` hold mostly text in the sample.
    stored : tuple of bool, or None
        If the file has exactly the form that `write_matrix` gives, whether its rows have names, and its columns.
    """

    def __init__(self, path: PathLike, lines: list[str], separator: str | None = None) -> None:
        self.path, self.lines, self.margin = path, lines, 0
        if declared := re.fullmatch(r"sep=(.)\s*", lines[0]):  # Excel's hint
            separator, lines[0] = declared[1], ""
        unusual = _unusual_rows(lines)
        unusual += [emptied for row in unusual if '"' in lines[row] for emptied in self._join_quoted(row)]
        self.marked = {row for row in unusual if _MARKED.match(lines[row])}
        hollow = {row for row in unusual if not lines[row].strip(_SEPARATORS + ' "\xa0')}
        filled = (row for row in reversed(range(len(lines))) if row not in hollow)
        last = list(islice((row for row in filled if row not in self.marked), SAMPLE))
        last = last or sorted(self.marked, reverse=True)[:SAMPLE]
        if not last:
            raise InputError(f"{path} is empty: it holds no numbers.")
        written = None if self.marked else WRITTEN_SEPARATORS.get(Path(path).suffix.lower())
        ends = [lines[row] for row in {*range(min(SAMPLE, len(lines))), *last} - hollow - {0}]
        self.stored = _stored_sides(lines[0], ends, written) if written else None
        self.separator = (self.stored and written) or separator or _separator([lines[row] for row in last])
        if not any(map(is_number, self.cells(last[0]))):  # a header, perhaps of rows that are all named like #1
            below = [row for row in sorted(self.marked, reverse=True)[:SAMPLE] if row > last[0]]
            last = [row for row in below if len(self.first(row)) > 1 and is_number(self.cells(row)[-1])] + last
        self.margin = self._cut_margin(last, hollow)
        split = [self.cells(row) for row in last]
        self.width = Counter(map(len, split)).most_common(1)[0][0]
        split = [cells for cells in split if len(cells) == self.width]
        self.sample = split[: (len(split) + 1) // 2]  # in a short file, the upper half may be titles
        self.used = max(map(filled_width, self.sample))
        self.probed = [at for at in range(self.width) if min(at, self.width - 1 - at) < _PROBED]
        self.worded = {at for at in self.probed if _is_worded([cells[at] for cells in self.sample])}
        # pandas writes "" for the missing entry of a single column.
        blank = [row for row in sorted(hollow) if not any(self.cells(row)) and (lines[row], self.width) != ('""', 1)]
        self.bare = [row for row in blank if self.separator != SPACES and len(self.cells(row)) == self.width > 1]
        self.rows = np.delete(np.arange(len(lines)), blank) if blank else np.arange(len(lines))

    def unmarked(self) -> Array:
        """Return the rows that do not start as a comment does."""
        return self.rows[~np.isin(self.rows, list(self.marked))] if self.marked else self.rows

    def cells(self, row: int) -> list[str]:
        """Return the cells of a line."""
        return split_cells(self.lines[row], self.separator)

    def is_above_gap(self, row: int) -> bool:
        """Tell whether an empty line follows this one, in a file that is not double-spaced."""
        at = np.searchsorted(self.rows, row)
        steps = np.diff(self.rows[at : at + 3])
        return len(steps) == 2 and steps[0] > 1 and steps[1] == 1

    def first(self, row: int) -> str:
        """Return the first cell of a line, without splitting the rest where that can be avoided."""
        line = self.lines[row]
        if '"' in line:
            return self.cells(row)[0]
        return line.split(None if self.separator == SPACES else self.separator, 1)[0].strip()

    def refusal(self, row: int, column: int | None, cause: str) -> InputError:
        """Return the error for a line, or for one cell. The message counts from 1, as an editor does."""
        place = "" if column is None else f", column {self.margin + column + 1}"
        return InputError(f"{self.path}, line {row + 1}{place}: {cause}")

    def ragged(self, row: int) -> InputError:
        """Return the error for a line of another width."""
        count = len(self.cells(row))
        if row == self.rows[0]:
            advice = f"If it is a title, pass --skip {row + 1}."
        elif count > self.width:
            advice = "Remove the extra ones, or quote any name or number that holds the separator."
        elif row == self.rows[-1]:
            advice = "The file may be truncated. If this is a footnote, start it with #."
        else:
            advice = "Write a missing value, or the empty half of a triangle, as NaN."
        cause = f"the rows are ragged: this one has {count} cell{'s' * (count != 1)} where {self.width} are expected."
        return self.refusal(row, min(count, self.width), f"{cause} {advice}")

    def _cut_margin(self, last: list[int], hollow: set[int]) -> int:
        """Remove the empty columns that a spreadsheet saves to the left of a table with names, and count them."""
        lines, separator = self.lines, self.separator
        margin = min(len(lines[row]) - len(lines[row].lstrip(separator)) for row in last[: (len(last) + 1) // 2])
        if not margin or separator == SPACES:
            return 0
        rows = [row for row in range(len(lines)) if row not in hollow and row not in self.marked]
        cut = [row for row in rows if lines[row].startswith(separator * margin)]
        are_titles = all(filled_width(self.cells(row)) == 1 and row < cut[0] for row in set(rows) - set(cut))
        if not (are_titles and any(is_text(cell) for row in cut[:SAMPLE] for cell in self.cells(row)[: margin + 2])):
            return 0
        for row in [*cut, *hollow]:
            lines[row] = lines[row].removeprefix(separator * margin)
        self.marked |= {row for row in cut if _MARKED.match(lines[row])}
        return margin

    def _join_quoted(self, row: int) -> range:
        """Move the lines that a quoted name runs across into the first of them, and return those left empty."""
        lines = self.lines
        if lines[row].count('"') % 2 == 0 or _MARKED.match(lines[row]) or not _OPEN_QUOTE.search(lines[row]):
            return range(0)
        end = next((at for at in range(row + 1, len(lines)) if lines[at].count('"') % 2), None)
        if end is None:
            raise self.refusal(row, None, "a quotation mark is never closed. The file may be truncated.")
        lines[row : end + 1] = ["\n".join(lines[row : end + 1])] + [""] * (end - row)
        return range(row + 1, end + 1)


def split_cells(line: str, separator: str) -> list[str]:
    """Return the cells of a line, without the spaces around them."""
    if '"' not in line:
        return line.split() if separator == SPACES else list(map(str.strip, line.split(separator)))
    if separator == SPACES:
        line = line.strip()
    try:
        return list(map(str.strip, next(csv.reader([line], delimiter=separator, skipinitialspace=True))))
    except csv.Error:  # a cell too long for csv, as a whole line is under the wrong separator
        return [line]


def _unusual_rows(lines: list[str]) -> list[int]:
    """Return the lines that hold a quote or start with no letter or digit: only they may be blank or comments."""
    found = []
    for start in range(0, len(lines), _BLOCK):
        block = lines[start : start + _BLOCK]
        if len(block[0]) < _SHORT:  # a million edges are passed over faster as text than line by line
            text = "\n".join(["", *block, ""])
            if '"' not in text and not re.search(r"\n\W", text):
                continue
        found += [row for row, line in enumerate(block, start) if not line[:1].isalnum() or '"' in line]
    return found


def _stored_sides(top: str, below: list[str], separator: str) -> tuple[bool, bool] | None:
    """Return which sides have names, if every name is quoted and every number is as Python prints a float."""
    has_header = re.fullmatch(f"{_QUOTED}({separator}{_QUOTED})*", top) is not None
    rows = below if has_header else [top, *below]
    names = [re.match(_QUOTED + separator, line) for line in rows]
    if not rows or any(names) != all(names) or (has_header and all(names) != top.startswith(f'""{separator}')):
        return None
    for line, name in zip(rows, names, strict=True):
        cells = line[name.end() if name else 0 :].split(separator, _PROBED)[:_PROBED]
        if not all(cell == "NaN" or (is_number(cell) and cell == repr(number(cell))) for cell in cells):
            return None
    return all(names), has_header


def _is_worded(cells: list[str]) -> bool:
    return 2 * sum(map(is_text, cells)) > sum(map(bool, cells))


def _separator(sample: list[str]) -> str:
    """Return, of the separators that split most lines, the one that yields the most numbers."""
    numbers = {}
    for separator in _SEPARATORS:
        rows = [row for line in sample if separator in line and len(row := split_cells(line, separator)) > 1]
        if 2 * len(rows) >= len(sample):
            numbers[separator] = sum(not is_text(cell) for row in rows for cell in row[:_PROBED])
    best = max(numbers, key=numbers.__getitem__, default=SPACES)
    # Spaces occur inside names, so they win only where the commas are plainly decimal: 1,5 2,5 or a b 0,5.
    with_commas = [line for line in sample if "," in line]
    if best == "," and 2 * sum(map(_is_spaced_with_decimal_commas, with_commas)) > len(with_commas):
        return SPACES
    return best


def _is_spaced_with_decimal_commas(line: str) -> bool:
    """Tell whether a line is numbers after at most two names, with every comma inside a number."""
    cells = split_cells(line, SPACES)
    are_decimal = all(_DECIMAL_COMMA.fullmatch(cell) for cell in cells if "," in cell)
    return len(cells) > 1 and are_decimal and not any(map(is_text, cells[2:] or cells))
