"""Evaluate sympy expressions in mpmath, many times over, raising the precision where terms cancel.

``evalf`` is too slow inside a quadrature, and ``lambdify`` neither notices cancellation nor knows implicit roots.
"""

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import sympy as sp
from mpmath.libmp import NoConvergence, dps_to_prec

from symlr.errors import UndecidedError
from symlr.language.large import LargeNumber
from symlr.precise.context import DIGITS, NoConvergenceError, Real, between, magnitude, mp
from symlr.precise.doubles import Doubles, LogScaled
from symlr.precise.nodes import BOUND, MarginalNode, RootNode, RootSumNode
from symlr.precise.operations import (
    CONSTANTS,
    GUARD,
    MAX_EXTRA,
    PLAIN,
    SENSITIVE,
    Evaluation,
    cancelled,
    equal,
    levels_off,
    log1p,
    real_part,
)
from symlr.precise.scope import guessed_peaks
from symlr.precise.quadrature import Peak, integrate
from symlr.precise.roots import solve_monotone
from symlr.precise.series import add_up
from symlr.precise.tails import FAR, in_tails, levelling
from symlr.precise.turning import Stretches, over_preimages

_MAX_EXTRA_NESTED = 300  # the same around an integral or a slow sum, whose cost grows fast with precision
_LIGHT_TAILS = (sp.exp, sp.erf, sp.erfc, sp.cosh, sp.tanh, sp.gamma, sp.factorial)


@dataclass(frozen=True, eq=False)
class Scope:
    """The parameters' values, and where nested integrals and sums have their mass."""

    values: Mapping[sp.Symbol, sp.Expr] = field(default_factory=dict)
    peaks: Sequence[Peak] = ()
    steps: Sequence[Peak] = ()
    costly: dict[Any, "Known"] = field(default_factory=dict)  # constant sums and integrals met so far

    @classmethod
    def guessed(cls, expression: sp.Expr) -> "Scope":
        """Return the scope that an expression with no parameters suggests by itself."""
        peaks, steps = guessed_peaks(expression)
        return cls(peaks=peaks, steps=steps)


Node = Callable[[Evaluation], Real]
Known = dict[int, tuple[Real, float]]  # a constant and the bits that it lost, by precision


