"""Running the fit of `FisherPCA`, and reading its attributes off the result."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from symlr.api.pca_covariates import CovariateCoding
from symlr.api.table import Fields
from symlr.errors import InputError
from symlr.kernels.switch import repays
from symlr.matrices.observed import Observations, random_mask
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.pca.averages import NODES, WEIGHTS, linear_averages
from symlr.pca.deviance import dispersions
from symlr.pca.fit import Fitting
from symlr.pca.laws import LAW, ColumnLaw
from symlr.pca.preparation import Settings
from symlr.pca.remarks import is_adrift
from symlr.pca.results import Axes, FittedModel, coefficients
from symlr.pca.sparse import is_large_and_sparse

_EVALUATIONS = 150  # of each entry in a fit: three nodes, two sides and about 25 rounds
_HIDDEN_SAMPLE = 1_000_000  # hidden entries that are scored


def _with_averaging(law: ColumnLaw, data: Observations) -> ColumnLaw:
    """Give a law a quicker way to G and H, if there is one that repays."""
    family = copy(law.family)
    if law.is_linear:
        family.averaging = partial(linear_averages, law.family)
    elif repays(_EVALUATIONS * sum(data.counts)):
        from symlr.compiled.fused.family import averaging_kernel

        family.averaging = averaging_kernel(family, list(zip(NODES, WEIGHTS, strict=True)))
    return replace(law, family=family)


def run(
    laws: Sequence[ColumnLaw], data: Observations, settings: Settings, share: float
) -> tuple[Fitting, Fields | None]:
    """Return the finished fit, and how well it predicted a share of the entries before it saw them."""
    if is_large_and_sparse(data):
        if share:
            raise InputError("A sparse matrix this large is only embedded, which predicts no entry: leave out holdout.")
    elif len(laws) == 1:
        laws = [_with_averaging(laws[0], data)]
    if not share:
        fitting = Fitting(laws, data, settings)
        fitting.fit_offsets()
        fitting.fit_components()
        fitting.finish()
        return fitting, None
    is_hidden = random_mask(data.shape, data.symmetric, share, settings.rng)
    fitting = Fitting(laws, data, settings)
    whole_data, fitted = fitting.data, FittedModel.of(fitting.prepared)
    hidden = whole_data.without(lambda rows, columns: ~is_hidden(rows, columns)).stratified_sample(
        _HIDDEN_SAMPLE, settings.rng
    )
    if not len(hidden.values):
        raise InputError(f"A holdout of {share:g} hides none of the entries. Raise it.")
    fitting.see(whole_data.without(is_hidden))
    fitting.fit_offsets()
    fitting.finish()
    plain = fitted.prediction_quality(hidden)
    fitting.fit_components()
    fitting.finish()
    found = fitted.prediction_quality(hidden)
    fitting.see(whole_data)
    fitting.finish()
    names = ("error", "log_likelihood", "offsets_error", "offsets_log_likelihood")
    return fitting, Fields(zip(names, (*found, *plain), strict=True))


def attributes(fitting: Fitting, fitted: FittedModel, axes: Axes, coding: CovariateCoding) -> dict[str, Any]:
    """Return the estimator's attributes, in the units of the data. Those that the fit leaves void are None."""
    model, (origin, unit, common) = fitted.model, fitted.units
    scale = unit / common
    scores, score_variances = model.side(ROWS).along(axes.to_scores)
    components, component_variances = (part.T for part in model.side(COLUMNS).along(axes.to_components))
    of_rows, of_columns = model.offsets()
    effects, variances = coefficients(model)
    to_data = unit[:, None] / coding.spread
    parameters = {name: value if value.ndim else float(value) for name, value in fitted.parameters().items()}
    parameters.pop(LAW, None)
    found: dict[str, Any] = {
        "n_components_": model.rank,
        "singular_values_": axes.values * common,
        "scores_": scores * common,
        "score_variances_": score_variances * common**2,
        "components_": components * scale,
        "component_variances_": component_variances * scale**2,
        "scale_": scale,
        "row_offset_": of_rows * common,
        "column_offset_": origin + unit * of_columns - effects * to_data @ coding.centre,
        "coef_": effects * to_data,
        "coef_stderr_": np.sqrt(variances) * to_data,
        "parameters_": parameters,
        "dispersion_": dispersions(fitted, fitting.data),
        "converged_": fitting.converged,
        "n_iter_": fitting.steps,
    }
    if fitting.embedding is not None or is_adrift(fitting):
        found |= dict.fromkeys(("score_variances_", "component_variances_", "coef_stderr_", "dispersion_"))
        found["parameters_"] = dict.fromkeys(parameters)
    return found
