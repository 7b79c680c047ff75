"""A fit from start to finish, which may first be scored on entries that it has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

from symlr.errors import InputError
from symlr.matrices.observed import Observations, random_mask
from symlr.pca.fit import Fitting
from symlr.pca.laws import ColumnLaw
from symlr.pca.preparation import Settings
from symlr.pca.results import FittedModel
from symlr.pca.sparse import is_large_and_sparse

_HIDDEN_SAMPLE = 1_000_000  # hidden entries that are scored


class Holdout(NamedTuple):
    """How well the hidden entries were predicted, with the components and by the offsets alone."""

    error: float | None  # root mean squared; None if Y has no mean
    log_likelihood: float  # the mean
    offsets_error: float | None
    offsets_log_likelihood: float


def fit_with_holdout(
    laws: Sequence[ColumnLaw], data: Observations, settings: Settings, share: float
) -> tuple[Fitting, Holdout | None]:
    """Return the finished fit of all entries. A `share` of them, which may be 0, is hidden until it has been scored."""
    if not share:
        fitting = Fitting(laws, data, settings)
        fitting.fit_offsets()
        fitting.fit_components()
        fitting.finish()
        return fitting, None
    if is_large_and_sparse(data):
        raise InputError("A sparse matrix this large is only embedded, which predicts no entry: leave out holdout.")
    is_hidden = random_mask(data.shape, data.symmetric, share, settings.rng)
    fitting = Fitting(laws, data, settings)
    everything, fitted = fitting.data, FittedModel.of(fitting.prepared)  # `fitted` follows the fit as it goes on
    only_hidden = everything.without(lambda rows, columns: ~is_hidden(rows, columns))
    hidden = only_hidden.stratified_sample(_HIDDEN_SAMPLE, settings.rng)
    if not len(hidden.values):
        raise InputError(f"A holdout of {share:g} hides none of the entries. Raise it.")

    fitting.see(everything.without(is_hidden))
    fitting.fit_offsets()
    fitting.finish()
    by_offsets = fitted.prediction_quality(hidden)
    fitting.fit_components()
    fitting.finish()
    by_components = fitted.prediction_quality(hidden)
    fitting.see(everything)
    fitting.finish()
    return fitting, Holdout(*by_components, *by_offsets)
