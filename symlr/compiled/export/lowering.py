"""Lowering: a formula reduced to what every language has, which is arithmetic, elementary functions and calls.

Whatever else a formula holds becomes a routine of the `program`: cases become ``if``, an implicit root a bisection, a
series a loop, and a special function the routine that `special` has for it.

>>> from symlr.compiled.export.languages import c
>>> lower = Lowering("score", [], Scope())
>>> main = Routine("score", lower.arguments, lower.returned(sp.log(1 + y**2)))
>>> c(Program(main, lower.helpers)).splitlines()[-2]
'    return log1p(pow(y, 2.0));'
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, count

import numpy as np
import sympy as sp

from symlr.compiled.export import special
from symlr.compiled.export.languages import is_free, python
from symlr.compiled.export.program import Instruction, Let, Nested, Program, Return, Routine, is_nan
from symlr.compiled.export.rounding import ROUNDING, absolute, rounding_error
from symlr.compiled.export.spelling import FUNCTIONS
from symlr.compiled.formula import NotVectorisableError, constant
from symlr.language.symbols import y
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.stable.nodes import Bracket
from symlr.symbolic.algebra.implicit import Preimage, is_closed, replace_free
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

    Near a zero no relative accuracy can be had. There the error is weighed against the formula's change with each
    of its `inputs`, and its change from y to `neighbour`, which is another possible output.
    """

    is_commutative = True


