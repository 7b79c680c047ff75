"""``symlr pca``."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from symlr.cli.options import (
    FILE_OPTIONS,
    FormulaCommand,
    assignments,
    channel_options,
    data_options,
    format_option,
    plot_option,
    seed_option,
    take_channel,
    take_limits,
)
from symlr.cli.output import deliver, echo, print_fields, print_json, require_outputs

if TYPE_CHECKING:
    from symlr.api.pca import FisherPCA

_OUTPUTS = ("out", "variance_out", "column_out", "fitted")


@click.command(cls=FormulaCommand)
@channel_options
@data_options
@click.option("--components", "n_components", type=int, metavar="R", help="How many.  [default: chosen from the data]")
@click.option("--offsets", type=click.Choice(["both", "rows", "columns", "none"]), default="both", show_default=True)
@click.option("--per-row", metavar="A,B", help="Parameters that get a value for each row.")
@click.option("--per-column", metavar="A,B", help="Parameters that get a value for each column.")
@click.option("--symmetric", is_flag=True, help="A graph or a similarity matrix; --edges implies it.")
@click.option("--holdout", metavar="SHARE", help="Score the fit on this share of the entries before it sees them.")
@click.option("--steps", "max_iter", type=int, default=300, show_default=True, help="The most steps.")
@click.option(
    "--progress/--no-progress",
    default=lambda: sys.stderr.isatty(),
    help="Count the steps on standard error.  [default: in a terminal]",
)
@seed_option
@click.option("--out", metavar="FILE", help="Where to write the rows' scores.")
@click.option("--variance-out", metavar="FILE", help="Where to write their posterior variances.")
@click.option("--column-out", metavar="FILE", help="Where to write the components, with a row for each column.")
@click.option("--fitted", metavar="FILE", help="Where to write the fitted mean of every entry.")
@format_option("text", "json")
@plot_option
def pca(data: str, seed: int | None, symmetric: bool, style: str, plot: str | None, **options: Any) -> None:
    """Find the principal components of a matrix under any likelihood.

    The offsets, the number of components and the channel's free parameters are learned.
    """
    from symlr.api.data import lists_undirected_links, read_input
    from symlr.api.fisher import derive
    from symlr.api.pca import DEFAULT_CHANNEL, DEFAULT_NOISE, FisherPCA
    from symlr.plots.canvas import save

    paths = {name: path for name in _OUTPUTS if (path := options.pop(name)) is not None}
    require_outputs(paths.values(), plot=plot, inputs=[data])
    if all(options[name] is None for name in ("formula", "h", "likelihood")):
        options |= {"formula": DEFAULT_CHANNEL, "noise": options["noise"] or DEFAULT_NOISE}
    fisher = derive(take_channel(options).subs(assignments(options.pop("values"))), **take_limits(options))
    if "fitted" in paths:
        fisher.engine.family.mean(0.0, fisher.engine.family.start)  # refuses now if Y has none
    reading = {name: options.pop(name) for name in FILE_OPTIONS}
    table = read_input(data, **reading)
    symmetric = symmetric or lists_undirected_links(table, reading)
    found = FisherPCA(fisher, symmetric=symmetric, random_state=seed or 0, **options).fit(table)
    deliver(
        *(partial(_write, found, name, path) for name, path in paths.items()),
        lambda: _report(found, style),
        lambda: save(plot, found.plot if found.n_components_ else found.plot_spectrum),
    )


def _write(found: "FisherPCA", name: str, path: str) -> None:
    from symlr.api.pca import ROUGH
    from symlr.errors import InputError, warn
    from symlr.files import write_matrix
    from symlr.files.whole import remove_file

    if name == "fitted":
        write_matrix(path, found.fitted_mean(), rows=found.row_names_, columns=found.column_names_)
    elif found.n_components_:
        values = {"out": found.scores_, "variance_out": found.score_variances_, "column_out": found.components_.T}[name]
        if values is None:
            raise InputError(ROUGH)
        rows = found.column_names_ if name == "column_out" else found.row_names_
        write_matrix(path, values, rows=rows, columns=rows and found.get_feature_names_out())
    else:
        cause = "was asked for" if found.n_components == 0 else "stands out from the noise"
        removal = ", and the earlier file of that name is removed" if remove_file(path) else ""
        warn(f"No component {cause}, so {path} is not written{removal}. To fit some, give --components.")


def _report(found: "FisherPCA", style: str) -> None:
    import numpy as np

    report = {"components": found.n_components_, "converged": found.converged_, "iterations": found.n_iter_}
    if style == "json":
        print_json(report | {"parameters": found.parameters_, "holdout": found.holdout_, "warnings": found.warnings_})
        return
    parameters = [
        f"{name} from {np.min(value):.4g} to {np.max(value):.4g}" if np.ndim(value) else f"{name} = {value:.6g}"
        for name, value in found.parameters_.items()
    ]
    print_fields(report | {"parameters": parameters or None})
    if found.holdout_:
        echo("\nOn the hidden entries:")
        print_fields(found.holdout_)
