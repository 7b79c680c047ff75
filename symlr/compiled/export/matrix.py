"""An information matrix, its inverse or Jeffreys' prior as a standalone function of the free parameters.

The exported languages' routines return one float. So the program's own function is ``information_entry(y, ...)``,
in which y numbers the entries row by row, and a few lines in each language gather them. For normal(mu, s) in MATLAB::

    function result = information(mu, s)
        result = information_entry(reshape(0:3, 2, 2), mu, s);
    end

To the exporter an entry is the value of a function of y at an atom. So it gets what a score gets: a trial against
mpmath at parameters of every size, and if it fails there, stable forms and a bound on its rounding error.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp

from symlr.compiled.export.languages import LANGUAGES
from symlr.compiled.export.lowering import PROMISED, Lowering, runnable
from symlr.compiled.export.parameters import ParameterTrial
from symlr.compiled.export.program import Instruction, Nested, Program, Return, Routine, called_from
from symlr.compiled.formula import NotVectorisableError
from symlr.errors import InputError, UndecidedError
from symlr.symbolic.channel.law import Atom
from symlr.symbolic.parametric.matrix import MatrixDerivation

_TOLERANCE = 2e-10  # the relative error that a formula may have, to be exported as it stands


class _Front(NamedTuple):
    """What the function that gathers the entries is made of."""

    name: str
    parameters: Sequence[sp.Symbol]
    size: int  # of the matrix; 1 for a number
    spare: Sequence[sp.Symbol]  # two names that no parameter has

    @property
    def arguments(self) -> str:
        return ", ".join(map(str, self.parameters))


def matrix_source(derived: MatrixDerivation, formulas: sp.Matrix, name: str, remarks: list[str], language: str) -> str:
    """Return the source of ``name(parameters)``, which gives a symmetric matrix of formulas in them."""
    lower = Lowering(f"{name}_entry", derived.free, derived.probe)
    number, *parameters = lower.arguments
    size, notes = formulas.rows, [f"{name}_entry(y, ...) gives entry number y, from 0, and {name}(...) gives all."]
    body: list[Instruction] = []
    if derived.infinite_when:
        body.append(Nested("if", lower(derived.where_infinite()), [Return(sp.nan)]))
        notes.append("Where the information is infinite, every entry is NaN.")
    for a in range(size):
        for b in range(a, size):
            is_wanted = sp.Or(sp.Eq(number, a * size + b), sp.Eq(number, b * size + a))
            body.append(Nested("if", is_wanted, _returned(formulas[a, b], derived, lower, notes)))
    main = Routine(f"{name}_entry", lower.arguments, [*body, Return(sp.nan)])
    program = Program(main, called_from(main, lower.helpers), list(dict.fromkeys([*remarks, *notes])))
    _check(program, formulas, derived)
    return _GATHERED[language](LANGUAGES[language](program), _Front(name, parameters, size, lower.local("k result")))


def _returned(formula: sp.Expr, derived: MatrixDerivation, lower: Lowering, notes: list[str]) -> list[Instruction]:
    """Return the statements for one entry, and add to `notes` what a user must know of them."""
    refusal = InputError(
        "An entry cannot be computed in doubles as it stands, as when it is an integral. Use compile()."
    )
    if formula.has(sp.Integral):
        raise refusal
    if formula.free_symbols:
        trial = ParameterTrial(Atom(sp.S.Zero, formula), derived.free, derived.assumptions, derived.probe)
        if not trial.passes(formula, _TOLERANCE):
            if (checked := trial.checked()) is None:
                raise refusal
            formula = checked
            notes.append(f"An entry is NaN where its rounding error may pass {PROMISED:g} of its value.")
    try:
        return lower.returned(formula)
    except NotVectorisableError:
        raise refusal from None


def _check(program: Program, formulas: sp.Matrix, derived: MatrixDerivation) -> None:
    """Run the whole program at the probe, against mpmath."""
    values = [float(derived.probe.values[symbol]) for symbol in derived.free]
    found = runnable(program)(np.arange(len(formulas)), *values)
    expected = [float(derived.derivation.evaluate(formula)) for formula in formulas]
    if not np.allclose(found, expected, rtol=PROMISED, atol=0):
        raise UndecidedError("The exported code failed its check, so it is not returned. Use compile().")


def _python(entries: str, front: _Front) -> str:
    call = f"{front.name}_entry(0, {front.arguments})"
    if front.size > 1:
        broadcast = ", ".join(f"np.asarray({parameter})[..., None, None]" for parameter in front.parameters)
        call = f"{front.name}_entry(np.arange({front.size**2}).reshape({front.size}, {front.size}), {broadcast})"
    return f"{entries}\n\ndef {front.name}({front.arguments}):\n    return {call}\n"


def _c(entries: str, front: _Front) -> str:
    declared = ", ".join(f"double {parameter}" for parameter in front.parameters)
    if front.size == 1:
        body = f"    return {front.name}_entry(0, {front.arguments});"
        return "\n".join([entries, f"double {front.name}({declared})", "{", body, "}", ""])
    k, result = front.spare
    lines = [
        f"void {front.name}({declared}, double {result}[{front.size**2}])",
        "{",
        f"    for (int {k} = 0; {k} < {front.size**2}; {k}++)",
        f"        {result}[{k}] = {front.name}_entry({k}, {front.arguments});",
        "}",
    ]
    return "\n".join([entries, *lines, ""])


def _julia(entries: str, front: _Front) -> str:
    call = f"{front.name}_entry(0, {front.arguments})"
    if front.size > 1:
        call = f"{front.name}_entry.(reshape(0:{front.size**2 - 1}, {front.size}, {front.size}), {front.arguments})"
    return f"{entries}\n{front.name}({front.arguments}) = {call}\n"


def _matlab(entries: str, front: _Front) -> str:
    numbers = f"reshape(0:{front.size**2 - 1}, {front.size}, {front.size})"
    lines = [
        f"function result = {front.name}({front.arguments})",
        f"    result = {front.name}_entry({numbers}, {front.arguments});",
    ]
    return "\n".join([*lines, "end", "", entries])  # the file's first function is the one that is called


_GATHERED: dict[str, Callable[[str, _Front], str]] = {"python": _python, "c": _c, "julia": _julia, "matlab": _matlab}
