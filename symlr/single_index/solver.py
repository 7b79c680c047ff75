"""Estimating θ from inputs and labels, for a user's data or for a random instance."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammainccinv

from symlr.errors import InputError
from symlr.priors.scalar import ScalarPrior
from symlr.protocols import Array
from symlr.single_index.calibration import field_variance
from symlr.single_index.diagnostics import fault_of_labels
from symlr.single_index.gamp import gamp
from symlr.single_index.length import length_shape
from symlr.single_index.observed import ObservedLabels
from symlr.single_index.problem import IndexPosterior, IndexProblem
from symlr.single_index.propagation import is_affordable, propagate
from symlr.single_index.spectral import preprocessed, top_direction
from symlr.teachers.protocols import LabelLaw
from symlr.teachers.units import LabelUnits

MOST_STEPS = 1000
_MANY = 0.25  # the n/d² from which expectation propagation takes over where GAMP has failed
_EXTREME = 1e60  # of the fields' variance over m₂, and of its inverse
_RARE = 1e-3  # the chance of a θ longer than is provided for; the quadrature reaches twice as far again


class IndexInstance(NamedTuple):
    """n inputs of d entries, their labels, and the θ that gave them."""

    x: Array
    y: Array
    theta: Array


@dataclass(frozen=True, eq=False)
class IndexSolver:
    """A teacher and a prior in numbers. `exponent` is the generative exponent."""

    law: LabelLaw
    prior: ScalarPrior
    exponent: int

    def draw(self, count: int, size: int, dtype: type[np.floating], rng: np.random.Generator) -> IndexInstance:
        """Return an instance with standard normal inputs, and labels in the units of `law`."""
        theta, inputs = self.prior.sample(size, rng)[:, 0], rng.standard_normal((count, size), dtype)
        fields = np.einsum("ni,i->n", inputs, theta) / math.sqrt(size)  # in float64, with no copy of the inputs
        return IndexInstance(inputs, self.law.draw(fields, rng), theta)

    def problem(self, inputs: Array, labels: Array, units: LabelUnits, is_standard: bool = True) -> IndexProblem:
        """Return the data as the solvers read them. If θ has few entries, ‖θ‖²/d can be several times m₂."""
        expected = greatest = self.prior.m2
        shape = length_shape(self.prior, inputs.shape[1])
        if not is_standard:
            squares, directions = _scale_of_fields(inputs, self.prior)
            expected, greatest, shape = float(squares.mean()), float(squares.max()), min(shape, directions / 2)
        widest = max(expected * gammainccinv(shape, _RARE) / shape, greatest)
        observed = ObservedLabels(self.law, labels, units, widest)
        return IndexProblem(inputs, observed, self.prior, field_variance(observed, expected, shape), is_standard)

    def solve(
        self, problem: IndexProblem, most_steps: int, rng: np.random.Generator
    ) -> tuple[IndexPosterior, Array | None]:
        """Return the posterior and, for standard inputs at exponent 2, the spectral estimate's unit vector."""
        needs_spectral_start = self.exponent == 2 and not self.prior.m1
        if not problem.is_standard:
            return propagate(problem, needs_spectral_start, most_steps), None
        direction = None
        if self.exponent == 2:
            direction = top_direction(problem.inputs, preprocessed(problem.labels.zeta_2(problem.rho)), rng)
        found = gamp(problem, direction if needs_spectral_start else None, most_steps)
        # GAMP has one variance for all directions of θ, which can defeat it where n/d is large beside d.
        count, size = problem.inputs.shape
        if count > _MANY * size**2 and is_affordable(problem.inputs) and not _has_succeeded(problem, found):
            second = propagate(problem, needs_spectral_start, most_steps)
            found = second if _has_succeeded(problem, second) else found
        return found, direction


def _has_succeeded(problem: IndexProblem, found: IndexPosterior) -> bool:
    return found.converged and not fault_of_labels(problem, found)


def _scale_of_fields(inputs: Array, prior: ScalarPrior) -> tuple[Array, float]:
    """Return each field's mean square under the prior, and the effective number of the inputs' directions."""
    inputs = inputs.astype(float)
    with np.errstate(over="ignore", invalid="ignore"):
        squares = (prior.m2 - prior.m1**2) * np.mean(inputs**2, axis=1)
        squares += (prior.m1 * inputs.sum(axis=1)) ** 2 / inputs.shape[1]
    if not 1 / _EXTREME < squares.mean() / prior.m2 < _EXTREME:
        raise InputError("The entries of x are all but zero, or huge. Standardise them.")
    gram = inputs.T @ inputs
    return squares, float(np.trace(gram) ** 2 / np.sum(gram**2))


@dataclass(frozen=True, eq=False)
class IndexTrial:
    """One instance of a sweep, with `size` dimensions."""

    solver: IndexSolver
    size: int

    def __call__(self, count: int, rng: np.random.Generator) -> dict[str, float]:
        """Return the errors with so many samples. Under an even teacher, θ is sought up to its sign."""
        solver = self.solver
        inputs, labels, theta = solver.draw(count, self.size, np.float32, rng)
        found, direction = solver.solve(solver.problem(inputs, labels, LabelUnits()), MOST_STEPS, rng)
        error = min(np.mean((sign * found.mean - theta) ** 2) for sign in ((1, -1) if solver.law.is_even else (1,)))
        measured = {"amp": error / solver.prior.m2, "amp_converged": found.converged}
        if direction is not None:
            measured["spectral_overlap"] = (direction @ theta) ** 2 / (theta @ theta or 1)
        return measured
