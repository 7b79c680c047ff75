"""One expression in the syntax of each language.

sympy's own printers would write 1/2 as a division of integers in some places, and order terms otherwise than the
printed formula does. The languages differ only in a few words and signs, which a `Spelling` lists:

>>> y = sp.Symbol("y")
>>> [spell(y**3 / 2 - sp.Abs(y)) for spell in (C, JULIA, MATLAB)]
['pow(y, 3.0)/2.0 - fabs(y)', 'y^3 / 2.0 - abs(y)', 'y.^3./2 - abs(y)']
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import sympy as sp
from sympy.core.function import AppliedUndef

from symlr.compiled.export.program import Entry
from symlr.language.functions import PRIMITIVES
from symlr.stable.nodes import Bracket
from symlr.symbolic.algebra import term_order

_SUM, _PRODUCT, _POWER, _ATOM = range(4)  # how tightly each kind of expression binds, from the loosest
_EXPORTED = {name: row.exported for name, row in PRIMITIVES.items() if row.exported}
FUNCTIONS = frozenset(_EXPORTED)  # which every language has


@dataclass(frozen=True)
class Spelling:
    """The words and signs of a language. Every number is written as a float, so that 1/2 is never 0.

    Called on an expression that has been lowered, it returns the code. Each part reports how tightly it binds, and is
    put in brackets only where its context binds tighter: a sum within a product, or a product under a power.
    """

    functions: Mapping[str, str]  # by the name of the class in sympy
    constants: tuple[str, str, str]  # pi, infinity, not a number
    operators: tuple[str, str, str]  # times, over, to the power; the last is empty if it is a call
    logic: tuple[str, str, str]  # and, or, unequal
    entry: str  # how an element of the routine's array is read
    point: str = ".0"  # what makes a whole number a float
    real: str = ""  # a function that turns a complex result into nan, where the language has such results
    power: str = ""  # a function whose overflow gives infinity, where the operator's on plain numbers is an error

    def __call__(self, e: sp.Basic, least: int = _SUM) -> str:
        """Return the code, in brackets if it binds less tightly than `least`."""
        code, binding = self._written(e)
        if self.real and _may_be_complex(e):
            return f"{self.real}({code})"
        return code if binding >= least else f"({code})"

    def number(self, value: float) -> str:
        """Return a float with all its digits."""
        _, infinity, not_a_number = self.constants
        if math.isnan(value):
            return not_a_number
        if math.isinf(value):
            return infinity if value > 0 else "-" + infinity
        digits = repr(float(value))
        return digits.removesuffix(".0") + self.point if digits.endswith(".0") else digits

    def _written(self, e: sp.Basic) -> tuple[str, int]:
        """Return the code, and how tightly it binds."""
        if e.is_Symbol:
            return e.name, _ATOM
        if e.is_Number and (e.is_Integer or not e.is_Rational):
            return self.number(float(e)), _SUM if e.is_extended_negative else _ATOM
        if e is sp.pi:
            return self.constants[0], _ATOM
        if e is sp.E:
            return self._call("exp", sp.S.One), _ATOM
        if e.is_Add:
            return self._sum(e), _SUM
        if e.is_Mul or e.is_Rational or (e.is_Pow and e.exp.is_Rational and e.exp.is_negative):
            return self._fraction(e)
        if e.is_Pow:
            return self._power(e)
        both, either, unequal = self.logic
        if isinstance(e, sp.Rel):
            sign = unequal if isinstance(e, sp.Ne) else e.rel_op
            return f"{self(e.lhs)} {sign} {self(e.rhs)}", _PRODUCT
        if isinstance(e, sp.And | sp.Or):
            word = both if isinstance(e, sp.And) else either
            return f" {word} ".join(self(part, _PRODUCT) for part in e.args), _SUM
        if isinstance(e, Bracket):
            return f"({self(e.args[0])})", _ATOM
        if isinstance(e, Entry):
            return self.entry.format(self(e.args[0])), _ATOM
        if isinstance(e, AppliedUndef) and e.func.__name__ not in FUNCTIONS:  # a routine of the program
            return f"{e.func.__name__}({', '.join(map(self, e.args))})", _ATOM
        if len(e.args) > 2:  # C's fmax takes two
            return self._call(type(e).__name__, e.args[0], e.func(*e.args[1:], evaluate=False)), _ATOM
        return self._call(type(e).__name__, *e.args), _ATOM

    def _sum(self, e: sp.Expr) -> str:
        """Write the terms in the order of the printed formula, with a minus sign in place of a factor -1."""
        (is_negative, first), *others = term_order.terms(e)
        code = ("-" if is_negative else "") + self(first, _PRODUCT)
        for is_negative, term in others:
            code += (" - " if is_negative else " + ") + self(term, _PRODUCT)
        return code

    def _call(self, name: str, *arguments: sp.Expr) -> str:
        return f"{self.functions[name]}({', '.join(map(self, arguments))})"

    def _fraction(self, e: sp.Expr) -> tuple[str, int]:
        """Write a product with its negative powers below one line, as in a*b/(c*d)."""
        negative, top, bottom = term_order.fraction(e)
        times, over, _ = self.operators
        code = times.join(self(factor, _POWER) for factor in top or [sp.S.One])
        if bottom:
            below = times.join(self(factor, _POWER) for factor in bottom)
            code += over + (f"({below})" if len(bottom) > 1 else below)
        return ("-" + code, _SUM) if negative else (code, _PRODUCT)

    def _power(self, e: sp.Expr) -> tuple[str, int]:
        """Write a square root as a call, and any other power with the language's operator, or with C's ``pow``."""
        if e.exp == sp.S.Half:
            return self._call("sqrt", e.base), _ATOM
        if not self.operators[2]:
            return f"pow({self(e.base)}, {self(e.exp)})", _ATOM
        # The index of a sum is a plain number, as in 2**n or n**n. Every other variable comes from numpy.
        if self.power and e.exp.free_symbols and e.base.free_symbols <= e.exp.free_symbols:
            return f"{self.power}({self(e.base)}, {self(e.exp)})", _ATOM
        exponent = str(e.exp) if e.exp.is_Integer else self(e.exp, _ATOM)
        return self(e.base, _ATOM) + self.operators[2] + exponent, _POWER


def _may_be_complex(e: sp.Basic) -> bool:
    """Whether MATLAB would answer with a complex number outside the domain of e, where the others give nan."""
    partial = type(e).__name__ in ("log", "log1p", "asin", "acos", "acosh", "atanh")
    return bool((partial or (e.is_Pow and not e.exp.is_Integer)) and e.args[0].free_symbols)


_NUMPY = {name: str(PRIMITIVES[name].array) for name in _EXPORTED}
_LIBM = {name: words.c for name, words in _EXPORTED.items()}
_JULIA = {name: words.julia for name, words in _EXPORTED.items()}
_MATLAB = {name: words.matlab for name, words in _EXPORTED.items()}
# What numpy lacks, Julia has only in the package SpecialFunctions.
JULIA_SPECIAL = [_JULIA[name] for name, word in _NUMPY.items() if word.startswith("special.")]

PYTHON = Spelling(
    _NUMPY, ("np.pi", "np.inf", "np.nan"), ("*", "/", "**"), ("and", "or", "!="), "numbers[int({})]", power="np.power"
)
C = Spelling(_LIBM, (repr(math.pi), "INFINITY", "NAN"), ("*", "/", ""), ("&&", "||", "!="), "numbers[(int)({})]")
JULIA = Spelling(_JULIA, ("pi", "Inf", "NaN"), (" * ", " / ", "^"), ("&&", "||", "!="), "numbers[Int({}) + 1]")
MATLAB = Spelling(
    _MATLAB,
    ("pi", "Inf", "NaN"),
    (".*", "./", ".^"),
    ("&&", "||", "~="),
    "numbers({} + 1)",
    point="",
    real="real_or_nan",
)
