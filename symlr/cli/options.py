"""Options that several commands share, and the objects that they describe."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import click

from symlr.errors import InputError

if TYPE_CHECKING:
    from symlr.api.channel import Channel
    from symlr.files import Labelled

F = TypeVar("F", bound=Callable[..., Any])
Flags = dict[str, Any]
TABLE_FORMATS = ("text", "json", "csv", "latex")


class FormulaCommand(click.Command):
    """A command whose argument may begin with a minus, as ``-z + w`` does."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Shield such an argument with a space, so that it is not taken for an option."""
        valued = {name for p in self.params if isinstance(p, click.Option) and not p.is_flag for name in p.opts}
        shielded = [
            " " + arg if arg[:1] == "-" and arg[:2] != "--" and before not in valued else arg
            for before, arg in zip(["", *args], args, strict=False)
        ]
        return super().parse_args(ctx, shielded)


class _Size(click.ParamType):
    """A whole number, which may be written as 1e6."""

    name = "integer"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        with suppress(ValueError):
            if (number := float(value)).is_integer():
                return int(number)
        self.fail(f"{value!r} is not a whole number.", param, ctx)


SIZE = _Size()


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    """Return one decorator that applies several, with options in the order given."""

    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


set_option = click.option("--set", "values", multiple=True, metavar="NAME=VALUE", help="Give a parameter a value.")
assume_option = click.option(
    "--assume", multiple=True, metavar="INEQUALITY", help="What is known of a parameter, as in 't > 0'."
)
plot_option = click.option("--plot", type=click.Path(dir_okay=False), help="Also draw the result into this file.")
seed_option = click.option("--seed", "--rng", "seed", type=click.IntRange(0), help="Seed, for repeatable results.")
sweep_options = together(
    seed_option,
    click.option("--jobs", type=int, help="Instances at a time.  [default: one per core, as memory allows]"),
    click.option("--checkpoint", type=click.Path(dir_okay=False), help="Record finished instances here, and resume."),
    click.option("--scheduler", "--client", "client", metavar="ADDRESS", help="Run on this Dask cluster."),
)
TABLE_OPTIONS = ("variable", "names", "totals", "skip", "columns", "drop", "encoding")
FILE_OPTIONS = ("edges", "directed", "triples", "unlisted", "repeats", *TABLE_OPTIONS)
table_options = together(
    click.option("--variable", metavar="NAME", help="Which array, sheet or layer of the file to read."),
    click.option("--names", metavar="none|rows|columns|both", help="Which sides of a table have names."),
    click.option("--totals", metavar="drop|keep", help="What to do with a row or a column of totals."),
    click.option("--skip", type=int, metavar="N", help="Leave out this many lines at the top."),
    click.option("--columns", metavar="A,B", help="Keep only these columns of the file: names, or numbers from 1."),
    click.option("--drop", metavar="A,B", help="Leave out these columns."),
    click.option("--encoding", metavar="NAME", help="That of a text file, such as cp1252.  [default: utf-8]"),
)
data_options = together(
    click.option(
        "--data",
        required=True,
        metavar="FILE",
        help="A CSV, TSV, .xlsx, .parquet, .h5ad, .npy, .npz, .mat or .mtx file.",
    ),
    click.option("--edges", is_flag=True, help="The file is a list of edges."),
    click.option("--directed", is_flag=True, help="Keep the direction of the edges."),
    click.option("--triples", is_flag=True, help="The file is a list of rows, columns and values."),
    click.option("--unlisted", type=float, metavar="0", help="Cells without a triple are zero.  [default: missing]"),
    click.option("--repeats", metavar="sum|once", help="What to do with a link or a cell that is listed again."),
    table_options,
)
law_options = together(  # a flag for each keyword of a channel
    click.option("--h", metavar="FORMULA", help="A function of z alone, for Y = h(Z + w)."),
    click.option("--likelihood", metavar="LAW", help="A named law that holds w, or a density in y and w."),
    click.option("--noise", metavar="LAW", help="A named law, or a density in z.  [default: normal]"),
    click.option("--noise-support", metavar="LO,HI", help="The ends of a typed noise."),
    click.option("--support", metavar="LO,HI", help="The ends of a typed likelihood."),
    click.option("--discrete", is_flag=True, help="The typed likelihood is a mass on the integers."),
    assume_option,
)
time_limit_option = click.option("--time-limit", type=float, help="Seconds for symbolic work.  [default: 60]")
channel_options = together(
    click.argument("formula", required=False),
    law_options,
    click.option("--functions", metavar="F,G", help="Names that stand for arbitrary functions, as in --noise 'p(z)'."),
    set_option,
    time_limit_option,
    click.option("--max-order", type=int, help="The highest index to look for.  [default: 12]"),
)


def format_option(*formats: str) -> Callable[[F], F]:
    """Return ``--format``, whose first choice is the default."""
    return click.option("--format", "style", type=click.Choice(formats), default=formats[0], show_default=True)


def assignments(texts: Iterable[str], flag: str = "--set") -> dict[str, str]:
    """Read ``NAME=VALUE`` pairs."""
    from symlr.language.tokens import plain_name

    result = {}
    for text in texts:
        name, equals, value = text.partition("=")
        name = plain_name(name.strip())
        if not (name and equals):
            raise InputError(f"{flag} takes NAME=VALUE, not {text!r}.")
        if name in result:
            raise InputError(f"{flag} gives {name} twice.")
        result[name] = value
    return result


def read_beside(path: str, reading: Flags) -> "Labelled":
    """Read labels or a field. The options that lay out the main file hold for this one only if it needs them."""
    from symlr.api.data import read_input

    try:
        return read_input(path, encoding=reading.get("encoding"))
    except InputError:
        return read_input(path, **{name: value for name, value in reading.items() if name not in ("columns", "drop")})


def take_keywords(options: Flags) -> Flags:
    """Remove the `law_options`, and return them as the keywords of a channel."""
    from symlr.api.channel import CHANNEL_KEYWORDS

    keywords = {name: options.pop(name) for name in CHANNEL_KEYWORDS}
    return keywords | {"assume": list(keywords["assume"]) or None}


def take_channel(options: Flags) -> "Channel":
    """Remove the options that state the channel, and return it with its parameters still free."""
    from symlr.api.channel import as_channel, read_time_limit

    keywords = take_keywords(options) | {"functions": options.pop("functions", None)}
    return as_channel(options.pop("formula"), read_time_limit(options["time_limit"]), **keywords)


def take_limits(options: Flags) -> Flags:
    """Remove and return the limits on the derivation."""
    return {name: options.pop(name) for name in ("time_limit", "max_order")}
