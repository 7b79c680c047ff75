"""Reading ``.npy``, ``.npz`` and ``.mat`` files. Nothing is ever unpickled."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from symlr.errors import InputError
from symlr.files.labelled import Labelled
from symlr.files.whole import PathLike

NPY_START = b"\x93NUMPY"
PICKLED = "pickled Python objects, which are never loaded because they can run code. Save an array of numbers instead."


def read_npy(path: PathLike) -> Labelled:
    """Map a ``.npy`` file into memory."""
    with decoding(path, ".npy"):
        with open(path, "rb") as file:
            if _holds_objects(file):
                raise InputError(f"{path} holds {PICKLED}")
        values = np.lib.format.open_memmap(path, mode="r")
    return Labelled(real_matrix(str(path), values), None, None)


def _holds_objects(file: IO[bytes]) -> bool:
    """Tell from the header of an array in the ``.npy`` format whether its entries are pickled."""
    is_first_version = np.lib.format.read_magic(file) == (1, 0)  # later ones give the header's length in more bytes
    read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    _, _, dtype = read_header(file)
    return dtype.hasobject


def read_npz(path: PathLike, variable: str | None) -> Labelled:
    """Read one array of a ``.npz`` file, or the sparse matrix that `scipy.sparse.save_npz` spread over several."""
    with decoding(path, ".npz"), open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if {"format", "shape", "data"} <= set(archive):
            from scipy.sparse import load_npz

            if variable is not None:
                raise InputError(f"{path} holds one sparse matrix, which has no name. Leave out --variable.")
            where, values = str(path), load_npz(path)
        else:
            wanted = [key for key in archive if key == variable] or list(archive)
            arrays = {key: _member(archive, key) for key in wanted}
            key = _choose(path, arrays, variable)
            where, values = f"{key!r} in {path}", arrays[key]
        return _with_names(
            real_matrix(where, values), {key: _member(archive, key) for key in {"rows", "columns"} & {*archive}}
        )


def read_mat(path: PathLike, variable: str | None) -> Labelled:
    """Read one variable of a MATLAB file."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatlabOpaque, matfile_version

    with decoding(path, ".mat", " From MATLAB or Octave, save it with the option -v7."), open(path, "rb") as file:
        if file.read(4) == b"\x89HDF" or matfile_version(file)[0] == 2:
            raise InputError(
                f"{path} is a MATLAB v7.3 (HDF5) file, which symlr cannot read. "
                "Save it again with save('data.mat', 'Y', '-v7')."
            )
        with warnings.catch_warnings():
            # Before scipy 1.18, every string, table and date is loaded under one name, "None".
            warnings.filterwarnings("ignore", 'Duplicate variable name "None"')
            loaded = {key: value for key, value in loadmat(file, spmatrix=False).items() if not key.startswith("__")}
        arrays = {key: value for key, value in loaded.items() if not isinstance(value, MatlabOpaque)}
        if len(arrays) < len(loaded) and (not arrays if variable is None else variable not in arrays):
            raise InputError(
                f"{path} holds {'no matrix' if variable is None else f'no matrix {variable!r}'}, but a string, a table "
                "or another object that only MATLAB reads. Save a table's numbers with table2array."
            )
        key = _choose(path, arrays, variable)
        if kind := {"O": "cell", "V": "struct"}.get(arrays[key].dtype.kind):
            raise InputError(f"{key!r} in {path} is a {kind}. Save the matrix as a variable of its own.")
        values = real_matrix(f"{key!r} in {path}", arrays[key])
        if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
            # MATLAB stores whole doubles as small integers. mat_dtype undoes that, but would drop imaginary parts.
            values = loadmat(file, variable_names=[key], mat_dtype=True, spmatrix=False)[key]
    return _with_names(values, arrays)


@contextmanager
def decoding(path: PathLike, suffix: str, advice: str = "") -> Iterator[None]:
    """Turn a library's failure to read a file into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(
            f"{path} is damaged, or too large for the memory. A .npy file is mapped, not loaded."
        ) from error
    except Exception as error:  # on damaged bytes, numpy, scipy, zipfile and zlib raise a dozen unrelated types
        detail = str(error).rstrip(".")
        raise InputError(f"{path} is truncated, damaged or not a {suffix} file ({detail}).{advice}") from error


def _member(archive: Any, key: str) -> Any:
    """Return an array of an archive. A pickled one comes back as an empty stand-in, so as not to block the others."""
    try:
        return np.asarray(archive[key])
    except ValueError:
        with archive.zip.open(f"{key}.npy") as file:
            if _holds_objects(file):
                return np.empty(0, object)
        raise


def _choose(path: PathLike, arrays: Mapping[str, Any], variable: str | None) -> str:
    """Return the name asked for, or that of the only matrix. Vectors count only where there is nothing larger."""
    listing = ", ".join(arrays) or "nothing"
    if variable is not None:
        if variable not in arrays:
            raise InputError(f"{path} has no variable {variable!r}. It holds {listing}.")
        return variable
    numeric = {
        key: array.shape for key, array in arrays.items() if getattr(array, "dtype", np.dtype(str)).kind in "biufc"
    }
    found = (
        [key for key, shape in numeric.items() if len(shape) == 2 and min(shape) > 1]
        or [key for key, array in arrays.items() if key not in ("rows", "columns") and len(arrays) == 1]
        or [key for key in numeric if set(arrays) - {key} <= {"rows", "columns"}]
    )
    if len(found) == 1:
        return found[0]
    if not found:
        raise InputError(f"{path} holds no matrix of numbers. It holds {listing}; --variable NAME reads one of them.")
    sizes = ", ".join(f"{key} ({numeric[key][0]} x {numeric[key][1]})" for key in found)
    raise InputError(f"{path} holds several matrices: {sizes}. Choose one with --variable NAME.")


def real_matrix(where: str, values: Any) -> Any:
    """Return real values with two dimensions, a vector being one column."""
    kind = values.dtype.kind
    if kind == "O":
        raise InputError(f"{where} holds {PICKLED}")
    if kind == "c":
        raise InputError(f"{where} holds complex numbers. Save their real part or their modulus.")
    if kind not in "biuf":
        raise InputError(f"{where} holds {'text' if kind in 'SU' else values.dtype}, not real numbers.")
    if values.ndim not in (1, 2):
        raise InputError(f"{where} has shape {values.shape}, but a matrix has two dimensions.")
    if 0 in values.shape:
        raise InputError(f"{where} is empty: it has shape {values.shape}.")
    if isinstance(values, np.ndarray):
        return values if values.ndim == 2 else values[:, None]

    from scipy.sparse import csr_array

    if hasattr(values, "check_format"):
        values.check_format(full_check=True)  # scipy's compiled loops trust the indices, and crash on wrong ones
    return csr_array(values if values.ndim == 2 else values.reshape((-1, 1)))


def _with_names(values: Any, arrays: Mapping[str, Any]) -> Labelled:
    return Labelled(values, _names(arrays.get("rows"), values.shape[0]), _names(arrays.get("columns"), values.shape[1]))


def _names(array: Any, count: int) -> list[str] | None:
    """Return the strings in an array or a MATLAB cell array, if there is one for each row or column."""
    if not isinstance(array, np.ndarray) or array.size != count:
        return None
    if array.dtype.kind == "U":
        return [name.rstrip(" ") for name in array.ravel().tolist()]  # MATLAB pads the rows of a char array
    if all(isinstance(cell, np.ndarray) and cell.dtype.kind == "U" for cell in array.flat):
        return ["".join(cell.ravel()) for cell in array.flat]
    return None
