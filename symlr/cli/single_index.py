"""``symlr single-index``."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from symlr.cli.options import (
    SIZE,
    TABLE_FORMATS,
    TABLE_OPTIONS,
    FormulaCommand,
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
from symlr.errors import InputError, SymlrError, UndecidedError, warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from symlr.api.single_index.model import SingleIndexModel
    from symlr.api.single_index.results import IndexTable

_MODEL = ("teacher", "prior", "prior_support", "time_limit")
_FILES = ("data", "labels", "out", *TABLE_OPTIONS)
_LONGEST = 200  # characters of a formula that is printed as text


@click.command("single-index", cls=FormulaCommand)
@click.argument("teacher", required=False)
@law_options
@click.option("--prior", metavar="PRIOR", help="The law of each entry of theta.  [default: normal]")
@click.option("--prior-support", metavar="LO,HI", help="The ends of a typed prior.")
@set_option
@click.option("--n-over-d", metavar="GRID", help="Samples per input, at which to predict the errors.")
@click.option("--d", type=SIZE, help="Also simulate, with this many inputs.")
@click.option("--samples", type=int, help="Random instances at each n/d.  [default: 10]")
@sweep_options
@click.option("--data", metavar="FILE", help="Estimate theta from these inputs, with a row for each sample.")
@click.option("--labels", metavar="FILE", help="Their labels.")
@table_options
@click.option("--out", metavar="FILE", help="Where to write the estimate of theta.")
@time_limit_option
@format_option(*TABLE_FORMATS)
@plot_option
def single_index(values: tuple[str, ...], n_over_d: str | None, style: str, plot: str | None, **options: Any) -> None:
    """Find how many samples it takes to learn theta from labels of w = theta.x/sqrt(d).

    TEACHER is the label, in the field w and the noise z, or a law that holds w. A bernoulli gives 1 and -1.
    """
    from symlr.api.single_index.model import SingleIndexModel
    from symlr.plots.canvas import save

    channel = take_keywords(options)
    options = {name: value for name, value in options.items() if value is not None and value != ()}
    stated, files = ({name: options.pop(name) for name in names if name in options} for names in (_MODEL, _FILES))
    seed = options.pop("seed", None)
    if files and (n_over_d or options or plot or style not in ("text", "json") or {"data", "labels"} - set(files)):
        raise InputError("An estimate needs --data and --labels, prints text or JSON, and takes no grid or plot.")
    if (options and "d" not in options) or (n_over_d is None and (options or plot)):
        raise InputError("A simulation needs --d and --n-over-d, and --plot needs --n-over-d.")
    inputs = [files[name] for name in ("data", "labels") if name in files]
    require_outputs([files.get("out")], plot=plot, checkpoint=options.get("checkpoint"), inputs=inputs)
    model = SingleIndexModel(**stated, **channel).subs(assignments(values))
    if files:
        return _estimate(model, seed or 0, style, **files)
    if n_over_d is None:
        return _report(model, None, None, style)
    table, simulated = model.predict(n_over_d), None
    try:
        if options:
            simulated = model.simulate(n_over_d, **options, rng=seed, progress=sys.stderr.isatty())
    except SymlrError:  # the simulation has failed, but the predictions stand
        _report(model, table, None, style)
        raise

    def draw(ax: "Axes") -> "Axes":
        return table.plot(ax) if simulated is None else simulated.plot(table.plot(ax))

    deliver(partial(_report, model, table, simulated, style), lambda: save(plot, draw))


def _exact_results(model: "SingleIndexModel") -> dict[str, Any]:
    names = ("generative_exponent", "information_exponent", "sample_complexity")
    found = {name: getattr(model, name) for name in names} | dict.fromkeys(
        ("zeta", "preprocessing", "spectral_formula")
    )
    try:
        found |= {"zeta": model.zeta(model.generative_exponent), "spectral_formula": model.spectral_formula}
        found["preprocessing"] = None if found["spectral_formula"] is None else model.preprocessing
    except UndecidedError as error:
        warn(f"The formulas are left out. {error}")
    return found | {"conditions": model.conditions}


def _report(model: "SingleIndexModel", table: "IndexTable | None", simulated: "IndexTable | None", style: str) -> None:
    import sympy as sp

    from symlr.api.table import Table
    from symlr.printing.text import readable

    if style in ("csv", "latex") and table is not None:
        measured = [{}] * len(table) if simulated is None else simulated.rows
        more = [{f"simulated_{name}": value for name, value in row.items() if name != "n_over_d"} for row in measured]
        return print_table(Table([row | extra for row, extra in zip(table.rows, more, strict=True)]), style)
    if style != "text" and style != "json":
        return echo(model.latex()) if style == "latex" else print_table(Table([model.thresholds()]), style)
    exact, thresholds = _exact_results(model), None if model.parameters else model.thresholds()
    transitions = [] if thresholds is None else thresholds.transitions
    if style == "json":
        document = exact | {"thresholds": thresholds, "transitions": transitions, "rows": table.rows if table else []}
        return print_json(document | ({} if simulated is None else {"simulated": simulated}))
    conditions = {f"if {condition['when']}": condition["then"] for condition in exact.pop("conditions")}
    fields = {name: readable(value) if isinstance(value, sp.Basic) else value for name, value in exact.items()}
    fields = {name: "(see --format json)" if len(str(value)) > _LONGEST else value for name, value in fields.items()}
    fields |= (thresholds or {}) | {f"transition {i}": list(t.values()) for i, t in enumerate(transitions[1:], 2)}
    print_fields({name: value for name, value in fields.items() if value is not None} | conditions)
    for heading, shown in ("", table), ("Simulated:\n", simulated):
        if shown is not None:
            echo(f"\n{heading}{shown!r}")


def _estimate(
    model: "SingleIndexModel", seed: int, style: str, data: str, labels: str, out: str | None = None, **reading: Any
) -> None:
    from symlr.files import read_matrix, write_matrix

    inputs = read_matrix(data, **reading)
    found = model.estimate(inputs, y=read_beside(labels, reading), rng=seed)
    report = {name: getattr(found, name) for name in ("predicted_mse", "converged", "iterations")}
    deliver(
        lambda: (
            write_matrix(out, found.mean, rows=inputs.columns, columns=inputs.columns and ["theta"]) if out else None
        ),
        lambda: print_json(report | {"warnings": found.warnings}) if style == "json" else print_fields(report),
    )
