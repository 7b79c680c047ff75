"""Keep a formula accurate over all values of its free parameters, for which nothing can be tabulated.

The score of ``sign(w + s*z - 1)`` holds exp(-1/(2s²))/erfc(1/(s√2)), which is right at s = 1 and 0/0 at s = 0.01. So a
formula is run in doubles against mpmath, at random points of every size. If it fails at any, it is rewritten for each
regime in which a point lies, and exported with a bound on its own rounding error. Elsewhere it is computed as
written, and gives nan if that bound is too large.

The bound is a node `Checked` of `lowering`. It accepts an error of `PROMISED` times a scale. Near a zero no relative
accuracy can be had, so the scale is the value, plus its change when an input moves by the share `NUDGE`, plus
`NEIGHBOUR` times its change to a nearby output.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import sympy as sp

from symlr.compiled.export.lowering import NEIGHBOUR, NUDGE, PROMISED, Checked, as_exported
from symlr.compiled.export.regimes import by_regimes
from symlr.language.symbols import y
from symlr.precise.context import Real, mp
from symlr.precise.evaluate import PreciseFunction
from symlr.symbolic.algebra.implicit import is_closed, replace_free
from symlr.symbolic.channel.law import Atom
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

Case = Atom | Lattice | Piece
Point = tuple[float, ...]  # y, then the parameters

_POINTS = 240  # for each case
_DECADES = (0.5, 1, 2, 4, 8)  # a size is drawn from so many decades on each side of 1
_ATTEMPTS = 20  # draws for each point, since the assumptions may rule out most
# The odds of three kinds of value for a parameter: any size, the probe's, or next to 1 or to another parameter.
_ODDS = (6, 1, 1)
_TINY, _HUGE = 1e-270, 1e270  # values beyond these are as good as zero, or as infinite
_SLACK = 10  # an error may be this many times `PROMISED`, since the bound on it is only of the first order


class ParameterTrial:
    """One case of a function of y, put to the test over the admissible parameters.

    A case is an atom, a lattice or a continuous piece. The trial draws the same points on every run, so that the
    exported code is reproducible, and computes the truth at each once, in mpmath.
    """

    def __init__(
        self, case: Case, parameters: Sequence[sp.Symbol], constraints: Sequence[sp.Basic], probe: Probe
    ) -> None:
        self._case, self._parameters, self._constraints, self._probe = case, parameters, constraints, probe
        self._variables = [y, *self._parameters]
        self._formula = replace_free(case.formula, {y: case.value}) if isinstance(case, Atom) else case.formula
        self._points: list[Point] = []
        # A sum may need millions of terms at an extreme value, so it is not tried, and always gets its error bound.
        if not self._formula.has(sp.Sum, sp.Integral):
            self._points = list(islice(self._random_points(), _POINTS))
        self._exact = self._precise([self._formula], self._variables)
        self._truth = [self._value(point) for point in self._points]

    def passes(self, formula: sp.Expr, tolerance: float) -> bool:
        """Whether a formula gives this case's values at every point."""
        if not (is_closed(formula) and self._points):
            return False
        return next(self._wrong_values(formula, tolerance), None) is None

    def checked(self) -> sp.Expr | None:
        """Return the formula in its regimes and with its error bound, or None if even that gives a wrong number.

        The result is a `Checked` around a Piecewise. It is run at all the points once more: it may give nan at any of
        them, but no number that is wrong. A sum has no points, and rests on its error bound alone.
        """
        points = [_in_mpmath(point) for point in self._points]
        # A stable form divides by its greatest term. At an end of the range that term may be zero, as the n - y of a
        # binomial score is at y = n. So each end gets a form of its own.
        at_ends = []
        for end in self._end_counts():
            distance = self._precise([y - end], self._variables)
            there = [point for point in points if not distance(*point)[0]]
            points = [point for point in points if distance(*point)[0]]
            form = by_regimes(replace_free(self._formula, {y: end}), self._variables, there, self._probe)
            at_ends.append((form, sp.Eq(y, end, evaluate=False)))
        stable = by_regimes(self._formula, self._variables, points, self._probe)
        if at_ends:
            stable = sp.Piecewise(*at_ends, (stable, True), evaluate=False)
        checked = Checked(stable, sp.Tuple(*self._inputs()), self._neighbour())
        is_honest = all(map(np.isnan, self._wrong_values(checked, _SLACK * PROMISED)))
        return checked if is_honest else None

    def _end_counts(self) -> list[sp.Expr]:
        """If y ranges over whole numbers, return the least and the greatest, as far as they are finite."""
        case = self._case
        if isinstance(case, Lattice) and case.index == y:
            return [end for end in (case.first, case.last) if end.is_finite]
        return []

    def _precise(self, expressions: Sequence[sp.Basic], variables: Sequence[sp.Symbol]) -> PreciseFunction:
        return self._probe.function(expressions, *variables)

    def _value(self, point: Sequence[float]) -> float:
        return float(self._exact(*_in_mpmath(point))[0])

    def _inputs(self) -> list[sp.Symbol]:
        """Return the variables that are known only to their last digit. An atom or a count is exact."""
        variables = self._variables if isinstance(self._case, Piece) else self._parameters
        return [variable for variable in variables if self._formula.has(variable) and not variable.is_integer]

    def _neighbour(self) -> sp.Expr:
        """Return another output of this case, as a formula in y.

        Near a zero of the score a relative error means nothing, so it is measured against the change to that output.
        """
        case = self._case
        if isinstance(case, Atom):
            return y
        if isinstance(case, Lattice):  # the next step, or from the last step the one before
            move = sp.Piecewise((-1, case.index + sp.S.Half > case.last), (1, True)) if case.last.is_finite else 1
            return replace_free(case.value, {case.counter: case.index + move})
        if case.hi.is_infinite:
            return y + 1
        if case.lo.is_infinite:
            return y - 1
        return (2 * case.lo + case.hi) / 3

    def _wrong_values(self, formula: sp.Expr, tolerance: float) -> Iterator[float]:
        """Yield each value in doubles that is further from the truth than the rounding of its inputs explains.

        A value that is off by more than the tolerance is still right if the function is that sensitive to its inputs:
        y - exp(a) near its zero cannot be better than the rounding of a allows. A nan counts as wrong.
        """
        function = as_exported(formula, self._parameters, self._probe)
        if function is None:
            yield np.inf
            return
        values = function(*np.array(self._points).T) if self._points else ()
        for point, truth, value in zip(self._points, self._truth, values, strict=True):
            error = abs(float(value) - truth)
            if not abs(truth) < _HUGE or error < _TINY or error <= tolerance * abs(truth):
                continue
            if not error <= tolerance * self._sensitivity(point, truth, isinstance(formula, Checked)):
                yield value

    def _sensitivity(self, point: Point, truth: float, with_neighbour: bool) -> float:
        """Return Σ |x ∂f/∂x| over the inputs x, by mpmath. A `Checked` formula adds its change to the neighbour."""
        total = 0.0
        for i in map(self._variables.index, self._inputs()):
            nudged = [*point[:i], point[i] * (1 + NUDGE), *point[i + 1 :]]
            total += abs(self._value(nudged) - truth) / NUDGE
        if with_neighbour:
            (other,) = self._precise([self._neighbour()], self._variables)(*_in_mpmath(point))
            total += NEIGHBOUR * abs(self._value([other, *point[1:]]) - truth)
        return total

    def _random_points(self) -> Iterator[Point]:
        """Yield a fixed sequence of admissible parameters, each with a possible output."""
        generator = random.Random(0)
        constraints = self._precise(self._constraints, self._parameters)
        random_output = self._random_outputs(generator)
        for _ in range(_ATTEMPTS * _POINTS):
            values: list[float] = []
            for symbol in self._parameters:
                values.append(self._random_parameter(symbol, values, generator))
            if all(holds is True for holds in constraints(*_in_mpmath(values))):
                output = random_output(values)
                if np.isfinite(output):
                    yield output, *values

    def _random_parameter(self, symbol: sp.Symbol, earlier: Sequence[float], generator: random.Random) -> float:
        """Draw a value. Terms cancel at extreme sizes, but also where a parameter is next to 1 or to another."""
        nearly_equal = generator.choice([1.0, *earlier]) * (1 + _any_size(generator) / 10 ** max(_DECADES))
        usual = float(self._probe.values[symbol])
        (value,) = generator.choices([_any_size(generator), usual, nearly_equal], _ODDS)
        if symbol.is_positive:
            value = abs(value)
        elif symbol.is_negative:
            value = -abs(value)
        return float(np.ceil(value)) if symbol.is_integer else value

    def _random_outputs(self, generator: random.Random) -> Callable[[Sequence[float]], float]:
        """Return a function that draws an output of this case for given parameters; nan if it has none.

        For a lattice it is the step nearest to a number of any size, so that the first few steps come up as often as
        the far ones.
        """
        case = self._case
        if isinstance(case, Atom):
            ends = self._precise([case.value, case.value], self._parameters)
        elif isinstance(case, Lattice):
            ends = self._precise([case.first, case.last], self._parameters)
            at_step = self._precise([case.value], [case.counter, *self._parameters])
        else:
            ends = self._precise([case.lo, case.hi], self._parameters)

        def output(values: Sequence[float]) -> float:
            (lo, hi), x = map(float, ends(*_in_mpmath(values))), _any_size(generator)
            if isinstance(case, Atom):
                return lo
            if isinstance(case, Piece):
                return _moved_inside(x, lo, hi)
            if not lo <= hi:
                return np.nan
            return float(at_step(*_in_mpmath([np.clip(round(x), lo, hi), *values]))[0])

        return output


def _in_mpmath(values: Sequence[float]) -> list[Real]:
    return [mp.mpf(value) for value in values]


def _any_size(generator: random.Random) -> float:
    """Draw a number of either sign whose logarithm is uniform over one of the ranges `_DECADES`."""
    decades = generator.choice(_DECADES)
    return generator.choice((-1, 1)) * 10 ** generator.uniform(-decades, decades)


def _moved_inside(x: float, lo: float, hi: float) -> float:
    """Map a number of any size into an interval, so that extreme sizes come near its ends; nan if it lands on one."""
    if np.isfinite(hi - lo):
        x = lo + (hi - lo) / (1 + abs(x))
    elif np.isfinite(lo):
        x = lo + abs(x)
    elif np.isfinite(hi):
        x = hi - abs(x)
    return x if lo < x < hi else np.nan
