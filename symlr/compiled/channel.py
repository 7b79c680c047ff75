"""A derived channel in numbers: every array function that the solvers and the users get from it.

`CompiledChannel` is the one way in. Each function is compiled on first use, by the module in the last column.

| function | at | from |
|---|---|---|
| log p(y given w), its slopes, its domain | every w and θ | `likelihood.py` |
| the mean of Y and the information | every w and θ | `information.py` |
| the score and the higher orders g_k/k! | w = 0 | `score/` |
| the moments of any function of Y | every w | `expectation.py` |
| draws of Y | every w | `sampling/` |

θ holds the values of the free parameters by name. A channel without any is the case θ = {}:

>>> from symlr import derive
>>> channel = derive("z + w", noise="normal(0, 2)").engine.compiled
>>> channel.score_function([1.0, -2.0])
array([ 0.25, -0.5 ])
>>> channel.slope(np.array([1.0, -2.0]), 1.0, {})
array([ 0.  , -0.75])
"""

from collections.abc import Mapping
from copy import copy
from functools import cached_property, partial

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symlr.compiled.expectation import Expectation, NoisePiece
from symlr.compiled.information import TRIAL_SIGNALS, LawMoments
from symlr.compiled.likelihood import Domain, Likelihood, nan_outside
from symlr.compiled.sampling.samplers import BESIDE_ZERO, make_sampler
from symlr.compiled.score.family import ScoreFamily, clipped
from symlr.compiled.score.function import OutputFunction, reachable_outputs, real_array, typical_outputs
from symlr.compiled.stable.function import Stable
from symlr.compiled.support import picklable
from symlr.errors import InputError, UndecidedError
from symlr.language.symbols import w, z
from symlr.precise.context import mp, precision
from symlr.protocols import Array, ArrayFunction, Averaging, Parameters, Sampler, Statistic
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.channel.taylor import TINY
from symlr.symbolic.fisher.derivation import Derivation, as_cases
from symlr.symbolic.fisher.parameters import Analysis
from symlr.symbolic.fisher.witnesses import Witnesses

_MAX_SIGNALS = 64  # distinct values of w for a map whose branches must be found afresh at each
_NEAR_END = 1e-6  # a distance from an end of the support, within which a bounded density is level

# All that the members of `Family` read. The derivation is not among them, since it does not pickle.
_FAMILY_STATE = (
    *("symbols", "names", "signs", "whole", "placing", "start", "index", "averaging"),
    *("_likelihood", "_domain", "_expectation", "_moments", "_scores"),
)


