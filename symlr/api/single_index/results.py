"""What a single-index model predicts, as the user receives it."""

from typing import TYPE_CHECKING

from symlr.api.table import Table
from symlr.plots import single_index as pictures

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class IndexTable(Table):
    """The table that `SingleIndexModel.predict` and `SingleIndexModel.simulate` return."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw predictions as lines with their thresholds, and measurements as dots, against n/d."""
        return pictures.learning_curves(self, ax)
