"""The law of each column, and what its symmetries say about the origin and the unit of y.

No law is known by its name. A symmetry is found by trying it on the law's own likelihood. It is tried far away too:
near w = 0 nothing tells ``min(z + w, 100)`` from ``z + w``, but the data may well lie at the cap.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Protocol

import numpy as np

from symlr.protocols import Array, Averaging, Family, Parameters

LAW = "law of the column"  # in θ, the number of each column's law. No parameter can have this name.

_SIGNALS = np.array([[-0.3], [0.2]])  # at which a symmetry is tried
_FAR_SIGNALS = np.array([[-30.0], [30.0]])  # beyond the logarithm of any rate
_SHIFT, _STRETCH = 0.7310585, 1.6487213  # no lattice of outputs is left as it was by these
_REMOTE = 2.0**30  # a shift, a stretch or a count beyond any cap, at which floats still resolve the noise
_FAR = 10  # times the range of the typical outputs
_POWERS = (0, 1, 2, -1, -2)  # of the unit of y, that a parameter may have: a scale, a variance, a rate, a precision
_MOST_PARAMETERS = 5  # of which every choice of powers is tried


class EntryLaw(Protocol):
    """The part of a `Family` that Fisher scoring needs."""

    @property
    def names(self) -> tuple[str, ...]:
        """The keys of θ."""

    @property
    def averaging(self) -> Averaging | None:
        """A quick way to G and H."""

    def log_likelihood(self, y: Array, w: Array | float, theta: Parameters) -> Array:
        """Return log p(y | w; θ)."""

    def slope(self, y: Array, w: Array | float, theta: Parameters) -> Array:
        """Return its derivative in w."""

    def information(self, w: Array | float, theta: Parameters) -> Array:
        """Return I(w; θ)."""


class QuickLaw(ABC):
    """A family as an `EntryLaw` with quicker routes for arrays of float32. See `quick`."""

    def __init__(self, family: Family) -> None:
        self.family, self.names = family, family.names
        self._theta: Parameters | None = None  # for which something was last worked out and kept

    def _is_for(self, theta: Parameters) -> bool:
        """Whether what is kept holds for this θ."""
        return self._theta is not None and all(np.array_equal(theta[name], self._theta[name]) for name in self.names)

    @abstractmethod
    def averages(self, y: Array, mean: Array, variance: Array, theta: Parameters) -> tuple[list[Array], int]:
        """Do what an `Averaging` does."""

    def averaging(self, *arrays: Array) -> tuple[list[Array], int]:
        """Return `averages`, from the arguments of an `Averaging`."""
        y, mean, variance, *values = arrays
        return self.averages(y, mean, variance, dict(zip(self.names, values, strict=True)))

    def log_likelihood(self, y: Array, w: Array | float, theta: Parameters) -> Array:
        """Return log p(y | w; θ)."""
        return self.family.log_likelihood(y, w, theta)

    def slope(self, y: Array, w: Array | float, theta: Parameters) -> Array:
        """Return its derivative in w."""
        if not (isinstance(w, np.ndarray) and w.dtype == y.dtype == np.float32):
            return self.family.slope(y, w, theta)
        route = self._quick_slope if w.shape == y.shape else self._other_slope
        return route(y, w, {name: theta[name] for name in self.names})

    def _quick_slope(self, y: Array, w: Array, theta: Parameters) -> Array:
        """Return the slope for the entries of a strip."""
        return self.family.slope(y, w, theta)

    def _other_slope(self, y: Array, w: Array, theta: Parameters) -> Array:
        """Return it for entries that the quick route has left, perhaps at several w for each."""
        return self.family.slope(y, w, theta)

    def information(self, w: Array | float, theta: Parameters) -> Array:
        """Return I(w; θ)."""
        return self.family.information(w, theta)


@dataclass(frozen=True, eq=False)
class ColumnLaw:
    """A family, the columns that follow it, and its symmetries."""

    family: Family
    columns: Array  # true for each of them
    is_location: bool  # whether p(y + c | w + c) = p(y | w)
    is_even: bool  # whether, besides, p(w + r | w) = p(w - r | w)
    is_linear: bool  # whether, besides the first, the slope is proportional to y - w, as under normal noise
    has_heavy_tails: bool  # whether, besides the first, a far value pulls on w less than a near one
    is_discrete: bool  # whether its outputs are whole numbers
    is_log_linear: bool  # whether, besides, the slope is y - I(0) exp(w), as under Poisson's law
    powers: Mapping[str, int]  # k ≠ 0 for which y → a y, w → a w, θ → a^k θ leaves the law as it was; empty if none do

    @classmethod
    def of(cls, family: Family, columns: Array) -> "ColumnLaw":
        """Find the symmetries of a family."""
        y, theta = np.array(family.typical_outputs(family.start)), family.start
        is_discrete = bool((y == np.floor(y)).all())
        y = y[:: 1 + len(y) // 8]
        at_rest = family.log_likelihood(y, _SIGNALS, theta)
        is_location = all(_is_unmoved(family, y, shift) for shift in (_SHIFT, _REMOTE, -_REMOTE))
        is_even = is_location and bool(_agree(family.log_likelihood(2 * _SIGNALS - y, _SIGNALS, theta), at_rest))
        near, far = np.abs(family.slope(np.ptp(y) * np.array([1.0, _FAR]), 0.0, theta)) if is_location else (0, 0)
        is_linear = is_location and _is_linear(family, y)
        has_heavy_tails, is_log_linear = bool(far < near / 2), is_discrete and _is_log_linear(family, y)
        powers = _powers_of_the_unit(family, y)
        return cls(
            family, columns, is_location, is_even, is_linear, has_heavy_tails, is_discrete, is_log_linear, powers
        )

    @property
    def scale(self) -> str | None:
        """The parameter s of a law of the form y = w + s z, or a power of s."""
        return next(iter(self.powers)) if self.is_location and len(self.powers) == 1 else None

    def own(self, theta: Parameters) -> Parameters:
        """Return this law's part of θ."""
        return {name: theta[name] for name in self.family.names}


