"""The covariance of the scores of two learners that are trained apart on the same data."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq

from symlr.ensemble.curves import Curve
from symlr.ensemble.learner import Learner, Solution
from symlr.ensemble.quadrature import BELL, ORDERS, halved, normal_rule
from symlr.ensemble.spectra import Sharing, State
from symlr.errors import UndecidedError
from symlr.protocols import Array


def _unsettled() -> UndecidedError:
    return UndecidedError("The equation for the covariance of two learners did not converge.")


def split_variance(learner: Learner, solution: Solution, sharing: Sharing, share: float = 0.5) -> tuple[float, float]:
    """Return q1 − m²/ρ and q0 − q1 for learners that are alike. `share` guesses (e0 − e1)/e0."""
    (v, m, s), e0 = solution.state, solution.response.e
    if sharing.apart == 0 or sharing.gain == 0:
        return (s, 0.0) if sharing.gain else (0.0, s)
    forces, room = learner.forces.family(v), sharing.gain * e0

    def update(share: float, order: int) -> tuple[float, float, float]:
        """Return e1/e0 and (e0 − e1)/e0, each to its own relative precision, and the latter's slope in the share."""
        deviation = math.sqrt(sharing.apart + room * share)

        def products(curve: Curve) -> Curve:
            blurred = curve.blurred(deviation, order)
            return blurred.then(lambda rows: np.array([rows[0] ** 2, rows[1] - rows[0] ** 2, rows[2] ** 2]))

        common, own, stiffness = learner.labels.average(forces.map(products), m, room * (1 - share), order)[0]
        # By Price's theorem, the slope of e1 in q1 is the mean product of the two learners' stiffnesses.
        return common / (common + own), max(0.0, own / (common + own)), min(sharing.gain * stiffness, 1 - 1e-9)

    # The update is concave and rising in the share, so Newton's method keeps to the one root.
    orders = iter(ORDERS[ORDERS.index(solution.order) :])
    order, checking = next(orders), False
    for _ in range(40):
        common, own, rate = update(share, order)
        step = (own - share) / (1 - rate)
        scale = min(own + sharing.apart / room, common + m * m / (learner.labels.rho * room))
        if checking and abs(step) < 2e-8 * scale + 1e-14:
            return room * max(0.0, common - rate * step), sharing.apart + room * max(0.0, own + rate * step)
        share = min(max(share + step, 0.0), 1.0)
        checking = abs(step) < 2e-4 * scale + 1e-14  # the next step is of the order of this one's square
        if checking and not (order := next(orders, 0)):
            break
    raise _unsettled()


def force_product(learners: Sequence[Learner], states: Sequence[State], joint: float, order: int) -> float:
    """Return the mean product of two learners' forces, when their scores given the field have covariance `joint`."""
    labels = learners[0].labels
    (slope, rest), (other_slope, other_rest) = (labels.given_index(state.m, state.s) for state in states)
    blurred = slope * other_slope * labels.variance * labels.teacher.blur / labels.rho
    correlation = (joint + blurred) / math.sqrt(rest * other_rest)
    shared = min(abs(correlation), 1.0)
    index, outputs, weights = labels.atoms(order)
    x, product = normal_rule(halved(BELL) if shared > 0.5 else BELL, order)
    if index.size * x.size > 3e7:
        raise _unsettled()
    product = np.outer(weights, product)
    keep = product > 1e-16
    rows, columns = np.nonzero(keep)
    total = product[keep]
    sides = ((slope, rest, 1.0), (other_slope, other_rest, math.copysign(1, correlation)))
    for learner, state, (gain, variance, sign) in zip(learners, states, sides, strict=True):
        family = learner.forces.family(state.v).map(_mean_force(math.sqrt(variance * (1 - shared)), order))
        total *= family.at(outputs[rows], gain * index[rows] + sign * math.sqrt(variance * shared) * x[columns])[0]
    return float(total.sum())


def _mean_force(deviation: float, order: int) -> Callable[[Curve], Curve]:
    def first(rows: Array) -> Array:
        return rows[:1]

    return lambda curve: curve.then(first).blurred(deviation, order)


def covariance_of(learners: Sequence[Learner], solutions: Sequence[Solution], base: float, gain: float) -> float:
    """Solve S = base + gain·E[f f'], to six digits, for the covariance given the field of two learners' scores."""
    states = [solution.state for solution in solutions]
    reach = gain * math.sqrt(solutions[0].response.e * solutions[1].response.e) * 1.001
    scale = math.sqrt(math.prod(state.s + state.m**2 / learners[0].labels.rho for state in states))
    if reach < 1e-12 * scale:
        return base
    for order, finer in pairwise(ORDERS):

        def residual(joint: float, order: int = order) -> float:
            return base + gain * force_product(learners, states, joint, order) - joint

        if residual(base - reach) < 0 or residual(base + reach) > 0:  # the rule is too coarse to bracket the root
            continue
        root = brentq(residual, base - reach, base + reach, xtol=1e-9 * scale)
        if abs(residual(root, finer)) < 2e-7 * scale:
            return float(root)
    raise _unsettled()
