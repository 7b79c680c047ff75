"""An integral or a series at many points is read from tiles, with the digits of the quadrature itself."""

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

from symlr.compiled.formula import Exact
from symlr.compiled.stable.function import Logarithm
from symlr.compiled.stable.tiles import Tiled
from symlr.language.symbols import w, y, z
from symlr.precise.scope import Scope
from symlr.symbolic.compound.marginal import Marginal, MarginalSum

RNG = np.random.default_rng(0)
Y, W = RNG.normal(1, 2, 20_000), RNG.normal(0, 0.5, 20_000)


def tiled(function):
    sizes = []

    def totals(*arguments):
        sizes.append(len(arguments[0]))
        return np.array(np.broadcast_arrays(function(*arguments), 0.0, 1.0))

    return Tiled(totals), sizes


def values(function, *arguments):
    with np.errstate(all="ignore"):
        factor, exponent, _ = function(*arguments)
    return factor * np.exp(exponent)


@pytest.mark.parametrize("signals", [W, np.full(W.size, 0.3)])
def test_a_smooth_total_is_computed_at_far_fewer_points(signals):
    def exact(y, w):
        return -np.exp(-((y - w) ** 2)) * (3 + np.sin(y))

    function, sizes = tiled(exact)
    np.testing.assert_allclose(values(function, Y, signals), exact(Y, signals), rtol=1e-11)
    assert sum(sizes) < Y.size / 2


@pytest.mark.parametrize(
    "exact",
    [
        lambda y, w: np.exp(-np.abs(y - w)),
        lambda y, w: y - w - 0.1,
        lambda y, w: np.sqrt(y - 0.7) + w**2,
        lambda y, w: 20 + np.floor(y) + w,
    ],
)
def test_kinks_zeros_ends_and_jumps_keep_their_values(exact):
    outputs = np.append(Y[:-2], [np.nan, np.inf])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(values(tiled(exact)[0], outputs, W), exact(outputs, W), rtol=1e-11)


def test_data_that_all_lie_on_narrow_peaks_between_the_nodes_expose_them():
    def exact(y):
        return 1 + np.exp(-1e12 * (y - np.rint(y) - 0.123) ** 2)

    np.testing.assert_allclose(values(tiled(exact)[0], np.rint(Y) + 0.123), 2)


def test_a_result_does_not_depend_on_earlier_calls():
    (fresh, _), (used, _) = (tiled(lambda y, w: 2 + np.sin(y * w)) for _ in range(2))
    values(used, Y, W)
    assert (values(used, Y[:900], W[:900]) == values(fresh, Y[:900], W[:900])).all()


@pytest.mark.parametrize("variance", [sp.Rational(1, 100), 1, 100])
def test_a_count_with_noise_added_has_its_density_near_and_far(variance):
    n, counts = sp.Dummy(integer=True), np.arange(600)[:, None]
    term = sp.exp(n * w - sp.exp(w) - (y - n) ** 2 / (2 * variance)) / sp.factorial(n)
    outputs, signals = np.append(Y[:3000], [-40, 250.5]), np.append(W[:3000], [3, 0])
    logs = stats.poisson.logpmf(counts, np.exp(signals)) - (outputs - counts) ** 2 / (2 * float(variance))
    found = Logarithm(MarginalSum(term, (n, 0, sp.oo)), [y, w], Scope())(outputs, signals)
    np.testing.assert_allclose(found, special.logsumexp(logs, axis=0), rtol=1e-11, atol=1e-11)


def test_exact_values_of_integrals_are_found_together_even_where_a_limit_is_infinite():
    limits, density = (z, -sp.oo, sp.atanh(y)), sp.exp(-(z**2) / 2)
    mean = Marginal(z**2 * density, limits) / Marginal(density, limits)
    points = np.array([-0.9, 0.3, 1.0])
    with np.errstate(divide="ignore"):
        truth = stats.truncnorm(-np.inf, np.arctanh(points)).moment(2)
    np.testing.assert_allclose(Exact(mean, [y])(points.tolist()), truth, rtol=1e-11)
