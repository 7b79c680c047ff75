"""Evaluate sympy expressions in mpmath, many times over, raising the precision where terms cancel.

>>> y = sp.Symbol("y")
>>> f = PreciseFunction([(sp.exp(y) - 1 - y) / y**2], [y])
>>> mp.nstr(f(mp.mpf(1e-30))[0], 20)
'0.5'

``evalf`` is too slow inside a quadrature, and ``lambdify`` neither notices cancellation nor knows implicit roots. So an
expression is compiled once into *nodes*, one small function for each distinct subexpression. A call runs them, counts
the bits that they lose (`rounding`), and runs them again with more if too few are left. Above, the numerator cancels
200 bits. The nodes run on the quickest `arithmetic` that can hold their values.
"""

import operator
from collections.abc import Sequence
from functools import lru_cache

import sympy as sp
from mpmath.libmp import NoConvergence, dps_to_prec

from symlr.errors import UndecidedError
from symlr.language.arbitrary import with_generic_functions
from symlr.language.large import LargeNumber
from symlr.precise import elementary, nested
from symlr.precise.arithmetic import MAX_EXTRA, MPMATH, QUICK, Number
from symlr.precise.caching import once_per_outer_point, once_per_point, once_per_precision
from symlr.precise.context import DIGITS, Real, mp
from symlr.precise.doubles import Doubles, LogScaled
from symlr.precise.nodes import BOUND, MarginalNode, RootNode, RootSumNode
from symlr.precise.operations import CONSTANTS, IN_ANY_ARITHMETIC, PLAIN, SENSITIVE, log1p, real_part
from symlr.precise.quadrature import Peak
from symlr.precise.roots import by_newton
from symlr.precise.rounding import GUARD, Evaluation, Node, by_mpmath, equal, variable_key
from symlr.precise.scope import Scope
from symlr.precise.tails import FAR, can_be_split, in_tails, levelling, splitter
from symlr.precise.turning import MonotonePieces
from symlr.stable.expansion import differentiate

# The most bits that are added around an integral or a slow sum, whose cost grows fast with precision.
_MAX_EXTRA_NESTED = 300
_LIGHT_TAILS = (sp.exp, sp.erf, sp.erfc, sp.cosh, sp.tanh, sp.gamma, sp.factorial)  # a sum of these ends soon
_MARGIN = 24  # bits added beyond those that were lost, since the count is rough
_TOO_FEW_LEFT = 12  # bits; with fewer left than this, the true loss may be far greater than the count
_UNDEFINED = (ArithmeticError, ValueError, NoConvergence)  # what the libraries raise where a function has no value
_WORD = 64  # precisions rise in whole multiples of this, so that remembered constants serve again


