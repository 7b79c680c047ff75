"""``symlr estimate``."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from symlr.cli.model import dtype_option, model_options, take_model, transform_option
from symlr.cli.options import FILE_OPTIONS, Flags, FormulaCommand, data_options, format_option, plot_option, seed_option
from symlr.cli.output import deliver, echo, print_fields, print_json, require_outputs, silence_if_refused
from symlr.errors import InputError

if TYPE_CHECKING:
    from symlr.api.spiked.estimate import Estimate
    from symlr.api.spiked.model import SpikedModel

_NO_ATOMS = "--x-out needs a prior made of atoms that x**index tells apart. Use --out."
_NO_COLUMNS = "--column-out needs a rectangle, and these data are symmetric. Use --out."
_OUTPUTS = {"out": "mean", "variance_out": "variance", "x_out": "x", "column_out": "column_mean", "filled": "filled"}


@click.command(cls=FormulaCommand)
@model_options
@data_options
@click.option("--gamma", metavar="NUMBER", help="The signal's strength.  [default: learned]")
@click.option("--method", default="amp", show_default=True, help="Or denoised_pca, pca, linearised_amp, data_pca.")
@transform_option
@click.option("--level", type=float, default=0.01, show_default=True, help="The level of the test for a signal.")
@click.option("--steps", type=int, default=500, show_default=True, help="The most steps of AMP.")
@click.option(
    "--progress/--no-progress",
    callback=silence_if_refused,
    default=lambda: sys.stderr.isatty(),
    help="Count the steps of AMP on standard error.  [default: in a terminal]",
)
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
    from symlr.plots.canvas import save

    paths = {field: path for name, field in _OUTPUTS.items() if (path := options.pop(name)) is not None}
    require_outputs(paths.values(), plot=plot, inputs=[data])
    model = take_model(options)
    _require_applicable(paths, model, data, options)
    found = model.estimate(data, rng=seed or 0, **options)
    deliver(
        *(partial(_write, found, field, path) for field, path in paths.items()),
        lambda: _report(found, style, is_gamma_given=options["gamma"] is not None),
        lambda: save(plot, found.plot),
    )


def _require_applicable(paths: dict[str, str], model: "SpikedModel", data: str, options: Flags) -> None:
    """Refuse, before the fit, an output that it could not give."""
    from symlr.api.spiked.statistics import Transform

    fisher, formula = model.fisher, options["transform"]
    if "x" in paths:
        index = fisher.index
        if formula is not None:  # with free parameters its index is known only after the fit, so assume the best
            index = 1 if fisher.parameters else Transform(fisher, formula).statistic.index
        if model.parts.priors is None or not model.parts.priors.tells_atoms_apart(model.rank or 1, index):
            raise InputError(_NO_ATOMS)
    if "column_mean" in paths and not model.parts.is_rectangle:
        reading = {name: options[name] for name in FILE_OPTIONS}
        if model.parts.priors or model.parts.read(data, **reading).data.symmetric:  # with no prior, the data decide
            raise InputError(_NO_COLUMNS)
    if "filled" in paths and not fisher.parameters and not Transform(fisher, "y").has_mean:
        raise InputError("--filled has no value to fill in, since Y has no mean under this channel.")


def _write(found: "Estimate", field: str, path: str) -> None:
    from symlr.files import write_matrix

    values = found.filled() if field == "filled" else getattr(found, field)
    if field == "variance" and values is None:
        raise InputError(f"{path} is not written, since the variance is withheld. {' '.join(found.warnings)}")
    if values is None:
        raise InputError(_NO_ATOMS if field == "x" else _NO_COLUMNS)
    rows = found.column_names if field == "column_mean" else found.names
    write_matrix(path, values, rows=rows, columns=found.column_names if field == "filled" else None)


def _report(found: "Estimate", style: str, is_gamma_given: bool) -> None:
    from symlr.printing.table import shown

    report = found.to_dict()
    if style == "json":
        print_json(report)
        return
    del report["warnings"], report["summary"]
    report["parameters"] = [f"{name} = {shown(value)}" for name, value in found.parameters.items()] or None
    if not found.withheld:
        del report["withheld"]
    print_fields(report)
    echo(f"\n{found.summary}")
    if not (found.gamma or found.detected or found.withheld or is_gamma_given):
        echo("To fit a signal all the same, give --gamma or --rank.")
