"""What the solvers need of a teacher."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from symlr.protocols import Array
from symlr.teachers.units import LabelUnits

# A stretch of the index on which, with some probability, the label is a smooth function of it alone: the two ends,
# and a function that gives the label, its slope and that probability.
Arc = tuple[float, float, Callable[[Array], Sequence[Array]]]
# A stretch on which the label is linear in the index, plus normal noise: the two ends, the slope, the intercept, and
# the variance of the noise.
Segment = tuple[float, ...]


class LabelLaw(Protocol):
    """The law of the label given the *index* u, which is the field plus normal noise of variance `blur`.

    Labels on `arcs` have no noise. All others have a likelihood: a probability on `atoms`, and on the `support` a
    density, or a probability for each whole number if `counts`.
    """

    blur: float
    is_even: bool  # whether u and -u are known to give the same law
    breaks: Array  # values of u at which the law is not smooth
    atoms: Array
    support: tuple[float, float] | None
    counts: bool
    arcs: Sequence[Arc]
    segments: Sequence[Segment]  # the whole law again, if it has this form, whose integrals are closed

    def log_likelihood(self, labels: Array, index: Array) -> Array:
        """Return log p(y | u), for one label to each row of `index`."""

    def guides(self, index: Array, steps: Array) -> Array:
        """Return the label that lies so many widths from each peak of p(· | u), with the peaks along a new axis."""

    def kinks(self, index: Array) -> Array:
        """Return the labels at which p(· | u) is not smooth, along a new first axis."""


class LabelNoise(Protocol):
    """Continuous noise that a real label holds."""

    breaks: Array
    peaks: list[tuple[float, float]]  # centres and widths
    added: tuple[float, float] | None  # if it is normal and only added: its mean, and the variance that it adds

    def density(self, values: Array) -> Array:
        """Return the density."""

    def label(self, index: Array, values: Array) -> Array:
        """Return the label for this index and this noise."""

    def cuts(self, index: Array) -> Array:
        """Return, in one row for each index, the values of the noise at which the label is not smooth."""


class Teacher(Protocol):
    """The law P⁰(y|ν) of the label, written in the *index* u = ν + √blur·z for a standard normal z.

    Folding normal noise into the index saves an integral: sign(ν + z/2) is sign(u), with a `blur` of 1/4. Given the
    index, the label is that of one of several *branches*, each with its probability.
    """

    blur: float
    labels: Array  # one for each branch if they are constants; else empty
    breaks: Array  # where a branch is not smooth
    stepped: bool  # whether the branches are constant in between
    line: tuple[float, float] | None  # the slope and intercept, if the label is linear in the index
    units: LabelUnits  # of the labels of `law`

    @property
    def noise(self) -> LabelNoise | None:
        """Noise that takes the place of the branches."""

    @property
    def law(self) -> LabelLaw | None:
        """The whole law, which takes the place of both where some labels have only a likelihood."""

    def chances(self, index: Array) -> Array:
        """Return the probability of each branch, along a new first axis."""

    def outputs(self, index: Array) -> Array:
        """Return the label of each branch, along a new first axis."""

    def draw(self, field: Array, rng: np.random.Generator) -> Array:
        """Return a label for each value of the field."""

    def draw_at(self, index: Array, rng: np.random.Generator) -> Array:
        """Return a label for each value of the index."""
