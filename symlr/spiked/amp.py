"""Approximate message passing for J = amplitude · Φ Ψᵀ/n + noise of variance 1/n.

A symmetric matrix has one side, which is updated from itself. A rectangle has two, which take turns.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from symlr.protocols import Array, Operator, Posterior, Prior

_WINDOW = 8  # steps over which progress is judged
_WARM_UP = 4  # steps before anything is learned: until then the estimate does not reflect the matrix


class Belief(NamedTuple):
    """The fields on one side, and the posterior that they give."""

    a: Array
    b: Array
    posterior: Posterior


@dataclass(frozen=True, eq=False)
class Problem:
    """A matrix and its model. With `weights`, entry (i, j) is observed in proportion to those of i and of j.

    With `squares`, the matrix of its squared entries, the memory term uses each of those and not their mean, 1/n.
    """

    matrix: Operator
    priors: Sequence[Prior]
    amplitude: float  # √λ
    weights: Sequence[Array] | None = None
    squares: Operator | None = None

    def believe(self, side: int, a: Array, b: Array) -> Belief:
        """Denoise a side's fields."""
        return Belief(a, b, self.priors[side].denoise(a, b, self.weights[side] if self.weights else None))


class Start(NamedTuple):
    """A belief for each side, the side whose estimate is multiplied first, and the estimate that it came from."""

    beliefs: list[Belief]
    side: int
    memory: Array


@dataclass(frozen=True)
class Options:
    """When to stop, and what to learn on the way by maximising the Bethe free energy."""

    tolerance: float = 1e-9  # on the mean squared change of a step, relative to the prior's second moment
    steps: int = 500
    amplitude: bool = False
    offset: bool = False  # a constant added to every entry, as a channel parameter that is a little off gives
    history: bool = False


@dataclass(eq=False)
class Run:
    """Where an iteration stopped."""

    beliefs: list[Belief]
    amplitude: float
    offset: float = 0.0
    converged: bool = False
    iterations: int = 0
    free_energy: float = -np.inf
    history: list[Array] = field(default_factory=list)


def _moments(posterior: Posterior, weights: Array | None) -> tuple[Array, Array]:
    """Return the weighted sums over rows of the mean's square and of the covariance."""
    mean, variance, _ = posterior
    if weights is None:
        return mean.T @ mean, variance.sum(axis=0)
    return (mean.T * weights) @ mean, np.tensordot(weights, variance, 1)


