"""The arguments and the results of `Fisher.vary` and `Fisher.maximize`."""

from typing import TYPE_CHECKING

from symlr.api.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Sweep(Table):
    """The table that `Fisher.vary` returns. Its key `parameters` names the columns that were varied."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the information against the first parameter, with a line for each value of the others."""
        from symlr.plots.score import draw_sweep

        return draw_sweep(self, ax)
