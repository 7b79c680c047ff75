"""``symlr simulate``."""

from typing import Any

import click

from symlr.cli.model import dtype_option, exponent_option, missing_option, model_options, take_model, transform_option
from symlr.cli.options import SIZE, TABLE_FORMATS, FormulaCommand, format_option, plot_option, sweep_options
from symlr.cli.output import deliver, print_table, require_outputs, silence_if_refused


@click.command(cls=FormulaCommand)
@model_options
@missing_option
@click.option("--gamma", required=True, metavar="GRID", help="Signal strengths.")
@click.option("--n", required=True, type=SIZE, help="The number of rows.")
@click.option("--samples", type=int, default=10, show_default=True, help="Instances at each gamma.")
@click.option(
    "--methods",
    metavar="LIST",
    help="Also linearised_amp, eigengap, data_eigengap.  [default: amp,denoised_pca,pca,data_pca]",
)
@transform_option
@exponent_option
@dtype_option(None)
@sweep_options
@click.option("--tiled", is_flag=True, help="Spread each matrix over the cluster, even if one worker could hold it.")
@click.option(
    "--progress/--no-progress",
    callback=silence_if_refused,
    default=True,
    help="Show a progress bar on standard error.",
)
@format_option(*TABLE_FORMATS)
@plot_option
def simulate(gamma: str, seed: int | None, style: str, plot: str | None, **options: Any) -> None:
    """Measure each estimator's error on random instances."""
    from symlr.plots.canvas import save

    require_outputs(plot=plot, checkpoint=options["checkpoint"])
    table = take_model(options).simulate(gamma, rng=seed, **options)
    deliver(lambda: print_table(table, style), lambda: save(plot, table.plot))
