"""Reading Matrix Market files.

`scipy.io.mmread` is not used because, as of scipy 1.17, it reads ``1,5`` as 1 and ``1.5x`` as 1.5, fills a truncated
symmetric array with zeros, doubles a symmetric entry given in both triangles, and crashes the interpreter on a file
that ends inside an exponent.
"""

import re

import numpy as np

from symlr.errors import InputError
from symlr.files.body import read_body
from symlr.files.labelled import Labelled
from symlr.files.text import SAMPLE, SPACES, Sheet
from symlr.files.whole import PathLike
from symlr.protocols import Array

_BANNER = re.compile(
    r"%+matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|unsigned-integer|pattern|complex)"
    r"\s+(general|symmetric|hermitian|skew-symmetric)"
)
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[+-]?\d)")  # the D of 1.5D+00
_MOST_ROWS = 10**8  # each costs memory even if it is empty


def read_market(path: PathLike, lines: list[str]) -> Labelled:
    """Return the matrix: sparse from the coordinate format, and dense from the array format."""
    if any(map(_FORTRAN_EXPONENT.search, lines[-SAMPLE:])):
        lines = [_FORTRAN_EXPONENT.sub("e", line) for line in lines]
    sheet = Sheet(path, lines, SPACES)
    banner = _BANNER.fullmatch(lines[sheet.rows[0]].strip().lower())
    if not banner or banner.group(1, 2) == ("array", "pattern"):
        example = "%%MatrixMarket matrix coordinate real general"
        raise sheet.refusal(sheet.rows[0], None, f"a Matrix Market file starts with a line such as '{example}'.")
    layout, field, symmetry = banner.groups()
    if field == "complex":
        raise sheet.refusal(sheet.rows[0], None, "the matrix is complex. Save its real part or its modulus.")
    filled = sheet.unmarked()
    if not len(filled):
        raise InputError(f"{path} is truncated: it ends before the line that gives its size.")

    size, body = filled[0], filled[1:]
    fields = ["rows", "columns", "entries"][: 2 + (layout == "coordinate")]
    if not re.fullmatch(r"\s+".join([r"\d{1,18}"] * len(fields)), lines[size].strip()):
        raise sheet.refusal(size, None, f"this line must give the size as '{' '.join(fields)}'.")
    rows, columns, *stated = map(int, lines[size].split())
    if not 0 < min(rows, columns) <= max(rows, columns) <= _MOST_ROWS:
        raise sheet.refusal(size, None, f"a matrix needs between 1 and {_MOST_ROWS} rows and columns.")
    # An entry's mirror image is this multiple of it.
    mirror = {"general": 0, "skew-symmetric": -1}.get(symmetry, 1)
    if mirror and rows != columns:
        raise sheet.refusal(size, None, f"a {symmetry} matrix must be square.")
    in_array = rows * (rows + mirror) // 2 if mirror else rows * columns
    count = stated[0] if stated else in_array
    if len(body) < count:
        cause = f"the file is truncated: it ends after {len(body)} of the {count} entries that line {size + 1} states."
        raise sheet.refusal(filled[-1], None, cause)
    if len(body) > count:
        raise sheet.refusal(body[count], None, f"more entries than the {count} that line {size + 1} states.")

    sheet.width, sheet.sample = 2 * len(stated) + (field != "pattern"), []
    entries, _ = read_body(sheet, body, list(range(sheet.width)), [])
    if stated:
        return Labelled(_sparse(sheet, body, entries, (rows, columns), mirror), None, None)
    if not mirror:
        return Labelled(entries.reshape(columns, rows).T, None, None)
    values = np.zeros((rows, rows))
    j, i = np.triu_indices(rows, mirror < 0)  # the lower triangle, column by column
    values[i, j], values[j, i] = entries[:, 0], mirror * entries[:, 0]
    return Labelled(values, None, None)


def _sparse(sheet: Sheet, body: Array, entries: Array, shape: tuple[int, int], mirror: int) -> object:
    from scipy.sparse import csr_array

    places = entries[:, :2]
    outside = np.argwhere(~((places >= 1) & (places <= shape) & (places == np.floor(places))))
    if outside.size:
        at, side = outside[0].tolist()
        cause = f"the index {places[at, side]:g} is not a whole number from 1 to {shape[side]}."
        raise sheet.refusal(body[at], side, cause)
    i, j = (np.sort(places, axis=1) if mirror else places).astype(np.int64).T - 1
    _, first, entry = np.unique(i * shape[1] + j, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(first[entry] != np.arange(len(entries)))
    if repeats.size:
        # Some programs add repeated entries and some keep the last.
        other = body[first[entry[repeats[0]]]] + 1
        cause = f"this entry{' or its mirror image' * bool(mirror)} was given on line {other}. Give each one once."
        raise sheet.refusal(body[repeats[0]], None, cause)

    i, j = places.astype(np.int64).T - 1
    values = entries[:, 2] if entries.shape[1] == 3 else np.ones(len(entries))
    off = (i != j) & bool(mirror)
    return csr_array((np.r_[values, mirror * values[off]], (np.r_[i, j[off]], np.r_[j, i[off]])), shape=shape)
