"""One learner's fixed point: the channel equations (29a-c), solved together with its prior equations."""

import math
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from symlr.ensemble.curves import Curve, LabelCurves
from symlr.ensemble.forces import Forces
from symlr.ensemble.labels import Labels
from symlr.ensemble.quadrature import ORDERS
from symlr.ensemble.sparse import SparseFeatures
from symlr.ensemble.spectra import FeatureSpectrum, LearnerState, Response
from symlr.errors import UndecidedError
from symlr.numerics.fixed_points import FARTHEST, TOLERANCE, FixedPoint, by_stages, newton
from symlr.protocols import Array

ZERO_VARIANCE = 1e-60  # stands for a variance of zero, whose logarithm the solver could not hold
NEGLIGIBLE = 1e9 * ZERO_VARIANCE  # a variance below this has come from that stand-in alone
_LINEAR = 1e-3  # below this share of the score's noise, m is solved for on a linear scale: it may be zero or negative
_LEAST_STIFFNESS = 1e-40  # a strongly penalised hinge has none, to rounding
_AGREEMENT = 2e-8  # between the solutions at two orders of quadrature, of which the finer is kept
_NEAR = 1e-8  # the distance, relative to the labels, from which a learner that a corner holds is examined
_POWER_STEPS, _POWER_TOLERANCE = 150, 1e-6  # of that examination, which need only tell a factor from 1
_STEEP_GROWTH = 1e7  # see `Learner.test_loss`; for exp(−yh), the rule then leaves out about 1e-7 of the mean


class LearnerSolution(NamedTuple):
    """A verified fixed point."""

    state: LearnerState
    response: Response
    train_loss: float
    order: int  # of the quadrature that it needed
    point: Array  # the state in the solver's coordinates
    jacobian: Array


def not_converged(penalty: float) -> UndecidedError:
    """Return the error for equations that found no fixed point."""
    return UndecidedError(
        f"The fixed-point equations did not converge at a penalty of {penalty:g}. Try a larger penalty."
    )


def _rounded(loss: float, s: float) -> float:
    """Return zero for a loss that comes from s = `ZERO_VARIANCE` alone: on a corner, that leaves about its root."""
    return 0.0 if s < NEGLIGIBLE and abs(loss) < math.sqrt(NEGLIGIBLE) else loss


def _axes(point: Array) -> Array:
    """Return directions that change v, m and s one at a time: a noiseless error is very sensitive to m."""
    return np.array([[1, 0, 0], [0, 1, 0], [0, -math.tanh(point[1]) / 2, 1]])


