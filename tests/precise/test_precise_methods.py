"""Quadrature, series and roots, against values that are known in closed form."""

import pytest

from symlr.precise.context import NoConvergenceError, mp
from symlr.precise.quadrature import Peak, integrate
from symlr.precise.roots import solve_monotone
from symlr.precise.series import add_up

UNIT = [Peak(mp.zero, mp.one)]


@pytest.mark.parametrize(
    ("f", "lo", "hi", "peaks", "expected"),
    [
        (lambda x: 1 / mp.sqrt(1 - x), 0, 1, UNIT, 2),
        (lambda x: (1 + x) ** -1.25, 0, mp.inf, UNIT, 4),
        (lambda x: mp.exp(x), -mp.inf, 0, UNIT, 1),
        (lambda x: mp.npdf(x) + mp.npdf(x, 5000, 0.125), -mp.inf, mp.inf, [*UNIT, Peak(5000, 0.125)], 2),
    ],
)
def test_integrals_with_singular_ends_heavy_tails_and_far_peaks(f, lo, hi, peaks, expected):
    (found,) = integrate(lambda x: [f(x)], mp.mpf(lo), mp.mpf(hi), peaks, digits=16)
    assert abs(found - expected) < 1e-15


def test_a_divergent_integral_is_refused():
    with pytest.raises(NoConvergenceError):
        integrate(lambda x: [1 / x], mp.one, mp.inf, UNIT, digits=16)


def test_sums_that_end_soon_and_late_share_a_pass():
    totals, moduli = add_up(lambda n: [(-1) ** int(n) / mp.factorial(n), n**-1.5], mp.one, mp.inf, UNIT)
    assert abs(totals[0] - (1 / mp.e - 1)) < 1e-20
    assert abs(totals[1] - mp.zeta(1.5)) < 1e-17
    assert moduli[0] > abs(totals[0])


def test_a_tail_that_only_an_integral_can_sum():
    # With p(n) = F(n) - F(n + 1), the sum telescopes to F(0).
    totals, _ = add_up(lambda n: [mp.exp(-mp.cbrt(n)) - mp.exp(-mp.cbrt(n + 1))], mp.zero, mp.inf, UNIT)
    assert abs(totals[0] - 1) < 1e-16


@pytest.mark.parametrize("target", ["1e-300", "0.3", "1e300"])
def test_a_root_takes_few_steps_on_any_scale(target):
    points = []

    def square(x):
        points.append(x)
        return x**2, 2 * x

    root, slope = solve_monotone(square, mp.mpf(target), -mp.inf, mp.zero, rising=False)
    assert abs(root / mp.sqrt(target) + 1) < 1e-22 and slope == 2 * root
    assert len(points) < 40


def test_a_target_out_of_reach_gives_the_nearer_end():
    root, _ = solve_monotone(lambda x: (x, mp.one), mp.mpf(5), mp.zero, mp.one, rising=True)
    assert abs(root - 1) < 1e-22
