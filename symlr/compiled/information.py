"""The mean of Y and the Fisher information, at every signal w and every value θ of the parameters.

    E[Y | w; θ],        I(w; θ) = E[(∂_w log p(Y | w; θ))²].

A fit asks for them at each entry of a matrix. Two kinds of channel have simple formulas. One is an exponential family:
``poisson(exp(w))`` has E[Y] = I = exp(w). The other is a location family: Z + w² with standard normal Z has
I = (2w)² times the information of its noise. A formula is dropped if quadrature at a few signals contradicts it.
Any other channel is integrated on a grid of w, and interpolated.
"""

from collections.abc import Mapping
from functools import cached_property, partial

import numpy as np
import sympy as sp

from symlr.compiled.expectation import ACCURACY, Expectation
from symlr.compiled.likelihood import AtomCase, Case, Domain, nan_outside
from symlr.compiled.stable.function import Stable
from symlr.errors import UndecidedError
from symlr.language.symbols import w, y, z
from symlr.numerics.entrywise import in_blocks
from symlr.numerics.tabulated import Tabulated
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.algebra.tidy import factored, reduced, size
from symlr.symbolic.channel.density import log_derivative
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.fisher.derivation import Derivation

TRIAL_SIGNALS = np.array([-0.7, -0.04, 0.03, 0.6])  # weak and strong, of both signs, and with no symmetry
_ROUNDING_OF_ZERO = 1e-13  # a mean that is this small beside E|Y| is zero by symmetry
_MANY = 64  # signals, whose quadratures take about twice as long as one's
_MAX_SIZE = 200  # of a density: a longer one is no exponential family, and would take long to show it


class LawMoments:
    """The moments "mean" and "information" of a law, and its total "mass". Each takes w, and then each parameter."""

    def __init__(
        self,
        derivation: Derivation,
        closed_information: sp.Expr | None,
        law: Cases,
        expectation: Expectation,
        domain: Domain,
        scope: Scope,
    ) -> None:
        self._law, self._expectation, self._domain, self._scope = law, expectation, domain, scope
        self._symbols = derivation.statement.parameters
        self._trial_theta = [float(derivation.probe.values[symbol]) for symbol in self._symbols]
        self._location_information = of_location_family(derivation, closed_information)
        self._tables = {name: Tabulated(partial(self._integrated, name)) for name in ("mass", "mean", "information")}

    def has_mass_one(self, signals: Array, *theta: Array) -> Array:
        """Return whether the probabilities add up to 1. Where they do not, `_integrated` gives nan."""
        return np.isfinite(self._tables["mass"](signals.astype(float), *theta))

    def __call__(self, name: str, signals: Array, *theta: Array, dtype: np.dtype[np.floating]) -> Array:
        """Return a moment in `dtype`. It is nan outside the domain. Raise where it does not exist."""
        signals, inside = self._domain.masked(signals, *theta)
        if name not in self.formulas:
            if np.broadcast(signals, *theta).size > _MANY:  # one first: if it does not exist, no table will be of use
                self._tabulated(name, *(np.ravel(array)[:1] for array in (signals, *theta)), dtype=dtype)
            return self._tabulated(name, signals, *theta, dtype=dtype)

        def block(*arrays: Array) -> Array:
            return self.formulas[name](*(array.astype(dtype, copy=False) for array in arrays))

        return nan_outside(in_blocks(block, [signals, *theta], dtype), inside)

    @cached_property
    def formulas(self) -> Mapping[str, Stable]:
        """The moments that have a formula for floats, unless the quadrature contradicts it."""
        mean, information = of_exponential_family(self._law) or (None, self._location_information)
        found = {}
        for name, expression in {"mean": mean, "information": information}.items():
            if expression is None:
                continue
            formula = Stable(expression, [w, *self._symbols], self._scope)
            if formula.is_fast and self._matches_quadrature(name, formula):
                found[name] = formula
        return found

    def _matches_quadrature(self, name: str, formula: Stable) -> bool:
        trials = np.broadcast_arrays(TRIAL_SIGNALS, *self._trial_theta)
        truth = self._integrated(name, *trials)
        is_known = np.isfinite(truth)
        return np.allclose(formula(*(trial[is_known] for trial in trials)), truth[is_known], rtol=10 * ACCURACY)

    def _tabulated(self, name: str, signals: Array, *theta: Array, dtype: np.dtype[np.floating]) -> Array:
        """Return a moment by quadrature, interpolated if the entries are many. Raise where it was not found."""
        result = self._tables[name](signals.astype(dtype, copy=False), *theta)
        if np.isfinite(result).all():
            return result
        signals = np.broadcast_to(signals, result.shape)
        has_failed = np.isinf(result)
        if self._domain.is_complete:  # else a nan may mean only that a typed formula is no law there
            has_failed |= np.isnan(result) & ~np.isnan(signals)
        if has_failed.any():
            raise UndecidedError(
                f"The {name} of Y at w = {signals[has_failed][0]:.4g} does not exist, or could not be integrated to "
                "six digits."
            )
        return result

    def _integrated(self, name: str, *arrays: Array) -> Array:
        """Return a moment at flat arrays, by quadrature: nan where there is no law, and infinite where it diverges."""
        result = np.full(arrays[0].shape, np.nan)
        left = np.flatnonzero(self._domain(*arrays) & np.isfinite(arrays).all(axis=0))
        for careful in (False, True):  # what a quick quadrature leaves unsure goes to a slower one
            if not left.size:
                break
            integrand = partial(_integrand, name, careful)
            found = self._expectation(integrand, *(array[left] for array in arrays), careful=careful)
            (mean,), (modulus,), (is_accurate,) = found.means, found.sizes, found.is_accurate
            mean = np.where(np.abs(mean) < _ROUNDING_OF_ZERO * modulus, 0, mean)
            result[left] = np.where(is_accurate | np.isnan(mean), mean, np.inf)
            left = left[np.isnan(mean)]  # the total probability was wrong there, so they are tried with care
        return result


