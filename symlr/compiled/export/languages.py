"""A program as a source file in each language.

The routines are the same in all four, and work on one number at a time. What differs is the frame: imports,
declarations, and how the main function takes an array. The score of ``z + w`` is, in C and in Python::

    double score(double y)              def score(y):
    {                                       y = np.asarray(y, dtype=float)
        return y;                           return y
    }

The user's text reaches a file in two ways only: as a parameter's name, if that `is_free`, and inside a comment.
"""

import builtins
import keyword
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from symlr.compiled.export import spelling
from symlr.compiled.export.program import Instruction, Let, Nested, Program, Return, Routine, assigned
from symlr.compiled.export.spelling import Spelling

_KEYWORDS = """auto baremodule begin case catch char classdef const default do double elseif end endif enum export
extern function goto inline let local long macro module otherwise parfor persistent quote register restrict short
signed sizeof spmd static struct switch true false typedef union unsigned until using void volatile where asm typeof"""
# The names that the frames below use themselves.
_IN_USE = "np special numbers result one pi Inf NaN NAN INFINITY Int Float64 pow arrayfun zeros size"
_IN_USE += " isa problem DomainError rethrow imag real_or_nan signum shape"
_RESERVED = {*_KEYWORDS.split(), *_IN_USE.split(), *keyword.kwlist, *dir(builtins)}
_RESERVED |= {*spelling.C.functions.values(), *spelling.JULIA.functions.values(), *spelling.MATLAB.functions.values()}
_LINE = 100  # characters, at which comments and tables are wrapped


class StatementForms(NamedTuple):
    """How a language writes each kind of statement, as format strings."""

    assignment: str  # of the name and the value
    result: str  # of the value
    opening: str  # of the keyword and the condition
    closing: str  # empty if indentation alone ends a block


PYTHON_FORMS = StatementForms("{} = {}", "return {}", "{} {}:", "")
_C_FORMS = StatementForms("{} = {};", "return {};", "{} ({}) {{", "}")
_JULIA_FORMS = StatementForms("{} = {}", "return {}", "{} {}", "end")
_MATLAB_FORMS = StatementForms("{} = {};", "result = {}; return", "{} {}", "end")


def is_free(name: str) -> bool:
    """Whether a name can stand for a parameter in every language. Long capitals are left to C's macros."""
    is_identifier = re.fullmatch(r"[A-Za-z]\w{0,39}", name, re.ASCII) is not None
    may_be_macro = re.fullmatch(r"[A-Z][A-Z_]{2}\w*", name) is not None
    return is_identifier and not may_be_macro and name not in _RESERVED


def _comment(mark: str, remarks: Sequence[str]) -> list[str]:
    """Return lines of comment. No character is kept that could end one, or continue it onto the next line of C."""
    safe = (re.sub(r"[^ -~]|[\\?{}]", "_", remark) for remark in remarks)
    return [f"{mark} {line}" for remark in safe for line in textwrap.wrap(remark, _LINE)]


def statements(body: Sequence[Instruction], spell: Spelling, forms: StatementForms) -> Iterator[str]:
    """Yield the lines of some statements, indented by one level."""
    for statement in body:
        if isinstance(statement, Nested):
            written = [forms.opening.format(statement.keyword, spell(statement.condition))]
            written += [*statements(statement.body, spell, forms), *forms.closing.split()]
        elif isinstance(statement, Let):
            written = [forms.assignment.format(statement.name, spell(statement.value))]
        else:
            written = [forms.result.format(spell(statement.value))]
        yield from ("    " + line for line in written)


def _array(routine: Routine, spell: Spelling, opening: str, closing: str, more: str = "") -> list[str]:
    """Return the lines that define a routine's constant array, if it has one. `more` continues a line."""
    rows = textwrap.wrap(", ".join(map(spell.number, routine.numbers)), _LINE, break_on_hyphens=False)
    return [f"    {opening}{more}", *(f"        {row}{more}" for row in rows), f"    {closing}"] if rows else []


def _names(routine: Routine) -> str:
    return ", ".join(map(str, routine.arguments))


def _is_one_formula(program: Program) -> bool:
    """Whether the program has no branch and no helper, so that numpy and MATLAB can run it on a whole array."""
    return not program.helpers and all(isinstance(statement, Let | Return) for statement in program.main.body)


def _mentions(pattern: str, *parts: Sequence[str]) -> bool:
    """Whether some line of code matches. A comment does not count, though it may name a function."""
    code = (line for part in parts for line in part if not line.lstrip().startswith(("#", "%", "//")))
    return any(re.search(pattern, line) for line in code)


def _joined(*parts: Sequence[str], gap: str = "\n\n") -> str:
    return gap.join("\n".join(part) for part in parts if part) + "\n"


