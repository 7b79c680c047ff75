"""Columns of a file that describe its rows, such as a batch or a label, and are no part of its matrix."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from symlr.errors import InputError
from symlr.files import frames
from symlr.files.body import read_body
from symlr.files.cells import MISSING, is_text, name, plain
from symlr.files.labelled import Labelled
from symlr.files.options import ColumnNames, FileOptions, column_labels, find_columns
from symlr.files.reading import SHEETS, opened, read_matrix
from symlr.files.tables import table_layout
from symlr.files.text import Sheet
from symlr.files.whole import PathLike

Wanted = Mapping[str, ColumnNames]  # the columns that each flag names


@dataclass(frozen=True, eq=False)
class Annotations:
    """The columns that each flag names, with a row for each line of data in the file."""

    path: PathLike
    by_flag: dict[str, pd.DataFrame]
    names: list[str] | None = None  # of those lines

    def beside(self, table: Labelled, flag: str) -> pd.DataFrame | None:
        """Return a flag's columns for the rows of the matrix, which may lack a line of totals or of padding."""
        if (frame := self.by_flag.get(flag)) is None:
            return None
        if len(frame) != table.values.shape[0]:
            if not (self.names and table.rows and len(set(self.names)) == len(self.names)):
                raise InputError(f"{flag}: {self.path} has empty lines or totals among its rows. Delete them.")
            frame = frame.set_axis(self.names).reindex(table.rows)
        return frame.set_axis(table.rows or range(len(frame)))


def read_annotations(
    path: PathLike, wanted: Mapping[str, ColumnNames | None], options: dict[str, Any]
) -> tuple[Annotations, dict[str, Any]]:
    """Return the wanted columns, and the `options` of `read_matrix` with which the matrix lacks them."""
    named = {flag: columns for flag, columns in wanted.items() if columns}
    if not named:
        return Annotations(path, {}), options
    given = FileOptions(**options)
    if given.is_list:
        raise InputError(f"{next(iter(named))} takes columns of a table, and a list of edges or triples has none.")
    labels = [label for columns in (given.drop, *named.values()) for label in column_labels(columns)]
    rest = options | {"drop": labels}
    kind, lines = opened(path, given)
    if kind == ".h5ad":
        return _from_frame(path, frames.h5ad_annotations(path), named), options
    if kind == ".parquet":
        return _from_frame(path, frames.parquet_frame(path), named), rest
    if kind in SHEETS:
        return _from_sheet(Sheet(path, lines, SHEETS[kind]), named, replace(given, drop=labels)), rest
    table = read_matrix(path, variable=given.variable)
    by_flag = {}
    for flag, places in _places(path, named, table.columns, table.values.shape[1]).items():
        values = table.values[:, places]
        values = values.toarray() if sparse.issparse(values) else values
        by_flag[flag] = pd.DataFrame(values, columns=[_heading(table.columns, at) for at in places])
    return Annotations(path, by_flag), rest


def _places(path: PathLike, wanted: Wanted, headings: list[str] | None, width: int) -> dict[str, list[int]]:
    known = list(map(plain, headings or ()))
    return {
        flag: [at for label in column_labels(columns) for at in find_columns(path, label, known, width, flag)]
        for flag, columns in wanted.items()
    }


def _heading(headings: list[str] | None, at: int) -> str:
    return headings[at] if headings else f"column {at + 1}"


def _from_frame(path: PathLike, frame: pd.DataFrame, wanted: Wanted) -> Annotations:
    places = _places(path, wanted, list(map(str, frame.columns)), frame.shape[1])
    return Annotations(path, {flag: frame.iloc[:, at] for flag, at in places.items()}, list(map(str, frame.index)))


def _from_sheet(sheet: Sheet, wanted: Wanted, options: FileOptions) -> Annotations:
    headings, rows, is_named = table_layout(sheet, options)

    def cells(at: int) -> list[str]:
        return [name(cell) for cell in read_body(sheet, rows, [], [at])[1][0]]

    def column(at: int) -> Any:
        """Return text if most cells that are filled hold words. Else a word among the numbers is refused."""
        texts = cells(at)
        filled = [cell for cell in texts if cell not in MISSING]
        if sum(map(is_text, filled)) > len(filled) / 2:
            return [np.nan if cell in MISSING else cell for cell in texts]
        return read_body(sheet, rows, [at], [], headings)[0][:, 0]

    by_flag = {
        flag: pd.DataFrame({_heading(headings, at): column(at) for at in places})
        for flag, places in _places(sheet.path, wanted, headings, sheet.width).items()
    }
    return Annotations(sheet.path, by_flag, cells(0) if is_named else None)