class Lowering:
    """Lowers formulas in y and the parameters, for one exported `function`.

    Attributes
    ----------
    arguments
        The exported names of y and of the parameters.
    helpers
        The routines that have been defined so far, each before its callers.
    """

    def __init__(self, function: str, parameters: Sequence[sp.Symbol], scope: Scope) -> None:
        self.helpers: list[Routine] = []
        self._scope, self._taken = scope, {"y", function}
        # Julia's helpers are global, and those of the score and of some g_k may be loaded together.
        self._prefix = "" if function == "score" else f"{function}_"
        self._variables = {y: sp.Symbol("y")}
        # A name that a language cannot take is replaced, so nothing that a user typed can become code.
        for symbol in sorted(parameters, key=lambda s: not is_free(s.name)):
            wishes = (symbol.name, symbol.name + "_", "parameter")
            self._variables[symbol] = self._fresh(next(filter(is_free, wishes)))
        self.arguments = [self._variables[symbol] for symbol in (y, *parameters)]
        self._locals: dict[str, sp.Symbol] = {}
        self._done: dict[sp.Basic, sp.Expr] = {}
        self._special: dict[str, sp.FunctionClass] = {}  # the special functions that are defined, by name

    def _fresh(self, wish: str) -> sp.Symbol:
        """Return a name that nothing else has: the wish, or else the wish with a number."""
        candidates = chain([wish], (f"{wish}{i}" for i in count(2)))
        name = next(name for name in candidates if name not in self._taken)
        self._taken.add(name)
        return sp.Symbol(name)

    def local(self, wishes: str) -> list[sp.Symbol]:
        """Return variables for use within a routine, for names separated by spaces. No parameter has their names."""
        self._locals |= {wish: self._fresh(wish) for wish in wishes.split() if wish not in self._locals}
        return [self._locals[wish] for wish in wishes.split()]

    def define(
        self,
        wish: str,
        arguments: Sequence[sp.Symbol],
        body: Sequence[Instruction],
        remark: str = "",
        numbers: Sequence[float] = (),
    ) -> sp.FunctionClass:
        """Add a `Routine` to the helpers, and return the function that calls it."""
        self.helpers.append(Routine(self._fresh(self._prefix + wish).name, arguments, body, remark, numbers))
        return sp.Function(self.helpers[-1].name)

    def returned(self, e: sp.Expr) -> list[Instruction]:
        """Return statements that compute a formula. If it is long or calls a helper, its repeated parts get names."""
        lowered = self(e)
        helpers = {helper.name for helper in self.helpers}
        calls_helper = any(type(call).__name__ in helpers for call in lowered.atoms(sp.Function))
        if not calls_helper and size(lowered) <= _LONG:
            return [Return(lowered)]
        repeated, (result,) = sp.cse(lowered, (self.local(f"t{i}")[0] for i in count(1)))
        return [*(Let(name, value) for name, value in repeated), Return(result)]

    def body(self, e: sp.Expr) -> list[Instruction]:
        """Return the same, with an ``if`` for each case of a formula that has cases."""
        if not isinstance(e, sp.Piecewise):
            return self.returned(e)
        statements: list[Instruction] = []
        for value, holds in e.args:
            if holds is sp.true:
                return statements + self.returned(value)
            statements += self.branch(holds, value)
        return [*statements, Return(sp.nan)]

    def branch(self, holds: sp.Basic, value: sp.Expr) -> list[Instruction]:
        """Return the statements for one case."""
        return [Nested("if", self(holds), self.returned(value))]

    def __call__(self, e: sp.Basic) -> sp.Expr:
        """Return the formula in the exported names and functions."""
        if e not in self._done:
            self._done[e] = self._lowered(e)
        return self._done[e]

    def _lowered(self, e: sp.Basic) -> sp.Expr:
        """Lower the outermost operation. It raises `NotVectorisableError` for one that no routine stands for.

        A constant becomes a float unless it is short and safe, so that √2 stays readable and Γ(200)/Γ(199) does not
        overflow.
        """
        if e.is_Symbol:
            if e not in self._variables:  # it is bound by a sum or by a root
                self._variables[e] = self._fresh("n" if e.is_integer else "u")
            return self._variables[e]
        if isinstance(e, sp.Expr) and not e.free_symbols and not _is_plain(e):
            return sp.Float(constant(e, self._scope), 17)
        if not e.args:
            return e
        if (same := special.in_common_terms(e)) is not None:
            return self(same)
        if isinstance(e, Checked):
            return self._checked(e)
        if isinstance(e, sp.polygamma):  # each order has a routine of its own
            return self._special_call(special.polygamma(self.local, int(e.args[0])), e.args[1:])
        if type(e) in special.ROUTINES:
            return self._special_call(special.ROUTINES[type(e)](self.local), e.args)
        if isinstance(e, Preimage):
            return self._root(e)
        if isinstance(e, sp.Sum) and len(e.limits) == 1:
            return self._series(e)
        if isinstance(e, sp.Piecewise):
            needs = self._needs([e])
            return self.define("cases", needs, self.body(e))(*needs)
        if e.is_Add or e.is_Mul or e.is_Pow or isinstance(e, sp.And | sp.Or | Bracket):
            return e.func(*map(self, e.args))
        if isinstance(e, sp.Rel) or type(e).__name__ in FUNCTIONS:
            return e.func(*map(self, e.args), evaluate=False)
        raise NotVectorisableError(f"{type(e).__name__} has no counterpart in the exported languages.")

    def _needs(self, parts: Iterable[sp.Basic], bound: sp.Symbol | None = None) -> list[sp.Symbol]:
        """Return the variables that a routine for some formulas must be passed, apart from one that it binds."""
        return sorted(map(self, sp.Tuple(*parts).free_symbols - {bound}), key=str)

    def _special_call(self, routine: Routine, arguments: Sequence[sp.Expr]) -> sp.Expr:
        """Return a call of a special function's routine, which is defined on first use."""
        if routine.name not in self._special:
            self._special[routine.name] = self.define(*routine)
        return self._special[routine.name](*map(self, arguments))

    def _checked(self, e: Checked) -> sp.Expr:
        """Define routines for the formula and for its error bound, and a third that accepts the value or gives nan.

        The error is first compared with the value alone. Only if that fails is each change of the formula added to
        the scale, since every one costs another evaluation.
        """
        formula, inputs, neighbour = e.args
        needs = self._needs([formula])
        compute = self.define("formula", needs, self.body(formula))
        remark = "A bound on the rounding error of that formula, in units of 2^-53."
        bound = self.define("rounding", needs, self.body(rounding_error(formula)), remark)
        value, doubt, scale = self.local("value doubt scale")

        def change(variable: sp.Symbol, to: sp.Expr) -> sp.Expr:
            moved = [self(to) if name == self(variable) else name for name in needs]
            return absolute(compute(*moved) - value)

        changes = [change(variable, variable * (1 + NUDGE)) / NUDGE for variable in inputs]
        if formula.has(y):
            changes.append(NEIGHBOUR * change(y, neighbour))
        accept = Nested("if", (doubt < PROMISED * scale + _NEGLIGIBLE) & (scale < _OVERFLOW), [Return(value)])
        body: list[Instruction] = [Let(value, compute(*needs)), Let(doubt, ROUNDING * bound(*needs))]
        body += [Let(scale, absolute(value)), accept]
        for more in changes:
            body += [Let(scale, scale + more), accept]
        remark = "The formula, unless its error may be large beside its value and beside its change with the inputs."
        arguments = self._needs([e])
        return self.define("checked", arguments, [*body, Return(sp.nan)], remark)(*arguments)

    def _root(self, e: Preimage) -> sp.Expr:
        """Define a routine that solves h(u) = target between lo and hi, by bisection down to neighbouring floats.

        Newton's method would be quicker, but bisection needs no derivative and cannot fail for a monotone h. The score
        of ``(z + w)**3 + a*(z + w)`` can be exported so, for any a > 0.
        """
        function, value, lo, hi = e.args
        (u,), others = function.variables, self._needs([function])
        if function not in self._done:  # several roots may share one h
            self._done[function] = self.define("h", [self(u), *others], self.returned(function.expr))
        target, a, b, direction, middle, gap = self.local("target a b direction middle gap")

        def h(point: sp.Expr) -> sp.Expr:
            return self._done[function](point, *others)

        def shortfall(point: sp.Expr) -> sp.Expr:
            """Return what is positive to the left of the root, whether h rises or falls."""
            return direction * (target - h(point))

        # The bracket [a, b] starts short on an unbounded side, and doubles until it holds the root.
        if not lo.is_infinite:
            start = self(lo)
        elif not hi.is_infinite:
            start = self(hi) - 1
        else:
            start = sp.S.NegativeOne
        body: list[Instruction] = [
            Let(a, start),
            Let(b, a + 2 if hi.is_infinite else self(hi)),
            Let(direction, sp.sign(h((a + 2 * b) / 3) - h((2 * a + b) / 3), evaluate=False)),
        ]
        if lo.is_infinite:
            body.append(Nested("while", (shortfall(a) < 0) & (a > -_WIDEST_BRACKET), [Let(a, 2 * a - b)]))
        if hi.is_infinite:
            body.append(Nested("while", (shortfall(b) > 0) & (b < _WIDEST_BRACKET), [Let(b, 2 * b - a)]))
        halve: list[Instruction] = [
            Let(gap, shortfall(middle)),
            Nested("if", gap >= 0, [Let(a, middle)]),
            Nested("if", gap <= 0, [Let(b, middle)]),
            Nested("if", is_nan(gap), [Return(sp.nan)]),
            Let(middle, (a + b) / 2),
        ]
        body += [Let(middle, (a + b) / 2), Nested("while", (a < middle) & (middle < b), halve), Return(middle)]
        needs = self._needs([function, lo, hi])
        remark = "The point at which a monotone function takes the target, by bisection."
        return self.define("root", [target, *needs], body, remark)(self(value), *needs)

    def _series(self, e: sp.Sum) -> sp.Expr:
        """Define a routine that adds the terms outwards from a finite end, or from zero if there is none.

        An infinite side stops once its terms are negligible beside the sum of all moduli, and gives nan if they never
        are. The wrapped normal density Σ_n φ(y + nm) runs in both directions.
        """
        ((n, first, last),), needs = e.limits, self._needs([e])
        others = self._needs([e.function], n)
        term = self.define("term", [self(n), *others], self.returned(e.function))
        total, moduli, k, latest = self.local("total moduli k latest")
        start = next((end for end in (first, last) if not end.is_infinite), sp.S.Zero)
        body: list[Instruction] = [Let(total, term(self(start), *others)), Let(moduli, sp.Abs(total))]
        for direction, end in ((1, last), (-1, first)):
            if end == start:
                continue
            add: list[Instruction] = [
                Let(latest, term(self(start) + direction * k, *others)),
                Let(total, total + latest),
                Let(moduli, moduli + sp.Abs(latest)),
                Let(k, k + 1),
            ]
            if end.is_infinite:
                # k times the latest term stands for all that follow, so that a slow series is not cut short.
                goes_on = (k <= _FEWEST_TERMS) | (sp.Abs(latest) * k >= moduli * _NEGLIGIBLE_TAIL)
                add.append(Nested("if", k > _MOST_TERMS, [Return(sp.nan)]))
            else:
                goes_on = k <= self(end - start)
            body += [Let(k, sp.S.One), Let(latest, total), Nested("while", goes_on, add)]
        return self.define("series", needs, [*body, Return(total)], "A sum, until its terms are negligible.")(*needs)


