"""The law of a teacher's label, as functions of arrays. `teachers.protocols.LabelLaw` says what each member means.

>>> from symlr.language.channel import read_channel
>>> law = standard_label_law(read_channel("3 + 2*sign(w + z/2)"), m2=1.0)
>>> law.field_noise, law.classes, law.units
(0.25, array([-1.,  1.]), LabelUnits(offset=3.0, scale=2.0))
>>> law.chances(np.array([0.3]))
array([[0.],
       [1.]])
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import sympy as sp

from symlr.compiled.formula import ArrayFormula, constant
from symlr.compiled.sampling.samplers import make_sampler
from symlr.compiled.stable.function import Logarithm, Stable
from symlr.language.channel import Statement
from symlr.language.symbols import w, y, z
from symlr.protocols import Array, Sampler
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.learning.label_density import DISTANCE
from symlr.symbolic.learning.label_law import ExactLabelLaw, derive_standard_law
from symlr.teachers.evidence import is_in_support
from symlr.teachers.protocols import LabelLaw, NoiselessPiece, Segment
from symlr.teachers.symmetry import is_even
from symlr.teachers.units import LabelUnits


def standard_label_law(teacher: Statement, m2: float) -> LabelLaw:
    """Return a teacher's law as Bayesian inference needs it, for a field of variance `m2`."""
    return CompiledLabelLaw(derive_standard_law(teacher, m2))


class CompiledLabelLaw:
    """A `LabelLaw`. It holds nothing but numbers and array functions, so it can be sent to other processes."""

    def __init__(self, law: ExactLabelLaw) -> None:
        self.field_noise = constant(law.field_noise)
        self.units = LabelUnits(constant(law.offset), constant(law.scale))
        self.breaks = np.array(_floats(law.breaks, law))
        self._compile_outcomes(law)
        self._compile_noise(law)
        self._compile_likelihood(law)
        self.is_stepped, self.line, self.added_variance = law.is_stepped, _line(law), _added_variance(law)
        self._sampler = _sampler(law)

    def _compile_outcomes(self, law: ExactLabelLaw) -> None:
        self.classes = np.array(_floats(law.classes, law))
        self._outputs = ArrayFormula([outcome.label for outcome in law.outcomes], [w, z], law.probe)
        chances = [outcome.chance for outcome in law.outcomes]
        # A plain formula is the fastest, but only `Stable` can evaluate an integral.
        self._chances: ArrayFormula | list[Stable]
        if all(map(is_closed, chances)):
            self._chances = ArrayFormula(chances, [w], law.probe)
        else:
            self._chances = [Stable(chance, [w], law.probe) for chance in chances]

    def _compile_noise(self, law: ExactLabelLaw) -> None:
        self.noise_peaks: Sequence[tuple[float, float]] = []
        self._noise_centre = 0.0
        if law.noise is not None:
            self.noise_peaks = [(float(centre), float(width)) for centre, width in law.noise.peaks] or [(0.0, 1.0)]
            self._noise_centre = self.noise_peaks[0][0]
            self._noise_density = ArrayFormula([law.noise.everywhere], [z], law.probe)
            self._noise_kinks = ArrayFormula([*law.noise.breaks, *law.noise_kinks], [w], law.probe)

    def _compile_likelihood(self, law: ExactLabelLaw) -> None:
        scope, density = law.probe, law.density
        atoms, pieces = law.atoms_and_pieces()
        self.atoms = np.array(_floats([atom.value for atom in atoms], law))
        self._log_masses = [Logarithm(atom.formula, [w], scope) for atom in atoms]
        self.noiseless: Sequence[NoiselessPiece] = [
            NoiselessPiece(constant(lo, scope), constant(hi, scope), ArrayFormula([f, f.diff(w), chance], [w], scope))
            for (lo, hi, f), chance in pieces
        ]
        self.support: tuple[float, float] | None = None
        self.segments: Sequence[Segment] = []
        self.counts, near_peaks, kinks = False, (), ()
        if density is not None:
            lo, hi = _floats(density.support, law)
            self.support, self.counts, near_peaks, kinks = (lo, hi), density.counts, density.near_peaks, density.kinks
            self.segments = [Segment(*_floats(segment, law)) for segment in density.segments]
            self._log_density = Logarithm(density.formula, [y, w], scope)
        self._near_peaks = ArrayFormula(near_peaks, [w, DISTANCE], scope)
        self._kinks = ArrayFormula(kinks, [w], scope)

    def draw(self, field: Array, rng: np.random.Generator) -> Array:
        """Return a label for each value of the field."""
        return self.draw_at(field + np.sqrt(self.field_noise) * rng.standard_normal(field.shape), rng)

    def draw_at(self, index: Array, rng: np.random.Generator) -> Array:
        """Return a label for each value of the index."""
        if self._sampler is not None:
            return self._sampler.draw(self._sampler.prepare(index), rng, float)
        # One uniform number picks the outcome, by inverting the distribution function.
        thresholds = np.cumsum(self.chances(index), axis=0)[:-1]
        picked = (rng.random(index.size) > thresholds).sum(axis=0)
        return self.outputs(index)[picked, np.arange(index.size)]

    def chances(self, index: Array) -> Array:
        """Return c_j(u), with the outcomes along a new first axis."""
        if isinstance(self._chances, list):
            return np.array([chance.roughly(index) for chance in self._chances])
        return np.array(self._chances(index))

    def outputs(self, index: Array, noise: Array | None = None) -> Array:
        """Return f_j(u, z), with the outcomes along a new first axis. By default z is at its first peak."""
        if noise is None:
            noise = np.array(self._noise_centre)
        return np.array(self._outputs(index, noise))

    def noise_density(self, noise: Array) -> Array:
        """Return the density of z. Only its far tails overflow, which the total probability of a rule confirms."""
        return np.nan_to_num(self._noise_density.first(noise))

    def noise_kinks(self, index: Array) -> Array:
        """Return the values of z at which its density or the label is not smooth, in one row for each index."""
        return np.reshape(self._noise_kinks(index), (-1, index.size)).T

    @cached_property
    def is_even(self) -> bool:
        """Whether u and -u are known to give the same law."""
        return is_even(self)

    def log_likelihood(self, labels: Array, index: Array) -> Array:
        """Return log p(y | u), or the log of an atom's probability, for one label to each row of `index`."""
        with np.errstate(all="ignore"):
            if self.support is None:
                logs = np.full(index.shape, -np.inf)
            else:
                logs = np.fmax(self._log_density.roughly(labels[:, None], index), -np.inf)  # nan lies off the support
                logs[logs == np.inf] = -np.inf  # a pole, on which a node may fall
            for atom, log_mass in zip(self.atoms, self._log_masses, strict=True):
                rows = labels == atom
                if not rows.any():
                    continue
                own = np.fmax(log_mass.roughly(index[rows]), -np.inf)
                # A density gives one point no probability. But the 0 of zero-inflated counts is a count too.
                if self.counts and is_in_support(self, atom):
                    own = np.logaddexp(own, logs[rows])
                logs[rows] = own
        return logs

    def near_peaks(self, index: Array, distances: Array) -> Array:
        """Return the label that lies so many widths from each peak of p(· | u), with the peaks along a new axis."""
        rows = self._near_peaks(index, distances)
        return np.reshape(rows, (len(rows), *np.broadcast(index, distances).shape))

    def kinks(self, index: Array) -> Array:
        """Return the labels at which p(· | u) is not smooth, along a new first axis."""
        rows = self._kinks(index)
        return np.reshape(rows, (len(rows), *index.shape))


