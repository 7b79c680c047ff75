"""Sample values for the free parameters, at which orderings are decided and results are checked."""

import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sympy as sp

from symlr.errors import InputError, UndecidedError
from symlr.language.symbols import parameters_of
from symlr.symbolic.precise.context import Real, mp
from symlr.symbolic.precise.evaluate import Function, Scene


class Witness(Scene):
    """One point of parameter space. It remembers each decision that might go otherwise at another point."""

    def __init__(self, values: Mapping[sp.Symbol, sp.Expr] | None = None) -> None:
        super().__init__(dict(values or {}))
        self.open_signs: list[sp.Expr] = []  # signs that the assumptions do not prove
        self.searched: list[sp.Expr] = []  # functions with parameters whose zeros were counted numerically
        self.cells: dict[Any, Any] = {}  # the cells of each list of monotone pieces met so far
        self._known: dict[tuple[sp.Expr, int], Real] = {}

    def function(self, expressions: Sequence[sp.Expr], *variables: sp.Symbol) -> Function:
        """Return the expressions as a function of `variables`."""
        return Function(expressions, variables, self)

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
        proven = expression.is_extended_positive or expression.is_extended_negative
        if value and not proven and parameters_of(expression) and expression not in self.open_signs:
            self.open_signs.append(expression)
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
        for point in sorted(dict.fromkeys(points), key=self.value):
            if result and self.compare(point, result[-1]) == 0:
                result[-1] = min(result[-1], point, key=sp.count_ops)
            else:
                result.append(point)
        return result

    def extended(self, values: Mapping[sp.Symbol, sp.Expr]) -> "Witness":
        """Return a witness with more values, which shares this one's record of decisions."""
        other = Witness({**self.values, **values})
        other.bumps, other.steps, other.costly = self.bumps, self.steps, self.costly
        other.open_signs, other.searched = self.open_signs, self.searched
        return other


def admissible_points(
    parameters: Sequence[sp.Symbol], constraints: Sequence[sp.Basic], attempts: int = 4000
) -> Iterator[dict[sp.Symbol, sp.Expr]]:
    """Yield a fixed sequence of values that meet the constraints: moderate ones first, then of every size and sign."""
    if not parameters:
        yield {}
        return
    generator, found = random.Random(0), False
    holds = Function([sp.And(*constraints, evaluate=False) if constraints else sp.true], parameters)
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
