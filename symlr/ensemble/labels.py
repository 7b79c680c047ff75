"""The average that every channel equation takes: over the label y and a score ω, with the weight Z⁰ of equation (23).

The score is ω = mν/ρ + √s ξ, where the field ν has variance ρ and ξ is standard normal.
"""

import math
from abc import ABC, abstractmethod
from functools import cache

import numpy as np
from scipy.special import ndtr

from symlr.ensemble.curves import Curve, LabelCurves
from symlr.ensemble.protocols import Function
from symlr.ensemble.quadrature import (
    BELL,
    ORDERS,
    STEP,
    halved,
    integrals,
    merged,
    normal_rule,
    panels,
    resolved,
)
from symlr.errors import InputError, UndecidedError
from symlr.numerics.panels import level_crossings
from symlr.protocols import Array
from symlr.teachers.protocols import LabelLaw, LabelNoise, Teacher
from symlr.teachers.rules import LabelRule, joint_rule, label_edges

_MAX_ATOMS = 4_000_000  # nodes of a rule over the index and the noise, which bounds its memory
_INDEX_EDGES = STEP * np.arange(-12, 13)  # out to 27 deviations: labels such as exp(3w) put the mass of y² far out
_NOISE_LADDER = np.concatenate([[0, 2], 4 * 2.0 ** np.arange(110)])  # widths from a peak, far enough for a power law
_INDEX_TAIL, _NOISE_TAIL = 1e-18, 1e-14  # the shares of the mass, and of that of y², that a rule may leave out
_WEIGHTLESS = 1e-200  # a node of a rule that is dropped
_FAR, _FAR_SHARE = 1e9, 1e-6  # labels so many times their typical size may hold only this share of E[y²]
_GENERIC = 0.37  # an index, in deviations, at which no usual teacher has a zero or a break


