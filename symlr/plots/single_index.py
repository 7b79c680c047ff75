"""The picture of a single-index model's errors."""

from typing import TYPE_CHECKING

import numpy as np

from symlr.plots.canvas import Columns, axes
from symlr.plots.transitions import draw_curve, jumps_of, mark_thresholds

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# column -> label, colour and dashes
_CURVES = {
    "amp": ("error of GAMP", "C0", "-"),
    "mmse": ("MMSE", "black", "--"),
    "spectral_overlap": ("spectral overlap", "C1", "-"),
    "test_error": ("Bayes test error", "C2", ":"),
    "amp_test_error": ("test error of GAMP", "C2", "-."),
}


def learning_curves(table: Columns, ax: "Axes | None") -> "Axes":
    """Draw each column against n/d, on `ax` or on a new figure: as dots if it has standard errors."""
    ax, order, is_measured = axes(ax), np.argsort(table["n_over_d"]), "amp_stderr" in table.columns
    ratios, labelled = table["n_over_d"][order], ax.get_legend_handles_labels()[1]
    for name, (label, colour, dashes) in _CURVES.items():
        if name not in table.columns or np.isnan(values := table[name][order].astype(float)).all():
            continue
        if name == "amp_test_error" and "test_error" in table.columns and (table[name] == table["test_error"]).all():
            continue  # with no hard phase, the two are one curve
        label = "" if label in labelled else label
        if is_measured:
            spread = np.nan_to_num(table[f"{name}_stderr"][order].astype(float))
            ax.errorbar(ratios, values, spread, fmt="o", ms=4.5, color=colour, label=label)
        else:
            draw_curve(ax, ratios, values, jumps_of(name, table), linestyle=dashes, color=colour, label=label)
    if not is_measured:
        mark_thresholds(ax, ratios, table, ["spectral"])
    ax.set(xlabel="$n/d$")
    ax.legend(fontsize="small")
    return ax