class PreciseFunction:
    """Expressions as a function of `variables`. What is undefined or complex comes back as nan.

    Parameters
    ----------
    scope
        The parameters' values, and where sums and integrals have their mass.
    is_body
        Whether the first variable runs while the others stand still, as under an integral sign.
    max_extra
        The most bits that are added where terms cancel.
    """

    def __init__(
        self,
        expressions: Sequence[sp.Basic],
        variables: Sequence[sp.Symbol] = (),
        scope: Scope | None = None,
        is_body: bool = False,
        max_extra: int = MAX_EXTRA,
    ) -> None:
        expressions = [with_generic_functions(sp.S(expression)) for expression in expressions]
        self._variables, self._scope, self._is_body = tuple(variables), scope or Scope(), is_body
        self._holds_marginals = any(e.has(MarginalNode) for e in (*expressions, *self._scope.values.values()))
        self._max_extra = max_extra  # compiling an integral or a slow sum changes it
        self._asked_bits = mp.prec  # the precision of the current call, without the extra bits
        self._nodes: dict[sp.Basic, Node] = {v: operator.itemgetter(variable_key(i)) for i, v in enumerate(variables)}
        self._varying: dict[sp.Basic, bool] = dict.fromkeys(variables, True)
        self._sums = [total for e in expressions for total in _needed_sums(e) if self._varies(total)]
        self._added_together: dict[tuple[sp.Sum, ...], Node] = {}
        self._outputs = [self._node(expression) for expression in expressions]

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
                extra = min(self._max_extra, _next_extra(bits, extra, lost))
        finally:
            mp.prec = bits

    def _once(self, point: Sequence[Real]) -> tuple[list[Real], float]:
        """Return the values at the current precision, and the bits that they lost."""
        run = None
        if QUICK:
            try:
                with QUICK.at_precision(mp.prec):
                    run = Evaluation(point, QUICK)
                    return [QUICK.revert(output(run)) for output in self._outputs], run.lost
            except _UNDEFINED:
                pass
        run = Evaluation(point) if run is None else run.in_mpmath()  # which keeps the integrals that were found
        values = []
        for output in self._outputs:
            try:
                values.append(output(run))
            except _UNDEFINED:
                values.append(mp.nan)
        return values, run.lost

    def near_root(self, target: Real, start: Real, lo: Real, hi: Real, *outer: Real) -> Real:
        """Return a guess at where the first expression is `target`, if the second is its slope in the first variable.

        No lost bits are counted, and no number is converted but the points, so it costs a tenth of a safe search.
        """
        arithmetic, (h, slope) = QUICK or MPMATH, self._outputs

        def residual_and_slope(point: Real) -> tuple[Number, Number]:
            run = Evaluation((point, *outer), arithmetic)
            return arithmetic.convert(target) - h(run), slope(run)

        bits = self._asked_bits = mp.prec
        try:
            with mp.workprec(bits + GUARD), arithmetic.at_precision(bits + GUARD):
                return by_newton(residual_and_slope, start, lo, hi, bits, arithmetic)
        except _UNDEFINED:
            return start

    def _node(self, e: sp.Basic) -> Node:
        """Return the node of a subexpression, which is compiled once and computed no more often than it changes."""
        node = self._nodes.get(e)
        if node is None:
            node = self._compile(e)
            if self._holds_marginals and isinstance(e, sp.Add | sp.Sum | sp.Integral) and e.has(MarginalNode):
                node = self._remembered(e, self._or_in_doubles(e, node), needs_mpmath=True)
            else:
                node = self._remembered(e, node, _needs_mpmath(e))
            self._nodes[e] = node
        return node

    def _remembered(self, e: sp.Basic, node: Node, needs_mpmath: bool) -> Node:
        """Return a node that keeps the value of e for as long as it holds, and serves any arithmetic."""
        if self._varies(e):
            if self._is_body and len(self._variables) > 1 and self._variables[0] not in _free_symbols(e):
                node = once_per_outer_point(node)
            node = once_per_point(node, key=len(self._nodes))
            return by_mpmath(node) if needs_mpmath else node
        if isinstance(e, sp.Sum | sp.Integral | RootNode):
            node = once_per_precision(node, self._scope.known(e))
        return once_per_precision(by_mpmath(node) if needs_mpmath else node, {})

    def _varies(self, e: sp.Basic) -> bool:
        """Whether e depends on a variable. The same symbol as the index of a sum, say, does not count."""
        if e not in self._varying:
            binds = isinstance(e, sp.Sum | sp.Integral | RootNode | RootSumNode)
            self._varying[e] = any(map(self._varies, _free_symbols(e) if binds else e.args))
        return self._varying[e]

    def _or_in_doubles(self, e: sp.Expr, precise: Node) -> Node:
        """Return a node that uses doubles, unless more digits are asked for than the working precision has.

        A sum of such integrals is taken there as a whole, since their rounding is known there.
        """
        variables = {v: self._nodes[v] for v in self._variables if v in _free_symbols(e)}

        @lru_cache(maxsize=1)  # a cancellation elsewhere asks for the same point again
        def at(*point: float) -> LogScaled:
            return Doubles.within(self._scope, dict(zip(variables, point, strict=True)))(e)

        def node(run: Evaluation) -> Real:
            if self._asked_bits > dps_to_prec(DIGITS):
                return precise(run)
            return at(*(float(variable(run)) for variable in variables.values())).precise

        return node

    def _compile(self, e: sp.Basic) -> Node:
        """Return a node for e, by its kind. It is given mpmath's numbers if `_needs_mpmath` says so."""
        if e.is_Rational:
            return lambda run: run.arithmetic.whole(e.p) / e.q
        if e.is_Float:
            return lambda run: mp.mpf(e)
        if e.is_Symbol:
            if e not in self._scope.values:
                raise KeyError(f"{e} has no value")
            return self._node(with_generic_functions(self._scope.values[e]))
        if isinstance(e, LargeNumber):
            return self._node(e.value)
        if e in CONSTANTS:
            return lambda run: CONSTANTS[e]()
        if e.is_Add:
            return self._add_by_tail(e)
        if e.is_Mul:
            return elementary.product([self._node(factor) for factor in e.args])
        if e.is_Pow:
            return self._power(e)
        if isinstance(e, sp.Piecewise):
            return elementary.first_case([(self._node(value), self._node(condition)) for value, condition in e.args])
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
            return self._sum_over_roots(e)
        return self._function(e)

    def _function(self, e: sp.Basic) -> Node:
        """Return the node of a named function, a comparison or a logical operation."""
        if isinstance(e, sp.log) and e.args[0].is_Add and 1 in e.args[0].args:
            small = self._node(e.args[0] - 1)
            return lambda run: log1p(run, small(run))
        if isinstance(e, sp.hyper):
            upper, lower, x = list(map(self._node, e.ap)), list(map(self._node, e.bq)), self._node(e.argument)
            return lambda run: real_part(mp.hyper([a(run) for a in upper], [b(run) for b in lower], x(run)))
        if isinstance(e, sp.Subs | sp.Derivative):
            if not (taken := e.doit()).has(sp.Derivative):  # a user has put a formula for an arbitrary function
                return self._node(taken)
            function = e.atoms(sp.Derivative).pop().expr.func
            raise UndecidedError(f"symlr has no formula for the derivative of {function} that this channel needs.")
        name = type(e).__name__
        arguments = [self._node(argument) for argument in e.args]
        if name in SENSITIVE:
            sensitive = SENSITIVE[name]
            if len(arguments) == 1:  # the usual case, in which a list would cost as much as the function
                (only,) = arguments
                return lambda run: sensitive(run, only(run))
            return lambda run: sensitive(run, *[argument(run) for argument in arguments])
        plain = PLAIN.get(name)
        if plain is None and isinstance(e, sp.Function):
            plain = getattr(mp, name, None)  # one that only a closed form brings in, under mpmath's own name
        if plain is None:
            raise UndecidedError(f"symlr cannot evaluate {name} numerically.")
        return lambda run: real_part(plain(*[argument(run) for argument in arguments]))

    def _add_by_tail(self, e: sp.Add) -> Node:
        """Return the node of a sum of terms. One with products of erf or tanh has a form for each tail: see `tails`."""
        as_written = self._add(e)
        if can_be_split(e):
            return as_written
        functions = list(levelling(e))
        arguments = [(self._node(function.args[0]), FAR[type(function)]) for function in functions]
        forms = {(0,) * len(functions): as_written}  # by the side on which each function has levelled off

        def by_tail(run: Evaluation) -> Number:
            sides = tuple(_side(argument(run), far) for argument, far in arguments)
            if sides not in forms:
                form = in_tails(e, dict(zip(functions, sides, strict=True)))
                forms[sides] = self._add(form) if form.is_Add else self._node(form)
            return forms[sides](run)

        return by_tail

    def _add(self, e: sp.Add) -> Node:
        """Return the node of a sum of terms, in which the levels of erf and tanh are added apart from the rests."""
        splits, others = [], []
        for term in e.args:
            coefficient, function = term.as_coeff_Mul()
            if found := splitter(function):
                split, argument = found
                splits.append((self._node(coefficient), split, self._node(argument)))
            else:
                others.append(term)
        # A rational number goes with the levels, which it may cancel, as in 1 + erf(-40).
        numbers = [self._node(term) for term in others if splits and term.is_Rational]
        ordinary = [self._node(term) for term in others if not (splits and term.is_Rational)]
        return elementary.total(ordinary, splits, numbers)

    def _power(self, e: sp.Pow) -> Node:
        """Return the node of a power. Whole powers of square roots are much quicker than exp(b log a)."""
        base, exponent = self._node(e.base), self._node(e.exp)
        if e.exp.is_Integer:
            whole = int(e.exp)
            return lambda run: base(run) ** whole
        if e.exp.is_Rational and e.exp.q == 2:
            halves = e.exp.p
            return lambda run: elementary.square_root(run, base(run)) ** halves
        if e.exp.is_Rational and e.exp.q == 4:
            quarters = e.exp.p
            return lambda run: elementary.square_root(run, elementary.square_root(run, base(run))) ** quarters
        if not (self._varies(e.base) and self._varies(e.exp)):
            return lambda run: real_part(base(run) ** exponent(run))

        def power(run: Evaluation) -> Number:
            # A huge exponent magnifies the rounding of the base: far out, (1 + 1/z)**z would come to 1.
            if run.arithmetic.magnitude(exponent(run)) > GUARD and base(run) > 0:
                return self._node(sp.exp(e.exp * sp.log(e.base, evaluate=False), evaluate=False))(run)
            return real_part(base(run) ** exponent(run))

        return power

    def _body(self, expressions: Sequence[sp.Expr], bound: sp.Symbol) -> nested.Body:
        """Compile what stands under a sum, an integral or a root."""
        outer = [v for v in self._variables if v != bound and any(v in _free_symbols(e) for e in expressions)]
        whole = sp.Tuple(*expressions)
        if whole.has(sp.Sum, sp.Integral, RootSumNode):
            function = PreciseFunction(expressions, [bound, *outer], self._scope, is_body=True)
        else:
            function = _shared_body(whole, (bound, *outer), tuple(self._scope.values.items()))
        return nested.Body(function, [self._nodes[v] for v in outer])

    def _sum(self, e: sp.Sum) -> Node:
        """Sums over one range are added in one pass, since a numerator and a denominator share most of their work."""
        group: tuple[sp.Sum, ...] = (e,)
        if e in self._sums:
            group = tuple(dict.fromkeys(total for total in self._sums if total.limits == e.limits))
        if group not in self._added_together:
            index, first, last = e.limits[-1]
            terms = self._body([_inside_last_limit(total) for total in group], index)
            totals = nested.sums(terms, self._node(first), self._node(last), self._scope.sum_peaks)
            self._added_together[group] = once_per_point(totals, key=group)
            if not all(_ends_soon(total.function, index) for total in group):
                self._max_extra = _MAX_EXTRA_NESTED
        totals, place = self._added_together[group], group.index(e)
        return lambda run: totals(run)[place]

    def _integral(self, e: sp.Integral) -> Node:
        variable, lo, hi = e.limits[-1]
        integrand = self._body([_inside_last_limit(e)], variable)
        node = nested.integral(integrand, self._node(lo), self._node(hi), self._scope.peaks)
        self._max_extra = _MAX_EXTRA_NESTED
        return node

    def _root(self, e: RootNode) -> Node:
        (u,), h = e.args[0].args
        target, lo, hi = map(self._node, e.args[1:])
        return nested.root(self._body([h, differentiate(h, u)], u), target, lo, hi)

    def _sum_over_roots(self, e: RootSumNode) -> Node:
        h, term, target, lo = e.args
        pieces = monotone_pieces_of(h.expr, h.variables[0], lo, self._scope)
        peaks = self._scope.peaks or [Peak(mp.zero, mp.one)]
        if lo.is_finite:  # h is even, and the negative half of the line has been folded over
            peaks = [Peak(abs(centre), width) for centre, width in peaks]
        node = nested.sum_over_roots(self._body([term.expr], *term.variables), pieces, self._node(target), peaks)
        self._max_extra = 2 * _MAX_EXTRA_NESTED  # a root next to a turning point loses its bits twice
        return node