def _integrand(name: str, careful: bool, case: Case, values: Array, *others: Array) -> list[Array]:
    """Return the function of y whose expectation is the named moment."""
    if name == "mass":
        return [np.ones(())]
    if name == "mean":
        return [values]
    slope = case.function(w)
    if careful or isinstance(case, AtomCase):  # an atom is a single term, so every digit of it counts
        return [slope(values, *others) ** 2]
    return [slope.roughly(values, *others) ** 2]


def of_exponential_family(law: Cases) -> tuple[sp.Expr | None, sp.Expr] | None:
    """Return E[Y | w] and I(w) if ∂_w log p = a(w) y + b(w), on outputs that do not move with w.

    That derivative has mean zero, so E[Y] = −b/a. And dE[Y]/dw = E[Y ∂_w log p] = I/a.
    For an exponential law of rate exp(w):

    >>> from symlr.symbolic.maps.smooth import Piece
    >>> of_exponential_family(Cases(pieces=(Piece(sp.S.Zero, sp.oo, sp.exp(w - y * sp.exp(w))),)))
    (exp(-w), 1)

    With another statistic T(y) in the place of y, as in a beta or a Weibull law, only I(w) follows.
    """
    if len(law.formulas) > 1 or any(piece.lo.has(w) or piece.hi.has(w) for piece in law.pieces):
        return None
    (density,) = law.formulas
    if size(density) > _MAX_SIZE or not is_closed(density) or density.has(sp.Piecewise):
        return None
    slope = log_derivative(density, w)
    a = reduced(slope.diff(y))
    if a == 0:
        return None
    if a.has(y):
        return _with_sufficient_statistic(slope, a)
    b = reduced(slope - a * y)
    if b.has(y):
        return None
    mean = factored(-b / a)
    return mean, factored(a * mean.diff(w))


def _with_sufficient_statistic(slope: sp.Expr, slope_in_y: sp.Expr) -> tuple[None, sp.Expr] | None:
    """Return no mean, and I(w), if the slope is s = a(w) T(y) + b(w).

    Then ∂_y s = a T' gives a'/a. And I = −E ∂_w s = s a'/a − ∂_w s, in which T cancels.
    """
    growth = reduced(slope_in_y.diff(w) / slope_in_y)
    if growth.has(y):
        return None
    information = reduced(growth * slope - slope.diff(w))
    if information.has(y):
        return None
    return None, factored(information)


def of_location_family(derivation: Derivation, at_zero: sp.Expr | None) -> sp.Expr | None:
    """Return I(w) if Y = h(Z + m(w)) with h one to one, and I(0) has the closed form `at_zero`.

    Such an h loses nothing, so I(w) is m'(w)² times the information of the noise, or I(0) (m'(w)/m'(0))².
    The formula F(z, w) has this form if ∂_w F/∂_z F, which is m'(w), holds no z.
    """
    statement, model = derivation.statement, derivation.model
    formula = statement.formula
    if formula is None or model.noise is None or model.period is not None or derivation.index > 1:
        return None
    if not formula.free_symbols <= {z, w, *statement.parameters} or at_zero is None:
        return None
    # Each output must have one preimage. The strata show that only where z + m(w) goes with no signal, so that must
    # be the whole line.
    if statement.law.lo != -sp.oo or statement.law.hi != sp.oo:
        return None
    if any(stratum.discrete or len(stratum.lossless_branches(1) or ()) != 1 for stratum in derivation.strata):
        return None
    slope = reduced(formula.diff(w) / formula.diff(z))
    slope_at_zero = slope.xreplace({w: sp.S.Zero})
    if slope.has(z) or slope_at_zero.has(sp.nan, sp.zoo):
        return None
    return at_zero * (slope / slope_at_zero) ** 2
