"""The average that every channel equation takes: over the label y and a score ω, with the weight Z⁰ of equation (23).

The score is ω = mν/ρ + √s ξ, where the field ν has variance ρ and ξ is standard normal. In general that is a triple
integral, over the teacher's index u, over y and over ω. Three kinds of teacher allow fewer:

| teacher | what is normal | integrals |
|---|---|---|
| finitely many classes | u given ω | one for each class, and one more unless the teacher is stepped |
| linear, under a loss in y − h | the residual ω − y | one |
| a function of u plus normal noise, under such a loss | the residual given u | two |
"""

import math
from functools import cache

import numpy as np
from scipy.special import ndtr

from symlr.ensemble.curves import Curve, LabelCurves
from symlr.ensemble.label_rules import LikelihoodRules, OutcomeRules
from symlr.ensemble.quadrature import BELL, ORDERS, merged, normal_rule, panels
from symlr.numerics.panels import level_crossings
from symlr.protocols import Array
from symlr.teachers.protocols import LabelLaw

_RULED_OUT = 1e-20  # the share of the greatest weight below which a node is not worth a proximal point


class Labels:
    """The labels of a teacher whose field has the variance `rho`.

    Attributes
    ----------
    variance
        That of the index u: ρ plus the teacher's field noise.
    signs
        Whether the labels are -1 and 1.
    flips
        If the label is the sign of the index, the chance that it is then turned. Otherwise None.
    rule
        Gives the `LabelRule` over u and y that has so many nodes in each panel.
    """

    def __init__(self, teacher: LabelLaw, rho: float) -> None:
        self.teacher, self.rho, self.variance = teacher, rho, rho + teacher.field_noise
        self._deviation = math.sqrt(self.variance)
        rules = (OutcomeRules if teacher.support is None else LikelihoodRules)(teacher, self.variance)
        self.rule, self._edges = cache(rules), rules.edges
        index, labels, weights = fine = self.rule(ORDERS[2])
        rules.require_whole(fine)
        # The regression of y on u. For a line it is taken exactly, since a noiseless error can be tiny.
        if teacher.line is None:
            self._slope = float(weights @ (index * labels)) / self.variance
            self._unexplained = float(weights @ (labels - self._slope * index) ** 2)
        else:
            self._slope, self._unexplained = teacher.line[0], teacher.line[1] ** 2
        self.signs = teacher.classes.tolist() == [-1, 1]
        self.flips: float | None = None
        if self.signs and teacher.is_stepped and teacher.breaks.tolist() == [0]:
            self.flips = float(teacher.chances(np.array([1.0, -1.0])).trace()) / 2
        self._is_odd = self.signs and self._has_mirrored_chances()
        self._levels = self._chances_between_breaks() if teacher.is_stepped else None

    def _has_mirrored_chances(self) -> bool:
        """Whether the label -1 is as likely at u as the label 1 is at -u."""
        index, chances = panels(self._edges, ORDERS[0])[0] * self._deviation, self.teacher.chances
        return bool(np.abs(chances(index) - chances(-index)[::-1]).max() < 1e-15)

    def _chances_between_breaks(self) -> Array:
        """Return each class's probability, in one column for each interval on which a stepped teacher is constant."""
        breaks = self.teacher.breaks
        ends = np.concatenate([breaks[:1] - 1, breaks, breaks[-1:] + 1])
        return self.teacher.chances((ends[:-1] + ends[1:]) / 2)

    def given_index(self, m: float, s: float) -> tuple[float, float]:
        """Return the slope of ω on the index, and the variance that is left."""
        return m / self.variance, s + m * m / self.rho * (self.teacher.field_noise / self.variance)

    def squared_error(self, m: float, s: float) -> float:
        """Return the mean of (y − ω)², as a sum of positive terms. For y = ν it is ρ − 2m + q of equation (10)."""
        slope, rest = self.given_index(m, s)
        return self._unexplained + self.variance * (self._slope - slope) ** 2 + rest

    def paired(self, index: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Return positions in `index`, a label at each and its probability. Outcomes are listed, and noise is drawn."""
        teacher = self.teacher
        if teacher.noise_peaks or teacher.support is not None:
            return np.arange(index.size), teacher.units.stated(teacher.draw_at(index, rng)), np.ones(index.size)
        labels, chances = teacher.outputs(index), teacher.chances(index)
        return np.nonzero(chances > 0)[1], labels[chances > 0], chances[chances > 0]

    def average(self, family: LabelCurves, m: float, s: float, order: int) -> tuple[Array, Array]:
        """Return the mean of each row of the family at (y, ω), and the mean of u times it."""
        teacher = self.teacher
        if teacher.classes.size:
            return self._over_classes(family, m, s, order)
        slope, rest = self.given_index(m, s)
        if family.residual and teacher.line is not None:
            return self._over_normal_residual(family, teacher.line, m, rest, order)
        if family.residual and teacher.added_variance is not None:
            return self._along_residuals(family.of(0.0), slope, rest + teacher.added_variance, order)
        index, labels, weights = self.rule(order)
        values = family.map(lambda curve: curve.blurred(math.sqrt(rest), order)).at(labels, slope * index)
        return values @ weights, values @ (weights * index)

    def _over_classes(self, family: LabelCurves, m: float, s: float, order: int) -> tuple[Array, Array]:
        """Take one integral over ω for each class, weighted by its probability given ω."""
        classes, deviation = self.teacher.classes, math.sqrt(m * m / self.rho + s)
        # Given x = ω/deviation, the index is normal with the mean slope·x. With m = 0 it is independent of x.
        slope, unknown = (m / deviation, s / deviation**2) if m else (0.0, 1.0)
        posterior = self._class_chances(self.teacher.field_noise + self.rho * unknown, order)
        teacher_marks = [posterior.marks / slope] if slope else []
        numbers, multiplicity = list(range(classes.size)), 1
        if self._is_odd and family.mirrored:  # the label 1 stands for both
            numbers, multiplicity = [1], 2
        totals: Array | float = 0.0
        for j in numbers:
            curve = family.of(float(classes[j]))
            curve_marks = [curve.marks / deviation] if deviation else []
            x, weights = normal_rule(merged(BELL, *teacher_marks, *curve_marks), order)
            weighted = posterior.function(slope * x)[j :: classes.size] * weights
            needed = np.abs(weighted[0]) > _RULED_OUT * weighted[0].max()  # a sharp teacher rules out half the line
            if needed.any():
                totals += weighted[:, needed] @ curve.function(deviation * x[needed]).T
        means, index_means = np.multiply(totals, multiplicity)
        return means, index_means

    def _class_chances(self, variance: float, order: int) -> Curve:
        """Return Z⁰(y, μ, variance) of equation (23) for each class, and then its integral with u, as curves in μ.

        For a stepped teacher it is a sum of normal distribution functions, one for each break, as in (100).
        """
        teacher, levels, deviation = self.teacher, self._levels, math.sqrt(variance)
        if levels is None or not deviation:

            def rows(index: Array) -> Array:
                chances = teacher.chances(index)
                return np.vstack([chances, chances * index])

            return Curve(rows, self._edges * self._deviation, teacher.breaks).blurred(deviation, order)
        jumps = levels[:, 1:] - levels[:, :-1]

        def stepped_rows(mean: Array) -> Array:
            gaps = (mean - teacher.breaks[:, None]) / deviation
            chances = levels[:, :1] + jumps @ ndtr(gaps)
            covariances = jumps @ np.exp(-0.5 * gaps * gaps) * (deviation / math.sqrt(2 * math.pi))  # Stein's lemma
            return np.concatenate([chances, chances * mean + covariances])

        return Curve(stepped_rows, (teacher.breaks[:, None] + deviation * BELL).ravel())

    def _over_normal_residual(
        self, family: LabelCurves, line: tuple[float, float], m: float, rest: float, order: int
    ) -> tuple[Array, Array]:
        """Take one integral over ω − gain·u, which is centred and normal if y = gain·u + intercept."""
        gain, intercept = line
        covariance = m - gain * self.variance  # of that residual with u
        deviation = math.sqrt(covariance**2 / self.variance + rest) or 1e-150
        curve = family.of(intercept)
        x, weights = normal_rule(merged(BELL, curve.marks / deviation), order)
        values = curve.function(deviation * x)
        return values @ weights, values @ (weights * x) * (covariance / deviation)

    def _along_residuals(self, curve: Curve, slope: float, variance: float, order: int) -> tuple[Array, Array]:
        """Average a curve in ω − y, which given u and the outcome is normal with this variance.

        The rule in u follows the curve's marks, which a strong penalty leaves sharp.
        """
        curve = curve.blurred(math.sqrt(variance), order)

        def mean_residuals(x: Array) -> Array:
            index = x * self._deviation
            return slope * index - self.teacher.outputs(index)

        _, marks = level_crossings(mean_residuals, panels(self._edges, ORDERS[0])[0], curve.marks, nearly_linear=True)
        x, weights = normal_rule(merged(self._edges, marks), order)
        index, points = x * self._deviation, mean_residuals(x)
        values = (curve.function(points.ravel()).reshape(-1, *points.shape) * self.teacher.chances(index)).sum(1)
        return values @ weights, values @ (weights * index)