class CompiledChannel:
    """p(y | w; θ) in numbers. The members down to `plain_formulas` are those of the protocol `Family`, which see.

    The rest need the derivation, and a channel with no free parameters. A checked `Derivation` is enough for a
    `Family`; an `Analysis` adds the closed form of the information, and the checks of the score's formula.
    """

    def __init__(self, derivation: Derivation, analysis: Analysis | None = None) -> None:
        self._analysis, self.derivation = analysis, derivation
        self._closed_information = analysis.information if analysis and is_closed(analysis.information) else None
        probe = self.derivation.probe
        self.symbols = self.derivation.statement.parameters
        self.index = self.derivation.index
        self.names = tuple(symbol.name for symbol in self.symbols)
        self.signs: Mapping[str, int] = {symbol.name: _sign(symbol) for symbol in self.symbols}
        self.whole = frozenset(symbol.name for symbol in self.symbols if symbol.is_integer)
        self.start: Mapping[str, float] = {symbol.name: float(probe.values[symbol]) for symbol in self.symbols}
        self.averaging: Averaging | None = None
        self._orders: dict[int, OutputFunction] = {}
        self._scope = picklable(probe)

    def __getstate__(self) -> dict[str, object]:
        """Keep what makes a `Family`, building what is not built yet. A fitted model stores its channel in this way."""
        return {name: getattr(self, name) for name in _FAMILY_STATE}

    def as_family(self) -> "CompiledChannel":
        """Return a copy that has done all its work on the derivation, and holds none. It shares what is compiled."""
        return copy(self)

    # The law at every w and θ.

    @cached_property
    def _likelihood(self) -> Likelihood:
        law = self.derivation.model.law
        if law is None:
            raise UndecidedError(
                "This channel's branches change with w, so no one formula gives p(y|w), and symlr cannot fit it. "
                "Give its parameters with --set, or write it as a likelihood."
            )
        return Likelihood(law.cases, self.symbols, self._scope)

    @cached_property
    def _domain(self) -> Domain:
        return Domain(self.derivation, self._scope)

    @cached_property
    def _expectation(self) -> Expectation:
        return Expectation(self._likelihood.atoms, [*self._likelihood.lattices, *self._likelihood.pieces])

    @cached_property
    def _moments(self) -> LawMoments:
        law, information = self._likelihood.law, self._closed_information
        return LawMoments(self.derivation, information, law, self._expectation, self._domain, self._scope)

    @cached_property
    def _scores(self) -> ScoreFamily:
        return ScoreFamily(self.derivation, self._closed_information, self._scope)

    @cached_property
    def placing(self) -> frozenset[str]:
        """The parameters that move an atom or an end of the support."""
        law = self._likelihood.law
        places = [atom.value for atom in law.atoms] + [lattice.value for lattice in law.lattices]
        for piece in law.pieces:
            places += [piece.lo, piece.hi]
        return frozenset(symbol.name for symbol in self.symbols if sp.Tuple(*places).has(symbol))

    @property
    def is_costly(self) -> bool:
        """Whether each value of the likelihood is a sum or an integral."""
        return any(formula.has(sp.Sum, sp.Integral) for formula in self._likelihood.law.formulas)

    def _in_order(self, theta: Parameters) -> list[Array]:
        """Return the value of each parameter, in the order of `names`."""
        if set(theta) != set(self.names):
            raise InputError(f"The parameters are {', '.join(self.names) or 'none'}, not {', '.join(theta) or 'none'}.")
        return [np.asarray(theta[name], float) for name in self.names]

    def _with_no_signal(self, theta: Parameters) -> list[Array]:
        """Return w = 0 and one θ as the arguments of a quadrature."""
        return [np.zeros(1), *(value.reshape(1) for value in self._in_order(theta))]

    def admits(self, w: Array | float, theta: Parameters) -> Array:
        """Return whether p(· | w; θ) is a law, and θ meets the user's assumptions."""
        arguments = [_as_floats(w, _precision_of(w)), *self._in_order(theta)]
        inside = np.broadcast_to(self._domain(*arguments), np.broadcast(*arguments).shape)
        if self._domain.is_complete:
            return inside
        return inside & self._moments.has_mass_one(*arguments)

    def log_likelihood(self, y: Array, w: Array | float, theta: Parameters) -> Array:
        """Return log p(y | w; θ). It is minus infinity wherever p is no density, and nan only where y is."""
        dtype, parameters = _precision_of(y, w), self._in_order(theta)
        signals, inside = self._domain.masked(_as_floats(w, dtype), *parameters)
        result = self._likelihood.logarithm(np.asarray(y), signals, *parameters, dtype=dtype)
        if inside.all() and not np.isnan(result).any():
            return result
        return np.where((~inside | np.isnan(result)) & ~np.isnan(y), -np.inf, result)

    def slope(self, y: Array, w: Array | float, theta: Parameters, wrt: str = "w") -> Array:
        """Return the derivative of the log-likelihood in w, or in the parameter that `wrt` names."""
        variable = self._variable(wrt)
        dtype, parameters = _precision_of(y, w), self._in_order(theta)
        signals, inside = self._domain.masked(_as_floats(w, dtype), *parameters)
        result = self._likelihood.slope(variable, np.asarray(y), signals, *parameters, dtype=dtype)
        return nan_outside(result, inside)

    def _variable(self, name: str) -> sp.Symbol:
        variables = {symbol.name: symbol for symbol in (w, *self.symbols)}
        if name not in variables:
            raise InputError(f"The slope is in one of {', '.join(variables)}, not in {name}.")
        return variables[name]

    def information(self, w: Array | float, theta: Parameters) -> Array:
        """Return I(w; θ) = E[(∂_w log p)²]."""
        dtype = _precision_of(w)
        return self._moments("information", _as_floats(w, dtype), *self._in_order(theta), dtype=dtype)

    def mean(self, w: Array | float, theta: Parameters) -> Array:
        """Return E[Y | w; θ]."""
        dtype = _precision_of(w)
        return self._moments("mean", _as_floats(w, dtype), *self._in_order(theta), dtype=dtype)

    def score(self, theta: Mapping[str, float]) -> Statistic:
        """Return the score g_k/k! at w = 0. One that is too wild for the theory is clipped."""
        if not self.admits(0.0, theta):
            raise InputError(f"The channel is no law at {', '.join(f'{k} = {v:g}' for k, v in theta.items())}.")
        bulk, arguments = self.typical_outputs(theta), self._with_no_signal(theta)

        def null_moments(f: ArrayFunction) -> tuple[Array, Array]:
            return self._expectation.moments(f, *arguments)

        information = self._scores.closed_information(theta)
        if information is None and self.index == 1:
            information = float(self.information(0.0, theta))
        elif information is None:  # at a higher index it is the variance of the score itself
            _, variance = null_moments(self._scores.function(theta, bulk, scale=None))
            information = float(variance[0])
        if not 0 < information < np.inf:
            raise UndecidedError(f"The information of order {self.index} is {information:g} at these parameters.")
        score = Statistic(self._scores.function(theta, bulk, information**0.5), self.index, information, information)
        if self._scores.is_wild:
            return clipped(score, null_moments)
        return score

    def typical_outputs(self, theta: Mapping[str, float]) -> list[float]:
        """Return values of y from all over the bulk of the law at w = 0."""
        return self._expectation.typical_outputs(*self._with_no_signal(theta))

    def open_ends(self) -> list[float]:
        """Return the ends of the support that have no mass, and where the density is 0 or infinite, as a beta's is.

        `log_likelihood` takes such a value for the nearest float inside, where the density is still far from level.
        """
        found = []
        for piece in self._likelihood.law.pieces:
            for end, inwards in (piece.lo, _NEAR_END), (piece.hi, -_NEAR_END):
                if end.is_number and end.is_finite and self._is_open(float(end), inwards):
                    found.append(float(end))
        return found

    def _is_open(self, end: float, inwards: float) -> bool:
        at = np.full(len(TRIAL_SIGNALS), end)
        for case in (*self._likelihood.atoms, *self._likelihood.lattices):
            has_mass, _ = case.support.match(float(np.finfo(float).eps), at, TRIAL_SIGNALS, *self._in_order(self.start))
            if has_mass.any():
                return False
        there, near = (self.log_likelihood(y, TRIAL_SIGNALS, self.start) for y in (at, at + inwards))
        return bool((np.abs(there - near) > 1).any())

    def plain_formulas(self) -> list[sp.Expr]:
        """Return the slope in w and the information as formulas for a compiled loop, or [] unless both have one.

        They are nan outside the domain, and where float32 is unsure.
        """
        if not self._likelihood.is_one_formula or self._domain.conditions is None:
            return []
        outside = [(sp.nan, condition.negated) for condition in self._domain.conditions]
        formulas = []
        for function in self._likelihood.cases[0].function(w), self._moments.formulas.get("information"):
            if not isinstance(function, Stable) or function.plain is None:
                return []
            formulas.append(sp.Piecewise(*outside, (function.plain, True), evaluate=False))
        return formulas

    # With no free parameters.

    @property
    def score_function(self) -> OutputFunction:
        """The score S(y)."""
        return self.order(self.index)

    def order(self, order: int) -> OutputFunction:
        """Return g_k/k!, after checking it against differences of the likelihood. At the index it is the score."""
        if order not in self._orders:
            derivation, scale = self.derivation, None
            if order == self.index:
                cases = as_cases(derivation.strata, derivation.scores_in_y)
                scale = float(mp.sqrt(derivation.information))
            else:
                cases = derivation.cases([g / sp.factorial(order) for g in derivation.g(order)])
            function = OutputFunction(cases, self._bulk, derivation.probe, scale, self._reachable)
            with precision():
                witnesses = self._analysis.witnesses(order) if self._analysis else Witnesses(derivation, order)
                witnesses.check_function(function, "The compiled function")
            self._orders[order] = function
        return self._orders[order]

    @cached_property
    def _bulk(self) -> list[float]:
        return typical_outputs(self.derivation)

    @cached_property
    def _reachable(self) -> Cases:
        return reachable_outputs(self.derivation)

    def score_statistic(self) -> Statistic:
        """Return what `score` does, but from the strata: that needs no p(y|w), and gives the exact information."""
        information = float(self.derivation.information)
        score = Statistic(self.score_function, self.index, information, information)
        if self.derivation.broken_assumption is None:
            return score
        return clipped(score, partial(self.moments, signals=np.zeros(1)))

    @cached_property
    def sampler(self) -> Sampler:
        """Draws of Y given w. Of the derivation it takes only the places of the atoms and of the density's kinks."""
        derivation, statement = self.derivation, self.derivation.statement
        breakpoints: tuple[sp.Expr, ...] = ()
        if statement.formula is None and not statement.law.name:  # a typed likelihood
            with precision():
                breakpoints = derivation.model.law_at(TINY).breaks
        outputs = as_cases(derivation.strata, derivation.scores_in_y)
        return make_sampler(statement, derivation.probe, outputs, breakpoints)

    def require_defined(self, signals: Array) -> None:
        """Refuse a signal outside the domain. The sampler's first step does so, and names the condition that fails."""
        self.sampler.prepare(signals)

    def moments(self, f: ArrayFunction, signals: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of f(Y) at a flat array of w, by a quadrature for each."""
        signals = signals.astype(float)
        self.require_defined(signals)
        if self.derivation.model.noise:
            signals = np.where(signals == 0, BESIDE_ZERO, signals)
        with precision():  # compiling is symbolic work, at which threads take turns
            expectation = self._over_the_noise or self._expectation
        return expectation.moments(f, signals)

    @cached_property
    def _over_the_noise(self) -> Expectation | None:
        """Expectations as integrals over z, if Y is a function of w and of that one noise."""
        formula, noise = self.derivation.statement.formula, self.derivation.model.noise
        if noise is None or formula is None or not formula.free_symbols <= {z, w}:
            return None
        return Expectation([], [NoisePiece(formula, piece, self._scope) for piece in noise.pieces])

    def checked_log_likelihood(self, values: ArrayLike, signal: ArrayLike) -> Array:
        """Return log p(y|w) for a user: bad arrays and a w outside the domain are refused, with the reason."""
        data, signals = real_array(values, "The data"), real_array(signal, "w").astype(float)
        if not np.isfinite(signals).all():
            raise InputError("w must be finite.")
        try:
            all_data, all_signals = np.broadcast_arrays(data, signals)
        except ValueError:
            raise InputError(
                f"The data have shape {data.shape} and w has shape {signals.shape}, which do not match."
            ) from None
        self.require_defined(signals)
        dtype = _precision_of(np.atleast_1d(data))
        if self.derivation.model.law is None:
            result = self._signal_by_signal(all_data, all_signals, dtype)
        else:
            with precision():
                likelihood = self._likelihood
            result = likelihood.logarithm(data, signals, dtype=dtype)
        is_undefined = np.isnan(result) & ~np.isnan(data)
        if is_undefined.any():
            place, strength = all_data[is_undefined][0], all_signals[is_undefined][0]
            raise InputError(f"p(y|w) is not a density at y = {place:.6g}, w = {strength:.6g}.")
        return result[()]

    def _signal_by_signal(self, data: Array, signals: Array, dtype: np.dtype[np.floating]) -> Array:
        """Return log p by deriving the law at each distinct w, for a map whose turning points move with w."""
        distinct = np.unique(signals)
        if distinct.size > _MAX_SIGNALS:
            raise InputError(
                f"This channel's branches change with w, so w can take at most {_MAX_SIGNALS} finite values."
            )
        result = np.empty(data.shape, dtype)
        for value in distinct:
            with precision():
                law = self.derivation.model.law_at(sp.Rational(float(value)))
            likelihood, there = Likelihood(law.cases, (), self._scope), signals == value
            result[there] = likelihood.logarithm(data[there], np.array(value), dtype=dtype)
        return result


def _sign(parameter: sp.Symbol) -> int:
    """Return +1 or −1 for a parameter of known sign, and else 0."""
    if parameter.is_positive:
        return 1
    if parameter.is_negative:
        return -1
    return 0


def _precision_of(*arguments: Array | float) -> np.dtype[np.floating]:
    """Return float32 if all the arrays of floats among y and w are, and else float64. Single numbers have no say."""
    kinds = {array.dtype for array in map(np.asarray, arguments) if array.ndim and array.dtype.kind == "f"}
    if kinds == {np.dtype(np.float32)}:
        return np.dtype(np.float32)
    return np.dtype(np.float64)


def _as_floats(signal: Array | float, dtype: np.dtype[np.floating]) -> Array:
    """Return w as it is if it is in float32 or float64, and else in `dtype`."""
    signals = np.asarray(signal)
    if signals.dtype in (np.float32, np.float64):
        return signals
    return signals.astype(dtype)
