"""A formula in y, S, g1, g2, ... as a function on the strata of a channel, ready to be averaged with no signal.

Here g_k is the k-th derivative of log p(y|w) in w at w = 0, and S is the score. Under z + w with normal noise,
g1 = y and g2 = -1, so ``abs(g1)*g2`` becomes z on z < 0 and -z on z > 0. The one stratum is cut in two at the kink,
since neither the rules for integrals nor quadrature can cross one.
"""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace

import sympy as sp

from symlr.errors import InputError
from symlr.language.channel import Statement
from symlr.language.symbols import parameters_of, y
from symlr.precise.context import Real, mp
from symlr.precise.quadrature import Peak
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.polynomials import bell_polynomials
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.maps.smooth import REPEATING, SWITCHES, Piece, break_functions, smooth_pieces, with_floors
from symlr.symbolic.probe import Decisions, ParameterValues, Probe

SCORE = sp.Symbol("S", real=True)
TYPED = sp.Dummy("f", real=True)  # stands for the user's formula in a term such as f² or f·g1
_DERIVATIVE = re.compile(r"g_?(\d+)")
_COARSE_STEP = 0.9  # of the quadrature rule whose nodes serve as points across a stratum
_FAR_WIDTHS = 16  # of a peak, beyond which a count has too little probability to show in a check
_NEGLIGIBLE = 1e-300  # a probability below the range of floats
_MAX_SINGLED_OUT = 40  # steps of a lattice before its last cut, each of which becomes a term of its own


def g_symbol(order: int) -> sp.Symbol:
    """Return the symbol that stands for g_k."""
    return sp.Symbol(f"g{order}", real=True)


def order_of(symbol: sp.Symbol) -> int | None:
    """Return k for a symbol such as g3 or g_3, and None for any other."""
    match = _DERIVATIVE.fullmatch(symbol.name)
    return int(match[1]) if match else None


def ratio_term(order: int, index: int) -> sp.Expr:
    """Return the coefficient of wⁿ in p(y|w)/p(y|0), a Bell polynomial over n!. No g_k below the index is in it.

    >>> ratio_term(2, index=1), ratio_term(2, index=2)
    (g1**2/2 + g2/2, g2/2)
    """
    derivatives = [sp.S.Zero] * (index - 1) + [g_symbol(k) for k in range(index, order + 1)]
    return sp.expand(bell_polynomials(derivatives[:order])[-1] / sp.factorial(order))


def is_rough(formula: sp.Expr) -> bool:
    """Whether a formula may have a kink, a jump or a pole."""
    nodes = sp.preorder_traversal(with_floors(formula))
    return any(isinstance(node, SWITCHES) or break_functions(node) for node in nodes)


@dataclass(frozen=True)
class WithParameters(Statement):
    """A channel's statement that also counts a formula's `own` parameters, such as c in clip(y, -c, c)."""

    own: tuple[sp.Symbol, ...] = ()

    @property
    def expressions(self) -> tuple[sp.Expr, ...]:
        """Everything that may hold a parameter."""
        return (*super().expressions, *self.own)


def extended(derivation: Derivation, statement: Statement, point: ParameterValues) -> Derivation:
    """Return the same derivation under a statement with further parameters, and with an empty log of decisions."""
    result = copy(derivation)
    result.statement = statement
    result.probe = derivation.probe.extended(point).logging_to(Decisions())
    return result


