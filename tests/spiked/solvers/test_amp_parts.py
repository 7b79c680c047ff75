"""Parts of AMP and of the test for outliers whose faults a final estimate can hide."""

import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator
from spiked_support import model

from symlr.matrices.tracy_widom import edge_width
from symlr.priors.mixture import Mixture
from symlr.spiked.solvers.amp import Options, Problem, Start, amp
from symlr.spiked.solvers.gaps import Gaps
from symlr.spiked.theory.outliers import bulk_edge

RADEMACHER = Mixture(np.array([[-1.0], [1.0]]), np.array([0.5, 0.5]))


def wigner(rng, n):
    lower = np.tril(rng.standard_normal((n, n)), -1)
    return (lower + lower.T) / n**0.5


def run_from(problem, field, steps=200):
    belief = problem.denoise(0, np.eye(1), field[:, None])
    return amp(problem, Start([belief], 0, np.zeros((len(field), 1))), Options(steps=steps))


@pytest.mark.parametrize("by_row", [False, True])
def test_the_bethe_free_energy_is_the_replica_potential(by_row):
    rng, n, gamma = np.random.default_rng(0), 800, 2
    x = rng.choice([-1.0, 1.0], n)
    matrix = gamma * np.outer(x, x) / n + wigner(rng, n)
    gaps = Gaps(aslinearoperator(np.full((n, n), 1 / n)), n * n, 1.0) if by_row else None
    run = run_from(Problem(aslinearoperator(matrix), [RADEMACHER], gamma, gaps=gaps), x + rng.standard_normal(n))
    # The noise along x moves the free energy by about γ/√(2n) = 0.05.
    assert run.free_energy == pytest.approx(model().predict(gamma).free_energy[0], abs=0.1)


def test_damping_settles_an_iteration_that_would_go_round_in_circles():
    # An eigenvalue below the bulk flips the estimate along its vector at every step.
    rng, n = np.random.default_rng(0), 300
    x, other = rng.choice([-1.0, 1.0], (2, n))
    matrix = (2 * np.outer(x, x) - 2 * np.outer(other, other)) / n + wigner(rng, n)
    run = run_from(Problem(aslinearoperator(matrix), [RADEMACHER], 2), x + other, 500)
    assert run.converged
    assert abs(run.beliefs[0].posterior.mean[:, 0] @ x) > 0.8 * n


@pytest.mark.parametrize(("shape", "symmetric"), [((80, 80), True), ((100, 50), False)])
def test_the_tracy_widom_width_is_that_of_simulated_noise(shape, symmetric):
    rng, (n, m) = np.random.default_rng(0), shape
    if symmetric:
        tops = [np.linalg.eigvalsh(wigner(rng, n))[-1] for _ in range(300)]
    else:
        tops = [np.linalg.norm(rng.standard_normal(shape), 2) / n**0.5 for _ in range(300)]
    scaled = (np.array(tops) - bulk_edge(m / n)) / edge_width(n, m, symmetric)
    assert scaled.std() == pytest.approx(1.268, rel=0.15)  # the law's own; 300 draws leave 4%


def test_a_learned_gamma_is_corrected_beyond_the_leading_order():
    # E[S | w] = sin w, which at this size is 8% below w.
    spiked, n = model("z + sin(w)"), 200
    found = spiked.estimate(spiked.sample(0.7 * n**0.5, n=n, rng=0).y)
    assert np.sin(0.7) / 0.7 < 0.93
    assert found.gamma == pytest.approx(0.7 * n**0.5, rel=0.03)


def test_a_precision_that_cannot_be_inverted_ends_the_run_with_its_last_estimate():
    # Two equal components of size 1e10 make 1 + covariance · precision singular in floats.
    n, prior = 20, Mixture(np.zeros((1, 2)), np.ones(1), np.eye(2)[None])
    gaps = Gaps(aslinearoperator(np.full((n, n), 1 / n)), n * n, 1.0)
    problem = Problem(aslinearoperator(wigner(np.random.default_rng(0), n)), [prior], 1, gaps=gaps)
    belief = problem.denoise(0, np.eye(2), np.full((n, 2), 1e10))
    run = amp(problem, Start([belief], 0, np.zeros((n, 2))), Options())
    assert (run.converged, run.iterations) == (False, 0)
    assert run.beliefs[0] is belief
