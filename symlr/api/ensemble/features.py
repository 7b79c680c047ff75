"""Checks on features that the user supplies: covariance matrices, or rows to estimate them from."""

import os
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from symlr.api.arguments import grid_items, real, whole
from symlr.api.data import as_vector, matching, order_by_name, read_array, rows_with_values
from symlr.api.ensemble.grid import Numbers
from symlr.ensemble.covariances import Covariances
from symlr.errors import InputError
from symlr.files import Labelled, PathLike
from symlr.protocols import Array
from symlr.sweeps.sweep import require_memory

ArrayOrFile = ArrayLike | Labelled | PathLike
FeatureRows = ArrayOrFile | Sequence[ArrayOrFile]  # one matrix, or one for each learner

_ROUNDING = 1e-6  # relative, so that matrices that were stored in float32 pass
_COPIES = 12  # matrices of the covariance's size that the solvers hold at once


class Given(NamedTuple):
    """The covariance of the stacked features, and theirs with the field. `rows` if they were measured."""

    covariance: Array
    field_covariance: Array
    widths: list[int]
    rows: tuple[Array, Array] | None
    least_rho: float  # the variance of the field that the features explain
    names: list[str] | None = None  # of the rows

    def rows_to_draw(self) -> tuple[Array, Array] | None:
        """Return the rows, in the order of their names if they have any."""
        if self.rows is None or self.names is None:
            return self.rows
        order = order_by_name(self.names)
        return self.rows[0][order], self.rows[1][order]

    def at(self, rho: float | None) -> Covariances:
        """Return the covariances, for a field of this variance."""
        if self.rows is not None:
            if rho is not None:
                raise InputError("rho is measured on the field that you gave, so leave it out.")
            rho = float(np.mean(self.rows[1] ** 2))
        rho = 1.0 if rho is None else rho
        if self.least_rho > rho * (1 + _ROUNDING):
            raise InputError(
                f"These covariances need a field of variance at least {self.least_rho:.6g}, but rho is {rho:g}."
            )
        return Covariances(self.covariance, self.field_covariance, self.widths, rho)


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
            return _stated(*_by_feature(covariance, field_covariance), widths)
    if covariance is None and field_covariance is None and features is not None and field is not None:
        matrices, values, names = _by_row(features, field)
        return _measured(matrices, values, widths)._replace(names=names)
    raise InputError("Give covariance with field_covariance, or else features with field.")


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


def _widths(widths: Numbers | None, total: int) -> list[int]:
    items = [total] if widths is None else grid_items(widths, "widths")
    result = [whole(real(item, "Each of widths"), "Each of widths") for item in items]
    if sum(result) != total:
        raise InputError(f"widths add up to {sum(result)}, but there are {total} features.")
    require_memory(_COPIES * 8.0 * total**2, f"A covariance of {total} features")
    return result


def _require_varied(covariance: Array, widths: list[int]) -> None:
    for k, variances in enumerate(np.split(covariance.diagonal(), np.cumsum(widths)[:-1])):
        if not (variances > 1e-200).any():
            raise InputError(f"The features of learner {k + 1} do not vary.")


def _stated(covariance: Array, signal: Array, widths: Numbers | None) -> Given:
    if covariance.shape != (signal.size, signal.size):
        raise InputError(
            f"field_covariance has {signal.size} entries, so covariance must be {signal.size} × {signal.size}, "
            f"not {' × '.join(map(str, covariance.shape))}."
        )
    sizes = _widths(widths, signal.size)
    if np.abs(covariance - covariance.T).max() > _ROUNDING * np.abs(covariance).max():
        raise InputError("covariance is not symmetric.")
    _require_varied(covariance, sizes)
    values, vectors = np.linalg.eigh((covariance + covariance.T) / 2)
    if values[0] < -_ROUNDING * values[-1]:
        raise InputError(f"covariance is not positive semi-definite: it has the eigenvalue {values[0]:.3g}.")
    # A direction with no variance cannot covary with the field: the floor turns that into a huge least_rho.
    floor = max(-4 * values[0], 1e-13 * values[-1])
    explained = float(np.sum(np.square(signal @ vectors) / np.maximum(values, floor)))
    return Given((vectors * np.maximum(values, 0)) @ vectors.T, signal, sizes, None, explained)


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


def _measured(matrices: list[Array], field: Array, widths: Numbers | None) -> Given:
    if len(matrices) > 1 and widths is not None:
        raise InputError("With one matrix of features for each learner, leave out widths.")
    stacked = np.hstack(matrices)
    sizes = _widths([matrix.shape[1] for matrix in matrices] if len(matrices) > 1 else widths, stacked.shape[1])
    if field.size <= max(sizes) + 1:
        raise InputError(f"{field.size} rows are too few to estimate the covariance of {max(sizes)} features.")
    if not np.ptp(field):
        raise InputError("field is constant.")
    # A mean is let pass if it is within five standard errors, or too small to matter.
    if abs(field.mean()) > max(0.05, 5 / field.size**0.5) * field.std():
        raise InputError(
            f"field has the mean {field.mean():.3g}, but the theory needs it centred. "
            "Subtract the mean, and add it to w in the teacher."
        )
    stacked, field = stacked - stacked[0], field - field.mean()
    stacked -= stacked.mean(0)
    covariance = stacked.T @ stacked / field.size
    _require_varied(covariance, sizes)
    return Given(covariance, field @ stacked / field.size, sizes, (stacked, field), 0.0)
