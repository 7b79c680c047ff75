"""Checks on what `FisherPCA` is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from symlr.api.data import MatrixLike, Names, is_graph, lists_undirected_links, read_data, read_input, read_vector
from symlr.errors import InputError
from symlr.files import Labelled
from symlr.files.matching import matching
from symlr.matrices.listed import ListedEntries
from symlr.matrices.observed import Observations
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.matrices.validation import AsymmetryError
from symlr.protocols import Array

_LEARNED = {"both": (True, True), "rows": (True, False), "columns": (False, True), "none": (False, False)}


def _validated(estimator: BaseEstimator, X: MatrixLike, file_options: dict[str, Any], *, reset: bool) -> Labelled:
    """Return the input, and record or compare the columns' number and a frame's names as scikit-learn does."""
    least = 2 if reset else 1
    try:
        if isinstance(X, np.ndarray) and X.dtype.kind in "Oc" and not np.ma.isMaskedArray(X):
            X = check_array(X, ensure_all_finite=False)  # scikit-learn's checks prescribe its own errors for these
        values, rows, columns = read_input(X, **file_options)
        if not isinstance(values, ListedEntries):
            values = check_array(
                values,
                accept_sparse="csr",
                ensure_all_finite=False if reset else "allow-nan",  # a fit says where an infinity is
                ensure_min_samples=least,
                ensure_min_features=least,
                estimator=estimator,
            )
        is_frame = hasattr(X, "columns") and not isinstance(X, Labelled)
        # Other inputs with names are matched by them, which scikit-learn would take for a lack of names.
        if reset or is_frame or columns is None or getattr(estimator, "column_names_", None) is None:
            validate_data(estimator, X if is_frame else values, reset=reset, skip_check_array=True)
    except ValueError as error:
        raise InputError(str(error)) from None
    return Labelled(values, rows, columns)


def fitted_data(
    estimator: BaseEstimator, X: MatrixLike, symmetric: bool | None, file_options: dict[str, Any]
) -> tuple[Observations, Names, Names]:
    """Return the data of a fit, and the names of its rows and of its columns."""
    table = _validated(estimator, X, file_options, reset=True)
    if symmetric is None and is_graph(X):
        symmetric = not X.is_directed()  # type: ignore[union-attr]
    elif symmetric is None:
        symmetric = lists_undirected_links(table, file_options)
    if isinstance(table.values, ListedEntries) and not symmetric:
        return Observations(table.values.listed, is_listed=True), table.rows, table.columns
    try:
        data, rows, columns = read_data(table, bool(symmetric))
    except AsymmetryError as error:
        raise InputError(error.finding) from None
    return data.listed_if_mostly_missing(), rows, columns


def new_rows(
    estimator: BaseEstimator, X: MatrixLike, fitted: Names, symmetric: bool, file_options: dict[str, Any]
) -> tuple[Observations, Names]:
    """Return rows to project, with the `fitted` columns in their order, and the rows' names.

    If they are the symmetric matrix itself, its diagonal is still ignored.
    """
    values, names, columns = _validated(estimator, X, file_options, reset=False)
    order = matching(columns, fitted, "the columns", "the fitted ones")
    if isinstance(values, ListedEntries):
        return Observations(values.listed[:, order], is_listed=True), names
    values = values[:, order]
    if sparse.issparse(values):
        rows = Observations(sparse.csr_array(values, dtype=float))
    else:
        rows = Observations(values).listed_if_mostly_missing()
    if symmetric and values.shape[0] == values.shape[1]:
        own = np.arange(values.shape[0])  # each row's own column
        if names and fitted and set(names) == set(fitted):
            own = own[matching(fitted, names, "the fitted nodes", "the rows")]
        if not (values[:, own] > values[:, own].T).sum():
            return rows.without(lambda row, column: own[row] == column), names
    return rows, names


def offset_values(given: ArrayLike, name: str, count: int, names: Names) -> Array:
    """Return one finite number for each of `count` lines, which may have `names`."""
    values = read_vector(given, name, names, "the data").astype(float)
    if values.size not in (1, count) or values.ndim > 1:
        raise InputError(f"{name} needs {count} values, but has the shape {values.shape}.")
    if not np.isfinite(values).all():
        raise InputError(f"{name} must be finite, with no gap. The logarithm of an empty line's total is not.")
    return np.broadcast_to(values.ravel(), count)


def known_offsets(
    choice: str, given: tuple[ArrayLike | None, ArrayLike | None], data: Observations, names: tuple[Names, Names]
) -> tuple[Array | None, Array | None]:
    """Return the offsets of each side, or None where they are to be learned."""
    if not isinstance(choice, str) or choice not in _LEARNED:
        raise InputError(f"offsets must be one of {', '.join(_LEARNED)}, not {choice!r}.")
    if data.symmetric:
        if choice in ("rows", "columns") or given[COLUMNS] is not None:
            raise InputError("A symmetric matrix has one set of offsets: choose both or none, or give row_offset.")
        given, names = (given[ROWS], given[ROWS]), (names[ROWS] or names[COLUMNS],) * 2

    def offsets(side: int, name: str) -> Array | None:
        if (values := given[side]) is not None:
            return offset_values(values, name, data.shape[side], names[side])
        return None if _LEARNED[choice][side] else np.zeros(data.shape[side])

    return offsets(ROWS, "row_offset"), offsets(COLUMNS, "column_offset")


def colors(given: Any, names: Names, count: int) -> pd.Series | None:
    """Return a label or a number for each of `count` rows, in the order of their `names`."""
    if given is None:
        return None
    if np.shape(given) != (count,):
        raise InputError(f"color needs one value for each of the {count} rows.")
    if not isinstance(given, pd.Series):
        return pd.Series(given).infer_objects()
    return given.iloc[matching(list(map(str, given.index)), names, "color", "the data")]


def positions(rows: ArrayLike | None, columns: ArrayLike | None, shape: tuple[int, int]) -> Sequence[Array]:
    """Return the rows and the columns of some entries, as arrays of one shape."""
    places = [np.asarray(rows), np.asarray(columns)]
    for place, count, name in zip(places, shape, ("rows", "columns"), strict=True):
        if place.dtype.kind not in "iu" or ((place < 0) | (place >= count)).any():
            raise InputError(f"{name} must hold whole numbers from 0 to {count - 1}.")
    try:
        return np.broadcast_arrays(*places)
    except ValueError:
        raise InputError(f"rows has the shape {places[0].shape} and columns {places[1].shape}.") from None
