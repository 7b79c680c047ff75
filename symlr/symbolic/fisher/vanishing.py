"""Values of a parameter at which the score vanishes, found in numbers where algebra cannot solve for them.

The score of ``(z + w)**2*exp(-a*(z + w)**2)`` is an average over the branches of Lambert's W, and has no factor that
shows its zero at a = 1. Here it is evaluated at a few outputs while one parameter runs over its range. A value at
which all of them vanish is then given a formula, if a simple one fits.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

import sympy as sp

from symlr.errors import UndecidedError
from symlr.precise.context import Real, between, mp
from symlr.precise.evaluate import PreciseFunction
from symlr.symbolic.algebra.implicit import PreimageSum
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.fisher.conditions import Assignment, allowed
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.probe import Probe, walk

_RATIO, _STEPS = sp.Rational(4, 3), 16  # of the values tried on each side of the probe: up to a hundred times its own
_STEPS_FOR_SUMS = 5  # further out, a sum over the periods of a map has thousands of terms, which cancel
_SMALLER = sp.Rational(1, 9)  # a factor on the other parameters, for a second line
_OUTPUTS = 3  # at which the score is watched
_PLACES = (0.4142135623, 0.7320508)  # across a stratum; irrational, so that no symmetry makes the score vanish there
_MAX_BRACKETS = 12  # that are searched for each parameter, the nearest first
_GOLDEN = (3 - 5**0.5) / 2
_MAX_SECTIONS = 80  # of a bracket, which leave 1e-17 of it
_VANISHED = 1e-10  # of the score's size at the ends of a bracket; integrals in doubles are good to a little less
_LEVEL = 0.5  # a minimum that keeps this share of the values beside it is not a zero, where they fall in proportion
_NUDGE = sp.Rational(17, 16)  # a factor on another parameter, which shows how the zero moves with it
_MAX_DENOMINATOR = 100  # of a fraction in a guessed formula


class Zero(NamedTuple):
    """A value of a parameter at which the score vanishes."""

    symbol: sp.Symbol
    value: Real
    moves_with: Assignment  # the other parameters on which it depends, with the values at which it was found
    formula: sp.Expr | None  # for the value, in those others


def zeros_of_score(derivation: Derivation, known: Sequence[Sequence[sp.Expr]]) -> Iterator[Zero]:
    """Yield the zeros that are not `known`. Each of those is a list of expressions that vanish together."""
    known, done = list(known), set[sp.Symbol]()
    scores = [s.along(score) for s, score in zip(derivation.strata, derivation.scores, strict=True) if score != 0]
    for symbol in derivation.statement.parameters:
        is_solved = all(score.is_rational_function(symbol) for score in scores)
        if is_solved or symbol.is_integer or symbol in done or not all(score.has(symbol) for score in scores):
            continue
        for zero in (zero for line in _lines(derivation, symbol) for zero in line.zeros(known)):
            if zero.formula is None:
                done.update(zero.moves_with)  # along those, the same zero would be found again
            else:
                known.append([symbol - zero.formula])
            yield zero


def _lines(derivation: Derivation, symbol: sp.Symbol) -> Iterator["_Line"]:
    """Yield the line through the probe. If it has no zero, yield one with the others small, as a + b = 1 needs."""
    yield (first := _Line(derivation, symbol, derivation.probe))
    smaller = {s: value * _SMALLER for s, value in derivation.probe.values.items() if s != symbol and not s.is_integer}
    if smaller and not first.found and (probe := allowed(derivation, smaller)) is not None:
        yield _Line(derivation, symbol, probe)


class _Line:
    """The score at a few outputs, as a function of one parameter. The others have the values of `probe`."""

    def __init__(self, derivation: Derivation, symbol: sp.Symbol, probe: Probe) -> None:
        self.derivation, self.symbol, self.probe = derivation, symbol, probe
        self.found: list[Real] = []
        pairs = zip(derivation.strata, derivation.scores, strict=True)
        watched = [(stratum, stratum.along(score)) for stratum, score in pairs if score != 0]
        places = [(s, f, place) for place in _PLACES for s, f in watched if place == _PLACES[0] or not s.is_atom]
        self._watched = places[:_OUTPUTS]
        self._sums_over_preimages = any(f.has(PreimageSum) for _, f, _ in self._watched)

    def _there(self, value: Real) -> Probe:
        return self.probe.extended({self.symbol: _exactly(value)})

    def _compiled(self, probe: Probe) -> list[tuple[Stratum, float, PreciseFunction, PreciseFunction]]:
        """Return each watched stratum and place, with its ends and its score as functions of the parameter too."""
        return [
            (s, place, probe.function([s.start, s.end], self.symbol), probe.function([f], s.coordinate, self.symbol))
            for s, f, place in self._watched
        ]

    @cached_property
    def _functions(self) -> list[tuple[Stratum, float, PreciseFunction, PreciseFunction]]:
        return self._compiled(self.probe)

    def scores(self, value: Real) -> list[Real]:
        """Return the score at each output that is watched, at this value of the parameter; nan where it has none."""
        scores = []
        try:
            # A sum over preimages lists the map's turning points when it is compiled, and they move with the parameter.
            functions = self._compiled(self._there(value)) if self._sums_over_preimages else self._functions
            for stratum, place, ends, score in functions:
                lo, hi = ends(value)
                point = between(lo, hi, place)
                scores += score(mp.nint(point) if stratum.discrete else point, value)
        except UndecidedError:
            return [mp.nan] * len(self._watched)
        return scores

    def zeros(self, known: Sequence[Sequence[sp.Expr]]) -> Iterator[Zero]:
        """Yield the values at which the score vanishes, but those in a bracket where a `known` zero lies."""
        start = self.probe.value(self.symbol)
        brackets = sorted(self._brackets(), key=lambda ends: abs(ends[0] + ends[1] - 2 * start))
        unexplained = (ends for ends in brackets if not any(self._crosses(parts, *ends) for parts in known))
        for lo, hi in islice(unexplained, _MAX_BRACKETS):
            if not any(lo < value < hi for value in self.found) and (value := self.zero_between(lo, hi)) is not None:
                self.found.append(value)
                margin = abs(value) * _VANISHED**0.5
                if not any(self._crosses(parts, value - margin, value + margin) for parts in known):
                    yield _described(self, value)

    def _crosses(self, parts: Sequence[sp.Expr], lo: Real, hi: Real) -> bool:
        return all(self._there(lo).value(part) * self._there(hi).value(part) <= 0 for part in parts)

    def _brackets(self) -> Iterator[tuple[Real, Real]]:
        """Yield the ranges in which the score at some output changes sign, or has a least modulus."""
        start, constraints = self.probe.values[self.symbol], self.derivation.statement.constraints
        steps = _STEPS_FOR_SUMS if any(f.has(sp.Sum, PreimageSum) for _, f, _ in self._watched) else _STEPS
        for point in ({**self.probe.values, self.symbol: sign * start} for sign in (1, -1)):
            if allowed(self.derivation, point) is None:
                continue
            factors = ([ratio**j for j in range(1, steps + 1)] for ratio in (_RATIO, 1 / _RATIO))
            walks = [value for ray in factors for value in walk(point, self.symbol, ray, constraints)]
            grid = sorted(map(self.probe.value, [point[self.symbol], *walks]))
            for column in zip(*map(self.scores, grid), strict=True):
                for i, (left, right) in enumerate(pairwise(column)):
                    if left * right < 0:
                        yield grid[i], grid[i + 1]
                    elif i > 0 and abs(left) < min(abs(column[i - 1]), abs(right)) and column[i - 1] * left >= 0:
                        yield grid[i - 1], grid[i + 1]

    def zero_between(self, lo: Real, hi: Real) -> Real | None:
        """Return the value at which the score is least, found by golden sections, if it vanishes there."""
        ends = zip(self.scores(lo), self.scores(hi), strict=True)
        sizes = [max(map(abs, pair)) for pair in ends]

        def with_size(value: Real) -> tuple[Real, Real]:
            return value, _relative(self.scores(value), sizes)

        left, best, right = (lo, mp.one), with_size(lo + _GOLDEN * (hi - lo)), (hi, mp.one)
        for sections in range(_MAX_SECTIONS):
            if not best[1] or (sections > 3 and best[1] >= _LEVEL * max(left[1], right[1])):
                break
            far = left if best[0] - left[0] > right[0] - best[0] else right
            points = sorted([left, best, right, with_size(best[0] + _GOLDEN * (far[0] - best[0]))])
            left, best, right = points[:3] if points[1][1] < points[2][1] else points[1:]
        return best[0] if best[1] < _VANISHED else None

    def size_at(self, formula: sp.Expr) -> Real:
        """Return the size of the score at this value of the parameter, beside its size a little way off."""
        on, beside = (self.scores(self.probe.value(formula * f)) for f in (1, _NUDGE))
        return _relative(on, list(map(abs, beside)))

    def vanishes_at(self, formula: sp.Expr) -> bool:
        """Whether an exact value is a zero. In mpmath, a near miss of a multiple zero is told from a hit."""
        return self.size_at(formula) < (_VANISHED if self.derivation.holds_integrals else _VANISHED**2)


def _exactly(value: Real) -> sp.Float:
    return sp.Float(mp.mpf(value)._mpf_, precision=mp.prec)


def _relative(scores: Sequence[Real], sizes: Sequence[Real]) -> Real:
    """Return the greatest of the scores in units of its size; infinity if one has no value."""
    ratios = [abs(score) / size for score, size in zip(scores, sizes, strict=True) if size]
    return max(ratios) if ratios and all(map(mp.isfinite, ratios)) else mp.inf


def _described(line: _Line, value: Real) -> Zero:
    """Find which other parameters move a zero, and try a product of their powers, and then a linear function."""
    derivation, symbol, probe = line.derivation, line.symbol, line.probe
    moved: dict[sp.Symbol, Real] = {}
    for other in (other for other in probe.values if other != symbol and not other.is_integer):
        nudged = _Line(derivation, symbol, probe.extended({other: probe.values[other] * _NUDGE}))
        if not nudged.size_at(_exactly(value)) < _VANISHED:
            moved[other] = nudged.zero_between(*sorted([value * 2 / 3, value * 3 / 2])) or mp.nan
    step = probe.value(_NUDGE)
    product = sp.Mul(*(s ** _fraction(mp.log(abs(there / value)) / mp.log(step)) for s, there in moved.items()))
    linear = sp.Add(*(s * _fraction((there - value) / (probe.value(s) * (step - 1))) for s, there in moved.items()))
    guesses = [number * product for number in _numbers(value / probe.value(product))]
    guesses += [number + linear for number in _numbers(value - probe.value(linear))] if moved else []
    apart = {s: probe.values[s] / _NUDGE ** (i + 1) for i, s in enumerate(moved)}
    elsewhere = _Line(derivation, symbol, probe.extended(apart))
    formula = next((guess for guess in guesses if line.vanishes_at(guess) and elsewhere.vanishes_at(guess)), None)
    return Zero(symbol, value, {s: probe.values[s] for s in moved}, formula)


def _fraction(value: Real) -> sp.Rational:
    """Return the nearest simple fraction. It is only a guess, so zero will do for what is no number."""
    return sp.Rational(float(value)).limit_denominator(_MAX_DENOMINATOR) if abs(value) < 1e9 else sp.S.Zero


def _numbers(value: Real) -> Iterator[sp.Expr]:
    """Yield simple numbers that are near the value: fractions, and their roots, logarithms and multiples of π."""
    sign, size = int(mp.sign(value)), abs(value)
    guesses = [_fraction(size), sp.sqrt(_fraction(size**2)), sp.cbrt(_fraction(size**3))]
    guesses += [sp.pi * _fraction(size / mp.pi), sp.log(_fraction(mp.exp(size))), sp.exp(_fraction(mp.log(size)))]
    near = (guess for guess in guesses if guess.is_real and abs(float(guess) - size) <= 1e-4 * max(size, 1e-4))
    return (sign * guess for guess in dict.fromkeys(near))