class Integrands:
    """One formula under a channel, at one probe.

    Attributes
    ----------
    derivation
        The channel's derivation, whose probe has values for the formula's parameters too.
    parts
        For each part on which the formula is smooth: the number of its stratum, the part, and the formula there.
    law
        The derivation with those parts as its strata. It serves for means alone: its g_k are those of whole strata.
    """

    def __init__(self, derivation: Derivation, formula: sp.Expr) -> None:
        self.derivation, self.probe, self.formula = derivation, derivation.probe, formula
        self._tidied: dict[tuple[int, sp.Symbol], sp.Expr] = {}
        self.parts = [(i, *part) for i, stratum in enumerate(derivation.strata) for part in self._smooth(i, stratum)]
        self.law = copy(derivation)
        self.law.strata = [part for _, part, _ in self.parts]

    def functions(self, term: sp.Expr) -> list[sp.Expr]:
        """Return a term in `TYPED` and the g_k on each part."""
        functions = []
        for i, part, formula in self.parts:
            function = replace_free(term, {TYPED: formula, **self._derivatives(i, term)})
            if part.is_atom:
                function = replace_free(part.along(function), {part.coordinate: part.start})
            functions.append(function)
        return functions

    def bound(self, terms: Sequence[sp.Expr]) -> list[sp.Expr]:
        """Return the sum of the moduli of the terms' monomials, on each part. Its mean must be finite.

        The monomials of a term may cancel where the term has no meaning. Under gamma(3) noise they add up to a
        bounded ∂³p/∂w³, which misses the delta function at the moving edge; but g1³ alone has no mean.
        """
        monomials = dict.fromkeys(part.as_coeff_Mul()[1] for term in terms for part in sp.Add.make_args(term))
        columns = zip(*map(self.functions, monomials), strict=True)
        return [sp.Add(*(sp.Abs(function, evaluate=False) for function in column)) for column in columns]

    def values(self, functions: Sequence[sp.Expr]) -> Iterator[tuple[Real, Real]]:
        """Yield a probability and a function's value at a few points of each part. Refuse one that is not real."""
        for part, function in zip(self.law.strata, functions, strict=True):
            evaluated = self.probe.function([part.weight, part.along(function), part.output], part.coordinate)
            for node, length in part.nodes(self.probe, step=_COARSE_STEP):
                weight, value, output = evaluated(node)
                if not mp.isfinite(value):
                    place = mp.nstr(output, 4)
                    raise InputError(
                        f"The formula {self.formula} is not a real number at y = {place}, which can occur."
                    )
                yield weight * length, value

    def size(self, functions: Sequence[sp.Expr]) -> Real:
        """Return E|f| roughly. Errors in E f are judged against it, since E f itself may be zero."""
        return mp.fsum(abs(probability * value) for probability, value in self.values(functions))

    def _derivatives(self, i: int, expression: sp.Expr) -> dict[sp.Basic, sp.Expr]:
        """Return S and each g_k that the expression holds, on the stratum number i."""
        found: dict[sp.Basic, sp.Expr] = {}
        for symbol in parameters_of(expression):
            if symbol == SCORE:
                found[symbol] = self.derivation.scores[i]
            elif (order := order_of(symbol)) is not None:
                if (i, symbol) not in self._tidied:
                    self._tidied[i, symbol] = self.derivation.strata[i].tidy(self.derivation.g(order)[i])
                found[symbol] = self._tidied[i, symbol]
        return found

    def _smooth(self, i: int, stratum: Stratum) -> list[tuple[Stratum, sp.Expr]]:
        """Cut a stratum where the formula has a kink, a jump or a pole."""
        formula = with_floors(self.formula)
        derivatives = self._derivatives(i, formula)
        formula = replace_free(formula, {y: stratum.output, **derivatives})
        if not is_rough(self.formula):
            return [(stratum, formula)]
        if stratum.is_atom:
            # An atom at an end of the outputs adds no case: the side of that end is decided in any event.
            if any(not other.discrete and stratum.lo in (other.lo, other.hi) for other in self.derivation.strata):
                formula = _with_extremes_decided(stratum.along(formula), stratum.coordinate, self.probe)
            return [(stratum, formula)]
        formula = stratum.along(formula)
        if stratum.discrete:
            return _cut_lattice(_reaching_breaks(stratum, formula, self.probe), formula, self.probe)
        self._decide_at_the_ends(stratum)
        return smooth_parts(stratum, formula, self.probe)

    def _decide_at_the_ends(self, stratum: Stratum) -> None:
        """Log on which side of each finite end of the outputs a kink lies: max(y, t) has none among y < 1 if t > 1."""
        for switch in self.formula.atoms(*SWITCHES):
            for function in break_functions(switch):
                if not function.is_polynomial(y) or any(s == SCORE or order_of(s) for s in parameters_of(function)):
                    continue
                for end in (stratum.lo, stratum.hi):
                    if not end.is_infinite:
                        self.probe.decide_sign(function.xreplace({y: end}))


