"""A teacher on arrays."""

import numpy as np
import sympy as sp

from symlr.compiled.formula import ArrayFormula, constant
from symlr.compiled.learning.label_law import CompiledLabelLaw
from symlr.compiled.sampling.noises import Noise
from symlr.compiled.sampling.samplers import make_sampler
from symlr.compiled.stable.function import Stable
from symlr.language.symbols import w, z
from symlr.language.variates import Variates
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.learning.label_law import label_law
from symlr.symbolic.learning.teacher import ExactTeacher
from symlr.teachers.protocols import LabelLaw
from symlr.teachers.units import LabelUnits


class CompiledNoise:
    """Continuous noise that the label holds."""

    def __init__(self, teacher: ExactTeacher) -> None:
        noise, scope = teacher.noise, teacher.probe
        assert noise is not None
        self.breaks = np.array([constant(point, scope) for point in noise.breaks])
        self.peaks = [(float(centre), float(width)) for centre, width in noise.peaks]
        self._density = ArrayFormula([noise.everywhere], [z], scope)
        self._label = ArrayFormula([teacher.branches[0][1]], [w, z], scope)
        self._cuts = ArrayFormula(teacher.cuts, [w], scope)
        self.added: tuple[float, float] | None = None
        if noise.law.name == "normal" and not (gain := teacher.branches[0][1].diff(z)).has(w, z):
            self.added = constant(noise.law.arguments[0]), constant((gain * noise.law.arguments[1]) ** 2)
        self._sampler = Noise(noise.law, scope)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Return independent values."""
        return self._sampler(Variates(rng, (count,), float))

    def density(self, values: Array) -> Array:
        """Return the density."""
        return np.nan_to_num(self._density(values)[0])  # only far tails overflow, which the total confirms

    def label(self, index: Array, values: Array) -> Array:
        """Return the label for this index and this noise."""
        return self._label(index, values)[0]

    def cuts(self, index: Array) -> Array:
        """Return, in one row for each index, the values of the noise at which the label is not smooth."""
        return np.reshape(self._cuts(index), (-1, index.size)).T


class CompiledTeacher:
    """The law of the label given the index: the field plus normal noise of variance `blur`."""

    def __init__(self, teacher: ExactTeacher) -> None:
        scope, branches = teacher.probe, () if teacher.spread else teacher.branches
        chances, outputs = [chance for chance, _ in branches], [label for _, label in branches]
        self.law: LabelLaw | None = CompiledLabelLaw(label_law(teacher)) if teacher.spread else None
        self.units = LabelUnits(*map(constant, teacher.units))
        atoms = tuple(Atom(label, chance) for chance, label in teacher.branches if not label.has(w, z))
        self._sampler = make_sampler(teacher.statement, scope, Cases(atoms=atoms)) if teacher.spread else None
        self.blur, self.stepped = constant(teacher.blur), teacher.stepped
        self.labels = np.array([constant(label, scope) for label in teacher.labels])
        self.breaks = np.array([constant(point, scope) for point in teacher.breaks])
        self.noise = None if teacher.noise is None else CompiledNoise(teacher)
        self.line: tuple[float, float] | None = None
        if len(outputs) == 1 and not (outputs[0].has(z, sp.Piecewise) or outputs[0].diff(w).has(w)):
            self.line = constant(outputs[0].diff(w)), constant(outputs[0].xreplace({w: sp.S.Zero}))
        self._integrated = [] if all(map(is_closed, chances)) else [Stable(chance, [w], scope) for chance in chances]
        self._chances = ArrayFormula(() if self._integrated else chances, [w], scope)
        self._outputs = ArrayFormula(() if self.noise else outputs, [w], scope)

    def chances(self, index: Array) -> Array:
        """Return the probability of each branch, along a new first axis."""
        return np.array([chance.roughly(index) for chance in self._integrated] or self._chances(index))

    def outputs(self, index: Array) -> Array:
        """Return the label of each branch, along a new first axis."""
        return np.array(self._outputs(index))

    def draw(self, field: Array, rng: np.random.Generator) -> Array:
        """Return a label for each value of the field."""
        return self.draw_at(field + np.sqrt(self.blur) * rng.standard_normal(field.shape), rng)

    def draw_at(self, index: Array, rng: np.random.Generator) -> Array:
        """Return a label for each value of the index."""
        if self._sampler is not None:
            return self.units.stated(self._sampler.draw(self._sampler.prepare(index), rng, float))
        if self.noise is not None:
            return self.noise.label(index, self.noise.draw(rng, index.size))
        branch = (rng.random(index.size) > np.cumsum(self.chances(index), 0)[:-1]).sum(0)
        return self.outputs(index)[branch, np.arange(index.size)]
