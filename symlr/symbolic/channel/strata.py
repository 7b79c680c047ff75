"""The law of Y with no signal, in strata: parts that each have one coordinate, and one formula for every g_n.

Here g_n is the n-th derivative of log p(y|w) in w at w = 0. The strata are all that `fisher/` needs to find the index,
the score and the information. With normal noise of density φ, max(z + w, 0) has two:

    stratum          coordinate        weight    output    g_1
    the atom 0       none              1/2       0         -2 φ(0)
    the half line    z from 0 to ∞     φ(z)      z         z

An expectation is the sum over the strata of ∫ weight · f(output) in the coordinate, with a sum in place of the integral
on a lattice. It is not taken in y, since a map such as tanh squeezes whole tails into the last digits of y.

Where an output has several preimages, as y and -y for abs(z + w), one of them is the coordinate. Each other one has a
symbol, so that a formula stays short even if that preimage is the root of an equation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import sympy as sp

from symlr.language.symbols import y
from symlr.precise.context import NoConvergenceError, Real, mp
from symlr.precise.doubles import Doubles, in_doubles
from symlr.precise.quadrature import Peak, coarse_rule, integrate
from symlr.precise.series import add_up
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.polynomials import next_cumulant
from symlr.symbolic.algebra.tidy import reduced, size, tidy
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

Orders = Callable[[int], sp.Expr]  # takes n to a derivative of order n, such as g_n

_FEW_STEPS = 12  # a lattice with no more steps beyond its first has a node on each
_NODES_PER_SIDE = 6  # of a peak on a longer lattice; at half a width apart they span three widths
_FIRST_NUMBERED = 100  # the index of the first numbered symbol; lower ones belong to single symbols such as `BOUND`


@dataclass(eq=False)
class Stratum:
    """An interval of outputs with a density, an atom, or a lattice of atoms."""

    coordinate: sp.Symbol  # the variable of integration: the noise z, the output y, or a lattice's step
    start: sp.Expr  # the least value of the coordinate
    end: sp.Expr  # the greatest; an atom has start == end
    weight: sp.Expr  # the density of the coordinate, or its probability
    output: sp.Expr  # y, in the coordinate
    lo: sp.Expr  # the least value of y
    hi: sp.Expr  # the greatest
    peaks: Sequence[Peak]  # where the coordinate has its mass, to guide quadrature
    g: Orders  # g_n, in the coordinate and in the symbols for the other preimages
    preimages: dict[sp.Symbol, sp.Expr]  # the coordinate and those symbols, as functions of y
    transitions: dict[sp.Symbol, sp.Expr] = field(default_factory=dict)  # those symbols, as functions of the coordinate
    discrete: bool = False  # whether the coordinate runs over the integers
    # Takes an order n. If r_n is the same on all branches, the map loses no information there, which can then be
    # integrated against the noise itself. It returns each branch's interval and density, with its r_n in z; else None.
    lossless_branches: Callable[[int], list[tuple[Piece, sp.Expr]] | None] = lambda order: None
    cuts: Sequence[sp.Expr] = ()  # values of y inside the interval at which its functions are not smooth
    points: Sequence[sp.Expr] = ()  # every preimage, in the coordinate and those symbols, if they can be listed
    keeps_its_form: bool = False  # whether its formulas are averages over so many branches that algebra is not tried

    @property
    def open_ends(self) -> list[tuple[sp.Expr, int]]:
        """The ends of the coordinate at which an expectation could diverge, each with the direction inwards."""
        ends = [(self.start, 1), (self.end, -1)]
        if self.discrete:  # a sum cannot diverge at a finite end
            return [(end, inward) for end, inward in ends if end.is_infinite]
        return ends

    @property
    def is_atom(self) -> bool:
        """Whether this is a single value of y."""
        return self.discrete and self.start == self.end

    @property
    def limit(self) -> sp.Expr:
        """The end of a lattice's range that no step attains, as 0 is for the values 1/n; infinity if there is none."""
        has_one_end = self.start.is_infinite != self.end.is_infinite
        if not has_one_end or self.lo.is_infinite or self.hi.is_infinite:
            return sp.oo
        finite_step = self.end if self.start.is_infinite else self.start
        attained = self.output.xreplace({self.coordinate: finite_step})
        return self.hi if reduced(self.lo - attained) == 0 else self.lo

    def along(self, expression: sp.Expr) -> sp.Expr:
        """Return an expression in y or in the preimages as a function of the coordinate alone."""
        return replace_free(expression, {y: self.output, **self.transitions})

    def tidy(self, expression: sp.Expr) -> sp.Expr:
        """Tidy an expression in the preimages."""
        return expression if self.keeps_its_form else tidy(expression)

    def in_y(self, expression: sp.Expr, probe: Probe) -> sp.Expr:
        """Return an expression in the preimages as a tidy function of y."""
        raw = replace_free(self.tidy(expression), dict(self.preimages))
        if self.keeps_its_form or not raw.has(y):
            return raw
        return tidy_on(raw, self.lo, self.hi, probe)

    def expect(self, expressions: Sequence[sp.Expr], probe: Probe, digits: int) -> list[Real]:
        """Return this stratum's share of the expectation of each expression, by quadrature."""
        functions = [self.along(e) for e in expressions]
        if not self.is_atom and in_doubles(sp.Tuple(self.weight, *functions), digits):
            return self._expect_in_doubles(functions, probe)
        integrand = probe.function([self.weight * f for f in functions], self.coordinate)
        start, end = probe.value(self.start), probe.value(self.end)
        if self.is_atom:
            return integrand(start)
        if self.discrete:
            return add_up(integrand, start, end, self.peaks)[0]
        if start == end:  # at some values of the parameters, an interval of outputs closes up
            return [mp.zero] * len(functions)
        return integrate(integrand, start, end, self.peaks, digits)

    def _expect_in_doubles(self, functions: Sequence[sp.Expr], probe: Probe) -> list[Real]:
        """Integrate on arrays. Where the formulas hold integrals over a noise, mpmath would take minutes."""
        limits = self.coordinate, self.start, self.end
        totals = Doubles.within(probe).totals(self.weight, functions, limits, self.discrete, self.peaks)
        values = [total.precise for total in totals]
        if not all(map(mp.isfinite, values)):
            raise NoConvergenceError("An integral over y, of integrals over a noise, did not settle.")
        return values

    def nodes(self, probe: Probe, step: float = 0.45) -> list[tuple[Real, Real]]:
        """Return a few values of the coordinate across the bulk, each with the length or the count that it stands for.

        They are the points at which formulas are compared. On an interval, a larger `step` gives fewer of them.
        """
        start, end = probe.value(self.start), probe.value(self.end)
        if not self.discrete:
            return coarse_rule(start, end, self.peaks, step)
        if end - start < _FEW_STEPS:
            return [(start + j, mp.one) for j in range(int(end - start) + 1)]
        counts: dict[Real, Real] = {}
        for centre, width in self.peaks or [Peak(mp.zero, mp.one)]:
            stride = max(1, mp.floor(width / 2))
            middle = min(max(mp.nint(centre), start), end)
            counts |= {middle + j * stride: stride for j in range(-_NODES_PER_SIDE, _NODES_PER_SIDE + 1)}
        return [(point, count) for point, count in counts.items() if start <= point <= end]