class Labels(ABC):
    """A teacher whose field has variance `rho`. Its index u, the field plus the teacher's blur, has `variance`."""

    def __init__(self, teacher: Teacher, rho: float) -> None:
        self.teacher, self.rho, self.variance = teacher, rho, rho + teacher.blur
        self.signs = teacher.labels.tolist() == [-1, 1]
        self.flips: float | None = None  # if the label is the index's sign, the chance that it is then turned
        if self.signs and teacher.stepped and teacher.breaks.tolist() == [0]:
            self.flips = float(teacher.chances(np.array([1.0, -1.0])).trace()) / 2
        self._deviation = math.sqrt(self.variance)
        self._noise_edges = None if teacher.noise is None else _noise_edges(teacher.noise, self._deviation)
        self._edges = self._index_edges()
        self.atoms = cache(self._atoms)
        index, labels, weights = self.atoms(ORDERS[2])
        if abs(weights.sum() - 1) > 1e-9:
            cause = " Either it is no law at some w, or it varies too sharply to be integrated." if teacher.law else ""
            raise InputError(f"The teacher's probabilities add up to {weights.sum():.9g}, not to 1.{cause}")
        self._slope = float(weights @ (index * labels)) / self.variance
        self._unexplained = float(weights @ (labels - self._slope * index) ** 2)
        if teacher.line is not None:  # exactly, since a noiseless error can be tiny
            self._slope, self._unexplained = teacher.line[0], teacher.line[1] ** 2

    @abstractmethod
    def average(self, family: LabelCurves, m: float, s: float, order: int) -> tuple[Array, Array]:
        """Return the mean of each row of the family at (y, ω), and the mean of u times it."""

    def given_index(self, m: float, s: float) -> tuple[float, float]:
        """Return the slope of ω on the index, and the variance that is left."""
        return m / self.variance, s + m * m / self.rho * (self.teacher.blur / self.variance)

    def squared_error(self, m: float, s: float) -> float:
        """Return the mean of (y − ω)², as a sum of positive terms. For y = ν it is ρ − 2m + q of equation (10)."""
        slope, rest = self.given_index(m, s)
        return self._unexplained + self.variance * (self._slope - slope) ** 2 + rest

    def paired(self, index: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Return positions in `index`, a label at each and its probability. Only continuous noise is drawn."""
        if self.teacher.noise or self.teacher.law:
            return np.arange(index.size), self.teacher.draw_at(index, rng), np.ones(index.size)
        labels, chances = self._branches(index, ORDERS[0])
        return np.nonzero(chances > 0)[1], labels[chances > 0], chances[chances > 0]

    def _over_atoms(self, family: LabelCurves, slope: float, rest: float, order: int) -> tuple[Array, Array]:
        """Return what `average` does, by the rule over the index and the label."""
        index, labels, weights = self.atoms(order)
        values = family.map(lambda curve: curve.blurred(math.sqrt(rest), order)).at(labels, slope * index)
        return values @ weights, values @ (weights * index)

    def _branches(self, index: Array, order: int) -> tuple[Array, Array]:
        """Return labels and their probabilities, in one column for each index."""
        noise, edges = self.teacher.noise, self._noise_edges
        if noise is None or edges is None:
            labels, chances = self.teacher.outputs(index), self.teacher.chances(index)
        else:
            if index.size * edges.size * order > _MAX_ATOMS:
                raise UndecidedError("The average over this teacher's field and noise needs too fine a grid.")
            cuts = np.clip(np.nan_to_num(noise.cuts(index)), edges[0], edges[-1])
            values, lengths = panels(np.sort(np.hstack([np.tile(edges, (index.size, 1)), cuts])), order)
            labels, chances = noise.label(index[:, None], values).T, (lengths * noise.density(values)).T
        return labels, chances

    def _index_edges(self) -> Array:
        """Return edges, in standard deviations, that resolve the teacher and cover the mass of y²."""

        def moments(x: Array) -> Array:
            labels, chances = self._branches(x * self._deviation, ORDERS[0])
            with np.errstate(all="ignore"):
                rows = chances if self.teacher.labels.size else [(chances * labels**k).sum(0) for k in (0, 1, 2)]
                return np.array(rows) * np.exp(-x * x / 2)

        edges = merged(_INDEX_EDGES, self.teacher.breaks / self._deviation, np.zeros(1))
        edges = _trimmed(moments, edges, _INDEX_TAIL)
        index = panels(edges, ORDERS[2])[0] * self._deviation
        chances = self._branches(index, ORDERS[0])[1]
        if (wrong := ~(chances > -1e-12).all(0)).any():
            place = index[wrong][np.abs(index[wrong]).argmin()]
            raise InputError(f"At w = {place:.3g} the teacher has a probability that is not between 0 and 1.")
        return resolved(moments, edges, "The teacher")

    def _atoms(self, order: int) -> LabelRule:
        x, weights = normal_rule(self._edges if self.teacher.noise else halved(self._edges), order)
        labels, chances = self._branches(x * self._deviation, order)
        keep = chances * weights > _WEIGHTLESS
        return LabelRule(
            np.broadcast_to(x * self._deviation, keep.shape)[keep], labels[keep], (chances * weights)[keep]
        )


class Classes(Labels):
    """Finitely many labels: one integral over ω for each, weighted by its probability given ω."""

    def __init__(self, teacher: Teacher, rho: float) -> None:
        super().__init__(teacher, rho)
        index = panels(self._edges, ORDERS[0])[0] * self._deviation
        self._symmetric = self.signs and np.abs(teacher.chances(index) - teacher.chances(-index)[::-1]).max() < 1e-15
        ends = np.concatenate([teacher.breaks[:1] - 1, teacher.breaks, teacher.breaks[-1:] + 1])
        self._levels = teacher.chances((ends[:-1] + ends[1:]) / 2)

    def average(self, family: LabelCurves, m: float, s: float, order: int) -> tuple[Array, Array]:
        """Return the mean of each row of the family at (y, ω), and the mean of u times it."""
        deviation = math.sqrt(m * m / self.rho + s)
        # In terms of x = ω/deviation, the index is normal with mean slope*x.
        slope = m / deviation if m else 0.0
        posterior = self._posterior(self.teacher.blur + self.rho * (s / deviation**2 if m else 1), order)
        teacher_marks = [posterior.marks / slope] if slope else []
        count = self.teacher.labels.size
        # Under a symmetry, the label 1 stands for both.
        positions, copies = ([1], 2) if self._symmetric and family.mirrored else (list(range(count)), 1)
        totals: Array | float = 0.0
        for j in positions:
            curve = family.of(float(self.teacher.labels[j]))
            curve_marks = [curve.marks / deviation] if deviation else []
            x, weights = normal_rule(merged(BELL, *teacher_marks, *curve_marks), order)
            weighted = posterior.function(slope * x)[j::count] * weights
            held = np.abs(weighted[0]) > 1e-20 * weighted[0].max()  # a sharp teacher rules out half the line
            if held.any():
                totals += weighted[:, held] @ curve.function(deviation * x[held]).T
        means, index_means = np.multiply(totals, copies)
        return means, index_means

    def _posterior(self, variance: float, order: int) -> Curve:
        """Return Z⁰(y, μ, variance) of equation (23) for each label, and then its integral with u, as curves in μ.

        For a teacher that is constant between breaks it is a sum of normal distribution functions, as in (100).
        """
        teacher, deviation = self.teacher, math.sqrt(variance)
        if not teacher.stepped or not deviation:

            def rows(index: Array) -> Array:
                chances = teacher.chances(index)
                return np.vstack([chances, chances * index])

            return Curve(rows, self._edges * self._deviation, teacher.breaks).blurred(deviation, order)
        jumps = self._levels[:, 1:] - self._levels[:, :-1]

        def stepped_rows(mean: Array) -> Array:
            gaps = (mean - teacher.breaks[:, None]) / deviation
            chances = self._levels[:, :1] + jumps @ ndtr(gaps)
            bend = jumps @ np.exp(-0.5 * gaps * gaps) * (deviation / math.sqrt(2 * math.pi))
            return np.concatenate([chances, chances * mean + bend])

        return Curve(stepped_rows, (teacher.breaks[:, None] + deviation * BELL).ravel())


class RealLabels(Labels):
    """A continuum of labels: a rule over the index and the label, and for each of its nodes an integral over ω."""

    def average(self, family: LabelCurves, m: float, s: float, order: int) -> tuple[Array, Array]:
        """Return the mean of each row of the family at (y, ω), and the mean of u times it."""
        slope, rest = self.given_index(m, s)
        if family.residual and self.teacher.line is not None:  # then ω − y is normal
            gain, intercept = self.teacher.line
            covariance = m - gain * self.variance
            deviation = math.sqrt(covariance**2 / self.variance + rest) or 1e-150
            curve = family.of(intercept)
            x, weights = normal_rule(merged(BELL, curve.marks / deviation), order)
            values = curve.function(deviation * x)
            return values @ weights, values @ (weights * x) * (covariance / deviation)
        noise = self.teacher.noise
        if family.residual and (noise is None or noise.added):
            return self._along_residuals(family.of(0.0), slope, rest, order)
        if noise is not None and not family.residual:
            raise UndecidedError(
                "With real labels whose noise is not added to w as a normal variable, the loss must depend on y - h "
                "alone."
            )
        return self._over_atoms(family, slope, rest, order)

    def _along_residuals(self, curve: Curve, slope: float, rest: float, order: int) -> tuple[Array, Array]:
        """Average a curve in ω − y with a rule that follows its marks, which a strong penalty leaves sharp."""
        noise = self.teacher.noise
        centre, added = noise.added if noise and noise.added else (0.0, 0.0)
        curve = curve.blurred(math.sqrt(rest + added), order)

        def residuals(x: Array) -> Array:
            index = x * self._deviation
            return slope * index - (
                noise.label(index, np.array(centre))[None] if noise else self.teacher.outputs(index)
            )

        _, marks = level_crossings(residuals, panels(self._edges, ORDERS[0])[0], curve.marks, nearly_linear=True)
        x, weights = normal_rule(merged(self._edges, marks), order)
        index, points = x * self._deviation, residuals(x)
        chances = np.ones_like(points) if noise else self.teacher.chances(index)
        values = (curve.function(points.ravel()).reshape(-1, *points.shape) * chances).sum(1)
        return values @ weights, values @ (weights * index)


class SpreadLabels(Labels):
    """Labels with a likelihood: a rule over the label, and for each of its nodes one over the index."""

    def __init__(self, teacher: Teacher, law: LabelLaw, rho: float) -> None:
        self._law, self._label_edges = law, label_edges(law, rho + teacher.blur, power=2)
        super().__init__(teacher, rho)
        _, labels, weights = self.atoms(ORDERS[2])
        is_far = np.abs(labels) > _FAR * (weights @ np.sqrt(np.abs(labels))) ** 2
        if weights[is_far] @ labels[is_far] ** 2 > _FAR_SHARE * (weights @ labels**2):
            raise InputError("The teacher's labels have an infinite variance, or tails too heavy to integrate.")

    def average(self, family: LabelCurves, m: float, s: float, order: int) -> tuple[Array, Array]:
        """Return the mean of each row of the family at (y, ω), and the mean of u times it."""
        return self._over_atoms(family, *self.given_index(m, s), order)

    def _index_edges(self) -> Array:
        return merged(halved(BELL), self.teacher.breaks / self._deviation)

    def _atoms(self, order: int) -> LabelRule:
        rules = [joint_rule(self._law, self.variance, self._label_edges, order)]
        x, weights = normal_rule(halved(self._edges), order)
        for lo, hi, function in self._law.arcs:  # whose ends are among the edges
            inside = (x * self._deviation > lo) & (x * self._deviation < hi)
            labels, _, chances = function(index := x[inside] * self._deviation)
            rules.append(LabelRule(index, labels, weights[inside] * chances))
        rule = np.hstack(rules)
        indices, labels, weights = rule[:, rule[-1] > _WEIGHTLESS]
        return LabelRule(indices, self.teacher.units.stated(labels), weights)


def labels_of(teacher: Teacher, rho: float) -> Labels:
    """Return the averages of a teacher."""
    if teacher.law is not None:
        return SpreadLabels(teacher, teacher.law, rho)
    return Classes(teacher, rho) if teacher.labels.size else RealLabels(teacher, rho)


def _noise_edges(noise: LabelNoise, deviation: float) -> Array:
    """Return edges that resolve the density of the noise and cover the mass of y²."""

    def moments(values: Array) -> Array:
        density, labels = noise.density(values), noise.label(np.array(_GENERIC * deviation), values)
        with np.errstate(all="ignore"):
            return np.array([density, np.where(density > 0, density * labels**2, 0)])

    centre, width = noise.peaks[0] if noise.peaks else (0.0, 1.0)
    marks = [centre - width * _NOISE_LADDER, centre + width * _NOISE_LADDER]
    marks += [centre + width * BELL for centre, width in noise.peaks[1:]]
    edges = _trimmed(moments, np.unique(np.concatenate([*marks, noise.breaks])), _NOISE_TAIL)
    return resolved(moments, merged(edges, noise.cuts(np.array([_GENERIC * deviation]))[0]), "The teacher's noise")


def _trimmed(f: Function, edges: Array, share: float) -> Array:
    """Drop the outer panels that hold less than a share of each row's integral."""
    masses = integrals(lambda x: np.abs(f(x)), edges, ORDERS[0])
    if np.isnan(masses).any():
        raise InputError("The teacher's label is not a real number for every w and z.")
    held = np.flatnonzero((masses >= share * masses.sum(1, keepdims=True) + 1e-300).any(0))
    if np.isinf(masses).any() or held[0] == 0 or held[-1] == edges.size - 2:
        raise InputError(
            "The teacher's labels have an infinite variance, or tails too heavy to integrate, or values too large for "
            "floats."
        )
    return edges[held[0] : held[-1] + 2]
