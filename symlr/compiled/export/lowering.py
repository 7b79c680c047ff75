"""Reduce a formula to what every language has. Roots, sums and cases become routines of their own."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count

import numpy as np
import sympy as sp

from symlr.compiled.export import special
from symlr.compiled.export.languages import is_free, python
from symlr.compiled.export.program import Bracket, Instruction, Let, Nested, Program, Return, Routine
from symlr.compiled.export.rounding import ROUNDING, absolute, rounding_error
from symlr.compiled.export.spelling import FUNCTIONS
from symlr.compiled.formula import NotVectorisableError, constant
from symlr.language.functions import primitive_of
from symlr.language.symbols import y
from symlr.precise.evaluate import Scope
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import Preimage, as_preimage, is_closed, replace_free
from symlr.symbolic.algebra.tidy import size

_SHORT = 10  # the size up to which a constant stays a formula
_FEWEST_TERMS, _MOST_TERMS = 30, 3000  # on each side of a sum
_NEGLIGIBLE_TAIL = 1e-16  # of a sum, beside the total of its terms' moduli
_LONG = 60  # the size past which the repeated parts of a formula get names
_WIDEST_BRACKET = 1e300  # in which a root is sought

PROMISED = 1e-8  # the relative error past which a checked formula gives nan
NUDGE = 2.0**-10  # the relative change of an input by which a formula's sensitivity to it is measured
NEIGHBOUR = 1e-4  # the weight of the value at another output, as a floor for the error at a zero of the formula
_NEGLIGIBLE = 1e-275  # an error that underflow alone accounts for
_OVERFLOW = 1e308


class Checked(sp.Expr):
    """``Checked(formula, inputs, neighbour)`` is the formula, or nan where rounding may have spoilt it.

    Beside a zero no relative accuracy can be had. There the error is weighed against the formula's change with each
    of its `inputs`, and its change from y to `neighbour`.
    """

    is_commutative = True


class Lowering:
    """Rewrites formulas in y and the parameters, and collects the routines that they call."""

    def __init__(self, function: str, parameters: Sequence[sp.Symbol], scope: Scope) -> None:
        self.helpers: list[Routine] = []
        self._scope, self._taken = scope, {"y", function}
        # Julia's helpers are global, and those of the score and of some g_k may be loaded together.
        self._prefix = "" if function == "score" else f"{function}_"
        self._variables = {y: sp.Symbol("y")}
        # A name that a language cannot take is replaced, so nothing that a user typed can become code.
        for symbol in sorted(parameters, key=lambda s: not is_free(s.name)):
            wishes = (symbol.name, symbol.name + "_", "parameter")
            self._variables[symbol] = self.fresh(next(filter(is_free, wishes)))
        self.arguments = [self._variables[symbol] for symbol in (y, *parameters)]
        self._locals: dict[str, sp.Symbol] = {}
        self._done: dict[sp.Basic, sp.Expr] = {}
        self._special: dict[str, sp.FunctionClass] = {}

    def fresh(self, wish: str) -> sp.Symbol:
        """Return a name that nothing else has."""
        name = wish if wish not in self._taken else next(n for i in count(2) if (n := f"{wish}{i}") not in self._taken)
        self._taken.add(name)
        return sp.Symbol(name)

    def local(self, wishes: str) -> list[sp.Symbol]:
        """Return variables for use within a routine."""
        self._locals |= {wish: self.fresh(wish) for wish in wishes.split() if wish not in self._locals}
        return [self._locals[wish] for wish in wishes.split()]

    def define(
        self,
        wish: str,
        arguments: Sequence[sp.Symbol],
        body: Sequence[Instruction],
        remark: str = "",
        numbers: Sequence[float] = (),
    ) -> sp.FunctionClass:
        """Add a routine, and return the function that calls it."""
        self.helpers.append(Routine(self.fresh(self._prefix + wish).name, arguments, body, remark, numbers))
        return sp.Function(self.helpers[-1].name)

    def returned(self, e: sp.Expr) -> list[Instruction]:
        """Return statements that compute a formula, with each root and each sum found once."""
        names = (self.local(f"t{i}")[0] for i in count(1))
        lowered = self(e)
        calls = {helper.name for helper in self.helpers}
        costly = any(type(f).__name__ in calls for f in lowered.atoms(sp.Function)) or size(lowered) > _LONG
        steps, (result,) = sp.cse(lowered, names) if costly else ([], [lowered])
        return [*(Let(*step) for step in steps), Return(result)]

    def __call__(self, e: sp.Basic) -> sp.Expr:
        """Return the formula in the exported names and functions."""
        if e not in self._done:
            self._done[e] = self._lowered(e)
        return self._done[e]

    def _lowered(self, e: sp.Basic) -> sp.Expr:
        if e.is_Symbol:
            return self._variables.get(e) or self._variables.setdefault(e, self.fresh("n" if e.is_integer else "u"))
        if isinstance(e, sp.Expr) and not e.free_symbols and not _is_plain(e):
            return sp.Float(constant(e, self._scope), 17)
        if not e.args:
            return e
        if (same := _in_common_terms(e)) is not None:
            return self(same)
        if isinstance(e, sp.log) and e.args[0].is_Add and 1 in e.args[0].args:
            return special.log1p(self(e.args[0] - 1))
        if isinstance(e, Checked):
            return self._checked(e)
        if type(e) in special.ROUTINES:
            return self._special_function(e)
        if isinstance(e, Preimage):
            return self._root(e)
        if isinstance(e, sp.Sum) and len(e.limits) == 1:
            return self._sum(e)
        if isinstance(e, sp.Piecewise):
            return self._cases(e)
        if e.is_Add or e.is_Mul or e.is_Pow or isinstance(e, sp.And | sp.Or | Bracket):
            return e.func(*map(self, e.args))
        if isinstance(e, sp.Rel) or type(e).__name__ in FUNCTIONS:
            return e.func(*map(self, e.args), evaluate=False)
        raise NotVectorisableError(f"{type(e).__name__} has no counterpart in the exported languages.")

    def _needs(self, parts: Iterable[sp.Basic], bound: sp.Symbol | None = None) -> list[sp.Symbol]:
        return sorted({self(symbol) for part in parts for symbol in part.free_symbols if symbol != bound}, key=str)

    def _body(self, e: sp.Expr) -> list[Instruction]:
        if not isinstance(e, sp.Piecewise):
            return self.returned(e)
        body: list[Instruction] = []
        for value, holds in e.args:
            body += self.returned(value) if holds is sp.true else [Nested("if", self(holds), self.returned(value))]
        return body if isinstance(body[-1], Return) else [*body, Return(sp.nan)]

    def _cases(self, e: sp.Piecewise) -> sp.Expr:
        return self.define("cases", self._needs([e]), self._body(e))(*self._needs([e]))

    def _special_function(self, e: sp.Expr) -> sp.Expr:
        if isinstance(e, sp.polygamma):  # each order has a routine of its own
            definition, arguments = special.polygamma(self.local, int(e.args[0])), e.args[1:]
        else:
            definition, arguments = special.ROUTINES[type(e)](self.local), e.args
        if definition[0] not in self._special:
            self._special[definition[0]] = self.define(*definition)
        return self._special[definition[0]](*map(self, arguments))

    def _checked(self, e: Checked) -> sp.Expr:
        formula, inputs, neighbour = e.args
        needs = self._needs([formula])
        compute = self.define("formula", needs, self._body(formula))
        remark = "A bound on the rounding error of that formula, in units of 2^-53."
        bound = self.define("rounding", needs, self._body(rounding_error(formula)), remark)
        value, doubt, scale = self.local("value doubt scale")

        def change(variable: sp.Symbol, to: sp.Expr) -> sp.Expr:
            return absolute(compute(*(self(to) if name == self(variable) else name for name in needs)) - value)

        changes = [change(variable, variable * (1 + NUDGE)) / NUDGE for variable in inputs]
        changes += [NEIGHBOUR * change(y, neighbour)] if formula.has(y) else []
        accept = Nested("if", (doubt < PROMISED * scale + _NEGLIGIBLE) & (scale < _OVERFLOW), [Return(value)])
        body: list[Instruction] = [Let(value, compute(*needs)), Let(doubt, ROUNDING * bound(*needs))]
        body += [Let(scale, absolute(value)), accept]
        for more in changes:
            body += [Let(scale, scale + more), accept]
        remark = "The formula, unless its error may be large beside its value and beside its change with the inputs."
        arguments = self._needs([e])
        return self.define("checked", arguments, [*body, Return(sp.nan)], remark)(*arguments)

    def _root(self, e: Preimage) -> sp.Expr:
        function, value, lo, hi = e.args
        (bound,), others = function.variables, self._needs([function])
        if function not in self._done:
            self._done[function] = self.define("h", [self(bound), *others], self.returned(function.expr))
        target, a, b, sense, middle, step = self.local("target a b sense middle step")

        def h(point: sp.Expr) -> sp.Expr:
            return self._done[function](point, *others)

        def short(point: sp.Expr) -> sp.Expr:
            return sense * (target - h(point))

        start = self(lo) if not lo.is_infinite else sp.S.NegativeOne if hi.is_infinite else self(hi) - 1
        body: list[Instruction] = [Let(a, start), Let(b, a + 2 if hi.is_infinite else self(hi))]
        body.append(Let(sense, sp.sign(h((a + 2 * b) / 3) - h((2 * a + b) / 3), evaluate=False)))
        if lo.is_infinite:
            body.append(Nested("while", (short(a) < 0) & (a > -_WIDEST_BRACKET), [Let(a, 2 * a - b)]))
        if hi.is_infinite:
            body.append(Nested("while", (short(b) > 0) & (b < _WIDEST_BRACKET), [Let(b, 2 * b - a)]))
        halve: list[Instruction] = [Let(step, short(middle)), Nested("if", step >= 0, [Let(a, middle)])]
        halve += [
            Nested("if", step <= 0, [Let(b, middle)]),
            Nested("if", sp.Ne(step, step, evaluate=False), [Return(sp.nan)]),
        ]
        centre = Let(middle, (a + b) / 2)
        body += [centre, Nested("while", (a < middle) & (middle < b), [*halve, centre]), Return(middle)]
        needs = self._needs([function, lo, hi])
        remark = "The point at which a monotone function takes the target, by bisection."
        return self.define("root", [target, *needs], body, remark)(self(value), *needs)

    def _sum(self, e: sp.Sum) -> sp.Expr:
        ((bound, first, last),), needs = e.limits, self._needs([e])
        others = self._needs([e.function], bound)
        term = self.define("term", [self(bound), *others], self.returned(e.function))
        total, moduli, step, latest = self.local("total moduli step latest")
        start = next((end for end in (first, last) if not end.is_infinite), sp.S.Zero)
        body: list[Instruction] = [Let(total, term(self(start), *others)), Let(moduli, sp.Abs(total))]
        for direction, end in ((1, last), (-1, first)):
            if end == start:
                continue
            goes_on = (step <= _FEWEST_TERMS) | (sp.Abs(latest) * step >= moduli * _NEGLIGIBLE_TAIL)
            add: list[Instruction] = [Let(latest, term(self(start) + direction * step, *others))]
            add += [Let(total, total + latest), Let(moduli, moduli + sp.Abs(latest)), Let(step, step + 1)]
            if end.is_infinite:
                add.append(Nested("if", step > _MOST_TERMS, [Return(sp.nan)]))
            body += [Let(step, sp.S.One), Let(latest, total)]
            body.append(Nested("while", goes_on if end.is_infinite else step <= self(end - start), add))
        return self.define("series", needs, [*body, Return(total)], "A sum, until its terms are negligible.")(*needs)


def in_doubles(formula: sp.Expr, parameters: Sequence[sp.Symbol], scope: Scope) -> Callable[..., Array] | None:
    """Return a function of y and the parameters as the exported Python computes it; None if it cannot be exported."""
    names = {symbol: sp.Symbol(f"p{i}", **symbol.assumptions0) for i, symbol in enumerate(parameters)}
    lower = Lowering("f", list(names.values()), scope)
    try:
        body = lower.returned(replace_free(formula, dict(names)))
    except NotVectorisableError:
        return None
    return runnable(Routine("f", lower.arguments, body), lower.helpers)


def runnable(main: Routine, helpers: list[Routine]) -> Callable[..., Array]:
    """Return a routine as the exported Python computes it. Of the user's text it holds only names that `is_free`."""
    space: dict[str, Callable[..., Array]] = {}
    exec(python(Program(main, helpers)), space)

    def function(*arrays: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(space[main.name](*arrays), float)

    return function


def _is_plain(e: sp.Expr) -> bool:
    """Whether a constant can be computed as it reads, with no fear of overflow or of cancellation."""
    if e.is_Number or e in (sp.pi, sp.E):
        return True
    known = all(type(f).__name__ in FUNCTIONS for f in e.atoms(sp.Function)) and e.atoms(sp.NumberSymbol) <= {
        sp.pi,
        sp.E,
    }
    return known and is_closed(e) and size(e) <= _SHORT and not e.has(sp.Add, sp.gamma, sp.exp)


def _in_common_terms(e: sp.Basic) -> sp.Expr | None:
    """Rewrite a function that some language lacks."""
    if isinstance(e, sp.LambertW | sp.erfinv | sp.erfcinv):
        return as_preimage(e)
    if isinstance(e, sp.besseli | sp.besselk):
        scaled, exponent = special.scaled_bessel(e)
        return scaled * sp.exp(exponent)
    if isinstance(e, sp.Not | sp.ITE):
        return e.to_nnf(simplify=False)
    row = primitive_of(e)
    return row.plainly(*e.args) if row and row.plainly and not row.exported else None
