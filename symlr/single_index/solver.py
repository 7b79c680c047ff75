"""Estimating θ from inputs and labels, for a user's data or for a random instance."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from symlr.matrices.lanczos import top
from symlr.priors.scalar import ScalarPrior
from symlr.protocols import Array
from symlr.single_index.gamp import GampState, gamp
from symlr.single_index.observed import ObservedLabels
from symlr.single_index.spectral import preprocessed, top_direction
from symlr.teachers.protocols import LabelLaw, Teacher
from symlr.teachers.units import LabelUnits

MOST_STEPS = 1000
_SIGMAS = 6  # standard errors by which the worst of many columns may miss its mean or its variance
_SLACK = 0.1  # and a share beyond that, which costs the estimate little
_TOLERANCE = 0.01  # of the inputs' top singular value


class IndexInstance(NamedTuple):
    """n inputs of d entries, their labels, and the θ that gave them."""

    x: Array
    y: Array
    theta: Array


@dataclass(frozen=True, eq=False)
class IndexSolver:
    """A teacher and a prior in numbers. `exponent` is the generative exponent."""

    teacher: Teacher
    law: LabelLaw
    prior: ScalarPrior
    exponent: int

    def draw(self, count: int, size: int, dtype: type[np.floating], rng: np.random.Generator) -> IndexInstance:
        """Return an instance with standard normal inputs, and labels in the units of `law`."""
        theta, inputs = self.prior.sample(size, rng)[:, 0], rng.standard_normal((count, size), dtype)
        fields = np.einsum("ni,i->n", inputs, theta) / math.sqrt(size)  # in float64, with no copy of the inputs
        return IndexInstance(inputs, self.teacher.draw(fields, rng), theta)

    def observed(self, labels: Array, units: LabelUnits) -> ObservedLabels:
        """Return the labels as GAMP reads them."""
        return ObservedLabels(self.law, labels, self.prior.m2, units)

    def solve(
        self, inputs: Array, observed: ObservedLabels, most_steps: int, rng: np.random.Generator
    ) -> tuple[GampState, Array | None]:
        """Return GAMP's estimate and, at exponent 2, the spectral estimate's unit vector."""
        direction = top_direction(inputs, preprocessed(observed.zeta(2)), rng) if self.exponent == 2 else None
        return gamp(inputs, observed, self.prior, None if self.prior.m1 else direction, most_steps), direction


@dataclass(frozen=True, eq=False)
class IndexTrial:
    """One instance of a sweep, with `size` dimensions."""

    solver: IndexSolver
    size: int

    def __call__(self, count: int, rng: np.random.Generator) -> dict[str, float]:
        """Return the errors with so many samples. Under an even teacher, θ is sought up to its sign."""
        solver = self.solver
        inputs, labels, theta = solver.draw(count, self.size, np.float32, rng)
        found, direction = solver.solve(inputs, solver.observed(labels, LabelUnits()), MOST_STEPS, rng)
        error = min(np.mean((sign * found.mean - theta) ** 2) for sign in ((1, -1) if solver.law.is_even else (1,)))
        measured = {"amp": error / solver.prior.m2, "amp_converged": found.converged}
        if direction is not None:
            measured["spectral_overlap"] = (direction @ theta) ** 2 / (theta @ theta or 1)
        return measured


def faults_of_inputs(inputs: Array, rng: np.random.Generator) -> list[str]:
    """Return the ways in which the inputs are far from independent entries of mean 0 and variance 1."""
    (count, size), faults = inputs.shape, []
    means, squares = inputs.mean(axis=0, dtype=float), np.einsum("ni,ni->i", inputs, inputs, dtype=float) / count
    variances, allowed = squares - means**2, _SIGMAS / math.sqrt(count)
    # A common mean μ puts a singular value μ √(nd) beside a bulk that ends at √n + √d.
    edge = math.sqrt(count) + math.sqrt(size)
    if np.abs(means).max() > allowed + _SLACK or abs(means.mean()) * math.sqrt(count * size) > edge:
        faults.append(f"are not centred (a column has the mean {means[np.abs(means).argmax()]:.3g})")
    spread = max(float(variances.std()), math.sqrt(2 / count))
    if np.abs(variances - 1).max() > 2 * allowed + _SLACK and (abs(variances.mean() - 1) > _SLACK or spread > allowed):
        faults.append(f"do not have variance 1 (the columns' run from {variances.min():.3g} to {variances.max():.3g})")
    if not faults:
        greatest = top(aslinearoperator(inputs), 1, False, _TOLERANCE, rng).values[0] / edge
        if greatest > 1 + _SLACK + min(count, size) ** (-2 / 3):
            faults.append(f"are correlated (their top singular value is {greatest:.3g} times that of independent ones)")
    return faults
