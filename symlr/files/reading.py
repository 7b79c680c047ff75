"""Choosing the reader for a file."""

import stat
from pathlib import Path

from symlr.errors import InputError, warn
from symlr.files.binary import PICKLED, read_mat, read_npy, read_npz
from symlr.files.delimited import read_table
from symlr.files.edges import looks_like_edges, read_edges
from symlr.files.labelled import NAMES, Labelled
from symlr.files.market import has_banner, read_market
from symlr.files.text import Sheet, read_lines
from symlr.files.whole import PathLike

_FOREIGN = {".xlsx", ".xls", ".ods", ".h5", ".hdf5", ".h5ad", ".parquet", ".feather", ".rds", ".rdata", ".json", ".zip"}


def read_matrix(
    path: PathLike, *, edges: bool = False, variable: str | None = None, names: str | None = None
) -> Labelled:
    """Read a matrix, with the names of its rows and columns where the file has them.

    Parameters
    ----------
    path : path
        A ``.npy`` (mapped into memory), ``.npz``, ``.mat`` or Matrix Market file, or delimited UTF-8 text.
    edges : bool
        Read the text as a list of undirected edges: two nodes on each line, and perhaps a weight.
    variable : str, optional
        The array to read from a ``.npz`` or ``.mat`` file that holds several.
    names : {"none", "rows", "columns", "both"}, optional
        Which sides of a text table have names, for when the file leaves that in doubt. In a list of edges, "columns"
        means a header, and "rows" that nodes are names even where they look like numbers.

    Returns
    -------
    Labelled
        Sparse files and lists of edges give a ``csr_array``. Text gives float64, and a vector gives one column.

    Raises
    ------
    InputError
        If the file cannot be read, or could be read in two ways. The message gives the place and the cause.
    """
    if names is not None and names not in NAMES:
        raise InputError(f"--names must be one of {', '.join(NAMES)}, not {names!r}.")
    try:
        kind = _kind(path)
        lines = read_lines(path) if kind in ("text", ".mtx") else []
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    if has_banner(lines):
        kind = ".mtx"
    if variable is not None and kind not in (".npz", ".mat"):
        raise InputError(f"--variable chooses an array in a .npz or .mat file, and {path} is neither.")
    if kind != "text" and (edges or names is not None):
        flag = "--edges" if edges else "--names"
        raise InputError(f"{flag} is for delimited text, but {path} is a {kind} file. Leave it out.")
    match kind:
        case ".npy":
            return read_npy(path)
        case ".npz":
            return read_npz(path, variable)
        case ".mat":
            return read_mat(path, variable)
        case ".mtx":
            return read_market(path, lines)
    return read_edges(path, lines, names) if edges else _table(Sheet(path, lines), names)


def _table(sheet: Sheet, names: str | None) -> Labelled:
    """Read a table, and point to --edges where it looks like a list of them."""
    try:
        table = read_table(sheet, names)
    except InputError as error:
        if "--edges" not in str(error) and looks_like_edges(sheet):
            error.args = (f"{error} If the file is a list of edges, pass --edges.",)
        raise
    if names is None and looks_like_edges(sheet):
        rows, columns = table.values.shape
        warn(f"{sheet.path} is read as a {rows} × {columns} matrix. If it is a list of edges, pass --edges.")
    return table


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
    if start == b"\x93NUMPY":  # write_matrix puts this format under any suffix that it does not know
        return ".npy"
    if start[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"):
        raise InputError(f"{path} holds {PICKLED}")
    if suffix in _FOREIGN:
        raise InputError(f"Cannot read {path}: symlr does not read {suffix} files. Save the matrix as CSV or .npy.")
    return suffix if suffix in (".npy", ".npz", ".mat", ".mtx") else "text"
