"""Fixed points of maps whose solutions are known."""

import numpy as np
import pytest
from scipy.special import lambertw

from symlr.numerics.fixed_points import anderson, by_stages, newton

MATRIX, SOLUTION = np.array([[0.999, 0.0], [0.5, -1.5]]), np.array([1.0, -2.0])


def slow_and_unstable(x):
    """Plain iteration crawls along one axis, and runs away along the other."""
    return SOLUTION + MATRIX @ (x - SOLUTION) + 1e-4 * np.sin(x - SOLUTION) ** 2


def axes(x):
    return np.eye(x.size)


def test_both_methods_find_a_fixed_point_that_iteration_does_not():
    found = newton(slow_and_unstable, axes, np.zeros(2))
    assert found.point == pytest.approx(SOLUTION, abs=1e-8)
    assert anderson(slow_and_unstable, np.zeros(2)) == pytest.approx(SOLUTION, abs=1e-8)


def test_a_wrong_jacobian_from_another_problem_is_not_trusted():
    found = newton(slow_and_unstable, axes, np.zeros(2), jacobian=1e12 * np.eye(2))
    assert found.point == pytest.approx(SOLUTION, abs=1e-8)


@pytest.mark.parametrize("update", [lambda x: x + 2 + np.sin(x), lambda x: x * np.nan])
def test_a_map_with_no_fixed_point_gives_none(update):
    assert newton(update, axes, np.zeros(1)) is None
    assert anderson(update, np.zeros(1)) is None


def test_stages_reach_a_penalty_that_no_single_step_does():
    def solve(penalty, guess):
        exact = lambertw(np.array([1 / penalty])).real
        return exact if abs(guess - exact) < 0.6 else None

    assert by_stages(solve, lambda _: np.zeros(1), 1e-8) == pytest.approx(lambertw(1e8).real)
    assert by_stages(lambda p, guess: solve(p, guess) if p > 1e-3 else None, lambda _: np.zeros(1), 1e-8) is None
