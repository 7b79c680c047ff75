"""The exception and warning types."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from symlr.progress import line_cleared

_LISTENERS: ContextVar[tuple[list[str], ...]] = ContextVar("listeners", default=())


class SymlrError(Exception):
    """Base of every error that symlr raises on purpose."""

    exit_status = 1


class InputError(SymlrError, ValueError):
    """A formula, option or file cannot be used as given."""

    exit_status = 2


class IrregularChannelError(SymlrError):
    """The channel has no Fisher index, so the theory does not apply to it."""

    exit_status = 3


class UndecidedError(SymlrError):
    """No verified answer was reached within symlr's limits."""

    exit_status = 4


class SymlrWarning(UserWarning):
    """Base of every warning that symlr issues."""


class ConvergenceWarning(SymlrWarning):
    """An iteration stopped before it settled."""


def warn(message: str, category: type[SymlrWarning] = SymlrWarning) -> None:
    """Issue a warning that points at the first caller outside symlr."""
    for heard in _LISTENERS.get():
        if message not in heard:
            heard.append(message)
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "symlr":
        level, frame = level + 1, frame.f_back
    with line_cleared():
        warnings.warn(message, category, stacklevel=level)


@contextmanager
def listening() -> Iterator[list[str]]:
    """Give a list that gains each warning issued inside the block, whatever Python's filters do with it."""
    heard: list[str] = []
    token = _LISTENERS.set((*_LISTENERS.get(), heard))
    try:
        yield heard
    finally:
        _LISTENERS.reset(token)


def heard_so_far() -> list[str]:
    """Return the warnings issued since the outermost `listening` block began."""
    listeners = _LISTENERS.get()
    return list(listeners[0]) if listeners else []