def smooth_parts(interval: Stratum, formula: sp.Expr, probe: Probe) -> list[tuple[Stratum, sp.Expr]]:
    """Cut a continuous stratum where a formula in its coordinate is not smooth, and return the formula on each part."""
    parts, coordinate = [], interval.coordinate
    for lo, hi, smooth in smooth_pieces(Piece(interval.start, interval.end, with_floors(formula)), coordinate, probe):
        parts.append((replace(interval, start=lo, end=hi), _with_extremes_decided(smooth, coordinate, probe)))
    return parts


def _with_extremes_decided(formula: sp.Expr, coordinate: sp.Symbol, probe: Probe) -> sp.Expr:
    """Decide each min and max of constants, the innermost first. Below -c, clip(y, -c, c) has become min(-c, c)."""
    while extremes := [extreme for extreme in formula.atoms(sp.Min, sp.Max) if not extreme.has(coordinate)]:
        extreme = next(sp.ordered(extremes))
        rising = probe.decide_sorted(extreme.args)
        formula = formula.xreplace({extreme: rising[0 if isinstance(extreme, sp.Min) else -1]})
    return formula


def _reaching_breaks(lattice: Stratum, formula: sp.Expr, probe: Probe) -> Stratum:
    """Return the lattice with a peak at each break of the formula, so that a sum takes every term up to there.

    A sum stops once its terms are negligible. Those of the indicator y > 50 are zero at first, and so would end it.
    """
    n, peaks = lattice.coordinate, list(lattice.peaks) or [Peak(mp.zero, mp.one)]
    pieces = smooth_pieces(Piece(lattice.start, lattice.end, formula), n, probe.unrecorded(), leave_repeating=True)
    places = [probe.value(piece.lo) for piece in pieces[1:]]
    if formula.has(*REPEATING):  # it breaks without end, so go as far as a light tail can matter
        places += [centre + side * _FAR_WIDTHS * max(width, 1) for centre, width in peaks for side in (-1, 1)]
    first, last = probe.value(lattice.start), probe.value(lattice.end)
    steps = [mp.nint(place) for place in places if first <= place <= last]
    reached = [step for step in steps if probe.at(lattice.weight, n, step) > _NEGLIGIBLE]
    return replace(lattice, peaks=[*peaks, *(Peak(step, mp.one) for step in reached)])


def _cut_lattice(lattice: Stratum, formula: sp.Expr, probe: Probe) -> list[tuple[Stratum, sp.Expr]]:
    """Cut counts 0, 1, 2, ... into single steps and a tail, on which a formula such as max(y - 2, 0) has one case.

    A rule may then sum the tail. The lattice is left whole if the cut moves with a parameter, or lies far out.
    """
    n, switches, whole = lattice.coordinate, formula.atoms(*SWITCHES), [(lattice, formula)]
    if not (switches and lattice.start.is_Integer and lattice.end == sp.oo):
        return whole
    breaks = [function for switch in switches for function in break_functions(switch)]
    if formula.has(sp.floor) or not all(f.free_symbols <= {n} and f.is_polynomial(n) for f in breaks):
        return whole
    *_, tail = smooth_pieces(Piece(lattice.start, sp.oo, formula), n, probe)
    first = int(mp.floor(probe.value(tail.lo))) + 1
    if first - lattice.start > _MAX_SINGLED_OUT:
        return whole
    parts = []
    for step in map(sp.Integer, range(lattice.start, first)):
        weight, output = (replace_free(e, {n: step}) for e in (lattice.weight, lattice.output))
        atom = replace(lattice, start=step, end=step, weight=weight, output=output)
        parts.append((atom, replace_free(formula, {n: step})))
    return [*parts, (replace(lattice, start=sp.Integer(first)), tail.formula)]
