"""The points of parameter space at which a derivation is repeated, and what to ask for if it differs there."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice

import sympy as sp

from symlr.errors import InputError, UndecidedError
from symlr.language.arbitrary import Applied
from symlr.language.symbols import DirectionSymbol, parameters_of, w
from symlr.precise.context import mp
from symlr.precise.evaluate import PreciseFunction
from symlr.symbolic.algebra.implicit import is_closed, replace_free
from symlr.symbolic.channel.taylor import TINY
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.maps.search import located_zeros
from symlr.symbolic.probe import ParameterValues, Probe, admissible_points, admits, last_before, walk

_POOL = 160  # random points searched for another pattern of signs
_MAX_PATTERNS = 12
_FAR = sp.Integer(5)  # a factor that leaves the probe well behind, while quadrature stays quick
_STEPS = tuple(map(sp.Rational, ("3/2", "5/2", "5", "12", "30")))  # factors along the axis of a parameter
_SIGN_BITS = 192  # added where terms cancel: enough for a tiny signal, and quick for a root that has ceased to exist
_MAX_SHOWN = 12  # operations in a quantity whose sign is asked for
_HALVINGS = 14  # to place a change of form to three digits
_MAX_DENOMINATOR = 12  # of a fraction that such a change is taken to lie at


class Probes:
    """Admissible points other than the probe of a derivation."""

    def __init__(self, derivation: Derivation) -> None:
        self._statement, probe = derivation.statement, derivation.probe
        self._parameters, self._values = self._statement.parameters, probe.values
        self._searched = [
            s for s in dict.fromkeys(probe.decisions.searched) if s.free_symbols <= {*self._parameters, w, s[1]}
        ]
        self._signs = [e for e in probe.decisions.open_signs if e.free_symbols <= {*self._parameters, w}]
        self._measure = PreciseFunction(self._signs, self._parameters, Probe({w: TINY}), max_extra=_SIGN_BITS)

    def far(self) -> Iterator[ParameterValues]:
        """Yield two points on opposite sides of the probe, with neighbouring parameters moved opposite ways."""
        for side in (0, 1) if self._parameters else ():
            point = dict(self._values)
            for i, symbol in enumerate(self._parameters):
                factor = _FAR ** (-1) ** (i + side)
                point[symbol] = [point[symbol], *walk(point, symbol, [factor], self._statement.constraints)][-1]
            if point != self._values:
                yield point

    def deciding_otherwise(self) -> Iterator[ParameterValues]:
        """Yield points at which some decision of the derivation would go the other way."""
        statement, seen = self._statement, {self._pattern(self._values)}
        # Branches are chosen at sample points without a record, so each typed parameter is tried with either sign.
        typed = statement.expressions[: statement.formula is not None] if statement.law.name else statement.expressions
        for symbol in parameters_of(*typed):
            if admits(point := {**self._values, symbol: -self._values[symbol]}, statement.constraints):
                seen.add(self._pattern(point))
                yield point
        if self._signs:
            pool = islice(admissible_points(self._parameters, statement.constraints), _POOL)
            for other in chain(self._on_axes(self._parameters), pool):
                if len(seen) <= _MAX_PATTERNS and (pattern := self._pattern(other)) not in seen:
                    seen.add(pattern)
                    yield other
        # Zeros that were counted numerically may come and go with no change of a recorded sign.
        counted = {self._counts(self._values)}
        for other in self._on_axes([s for s in parameters_of(*self._searched) if s in self._parameters]):
            if (counts := self._counts(other)) not in counted:
                counted.add(counts)
                yield other

    def _on_axes(self, symbols: list[sp.Symbol]) -> Iterator[ParameterValues]:
        for symbol in symbols:
            yield from ({**self._values, symbol: value} for ray in self._rays[symbol] for value in ray)

    @cached_property
    def _rays(self) -> dict[sp.Symbol, list[list[sp.Expr]]]:
        """For each parameter, values ever further from the probe: away from zero, and towards and through it."""
        inwards = [1 / step for step in _STEPS]
        through = [*inwards, *(-factor for factor in (*inwards[::-1], *_STEPS))]
        return {
            symbol: [
                walk(self._values, symbol, factors, self._statement.constraints)
                for factors in (_STEPS, inwards if symbol.is_nonzero else through)
            ]
            for symbol in self._parameters
        }

    def _pattern(self, point: ParameterValues) -> tuple[int, ...]:
        """Return the sign of each quantity that a decision rested on; 0 for one that has ceased to exist."""
        values = self._measure(*(mp.mpf(point[s].p) / point[s].q for s in self._parameters))
        signs = [0 if mp.isnan(value) else int(mp.sign(value)) for value in values]
        if point is self._values:
            return tuple(signs)
        # A quantity that has only become too small to see, as exp(-a) does beside 1, has not changed its sign.
        return tuple(own if value == 0 else sign for own, value, sign in zip(self._own, values, signs, strict=True))

    @cached_property
    def _own(self) -> tuple[int, ...]:
        return self._pattern(self._values)

    def _counts(self, point: ParameterValues) -> tuple[int | None, ...]:
        """Return the number of zeros of each function that was searched; None where they cannot be counted."""

        def count(f: sp.Expr, u: sp.Symbol, lo: sp.Expr, hi: sp.Expr) -> int | None:
            try:
                return len(located_zeros(f, u, lo, hi, Probe({**point, w: TINY}), touching=False))
            except UndecidedError:
                return None

        return tuple(count(*search) for search in self._searched)

    def request(self, point: ParameterValues) -> InputError:
        """Return the error that asks for an assumption, since the formulas fail at this point."""
        own = self._pattern(self._values)
        changed = [(e, a) for e, a, b in zip(self._signs, own, self._pattern(point), strict=True) if a != b]
        symbols = [s for s in self._parameters if point[s] != self._values[s] and not isinstance(s, DirectionSymbol)]
        if changed:
            quantity, sign = min(changed, key=lambda item: sp.count_ops(item[0]))
            symbols, quantity = [s for s in symbols if quantity.has(s)], replace_free(quantity, {w: sp.S.Zero})
            if sign and _is_plain(quantity):
                return _ask_sign(quantity, sign)
        elif len(symbols) == 1 and point[symbols[0]] == -self._values[symbols[0]]:
            return _ask_sign(symbols[0], 1 if self._values[symbols[0]] > 0 else -1)
        for function in self._statement.functions:
            if function.parameter in symbols:  # its value only numbers the generic functions, so no range would help
                return InputError(
                    f"The form of the answer depends on the function {function.name}. Assume more of it, as in "
                    f"assume='{function.name}(0) > 0' (--assume), or give it a formula (--set)."
                )
        names = " and ".join(map(str, symbols))
        if len(symbols) == 1 and (bounds := self._range(symbols[0])):
            advice = f"Assume a range in which it has one form, as in assume='{bounds}' (--assume)"
        else:
            here, there = (", ".join(f"{s} = {float(p[s]):.3g}" for s in symbols) for p in (self._values, point))
            advice = f"It has one form at {here} and another at {there}. Assume a range (--assume)"
        return InputError(f"The form of the answer depends on the size of {names}. {advice}, or give a value (--set).")

    def _range(self, symbol: sp.Symbol) -> str:
        """Return the range of one parameter around the probe in which no decision changes; empty if it has no end."""
        pattern, counts = self._pattern(self._values), self._counts(self._values)

        def stops(value: sp.Expr) -> bool:
            point = {**self._values, symbol: value}
            return self._counts(point) != counts or self._pattern(point) != pattern

        start, lower, upper = self._values[symbol], "", ""
        for ray in self._rays[symbol]:
            if steps := next(((a, b) for a, b in zip([start, *ray], ray, strict=False) if stops(b)), None):
                edge = last_before(stops, *steps, _HALVINGS)
                if edge == start:  # the formulas hold at the probe alone
                    return ""
                end = _short_bound(edge, (steps[1] - steps[0]) / 2**_HALVINGS, start)
                lower, upper = (f"{end} < ", upper) if steps[1] < start else (lower, f" < {end}")
        return f"{lower}{symbol}{upper}" if lower or upper else ""


def _short_bound(value: sp.Expr, step: sp.Expr, target: sp.Expr) -> str:
    """Write a bound that lies within `step` of the value: as a simple fraction, or rounded towards the target."""
    if 0 <= ((simple := value.limit_denominator(_MAX_DENOMINATOR)) - value) / step <= 1:
        return str(simple)
    scale = min(abs(value), abs(target - value))
    unit = sp.Integer(10) ** (int(mp.floor(mp.log10(float(scale)))) - 2)
    return f"{float((sp.ceiling if value < target else sp.floor)(value / unit) * unit):.12g}"


def _is_plain(quantity: sp.Expr) -> bool:
    """Whether to ask for this sign. For one parameter, a range says more than the sign of a curved function of it."""
    symbols = parameters_of(quantity)
    if not symbols or not is_closed(quantity) or sp.count_ops(quantity) > _MAX_SHOWN or quantity.has(sp.zoo):
        return False
    if quantity.has(Applied):  # as f(0)
        return all(call.order >= 0 for call in quantity.atoms(Applied))
    is_linear = all(linear_form(part, symbols[0]) for part in quantity.as_numer_denom())
    return len(symbols) > 1 or (is_linear and not quantity.atoms(sp.Function))


def _ask_sign(quantity: sp.Expr, sign: int) -> InputError:
    number, quantity = quantity.as_independent(*parameters_of(quantity), as_Add=False)
    sign = sign if number > 0 else -sign
    if quantity.is_Pow and quantity.exp.is_odd:
        quantity = quantity.base
    if quantity.could_extract_minus_sign():
        quantity, sign = -quantity, -sign
    names = " and ".join(map(str, parameters_of(quantity)))
    return InputError(
        f"The answer depends on the sign of {quantity}. State it, as in "
        f"assume='{quantity} {'>' if sign > 0 else '<'} 0' (--assume), or give {names} a value."
    )
