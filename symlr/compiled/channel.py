"""Every array function of one derived channel, each built on first need."""

from functools import cached_property

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symlr.compiled.expectation import Expectation, NoisePiece
from symlr.compiled.likelihood import Likelihood
from symlr.compiled.sampling.samplers import make_sampler
from symlr.compiled.score.function import OutputFunction, real_array, typical_outputs
from symlr.errors import InputError
from symlr.language.symbols import w, z
from symlr.precise.context import mp, precision
from symlr.protocols import Array, Sampler
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.channel.taylor import TINY
from symlr.symbolic.fisher.derivation import Derivation, as_cases
from symlr.symbolic.fisher.parameters import Analysis
from symlr.symbolic.maps.smooth import Piece

_MAX_SIGNALS = 64  # distinct values of w for a map whose branches must be found afresh at each


def reachable_outputs(derivation: Derivation) -> Cases:
    """Return the values that y can take under some signal, which may be more than with none."""
    model = derivation.model
    with precision():
        cases = (model.law or model.law_at(TINY)).cases
    pieces = [Piece(-sp.oo if lo.has(w) else lo, sp.oo if hi.has(w) else hi, sp.S.One) for lo, hi, _ in cases.pieces]
    return Cases(tuple(pieces), tuple(atom for atom in cases.atoms if not atom.value.has(w)))


class CompiledChannel:
    """The crossing from a derivation with no free parameters to numbers."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self.derivation = analysis, analysis.derivation
        self._orders: dict[int, OutputFunction] = {}

    @cached_property
    def bulk(self) -> list[float]:
        """Typical values of y with no signal."""
        return typical_outputs(self.derivation)

    @cached_property
    def reachable(self) -> Cases:
        """The values that y can take under some signal, where these may be more than with none."""
        return reachable_outputs(self.derivation)

    def function(self, cases: Cases, scale: float | None = None) -> OutputFunction:
        """Return a function of y, given case by case, for arrays."""
        return OutputFunction(cases, self.bulk, self.derivation.probe, scale, self.reachable)

    @cached_property
    def score(self) -> OutputFunction:
        """S(y)."""
        derivation = self.derivation
        cases = as_cases(derivation.strata, derivation.scores_in_y)
        return self._checked(self.function(cases, float(mp.sqrt(derivation.information))), derivation.index)

    @property
    def score_function(self) -> OutputFunction:
        """S(y)."""
        return self.score

    def checked_log_likelihood(self, values: ArrayLike, signal: ArrayLike) -> Array:
        """Return log p(y|w) for a user."""
        return self.log_likelihood(values, signal)

    def _checked(self, function: OutputFunction, order: int) -> OutputFunction:
        with precision():
            self._analysis.witnesses(order).check_function(function, "The compiled function")
        return function

    def order(self, order: int) -> OutputFunction:
        """Return g_k/k!."""
        derivation = self.derivation
        if order == derivation.index:
            return self.score
        if order not in self._orders:
            cases = derivation.cases([g / sp.factorial(order) for g in derivation.g(order)])
            self._orders[order] = self._checked(self.function(cases), order)
        return self._orders[order]

    @cached_property
    def sampler(self) -> Sampler:
        """Draws of Y given w."""
        derivation, statement = self.derivation, self.derivation.statement
        with precision():
            is_typed = statement.formula is None and not statement.law.name
            breaks = derivation.model.law_at(TINY).breaks if is_typed else ()
        return make_sampler(statement, derivation.probe, as_cases(derivation.strata, derivation.scores_in_y), breaks)

    @cached_property
    def _likelihood(self) -> Likelihood | None:
        """p(y|w), where one formula holds for every w."""
        law = self.derivation.model.law
        return None if law is None else Likelihood(law.cases, (), self.derivation.probe)

    @cached_property
    def expectation(self) -> Expectation:
        """Expectations under a signal: over the noise if there is just one, and else over y."""
        formula, noise = self.derivation.statement.formula, self.derivation.model.noise
        if noise is not None and formula is not None and formula.free_symbols <= {z, w}:
            return Expectation([NoisePiece(formula, piece, self.derivation.probe) for piece in noise.pieces])
        assert self._likelihood is not None
        return Expectation(self._likelihood)

    def log_likelihood(self, values: ArrayLike, signal: ArrayLike) -> Array:
        """Return log p(y|w), with y and w broadcast against each other. Refuse a w outside the channel's domain."""
        data, signals = real_array(values, "The data"), real_array(signal, "w").astype(float)
        if not np.isfinite(signals).all():
            raise InputError("w must be finite.")
        try:
            pair = np.broadcast_arrays(data, signals)
        except ValueError:
            raise InputError(
                f"The data have shape {data.shape} and w has shape {signals.shape}, which do not match."
            ) from None
        self.sampler.prepare(signals)
        dtype: np.dtype[np.floating] = np.dtype("f" if data.dtype == np.float32 else "d")
        if self._likelihood is None:
            result = self._signal_by_signal(*pair, dtype=dtype)
        else:
            result = self._likelihood.logarithm(data, signals, dtype=dtype)
        if (undefined := np.isnan(result) & ~np.isnan(data)).any():
            place, strength = (array[undefined][0] for array in pair)
            raise InputError(f"p(y|w) is not a density at y = {place:.6g}, w = {strength:.6g}.")
        return result[()]

    def _signal_by_signal(self, data: Array, signals: Array, *, dtype: np.dtype[np.floating]) -> Array:
        distinct = np.unique(signals)
        if distinct.size > _MAX_SIGNALS:
            raise InputError(
                f"This channel's branches change with w, so w can take at most {_MAX_SIGNALS} finite values."
            )
        out = np.empty(data.shape, dtype)
        for value in distinct:
            with precision():
                cases = self.derivation.model.law_at(sp.Rational(float(value))).cases
            likelihood, there = Likelihood(cases, (), self.derivation.probe), signals == value
            out[there] = likelihood.logarithm(data[there], np.array(value), dtype=dtype)
        return out
