"""``symlr information``."""

from typing import TYPE_CHECKING, Any

import click

from symlr.cli.options import (
    FormulaCommand,
    assignments,
    format_option,
    law_options,
    set_option,
    take_channel,
    time_limit_option,
)
from symlr.cli.output import echo, print_json

if TYPE_CHECKING:
    import sympy as sp

    from symlr.api.information import InformationMatrix


@click.command(cls=FormulaCommand)
@click.argument("formula", required=False)
@law_options
@click.option("--wrt", metavar="A,B", help="The parameters of the matrix.  [default: all, in order of name]")
@set_option
@time_limit_option
@click.option("--quantity", default="matrix", show_default=True, help="For code: or inverse, or jeffreys.")
@format_option("text", "json", "latex", "tex", "python", "c", "julia", "matlab")
def information(wrt: str | None, style: str, quantity: str, **options: Any) -> None:
    """Derive the Fisher information matrix of a law, its inverse and Jeffreys' prior.

    Give the law with --likelihood, as in "gamma(a, theta)", or as a FORMULA in the noise z, as in "max(mu + s*z, 0)".
    A value given to a parameter of --wrt is where the derivative is taken.
    """
    from symlr.api.information import information_matrix

    values = assignments(options.pop("values"))
    found = information_matrix(take_channel(options), wrt=wrt, at=values, time_limit=options["time_limit"])
    if style == "json":
        print_json(_document(found))
    else:
        echo(found.export(style, quantity=quantity).rstrip("\n"))


def _document(found: "InformationMatrix") -> dict[str, Any]:
    from symlr.printing.text import text

    def written(formula: "sp.Expr") -> str:
        return text(formula, exact_names=True)

    def rows(matrix: "sp.Matrix | None") -> list[list[str]] | None:
        return None if matrix is None else [list(map(written, row)) for row in matrix.tolist()]

    return {
        "parameters": found.parameters,
        "scores": {name: written(score) for name, score in found.scores.items()},
        "matrix": rows(found.matrix),
        "matrix_value": found.matrix_value,
        "inverse": rows(found.inverse),
        "inverse_value": found.inverse_value,
        "efficient": {name: written(found.efficient(name)) for name in found.parameters},
        "jeffreys": written(found.jeffreys),
        "unidentified": [{name: written(size) for name, size in step.items()} for step in found.unidentified],
        "closed_form": found.closed_form,
        "conditions": found.conditions,
        "checks": found.checks,
    }
