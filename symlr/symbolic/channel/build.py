"""Analyse a channel with one noise, or a likelihood, into a `ChannelModel`: its strata, and p(y|w).

`build_model` takes the first of four routes that suits the channel.

    route                example                       method
    a likelihood         poisson(exp(w))               p(y|w) is given, and `expansion.py` expands it in w
    h(a(w) z + b(w))     abs(z + w), floor(z + w)      cut h into pieces once, and push the noise through them
    the same, with an    sin(z + w)/(z + w)            h turns infinitely often and is not periodic, so its preimages
    oscillating h                                      are summed in numbers
    any other F(z, w)    z + w*z**2                    cut F into pieces at a tiny signal, and let that go to zero

A model holds at one probe, and on one side of w = 0. A channel with several noises gets its model from `compound/`.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import sympy as sp

from symlr.errors import InputError, IrregularChannelError, UndecidedError
from symlr.language.channel import Statement
from symlr.language.laws import Distribution
from symlr.language.symbols import w, y, z
from symlr.precise.context import NoConvergenceError, mp, precision
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.affine import as_affine
from symlr.symbolic.channel.atoms import by_value
from symlr.symbolic.channel.density import Density, NotADensityError, locate_mass, positive_pieces
from symlr.symbolic.channel.expansion import Case, Expansion, log_expansion, strata_of
from symlr.symbolic.channel.law import Atom, Cases, Law
from symlr.symbolic.channel.oscillating import OscillatingMap
from symlr.symbolic.channel.outcomes import MAX_LISTED, runs_of
from symlr.symbolic.channel.pushforward import (
    affine_strata,
    general_strata,
    pushed_cases,
    require_defined,
    translate_peaks,
)
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.channel.taylor import TINY, Taylor, at_zero, has_gap, resolved_near_zero
from symlr.symbolic.closed.integrals import Interval
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.partition import Partition, partition
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.maps.smooth import SWITCHES, Piece
from symlr.symbolic.probe import Probe

_FAR_TINIER = mp.mpf("1e-1000")  # a factor on the tiny signal that outweighs any number that a formula can hold
_JUMP = 1e-3  # the relative change of an output, under a tiny signal, that counts as a jump


class MapOfNoise(NamedTuple):
    """A channel Y = h(U), where U is the noise shifted and scaled by the signal. See `affine.py`."""

    h: sp.Expr  # with z written for u
    noise: Density
    zeta: sp.Expr  # ζ(u, w), the noise that gives U = u, also with z written for u
    zeta_derivatives: Taylor  # the derivatives of ζ in w
    parts: Partition  # of h


@dataclass(frozen=True, eq=False)
class ChannelModel:
    """The law of Y with no signal, and p(y|w)."""

    probe: Probe  # the one that was given, and told where the noise has its mass
    strata: list[Stratum]
    law_at: Callable[[sp.Expr], Law]  # takes a value of w to formulas in y and w that are valid at and near it
    find_law: Callable[[], Law | None]  # see `law`
    noise: Density | None = None  # if the channel is a formula in one noise
    smooth: bool = False  # whether both sides of w = 0 are sure to give the same derivatives
    period: sp.Expr | None = None  # of the map, in z
    affine: MapOfNoise | None = None  # if the channel is one, and its branches can be listed

    @cached_property
    def law(self) -> Law | None:
        """Formulas that are valid for every w, if there are such. With several noises they can take long to find."""
        with precision():
            return self.find_law()


def build_model(statement: Statement, probe: Probe, side: int = 1) -> ChannelModel:
    """Analyse the channel for w just above zero (`side` is 1) or just below (-1)."""
    require_signal(statement)
    formula, law = statement.formula, statement.law
    if formula is None:
        return _from_likelihood(law, probe, side)
    if law.discrete or not formula.has(z):
        raise IrregularChannelError(
            "With discrete noise or none, Y takes isolated values that either move with w or ignore it, so it has "
            "no Fisher index. Add continuous noise z, or give the law of Y as a likelihood."
        )
    noise = Density(law, probe, "The noise density")
    probe = noise.probe
    near_zero = probe.extended({w: side * TINY})
    _require_continuous(formula, noise, near_zero)
    is_unbounded = bool(law.lo.is_infinite or law.hi.is_infinite)
    # A map h is cut up over the whole line, which is wasted on a bounded noise if the scale has to be dug out for it.
    if affine := as_affine(formula, near_zero, in_powers=is_unbounded):
        h, zeta = affine
        try:
            return _from_affine(formula, h, zeta, noise, probe, near_zero)
        except EndlessError:
            # h has infinitely many pieces. A bounded noise may reach only a few, which the general route then finds.
            if is_unbounded:
                with suppress(EndlessError, NoConvergenceError):
                    return _from_oscillating(h, zeta, noise, probe, near_zero)
                raise
    return _from_formula(formula, noise, probe, near_zero)


def require_signal(statement: Statement) -> None:
    """Refuse a channel in which w does not occur."""
    if not any(expression.has(w) for expression in statement.expressions):
        raise IrregularChannelError("The channel does not depend on w, so no order carries information.")


def _require_continuous(formula: sp.Expr, noise: Density, near_zero: Probe) -> None:
    """Refuse a formula that jumps at w = 0, such as z + sign(w), or is not real on one side, such as z + sqrt(w).

    A tiny signal also moves z + 1e99*w by much, but a far tinier one does not.
    """
    f, signal = near_zero.function([formula], z, w), near_zero.value(w)
    for piece in noise.pieces:
        point = piece.inside(near_zero)
        null, moved, barely_moved = (f(point, size)[0] for size in (mp.zero, signal, signal * _FAR_TINIER))
        stays_close = any(abs(value - null) < _JUMP * (1 + abs(null)) for value in (moved, barely_moved))
        if mp.isfinite(null) and not stays_close:
            fault = "is not real on both sides of" if mp.isnan(moved) else "jumps at"
            raise IrregularChannelError(f"The channel {fault} w = 0, so the log-likelihood has no derivative there.")


def _from_affine(
    formula: sp.Expr, h: sp.Expr, zeta: sp.Expr, noise: Density, probe: Probe, near_zero: Probe
) -> ChannelModel:
    """Analyse Y = h(U), where U = u comes from the noise ζ(u, w). One partition of h serves for every w."""
    parts = partition(h, *_range_of_u(zeta, noise), noise.breaks, probe)
    sum_peaks = translate_peaks(parts, noise.peaks, probe)
    probe, near_zero = probe.with_mass(sum_peaks=sum_peaks), near_zero.with_mass(sum_peaks=sum_peaks)
    for side in (1, -1):
        require_defined(parts, zeta, noise, near_zero.extended({w: side * TINY}))
    if not (parts.monotone or parts.lattices) and len(by_value(parts.constant, probe)) == 1:
        raise IrregularChannelError(
            f"Y is {parts.constant[0].piece.formula} with probability 1. It does not depend on w, so no order carries "
            "information."
        )
    zeta_derivatives = _derivatives_of(zeta, near_zero)
    strata = affine_strata(parts, zeta, zeta_derivatives, noise, near_zero, probe)
    law = null = _with_breaks(pushed_cases(parts, noise, zeta, probe), formula, noise)
    if has_gap(zeta):  # w = 0 cannot be put into the general formulas
        null = _with_breaks(pushed_cases(parts, noise, z, probe), h, noise)
    # The mass of an atom has a kink in w if an end of its interval of noise lies on a kink of the noise's density.
    atom_may_have_kink = noise.breaks and (parts.constant or parts.lattices)
    return ChannelModel(
        probe,
        strata,
        law_at=lambda signal: law if signal else null,
        find_law=lambda: law,
        noise=noise,
        smooth=not zeta.has(*SWITCHES, sp.Mod) and not atom_may_have_kink,
        period=parts.period,
        affine=MapOfNoise(h, noise, zeta, zeta_derivatives, parts),
    )


def _range_of_u(zeta: sp.Expr, noise: Density) -> Interval:
    """Return an interval that holds U at every w. Of the noise's ends it keeps those that w leaves fixed."""
    if not differentiate(zeta, z).is_positive:  # a large signal can turn the noise over
        return -sp.oo, sp.oo

    def is_fixed(end: sp.Expr) -> bool:
        return not end.is_infinite and reduced(replace_free(zeta, {z: end}) - end) == 0

    lo, hi = noise.pieces[0].lo, noise.pieces[-1].hi
    return (lo if is_fixed(lo) else -sp.oo), (hi if is_fixed(hi) else sp.oo)


