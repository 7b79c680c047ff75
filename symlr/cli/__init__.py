"""The ``symlr`` command. Each subcommand imports the library only once it runs, so that help is instant."""

import sys
import warnings
from importlib import import_module
from typing import Any

import click

from symlr import __version__
from symlr.errors import InputError, SymlrError, SymlrWarning

_COMMANDS = ("derive", "predict", "phases", "sample", "estimate", "simulate", "ensemble")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"symlr.cli.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("default", SymlrWarning)
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
            try:
                return super().invoke(ctx)
            except (SymlrError, MemoryError) as error:
                known = error if isinstance(error, SymlrError) else InputError(f"Out of memory. {error}")
                click.echo(f"Error: {known}", err=True)
                sys.exit(known.exit_status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="symlr")
def main() -> None:
    """Exact Fisher quantities of noisy channels, and the low-rank estimators that they drive.

    Try: symlr derive "abs(z + w)" --noise "student(nu)"
    """