def _floats(constants: Sequence[sp.Expr], law: ExactLabelLaw) -> list[float]:
    return [constant(value, law.probe) for value in constants]


def _line(law: ExactLabelLaw) -> tuple[float, float] | None:
    """Return the slope and the intercept of a label that is linear in the index, with no further noise."""
    if law.density is not None or len(law.outcomes) != 1:
        return None
    label = law.outcomes[0].label
    if label.has(z, sp.Piecewise) or label.diff(w).has(w):
        return None
    return constant(label.diff(w)), constant(label.xreplace({w: sp.S.Zero}))


def _added_variance(law: ExactLabelLaw) -> float | None:
    """Return the variance of the normal noise that is added to the outcomes, or None if there is other noise."""
    if law.density is not None:
        return None
    if law.noise is None:
        return 0.0
    gain = law.outcomes[0].label.diff(z)
    if law.noise.law.name != "normal" or gain.has(w, z):
        return None
    return constant((gain * law.noise.law.arguments[1]) ** 2)


def _sampler(law: ExactLabelLaw) -> Sampler | None:
    """Return the channel's own sampler, unless a choice among the outcomes is all that is random."""
    if law.density is None and law.noise is None:
        return None
    # Told of the atoms, it gives them exactly, where rounding would leave max(w, z) - z beside 0.
    atoms = tuple(Atom(label, chance) for chance, label in law.outcomes if not label.has(w, z))
    return make_sampler(law.statement, law.probe, Cases(atoms=atoms))