class PreciseFunction:
    """Expressions as a function of `variables`. What is undefined or complex comes back as nan."""

    def __init__(
        self,
        expressions: Sequence[sp.Basic],
        variables: Sequence[sp.Symbol] = (),
        scope: Scope | None = None,
        nested: bool = False,
        max_extra: int = MAX_EXTRA,
    ) -> None:
        """If `nested`, the first variable runs while the others stand still, so parts without it are remembered.

        `max_extra` bounds the bits that are added where terms cancel.
        """
        self._is_nested = nested
        self._scope = scope or Scope()
        self._variables = tuple(variables)
        self._nodes: dict[sp.Basic, Node] = {v: operator.itemgetter(-1 - i) for i, v in enumerate(variables)}
        self._varying: dict[sp.Basic, bool] = dict.fromkeys(variables, True)
        self._max_extra, self._asked_bits = max_extra, mp.prec
        self._sums = [total for e in expressions for total in _needed_sums(sp.S(e)) if self._varies(total)]
        self._added_together: dict[tuple[sp.Sum, ...], Node] = {}
        self._outputs = [self._node(sp.S(expression)) for expression in expressions]

    def __call__(self, *point: Real) -> list[Real]:
        """Return the values at the working precision."""
        bits, extra = mp.prec, GUARD
        self._asked_bits = bits
        try:
            while True:
                mp.prec = bits + extra
                values, lost = self._once(point)
                if lost <= extra or extra >= self._max_extra:
                    return values
                # After a total cancellation the true loss is unknown.
                wanted = lost + 24 if lost < bits + extra - 12 else 4 * extra + bits
                extra = min(self._max_extra, 64 * int(min(wanted, MAX_EXTRA) // 64 + 1))
        finally:
            mp.prec = bits

    def _once(self, point: Sequence[Real]) -> tuple[list[Real], float]:
        run, values = Evaluation({-1 - i: value for i, value in enumerate(point)}), []
        for output in self._outputs:
            try:
                values.append(output(run))
            except (ZeroDivisionError, ValueError, OverflowError, NoConvergence):
                values.append(mp.nan)
        return values, run.lost

    def _node(self, expression: sp.Basic) -> Node:
        if expression not in self._nodes:
            compute = self._compile(expression)
            if self._varies(expression):
                if self._is_nested and self._variables[0] not in expression.free_symbols:
                    compute = _per_outer_point(compute, len(self._variables))
                self._nodes[expression] = _per_run(compute, len(self._nodes))
            else:
                self._nodes[expression] = _per_precision(compute, self._known(expression))
        return self._nodes[expression]

    def _known(self, constant: sp.Basic) -> Known:
        if not isinstance(constant, sp.Sum | sp.Integral):
            return {}
        scope = self._scope
        values = frozenset(scope.values.items()) if constant.free_symbols else None
        return scope.costly.setdefault((constant, values, tuple(scope.peaks), tuple(scope.steps)), {})

    def _varies(self, e: sp.Basic) -> bool:
        if e not in self._varying:
            binds = isinstance(e, sp.Sum | sp.Integral | RootNode | RootSumNode)
            self._varying[e] = any(map(self._varies, e.free_symbols if binds else e.args))
        return self._varying[e]

    def _compile(self, e: sp.Basic) -> Node:
        node = self._in_mpmath(e)
        # Terms that cancel are added in doubles too, where the rounding of their integrals is known.
        return (
            self._or_in_doubles(e, node)
            if isinstance(e, sp.Add | sp.Sum | sp.Integral) and e.has(MarginalNode)
            else node
        )

    def _or_in_doubles(self, e: sp.Expr, precise: Node) -> Node:
        """Return a node that turns to mpmath only where more digits are asked for than the working precision has."""
        variables = {v: self._nodes[v] for v in self._variables if v in e.free_symbols}

        @lru_cache(maxsize=1)  # a cancellation elsewhere asks for the same point again
        def at(*point: float) -> LogScaled:
            return Doubles.within(self._scope, dict(zip(variables, point, strict=True)))(e)

        def node(run: Evaluation) -> Real:
            if self._asked_bits > dps_to_prec(DIGITS):
                return precise(run)
            return at(*(float(variable(run)) for variable in variables.values())).precise

        return node

    def _in_mpmath(self, e: sp.Basic) -> Node:
        if e.is_Rational:
            return lambda run: mp.mpf(e.p) / e.q
        if e.is_Float:
            return lambda run: mp.mpf(e._mpf_)
        if e.is_Symbol:
            if e not in self._scope.values:
                raise KeyError(f"{e} has no value")
            return self._node(self._scope.values[e])
        if isinstance(e, LargeNumber):
            return self._node(e.value)
        if e in CONSTANTS:
            return lambda run: CONSTANTS[e]()
        if e.is_Add:
            return self._by_tail(e, self._add(e))
        if e.is_Mul:
            return _product([self._node(factor) for factor in e.args])
        if e.is_Pow:
            return self._power(e)
        if isinstance(e, sp.Piecewise):
            cases = [(self._node(value), self._node(condition)) for value, condition in e.args]
            return lambda run: next((value(run) for value, holds in cases if holds(run)), mp.nan)
        if isinstance(e, sp.Eq | sp.Ne):
            # A point is known only to the precision asked for, however far cancellation has raised the working one.
            left, right = map(self._node, e.args)
            return lambda run: equal(left(run), right(run), self._asked_bits) == isinstance(e, sp.Eq)
        if isinstance(e, sp.Sum):
            return self._sum(e)
        if isinstance(e, sp.Integral):
            return self._integral(e)
        if isinstance(e, RootNode):
            return self._root(e)
        if isinstance(e, RootSumNode):
            return self._over_preimages(e)
        if isinstance(e, sp.log) and e.args[0].is_Add and 1 in e.args[0].args:
            small = self._node(e.args[0] - 1)
            return lambda run: log1p(small(run), run)
        if isinstance(e, sp.hyper):
            upper, lower, argument = [list(map(self._node, group)) for group in (e.ap, e.bq, [e.argument])]
            return lambda run: real_part(mp.hyper([a(run) for a in upper], [b(run) for b in lower], argument[0](run)))
        if isinstance(e, sp.Subs | sp.Derivative):
            function = e.atoms(sp.Derivative).pop().expr.func
            raise UndecidedError(f"symlr has no formula for the derivative of {function} that this channel needs.")
        name = type(e).__name__
        arguments = [self._node(argument) for argument in e.args]
        if name in SENSITIVE:
            sensitive, (first, *others) = SENSITIVE[name], arguments
            return lambda run: sensitive(run, first(run), *(other(run) for other in others))
        function = PLAIN.get(name) or (getattr(mp, name, None) if isinstance(e, sp.Function) else None)
        if function is None:
            raise UndecidedError(f"symlr cannot evaluate {name} numerically.")
        return lambda run: real_part(function(*[argument(run) for argument in arguments]))

    def _by_tail(self, e: sp.Add, plain: Node) -> Node:
        """Return a node that turns to another form of the sum where an erf or a tanh in it has levelled off."""
        if not any(levelling(term) for term in e.args if not levels_off(term.as_coeff_Mul()[1])):
            return plain
        functions = list(levelling(e))
        arguments = [(self._node(function.args[0]), FAR[type(function)]) for function in functions]
        forms = {(0,) * len(functions): plain}

        def by_tail(run: Evaluation) -> Real:
            sides = tuple((argument(run) > far) - (argument(run) < -far) for argument, far in arguments)
            if sides not in forms:
                form = in_tails(e, dict(zip(functions, sides, strict=True)))
                forms[sides] = self._add(form) if form.is_Add else self._node(form)
            return forms[sides](run)

        return by_tail

    def _add(self, e: sp.Add) -> Node:
        # erf and tanh are split into the ±1 they tend to and a small rest, so that 1 + erf(-40) keeps its digits.
        plain, saturating = [], []
        for term in e.args:
            number, rest = term.as_coeff_Mul()
            if found := levels_off(rest):
                saturating.append((self._node(number), found[0], self._node(found[1])))
            else:
                plain.append((term.is_Rational, self._node(term)))
        constants = [node for is_constant, node in plain if is_constant and saturating]
        others = [node for is_constant, node in plain if not (is_constant and saturating)]

        def add(run: Evaluation) -> Real:
            terms = [node(run) for node in others]
            if saturating:
                levels = [node(run) for node in constants]
                for number, split, argument in saturating:
                    level, rest = split(argument(run))
                    levels.append(number(run) * level)
                    terms.append(number(run) * rest)
                level = mp.fsum(levels)
                if magnitude(level) > max(map(magnitude, levels)) - mp.prec + 8:
                    terms.append(level)
            return cancelled(mp.fsum(terms), max(map(magnitude, terms)), run)

        return add

    def _power(self, e: sp.Pow) -> Node:
        base, exponent = self._node(e.base), self._node(e.exp)
        if e.exp.is_Integer:
            whole = int(e.exp)
            return lambda run: base(run) ** whole
        if e.exp.is_Rational and e.exp.q == 2:
            halves = e.exp.p
            return lambda run: real_part(mp.sqrt(base(run))) ** halves
        if e.exp.is_Rational and e.exp.q == 4:
            quarters = e.exp.p
            return lambda run: real_part(mp.sqrt(mp.sqrt(base(run)))) ** quarters
        if not (self._varies(e.base) and self._varies(e.exp)):
            return lambda run: real_part(base(run) ** exponent(run))
        by_logarithm = self._node(sp.exp(e.exp * sp.log(e.base, evaluate=False), evaluate=False))

        def power(run: Evaluation) -> Real:
            # A huge exponent magnifies the rounding of the base: far out, (1 + 1/z)**z would come to 1.
            if magnitude(exponent(run)) > GUARD and base(run) > 0:
                return by_logarithm(run)
            return real_part(base(run) ** exponent(run))

        return power

    def _nested(self, expressions: Sequence[sp.Expr], bound: sp.Symbol) -> tuple["PreciseFunction", list[Node]]:
        """Return a function of `bound` and of the outer variables that it needs, with those variables' nodes."""
        outer = [v for v in self._variables if v != bound and any(v in e.free_symbols for e in expressions)]
        return PreciseFunction(expressions, [bound, *outer], self._scope, nested=True), [self._nodes[v] for v in outer]

    def _sum(self, e: sp.Sum) -> Node:
        """Sums over one range are added in one pass, since those above and below a line share most of their terms."""
        group = tuple(dict.fromkeys(s for s in self._sums if s.limits == e.limits)) if e in self._sums else (e,)
        if group not in self._added_together:
            self._added_together[group] = _per_run(self._totals(group), group)
        totals, place = self._added_together[group], group.index(e)
        return lambda run: totals(run)[place]

    def _totals(self, sums: Sequence[sp.Sum]) -> Node:
        *inside, (bound, lo, hi) = sums[0].limits
        inner, outer = self._nested([e.func(e.function, *inside) if inside else e.function for e in sums], bound)
        start, stop = self._node(lo), self._node(hi)
        if not all(any(part.has(bound) for part in e.function.atoms(*_LIGHT_TAILS)) for e in sums):
            self._max_extra = _MAX_EXTRA_NESTED

        def totals(run: Evaluation) -> list[Real]:
            a, b, rest = start(run), stop(run), [node(run) for node in outer]
            found = zip(*add_up(lambda n: inner(n, *rest), a, b, self._scope.steps), strict=True)
            return [cancelled(total, magnitude(size) + 24, run, floor=24) for total, size in found]

        return totals

    def _integral(self, e: sp.Integral) -> Node:
        *inside, (bound, lo, hi) = e.limits
        inner, outer = self._nested([e.func(e.function, *inside) if inside else e.function], bound)
        start, stop, self._max_extra = self._node(lo), self._node(hi), _MAX_EXTRA_NESTED

        def integral(run: Evaluation) -> Real:
            a, b, rest = start(run), stop(run), [node(run) for node in outer]
            if a == b:
                return mp.zero
            digits = max(15, mp.dps - 12)
            try:
                total = integrate(lambda t: inner(t, *rest), min(a, b), max(a, b), self._scope.peaks, digits)[0]
            except NoConvergenceError:
                return mp.nan
            return total if a < b else -total

        return integral

    def _root(self, e: RootNode) -> Node:
        (bound,), h = e.args[0].args
        inner, outer = self._nested([h, h.diff(bound)], bound)
        target, start, stop = map(self._node, e.args[1:])
        latest: list[Real] = [None, None]  # the last root, as a first guess, and the direction

        def root(run: Evaluation) -> Real:
            value, lo, hi, rest = target(run), start(run), stop(run), [node(run) for node in outer]
            if latest[1] is None or rest:
                latest[1] = inner(between(lo, hi, 0.3), *rest)[0] < inner(between(lo, hi, 0.7), *rest)[0]
            point, slope = solve_monotone(lambda t: inner(t, *rest), value, lo, hi, latest[1], latest[0])
            if value and point and mp.isfinite(point):
                # Next to a turning point the root moves like a square root, and the slope there cancels again.
                run.lose(2 * (magnitude(value) - magnitude(slope * point)) if slope else mp.prec)
            latest[0] = point if mp.isfinite(point) and abs(magnitude(point)) < 30 else None
            return point

        return root

    def _over_preimages(self, e: RootSumNode) -> Node:
        h, f, value, lo = e.args
        stretches = stretches_of(h.expr, h.variables[0], lo, self._scope)
        (term, outer), target = self._nested([f.expr], *f.variables), self._node(value)
        peaks = self._scope.peaks or [Peak(mp.zero, mp.one)]
        peaks = peaks if lo.is_infinite else [Peak(abs(centre), width) for centre, width in peaks]
        self._max_extra = 2 * _MAX_EXTRA_NESTED

        def total(run: Evaluation) -> Real:
            level, rest, terms = target(run), [node(run) for node in outer], []
            try:
                for point, slope, size in over_preimages(stretches, level, lambda u: term(u, *rest)[0], peaks):
                    terms.append(size)
                    run.lose(2 * (magnitude(level) - magnitude(slope * point)) if slope and point else mp.prec)
            except NoConvergenceError:
                return mp.nan
            return cancelled(mp.fsum(terms), max(map(magnitude, terms)) + 24, run, floor=24)

        return total


def stretches_of(h: sp.Expr, u: sp.Symbol, lo: sp.Expr, scope: Scope) -> Stretches:
    """Return the monotone stretches of h above `lo`. They are shared, since every sum over them needs the same."""
    values = tuple((s, value) for s, value in scope.values.items() if h.has(s))
    peak = min(scope.peaks, key=lambda peak: peak.width, default=Peak(mp.zero, mp.one))
    return _stretches(h.xreplace({u: BOUND}), lo, values, Peak(mp.mpf(float(peak.centre)), mp.mpf(float(peak.width))))


@lru_cache(maxsize=16)
def _stretches(h: sp.Expr, lo: sp.Expr, values: tuple[tuple[sp.Symbol, sp.Expr], ...], peak: Peak) -> Stretches:
    slope = h.diff(BOUND)
    rates = [wave.args[0].diff(BOUND) for wave in h.atoms(sp.sin, sp.cos)]
    f, g, waves = (
        PreciseFunction(es, [BOUND], Scope(dict(values))) for es in ([h, slope], [slope, slope.diff(BOUND)], rates)
    )
    return Stretches(f, g, waves, mp.mpf(float(lo)), peak)


def _needed_sums(e: sp.Basic) -> list[sp.Sum]:
    """Return the sums that every evaluation of e goes through. Those that doubles evaluate are left out."""
    if isinstance(e, sp.Sum):
        return [] if e.has(MarginalNode) else [e]
    return [total for part in e.args for total in _needed_sums(part)] if e.is_Add or e.is_Mul or e.is_Pow else []


def _per_run(compute: Node, key: Hashable) -> Node:
    def node(run: Evaluation) -> Real:
        value = run.get(key)
        if value is None:
            value = run[key] = compute(run)
        return value

    return node


def _per_precision(compute: Node, known: Known) -> Node:
    def node(run: Evaluation) -> Real:
        entry = known.get(mp.prec)
        if entry is None:
            own = Evaluation()
            try:
                entry = known[mp.prec] = compute(own), own.lost
            finally:
                run.lose(own.lost)
        elif entry[1]:
            run.lose(entry[1])
        return entry[0]

    return node


def _per_outer_point(compute: Node, count: int) -> Node:
    known: dict[tuple[object, ...], tuple[Real, float]] = {}

    def node(run: Evaluation) -> Real:
        key = (mp.prec, *(run[-1 - i]._mpf_ for i in range(1, count)))
        if key not in known:
            if len(known) > 8:
                known.clear()
            own = Evaluation({-1 - i: run[-1 - i] for i in range(count)})
            try:
                known[key] = compute(own), own.lost
            finally:
                run.lose(own.lost)
        value, lost = known[key]
        run.lose(lost)
        return value

    return node


def _product(factors: Sequence[Node]) -> Node:
    first, *others = factors

    def product(run: Evaluation) -> Real:
        value = first(run)
        for factor in others:
            value = value * factor(run)
        return value

    return product
