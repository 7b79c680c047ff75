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
from symlr.cli.output import deliver, echo, print_fields, print_json, require_outputs, silence_if_refused

if TYPE_CHECKING:
    from symlr.api.fisher import Fisher
    from symlr.api.pca.estimator import FisherPCA
    from symlr.files import Labelled

_OUTPUTS = ("out", "variance_out", "column_out", "coef_out", "fitted")


@click.command(cls=FormulaCommand)
@channel_options
@data_options
@click.option("--components", "n_components", type=int, metavar="R", help="How many.  [default: chosen from the data]")
@click.option("--column-likelihood", multiple=True, metavar="A,B=LAW", help="The law of some columns. May repeat.")
@click.option("--covariates", metavar="A,B", help="Columns that are not fitted, but have an effect on each other one.")
@click.option(
    "--offsets",
    type=click.Choice(["both", "rows", "columns", "none"]),
    help="Which are learned.  [default: columns for measurements and mixed tables, else both]",
)
@click.option("--per-row", metavar="A,B", help="Parameters that get a value for each row.")
@click.option("--per-column", metavar="A,B", help="Parameters that get a value for each column.")
@click.option("--symmetric", is_flag=True, help="A graph or a similarity matrix; --edges implies it.")
@click.option("--holdout", metavar="SHARE", help="Score the fit on this share of the entries before it sees them.")
@click.option("--steps", "max_iter", type=int, default=1000, show_default=True, help="The most steps.")
@click.option(
    "--progress/--no-progress",
    callback=silence_if_refused,
    default=lambda: sys.stderr.isatty(),
    help="Count the steps on standard error.  [default: in a terminal]",
)
@seed_option
@click.option("--out", metavar="FILE", help="Where to write the rows' scores.")
@click.option("--variance-out", metavar="FILE", help="Where to write their posterior variances.")
@click.option("--column-out", metavar="FILE", help="Where to write the components, with a row for each column.")
@click.option("--coef-out", metavar="FILE", help="Where to write the covariates' effects, and their standard errors.")
@click.option("--fitted", metavar="FILE", help="Where to write the fitted mean of every entry.")
@format_option("text", "json")
@plot_option
@click.option("--color", metavar="COLUMN", help="Colour the plot by this column, which is then not fitted.")
@click.option("--biplot", is_flag=True, help="Add arrows for the columns to the plot.")
def pca(data: str, seed: int | None, symmetric: bool, style: str, plot: str | None, **options: Any) -> None:
    """Find the principal components of a matrix under any likelihood.

    The offsets, the number of components and the channel's free parameters are learned.
    """
    from symlr.api.data import lists_undirected_links, read_input
    from symlr.api.pca.estimator import FisherPCA
    from symlr.files.annotations import read_annotations
    from symlr.plots.canvas import save

    paths = {name: path for name in _OUTPUTS if (path := options.pop(name)) is not None}
    asides = {"--covariates": options.pop("covariates"), "--color": options.pop("color")}
    biplot = options.pop("biplot")
    if plot is None and (biplot or asides["--color"]):
        raise click.UsageError("--color and --biplot are for the plot, so they need --plot.")
    if "coef_out" in paths and not asides["--covariates"]:
        raise click.UsageError("--coef-out needs --covariates.")
    require_outputs(paths.values(), plot=plot, inputs=[data])
    channel, by_column = _take_laws(options)
    if "fitted" in paths:
        for fisher in filter(None, [channel, *by_column.values()]):
            fisher.engine.family.mean(0.0, fisher.engine.family.start)  # refuses now if Y has none

    reading = {name: options.pop(name) for name in FILE_OPTIONS}
    annotations, reading = read_annotations(data, asides, reading)
    table = read_input(data, **reading)
    covariates, color = (annotations.beside(table, flag) for flag in asides)
    if color is not None and color.shape[1] > 1:
        raise click.UsageError("--color takes one column.")
    likelihood = {_places(columns, table, data): fisher for columns, fisher in by_column.items()}
    symmetric = symmetric or lists_undirected_links(table, reading)
    found = FisherPCA(channel, likelihood=likelihood or None, symmetric=symmetric, random_state=seed or 0, **options)
    found.fit(table, covariates=covariates)
    draw_scores = partial(found.plot, color=None if color is None else color.iloc[:, 0], biplot=biplot)
    deliver(
        *(partial(_write, found, name, path) for name, path in paths.items()),
        lambda: _report(found, style),
        lambda: save(plot, draw_scores if found.n_components_ else found.plot_spectrum),
    )


