"""An estimate of θ as the user receives it, without the numbers that the data show to be void."""

import math
from dataclasses import dataclass, field

import numpy as np

from symlr.errors import ConvergenceWarning, warn
from symlr.protocols import Array
from symlr.single_index.diagnostics import fault_of_labels, faults_of_inputs
from symlr.single_index.gamp import EXACT, GampState, IndexProblem
from symlr.single_index.solver import IndexSolver

_WITHHELD = "So predicted_mse and the variances are withheld"


@dataclass(frozen=True, eq=False)
class IndexEstimate:
    """GAMP's posterior `mean` and `variance` of each entry of θ.

    `spectral` is the spectral estimate, with a mean square of m₂, at the generative exponent 2. `predicted_mse` is the
    mean variance over m₂, which compares with the column ``amp``. It and `variance` are None where the data
    contradict them, and `warnings` then says why.
    """

    mean: Array = field(repr=False)
    variance: Array | None = field(repr=False)
    spectral: Array | None = field(repr=False)
    predicted_mse: float | None
    converged: bool
    iterations: int
    warnings: list[str]


def estimated(
    solver: IndexSolver, problem: IndexProblem, steps: int, rng: np.random.Generator, warnings: list[str]
) -> IndexEstimate:
    """Run GAMP. `warnings` is a list that hears each warning."""
    (found, direction), m2 = solver.solve(problem, steps, rng), problem.prior.m2
    spectral = None if direction is None else direction * math.sqrt(m2 * len(direction))
    if spectral is not None and spectral @ found.mean < 0:
        spectral = -spectral
    variance, error = None, None
    if _vouches(problem, found, rng):
        variance = np.maximum(found.whole_variance, EXACT * m2)  # GAMP stops at about that error
        error = float(variance.mean()) / m2
    return IndexEstimate(found.mean, variance, spectral, error, found.converged, found.steps, warnings)


def _vouches(problem: IndexProblem, found: GampState, rng: np.random.Generator) -> bool:
    """Return whether GAMP's variances hold, and warn of the reason if they do not.

    Next to a threshold GAMP may wander for ever among estimates that are about equally good. Their variances hold if
    the labels bear them out.
    """
    input_faults = faults_of_inputs(problem.inputs, rng)
    label_fault = None if input_faults else fault_of_labels(problem, found)
    if input_faults:
        warn(
            f"The inputs {' and '.join(input_faults)}, while GAMP assumes independent entries of mean 0 and variance "
            f"1. {_WITHHELD}. Standardise or whiten the inputs."
        )
    if label_fault:
        blamed = "this teacher and this prior" if found.converged else "GAMP's last step"
        warn(f"The labels do not bear out {blamed}: {label_fault}. {_WITHHELD}, and the estimate may be poor.")
    if not found.converged:
        warn(f"GAMP had not settled after {found.steps} steps.", ConvergenceWarning)
    return not (input_faults or label_fault)
