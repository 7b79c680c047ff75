"""Writing a matrix in the format that its file name asks for."""

import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from symlr.errors import InputError
from symlr.files.binary import NPY_START
from symlr.files.cells import inert
from symlr.files.labelled import Labelled
from symlr.files.reading import NOT_READ, READ_BY_SUFFIX
from symlr.files.text import WRITTEN_SEPARATORS
from symlr.files.whole import PathLike, regular_file, whole_file, writing
from symlr.protocols import Array

SUFFIXES = (".npy", ".npz", ".mat", ".mtx", *WRITTEN_SEPARATORS)
_OTHER_FORMATS = (
    *READ_BY_SUFFIX,
    *NOT_READ,
    *(".gz", ".pkl", ".pickle", ".pt", ".biom", ".arff", ".tab", ".gml", ".graphml", ".gexf", ".xml", ".yaml", ".html"),
    *(".png", ".jpg", ".jpeg", ".svg", ".eps", ".tif", ".tiff", ".tex", ".md", ".doc", ".py", ".ipynb", ".r", ".m"),
)


def require_format(path: PathLike) -> None:
    """Refuse a name that promises another format, and a file of unknown kind that ``.npy`` bytes would replace."""
    suffix = Path(path).suffix.lower()
    if suffix in SUFFIXES:
        return
    advice = f"End the name in one of {', '.join(SUFFIXES)}."
    if suffix in _OTHER_FORMATS:
        raise InputError(f"Cannot write {path}: symlr does not write {suffix} files. {advice}")
    with writing(path), suppress(FileNotFoundError), regular_file(path).open("rb") as file:
        if file.read(len(NPY_START)) not in (b"", NPY_START):
            raise InputError(f"Cannot write {path}: a .npy file would replace one of another format. {advice}")


def write_matrix(
    path: PathLike, values: Any, *, rows: Iterable[object] | None = None, columns: Iterable[object] | None = None
) -> None:
    """Write a vector or a matrix, whole or not at all, so that `read_matrix` reads it back.

    Parameters
    ----------
    path : path
        Its suffix chooses the format: ``.csv``, ``.tsv`` (or ``.txt``), ``.npz``, ``.mat`` or ``.mtx``. One that names
        another format is refused, and any other gives a ``.npy`` file under exactly this name.
    values : array-like or scipy sparse array
        Real, with one or two dimensions. A vector counts as one column, and a masked entry as NaN. Sparse values
        stay sparse in ``.npz``, ``.mat`` and ``.mtx``.
    rows, columns : iterable, optional
        Names. ``.npy`` and ``.mtx`` have no place for them.
    """
    require_format(path)
    suffix = Path(path).suffix.lower()
    values = _real(path, values, keep_sparse=suffix in (".npz", ".mat", ".mtx"))
    matrix = values if values.ndim == 2 else values.reshape((-1, 1))
    table = Labelled(
        matrix, _names(path, rows, matrix.shape[0], "row"), _names(path, columns, matrix.shape[1], "column")
    )
    if (
        suffix in (*WRITTEN_SEPARATORS, ".mtx")
        and np.isinf(matrix if isinstance(matrix, np.ndarray) else matrix.data).any()
    ):
        raise InputError(f"Cannot write {path}: a text file cannot hold infinite values. Write a .npy file instead.")
    if suffix in WRITTEN_SEPARATORS and table.rows is None and table.columns and not table.columns[0].strip():
        raise InputError(f"Cannot write {path}: an empty first name would turn the first column into row names.")

    with whole_file(path) as draft, draft.open("w+b") as file:
        if suffix in WRITTEN_SEPARATORS:
            _write_text(file, table, WRITTEN_SEPARATORS[suffix])
        elif suffix == ".npz":
            _write_npz(file, table._replace(values=values))
        elif suffix == ".mat":
            _write_mat(path, file, table)
        elif suffix == ".mtx":
            from scipy.io import mmwrite

            # The shortest digits of a float32 would read back as another float64.
            mmwrite(file, matrix.astype(float), symmetry="general")
        else:
            np.save(file, values, allow_pickle=False)


def _real(path: PathLike, values: Any, keep_sparse: bool) -> Any:
    if hasattr(values, "tocoo"):
        values = values.tocoo().reshape((values.shape[0], -1)).tocsr() if keep_sparse else values.toarray()
    elif np.ma.isMaskedArray(values) and values.dtype.kind in "biuf":
        values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
    else:
        try:
            values = np.asarray(values)
        except ValueError as error:
            raise InputError(f"Cannot write {path}: the rows are ragged.") from error
    if values.dtype.kind not in "biuf":
        raise InputError(f"Cannot write {path}: the values are {values.dtype}, not real numbers.")
    if values.ndim not in (1, 2) or 0 in values.shape:
        raise InputError(f"Cannot write {path}: the shape {values.shape} is not that of a vector or a matrix.")
    return values


def _names(path: PathLike, given: Iterable[object] | None, count: int, side: str) -> list[str] | None:
    if given is None:
        return None
    names = list(map(str, given))
    if len(names) != count:
        raise InputError(f"Cannot write {path}: there are {count} {side}s but {len(names)} {side} names.")
    return names


def _write_text(file: BinaryIO, table: Labelled, separator: str) -> None:
    """Write so that the reader has nothing to guess: names are quoted, data have a point, and no cell is empty."""

    def write(names: Iterable[str], numbers: Iterable[str] = ()) -> None:
        quoted = ('"' + inert(name).replace('"', '""') + '"' for name in names)
        file.write(separator.join([*quoted, *numbers]).encode() + b"\n")

    if table.columns is not None:
        write(table.columns if table.rows is None else ["", *table.columns])
    for at, row in enumerate(table.values):
        numbers = [repr(value) if value == value else "NaN" for value in row.astype(float).tolist()]
        write(table.rows[at : at + 1] if table.rows else [], numbers)


def _stored_names(table: Labelled, dtype: type) -> dict[str, Array]:
    sides = {"rows": table.rows, "columns": table.columns}
    return {side: np.array(names, dtype) for side, names in sides.items() if names is not None}


def _write_npz(file: BinaryIO, table: Labelled) -> None:
    if isinstance(table.values, np.ndarray):
        np.savez(file, values=table.values)
    else:
        from scipy.sparse import save_npz

        save_npz(file, table.values)
    with zipfile.ZipFile(file, "a") as archive:
        for side, names in _stored_names(table, str).items():
            with archive.open(f"{side}.npy", "w") as member:
                np.save(member, names, allow_pickle=False)


def _write_mat(path: PathLike, file: BinaryIO, table: Labelled) -> None:
    from scipy.io import savemat
    from scipy.io.matlab import MatWriteError

    try:
        # An array of objects becomes a cell array, whose strings need not be of one length.
        savemat(file, {"values": table.values, **_stored_names(table, object)}, oned_as="column")
    except (MatWriteError, OverflowError) as error:
        raise InputError(f"Cannot write {path}: {error}. Write a .npy file instead.") from error
