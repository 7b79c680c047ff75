"""The length of θ, of which labels can say far less or far more than of its direction. Signs say nothing of it.

Stretch θ by t, and with it each ω and √V. The labels pull on log t, and the prior pulls back; at a fixed point the two
pulls are equal. Each is a sum of scores, and the sum of their squares is its information on log t. Under sign(w) with
a normal prior only the prior pulls, and leaves log t the variance 1/(2d), which no number of samples removes.
"""

from typing import NamedTuple

import numpy as np

from symlr.priors.scalar import ScalarPrior
from symlr.protocols import Array
from symlr.single_index.observed import LabelForces
from symlr.single_index.problem import EXACT

_LEAST_EXCESS = 0.01  # of the prior's kurtosis over 1, since the inputs' own lengths vary too
_SLOW = 0.2  # the share of the way to its fixed point below which the length takes a step of its own
_OVERSHOOT = 1.5  # and the multiple of that way above which it does, as under sign(w - 2); from 2 on, GAMP diverges
_PINNED = 0.999  # the share of a field's variance that its label removes, from which it counts as having no noise
_SCATTER = 1.4  # the factor by which the variance of log t may exceed a solver's own by the chance of the scores
_LONGEST_STEP = 0.5  # of log t


def length_shape(prior: ScalarPrior, size: int) -> float:
    """Return the shape of the gamma law that has the mean and the variance of ‖θ‖². For a normal prior it is d/2."""
    return size / max(prior.kurtosis - 1, _LEAST_EXCESS)


class LabelPull(NamedTuple):
    """The labels' total score for log t, and their information."""

    score: float
    information: float


def label_pull(fields: Array, variance: Array | float, found: LabelForces) -> LabelPull:
    """Add up d log Z/d log t. A label with no noise informs by its mean square score, however well it is fitted."""
    scores = fields * found.g + variance * (found.g**2 - found.curvature)
    squares = np.where(variance * found.curvature > _PINNED, fields**2 * found.curvature, scores**2)
    return LabelPull(scores.sum(), squares.sum())


class Length:
    """What is known of log t, given the denoiser's a and b, its `mean` and `variance`, and the labels' pull."""

    def __init__(
        self, prior: ScalarPrior, a: Array | float, b: Array, mean: Array, variance: Array, labels: LabelPull
    ) -> None:
        prior_scores = b * mean - a * (mean**2 + variance)
        # The prior has at least the information that its law of ‖θ‖² gives.
        self._of_prior = max(prior_scores @ prior_scores, 4 * length_shape(prior, len(mean)))
        self._pull, self._information = labels.score - prior_scores.sum(), labels.information + self._of_prior
        self._squares, self._square = mean**2, max(float(mean @ mean), EXACT * prior.m2)
        self._stiffness = np.sum(a * mean**2)  # the information that GAMP's own step assumes
        self._free = min(np.sum(a * variance * mean**2) / self._square, 1.0)  # an entry on an atom cannot stretch

    @property
    def is_unseen(self) -> bool:
        """Whether the labels add next to nothing to what the prior says of the length."""
        return bool(self._information < (1 + _SLOW) * self._of_prior)

    def step(self) -> float:
        """Return what GAMP's own step in log t lacks of Newton's, if it is slow or overshoots, and else 0."""
        is_slow = self._information < _SLOW * self._stiffness
        overshoots = self._of_prior < self._stiffness < (self._information - self._of_prior) / _OVERSHOOT
        if not (is_slow or overshoots):
            return 0.0
        step = self._pull * (1 / self._information - 1 / self._stiffness)
        return float(np.clip(step, -_LONGEST_STEP, _LONGEST_STEP))

    def missed(self, known: float) -> Array:
        """Return what a solver leaves out of each entry's variance, if it has the variance `known` for θ·θ̂."""
        true, assumed = 1 / self._information, known / self._square**2
        return self._free * (true - assumed) * (true > _SCATTER * assumed) * self._squares