def _take_laws(options: dict[str, Any]) -> tuple["Fisher | None", dict[str, "Fisher"]]:
    """Remove the options that state laws. Return the channel, or None for the default, and those of some columns."""
    from symlr.api.channel import Channel
    from symlr.api.fisher import derive
    from symlr.api.pca.laws import DEFAULT_CHANNEL, DEFAULT_NOISE

    values = assignments(options.pop("values"))
    texts: dict[str, str] = {}
    for given in options.pop("column_likelihood"):
        columns, _, law = given.partition("=")
        if not (columns.strip() and law.strip()) or texts.setdefault(columns, law) != law:
            raise click.UsageError(
                f"--column-likelihood takes columns and their one law, as in A,B=LAW, not {given!r}."
            )
    by_law = {law: Channel(likelihood=law) for law in texts.values()}
    is_stated = any(options[name] for name in ("noise", "noise_support", "support", "discrete", "assume"))
    if all(options[name] is None for name in ("formula", "h", "likelihood")):
        options |= {"formula": DEFAULT_CHANNEL, "noise": options["noise"] or DEFAULT_NOISE}
    else:
        is_stated = True
    channel, limits = take_channel(options), take_limits(options)
    # A value goes to each law that has the parameter. The channel also gets those that none has, and refuses them.
    elsewhere = {name for law in by_law.values() for name in law.parameters} - set(channel.parameters)
    own = {name: value for name, value in values.items() if name not in elsewhere}
    derived = {
        text: derive(law.subs({name: value for name, value in values.items() if name in law.parameters}), **limits)
        for text, law in by_law.items()
    }
    fisher = derive(channel.subs(own), **limits) if is_stated or own else None
    return fisher, {columns: derived[law] for columns, law in texts.items()}


def _places(columns: str, table: "Labelled", path: str) -> str | tuple[str | int, ...]:
    """Return a key of `FisherPCA`'s dictionary, for names, for numbers from 1, or for all the other columns."""
    from symlr.api.pca.laws import OTHERS
    from symlr.files.cells import plain
    from symlr.files.options import column_labels, find_columns

    known, width = list(map(plain, table.columns or ())), table.values.shape[1]
    labels = column_labels(columns)
    if labels == (OTHERS,) and OTHERS not in known:
        return OTHERS
    places = [at for label in labels for at in find_columns(path, label, known, width, "--column-likelihood")]
    return tuple(table.columns[at] if table.columns else at for at in places)


def _write(found: "FisherPCA", name: str, path: str) -> None:
    import numpy as np

    from symlr.errors import InputError, warn
    from symlr.files import write_matrix
    from symlr.files.whole import remove_file

    needed: dict[str, Any] = {"variance_out": found.score_variances_, "coef_out": found.coef_stderr_}
    if name in needed and needed[name] is None:
        raise InputError(f"{path} is not written. {found.warnings_[-1]}")
    if name == "fitted":
        write_matrix(path, found.fitted_mean(), rows=found.row_names_, columns=found.column_names_)
    elif name == "coef_out":
        headings = [*found.covariate_names_, *(f"stderr of {name}" for name in found.covariate_names_)]
        write_matrix(path, np.hstack([found.coef_, needed[name]]), rows=found.column_names_, columns=headings)
    elif found.n_components_:
        values = {"out": found.scores_, "variance_out": found.score_variances_, "column_out": found.components_.T}[name]
        rows = found.column_names_ if name == "column_out" else found.row_names_
        write_matrix(path, values, rows=rows, columns=rows and found.get_feature_names_out())
    else:
        cause = "was asked for" if found.n_components == 0 else "stands out from the noise"
        removal = ", and the earlier file of that name is removed" if remove_file(path) else ""
        warn(f"No component {cause}, so {path} is not written{removal}. To fit some, give --components.")


def _in_brief(name: str, value: Any) -> str:
    """Return a number, or the range of several, after its name."""
    import numpy as np

    if value is None:
        return f"{name} withheld"
    least, greatest = np.nanmin(value), np.nanmax(value)
    return f"{name} = {least:.6g}" if least == greatest else f"{name} from {least:.4g} to {greatest:.4g}"


def _report(found: "FisherPCA", style: str) -> None:
    report: dict[str, Any] = {
        "components": found.n_components_,
        "converged": found.converged_,
        "iterations": found.n_iter_,
    }
    shares, dispersion = found.explained_deviance_ratio_, found.dispersion_
    if style == "json":
        report |= {"parameters": found.parameters_, "explained_deviance_ratio": shares, "dispersion": dispersion}
        if found.covariate_names_:
            report |= {"covariates": found.covariate_names_, "coef": found.coef_, "coef_stderr": found.coef_stderr_}
        print_json(report | {"holdout": found.holdout_, "warnings": found.warnings_})
        return
    parameters = [_in_brief(name, value) for name, value in found.parameters_.items()]
    if dispersion is not None and dispersion.max() > 1:
        parameters.append(_in_brief("dispersion", dispersion))
    report |= {"parameters": parameters or None}
    if shares is not None and len(shares):
        report |= {"deviance": [f"{share:.1%}" for share in shares]}
    print_fields(report | ({"covariates": found.covariate_names_} if found.covariate_names_ else {}))
    if found.holdout_:
        echo("\nOn the hidden entries:")
        print_fields(found.holdout_)
