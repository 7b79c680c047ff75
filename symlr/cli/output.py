"""Printing results in the chosen format."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from symlr.api.table import Table


def print_json(document: Mapping[str, Any]) -> None:
    """Print one JSON document."""
    from symlr.api.table import plain

    click.echo(json.dumps(plain(document), indent=2, allow_nan=False))


def print_fields(fields: Mapping[str, Any]) -> None:
    """Print one aligned line for each name and value."""
    from symlr.api.table import shown

    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        text = ", ".join(map(shown, value)) if isinstance(value, list | tuple) else shown(value)
        click.echo(f"{name:<{width}}  {text}")


def print_table(table: "Table", style: str, heading: Mapping[str, Any] | None = None) -> None:
    """Print a table; as text, under the fields of `heading`."""
    if style == "json":
        print_json(table.to_dict())
    elif style == "text":
        print_fields(heading or {})
        click.echo(("\n" if heading else "") + repr(table))
    else:
        click.echo(getattr(table, style)().rstrip("\n"))
