"""An ensemble's predictions: its equations solved at each setting, with the penalty tuned where it was left open."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from symlr.ensemble.coupled import probe_convexity
from symlr.ensemble.forces import Forces
from symlr.ensemble.labels import Labels
from symlr.ensemble.learner import Learner
from symlr.ensemble.measured import contradicted, overfitted, withheld
from symlr.ensemble.pooled import PooledLoss
from symlr.ensemble.quadrature import ORDERS
from symlr.ensemble.rows import EnsembleRow, flattened, nested
from symlr.ensemble.setting import EnsembleModel, Setting
from symlr.ensemble.spectra import LearnerState
from symlr.ensemble.team import Team, is_sampled
from symlr.ensemble.theory import SEARCHED, Continuation, best_penalty
from symlr.errors import InputError, UndecidedError, warn
from symlr.numerics.summary import summarise
from symlr.protocols import Array

_IMBALANCE = 1e-7  # a mean force above this share of its size is no error of the quadrature


@contextmanager
def _naming(setting: Setting) -> Iterator[None]:
    try:
        yield
    except UndecidedError as error:
        raise UndecidedError(f"At {setting}: {error}") from None


class Theory:
    """The equations of a model whose field has variance `rho`."""

    def __init__(self, model: EnsembleModel, rho: float, repeats: int, rng: np.random.Generator) -> None:
        self.model, self.labels = model, Labels(model.teacher, rho)
        losses = (model.coupled.loss,) if isinstance(model.coupled, PooledLoss) else model.losses
        forces = {loss: Forces(loss, model.bagging) for loss in losses}
        self._learners = [Learner(forces[loss], self.labels) for loss in losses]
        if model.coupled is not None and not losses:
            probe_convexity(model.coupled, model.teacher, rho)
        if self._is_idle():
            raise InputError(
                "A score of zero minimises this loss for every label, as far as floats can tell, so nothing is learnt."
            )
        self._solver: Continuation | Team
        if model.alike:
            self._solver = Continuation(self._learners[0], model.layers[0])
        else:
            self._solver = Team(model, self.labels, self._learners, repeats, rng)

    def _slopes_at_zero(self) -> tuple[Array, Array]:
        """Return the probability of each label, and the coupled loss's gradient there."""
        assert self.model.coupled is not None
        _, outputs, weights = self.labels.rule(ORDERS[0])
        return weights, self.model.coupled(outputs, np.zeros((outputs.size, self.model.count)))[1]

    def _is_idle(self) -> bool:
        if self._learners:
            return any(learner.is_idle() for learner in self._learners)
        return not self._slopes_at_zero()[1].any()

    def wants_intercept(self) -> bool:
        """Whether a constant added to the scores would lower the training loss."""
        if not self._learners:
            weights, slopes = self._slopes_at_zero()
            return bool((np.abs(weights @ slopes) > _IMBALANCE * (weights @ np.abs(slopes))).any())
        typical = LearnerState(1.0, 0.5 * math.sqrt(self.labels.rho), 1.0)
        return any(learner.imbalance(typical) > _IMBALANCE for learner in self._learners)

    def tuned(self, settings: Sequence[Setting], best_for: float) -> list[Setting]:
        """Return the settings, with each penalty that was left open set to the best for `best_for` learners."""
        result = [self._best(one, best_for) if math.isnan(one.penalties[0]) else one for one in settings]
        ends = [
            new for old, new in zip(settings, result, strict=True) if old is not new and new.penalties[0] in SEARCHED
        ]
        if ends:
            more = f", and at {len(ends) - 1} more" if len(ends) > 1 else ""
            warn(
                f"At {ends[0]}{more}, the test error is least at "
                f"{ends[0].penalties[0]:g}, the end of the range of penalties that is searched."
            )
        return result

    def _best(self, setting: Setting, count: float) -> Setting:
        if is_sampled(self.model, setting):
            raise InputError(
                "These equations are sampled, so the best penalty is not sought. Give a grid of penalties."
            )

        def at(penalty: float) -> Setting:
            return setting._replace(penalties=(penalty,) * self.model.count)

        with _naming(setting):
            return at(best_penalty(lambda penalty: self._solver.error(at(penalty), count)))

    def rows(
        self, settings: Sequence[Setting], best_for: float, counts: Sequence[float], confidence: Array | None
    ) -> list[EnsembleRow]:
        """Return the predictions at each setting, but for those that measured rows of features do not bear."""
        tuned, rows, freedoms = self.tuned(settings, best_for), [], []
        for setting in tuned:
            rows.append(self._row(setting, counts, confidence))
            freedoms.append(self._solver.freedom if isinstance(self._solver, Team) else 0.0)
        if self.model.rows is None:
            return rows
        solved = dict(zip(tuned, rows, strict=True))  # a setting with too many samples is checked at a smaller n
        void = overfitted(freedoms, len(self.model.rows[1]))
        others = {place: setting for place, setting in enumerate(tuned) if place not in void}
        void |= contradicted(
            self.model, others, lambda setting: solved.get(setting) or self._row(setting, counts, None)
        )
        return withheld(rows, settings, void)

    def _row(self, setting: Setting, counts: Sequence[float], confidence: Array | None) -> EnsembleRow:
        """Return the predictions at one setting."""
        head = setting.columns() | {"rho": self.labels.rho}
        with _naming(setting):
            if isinstance(self._solver, Continuation):
                return head | self._solver.row(setting, counts, confidence)
            runs = self._solver.runs(setting)
        if len(runs) == 1:
            return head | runs[0] | {"sampling_error": 0.0}
        summary = summarise([flattened(run) for run in runs])
        return head | nested(summary) | {"sampling_error": summary[f"test_error.{self.model.count}_stderr"]}
