"""One expression as one line of LaTeX."""

import re
from collections.abc import Iterable, Sequence

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.functions.elementary.trigonometric import TrigonometricFunction
from sympy.printing.latex import LatexPrinter

from symlr.language.arbitrary import Applied
from symlr.language.declarations import with_primes
from symlr.language.functions import PRIMITIVES
from symlr.printing.latex import names
from symlr.symbolic.algebra import term_order
from symlr.symbolic.algebra.implicit import PreimageSum

_FUNCTIONS = {name: row.latex for name, row in PRIMITIVES.items() if row.latex} | {"Phi": r"\Phi", "phi": r"\phi"}
_POWER_ON_NAME = TrigonometricFunction | HyperbolicFunction | sp.log  # sin²(x)
_CONSTANTS = {sp.pi: r"\pi", sp.E: "e", sp.oo: r"\infty", -sp.oo: r"-\infty", sp.Catalan: r"\mathrm{G}"}
_CONSTANTS |= {sp.EulerGamma: r"\gamma_{\mathrm{E}}", sp.GoldenRatio: r"\varphi", sp.nan: r"\text{undefined}"}
_RELATIONS = {"==": "=", "!=": r"\ne", "<": "<", "<=": r"\le", ">": ">", ">=": r"\ge"}
_TALL = re.compile(r"\\(frac|sum|int|begin|left|binom)")
_OPERATORS = sp.Sum | sp.Integral | PreimageSum
_ENDS_IN_A_BRACKET = sp.Abs | sp.floor | sp.LambertW | sp.besseli | sp.besselk | sp.polygamma | AppliedUndef | Applied
_LONGEST_NUMBER = 40  # digits; a factorial in a normalising constant can run off the page
_SHORT_EXPONENT = 34  # characters of LaTeX up to which an exponential is written as a power of e


def bracketed(tex: str, left: str = "(", right: str = ")") -> str:
    """Put brackets of the right height around some LaTeX."""
    if _TALL.search(tex):
        return rf"\left{left} {tex} \right{right}"
    return f"{left}{tex}{right}" if len(left) == 1 else f"{left} {tex} {right}"


