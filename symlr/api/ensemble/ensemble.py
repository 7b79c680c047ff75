"""Ensembles of learners with a convex loss.

The theory is that of Loureiro, Gerbelot, Refinetti, Sicuro and Krzakala, "Fluctuations, Bias, Variance & Ensemble of
Learners: Exact Asymptotics for Convex Losses in High-Dimension".
"""

from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from symlr.api.arguments import grid, grid_items, whole
from symlr.api.channel import ChannelSource, read_time_limit
from symlr.api.ensemble.exact import Symbolic
from symlr.api.ensemble.features import ArrayOrFile, FeatureRows, read_given
from symlr.api.ensemble.grid import (
    Number,
    Numbers,
    bounded,
    has_open_penalty,
    read_best_for,
    read_counts,
    read_settings,
)
from symlr.api.ensemble.model import (
    build_model,
    fingerprint,
    read_bagging,
    require_convex_team,
    team_size,
    warn_of_surprises,
)
from symlr.api.ensemble.parts import Parts
from symlr.api.ensemble.runs import Plan, experiment_of, read_trial, simulated_row
from symlr.api.ensemble.table import EnsembleTable
from symlr.api.parametric import Parametric, Values
from symlr.api.table import keeps_warnings
from symlr.api.teacher import is_given, read_teacher
from symlr.ensemble.measured import require_suited_rows
from symlr.ensemble.predictor import Theory
from symlr.ensemble.setting import EnsembleModel
from symlr.errors import InputError
from symlr.files import PathLike
from symlr.language.learners import Learners, read_activation, read_losses, several
from symlr.language.reading import Formula
from symlr.machine import require_memory
from symlr.printing.stored_names import stored_name
from symlr.progress import shows_progress
from symlr.sweeps.sweep import MAX_INSTANCES, generator, sweep
from symlr.symbolic.learning.loss import is_residual
from symlr.symbolic.limits import deadline
from symlr.symbolic.user_symbols import own_symbols

if TYPE_CHECKING:
    from distributed import Client

SAMPLES = 10
TEST_SIZE = 2000  # measures a rate of misclassification to about 0.01 in each instance
REPEATS = 8  # of sampled equations: enough for a standard error


