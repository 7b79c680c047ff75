"""What the solvers need of a channel, a prior and a matrix. Nothing here knows sympy."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


class ArrayFunction(Protocol):
    """An entrywise function that keeps the shape, and float32."""

    def __call__(self, values: Array, /) -> Array: ...  # noqa: D102


class Sampler(Protocol):
    """Draws Y given w, in two steps so that work on w alone can be shared between entries."""

    def prepare(self, w: Array) -> tuple[Array, ...]:
        """Return the arrays, shaped like w, through which the signal enters; refuse a w outside the domain."""

    def draw(self, terms: Sequence[Array], rng: np.random.Generator, dtype: DTypeLike) -> Array:
        """Return one observation for each entry of the prepared arrays."""


class Statistic(NamedTuple):
    """A centred entrywise function f of the data, with its moments under no signal."""

    function: ArrayFunction
    index: int  # the first order in w at which E f(Y) varies
    gain: float  # the coefficient of w**index in E f(Y)
    variance: float

    @property
    def information(self) -> float:
        """The signal-to-noise ratio that it keeps; for the score this is the Fisher information."""
        return self.gain**2 / self.variance


class Posterior(NamedTuple):
    """The mean and variance of X under the tilt exp(b X - a X²/2), and the log of the tilt's mean."""

    mean: Array
    variance: Array
    log_partition: Array


class Prior(Protocol):
    """The law of X = x**index, the effective signal."""

    index: int
    mean: float  # exactly 0.0 if and only if the true mean is zero
    second_moment: float

    def posterior(self, a: float, b: Array) -> Posterior:
        """Denoise the fields b."""

    def fields(self, a: float) -> tuple[Array, Array]:
        """Return quadrature nodes b and their lengths, for the law of a X + √a G."""

    def quadrature(self) -> tuple[Array, Array]:
        """Return values of x, not X, and their probabilities."""

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """Draw x, not X."""


class Operator(Protocol):
    """A symmetric matrix seen only through its products; a scipy LinearOperator is one."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and columns."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of the products."""

    def matvec(self, vector: Array, /) -> Array:
        """Return the product with a vector."""
