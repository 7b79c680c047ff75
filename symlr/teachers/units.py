"""Labels as the user has them, and as the solvers do."""

from typing import NamedTuple

import numpy as np

from symlr.errors import InputError
from symlr.protocols import Array

_COARSEST = 0.01  # the gap between neighbouring floats, over the scale, beyond which rounding is a noise of its own


class LabelUnits(NamedTuple):
    """The user's label is offset + scale·y, where y follows the `LabelLaw` that the solvers are given."""

    offset: float = 0.0
    scale: float = 1.0

    def stated(self, labels: Array) -> Array:
        """Return the user's labels, given the solvers'."""
        return self.offset + self.scale * labels

    def standard(self, labels: Array) -> Array:
        """Return the solvers' labels, given the user's."""
        return (labels.astype(float) - self.offset) / self.scale

    def require_resolved(self, dtype: np.dtype) -> None:
        """Refuse a type of float in which the offset leaves too few digits for the rest of a label."""
        if float(np.finfo(dtype).eps) * abs(self.offset) > _COARSEST * abs(self.scale):
            raise InputError(
                f"Labels in {dtype} cannot hold changes of {abs(self.scale):.3g} beside the teacher's constant "
                f"{self.offset:.3g}. Leave the constant out of the teacher and the labels."
            )
