"""Parsing the rows of a table or a list, with every digit exact.

A library does it in one call: pyarrow if it is installed, since it is faster, and else pandas. Rows that
the library refuses are gone through cell by cell, which names the fault or reads a rare spelling such as TRUE or −1.
"""

import io
import math
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec

import numpy as np

from symlr.errors import InputError
from symlr.files.cells import MISSING, is_text, number, shown
from symlr.files.text import SAMPLE, SPACES, Sheet
from symlr.protocols import Array

_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is near one in Paris and above a thousand in London
# pyarrow pays for each column of each block, so a block must hold many lines.
_LEAST_BLOCK, _BLOCK_PER_COLUMN, _MOST_BLOCK = 2**24, 2**13, 2**30
_JOINED_CELLS = 2**13  # at a time, so that no second copy of the whole text is made

Body = tuple[Array, list[Array]]  # a matrix of numbers, and an array of strings for each column of text


def read_body(
    sheet: Sheet, rows: Array, numeric: list[int], textual: list[int], headings: Sequence[str] | None = None
) -> Body:
    """Return these columns of these rows, which must all have the sheet's width."""
    # Semicolons come from the countries that group thousands with a point.
    has_commas = any("," in cells[at] for cells in sheet.sample[:3] for at in numeric)
    mark = _decimal_mark(sheet, rows, numeric) if has_commas or sheet.separator == ";" else "."
    with suppress(ValueError):
        return parse(sheet, joined(sheet, rows), rows, numeric, textual, mark)
    return _cell_by_cell(sheet, rows, numeric, textual, headings)


def joined(sheet: Sheet, rows: Array) -> memoryview:
    """Return some rows as a file of their own."""
    is_unbroken = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
    lines = sheet.lines[rows[0] : rows[-1] + 1] if is_unbroken else [sheet.lines[row] for row in rows.tolist()]
    file, step = io.BytesIO(), 1 + _JOINED_CELLS // sheet.width
    for start in range(0, len(lines), step):
        file.write("\n".join([*lines[start : start + step], ""]).encode())
    return file.getbuffer()


def parse(sheet: Sheet, body: memoryview, rows: Array, numeric: list[int], textual: list[int], mark: str) -> Body:
    """Return what the library reads, or raise ValueError."""
    if mark == sheet.separator or not np.frombuffer(body, np.uint8).all():
        raise ValueError("The decimal commas are in quotes, or there is a zero byte, at which pandas ends a cell.")
    # pyarrow knows neither runs of spaces nor a space before a quote.
    last = sheet.lines[rows[-1]] if len(rows) else ""
    is_spaced = last != " ".join(last.split()) if sheet.separator == SPACES else f'{sheet.separator} "' in last
    library = _with_pyarrow if find_spec("pyarrow") and not is_spaced else _with_pandas
    values, texts = library(sheet, body, rows, numeric, textual, mark)
    if len(values) != len(rows) or np.isinf(values).any():
        raise ValueError("A quotation mark joins rows, or a number is infinite.")
    return values, texts


def _with_pyarrow(
    sheet: Sheet, body: memoryview, rows: Array, numeric: list[int], textual: list[int], mark: str
) -> Body:
    import pyarrow as pa
    from pyarrow import csv

    types = {str(at): pa.float64() for at in numeric} | {str(at): pa.string() for at in textual}
    block = min(max(_LEAST_BLOCK, _BLOCK_PER_COLUMN * sheet.width), _MOST_BLOCK)
    missing = MISSING - {""} if sheet.separator == SPACES else MISSING
    table = csv.read_csv(
        pa.BufferReader(body),
        csv.ReadOptions(column_names=list(map(str, range(sheet.width))), block_size=block),
        csv.ParseOptions(delimiter=sheet.separator),
        csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=missing, decimal_point=mark),
    )
    texts = [table[str(at)].to_numpy() for at in textual]
    if not numeric:
        return np.empty((len(table), 0)), texts
    batches = table.select(range(len(numeric))).to_batches()
    return np.concatenate([batch.to_tensor(null_to_nan=True).to_numpy() for batch in batches]), texts


