"""Sample values for the free parameters, at which signs are decided and results are checked.

A derivation keeps its parameters as symbols, but it often has to choose: in ``abs(a*z + w)``, does the inner function
rise or fall? sympy can seldom prove such a sign. So symlr gives each parameter a sample value, and reads the sign off
there. The values together are a `Probe`.

A formula that was derived in this way holds wherever every sign comes out as it did at the probe. So each sign that is
read off is written to a log, the probe's `Decisions`, from which `fisher.regime` learns where to derive afresh.

**A method of `Probe` writes to that log exactly if its name starts with** ``decide_``. Use those whenever the answer
shapes a formula: a choice that is made on `Probe.value` alone yields a formula that claims to hold where it does not.
Use `value` where the answer only guides a numerical search, or picks among forms that are all right. A function that
is handed a probe may decide on it, so give it `Probe.unrecorded` if its result goes into no formula.

>>> a = sp.Symbol("a", real=True)
>>> probe = Probe({a: sp.Integer(3)})
>>> probe.value(a - 1) > 0, probe.decisions.open_signs
(True, [])
>>> probe.decide_sign(a - 1), probe.decisions.open_signs
(1, [a - 1])
"""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cmp_to_key

import sympy as sp

from symlr.errors import InputError, UndecidedError
from symlr.language.symbols import parameters_of
from symlr.precise.context import Real, mp
from symlr.precise.evaluate import PreciseFunction
from symlr.precise.quadrature import Peak
from symlr.precise.scope import Scope
from symlr.symbolic.algebra.implicit import replace_free

ParameterValues = Mapping[sp.Symbol, sp.Expr]

_HALVINGS = 32  # enough to find both ends of a range a millionth of its values wide
_TOWARDS_A_BOUND = (sp.Rational(47, 97), sp.Rational(498, 499))  # not to the bound itself, where a law may degenerate
_DENOMINATOR = 1009  # of a sample value; a prime, so that the value is no special one such as 1/2
_POSITIVE_ATTEMPTS = 2  # the first sample values are positive and close to 1, where formulas behave best
_MODERATE_ATTEMPTS = 12  # the next stay within a decade of 1
_ATTEMPTS_AT_LARGE = 200  # if none of so many meets the constraints, the range that they allow must be narrow


@dataclass(eq=False)
class Decisions:
    """The log of the choices made at a probe that might go otherwise at other values of the parameters."""

    open_signs: list[sp.Expr] = field(default_factory=list)  # constants whose sign the assumptions do not prove
    searched: list[sp.Tuple] = field(default_factory=list)  # (f, u, lo, hi) whose zeros were counted numerically
    has_fixed_bracket: bool = False  # whether a root that moves with the parameters was put between two numbers

    def rest_on_sign(self, constant: sp.Expr) -> None:
        """Record that a choice rests on the sign of this constant, unless the assumptions prove it."""
        if not parameters_of(constant) or constant.is_extended_positive or constant.is_extended_negative:
            return
        if constant not in self.open_signs:
            self.open_signs.append(constant)

    def absorb(
        self, other: "Decisions", renaming: ParameterValues | None = None, except_on: sp.Symbol | None = None
    ) -> None:
        """Take over the log of a trial whose result is kept.

        `renaming` turns the trial's own symbols into ours. Entries that hold the symbol `except_on` are left out: the
        caller has fixed that symbol for the trial alone, and answers for them.
        """

        def ours(entries: Sequence[sp.Basic]) -> list[sp.Basic]:
            kept = [entry for entry in entries if except_on is None or not entry.has(except_on)]
            return [replace_free(entry, dict(renaming or {})) for entry in kept]

        for constant in ours(other.open_signs):
            self.rest_on_sign(constant)
        self.searched += ours(other.searched)
        self.has_fixed_bracket |= other.has_fixed_bracket


