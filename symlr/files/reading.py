"""Choosing the reader for a file."""

import re
import stat
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from symlr.errors import InputError
from symlr.files import binary, frames
from symlr.files.labelled import Labelled
from symlr.files.links import read_list
from symlr.files.lists import looks_like_list
from symlr.files.market import read_market
from symlr.files.options import FileOptions
from symlr.files.tables import read_table
from symlr.files.text import SAMPLE, Sheet, read_lines
from symlr.files.totals import without_totals
from symlr.files.whole import PathLike

READ_BY_SUFFIX = (".npy", ".npz", ".mat", ".mtx", ".h5ad", ".parquet", *frames.WORKBOOKS)
SHEETS: dict[str, str | None] = {"text": None} | dict.fromkeys(frames.WORKBOOKS, ",")  # and their separators
NOT_READ = (
    *(".h5", ".hdf5", ".loom", ".zarr", ".nc", ".feather", ".arrow", ".rds", ".rda", ".rdata", ".sav", ".dta"),
    *(".sas7bdat", ".json", ".jsonl", ".db", ".sqlite", ".zip", ".bz2", ".xz", ".7z", ".tar", ".pdf", ".docx"),
)
# How each format that is not read starts, in lower case. networkx reads a graph with read_ and the format's name.
_GRAPH_FORMATS = {
    "Pajek": r"(%.*\n)*\*(vertices|network)\s",
    "GML": r"((#|creator |version ).*\n)*graph\s*\[",
    "GraphML": r"<[\s\S]*?graphml\b",
    "GEXF": r"<[\s\S]*?gexf\b",
}
_TEXT_FORMATS = {
    "JSON": r'\{\s*"|\[\s*[\[{]|\[\s*[-\d][^\]\n]*(,\s*\n|\]\s*$)',
    "HTML or XML": r"<(\?xml|!doctype|html|table)",
    "ARFF": r"(%.*\n)*@relation\s",
    "VCF": r"##fileformat=vcf",
}
_SIGNATURES = {b"\x89HDF": "HDF5", b"PK\3\4": "zip or .xlsx", b"PAR1": ".parquet", b"\xd0\xcf\x11\xe0": ".xls"}
_OPENING = 200  # characters of a line that are enough to know its format
_KONECT = re.compile(r"%\s*(a?sym|bip)\b")  # its files mix tabs with spaces
_NETWORKX_DATA = re.compile(r"\{(?:'weight': ([^,{}]*))?\}\s*$")  # how networkx ends a line


def read_matrix(path: PathLike, **options: Any) -> Labelled:
    """Read a matrix, with the names of its rows and columns where the file has them.

    Parameters
    ----------
    path : path
        Delimited text, or a ``.npy`` (mapped into memory), ``.npz``, ``.mat``, ``.mtx``, ``.xlsx``, ``.parquet`` or
        ``.h5ad`` file. The last three need the extra ``files``.
    edges, directed : bool
        Read a list of edges: two nodes on each line, and perhaps a weight. They are undirected by default.
    triples : bool
        Read a list with a row, a column and a value on each line. With no values, it lists the ones.
    unlisted : 0 or NaN, optional
        The value of a cell that the triples leave out. By default it is missing, or zero if they have no values.
    repeats : {"sum", "once"}, optional
        What to do with a link or a cell that is listed more than once.
    variable : str, optional
        The array of a ``.npz`` or ``.mat`` file, the sheet of a workbook, or the layer of an ``.h5ad`` file.
    names : {"none", "rows", "columns", "both"}, optional
        Which sides of a table have names, for when the file leaves that in doubt. In a list, "columns" means a
        header, and "rows" that nodes are names even where they look like numbers.
    totals : {"drop", "keep"}, optional
        What to do with a row or a column that is a total of the others.
    skip : int, optional
        How many lines at the top to leave out.
    columns, drop : str or sequence, optional
        The columns of the file to keep, in this order, or to leave out: names, or numbers from 1.
    encoding : str, optional
        That of a text file, if it is not UTF-8.

    Returns
    -------
    Labelled
        Sparse files and lists with zeros give a ``csr_array``. Text gives float64, and a vector gives one column.

    Raises
    ------
    InputError
        If the file cannot be read, or could be read in two ways. The message gives the place and the cause.
    """
    given = FileOptions(**options)
    kind, lines = opened(path, given)
    if given.variable is not None and kind in ("text", ".mtx", ".npy", ".parquet"):
        raise InputError(f"--variable chooses an array, a sheet or a layer, and {path} has none. Leave it out.")
    if kind in SHEETS:
        return _read_sheet(Sheet(path, lines, SHEETS[kind]), given)
    if kind == ".parquet" and given.is_list:
        frame = frames.parquet_frame(path)
        frame = frame.reset_index() if all(frame.index.names) else frame
        headed = replace(given, names="both" if given.names in ("rows", "both") else "columns")
        return _read_sheet(Sheet(path, frame.to_csv(index=False, lineterminator="\n").split("\n"), ","), headed)

    if flag := next((flag for flag in ("edges", "triples", "names", "skip") if getattr(given, flag)), None):
        raise InputError(f"--{flag} is for delimited text and workbooks, but {path} is a {kind} file. Leave it out.")
    if kind == ".parquet":
        return without_totals(path, frames.read_parquet(path, given), given.totals)
    if given.totals:
        raise InputError(f"--totals is for tables, but {path} is a {kind} file. Leave it out.")
    table = read_market(path, lines) if kind == ".mtx" else _read_binary(path, kind, given.variable)
    if given.columns is None and given.drop is None:
        return table
    chosen = given.pick(path, table.columns, table.values.shape[1])
    return Labelled(table.values[:, chosen], table.rows, table.columns and [table.columns[at] for at in chosen])


