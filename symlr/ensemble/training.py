"""Train learners on actual data: Newton's method, inside an augmented Lagrangian where there are corners.

The objective is equation (2) or (18), with the loss summed over the samples. A corner, of the loss or of the l1 term,
is rounded to its Moreau envelope, min_t ℓ(t) + (t − x)²/(2σ). After each minimisation the multipliers take the slopes
that were found, which shifts the envelope so that its minimum nears the true one, and σ falls.

Nothing here is shared with the theory but the loss's derivatives, so that each is a check on the other.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky

from symlr.ensemble.pooled import PooledLoss
from symlr.ensemble.protocols import CoupledLoss, Loss
from symlr.errors import UndecidedError
from symlr.protocols import Array

# From scores (n, K) and a smoothing σ to the gradient (n, K) and the Hessian (n, K, K) of the Moreau envelope.
RiskTerm = Callable[[Array, float], tuple[Array, Array]]
_STIFFEST = 1e12  # a cap on curvatures: |h|**(3/2) has an infinite one at zero
_ROUNDEST, _SHARP, _SHARPEST = 30.0, 1e-3, 1e-6  # values of σ: the first, the least that will do, and the floor
_ROUNDS, _NEWTON_STEPS = 80, 400  # of the multipliers, and within each round
_TOLERANCE = 1e-8  # of the last step of Newton's method, relative to the weights
_INEXACT = 0.03  # while the multipliers still drift, a round need only be solved to this share of their drift
_SETTLED = 1e-9  # the drift, relative to the scores or the weights, at which the multipliers have converged


class Trained(NamedTuple):
    """The weights of each learner, and the lower Cholesky factor of the objective's Hessian there."""

    weights: list[Array]
    factor: Array


def train_alone(design: Array, labels: Array, loss: Loss, penalty: float, l1: float) -> Trained:
    """Minimise Σ ℓ(y, design·w) + penalty |w|²/2 + l1 |w|₁."""
    return _Objective([design], _envelope(loss, labels), loss.has_corner, [penalty], [l1]).solve()


def train_together(
    designs: Sequence[Array], labels: Array, loss: CoupledLoss, penalties: Sequence[float], l1: Sequence[float]
) -> Trained:
    """Minimise a loss in all the scores, plus each learner's penalties."""
    if not isinstance(loss, PooledLoss):
        return _Objective(designs, lambda scores, _: loss(labels, scores)[1:], False, penalties, l1).solve()
    single, shares = _envelope(loss.loss, labels), loss.shares

    def term(scores: Array, sigma: float) -> tuple[Array, Array]:
        return loss.spread(*single(scores @ shares[:, None], sigma * float(shares @ shares)))

    return _Objective(designs, term, loss.loss.has_corner, penalties, l1).solve()


def _envelope(loss: Loss, labels: Array) -> RiskTerm:
    """Return the derivatives of a loss or, if it has a corner, of its Moreau envelope."""

    def smooth(scores: Array, _: float) -> tuple[Array, Array]:
        slope, curvature = loss.derivatives(labels, scores[:, 0])
        return slope[:, None], np.minimum(curvature, _STIFFEST)[:, None, None]

    if not loss.has_corner:
        return smooth
    kinks = loss.kinks(labels)
    real, kinks = ~np.isnan(kinks), np.nan_to_num(kinks)
    gaps = 1e-14 * (1 + np.abs(kinks))
    below, above = (np.array([loss.derivatives(labels, row)[0] for row in kinks + side * gaps]) for side in (-1, 1))

    def rounded(scores: Array, sigma: float) -> tuple[Array, Array]:
        """Find the t with t + σ ℓ'(t) = x: at a kink, or else by Newton's method between the kinks.

        Training is the check on the theory, so this shares no code with the theory's proximal map.
        """
        x = scores[:, 0]
        passed, short = real & (x > kinks + sigma * above), real & (x < kinks + sigma * below)
        held = real & ~passed & ~short
        pinned = held.any(0)
        lo, hi = np.where(passed, kinks + gaps, -np.inf).max(0), np.where(short, kinks - gaps, np.inf).min(0)
        t = np.clip(x, lo, hi)
        for _ in range(100):
            slope, curvature = loss.derivatives(labels, t)
            excess, curvature = t + sigma * slope - x, np.minimum(curvature, _STIFFEST)
            step = excess / (1 + sigma * curvature)
            if (pinned | (np.abs(step) <= 1e-12 * (1 + np.abs(t)))).all():
                break
            lo, hi = np.where(excess < 0, t, lo), np.where(excess > 0, t, hi)
            new = t - step
            t = np.where(new < lo, (t + lo) / 2, np.where(new > hi, (t + hi) / 2, new))
        slope = np.where(pinned, (x - kinks[held.argmax(0), np.arange(x.size)]) / sigma, slope)
        return slope[:, None], np.where(pinned, 1 / sigma, curvature / (1 + sigma * curvature))[:, None, None]

    return rounded


