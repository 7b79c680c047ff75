"""``symlr ensemble``."""

import math
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from symlr.cli.options import (
    TABLE_FORMATS,
    TABLE_OPTIONS,
    assignments,
    format_option,
    law_options,
    plot_option,
    read_beside,
    set_option,
    sweep_options,
    table_options,
    take_keywords,
    time_limit_option,
)
from symlr.cli.output import deliver, echo, print_fields, print_json, print_table, require_outputs
from symlr.errors import InputError, SymlrError, warn

if TYPE_CHECKING:
    from symlr.api.ensemble.ensemble import Ensemble
    from symlr.api.ensemble.table import EnsembleTable

_MODEL = ("loss", "activation", "teacher", "widths", "time_limit")
_BAGGING = ("subsample", "bootstrap")
_FEATURES = ("covariance", "field_covariance", "features", "field")
_SETTING = ("penalty", "n_over_d", "p_over_n", "n", "rho", "learners", "l1", "penalties", "best_for")
_NOT_SIZES = ("best_for", "checkpoint", "client")
_GRID = ("penalty", "l1", "n_over_d", "p_over_n", "n", "rho", "d", "p")
_WIDTH = 110  # of a block of columns, in characters


@click.command()
@click.option("--loss", multiple=True, metavar="LOSS", help="square, logistic, hinge, huber(c), or a formula.")
@click.option("--activation", multiple=True, metavar="FORMULA", help="A function of z.  [default: erf(z)]")
@click.option("--teacher", metavar="FORMULA", help="The label, in the field w and the noise z, or a law that holds w.")
@law_options
@click.option("--subsample", metavar="SHARE", help="The share of the samples that each learner draws.  [default: 1]")
@click.option("--bootstrap", is_flag=True, help="Each learner draws its samples with replacement.")
@set_option
@click.option("--penalty", metavar="GRID", help="The ridge penalty on the summed loss, or 'best'.")
@click.option("--n-over-d", metavar="GRID", help="Samples per input.")
@click.option("--p-over-n", metavar="GRID", help="Features per sample; inf is the kernel limit.")
@click.option("--rho", metavar="X", help="The variance of the teacher's field.  [default: 1]")
@click.option("--learners", metavar="LIST", help="Sizes of ensemble.  [default: 1,3,5,inf]")
@click.option("--best-for", metavar="K", help="The size of ensemble that 'best' serves.  [default: 1]")
@click.option("--confidence", metavar="GRID", help="Add the joint density of two confidences to the JSON.")
@click.option("--l1", metavar="LIST", help="The l1 penalty: a grid, or in a team one for each learner.")
@click.option("--penalties", metavar="LIST", help="In place of --penalty, one for each learner.")
@click.option("--widths", metavar="LIST", help="Each learner's features: multiples of p, or counts of given ones.")
@click.option("--covariance", metavar="FILE", help="The covariance of all learners' stacked features.")
@click.option("--field-covariance", metavar="FILE", help="The covariance of each feature with the field.")
@click.option("--features", multiple=True, metavar="FILE", help="Rows of features; once for each learner.")
@click.option("--field", metavar="FILE", help="The teacher's field on each of those rows.")
@table_options
@click.option("--n", metavar="GRID", help="With given features, the number of samples.")
@click.option("--repeats", type=int, help="Independent solutions of equations that are sampled.  [default: 8]")
@click.option("--d", type=int, help="Also train learners, on this many inputs.")
@click.option("--samples", type=int, help="Random instances to train at each setting.  [default: 10]")
@click.option("--test-size", type=int, help="Fresh inputs on which each is measured.  [default: 2000]")
@sweep_options
@time_limit_option
@format_option(*TABLE_FORMATS)
@plot_option
def ensemble(values: tuple[str, ...], style: str, plot: str | None, seed: int | None, **options: Any) -> None:
    """Predict the errors of an ensemble of learners, and train one.

    A typed loss is convex and written in the label y and the score h. Repeat --loss to give each learner its own, or
    write one in y, h1, h2, ... to train them together. A bernoulli teacher gives the labels 1 and -1.

    --columns and --drop select among the columns of each --features file.

    With no penalty and no sizes, print the activation's moments and the loss's proximal map, or with
    --format latex all the equations.
    """
    from symlr.api.ensemble.ensemble import Ensemble
    from symlr.ensemble.measured import UnsuitedRowsError
    from symlr.plots.canvas import save

    channel = take_keywords(options)
    options = {name: value for name, value in options.items() if value is not None and value != ()}
    stated, files, reading, setting, theory = (
        {name: options.pop(name) for name in names if name in options}
        for names in (_MODEL + _BAGGING, _FEATURES, TABLE_OPTIONS, _SETTING, ("confidence", "repeats"))
    )
    trains = "d" in options or "samples" in options
    if options and not trains:
        raise InputError(
            f"--{next(iter(options)).replace('_', '-')} is for a simulation, which needs --d or --samples."
        )
    if "confidence" in theory and style != "json":
        raise InputError("--confidence needs --format json.")
    inputs = [*files.get("features", ()), *(path for name, path in files.items() if name != "features")]
    require_outputs(plot=plot, checkpoint=options.get("checkpoint"), inputs=inputs)
    if style == "csv" and not (setting or theory or trains or plot):
        raise InputError("--format csv needs a table: give --penalty and the sizes.")
    model = Ensemble(**stated, **channel, **_arrays(files, reading)).subs(assignments(values))
    if not (setting or theory or trains or plot):
        return _describe(model, style)
    if trains:  # so that a size that cannot be simulated is refused before time goes into the predictions
        model.plan(**{name: value for name, value in (setting | options).items() if name not in _NOT_SIZES})
    simulate = partial(model.simulate, **setting, **options, rng=seed, progress=sys.stderr.isatty())
    try:
        table = model.predict(**setting, **theory, rng=seed or 0)
    except UnsuitedRowsError as error:
        if not trains:
            raise
        trained = simulate()
        warn(f"The predictions are withheld. {error}")
        settings = trained[[name for name in trained.columns if name in _GRID]]
        return deliver(lambda: _report(settings, trained, style), lambda: save(plot, lambda ax: trained.plot(ax=ax)))
    try:
        simulated = simulate() if trains else None
    except SymlrError:  # the simulation has failed, but the predictions stand
        _report(table, None, style)
        raise
    deliver(lambda: _report(table, simulated, style), lambda: save(plot, partial(table.plot, simulated=simulated)))


