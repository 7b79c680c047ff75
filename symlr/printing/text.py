"""Formulas as plain text in sympy's syntax, in the order a person would write them."""

import builtins
import keyword

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from symlr.language.declarations import with_primes
from symlr.printing.normal import with_normal_law
from symlr.symbolic.algebra import term_order


def text(expression: sp.Basic, *, exact_names: bool = False) -> str:
    """Return the expression as text.

    With `exact_names`, a parameter that ``sympify`` would take for something else is written ``Symbol('beta')``.
    Without it, a derivative is written f'(0), an equation with its sign, and a likelihood as p(y|w).

    >>> y, mu, sigma = sp.symbols("y mu sigma")
    >>> text((y - mu) / sigma**2), text(y**2 / 2 - sp.S.Half), text(sp.sqrt(2 / sp.pi) * y)
    ('(y - mu)/sigma**2', '(y**2 - 1)/2', 'sqrt(2/pi)*y')
    """
    shown = term_order.with_odd_functions_turned(expression if exact_names else with_primes(expression))
    printer = _TextPrinter(expression, exact_names)
    if isinstance(shown, sp.Eq) and not exact_names:
        return " = ".join(map(printer.doprint, shown.args))
    return printer.doprint(shown)


def readable(expression: sp.Basic) -> str:
    """Return the expression as text for people, with ``Phi`` and ``phi`` where they make it shorter.

    >>> readable(sp.erfc(-sp.Symbol("t") / sp.sqrt(2)) / 2)
    'Phi(t)'
    """
    return text(with_normal_law(expression))


def _is_misread(name: str) -> bool:
    return not name.isidentifier() or keyword.iskeyword(name) or hasattr(sp, name) or hasattr(builtins, name)


class _TextPrinter(StrPrinter):
    def __init__(self, expression: sp.Basic, exact_names: bool) -> None:
        super().__init__()
        symbols = expression.atoms(sp.Symbol)
        self._bound = term_order.bound_names(expression.atoms(sp.Dummy), (s.name for s in symbols if not s.is_Dummy))
        self._exact_names = exact_names

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        return f"Symbol({symbol.name!r})" if self._exact_names and _is_misread(symbol.name) else symbol.name

    def _print_Dummy(self, dummy: sp.Dummy) -> str:
        return self._bound[dummy]

    def _print_Add(self, total: sp.Expr) -> str:
        if term_order.common_denominator(total) != 1:
            return self._print_Mul(total)
        signed = "".join(f" {'-' if minus else '+'} {self._print(term)}" for minus, term in term_order.terms(total))
        return signed[3:] if signed[1] == "+" else "-" + signed[3:]

    def _print_Mul(self, product: sp.Expr) -> str:
        negative, top, bottom = term_order.fraction(product)
        above, below = ("*".join(self.parenthesize(f, PRECEDENCE["Add"]) for f in side) for side in (top, bottom))
        numerator = "-" * negative + (above or "1")
        if not bottom:
            return numerator
        return f"{numerator}/({below})" if len(bottom) > 1 else f"{numerator}/{below}"

    def _print_Pow(self, power: sp.Expr) -> str:
        if power.exp.is_Rational and power.exp.is_negative:
            return self._print_Mul(power)
        if power.exp == sp.S.Half:
            return f"sqrt({self._print(power.base)})"
        return "**".join(self.parenthesize(part, PRECEDENCE["Pow"]) for part in (term_order.base_of(power), power.exp))

    def _print_Function(self, call: sp.Expr) -> str:
        name = call.func.__name__
        if self._exact_names and isinstance(call, AppliedUndef) and _is_misread(name):
            name = f"Function({name!r})"
        is_conditional = getattr(call, "is_conditional", False) and not self._exact_names
        return f"{name}({self.stringify(term_order.arguments(call), '|' if is_conditional else ', ')})"

    _print_LatticeOp = _print_Function
