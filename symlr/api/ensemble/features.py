"""Reading the features that the user supplies: covariance matrices, or rows to estimate them from."""

import os
from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from symlr.api.arguments import grid_items, real, whole
from symlr.api.data import as_vector, read_array, rows_with_values
from symlr.api.ensemble.grid import Numbers
from symlr.ensemble.given import Given, from_covariances, from_rows
from symlr.errors import InputError
from symlr.files import Labelled, PathLike
from symlr.files.matching import matching, order_by_name
from symlr.protocols import Array

ArrayOrFile = ArrayLike | Labelled | PathLike
FeatureRows = ArrayOrFile | Sequence[ArrayOrFile]  # one matrix, or one for each learner


def read_given(
    covariance: ArrayOrFile | None,
    field_covariance: ArrayOrFile | None,
    features: FeatureRows | None,
    field: ArrayOrFile | None,
    widths: Numbers | None,
) -> Given | None:
    """Return the features that these arguments describe, or None if they are all left out."""
    if features is None and field is None:
        if covariance is None and field_covariance is None:
            return None
        if covariance is not None and field_covariance is not None:
            return from_covariances(*_by_feature(covariance, field_covariance), _counts(widths))
    if covariance is None and field_covariance is None and features is not None and field is not None:
        matrices, values, names = _by_row(features, field)
        return from_rows(matrices, values, _counts(widths))._replace(order=order_by_name(names) if names else None)
    raise InputError("Give covariance with field_covariance, or else features with field.")


def _counts(widths: Numbers | None) -> list[int] | None:
    if widths is None:
        return None
    return [whole(real(item, "Each of widths"), "Each of widths") for item in grid_items(widths, "widths")]


def _read(source: ArrayOrFile, name: str, dimensions: int, may_have_gaps: bool = False) -> Labelled:
    table = read_array(source, name)
    table = as_vector(table) if dimensions == 1 else table
    array = table.values.astype(float)
    if array.ndim != dimensions or not array.size:
        kind = "vector" if dimensions == 1 else "matrix"
        raise InputError(f"{name} must be a {kind}, but its shape is {array.shape}.")
    if not ((np.abs(array) < 1e100) | (np.isnan(array) & may_have_gaps)).all():
        raise InputError(f"{name} holds a value that is missing, infinite or beyond 1e100.")
    return table._replace(values=array)


def _by_feature(covariance: ArrayOrFile, field_covariance: ArrayOrFile) -> tuple[Array, Array]:
    """Return the two, with the features in the order of the covariance's columns."""
    matrix, rows, columns = _read(covariance, "covariance", 2)
    signal, names, _ = _read(field_covariance, "field_covariance", 1)
    if rows and columns and set(rows) == set(columns):
        matrix, rows = matrix[matching(rows, columns, "the rows of covariance", "its columns")], columns
    return matrix, signal[matching(names, rows or columns, "field_covariance", "covariance")]


def _matrices(features: FeatureRows) -> list[Labelled]:
    """Read a list of matrices, or else one matrix, which may itself be a list of rows."""

    def is_matrix(item: object) -> bool:
        return isinstance(item, str | os.PathLike | Labelled) or len(getattr(item, "shape", ())) == 2

    if isinstance(features, list | tuple) and features and all(map(is_matrix, features)):
        return [_read(item, "features", 2) for item in features]
    return [_read(cast(ArrayOrFile, features), "features", 2)]


def _by_row(features: FeatureRows, field: ArrayOrFile) -> tuple[list[Array], Array, list[str] | None]:
    """Return each learner's features, the field and the rows' names, in the order of the first that has names."""
    tables = [*_matrices(features), _read(field, "field", 1, may_have_gaps=True)]
    names = next((table.rows for table in tables if table.rows), None)
    labels = ["a later learner's features"] * (len(tables) - 1) + ["field"]
    orders = [matching(table.rows, names, label, "the features") for table, label in zip(tables, labels, strict=True)]
    if any(table.rows is None for table in tables) and not all(isinstance(order, slice) for order in orders):
        raise InputError("The named rows of the features and the field differ in order, so all of them need names.")
    *matrices, values = (table.values[order] for table, order in zip(tables, orders, strict=True))
    if wrong := [len(matrix) for matrix in matrices if len(matrix) != values.size]:
        raise InputError(f"field has {values.size} values, but a matrix of features has {wrong[0]} rows.")
    kept = rows_with_values(values, "field")
    return [matrix[kept] for matrix in matrices], values[kept], names and np.array(names, object)[kept].tolist()
