"""The fixed point of learners that are trained together (Theorem 2)."""

import math
from collections.abc import Callable

import numpy as np

from symlr.ensemble.learner import ZERO_VARIANCE, not_converged
from symlr.ensemble.protocols import ChannelEquations, PriorEquations, TeamState
from symlr.numerics.fixed_points import FARTHEST, anderson, by_stages
from symlr.protocols import Array

_LIFTS = (1e-13, 1e-5)  # shares of the trace added to V and to S, either of which may be singular


def _of_eigenvalues(function: Callable[[Array], Array], matrix: Array) -> Array:
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return (vectors * function(values)) @ vectors.T


class JointEquations:
    """Equations (24) and (25). The unknowns are m and the matrix logarithms of V and S, so every point is valid."""

    def __init__(self, channel: ChannelEquations, prior: PriorEquations, rho: float, count: int) -> None:
        self._channel, self._prior, self._rho, self._count = channel, prior, rho, count
        self._upper = np.triu_indices(count)

    def solve(self, penalties: Array, guess: Array | None = None) -> tuple[TeamState, Array]:
        """Return the fixed point, also in the coordinates that `guess` takes, or raise `UndecidedError`."""
        largest = float(penalties.max())
        shares = penalties / largest if largest else np.ones(self._count)

        def solve(stage: float, point: Array) -> Array | None:
            return anderson(lambda x: self._update(stage * shares, x), point, self._grain)

        def start(stage: float) -> Array:
            point = np.zeros(self._count * (self._count + 2))
            for _ in range(2):
                point = self._update(stage * shares, point)
            return point

        point = None if guess is None else solve(largest, guess)
        point = by_stages(solve, start, largest) if point is None else point
        if point is None or not np.isfinite(self._update(penalties, point)).all():
            raise not_converged(largest)
        return self._state(point), point

    def _grain(self) -> float:
        return self._channel.grain + self._prior.grain

    def _update(self, penalties: Array, point: Array) -> Array:
        if np.abs(point).max() < FARTHEST:
            try:
                response = self._channel.respond(self._state(point))
                if all(np.isfinite(part).all() for part in response):
                    state = self._prior.state(response, penalties)
                    if all(np.isfinite(part).all() for part in state):
                        return self._point(state)
            except np.linalg.LinAlgError:  # a trial step has gone where a matrix is singular to rounding
                pass
        return np.full(point.size, np.nan)

    def _unit(self, s: Array) -> float:
        """Return the size of m below which it is solved for on a linear scale."""
        return 0.1 * math.sqrt(self._rho * (max(float(s.trace()), 0) + ZERO_VARIANCE))

    def _point(self, state: TeamState) -> Array:
        def logarithm(matrix: Array, lift: float) -> Array:
            floor = lift * max(float(matrix.trace()), 0) + ZERO_VARIANCE
            return _of_eigenvalues(lambda x: np.log(np.maximum(x, 0) + floor), matrix)[self._upper]

        parts = map(logarithm, (state.v, state.s), _LIFTS)
        return np.concatenate([*parts, np.arcsinh(state.m / self._unit(state.s))])

    def _state(self, point: Array) -> TeamState:
        def matrix(entries: Array, lift: float) -> Array:
            def lowered(x: Array) -> Array:
                values = np.exp(x)
                return np.maximum(values - lift * values.sum() / (1 + lift * self._count), 0)

            logarithm = np.zeros((self._count, self._count))
            logarithm[self._upper] = logarithm.T[self._upper] = entries
            return _of_eigenvalues(lowered, logarithm)

        v, s = map(matrix, point[: -self._count].reshape(2, -1), _LIFTS)
        return TeamState(v, self._unit(s) * np.sinh(point[-self._count :]), s)
