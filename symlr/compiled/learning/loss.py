"""A loss ℓ(y, h) and its first two derivatives in the score h, on arrays.

The solvers read them far out in the tails. With little regularisation the scores reach thousands, where the logistic
loss log(1 + exp(−y h)) has the curvature exp(h)/(1 + exp(h))², which is ∞/∞ as written.

Most losses are functions of one variable: either of h − y, as the squared loss is, or of h for each of a few labels.
They are evaluated just as a score is, by `CompiledPiece`. A loss that truly has several variables is evaluated as
written, and by `Stable` where that fails.

>>> from symlr.language.loss import LossStatement
>>> from symlr.symbolic.learning.loss import derive_loss
>>> logistic = CompiledLoss(derive_loss(LossStatement(sp.log(1 + sp.exp(-y * h))), [-sp.S.One, sp.S.One]))
>>> [row.tolist() for row in logistic.derivatives(1.0, np.array([0.0, -1000.0]))]
[[-0.5, -1.0], [0.25, 0.0]]
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import sympy as sp

from symlr.compiled.formula import ArrayFormula, constant
from symlr.compiled.score.parts import CompiledPiece
from symlr.compiled.stable.function import Stable
from symlr.language.loss import h
from symlr.language.symbols import y
from symlr.numerics.entrywise import patched
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.stable.rewriting import stable_form
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import factored, tidy
from symlr.symbolic.learning.coupled import ExactCoupledLoss
from symlr.symbolic.learning.loss import ConvexFunction, ExactLoss
from symlr.symbolic.maps.linear import linear_parts
from symlr.symbolic.maps.smooth import Piece

Rows = Callable[[Array, Array], list[Array]]  # from labels and scores to some functions' values

_BULK = -1.9, -0.8, 0.13, 0.9, 2.1  # typical scores; none is round, so none falls on a kink
_SCALE = 1e-4  # a table's error is absolute below a hundredth of this, and is then under 1e-16
_FAR = 1e200  # a range that reaches this has passed the last probe, and need not be tested
_LOSES_DIGITS_UNSEEN = sp.log, sp.erf, sp.erfc  # as log(cosh(u)) does near 0, and 1 + erf(u) far below it


class _InSeveralVariables:
    """Formulas in y and the scores. They are evaluated together, sharing their common parts.

    A formula that can lose its digits with no overflow to show for it is taken in its stable form. The others are
    quicker as written, and an entry of theirs that overflows is passed to `Stable`. Cancellation does not count: a
    slope passes through zero, and the solvers look for it.
    """

    def __init__(self, expressions: Sequence[sp.Expr], scores: Sequence[sp.Symbol] = (h,)) -> None:
        self._expressions, self._variables = expressions, [y, *scores]
        self._stable_forms: dict[int, Stable] = {}
        forms = [stable_form(e) if e.has(*_LOSES_DIGITS_UNSEEN) else e for e in expressions]
        self._together = ArrayFormula(forms, self._variables)

    def __call__(self, *arrays: Array) -> list[Array]:
        results = self._together(*arrays)
        for row, result in enumerate(results):
            if not np.isfinite(result).all():
                results[row] = patched(result, ~np.isfinite(result), self._stable(row), arrays)
        return results

    def _stable(self, row: int) -> Stable:
        if row not in self._stable_forms:
            self._stable_forms[row] = Stable(self._expressions[row], self._variables, Scope(), floor=np.inf)
        return self._stable_forms[row]


class _InTheScoreAlone:
    """Formulas in h, which ignore the labels. Tiny values keep their digits, since separable data have only those."""

    def __init__(self, expressions: Sequence[sp.Expr]) -> None:
        pieces = [Piece(-sp.oo, sp.oo, replace_free(e, {h: y})) for e in expressions]  # a piece's variable is y
        self._functions = [CompiledPiece(piece, _BULK, _SCALE, Scope(), keeps_small_values=True) for piece in pieces]
        # A solver makes thousands of calls on small arrays. So where all the formulas hold as written, they are
        # evaluated together, in one call.
        ranges = [function.trusted(np.dtype(float)) for function in self._functions]
        self._lo, self._hi = max(lo for lo, _ in ranges), min(hi for _, hi in ranges)
        self._holds_everywhere = self._lo < -_FAR and self._hi > _FAR
        self._together = ArrayFormula(expressions, [h]) if self._lo < self._hi else None

    def __call__(self, labels: Array, scores: Array) -> list[Array]:
        scores = scores.astype(float, copy=False)
        if self._together is not None and self._are_trusted(scores):
            results = self._together(scores)
            if all(np.isfinite(result).all() for result in results):
                return results
        return [function(scores) for function in self._functions]

    def _are_trusted(self, scores: Array) -> bool:
        if self._holds_everywhere or not scores.size:
            return True
        return bool(self._lo <= scores.min() and scores.max() <= self._hi)


class _CompiledShape:
    """The loss for one kind of label, as a convex function of h. `kink_count` is the number of its kinks."""

    def __init__(self, shape: ConvexFunction) -> None:
        self._shape, self.kink_count = shape, len(shape.kinks)
        slopes = [_simplified(slope) for slope in shape.slopes]
        curvatures = [_simplified(slope.diff(h)) for slope in shape.slopes]
        self.derivatives = self._compiled(slopes, curvatures)
        centres = set()
        for piece in shape.pieces:
            centres |= {-b / a for a, b in linear_parts(piece.formula, h)}
        self._places = ArrayFormula([*shape.kinks, *sp.ordered(centres)], [y])

    @cached_property
    def value(self) -> Rows:
        """The loss itself, as one row."""
        return self._compiled([piece.formula for piece in self._shape.pieces])

    def _compiled(self, *rows: Sequence[sp.Expr]) -> Rows:
        """Return functions that are each given by a formula for every piece."""
        expressions = [self._joined(row) for row in rows]
        is_polynomial = all(piece.formula.is_polynomial(h) for piece in self._shape.pieces)  # which is right as written
        if is_polynomial or any(expression.has(y) for expression in expressions):
            return _InSeveralVariables(expressions)
        return _InTheScoreAlone(expressions)

    def _joined(self, formulas: Sequence[sp.Expr]) -> sp.Expr:
        """Return one expression for the whole line. At a kink it takes the formula on the right."""
        if not self.kink_count:
            return formulas[0]
        cases = [(formula, h < kink) for formula, kink in zip(formulas[:-1], self._shape.kinks, strict=True)]
        return sp.Piecewise(*cases, (formulas[-1], True), evaluate=False)

    def places(self, label: float) -> tuple[Array, Array]:
        """Return the kinks, and the roots of the linear parts: log cosh(h − 2) bends near h = 2."""
        values = np.ravel(self._places(np.array([label])))
        return values[: self.kink_count], values[self.kink_count :]

    def kinks(self, labels: Array) -> Array:
        """Return the kinks, in one column for each label."""
        return np.reshape(self._places(labels)[: self.kink_count], (self.kink_count, labels.size))


def _simplified(derivative: sp.Expr) -> sp.Expr:
    """Return a derivative without the difference that the quotient rule leaves: σ − σ² is 1/(4 cosh(h/2)²).

    This is for speed. A formula that cancels in its tails would send them down a slower route.
    """
    if derivative.is_polynomial(h):
        return derivative
    simplest = tidy(derivative)
    if any(total.has(sp.tanh) for total in simplest.atoms(sp.Add)):  # 1 + tanh(h/2) is another such difference
        return factored(derivative)
    return simplest


class CompiledLoss:
    """A loss in one score, with no free parameters. Its methods take one label, or one for each score.

    Attributes
    ----------
    residual
        Whether it depends on h − y alone.
    mirrored
        Whether ℓ(−y, −h) = ℓ(y, h).
    has_corner
        Whether its slope jumps somewhere, as the hinge's does.
    """

    def __init__(self, loss: ExactLoss) -> None:
        self.residual, self.mirrored = loss.residual, loss.mirrored
        self.has_corner = any(shape.has_corner for shape in loss.shapes.values())
        self._listed = loss.listed
        self._shapes = {constant(key): _CompiledShape(shape) for key, shape in loss.shapes.items()}

    def value(self, labels: Array | float, scores: Array) -> Array:
        """Return the loss."""
        return self._evaluate(lambda shape: shape.value, 1, labels, scores)[0]

    def derivatives(self, labels: Array | float, scores: Array) -> list[Array]:
        """Return the slope and the curvature in the score."""
        return self._evaluate(lambda shape: shape.derivatives, 2, labels, scores)

    def places(self, label: float) -> tuple[Array, Array]:
        """Return the kinks, and other scores near which the loss may bend."""
        if self.residual:
            kinks, centres = self._shapes[0.0].places(0.0)
            return kinks + label, centres + label
        return self._shape(label).places(label)

    def kinks(self, labels: Array) -> Array:
        """Return the kinks, in one column for each label. Where a label has fewer, nan fills the column."""
        if self.residual:
            return self._shapes[0.0].kinks(0 * labels) + labels
        keys = self._keys(labels)
        result = np.full((max(shape.kink_count for shape in self._shapes.values()), labels.size), np.nan)
        for key, shape in self._shapes.items():
            result[: shape.kink_count, keys == key] = shape.kinks(labels[keys == key])
        return result

    def _keys(self, labels: Array) -> Array:
        """Return the key of each label's shape: the nearest of the listed labels, or else its sign."""
        keys = np.array(list(self._shapes))
        wanted = labels if self._listed else np.sign(labels)
        return keys[np.abs(wanted[..., None] - keys).argmin(-1)]

    def _shape(self, label: float) -> _CompiledShape:
        return self._shapes.get(label) or self._shapes[float(self._keys(np.array(label)))]

    def _evaluate(
        self, pick: Callable[[_CompiledShape], Rows], rows: int, labels: Array | float, scores: Array
    ) -> list[Array]:
        """Return the `rows` functions that `pick` takes from a shape, with each entry under its own label's shape."""
        if self.residual:
            return pick(self._shapes[0.0])(np.array(0.0), scores - labels)
        if not isinstance(labels, np.ndarray):
            return pick(self._shape(labels))(np.array(labels, float), scores)
        keys, results = self._keys(labels), np.empty((rows, scores.size))
        for key, shape in self._shapes.items():
            results[:, keys == key] = pick(shape)(labels[keys == key], scores[keys == key])
        return list(results)


class CompiledCoupledLoss:
    """A loss in the scores of several learners, which lie along the last axis.

    Attributes
    ----------
    count
        The number of scores.
    quadratic
        Whether the Hessian is the same at all scores.
    kinked
        Whether the Hessian jumps somewhere.
    """

    def __init__(self, loss: ExactCoupledLoss) -> None:
        self.count = len(loss.scores)
        self.quadratic = not any(entry.has(*loss.scores) for entry in loss.hessian)
        self.kinked = any(entry.has(sp.Heaviside, sp.Piecewise, sp.sign) for entry in loss.hessian)
        self._formulas = _InSeveralVariables([loss.formula, *loss.gradient, *loss.hessian], loss.scores)

    def __call__(self, labels: Array, scores: Array) -> tuple[Array, Array, Array]:
        """Return the loss, its gradient and its Hessian for each row of scores."""
        value, *derivatives = self._formulas(labels, *scores.T)
        gradient = np.stack(derivatives[: self.count], -1)
        hessian = np.stack(derivatives[self.count :], -1).reshape(-1, self.count, self.count)
        return value, gradient, hessian