def _is_plain(e: sp.Expr) -> bool:
    """Whether a constant can be computed as it reads, as √2 can, with no fear of overflow or of cancellation."""
    if e.is_Number or e in (sp.pi, sp.E):
        return True
    has_known_functions = all(type(call).__name__ in FUNCTIONS for call in e.atoms(sp.Function))
    has_known_constants = e.atoms(sp.NumberSymbol) <= {sp.pi, sp.E}
    is_tame = is_closed(e) and not e.has(sp.Add, sp.gamma, sp.exp)
    return has_known_functions and has_known_constants and is_tame and size(e) <= _SHORT


def as_exported(formula: sp.Expr, parameters: Sequence[sp.Symbol], scope: Scope) -> Callable[..., Array] | None:
    """Return a function of y and the parameters as the exported Python computes it; None if it cannot be exported.

    This is how a candidate is tested: by running the very code that would be handed over, and not numpy's reading of
    the same formula.
    """
    names = {symbol: sp.Symbol(f"p{i}", **symbol.assumptions0) for i, symbol in enumerate(parameters)}
    lower = Lowering("f", list(names.values()), scope)
    try:
        body = lower.returned(replace_free(formula, dict(names)))
    except NotVectorisableError:
        return None
    return runnable(Program(Routine("f", lower.arguments, body), lower.helpers))


def runnable(program: Program) -> Callable[..., Array]:
    """Return a program as the exported Python computes it. Of the user's text it holds only names that `is_free`."""
    space: dict[str, Callable[..., Array]] = {}
    exec(python(Program(program.main, program.helpers)), space)  # without the remarks, which quote the user

    def function(*arrays: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(space[program.main.name](*arrays), float)

    return function
