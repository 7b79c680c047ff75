"""An ensemble's learners and teacher, with what is derived and compiled from them."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from functools import wraps
from typing import TypeVar, cast

import numpy as np
import sympy as sp

from symlr.api.channel import Channel
from symlr.api.parametric import Values, among
from symlr.api.spiked.priors import read_priors
from symlr.compiled.formula import constant
from symlr.compiled.learning.activation import CompiledActivation
from symlr.compiled.learning.label_law import CompiledLabelLaw, standard_label_law
from symlr.compiled.learning.loss import CompiledCoupledLoss, CompiledLoss
from symlr.ensemble.pooled import PooledLoss
from symlr.errors import InputError, SymlrError
from symlr.language.learners import Learners
from symlr.language.loss import LossStatement
from symlr.language.reading import Formula, read_values
from symlr.language.symbols import parameters_of
from symlr.printing.text import text
from symlr.priors.scalar import ScalarPrior
from symlr.single_index.predictor import IndexPredictor, is_within_reach
from symlr.symbolic.learning.activation import Activation, derive_activation
from symlr.symbolic.learning.coupled import ExactCoupledLoss, derive_coupled
from symlr.symbolic.learning.label_law import ExactLabelLaw, derive_label_law, with_likelihood
from symlr.symbolic.learning.label_signs import possible_labels, possible_labels_in_general
from symlr.symbolic.learning.loss import ExactLoss, derive_loss
from symlr.symbolic.learning.proximal import ProximalCase, proximal_cases
from symlr.symbolic.limits.deadline import working
from symlr.teachers.protocols import LabelLaw

AnyLoss = CompiledLoss | CompiledCoupledLoss | PooledLoss
_Result = TypeVar("_Result")


def _kept(derive: Callable[["Parts"], _Result]) -> Callable[["Parts"], _Result]:
    """Keep a result. The lock in Python 3.11's `cached_property` could deadlock with the turns that threads take."""

    @wraps(derive)
    def kept(parts: "Parts") -> _Result:
        if derive.__name__ not in vars(parts):
            vars(parts)[derive.__name__] = derive(parts)
        return cast(_Result, vars(parts)[derive.__name__])

    return kept


@dataclass(frozen=True, eq=False)
class Parts:
    """What the user typed. Each result is derived on first use, within `seconds`."""

    learners: Learners
    channel: Channel  # the teacher
    seconds: float

    def __getstate__(self) -> dict[str, object]:
        # What was derived holds numbers of a private mpmath context, which do not pickle.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def working(self, task: str) -> AbstractContextManager[None]:
        """Do one step of symbolic work, within the time limit and in turn with other threads."""
        return working(self.seconds, task)

    @property
    def stated_losses(self) -> tuple[LossStatement, ...]:
        """The losses as they were typed."""
        return self.learners.losses

    @property
    def parameters(self) -> list[sp.Symbol]:
        """The free parameters. One name may stand for several symbols, which differ in their assumptions."""
        return parameters_of(*self.learners.parameters, *self.channel.statement.parameters)

    def assuming(self, source: Formula) -> "Parts":
        """Return the parts with what these inequalities say of the parameters."""
        return Parts(self.learners.assuming(source, self.channel.statement.parameters), self.channel, self.seconds)

    def subs(self, values: Values) -> "Parts":
        """Return the parts with values for some parameters."""
        with self.working("reading the values"):
            named = {symbol.name: value for symbol, value in read_values(values, self.parameters).items()}
            learners = self.learners.subs(named)
        return Parts(learners, self.channel.subs(among(named, self.channel.parameters)), self.seconds)

    @property
    @_kept
    def teacher(self) -> ExactLabelLaw:
        """The law of the labels."""
        with self.working("analysing the teacher"):
            return derive_label_law(self.channel.statement)

    @property
    @_kept
    def activations(self) -> list[Activation]:
        """Each activation's moments."""
        with self.working("integrating the activation"):
            return [derive_activation(formula, self.learners.constraints) for formula in self.learners.activations]

    @property
    @_kept
    def losses(self) -> list[ExactLoss | ExactCoupledLoss]:
        """Each loss, for the labels that the teacher gives."""
        learners, statement = self.learners, self.channel.statement
        self.channel.require_declared([symbol.name for symbol in parameters_of(*learners.assumed)])
        law = None if statement.parameters else self.teacher  # a step of its own, with its own time
        with self.working("analysing the loss"):
            classes, signs = possible_labels(law) if law else possible_labels_in_general(statement)
            if learners.losses[0].coupled:
                return [derive_coupled(learners.losses[0], classes, signs)]
            return [derive_loss(loss, classes, signs, learners.constraints) for loss in learners.losses]

    @property
    @_kept
    def cases(self) -> list[list[ProximalCase]]:
        """Each loss's proximal map, by cases."""
        losses = [loss for loss in self.losses if isinstance(loss, ExactLoss)]
        if not losses:
            raise InputError("A coupled loss has no formula for its kinks, proximal map or force.")
        with self.working("solving for the proximal map"):
            return [proximal_cases(loss) for loss in losses]

    @property
    @_kept
    def compiled(self) -> tuple[LabelLaw, list[CompiledActivation], list[AnyLoss]]:
        """The teacher, the activations and the losses as functions of arrays."""
        if self.parameters:
            raise InputError(f"{self.parameters[0]} has no value: give it one, with subs or --set.")
        with self.working("compiling the ensemble"):
            law, losses = self.teacher, self.losses
            # Such a loss has a proximal map for each label, and only a rule by the likelihood has few labels.
            if any(isinstance(loss, ExactLoss) and not loss.residual for loss in losses):
                law = with_likelihood(law)
            activations = [CompiledActivation(activation) for activation in self.activations]
            return CompiledLabelLaw(law), activations, [_compiled(loss) for loss in losses]

    @property
    @_kept
    def _bayes_predictors(self) -> dict[float, IndexPredictor]:
        """The theory of Bayesian inference from this teacher, for each ρ that has been asked for."""
        return {}

    def bayes_errors(self, rho: float, ratios: Sequence[float]) -> list[float | None]:
        """Return the Bayes test error at each n/d, when θ is normal with variance `rho`. None is out of reach."""
        known = self._bayes_predictors
        try:
            if rho not in known and any(map(is_within_reach, ratios)):
                (prior,) = read_priors([(f"normal(0, {rho**0.5!r})", None)]).signal(1, 1, 1.0).priors
                with self.working("compiling the teacher"):
                    law = standard_label_law(self.channel.statement, rho)
                known[rho] = IndexPredictor(law, cast(ScalarPrior, prior))
            if rho in known:
                return known[rho].test_errors(ratios)
        except SymlrError:  # the learners' own errors stand without this floor
            pass
        return [None] * len(ratios)

    def words(self) -> dict[str, str | list[str]]:
        """Return the loss, the activation and the teacher as text."""
        losses = [loss.words(text) for loss in self.learners.losses]
        activations = [text(formula) for formula in self.learners.activations]
        teacher = re.sub(r"^Y [=~] |, z ~ normal\(0, 1\)$", "", str(self.channel))
        entries = {"loss": losses, "activation": activations, "teacher": [teacher]}
        return {name: items if len(items) > 1 else items[0] for name, items in entries.items() if items}


def _compiled(loss: ExactLoss | ExactCoupledLoss) -> AnyLoss:
    if isinstance(loss, ExactLoss):
        return CompiledLoss(loss)
    if loss.single is None:
        return CompiledCoupledLoss(loss)
    return PooledLoss(CompiledLoss(loss.single), np.array([constant(share) for share in loss.shares]))
