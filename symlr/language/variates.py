"""Standard random variates, with quicker methods in float32 for those that simulations draw most."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from symlr.language import counts
from symlr.protocols import Array

# The degrees of freedom for which Bailey's radius neither overflows nor cancels in float32.
_FEWEST_DEGREES, _MOST_DEGREES = 1, 100
_FEWEST_COUNTS = 1 << 12  # that repay a table of their law
_MOST_EXCESS = 2.0  # of a Poisson mean over the least one, beyond which thinning is no quicker than numpy's method


@dataclass(frozen=True)
class Variates:
    """A request for an array of draws. Each method returns a new array of this shape."""

    rng: np.random.Generator
    shape: tuple[int, ...]
    dtype: DTypeLike

    def normal(self) -> Array:
        """Return standard normal draws."""
        if self.dtype != np.float32:
            return self.rng.standard_normal(self.shape)
        # Box and Muller's method is twice as fast as numpy's ziggurat here, as every step is vectorised.
        count = math.prod(self.shape)
        return self._box_muller(self._bits(count + count % 2))[:count].reshape(self.shape)

    def student(self, nu: Array | float) -> Array:
        """Return draws of Student's t with `nu` degrees of freedom."""
        if self.dtype != np.float32 or np.ndim(nu) or not _FEWEST_DEGREES <= nu <= _MOST_DEGREES:
            return self.rng.standard_t(nu, self.shape)
        return self._bailey(self._bits(2 * math.prod(self.shape)), float(nu)).reshape(self.shape)

    def laplace(self) -> Array:
        """Return draws with the density exp(-|x|)/2."""
        return self.rng.laplace(size=self.shape)

    def logistic(self) -> Array:
        """Return draws with the distribution function 1/(1 + exp(-x))."""
        return self.rng.logistic(size=self.shape)

    def gumbel(self) -> Array:
        """Return draws with the distribution function exp(-exp(-x))."""
        return self.rng.gumbel(size=self.shape)

    def bernoulli(self, p: Array | float) -> Array:
        """Return True with probability p."""
        if self.dtype == np.float32:
            return _uniforms(self._bits(math.prod(self.shape))).reshape(self.shape) <= p
        return 1 - self.rng.random(self.shape) <= p

    def binomial(self, n: Array | float, p: Array | float) -> Array:
        """Return the number of successes in n trials. Both arguments may be off by a rounding."""
        if (drawn := self._tabulated(counts.binomial_cdf, n, p)) is not None:
            return drawn
        return self.rng.binomial(np.rint(n).astype(int), np.clip(p, 0, 1), self.shape)

    def negative_binomial(self, mean: Array | float, size: Array | float) -> Array:
        """Return counts with this mean, and the variance mean + mean²/size."""
        if (drawn := self._tabulated(counts.negative_binomial_cdf, mean, size)) is not None:
            return drawn
        return self.rng.negative_binomial(size, size / (mean + size), self.shape)

    def geometric(self, p: Array | float) -> Array:
        """Return the number of failures before a success."""
        if (drawn := self._tabulated(counts.geometric_cdf, p)) is not None:
            return drawn
        return self.rng.geometric(p, self.shape) - 1

    def poisson(self, mean: Array | float) -> Array:
        """Return Poisson counts.

        Under a weak signal the means may all differ, but are close to the least one, m. Each count is then drawn as
        Poisson(m) + Poisson(mean - m): one table serves the first terms, and most of the second are zero.
        """
        if (drawn := self._tabulated(counts.poisson_cdf, mean)) is not None:
            return drawn
        least = np.min(mean, initial=np.inf)
        excess = float(np.max(mean, initial=0) - least)
        if not excess <= _MOST_EXCESS or (drawn := self._tabulated(counts.poisson_cdf, least)) is None:
            return self.rng.poisson(mean, self.shape)
        # The second terms, by thinning: events fall on all entries at the greatest rate, and each keeps its share.
        places = self.rng.integers(drawn.size, size=self.rng.poisson(drawn.size * excess))
        rates = np.broadcast_to(mean, self.shape).reshape(-1).take(places) - least
        is_kept = self.rng.random(len(places)) * excess < rates
        np.add.at(drawn.reshape(-1), places, is_kept.astype(np.float32))
        return drawn

    def categorical(self, *chances: Array | float) -> Array:
        """Return k with probability ``chances[k]``."""
        left, outcome = self.rng.random(self.shape), np.zeros(self.shape, int)
        for chance in chances[:-1]:
            left -= chance
            outcome += left >= 0
        return outcome

    def skew_normal(self, a: Array | float) -> Array:
        """Return (a|U| + V)/√(1 + a²) for standard normals U and V, whose density is 2φ(x)Φ(ax)."""
        return (a * np.abs(self.normal()) + self.normal()) / np.hypot(1, a)

    def generalized_normal(self, beta: Array | float) -> Array:
        """Return draws with a density proportional to exp(-|x|^β), which is a gamma mixture of uniform laws."""
        return self.rng.standard_gamma(1 + 1 / beta, self.shape) ** (1 / beta) * self.rng.uniform(-1, 1, self.shape)

    def _tabulated(self, cdf: counts.DistributionFunction, *arguments: Array | float) -> Array | None:
        """Return many counts in float32, from a table for each value of the arguments. None means that none serve."""
        if self.dtype != np.float32 or math.prod(self.shape) < _FEWEST_COUNTS:
            return None
        groups = counts.group(arguments, self.shape)
        if groups is None:
            return None
        tables = [table for values in groups.arguments if (table := counts.count_table(cdf, *values))]
        if len(tables) < len(groups.arguments):
            return None
        return self._inverted(tables, groups.numbers).reshape(self.shape)

    def _inverted(self, tables: Sequence[counts.CountTable], numbers: Array) -> Array:
        """Return a count for each entry, by inversion in the table of which `numbers` has the number."""
        cells = self._bits((len(numbers) + 1) // 2).view(np.uint16)[: len(numbers)] & (counts.CELLS - 1)
        drawn = self._looked_up(np.concatenate([table.quantiles for table in tables]), numbers * counts.CELLS + cells)
        at_jumps = np.flatnonzero(np.isnan(drawn))
        for number, table in enumerate(tables):
            places = at_jumps[numbers[at_jumps] == number]
            uniforms = (cells[places] + self.rng.random(len(places))) / counts.CELLS
            drawn[places] = np.searchsorted(table.cumulative, uniforms, side="right")
        return drawn

    def _looked_up(self, table: Array, cells: Array) -> Array:
        """Return the table's entry for each cell."""
        return table.take(cells)

    def _bits(self, count: int) -> Array:
        """Return words of 32 random bits."""
        size, source = (count + 1) // 2, self.rng.bit_generator
        # The same bits either way. The raw call is quicker, but some generators fill only half of each word.
        is_full = isinstance(source, np.random.SFC64)
        bits = source.random_raw(size) if is_full else self.rng.integers(0, 1 << 64, size, np.uint64)
        return bits.view(np.uint32)[:count]

    def _box_muller(self, bits: Array) -> Array:
        """Return √(-2 log U) cos 2πV and then √(-2 log U) sin 2πV, with U from the first half of the bits."""
        out = _uniforms(bits)
        radius, angle = out.reshape(2, -1)
        np.log(radius, out=radius)
        radius *= -2
        np.sqrt(radius, out=radius)
        angle *= 2 * np.pi
        cosine = np.cos(angle)
        np.sin(angle, out=angle)
        angle *= radius
        radius *= cosine
        return out

    def _bailey(self, bits: Array, nu: float) -> Array:
        """Return √(ν (U^(-2/ν) - 1)) cos πV, by Bailey's polar method. The sine would not be independent of it."""
        radius, angle = _uniforms(bits).reshape(2, -1)
        np.log(radius, out=radius)
        radius *= -2 / nu
        np.exp(radius, out=radius)
        radius -= 1
        radius *= nu
        np.sqrt(radius, out=radius)
        angle *= np.pi
        radius *= np.cos(angle, out=angle)
        return radius


def _uniforms(bits: Array) -> Array:
    """Return float32 values in (0, 1] with 32 random bits each, so that small ones reach 1e-10."""
    values = bits.astype(np.float32)
    values += 0.5
    values *= 2.0**-32
    return values


def placed(values: Array, location: Array | float, scale: Array | float) -> Array:
    """Return ``location + scale * values``, in place and with no pass over the array that changes nothing."""
    if np.ndim(scale) or scale != 1:
        values *= scale
    if np.ndim(location) or location != 0:
        values += location
    return values