class Ensemble(Symbolic, Parametric):
    """Learners on one set of data. Each minimises Σ ℓ(y, h) + penalty·|W|²/2 + l1·|W|₁, with h = W·u/√p.

    One loss in h on one activation describes any number of independent learners of one kind. Lists, `widths`, a
    coupled loss or given features describe a fixed team.

    Parameters
    ----------
    loss
        ``square``, ``logistic``, ``hinge``, ``huber(c)`` or a convex formula in ``y`` and ``h``; a list with one for
        each learner; or one formula in ``y`` and the scores ``h1``, ``h2``, ..., which trains them together.
    activation
        The formula φ in ``z`` of the random features u = φ(Fx/√d) − κ0, or a list. The default is ``erf(z)``.
    teacher, **channel
        The label: a formula in the field ``w`` and the noise ``z``, or a law that holds ``w``, with the keywords of
        `Channel`, such as `noise` and `likelihood`; or a `Channel`, or the result of `derive`. ``bernoulli(p)`` gives
        the labels 1 and -1. The default is ``w`` for a loss in y − h, and else ``sign(w)``.
    widths
        Each learner's number of features: as a multiple of p for random features, and as a count for given ones.
    covariance, field_covariance
        In place of random features: the covariance of all learners' stacked features, and theirs with the field.
    features, field
        Or rows to estimate those from: a matrix for each learner, and the teacher's field on each row.
    subsample, bootstrap
        Bagging: each learner draws its own ``subsample``·n of the n samples, with replacement under `bootstrap`.
    assume
        Inequalities on the parameters, such as ``"epsilon > 0"``, for exact results that depend on a sign.
    time_limit
        Seconds for each step of symbolic work; by default 60.

    Examples
    --------
    >>> ensemble = Ensemble("logistic", activation="erf(z)", teacher="sign(w)")
    >>> ensemble.kappa1**2
    4/(3*pi)
    >>> ensemble.predict(1e-4, n_over_d=2, p_over_n=[0.25, 1]).test_error_3.round(4)
    array([0.2818, 0.1971])
    """

    def __init__(
        self,
        loss: Formula | Sequence[Formula] = "square",
        *,
        activation: Formula | Sequence[Formula] = None,
        teacher: ChannelSource = None,
        widths: Numbers | None = None,
        covariance: ArrayOrFile | None = None,
        field_covariance: ArrayOrFile | None = None,
        features: FeatureRows | None = None,
        field: ArrayOrFile | None = None,
        subsample: Number = 1,
        bootstrap: bool = False,
        assume: Formula = None,
        time_limit: float | None = None,
        **channel: Any,
    ) -> None:
        seconds = read_time_limit(time_limit, teacher)
        self._given = read_given(covariance, field_covariance, features, field, widths)
        if self._given is not None and activation is not None:
            raise InputError("Given features take the place of the activation, so leave it out.")
        if activation is None:
            activation = "erf(z)"
        sources = [] if self._given else several(activation, "activation")
        with deadline.time_limit(seconds, "reading the formulas"):
            losses, activations = read_losses(loss), tuple(map(read_activation, sources))
            if not is_given(teacher, channel):
                teacher = "w" if all(map(is_residual, losses)) else "sign(w)"
            parts = Parts(Learners(losses, activations), read_teacher(teacher, seconds, **channel), seconds).assuming(
                assume
            )
        self._symbols = own_symbols([loss, activation, assume]) | parts.channel.symbols
        self._widths: Sequence[float] = []
        if self._given is not None:
            self._widths = self._given.widths
        elif widths is not None:
            self._widths = [bounded(width, "widths") for width in grid_items(widths, "widths")]
        self._count = team_size(losses, activations, self._widths, self._given is not None)
        self._bagging = read_bagging(subsample, bootstrap, losses)
        self._alike = self._count == 1 and self._given is None and not losses[0].coupled
        self._adopt(parts)

    def _adopt(self, parts: Parts) -> None:
        """Take these parts, and refuse at once what can be refused without more values."""
        self._parts = parts
        if not parts.parameters:
            parts.losses, parts.activations  # noqa: B018
            if parts.stated_losses[0].coupled:
                require_convex_team(parts)

    def _with_values(self, values: Values) -> Self:
        ensemble: Self = copy(self)
        ensemble._symbols = own_symbols(values.values()) | self._symbols
        ensemble._adopt(self._parts.subs(values))
        return ensemble

    def __repr__(self) -> str:
        return f"Ensemble({', '.join(f'{name}={value!r}' for name, value in self.words().items())})"

    @property
    def parts(self) -> Parts:
        """The loss, the activation and the teacher as the rest of the package uses them."""
        return self._parts

    def words(self) -> dict[str, object]:
        """Return what tells this ensemble from another, for its repr, its tables and its checkpoints."""
        words: dict[str, object] = {**self._parts.words()}
        if self._widths:
            words["widths"] = self._widths
        if self._bagging.is_random:
            words |= self._bagging._asdict()
        return words

    def _theory(self, rho: Number | None, repeats: int = REPEATS, rng: int | np.random.Generator | None = 0) -> Theory:
        rho = None if rho is None else bounded(rho, "rho")
        model = build_model(self._parts, self._count, self._widths, self._given, self._bagging, rho)
        rho = model.covariances.rho if model.covariances else rho or 1.0
        return Theory(model, rho, whole(repeats, "repeats", 2, 10_000), generator(rng))

    def _heading(self, theory: Theory) -> dict[str, object]:
        return self.words() | {"metric": "misclassification" if theory.labels.signs else "squared error"}

    def _require_suited_rows(self, model: EnsembleModel) -> None:
        if model.rows is not None:
            require_suited_rows(model, all(loss.is_quadratic for loss in self._parts.stated_losses))

    def plan(
        self,
        rho: Number | None = None,
        learners: Numbers | None = None,
        d: int | None = None,
        samples: int = SAMPLES,
        test_size: int = TEST_SIZE,
        jobs: int | None = None,
        **grids: Any,
    ) -> Plan:
        """Check the sizes of a simulation without running it. This is the first step of `simulate`."""
        theory, samples = self._theory(rho), whole(samples, "samples", 1, MAX_INSTANCES)
        settings = read_settings(theory.model, **grids)
        trial = read_trial(theory.model, settings, theory.labels.rho, d, test_size, read_counts(learners, theory.model))
        return Plan(theory, settings, trial, samples, None if jobs is None else whole(jobs, "jobs"))

    @keeps_warnings
    @shows_progress("predicting")
    def predict(
        self,
        penalty: Numbers | None = None,
        *,
        n_over_d: Numbers | None = None,
        p_over_n: Numbers | None = None,
        n: Numbers | None = None,
        rho: Number | None = None,
        learners: Numbers | None = None,
        l1: Numbers = 0,
        penalties: Numbers | None = None,
        best_for: Number | None = None,
        confidence: Numbers | None = None,
        repeats: int = REPEATS,
        rng: int | np.random.Generator | None = 0,
    ) -> EnsembleTable:
        """Solve the asymptotic equations at every combination of the grids.

        Parameters
        ----------
        penalty
            The ridge penalty on the summed loss: a number, a grid, or ``"best"``.
        n_over_d, p_over_n
            For random features, samples per input and features per sample; ``p_over_n="inf"`` is the kernel limit.
        n
            For given features, the number of samples.
        rho
            The variance of the teacher's field, by default 1.
        learners
            The sizes of ensemble whose errors are wanted, by default 1, 3, 5 and inf.
        l1
            The weight of the l1 penalty. Several are a grid or, for a team of two or more, one for each learner.
        penalties
            In place of `penalty`, one for each learner of a team.
        best_for
            The size of ensemble whose test error the best penalty minimises, by default 1.
        confidence
            A grid between 0 and 1, on whose square the joint density of two learners' confidences is wanted.
        repeats, rng
            Where the equations have to be sampled: the number of independent solutions to average, and their seed.

        Raises
        ------
        InputError
            If given rows of features are too few, or too far from normal. `simulate` takes such rows.
        UndecidedError
            If the equations do not converge at some setting.
        """
        theory = self._theory(rho, repeats, rng)
        settings = read_settings(
            theory.model, penalty, penalties=penalties, l1=l1, n_over_d=n_over_d, p_over_n=p_over_n, n=n
        )
        counts, heading, confidences = read_counts(learners, theory.model), self._heading(theory), None
        if confidence is not None:
            if not (self._alike and theory.labels.signs):
                raise InputError("Confidences belong to independent classifiers of one kind, with labels -1 and 1.")
            heading["confidence"] = confidences = np.array(grid(confidence, "confidence"))
            if confidences.size > 2000 or not ((confidences > 0) & (confidences < 1)).all():
                raise InputError("confidence needs at most 2000 values, each strictly between 0 and 1.")
        self._require_suited_rows(theory.model)
        rows = theory.rows(settings, read_best_for(best_for, theory.model, settings), counts, confidences)
        warn_of_surprises(self._parts, theory)
        if self._given is None:
            floors = self._parts.bayes_errors(theory.labels.rho, [setting.n_over_d for setting in settings])
            rows = [row | {"bayes_error": floor} for row, floor in zip(rows, floors, strict=True)]
        return EnsembleTable(rows, **heading)

    @keeps_warnings
    @shows_progress("simulating")
    def simulate(
        self,
        penalty: Numbers | None = None,
        *,
        n_over_d: Numbers | None = None,
        p_over_n: Numbers | None = None,
        n: Numbers | None = None,
        rho: Number | None = None,
        learners: Numbers | None = None,
        l1: Numbers = 0,
        penalties: Numbers | None = None,
        best_for: Number | None = None,
        d: int | None = None,
        samples: int = SAMPLES,
        test_size: int = TEST_SIZE,
        rng: int | np.random.Generator | None = None,
        jobs: int | None = None,
        checkpoint: PathLike | None = None,
        client: "Client | str | None" = None,
        progress: bool = False,
    ) -> EnsembleTable:
        """Train the learners, and measure what `predict` gives. Each ``name`` comes with a ``name_stderr``.

        The arguments of `predict` mean the same here. The others are:

        Parameters
        ----------
        d
            For random features, the number of inputs.
        samples
            The number of random instances at each setting.
        test_size
            The number of fresh inputs on which each instance is measured.
        rng
            A seed or a generator. The results do not depend on `jobs`.
        jobs
            Instances at a time; by default one for each core, as memory allows.
        checkpoint
            A file that records each finished instance, from which the same call resumes.
        client
            A Dask client or the address of a scheduler, to run the instances on.
        progress
            Whether to show a progress bar.
        """
        grids = {
            "penalty": penalty,
            "penalties": penalties,
            "l1": l1,
            "n_over_d": n_over_d,
            "p_over_n": p_over_n,
            "n": n,
        }
        theory, settings, trial, samples, jobs = self.plan(rho, learners, d, samples, test_size, jobs, **grids)
        if has_open_penalty(settings):  # the best penalty is a prediction
            self._require_suited_rows(theory.model)
        settings = theory.tuned(settings, read_best_for(best_for, theory.model, settings))
        memory = max(map(trial.memory, settings))
        if trial.d and not client:
            require_memory(memory, "One instance", "Lower d.")
        features = None if checkpoint is None else fingerprint(self._given)
        teacher = stored_name(str(self.words()["teacher"]), self._parts.channel.statement.laws)
        results = sweep(
            trial,
            settings,
            samples=samples,
            rng=rng,
            jobs=jobs,
            memory=memory,
            progress=progress,
            checkpoint=checkpoint,
            experiment=self.words() | {"teacher": teacher, "features": features} | experiment_of(trial, settings),
            client=client,
        )
        rows = [simulated_row(trial, setting, runs) for setting, runs in zip(settings, results, strict=True)]
        return EnsembleTable(rows, **self._heading(theory), samples=samples)
