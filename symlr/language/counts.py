"""Tables from which counts are drawn by inversion: K is the least k with U < P(K ≤ k), for a uniform U.

A search for each U would be slow. So (0, 1) is cut into `CELLS` equal cells, and a table holds the K of each. Only in
the few cells where K jumps is the rest of U drawn, and the search made. The law is thus exact to double precision.

>>> table = count_table(binomial_cdf, 2, 0.3)
>>> table.cumulative[:3].round(2).tolist(), table.quantiles[[0, 3000, 4000]].tolist()
([0.49, 0.91, 1.0], [0.0, 1.0, 2.0])

A table serves one value of the law's arguments. Under a prior with few values, a whole matrix needs only a few.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from symlr.protocols import Array

CELLS = 1 << 12  # few enough for the first cache, and enough that about one draw in 200 needs a search
_MOST_GROUPS = (1 << 16) // CELLS  # so that a group and a cell make one 16-bit number
_LENGTHS = 1 << 6, 1 << 10, 1 << 14  # that are tried for a table; a law with a longer tail is left to numpy
_LEFT_OUT = 2.0**-52  # the probability beyond a table's end, which a uniform double does not resolve
_GLANCE = 64  # entries that are enough to show that an argument varies continuously

DistributionFunction = Callable[..., Array]  # P(K ≤ k), from an array of k and the law's arguments


class CountTable(NamedTuple):
    """A law on 0, 1, 2, ..., ready for inversion."""

    cumulative: Array  # P(K ≤ k) for each k
    quantiles: Array  # K in each cell, or nan if it jumps there


class Groups(NamedTuple):
    """The entries of an array of draws, grouped by the values of the law's arguments."""

    arguments: list[tuple[float, ...]]  # of each group
    numbers: Array  # the group of each entry, flat and in 16 bits


def poisson_cdf(k: Array, mean: float) -> Array:
    """Return P(K ≤ k) for a Poisson count."""
    from scipy.special import pdtr  # a derivation reads this module too, and loads no scipy

    return pdtr(k, mean)


def binomial_cdf(k: Array, n: float, p: float) -> Array:
    """Return P(K ≤ k) for the successes in n trials. Both arguments may be off by a rounding."""
    from scipy.special import betaincc  # and not bdtr, which cuts n to 32 bits

    trials = float(round(n))
    return np.where(k < trials, betaincc(k + 1, trials - k, np.clip(p, 0, 1)), 1.0)


def negative_binomial_cdf(k: Array, mean: float, size: float) -> Array:
    """Return P(K ≤ k) for the failures before `size` successes, where the mean of K is given."""
    from scipy.special import betaincc

    return betaincc(k + 1, size, mean / (mean + size))


def geometric_cdf(k: Array, p: float) -> Array:
    """Return P(K ≤ k) for the failures before one success."""
    return 1 - (1 - p) ** (k + 1)


@lru_cache(maxsize=4 * _MOST_GROUPS)  # the blocks of a matrix share their tables
def count_table(cdf: DistributionFunction, *arguments: float) -> CountTable | None:
    """Return the table of a law, or None if its tail is too long."""
    for length in _LENGTHS:
        if cdf(np.array(length - 1.0), *arguments) >= 1 - _LEFT_OUT:
            break
    else:
        return None
    counts = np.arange(length, dtype=float)
    cumulative = np.maximum.accumulate(cdf(counts, *arguments))  # which must rise, in spite of rounding
    jumps = np.minimum(cumulative * CELLS, CELLS - 1).astype(int)  # the cell in which K passes each k
    quantiles = np.repeat(counts, np.diff(jumps + 1, prepend=0)).astype(np.float32)
    quantiles[jumps] = np.nan
    return CountTable(cumulative, quantiles)


def group(arguments: Sequence[Array | float], shape: tuple[int, ...]) -> Groups | None:
    """Group the entries that have the same arguments. Return None if there are too many groups for tables."""
    columns = [np.broadcast_to(argument, shape).reshape(-1) for argument in arguments]
    if any(len(set(column[:_GLANCE].tolist())) > _MOST_GROUPS for column in columns):
        return None
    varying = [column for column, argument in zip(columns, arguments, strict=True) if np.ndim(argument)]
    groups = Groups([], np.zeros(len(columns[0]), np.uint16))
    is_left = np.ones(len(columns[0]), bool)
    for _ in range(_MOST_GROUPS):  # each turn takes out the group of the first entry that is left
        first = is_left.argmax()
        groups.arguments.append(tuple(float(column[first]) for column in columns))
        differs = np.zeros_like(is_left)
        for column in varying:
            differs |= column != column[first]
        is_left &= differs
        if not is_left.any():
            return groups
        np.add(groups.numbers, is_left, out=groups.numbers)
    return None