class _Objective:
    """The risk plus the penalties, as a function of all the learners' stacked weights."""

    def __init__(
        self, designs: Sequence[Array], term: RiskTerm, corner: bool, penalties: Sequence[float], l1: Sequence[float]
    ) -> None:
        widths = [design.shape[1] for design in designs]
        self._designs, self._term, self._corner, self._cuts = designs, term, corner, np.cumsum(widths)[:-1]
        self._ridge, self._l1 = np.repeat(penalties, widths), np.repeat(l1, widths)
        # The multipliers, which end as the slopes of the loss and of the l1 term; and how far corners are rounded.
        self._slopes, self._signs = np.zeros((len(designs[0]), len(designs))), np.zeros(sum(widths))
        self._sigma = _ROUNDEST

    def solve(self) -> Trained:
        weights, smooth = np.zeros(self._ridge.size), not (self._corner or self._l1.any())
        drift = 0.0 if smooth else 1.0
        for _ in range(_ROUNDS):
            weights, factor = self._newton(weights, _TOLERANCE + _INEXACT * min(drift, 1.0))
            scores = self._scores(weights)
            slopes, _, signs, held = self._parts(scores, weights)
            if not self._corner:  # a smooth loss needs no multipliers
                slopes = self._slopes
            drift = self._sigma * max(
                np.abs(slopes - self._slopes).max() / (1 + np.abs(scores).max()),
                np.abs(signs - self._signs).max() / (1 + np.abs(weights).max()),
            )
            # The Hessian stands for the corners only once they are sharp.
            if smooth or (drift < _SETTLED and self._sigma < _SHARP):
                return Trained(np.split(np.where(held, 0, weights), self._cuts), factor)
            self._slopes, self._signs, self._sigma = slopes, signs, max(self._sigma / 4, _SHARPEST)
        raise _failure()

    def _scores(self, weights: Array) -> Array:
        return np.column_stack([x @ w for x, w in zip(self._designs, np.split(weights, self._cuts), strict=True)])

    def _parts(self, scores: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
        """Return the slopes and curvatures of the loss, the slopes of the l1 term, and the weights it holds at 0."""
        pull = weights / self._sigma + self._signs
        slopes, curvatures = self._term(scores + self._sigma * self._slopes, self._sigma)
        return slopes, curvatures, np.clip(pull, -self._l1, self._l1), np.abs(pull) < self._l1

    def _newton(self, weights: Array, tolerance: float) -> tuple[Array, Array]:
        designs = self._designs
        for _ in range(_NEWTON_STEPS):
            scores = self._scores(weights)
            slopes, curvatures, signs, held = self._parts(scores, weights)
            gradient = np.concatenate([s @ x for x, s in zip(designs, slopes.T, strict=True)])
            gradient += self._ridge * weights + signs
            curved = np.flatnonzero(curvatures.any((1, 2)))
            rows, curvatures = [x[curved] for x in designs], curvatures[curved]
            hessian = np.block(
                [[(x.T * curvatures[:, k, j]) @ other for j, other in enumerate(rows)] for k, x in enumerate(rows)]
            )
            penalised = self._ridge + np.where(held, 1 / self._sigma, 0.0)
            # A trace of a ridge keeps the Hessian definite under rounding, and on the free weights of a lasso.
            jitter = 1e-13 * hessian.diagonal() + np.where(penalised == 0, 1e-9, 0.0)
            hessian[np.diag_indices_from(hessian)] += penalised + jitter
            try:
                factor = cholesky(hessian, lower=True, overwrite_a=True)
            except ValueError:  # it overflowed, or rounding left it indefinite
                break
            step = -cho_solve((factor, True), gradient, check_finite=False)
            size = np.abs(weights).max()
            if np.abs(step).max() <= tolerance * size:
                return weights + step, factor
            length = self._search(scores, weights, step, float(gradient @ step))
            weights = weights + length * step
            if length * np.abs(step).max() <= 1e-14 * size:  # rounding hides any further gain
                return weights, factor
        raise _failure()

    def _search(self, scores: Array, weights: Array, step: Array, descent: float) -> float:
        """Return a length at which the objective's slope along the step has nearly vanished, or 1 if it still falls."""
        moves, lo, hi, length = self._scores(step), 0.0, 1.0, 1.0
        for _ in range(70):
            trial = weights + length * step
            with np.errstate(over="ignore", invalid="ignore"):
                slopes, _, signs, _ = self._parts(scores + length * moves, trial)
                slope = float(np.vdot(slopes, moves) + (self._ridge * trial + signs) @ step)
            if slope <= -1e-3 * descent and (length == 1 or slope >= 0.2 * descent):
                return length
            lo, hi = (length, hi) if slope < 0 else (lo, length)
            length = (lo + hi) / 2 if lo else hi / 4
        return lo


def _failure() -> UndecidedError:
    return UndecidedError("Training a learner did not converge. Try a larger penalty.")
