"""Check an equation of a worked derivation, exactly as it is displayed, by putting numbers into both of its sides.

The symbols get the meanings of `notation.py`. The variables get a few values from the place where the equation is said
to hold: for y these are likely outputs, on every stratum that lies there. Free parameters have the probe's values.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import product

import sympy as sp
from sympy.core.function import AppliedUndef

from symlr.errors import UndecidedError
from symlr.language.symbols import w, y, z
from symlr.precise.context import Real, between, mp
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.channel.cases import as_expression
from symlr.symbolic.channel.images import OutputIntegral, Pushforward
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.general.checks import Instance
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.worked.equations import Equation, Place, Range, place_of
from symlr.symbolic.worked.notation import Notation, Point

TOLERANCE = 1e-8  # relative. Differences under an integral sign, and numbers of ten digits, are good to 1e-9.
_POINTS = 2  # on each stratum: the likeliest node, and one further out
_OFF_NODE = 0.37  # of the way to the next node. A node itself may be special, as the centre of an even law is.
_SHARES = (0.31, 0.62)  # of an interval, at which it is sampled where no law tells its likely points
_SIGNAL = 0.07  # of its scale: large enough for high powers of w to count, and small enough to stay in the domain
_FAINT_SIGNAL = 1e-3  # the same, for a likelihood whose formula holds only just above w = 0


class Checker:
    """Compares the sides of equations that are written in one notation."""

    def __init__(self, notation: Notation, instance: Instance | None = None) -> None:
        """An `instance` is put into each equation first. It gives the arbitrary functions formulas."""
        self._instance = instance
        self._notation, self._derivation, self._probe = notation, notation.derivation, notation.probe

    def residual(self, equation: Equation) -> float:
        """Return the largest relative difference between the two sides; nan if one of them has no value."""
        sides = [equation.left, as_expression(equation.right)]
        if equation.place is None and equation.right != sides[1]:  # cases, each for its own outputs
            sides[1] = equation.right.piecewise()
        if self._instance:
            sides = list(map(self._instance.put_into, sides))
        symbols, expanded = self._expanded(sides)
        variables = [v for v in (y, z, w) if any(v in side.free_symbols for side in sides)]
        evaluate = self._evaluator(expanded, [*variables, *symbols.values()])
        measure = self._notation.measured.get(equation.left)
        worst, size = mp.zero, measure.size if measure else mp.zero
        for point in self._points(variables, equation.place):
            measured = [self._measured(symbol, point) for symbol in symbols]
            left, right = evaluate(*(self._probe.value(point[v]) for v in variables), *measured)
            if left == right:  # both may be infinite
                continue
            if not mp.isfinite(left - right):
                return float("nan")
            worst = max(worst, abs(left - right) / (abs(left) + abs(right) + size))
        return float(worst)

    def _expanded(self, sides: list[sp.Expr]) -> tuple[dict[sp.Expr, sp.Dummy], list[sp.Expr]]:
        """Put a variable for each measured part, and the formula for each defined function."""
        notation, symbols = self._notation, dict[sp.Expr, sp.Dummy]()

        def expand(e: sp.Basic) -> sp.Expr:
            if e in notation.measured or self._is_mean_over_outputs(e) or isinstance(e, Pushforward | OutputIntegral):
                return symbols.setdefault(e, sp.Dummy(real=True))
            if not e.has(AppliedUndef, Pushforward, *notation.measured):
                return e
            return notation.defined.get(e.func, e.func)(*map(expand, e.args))

        return symbols, [expand(side) for side in sides]

    def _evaluator(self, sides: list[sp.Expr], variables: list[sp.Symbol]) -> Callable[..., list[Real]]:
        """Return the sides as a function of the variables. A constant integral is told where the strata have mass."""
        constant = {side: self._derivation.evaluate(side) for side in sides if not side.has(*variables)}
        varying = self._probe.function([sp.S.Zero if side in constant else side for side in sides], *variables)
        return lambda *values: [constant.get(side, found) for side, found in zip(sides, varying(*values), strict=True)]

    def _measured(self, symbol: sp.Expr, point: Point) -> Real:
        if self._instance and symbol.has(Pushforward):
            return self._instance.value(replace_free(symbol, dict(point)))
        measure = self._notation.measured.get(symbol)
        return measure.value(point) if measure else self._mean_over_outputs(symbol)

    # Integrals and sums over the outputs, such as ∫ S(y)² p(y|0) dy.

    def _is_mean_over_outputs(self, e: sp.Basic) -> bool:
        return isinstance(e, sp.Integral | sp.Sum) and e.has(self._notation.p().func)

    def _mean_over_outputs(self, mean: sp.Integral | sp.Sum) -> Real:
        """Integrate on each stratum within the limits, in its own coordinate, where the density is not singular."""
        notation, derivation = self._notation, self._derivation
        ((variable, lo, hi),) = mean.limits
        (null,) = (call for call in mean.atoms(notation.p().func))
        output, f = null.args[0], mean.function / null
        total = mp.zero
        for i, stratum in enumerate(derivation.strata):
            if isinstance(mean, sp.Sum):
                steps = stratum.output.xreplace({stratum.coordinate: variable}), stratum.start, stratum.end
                is_covered = stratum.discrete and steps == (output, lo, hi)
            else:
                is_covered = not stratum.discrete and self._holds(Range(y, lo, hi), stratum)
            if not is_covered:
                continue
            known = {notation.function("S")(output): derivation.scores[i]}
            for order in range(1, notation.order + 1):
                if f.has(g := notation.function("g", order)(output)):
                    known[g] = derivation.g(order)[i]
            along = replace_free(f, known | {variable: stratum.coordinate if stratum.discrete else y})
            if along == derivation.scores[i] ** 2:  # the derivation has made this quadrature
                total += derivation.information_shares[i]
            else:
                total += stratum.expect([along], self._probe, digits=12)[0]
        return total

    # The points at which the sides are compared.

    def _points(self, variables: list[sp.Symbol], place: Place) -> Iterator[Point]:
        """Yield values of the variables. Each value of y or z is paired with one signal."""
        share = _SIGNAL if self._derivation.model.law else _FAINT_SIGNAL
        choices = {w: [_exact(share * self._notation.signal_scale)]}
        if y in variables:
            choices[y] = self._outputs_in(place)
        if z in variables:
            choices[z] = self._noise_in(place)
        for values in product(*choices.values()):
            yield dict(zip(choices, values, strict=True))

    def _outputs_in(self, place: Place) -> list[sp.Expr]:
        found = []
        for stratum, outputs in self.outputs.items():
            if self._holds(place, stratum):
                found += outputs
        if found:
            return found
        if isinstance(place, Range):  # it has no probability without a signal, or is a part of a stratum
            return self._inside(place)
        if isinstance(place, Lattice):
            return [place.at(place.a_step)]
        raise UndecidedError("There is no output at which to check it.")

    def _holds(self, place: Place, stratum: Stratum) -> bool:
        """Whether a place holds all the outputs of a stratum."""
        if isinstance(place, Range):
            order = self._probe.decide_order
            return not stratum.discrete and order(place.lo, stratum.lo) <= 0 <= order(place.hi, stratum.hi)
        if isinstance(place, Lattice):
            own = place_of(stratum)
            return isinstance(own, Lattice) and own[:3] == place[:3]
        return True

    def _noise_in(self, place: Place) -> list[sp.Expr]:
        """Return values of z beside the noise's peaks, or else anywhere in the place."""
        noise = self._derivation.model.noise
        assert noise is not None
        interval = place if isinstance(place, Range) else Range(z, noise.pieces[0].lo, noise.pieces[-1].hi)
        lo, hi = self._probe.value(interval.lo), self._probe.value(interval.hi)
        likely = [centre + side * width for centre, width in noise.peaks[:2] for side in (-0.83, 0.41, 1.29)]
        return [_exact(point) for point in likely if lo < point < hi] or self._inside(interval)

    def _inside(self, interval: Range) -> list[sp.Expr]:
        lo, hi = self._probe.value(interval.lo), self._probe.value(interval.hi)
        return [_exact(between(lo, hi, share)) for share in _SHARES]

    @cached_property
    def outputs(self) -> dict[Stratum, list[sp.Expr]]:
        """A few likely outputs of each stratum, as exact numbers."""
        return {stratum: self._likely_outputs(stratum) for stratum in self._derivation.strata}

    def _likely_outputs(self, stratum: Stratum) -> list[sp.Expr]:
        if stratum.is_atom:
            return [stratum.output]
        nodes = sorted(stratum.nodes(self._probe))
        if stratum.discrete:
            middle = len(nodes) // 2
            steps = [node for node, _ in nodes[max(0, middle - 1) : middle + 2]]
            return [stratum.output.xreplace({stratum.coordinate: sp.Integer(int(step))}) for step in steps]
        # The nodes crowd at the ends of the stratum, and lie evenly over its bulk in the middle of the list.
        first = max(0, len(nodes) // 2 - _POINTS)
        places = [a + _OFF_NODE * (b - a) for (a, _), (b, _) in zip(nodes[first:], nodes[first + 1 :], strict=False)]
        chosen = places[: 2 * _POINTS : 2]
        return [_exact(self._probe.at(stratum.output, stratum.coordinate, place)) for place in chosen]


def _exact(number: Real) -> sp.Rational:
    """Return a number as the fraction that it is, so that it stays the same at every precision."""
    return sp.Rational(sp.Float(mp.mpf(number)._mpf_, precision=mp.prec))
