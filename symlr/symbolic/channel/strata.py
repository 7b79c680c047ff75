"""The law of Y with no signal, in parts that each have one coordinate and one formula for every g_n."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import sympy as sp

from symlr.language.symbols import y
from symlr.precise.context import Real, mp
from symlr.precise.quadrature import Peak, integrate, spread
from symlr.precise.series import add_up
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.polynomials import next_cumulant
from symlr.symbolic.algebra.tidy import reduced, size, tidy
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

Orders = Callable[[int], sp.Expr]


@dataclass(eq=False)
class Stratum:
    """A continuous cell, an atom or a lattice of atoms.

    Its coordinate runs from `start` to `end`, over the integers if `discrete`; an atom has ``start == end``.
    Expectations are taken in the coordinate, not in y: ``tanh`` squeezes whole tails into the last digits of y.
    """

    coordinate: sp.Symbol
    start: sp.Expr
    end: sp.Expr
    weight: sp.Expr  # the density or the mass, in the coordinate
    output: sp.Expr  # y, in the coordinate
    lo: sp.Expr  # the range of y
    hi: sp.Expr
    peaks: Sequence[Peak]
    g: Orders  # g_n, in the coordinate and in symbols for the other preimages
    preimages: dict[sp.Symbol, sp.Expr]  # the coordinate and those symbols, in y
    partners: dict[sp.Symbol, sp.Expr] = field(default_factory=dict)  # those symbols, in the coordinate
    discrete: bool = False
    # If no information is lost at the given order, r_n being the same on every branch: each branch's interval and
    # density, with its r_n in z.
    unfolded: Callable[[int], list[tuple[Piece, sp.Expr]] | None] = lambda order: None
    cuts: Sequence[sp.Expr] = ()  # values of y inside the cell at which its functions are not smooth
    points: Sequence[sp.Expr] = ()  # every preimage, in the coordinate and those symbols, if they can be listed
    keeps_its_form: bool = False  # whether its averages over the branches are spared all algebra

    @property
    def open_ends(self) -> list[tuple[sp.Expr, int]]:
        """The ends of the coordinate at which an expectation could diverge, each with the direction inwards."""
        return [
            (end, inward) for end, inward in ((self.start, 1), (self.end, -1)) if end.is_infinite or not self.discrete
        ]

    @property
    def is_atom(self) -> bool:
        """Whether this is a single value of y."""
        return self.discrete and self.start == self.end

    @property
    def limit(self) -> sp.Expr:
        """The end of a lattice's range that no step attains, or infinity."""
        if self.start.is_infinite == self.end.is_infinite or self.lo.is_infinite or self.hi.is_infinite:
            return sp.oo
        attained = self.output.xreplace({self.coordinate: self.end if self.start.is_infinite else self.start})
        return self.hi if reduced(self.lo - attained) == 0 else self.lo

    def along(self, expression: sp.Expr) -> sp.Expr:
        """Return an expression in y or in the preimages as a function of the coordinate alone."""
        return replace_free(expression, {y: self.output, **self.partners})

    def tidy(self, expression: sp.Expr) -> sp.Expr:
        """Tidy an expression in the preimages."""
        return expression if self.keeps_its_form else tidy(expression)

    def in_y(self, expression: sp.Expr, probe: Probe) -> sp.Expr:
        """Return an expression in the preimages as a tidy function of y."""
        raw = replace_free(self.tidy(expression), dict(self.preimages))
        return tidy_on(raw, self.lo, self.hi, probe) if raw.has(y) and not self.keeps_its_form else raw

    def expect(self, expressions: Sequence[sp.Expr], probe: Probe, digits: int) -> list[Real]:
        """Return this part's share of the expectation of each expression."""
        f = probe.function([self.weight * self.along(e) for e in expressions], self.coordinate)
        start, end = probe.value(self.start), probe.value(self.end)
        if not self.discrete:
            return integrate(f, start, end, self.peaks, digits)
        return f(start) if self.is_atom else add_up(f, start, end, self.peaks)[0]

    def nodes(self, probe: Probe, step: float = 0.45) -> list[tuple[Real, Real]]:
        """Return a few coordinates spread over the bulk, each with the length or the count that it stands for."""
        start, end = probe.value(self.start), probe.value(self.end)
        if not self.discrete:
            return spread(start, end, self.peaks, step)
        if end - start < 12:
            return [(start + j, mp.one) for j in range(int(end - start) + 1)]
        points: dict[Real, Real] = {}
        for centre, width in self.peaks or [Peak(mp.zero, mp.one)]:
            stride, middle = max(1, mp.floor(width / 2)), min(max(mp.nint(centre), start), end)
            points |= {middle + j * stride: stride for j in range(-6, 7)}
        return [(point, count) for point, count in points.items() if start <= point <= end]


def from_ratios(ratio: Orders, reduce: Callable[[sp.Expr], sp.Expr] = reduced) -> Orders:
    """Turn r_n, the derivatives of p over p, into g_n, the derivatives of log p."""
    ratio = cache(ratio)

    @cache
    def g(order: int) -> sp.Expr:
        lower = [g(j) for j in range(1, order)]
        moments = [ratio(j) for j in range(1, order + 1)]
        return reduce(next_cumulant(moments, lower)) if any(e != 0 for e in lower) else moments[-1]

    return g


def tidy_on(expression: sp.Expr, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> sp.Expr:
    """Tidy an expression in y, using the signs that hold between `lo` and `hi`."""
    if not any(p.has(y) and not p.exp.is_Integer for p in expression.atoms(sp.Pow)) and not expression.has(
        sp.Abs, sp.LambertW
    ):
        return tidy(expression)
    inside = Piece(lo, hi, expression).inside(probe)
    signs = {y: 1} if lo.is_nonnegative else {y: -1} if hi.is_nonpositive else {}
    for branch in expression.atoms(sp.LambertW) if signs else ():
        signs[branch] = 1 if probe.at(branch, y, inside) > 0 else -1
    names = {part: sp.Dummy(positive=True) for part in signs}
    forward = {part: sign * names[part] for part, sign in signs.items()}
    signed = replace_free(expression, forward)
    for branch in signs.keys() - {y}:
        signed = _without_exponential(signed, names[branch], signs[branch], replace_free(branch.args[0], forward))
    result = replace_free(tidy(signed), {names[part]: sign * part for part, sign in signs.items()})
    return min(result, tidy(result), key=size)


def _without_exponential(e: sp.Expr, name: sp.Symbol, sign: int, argument: sp.Expr) -> sp.Expr:
    """Use exp(W(x)) = x/W(x), where W(x) is ``sign * name``."""

    def rewrite(exponent: sp.Expr) -> sp.Expr:
        rate = sp.expand(exponent).coeff(name)
        return (argument / (sign * name)) ** (sign * rate) * sp.exp(sp.expand(exponent - rate * name))

    return e.replace(sp.exp, rewrite)
