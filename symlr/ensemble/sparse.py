"""The prior equations (25) of random features under an elastic-net penalty, and of learners trained together.

The first layers F_k have independent normal entries, so the problem for the weights in equation (22) is
itself a regression on a normal design, with the d input directions as its samples. Each weight then solves a
scalar problem, by soft thresholding, and nothing has to be sampled.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from symlr.ensemble.protocols import TeamResponse, TeamState
from symlr.ensemble.spectra import LearnerState, RandomFeatures, Response, Sharing
from symlr.numerics.fixed_points import anderson
from symlr.protocols import Array

_TINY = 1e-100  # stands for zero under a logarithm
_LOG_THRESHOLDS = (-80.0, 3.0)  # in deviations of the pull: from no threshold to speak of, to one that no weight passes
_NO_WEIGHTS = 1e-11  # an l1 penalty that leaves fewer and smaller weights than this leaves none


class Weights(NamedTuple):
    """One learner's weights: their mean response to a pull, their mean square, and the share that is not zero."""

    response: float
    square: float
    nonzero: float


def _tail_square(t: float) -> float:
    """Return the mean of max(|z| − t, 0)² for a standard normal z."""
    return max(0.0, (1 + t * t) * math.erfc(t / math.sqrt(2)) - t * math.sqrt(2 / math.pi) * math.exp(-t * t / 2))


def weights_of(
    features: RandomFeatures, penalty: float, l1: float, own: Response, stiffness: float, pull: float
) -> Weights:
    """Solve for one learner's weights.

    `stiffness` and `pull` are the curvature and the mean square force that an input direction would put up if this
    learner did not move. `own` is the learner's response, which acts directly on the features' non-linear part.

    By the cavity method a weight is soft(σz, l1)/c, for a standard normal z. With χ the weights' mean response and
    g = 1/(1 + κ1²·stiffness·χ) the share of a force that an input direction passes on,

        c  = λ + γδκ*² a + γκ1²·stiffness·g          χ = P(|σz| > l1)/c
        σ² = γδκ*² e + γκ1² g² (pull + κ1²·stiffness²·E W²)

    Given the threshold l1/σ, the first line is a quadratic in χ. The second then fixes the threshold.
    """
    kappa1_sq, kappa_star_sq, _, delta, gamma = features
    # Linear features need a trace of a ridge.
    ridge = penalty + gamma * delta * (kappa_star_sq + 1e-14 * kappa1_sq) * own.a
    noise, rate = gamma * delta * kappa_star_sq * own.e, kappa1_sq * stiffness

    def given(threshold: float) -> tuple[Weights, float, float]:
        """Return the weights for a pull of unit variance, and that variance as ``base + gain * itself``."""
        active = math.erfc(threshold / math.sqrt(2))
        middle = ridge + rate * (gamma - active)
        root = math.sqrt(middle * middle + 4 * ridge * rate * active)
        response = 2 * active / (middle + root) if middle > 0 else (root - middle) / (2 * ridge * rate)
        give = 1 / (1 + rate * response)
        square = _tail_square(threshold) / (ridge + gamma * rate * give) ** 2
        base = gamma * kappa1_sq * pull * give**2 + noise
        return Weights(response, square, active), base, gamma * (rate * give) ** 2 * square

    def excess(logarithm: float) -> float:
        _, base, gain = given(math.exp(logarithm))
        return gain + base * (math.exp(logarithm) / l1) ** 2 - 1

    if not l1:
        weights, base, gain = given(0.0)
        return weights._replace(square=weights.square * base / max(1 - gain, 1e-16))
    lowest, highest = _LOG_THRESHOLDS
    if excess(highest) <= 0:
        return Weights(0.0, 0.0, 0.0)
    threshold = math.exp(brentq(excess, lowest, highest, xtol=1e-15) if excess(lowest) < 0 else lowest)
    weights = given(threshold)[0]
    return weights._replace(square=weights.square * (l1 / threshold) ** 2)


