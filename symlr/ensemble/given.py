"""Features that the user supplies: their covariances, stated or measured on rows, and checked."""

from typing import NamedTuple

import numpy as np

from symlr.ensemble.covariances import Covariances
from symlr.errors import InputError
from symlr.machine import require_memory
from symlr.protocols import Array

_ROUNDING = 1e-6  # relative, so that matrices that were stored in float32 pass
_COPIES = 12  # matrices of the covariance's size that the solvers hold at once


class Given(NamedTuple):
    """The covariance of the stacked features, and theirs with the field. `rows` if they were measured."""

    covariance: Array
    field_covariance: Array
    widths: list[int]
    rows: tuple[Array, Array] | None
    least_rho: float  # the variance of the field that the features explain
    order: Array | None = None  # that sorts the rows by their names, if they have any

    def rows_to_draw(self) -> tuple[Array, Array] | None:
        """Return the rows, in the order of their names if they have any."""
        if self.rows is None or self.order is None:
            return self.rows
        return self.rows[0][self.order], self.rows[1][self.order]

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


def _widths(widths: list[int] | None, total: int) -> list[int]:
    """Return each learner's number of features. By default one learner has them all."""
    result = widths or [total]
    if sum(result) != total:
        raise InputError(f"widths add up to {sum(result)}, but there are {total} features.")
    require_memory(_COPIES * 8.0 * total**2, f"A covariance of {total} features")
    return result


def _require_varied(covariance: Array, widths: list[int]) -> None:
    for k, variances in enumerate(np.split(covariance.diagonal(), np.cumsum(widths)[:-1])):
        if not (variances > 1e-200).any():
            raise InputError(f"The features of learner {k + 1} do not vary.")


def from_covariances(covariance: Array, signal: Array, widths: list[int] | None) -> Given:
    """Check a stated covariance of the features, and the `signal`, which is theirs with the field."""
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


def from_rows(matrices: list[Array], field: Array, widths: list[int] | None) -> Given:
    """Measure the covariances on rows: a matrix for each learner, or one that `widths` splits, and the field."""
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
