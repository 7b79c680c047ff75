"""The one door for data: an array, a data frame, a sparse matrix, a graph, an AnnData or a file, with its names.

`read_input` takes them all. Two inputs that both have names meet in `matching`, and nowhere by position.
"""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from symlr.compiled.score.function import real_array
from symlr.errors import InputError, warn
from symlr.files import Labelled, PathLike, read_matrix
from symlr.files.frames import from_anndata, from_frame
from symlr.files.graphs import from_graph, is_graph
from symlr.files.matching import Names, matching, with_sides_alike
from symlr.files.options import require_known
from symlr.files.precision import as_written
from symlr.machine import require_memory
from symlr.matrices.listed import ListedEntries
from symlr.matrices.observed import Observations
from symlr.matrices.validation import checked_matrix
from symlr.protocols import Array

if TYPE_CHECKING:
    from anndata import AnnData
    from networkx import Graph
    from pandas import DataFrame

MatrixLike: TypeAlias = "ArrayLike | DataFrame | Graph | AnnData | sparse.sparray | Labelled | PathLike"


class NamedData(NamedTuple):
    """Data as the solvers read it, with the names of its rows and of its columns where it has them."""

    data: Observations
    rows: Names
    columns: Names


def read_input(source: Any, what: str = "the data", **file_options: Any) -> Labelled:
    """Return the real numbers of any input, with NaN in every gap, and its names. Messages call it `what`.

    The values are an array of any shape, a sparse matrix or `ListedEntries`. Of the `file_options`, which are those of
    `read_matrix`, an AnnData takes `variable`.
    """
    require_known(file_options)
    if isinstance(source, str | os.PathLike):
        table = read_matrix(source, **file_options)
        return table._replace(values=as_written(table.values))
    if hasattr(source, "obs_names") and hasattr(source, "layers"):
        source = from_anndata(source, file_options.pop("variable", None), what)
    if given := [name for name, value in file_options.items() if value is not None and value is not False]:
        raise InputError(f"{given[0]} describes a file, and {what} came from none.")
    if is_graph(source):
        return from_graph(source)
    if isinstance(source, list | tuple) and source and all(map(_is_series, source)):
        names = list(map(str, source[0].index))
        vectors = [read_vector(row, f"a row of {what}", names, "the first") for row in source]
        return Labelled(np.array(vectors), None, names)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return from_frame(source, what)
    if _is_series(source):
        values, rows, _ = from_frame(source.to_frame(), what, "Give numbers")
        return Labelled(values[:, 0], rows, None)
    table = source if isinstance(source, Labelled) else Labelled(source, None, None)
    return table._replace(values=_real(table.values, what))


def _is_series(source: object) -> bool:
    return hasattr(source, "iloc") and getattr(source, "ndim", None) == 1


def read_array(source: Any, what: str, **file_options: Any) -> Labelled:
    """Return an input with its values in a dense array."""
    table = read_input(source, what, **file_options)
    if sparse.issparse(table.values):
        require_memory(8.0 * np.prod(table.values.shape, dtype=float), f"A dense copy of {what}")
        return table._replace(values=table.values.toarray())
    return table._replace(values=np.asarray(table.values))


def as_vector(table: Labelled) -> Labelled:
    """Return a dense column or row as a vector, whose names are in `rows`. Any other shape is kept."""
    values, rows, columns = table
    if values.ndim != 2 or 1 not in values.shape:
        return table
    return Labelled(values.ravel(), rows if values.shape[1] == 1 else columns, None)


def read_vector(source: Any, what: str, names: Names = None, owner: str = "the rows") -> Array:
    """Return a vector in the order of the `names` of its `owner`. The caller checks its shape."""
    values, own_names, _ = as_vector(read_array(source, what))
    return values[matching(own_names, names, what, owner)] if values.ndim == 1 else values


def rows_with_values(labels: Array, what: str) -> Array | slice:
    """Return the index of the rows whose label is no gap. The others say nothing, and are left out."""
    gaps = np.isnan(labels)
    if not gaps.any():
        return slice(None)
    if np.count_nonzero(~gaps) < 2:
        raise InputError(f"{what} needs at least 2 values that are not missing.")
    warn(f"{what} is missing in {gaps.sum()} of the {gaps.size} rows, which are left out.")
    return np.flatnonzero(~gaps)


def read_data(y: MatrixLike, symmetric: bool | None, **file_options: Any) -> NamedData:
    """Read and check a matrix. With `symmetric` None, a square one must be, unless a list says that it is not."""
    table = read_input(y, **file_options)
    is_list = file_options.get("edges") or file_options.get("triples")
    if lists_undirected_links(table, file_options):
        if symmetric is False:
            raise InputError(
                "A list of edges gives a symmetric matrix, so it takes no column_prior or aspect. "
                "Read a bipartite graph as triples (--triples), or keep the links' directions (--directed)."
            )
    elif symmetric is None and is_list:
        symmetric = False
    if isinstance(table.values, ListedEntries):
        table = table._replace(values=np.asarray(table.values))
    if symmetric or (symmetric is None and len(set(table.values.shape)) == 1):
        table = with_sides_alike(table)
    return NamedData(checked_matrix(table.values, symmetric), table.rows, table.columns)


def lists_undirected_links(table: Labelled, file_options: dict[str, Any]) -> bool:
    """Tell whether a file was read as an undirected graph: a list of edges may declare itself bipartite."""
    if not file_options.get("edges") or file_options.get("directed") or table.rows != table.columns:
        return False
    return not ((table.values != 0) != (table.values != 0).T).nnz


def _real(values: Any, what: str) -> "Array | sparse.sparray | ListedEntries":
    """Return real numbers, with NaN for a masked entry."""
    what = "The data" if what == "the data" else what
    if isinstance(values, ListedEntries):
        return values
    if sparse.issparse(values):
        real_array(np.zeros(0, values.dtype), what)
        return sparse.csr_array(values) if values.ndim == 2 else values
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        with suppress(ValueError):  # ragged rows, which real_array refuses
            values = np.ma.stack(values)
    return real_array(values, what)
