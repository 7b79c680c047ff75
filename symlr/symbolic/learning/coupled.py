"""A loss L(y, h1, ..., hK) that couples the outputs of several learners, who are then trained together.

As in Loureiro et al., a learner's output h_k is called its *score*, which has nothing to do with Fisher's.

The fixed-point equations need the gradient and the Hessian of L in the scores, and average them over random samples of
the K scores. But a loss of one weighted sum of the scores is in truth a loss in one score. It is analysed as that, and
so may have corners, and is averaged by quadrature:

>>> from symlr.language.loss import read_loss
>>> loss = derive_coupled(read_loss("abs(y - (h1 + h2)/2)"), (), (-1, 0, 1))
>>> loss.single.formula, loss.shares
(Abs(h - y), (1/2, 1/2))
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.loss import LossStatement, h, score
from symlr.language.symbols import y
from symlr.symbolic.algebra.tidy import multiply_out
from symlr.symbolic.learning.loss import ORDINARY_LABEL, ExactLoss, derive_loss, is_residual, shape_of
from symlr.symbolic.maps.smooth import SWITCHES
from symlr.symbolic.probe import Probe

_LINES = 3  # random lines through the scores on which a corner is sought; one would almost surely cross it
_MOST_LABELS = 4  # for which that is done
_RATES = (-3, -2, -1, 1, 2, 3, 4)  # at which a score may move along such a line


@dataclass(frozen=True)
class ExactCoupledLoss:
    """A loss in y and the `scores`. It has either a `gradient` and a `hessian`, or a `single` loss and `shares`."""

    formula: sp.Expr
    scores: tuple[sp.Symbol, ...]
    gradient: tuple[sp.Expr, ...] = ()  # which is continuous
    hessian: tuple[sp.Expr, ...] = ()  # row after row
    single: ExactLoss | None = None  # ℓ, if the formula is ℓ(y, Σ c_k h_k)
    shares: tuple[sp.Expr, ...] = ()  # the numbers c_k


def derive_coupled(statement: LossStatement, labels: Sequence[sp.Expr], signs: Sequence[int]) -> ExactCoupledLoss:
    """Analyse the loss for the listed `labels` or, if there are none, for all real labels with these `signs`."""
    formula, scores = statement.formula, tuple(score(k + 1) for k in range(statement.coupled))
    # A loss with free parameters is analysed again once they have values, and is only differentiated here.
    # The mean of a quadratic loss over the scores is exact as it is, so it is not searched for a sum.
    if not statement.parameters and not _is_quadratic(formula, scores):
        found = _as_loss_of_one_sum(formula, scores)
        # Under real labels, the averages of a loss in one score are quick only if it is a function of y − h.
        if found is not None and (labels or is_residual(found[0])):
            single, shares = found
            return ExactCoupledLoss(formula, scores, single=derive_loss(single, labels, signs), shares=shares)
    # Convexity is checked later, on the Hessian in numbers. That cannot see a corner, which only a switch can make.
    if not statement.parameters and formula.has(*SWITCHES):
        _require_no_corner(formula, scores, labels or [sign * ORDINARY_LABEL for sign in signs])
    # In terms of step functions, the derivatives hold nothing but steps and Dirac's delta.
    stepped = formula.replace(sp.sign, lambda u: 2 * sp.Heaviside(u) - 1)
    stepped = stepped.replace(sp.Abs, lambda u: u * (2 * sp.Heaviside(u) - 1))
    gradient = tuple(_derivative(stepped, one) for one in scores)
    hessian = tuple(_derivative(entry, one) for entry, one in product(gradient, scores))
    return ExactCoupledLoss(formula, scores, gradient, hessian)


def _derivative(continuous: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """Differentiate a continuous function. The deltas that its steps leave behind have no weight."""
    return continuous.diff(variable).replace(sp.DiracDelta, lambda *_: sp.S.Zero)


def _is_quadratic(formula: sp.Expr, scores: Sequence[sp.Symbol]) -> bool:
    if not formula.is_polynomial(*scores):
        return False
    return not any(formula.diff(a, b).has(*scores) for a, b in product(scores, scores))


def _is_linear(e: sp.Basic, scores: Sequence[sp.Symbol]) -> bool:
    """Whether it holds some scores, and only to the first power."""
    if not (isinstance(e, sp.Expr) and e.has(*scores) and e.is_polynomial(*scores)):
        return False
    return not any(e.diff(one).has(*scores) for one in scores)


def _as_loss_of_one_sum(
    formula: sp.Expr, scores: Sequence[sp.Symbol]
) -> tuple[LossStatement, tuple[sp.Expr, ...]] | None:
    """Return ℓ(y, h) and the numbers c_k, if the formula is ℓ(y, Σ c_k h_k).

    Each sum in the formula suggests some c_k. They are the right ones if all scores cancel once the first is written
    in terms of h = Σ c_k h_k and the others.
    """
    for total in sp.ordered(formula.atoms(sp.Add)):
        shares = _shares_in(total, scores)
        if shares is None:
            continue
        others = sum(share * one for share, one in zip(shares[1:], scores[1:], strict=True))
        single = formula.xreplace({scores[0]: (h - others) / shares[0]})
        single = single.replace(lambda e: _is_linear(e, scores), multiply_out)
        if not single.has(*scores):
            return LossStatement(single), shares
    return None


def _shares_in(total: sp.Expr, scores: Sequence[sp.Symbol]) -> tuple[sp.Expr, ...] | None:
    """Return the shares c_k of the scores in a sum that is linear in all of them, if their ratios are numbers."""
    if not _is_linear(total, scores):
        return None
    slopes = [total.diff(one) for one in scores]
    if 0 in slopes:
        return None
    # Scale so that y − Σ c_k h_k reads y − h, and any other sum so that c_1 = 1/K.
    is_difference = total.has(y) and total.diff(y).is_number
    unit = -total.diff(y) if is_difference else slopes[0] * len(scores)
    shares = tuple(sp.cancel(slope / unit) for slope in slopes)
    return shares if all(share.is_number for share in shares) else None


def _require_no_corner(formula: sp.Expr, scores: Sequence[sp.Symbol], labels: Sequence[sp.Expr]) -> None:
    """Refuse a loss that has a corner, or is not convex, along some lines in general position through the scores."""
    generator = random.Random(0)  # so that a loss is always accepted or always refused
    for label in list(labels)[:_MOST_LABELS] * _LINES:
        line = {one: sp.Rational(generator.randint(-9, 9), 7) + generator.choice(_RATES) * h for one in scores}
        path = ", ".join(f"{one} = {place}" for one, place in line.items())
        if shape_of(formula.xreplace({y: label, **line}), Probe(), f"at y = {label} along {path}").has_corner:
            raise UndecidedError(
                "This loss has a corner, which a coupled loss may have only if it depends on one sum of the "
                "scores. Use softplus(u) or max(0, u)**2 for max(0, u), or give each learner its own loss in h."
            )
