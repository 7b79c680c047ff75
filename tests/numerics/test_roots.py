"""The array root finder, against inverses in closed form."""

import numpy as np
import pytest
from scipy.special import lambertw

from symlr.numerics.roots import bracketed_newton, inverse, nearest_whole, rising_zeros

SIZES = np.geomspace(1e-100, 1e100, 41)


def inverted(f, target, lo, hi):
    with np.errstate(all="ignore"):
        return inverse(f, *np.broadcast_arrays(np.array(target, float), float(lo), float(hi)))


@pytest.mark.parametrize(
    ("f", "target", "ends", "expected"),
    [
        (lambda x: (x * np.exp(x), (1 + x) * np.exp(x)), SIZES, (-1, np.inf), lambertw(SIZES).real),
        (lambda x: (np.exp(-x), -np.exp(-x)), 3 * SIZES, (-np.inf, np.inf), -np.log(3 * SIZES)),
        (lambda x: (np.tan(x), np.cos(x) ** -2), [-1e9, 0, 0.3], (-np.pi / 2, np.pi / 2), np.arctan([-1e9, 0, 0.3])),
        (lambda x: (np.sqrt(x), 0.5 / np.sqrt(x)), [1e-3, 1e5], (0, np.inf), [1e-6, 1e10]),
    ],
)
def test_a_monotone_function_is_inverted(f, target, ends, expected):
    assert inverted(f, target, *ends) == pytest.approx(expected, rel=1e-13, abs=0)


def test_a_value_that_is_not_taken_or_is_next_to_a_turning_point_has_no_root():
    roots = inverted(lambda x: (np.cos(x), -np.sin(x)), [2, 1 - 1e-14, np.nan, 0.5], 0, np.pi)
    assert roots == pytest.approx([np.nan, np.nan, np.nan, np.pi / 3], nan_ok=True)


def test_the_bracket_is_halved_where_newtons_method_would_diverge():
    target, end = np.array([0.0, 1.0]), np.full(2, 50.0)
    found = bracketed_newton(lambda x: (np.arctan(x), 1 / (1 + x * x)), target, -end, end, start=end, atol=1e-14)
    assert found.points == pytest.approx(np.tan(target), abs=1e-14)


def test_a_root_does_not_depend_on_the_other_equations():
    def cube(x):
        return x**3 + x, 3 * x**2 + 1

    target, end = np.array([0.7, 1e5]), np.full(2, 100.0)
    together = bracketed_newton(cube, target, -end, end, start=np.ones(2), atol=1e-3).points
    alone = bracketed_newton(cube, target[:1], -end[:1], end[:1], start=np.ones(1), atol=1e-3).points
    assert together[0] == alone[0]


def test_a_costly_equation_is_dropped_once_it_is_solved():
    goals, asked = np.array([1.0, 1e-9, 50.0]), []

    def excess(x, which):
        asked.extend(which)
        return np.exp(x) / goals[which] - 1, np.exp(x) / goals[which]

    end = np.full(3, 100.0)
    assert rising_zeros(excess, -end, end, 0 * end) == pytest.approx(np.log(goals), abs=1e-12)
    assert asked.count(0) == 1


@pytest.mark.parametrize("slope", [0.0, -1.0, np.nan])
def test_a_useless_slope_leaves_the_zero_to_halving(slope):
    one = np.ones(1)
    found = rising_zeros(lambda x, _: (x - 0.3, slope * one), 0 * one, one, start=one)
    assert found == pytest.approx([0.3], abs=2e-12)


@pytest.mark.parametrize(
    ("f", "first", "last"),
    [(lambda n: n**3, -40, 37), (lambda n: 1 / n, 1, 100), (lambda n: -np.sqrt(-n), -90, -3), (np.exp, 5, 6)],
)
def test_the_nearest_whole_number_is_that_of_a_full_search(f, first, last):
    numbers = np.arange(first, last + 1.0)
    values = f(numbers)
    target = np.concatenate([values, 0.7 * values[1:] + 0.3 * values[:-1], [values.min() - 1, values.max() + 1]])
    expected = numbers[np.abs(values - target[:, None]).argmin(axis=1)]
    assert nearest_whole(f, target, first, last).tolist() == expected.tolist()


def test_whole_numbers_are_found_as_far_as_floats_hold_them():
    numbers = np.array([-(2.0**52), -12345678901.0, 0, 2.0**52 - 1])
    assert nearest_whole(lambda n: -2 * n, -2 * numbers, -np.inf, np.inf).tolist() == numbers.tolist()