def _arrays(files: dict[str, Any], reading: dict[str, Any]) -> dict[str, Any]:
    """Read the files of given features, each under its keyword of `Ensemble`."""
    from symlr.files import read_matrix

    if {"columns", "drop"} & set(reading) and "features" not in files:
        raise InputError("--columns and --drop select among the columns of --features, which is not given.")
    if reading and not files:
        raise InputError(f"--{next(iter(reading))} is for the files of given features, and there are none.")
    tables: dict[str, Any] = {
        name: read_beside(files[name], reading) for name in ("field", "field_covariance") if name in files
    }
    if "covariance" in files:
        tables["covariance"] = read_matrix(files["covariance"], **reading)
    if "features" in files:
        tables["features"] = [read_matrix(path, **reading) for path in files["features"]]
    return tables


def _describe(model: "Ensemble", style: str) -> None:
    import sympy as sp

    from symlr.printing.text import readable, text

    if style == "latex":
        return echo(model.latex())

    def written(value: Any, number: bool) -> Any:
        if isinstance(value, list):
            return [written(item, number) for item in value]
        approximate = number and style == "text" and not value.free_symbols and not value.is_Rational
        with model.parts.working("evaluating the moments"):
            formula = text(value, exact_names=True) if style == "json" else readable(value)
            return f"{formula} = {sp.N(value, 10)}" if approximate else formula

    fields = model.words()
    if "activation" in fields:
        fields |= {name: written(getattr(model, name), True) for name in ("kappa0", "kappa1", "kappa_star")}
    if not model.parts.stated_losses[0].coupled:
        fields |= {name: written(getattr(model, name), False) for name in ("kinks", "proximal", "force")}
    if style == "json":
        print_json(fields)
    else:
        print_fields({name: "none" if value == [] else value for name, value in fields.items()})


def _report(table: "EnsembleTable", simulated: "EnsembleTable | None", style: str) -> None:
    from symlr.api.table import Table

    if style == "json":
        print_json(table.to_dict() | ({} if simulated is None else {"simulated": simulated}))
    elif style == "text":
        _print_blocks(
            table, {name: value for name, value in table.to_dict().items() if name not in ("rows", "warnings")}
        )
        if simulated is not None:
            echo()
            _print_blocks(simulated, {"simulated": f"{simulated.samples} instances, with standard errors"}, table)
    else:
        extra = simulated.rows if simulated is not None else [{}] * len(table)
        rows = [
            row
            | {f"simulated_{name}": value for name, value in measured.items() if name not in row or name not in _GRID}
            for row, measured in zip(table.rows, extra, strict=True)
        ]
        print_table(Table(rows), style)


def _print_blocks(table: "EnsembleTable", heading: dict[str, Any], above: "EnsembleTable | None" = None) -> None:
    """Print the settings that are fixed, and then the columns in blocks that fit a terminal."""
    from symlr.api.table import Table
    from symlr.printing.table import shown

    def cell(value: Any, error: Any) -> str:
        if not (error and value and math.isfinite(error)):
            return shown(value)
        digits = 2 + math.floor(math.log10(abs(value))) - math.floor(math.log10(error))  # as far as the error goes
        return f"{value:#.{min(max(digits, 2), 9)}g} ± {error:#.2g}"

    lead: dict[str, list[str]] = {}
    blocks: list[dict[str, list[str]]] = [{}]
    for name in (name for name in table.columns if not name.endswith("_stderr")):
        values, errors = ([row.get(key) for row in table.rows] for key in (name, name + "_stderr"))
        if name in _GRID and values.count(values[0]) == len(values):
            if above is None or name not in above.columns:
                heading[name] = list(values[0].values()) if isinstance(values[0], dict) else values[0]
            continue
        if isinstance(values[0], dict):
            pairs: list[Any] = list(zip(values, errors, strict=True))
            group = {f"{name}_{key}": [cell(v[key], e and e[key]) for v, e in pairs] for key in values[0]}
        else:
            group = {name: list(map(cell, values, errors))}
        if name in _GRID:
            lead |= group
        elif blocks[-1] and sum(2 + max(map(len, [k, *c])) for k, c in (lead | blocks[-1] | group).items()) > _WIDTH:
            blocks.append(group)
        else:
            blocks[-1] |= group
    print_fields(heading)
    for block in filter(None, blocks):
        columns = lead | block
        echo("\n" + repr(Table([dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)])))
