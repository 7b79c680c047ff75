"""Printing results in the chosen format."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from symlr.errors import InputError

if TYPE_CHECKING:
    from symlr.api.table import Table


def require_outputs(paths: Iterable[str | None], source: str | None = None) -> None:
    """Refuse, before any long work, outputs that cannot be written or that would replace each other or the input."""
    from symlr.files import require_writable

    taken = {Path(source).resolve()} if source else set()
    for path in (path for path in paths if path is not None):
        require_writable(path)
        if Path(path).resolve() in taken:
            raise InputError(f"{path} is named twice, so one use would overwrite the other. Choose another name.")
        taken.add(Path(path).resolve())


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