class _Iteration:
    def __init__(self, problem: Problem, start: Start, options: Options) -> None:
        self.problem, self.options, self.side, self.memory = problem, options, start.side, start.memory
        self.run, self.rows = Run(list(start.beliefs), problem.amplitude), problem.matrix.shape[0]
        self.weights: Sequence[Array | None] = problem.weights or [None] * len(start.beliefs)
        self.ones = [np.ones(len(b.b)) if w is None else w for b, w in zip(start.beliefs, self.weights, strict=True)]
        self.total = float(problem.matrix.matmat(np.ones((problem.matrix.shape[1], 1))).sum()) if options.offset else 0
        self.pace = 1.0  # the share of each update that is taken
        self.reaction: list[Array | None] = [None] * len(start.beliefs)
        self.excess = [0.0] * len(start.beliefs)  # what each side's own squares add to the free energy's curvature

    def half_step(self) -> None:
        """Update the next side from the one before it."""
        run, source, n = self.run, self.side, self.rows
        target = (source + 1) % len(run.beliefs)
        known, old = run.beliefs[source].posterior, run.beliefs[target]
        product = (self.problem.matrix.rmatmat if target else self.problem.matrix.matmat)(known.mean)
        gram, spread = _moments(known, self.weights[source])
        b = product - run.offset / n * np.outer(self.ones[target], self.ones[source] @ known.mean)
        echo = usual = run.amplitude / n * self.ones[target][:, None] * (self.memory @ spread)
        if (squares := self.problem.squares) is not None:
            own = (squares.rmatmat if target else squares.matmat)(known.variance.reshape(len(known.mean), -1))
            echo = run.amplitude * np.einsum("ia,iab->ib", self.memory, own.reshape(-1, *spread.shape))
            self.excess[target] = float(np.sum(self.memory * (echo - usual))) / run.amplitude
        b = run.amplitude * (b - echo)
        a, memory = run.amplitude**2 / n * gram, known.mean
        if self.pace < 1 and (before := self.reaction[target]) is not None:
            # A damped field holds older estimates too, and the next memory term must cancel that same blend.
            a, b, memory = (self.pace * x + (1 - self.pace) * y for x, y in ((a, old.a), (b, old.b), (memory, before)))
        run.beliefs[target] = self.problem.believe(target, a, b)
        self.side, self.memory = target, memory
        self.reaction[target] = memory
        self._account(known, run.beliefs[target].posterior, product, source, target)

    def _account(self, known: Posterior, new: Posterior, product: Array, source: int, target: int) -> None:
        """Record the terms of the free energy, which is quadratic in the amplitude and the offset."""
        (g1, v1), (g2, v2) = _moments(known, self.weights[source]), _moments(new, self.weights[target])
        shared = (self.ones[source] @ known.mean) @ (self.ones[target] @ new.mean)
        size = self.ones[source].sum() * self.ones[target].sum()
        self.slope = np.array([np.sum(new.mean * product), self.total])
        self.curvature = np.array([[np.sum((g1 + v1) * (g2 + v2) - v1 * v2), shared], [shared, size]]) / self.rows
        self.curvature[0, 0] += self.excess[0] + self.excess[-1]

    def learn(self) -> None:
        """Move the free numbers towards their best values."""
        run, free = self.run, np.array([self.options.amplitude, self.options.offset])
        values = np.array([run.amplitude, run.offset])
        gradient = self.slope - self.curvature @ values
        values[free] += self.pace / 2 * np.linalg.lstsq(self.curvature[np.ix_(free, free)], gradient[free], 1e-6)[0]
        amplitude = float(np.clip(values[0], run.amplitude / 1.2, run.amplitude * 1.2))
        if free[1]:  # the offset that fits the amplitude actually taken
            values[1] += (values[0] - amplitude) * self.curvature[0, 1] / self.curvature[1, 1]
        run.amplitude, run.offset = amplitude, float(values[1])

    def free_energy(self) -> float:
        """Return the Bethe free energy, per row."""
        run, values = self.run, np.array([self.run.amplitude, self.run.offset])
        total = (self.slope @ values - values @ self.curvature @ values / 2) * len(run.beliefs) / 2
        for (a, b, posterior), weights in zip(run.beliefs, self.weights, strict=True):
            total += posterior.log_partition.sum() - np.sum(b * posterior.mean)
            total += np.sum(a * sum(_moments(posterior, weights))) / 2
        return float(total / self.rows)


def _change(new: Array, old: Array) -> float:
    """Return the mean squared step, less any rotation: under a prior that rotations leave alone, that never settles."""
    if new.shape[1] > 1:
        left, _, right = np.linalg.svd(old.T @ new)
        old = old @ left @ right
    return float(np.sum((new - old) ** 2) / len(new))


def amp(problem: Problem, start: Start, options: Options) -> Run:
    """Iterate to a fixed point. Updates are damped only once the estimate is seen to go round in circles."""
    state = _Iteration(problem, start, options)
    run, recent = state.run, deque([start.beliefs[0].posterior.mean], _WINDOW + 1)
    changes: list[float] = []
    run.history = [recent[0]] if options.history else []
    while run.iterations < options.steps and not run.converged:
        before, amplitude = list(run.beliefs), run.amplitude
        with np.errstate(all="ignore"):
            for _ in before:
                state.half_step()
        if not all(np.abs(belief.posterior.mean).max() < 1e60 for belief in run.beliefs):
            run.beliefs = before
            return run
        run.iterations += 1
        if (options.amplitude or options.offset) and run.iterations >= _WARM_UP:
            state.learn()
        recent.append(run.beliefs[0].posterior.mean)
        run.history += [recent[-1]] * options.history
        pairs = zip(run.beliefs, before, problem.priors, strict=True)
        change = max(_change(new.posterior.mean, old.posterior.mean) / np.trace(p.second) for new, old, p in pairs)
        change += (run.amplitude / amplitude - 1) ** 2 if options.amplitude else 0
        run.converged = bool(
            change <= options.tolerance * state.pace**2 and run.iterations > _WARM_UP * options.amplitude
        )
        changes.append(float(np.linalg.norm(recent[-1] - recent[-2])))
        if len(changes) >= 2 * _WINDOW and run.iterations % _WINDOW == 0 and state.pace > 1 / 16:
            path, earlier = sum(changes[-_WINDOW:]), sum(changes[-2 * _WINDOW : -_WINDOW])
            if (
                path > (0.3 if state.pace == 1 else 0.7) * earlier
                and np.linalg.norm(recent[-1] - recent[0]) < 0.4 * path
            ):
                state.pace /= 2
    run.free_energy = state.free_energy()
    return run
