"""The table of an ensemble's results, and its picture."""

from typing import TYPE_CHECKING

from symlr.api.table import Table
from symlr.plots import ensemble as pictures

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class EnsembleTable(Table):
    """The table that `Ensemble.predict` and `Ensemble.simulate` return."""

    def plot(
        self, quantity: str = "test_error", *, simulated: "EnsembleTable | None" = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw a column against the setting that varies, and return the axes.

        Parameters
        ----------
        quantity
            The name of the column.
        simulated
            Measurements to add as dots with their standard errors.
        ax
            Where to draw; by default on a new figure.
        """
        return pictures.curves(self, quantity, simulated, ax)
