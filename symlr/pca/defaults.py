"""Which offsets are learned, and whether each column has a scale of its own, when the user does not say.

A row's own level suits a cell's depth, a node's degree or a rater's mood. Among columns in different units, or a few
columns of measurements, it would take the main direction out of the scores.
"""

from collections.abc import Mapping, Sequence

from symlr.matrices.observed import Observations
from symlr.matrices.strips import COLUMNS
from symlr.pca.laws import ColumnLaw
from symlr.pca.narrow import NARROW
from symlr.pca.sparse import is_large_and_sparse
from symlr.pca.units import has_own_units, is_one_variable


def owners_and_offsets(
    laws: Sequence[ColumnLaw], data: Observations, named: Mapping[str, int], is_default_law: bool
) -> tuple[dict[str, int], str]:
    """Return the side that owns each parameter with a value for each line, and the sides whose offsets are learned.

    The `named` owners are the user's. The default law's scale goes to the columns, if they are separate measurements.
    """
    owners = dict(named)
    if len(laws) > 1:
        return owners, "columns"
    (law,) = laws
    is_measured = law.is_location or law.powers  # w has the unit of y
    if not is_measured or data.symmetric or is_large_and_sparse(data) or is_one_variable(data):
        return owners, "both"
    if is_default_law:
        owners = dict.fromkeys(law.powers, COLUMNS) | owners
    if has_own_units(law, owners) or data.shape[COLUMNS] <= NARROW:
        return owners, "columns"
    return owners, "both"
