"""Approximate message passing (AMP) for a spiked matrix.

The matrix has n rows, and is J = √λ U Vᵀ/n + noise of variance 1/n. Each row of U and of V is drawn from a known
prior, and has d components. AMP turns the matrix into one easy problem for each row: it forms a *field* b, which
behaves as a u + √a G with G standard normal, where a is the *precision*. The *denoiser* η(a, b) is the posterior
mean of u given that field, equation (2.2) of Mergny et al. From the estimates V̂ of the columns,

    b = √λ (J V̂ - √λ Û_previous Σ_j Cov(v_j)/n)        a = λ V̂ᵀV̂/n        Û = η(a, b)

A symmetric matrix has one *side*, U = V, which is updated from itself. A rectangle has two, the rows (side 0) and
the columns (side 1), which take turns. `step` is these equations, and `amp` repeats it. The details are elsewhere:

    averages.py      the sums over j, of which the Onsager term is one; also when entries are missing
    bethe.py         the free energy, from which an unknown λ, offset or noise is learned
    convergence.py   when to damp, and when to stop
    spectral.py      where to start
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from symlr.protocols import Array, Operator, Posterior, Prior
from symlr.spiked.solvers import bethe, convergence
from symlr.spiked.solvers.averages import Sums, multiply, row_sums, shared_sums
from symlr.spiked.solvers.bethe import Belief, Parameters, Update
from symlr.spiked.solvers.gaps import Gaps

_NOISE_SETTLED = 0.01  # the relative step of a learned noise; a strong signal's estimate settles long before it does
_WARM_UP = 4  # steps before the amplitude or the offset is learned: until then the estimate reflects its start


@dataclass(frozen=True, eq=False)
class Problem:
    """A matrix J and its model. The last three fields say how its entries differ, and `averages.py` uses them."""

    matrix: Operator
    priors: Sequence[Prior]  # one for each side
    amplitude: float  # √λ
    weights: Sequence[Array] | None = None  # entry (i, j) is observed in proportion to those of i and of j
    squares: Operator | None = None  # the squared entries, for the Onsager term to use in place of their mean, 1/n
    gaps: Gaps | None = None  # which entries are observed, for each row to have a precision of its own

    def sums(self, side: int, other: Posterior) -> Sums:
        """Return, for each row of a side, the sums of the other side's moments over its entries, divided by n."""
        sums = self.gaps.sums(other, side) if self.gaps else shared_sums(other, side, self.matrix.shape, self.weights)
        if self.squares is None:
            return sums
        return sums._replace(by_squares=row_sums(self.squares, other.variance, side))

    def denoise(self, side: int, precision: Array, field: Array) -> Belief:
        """Return the posterior of a side given its fields. The precision is one matrix, or one for each row."""
        weights = self.weights[side] if self.weights and precision.ndim == 2 else None
        return Belief(precision, field, weights, self.priors[side].denoise(precision, field, weights))


class Start(NamedTuple):
    """A belief for each side, the side whose estimate is multiplied first, and the estimate that it came from."""

    beliefs: list[Belief]
    side: int
    previous: Array  # zero if the beliefs do not depend on the matrix


@dataclass(frozen=True)
class Options:
    """When to stop, and what to learn on the way."""

    tolerance: float = 1e-9  # on the mean squared change of a step, relative to the prior's second moment
    steps: int = 500
    least_steps: int = 0
    patience: int | None = None  # the step from which it is enough that Û V̂ᵀ has settled, though its factors drift
    amplitude: bool = False  # whether to learn √λ
    offset: bool = False  # whether to learn a constant in every entry, as a channel parameter that is off leaves
    noise: bool = False  # whether to learn the noise's variance, which is done only in a problem with `gaps`
    history: bool = False  # whether to keep the rows' estimate after each step
    on_step: Callable[[], object] | None = None


@dataclass(eq=False)
class Run:
    """Where an iteration stopped. One that diverged holds its last finite beliefs, and has no free energy."""

    beliefs: list[Belief]
    parameters: Parameters
    converged: bool = False
    iterations: int = 0
    free_energy: float = -np.inf  # Bethe's, per row
    history: list[Array] = field(default_factory=list)