class Printer(LatexPrinter):
    r"""Prints expressions in the given symbols, each of which keeps one look throughout.

    >>> y, mu, sigma = sp.symbols("y mu sigma")
    >>> print(Printer([mu, sigma]).doprint((y - mu) / sigma**2))
    \frac{y - \mu}{\sigma^{2}}
    """

    printmethod = "_symlr_latex"  # so that no class's own `_latex` takes over

    def __init__(self, symbols: Iterable[sp.Symbol]) -> None:
        super().__init__()
        symbols = set(symbols)
        self._names = names.symbols({s.name for s in symbols if not s.is_Dummy})
        self._bound = term_order.bound_names((s for s in symbols if s.is_Dummy), self._names)
        self._raised = False  # in an exponent or a limit, where a fraction takes a slash

    def doprint(self, expression: sp.Basic) -> str:
        """Return the expression on one line, for use inside mathematics."""
        return super().doprint(term_order.with_odd_functions_turned(with_primes(expression)))

    def with_slashes(self, expression: sp.Basic) -> str:
        """Return the same with no fraction that is built up, for a line of text."""
        return self._small(term_order.with_odd_functions_turned(with_primes(expression)))

    def _small(self, e: sp.Basic) -> str:
        before, self._raised = self._raised, True
        try:
            return self._print(e)
        finally:
            self._raised = before

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        return self._names.get(symbol.name) or names.symbol(symbol.name)

    def _print_Dummy(self, dummy: sp.Dummy) -> str:
        if dummy not in self._bound:
            self._bound |= term_order.bound_names([dummy], [*self._names, *self._bound.values()])
        return names.symbol(self._bound[dummy])

    def _print_Rational(self, number: sp.Rational) -> str:
        power = len(str(abs(number.p))) - 1
        if number.q == 1 and power > _LONGEST_NUMBER and abs(number.p) != 10**power:
            digits = str(abs(number.p))
            return rf"{'-' * (number.p < 0)}({digits[0]}.{digits[1:12]}\ldots \times 10^{{{power}}})"
        if number.q == 1:
            return f"10^{{{power}}}" if power > 4 and number == 10**power else str(number.p)
        return self._print_Mul(number)

    _print_Integer = _print_Rational

    def signed_terms(self, total: sp.Expr) -> list[str]:
        """Return the terms of a sum, each but a positive first one with its sign."""
        first, *rest = [("- " if minus else "+ ") + self._term(term) for minus, term in term_order.terms(total)]
        return [first[2:] if first[0] == "+" else "-" + first[2:], *rest]

    def _term(self, term: sp.Expr) -> str:
        return bracketed(self._print(term)) if isinstance(term, sp.Mod) else self._print(term)

    def _print_Add(self, total: sp.Expr) -> str:
        return (
            self._print_Mul(total) if term_order.common_denominator(total) != 1 else " ".join(self.signed_terms(total))
        )

    def _product(self, factors: Sequence[sp.Expr], alone: bool = False) -> str:
        """Join factors. One that stands `alone`, as above a line, needs no brackets."""
        if alone and len(factors) == 1:
            return self._print(factors[0])
        result = ""
        for i, factor in enumerate(factors):
            tex = self._print(factor)
            runs_on = isinstance(factor, _OPERATORS) and (i < len(factors) - 1 or self._raised)
            if runs_on or factor.is_Add or isinstance(factor, sp.Mod | sp.Piecewise):
                tex = bracketed(tex)
            is_word = r"\mathit" in tex[:8] or r"\textit" in tex[:8] or re.search(r"it\{[^{}]*\}\S*$", result)
            needs_gap = is_word or (i and factors[i - 1].is_Pow and factors[i - 1].exp == sp.S.Half)
            if i == 0:
                separator = ""
            elif tex[0].isdigit():  # it would run into the factor before it
                separator = r" \cdot "
            elif needs_gap:
                separator = r" \, "
            else:
                separator = " "
            result += separator + tex
        return result or "1"

    def _print_Mul(self, product: sp.Expr) -> str:
        negative, top, bottom = term_order.fraction(product)
        sign = "-" * negative
        if not bottom:
            return sign + self._product(top)
        if self._raised:
            below = self._product(bottom)
            return f"{sign}{self._product(top)}/{bracketed(below) if len(bottom) > 1 else below}"
        # A constant goes in front of what is tall, and not around it.
        is_short_below = all(f.as_base_exp()[0].is_Atom for f in bottom)
        tall = [
            i
            for i, f in enumerate(top)
            if isinstance(f, _OPERATORS)
            or ((term_order.varies(f) or (f.is_Add and is_short_below)) and self._is_tall(f))
        ]
        ahead = tall and not any(term_order.varies(f) or isinstance(f, _OPERATORS) for f in bottom)
        cut = tall[0] if ahead else len(top)
        front = rf"{sign}\frac{{{self._product(top[:cut], True)}}}{{{self._product(bottom, True)}}}"
        return f"{front} {self._product(top[cut:])}" if top[cut:] else front

    def _is_tall(self, e: sp.Expr) -> bool:
        if isinstance(e, sp.exp):
            return not self._is_short(e.args[0])
        return isinstance(e, sp.Expr) and not e.is_Atom and e.has(sp.Mul) and bool(_TALL.search(self._print(e)))

    def _print_Pow(self, power: sp.Expr) -> str:
        if power.exp.is_Rational and power.exp.is_negative:
            return self._print_Mul(power)
        if power.exp == sp.S.Half:
            is_constant = not term_order.varies(power) and all(
                f.is_Atom or f.is_Pow for f in sp.Mul.make_args(power.base)
            )
            return rf"\sqrt{{{self._small(power.base) if is_constant else self._print(power.base)}}}"
        base, exponent = term_order.base_of(power), self._small(power.exp)
        if isinstance(base, _POWER_ON_NAME) and power.exp.is_Integer:
            return self._call(f"{_FUNCTIONS[type(base).__name__]}^{{{exponent}}}", term_order.arguments(base))
        tex = self._print(base)
        closed = isinstance(base, _ENDS_IN_A_BRACKET) or type(base).__name__ in _FUNCTIONS
        simple = base.is_Symbol or base.is_NumberSymbol or tex.isdigit()
        return f"{tex if simple or closed else bracketed(tex)}^{{{exponent}}}"

    def _is_short(self, exponent: sp.Expr) -> bool:
        tex = re.sub(r"\\[a-zA-Z]+", "x", self._small(exponent))
        return len(tex) <= _SHORT_EXPONENT and tex.count("/") < 3 and not exponent.has(sp.exp, sp.Piecewise)

    def _print_exp(self, e: sp.Expr) -> str:
        return f"e^{{{self._small(e.args[0])}}}" if self._is_short(e.args[0]) else self._call(r"\exp", e.args)

    def _call(self, name: str, arguments: Iterable[sp.Expr]) -> str:
        tex = bracketed(", ".join(map(self._print, arguments)))
        return name + (r"\!" if tex.startswith(r"\left") else "") + tex

    def _print(self, e: sp.Basic, **options: object) -> str:
        if isinstance(e, sp.Atom) and e in _CONSTANTS:
            return _CONSTANTS[e]
        if isinstance(e, Applied):
            name = f"F_{e.function.name}" if e.order < 0 else e.function.spelled(e.order)
            return self._call(names.symbol(name), [e.point])
        if isinstance(e, AppliedUndef) and getattr(e, "is_conditional", False):
            return names.symbol(e.func.__name__) + bracketed(r" \mid ".join(map(self._print, e.args)))
        if isinstance(e, AppliedUndef):
            return self._call(names.symbol(e.func.__name__), e.args)
        if isinstance(e, sp.log) and isinstance(e.args[0], AppliedUndef | Applied):
            return rf"\log {self._print(e.args[0])}"
        if type(e).__name__ in _FUNCTIONS and not (isinstance(e, sp.DiracDelta) and len(e.args) > 1):
            return self._call(_FUNCTIONS[type(e).__name__], term_order.arguments(e))
        return super()._print(e, **options)

    def _print_Float(self, number: sp.Float) -> str:
        return super()._print_Float(number).replace(r".0 \cdot", r" \cdot").replace(r"\cdot", r"\times")

    def _print_Abs(self, e: sp.Expr) -> str:
        return bracketed(self._print(term_order.arguments(e)[0]), r"\lvert", r"\rvert")

    def _print_Heaviside(self, e: sp.Expr) -> str:
        return self._call(r"\operatorname{step}", e.args[:1])

    def _print_Mod(self, e: sp.Expr) -> str:
        return r" \bmod ".join(self._print(a) if a.is_Atom else bracketed(self._print(a)) for a in e.args)

    def _print_LambertW(self, e: sp.Expr) -> str:
        return self._call(f"W_{{{e.args[1] if len(e.args) > 1 else 0}}}", e.args[:1])

    def _print_loggamma(self, e: sp.Expr) -> str:
        return self._call(r"\log \Gamma", e.args)

    def _print_besseli(self, e: sp.Expr) -> str:
        return self._call(f"I_{{{self._small(e.order)}}}", [e.argument])

    def _print_besselk(self, e: sp.Expr) -> str:
        return self._call(f"K_{{{self._small(e.order)}}}", [e.argument])

    def _print_factorial(self, e: sp.Expr) -> str:
        (count,) = e.args
        return (self._print(count) if count.is_Atom else bracketed(self._print(count))) + "!"

    def _print_polygamma(self, e: sp.Expr) -> str:
        return self._call(r"\psi" + ("'" * int(e.args[0]) if e.args[0] < 3 else f"^{{({e.args[0]})}}"), e.args[1:])

    def _print_hyper(self, e: sp.Expr) -> str:
        inside = "; ".join(", ".join(map(self._print, group)) for group in (e.ap, e.bq, [e.argument]))
        return rf"\,{{}}_{{{len(e.ap)}}}F_{{{len(e.bq)}}}{bracketed(inside)}"

    def _body(self, e: sp.Expr) -> str:
        tex = self._print(e)
        return (
            bracketed(tex, "[", "]") if (e.is_Add and term_order.common_denominator(e) == 1) or tex[0] == "-" else tex
        )

    def _print_Sum(self, e: sp.Expr) -> str:
        signs = (rf"\sum_{{{self._print(v)} = {self._small(a)}}}^{{{self._small(b)}}}" for v, a, b in e.limits[::-1])
        return f"{' '.join(signs)} {self._body(e.function)}"

    def _print_Integral(self, e: sp.Expr) -> str:
        tex = self._body(e.function)
        for variable, *ends in e.limits:
            limits = "".join(f"{mark}{{{self._small(end)}}}" for mark, end in zip("_^", ends, strict=False))
            tex = rf"\int{limits} {tex} \, \mathrm{{d}}{self._print(variable)}"
        return tex

    def _print_Preimage(self, e: sp.Expr) -> str:
        function, value, lo, hi = e.args
        (bound,), h = function.args
        place = rf"{self._print(bound)} \in ({self._small(lo)}, {self._small(hi)})"
        equation = bracketed(f"{self._print(h)} = {self._print(value)}", "[", "]")
        return rf"\operatorname*{{root}}_{{{place}}}{equation}"

    def _print_PreimageSum(self, e: sp.Expr) -> str:
        h, f, value, lo = e.args
        among = self._print(h.variables[0]) + ("" if lo.is_infinite else f" > {self._small(lo)}")
        return rf"\sum_{{{among} \,:\, {self._small(h.expr)} = {self._small(value)}}} {self._body(f.expr)}"

    def _print_Relational(self, relation: sp.Basic) -> str:
        relation = _facing(relation)
        return f"{self._print(relation.lhs)} {_RELATIONS[relation.rel_op]} {self._print(relation.rhs)}"

    def _print_And(self, both: sp.Basic) -> str:
        parts = [_facing(part) if isinstance(part, sp.Rel) else part for part in both.args]
        if len(parts) == 2 and all(isinstance(part, sp.Rel) for part in parts) and parts[0].lhs == parts[1].lhs:
            upper, lower = sorted(parts, key=lambda part: part.rel_op)
            if upper.rel_op[0] == "<" and lower.rel_op[0] == ">":
                return f"{self._print(lower.rhs)} {_RELATIONS[lower.rel_op.replace('>', '<')]} {self._print(upper)}"
        return r" \text{ and } ".join(
            bracketed(self._print(p)) if isinstance(p, sp.Or) else self._print(p) for p in parts
        )

    def _print_Or(self, either: sp.Basic) -> str:
        return r" \text{ or } ".join(map(self._print, either.args))

    def _print_Piecewise(self, e: sp.Expr) -> str:
        rows = [(value, r"\text{otherwise}" if holds is sp.true else self._print(holds)) for value, holds in e.args]
        return cases([(self._print(value), where) for value, where in rows])


def cases(rows: Iterable[tuple[str, str]]) -> str:
    """Return a brace over rows of a value and where it holds."""
    lines = [(r"\displaystyle " if _TALL.search(value) else "") + f"{value} & {where}" for value, where in rows]
    gap = r" \\[2.5ex] " if any(map(_TALL.search, lines)) else r" \\ "
    return rf"\begin{{cases}} {gap.join(lines)} \end{{cases}}"


def _facing(relation: sp.Basic) -> sp.Basic:
    """Put the leading variable alone on the left where it occurs as a plain term: ``y >= w`` for ``w - y <= 0``."""
    if relation.lhs.is_Symbol or not (relation.lhs.is_Add and relation.rhs == 0):
        return relation
    difference = term_order.oriented(relation.lhs)
    lead = term_order.terms(difference)[0][1]
    if not lead.is_Symbol or lead not in difference.args:
        return relation
    kind = relation.func if difference == relation.lhs else relation.reversed.func
    return kind(lead, lead - difference, evaluate=False)