def _derivatives_of(zeta: sp.Expr, near_zero: Probe) -> Taylor:
    """Return the derivatives in w of ζ, on the probe's side of w = 0."""
    return Taylor(resolved_near_zero(zeta, near_zero).diff(w), near_zero)


def _from_oscillating(h: sp.Expr, zeta: sp.Expr, noise: Density, probe: Probe, near_zero: Probe) -> ChannelModel:
    """Analyse Y = h(U) for a smooth h with infinitely many turning points. It has one stratum, and no closed form."""
    oscillating = OscillatingMap(h, noise, probe)
    law, null = Law(oscillating.cases(zeta), ()), Law(oscillating.cases(z), ())
    return ChannelModel(
        probe,
        [oscillating.stratum(_derivatives_of(zeta, near_zero))],
        law_at=lambda signal: law if signal else null,
        find_law=lambda: law,
        noise=noise,
        smooth=not zeta.has(*SWITCHES, sp.Mod),
    )


def _with_breaks(cases: Cases, formula: sp.Expr, noise: Density) -> Law:
    """Add to p(y|w) its breakpoints: the ends of its pieces, and the outputs that the noise's own breakpoints give."""
    if not cases.pieces:
        return Law(cases, ())
    images = [replace_free(formula, {z: point}) for point in noise.breaks]
    return Law(cases, tuple(dict.fromkeys([*cases.edges, *images])))


