"""Tables of what the theory predicts, in the user's units: γ, not λ."""

from typing import TYPE_CHECKING

from symlr.api.table import Fields, Table
from symlr.plots import spiked as pictures

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FIRST_ORDER = ("spinodal", "information", "algorithmic")


class Thresholds(Fields):
    """The thresholds in γ, as keys and as attributes. `transitions` lists every first-order one."""

    transitions: list[Fields]


class Predictions(Table):
    """The table that `SpikedModel.predict` returns."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the errors against γ, with the thresholds marked."""
        return pictures.errors(self, ax)
