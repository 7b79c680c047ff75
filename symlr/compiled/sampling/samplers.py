"""Draws of Y given w, made from the channel as it was typed.

For Y = |Z + w| the sampler draws Z, adds w and takes the modulus. It never uses the derived density or the score, so
a simulation is an independent check of them. There is one class for each way of stating a channel:

| statement | example | class |
|---|---|---|
| a formula in noises | ``abs(z + w)`` | `FormulaSampler` |
| a named law | ``poisson(exp(w))`` | `NamedSampler` |
| a typed likelihood | ``exp(-abs(y - w))/2`` | `TypedSampler` |

Each works in two stages. `prepare` computes what depends on w alone, such as the rate exp(w), and `draw` adds the
noise. Under a prior with few values, a whole matrix has few distinct signals, so the first stage is nearly free.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy as sp
from numpy.typing import DTypeLike

from symlr.compiled.formula import ArrayFormula, Exact, constant
from symlr.compiled.sampling.noises import Noise, Requirements, draw_named, is_drawn_by_parts
from symlr.compiled.sampling.tables import Tabulator, TypedDraws, outside_the_domain
from symlr.compiled.support import LatticeSupport
from symlr.errors import InputError
from symlr.language.channel import Statement
from symlr.language.laws import Distribution
from symlr.language.noises import holds
from symlr.language.symbols import w, y
from symlr.language.variates import Variates
from symlr.numerics.entrywise import Entrywise
from symlr.precise.context import precision
from symlr.precise.scope import Scope
from symlr.protocols import Array, ArrayFunction, Sampler
from symlr.symbolic.channel.build import through_zero
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.channel.taylor import TINY, name_signal_terms
from symlr.symbolic.probe import Probe

BESIDE_ZERO = 1e-300  # stands for w = 0, where a formula such as sin(w)/w has no value
_ROUNDING = 8  # units in the last place of the terms that cancel, by which an output may miss its atom
_TRIAL = 1 << 14  # draws with which float32 is tried
_HARMLESS_ERROR = 1e-3  # of the score there, in standard deviations
_AT_JUMPS = 2  # of those draws may miss by more: one within rounding of a jump lands on its other side


def make_sampler(statement: Statement, probe: Probe, outputs: Cases, breaks: Sequence[sp.Expr] = ()) -> Sampler:
    """Return the sampler of a channel with no free parameters.

    Of `outputs` only the places of the atoms are read. `breaks` are the breakpoints of a typed likelihood.
    """
    law = statement.law
    with precision():
        if statement.formula is not None:
            return FormulaSampler(statement.formula, statement.noises, probe, outputs)
        if law.name:
            return NamedSampler(law, probe)
        if law.discrete and is_drawn_by_parts(law):  # a mixture of counts: Y is the noise itself
            return FormulaSampler(y, [law], probe, Cases())
        law = replace(law, density=through_zero(law.density, probe.extended({w: TINY})))  # its limit at w = 0
        return TypedSampler(TypedDraws(Tabulator(law, breaks, probe), is_normalised=True))


class _SignalTerms:
    """Functions of w alone, in float64: ``w - tanh(w)`` would cancel in float32."""

    def __init__(self, expressions: Sequence[sp.Expr], scope: Scope) -> None:
        self._formula = ArrayFormula(expressions, [w], scope)
        self._limits = [Exact(expression, [w], scope) for expression in expressions]

    def __call__(self, signal: Array) -> tuple[Array, ...]:
        """Return each term. One that is 0/0 at w = 0 takes its limit there, and any other gap is refused."""
        terms = []
        for term, exact in zip(self._formula(signal), self._limits, strict=True):
            if not np.isfinite(term).all():
                term = np.where(signal == 0, exact([BESIDE_ZERO])[0], term)
                undefined = signal[~np.isfinite(term)]
                if undefined.size:
                    raise outside_the_domain(f"The channel is not defined at w = {undefined.flat[0]:.4g}.")
            terms.append(term)
        return tuple(terms)


class FormulaSampler:
    """Y = F(noises, w). For F = |z + tanh(w)|, the one term in w alone is t = tanh(w), and `outer` is |z + t|.

    Attributes
    ----------
    noises
        A `Noise` for each, in the order in which they are drawn.
    outer, variables
        F as an expression in the noises and then the terms, and those symbols.
    output
        `outer` as a function of arrays.
    snaps
        Whether `output` puts its values back on the atoms, which a compiled loop cannot do.
    """

    def __init__(self, formula: sp.Expr, laws: Sequence[Distribution], probe: Probe, outputs: Cases) -> None:
        noises = [law.variable for law in laws]
        self.noises = [Noise(law, probe, noises[:i]) for i, law in enumerate(laws)]
        names: dict[sp.Expr, sp.Symbol] = {}  # a symbol for each term
        if any(noise.is_dependent for noise in self.noises):
            names[w] = sp.Dummy(real=True)  # such a noise takes w itself, as the first term
        self.outer = name_signal_terms(formula, names, noises)  # which adds the other terms to `names`
        self.variables = [*noises, *names.values()]
        self._terms = _SignalTerms(list(names), probe)
        self._requirements = [Requirements(law, (), probe) for law in laws if holds(law, w)]

        cancelling = _cancelling_terms(self.outer, noises)
        self.snaps = bool(cancelling and (outputs.atoms or outputs.lattices))
        self.output: Entrywise
        if self.snaps:
            self.output = _Snapped(self.outer, cancelling, self.variables, outputs, probe)
        else:
            self.output = ArrayFormula([self.outer], self.variables, probe).first

    def prepare(self, w: Array) -> tuple[Array, ...]:
        """Return the parts of F that hold w but no noise. Refuse a w outside the domain."""
        for requirements in self._requirements:
            requirements.check(w)
        return self._terms(w)

    def draw_noises(self, terms: Sequence[Array], variates: Variates) -> list[Array]:
        """Return an array of each noise. Each sees w and those before it, and ignores them unless it is dependent."""
        drawn: list[Array] = []
        for noise in self.noises:
            drawn.append(noise(variates, terms[0], *drawn))
        return drawn

    def draw(self, terms: Sequence[Array], rng: np.random.Generator, dtype: DTypeLike) -> Array:
        """Return one observation for each entry."""
        return self.observe(dtype, *self.draw_noises(terms, Variates(rng, terms[0].shape, dtype)), *terms)

    def observe(self, dtype: DTypeLike, *arrays: Array) -> Array:
        """Return F at the `variables`, as finite numbers: an overflow gives the greatest float."""
        with np.errstate(over="ignore"):
            values = self.output(*arrays).astype(dtype, copy=False)
        if not np.isfinite(values).all():
            if np.isnan(values).any():
                raise outside_the_domain("The signal takes the channel outside its domain: Y is undefined.")
            values = np.nan_to_num(values)
        return values


def _cancelling_terms(formula: sp.Expr, noises: Sequence[sp.Symbol]) -> list[sp.Expr]:
    """Return the terms of each sum in which noise occurs more than once, and so may cancel."""
    terms = []
    for total in sp.ordered(formula.atoms(sp.Add)):
        if sum(term.has(*noises) for term in total.args) > 1:
            terms += total.args
    return terms


class _Snapped:
    """A formula whose values go to an atom if they are within the rounding of some terms of it.

    relu(u) − relu(u − 1) is 1 for every u > 1, but in floats it misses 1 by the rounding of u. The score on the atom
    differs from that just beside it, so such a value must be put back.
    """

    def __init__(
        self, formula: sp.Expr, terms: Sequence[sp.Expr], variables: list[sp.Symbol], outputs: Cases, scope: Scope
    ) -> None:
        size = sp.Add(*(sp.Abs(term, evaluate=False) for term in terms))
        self._formula = ArrayFormula([formula, size], variables, scope)
        self._atoms = [constant(atom.value, scope) for atom in outputs.atoms]
        self._lattices = [LatticeSupport(lattice, (), scope) for lattice in outputs.lattices]

    def __call__(self, *arrays: Array) -> Array:
        values, size = self._formula(*arrays)
        margin = size * (_ROUNDING * np.finfo(values.dtype).eps)
        nearest = [lattice.outputs(lattice.nearest(values)) for lattice in self._lattices]
        atoms: list[Array | float] = [*nearest, *self._atoms]
        with np.errstate(invalid="ignore"):
            for atom in atoms:
                values = np.where(np.abs(values - atom) <= margin, atom, values)
        return values


class NamedSampler:
    """Y from a named law whose arguments hold w."""

    def __init__(self, law: Distribution, probe: Probe) -> None:
        self.name, self._requirements = str(law.name), Requirements(law, (), probe)
        self._terms = _SignalTerms(law.arguments, probe)

    def prepare(self, w: Array) -> tuple[Array, ...]:
        """Return the law's arguments. Refuse a w outside the domain."""
        terms = self._terms(w)
        self._requirements.check(np.where(w == 0, BESIDE_ZERO, w))
        return terms

    def draw(self, terms: Sequence[Array], rng: np.random.Generator, dtype: DTypeLike) -> Array:
        """Return one observation for each entry."""
        return draw_named(self.name, terms, Variates(rng, terms[0].shape, dtype))


class TypedSampler:
    """Y from a typed likelihood."""

    def __init__(self, draws: TypedDraws) -> None:
        self._draws = draws

    def prepare(self, w: Array) -> tuple[Array, ...]:
        """Return w itself. Refuse it if the formula is no law at its least or its greatest value."""
        if w.size:
            for extreme in w.min(), w.max():
                self._draws.table(float(extreme))  # making a table is the test
        return (w,)

    def draw(self, terms: Sequence[Array], rng: np.random.Generator, dtype: DTypeLike) -> Array:
        """Return one observation for each entry."""
        return self._draws(Variates(rng, terms[0].shape, dtype), terms[0])


def float32_is_safe(sampler: Sampler, score: ArrayFunction, information: float) -> bool:
    """Whether drawing in float32 leaves the score as it is, judged on the same draws in both precisions.

    It does not for tanh(z + w) with wide noise: float32 rounds tanh(9) to 1, and the score needs z back from y.
    """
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
    except InputError:  # rounding has made a value that the channel cannot produce
        return False
    return bool(np.sort(gaps)[-_AT_JUMPS - 1] < _HARMLESS_ERROR * np.sqrt(information))
