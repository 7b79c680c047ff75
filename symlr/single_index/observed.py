"""The labels of a data set, and what each says of its field."""

from typing import NamedTuple

import numpy as np

from symlr.errors import InputError
from symlr.protocols import Array, Posterior
from symlr.teachers.evidence import LikelihoodEvidence, is_in_support
from symlr.teachers.noiseless import PointEvidence, monotone_pieces, preimages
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


class _Part(NamedTuple):
    """The samples whose labels are of one kind: with a likelihood, or noiseless."""

    places: Array  # their numbers among all samples
    which: Array  # the number of each one's label among the distinct labels of this kind
    evidence: LikelihoodEvidence | PointEvidence


def _part(evidence: LikelihoodEvidence | PointEvidence, is_chosen: Array, number: Array) -> _Part:
    """Return the part for some of the distinct labels. `number` tells which of them all each sample has."""
    places = np.flatnonzero(is_chosen[number])
    return _Part(places, (np.cumsum(is_chosen) - 1)[number[places]], evidence)


class ObservedLabels:
    """Labels from a teacher whose field has at most the variance `widest`. One that it cannot give is refused."""

    def __init__(self, law: LabelLaw, stated: Array, units: LabelUnits, widest: float) -> None:
        self.is_even, self._field_noise, variance = law.is_even, law.field_noise, widest + law.field_noise
        labels, rounding, slack = _standardised(law, stated, units)
        self.count = len(labels)
        distinct, first, number = np.unique(labels, return_index=True, return_inverse=True)
        # A label is read as noiseless if it has a preimage, unless it has a probability of its own.
        pieces = monotone_pieces(law, variance)
        points, is_atom = preimages(pieces, distinct, slack[first]), np.isin(distinct, law.atoms)
        has_likelihood = is_atom | is_in_support(law, distinct)
        is_noiseless = ~is_atom & ~(has_likelihood & law.counts)
        is_noiseless &= PointEvidence(pieces, points, law.is_even).is_possible if pieces else False
        _require_possible(law, stated, units, np.flatnonzero(~(has_likelihood | is_noiseless)[number]))
        self._parts: list[_Part] = []
        if not is_noiseless.all():
            likelihoods = LikelihoodEvidence(law, distinct[~is_noiseless], variance)
            self._parts.append(_part(likelihoods, ~is_noiseless, number))
        if is_noiseless.any():
            exact = PointEvidence(pieces, points[:, is_noiseless], law.is_even, rounding[first[is_noiseless]])
            self._parts.append(_part(exact, is_noiseless, number))
        for places, which, evidence in self._parts:
            _require_possible(law, stated, units, places[~evidence.is_possible[which]])

    def zeta_2(self, rho: float) -> Array:
        """Return ζ₂(y) = E[w²/ρ - 1 | y] for each label, if the field has the variance ρ."""
        found = self.forces(np.zeros(self.count), rho)
        return rho * (found.g**2 - found.curvature)

    def forces(self, fields: Array, variance: Array | float) -> LabelForces:
        """Return what the labels say, where each field is normal with its mean ω and this variance."""
        variance, found = variance + self._field_noise, np.empty((3, self.count))
        for places, which, evidence in self._parts:
            own = variance[places] if isinstance(variance, np.ndarray) else variance
            found[:, places] = np.broadcast_arrays(*evidence.posterior(which, fields[places], own))
        posterior = Posterior(*found)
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
