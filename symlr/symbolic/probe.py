"""Sample values for the free parameters, at which orderings are decided and results are checked."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cmp_to_key

import sympy as sp

from symlr.errors import InputError, UndecidedError
from symlr.language.symbols import parameters_of
from symlr.precise.context import Real, mp
from symlr.precise.evaluate import PreciseFunction, Scope
from symlr.precise.quadrature import Peak

ParameterValues = Mapping[sp.Symbol, sp.Expr]
_HALVINGS = 32  # enough to find both ends of a range a millionth of its values wide
_TOWARDS_A_BOUND = (sp.Rational(47, 97), sp.Rational(498, 499))  # not to the bound itself, where a law may degenerate


@dataclass(eq=False)
class Decisions:
    """The choices made at a probe that might go otherwise elsewhere: `Regime` derives afresh where they would."""

    open_signs: list[sp.Expr] = field(default_factory=list)  # signs that the assumptions do not prove
    searched: list[sp.Tuple] = field(default_factory=list)  # (f, u, lo, hi) whose zeros were counted numerically
    has_fixed_bracket: bool = False  # whether a root that moves with the parameters was put between two numbers

    def rest_on_sign(self, constant: sp.Expr) -> None:
        """Record that a choice rests on the sign of this constant, unless the assumptions prove it."""
        is_open = parameters_of(constant) and not (constant.is_extended_positive or constant.is_extended_negative)
        if is_open and constant not in self.open_signs:
            self.open_signs.append(constant)


@dataclass(frozen=True, eq=False)
class Probe(Scope):
    """One point of parameter space. It never changes: `extended` and `with_mass` return new ones.

    Those share its log of `decisions`, which only grows.
    """

    decisions: Decisions = field(default_factory=Decisions)
    # Caches of what the values alone determine.
    cells: dict[tuple[object, ...], list] = field(default_factory=dict, init=False, repr=False)
    _known: dict[tuple[sp.Expr, int], Real] = field(default_factory=dict, init=False, repr=False)

    def function(self, expressions: Sequence[sp.Expr], *variables: sp.Symbol) -> PreciseFunction:
        """Return the expressions as a function of `variables`."""
        return PreciseFunction(expressions, variables, self)

    def value(self, expression: sp.Expr) -> Real:
        """Return a constant, to three times the working precision where it is cheap: it may be a singular end."""
        key = expression, mp.prec
        if key not in self._known:
            costly = sp.S(expression).has(sp.Integral, sp.Sum)
            with mp.workprec(mp.prec if costly else 3 * mp.prec):
                self._known[key] = self.function([expression])()[0]
        return self._known[key]

    def at(self, expression: sp.Expr, variable: sp.Symbol, point: Real) -> Real:
        """Return the expression's value at one point."""
        return self.function([expression], variable)(point)[0]

    def sign(self, expression: sp.Expr) -> int:
        """Return the sign of a constant here."""
        if expression.is_Number:
            return int(sp.sign(expression))
        value = self.value(expression)
        if mp.isnan(value):
            raise UndecidedError(f"The sign of {expression} could not be found.")
        if value:
            self.decisions.rest_on_sign(expression)
        return int(mp.sign(value))

    def compare(self, a: sp.Expr, b: sp.Expr) -> int:
        """Return the sign of a - b; either may be infinite."""
        if a == b:
            return 0
        if a in (sp.oo, -sp.oo) or b in (sp.oo, -sp.oo):
            return 1 if a == sp.oo or b == -sp.oo else -1
        return self.sign(a - b)

    def ordered(self, points: Sequence[sp.Expr]) -> list[sp.Expr]:
        """Return the points in rising order; of equal ones, the simplest."""
        result: list[sp.Expr] = []
        for point in sorted(dict.fromkeys(points), key=cmp_to_key(self._order)):
            if result and self.compare(point, result[-1]) == 0:
                result[-1] = min(result[-1], point, key=sp.count_ops)
            else:
                result.append(point)
        return result

    def _order(self, a: sp.Expr, b: sp.Expr) -> int:
        """Compare by value. Only a difference can tell values such as tanh(200) and 1 apart."""
        first, second = self.value(a), self.value(b)
        return self.compare(a, b) if first == second else 1 if first > second else -1

    def place(self, point: sp.Expr, among: Sequence[sp.Expr]) -> int:
        """Return where a point is in a list that `ordered` made from it and others."""
        if point in among:
            return among.index(point)
        nearest = sorted(range(len(among)), key=lambda i: abs(self.value(among[i]) - self.value(point)))
        return next((i for i in nearest if self.compare(point, among[i]) == 0), nearest[0])

    def extended(self, values: ParameterValues) -> "Probe":
        """Return this probe with more values."""
        return replace(self, values={**self.values, **values})

    def with_mass(self, peaks: Sequence[Peak] = (), steps: Sequence[Peak] = ()) -> "Probe":
        """Return this probe, told where integrals (`peaks`) or sums (`steps`) have their mass."""
        return replace(self, peaks=peaks or self.peaks, steps=steps or self.steps)


