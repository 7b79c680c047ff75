"""A loss that couples the scores of several learners: its gradient and its Hessian."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.loss import LossStatement, h, score
from symlr.language.symbols import y
from symlr.symbolic.learning.loss import shape_of
from symlr.symbolic.maps.smooth import SWITCHES
from symlr.symbolic.witness import Witness

_LINES = 3  # for each label


@dataclass(frozen=True)
class CoupledLoss:
    """A loss in y and `scores` with a continuous gradient."""

    formula: sp.Expr
    scores: tuple[sp.Symbol, ...]
    gradient: tuple[sp.Expr, ...]
    hessian: tuple[sp.Expr, ...]  # row after row


def derive_coupled(statement: LossStatement, labels: Sequence[sp.Expr], signs: Sequence[int]) -> CoupledLoss:
    """Differentiate the loss, refusing one that has a corner or is not convex along some lines through the scores."""
    formula, scores = statement.formula, tuple(score(k + 1) for k in range(statement.coupled))
    # The Hessian itself is checked numerically, so only formulas that may have a corner need this.
    if formula.has(*SWITCHES) and not statement.parameters:
        generator = random.Random(0)
        for label in list(labels or (sp.Rational(7 * sign, 10) for sign in signs))[:4] * _LINES:
            line = {
                s: sp.Rational(generator.randint(-9, 9), 7) + generator.choice((-3, -2, -1, 1, 2, 3, 4)) * h
                for s in scores
            }
            path = ", ".join(f"{s} = {e}" for s, e in line.items())
            shape = shape_of(formula.xreplace({y: label, **line}), Witness(), f"at y = {label} along {path}")
            if shape.has_corner:
                raise UndecidedError(
                    "A loss that couples learners needs a continuous gradient, and this one has a corner. "
                    "Round it off: use softplus(u) or max(0, u)**2 in place of max(0, u)."
                )

    def derivative(e: sp.Expr, s: sp.Symbol) -> sp.Expr:
        # The gradient is continuous, so the spikes that steps leave behind have no weight.
        return e.diff(s).replace(sp.DiracDelta, lambda *_: sp.S.Zero)

    stepped = formula.replace(sp.sign, lambda u: 2 * sp.Heaviside(u) - 1)
    stepped = stepped.replace(sp.Abs, lambda u: u * (2 * sp.Heaviside(u) - 1))
    gradient = tuple(derivative(stepped, s) for s in scores)
    return CoupledLoss(formula, scores, gradient, tuple(derivative(g, s) for g in gradient for s in scores))
