"""Data frames and AnnData objects, and the files that hold them or a spreadsheet: the extra ``files`` reads those."""

import csv
import io
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from symlr.errors import InputError
from symlr.files.binary import decoding
from symlr.files.headings import INDEX
from symlr.files.labelled import Labelled
from symlr.files.options import FileOptions
from symlr.files.whole import PathLike

if TYPE_CHECKING:
    from pandas import DataFrame, Series

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")  # as pandas infers them


def from_frame(frame: "DataFrame", what: str, advice: str = "Drop it with .drop(columns={!r})") -> Labelled:
    """Return a frame's numbers and names. `advice` says how to leave out a list of columns."""
    wrong = [at for at, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf" and is_worded(frame.iloc[:, at])]
    if wrong:
        labels = frame.columns[wrong].tolist()
        kind = {"M": "dates", "m": "durations", "c": "complex numbers"}.get(frame.dtypes.iloc[wrong[0]].kind, "text")
        advice = advice.format(labels, ",".join(map(str, labels)))
        raise InputError(f"Column {labels[0]!r} of {what} holds {kind}. {advice}. Names belong in the index.")
    is_single = all(dtype == np.float32 for dtype in frame.dtypes)
    if any(dtype.kind == "O" for dtype in frame.dtypes):
        frame = frame.astype(object).where(frame.notna(), np.nan)
    values = frame.to_numpy(np.float32 if is_single else float, na_value=np.nan)
    return Labelled(values, list(map(str, frame.index)), list(map(str, frame.columns)))


def is_worded(column: "Series") -> bool:
    """Whether a column holds anything but numbers and gaps."""
    from pandas.api.types import infer_dtype

    return infer_dtype(column.dropna().astype(object)) not in _NUMBERS


def from_anndata(data: Any, layer: str | None, what: str) -> Labelled:
    """Return the matrix X of an AnnData, or one of its layers, with a row for each observation."""
    data = data.to_memory() if data.isbacked else data
    matrices = {"X": data.X, "raw": data.raw and data.raw.X} | dict(data.layers)
    matrices = {key: matrix for key, matrix in matrices.items() if matrix is not None and key is not None}
    if (layer := layer or "X") not in matrices:
        raise InputError(
            f"{what} has no layer {layer!r}. Choose with --variable among {', '.join(matrices) or 'none'}."
        )
    genes = data.raw.var_names if layer == "raw" and "raw" not in data.layers else data.var_names
    return Labelled(matrices[layer], list(map(str, data.obs_names)), list(map(str, genes)))


def _library(module: str, path: PathLike) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"Reading {path} needs {module}: install symlr with its extra 'files'.") from None


def h5ad_annotations(path: PathLike) -> "DataFrame":
    """Read what a file of scanpy's says about each observation."""
    anndata = _library("anndata", path)
    with decoding(path, ".h5ad"):
        data = anndata.read_h5ad(path, backed="r")
        data.file.close()
        return data.obs


def read_h5ad(path: PathLike, layer: str | None) -> Labelled:
    """Read a file of scanpy's."""
    anndata = _library("anndata", path)
    with decoding(path, ".h5ad"):
        return from_anndata(anndata.read_h5ad(path), layer, str(path))


def parquet_frame(path: PathLike) -> "DataFrame":
    """Read a Parquet file."""
    _library("pyarrow", path)
    import pandas as pd

    with decoding(path, ".parquet"):
        return pd.read_parquet(path, engine="pyarrow")


def read_parquet(path: PathLike, options: FileOptions) -> Labelled:
    """Read a table. If no index was stored, a first column of identifiers, or the only one of text, names the rows."""
    import pandas as pd

    frame = parquet_frame(path)
    headings = list(map(str, frame.columns))
    chosen = options.pick(path, headings, len(headings))
    if is_unnamed := isinstance(frame.index, pd.RangeIndex) and frame.index.equals(pd.RangeIndex(len(frame))):
        texts = [at for at in range(len(headings)) if is_worded(frame.iloc[:, at]) and (at == 0 or at in chosen)]
        is_index = INDEX.fullmatch(headings[0]) and frame.dtypes.iloc[0].kind in "iu"
        naming = 0 if is_index else min(texts, default=None)
        if naming is not None and frame.iloc[:, naming].is_unique and (naming == 0 or texts == [naming]):
            frame.index, is_unnamed = frame.iloc[:, naming], False
            chosen = [at for at in chosen if at != naming]
    table = from_frame(frame.iloc[:, chosen], str(path), "Leave it out with --drop '{1}'")
    return table._replace(rows=None) if is_unnamed else table


def workbook_lines(path: PathLike, wanted: str | None) -> list[str]:
    """Return a sheet as the lines of a CSV file, with every digit. Unless one is `wanted`, it is the one with data."""
    calamine = _library("python_calamine", path)
    with decoding(path, "spreadsheet"), calamine.load_workbook(str(path)) as book:
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(f"{path} has no sheet {wanted!r}. It holds {', '.join(book.sheet_names)}.")
        visible = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        titles = visible if wanted is None else [wanted]
        sheets = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in titles}
        cells = {title: rows for title, sheet in sheets.items() if (rows := sheet.to_python(preserve_errors=True))}
        # A sheet of notes has a single column or a single row, or a number at most.
        tables = [title for title, rows in cells.items() if min(len(rows), len(rows[0])) > 1] or list(cells)
        tables = [title for title in tables if _holds_numbers(cells[title])] or tables
        if not tables:
            raise InputError(f"{path} is empty: it holds no numbers.")
        if len(tables) > 1:
            raise InputError(f"{path} holds several sheets: {', '.join(tables)}. Choose one with --variable NAME.")
        above = sheets[tables[0]].start[0]  # so that a message's line is the spreadsheet's row
    return [""] * above + [_as_line(row) for row in cells[tables[0]]]


def _holds_numbers(rows: list[list[Any]]) -> bool:
    return sum(isinstance(cell, int | float) for row in rows[-20:] for cell in row) > 1


def _as_line(cells: list[Any]) -> str:
    """Write cells as a spreadsheet shows them. It holds the year 2020 as a float, and #REF! as an object."""
    line, cells = io.StringIO(), [getattr(cell, "value", cell) for cell in cells]
    csv.writer(line).writerow(int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells)
    return line.getvalue().removesuffix("\r\n")
