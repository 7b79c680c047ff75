"""The options that state a spiked model."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from symlr.cli.options import F, Flags, assignments, channel_options, take_channel, take_limits, together

if TYPE_CHECKING:
    from symlr.api.spiked.model import SpikedModel

model_options = together(
    channel_options,
    click.option("--prior", metavar="PRIOR", help="A named prior, a law, a density in x, or atoms."),
    click.option("--prior-support", metavar="LO,HI", help="The ends of a typed prior."),
    click.option("--rank", type=int, help="The length of each planted vector."),
    click.option("--column-prior", metavar="PRIOR", help="For a rectangle: the columns' prior.  [default: --prior]"),
    click.option("--column-prior-support", metavar="LO,HI", help="The ends of a typed column prior."),
    click.option("--aspect", metavar="NUMBER", help="For a rectangle: columns to a row."),
)
missing_option = click.option("--missing", metavar="SHARE", default="0", help="The share of entries not observed.")
transform_option = click.option("--transform", metavar="FORMULA", help='An entrywise function of y, as "tanh(y)".')
exponent_option = click.option("--exponent", metavar="NUMBER", help="Scale w as n**(EXPONENT - 1/2), off the critical.")


def dtype_option(default: str | None) -> Callable[[F], F]:
    """Return ``--dtype``."""
    return click.option("--dtype", type=click.Choice(["float32", "float64"]), default=default, show_default=True)


def take_model(options: Flags) -> "SpikedModel":
    """Remove the options that state the model, and return it. The channel's values go in before it is derived."""
    from symlr.api.fisher import derive
    from symlr.api.parametric import among
    from symlr.api.spiked.model import SpikedModel

    channel, values = take_channel(options), assignments(options.pop("values"))
    own = among(values, channel.parameters)
    names = ("prior", "prior_support", "rank", "column_prior", "column_prior_support", "aspect", "missing")
    arguments = {name: options.pop(name) for name in names if name in options}
    model = SpikedModel(derive(channel.subs(own), **take_limits(options)), **arguments)
    return model.subs({name: value for name, value in values.items() if name not in own or name in model.parameters})
