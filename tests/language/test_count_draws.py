"""Counts that are drawn from tables follow their laws, for each value of the arguments."""

import numpy as np
import pytest
from scipy import stats

from symlr.language import counts
from symlr.language.variates import Variates

LAWS = {
    "poisson": stats.poisson,
    "binomial": stats.binom,
    "negative_binomial": lambda mean, size: stats.nbinom(size, size / (mean + size)),
    "geometric": lambda p: stats.geom(p, loc=-1),
}
CASES = [
    ("poisson", [(3,), (3.1,), (0.001,), (700,)]),
    ("binomial", [(5, 0.5), (6, 0.5), (5, 0.25), (300, 0.99), (1e10, 1e-9)]),
    ("negative_binomial", [(3, 2), (3, 0.25), (50, 2)]),
    ("geometric", [(0.5,), (0.01,)]),
]


def variates(shape, dtype=np.float32):
    return Variates(np.random.Generator(np.random.SFC64(0)), shape, dtype)


def assert_follows(drawn, law):
    """Pearson's test, on classes that reach to tails of 1e-4."""
    cuts = np.unique(law.ppf([1e-4, 1e-3, *np.linspace(0.01, 0.99, 30), 1 - 1e-3, 1 - 1e-4]))
    expected = drawn.size * np.diff([0, *law.cdf(cuts), 1])
    observed = np.bincount(np.searchsorted(cuts, drawn), minlength=len(expected))
    assert not observed[expected == 0].any()
    assert stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue > 1e-3


@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_each_group_of_entries_follows_its_own_law(name, arguments):
    shape = 200_001, len(arguments)
    drawn = getattr(variates(shape), name)(*np.array(arguments, np.float32).T)
    assert drawn.dtype == np.float32  # numpy's own would be integers
    for column, values in zip(drawn.T, arguments, strict=True):
        assert_follows(column, LAWS[name](*values))


@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_a_table_holds_the_exact_quantile_of_every_cell_without_a_jump(name, arguments):
    for values in arguments:
        table, law = counts.count_table(getattr(counts, f"{name}_cdf"), *values), LAWS[name](*values)
        np.testing.assert_allclose(table.cumulative, law.cdf(np.arange(len(table.cumulative))), atol=1e-12)
        cells = np.flatnonzero(~np.isnan(table.quantiles))
        assert len(cells) > 0.8 * counts.CELLS
        assert (law.cdf(table.quantiles[cells] - 1) <= cells / counts.CELLS + 1e-12).all()
        assert (law.cdf(table.quantiles[cells]) >= (cells + 1) / counts.CELLS - 1e-12).all()


def test_poisson_counts_with_many_means_follow_their_laws():
    means = np.linspace(2, 3.5, 18, dtype=np.float32)
    drawn = variates((50_000, len(means))).poisson(means)
    assert drawn.dtype == np.float32
    for column, mean in zip(drawn.T, means, strict=True):
        assert_follows(column, stats.poisson(mean))


def test_a_law_with_one_value_draws_only_that():
    source = variates((5000, 2))
    assert not source.poisson(0.0).any() and not source.geometric(1.0).any()
    assert (source.binomial(7, np.array([0, 1 + 1e-7])) == [0, 7]).all()


@pytest.mark.parametrize(("mean", "dtype"), [(3.0, np.float64), (1e6, np.float32), (np.arange(5000.0), np.float32)])
def test_where_no_table_serves_the_draws_are_numpys(mean, dtype):
    np.testing.assert_array_equal(variates((5000,), dtype).poisson(mean), variates(()).rng.poisson(mean, 5000))
