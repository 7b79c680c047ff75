"""Whether the first line and the first column of a table hold names or data.

A wrong guess here shifts every entry and leaves no trace, so a doubtful file is refused with the flag that settles it.
"""

import re
from collections.abc import Sequence

import numpy as np

from symlr.errors import InputError
from symlr.files.cells import are_distinct_integers, counts, filled_width, is_number, is_padded, is_text, number, shown
from symlr.files.headings import CORNER, INDEX
from symlr.files.text import SAMPLE, Sheet
from symlr.protocols import Array

_QUOTED = re.compile(r'"[^"]*"')
_GAPS = " \t;|,"
_CHOICES = "--names none, rows, columns or both"
_SIDE = 1000  # cells of the first column that are looked at, unless the table is wider
_FAR = 10  # times the largest of the data: numbers so large are likely identifiers
_YEARS = range(1800, 2101)
_LONG, _VERY_LONG = 5, 8  # so many numbers are seldom in order by chance, and so many hardly ever


class Margins:
    """The first line, the first column and a few inner cells of a table, and the questions that they answer."""

    def __init__(self, sheet: Sheet, top: list[str], rows: Array) -> None:
        """`rows` starts with the line whose cells are `top`."""
        self.sheet, self.rows, self.worded = sheet, rows, sheet.worded
        inner = [cells for row in rows[1:SAMPLE] if len(cells := sheet.cells(row)) == sheet.width]
        # A separator at the end of every line does not make a column.
        self.width = max(map(filled_width, [top, *inner]))
        self.top = top[: self.width]
        self.side = [top[0], *map(sheet.first, rows[1 : max(_SIDE, sheet.width + 1)].tolist())]
        shown_width = min(self.width, 2 * SAMPLE)
        self.inner = np.array([_values(cells[:shown_width]) for cells in inner]).reshape(-1, shown_width)
        values = self.inner[:, 1:][np.abs(self.inner[:, 1:]) > 0]
        self.is_fractional = 2 * np.sum(values != np.floor(values)) >= len(values) > 0

    def find(self) -> tuple[bool, bool]:
        """Return whether the rows have names, and whether the columns have."""
        if len(self.top) < self.width:
            return self._accept_short_header(), True
        if self._has_written_header():
            is_short = len(self.sheet.cells(self.rows[0])) < self.sheet.width  # and the rows end in a separator
            return (is_short and counts(self.side[1:])) or self.has_row_names(header=True), True
        if self._is_framed_by_numbers():
            return True, True
        header = self._has_numbered_header(self._has_written_row_names(header=False))
        return self.has_row_names(header), header

    def has_row_names(self, header: bool) -> bool:
        """Tell whether the first column names the rows."""
        if self.width == 1:
            return False
        side = self.side[header:]
        if (header and not self.top[0]) or self._has_written_row_names(header):
            return True
        is_headed = header and (INDEX.fullmatch(self.top[0]) or side == self.top[1:])
        if are_distinct_integers(side) and (is_headed or any(map(is_padded, side))):
            return True
        if not self._are_identifiers(side, self.inner.T[1:], self.width):
            return False
        if not header and self._is_pandas_index(side, self.width):
            return True
        choices = "--names both or --names columns" if header else _CHOICES
        raise self._doubt(int(header), 0, f"the numbers in this column could be row names or data. Pass {choices}.")

    def _accept_short_header(self) -> bool:
        """Accept R's layout, in which the header has no cell above the row names."""
        top, side = self.top, self.side[1:]
        is_header = any(map(is_text, top)) or self._is_quoted_header() or _are_labels(top)
        are_named = all(map(is_text, side)) and not (is_text(top[0]) and any(map(is_number, top)))
        if is_header and (are_named or self._is_quoted_side(1) or counts(side) or side == top):
            return True
        cause = "the rows are ragged: this one has one cell fewer than those below."
        advice = f"Pass --names both if it is a header above row names, or --skip {self.rows[0] + 1} if it is a title."
        raise self._doubt(0, len(top), f"{cause} {advice}")

    def _has_written_header(self) -> bool:
        """Tell whether the first line holds names that are text, or that are quoted when the data are not."""
        if self._is_quoted_header():
            return True
        corner, *rest = self.top
        columns = [at for at in range(1, self.width) if at not in self.worded or len(self.rows) == 1]
        texts = [at for at in columns if is_text(self.top[at])]
        if not texts:
            return not columns and is_text(corner) and (not rest or 0 not in self.worded or all(map(is_text, rest)))
        # One word repeated along a line is more likely a mark for missing values than a set of names.
        numbers = list(filter(is_number, self.top))
        are_years = len(numbers) > 2 and _are_years(numbers)
        if (len(rest) == 1 or len(set(rest)) > 1) and (are_years or not numbers):
            return True
        if (not corner or CORNER.fullmatch(corner)) and (self.side[1:] == rest or all(map(is_text, self.side[1:]))):
            return True
        advice = "If this line holds column names, pass --names columns, or --names both if the rows have names too."
        raise self._doubt(0, texts[0], f"{shown(self.top[texts[0]])} is not a number. {advice}")

    def _has_written_row_names(self, header: bool) -> bool:
        """Tell whether the first column holds names that are text, or that are quoted when the data are not."""
        if self._is_quoted_side(header):
            return True
        side = self.side[header:]
        texts = [cell for cell in side if is_text(cell)]
        if not texts or self.width == 1:
            return False
        numbers, distinct = sum(map(is_number, side)), len(set(texts))
        if (not numbers and (distinct > 1 or len(side) == 1)) or numbers < distinct == len(texts):
            return True
        advice = "If the first column holds row names, pass --names rows, or --names both if there is a header too."
        raise self._doubt(header + side.index(texts[0]), 0, f"{shown(texts[0])} is not a number. {advice}")

    def _is_framed_by_numbers(self) -> bool:
        """Tell whether numbers after an empty or worded corner name the columns, as pandas writes them."""
        (corner, *top), side = self.top, self.side[1:]
        if not top or not side or self._is_quoted_side(0):
            return False
        if corner:
            # The first row and column of any symmetric matrix agree too, so they must also look like names.
            are_names = _are_labels(top) and (top == side or bool(CORNER.fullmatch(corner)) or _are_years(top))
            return is_text(corner) and all(map(is_number, side)) and (are_names or (counts(top) and counts(side)))
        if all(map(is_text, side)) or any(map(is_padded, side)):
            return True
        # With an empty diagonal, a named matrix of whole numbers looks like an unnamed one that is larger by one.
        is_hollow = len(self.rows) == self.width and np.isnan(self.inner.diagonal(1)).all() and not self.is_fractional
        indices = [line for line in (top, side) if counts(line) and not (is_hollow and line[0] == "1")]
        is_telling = len(indices) == 2 or any(len(line) > 1 + int(line[0]) for line in indices)
        if is_telling and all(top + side):
            return True
        if _are_labels(top) and _are_labels(side):
            cause = "the empty cell could be a missing value, or the corner between names that are numbers."
            raise self._doubt(0, 0, f"{cause} Pass --names none or --names both.")
        return False

    def _has_numbered_header(self, named: bool) -> bool:
        """Tell whether a first line of numbers names the columns."""
        columns = [at for at in range(named, self.width) if at not in self.worded]
        top, below = [self.top[at] for at in columns], self.inner[:, [at for at in columns if at < self.inner.shape[1]]]
        if not all(map(is_number, top)) or not np.isfinite(below).any() or self._is_quoted_side(0):
            return False
        is_dated = len(top) > 1 and _are_years(top) and not np.isin(below, _YEARS).all()
        is_headed = named and CORNER.fullmatch(self.top[0]) and len(set(top)) == len(top)
        if is_headed or (is_dated and len(top) >= (3 if named else _LONG)):
            return True
        # Above names such as r1 or 2024-05-01, a word with no digit is likely a heading.
        has_digit = [any(map(str.isdigit, cell)) for cell in self.side]
        has_corner = named and not has_digit[0] and all(has_digit[1:])
        if not (is_dated or is_axis(top, below, has_corner) or self._are_identifiers(top, below, len(self.rows))):
            return False
        if self._is_pandas_index(top, len(self.rows)):
            return True
        choices = "--names both or --names rows" if named else _CHOICES
        raise self._doubt(0, None, f"the numbers on this line could be column names or data. Pass {choices}.")

    def _are_identifiers(self, cells: Sequence[str], beside: Array, across: int) -> bool:
        """Tell whether distinct whole numbers are unlike the lines `beside` them; the table has `across` such lines."""
        size = len(cells)
        if across < 2 or size < 2 or not len(beside) or not are_distinct_integers(cells):
            return False
        from_zero = counts(cells) and cells[0] == "0"
        if self.is_fractional:
            return size > 2 or from_zero
        if self.top == self.side:
            return False  # the first row and column of a symmetric matrix
        # Among whole numbers, 1, 2, 3 is too common as data to be doubted.
        if counts(cells) and (size >= _LONG or (across == size + 1 and size > (2 if from_zero else 3))):
            return True
        others = beside[0][np.isfinite(beside[0])]
        is_apart = size >= _LONG and min(map(float, cells)) > 2 * others.max(initial=0)
        return is_apart or (size >= 2 * _LONG and 2 * len(set(others)) < len(others))

    def _is_pandas_index(self, cells: Sequence[str], across: int) -> bool:
        return self.is_fractional and counts(cells) and cells[0] == "0" and 2 < len(cells) != across

    def _is_quoted_header(self) -> bool:
        """Tell whether the first line is quoted throughout while the data are not."""
        first, *below = (self.sheet.lines[row].rstrip(_GAPS) for row in self.rows[:2])
        if not below or below[0].endswith('"') or _QUOTED.sub("", first).strip(_GAPS):
            return False
        return self._are_quoted_by_choice(self.top)

    def _is_quoted_side(self, start: int) -> bool:
        """Tell whether the first column, from this line on, is quoted throughout while the data are not."""
        lines = (self.sheet.lines[row].rstrip(_GAPS) for row in self.rows[start : len(self.side)])
        is_quoted = all(line.startswith('"') and not line.endswith('"') for line in lines)
        return is_quoted and self._are_quoted_by_choice(self.side[start:])

    def _are_quoted_by_choice(self, cells: Sequence[str]) -> bool:
        """Tell whether the quotes do more than protect decimal commas."""
        return self.sheet.separator != "," or any(cell and not ("," in cell and is_number(cell)) for cell in cells)

    def _doubt(self, at: int, column: int | None, cause: str) -> InputError:
        return self.sheet.refusal(self.rows[at], column, cause)


