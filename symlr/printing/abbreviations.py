"""Short names for the implicit roots of a formula, and for its long or repeated parts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import count
from typing import NamedTuple

import sympy as sp
from sympy.core.function import AppliedUndef

from symlr.language.arbitrary import Applied, functions_of
from symlr.language.symbols import x, y
from symlr.precise.nodes import BOUND
from symlr.printing.normal import Phi, phi, with_normal_law
from symlr.symbolic.algebra.implicit import Preimage, PreimageSum, is_closed, replace_free
from symlr.symbolic.algebra.term_order import fraction, varies
from symlr.symbolic.algebra.tidy import size
from symlr.symbolic.channel.images import Pushforward

# Both are in units of `size`, in which (t − μ)/σ is about 5 and a name costs the reader a line.
_WORTH_A_NAME = 12  # what naming a repeated part must save
_SMALLEST_PART = 5
_FEW_NAMES = 8  # of repeated parts; a reader keeps no more in mind
_UNREADABLE, _MOST_NAMES = 250, 60  # a formula of this size fills five lines, and gets more names, up to so many


class Root(NamedTuple):
    """`name` is the `variable` between `lo` and `hi` at which `function` equals `value`."""

    name: sp.Expr
    variable: sp.Symbol
    function: sp.Expr
    value: sp.Expr
    lo: sp.Expr
    hi: sp.Expr


class Definition(NamedTuple):
    """`name` stands for `part`."""

    name: sp.Expr
    part: sp.Expr


class Abbreviations:
    """Shortens the formulas of one report with names that no parameter has, and keeps track of their definitions."""

    def __init__(self, parameters: Iterable[str]) -> None:
        self._taken = {name.replace("_", "") for name in parameters}
        self._may_use_normal_law = not self._taken & {"Phi", "phi", "Φ", "φ"}
        self._roots: dict[object, sp.Basic] = {}
        self._images: dict[Pushforward, sp.Expr] = {}
        self._parts: dict[sp.Expr, sp.Expr] = {}  # the name of each, in the order of naming
        self._bound: set[sp.Symbol] = set()
        self._defined: set[sp.Expr] = set()
        self._unused_roots: dict[sp.Basic, Root] = {}  # by name, until a formula that is written holds one
        self._due: list[Root | Definition] = []
        self._used: list[sp.Expr] = []
        self.has_normal_law = False  # whether Φ or φ has been written

    def reserve(self, names: Iterable[str]) -> None:
        """Keep clear of these names too."""
        self._taken |= {name.replace("_", "") for name in names}

    def copy(self) -> "Abbreviations":
        """Return the same names, with which a formula can be tried without anything falling due for definition."""
        other = Abbreviations(())
        vars(other).update({name: copy(value) for name, value in vars(self).items()})
        return other

    def shortened(self, expression: sp.Basic) -> sp.Expr:
        """Return the expression with named roots, with Φ and φ, and with the names given to parts so far."""
        expression = self._with_names(self._spelled_out(expression))
        self._note(expression)
        return expression

    def reciprocal(self, expression: sp.Expr) -> sp.Expr | None:
        """Return 1/expression, or None if that would only put a sum, an integral or further fractions under a line."""
        if not is_closed(expression):
            return None
        shown = self.shortened(expression)
        sums = [factor for factor in sp.Mul.make_args(shown) if factor.is_Add]
        has_fractions = any(
            fraction(term).bottom for total in sums for term in total.args if term.free_symbols or term.has(sp.Function)
        )
        return None if shown.is_Add or has_fractions else 1 / shown

    def name_repeats(self, *expressions: sp.Basic) -> None:
        """Name the parts that recur in these expressions, for `shortened` to use.

        >>> t, mu, sigma = sp.symbols("t mu sigma")
        >>> u = (t - mu) / sigma
        >>> formula, short = sp.cos(u) + u * sp.sin(u) + sp.atan(u) / sp.cosh(u), Abbreviations(["t", "mu", "sigma"])
        >>> short.name_repeats(formula)
        >>> short.shortened(formula), list(short.definitions())
        (C_1*sin(C_1) + cos(C_1) + atan(C_1)/cosh(C_1), [Definition(name=C_1, part=(-mu + t)/sigma)])
        """
        shown = [self._with_names(self._spelled_out(expression)) for expression in expressions]
        for named in range(_MOST_NAMES):
            too_long = [expression for expression in shown if named < _FEW_NAMES or size(expression) > _UNREADABLE]
            uses = Counter(part for expression in too_long for part in _nameable_parts(expression))
            savings = {part: self._saving(part, times) for part, times in uses.items() if times > 1}
            best = max(savings, key=savings.__getitem__, default=None)
            if best is None or savings[best] < _WORTH_A_NAME:
                return
            # An author names the standard score, and leaves φ(α) and 1 - Φ(α) as they are.
            scores = [call.args[0] for call in sp.ordered(best.atoms(Phi, phi))]
            best = next((score for score in scores if not (_is_name(score) or self._variables(score))), best)
            is_standard_score = any(expression.has(Phi(best), phi(best)) for expression in shown)
            name = self._new_name(best, "alpha" if is_standard_score else "C")
            shown = [*(_replaced(expression, best, name) for expression in shown), best]

    def name(self, part: sp.Expr) -> sp.Expr:
        """Return a name for a part of a shortened expression, as a function of the variables in it."""
        name = self._parts[part] if part in self._parts else self._new_name(part)
        self._note(name)
        return name

    def definitions(self) -> Iterator[Definition | Root]:
        """Yield what has been used and not yet defined, including what is named while these are being written."""
        while self._used or self._due:
            if not self._used:
                yield self._due.pop(0)
                continue
            part = next(part for part in self._parts if part in self._used)
            self._used.remove(part)
            inside = self._with_names(part, but=part)
            self._note(inside)
            yield Definition(self._parts[part], inside)

    def _spelled_out(self, expression: sp.Basic) -> sp.Expr:
        expression = self._without_roots(expression)
        images = sorted(expression.atoms(Pushforward), key=lambda image: (size(image), sp.default_sort_key(image)))
        expression = expression.xreplace({image: self._image(image) for image in images})
        binders = expression.atoms(sp.Sum, sp.Integral, sp.Lambda)
        self._bound |= {variable for binder in binders for variable in binder.variables}
        return with_normal_law(expression) if self._may_use_normal_law else expression

    def _image(self, image: Pushforward) -> sp.Expr:
        """Return a name, such as P_1(y), for the sum of f(u)/|h_1'(u)| over the u with h_1(u) = y."""
        if image not in self._images:
            h, f, value = image.args
            (u,) = h.variables
            self._bound |= {u, *value.free_symbols}
            map_name = h.expr  # an arbitrary function has its name
            if not (isinstance(map_name, AppliedUndef | Applied) and map_name.args[0] == u):
                map_name = self._parts.get(h.expr) or self._new_name(h.expr, function_letter="h")
            term = f.expr / sp.Abs(map_name.diff(u), evaluate=False)
            total = PreimageSum(sp.Lambda(u, map_name), sp.Lambda(u, term), value, -sp.oo)
            self._images[image] = self._new_name(total, function_letter="P")
        return self._images[image]

    def _with_names(self, expression: sp.Expr, but: sp.Expr | None = None) -> sp.Expr:
        for part, name in self._parts.items():
            if part != but:
                expression = _replaced(expression, part, name)
        return expression

    def _note(self, expression: sp.Basic) -> None:
        """Record what the reader of this expression will need defined."""
        self.has_normal_law |= expression.has(Phi, phi)
        self._due += [self._unused_roots.pop(name) for name in list(self._unused_roots) if expression.has(name)]
        for function in functions_of(*(call for call in expression.atoms(Applied) if call.order < 0)):
            if (cumulative := function(x, order=-1)) not in self._defined:
                self._defined.add(cumulative)
                self._due.append(Definition(cumulative, sp.Integral(function(BOUND), (BOUND, -sp.oo, x))))
        for part, name in self._parts.items():
            if name not in self._defined and expression.has(name):
                self._defined.add(name)
                self._used.append(part)

    def _variables(self, part: sp.Expr) -> list[sp.Symbol]:
        variables = (symbol for symbol in part.free_symbols if varies(symbol) or symbol in self._bound)
        return sorted(variables, key=lambda symbol: (symbol.is_Dummy, symbol.name == "w", symbol.name))

    def _saving(self, part: sp.Expr, times: int) -> float:
        variables = self._variables(part)
        name_size = size(sp.Function("A")(*variables)) if variables else 1
        return (times - 1) * size(part) - times * name_size

    def _new_name(self, part: sp.Expr, letter: str = "C", function_letter: str = "A") -> sp.Expr:
        """Name a part: by A_1(y) and so on if it varies, and otherwise by C_1."""
        if variables := self._variables(part):
            self._parts[part] = sp.Function(self._fresh(function_letter), real=True)(*variables)
        else:
            self._parts[part] = sp.Symbol(self._fresh(letter), real=True)
        return self._parts[part]

    def _fresh(self, letter: str) -> str:
        if letter == "alpha" and not self._taken & {"alpha", "α"}:  # as the textbooks have it, with no number
            self._taken.add(letter)
            return letter
        number = next(i for i in count(1) if f"{letter}{i}" not in self._taken)
        self._taken.add(f"{letter}{number}")
        return f"{letter}_{number}"

    def _without_roots(self, expression: sp.Basic) -> sp.Expr:
        """Return the expression with z_1(y) for a root that varies, and c_1 for one that does not."""
        while innermost := [p for p in expression.atoms(Preimage) if not any(a.has(Preimage) for a in p.args)]:
            innermost.sort(key=lambda p: (p.args[2] != -sp.oo, p.args[3] == sp.oo, sp.default_sort_key(p.args[2])))
            expression = replace_free(expression, {root: self._root(root) for root in innermost})
        return expression

    def _root(self, root: Preimage) -> sp.Expr:
        function, value, lo, hi = root.args
        moves = bool(self._variables(value))
        h, level, *ends = root.spelling
        key = (h, None if moves else level, *ends)
        if key not in self._roots:
            if moves:
                self._roots[key] = call = sp.Function(self._fresh("z"), real=True)
                name, value_shown = call(y), y
            else:
                self._roots[key] = name = sp.Symbol(self._fresh("c"), real=True)
                value_shown = value
            self._unused_roots[self._roots[key]] = Root(name, function.variables[0], function.expr, value_shown, lo, hi)
        return self._roots[key](value) if moves else self._roots[key]


