"""The symbols in which results are handed to the user.

Inside, each symbol carries its sign. To sympy such a symbol differs from ``Symbol("nu")``, so that substituting or
differentiating by name would silently do nothing. Results therefore hold plain symbols, or the user's own.
"""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import sympy as sp

from symlr.language.symbols import VARIABLES
from symlr.symbolic.algebra.implicit import ComparablePreimage, Preimage, Unevaluated, roots_to_compare
from symlr.symbolic.algebra.term_order import bound_names
from symlr.symbolic.algebra.terms import READABLE, size

KEPT_AS_WRITTEN = (
    sp.Abs,
    sp.sign,
    sp.Max,
    sp.Min,
    sp.Piecewise,
    sp.Rel,
)  # which sympy would rewrite for complex values


def own_symbols(sources: Iterable[Any]) -> dict[str, sp.Symbol]:
    """Return the symbols in the sympy objects that a user passed, by name."""
    found: dict[str, sp.Symbol] = {}
    for source in sources:
        if isinstance(source, list | tuple):
            found |= own_symbols(source)
        elif isinstance(source, sp.Basic):
            for symbol in source.atoms(sp.Symbol):
                # A sign on y or w is not an assumption that symlr made, and sympy would simplify by it.
                if symbol.name not in VARIABLES or symbol in (VARIABLES[symbol.name], sp.Symbol(symbol.name)):
                    found[symbol.name] = symbol
    return found


def handed_over(expression: sp.Expr, own: Mapping[str, sp.Symbol]) -> sp.Expr:
    """Return the expression in the user's symbols, with a letter for each bound variable."""
    free = [symbol for symbol in expression.atoms(sp.Symbol) if not symbol.is_Dummy]
    done: dict[sp.Basic, sp.Basic] = {symbol: own.get(symbol.name, sp.Symbol(symbol.name)) for symbol in free}
    for dummy, name in bound_names(expression.atoms(sp.Dummy), {*own, *(symbol.name for symbol in free)}).items():
        done[dummy] = sp.Symbol(name, **dummy.assumptions0)

    comparable = roots_to_compare(expression)

    def rebuilt(e: sp.Basic) -> sp.Basic:
        if e not in done:
            arguments = tuple(map(rebuilt, e.args))
            options = {"evaluate": False} if isinstance(e, KEPT_AS_WRITTEN) else {}
            function = ComparablePreimage if e in comparable else e.func
            done[e] = e if (function, arguments) == (e.func, e.args) else function(*arguments, **options)
        return done[e]

    return rebuilt(expression)


class NamedRoots(Unevaluated, sp.Subs):
    """A sympy ``Subs`` that writes each implicit root of a long formula once. ``doit`` puts them back in."""

    def doit(self, **hints: object) -> sp.Expr:
        """Return the formula with its roots written out. Its integrals stay as they are."""
        return self.expr.xreplace(dict(zip(self.variables, self.point, strict=True)))

    def _eval_evalf(self, bits: int) -> sp.Expr:
        return self.doit()._evalf(bits)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return self.doit().diff(symbol)


NamedRoots.__name__ = sp.Subs.__name__  # for printing; pickling goes by the qualified name


def with_roots_named(constant: sp.Expr) -> sp.Expr:
    """Return a formula that has been handed over, with c_1, c_2, ... for its repeated roots if it is long."""
    if size(constant) <= READABLE or isinstance(constant, sp.Piecewise):
        return constant
    uses: dict[tuple[sp.Expr, ...], list[Preimage]] = {}
    parts, parameters = sp.preorder_traversal(constant), constant.free_symbols
    for part in parts:
        if isinstance(part, Preimage) and part.free_symbols <= parameters:
            uses.setdefault(part.spelling, []).append(part)
            parts.skip()
    repeated = [forms for forms in uses.values() if len(forms) > 1]
    taken = {symbol.name.replace("_", "") for symbol in constant.atoms(sp.Symbol)}
    letters = (sp.Symbol(f"c_{i}", real=True) for i in count(1) if f"c{i}" not in taken)
    forms_of = dict(zip(letters, repeated, strict=False))
    named = constant.xreplace({form: letter for letter, forms in forms_of.items() for form in forms})
    # sympy can decide a comparison only with a root that admits to being a number.
    roots = [max(forms, key=lambda form: isinstance(form, ComparablePreimage)) for forms in repeated]
    return NamedRoots(named, list(forms_of), roots)
