"""Standard random variates, with quicker methods in float32 for those that simulations draw most."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from symlr.protocols import Array

# The degrees of freedom for which Bailey's radius neither overflows nor cancels in float32.
_FEWEST_DEGREES, _MOST_DEGREES = 1, 100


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

    def poisson(self, mean: Array | float) -> Array:
        """Return Poisson counts."""
        return self.rng.poisson(mean, self.shape)

    def bernoulli(self, p: Array | float) -> Array:
        """Return True with probability p."""
        if self.dtype == np.float32:
            return _uniforms(self._bits(math.prod(self.shape))).reshape(self.shape) <= p
        return 1 - self.rng.random(self.shape) <= p

    def binomial(self, n: Array | float, p: Array | float) -> Array:
        """Return the number of successes in n trials. Both arguments may be off by a rounding."""
        return self.rng.binomial(np.rint(n).astype(int), np.clip(p, 0, 1), self.shape)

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