@dataclass(frozen=True, eq=False)
class Probe(Scope):
    """One point of parameter space, with the log of the decisions that were made there.

    The point never changes: `extended` and `with_mass` return new probes. Those share the log, which only grows.
    """

    decisions: Decisions = field(default_factory=Decisions)
    # Caches of what the values alone determine: the results of `maps.cells.cells`, of `function` and of `value`.
    cells: dict[tuple[object, ...], list] = field(default_factory=dict, init=False, repr=False)
    _functions: dict[tuple[object, ...], PreciseFunction] = field(default_factory=dict, init=False, repr=False)
    _known: dict[tuple[sp.Expr, int], Real] = field(default_factory=dict, init=False, repr=False)

    def function(self, expressions: Sequence[sp.Expr], *variables: sp.Symbol) -> PreciseFunction:
        """Return the expressions as a numerical function of `variables`."""
        key = tuple(expressions), variables
        if key not in self._functions:
            self._functions[key] = PreciseFunction(expressions, variables, self)
        return self._functions[key]

    def value(self, expression: sp.Expr) -> Real:
        """Return the value of a constant.

        It may be the end of an interval at which an integrand is singular, so it gets three times the working
        precision, unless it holds a costly integral or sum.
        """
        key = expression, mp.prec
        if key not in self._known:
            is_costly = sp.S(expression).has(sp.Integral, sp.Sum)
            with mp.workprec(mp.prec if is_costly else 3 * mp.prec):
                self._known[key] = PreciseFunction([expression], (), self)()[0]
        return self._known[key]

    def at(self, expression: sp.Expr, variable: sp.Symbol, point: Real) -> Real:
        """Return the expression's value at one point."""
        return self.function([expression], variable)(point)[0]

    def decide_sign(self, constant: sp.Expr) -> int:
        """Return the sign of a constant here, and log that the result rests on it.

        A zero is not logged: the sample values are generic, so what vanishes at them vanishes at all values.
        """
        if constant.is_Number:
            return int(sp.sign(constant))
        value = self.value(constant)
        if mp.isnan(value):
            raise UndecidedError(f"The sign of {constant} could not be found.")
        if value:
            self.decisions.rest_on_sign(constant)
        return int(mp.sign(value))

    def decide_order(self, a: sp.Expr, b: sp.Expr) -> int:
        """Return -1 if a < b, 0 if a = b and 1 if a > b, and log it. Either may be infinite."""
        if a == b:
            return 0
        if a == sp.oo or b == -sp.oo:
            return 1
        if a == -sp.oo or b == sp.oo:
            return -1
        return self.decide_sign(a - b)

    def decide_inside(self, point: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> bool:
        """Return whether lo < point < hi, and log it."""
        return self.decide_order(point, lo) > 0 and self.decide_order(point, hi) < 0

    def decide_sorted(self, points: Sequence[sp.Expr]) -> list[sp.Expr]:
        """Return the points in rising order, and log the order of neighbours. Of equal ones, keep the simplest.

        Neighbours suffice: wherever each pair of them keeps its order, so does the whole list.
        """

        def by_value(a: sp.Expr, b: sp.Expr) -> int:
            first, second = self.value(a), self.value(b)
            if first == second:  # only a difference can tell values such as tanh(200) and 1 apart
                return self.decide_order(a, b)
            return 1 if first > second else -1

        result: list[sp.Expr] = []
        for point in sorted(dict.fromkeys(points), key=cmp_to_key(by_value)):
            if result and self.decide_order(point, result[-1]) == 0:
                result[-1] = min(result[-1], point, key=sp.count_ops)
            else:
                result.append(point)
        return result

    def decide_position(self, point: sp.Expr, among: Sequence[sp.Expr]) -> int:
        """Return where a point is in a list that `decide_sorted` made from it and others, perhaps in another form."""
        if point in among:
            return among.index(point)
        nearest_first = sorted(range(len(among)), key=lambda i: abs(self.value(among[i]) - self.value(point)))
        for i in nearest_first:
            if self.decide_order(point, among[i]) == 0:
                return i
        return nearest_first[0]

    def extended(self, values: ParameterValues) -> "Probe":
        """Return this probe with more values."""
        return replace(self, values={**self.values, **values})

    def with_mass(self, peaks: Sequence[Peak] = (), sum_peaks: Sequence[Peak] = ()) -> "Probe":
        """Return this probe, told where integrals (`peaks`) or sums (`steps`) have their mass."""
        return replace(self, peaks=peaks or self.peaks, sum_peaks=sum_peaks or self.sum_peaks)

    def logging_to(self, decisions: Decisions) -> "Probe":
        """Return this probe with another log, for a trial. If its result is kept, `Decisions.absorb` that log."""
        return replace(self, decisions=decisions)

    def unrecorded(self) -> "Probe":
        """Return this probe with a log that nobody reads, for work on which no formula rests."""
        return self.logging_to(Decisions())


def admits(point: ParameterValues, constraints: Sequence[sp.Basic]) -> bool:
    """Whether the values have the signs of their symbols and meet the constraints."""
    probe = Probe(point)
    for symbol in point:
        if symbol.is_positive and not probe.value(symbol) > 0:
            return False
        if symbol.is_negative and not probe.value(symbol) < 0:
            return False
    return all(holds is True for holds in probe.function(constraints)())


def last_before(stops: Callable[[sp.Expr], bool], good: sp.Expr, bad: sp.Expr, halvings: int) -> sp.Expr:
    """Return a value just short of where `stops` turns true on the way from `good` to `bad`, by exact bisection."""
    for _ in range(halvings):
        middle = (good + bad) / 2
        if stops(middle):
            bad = middle
        else:
            good = middle
    return good


def walk(
    point: ParameterValues, symbol: sp.Symbol, factors: Sequence[sp.Expr], constraints: Sequence[sp.Basic]
) -> list[sp.Expr]:
    """Return one parameter's value times each factor in turn: further values at which to check a formula.

    Where the next would break an assumption, the walk ends with values halfway to that bound and close to it.

    >>> a = sp.Symbol("a", positive=True)
    >>> [round(float(value), 2) for value in walk({a: sp.Integer(1)}, a, [2, 4, 8], [a < 5])]
    [2.0, 4.0, 4.48, 5.0]
    """
    values = [point[symbol]]
    for factor in factors:
        value = values[0] * factor
        if symbol.is_integer:
            value = sp.ceiling(value)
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
    """Yield values that meet the constraints: moderate ones first, then of every size and sign.

    The sequence is the same on every run, and so are the formulas that are derived at its points.
    """
    if not parameters:
        yield {}
        return
    generator = random.Random(0)
    holds = PreciseFunction([sp.And(*constraints, evaluate=False) if constraints else sp.true], parameters)
    bounds = [number for constraint in constraints for number in constraint.atoms(sp.Rational)] or [sp.S.Zero]
    found = False
    for attempt in range(attempts):
        point = {}
        for symbol in parameters:
            value = _sample_value(symbol, attempt, generator)
            if attempt >= _ATTEMPTS_AT_LARGE and not found:  # look next to the numbers that bound the range
                value = generator.choice(bounds) * generator.choice((-1, 1)) + value / 10 ** generator.randrange(9)
            point[symbol] = _in_domain(value, symbol)
        if holds(*(mp.mpf(value.p) / value.q for value in point.values()))[0] is True:
            found = True
            yield point
    if not found:
        raise InputError(f"No values of the parameters meet the assumptions: {', '.join(map(str, constraints))}.")


def _sample_value(symbol: sp.Symbol, attempt: int, generator: random.Random) -> sp.Rational:
    """Draw a fraction whose logarithm is uniform, over a range that widens with the attempts."""
    if attempt < _POSITIVE_ATTEMPTS:
        decades = 0.25
    elif attempt < _MODERATE_ATTEMPTS:
        decades = 0.9
    else:
        decades = 2.5
    value = sp.Rational(round(_DENOMINATOR * 10 ** generator.uniform(-decades, decades)) + 1, _DENOMINATOR)
    if attempt >= _POSITIVE_ATTEMPTS and not symbol.is_positive and generator.random() < 0.5:
        return -value
    return value


def _in_domain(value: sp.Rational, symbol: sp.Symbol) -> sp.Rational:
    """Make the value whole, positive or negative, if the symbol is."""
    if symbol.is_integer:
        value = sp.ceiling(abs(value)) + 2  # 1 and 2 are often special cases
    if symbol.is_negative:
        return -abs(value)
    if symbol.is_positive:
        return abs(value)
    return value