@lru_cache(maxsize=256)
def _shared_body(
    expressions: sp.Tuple, variables: tuple[sp.Symbol, ...], values: tuple[tuple[sp.Symbol, sp.Expr], ...]
) -> PreciseFunction:
    """Compile a body that needs no peaks. Every formula of a channel holds the same roots and sums, so it recurs."""
    return PreciseFunction(expressions, variables, Scope(dict(values)), is_body=True)


def monotone_pieces_of(h: sp.Expr, u: sp.Symbol, lo: sp.Expr, scope: Scope) -> MonotonePieces:
    """Return the monotone pieces of h(u) above `lo`. They are shared, since every sum over its roots needs the same."""
    values = tuple((symbol, value) for symbol, value in scope.values.items() if h.has(symbol))
    narrowest = min(scope.peaks, key=lambda peak: peak.width, default=Peak(mp.zero, mp.one))
    rounded = Peak(mp.mpf(float(narrowest.centre)), mp.mpf(float(narrowest.width)))  # the same at every precision
    return _shared_pieces(h.xreplace({u: BOUND}), lo, values, rounded)


@lru_cache(maxsize=16)
def _shared_pieces(
    h: sp.Expr, lo: sp.Expr, values: tuple[tuple[sp.Symbol, sp.Expr], ...], peak: Peak
) -> MonotonePieces:
    def function(*expressions: sp.Expr) -> PreciseFunction:
        return PreciseFunction(expressions, [BOUND], Scope(dict(values)))

    slope = differentiate(h, BOUND)
    frequencies = [sinusoid.args[0].diff(BOUND) for sinusoid in h.atoms(sp.sin, sp.cos)]
    curvature = differentiate(slope, BOUND)
    return MonotonePieces(
        function(h, slope), function(slope, curvature), function(*frequencies), mp.mpf(float(lo)), peak
    )