def _nameable_parts(e: sp.Basic) -> Iterator[sp.Expr]:
    """Yield each occurrence of a part that is long enough to be named. The limits of an integral are left alone."""
    if isinstance(e, sp.Expr) and not isinstance(e, sp.Lambda | sp.Piecewise) and size(e) >= _SMALLEST_PART:
        call = 1 - e if e.is_Add and len(e.args) == 2 and e.has(Phi) else e
        is_call_of_names = isinstance(call, sp.Function) and all(_is_name(argument) for argument in call.args)
        if not is_call_of_names and not (e.is_Pow and (_is_name(e.base) or e.exp.is_negative)):
            yield e
    if isinstance(e, AppliedUndef):
        return
    for argument in [e.function] if isinstance(e, sp.Sum | sp.Integral) else e.args:
        yield from _nameable_parts(argument)


def _is_name(e: sp.Basic) -> bool:
    return e.is_Atom or (isinstance(e, AppliedUndef) and all(argument.is_Atom for argument in e.args))


def _replaced(e: sp.Basic, part: sp.Expr, name: sp.Expr) -> sp.Basic:
    """Put the name in place of the part, also where that is negated or is some of the factors of a product."""
    if e == part:
        return name
    if not e.args or size(e) < size(part) - 2:
        return e
    if e.is_Add and part.is_Add and e == -part:
        return -name
    if e.is_Mul and part.is_Mul and (rest := _quotient(e, part)) is not None:
        return name * _replaced(rest, part, name)
    arguments = [_replaced(argument, part, name) for argument in e.args]
    if arguments == list(e.args):
        return e
    return e.func(*arguments, evaluate=False) if isinstance(e, sp.Piecewise | sp.Rel) else e.func(*arguments)


def _quotient(product: sp.Expr, part: sp.Expr) -> sp.Expr | None:
    """Return product/part if each factor of the part is one of the product's, up to its sign."""
    number, rest = part.as_coeff_Mul()
    factors = list(product.args)
    for factor in sp.Mul.make_args(rest):
        if factor in factors:
            factors.remove(factor)
        elif factor.is_Add and -factor in factors:
            factors.remove(-factor)
            number = -number
        else:
            return None
    return sp.Mul(*factors) / number
