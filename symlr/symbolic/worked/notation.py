"""The symbols of a worked derivation, and what each of them means in numbers.

A step such as m_2(y) = y² - 1 can be checked only if m_2 has a meaning apart from that formula. So a symbol is never
written without one, which is of two kinds:

- It is *defined* by a formula, as p_Z is by the noise's density. It may then stand anywhere, under a sum too.
- It is *measured* by a numerical routine. m_j(y) and g_j(y) are finite differences of p(y|w) and of its logarithm in w,
  and the information is a quadrature. Neither uses the algebra that the step displays.

The letters are those of the literature, unless a parameter has them: under normal(m, 1) noise, m_j becomes r_j.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import count
from math import factorial
from typing import NamedTuple, TypeAlias

import sympy as sp

from symlr.language.arbitrary import Applied
from symlr.language.symbols import w, y, z
from symlr.precise.context import Real, mp
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.channel.taylor import TINY
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.worked.differences import derivatives

Point: TypeAlias = Mapping[sp.Symbol, sp.Expr]  # exact values of the variables y, z and w


class Measure(NamedTuple):
    """The numerical meaning of a symbol."""

    value: Callable[[Point], Real]
    size: Real  # of an ordinary value, beside which an error near a zero is judged


# For each role, the usual letter and then those that stand in for it.
_LETTERS = {
    "p": "p P q",  # the likelihood, and with an index the noise's density
    "F": "F G",  # the noise's distribution function
    "h": "h T f",  # the map
    "ell": "ell L",  # the logarithm of the noise's density
    "B": "B Q",  # its Bell polynomials
    "H": "H R",  # the derivatives of the moved noise's density, over that density
    "m": "m r mu",  # the derivatives of the likelihood, over the likelihood
    "g": "g kappa",  # those of its logarithm
    "S": "S Psi",  # the score
    "I": "I J",  # the information
    "M": "M N",  # a moment
    "Delta": "Delta D",  # the reciprocal of a Fisher coefficient
    "U": "U V",  # the noise, moved by the signal
    "Z": "Z X",  # the noise
    "j": "j i l",  # an order
    "t": "t v s",  # a new variable of integration
}
# The spacing of the signals in a finite difference, where the signal's scale is 1. A likelihood that holds an integral
# gets the wider one, since each further digit is dear there.
_STEP, _STEP_UNDER_INTEGRALS = mp.mpf("1e-7"), mp.mpf("1e-4")
_MAX_PRIMES = 3
_SMALLEST_SIZE = mp.mpf("1e-4")  # of the ordinary size of a derivative; differences are good to 1e-13 or better


class Notation:
    """The symbols for one derivation, up to the highest `order` that is shown. They avoid the `parameters`' names."""

    def __init__(self, derivation: Derivation, order: int, parameters: Sequence[sp.Symbol]) -> None:
        self.derivation, self.order, self.probe = derivation, order, derivation.probe.unrecorded()
        self.letters = _free_letters({symbol.name for symbol in parameters})
        self.defined: dict[type, Callable[..., sp.Expr]] = {}  # for each function, its formula at given arguments
        self.measured: dict[sp.Expr, Measure] = {}
        # The signal at which S w^k is of order one, but never more than 1: laws leave their domains beyond that.
        self.signal_scale = min(mp.one, derivation.information ** (-mp.one / (2 * derivation.index)))

        likelihood = derivation.model.law_at(TINY).cases.piecewise()
        self._likelihood = self.probe.function([likelihood], y, w)
        self._p = sp.Function(self.letters["p"], is_conditional=True)
        self._expansions = cache(self._expand)
        noise = derivation.model.noise
        # A noise that was given as an arbitrary density p keeps that name. Any other is called p_Z.
        self._arbitrary_density = None
        if noise and isinstance(noise.everywhere, Applied) and noise.everywhere.point == z:
            self._arbitrary_density = noise.everywhere.function
        if noise:
            self.define(self.function("p", "Z"), lambda: noise.everywhere, z)
            self.define(self.function("F", "Z"), lambda: noise.mass(-sp.oo, z), z)

    def symbol(self, role: str, index: object = None) -> sp.Symbol:
        """Return a plain letter, such as j or I_2."""
        return sp.Symbol(self._name(role, index), real=True)

    def function(self, role: str, index: object = None, primes: int = 0) -> type[sp.Function]:
        """Return a function such as B_2 or ℓ'', with no meaning yet. That suits prose, which speaks of B_j."""
        marks = "'" * primes if primes <= _MAX_PRIMES else f"^({primes})"
        return sp.Function(self._name(role, index) + marks)

    def define(self, function: type[sp.Function], formula: Callable[[], sp.Expr], *variables: sp.Symbol) -> None:
        """Give a function the meaning of a formula in these variables, which is worked out on first need."""
        once = cache(formula)
        self.defined[function] = lambda *values: replace_free(once(), dict(zip(variables, values, strict=True)))

    def measure(self, symbol: sp.Expr, routine: Callable[[Point], Real], size: Real = mp.zero) -> sp.Expr:
        """Give a symbol, or a function at one argument, the meaning of a numerical routine, and return it."""
        self.measured[symbol] = Measure(routine, size)
        return symbol

    def density(self, point: sp.Expr) -> sp.Expr:
        """Return p_Z, the noise's density, at a point."""
        return (self._arbitrary_density or self.function("p", "Z"))(point)

    def distribution(self, point: sp.Expr) -> sp.Expr:
        """Return F_Z, the noise's distribution function, at a point that may be infinite."""
        if point.is_infinite:
            return sp.S.One if point == sp.oo else sp.S.Zero
        if self._arbitrary_density:
            return self._arbitrary_density(point, order=-1)
        return self.function("F", "Z")(point)

    def size_of_order(self, order: int) -> Real:
        """Return I^(j/2k), the ordinary size of a coefficient of w^j. Errors of quadrature set a floor to it."""
        derivation = self.derivation
        size = derivation.information ** (mp.mpf(order) / (2 * derivation.index))
        return max(size, _SMALLEST_SIZE) if derivation.holds_quadrature else size

    def p(self, output: sp.Expr = y, signal: sp.Expr = w) -> sp.Expr:
        """Return p(y|w). With no signal it means the limit of the likelihood, whose formula may be 0/0 there."""

        def value(point: Point) -> Real:
            at = output.xreplace(point)
            if signal == 0:
                return self._expansions(at)[0][0]
            return self._likelihood(self.probe.value(at), self.probe.value(point[w]))[0]

        return self.measure(self._p(output, signal), value)

    def m(self, order: int, output: sp.Expr = y) -> sp.Expr:
        """Return m_j(y), the j-th derivative of p(y|w) in w at 0, over p(y|0)."""

        def value(point: Point) -> Real:
            of_likelihood, _ = self._expansions(output.xreplace(point))
            return of_likelihood[order] / of_likelihood[0]

        return self.measure(self.function("m", order)(output), value, self.size_of_order(order))

    def g(self, order: int, output: sp.Expr = y) -> sp.Expr:
        """Return g_j(y), the j-th derivative of log p(y|w) in w at 0."""
        symbol = self.function("g", order)(output)
        return self.measure(
            symbol, lambda point: self._expansions(output.xreplace(point))[1][order], self.size_of_order(order)
        )

    def score(self, output: sp.Expr = y) -> sp.Expr:
        """Return S(y) = g_k(y)/k!."""
        k = self.derivation.index
        g = self.measured[self.g(k, output)]
        return self.measure(self.function("S")(output), lambda point: g.value(point) / factorial(k), g.size)

    def log_density(self, order: int) -> sp.Expr:
        """Return a derivative of ℓ(z) = log p_Z(z), for a channel with one noise."""
        noise = self.derivation.model.noise
        assert noise is not None
        width = min(peak.width for peak in noise.peaks)
        step = _STEP * min(1, width)

        def value(point: Point) -> Real:
            density = self.probe.function([noise.everywhere], z)
            return derivatives(lambda shift: mp.log(density(self.probe.value(point[z]) + shift)[0]), order, step)[-1]

        return self.measure(self.function("ell", primes=order)(z), value, _SMALLEST_SIZE / width**order)

    def _expand(self, output: sp.Expr) -> tuple[list[Real], list[Real]]:
        """Return the derivatives in w of p(y|w) and of its logarithm, at one output."""
        step = self.signal_scale * (_STEP_UNDER_INTEGRALS if self.derivation.holds_quadrature else _STEP)
        likelihood = cache(lambda signal: self._likelihood(self.probe.value(output), signal)[0])
        of_logarithm = derivatives(lambda signal: mp.log(likelihood(signal)), self.order, step)
        return derivatives(likelihood, self.order, step), of_logarithm

    def _name(self, role: str, index: object) -> str:
        letter = self.letters.get(role, role)
        return letter if index is None else f"{letter}_{index}"


def _free_letters(parameters: set[str]) -> dict[str, str]:
    """Return a letter for each role, which neither a parameter nor another role has, even with an index."""
    taken = {name.partition("_")[0].rstrip("0123456789") for name in parameters}
    letters = {}
    for role, choices in _LETTERS.items():
        repeated = (role * times for times in count(2))
        free = [letter for letter in choices.split() if letter not in taken]
        letters[role] = free[0] if free else next(letter for letter in repeated if letter not in taken)
        taken.add(letters[role])
    return letters
