"""Keep a formula accurate over all values of its free parameters, for which nothing can be tabulated.

The formula is run in doubles against mpmath, at points of every size. If it fails anywhere it is rewritten regime by
regime, and exported with a bound on its own rounding error, so that it gives nan rather than a wrong number.
"""

import random
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import sympy as sp

from symlr.compiled.export.lowering import NEIGHBOUR, NUDGE, PROMISED, Checked, as_exported
from symlr.compiled.export.regimes import by_regimes
from symlr.language.symbols import y
from symlr.precise.context import mp
from symlr.precise.evaluate import PreciseFunction
from symlr.symbolic.algebra.implicit import is_closed, replace_free
from symlr.symbolic.channel.law import Atom
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.smooth import Piece

Case = Atom | Lattice | Piece
Point = tuple[float, ...]  # y, then the parameters

_POINTS = 240  # for each case
_DECADES = (0.5, 1, 2, 4, 8)  # the spreads, around 1, from which sizes are drawn
_ATTEMPTS = 20  # draws for each point, since the assumptions may rule out most
_TINY, _HUGE = 1e-270, 1e270  # values beyond these are as good as zero, or as infinite


class ParameterTrial:
    """One case of a function of y, put to the test over the admissible parameters."""

    def __init__(self, case: Case, derivation: Derivation) -> None:
        self._case, self._derivation = case, derivation
        self._parameters = derivation.statement.parameters
        self._variables = [y, *self._parameters]
        self.formula = replace_free(case.formula, {y: case.value}) if isinstance(case, Atom) else case.formula
        # A sum may need millions of terms at an extreme value, so it is always exported with its error bound.
        self._points = [] if self.formula.has(sp.Sum, sp.Integral) else list(self._draw())
        self._exact = self._function([self.formula], self._variables)
        self._truth = [self._value(point) for point in self._points]

    def passes(self, formula: sp.Expr, tolerance: float) -> bool:
        """Whether a formula gives this case's values at every point."""
        return is_closed(formula) and bool(self._points) and not any(True for _ in self._misses(formula, tolerance))

    def checked(self) -> sp.Expr | None:
        """Return the formula stabilised and with its error bound, or None if even that is seen to go wrong."""
        points = [[mp.mpf(value) for value in point] for point in self._points]
        scope, ends = self._derivation.probe, []
        # At the first or last count the leading term may vanish, as y - n does, and another must lead.
        for end in self._end_counts():
            gap = self._function([y - end], self._variables)
            there = [point for point in points if not gap(*point)[0]]
            points = [point for point in points if gap(*point)[0]]
            form = by_regimes(replace_free(self.formula, {y: end}), self._variables, there, scope)
            ends.append((form, sp.Eq(y, end, evaluate=False)))
        stable = by_regimes(self.formula, self._variables, points, scope)
        if ends:
            stable = sp.Piecewise(*ends, (stable, True), evaluate=False)
        checked = Checked(stable, sp.Tuple(*self._inputs()), self._neighbour())
        return checked if all(np.isnan(value) for value in self._misses(checked, 10 * PROMISED, floor=True)) else None

    def _end_counts(self) -> list[sp.Expr]:
        case = self._case
        is_count = isinstance(case, Lattice) and case.index == y
        return [end for end in case[1:3] if end.is_finite] if is_count else []

    def _function(self, expressions: Sequence[sp.Basic], variables: Sequence[sp.Symbol]) -> PreciseFunction:
        return self._derivation.probe.function(expressions, *variables)

    def _value(self, point: Sequence[float]) -> float:
        return float(self._exact(*map(mp.mpf, point))[0])

    def _inputs(self) -> list[sp.Symbol]:
        """Return the variables that are known only to their last digit. An atom or a count is exact."""
        variables = self._variables if isinstance(self._case, Piece) else self._parameters
        return [v for v in variables if self.formula.has(v) and not v.is_integer]

    def _neighbour(self) -> sp.Expr:
        """Return another output of this case."""
        case = self._case
        if isinstance(case, Atom):
            return y
        if isinstance(case, Lattice):
            step = sp.Piecewise((-1, case.index + sp.S.Half > case.last), (1, True)) if case.last.is_finite else 1
            return replace_free(case.value, {case.counter: case.index + step})
        if case.hi.is_infinite or case.lo.is_infinite:
            return y + 1 if case.hi.is_infinite else y - 1
        return (2 * case.lo + case.hi) / 3

    def _misses(self, formula: sp.Expr, tolerance: float, floor: bool = False) -> Iterator[float]:
        """Yield each value in doubles that is further from the truth than the rounding of its inputs explains."""
        if (function := as_exported(formula, self._parameters, self._derivation.probe)) is None:
            yield np.inf
            return
        values = function(*np.array(self._points).T) if self._points else ()
        for point, truth, value in zip(self._points, self._truth, values, strict=True):
            error = abs(float(value) - truth)
            if not abs(truth) < _HUGE or error < _TINY:
                continue
            if not error <= tolerance * abs(truth) and not error <= tolerance * self._reach(point, truth, floor):
                yield value

    def _reach(self, point: Point, truth: float, floor: bool) -> float:
        """Return how far the value moves for a relative change of its inputs, plus the floor that `Checked` allows."""
        total = 0.0
        for i in map(self._variables.index, self._inputs()):
            total += abs(self._value([*point[:i], point[i] * (1 + NUDGE), *point[i + 1 :]]) - truth) / NUDGE
        if floor:
            (other,) = self._function([self._neighbour()], self._variables)(*map(mp.mpf, point))
            total += NEIGHBOUR * abs(self._value([other, *point[1:]]) - truth)
        return total

    def _draw(self) -> Iterator[Point]:
        """Yield a fixed sequence of admissible parameters, each with a possible output."""
        generator, statement, found = random.Random(0), self._derivation.statement, 0
        holds, output = self._function(statement.constraints, self._parameters), self._outputs(generator)
        usual = [float(self._derivation.probe.values[symbol]) for symbol in self._parameters]
        for _ in range(_ATTEMPTS * _POINTS):
            values: list[float] = []
            for symbol, own in zip(self._parameters, usual, strict=True):
                # Terms also cancel where a parameter is next to 1, or to another parameter.
                beside = generator.choice([1.0, *values]) * (1 + _any_size(generator) / 10 ** max(_DECADES))
                (value,) = generator.choices([_any_size(generator), own, beside], [6, 1, 1])
                value = abs(value) if symbol.is_positive else -abs(value) if symbol.is_negative else value
                values.append(float(np.ceil(value)) if symbol.is_integer else value)
            if all(h is True for h in holds(*map(mp.mpf, values))) and np.isfinite(place := output(values)):
                yield place, *values
                if (found := found + 1) == _POINTS:
                    return

    def _outputs(self, generator: random.Random) -> Callable[[Sequence[float]], float]:
        """Return a function that draws an output of this case for given parameters; nan if it has none."""
        case = self._case
        ends = [case.value] * 2 if isinstance(case, Atom) else case[1:3] if isinstance(case, Lattice) else case[:2]
        bounds = self._function(ends, self._parameters)
        step = self._function([case.value], [case.counter, *self._parameters]) if isinstance(case, Lattice) else None

        def output(values: Sequence[float]) -> float:
            (lo, hi), x = map(float, bounds(*map(mp.mpf, values))), _any_size(generator)
            if step:
                return float(step(mp.mpf(np.clip(round(x), lo, hi)), *map(mp.mpf, values))[0]) if lo <= hi else np.nan
            if isinstance(case, Atom):
                return lo
            if np.isfinite(hi - lo):
                x = lo + (hi - lo) / (1 + abs(x))
            elif np.isfinite(lo) or np.isfinite(hi):
                x = lo + abs(x) if np.isfinite(lo) else hi - abs(x)
            return x if lo < x < hi else np.nan

        return output


def _any_size(generator: random.Random) -> float:
    decades = generator.choice(_DECADES)
    return generator.choice((-1, 1)) * 10 ** generator.uniform(-decades, decades)