class Learner:
    """A loss on a teacher's labels."""

    def __init__(self, forces: Forces, labels: Labels) -> None:
        self.forces, self.labels = forces, labels

    def respond(self, state: LearnerState, order: int, with_loss: bool = False) -> tuple[Response, float]:
        """Return the channel equations (29a-c) and, on request, the training loss E ℓ(y, h) of equation (20).

        They are a = −E ∂f/∂ω, e = E f² and b = (E[u f] + a m)/E u², where u is the teacher's index. This form of b
        follows from Stein's lemma, and needs no derivative of the teacher.
        """
        means, index_means = self.labels.average(self.forces.family(state.v, with_loss), state.m, state.s, order)
        _, e, stiffness, *train_loss = map(float, means)
        a = max(stiffness, _LEAST_STIFFNESS)
        b = (float(index_means[0]) + a * state.m) / self.labels.variance
        return Response(a, b, e), _rounded(train_loss[0], state.s) if with_loss else math.nan

    def test_loss(self, m: float, s: float) -> float:
        """Return E ℓ(y, ω) on a fresh sample, equation (4), for a score with the overlap m and the variance m²/ρ + s.

        The quadrature covers the tails of ω² and y². A loss that grows faster, such as exp(−yh), may have its mean in
        events too rare for that, and then the result is nan. The sign of it is that the growth g = |ℓ|/(ω² + scale) is
        far larger where the loss has its mass than on average: E[g|ℓ|] ≫ E g·E|ℓ|.
        """
        scale = self.labels.squared_error(0.0, 0.0) + m * m / self.labels.rho + s

        def make(label: float) -> Curve:
            losses = self.forces.losses(label)

            def rows(scores: Array) -> Array:
                (value,) = losses.function(scores)
                size = np.abs(value)
                growth = size / (scores * scores + scale)
                return np.array([value, size, growth, growth * size])

            return losses._replace(function=rows)

        family = LabelCurves(make, self.forces.loss.residual, self.forces.loss.mirrored)
        with np.errstate(over="ignore", invalid="ignore"):
            mean, size, growth, product = self.labels.average(family, m, s, ORDERS[1])[0]
            is_covered = math.isfinite(product) and product <= _STEEP_GROWTH * growth * size
        return _rounded(float(mean), s) if is_covered else math.nan

    def imbalance(self, state: LearnerState) -> float:
        """Return the mean force over its root mean square. An intercept would bring it to zero."""
        family = self.forces.family(max(state.v, ZERO_VARIANCE))._replace(mirrored=False)
        mean, _ = self.labels.average(family, state.m, max(state.s, ZERO_VARIANCE), ORDERS[0])
        return abs(mean[0]) / math.sqrt(mean[1]) if mean[1] else 0.0

    def is_idle(self) -> bool:
        """Whether a score of zero minimises the loss for every label, up to the labels' rounding."""
        spread = 100 * self.labels.squared_error(0.0, 0.0)
        at_zero, around = (self.respond(LearnerState(1.0, 0.0, s), ORDERS[0])[0].e for s in (ZERO_VARIANCE, spread))
        return at_zero <= 1e-28 * around

    def solve(
        self, spectrum: FeatureSpectrum, penalty: float, guess: Array | None = None, jacobian: Array | None = None
    ) -> LearnerSolution:
        """Return the fixed point, or raise `UndecidedError`. `guess` is the `point` of a solution nearby."""
        if isinstance(spectrum, SparseFeatures) and (empty := self._without_weights(spectrum, penalty)):
            return empty
        was_pinned = guess is not None and guess[0] < math.log(NEGLIGIBLE)  # which is no start for Newton's method
        if was_pinned and (pinned := self._pinned(spectrum, penalty)):
            return pinned
        found = None
        if guess is not None and not was_pinned:
            found = newton(partial(self._update, spectrum, penalty, ORDERS[0]), _axes, guess, jacobian)
        if found := found or self._from_scratch(spectrum, penalty):
            return self._verified(spectrum, penalty, found)
        if not was_pinned and (pinned := self._pinned(spectrum, penalty)):
            return pinned
        raise not_converged(penalty)

    def _verified(self, spectrum: FeatureSpectrum, penalty: float, found: FixedPoint) -> LearnerSolution:
        """Raise the order of the quadrature until the next order would hardly move the fixed point."""
        for order, finer in pairwise(ORDERS):
            point, jacobian = found
            response, train_loss = self.respond(self._state(point), finer, with_loss=True)
            step = np.linalg.solve(jacobian, self._point(spectrum.state(response, penalty)) - point)
            # Where a learner is all but exact, the rounding of m limits the digits of its tiny error.
            rounding = min(1e-5, 1e-14 * _LINEAR * math.cosh(point[1]))
            if np.abs(step).max() < _AGREEMENT + rounding:
                if np.abs(step).max() > 10 * TOLERANCE:
                    point = point - step
                    response, train_loss = self.respond(self._state(point), finer, with_loss=True)
                state = self._state(point)
                if abs(point[1]) <= 10 * TOLERANCE:  # m cannot be told from zero, as for an even activation
                    state = state._replace(m=0.0)
                return LearnerSolution(state, response, train_loss, order, point, jacobian)
            if (refined := newton(partial(self._update, spectrum, penalty, finer), _axes, point, jacobian)) is None:
                raise not_converged(penalty)
            found = refined
        raise UndecidedError(
            f"At a penalty of {penalty:g}, the averages in the fixed-point equations did not settle to 8 digits."
        )

    def _without_weights(self, spectrum: SparseFeatures, penalty: float) -> LearnerSolution | None:
        """Return the solution in which the l1 penalty sets every weight to zero, if there is one."""
        state = LearnerState(ZERO_VARIANCE, 0.0, ZERO_VARIANCE)
        response, train_loss = self.respond(state, ORDERS[1], with_loss=True)
        if spectrum.nonzero(response, penalty):
            return None
        return LearnerSolution(state, response, train_loss, ORDERS[0], self._point(state), -np.eye(3))

    def _pinned(self, spectrum: FeatureSpectrum, penalty: float) -> LearnerSolution | None:
        """Return the solution with v = s = 0, if there is one.

        A corner holds every weight when enough samples sit on it at once: at a score of zero, or at the very score
        of a noiseless linear teacher. The logarithms that Newton's method solves for then have no finite root.
        """
        if not self.forces.loss.has_corner:
            return None
        teacher, overlaps = self.labels.teacher, [0.0]
        if teacher.line and not teacher.field_noise:
            overlaps.append(teacher.line[0] * self.labels.rho)
        for m in overlaps:
            if response := self._attraction(spectrum, penalty, m):
                state = LearnerState(ZERO_VARIANCE, m, ZERO_VARIANCE)
                train_loss = self.respond(state, ORDERS[1], with_loss=True)[1]
                return LearnerSolution(state, response, train_loss, ORDERS[0], self._point(state), -np.eye(3))
        return None

    def _attraction(self, spectrum: FeatureSpectrum, penalty: float, m: float) -> Response | None:
        """Return the response next to the state (0, m, 0), if the equations lead into that state.

        There they only rescale the offsets of v, m and √s, by a factor that the power method finds.
        """
        near = _NEAR * math.sqrt(self.labels.squared_error(0.0, 0.0))
        offset = np.array([near, 0.0, near])
        for _ in range(_POWER_STEPS):
            response = self.respond(LearnerState(offset[0], m + offset[1], near**2), ORDERS[0])[0]
            new = spectrum.state(response, penalty)
            if not (ZERO_VARIANCE < new.v < math.inf and ZERO_VARIANCE < new.s < math.inf):
                return None
            factor = math.sqrt(new.s) / near
            step = np.array([new.v, new.m - m, math.sqrt(new.s)]) / factor - offset
            if max(abs(step[0]) / offset[0], abs(step[1]) / (near * math.sqrt(self.labels.rho))) < _POWER_TOLERANCE:
                # v·a is the share of samples on a corner. Without them, it is a strong penalty that shrinks.
                return response if factor < 1 and offset[0] * response.a > 1e3 * _NEAR else None
            offset = offset + step / 2
        return None

    def _point(self, state: LearnerState) -> Array:
        """Return log v, asinh(m/unit) and log s: coordinates in which every point is a valid state."""
        if not (0 <= state.v < math.inf and 0 <= state.s < math.inf):
            return np.full(3, np.nan)
        v, s = state.v + ZERO_VARIANCE, state.s + ZERO_VARIANCE
        return np.array([math.log(v), math.asinh(state.m / (_LINEAR * math.sqrt(self.labels.rho * s))), math.log(s)])

    def _state(self, point: Array) -> LearnerState:
        v, s = math.exp(point[0]), math.exp(point[2])
        return LearnerState(v, _LINEAR * math.sqrt(self.labels.rho * s) * math.sinh(point[1]), s)

    def _update(self, spectrum: FeatureSpectrum, penalty: float, order: int, point: Array) -> Array:
        """Apply the channel equations and then the prior equations, in the solver's coordinates."""
        if not np.abs(point).max() < FARTHEST:
            return np.full(3, np.nan)
        return self._point(spectrum.state(self.respond(self._state(point), order)[0], penalty))

    def _from_scratch(self, spectrum: FeatureSpectrum, penalty: float) -> FixedPoint | None:
        found = None

        def solve(stage: float, guess: Array) -> Array | None:
            nonlocal found
            found = newton(partial(self._update, spectrum, stage, ORDERS[0]), _axes, guess)
            return None if found is None else found.point

        def start(stage: float) -> Array:
            point = np.zeros(3)
            for _ in range(4):  # under a large penalty, plain iteration contracts quickly
                point = self._update(spectrum, stage, ORDERS[0], point)
            return point

        return None if by_stages(solve, start, penalty) is None else found
