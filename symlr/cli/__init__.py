"""The ``symlr`` command. Each subcommand imports the library only once it runs, so that help is instant."""

import logging
import os
import sys
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from symlr.errors import InputError, SymlrError, SymlrWarning, listening
from symlr.progress import progress
from symlr.version import __version__

_COMMANDS = (
    "derive",
    "information",
    "predict",
    "phases",
    "sample",
    "estimate",
    "simulate",
    "pca",
    "single-index",
    "ensemble",
)
_LONGEST_CAUSE = 300  # characters, since sympy puts whole formulas into its messages


@contextmanager
def _reporting() -> Iterator[None]:
    """Give each warning and each error one line on standard error, and each error its exit status."""
    wants_trace, logged = os.environ.get("SYMLR_TRACEBACK") == "1", logging.root.manager.disable
    if not wants_trace:
        logging.disable()  # Dask logs a traceback for each error that it goes on to raise
    with warnings.catch_warnings(), listening():
        warnings.simplefilter("default", SymlrWarning)
        warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
        try:
            yield
        except (click.ClickException, click.Abort):  # these are for a caller who has turned off click's own handling
            raise
        except Exception as error:
            if wants_trace:
                raise
            known = _explained(error)
            click.echo(f"Error: {known}", err=True)
            sys.exit(known.exit_status)
        finally:
            logging.disable(logged)


def _explained(error: Exception) -> SymlrError:
    if isinstance(error, SymlrError):
        return error
    if isinstance(error, MemoryError):
        return InputError(f"Out of memory. {error}")
    cause = textwrap.shorten(f"{type(error).__name__}: {error}", _LONGEST_CAUSE)
    return SymlrError(f"symlr did not foresee this ({cause}). To see where it arose, set SYMLR_TRACEBACK=1.")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.replace("-", "_")
        return getattr(import_module(f"symlr.cli.{name}"), name) if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        with progress("working"):  # so that many short tasks count as one long one
            return super().invoke(ctx)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        kwargs["windows_expand_args"] = False  # or click would take the formula w**2 for a pattern of file names
        with _reporting():
            return super().main(*args, **kwargs)


@click.group(cls=_Commands, context_settings={"help_option_names": ["--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="symlr")
def main() -> None:
    """Exact Fisher quantities of noisy channels, and the low-rank estimators that they drive.

    Try: symlr derive "abs(z + w)" --noise "student(nu)"
    """
