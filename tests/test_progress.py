"""Long work shows one line in a terminal, which is cleared afterwards, and nothing anywhere else."""

import io
import threading

import pytest

import symlr
from symlr import progress as module
from symlr.errors import warn
from symlr.progress import progress, shows_progress, silenced
from symlr.symbolic.limits.deadline import working


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.written = lambda: is_terminal, threading.Event()

    def flush(self):
        self.written.set()

    def await_drawing(self):
        self.written.clear()
        assert self.written.wait(30)

    @property
    def visible(self):
        line = ""
        for text in self.getvalue().split("\r"):
            line = text + line[len(text) :]
        return line.strip()


def screen(monkeypatch, is_terminal=True, patience=0):
    stream = Screen(is_terminal)
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(module, "_PATIENCE", patience)
    monkeypatch.setattr(module, "_REFRESH", 0.002)
    return stream


def test_symbolic_work_is_named_and_the_line_is_cleared_even_after_an_error(monkeypatch):
    terminal = screen(monkeypatch)
    with pytest.raises(KeyError), working(60, "deriving the channel"):
        terminal.await_drawing()
        assert terminal.visible.startswith("deriving the channel [00:")
        raise KeyError
    assert not terminal.visible


def test_a_count_outranks_the_tasks_within_it(monkeypatch):
    terminal = screen(monkeypatch)
    with progress("varying", total=5, resumed=1) as task, progress("deriving"):
        task.advance()
        terminal.await_drawing()
        terminal.await_drawing()  # the first may have been composed before the step
        assert terminal.visible.startswith("varying") and "2/5" in terminal.visible


@pytest.mark.parametrize(("is_terminal", "patience"), [(False, 0), (True, 1000)])
def test_nothing_is_shown_in_a_file_or_for_short_work(monkeypatch, is_terminal, patience):
    stream = screen(monkeypatch, is_terminal, patience)
    with progress("waiting"):
        assert not stream.written.wait(0.05)
    assert not stream.getvalue()


def test_silence_covers_the_tasks_around_and_within(monkeypatch):
    terminal = screen(monkeypatch)
    with progress("outer"), silenced(), progress("inner", at_once=True):
        assert not terminal.visible
    assert "inner" not in terminal.getvalue()


def test_a_warning_finds_the_line_blank_and_points_at_the_caller(monkeypatch):
    terminal, seen = screen(monkeypatch), []
    with progress("working"), monkeypatch.context() as patch:
        terminal.await_drawing()
        patch.setattr("warnings.warn", lambda *_, **__: seen.append(terminal.visible))
        warn("Mind this.")
    assert seen == [""]
    with pytest.warns(symlr.SymlrWarning) as caught:
        shows_progress("warning")(warn)("Mind this.")
    assert caught[0].filename == __file__
