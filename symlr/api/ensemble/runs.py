"""A simulation of an ensemble: its sizes, checked, and its rows."""

from collections.abc import Sequence
from typing import NamedTuple

from symlr.api.arguments import whole
from symlr.api.table import plain
from symlr.ensemble.designs import sizes
from symlr.ensemble.predictor import Theory
from symlr.ensemble.rows import EnsembleRow, nested
from symlr.ensemble.setting import EnsembleModel, Setting
from symlr.ensemble.trials import EnsembleTrial
from symlr.errors import InputError
from symlr.numerics.summary import Measurements, summarise

_MOST_TRAINED = 1000  # learners in one instance


class Plan(NamedTuple):
    """The arguments of a simulation, read and checked."""

    theory: Theory
    settings: list[Setting]
    trial: EnsembleTrial
    samples: int
    jobs: int | None


def read_trial(
    model: EnsembleModel,
    settings: Sequence[Setting],
    rho: float,
    d: int | None,
    test_size: int,
    counts: tuple[float, ...],
) -> EnsembleTrial:
    """Return what runs one instance, refusing sizes that cannot be simulated."""
    if (d is None) == (model.covariances is None):
        raise InputError("Simulating random features needs the number of inputs d, which given features do not take.")
    d = 0 if d is None else whole(d, "d", 2, 1e7)
    trial = EnsembleTrial(model, rho, d, whole(test_size, "test_size", 10, 1e9), counts)
    if trial.trained > _MOST_TRAINED:
        raise InputError(f"At most {_MOST_TRAINED} learners are trained, not {trial.trained}.")
    for setting in settings:
        if any(min(sizes(setting, d, layer.width)) < 1 for layer in model.layers):
            raise InputError(f"At {setting}, d = {d} leaves no samples or no features. Raise d.")
        n = setting.n or sizes(setting, d)[0]
        if model.bagging.size(n) < 1:
            raise InputError(f"At {setting}, a subsample of {model.bagging.subsample:g} leaves none of {n} samples.")
        if model.rows is not None and setting.n + 10 > len(model.rows[1]):
            raise InputError(f"Training on n = {setting.n} of the {len(model.rows[1])} rows leaves too few to test on.")
    return trial


def experiment_of(trial: EnsembleTrial, settings: Sequence[Setting]) -> dict[str, object]:
    """Return the sizes and the grid by which a checkpoint tells this sweep from another of the same ensemble."""
    stated = {"rho": trial.rho, "d": trial.d, "test_size": trial.test_size, "learners": trial.counts}
    return plain(stated | {"settings": [setting.columns() for setting in settings]})


def simulated_row(trial: EnsembleTrial, setting: Setting, runs: Sequence[Measurements]) -> EnsembleRow:
    """Return each measurement's mean and standard error at one setting."""
    row = setting.columns() | {"rho": trial.rho}
    if trial.d:
        n, p = sizes(setting, trial.d)
        row |= {"d": trial.d, "n": n, "p": p}
    return row | nested(summarise(runs))
