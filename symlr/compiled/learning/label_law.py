"""The law of a teacher's label given the index, on arrays."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from symlr.compiled.formula import ArrayFormula, constant
from symlr.compiled.stable.function import Logarithm
from symlr.language.symbols import w, y
from symlr.protocols import Array
from symlr.symbolic.learning.label_density import STEP
from symlr.symbolic.learning.label_law import ExactLabelLaw
from symlr.teachers.protocols import Arc, Segment

_TRIED = np.geomspace(0.003, 30, 200)  # values of the index at which evenness is tested
_EQUAL = 1e-12  # a relative difference that is only rounding
_NEGLIGIBLE = 1e-15  # and a share of the greatest value that is compared


class CompiledLabelLaw:
    """It implements `LabelLaw`."""

    def __init__(self, law: ExactLabelLaw) -> None:
        scope, spread = law.teacher.probe, law.spread
        number = partial(constant, scope=scope)
        self.blur, self.counts = number(law.teacher.blur), bool(spread and spread.counts)
        self.breaks = np.array([number(point) for point in law.teacher.breaks])
        self.atoms = np.array([number(atom.value) for atom in law.atoms])
        self.support = (number(spread.density.lo), number(spread.density.hi)) if spread else None
        self.segments: Sequence[Segment] = [tuple(map(number, segment)) for segment in law.segments]
        self.arcs: Sequence[Arc] = [
            (number(lo), number(hi), ArrayFormula([label, label.diff(w), chance], [w], scope))
            for (lo, hi, label), chance in law.arcs
        ]
        self._log_masses = [Logarithm(atom.formula, [w], scope) for atom in law.atoms]
        self._log_density = Logarithm(spread.density.formula, [y, w], scope) if spread else None
        self._guides = ArrayFormula(spread.guides if spread else (), [w, STEP], scope)
        self._kinks = ArrayFormula(spread.kinks if spread else (), [w], scope)
        self.is_even = self._is_even()

    def log_likelihood(self, labels: Array, index: Array) -> Array:
        """Return log p(y | u), for one label to each row of `index`."""
        with np.errstate(all="ignore"):
            if self._log_density:
                logs = np.fmax(self._log_density.roughly(labels[:, None], index), -np.inf)  # nan lies off the support
                logs[logs == np.inf] = -np.inf  # a pole, on which a node may fall
            else:
                logs = np.full(index.shape, -np.inf)
            for value, log_mass in zip(self.atoms, self._log_masses, strict=True):
                if (rows := labels == value).any():
                    logs[rows] = np.fmax(log_mass.roughly(index[rows]), -np.inf)
        return logs

    def guides(self, index: Array, steps: Array) -> Array:
        """Return the label that lies so many widths from each peak of p(· | u), with the peaks along a new axis."""
        rows = self._guides(*np.broadcast_arrays(index, steps))
        return np.reshape(rows, (len(rows), *np.broadcast(index, steps).shape))

    def kinks(self, index: Array) -> Array:
        """Return the labels at which p(· | u) is not smooth, along a new first axis."""
        rows = self._kinks(index)
        return np.reshape(rows, (len(rows), *index.shape))

    def _is_even(self) -> bool:
        """Compare u with -u: by the likelihoods of the atoms and of typical labels, and by a mean over the arcs."""
        both = np.column_stack([_TRIED, -_TRIED])
        labels = [np.full(_TRIED.shape, value) for value in self.atoms]
        labels += [row for step in (-0.4, 0.7) for row in self.guides(_TRIED, np.array(step))]
        compared = [np.exp(self.log_likelihood(np.rint(row) if self.counts else row, both)) for row in labels]
        compared += list(self._over_arcs(both)) if self.arcs else []
        for values in compared:
            negligible = _NEGLIGIBLE * np.max(values, where=np.isfinite(values), initial=0)
            if not np.allclose(values[:, 0], values[:, 1], rtol=_EQUAL, atol=negligible, equal_nan=True):
                return False
        return True

    def _over_arcs(self, index: Array) -> Array:
        """Return the means of two bounded functions of the label, which is first freed of its origin and its scale."""
        labels, _, chances = np.stack([function(index) for *_, function in self.arcs], axis=1)
        is_on = np.array([(index > lo) & (index < hi) for lo, hi, _ in self.arcs])
        if not is_on.any():
            return np.empty((0, *index.shape))
        lower, middle, upper = np.quantile(labels[is_on], [0.25, 0.5, 0.75], method="nearest")
        bounded = np.arctan2(labels - middle, upper - lower)
        return np.where(is_on, chances * np.exp([bounded, -bounded]), 0).sum(axis=1)
