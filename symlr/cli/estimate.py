"""``symlr estimate``."""

from typing import Any

import click

from symlr.cli.model import dtype_option, model_options, take_model, transform_option
from symlr.cli.options import FormulaCommand, format_option, plot_option, seed_option
from symlr.cli.output import print_fields, print_json, require_outputs
from symlr.errors import InputError

_OUTPUTS = {"out": "mean", "variance_out": "variance", "x_out": "x", "column_out": "column_mean", "filled": "filled"}


@click.command(cls=FormulaCommand)
@model_options
@click.option("--data", required=True, metavar="FILE", help="A .npy, .npz, .mat, .mtx, CSV or TSV file.")
@click.option("--edges", is_flag=True, help="The file is a list of edges.")
@click.option("--variable", metavar="NAME", help="Which array of a .npz or .mat file to read.")
@click.option("--names", metavar="none|rows|columns|both", help="Which sides of a text file have names.")
@click.option("--gamma", metavar="NUMBER", help="The signal's strength.  [default: learned]")
@click.option("--method", default="amp", show_default=True, help="Or denoised_pca, pca, linearised_amp, data_pca.")
@transform_option
@click.option("--level", type=float, default=0.01, show_default=True, help="The level of the test for a signal.")
@click.option("--steps", type=int, default=500, show_default=True, help="The most steps of AMP.")
@dtype_option("float32")
@seed_option
@click.option("--out", metavar="FILE", help="Where to write the posterior mean of x**index.")
@click.option("--variance-out", metavar="FILE", help="Where to write its variance.")
@click.option("--x-out", metavar="FILE", help="Where to write the nearest atom of the prior.")
@click.option("--column-out", metavar="FILE", help="Where to write the columns' posterior mean.")
@click.option("--filled", metavar="FILE", help="Where to write the data with the missing entries filled in.")
@format_option("text", "json")
@plot_option
def estimate(data: str, seed: int | None, style: str, plot: str | None, **options: Any) -> None:
    """Estimate the planted vectors from a matrix.

    Whatever is left out is learned: --gamma, --prior, --rank, and the channel's free parameters.
    """
    from symlr.files import write_matrix
    from symlr.plots import require_picture, save

    paths = {field: path for name, field in _OUTPUTS.items() if (path := options.pop(name)) is not None}
    require_outputs([*paths.values(), plot], data)
    require_picture(plot)
    found = take_model(options).estimate(data, rng=seed or 0, **options)
    arrays = {field: found.filled() if field == "filled" else getattr(found, field) for field in paths}
    if arrays.get("x", 0) is None:
        raise InputError("--x-out needs a prior made of atoms that x**index tells apart. Use --out.")
    if arrays.get("column_mean", 0) is None:
        raise InputError("--column-out needs a rectangle, and these data are symmetric. Use --out.")
    for field, path in paths.items():
        rows = found.column_names if field == "column_mean" else found.names
        write_matrix(path, arrays[field], rows=rows, columns=found.column_names if field == "filled" else None)
    save(plot, found.plot)
    report = found.to_dict()
    if style == "json":
        print_json(report)
        return
    del report["warnings"]
    report["parameters"] = [f"{name} = {value:.6g}" for name, value in found.parameters.items()] or None
    print_fields(report)
    if not (found.gamma or found.detected) and options["gamma"] is None:
        click.echo("\nNo signal stands out, so none was fitted. To fit one all the same, give --gamma or --rank.")
