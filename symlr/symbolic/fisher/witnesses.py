"""Values of g_k/k! that come from differences of the likelihood, against which all that users get is tested.

The derivation has one formula for each stratum. Users get them joined into one expression, one array function or one
program, which must also tell the strata apart. For ``poisson(exp(w))/2 + normal(0, 1)/2`` the witnesses say that the
score is 2 at the count y = 3, and 0 at y = 0.12, which lies between two counts.
"""

from collections.abc import Callable, Iterator, Sequence
from math import comb, factorial
from typing import NamedTuple

import numpy as np
import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import w, y
from symlr.precise.context import Real, mp
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.fisher.checks import HELLINGER_TOLERANCE, Check
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.fisher.extrapolation import extrapolated_scores
from symlr.symbolic.probe import Probe

# Wider than that of the Hellinger check, which bounds a mean square, where this bounds each point.
TOLERANCE = 10 * HELLINGER_TOLERANCE
_POINTS = 3  # in the bulk of each stratum
_BULK = 1e-3  # a point is in the bulk if it stands for this share of the probability of the heaviest
_APART = 1e-9  # the relative distance from its neighbours at which a float is sure to tell an output from them


class Witness(NamedTuple):
    """An exact output, and g_k/k! there."""

    output: sp.Expr
    value: Real
    suits_floats: bool  # whether the nearest float tells it from every other atom and step


class Witnesses:
    """A few witnesses of one order on every stratum of a derivation, at its probe."""

    def __init__(self, derivation: Derivation, order: int) -> None:
        self._derivation, self._probe, self._order = derivation, derivation.probe, order
        if order == derivation.index:
            formulas = derivation.scores_in_y
        else:
            terms = zip(derivation.strata, derivation.g(order), strict=True)
            formulas = [stratum.in_y(g, self._probe) / factorial(order) for stratum, g in terms]
        # The size of an ordinary value, beside which an error near a zero is judged.
        self._scale = mp.sqrt(derivation.information) ** (mp.mpf(order) / derivation.index)
        self._signals = list(derivation.hellinger.weak_signals(order, derivation.index, derivation.information))
        self.all = [witness for pair in zip(derivation.strata, formulas, strict=True) for witness in self._on(*pair)]

    def check_formula(self, formula: sp.Expr, what: str) -> Check:
        """Raise unless an expression in y gives each witness's value."""
        f = self._probe.function([formula], y)
        return self._check(self.all, [f(self._probe.value(witness.output))[0] for witness in self.all], what)

    def check_function(self, function: Callable[[Array], Array], what: str, may_be_nan: bool = False) -> None:
        """Raise unless a function of an array of floats does the same."""
        witnesses = [witness for witness in self.all if witness.suits_floats]
        values = function(np.array([float(self._probe.value(witness.output)) for witness in witnesses]))
        given = np.flatnonzero(~(np.isnan(values) & may_be_nan))
        self._check([witnesses[i] for i in given], [mp.mpf(float(values[i])) for i in given], what)

    def _check(self, witnesses: Sequence[Witness], values: Sequence[Real], what: str) -> Check:
        errors = [self._error(value, witness.value) for witness, value in zip(witnesses, values, strict=True)]
        for witness, value, error in zip(witnesses, values, errors, strict=True):
            if not error <= TOLERANCE:
                place, found, wanted = (
                    mp.nstr(x, 6) for x in (self._probe.value(witness.output), value, witness.value)
                )
                raise UndecidedError(
                    f"{what} failed its check, so it is not returned: at y = {place} it gives {found}, and differences "
                    f"of the likelihood give {wanted}."
                )
        return Check.within(max(errors, default=0), TOLERANCE)

    def _error(self, value: Real, expected: Real) -> Real:
        return abs(value - expected) / (abs(expected) + self._scale)

    def _on(self, stratum: Stratum, formula: sp.Expr) -> Iterator[Witness]:
        """Yield the witnesses of one stratum. Its own formula only says when the differences have settled."""
        probe, own = self._probe, self._probe.function([formula], y)
        outputs = dict(outputs_of(stratum, self._derivation))
        guesses = [own(probe.value(output))[0] for output in outputs]
        for output, value in zip(outputs, self._values(stratum, list(outputs), guesses), strict=True):
            if mp.isfinite(value):  # an output with no probability is no witness
                yield Witness(output, value, outputs[output] and abs(value) < np.finfo(float).max)

    def _values(self, stratum: Stratum, outputs: list[sp.Expr], guesses: list[Real]) -> list[Real]:
        derivation = self._derivation
        if self._order != derivation.index and derivation.holds_quadrature:
            return guesses  # a difference of high order would need integrals to hundreds of digits
        if not derivation.holds_integrals:
            return [self._settled(stratum, *pair) for pair in zip(outputs, guesses, strict=True)]
        points = np.array([float(self._probe.value(output)) for output in outputs])
        trials = extrapolated_scores(derivation.model, stratum, points, self._order, derivation.information)
        best = [mp.nan] * len(outputs)
        for trial in trials:
            for i, value in enumerate(map(mp.mpf, trial.tolist())):
                if mp.isnan(best[i]) or abs(value - guesses[i]) < abs(best[i] - guesses[i]):
                    best[i] = value
            if all(self._error(*pair) <= HELLINGER_TOLERANCE for pair in zip(guesses, best, strict=True)):
                break
        return best

    def _settled(self, stratum: Stratum, output: sp.Expr, guess: Real) -> Real:
        """Return the difference quotient at the largest signal that confirms the guess, or else at the smallest."""
        for signal, digits in self._signals:
            with mp.workdps(digits + self._order):  # a difference of order k has weights as large as 2**k
                value = self._difference(stratum, self._probe.value(output), signal)
            if self._error(guess, value) <= HELLINGER_TOLERANCE:
                break
        return value

    def _difference(self, stratum: Stratum, output: Real, signal: sp.Rational) -> Real:
        """Return Σ_j (-1)^(k-j) C(k, j) log p(y | j h) / (k! h^k), where the k steps h add up to the signal."""
        k, hellinger = self._order, self._derivation.hellinger
        step = self._probe.value(signal) / k
        densities = [
            hellinger.density_on(stratum, signal if j else sp.S.Zero)(output, j * step)[0] for j in range(k + 1)
        ]
        if not all(density > 0 for density in densities):
            return mp.nan
        total = mp.fsum((-1) ** (k - j) * comb(k, j) * mp.log(p / densities[0]) for j, p in enumerate(densities))
        return total / (factorial(k) * step**k)

    def check_density(self, density: sp.Expr) -> None:
        """Raise unless an expression in y and w gives p(y|w), with a weak signal, at each witness."""
        derivation, (signal, _) = self._derivation, self._signals[0]
        if density.has(sp.DiracDelta):  # it is then a definition, which quadrature cannot evaluate
            return
        written = self._probe.function([density], y, w)
        for stratum in derivation.strata:
            for output, _ in outputs_of(stratum, derivation):
                point = self._probe.value(output), self._probe.value(signal)
                (found,), (wanted,) = written(*point), derivation.hellinger.density_on(stratum, signal)(*point)
                if mp.isfinite(wanted) and not abs(found - wanted) <= TOLERANCE * wanted:
                    raise UndecidedError(
                        f"The formula for p(y|w) failed its check at y = {mp.nstr(point[0], 6)}, so it is not returned."
                    )


