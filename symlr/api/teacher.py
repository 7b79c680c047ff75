"""The teacher of a single-index model or of an ensemble: a channel whose output is the label."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from symlr.api.channel import Channel, ChannelSource, Derived, as_channel, stated
from symlr.errors import InputError


def is_given(teacher: ChannelSource, keywords: Mapping[str, Any]) -> bool:
    """Whether the user has stated a teacher, in any of the three ways."""
    return teacher is not None or bool({"h", "likelihood"} & stated(keywords).keys())


def read_teacher(teacher: ChannelSource, seconds: float, **keywords: Any) -> Channel:
    """Read a teacher from a formula with the keywords of `Channel`, from a `Channel` or from a `Fisher`."""
    channel = as_channel(teacher, seconds, **keywords)
    channel.statement.require_formulas()
    # A formula that is one draw becomes that law, so that a `bernoulli` gives the labels ±1 however it is typed.
    as_law = copy(channel)
    as_law.statement = channel.statement.as_likelihood()
    if isinstance(teacher, Channel | Derived):
        # Any other law is left as it was stated, since a likelihood may draw in another order.
        return as_law if as_law.statement.law.name == "bernoulli" else channel
    if "noise" in stated(keywords) and channel.statement.formula is not None and not channel.statement.noises:
        raise InputError("noise is the law of z, which this teacher does not hold. Write it as in w + z.")
    return as_law
