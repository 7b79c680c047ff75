"""An ensemble's loss, activation and teacher: read, derived exactly, and compiled."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import wraps
from typing import TypeVar, cast

import numpy as np
import sympy as sp

from symlr.api.channel import Channel
from symlr.compiled.formula import constant
from symlr.compiled.learning.activation import CompiledActivation
from symlr.compiled.learning.loss import CompiledCoupledLoss, CompiledLoss
from symlr.compiled.learning.teacher import CompiledTeacher
from symlr.ensemble.pooled import PooledLoss
from symlr.errors import InputError
from symlr.language.assumptions import read_assumptions, restrict, settle
from symlr.language.channel import Statement
from symlr.language.functions import FUNCTIONS
from symlr.language.guard import require_real, substitute
from symlr.language.loss import LossStatement, read_loss
from symlr.language.reading import Formula, read_expression, read_values
from symlr.language.symbols import parameters_of, z
from symlr.precise.context import precision
from symlr.printing.text import text
from symlr.symbolic.learning.activation import Activation, derive_activation
from symlr.symbolic.learning.coupled import ExactCoupledLoss, derive_coupled
from symlr.symbolic.learning.loss import ExactLoss, derive_loss, is_residual
from symlr.symbolic.learning.proximal import ProximalCase, proximal_cases
from symlr.symbolic.learning.teacher import ExactTeacher, derive_teacher, labels_in_general, signs_of
from symlr.symbolic.limits.deadline import time_limit

MAX_TEAM = 16  # the unknowns of joint training, and the pairs of other teams, grow as its square
AnyLoss = CompiledLoss | CompiledCoupledLoss | PooledLoss
_Result = TypeVar("_Result")


def several(value: Formula | Sequence[Formula], name: str) -> list[Formula]:
    """Return the items of a list or a tuple, or else the one value."""
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not 0 < len(items) <= MAX_TEAM:
        raise InputError(f"{name} needs between 1 and {MAX_TEAM} entries, not {len(items)}.")
    return items


def read_losses(source: Formula | Sequence[Formula]) -> tuple[LossStatement, ...]:
    """Read one loss, or one for each learner."""
    losses = tuple(map(read_loss, several(source, "loss")))
    if len(losses) > 1 and any(loss.coupled for loss in losses):
        raise InputError("A loss in h1, h2, ... is the whole team's, so it must be the only one. Add the terms up.")
    return losses


def read_activation(source: Formula) -> sp.Expr:
    """Read a formula in z, or the bare name of a function."""
    if isinstance(source, str) and source.strip() in FUNCTIONS:
        source += "(z)"
    formula = read_expression(source, "The activation", [z])
    if not formula.has(z) or formula.has(sp.oo, -sp.oo):
        raise InputError(f"The activation must be a finite function of z, such as erf(z), not {text(formula)}.")
    return formula


def read_teacher(
    teacher: Formula | Channel,
    losses: Sequence[LossStatement],
    noise: Formula,
    noise_support: Formula,
    likelihood: Formula,
    assume: Formula = None,
) -> Channel:
    """Read a formula, a likelihood or a `Channel`."""
    if isinstance(teacher, Channel):
        options = {"noise": noise, "noise_support": noise_support, "likelihood": likelihood, "assume": assume}
        if given := [name for name, value in options.items() if value is not None]:
            raise InputError(f"The teacher is a Channel already, so leave out {given[0]}.")
        law = _as_teacher(teacher)
        return law if law.statement.law.name == "bernoulli" else teacher  # a likelihood may draw in another order
    if teacher is not None and likelihood is not None:
        raise InputError("Give the teacher as a formula or as a likelihood, not as both.")
    if teacher is None and likelihood is None:
        teacher = "w" if all(map(is_residual, losses)) else "sign(w)"
    channel = Channel(teacher, likelihood=likelihood, noise=noise, noise_support=noise_support, assume=assume)
    formula = channel.statement.formula
    if noise is not None and formula is not None and not channel.statement.noises:
        raise InputError("noise is the law of z, which this teacher does not hold. Write it as in w + z.")
    return _as_teacher(channel)


def _as_teacher(channel: Channel) -> Channel:
    """Return a channel that is one draw as a likelihood, so that a `bernoulli` gives the labels ±1 however typed."""
    teacher = copy(channel)
    teacher.statement = channel.statement.as_likelihood()
    return teacher


def _compiled(loss: ExactLoss | ExactCoupledLoss) -> AnyLoss:
    if isinstance(loss, ExactLoss):
        return CompiledLoss(loss)
    if loss.single is None:
        return CompiledCoupledLoss(loss)
    return PooledLoss(CompiledLoss(loss.single), np.array([constant(share) for share in loss.shares]))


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

    stated_losses: tuple[LossStatement, ...]
    stated_activations: tuple[sp.Expr, ...]
    channel: Channel
    seconds: float
    assumed: tuple[sp.Basic, ...] = ()  # inequalities on the parameters

    def __getstate__(self) -> dict[str, object]:
        # What was derived holds numbers of a private mpmath context, which do not pickle.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @contextmanager
    def working(self, task: str) -> Iterator[None]:
        """Do one step of symbolic work, within the time limit and in turn with other threads."""
        with time_limit(self.seconds, task), precision():
            yield

    @property
    def stated_teacher(self) -> Statement:
        """The teacher's channel."""
        return self.channel.statement

    @property
    def parameters(self) -> list[sp.Symbol]:
        """The free parameters. One name may stand for several symbols, which differ in their assumptions."""
        in_losses = [symbol for loss in self.stated_losses for symbol in loss.parameters]
        return parameters_of(*in_losses, *self.stated_activations, *self.stated_teacher.parameters)

    def assuming(self, source: Formula) -> "Parts":
        """Return the parts with what these inequalities say of the parameters."""
        stated = read_assumptions(source)
        signed, _ = settle(self.parameters, (), stated)
        named = {symbol.name for symbol in parameters_of(*stated)}
        signed = {old: new for old, new in signed.items() if old.name in named}
        return replace(
            self,
            stated_losses=tuple(loss.subs(signed) for loss in self.stated_losses),
            stated_activations=tuple(substitute(formula, signed) for formula in self.stated_activations),
            assumed=tuple(stated),
        )

    def _constraints(self) -> tuple[sp.Basic, ...]:
        """Return the inequalities in the symbols of the losses and activations, as far as signs leave them open."""
        own = [*(s for loss in self.stated_losses for s in loss.parameters), *parameters_of(*self.stated_activations)]
        return self._restricted({symbol.name: symbol for symbol in own})

    def _restricted(self, named: Mapping[str, sp.Expr]) -> tuple[sp.Basic, ...]:
        return restrict(self.assumed, {s: named[s.name] for s in parameters_of(*self.assumed) if s.name in named})

    def subs(self, values: Mapping[str | sp.Symbol, Formula]) -> "Parts":
        """Return the parts with values for some parameters."""
        with self.working("reading the values"):
            named = {symbol.name: value for symbol, value in read_values(values, self.parameters).items()}
            chosen = {symbol: named[symbol.name] for symbol in self.parameters if symbol.name in named}
            assumed = self._restricted(named)
            activations = tuple(substitute(formula, chosen) for formula in self.stated_activations)
            for formula in activations:
                require_real(formula, "With these values the activation")
            losses = tuple(loss.subs(chosen) for loss in self.stated_losses)
        channel = self.channel.subs({name: named[name] for name in self.channel.parameters if name in named})
        return replace(self, stated_losses=losses, stated_activations=activations, channel=channel, assumed=assumed)

    @property
    @_kept
    def teacher(self) -> ExactTeacher:
        """The law of the labels."""
        with self.working("analysing the teacher"):
            return derive_teacher(self.stated_teacher)

    @property
    @_kept
    def activations(self) -> list[Activation]:
        """Each activation's moments."""
        with self.working("integrating the activation"):
            return [derive_activation(formula, self._constraints()) for formula in self.stated_activations]

    @property
    @_kept
    def losses(self) -> list[ExactLoss | ExactCoupledLoss]:
        """Each loss, for the labels that the teacher gives."""
        self.channel.require_declared([symbol.name for symbol in parameters_of(*self.assumed)])
        teacher = None if self.stated_teacher.parameters else self.teacher
        with self.working("analysing the loss"):
            labels, signs = (teacher.labels, signs_of(teacher)) if teacher else labels_in_general(self.stated_teacher)
            return [
                derive_coupled(loss, labels, signs)
                if loss.coupled
                else derive_loss(loss, labels, signs, self._constraints())
                for loss in self.stated_losses
            ]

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
    def compiled(self) -> tuple[CompiledTeacher, list[CompiledActivation], list[AnyLoss]]:
        """The teacher, the activations and the losses as functions of arrays."""
        if self.parameters:
            raise InputError(f"{self.parameters[0]} has no value: give it one, with subs or --set.")
        with self.working("compiling the ensemble"):
            losses = list(map(_compiled, self.losses))
            return CompiledTeacher(self.teacher), [CompiledActivation(one) for one in self.activations], losses

    def words(self) -> dict[str, str | list[str]]:
        """Return the loss, the activation and the teacher as text."""
        losses = [loss.words(text) for loss in self.stated_losses]
        activations = [text(formula) for formula in self.stated_activations]
        teacher = re.sub(r"^Y [=~] |, z ~ normal\(0, 1\)$", "", str(self.channel))
        entries = {"loss": losses, "activation": activations, "teacher": [teacher]}
        return {name: items if len(items) > 1 else items[0] for name, items in entries.items() if items}
