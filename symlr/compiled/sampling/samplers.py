"""Samplers of Y given w, made from the same statement as the score."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy as sp
from numpy.typing import DTypeLike

from symlr.compiled.formula import ArrayFormula, Exact, constant
from symlr.compiled.sampling.noises import Noise, Requirements, draw_named, is_drawn_by_parts
from symlr.compiled.sampling.tables import Tabulator, TypedDraws
from symlr.compiled.support import StepFinder
from symlr.errors import InputError
from symlr.language.channel import Statement
from symlr.language.laws import Distribution
from symlr.language.noises import holds
from symlr.language.symbols import w, y
from symlr.language.variates import Variates
from symlr.numerics.entrywise import Entrywise
from symlr.precise.context import precision
from symlr.precise.evaluate import Scope
from symlr.protocols import Array, ArrayFunction, Sampler
from symlr.symbolic.channel.build import through_zero
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.channel.taylor import TINY, name_signal_terms
from symlr.symbolic.probe import Probe

_TRIAL = 1 << 14  # draws with which float32 is tried
_BESIDE_ZERO = 1e-300  # stands for w = 0, where a formula such as sin(w)/w has no value


def make_sampler(statement: Statement, probe: Probe, outputs: Cases, breaks: Sequence[sp.Expr] = ()) -> Sampler:
    """Return the sampler of a channel with no free parameters, given its atoms and the kinks of a typed likelihood."""
    with precision():
        if statement.formula is not None:
            return FormulaSampler(statement.formula, statement.noises, probe, outputs)
        if statement.law.name:
            return NamedSampler(statement.law, probe)
        if statement.law.discrete and is_drawn_by_parts(statement.law):
            return FormulaSampler(y, [statement.law], probe, Cases())
        law = replace(statement.law, density=through_zero(statement.law.density, probe.extended({w: TINY})))
        return TypedSampler(TypedDraws(Tabulator(law, breaks, probe), is_normalised=True))


class _SignalTerms:
    """Functions of w alone, in float64: ``w - tanh(w)`` would cancel in float32."""

    def __init__(self, expressions: Sequence[sp.Expr], scope: Scope) -> None:
        self._formula = ArrayFormula(expressions, [w], scope)
        self._limits = [Exact(expression, [w], scope) for expression in expressions]

    def __call__(self, signal: Array) -> tuple[Array, ...]:
        terms = self._formula(signal)
        for i, term in enumerate(terms):
            if not np.isfinite(term).all():
                terms[i] = term = np.where(signal == 0, self._limits[i]([_BESIDE_ZERO])[0], term)  # as for sin(w)/w
            if not np.isfinite(term).all():
                place = signal[~np.isfinite(term)].flat[0]
                raise InputError(f"The channel is not defined at w = {place:.4g}. Lower gamma or raise N.")
        return tuple(terms)


class FormulaSampler:
    """Y = F(noises, w). `outer` is F in `variables`: the noises, and then the terms through which w enters."""

    def __init__(self, formula: sp.Expr, laws: Sequence[Distribution], probe: Probe, outputs: Cases) -> None:
        noises, names = [law.variable for law in laws], dict[sp.Expr, sp.Symbol]()
        self.noises = [Noise(law, probe, noises[:i]) for i, law in enumerate(laws)]
        if any(noise.is_dependent for noise in self.noises):
            names[w] = sp.Dummy(real=True)  # such a noise takes w itself, as the first term
        self.outer = name_signal_terms(formula, names, noises)
        self.variables = [*noises, *names.values()]
        self._terms = _SignalTerms(list(names), probe)
        self._requirements = [Requirements(law, (), probe) for law in laws if holds(law, w)]
        terms = cancelling_terms(self.outer, noises) if outputs.atoms or outputs.lattices else []
        self.snaps = bool(terms)
        self.output: Entrywise = (
            Snapped(self.outer, terms, self.variables, outputs, probe)
            if terms
            else ArrayFormula([self.outer], self.variables, probe).first
        )

    def prepare(self, w: Array) -> tuple[Array, ...]:
        """Return the parts of F that hold w but no noise."""
        for requirements in self._requirements:
            requirements.check(w)
        return self._terms(w)

    def draw_noises(self, terms: Sequence[Array], variates: Variates) -> list[Array]:
        """Return an array of each noise."""
        drawn: list[Array] = []
        for noise in self.noises:
            drawn.append(noise(variates, terms[0], *drawn))
        return drawn

    def draw(self, terms: Sequence[Array], rng: np.random.Generator, dtype: DTypeLike) -> Array:
        """Return one observation for each entry."""
        return self.observe(dtype, *self.draw_noises(terms, Variates(rng, terms[0].shape, dtype)), *terms)

    def observe(self, dtype: DTypeLike, *arrays: Array) -> Array:
        """Return F at the `variables`, as finite numbers."""
        with np.errstate(over="ignore"):
            values = self.output(*arrays).astype(dtype, copy=False)
        if not np.isfinite(values).all():
            if np.isnan(values).any():
                raise InputError(
                    "The signal takes the channel outside its domain: Y is undefined. Lower gamma or raise N."
                )
            values = np.nan_to_num(values)
        return values


class NamedSampler:
    """Y from a named law whose arguments hold w."""

    def __init__(self, law: Distribution, probe: Probe) -> None:
        self.name, self._requirements = str(law.name), Requirements(law, (), probe)
        self._terms = _SignalTerms(law.arguments, probe)

    def prepare(self, w: Array) -> tuple[Array, ...]:
        """Return the law's arguments."""
        terms = self._terms(w)
        self._requirements.check(np.where(w == 0, _BESIDE_ZERO, w))
        return terms

    def draw(self, terms: Sequence[Array], rng: np.random.Generator, dtype: DTypeLike) -> Array:
        """Return one observation for each entry."""
        return draw_named(self.name, terms, Variates(rng, terms[0].shape, dtype))


