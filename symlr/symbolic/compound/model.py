"""The `ChannelModel` of a channel with several noises: p(y|w), and the strata that its expansion about w = 0 gives.

Where an integral over a noise has no closed form, the derivatives are taken under its sign. For Y = Z + w + U with Z
normal, p(y|w) = ∫ φ(y - w - u) p(u) du, so that

    g_1(y) = ∫ (y - u) φ(y - u) p(u) du / ∫ φ(y - u) p(u) du = E[Z | Y = y].

The coordinate of a stratum is y itself, since no single noise tells the output. `singular_ends.py` has the exception.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import sympy as sp

from symlr.language.channel import Statement
from symlr.language.symbols import w, y
from symlr.precise.doubles import Doubles
from symlr.precise.quadrature import Peak
from symlr.protocols import Array
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import reduced, tidy
from symlr.symbolic.channel.build import ChannelModel, require_signal
from symlr.symbolic.channel.expansion import Case, Expansion, Stratified, strata_of
from symlr.symbolic.channel.law import Cases, Law
from symlr.symbolic.channel.strata import Stratum, from_ratios
from symlr.symbolic.channel.taylor import TINY, Taylor, at_zero, resolved_near_zero
from symlr.symbolic.closed.integrals import Interval
from symlr.symbolic.compound.combining import Compound
from symlr.symbolic.compound.conditional_law import ConditionalLaw
from symlr.symbolic.compound.joint import joint_laws
from symlr.symbolic.compound.marginal import Marginal, closed_where_possible, gathered
from symlr.symbolic.compound.mixture import mixture_components
from symlr.symbolic.compound.pilot import PilotSample, peaks_of, with_noise_peaks
from symlr.symbolic.compound.regions import inside
from symlr.symbolic.compound.singular_ends import resolved_at_its_ends
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.search import distinct_peaks
from symlr.symbolic.maps.smooth import SWITCHES, Piece
from symlr.symbolic.probe import Probe


def compound_model(statement: Statement, probe: Probe, side: int = 1) -> ChannelModel:
    """Analyse a channel that `combined` has left with several noises, for w just above zero or (`side` -1) below."""
    assert statement.formula is not None
    require_signal(statement)
    components = mixture_components(Compound(statement.formula, statement.noises), probe)
    samples = [PilotSample(component, probe) for component in components]
    probe = with_noise_peaks(probe, samples)
    conditional = ConditionalLaw([joint_laws(component, probe) for component in components], probe, side)

    near_zero = probe.extended({w: side * TINY})
    found = strata_of(conditional.near_zero, partial(_expansion, near_zero=near_zero), near_zero, probe)
    outputs = [sample.outputs for sample in samples]
    strata: list[Stratum] = []
    for part in found:
        strata += resolved_at_its_ends(replace(part.stratum, peaks=_peaks(part, outputs, probe)), probe)
    null = Cases.concatenated(part.null for part in found)

    @cache
    def law_at(signal: sp.Expr) -> Law:
        cases = conditional.at(signal) if signal else null
        return Law(cases, cases.edges)

    switches = sp.Tuple(*conditional.near_zero.formulas).atoms(*SWITCHES, sp.Mod)
    smooth = conditional.has_one_form and not any(switch.has(w) for switch in switches)
    return ChannelModel(probe, strata, law_at, conditional.everywhere, smooth=smooth)


def _expansion(case: Case, outputs: Interval, near_zero: Probe) -> Expansion:
    """Return p(y|0) and g_n for one case of p(y|w), from the ratios r_n = (∂ⁿp/∂wⁿ)/p."""
    # Signs that hold y are decided at one of the outputs.
    if isinstance(case, Lattice):
        near_zero = near_zero.extended({y: case.at(case.a_step)})
    elif isinstance(case, Piece):
        near_zero = near_zero.extended({y: inside(*outputs, near_zero)})
    formula = case.formula
    if not formula.has(Marginal):  # under an integral, a switch holds the noise and has no one side
        formula = resolved_near_zero(formula, near_zero)
    if formula.has(Marginal, sp.Sum):
        return _expansion_under_integrals(formula, outputs if y in near_zero.values else None, near_zero)
    null, derivatives = tidy(at_zero(formula, near_zero)), Taylor(differentiate(formula, w), near_zero)
    return Expansion(null, from_ratios(lambda order: reduced(derivatives.derivative(order) / null)))


def _expansion_under_integrals(formula: sp.Expr, outputs: Interval | None, near_zero: Probe) -> Expansion:
    """Differentiate under the signs of integrals and sums. An integral that is not closed for all w often is at 0."""

    @cache
    def derivative(order: int) -> sp.Expr:
        return gathered(derivative(order - 1).diff(w)) if order else formula

    def with_no_signal(order: int) -> sp.Expr:
        return closed_where_possible(gathered(replace_free(derivative(order), {w: sp.S.Zero})), near_zero, outputs)

    null = with_no_signal(0)
    return Expansion(null, from_ratios(lambda order: reduced(with_no_signal(order) / null)))


def _peaks(part: Stratified, outputs: Sequence[Array], probe: Probe) -> list[Peak]:
    """Return where a stratum's coordinate has its mass, given a pilot sample of `outputs` from each component."""
    if isinstance(part.case, Lattice):
        steps = [np.rint(Doubles.within(probe, {y: values})(part.case.index).plain) for values in outputs]
        return _peaks_of_all(steps, discrete=True)
    if part.stratum.is_atom:
        return []
    lo, hi = float(probe.value(part.stratum.lo)), float(probe.value(part.stratum.hi))
    own = _peaks_of_all([values[(lo < values) & (values < hi)] for values in outputs])
    return own or _peaks_of_all(outputs)  # a stratum that no output fell in is a tail of some other peak


def _peaks_of_all(samples: Sequence[Array], discrete: bool = False) -> list[Peak]:
    """Return the peaks of each sample, without repeats."""
    return distinct_peaks(peak for values in samples for peak in peaks_of(values, discrete))