def _from_formula(formula: sp.Expr, noise: Density, probe: Probe, near_zero: Probe) -> ChannelModel:
    """Analyse any Y = F(Z, w). Its pieces change with w, so p(y|w) is found afresh at each signal that is asked for."""
    lo, hi = noise.pieces[0].lo, noise.pieces[-1].hi
    parts = partition(formula, lo, hi, noise.breaks, near_zero)
    sum_peaks = translate_peaks(parts, noise.peaks, near_zero)
    probe, near_zero = probe.with_mass(sum_peaks=sum_peaks), near_zero.with_mass(sum_peaks=sum_peaks)
    require_defined(parts, z, noise, near_zero)
    strata = general_strata(parts, noise, near_zero, probe)

    @cache
    def law_at(signal: sp.Expr) -> Law:
        there = probe.extended({w: signal})
        h = at_zero(formula, near_zero) if signal == 0 else formula
        pieces = parts if signal == near_zero.values[w] else partition(h, lo, hi, noise.breaks, there)
        cases = pushed_cases(pieces, noise, z, there)
        return _with_breaks(cases, h, noise)

    return ChannelModel(probe, strata, law_at, lambda: None, noise=noise)


def _from_likelihood(law: Distribution, probe: Probe, side: int) -> ChannelModel:
    """Analyse a channel that is given as p(y|w)."""
    near_zero = probe.extended({w: side * TINY})
    if law.name:
        _require_proper(law, near_zero, probe)
    smooth = not _switches_in_w(law.density)
    if law.discrete:
        return _from_mass_function(law, smooth, near_zero, probe)
    return _from_density(law, smooth, near_zero, probe)


def _require_proper(law: Distribution, near_zero: Probe, probe: Probe) -> None:
    """Refuse a named law whose arguments are outside their domain at w = 0, or on its edge as in poisson(w**2)."""
    for quantity in law.positive:
        sign = probe.decide_sign(at_zero(resolved_near_zero(quantity, near_zero), near_zero))
        if sign < 0:
            raise NotADensityError(f"{law} is not a law at w = 0: it needs {quantity} > 0.")
        if sign == 0:
            raise IrregularChannelError(
                f"At w = 0, {law} is degenerate ({quantity} is zero): a signal makes outcomes possible that are "
                "impossible without it, so the information is infinite."
            )


def _switches_in_w(formula: sp.Expr) -> list[sp.Expr]:
    """Return the parts such as abs(y - w) or max(w, 0), which may give the formula a kink in w."""
    return [node for node in formula.atoms(*SWITCHES, sp.Mod) if node.has(w)]


