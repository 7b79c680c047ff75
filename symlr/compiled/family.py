"""A derived channel as a `Family`: p(y | w; θ) in numbers at every w and θ, without deriving it again."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
import sympy as sp

from symlr.compiled.channel import reachable_outputs
from symlr.compiled.expectation import ACCURACY, Expectation, Functions, moments
from symlr.compiled.formula import constant
from symlr.compiled.information import of_exponential_family, of_location_family
from symlr.compiled.likelihood import AtomCase, Case, Domain, Likelihood
from symlr.compiled.score.function import OutputFunction
from symlr.compiled.stable.function import Stable
from symlr.compiled.statistic import clipped
from symlr.errors import InputError, UndecidedError
from symlr.language.symbols import w
from symlr.numerics.entrywise import in_blocks
from symlr.numerics.tabulated import Tabulated
from symlr.precise.evaluate import Scope
from symlr.precise.quadrature import Peak
from symlr.protocols import Array, Averaging, Parameters, Statistic
from symlr.symbolic.algebra.implicit import is_closed, replace_free
from symlr.symbolic.channel.law import Atom, Cases, Lattice
from symlr.symbolic.fisher.derivation import as_cases
from symlr.symbolic.fisher.parameters import Analysis
from symlr.symbolic.maps.smooth import Piece

_TRIAL_SIGNALS = np.array([-0.7, -0.04, 0.03, 0.6])  # at which a formula for a moment must match the quadrature
_TYPICAL_DEPTH, _TYPICAL_COUNT = 9, 41  # outputs within exp(-9) of the peak's density are typical; so many are kept
_NEAR_END = 1e-6  # a distance from an end of the support, within which a bounded density is level
_ROUNDING_OF_ZERO = 1e-13  # a mean that is this small beside E|Y| is zero by symmetry

Part = TypeVar("Part", Piece, Atom, Lattice)


class ChannelFamily:
    """It implements `Family`. Each function is compiled on first use."""

    def __init__(self, analysis: Analysis) -> None:
        derivation = analysis.derivation
        if derivation.model.law is None:
            raise UndecidedError(
                "This channel's branches change with w, so no one formula gives p(y|w), and symlr cannot fit it. "
                "Give its parameters with --set, or write it as a likelihood."
            )
        cases, probe, self.symbols = derivation.model.law.cases, derivation.probe, derivation.statement.parameters
        self.index = derivation.index
        self.averaging: Averaging | None = None
        self.names = tuple(symbol.name for symbol in self.symbols)
        self.signs: Mapping[str, int] = {
            s.name: 1 if s.is_positive else -1 if s.is_negative else 0 for s in self.symbols
        }
        self.whole = frozenset(symbol.name for symbol in self.symbols if symbol.is_integer)
        places = [atom.value for atom in cases.atoms] + [lattice.value for lattice in cases.lattices]
        places += [end for piece in cases.pieces for end in (piece.lo, piece.hi)]
        self.placing = frozenset(symbol.name for symbol in self.symbols if sp.Tuple(*places).has(symbol))
        self.start: Mapping[str, float] = {symbol.name: float(probe.values[symbol]) for symbol in self.symbols}
        # The probe itself holds numbers that do not pickle.
        peaks, steps = ([Peak(float(c), float(s)) for c, s in hints] for hints in (probe.peaks, probe.steps))
        self._scope = Scope({}, peaks, steps)
        self._cases, self._likelihood = cases, Likelihood(cases, self.symbols, self._scope)
        self._domain, self._expectation = Domain(derivation.statement, self._scope), Expectation(self._likelihood)
        self._shifted_information = of_location_family(analysis)
        self._null_information = analysis.information if is_closed(analysis.information) else None
        self._scores = as_cases(derivation.strata, derivation.scores_in_y)
        self._reachable, self._is_wild = reachable_outputs(derivation), derivation.broken_assumption is not None
        self._tables = {name: Tabulated(partial(self._integrated, name)) for name in ("mass", "mean", "information")}

    def _arguments(self, theta: Parameters, *arrays: Array | float) -> tuple[list[Array], np.dtype[np.floating]]:
        """Return the arrays followed by the parameters in order, and the precision of the result."""
        if set(theta) != set(self.names):
            raise InputError(f"The parameters are {', '.join(self.names) or 'none'}, not {', '.join(theta) or 'none'}.")
        floats = [array.dtype for array in map(np.asarray, arrays) if array.ndim and array.dtype.kind == "f"]
        is_single = bool(floats) and all(kind == np.float32 for kind in floats)
        dtype: np.dtype[np.floating] = np.dtype("f" if is_single else "d")
        *values, signals = map(np.asarray, arrays)
        signals = signals if signals.dtype.char in "fd" else signals.astype(dtype)
        return [*values, signals, *(np.asarray(theta[name], float) for name in self.names)], dtype

    def admits(self, w: Array | float, theta: Parameters) -> Array:
        """Return whether p(· | w; θ) is a law, and θ meets the user's assumptions."""
        (signals, *values), _ = self._arguments(theta, w)
        inside = np.broadcast_to(self._domain(signals, *values), np.broadcast(signals, *values).shape)
        if self._domain.is_complete:
            return inside
        return inside & np.isfinite(self._tables["mass"](signals.astype(float), *values))

    def log_likelihood(self, y: Array, w: Array | float, theta: Parameters) -> Array:
        """Return log p(y | w; θ)."""
        arrays, dtype = self._arguments(theta, y, w)
        arrays[1], inside = self._within_domain(*arrays[1:])
        result = self._likelihood.logarithm(*arrays, dtype=dtype)
        if inside.all() and not np.isnan(result).any():
            return result
        return np.where((~inside | np.isnan(result)) & ~np.isnan(arrays[0]), -np.inf, result)

    def slope(self, y: Array, w: Array | float, theta: Parameters, wrt: str = "w") -> Array:
        """Return the derivative of the log-likelihood in w, or in the parameter that `wrt` names."""
        if wrt not in self._variables:
            raise InputError(f"The slope is in one of {', '.join(self._variables)}, not in {wrt}.")
        arrays, dtype = self._arguments(theta, y, w)
        arrays[1], inside = self._within_domain(*arrays[1:])
        result = self._likelihood.slope(self._variables[wrt], *arrays, dtype=dtype)
        return result if inside.all() else np.where(inside, result, np.nan)

    def information(self, w: Array | float, theta: Parameters) -> Array:
        """Return I(w; θ) = E[(∂_w log p)²]."""
        return self._moment("information", w, theta)

    def mean(self, w: Array | float, theta: Parameters) -> Array:
        """Return E[Y | w; θ]."""
        return self._moment("mean", w, theta)

    @property
    def _variables(self) -> dict[str, sp.Symbol]:
        return {symbol.name: symbol for symbol in (w, *self.symbols)}

    def _within_domain(self, signals: Array, *theta: Array) -> tuple[Array, Array]:
        """Return w with nan outside the domain, which spares those entries every slow route, and the domain."""
        inside = self._domain(signals, *theta)
        return signals if inside.all() else np.where(inside, signals, np.nan), inside

    def _moment(self, name: str, w: Array | float, theta: Parameters) -> Array:
        (signals, *values), dtype = self._arguments(theta, w)
        signals, inside = self._within_domain(signals, *values)
        if formula := self._formulas.get(name):
            result = in_blocks(lambda *a: formula(*(x.astype(dtype, copy=False) for x in a)), [signals, *values], dtype)
            return result if inside.all() else np.where(inside, result, np.nan)
        # One entry first: if the moment does not exist, no table will be of use.
        for arrays in ([np.ravel(array)[:1] for array in (signals, *values)], [signals, *values]):
            result = self._tables[name](arrays[0].astype(dtype, copy=False), *arrays[1:])
            if not np.isfinite(result).all():
                self._require_found(name, result, arrays[0])
        return result

    def _require_found(self, name: str, result: Array, signals: Array) -> None:
        signals = np.broadcast_to(signals, result.shape)
        failed = np.isinf(result) | (np.isnan(result) & ~np.isnan(signals) & self._domain.is_complete)
        if failed.any():
            raise UndecidedError(
                f"The {name} of Y at w = {signals[failed][0]:.4g} does not exist, or could not be integrated to six "
                "digits."
            )

    def _integrated(self, name: str, *arrays: Array) -> Array:
        """Return a moment at flat arrays, by quadrature: nan where there is no law, and infinite where it diverges."""
        result = np.full(arrays[0].shape, np.nan)
        left = np.flatnonzero(self._domain(*arrays) & np.isfinite(arrays).all(axis=0))
        for careful in (False, True):
            if left.size:
                found = self._expectation(_integrand(name, careful), *(a[left] for a in arrays), careful=careful)
                (mean,), (size,), (is_accurate,) = found.means, found.sizes, found.is_accurate
                mean = np.where(np.abs(mean) < _ROUNDING_OF_ZERO * size, 0, mean)
                result[left] = np.where(is_accurate | np.isnan(mean), mean, np.inf)
                left = left[np.isnan(mean)]
        return result

    @cached_property
    def _formulas(self) -> dict[str, Stable]:
        """The moments that have a formula, unless the quadrature contradicts it."""
        mean, information = of_exponential_family(self._cases) or (None, self._shifted_information)
        trials = list(np.broadcast_arrays(_TRIAL_SIGNALS, *(self.start[name] for name in self.names)))
        found = {}
        for name, expression in {"mean": mean, "information": information}.items():
            if expression is not None and (formula := Stable(expression, [w, *self.symbols], self._scope)).is_fast:
                truth = self._integrated(name, *trials)
                known = np.isfinite(truth)
                if np.allclose(formula(*(trial[known] for trial in trials)), truth[known], rtol=10 * ACCURACY):
                    found[name] = formula
        return found

    def plain_formulas(self) -> list[sp.Expr]:
        """Return the slope and the information as formulas that are nan outside the domain, if both have one."""
        cases, conditions = self._likelihood.cases, self._domain.conditions
        if not self._likelihood.is_one_formula or conditions is None:
            return []
        parts = cases[0].function(w), self._formulas.get("information")
        formulas = [part.plain for part in parts if isinstance(part, Stable) and part.plain is not None]
        outside = [(sp.nan, condition.negated) for condition in conditions]
        return [sp.Piecewise(*outside, (e, True), evaluate=False) for e in formulas] if len(formulas) == 2 else []

    def score(self, theta: Mapping[str, float]) -> Statistic:
        """Return the score g_k/k! at w = 0. One that is too wild for the theory is clipped."""
        if not self.admits(0.0, theta):
            raise InputError(f"The channel is no law at {', '.join(f'{k} = {v:g}' for k, v in theta.items())}.")
        null = self._null(theta)
        values = {s: sp.Integer(theta[s.name]) if s.is_integer else sp.Float(theta[s.name], 30) for s in self.symbols}
        scores, reachable = _at(self._scores, values), _at(self._reachable, values)
        scope, bulk = self._scope_for(scores), self.typical_outputs(theta)
        if self._null_information is not None:
            information = constant(replace_free(self._null_information, values))
        elif self.index == 1:
            information = float(self.information(0.0, theta))
        else:
            unscaled = OutputFunction(scores, bulk, scope, None, reachable)
            information = float(moments(self._expectation, unscaled, *null)[1][0])
        if not 0 < information < np.inf:
            raise UndecidedError(f"The information of order {self.index} is {information:g} at these parameters.")
        function = OutputFunction(scores, bulk, scope, information**0.5, reachable)
        score = Statistic(function, self.index, information, information)
        return clipped(score, lambda f: moments(self._expectation, f, *null)) if self._is_wild else score

    def _null(self, theta: Mapping[str, float]) -> list[Array]:
        """Return w = 0 and θ as the arguments of a quadrature."""
        return [array.reshape(1) for array in self._arguments(theta, 0.0)[0]]

    def _scope_for(self, scores: Cases) -> Scope:
        """Return where the score's own sums and integrals have their mass, which moves with the parameters."""
        guess = Scope.guessed(sp.Tuple(*scores.formulas))
        return Scope({}, [*self._scope.peaks, *guess.peaks], [*self._scope.steps, *guess.steps])

    def open_ends(self) -> list[float]:
        """Return the ends of the support that have no mass, and where the density is 0 or infinite, as a beta's is.

        `log_likelihood` takes such a value for the nearest float inside, where the density is still far from level.
        """
        signals, *theta = self._arguments(self.start, _TRIAL_SIGNALS)[0]
        masses, found = [*self._likelihood.atoms, *self._likelihood.lattices], []
        for piece in self._cases.pieces:
            for end, inwards in (piece.lo, _NEAR_END), (piece.hi, -_NEAR_END):
                if not (end.is_number and end.is_finite):
                    continue
                at = np.full(len(signals), float(end))
                if any(case.match(np.finfo(float).eps, at, signals, *theta)[0].any() for case in masses):
                    continue
                there, near = (self.log_likelihood(y, signals, self.start) for y in (at, at + inwards))
                found += [float(end)] if (np.abs(there - near) > 1).any() else []
        return found

    def typical_outputs(self, theta: Mapping[str, float]) -> list[float]:
        """Return values of y spread over the bulk of every case: some of those at which the quadrature looks."""
        seen: dict[Case | None, list[float]] = {}

        def note(case: Case | None, values: Array, *others: Array) -> list[Array]:
            seen.setdefault(case, []).extend(values.tolist())
            return []

        self._expectation(note, *self._null(theta), depth=_TYPICAL_DEPTH)
        shares = np.linspace(0, 1, _TYPICAL_COUNT)
        spread = (np.quantile(values, shares, method="nearest") for values in seen.values() if values)
        return sorted({value for values in spread for value in values.tolist()})


def _integrand(name: str, careful: bool) -> Functions:
    def functions(case: Case, values: Array, *others: Array) -> list[Array]:
        if name != "information":
            return [values if name == "mean" else np.ones(())]
        slope = case.function(w)
        return [
            (slope(values, *others) if careful or isinstance(case, AtomCase) else slope.roughly(values, *others)) ** 2
        ]

    return functions


def _at(cases: Cases, values: Mapping[sp.Symbol, sp.Expr]) -> Cases:
    """Return the cases with values for the parameters."""

    def at(parts: tuple[Part, ...]) -> tuple[Part, ...]:
        return tuple(type(part)(*(replace_free(sp.S(e), dict(values)) for e in part)) for part in parts)

    return Cases(at(cases.pieces), at(cases.atoms), at(cases.lattices))
