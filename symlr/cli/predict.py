"""``symlr predict``."""

from typing import TYPE_CHECKING, Any

import click

from symlr.cli.model import missing_option, model_options, take_model, transform_option
from symlr.cli.options import SIZE, TABLE_FORMATS, FormulaCommand, format_option, plot_option
from symlr.cli.output import deliver, echo, print_fields, print_json, print_table, require_outputs
from symlr.errors import InputError, UndecidedError

if TYPE_CHECKING:
    from symlr.api.spiked.model import SpikedModel

_LEFT_OUT = {  # of the text, to keep its lines short
    "linearised_amp",
    "free_energy",
    "outlier",
    "data_eigengap",
    "data_outlier",
    "transform_eigengap",
}


@click.command(cls=FormulaCommand)
@model_options
@missing_option
@click.option("--gamma", metavar="GRID", help="Signal strengths. Without them, only the thresholds are given.")
@click.option("--n", type=SIZE, help="Also predict AMP's error at this size.")
@transform_option
@click.option(
    "--fixed-points", is_flag=True, help="For one gamma: list the fixed points; --plot draws the free energy."
)
@click.option("--trajectory", "--steps", type=int, metavar="STEPS", help="For one gamma: list state evolution's steps.")
@click.option("--start", metavar="OVERLAP", help="Where the trajectory starts.  [default: where AMP does]")
@format_option(*TABLE_FORMATS)
@plot_option
def predict(
    gamma: str | None,
    n: int | None,
    transform: str | None,
    fixed_points: bool,
    trajectory: int | None,
    start: str | None,
    style: str,
    plot: str | None,
    **options: Any,
) -> None:
    """Predict the thresholds, and each estimator's error."""
    from symlr.api.table import Table
    from symlr.plots.canvas import save

    is_detail = fixed_points or trajectory is not None
    if gamma is None and (is_detail or plot or n is not None):
        raise InputError("--n, --plot, --fixed-points and --trajectory need --gamma.")
    if is_detail and (n is not None or transform or (trajectory is not None and (fixed_points or plot))):
        raise InputError("--fixed-points goes with --plot only, and --trajectory with --start only.")
    if start is not None and trajectory is None:
        raise InputError("--start needs --trajectory.")
    require_outputs(plot=plot)
    model = take_model(options)
    if gamma is None:
        _print_thresholds(model, transform, style)
    elif is_detail:
        _print_detail(model, gamma, trajectory, start, plot, style)
    else:
        table = model.predict(gamma, n=n, transform=transform)
        brief = Table([{name: value for name, value in row.items() if name not in _LEFT_OUT} for row in table.rows])
        shown = brief if style == "text" else table
        deliver(lambda: print_table(shown, style, _heading(table.to_dict())), lambda: save(plot, table.plot))


def _print_detail(
    model: "SpikedModel", gamma: str, steps: int | None, start: Any, plot: str | None, style: str
) -> None:
    from symlr.api.arguments import grid
    from symlr.plots.canvas import save

    value, *others = grid(gamma, "gamma", 0)
    if others:
        raise InputError("--fixed-points and --trajectory take one value of --gamma.")
    table = model.fixed_points(value) if steps is None else model.trajectory(value, steps=steps, start=start)
    deliver(lambda: print_table(table, style), lambda: save(plot, lambda ax: model.plot_free_energy(value, ax=ax)))


def _heading(document: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in document.get("thresholds", {}).items() if value is not None}
    for number, transition in enumerate(document.get("transitions", [])[1:], 2):
        fields[f"transition {number}"] = list(transition.values())
    if (formula := document["spectral_formula"]) is not None and len(formula) < 200:
        fields = {"spectral_formula": formula} | fields
    summary = {name: value for name, value in document.get("transform", {}).items() if name != "warnings"}
    return fields | {f"transform_{name}": value for name, value in summary.items() if value is not None}


def _print_thresholds(model: "SpikedModel", transform: str | None, style: str) -> None:
    """Print the formula, and the numbers too once no parameter is free."""
    from symlr.api.table import Table, plain
    from symlr.printing.latex.displays import displayed

    document: dict[str, Any] = {"spectral_formula": None}
    try:
        formula = model.spectral_formula
        document |= {"spectral_formula": formula, "spectral_latex": displayed(r"\gamma_{\mathrm{spectral}}", formula)}
    except UndecidedError:
        if model.parameters:
            raise
    if style == "latex" and "spectral_latex" in document:
        echo(model.latex())
        return
    if not model.parameters or transform or style == "csv":
        thresholds = model.thresholds(transform=transform)
        document |= {"thresholds": thresholds, "transitions": thresholds.transitions, "rows": []}
        document |= {"transform": model.efficiency(transform)} if transform else {}
    if style in ("csv", "latex"):
        print_table(Table([document["thresholds"]]), style)
    elif style == "json":
        print_json(document)
    else:
        print_fields(_heading(plain(document)) or {"spectral_formula": document["spectral_formula"]})
