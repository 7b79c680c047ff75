"""Quick routes to the slope, and to its average G and that of the information, H, for the entries of a fit.

A fit evaluates the law about a hundred times at each entry, so its formulas would take most of the time. Two common
laws need next to no work, and any other is read from a table (`lookup`). All serve only the passes in float32.
"""

import numpy as np

from symlr.matrices.observed import Entries
from symlr.matrices.strips import zeroed
from symlr.pca.averages import NODES, WEIGHTS
from symlr.pca.laws import EntryLaw, QuickLaw, entry_law
from symlr.pca.lookup import FINEST_TOLERANCE, CostlyLaw, TabulatedLaw, TabulatedLocationLaw, ValueRows
from symlr.pca.preparation import Preparation
from symlr.protocols import Array, Parameters

_FEW_ENTRIES = 1000  # for which a table would not repay its making


def quick_law(prepared: Preparation, sample: Entries, tolerance: float) -> EntryLaw:
    """Return the laws of all columns as one, with the quickest route that suits the data and the tolerance."""
    laws, reach = prepared.laws, prepared.starts[0].reach
    if len(laws) > 1:
        return entry_law(laws)
    (law,) = laws
    if law.is_linear:
        return LinearLaw(law.family)
    if law.is_log_linear:
        return LogLinearLaw(law.family)
    if law.family.averaging is not None:  # a compiled loop
        return law.family
    is_additive = law.is_location and not law.is_discrete
    if prepared.model.owners or tolerance < FINEST_TOLERANCE or len(sample.values) < _FEW_ENTRIES:
        return LocationLaw(law.family) if is_additive else law.family
    if is_additive:
        return TabulatedLocationLaw(law.family, reach)
    if law.family.is_costly:
        return CostlyLaw(law.family, sample, reach)
    return TabulatedLaw(law.family, ValueRows.of(sample), reach)


def _zero_at_gaps(y: Array, slope: Array, information: Array) -> list[Array]:
    """Return G and H with zeros where y is missing. H need not have its full shape yet."""
    if not np.isnan(y.max()):
        return [slope, information if information.shape == y.shape else np.full(y.shape, information)]
    is_seen = y == y
    return [zeroed(slope, is_seen), information * is_seen]


class LocationLaw(QuickLaw):
    """y = w + z, whose information is the same at every w."""

    def _at_zero(self, theta: Parameters) -> Array:
        """Return I(0). It is kept until θ changes."""
        if not self._is_for(theta):
            self._theta, self._information = theta, np.asarray(self.information(0.0, theta), np.float32)
        return self._information

    def averages(self, y: Array, mean: Array, variance: Array, theta: Parameters) -> tuple[list[Array], int]:
        """Return G and H, and how many entries are left in doubt."""
        reach = NODES[1] * np.sqrt(variance)
        slope = WEIGHTS[0] * self.slope(y, mean, theta)
        slope += WEIGHTS[1] * (self.slope(y, mean + reach, theta) + self.slope(y, mean - reach, theta))
        return _zero_at_gaps(y, slope, self._at_zero(theta)), not np.isfinite(slope.sum())


class LinearLaw(LocationLaw):
    """The slope is I (y - w), as under normal noise. Its average is its value at the mean."""

    def _quick_slope(self, y: Array, w: Array, theta: Parameters) -> Array:
        slope = y - w
        slope *= self._at_zero(theta)
        return slope

    def averages(self, y: Array, mean: Array, variance: Array, theta: Parameters) -> tuple[list[Array], int]:
        """Return G and H. No entry is left in doubt."""
        return _zero_at_gaps(y, self._quick_slope(y, mean, theta), self._at_zero(theta)), 0


class LogLinearLaw(LocationLaw):
    """The slope is y - I(w), with I(w) = I(0) exp(w): Poisson's law with its usual link."""

    def _quick_slope(self, y: Array, w: Array, theta: Parameters) -> Array:
        rate = np.exp(w)
        rate *= self._at_zero(theta)
        return np.subtract(y, rate, out=rate)

    def averages(self, y: Array, mean: Array, variance: Array, theta: Parameters) -> tuple[list[Array], int]:
        """Return G and H, and how many entries are left in doubt. The outer nodes of exp(w) make up a cosh."""
        at_zero = self._at_zero(theta)
        information = np.sqrt(variance)
        information *= NODES[1]
        np.cosh(information, out=information)
        information *= 2 * WEIGHTS[1] * at_zero
        information += WEIGHTS[0] * at_zero
        slope = np.exp(mean)
        information *= slope
        np.subtract(y, information, out=slope)
        return _zero_at_gaps(y, slope, information), not np.isfinite(information.max())
