"""Whether rows of features and a field bear a prediction. Learners can be trained on them in any case.

A covariance from N rows fits those rows' own noise. A learner with k degrees of freedom picks that up, so its
predicted test error is too small by a share of about k/N.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtri

from symlr.api.ensemble.parts import Parts
from symlr.ensemble.rows import EnsembleRow
from symlr.ensemble.setting import EnsembleModel, Setting
from symlr.errors import InputError, warn
from symlr.language.symbols import y
from symlr.protocols import Array

# The share of a field's variance that its normal quantiles may leave unexplained. It is 0.36 for labels ±1.
_FAR_FROM_NORMAL = 0.05
_BY_CHANCE = 6  # over the number of rows: a further share that a normal sample hardly ever exceeds
_ROWS_PER_FREEDOM = 10  # which keeps the bias near a tenth at the worst, next to a peak of the test error
_ROWS_PER_FEATURE = 3  # with fewer, noise turns the weights of even a heavily penalised classifier
# The variance of the rows' squared lengths, over their squared mean, beyond that of normal rows. It is under 0.1 for
# random features of tanh or relu. From about 1 on, trained learners miss the predictions by a fifth and more.
_HEAVY_TAILS = 1.0
_FAINT = 0.1  # of the mean variance: directions with less count for little, as they do under a penalty
_OR_TRAIN = "simulate (--samples), which trains on the rows themselves"


class UnsuitedRowsError(InputError):
    """The theory cannot be applied to the given rows."""


def require_suited_rows(parts: Parts, model: EnsembleModel) -> None:
    """Refuse rows that bear no prediction at any setting."""
    if model.rows is None or model.covariances is None:
        return
    field, widest = model.rows[1], max(model.covariances.widths)
    if not _needs_only_covariances(parts, model) and (sign := _sign_of_another_law(field)):
        raise UnsuitedRowsError(
            f"field is far from normal: {sign}. The theory takes it to be normal. Give the teacher's field w, not the "
            f"labels that come from it, or use {_OR_TRAIN}."
        )
    if field.size < _ROWS_PER_FEATURE * widest:
        raise UnsuitedRowsError(
            f"{field.size} rows are too few to predict for {widest} features: the errors would come out too small. "
            f"Give {_ROWS_PER_FREEDOM * widest} rows, or use {_OR_TRAIN}."
        )

    for number, block in enumerate(model.covariances.blocks, 1):
        if _has_heavy_tails(model.rows[0][:, block]):
            raise UnsuitedRowsError(
                f"The features of learner {number} are far from normal: a few rows are much longer than the rest. The "
                f"theory takes them to be normal. Bound or transform them, or use {_OR_TRAIN}."
            )


def _has_heavy_tails(features: Array) -> bool:
    """Compare the scatter of the whitened rows' squared lengths with that of normal rows, as Mardia's test does."""
    features = features / np.abs(features).max()
    values, vectors = np.linalg.eigh(features.T @ features / len(features))
    weights = 1 / (values + _FAINT * values.mean())
    lengths, shares = np.square(features @ vectors) @ weights, values * weights
    if_normal = 2 * shares @ shares / shares.sum() ** 2
    by_chance = _BY_CHANCE * if_normal * math.sqrt(6 / len(features))  # for one feature, six errors of its kurtosis
    return bool(lengths.var() / lengths.mean() ** 2 > if_normal + by_chance + _HEAVY_TAILS)


def _needs_only_covariances(parts: Parts, model: EnsembleModel) -> bool:
    """Whether it is least squares on labels that are linear in the field, whose law then does not matter."""
    for loss in parts.stated_losses:
        polynomial = loss.formula.as_poly(*(loss.formula.free_symbols | {y}))
        if polynomial is None or polynomial.total_degree() > 2:
            return False
    return model.teacher.line is not None


def _sign_of_another_law(field: Array) -> str | None:
    """Compare the sorted field with normal quantiles, as the Shapiro–Francia test does."""
    quantiles = ndtri((np.arange(field.size) + 5 / 8) / (field.size + 1 / 4))  # at Blom's positions
    correlation = np.corrcoef(np.sort(field) / np.abs(field).max(), quantiles)[0, 1]
    if 1 - correlation**2 <= _FAR_FROM_NORMAL + _BY_CHANCE / field.size:
        return None
    if (distinct := np.unique(field).size) ** 2 < field.size:
        return f"it takes only {distinct} values"
    return f"its correlation with normal quantiles is {correlation:.2f}"


def without_overfitted(
    rows: Sequence[EnsembleRow], settings: Sequence[Setting], freedoms: Sequence[float], measured: int
) -> list[EnsembleRow]:
    """Empty each row whose learners have too many degrees of freedom for a covariance from `measured` rows.

    Only what the user set is kept of it, so a penalty that was sought is emptied too.
    """
    void = [place for place, freedom in enumerate(freedoms) if _ROWS_PER_FREEDOM * freedom > measured]
    if not void:
        return list(rows)
    most = max(freedoms)
    reason = (
        f"a learner has up to {most:.0f} degrees of freedom, and a covariance from {measured} rows would make its "
        f"errors too small. Give {math.ceil(_ROWS_PER_FREEDOM * most)} rows, raise the penalty, or use {_OR_TRAIN}."
    )
    if len(void) == len(rows):
        raise UnsuitedRowsError(f"The rows are too few: {reason}")
    warn(f"The predictions at {len(void)} of {len(rows)} settings are withheld: there {reason}")
    return [_emptied(row, settings[place]) if place in void else row for place, row in enumerate(rows)]


def _emptied(row: EnsembleRow, setting: Setting) -> EnsembleRow:
    empty: EnsembleRow = {name: dict.fromkeys(one) if isinstance(one, Mapping) else None for name, one in row.items()}
    kept = setting.columns().keys() - ({"penalty"} if math.isnan(setting.penalties[0]) else set())
    return empty | {name: row[name] for name in (*kept, "rho")}
