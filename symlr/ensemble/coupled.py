"""The channel equations (24) of K learners: with one loss that couples them, or with one loss each."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from symlr.ensemble.covariances import COARSEST_GRAIN, square_root
from symlr.ensemble.labels import Labels
from symlr.ensemble.learner import ZERO_VARIANCE, Learner
from symlr.ensemble.pairs import force_product
from symlr.ensemble.protocols import CoupledLoss, TeamResponse, TeamState
from symlr.ensemble.quadrature import ORDERS
from symlr.ensemble.spectra import LearnerState
from symlr.errors import InputError, UndecidedError
from symlr.protocols import Array
from symlr.teachers.protocols import LabelLaw

_POWER = 11  # one run averages over 2**11 points
_BITS = 30  # of scipy's Sobol points
_PROBES = 3000  # points at which a loss's convexity is checked, with scores from 0.01 to 30
_NEWTON_STEPS, _HALVINGS = 200, 60  # for a proximal point, and within each step; next to a kink both are slow
_LARGEST_TERM = 0.5  # a sampled mean that owes more to one node has its mass where the sample does not reach
_SMOOTH_GRAIN = 1e-6  # the precision to which sampled equations are solved where nothing in them jumps


def require_convex(hessians: Array, labels: Array, scores: Array) -> None:
    """Refuse a loss that curves downwards at one of these points."""
    finite = np.isfinite(hessians).all((1, 2))
    values = np.linalg.eigvalsh(hessians[finite])
    if not values.size:
        return
    least, greatest = values[:, 0], values[:, -1]
    rounding = 1e-9 * (np.abs(greatest) + np.median(greatest)) + 1e-13
    if (bad := least < -rounding).any():
        label, place = labels[finite][bad][0], ", ".join(f"{h:.3g}" for h in scores[finite][bad][0])
        raise InputError(
            f"The loss is not convex in the scores: it curves downwards at ({place}), at y = {label:.3g}. "
            "The theory holds for convex losses only."
        )


def probe_convexity(loss: CoupledLoss, teacher: LabelLaw, rho: float) -> None:
    """Refuse a loss that is not convex at a fixed cloud of points of many sizes."""
    rng = np.random.default_rng(0)
    outputs = teacher.units.stated(teacher.draw(math.sqrt(rho) * rng.standard_normal(_PROBES), rng))
    scores = rng.standard_normal((outputs.size, loss.count)) * 10 ** rng.uniform(-2, 1.5, (outputs.size, 1))
    require_convex(loss(outputs, scores)[2], outputs, scores)


def _scrambled_normals(dimension: int, rng: np.random.Generator) -> Array:
    """Return Sobol points under a random digital shift, as standard normal coordinates."""
    from scipy.stats import qmc  # slow to import

    digits = (qmc.Sobol(dimension, scramble=False).random_base2(_POWER) * 2**_BITS).astype(np.int64)
    return ndtri(((digits ^ rng.integers(2**_BITS, size=dimension)) + 0.5) / 2**_BITS)


class CoupledChannel:
    """One loss in all the scores. The averages are exact for a quadratic loss, and quasi-random for any other."""

    def __init__(self, loss: CoupledLoss, labels: Labels, rng: np.random.Generator) -> None:
        self._loss, self._averages, self.sampled = loss, labels, not loss.quadratic
        if loss.quadratic:  # the force is linear in the normal noise, so ±√K along each axis is an exact rule
            axes = math.sqrt(loss.count) * np.vstack([np.eye(loss.count), -np.eye(loss.count)])
            index, outputs, weights = labels.rule(ORDERS[0])
            self._index, self._labels, self._weights = (np.repeat(a, len(axes)) for a in (index, outputs, weights))
            self._weights, self._noise = self._weights / len(axes), np.tile(axes, (index.size, 1))
        else:
            points = _scrambled_normals(loss.count + 1, rng)
            # With exact first and second moments, only the force's departure from a line is left to chance.
            points -= points.mean(0)
            points = points @ np.linalg.inv(np.linalg.cholesky(points.T @ points / len(points))).T
            index = math.sqrt(labels.variance) * points[:, 0]
            rows, self._labels, chances = labels.paired(index, rng)
            self._index, self._noise, self._weights = index[rows], points[rows, 1:], chances / index.size
        self.grain = 0.0
        self._last: Array | None = None  # the proximal points that the next call starts from

    def _omegas(self, state: TeamState) -> Array:
        """Return the scores ω at each node: their regression on the index, and normal noise for the rest."""
        averages = self._averages
        rest = state.s + np.outer(state.m, state.m) * averages.teacher.field_noise / (averages.rho * averages.variance)
        return np.outer(self._index, state.m / averages.variance) + self._noise @ square_root(rest)

    def _warm_start(self, omegas: Array, root: Array) -> Array:
        """Return x at the last call's proximal points, on the nodes where these do better than x = 0."""
        loss, labels = self._loss, self._labels
        if self._last is None:
            return np.zeros_like(omegas)
        x = (self._last - omegas) @ np.linalg.pinv(root)
        with np.errstate(over="ignore", invalid="ignore"):
            is_better = np.square(x).sum(1) / 2 + loss(labels, omegas + x @ root)[0] < loss(labels, omegas)[0]
        return np.where(is_better[:, None], x, 0.0)

    def _proximal(self, state: TeamState) -> tuple[Array, Array, Array, Array]:
        """Return ω and, at its proximal point h of equation (22), the loss, the force V⁻¹(h − ω) and the stiffness.

        With h = ω + √V x, that point minimises |x|²/2 + L(y, h). It is found by Newton's method on all nodes at once.
        With C the Hessian of L there, the stiffness −∂f/∂ω is (I + CV)⁻¹C.
        """
        loss, labels, omegas = self._loss, self._labels, self._omegas(state)
        root, identity = square_root(state.v), np.eye(loss.count)
        x = self._warm_start(omegas, root)
        value, slope, curvature = (np.array(part) for part in loss(labels, omegas + x @ root))
        live = np.arange(len(x))
        for _ in range(_NEWTON_STEPS):
            gradient = x[live] + slope[live] @ root
            step = -np.linalg.solve(identity + root @ curvature[live] @ root, gradient[..., None])[..., 0]
            moving = np.abs(step).max(1) > 1e-10 * (np.abs(x[live]).max(1) + 1e-2 * np.abs(x).mean())
            live, step, descent = live[moving], step[moving], (gradient * step).sum(1)[moving]
            if not live.size:
                break
            rows = live
            for _ in range(_HALVINGS):  # halve each step until the objective no longer rises steeply at its end
                trial = x[rows] + step
                new = loss(labels[rows], omegas[rows] + trial @ root)
                with np.errstate(over="ignore", invalid="ignore"):
                    good = ((trial + new[1] @ root) * step).sum(1) <= -0.3 * descent
                x[rows[good]] = trial[good]
                value[rows[good]], slope[rows[good]], curvature[rows[good]] = (part[good] for part in new)
                rows, step, descent = rows[~good], step[~good] / 2, descent[~good] / 2
                if not rows.size:
                    break
            live = np.setdiff1d(live, rows, assume_unique=True)  # on the rows that are left, rounding hides any gain
        else:
            return omegas, value * np.nan, slope * np.nan, curvature * np.nan
        self._last = omegas + x @ root
        stiffness = np.linalg.solve(identity + curvature @ state.v, curvature)
        # A Newton step on the force removes the rounding that a large V leaves in the slope.
        correction = np.einsum("nkl,nl->nk", stiffness, x @ root + slope @ state.v)
        if not self._weights @ np.abs(correction).sum(1) <= 1e-4 * (self._weights @ np.abs(slope).sum(1)) + 1e-14:
            value, correction = value * np.nan, correction * np.nan  # the nodes are stuck on a corner
        return omegas, value, correction - slope, stiffness

    def respond(self, state: TeamState) -> TeamResponse:
        """Return a = −E ∂f/∂ω, b = E[u (f + aω)]/E u² and e = E f fᵀ, where u is the teacher's index."""
        omegas, _, force, stiffness = self._proximal(state)
        weights = self._weights
        a = np.tensordot(weights, stiffness, 1)
        a = (a + a.T) / 2
        if self.sampled:  # a node that crosses a kink moves a by its own share
            shares = weights[:, None] * np.einsum("nkk->nk", stiffness) / (a.diagonal() + 1e-300)
            self.grain = min(COARSEST_GRAIN, 3 * float(shares.max())) if self._loss.kinked else _SMOOTH_GRAIN
        b = (weights * self._index) @ (force + omegas @ a) / self._averages.variance
        return TeamResponse(a, b, (weights * force.T) @ force)

    def train_loss(self, state: TeamState) -> Array:
        """Return the training loss."""
        value = self._proximal(state)[1]
        assert self._last is not None
        require_convex(self._loss(self._labels, self._last)[2], self._labels, self._last)
        if not np.isfinite(value).all():
            raise UndecidedError("The proximal points of the coupled loss were not found. Try a larger penalty.")
        return np.array([self._weights @ value])

    def test_loss(self, state: TeamState) -> Array:
        """Return the loss on a fresh sample, E L(y, ω), or nan where a few of the sampled nodes would decide it."""
        terms = self._weights * self._loss(self._labels, self._omegas(state))[0]
        is_reliable = not self.sampled or np.abs(terms).max() <= _LARGEST_TERM * np.abs(terms).sum() < math.inf
        return np.array([terms.sum() if is_reliable else math.nan])


