"""The fixed point of one learner, by Newton's method and continuation in the penalty."""

import math
from typing import NamedTuple

import numpy as np

from symlr.ensemble.forces import Forces
from symlr.ensemble.labels import Labels
from symlr.ensemble.quadrature import ORDERS
from symlr.ensemble.spectra import Response, Spectrum, State
from symlr.errors import UndecidedError
from symlr.protocols import Array

_LINEAR = 1e-3  # below this share of the score's noise, m is solved for on a linear scale: it may be zero or negative
_LEAST_STIFFNESS = 1e-40  # a strongly penalised hinge has none, to rounding
_TOLERANCE = 1e-10
_AGREEMENT = 2e-8  # between the solutions at two orders of quadrature, of which the finer is kept
_STEPS = 30
_STAGES = 60


class Solution(NamedTuple):
    """A verified fixed point."""

    state: State
    response: Response
    train_loss: float
    order: int  # of the quadrature that it needed
    point: Array  # the state in the solver's coordinates


class Learner:
    """A loss on a teacher's labels."""

    def __init__(self, forces: Forces, labels: Labels) -> None:
        self.forces, self.labels = forces, labels

    def respond(self, state: State, order: int, with_loss: bool = False) -> tuple[Response, float]:
        """Return the loss side of the equations and, on request, the training loss."""
        mean, pulled = self.labels.average(self.forces.family(state.v, with_loss), state.m, state.s, order)
        a = max(float(mean[2]), _LEAST_STIFFNESS)
        # Stein's lemma gives the response to the field without a derivative of the teacher.
        response = Response(a, (float(pulled[0]) + a * state.m) / self.labels.variance, float(mean[1]))
        return response, float(mean[3]) if with_loss else math.nan

    def imbalance(self, solution: Solution) -> float:
        """Return the mean force over its root mean square. An intercept would bring it to zero."""
        v, m, s = solution.state
        mean, _ = self.labels.average(self.forces.family(v)._replace(mirrored=False), m, s, solution.order)
        return abs(mean[0]) / math.sqrt(mean[1])

    def solve(self, spectrum: Spectrum, penalty: float, guess: Array | None = None) -> Solution:
        """Return the fixed point, or raise `UndecidedError`. `guess` is in the coordinates of `Solution.point`."""
        found = None if guess is None else self._newton(spectrum, penalty, guess, ORDERS[0])
        found = found or self._by_stages(spectrum, penalty)
        for order, finer in zip(ORDERS, ORDERS[1:], strict=False):
            if found is None:
                raise UndecidedError(
                    f"The fixed-point equations did not converge at a penalty of {penalty:g}. Try a larger penalty."
                )
            point, jacobian = found
            response, train_loss = self.respond(self._state(point), finer, with_loss=True)
            step = np.linalg.solve(jacobian, self._point(spectrum.state(response, penalty)) - point)
            if np.abs(step).max() < _AGREEMENT:
                if np.abs(step).max() > 10 * _TOLERANCE:
                    point = point - step
                    response, train_loss = self.respond(self._state(point), finer, with_loss=True)
                state = self._state(point)
                return Solution(state._replace(m=state.m * (abs(point[1]) > 1e-9)), response, train_loss, order, point)
            found = self._newton(spectrum, penalty, point, finer)
        raise UndecidedError(
            f"At a penalty of {penalty:g}, the averages in the fixed-point equations did not settle to 8 digits."
        )

    def _point(self, state: State) -> Array:
        """Return coordinates in which every point is a valid state."""
        if not (0 < state.v < math.inf and 0 < state.s < math.inf):
            return np.full(3, np.nan)
        overlap = math.asinh(state.m / (_LINEAR * math.sqrt(self.labels.rho * state.s)))
        return np.array([math.log(state.v), overlap, math.log(state.s)])

    def _state(self, point: Array) -> State:
        v, s = math.exp(point[0]), math.exp(point[2])
        return State(v, _LINEAR * math.sqrt(self.labels.rho * s) * math.sinh(point[1]), s)

    def _update(self, spectrum: Spectrum, penalty: float, point: Array, order: int) -> Array:
        if not np.abs(point).max() < 150:
            return np.full(3, np.nan)
        return self._point(spectrum.state(self.respond(self._state(point), order)[0], penalty))

    def _newton(self, spectrum: Spectrum, penalty: float, point: Array, order: int) -> tuple[Array, Array] | None:
        """Return a root and the Jacobian there. While steps do well, Broyden's update stands in for differences."""

        def residual(x: Array) -> Array:
            return self._update(spectrum, penalty, x, order) - x

        value, jacobian = residual(point), None
        for _ in range(_STEPS):
            fresh = jacobian is None
            if jacobian is None:
                jacobian = np.array([residual(point + shift) - value for shift in 1e-6 * np.eye(3)]).T / 1e-6
            if not np.isfinite(jacobian).all() or np.linalg.det(jacobian) == 0:
                return None
            step = -np.linalg.solve(jacobian, value)
            length = np.abs(step).max()
            if length < _TOLERANCE:
                return point + step, jacobian
            step *= min(1, 2 / length)
            new = residual(point + step)
            if np.abs(new).max() < 0.3 * np.abs(value).max():
                jacobian = jacobian + np.outer(new - value - jacobian @ step, step / (step @ step))
            elif fresh and length < 1e-5:  # the noise of the quadrature is reached; a finer one will judge it
                return point, jacobian
            else:
                jacobian = None
            point, value = point + step, new
        return None

    def _by_stages(self, spectrum: Spectrum, penalty: float) -> tuple[Array, Array] | None:
        """Start where a large penalty makes plain iteration contract, and lower it."""
        for current in max(penalty, 1.0) * 100.0 ** np.arange(5):
            point = np.zeros(3)
            for _ in range(4):
                point = self._update(spectrum, current, point, ORDERS[0])
            if found := self._newton(spectrum, current, point, ORDERS[0]):
                break
        stride, trend = math.log(100), np.zeros(3)
        for _ in range(_STAGES):
            if found is None or current == penalty or stride < 0.01:
                break
            target = max(penalty, current * math.exp(-stride))
            distance = math.log(current / target)
            if new := self._newton(spectrum, target, found[0] + trend * distance, ORDERS[0]):
                found, current, trend = new, target, (new[0] - found[0]) / distance
                stride = min(1.5 * stride, math.log(100))
            else:
                stride /= 3
        return found if current == penalty else None
