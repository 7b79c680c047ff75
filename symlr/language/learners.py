"""The learners of an ensemble as typed: their losses, their activations, and what is assumed of the parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sympy as sp

from symlr.errors import InputError
from symlr.language.assumptions import read_assumptions, restrict, settle
from symlr.language.functions import FUNCTIONS
from symlr.language.guard import require_real, substitute
from symlr.language.loss import LossStatement, read_loss
from symlr.language.reading import Formula, read_expression
from symlr.language.symbols import parameters_of, z

MAX_TEAM = 16  # the unknowns of joint training, and the pairs of other teams, grow as its square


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
        raise InputError(f"The activation must be a finite function of z, such as erf(z), not {formula}.")
    return formula


@dataclass(frozen=True)
class Learners:
    """One loss or one for each learner, and likewise the activations. There are none for given features.

    The formulas are read apart, so one name may stand for several symbols, which differ in their assumptions. Values
    and inequalities therefore go by name.
    """

    losses: tuple[LossStatement, ...]
    activations: tuple[sp.Expr, ...]
    assumed: tuple[sp.Basic, ...] = ()  # inequalities on these parameters and on the teacher's

    @property
    def parameters(self) -> list[sp.Symbol]:
        """The free parameters of the losses and the activations."""
        symbols: list[sp.Expr] = list(self.activations)
        for loss in self.losses:
            symbols += loss.parameters
        return parameters_of(*symbols)

    @property
    def constraints(self) -> tuple[sp.Basic, ...]:
        """The inequalities in the symbols of these formulas, as far as the signs of those leave them open."""
        return self._restricted({symbol.name: symbol for symbol in self.parameters})

    def assuming(self, source: Formula, of_teacher: Sequence[sp.Symbol]) -> "Learners":
        """Return the learners with what these inequalities say, which may name the teacher's parameters too."""
        stated = read_assumptions(source)
        named = {symbol.name for symbol in parameters_of(*stated)}
        signed, _ = settle(parameters_of(*self.parameters, *of_teacher), (), stated)
        return self._changed({old: new for old, new in signed.items() if old.name in named}, tuple(stated))

    def subs(self, values: Mapping[str, sp.Expr]) -> "Learners":
        """Return the learners with values for some parameters, refusing values that break an inequality."""
        chosen = {symbol: values[symbol.name] for symbol in self.parameters if symbol.name in values}
        learners = self._changed(chosen, self._restricted(values))
        for formula in learners.activations:
            require_real(formula, "With these values the activation")
        return learners

    def _restricted(self, values: Mapping[str, sp.Expr]) -> tuple[sp.Basic, ...]:
        return restrict(self.assumed, {s: values[s.name] for s in parameters_of(*self.assumed) if s.name in values})

    def _changed(self, change: dict[sp.Symbol, sp.Expr], assumed: tuple[sp.Basic, ...]) -> "Learners":
        activations = tuple(substitute(formula, change) for formula in self.activations)
        return Learners(tuple(loss.subs(change) for loss in self.losses), activations, assumed)