def is_axis(top: Sequence[str], below: Array, has_corner: bool = False) -> bool:
    """Tell whether a first line looks like wavelengths or codes. One sign of that may be chance, so two must show."""
    values, seen = _values(top), below[np.isfinite(below)]
    if seen.size >= SAMPLE // 2 and values.min() > _FAR * np.abs(seen).max():
        return are_distinct_integers(top) or (len(top) > 1 and _is_ordered(values))
    if top == ["0"]:  # as pandas heads a series
        return seen.size > 2 and bool((seen != np.floor(seen)).all())
    if len(top) < 2 or len(below) < _LONG or not seen.size or not _is_ordered(values):
        return False
    is_rare = 2 * sum(map(_is_ordered, below)) < len(below)
    signs = [
        has_corner,
        values.min() > seen.max() or values.max() < seen.min(),  # beyond the data
        _is_even(values) and 2 * sum(map(_is_even, below)) < len(below),
        is_rare and np.mean(values % 1 == 0) > 0.5 > np.mean(seen % 1 == 0),  # round, as doses are
        is_rare and len(top) >= _LONG,
        is_rare and len(top) >= _VERY_LONG,
    ]
    return sum(signs) > 1


def _values(cells: Sequence[str]) -> Array:
    """Return the numbers in some cells, with NaN for anything else. None is so large that a difference overflows."""
    values = np.array([number(cell) for cell in cells], float)
    return np.where(np.abs(values) < 1e300, values, np.nan)


def _is_ordered(values: Array) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _is_even(values: Array) -> bool:
    """Tell whether three or more numbers are evenly spaced, but for rounding."""
    steps = np.diff(values)
    return len(values) > 2 and _is_ordered(values) and bool(np.ptp(steps) < 0.02 * abs(steps[0]))


def _are_years(cells: Sequence[str]) -> bool:
    return are_distinct_integers(cells) and bool(np.isin(_values(cells), _YEARS).all()) and _is_ordered(_values(cells))


def _are_labels(cells: Sequence[str]) -> bool:
    """Tell whether numbers could be identifiers, or the points of a grid."""
    return are_distinct_integers(cells) or (len(cells) > 2 and bool((np.diff(_values(cells)) > 0).all()))
