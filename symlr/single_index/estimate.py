"""An estimate of θ as the user receives it, without the numbers that the data show to be void."""

import math
from dataclasses import dataclass, field

import numpy as np

from symlr.errors import ConvergenceWarning, listening, warn
from symlr.protocols import Array
from symlr.single_index.diagnostics import fault_of_labels, faults_of_inputs, repeated_rows
from symlr.single_index.problem import EXACT, IndexPosterior, IndexProblem
from symlr.single_index.propagation import is_affordable
from symlr.single_index.solver import IndexSolver

_WITHHELD = "So predicted_mse and the variances are withheld"


@dataclass(frozen=True, eq=False)
class IndexEstimate:
    """The posterior `mean` and `variance` of each entry of θ.

    `spectral` is the spectral estimate, with a mean square of m₂, for standard inputs at the generative exponent 2.
    `predicted_mse` is the mean variance over m₂, which compares with the column ``amp``. It and `variance` are
    None where the data contradict them, and `warnings` then says why.
    """

    mean: Array = field(repr=False)
    variance: Array | None = field(repr=False)
    spectral: Array | None = field(repr=False)
    predicted_mse: float | None
    converged: bool
    iterations: int
    warnings: list[str]


def estimated(solver: IndexSolver, inputs: Array, labels: Array, steps: int, rng: np.random.Generator) -> IndexEstimate:
    """Run GAMP or, if the inputs are not standard and it can be afforded, expectation propagation."""
    size, m2 = inputs.shape[1], solver.prior.m2
    faults = " and ".join(faults_of_inputs(inputs, rng))
    propagates = bool(faults) and is_affordable(inputs)
    problem = solver.problem(inputs, labels, solver.law.units, is_standard=not propagates)
    found, direction = solver.solve(problem, steps, rng)
    with listening() as heard:
        if propagates:
            warn(
                f"The inputs {faults}. The estimate comes from expectation propagation, which allows for that, in "
                "place of GAMP. The spectral estimate is left out, and predict and thresholds do not apply."
            )
        elif faults:
            warn(
                f"The inputs {faults}, which GAMP does not allow for, and they are too large for expectation "
                f"propagation. {_WITHHELD}, and the estimate may be poor. Standardise or whiten the inputs."
            )
        holds = (propagates or not faults) and _is_borne_out(problem, found, rng)
        if not found.converged:
            warn(f"The estimate had not settled after {found.steps} steps.", ConvergenceWarning)
    spectral = None
    if direction is not None and not faults:
        spectral = direction * math.copysign(math.sqrt(m2 * size), direction @ found.mean)
    variance = np.maximum(found.variance, EXACT * m2) if holds else None  # the solvers stop at about that error
    error = None if variance is None else float(variance.mean()) / m2
    return IndexEstimate(found.mean, variance, spectral, error, found.converged, found.steps, heard)


def _is_borne_out(problem: IndexProblem, found: IndexPosterior, rng: np.random.Generator) -> bool:
    """Return whether the data bear out the variances, and warn of the reason if they do not.

    Next to a threshold GAMP may wander for ever among estimates that are about equally good. Their variances hold too
    if the labels bear them out.
    """
    if repeated := repeated_rows(problem.inputs, rng):
        warn(f"{repeated} rows of the inputs are copies of others, and count twice. {_WITHHELD}. Leave the copies out.")
        return False
    if fault := fault_of_labels(problem, found):
        blamed = "this teacher and this prior" if found.converged else "the last step"
        warn(f"The labels do not bear out {blamed}: {fault}. {_WITHHELD}, and the estimate may be poor.")
    return not fault