def _with_pandas(
    sheet: Sheet, body: memoryview, rows: Array, numeric: list[int], textual: list[int], mark: str
) -> Body:
    import pandas as pd

    # Before pandas 3.1 the default is not exact at 17 digits. From then on it is, and the option is deprecated.
    exact = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}
    frame = pd.read_csv(
        io.BytesIO(body),
        sep=r"\s+" if sheet.separator == SPACES else sheet.separator,
        header=None,
        dtype=dict.fromkeys(range(sheet.width), object) | dict.fromkeys(numeric, float),
        na_values=dict.fromkeys(numeric, MISSING),
        keep_default_na=False,
        skipinitialspace=True,
        decimal=mark,
        **exact,
    )
    if frame.shape != (len(rows), sheet.width):
        raise ValueError("The rows are ragged.")
    last = frame[sheet.width - 1]
    if any(len(sheet.cells(row)) != sheet.width for row in rows[last.isna() | (last == "")].tolist()):
        raise ValueError("A row is short, and pandas has filled it up.")
    return np.ascontiguousarray(frame[numeric].to_numpy(float)), [frame[at].to_numpy() for at in textual]


def _cell_by_cell(
    sheet: Sheet, rows: Array, numeric: list[int], textual: list[int], headings: Sequence[str] | None
) -> Body:
    mark = _decimal_mark(sheet, rows, numeric)
    other_mark = "," if mark == "." else "."
    values, texts = np.empty((len(rows), len(numeric))), np.empty((len(textual), len(rows)), object)
    for at, row in enumerate(rows.tolist()):
        cells = sheet.cells(row)
        if len(cells) != sheet.width:
            raise sheet.ragged(row)
        found = [number(cells[column]) for column in numeric]
        for column, value in zip(numeric, found, strict=True):
            if value is None or math.isinf(value) or other_mark in cells[column]:
                raise _bad_cell(sheet, rows[at:], column, numeric, headings)
        values[at], texts[:, at] = found, [cells[column] for column in textual]
    return values, list(texts)


def _decimal_mark(sheet: Sheet, rows: Array, numeric: list[int]) -> str:
    """Return the mark of the first number in which it cannot be grouping thousands."""
    doubtful, has_whole_numbers = None, False
    for row in rows.tolist():
        cells = sheet.cells(row)
        for column in numeric if len(cells) == sheet.width else ():
            cell = cells[column]
            if "." not in cell and "," not in cell:
                has_whole_numbers = has_whole_numbers or cell.lstrip("-").isdecimal()
            elif _EITHER.fullmatch(cell):
                doubtful = doubtful or (row, column, cell)
            elif number(cell) is not None:
                return "," if "," in cell else "."
    if doubtful and ("," in doubtful[2] or (sheet.separator == ";" and has_whole_numbers)):
        row, column, cell = doubtful
        cause = f"the mark in {shown(cell)} could be a decimal mark or a thousands separator."
        advice = "Save the file with commas between cells, decimal points and no thousands separators."
        raise sheet.refusal(row, column, f"{cause} {advice}")
    return "."


def _bad_cell(sheet: Sheet, rows: Array, column: int, numeric: list[int], headings: Sequence[str] | None) -> InputError:
    """Return the error for a cell in the first of these rows. Those below show whether its column is data at all."""
    cell = sheet.cells(rows[0])[column]
    value = number(cell)
    if value is not None and math.isinf(value):
        cause = "is infinite. Write a finite number, or NaN for a missing value."
    elif value is not None:
        cause = "and other numbers mix points and commas. Use one decimal mark and no thousands separators."
    elif not is_text(cell):
        cause = "has a thousands separator. Save the numbers without one."
    else:
        below = [cells for row in rows[:SAMPLE] if len(cells := sheet.cells(row)) == sheet.width]
        worded = [at for at in numeric if at == column or sum(is_text(cells[at]) for cells in below) > 1]
        labels = {at: headings[at] if headings and headings[at] else str(at + 1) for at in worded}
        cause = (
            f"is not a number: column {shown(labels[column])} holds text. Write a missing value as NaN, NA or an empty "
            f"cell, or leave out what is not data with --drop {shlex.quote(','.join([*labels.values()][:SAMPLE]))}."
        )
    return sheet.refusal(rows[0], column, f"{shown(cell)} {cause}")