def numbered_symbol(name: str, number: int, **assumptions: bool) -> sp.Dummy:
    """Return a symbol that no user's can equal, and that is the same in every derivation.

    A channel with a parameter is derived at several probes, mostly to the same formulas. With the same symbols in them,
    `tidy` remembers its results.
    """
    return sp.Dummy(name, dummy_index=_FIRST_NUMBERED + number, **assumptions)


def from_ratios(ratio: Orders, reduce: Callable[[sp.Expr], sp.Expr] = reduced) -> Orders:
    """Turn r_n = (∂ⁿp/∂wⁿ)/p into g_n = ∂ⁿ log p/∂wⁿ. They are related as moments are to cumulants.

    >>> hermite = {1: y, 2: y**2 - 1}
    >>> from_ratios(hermite.get)(2)
    -1
    """
    ratio = cache(ratio)

    @cache
    def g(order: int) -> sp.Expr:
        lower = [g(j) for j in range(1, order)]
        moments = [ratio(j) for j in range(1, order + 1)]
        if all(e == 0 for e in lower):  # so up to the index, g_n is r_n
            return moments[-1]
        return reduce(next_cumulant(moments, lower))

    return g


def tidy_on(expression: sp.Expr, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> sp.Expr:
    """Tidy an expression in y, using the signs that hold between `lo` and `hi`.

    >>> tidy_on(sp.Abs(y) / y, -sp.oo, sp.S.Zero, Probe())
    -1
    """
    has_root = any(power.has(y) and not power.exp.is_Integer for power in expression.atoms(sp.Pow))
    if not has_root and not expression.has(sp.Abs, sp.LambertW):  # no sign could help
        return tidy(expression)
    signs = _known_signs(Piece(lo, hi, expression), probe)
    # sympy uses a sign only if a symbol carries it, so each part is written as plus or minus a positive symbol.
    names = {part: numbered_symbol("Part", i, positive=True) for i, part in enumerate(sp.ordered(signs))}
    forward = {part: sign * names[part] for part, sign in signs.items()}
    signed = replace_free(expression, forward)
    for lambert in signs.keys() - {y}:
        signed = _without_exponential(signed, names[lambert], signs[lambert], replace_free(lambert.args[0], forward))
    result = replace_free(tidy(signed), {names[part]: sign * part for part, sign in signs.items()})
    return min(result, tidy(result), key=size)


def _known_signs(piece: Piece, probe: Probe) -> dict[sp.Expr, int]:
    """Return the sign of y and of each Lambert function in the formula, or nothing if y may change its sign."""
    if piece.lo.is_nonnegative:
        signs = {y: 1}
    elif piece.hi.is_nonpositive:
        signs = {y: -1}
    else:
        return {}
    for lambert in piece.formula.atoms(sp.LambertW):
        signs[lambert] = 1 if probe.at(lambert, y, piece.inside(probe)) > 0 else -1
    return signs


def _without_exponential(e: sp.Expr, name: sp.Symbol, sign: int, argument: sp.Expr) -> sp.Expr:
    """Use exp(W(x)) = x/W(x), where x is the `argument` and W(x) is written ``sign * name``."""

    def rewrite(exponent: sp.Expr) -> sp.Expr:
        rate = sp.expand(exponent).coeff(name)
        return (argument / (sign * name)) ** (sign * rate) * sp.exp(sp.expand(exponent - rate * name))

    return e.replace(sp.exp, rewrite)
