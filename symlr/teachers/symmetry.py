"""Whether a teacher is even: whether the indices u and −u give the label the same law, as under ``abs(w) + z``.

Then the labels tell θ only up to its sign. The test is numerical, since no rewriting of formulas would find every case,
such as that of ``w*z``, where the noise is symmetric.
"""

import numpy as np

from symlr.protocols import Array
from symlr.teachers.protocols import LabelLaw

_TRIED = np.geomspace(0.003, 30, 200)  # the values of u that are compared with their negatives
_DISTANCES = (-0.4, 0.7)  # from each peak, of the labels that are compared: typical, and not mirror images
_EQUAL = 1e-12  # a relative difference that is only rounding
_NEGLIGIBLE = 1e-15  # a difference that is as small a share of the greatest value does not count either


def is_even(law: LabelLaw) -> bool:
    """Compare u with -u: by the likelihoods of the atoms and of typical labels, and by means of the noiseless ones."""
    both = np.column_stack([_TRIED, -_TRIED])
    labels = [np.full(_TRIED.shape, atom) for atom in law.atoms]
    for distance in _DISTANCES:
        typical = law.near_peaks(_TRIED, np.array(distance))
        labels.extend(np.rint(typical) if law.counts else typical)
    compared = [np.exp(law.log_likelihood(row, both)) for row in labels]
    compared.extend(_noiseless_means(law, both))
    for values in compared:
        negligible = _NEGLIGIBLE * np.max(values, where=np.isfinite(values), initial=0)
        if not np.allclose(values[:, 0], values[:, 1], rtol=_EQUAL, atol=negligible, equal_nan=True):
            return False
    return True


def _noiseless_means(law: LabelLaw, index: Array) -> list[Array]:
    """Return Σ_j c_j(u) t(f_j(u)) for two bounded, monotone functions t, which hardly agree unless the laws do."""
    is_on = np.array([(index > piece.lo) & (index < piece.hi) for piece in law.noiseless])
    if not is_on.any():
        return []
    labels, _, chances = np.stack([piece.function(index) for piece in law.noiseless], axis=1)
    # The label is first freed of its origin and its scale, or t might be constant to rounding.
    lower, middle, upper = np.quantile(labels[is_on], [0.25, 0.5, 0.75], method="nearest")
    bounded = np.arctan2(labels - middle, upper - lower)
    return [np.where(is_on, chances * np.exp(sign * bounded), 0).sum(axis=0) for sign in (1, -1)]