def through_zero(density: sp.Expr, near_zero: Probe) -> sp.Expr:
    """Give a likelihood that is 0/0 at w = 0, as ``w*exp(w*y)/(exp(w) - 1)`` is, its limit there."""
    if not has_gap(density):
        return density
    return sp.Piecewise((at_zero(density, near_zero), sp.Eq(w, 0)), (density, True))


def _from_density(law: Distribution, smooth: bool, near_zero: Probe, probe: Probe) -> ChannelModel:
    """Analyse a continuous likelihood. It has a stratum for each interval on which it is smooth and positive."""
    pieces = positive_pieces(law, near_zero, "The likelihood", signal=w)
    found = strata_of(Cases(tuple(pieces)), lambda piece, _: log_expansion(piece.formula, near_zero), near_zero, probe)
    # Only the pieces that keep some mass at w = 0 tell the scale of the law.
    probe = probe.with_mass(locate_mass(law, [Piece(*part.case) for part in found], near_zero))
    strata = [replace(part.stratum, peaks=probe.peaks) for part in found]
    cases = Cases((Piece(law.lo, law.hi, through_zero(law.density, near_zero)),))

    @cache
    def law_at(signal: sp.Expr) -> Law:
        """Return the formula as it was typed, with the breakpoints that it has at this signal."""
        there = law
        if signal == 0 and has_gap(law.density):
            there = replace(law, density=at_zero(law.density, near_zero))
        parts = positive_pieces(there, probe.extended({w: signal}), f"At w = {float(signal):.3g} the likelihood", w)
        return Law(cases, Cases(tuple(parts)).edges)

    return ChannelModel(probe, strata, law_at, lambda: Law(cases, ()), smooth=smooth)


def _from_mass_function(law: Distribution, smooth: bool, near_zero: Probe, probe: Probe) -> ChannelModel:
    """Analyse a discrete likelihood. It has an atom for each single outcome, and a lattice for each longer run."""
    if law.lo.has(w) or law.hi.has(w):
        raise InputError(f"The outcomes of {law} must not depend on w.")
    runs = runs_of(law)
    cases = Cases(
        atoms=tuple(Atom(first, mass) for first, last, mass in runs if first == last),
        lattices=tuple(Lattice(y, first, last, y, y, mass) for first, last, mass in runs if first != last),
    )

    def expand(case: Case, outputs: Interval) -> Expansion:
        if isinstance(case, Atom):
            return log_expansion(resolved_near_zero(case.formula, near_zero), near_zero)
        # The switches in y stay: a sum takes them as they come.
        switches = _switches_in_w(case.formula)
        if any(node.has(y) for node in switches):
            raise UndecidedError(
                f"symlr follows a kink in both y and w over at most {MAX_LISTED} outcomes: bound the support."
            )
        mass = replace_free(case.formula, {node: resolved_near_zero(node, near_zero) for node in switches})
        return log_expansion(mass, near_zero)

    strata = []
    for part in strata_of(cases, expand, near_zero, probe):
        stratum = part.stratum
        if not stratum.is_atom:
            run = Piece(stratum.start, stratum.end, stratum.weight)
            # The centre and the width of a named law are formulas that may hold w.
            stratum = replace(stratum, peaks=locate_mass(law, [run], near_zero if law.name else probe))
        _require_nonnegative(stratum, probe.with_mass(sum_peaks=stratum.peaks))
        strata.append(stratum)
    probe = probe.with_mass(sum_peaks=[peak for stratum in strata for peak in stratum.peaks])
    whole = Law(cases.map(lambda mass: through_zero(mass, near_zero)), ())
    return ChannelModel(probe, strata, lambda signal: whole, lambda: whole, smooth=smooth)


def _require_nonnegative(stratum: Stratum, probe: Probe) -> None:
    """Refuse a negative mass. The total does not show one: a Poisson law with a negative mean adds up to 1."""
    if stratum.is_atom:
        if probe.decide_sign(stratum.weight) < 0:
            raise NotADensityError(f"The likelihood is negative at y = {stratum.output}.")
        return
    mass, last = probe.function([stratum.weight], y), probe.value(stratum.end)
    for node, _ in stratum.nodes(probe):
        for outcome in (node, node + 1):  # the nodes may all be even
            if outcome <= last and mass(outcome)[0] < 0:
                raise NotADensityError(f"The likelihood is negative at y = {int(outcome)}.")