def step(
    problem: Problem, parameters: Parameters, side: int, other: Posterior, previous: Array, damping: convergence.Damping
) -> Update:
    """Update one side from the other: equation (3.16) of Mergny et al., with its time indices corrected.

    `other` was itself computed from J and this side's `previous` estimate. So J times `other` holds that estimate,
    reflected back by the matrix. The Onsager term cancels it, which leaves the signal plus Gaussian noise.
    Unless they are learned, the offset is 0 and the noise is 1.
    """
    amplitude, offset, noise = parameters
    product = multiply(problem.matrix, other.mean, side)  # J V̂
    sums = problem.sums(side, other)

    onsager = amplitude * sums.reflect(previous)  # √λ Û_previous Σ_j Cov(v_j)/n
    field = amplitude / noise * (product - onsager - offset * sums.mean)  # b
    precision = amplitude**2 / noise * sums.gram  # a = λ V̂ᵀV̂/n
    precision, field, source = damping.blend(side, precision, field, other.mean)
    belief = problem.denoise(side, precision, field)  # Û = η(a, b), and Cov(u) = ∂η/∂b

    return Update(belief=belief, source=source, previous=previous, product=product, sums=sums)


def amp(problem: Problem, start: Start, options: Options) -> Run:
    """Repeat `step` until the estimates reach a fixed point."""
    run = Run(start.beliefs, Parameters(problem.amplitude))
    damping = convergence.Damping(start.beliefs[0].posterior.mean)
    if options.history:
        run.history.append(start.beliefs[0].posterior.mean)
    sides, (rows, columns) = len(start.beliefs), problem.matrix.shape
    total = float(problem.matrix.matmat(np.ones((columns, 1))).sum()) if options.offset else 0.0  # Σ_ij J_ij
    other, previous = start.beliefs[start.side].posterior, start.previous

    while run.iterations < options.steps and not run.converged:
        updates: dict[int, Update] = {}
        for turn in range(1, sides + 1):
            side = (start.side + turn) % sides
            try:
                with np.errstate(all="ignore"):  # divergence is caught below
                    updates[side] = update = step(problem, run.parameters, side, other, previous, damping)
            except np.linalg.LinAlgError:  # it may first show as a precision too uneven for the denoiser to invert
                return run
            # The next Onsager term reflects the estimate that this field was made from: `other`, unless damped.
            other, previous = update.belief.posterior, update.source
        beliefs = [updates[side].belief for side in range(sides)]
        if convergence.has_diverged(beliefs):
            return run

        run.iterations += 1
        parameters = _learn(problem, run, list(updates.values()), total, options, damping.pace)
        run.converged = _has_converged(problem, run, beliefs, parameters, options, damping.pace)
        run.beliefs, run.parameters = beliefs, parameters
        damping.watch(beliefs[0].posterior.mean)
        if options.history:
            run.history.append(beliefs[0].posterior.mean)
        if options.on_step:
            options.on_step()

    gain = bethe.expected_gain(list(updates.values()), total)
    run.free_energy = bethe.free_energy(gain, run.parameters, run.beliefs, problem.gaps) / rows
    return run


def _learn(
    problem: Problem, run: Run, updates: Sequence[Update], total: float, options: Options, pace: float
) -> Parameters:
    """Move the parameters that are unknown towards the maximum of the Bethe free energy."""
    parameters = run.parameters
    if not (options.amplitude or options.offset or options.noise):
        return parameters
    gain = bethe.expected_gain(updates, total)
    if (options.amplitude or options.offset) and run.iterations >= _WARM_UP:
        parameters = bethe.learn_signal(gain, parameters, options.amplitude, options.offset, pace)
    if options.noise and problem.gaps is not None:
        parameters = bethe.learn_noise(gain, parameters, problem.gaps, pace)
    return parameters


def _has_converged(
    problem: Problem, run: Run, beliefs: list[Belief], parameters: Parameters, options: Options, pace: float
) -> bool:
    """Compare new beliefs and parameters with the run's. Damping shortens a step by `pace`, which must not count."""
    if run.iterations < options.least_steps or (options.amplitude and run.iterations <= _WARM_UP):
        return False
    if abs(parameters.noise / run.parameters.noise - 1) > _NOISE_SETTLED * pace:
        return False
    change = convergence.factor_change(beliefs, run.beliefs, problem.priors)
    if options.amplitude:
        change += (parameters.amplitude / run.parameters.amplitude - 1) ** 2
    if change <= options.tolerance * pace**2:
        return True
    is_out_of_patience = options.patience is not None and run.iterations >= options.patience
    return is_out_of_patience and convergence.fit_has_settled(beliefs, run.beliefs, pace)
