"""Whether rows of features and a field bear a prediction. Learners can be trained on them in any case.

A covariance from N rows fits those rows' own noise. A learner with k degrees of freedom picks that up, so its
predicted test error is too small by a share of about k/N.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np
from scipy.special import ndtri

from symlr.ensemble.rows import EnsembleRow, flattened
from symlr.ensemble.setting import EnsembleModel, Setting
from symlr.ensemble.trials import EnsembleTrial
from symlr.errors import InputError, UndecidedError, warn
from symlr.protocols import Array

# The share of a field's variance that its normal quantiles may leave unexplained. It is 0.36 for labels ±1.
_FAR_FROM_NORMAL = 0.05
_BY_CHANCE = 6  # over the number of rows: a further share that a normal sample hardly ever exceeds
_ROWS_PER_FREEDOM = 10  # which keeps the bias near a tenth at the worst, next to a peak of the test error
_ROWS_PER_FEATURE = 3  # with fewer, noise turns the weights of even a heavily penalised classifier
# By how much trained learners may miss a predicted test error: a share of it, and standard errors on top.
_SLACK, _SIGMAS = 0.15, 2
_FLOOR = 0.005  # of a rate of misclassification: a miss below this counts for nothing
_INSTANCES = (3, 9)  # trained at first, and then in addition if those leave a doubt
_TRAINING_SHARE = 2 / 3  # of the rows, at most; the rest are the test set
_TEST_SIZE = 2000  # or as many rows as are left
_SPOT_CHECKS = 3  # settings of a grid that are tried first, and that vouch for the rest
_OR_TRAIN = "simulate (--samples), which trains on the rows themselves"


class UnsuitedRowsError(InputError):
    """The theory cannot be applied to the given rows."""


def require_suited_rows(model: EnsembleModel, is_quadratic: bool) -> None:
    """Refuse rows that bear no prediction at any setting. `is_quadratic` says whether every loss is."""
    if model.rows is None or model.covariances is None:
        return
    field, widest = model.rows[1], max(model.covariances.widths)
    # Least squares on labels that are linear in the field sees only covariances, so the field's law does not matter.
    needs_only_covariances = is_quadratic and model.teacher.line is not None
    if not needs_only_covariances and (sign := _sign_of_another_law(field)):
        raise UnsuitedRowsError(
            f"field is far from normal: {sign}. The theory takes it to be normal. Give the teacher's field w, not the "
            f"labels that come from it, or use {_OR_TRAIN}."
        )
    if field.size < _ROWS_PER_FEATURE * widest:
        raise UnsuitedRowsError(
            f"{field.size} rows are too few to predict for {widest} features: the errors would come out too small. "
            f"Give {_ROWS_PER_FREEDOM * widest} rows, or use {_OR_TRAIN}."
        )


def _sign_of_another_law(field: Array) -> str | None:
    """Compare the sorted field with normal quantiles, as the Shapiro–Francia test does."""
    quantiles = ndtri((np.arange(field.size) + 5 / 8) / (field.size + 1 / 4))  # at Blom's positions
    correlation = np.corrcoef(np.sort(field) / np.abs(field).max(), quantiles)[0, 1]
    if 1 - correlation**2 <= _FAR_FROM_NORMAL + _BY_CHANCE / field.size:
        return None
    if (distinct := np.unique(field).size) ** 2 < field.size:
        return f"it takes only {distinct} values"
    return f"its correlation with normal quantiles is {correlation:.2f}"


def overfitted(freedoms: Sequence[float], measured: int) -> dict[int, str]:
    """Return why a setting is void, by its place, if it has too many degrees of freedom for `measured` rows."""
    most = max(freedoms)
    reason = (
        f"a learner has up to {most:.0f} degrees of freedom, and a covariance from {measured} rows would make its "
        f"errors too small. Give {math.ceil(_ROWS_PER_FREEDOM * most)} rows, raise the penalty, or use {_OR_TRAIN}."
    )
    return {place: reason for place, freedom in enumerate(freedoms) if _ROWS_PER_FREEDOM * freedom > measured}


def contradicted(
    model: EnsembleModel, settings: Mapping[int, Setting], predict: Callable[[Setting], EnsembleRow]
) -> dict[int, str]:
    """Return why a setting is void, by its place, if learners that are trained on the rows miss its prediction.

    No test of normality could say this: some features with heavy tails follow the theory, and some bounded ones do not.
    """
    assert model.rows is not None
    assert model.covariances is not None
    field = model.rows[1]
    trial = EnsembleTrial(model, model.covariances.rho, d=0, test_size=_TEST_SIZE, counts=())

    @cache
    def miss(setting: Setting) -> str | None:
        try:
            return _miss(trial, setting, flattened(predict(setting)))
        except UndecidedError:  # a solver that fails is no evidence against the prediction
            return None

    most = int(_TRAINING_SHARE * field.size)
    probes = {place: setting._replace(n=min(setting.n, most)) for place, setting in settings.items()}
    spots = np.array_split(list(probes), min(_SPOT_CHECKS, len(probes))) if probes else []
    if not any(miss(probes[places[len(places) // 2]]) for places in spots):
        return {}
    return {place: reason for place, probe in probes.items() if (reason := miss(probe))}


def _miss(trial: EnsembleTrial, setting: Setting, predicted: Mapping[str, float]) -> str | None:
    """Train a few instances, and a few more unless they bear out the test error. Return the miss in words."""
    name, rng = f"test_error.{trial.model.count}", np.random.default_rng(0)
    expected, errors = predicted[name], []
    floor = _FLOOR if trial.has_signs else 0.0
    for count in _INSTANCES:
        errors += [trial(setting, rng)[name] for _ in range(count)]
        found = float(np.mean(errors))
        excess = abs(found - expected) - _SLACK * max(found, expected) - floor
        if excess <= 0:
            return None
    if excess <= _SIGMAS * np.std(errors, ddof=1) / len(errors) ** 0.5:
        return None
    return (
        f"the features are too few for the theory, or too far from normal. At {setting} it gives the test error "
        f"{expected:.3g}, and learners that are trained on the rows reach {found:.3g}. Use {_OR_TRAIN}."
    )


def withheld(rows: Sequence[EnsembleRow], settings: Sequence[Setting], void: Mapping[int, str]) -> list[EnsembleRow]:
    """Empty the rows at the places that are `void`, and give the reason. Refuse if that leaves none."""
    if not void:
        return list(rows)
    reason = next(iter(void.values()))
    if len(void) == len(rows):
        raise UnsuitedRowsError(f"These rows bear no prediction: {reason}")
    warn(f"The predictions at {len(void)} of {len(rows)} settings are withheld: {reason}")
    return [_emptied(row, settings[place]) if place in void else row for place, row in enumerate(rows)]


def _emptied(row: EnsembleRow, setting: Setting) -> EnsembleRow:
    """Keep only what the user set, so a penalty that was sought is emptied too."""
    empty: EnsembleRow = {name: dict.fromkeys(one) if isinstance(one, Mapping) else None for name, one in row.items()}
    kept = setting.columns().keys() - ({"penalty"} if math.isnan(setting.penalties[0]) else set())
    return empty | {name: row[name] for name in (*kept, "rho")}
