"""What one cell of a text file holds: a number, a missing value or a name."""

import re
import unicodedata
from collections.abc import Sequence
from typing import TypeVar

Cell = TypeVar("Cell")
MISSING = frozenset({"", "NaN", "nan", "NAN", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None"})
_WORDS = (
    dict.fromkeys(MISSING, "nan")
    | dict.fromkeys(("TRUE", "True", "true"), "1")
    | dict.fromkeys(("FALSE", "False", "false"), "0")
)
_FORMULA = re.compile(r"'*[=+\-@\t\r]")  # a name that starts with an apostrophe of its own gets another
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.'’\s]\d{3})+([.,]\d+)?")


def inert(value: Cell) -> Cell | str:
    """Keep a spreadsheet from running text as a formula."""
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value


def name(cell: str) -> str:
    """Return the name in a cell, without the apostrophe that `inert` adds."""
    cell = cell.strip()
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def plain(name: str) -> str:
    """Return a name as it is compared with others: an accent has two encodings, and so has a space."""
    return unicodedata.normalize("NFC", name.strip()).replace("\xa0", " ")


def number(cell: str) -> float | None:
    """Return a cell's value: NaN if it is missing, and None if it is text."""
    if "_" in cell:  # float() would read the name 1_2 as twelve
        return None
    try:
        return float(_WORDS.get(cell, cell).replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def node_number(cell: str) -> int | None:
    """Return the whole number from 0 up that a cell holds, if it does."""
    if cell.isdecimal() and len(cell) < 100:
        return int(cell)  # exact, for identifiers longer than a float holds
    # numpy.savetxt writes node 3 as 3.000e+00, but 3,000 may be three thousand.
    value = None if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) else number(cell)
    return int(value) if value is not None and 0 <= value < 2**53 and value.is_integer() else None


def is_text(cell: str) -> bool:
    """Tell whether a cell can only be a name. 1,234.5 is not one: it is a number, to be refused as such."""
    return number(cell) is None and not _GROUPED.fullmatch(cell)


def is_number(cell: str) -> bool:
    """Tell whether a cell is neither text nor missing."""
    return cell not in MISSING and not is_text(cell)


def is_padded(cell: str) -> bool:
    """Tell whether a cell is written as 007 is, and so is an identifier."""
    return len(cell) > 1 and cell[0] == "0" and cell.isdecimal()


def are_distinct_integers(cells: Sequence[str]) -> bool:
    """Tell whether cells are written as different whole numbers; 1.0 is how data are written, and does not count."""
    return all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)


def counts(cells: Sequence[str]) -> bool:
    """Tell whether cells read 0, 1, 2, ... or 1, 2, 3, ..."""
    return bool(cells) and cells[0] in ("0", "1") and all(c == str(i) for i, c in enumerate(cells, int(cells[0])))


def filled_width(cells: Sequence[str]) -> int:
    """Return the number of cells up to the last that is not empty."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1]), 0)


def shown(cell: str) -> str:
    """Return a cell as a message quotes it."""
    return repr(cell if len(cell) <= 40 else cell[:37] + "...")
