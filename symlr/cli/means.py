"""The flags ``--expect`` and ``--divergence`` of ``symlr derive``."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from symlr.errors import InputError

if TYPE_CHECKING:
    from symlr.api.channel import Channel
    from symlr.api.fisher import Fisher
    from symlr.api.means import TypedFormula
    from symlr.cli.means_found import MeansFound

_FORMATS = ("text", "json", "latex", "tex")

expect_option = click.option(
    "--expect", metavar="FORMULA", help="Also give the mean with no signal of a formula in y, S, g1, g2, ..."
)
divergence_option = click.option(
    "--divergence", metavar="NAME", help="Also give the series in w of kl, chi2 or hellinger, up to --order."
)


@dataclass
class MeansAsked:
    """What the two flags ask for. `typed` is the formula of ``--expect``, once `with_values` has read it."""

    expect: str | None
    divergence: str | None
    typed: "TypedFormula | None" = field(default=None, init=False)

    @classmethod
    def take(cls, options: dict[str, Any], style: str, has_table: bool) -> "MeansAsked":
        """Remove the flags from the options, and refuse a format with no place for them."""
        asked = cls(options.pop("expect"), options.pop("divergence"))
        formats: Collection[str] = _FORMATS[:2] if has_table else _FORMATS
        if (asked.expect, asked.divergence) != (None, None) and style not in formats:
            raise InputError(f"With --expect or --divergence, the format here is one of {', '.join(formats)}.")
        return asked

    def with_values(self, channel: "Channel", values: dict[str, str]) -> "Channel":
        """Return the channel at the values of ``--set``. The formula takes those that concern it."""
        from symlr.api.channel import READING_SECONDS
        from symlr.api.means import read_formula
        from symlr.symbolic.limits.deadline import working

        if self.expect is None:
            return channel.subs(values)
        with working(READING_SECONDS, "reading the formula"):
            typed = read_formula(channel, self.expect)
        own = {symbol.name for symbol in typed.parameters} - channel.parameters.keys()
        channel = channel.subs({name: value for name, value in values.items() if name not in own})
        with working(READING_SECONDS, "reading the values"):
            self.typed = typed.at(values, channel)
        return channel

    def found(self, fisher: "Fisher", order: int | None, digits: int) -> "MeansFound":
        """Compute what was asked for."""
        from symlr.cli.means_found import MeansFound

        return MeansFound(fisher, self.typed, self.divergence, order, digits)