class SeparateChannels:
    """One loss for each learner. Then V and a are diagonal, and equations (24) fall apart into (29a-d)."""

    grain, sampled = 0.0, False

    def __init__(self, learners: Sequence[Learner]) -> None:
        self._learners = learners

    @staticmethod
    def _states(state: TeamState) -> list[LearnerState]:
        columns = (
            np.maximum(state.v.diagonal(), ZERO_VARIANCE),
            state.m,
            np.maximum(state.s.diagonal(), ZERO_VARIANCE),
        )
        return [LearnerState(*map(float, row)) for row in zip(*columns, strict=True)]

    def respond(self, state: TeamState) -> TeamResponse:
        """Return the response to a state."""
        learners, states = self._learners, self._states(state)
        a, b, own = np.transpose([one.respond(s, ORDERS[0])[0] for one, s in zip(learners, states, strict=True)])
        e = np.diag(own)
        for k, j in combinations(range(len(states)), 2):
            pair = (learners[k], learners[j]), (states[k], states[j])
            e[k, j] = e[j, k] = force_product(*pair, state.s[k, j], ORDERS[0])
        return TeamResponse(np.diag(a), b, e)

    def train_loss(self, state: TeamState) -> Array:
        """Return each learner's training loss."""
        pairs = zip(self._learners, self._states(state), strict=True)
        return np.array([learner.respond(own, ORDERS[1], with_loss=True)[1] for learner, own in pairs])

    def test_loss(self, state: TeamState) -> Array:
        """Return each learner's loss on a fresh sample."""
        pairs = zip(self._learners, self._states(state), strict=True)
        return np.array([learner.test_loss(own.m, own.s) for learner, own in pairs])