def opened(path: PathLike, options: FileOptions) -> tuple[str, list[str]]:
    """Return the suffix of a file's format, or "text", and its lines if it has any. Those to skip are left empty."""
    try:
        kind = _kind(path)
        lines = read_lines(path, options.encoding) if kind in ("text", ".mtx") else []
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    if kind in frames.WORKBOOKS:
        lines = frames.workbook_lines(path, options.variable)
    skipped = min(options.skip or 0, len(lines))
    lines[:skipped] = [""] * skipped
    if kind in frames.WORKBOOKS:
        return kind, lines
    if options.is_list and any(map(_NETWORKX_DATA.search, lines[-SAMPLE:])):
        lines = [_NETWORKX_DATA.sub(r"\1", line).rstrip(" ") for line in lines]
    if any("\t" in line and " " in line for line in lines[-SAMPLE:]) and _KONECT.match(lines[0]):
        lines = [line.replace("\t", " ") for line in lines]
    return _kind_of_text(path, lines) or kind, lines


def _read_binary(path: PathLike, kind: str, variable: str | None) -> Labelled:
    if kind == ".npy":
        return binary.read_npy(path)
    if kind == ".h5ad":
        table = frames.read_h5ad(path, variable)
        return table._replace(values=binary.real_matrix(str(path), table.values))
    return binary.read_npz(path, variable) if kind == ".npz" else binary.read_mat(path, variable)


def _read_sheet(sheet: Sheet, options: FileOptions) -> Labelled:
    """Read a list or a table, and point to --edges where a table looks like a list."""
    if options.is_list:
        return read_list(sheet, options)
    advice = "is a list of edges, pass --edges; if of rows, columns and values, --triples."
    if options.names is options.columns is options.drop is None and looks_like_list(sheet):
        as_table = "If it is a matrix, pass --names none or columns."
        raise InputError(f"{sheet.path} looks like a list. If it {advice} {as_table}")
    try:
        return read_table(sheet, options)
    except InputError as error:
        if sheet.width in (2, 3) and sheet.worded - {0}:
            error.args = (f"{error} If the file {advice}",)
        raise


def _kind(path: PathLike) -> str:
    """Return the suffix of the file's format, or "text"."""
    file = Path(path)
    # Looking at the first bytes of a pipe would consume them.
    if not stat.S_ISREG(file.stat().st_mode):
        raise InputError(f"Cannot read {path}: it is {'a folder' if file.is_dir() else 'not a regular file'}.")
    with file.open("rb") as stream:
        start = stream.read(6)
    suffix = file.suffix.lower()
    if not start:
        raise InputError(f"{path} is empty.")
    if start == binary.NPY_START:  # write_matrix puts this format under any suffix that it does not know
        return ".npy"
    if start[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"):
        raise InputError(f"{path} holds {binary.PICKLED}")
    if suffix in READ_BY_SUFFIX:
        return suffix
    if suffix in NOT_READ:
        raise InputError(f"Cannot read {path}: symlr does not read {suffix} files. Save the matrix as CSV or .npy.")
    if start[:4] in _SIGNATURES and (start[:4] != b"PAR1" or start[4] < 32):
        advice = "Give it the suffix of a format that symlr reads, or save the matrix as CSV."
        raise InputError(f"Cannot read {path}: it is not text, but a {_SIGNATURES[start[:4]]} file. {advice}")
    return "text"


def _kind_of_text(path: PathLike, lines: list[str]) -> str | None:
    """Return ".mtx" for Matrix Market under any name, and refuse the formats that are not read."""
    opening = "\n".join(islice(filter(None, (line.strip()[:_OPENING] for line in lines)), SAMPLE)).lower()
    for form, start in (_GRAPH_FORMATS | _TEXT_FORMATS).items():
        if re.match(start, opening):
            advice = "Save the matrix as CSV or .npy."
            if form in _GRAPH_FORMATS:
                advice = (
                    f"Load it with networkx.read_{form.lower()} and pass the graph in Python, or save it with "
                    "networkx.write_weighted_edgelist and pass --edges."
                )
            raise InputError(f"{path} is a {form} file, which symlr does not read. {advice}")
    return ".mtx" if opening.lstrip("%").startswith("matrixmarket") else None
