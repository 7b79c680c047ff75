"""The hand-written loops: elementary functions, draws, and matrices in 16 bits."""

import numpy as np
import pytest
from scipy import stats

pytest.importorskip("numba")

from symlr.compiled.fused.sampler import CompiledVariates
from symlr.kernels import elementary
from symlr.language.variates import Variates
from symlr.matrices.packed import Packed

SIZES = np.geomspace(1e-30, 1e30, 241)
POINTS = np.concatenate([SIZES, -SIZES, np.linspace(-90, 90, 401), [0, 1, -1, np.inf, -np.inf, np.nan]]).astype("f")
NAMES = ["exp", "expm1", "log", "log1p", "sinh", "cosh", "tanh", "asinh", "atanh", "atan", "sin", "cos", "tan"]


@pytest.mark.parametrize("name", NAMES)
def test_an_elementary_function_is_right_or_gives_nan(name):
    found = np.array([getattr(elementary, name)(x) for x in POINTS])
    with np.errstate(all="ignore"):
        truth = getattr(np, name)(POINTS.astype(float))
    answered = ~np.isnan(found)
    assert found[answered] == pytest.approx(truth[answered], rel=1e-6, abs=2e-38)
    assert answered[np.isfinite(truth) & (np.abs(POINTS) < 80)].all()


def variates(kind, count, seed=0, source=np.random.SFC64):
    return kind(np.random.Generator(source(seed)), (count,), np.float32)


@pytest.mark.parametrize("source", [np.random.SFC64, np.random.MT19937])
def test_a_seed_gives_the_draws_of_the_array_path(source):
    loops, arrays = (variates(kind, 100_001, source=source) for kind in (CompiledVariates, Variates))
    for draw in (lambda v: v.normal(), lambda v: v.student(4.1), lambda v: v.bernoulli(0.3), lambda v: v.rng.random(3)):
        np.testing.assert_allclose(draw(loops), draw(arrays), rtol=2e-4, atol=1e-4)
    for means in np.resize([3.0, 3.1, 40], 100_001), np.linspace(3, 3.5, 100_001):
        np.testing.assert_array_equal(loops.poisson(means), arrays.poisson(means))


@pytest.mark.parametrize("law", ["laplace", "logistic", "gumbel"])
def test_a_law_drawn_by_inversion_has_numpys_own_draws(law):
    loops, rng = variates(CompiledVariates, 100_001), np.random.Generator(np.random.SFC64(0))
    floor = 3e-7 if law == "gumbel" else 0  # the other two keep their digits next to zero as well
    np.testing.assert_allclose(getattr(loops, law)(), getattr(rng, law)(size=100_001), rtol=1e-6, atol=floor)
    assert loops.rng.random() == rng.random()


@pytest.mark.parametrize("nu", [None, 1, 4.1, 100])
def test_the_draws_follow_their_law_far_into_the_tails(nu):
    count, law = 1 << 24, stats.t(nu) if nu else stats.norm()
    source = variates(CompiledVariates, count, seed=3)
    values = source.student(nu) if nu else source.normal()
    tail = np.array([1e-6, 1e-5, 1e-4, 1e-3])
    levels = np.concatenate([[0], tail, np.linspace(0.01, 0.99, 50), 1 - tail[::-1], [1]])
    observed, expected = np.histogram(values, law.ppf(levels))[0], count * np.diff(levels)
    assert np.abs((observed - expected) / np.sqrt(expected)).max() < 4
    first, second = np.abs(values.reshape(2, -1)) > law.isf(0.1)  # the two draws from one pair of words
    assert abs(np.corrcoef(first, second)[0, 1]) < 4 / np.sqrt(count / 2)


def packed(matrix, symmetric, threads=1):
    stored = Packed(matrix.shape, symmetric, threads)
    for rows in slice(0, 7), slice(7, len(matrix)):
        for columns in slice(0, 5), slice(5, matrix.shape[1]):
            stored.write(rows, columns, matrix[rows, columns])
    return stored


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("shape", "symmetric"), [((9, 9), True), ((131, 131), True), ((70, 33), False), ((9, 64), False)]
)
def test_products_in_16_bits(shape, symmetric, threads):
    rng = np.random.default_rng(0)
    matrix = rng.integers(-100, 100, shape).astype(float)  # which 16 bits hold exactly
    stored = packed(matrix, symmetric, threads)
    matrix = np.tril(matrix, -1) + np.tril(matrix, -1).T if symmetric else matrix
    right, left = rng.integers(-9, 9, (shape[1], 3)), rng.integers(-9, 9, (shape[0], 2))
    np.testing.assert_array_equal(stored.matmat(right), matrix @ right)
    np.testing.assert_array_equal(stored.rmatmat(left), matrix.T @ left)


def test_rounding_an_atom_plants_no_spike():
    n, atom = 1000, 1 + 0.4 / 128  # rounded to the nearest, it would be off by 0.003 in every entry
    error = packed(np.full((n, n), atom), False).matmat(np.eye(n)) - atom
    assert np.linalg.norm(error, 2) < 0.015 * n**0.5