class SparseFeatures(NamedTuple):
    """The random features of one learner, whose penalty adds `l1` times the sum of its weights' sizes."""

    features: RandomFeatures
    l1: float

    def weights(self, response: Response, penalty: float) -> Weights:
        """Return the weights that a response brings about."""
        (a, b, e), delta = response, self.features.n_over_d
        pull = delta * (delta * self.features.rho * b * b + e)
        return weights_of(self.features, penalty, self.l1, response, delta * a, pull)

    def nonzero(self, response: Response, penalty: float) -> float:
        """Return the share of weights that are not zero."""
        weights = self.weights(response, penalty)
        return 0.0 if max(weights) < _NO_WEIGHTS else weights.nonzero

    def state(self, response: Response, penalty: float) -> LearnerState:
        """Return the state that a response brings about."""
        v, m, (apart, gain) = self._solve(response, penalty)
        return LearnerState(v, m, apart + gain * response.e)

    def sharing(self, response: Response, penalty: float) -> Sharing:
        """Return what two independent learners have in common."""
        return self._solve(response, penalty)[2]

    def _solve(self, response: Response, penalty: float) -> tuple[float, float, Sharing]:
        """Return v = G + κ*²χ, m = ρδGb and the sharing, where G = κ1²χ/(1 + δaκ1²χ)."""
        kappa1_sq, kappa_star_sq, rho, delta, _ = self.features
        chi, square, _ = self.weights(response, penalty)
        give = 1 / (1 + delta * response.a * kappa1_sq * chi)
        gain = kappa1_sq * chi * give
        sharing = Sharing((kappa1_sq * give**2 + kappa_star_sq) * square, delta * gain**2)
        return gain + kappa_star_sq * chi, rho * delta * gain * response.b, sharing


class RandomTeam:
    """The random features of learners that are trained together: `SparseFeatures`, with K×K matrices for a and e."""

    grain, sampled = 0.0, False

    def __init__(self, members: Sequence[RandomFeatures], l1: Sequence[float]) -> None:
        self._members, self._l1 = members, l1
        self._kappa1_sq = np.array([member.kappa1_sq for member in members])
        self._kappa_star_sq = np.array([member.kappa_star_sq for member in members])
        self._point = np.full((2, len(members)), math.log(_TINY))  # each learner's response and mean square
        self.nonzero = np.ones(len(members))

    def state(self, response: TeamResponse, penalties: Array) -> TeamState:
        """Return the state that a response brings about."""
        (a, b, e), rho, delta = response, self._members[0].rho, self._members[0].n_over_d
        kappa1_sq, kappa_star_sq = self._kappa1_sq, self._kappa_star_sq
        pulls, identity = delta * (delta * rho * np.outer(b, b) + e), np.eye(b.size)

        def sweep(point: Array) -> Array:
            """Solve for each learner in turn, with the others as they are."""
            values = np.exp(np.minimum(point, 200)).reshape(2, -1)
            for k, member in enumerate(self._members):
                chi, square = values * kappa1_sq * (1 - identity[k])
                give = np.linalg.solve((identity + delta * a * chi).T, identity[k])
                stiffness = delta * give @ a
                pull = give @ pulls @ give + stiffness**2 @ square
                own = Response(a[k, k], b[k], e[k, k])
                found = weights_of(member, penalties[k], self._l1[k], own, max(stiffness[k], 0.0), max(pull, 0.0))
                values[:, k], self.nonzero[k] = (found.response, found.square), found.nonzero
            return np.log(values.ravel() + _TINY)

        point = anderson(sweep, sweep(self._point.ravel()))
        if point is None:
            return TeamState(a * np.nan, b * np.nan, a * np.nan)
        self._point = sweep(point)
        chi, square = np.exp(self._point).reshape(2, -1)
        self.nonzero[np.max([chi, square, self.nonzero], 0) < _NO_WEIGHTS] = 0
        give = np.linalg.inv(identity + delta * (kappa1_sq * chi)[:, None] * a)
        gain = give * (kappa1_sq * chi)
        spread = delta * gain @ e @ gain.T + (give * kappa1_sq * square) @ give.T + np.diag(kappa_star_sq * square)
        return TeamState(gain + np.diag(kappa_star_sq * chi), rho * delta * gain @ b, spread)