class TypedSampler:
    """Y from a typed likelihood."""

    def __init__(self, draws: TypedDraws) -> None:
        self._draws = draws

    def prepare(self, w: Array) -> tuple[Array, ...]:
        """Return w itself."""
        for extreme in (w.min(), w.max()) if w.size else ():
            self._draws.table(float(extreme))
        return (w,)

    def draw(self, terms: Sequence[Array], rng: np.random.Generator, dtype: DTypeLike) -> Array:
        """Return one observation for each entry."""
        return self._draws(Variates(rng, terms[0].shape, dtype), terms[0])


def float32_is_safe(sampler: Sampler, score: ArrayFunction, information: float) -> bool:
    """Whether drawing in float32 leaves the score as it is. It does not where, say, tanh saturates."""
    rng, terms = np.random.default_rng(0), sampler.prepare(np.zeros(_TRIAL))
    if isinstance(sampler, FormulaSampler):
        arrays = [*sampler.draw_noises(terms, Variates(rng, (_TRIAL,), np.float64)), *terms]
        double = sampler.output(*arrays)
        with np.errstate(over="ignore"):
            single = sampler.output(*(array.astype(np.float32) for array in arrays))
    else:
        double = sampler.draw(terms, rng, np.float64)
        with np.errstate(over="ignore"):
            single = double.astype(np.float32)
    try:
        gaps = np.abs(score(single) - score(double))
    except InputError:
        return False
    # A draw within rounding of a jump lands on its other side now and then, which is harmless.
    return bool(np.sort(gaps)[-3] < 1e-3 * np.sqrt(information))


_ROUNDING = 8  # units in the last place of the terms that cancel


def cancelling_terms(formula: sp.Expr, noises: Sequence[sp.Symbol]) -> list[sp.Expr]:
    """Return the terms of each sum in which noise occurs more than once."""
    sums = (total for total in formula.atoms(sp.Add) if sum(term.has(*noises) for term in total.args) > 1)
    return [term for total in sp.ordered(sums) for term in total.args]


class Snapped:
    """A formula whose values go to the nearest atom if they are within the rounding of these terms of it."""

    def __init__(
        self, formula: sp.Expr, terms: Sequence[sp.Expr], variables: list[sp.Symbol], cases: Cases, scope: Scope
    ) -> None:
        size = sp.Add(*(sp.Abs(term, evaluate=False) for term in terms))
        self._formula = ArrayFormula([formula, size], variables, scope)
        self._atoms = [constant(atom.value, scope) for atom in cases.atoms]
        self._lattices = [StepFinder(lattice, scope) for lattice in cases.lattices]

    def __call__(self, *arrays: Array) -> Array:
        """Return the outputs."""
        values, size = self._formula(*arrays)
        slack = size * (_ROUNDING * np.finfo(values.dtype).eps)
        steps = [lattice.nearest(values)[1] for lattice in self._lattices]
        atoms: list[Array | float] = [*steps, *self._atoms]
        with np.errstate(invalid="ignore"):
            for atom in atoms:
                values = np.where(np.abs(values - atom) <= slack, atom, values)
        return values