def _agree(found: Array, wanted: Array) -> Array:
    """Compare tables over the trial signals and outputs, which are the last two axes."""
    return np.asarray(np.isclose(found, wanted, rtol=1e-6, atol=1e-9).all(axis=(-2, -1)))


def _is_unmoved(family: Family, y: Array, shift: float) -> bool:
    """Whether p(y + shift | w + shift) = p(y | w). Both sides take y and w as the shift has rounded them."""
    y, w = y + shift, _SIGNALS + shift
    at_rest = family.log_likelihood(y - shift, w - shift, family.start)
    return bool(_agree(family.log_likelihood(y, w, family.start), at_rest))


def _is_linear(family: Family, y: Array) -> bool:
    """Whether the slope is I (y - w), also in the tails, where that of Huber's law is not."""
    information = family.information(0.0, family.start)
    tails = _FAR * np.ptp(y) * np.array([-1.0, 1.0])
    return all(_agree(family.slope(at, _SIGNALS, family.start), information * (at - _SIGNALS)) for at in (y, tails))


def _is_log_linear(family: Family, y: Array) -> bool:
    """Try far signals and a remote count too, since either may be capped. The slope at y = 0 stands for I."""
    at_zero = family.slope(np.zeros(1), 0.0, family.start)
    if not all(_agree(family.slope(y, w, family.start), y + at_zero * np.exp(w)) for w in (_SIGNALS, _FAR_SIGNALS)):
        return False
    return bool(np.isfinite(family.log_likelihood(np.array([_REMOTE]), 0.0, family.start)).all())


def _powers_of_the_unit(family: Family, y: Array) -> dict[str, int]:
    """Compare slopes, which unlike likelihoods change with the unit in the same way at an atom and in a density."""
    if not 0 < len(family.names) <= _MOST_PARAMETERS:
        return {}
    if not np.isfinite(family.log_likelihood(_STRETCH * y, _STRETCH * _SIGNALS, family.start)).all():
        return {}
    choices = np.array(list(product(_POWERS, repeat=len(family.names))))
    theta = {name: family.start[name] * _STRETCH ** choices[:, k, None, None] for k, name in enumerate(family.names)}
    stretched = _STRETCH * family.slope(_STRETCH * y, _STRETCH * _SIGNALS, theta)
    for choice in choices[_agree(stretched, family.slope(y, _SIGNALS, family.start))][:1]:
        powers = dict(zip(family.names, choice.tolist(), strict=True))
        if _holds_in_a_remote_unit(family, y, powers):
            return {name: power for name, power in powers.items() if power}
    return {}


def _holds_in_a_remote_unit(family: Family, y: Array, powers: Mapping[str, int]) -> bool:
    """Whether the outputs stay possible, and their slopes only change their unit, under a stretch past any cap."""
    theta = {name: family.start[name] * _REMOTE**power for name, power in powers.items()}
    stretched = _REMOTE * y, _REMOTE * _SIGNALS, theta
    if not np.isfinite(family.log_likelihood(*stretched)).all():
        return False
    return bool(_agree(_REMOTE * family.slope(*stretched), family.slope(y, _SIGNALS, family.start)))


def by_law(laws: Sequence[ColumnLaw], function: Callable[..., Array], arrays: Sequence, theta: Parameters) -> Array:
    """Return ``function(law, *arrays, θ)`` at each entry, under the law of its column."""
    if len(laws) == 1:
        return function(laws[0], *arrays, laws[0].own(theta))
    numbers, *arrays = np.broadcast_arrays(theta[LAW], *arrays)
    result = np.empty(numbers.shape, np.result_type(*arrays))
    for number, law in enumerate(laws):
        if (here := numbers == number).any():
            own = {name: np.broadcast_to(value, here.shape)[here] for name, value in law.own(theta).items()}
            result[here] = function(law, *(array[here] for array in arrays), own)
    return result


class MixedFamily:
    """Several laws as one `EntryLaw`. θ has a value for each column, and `LAW` among its keys."""

    averaging = None

    def __init__(self, laws: Sequence[ColumnLaw]) -> None:
        self._laws = laws
        self.names = (LAW, *dict.fromkeys(name for law in laws for name in law.family.names))

    def log_likelihood(self, y: Array, w: Array | float, theta: Parameters) -> Array:
        """Return log p(y | w; θ)."""
        return by_law(self._laws, lambda law, *given: law.family.log_likelihood(*given), (y, w), theta)

    def slope(self, y: Array, w: Array | float, theta: Parameters) -> Array:
        """Return its derivative in w."""
        return by_law(self._laws, lambda law, *given: law.family.slope(*given), (y, w), theta)

    def information(self, w: Array | float, theta: Parameters) -> Array:
        """Return I(w; θ)."""
        return by_law(self._laws, lambda law, *given: law.family.information(*given), (w,), theta)


def entry_law(laws: Sequence[ColumnLaw]) -> EntryLaw:
    """Return the laws of all columns as one."""
    return laws[0].family if len(laws) == 1 else MixedFamily(laws)
