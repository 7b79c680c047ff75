"""A command's outputs: checking them before the work, and printing results in the chosen format."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import combinations, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from symlr.errors import InputError, SymlrError, heard_so_far, warn
from symlr.progress import line_cleared, silenced

if TYPE_CHECKING:
    from symlr.api.table import Table


def require_outputs(
    matrices: Iterable[str | None] = (),
    *,
    plot: str | None = None,
    checkpoint: str | None = None,
    inputs: Iterable[str] = (),
) -> None:
    """Refuse, before any long work, outputs that cannot be written or that would replace each other or an input."""
    from symlr.files import require_writable
    from symlr.files.writing import SUFFIXES, require_format
    from symlr.plots.canvas import require_picture

    files = [path for path in matrices if path is not None]
    for path in files:
        require_writable(path)
        require_format(path)
        if Path(path).suffix.lower() not in ("", *SUFFIXES):
            warn(f"{path} will be a .npy file under that name, since symlr writes only {', '.join(SUFFIXES)}.")
    require_picture(plot)
    if checkpoint is not None:
        from symlr.sweeps.checkpoint import require_checkpoint

        require_checkpoint(checkpoint)
    outputs = [path for path in (*files, plot, checkpoint) if path is not None]
    for path, other in (*combinations(outputs, 2), *product(outputs, inputs)):
        if _is_same_file(path, other):
            raise InputError(f"{path} is named twice, so one use would overwrite the other. Choose another name.")


def _is_same_file(one: str, other: str) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return os.path.realpath(one) == os.path.realpath(other)


def deliver(*outputs: Callable[[], object]) -> None:
    """Produce every output of a finished result, even if some fail. Then report those that did."""
    failures: list[Exception] = []
    for output in outputs:
        try:
            output()
        except Exception as error:
            failures.append(error)
    if len(failures) > 1 and all(isinstance(error, SymlrError) for error in failures):
        failures[0].args = (" ".join(dict.fromkeys(map(str, failures))),)
    if failures:
        raise failures[0]


def echo(text: str = "") -> None:
    """Print a line of the result. If the output does not take all of it, that is an error."""
    with line_cleared():
        _print(text)


def _print(text: str) -> None:
    try:
        if isinstance(getattr(sys.stdout, "buffer", None), io.FileIO):  # python -u, which ignores a partial write
            with open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, closefd=False) as buffered:
                click.echo(text, buffered)
        else:
            click.echo(text)
    except UnicodeEncodeError:  # a terminal without Greek letters
        _print(text.encode("ascii", "backslashreplace").decode())
    except BrokenPipeError:  # the reader has seen enough, and click ends quietly
        raise
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()  # or Python would try the rest again as it exits
        raise InputError(f"Cannot write the output: {error.strerror or error}.") from error


def print_json(document: Mapping[str, Any]) -> None:
    """Print one JSON document, which lists every warning of the run."""
    from symlr.api.table import plain

    warnings = list(dict.fromkeys([*heard_so_far(), *document.get("warnings", [])]))
    echo(json.dumps(plain({**document, "warnings": warnings}), indent=2, allow_nan=False))


def print_fields(fields: Mapping[str, Any]) -> None:
    """Print one aligned line for each name and value."""
    from symlr.printing.table import shown

    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        text = ", ".join(map(shown, value)) if isinstance(value, list | tuple) else shown(value)
        echo(f"{name:<{width}}  {text}")


def print_table(table: "Table", style: str, heading: Mapping[str, Any] | None = None) -> None:
    """Print a table; as text, under the fields of `heading`."""
    if style == "json":
        print_json(table.to_dict())
    elif style == "text":
        print_fields(heading or {})
        echo(("\n" if heading else "") + repr(table))
    else:
        echo(getattr(table, style)().rstrip("\n"))


def silence_if_refused(context: click.Context, option: click.Parameter, is_wanted: bool) -> bool:
    """Let ``--no-progress`` also silence the line that long work shows unasked."""
    if not is_wanted:
        context.with_resource(silenced())
    return is_wanted