def outputs_of(stratum: Stratum, derivation: Derivation) -> Iterator[tuple[sp.Expr, bool]]:
    """Yield exact outputs of a stratum, each with whether it suits floats."""
    strata, probe = derivation.strata, derivation.probe
    atoms = [other.lo for other in strata if other.is_atom and other is not stratum]
    if stratum.is_atom:
        ends = [end for other in strata if other.discrete and not other.is_atom for end in (other.lo, other.hi)]
        yield stratum.lo, _is_apart(stratum.lo, [*atoms, *ends], probe)
    elif stratum.discrete:
        # A formula is most likely to be 0/0 at the first step.
        ends = [probe.value(end) for end in (stratum.start, stratum.end) if not end.is_infinite]
        for step in dict.fromkeys(map(int, [*ends, *_in_the_bulk(stratum, probe)])):
            output, *neighbours = (_at_step(stratum, step + offset) for offset in (0, -1, 1))
            yield output, _is_apart(output, [*atoms, *neighbours], probe)
    else:
        lo, hi = probe.value(stratum.lo), probe.value(stratum.hi)
        for node in _in_the_bulk(stratum, probe):
            value = mp.mpf(float(probe.at(stratum.output, stratum.coordinate, node)))
            if lo < value < hi and not derivation.hellinger.is_at_an_edge(stratum, value):
                output = sp.Rational(float(value))
                yield output, _is_apart(output, [*atoms, stratum.lo, stratum.hi], probe)


def _at_step(lattice: Stratum, step: int) -> sp.Expr:
    return replace_free(lattice.output, {lattice.coordinate: sp.Integer(step)})


def _in_the_bulk(stratum: Stratum, probe: Probe) -> list[Real]:
    """Return values of the coordinate from one side of the stratum's bulk to the other."""
    weight = probe.function([stratum.weight], stratum.coordinate)
    masses = {node: weight(node)[0] * length for node, length in stratum.nodes(probe, step=0.9)}
    heaviest = max((mass for mass in masses.values() if mass > 0), default=mp.inf)
    nodes = sorted(node for node, mass in masses.items() if mass >= _BULK * heaviest)
    places = np.linspace(0, len(nodes) - 1, min(_POINTS, len(nodes))).round().astype(int)
    return [nodes[place] for place in places]


def _is_apart(output: sp.Expr, neighbours: Sequence[sp.Expr], probe: Probe) -> bool:
    value = probe.value(output)
    if value and not np.finfo(float).tiny < abs(value) < np.finfo(float).max:
        return False
    others = (probe.value(neighbour) for neighbour in neighbours)
    return not any(abs(float(value) - float(other)) <= _APART * abs(value) for other in others)
