"""Thresholds in a picture of errors: a named line at each, and the jumps of first-order transitions."""

from typing import TYPE_CHECKING, Any

import numpy as np

from symlr.plots.canvas import Columns
from symlr.protocols import Array
from symlr.spiked.theory.branches import is_past

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# column -> the threshold of a first-order transition at which it jumps
_JUMPS_AT = {"mmse": "information", "test_error": "information", "amp": "algorithmic", "amp_test_error": "algorithmic"}
_FEW_POINTS = 8  # a curve with fewer has a dot at each
_CROWDED = 0.025  # the share of the width that a name takes; names that would overlap are set as one label


def jumps_of(column: str, table: Columns) -> list[float]:
    """Return the places at which a column of predictions is discontinuous."""
    if column not in _JUMPS_AT:
        return []
    return [transition[_JUMPS_AT[column]] for transition in table.transitions]


def draw_curve(ax: "Axes", grid: Array, values: Array, jumps: list[float], **style: Any) -> None:
    """Draw values over a rising grid. At a jump the line breaks, with a dot on the last point of each side.

    A line across it would show errors that no model has.
    """
    breaks = [int(np.count_nonzero(~is_past(grid, place))) for place in jumps]
    breaks = sorted({at for at in breaks if 0 < at < len(grid)})
    is_dotted = np.full(len(grid), len(grid) < _FEW_POINTS)
    for at in breaks:
        is_dotted[at - 1 : at + 1] = True
    x, y = (np.insert(np.asarray(line, float), breaks, np.nan) for line in (grid, values))
    dots = np.insert(is_dotted, breaks, False).tolist()
    ax.plot(x, y, marker="." if is_dotted.any() else "", markevery=dots, **style)


def mark_thresholds(ax: "Axes", grid: Array, table: Columns, names: list[str]) -> None:
    """Draw a line at these thresholds and at every transition, within a rising grid.

    Their names stand above the frame, where neither a curve nor the legend can cover them.
    """
    named = [(table.thresholds[name], name) for name in names if table.thresholds[name] is not None]
    for transition in table.transitions:
        named += [(place, name) for name, place in transition.items()]
    groups: list[list[tuple[float, str]]] = []
    for place, name in sorted(named):
        if not grid[0] < place < grid[-1]:
            continue
        ax.axvline(place, color="0.7", linewidth=0.8, zorder=1)
        if not groups or place - groups[-1][-1][0] >= _CROWDED * len(groups[-1]) * np.ptp(grid):
            groups.append([])
        groups[-1].append((place, name.replace("_", " ")))
    if groups:
        # Upright lines of one label stand side by side, in the order of their thresholds.
        centres = [(group[0][0] + group[-1][0]) / 2 for group in groups]
        labels = ["\n".join(name for _, name in group) for group in groups]
        top = ax.secondary_xaxis("top")
        top.set_xticks(centres, labels, rotation=90, multialignment="left", size=7, color="0.35")
        top.tick_params(length=0)
