"""A finished fit along its principal axes, in the units of the data: what `FisherPCA` reports and does with it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from symlr.errors import InputError
from symlr.matrices.observed import Entries, Observations
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.pca import remarks
from symlr.pca.covariates import Standardisation
from symlr.pca.deviance import dispersions, explained_deviance
from symlr.pca.embedding import Embedding
from symlr.pca.fit import Fitting, Look
from symlr.pca.laws import LAW
from symlr.pca.model import LowRankModel
from symlr.pca.results import Axes, FittedModel, coefficients, principal_axes
from symlr.protocols import Array


class Attributes(NamedTuple):
    """Those of `FisherPCA`, which describes them. The ones that a fit leaves void are None."""

    n_components_: int
    singular_values_: Array
    scores_: Array
    score_variances_: Array | None
    components_: Array
    component_variances_: Array | None
    scale_: Array
    row_offset_: Array
    column_offset_: Array
    coef_: Array
    coef_stderr_: Array | None
    parameters_: dict[str, Any]
    dispersion_: Array | None
    converged_: bool
    n_iter_: int


class NewRows(NamedTuple):
    """Rows that the fit has not seen."""

    data: Observations  # as `FittedModel.as_seen` shows them
    design: Array  # their covariates z
    offsets: Array  # those that are known, in the units of the data; else zeros


@dataclass(frozen=True, eq=False)
class Decomposition:
    """What is kept of a `Fitting`. Of the data it holds only a sample."""

    fitted: FittedModel
    axes: Axes
    null: LowRankModel  # the fit with no components
    sample: Entries  # on which the deviance is measured
    embedding: Embedding | None  # if the fit stopped at the Fisher matrix
    looks: list[Look]

    @classmethod
    def of(cls, fitting: Fitting) -> "Decomposition":
        """Take the parts from a finished fit."""
        fitted, axes = FittedModel.of(fitting.prepared), principal_axes(fitting.model)
        return cls(fitted, axes, fitting.null, fitting.sample, fitting.embedding, fitting.looks)

    def attributes(self, fitting: Fitting, covariates: Standardisation) -> Attributes:
        """Return the results of the fit from which this was made."""
        model, (origin, unit, common) = self.fitted.model, self.fitted.units
        scale = unit / common
        scores, score_variances = model.side(ROWS).along(self.axes.to_scores)
        components, component_variances = (part.T for part in model.side(COLUMNS).along(self.axes.to_components))
        of_rows, of_columns = model.offsets()
        effects, variances = coefficients(model)
        to_data = unit[:, None] / covariates.spread
        parameters = {name: value if value.ndim else float(value) for name, value in self.fitted.parameters().items()}
        parameters.pop(LAW, None)
        found = Attributes(
            n_components_=model.rank,
            singular_values_=self.axes.values * common,
            scores_=scores * common,
            score_variances_=score_variances * common**2,
            components_=components * scale,
            component_variances_=component_variances * scale**2,
            scale_=scale,
            row_offset_=of_rows * common,
            column_offset_=origin + unit * of_columns - effects * to_data @ covariates.centre,
            coef_=effects * to_data,
            coef_stderr_=np.sqrt(variances) * to_data,
            parameters_=parameters,
            dispersion_=dispersions(fitting.family, fitting.data, model),
            converged_=fitting.converged,
            n_iter_=fitting.steps,
        )
        if self.embedding is None and not remarks.is_adrift(fitting):
            return found
        return found._replace(
            score_variances_=None,
            component_variances_=None,
            coef_stderr_=None,
            dispersion_=None,
            parameters_=dict.fromkeys(parameters),
        )

    def predictive(self) -> FittedModel:
        """Return the model, unless it only embeds the rows."""
        if self.embedding is not None:
            raise InputError(remarks.SPECTRAL)
        return self.fitted

    def shares_of_deviance(self) -> Array | None:
        """Return the share that each component explains, unless the fit only embeds."""
        if self.embedding is not None:
            return None
        if not self.fitted.model.rank:
            return np.zeros(0)
        return explained_deviance(self.fitted, self.null, self.axes, self.sample)

    def scores(self, rows: NewRows) -> Array:
        """Return the scores of new rows, with the columns held."""
        unit = self.fitted.units.common
        if self.embedding is not None:
            return self.embedding.factors(rows.data, rows.offsets / unit) @ self.axes.to_scores
        own = self.fitted.projected(rows.data, rows.design, rows.offsets / unit).model.side(ROWS)
        return own.mean[:, own.factors] @ self.axes.to_scores * unit

    def evidence(self, rows: NewRows) -> float:
        """Return a lower bound on the log-likelihood of new rows, for each entry."""
        fitted = self.predictive()
        return fitted.projected(rows.data, rows.design, rows.offsets / fitted.units.common).evidence(rows.data)

    def mean_from_scores(self, scores: Array, design: Array | None, offsets: Array | None) -> Array:
        """Return E[Y] for rows with these scores. Covariates and offsets that are None are the fitted rows' mean."""
        fitted = self.predictive()
        own, unit = fitted.model.side(ROWS), fitted.units.common
        lines = np.tile(own.mean.mean(axis=0), (len(scores), 1))
        lines[:, own.factors] = scores / unit @ np.linalg.pinv(self.axes.to_scores)
        if design is not None:
            lines[:, : own.covariates] = design
        if offsets is not None:
            level = np.mean(fitted.model.offsets()[ROWS] - own.mean[:, -1])  # the part of μ that `row_offset_` holds
            lines[:, -1] = offsets / unit - level
        return fitted.with_rows(lines).mean()
