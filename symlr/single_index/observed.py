"""The labels of a data set, and what each says of its field."""

from typing import NamedTuple

import numpy as np

from symlr.errors import InputError
from symlr.protocols import Array
from symlr.teachers.mixed import MixedEvidence
from symlr.teachers.noiseless import monotone_pieces, preimages
from symlr.teachers.protocols import LabelLaw
from symlr.teachers.units import LabelUnits

_ROUNDING = 4  # units in the last place by which a label may miss its exact value
_AS_TYPED = 1e-6  # the same as a share, for an atom or the end of a range: such labels are often saved in few digits
_AS_TYPED_CLASS = 1e-3  # the share of the labels' range that bounds it, where all labels are atoms or counts
_MOST_LISTED = 8  # atoms that a message lists


class LabelForces(NamedTuple):
    """What each label says of its field."""

    g: Array  # ∂ log Z/∂ω
    curvature: Array  # -∂g/∂ω
    log_partition: Array  # log Z


class ObservedLabels:
    """Labels from a teacher whose field has at most the variance `widest`. One that it cannot give is refused."""

    def __init__(self, law: LabelLaw, stated: Array, units: LabelUnits, widest: float) -> None:
        self.is_even, self._field_noise, variance = law.is_even, law.field_noise, widest + law.field_noise
        labels, rounding, slack = _standardised(law, stated, units)
        self.count = len(labels)
        distinct, first, self._which = np.unique(labels, return_index=True, return_inverse=True)
        points = preimages(monotone_pieces(law, variance), distinct, slack[first])
        self._evidence = MixedEvidence(law, distinct, variance, points, rounding[first])
        _require_possible(law, stated, units, np.flatnonzero(~self._evidence.is_possible[self._which]))

    def zeta_2(self, rho: float) -> Array:
        """Return ζ₂(y) = E[w²/ρ - 1 | y] for each label, if the field has the variance ρ."""
        found = self.forces(np.zeros(self.count), rho)
        return rho * (found.g**2 - found.curvature)

    def forces(self, fields: Array, variance: Array | float) -> LabelForces:
        """Return what the labels say, where each field is normal with its mean ω and this variance."""
        variance = variance + self._field_noise
        posterior = self._evidence.posterior(self._which, fields, variance)
        return LabelForces(
            posterior.mean / np.sqrt(variance), (1 - posterior.variance) / variance, posterior.log_partition
        )


def _standardised(law: LabelLaw, stated: Array, units: LabelUnits) -> tuple[Array, Array, Array]:
    """Return the labels in the law's units, the rounding of each, and how far each may be from the one that was meant.

    A label that is so near to an atom, or to a count, is moved onto it.
    """
    dtype: np.dtype = stated.dtype if stated.dtype.kind == "f" else np.dtype(float)
    units.require_resolved(dtype)
    labels, sizes = units.standard(stated), np.abs(stated.astype(float) / units.scale)
    rounding = _ROUNDING * float(np.finfo(dtype).eps) * sizes
    is_discrete = not law.noiseless and (law.counts or law.support is None)
    # Beside a large offset, a share of the label itself would span all the labels.
    widest = (_AS_TYPED_CLASS if is_discrete else _AS_TYPED) * (np.ptp(labels) or np.inf)
    slack = np.maximum(rounding, np.minimum(_AS_TYPED * sizes, widest))
    for exact in [*law.atoms, *([np.rint(labels)] if law.counts else [])]:
        labels = np.where(np.abs(labels - exact) <= slack, exact, labels)
    return labels, rounding, slack


def _require_possible(law: LabelLaw, stated: Array, units: LabelUnits, impossible: Array) -> None:
    if len(impossible):
        is_listed = not (law.noiseless or law.support) and len(law.atoms) <= _MOST_LISTED
        advice = f"Its labels are {', '.join(f'{atom:.12g}' for atom in sorted(units.stated(law.atoms)))}."
        advice = advice if is_listed else "Check the teacher and the prior's scale, or give the teacher some noise."
        raise InputError(
            f"The teacher cannot give the label {stated[impossible[0]]:.12g}, of sample {impossible[0] + 1} "
            f"(counting from 1). {advice}"
        )