def admits(point: ParameterValues, constraints: Sequence[sp.Basic]) -> bool:
    """Whether the values have the signs of their symbols and meet the constraints."""
    probe = Probe(point)
    signs = [(1 if s.is_positive else -1) * probe.value(s) for s in point if s.is_positive or s.is_negative]
    return all(sign > 0 for sign in signs) and all(holds is True for holds in probe.function(constraints)())


def last_before(stops: Callable[[sp.Expr], bool], good: sp.Expr, bad: sp.Expr, halvings: int) -> sp.Expr:
    """Return a value just short of where `stops` turns true, on the way from `good` to `bad`."""
    for _ in range(halvings):
        middle = (good + bad) / 2
        good, bad = (good, middle) if stops(middle) else (middle, bad)
    return good


def walk(
    point: ParameterValues, symbol: sp.Symbol, factors: Sequence[sp.Expr], constraints: Sequence[sp.Basic]
) -> list[sp.Expr]:
    """Return one parameter's value times each factor in turn.

    Where the next would break an assumption, the walk ends with values halfway to that bound and close to it.
    """
    values = [point[symbol]]
    for factor in factors:
        value = sp.ceiling(values[0] * factor) if symbol.is_integer else values[0] * factor
        if admits({**point, symbol: value}, constraints):
            values.append(value)
            continue
        if not symbol.is_integer:
            last = values[-1]
            bound = last_before(lambda v: not admits({**point, symbol: v}, constraints), last, value, _HALVINGS)
            values += [last + (bound - last) * share for share in _TOWARDS_A_BOUND]
        break
    return [value for value in dict.fromkeys(values[1:]) if value != values[0]]


def admissible_points(
    parameters: Sequence[sp.Symbol], constraints: Sequence[sp.Basic], attempts: int = 4000
) -> Iterator[dict[sp.Symbol, sp.Expr]]:
    """Yield a fixed sequence of values that meet the constraints: moderate ones first, then of every size and sign."""
    if not parameters:
        yield {}
        return
    generator, found = random.Random(0), False
    holds = PreciseFunction([sp.And(*constraints, evaluate=False) if constraints else sp.true], parameters)
    bounds = [n for c in constraints for n in c.atoms(sp.Rational)] or [sp.S.Zero]
    for attempt in range(attempts):
        point = {}
        for symbol in parameters:
            decades = 0.25 if attempt < 2 else 0.9 if attempt < 12 else 2.5
            value = sp.Rational(round(1009 * 10 ** generator.uniform(-decades, decades)) + 1, 1009)
            if attempt >= 2 and not symbol.is_positive and generator.random() < 0.5:
                value = -value
            if attempt >= 200 and not found:  # a narrow range: look next to the numbers that bound it
                value = generator.choice(bounds) * generator.choice((-1, 1)) + value / 10 ** generator.randrange(9)
            if symbol.is_integer:
                value = sp.ceiling(abs(value)) + 2
            point[symbol] = -abs(value) if symbol.is_negative else abs(value) if symbol.is_positive else value
        if holds(*(mp.mpf(v.p) / v.q for v in point.values()))[0] is True:
            found = True
            yield point
    if not found:
        raise InputError(f"No values of the parameters meet the assumptions: {', '.join(map(str, constraints))}.")
