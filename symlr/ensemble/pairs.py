"""The covariance of the scores of two learners that are trained apart on the same data."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from symlr.ensemble.curves import Curve
from symlr.ensemble.learner import Learner, Solution
from symlr.ensemble.quadrature import BELL, ORDERS, halved, normal_rule
from symlr.ensemble.spectra import Sharing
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

    def update(share: float, order: int) -> tuple[float, float]:
        """Return e1/e0 and (e0 − e1)/e0, each to its own relative precision."""
        deviation = math.sqrt(sharing.apart + room * share)

        def products(curve: Curve) -> Curve:
            blurred = curve.then(lambda rows: rows[:2]).blurred(deviation, order)
            return blurred.then(lambda rows: np.array([rows[0] ** 2, rows[1] - rows[0] ** 2]))

        common, own = learner.labels.average(forces.map(products), m, room * (1 - share), order)[0]
        return common / (common + own), max(0.0, own / (common + own))

    # The update is concave and rising in the share, so the secant method keeps to the one root.
    orders = iter(ORDERS[ORDERS.index(solution.order) :])
    order, rate, previous, checking = next(orders), 0.0, None, False
    for _ in range(40):
        common, own = update(share, order)
        if previous is not None and abs(share - previous[0]) > 1e-13:
            rate = min(max((own - previous[1]) / (share - previous[0]), 0.0), 1 - 1e-9)
        step = (own - share) / (1 - rate)
        scale = min(own + sharing.apart / room, common + m * m / (learner.labels.rho * room))
        if checking and abs(step) < 2e-8 * scale + 1e-14:
            return room * max(0.0, common - rate * step), sharing.apart + room * (own + rate * step)
        checking = previous is not None and abs(step * (share - previous[0])) < 1e-10 * scale**2 + 1e-28
        previous, share = (share, own), min(max(share + step, 0.0), 1.0)
        if checking:
            previous, order = None, next(orders, 0)
            if not order:
                break
    raise _unsettled()


def _force_product(learners: list[Learner], solutions: list[Solution], covariance: float, order: int) -> float:
    """Return the mean product of two learners' forces, when their scores have this covariance."""
    labels = learners[0].labels
    (slope, rest), (other_slope, other_rest) = (labels.given_index(s.state.m, s.state.s) for s in solutions)
    correlation = (covariance - slope * other_slope * labels.variance) / math.sqrt(rest * other_rest)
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
    for learner, solution, (gain, variance, sign) in zip(learners, solutions, sides, strict=True):
        family = learner.forces.family(solution.state.v).map(_mean_force(math.sqrt(variance * (1 - shared)), order))
        total *= family.at(outputs[rows], gain * index[rows] + sign * math.sqrt(variance * shared) * x[columns])[0]
    return float(total.sum())


def _mean_force(deviation: float, order: int) -> Callable[[Curve], Curve]:
    def first(rows: Array) -> Array:
        return rows[:1]

    return lambda curve: curve.then(first).blurred(deviation, order)


def covariance_of(learners: list[Learner], solutions: list[Solution], base: float, gain: float) -> float:
    """Solve Q = base + gain·E[f f'] for two learners that may differ, to six digits."""
    reach = gain * math.sqrt(solutions[0].response.e * solutions[1].response.e) * 1.001
    scale = math.sqrt(math.prod(s.state.s + s.state.m**2 / learners[0].labels.rho for s in solutions))
    if reach < 1e-12 * scale:
        return base
    for order, finer in zip(ORDERS, ORDERS[1:], strict=False):

        def residual(covariance: float, order: int = order) -> float:
            return base + gain * _force_product(learners, solutions, covariance, order) - covariance

        root = brentq(residual, base - reach, base + reach, xtol=1e-9 * scale)
        if abs(residual(root, finer)) < 2e-7 * scale:
            return float(root)
    raise _unsettled()
