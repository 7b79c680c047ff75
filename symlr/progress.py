"""One line on standard error that says what a long call is doing.

Work that may be long runs inside `progress`, and these blocks nest. Once the outermost has lasted three seconds, and
only if standard error is a terminal, a line names the innermost task. It is cleared when the work ends:

    deriving the channel [00:04]
    varying the parameters:  40%|####      | 8/20 [00:06<00:09,  1.33 steps/s]

>>> with progress("adding", total=3) as task:
...     for _ in range(3):
...         task.advance()

A thread of its own draws the line, so work that cannot count its steps needs no change, and a step costs one addition.
"""

import functools
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import ParamSpec, TypeVar

_PATIENCE = 3.0  # seconds that pass before anything is shown unasked
_REFRESH = 0.2  # seconds between drawings

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass
class Task:
    """A piece of work that is under way."""

    name: str  # as "deriving the channel"
    total: int | None = None  # its steps, if their number is known
    resumed: int = 0  # those of them that an earlier run took, which say nothing of the speed
    is_asked_for: bool = False  # whether it is shown at once, and even in a file
    done: int = 0  # the steps taken in this run
    remark: str = ""  # on the latest of them, as "components=3"
    start: float = field(default_factory=time.monotonic)

    def advance(self, remark: str = "") -> None:
        """Count one step."""
        self.done, self.remark = self.done + 1, remark


class _Line:
    """The line of one thread's nested `tasks`, which are in order from the outermost."""

    def __init__(self) -> None:
        self.tasks: tuple[Task, ...] = ()
        self.owner = threading.current_thread()
        self.lock = threading.RLock()  # held to draw, and to prevent it
        self._stream = sys.stderr
        self._is_terminal = _in_terminal()
        self._width = 0  # of the text on the screen
        self._steps_drawn: int | None = None
        self._has_ended = threading.Event()
        threading.Thread(target=self._keep_drawing, daemon=True).start()

    def _keep_drawing(self) -> None:
        while not self._has_ended.wait(_REFRESH):
            self.draw()

    def draw(self) -> None:
        """Bring the line up to date, if it is due."""
        tasks = self.tasks
        if not tasks or not (any(task.is_asked_for for task in tasks) or self._has_lasted(tasks[0])):
            return
        steps = sum(task.done for task in tasks)
        if steps == self._steps_drawn and not self._is_terminal:  # a log file needs no ticking clock
            return
        text = _describe(tasks)
        with self.lock:
            if self.tasks:
                self._write("\r" + text.ljust(self._width))
                self._width, self._steps_drawn = len(text), steps

    def _has_lasted(self, task: Task) -> bool:
        return self._is_terminal and time.monotonic() - task.start >= _PATIENCE

    def clear(self) -> None:
        """Blank the line, until it is next drawn."""
        with self.lock:
            if self._width:
                self._write("\r" + " " * self._width + "\r")
            self._width, self._steps_drawn = 0, None

    def end(self) -> None:
        """Stop drawing."""
        self._has_ended.set()
        self.clear()

    def _write(self, text: str) -> None:
        with suppress(OSError, ValueError):  # a terminal that was closed must not cost the result
            self._stream.write(text)
            self._stream.flush()


def _describe(tasks: tuple[Task, ...]) -> str:
    """Return the count of the outermost task that has one, which says most of the time left; or else the time taken."""
    from tqdm import tqdm

    now, columns = time.monotonic(), shutil.get_terminal_size().columns - 1
    for task in tasks:
        if task.total or task.done or task.is_asked_for:
            count, seconds = task.resumed + task.done, now - task.start
            style = {"ascii": True, "unit": " steps", "postfix": task.remark, "initial": task.resumed}
            return tqdm.format_meter(count, task.total, seconds, columns, task.name, **style)
    return f"{tasks[-1].name} [{tqdm.format_interval(now - tasks[0].start)}]"[:columns]


_LINE: ContextVar[_Line | None] = ContextVar("line", default=None)
_IS_SILENCED: ContextVar[bool] = ContextVar("is_silenced", default=False)


def _in_terminal() -> bool:
    """Whether standard error is a terminal, and this the main thread: several lines would overwrite each other."""
    with suppress(AttributeError, ValueError):  # standard error may be None, or closed
        return sys.stderr.isatty() and threading.current_thread() is threading.main_thread()
    return False


@contextmanager
def progress(name: str, total: int | None = None, *, resumed: int = 0, at_once: bool = False) -> Iterator[Task]:
    """Show that a block is at work, if it takes long. It may count its steps, with or without a `total`.

    With `at_once`, for a user who asked for progress, the line appears at the start, and in a file too.
    """
    task, line = Task(name, total, resumed, at_once), _LINE.get()
    is_wanted = at_once or _in_terminal() or line is not None
    is_inherited = line is not None and line.owner is not threading.current_thread()  # as by the workers of a sweep
    if not is_wanted or is_inherited or _IS_SILENCED.get():
        yield task
        return
    line = line or _Line()
    outer, token = line.tasks, _LINE.set(line)
    try:
        line.tasks = (*outer, task)
        if at_once:
            line.draw()
        yield task
    finally:
        line.tasks = outer
        _LINE.reset(token)
        if not outer:
            line.end()
        elif at_once:
            line.clear()


def shows_progress(name: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Run a whole function inside `progress`. contextlib's own decorator would make warnings point at contextlib."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def with_progress(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            with progress(name):
                return function(*args, **kwargs)

        return with_progress

    return decorate


@contextmanager
def line_cleared() -> Iterator[None]:
    """Keep the line off the screen while a block prints something else."""
    line = _LINE.get()
    if line is None:
        yield
        return
    with line.lock:
        line.clear()
        yield


@contextmanager
def silenced() -> Iterator[None]:
    """Show no progress during a block, nor that of the tasks around it."""
    line, token = _LINE.get(), _IS_SILENCED.set(True)
    if line is not None:
        line.end()
    try:
        yield
    finally:
        _IS_SILENCED.reset(token)
