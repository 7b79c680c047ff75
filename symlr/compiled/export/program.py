"""A small program in no particular language: routines made of assignments, ``if``, ``while`` and ``return``.

Every value is a float, and every expression is sympy's. This is the score of ``max(z + w, 0)``::

    Routine("score", [y], [Nested("if", Eq(y, 0), [Return(-sqrt(2/pi))]), Return(y)])

`languages` writes a program as source, and `compiled.fused` as a loop for numba.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import sympy as sp


class Let(NamedTuple):
    """An assignment."""

    name: sp.Symbol
    value: sp.Expr


class Return(NamedTuple):
    """The routine's result."""

    value: sp.Expr


class Nested(NamedTuple):
    """Statements under ``if`` or ``while``. There is no ``else``: a branch ends with its own `Return`."""

    keyword: Literal["if", "while"]
    condition: sp.Basic
    body: Sequence["Let | Return | Nested"]


Instruction = Let | Return | Nested


class Routine(NamedTuple):
    """A function of floats."""

    name: str
    arguments: Sequence[sp.Symbol]
    body: Sequence[Instruction]
    remark: str = ""  # the comment above it
    numbers: Sequence[float] = ()  # a constant array, which `Entry` reads


class Entry(sp.Function):
    """``Entry(i)`` is the element i of the routine's `numbers`, counting from zero."""


@dataclass
class Program:
    """A whole source file."""

    main: Routine  # the exported function
    helpers: list[Routine] = field(default_factory=list)  # each before its callers, as C requires
    remarks: list[str] = field(default_factory=list)  # the sentences of the comment on top


def is_nan(e: sp.Expr) -> sp.Basic:
    """Return the condition e ≠ e, which only nan meets, in every language."""
    return sp.Ne(e, e, evaluate=False)


def assigned(body: Sequence[Instruction]) -> list[sp.Symbol]:
    """Return the variables that some statements set, each once."""
    return list(dict.fromkeys(statement.name for statement in _flattened(body) if isinstance(statement, Let)))


def called_from(main: Routine, helpers: Sequence[Routine]) -> list[Routine]:
    """Return the helpers that `main` reaches. Others were defined for a form that was tried and not kept."""
    wanted, kept = _calls(main.body), []
    for helper in reversed(helpers):  # callers first
        if helper.name in wanted:
            wanted |= _calls(helper.body)
            kept.append(helper)
    return kept[::-1]


def _calls(body: Sequence[Instruction]) -> set[str]:
    """Return the names of the functions that some statements call."""
    names: set[str] = set()
    for statement in _flattened(body):
        expression = statement.condition if isinstance(statement, Nested) else statement.value
        names |= {type(call).__name__ for call in expression.atoms(sp.Function)}
    return names


def _flattened(body: Sequence[Instruction]) -> Iterator[Instruction]:
    """Yield every statement, however deeply it is nested."""
    for statement in body:
        yield statement
        if isinstance(statement, Nested):
            yield from _flattened(statement.body)
