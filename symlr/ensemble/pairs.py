"""The covariance q1 of the scores of two learners that are trained apart: equations (29d), (29h) and (92d)."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq

from symlr.ensemble.curves import Curve
from symlr.ensemble.learner import ZERO_VARIANCE, Learner, LearnerSolution
from symlr.ensemble.quadrature import BELL, ORDERS, halved, normal_rule
from symlr.ensemble.spectra import LearnerState, Sharing
from symlr.errors import UndecidedError
from symlr.protocols import Array

_NEWTON_STEPS = 40
_AGREEMENT = 2e-8  # between q1 at two orders of quadrature, for learners that are alike
_ALMOST = 2e-4  # after a step this short, the next is of the order of its square, so the check can be made
_TEAM_AGREEMENT = 2e-7  # the same for unequal learners, whose integral has one more dimension
_CLOSE, _SHARP = 0.5, 0.9  # correlations of two scores above which the rule is doubled, and follows the forces' bends
_MOST_NODES = 3e7  # about a gigabyte of work space


def _unsettled() -> UndecidedError:
    return UndecidedError("The equation for the covariance of two learners did not converge.")


def _products(rows: Array) -> Array:
    """From one learner's mean f, f² and stiffness, return the means of f f', of f² − f f' and of two stiffnesses."""
    force, square, stiffness = rows
    return np.array([force**2, square - force**2, stiffness**2])


def split_variance(
    learner: Learner, solution: LearnerSolution, sharing: Sharing, share: float = 0.5
) -> tuple[float, float]:
    """Return q1 − m²/ρ and q0 − q1 for learners that are alike.

    Two such scores are x plus independent noises of variance q0 − q1, where x has variance q1. So equation (29d) is
    e1 = E g(y, x)², with g the force averaged over that noise and over the learner's bag. Together with (29h) it
    is solved for the share (e0 − e1)/e0, of which `share` is a guess.
    """
    (v, m, s), e0 = solution.state, solution.response.e
    if not (sharing.apart or learner.forces.bagging.is_random):  # the same samples and the same kernel
        return s, 0.0
    if sharing.gain == 0 or v == ZERO_VARIANCE:
        return 0.0, s
    forces, room = learner.forces.family(v), sharing.gain * e0

    def update(share: float, order: int) -> tuple[float, float, float]:
        """Return e1/e0 and (e0 − e1)/e0, each to its own relative precision, and the latter's slope in the share."""
        deviation = math.sqrt(sharing.apart + room * share)

        products = forces.map(lambda curve: curve.blurred(deviation, order).then(_products))
        common, own, stiffness = learner.labels.average(products, m, room * (1 - share), order)[0]
        # By Price's theorem, the slope of e1 in q1 is the mean product of the two learners' stiffnesses.
        return common / (common + own), max(0.0, own / (common + own)), min(sharing.gain * stiffness, 1 - 1e-9)

    # The update is concave and rising in the share, so Newton's method keeps to the one root.
    orders = iter(ORDERS[ORDERS.index(solution.order) :])
    order, checking = next(orders), False
    for _ in range(_NEWTON_STEPS):
        common, own, rate = update(share, order)
        step = (own - share) / (1 - rate)
        scale = min(own + sharing.apart / room, common + m * m / (learner.labels.rho * room))
        rounding = min(1e-14 / (1 - rate), 1e-8)  # the rate nears 1 where a corner meets a tiny penalty
        if checking and abs(step) < _AGREEMENT * scale + rounding:
            return room * max(0.0, common - rate * step), sharing.apart + room * max(0.0, own + rate * step)
        share = min(max(share + step, 0.0), 1.0)
        checking = abs(step) < _ALMOST * scale + rounding
        if checking and not (order := next(orders, 0)):
            break
    raise _unsettled()


def force_product(learners: Sequence[Learner], states: Sequence[LearnerState], joint: float, order: int) -> float:
    """Return E f f', equation (29d), for two learners whose scores have the covariance `joint` given the field."""
    labels = learners[0].labels
    (slope, rest), (other_slope, other_rest) = (labels.given_index(state.m, state.s) for state in states)
    through_noise = slope * other_slope * labels.variance * labels.teacher.field_noise / labels.rho
    correlation = (joint + through_noise) / math.sqrt(rest * other_rest)
    shared = min(abs(correlation), 1.0)
    index, outputs, weights = labels.rule(order)
    # Given the index, each score is centre + reach·x plus noise of its own, for one standard normal x.
    centres = slope * index, other_slope * index
    reaches = math.sqrt(rest * shared), math.copysign(math.sqrt(other_rest * shared), correlation)
    families = [
        learner.forces.family(state.v).map(_mean_force(math.sqrt(variance * (1 - shared)), order))
        for learner, state, variance in zip(learners, states, (rest, other_rest), strict=True)
    ]
    edges = np.tile(halved(BELL) if _CLOSE < shared <= _SHARP else BELL, (index.size, 1))
    if shared > _SHARP:  # too little noise is left to smooth the forces, so the rule must follow their bends
        sides = zip(families, centres, reaches, strict=True)
        marks = [(family.marks(outputs) - centre[:, None]) / reach for family, centre, reach in sides]
        edges = np.sort(np.clip(np.hstack([edges, *marks]), BELL[0], BELL[-1]))
    if edges.size * order > _MOST_NODES:
        raise _unsettled()
    x, product = normal_rule(edges, order)
    product *= weights[:, None]
    keep = product > 1e-16
    rows, total = np.nonzero(keep)[0], product[keep]
    for family, centre, reach in zip(families, centres, reaches, strict=True):
        total *= family.at(outputs[rows], centre[rows] + reach * x[keep])[0]
    return float(total.sum())


def _mean_force(deviation: float, order: int) -> Callable[[Curve], Curve]:
    def first(rows: Array) -> Array:
        return rows[:1]

    return lambda curve: curve.then(first).blurred(deviation, order)


def covariance_of(learners: Sequence[Learner], solutions: Sequence[LearnerSolution], base: float, gain: float) -> float:
    """Solve S = base + gain·E[f f'], to six digits, for the covariance given the field of two learners' scores."""
    states = [solution.state for solution in solutions]
    # By Cauchy and Schwarz, |E f f'| is at most √(e e'). The margin is for equal learners, who reach that bound.
    reach = 1.001 * gain * math.sqrt(solutions[0].response.e * solutions[1].response.e)
    scale = math.sqrt(math.prod(state.s + state.m**2 / learners[0].labels.rho for state in states))
    if reach < 1e-12 * scale or any(state.v == ZERO_VARIANCE for state in states):
        return base
    for order, finer in pairwise(ORDERS):

        def residual(joint: float, order: int = order) -> float:
            return base + gain * force_product(learners, states, joint, order) - joint

        if residual(base - reach) < 0 or residual(base + reach) > 0:  # the rule is too coarse to bracket the root
            continue
        root = brentq(residual, base - reach, base + reach, xtol=1e-9 * scale)
        if abs(residual(root, finer)) < _TEAM_AGREEMENT * scale:
            return float(root)
    raise _unsettled()
