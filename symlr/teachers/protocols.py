"""What the solvers need of a teacher: the law of its label y.

The law is given in the *index* u = w + √Δ ξ, which is the field w plus normal noise of the variance Δ. That saves an
integral: ``sign(w + z/2)`` is sign(u), with Δ = 1/4. Given u, the label is one of a few *outcomes*, or has a density:

    P(dy | u) = Σ_j c_j(u) δ(y − f_j(u)) dy + p(y | u) dy
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from symlr.protocols import Array
from symlr.teachers.units import LabelUnits


class NoiselessPiece(NamedTuple):
    """An interval of the index on which an outcome's label varies smoothly. abs(w) has two, and sign(w) has none."""

    lo: float
    hi: float
    function: Callable[[Array], Sequence[Array]]  # gives the label f(u), its slope, and the probability c(u)


class Segment(NamedTuple):
    """An interval of the index on which y = slope·u + intercept, plus normal noise."""

    lo: float
    hi: float
    slope: float
    intercept: float
    variance: float  # of that noise


class LabelLaw(Protocol):
    """The law of the label given the index: its outcomes, its likelihood, a sampler, and some special forms."""

    field_noise: float  # Δ
    units: LabelUnits  # turn the labels of this law into the user's
    breaks: Array  # the values of u at which the law is not smooth

    def draw(self, field: Array, rng: np.random.Generator) -> Array:
        """Return a label for each value of the field."""

    def draw_at(self, index: Array, rng: np.random.Generator) -> Array:
        """Return a label for each value of the index."""

    # The outcomes. In a teacher such as w + sin(z), the label f(u, z) of the only one may keep its noise.
    classes: Array  # the labels in rising order, one for each outcome, if there are no others; else it is empty
    noise_peaks: Sequence[tuple[float, float]]  # the centres and widths of the peaks of z; empty if there is no z

    def chances(self, index: Array) -> Array:
        """Return c_j(u), with the outcomes along a new first axis."""

    def outputs(self, index: Array, noise: Array | None = None) -> Array:
        """Return f_j(u, z), with the outcomes along a new first axis. By default z is at its first peak."""

    def noise_density(self, noise: Array) -> Array:
        """Return the density of z."""

    def noise_kinks(self, index: Array) -> Array:
        """Return the values of z at which its density or the label is not smooth, in one row for each index."""

    # The likelihood. It covers every label unless an outcome keeps its noise.
    atoms: Array  # the labels that have a probability of their own: the constant values of the f_j
    noiseless: Sequence[NoiselessPiece]  # where the f_j are not constant
    support: tuple[float, float] | None  # of p(y | u), for all u; None if the outcomes have all the probability
    counts: bool  # whether p(y | u) is a probability for each whole number

    @property
    def is_even(self) -> bool:
        """Whether u and -u are known to give the same law."""

    def log_likelihood(self, labels: Array, index: Array) -> Array:
        """Return log p(y | u), or the log of an atom's probability, for one label to each row of `index`."""

    def near_peaks(self, index: Array, distances: Array) -> Array:
        """Return the label that lies so many widths from each peak of p(· | u), with the peaks along a new axis."""

    def kinks(self, index: Array) -> Array:
        """Return the labels at which p(· | u) is not smooth, along a new first axis."""

    # Special forms of the whole law, under which some Gaussian averages are closed.
    is_stepped: bool  # whether there are only classes, whose chances are constant between the breaks: sign(w)
    line: tuple[float, float] | None  # the slope and the intercept, if y is linear in u: w + z/2
    added_variance: float | None  # if each label is f_j(u) plus normal noise or none, its variance: tanh(w) + z/2
    segments: Sequence[Segment]  # if y is piecewise linear in u, plus normal noise: abs(w) + z/2
