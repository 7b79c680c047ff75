"""``symlr derive``."""

from typing import TYPE_CHECKING, Any

import click

from symlr.cli.means import MeansAsked, divergence_option, expect_option
from symlr.cli.options import (
    TABLE_FORMATS,
    FormulaCommand,
    assignments,
    channel_options,
    format_option,
    plot_option,
    take_channel,
    take_limits,
)
from symlr.cli.output import deliver, echo, print_json, print_table, require_outputs
from symlr.errors import InputError

if TYPE_CHECKING:
    from symlr.api.fisher import Fisher


@click.command(cls=FormulaCommand)
@channel_options
@click.option("--order", type=int, metavar="K", help="Also give g_1 to g_K; for a code format, export g_K.")
@click.option("--explain", is_flag=True, help="Write the derivation out step by step.")
@click.option("--at", metavar="GRID", help="Values of y at which to evaluate the score and each g_k.")
@click.option("--digits", type=int, default=15, show_default=True, help="Significant digits of the information.")
@click.option("--gamma", metavar="NAME", help="For LaTeX: write the paper's form, with this name for the strength.")
@click.option("--vary", multiple=True, metavar="NAME=GRID", help="Tabulate the information over a parameter.")
@click.option("--maximize", multiple=True, metavar="NAME=LO:HI", help="Find the value with the most information.")
@click.option("--transform", metavar="FORMULA", help="For those two: the information that this function of y keeps.")
@expect_option
@divergence_option
@format_option("text", "json", "csv", "latex", "tex", "python", "c", "julia", "matlab")
@plot_option
def derive(
    order: int | None,
    explain: bool,
    at: str | None,
    digits: int,
    gamma: str | None,
    style: str,
    plot: str | None,
    **options: Any,
) -> None:
    """Derive the Fisher index, score and information of a channel.

    FORMULA gives Y in terms of the noise z and the signal w, as in "abs(z + w)".
    """
    from symlr.api import fisher as front
    from symlr.api.arguments import grid, whole
    from symlr.cli.derived import as_text, design_as_text
    from symlr.plots.canvas import save

    is_report = style in ("text", "json")
    if gamma is not None and is_report:
        raise InputError("--gamma changes only --format latex and tex.")
    if at is not None and not is_report:
        raise InputError("--at needs --format text or json.")
    if explain and style not in ("text", "json", "latex", "tex"):
        raise InputError("--explain needs --format text, json, latex or tex.")
    if explain and gamma is not None and style == "latex":
        raise InputError("The steps hold no gamma. With both --explain and --gamma, use --format tex.")
    whole(digits, "--digits", 1, front.MAX_DIGITS)
    whole(1 if order is None else order, "--order", 1, front.MAX_ORDER)
    points = None if at is None else grid(at, "--at")
    grids, ranges = assignments(options.pop("vary"), "--vary"), assignments(options.pop("maximize"), "--maximize")
    transform = options.pop("transform")
    _require_design(style, grids, ranges, transform)
    asked = MeansAsked.take(options, style, bool(grids))
    if explain and grids and style == "latex":
        raise InputError("--format latex gives either the steps of --explain or the table of --vary.")
    require_outputs(plot=plot)
    channel = asked.with_values(take_channel(options), assignments(options.pop("values")))
    if channel.parameters and ((plot is not None and not grids) or points):
        name = next(iter(channel.parameters))
        raise InputError(f"--plot and --at need numbers, but {name} has no value. Give one with --set {name}=VALUE.")
    fisher = front.derive(channel, **take_limits(options))
    table = fisher.vary(grids, transform=transform) if grids else None
    best = fisher.maximize(ranges, transform=transform) if ranges else None
    means = asked.found(fisher, order, digits)
    worked = fisher.explain(order) if explain and style != "tex" else None  # a document always has the steps

    def report() -> None:
        if style == "json":
            design = {key: found for key, found in (("rows", table), ("best", best)) if found}
            steps = worked.to_dict() if worked else {}
            print_json(_document(fisher, order or fisher.index, digits, points) | design | means.document() | steps)
        elif style == "text":
            paragraphs = [str(worked)] if worked else []
            paragraphs += [as_text(fisher, order, digits, points), *means.paragraphs(), *design_as_text(table, best)]
            echo("\n\n".join(paragraphs))
        elif table:
            print_table(table, style)
        else:
            written = worked.latex() if worked else fisher.export(style, order=order, gamma=gamma)
            echo(means.added_to(written.rstrip("\n")))

    deliver(report, lambda: save(plot, (table or fisher).plot))


def _require_design(style: str, grids: dict[str, str], ranges: dict[str, str], transform: str | None) -> None:
    if transform is not None and not (grids or ranges):
        raise InputError("--transform needs --vary or --maximize here. To weigh a fixed transform, use symlr predict.")
    if ranges and style not in ("text", "json"):
        raise InputError("--maximize needs --format text or json.")
    if grids and style not in TABLE_FORMATS:
        raise InputError(f"With --vary, the format is one of {', '.join(TABLE_FORMATS)}.")
    if style == "csv" and not grids:
        raise InputError("--format csv needs --vary.")


def _document(fisher: "Fisher", order: int, digits: int, points: list[float] | None) -> dict[str, Any]:
    from symlr.cli.derived import g_or_none
    from symlr.printing.text import text

    orders = range(1, order + 1)
    document: dict[str, Any] = {"index": fisher.index}
    for name in ("exponent", "score", "information", "delta"):
        document[name] = text(getattr(fisher, name), exact_names=True)
    formulas = {str(k): g_or_none(fisher, k) for k in orders}
    document["g"] = {k: None if g is None else text(g, exact_names=True) for k, g in formulas.items()}
    if fisher.channel.statement.functions:  # with primes, which sympy cannot read back
        document["written"] = {name: text(getattr(fisher, name)) for name in ("score", "information")}
    document["vanishing"] = {str(k): how for k, how in fisher.vanishing.items()}
    document |= {name: getattr(fisher, name) for name in ("closed_form", "conditions", "checks", "warnings")}
    if not fisher.parameters:
        document["information_value"] = fisher.evaluate(digits)
    if points is not None or not fisher.parameters:
        document["score_at"] = fisher.score_at(points).tolist() if points else []
        document["g_at"] = {str(k): fisher.g_at(points, order=k).tolist() if points else [] for k in orders}
    return document