def python(program: Program) -> str:
    """Return a module whose function takes a number or an array.

    One formula is run by numpy on the whole array. A program with branches is run entry by entry, through
    ``np.vectorize``. scipy is imported only if some function needs it.
    """
    forms, spell, main = PYTHON_FORMS, spelling.PYTHON, program.main

    def define(routine: Routine) -> list[str]:
        head = [*_comment("#", [routine.remark]), f"def {routine.name}({_names(routine)}):"]
        return [*head, *_array(routine, spell, "numbers = (", ")"), *statements(routine.body, spell, forms)]

    front = [f"def {main.name}({_names(main)}):", "    y = np.asarray(y, dtype=float)"]
    if _is_one_formula(program):
        lines = list(statements(main.body, spell, forms))
        if not _mentions(r"\by\b", lines):  # a constant must still have the shape of y
            lines[-1] += " + 0*y"
        if _mentions(r"np\.(exp|cosh|sinh)\(", lines):  # infinity is then the right value on the way
            lines = ['    with np.errstate(over="ignore"):', *("    " + line for line in lines)]
        parts = [[*front, *lines]]
    else:  # the main routine becomes ``one``, which is applied to each entry
        one = main._replace(name="one")
        numbers = ", ".join(f"np.float64({argument})" for argument in main.arguments)
        front += [
            '    with np.errstate(all="ignore"):',
            f"        return np.vectorize(lambda {_names(main)}: one({numbers}), otypes=[float])({_names(main)})[()]",
        ]
        parts = [*map(define, [*program.helpers, one]), front]
    head = [*_comment("#", program.remarks), "import numpy as np"]
    if _mentions(r"special\.", *parts):
        head.append("from scipy import special")
    return _joined(head, *parts, gap="\n\n\n")


def c(program: Program) -> str:
    """Return a C99 file, to be linked with ``-lm``.

    Helpers are static, and stand before their callers. Each routine declares its variables at the top.
    """
    forms, spell = _C_FORMS, spelling.C

    def define(routine: Routine) -> list[str]:
        arguments = ", ".join(f"double {argument}" for argument in routine.arguments) or "void"
        linkage = "" if routine is program.main else "static "
        lines = [f"{linkage}double {routine.name}({arguments})", "{"]
        lines += _array(routine, spell, "static const double numbers[] = {", "};")
        variables = [str(name) for name in assigned(routine.body) if name not in routine.arguments]
        if variables:
            lines.append(f"    double {', '.join(variables)};")
        return [*_comment("//", [routine.remark]), *lines, *statements(routine.body, spell, forms), "}"]

    parts = [define(routine) for routine in (*program.helpers, program.main)]
    if _mentions(r"signum\(", *parts):  # which C lacks
        parts.insert(0, ["static double signum(double x) { return (x > 0) - (x < 0); }"])
    return _joined([*_comment("//", program.remarks), "#include <math.h>"], *parts)


def julia(program: Program) -> str:
    """Return a file whose function takes one number; broadcast it with a dot.

    The package SpecialFunctions is used only if some function needs it.
    """
    forms, spell = _JULIA_FORMS, spelling.JULIA

    def define(routine: Routine) -> list[str]:
        lines = [*_comment("#", [routine.remark]), f"function {routine.name}({_names(routine)})"]
        body = [*_array(routine, spell, "numbers = [", "]"), *statements(routine.body, spell, forms)]
        if routine is program.main:  # whole numbers would overflow, or refuse a negative power
            lines += [f"    {argument} = float({argument})" for argument in routine.arguments]
            # Julia throws where the other languages give nan, as for the root of a negative number.
            body = ["    try", *("    " + line for line in body), "    catch problem"]
            body += ["        problem isa DomainError || rethrow()", "        return NaN", "    end"]
        return [*lines, *body, "end"]

    parts = [define(routine) for routine in (*program.helpers, program.main)]
    head = _comment("#", program.remarks)
    if _mentions(rf"\b({'|'.join(spelling.JULIA_SPECIAL)})\(", *parts):
        head.append("using SpecialFunctions")
    return _joined(head, *parts)


def matlab(program: Program) -> str:
    """Return a function file for MATLAB or Octave, which takes a number or an array.

    The main function comes first, as MATLAB requires. A result is returned by assigning to ``result``.
    """
    forms, spell, main = _MATLAB_FORMS, spelling.MATLAB, program.main

    def define(routine: Routine) -> list[str]:
        lines = [*_comment("%", [routine.remark]), f"function result = {routine.name}({_names(routine)})"]
        lines += [*_array(routine, spell, "numbers = [", "];", " ..."), *statements(routine.body, spell, forms)]
        return [*lines[:-1], lines[-1].removesuffix(" return"), "end"]

    front = [f"function result = {main.name}({_names(main)})", *_comment("%", program.remarks), "    y = double(y);"]
    if _is_one_formula(program):
        lines = define(main)[1:]
        if not _mentions(r"\by\b", lines):  # a constant must still have the shape of y
            lines[-2] = lines[-2].removesuffix(";") + " + zeros(size(y));"
        parts = [[*front, *lines]]
    else:  # ``arrayfun`` applies ``one`` to each entry, and needs arguments of one shape
        broadcast = ", ".join(f"{argument} + shape" for argument in main.arguments)
        front += [f"    shape = zeros(size({' + '.join(map(str, main.arguments))}));"]
        front += [f"    result = arrayfun(@one, {broadcast});", "end"]
        parts = [front, *map(define, [main._replace(name="one"), *program.helpers])]
    if _mentions(rf"{spell.real}\(", *parts):
        parts.append([f"function x = {spell.real}(x)", "    x(imag(x) ~= 0) = NaN;", "end"])
    return _joined(*parts)


LANGUAGES: dict[str, Callable[[Program], str]] = {"python": python, "c": c, "julia": julia, "matlab": matlab}
