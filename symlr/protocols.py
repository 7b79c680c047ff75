"""What the solvers need of a channel, a prior and a matrix. Nothing here knows sympy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Parameters = Mapping[str, Array | float]  # θ: the value of each free parameter of a channel, by name


class ArrayFunction(Protocol):
    """An entrywise function that keeps the shape, and float32."""

    def __call__(self, values: Array, /) -> Array:
        """Return the function at each value."""


class PackedStore(Protocol):
    """A matrix in 16 bits, into which a compiled loop can write directly."""

    @property
    def layout(self) -> tuple[Array, Array, Array, bool]:
        """The entries, the place at which each row starts, the dither for rounding, and whether it is a triangle."""

    def write(self, rows: slice, columns: slice, values: Array) -> None:
        """Store a block."""


# From the targets, a block's rows and columns, its terms in w and a generator, it draws and stores the block.
BlockWriter = Callable[[Sequence[PackedStore], slice, slice, Sequence[Array], "np.random.Generator"], None]


class Sampler(Protocol):
    """Draws Y given w, in two steps so that work on w alone can be shared between entries."""

    def prepare(self, w: Array) -> tuple[Array, ...]:
        """Return the arrays, shaped like w, through which the signal enters; refuse a w outside the domain."""

    def draw(self, terms: Sequence[Array], rng: np.random.Generator, dtype: DTypeLike) -> Array:
        """Return one observation for each entry of the prepared arrays."""


@dataclass(frozen=True)
class Statistic:
    """A centred entrywise function f of the data, with its moments under no signal."""

    function: ArrayFunction
    index: int  # the first order in w at which E f(Y) varies
    gain: float  # the coefficient of w**index in E f(Y)
    variance: float  # of f(Y) at w = 0

    @property
    def information(self) -> float:
        """The signal-to-noise ratio that it keeps; for the score this is the Fisher information."""
        return self.gain**2 / self.variance


class Averaging(Protocol):
    """A quick way, such as a compiled loop, to the slope and the information, averaged over a normal belief about w."""

    def __call__(self, *arrays: Array) -> tuple[list[Array], int]:
        """Take y, the mean and variance of w, and each parameter. Also count the entries that are left as nan."""


class Family(Protocol):
    """A channel p(y | w; θ) in numbers, for every signal w and every value of its free parameters.

    y, w and each value of θ are broadcast against each other, so a parameter may hold one value for each row, with
    shape (n, 1), or for each column. Results are float32 if the arrays among y and w are, and else float64.
    Where `admits` is false the log-likelihood is minus infinity, and the other members are nan. (Whether a typed
    formula still has mass 1 takes a quadrature, which `log_likelihood` and `slope` do not make.)
    """

    names: tuple[str, ...]  # of the free parameters; θ is {} if there are none
    signs: Mapping[str, int]  # +1 or -1 for a parameter of known sign, and else 0
    whole: frozenset[str]  # the parameters that are whole numbers, as a binomial's n is
    start: Mapping[str, float]  # an admissible θ, with nothing special about it
    index: int  # the Fisher index at w = 0, for all but special values of θ
    averaging: Averaging | None  # only in the copy that a `FisherPCA` works with

    @property
    def placing(self) -> frozenset[str]:
        """The parameters that move an atom or an end of the support, as a point of censoring does."""

    @property
    def is_costly(self) -> bool:
        """Whether each value of the likelihood is a sum or an integral, as with two noises."""

    def admits(self, w: Array | float, theta: Parameters) -> Array:
        """Return whether p(· | w; θ) is a law, and θ meets the user's assumptions."""

    def log_likelihood(self, y: Array, w: Array | float, theta: Parameters) -> Array:
        """Return log p(y | w; θ): minus infinity where y cannot occur, and nan where y is nan."""

    def slope(self, y: Array, w: Array | float, theta: Parameters, wrt: str = "w") -> Array:
        """Return the derivative of the log-likelihood in w, or in the parameter that `wrt` names.

        y must be a possible output, or nan, which gives nan: check the data once, with `log_likelihood`.
        """

    def information(self, w: Array | float, theta: Parameters) -> Array:
        """Return I(w; θ) = E[(∂_w log p(Y | w; θ))²]."""

    def mean(self, w: Array | float, theta: Parameters) -> Array:
        """Return E[Y | w; θ]; raise `UndecidedError` if it does not exist."""

    def score(self, theta: Mapping[str, float]) -> Statistic:
        """Return the score g_k/k! at w = 0, for one value of each parameter."""

    def open_ends(self) -> list[float]:
        """Return the ends of the support that have no mass, and where the density is 0 or infinite."""

    def typical_outputs(self, theta: Mapping[str, float]) -> list[float]:
        """Return values of y from all over the bulk of the law at w = 0."""


class Posterior(NamedTuple):
    """The mean and variance of X under the tilt exp(b X - a X²/2), and the log of the tilt's mean."""

    mean: Array
    variance: Array
    log_partition: Array


class Continuum(NamedTuple):
    """The continuous part of a prior on x: its density, and panels on which Gauss-Legendre rules resolve it."""

    share: float  # its probability
    log_density: ArrayFunction  # normalised to 1
    edges: Array  # of the panels, rising
    breaks: Array  # where the density is not smooth
    normal: tuple[float, float] | None  # the mean and the variance, if it is a normal law


@dataclass(frozen=True, eq=False)
class PriorParts:
    """A prior on x in numbers, with the moments of X = x**index."""

    index: int
    values: Array  # of x at the atoms
    probabilities: Array  # of the atoms
    continuum: Continuum | None
    m1: float  # E X: exactly 0.0 if and only if the true mean is zero
    m2: float  # E X²


class Prior(Protocol):
    """The law of the effective signal φ(x) of one row, which has d components."""

    first: Array  # E φ
    second: Array  # E φφᵀ

    def denoise(self, a: Array, b: Array, weights: Array | None = None) -> Posterior:
        """Return means (n, d) and covariances (n, d, d) for fields b (n, d).

        The precision is `a` (d, d) times each row's weight; or `a` is (n, d, d), and there are no weights.
        """


class Operator(Protocol):
    """A matrix seen only through its products; a scipy LinearOperator is one."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and columns."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of the products."""

    def matmat(self, block: Array, /) -> Array:
        """Return the product with the columns of `block`."""

    def rmatmat(self, block: Array, /) -> Array:
        """Return the product of the transpose with the columns of `block`."""