@lru_cache(maxsize=4096)
def _free_symbols(e: sp.Basic) -> frozenset[sp.Symbol]:
    """Return them from memory, since sympy rebuilds an integral each time that it is asked for them."""
    return frozenset(e.free_symbols)


def _needs_mpmath(e: sp.Basic) -> bool:
    """Whether the outermost operation of e is one that only mpmath's numbers serve."""
    is_elementary = e.is_Rational or e.is_Symbol or e.is_Add or e.is_Mul or e.is_Pow or isinstance(e, sp.Piecewise)
    return not is_elementary and type(e).__name__ not in IN_ANY_ARITHMETIC


def _next_extra(bits: int, extra: int, lost: float) -> int:
    """Return the extra bits for the next pass, after one with `bits + extra` has lost `lost`."""
    is_loss_known = lost < bits + extra - _TOO_FEW_LEFT
    wanted = lost + _MARGIN if is_loss_known else 4 * extra + bits
    return _WORD * int(min(wanted, MAX_EXTRA) // _WORD + 1)


def _side(value: Number, far: float) -> int:
    """Return +1 above `far`, -1 below `-far`, and 0 in between."""
    return int(value > far) - int(value < -far)


def _inside_last_limit(e: sp.Sum | sp.Integral) -> sp.Expr:
    """Return what the outermost variable ranges over: for a double integral, the inner one."""
    inner_limits = e.limits[:-1]
    return e.func(e.function, *inner_limits) if inner_limits else e.function


def _ends_soon(term: sp.Expr, index: sp.Symbol) -> bool:
    return any(part.has(index) for part in term.atoms(*_LIGHT_TAILS))


def _needed_sums(e: sp.Basic) -> list[sp.Sum]:
    """Return the sums that every evaluation of e goes through: not those in a case, nor those left to doubles."""
    if isinstance(e, sp.Sum):
        return [] if e.has(MarginalNode) else [e]
    if e.is_Add or e.is_Mul or e.is_Pow:
        return [total for part in e.args for total in _needed_sums(part)]
    return []
