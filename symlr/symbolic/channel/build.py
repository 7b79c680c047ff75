"""A channel analysed at one probe and on one side of w = 0, whichever way it was given."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import sympy as sp

from symlr.errors import InputError, IrregularChannelError, UndecidedError
from symlr.language.channel import Statement
from symlr.language.laws import Distribution
from symlr.language.symbols import w, y, z
from symlr.precise.context import NoConvergenceError, mp
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.affine import as_affine
from symlr.symbolic.channel.atoms import by_value
from symlr.symbolic.channel.density import Density, NotADensityError, locate_mass, log_derivative, positive_pieces
from symlr.symbolic.channel.law import Atom, Cases, Lattice, Law
from symlr.symbolic.channel.outcomes import MAX_LISTED, runs_of
from symlr.symbolic.channel.pushforward import (
    affine_strata,
    general_strata,
    likely_copies,
    pushed_cases,
    require_defined,
)
from symlr.symbolic.channel.strata import Stratum, from_ratios
from symlr.symbolic.channel.taylor import TINY, Taylor, at_zero, beside_zero, has_gap
from symlr.symbolic.channel.winding import Winding
from symlr.symbolic.maps.partition import partition
from symlr.symbolic.maps.smooth import SWITCHES, Piece
from symlr.symbolic.maps.zeros import EndlessError
from symlr.symbolic.probe import Probe

_FAR_TINIER = mp.mpf("1e-1000")  # beyond the reach of any number that a formula can hold


class MapOfNoise(NamedTuple):
    """Y = h(U), where U is the noise moved by the signal: a shift, a change of scale, or both."""

    h: sp.Expr
    noise: Density
    moved: sp.Expr  # the noise, in terms of U and w
    shifts: Taylor  # its derivatives in w


@dataclass(frozen=True, eq=False)
class ChannelModel:
    """The law of Y with no signal, and p(y|w)."""

    probe: Probe
    strata: list[Stratum]
    law_at: Callable[[sp.Expr], Law]  # valid at the given value of w; its formulas may still hold w
    law: Law | None  # valid for every w, where one formula is
    noise: Density | None = None
    smooth: bool = False  # whether both sides of w = 0 are sure to give the same derivatives
    period: sp.Expr | None = None  # of the map, in z
    affine: MapOfNoise | None = None  # if the channel is one, and its branches can be listed


def build_model(statement: Statement, probe: Probe, side: int = 1) -> ChannelModel:
    """Analyse the channel for w just above zero (`side` is 1) or just below (-1)."""
    if not any(expression.has(w) for expression in statement.expressions):
        raise IrregularChannelError("The channel does not depend on w, so no order carries information.")
    if statement.formula is None:
        return _from_likelihood(statement.law, probe, side)
    if statement.law.discrete or not statement.formula.has(z):
        raise IrregularChannelError(
            "With discrete noise or none, Y takes isolated values that either move with w or ignore it, so it has "
            "no Fisher index. Add continuous noise z, or give the law of Y as a likelihood."
        )
    noise = Density(statement.law, probe, "The noise density")
    probe = noise.probe
    beside = probe.extended({w: side * TINY})
    _require_continuous(statement.formula, noise, beside)
    is_unbounded = bool(statement.law.lo.is_infinite or statement.law.hi.is_infinite)
    # A map h is cut up over the whole line, which is wasted on a bounded noise if the scale has to be dug out for it.
    if affine := as_affine(statement.formula, beside, in_powers=is_unbounded):
        try:
            return _from_affine(statement.formula, *affine, noise, probe, beside)
        except EndlessError:
            if is_unbounded:
                with suppress(EndlessError, NoConvergenceError):
                    return _from_winding(*affine, noise, probe, beside)
                raise
    return _from_formula(statement.formula, noise, probe, beside)


def _require_continuous(formula: sp.Expr, noise: Density, beside: Probe) -> None:
    """Refuse a formula that a tiny signal moves by much, unless a far tinier one moves it less, as for z + 1e99*w."""
    f, signal = beside.function([formula], z, w), beside.value(w)
    for piece in noise.pieces:
        point = piece.inside(beside)
        rest, moved, barely_moved = (f(point, size)[0] for size in (mp.zero, signal, signal * _FAR_TINIER))
        if mp.isfinite(rest) and not any(abs(value - rest) < 1e-3 * (1 + abs(rest)) for value in (moved, barely_moved)):
            fault = "is not real on both sides of" if mp.isnan(moved) else "jumps at"
            raise IrregularChannelError(f"The channel {fault} w = 0, so the log-likelihood has no derivative there.")


def _from_affine(
    formula: sp.Expr, h: sp.Expr, moved: sp.Expr, noise: Density, probe: Probe, beside: Probe
) -> ChannelModel:
    """Y = h(U), where the noise is ``moved(U, w)``: one partition of h serves for every w."""

    def place(end: sp.Expr) -> sp.Expr:
        return end if end.is_infinite else replace_free(moved, {z: end})

    lo, hi = noise.pieces[0].lo, noise.pieces[-1].hi
    lo, hi = (end if reduced(place(end) - end) == 0 else far for end, far in ((lo, -sp.oo), (hi, sp.oo)))
    if not moved.diff(z).is_positive:  # a large signal can turn the noise over
        lo, hi = -sp.oo, sp.oo
    parts = partition(h, lo, hi, noise.breaks, probe)
    steps = likely_copies(parts, noise.peaks, probe)
    probe, beside = probe.with_mass(steps=steps), beside.with_mass(steps=steps)
    for side in (1, -1):
        require_defined(parts, moved, noise, beside.extended({w: side * TINY}))
    if not (parts.slopes or parts.stairs) and len(by_value(parts.flats, probe)) == 1:
        raise IrregularChannelError(
            f"Y is {parts.flats[0].piece.formula} with probability 1. It does not depend on w, so no order carries "
            "information."
        )
    shifts = Taylor(beside_zero(moved, beside).diff(w), beside)
    strata = affine_strata(parts, moved, shifts, noise, beside, probe)
    law = _law(pushed_cases(parts, noise, moved, probe), formula, noise)
    smooth = not moved.has(*SWITCHES, sp.Mod) and not (noise.breaks and (parts.flats or parts.stairs))
    null = law
    if has_gap(moved):
        null = _law(pushed_cases(parts, noise, z, probe), h, noise)
    affine = MapOfNoise(h, noise, moved, shifts)
    return ChannelModel(probe, strata, lambda signal: law if signal else null, law, noise, smooth, parts.period, affine)


def _from_winding(h: sp.Expr, moved: sp.Expr, noise: Density, probe: Probe, beside: Probe) -> ChannelModel:
    winding = Winding(h, noise, probe)
    law, null = (Law(winding.cases(place), ()) for place in (moved, z))
    stratum = winding.stratum(Taylor(beside_zero(moved, beside).diff(w), beside))
    return ChannelModel(
        probe, [stratum], lambda signal: law if signal else null, law, noise, not moved.has(*SWITCHES, sp.Mod)
    )


def _law(cases: Cases, formula: sp.Expr, noise: Density) -> Law:
    edges = [end for piece in cases.pieces for end in piece[:2] if not end.is_infinite]
    images = [replace_free(formula, {z: point}) for point in noise.breaks] if cases.pieces else []
    return Law(cases, tuple(dict.fromkeys([*edges, *images])))


def _from_formula(formula: sp.Expr, noise: Density, probe: Probe, beside: Probe) -> ChannelModel:
    """Any other Y = F(Z, w): partition F at a tiny signal, and let the signal go to zero."""
    lo, hi = noise.pieces[0].lo, noise.pieces[-1].hi
    parts = partition(formula, lo, hi, noise.breaks, beside)
    steps = likely_copies(parts, noise.peaks, beside)
    probe, beside = probe.with_mass(steps=steps), beside.with_mass(steps=steps)
    require_defined(parts, z, noise, beside)
    strata = general_strata(parts, noise, beside, probe)

    @cache
    def law_at(signal: sp.Expr) -> Law:
        there = probe.extended({w: signal})
        fixed = at_zero(formula, beside) if signal == 0 else formula
        return _law(pushed_cases(partition(fixed, lo, hi, noise.breaks, there), noise, z, there), fixed, noise)

    return ChannelModel(probe, strata, law_at, None, noise)


def _from_likelihood(law: Distribution, probe: Probe, side: int) -> ChannelModel:
    beside = probe.extended({w: side * TINY})
    for quantity in law.positive if law.name else ():
        sign = probe.sign(at_zero(beside_zero(quantity, beside), beside))
        if sign < 0:
            raise NotADensityError(f"{law} is not a law at w = 0: it needs {quantity} > 0.")
        if sign == 0:
            raise IrregularChannelError(
                f"At w = 0, {law} is degenerate ({quantity} is zero): a signal makes outcomes possible that are "
                "impossible without it, so the information is infinite."
            )
    smooth = not any(node.has(w) for node in law.density.atoms(*SWITCHES, sp.Mod))
    if law.discrete:
        strata, cases = _discrete_likelihood(law, probe, beside)
        whole = Law(cases, ())
        probe = probe.with_mass(steps=[peak for stratum in strata for peak in stratum.peaks])
        return ChannelModel(probe, strata, lambda signal: whole, whole, smooth=smooth)
    pieces = positive_pieces(law, beside, "The likelihood", signal=w)
    # A piece between two kinks that meet at w = 0 holds no mass, and its width is no scale of the law.
    at_rest = {piece: Piece(*(at_zero(e, beside) for e in piece)) for piece in pieces}
    at_rest = {
        piece: rest for piece, rest in at_rest.items() if probe.compare(rest.lo, rest.hi) < 0 and rest.formula != 0
    }
    probe = probe.with_mass(locate_mass(law, list(at_rest), beside))
    strata = [
        Stratum(y, lo, hi, weight, y, lo, hi, probe.peaks, _orders(piece.formula, beside), {})
        for piece, (lo, hi, weight) in at_rest.items()
    ]
    cases = Cases((Piece(law.lo, law.hi, through_zero(law.density, beside)),))

    @cache
    def law_at(signal: sp.Expr) -> Law:
        there = replace(law, density=at_zero(law.density, beside)) if not signal and has_gap(law.density) else law
        parts = positive_pieces(there, probe.extended({w: signal}), f"At w = {float(signal):.3g} the likelihood", w)
        return Law(cases, tuple(end for part in parts for end in part[:2] if not end.is_infinite))

    return ChannelModel(probe, strata, law_at, Law(cases, ()), smooth=smooth)


def through_zero(density: sp.Expr, beside: Probe) -> sp.Expr:
    """Give a likelihood that is 0/0 at w = 0, as ``w*exp(w*y)/(exp(w) - 1)`` is, its limit there."""
    return sp.Piecewise((at_zero(density, beside), sp.Eq(w, 0)), (density, True)) if has_gap(density) else density


def _orders(density: sp.Expr, beside: Probe) -> Callable[[int], sp.Expr]:
    """Return g_n. The logarithm of a sum swells when differentiated, so there the cumulants of its own are taken."""
    sums, rest = [], sp.S.One
    for factor in sp.Mul.make_args(density):
        base, exponent = factor.as_base_exp()
        start = replace_free(base, {w: sp.S.Zero})
        if (
            base.is_Add
            and base.has(w)
            and not exponent.has(w)
            and reduced(start) != 0
            and not start.has(sp.nan, sp.zoo)
        ):
            sums.append((exponent, from_ratios(partial(_derivative, Taylor(base.diff(w) / start, beside)))))
        else:
            rest *= factor
    plain = Taylor(log_derivative(rest, w), beside)
    return cache(lambda order: reduced(_derivative(plain, order) + sum(power * g(order) for power, g in sums)))


def _derivative(series: Taylor, order: int) -> sp.Expr:
    return series.up_to(order)[-1]


def _discrete_likelihood(law: Distribution, probe: Probe, beside: Probe) -> tuple[list[Stratum], Cases]:
    if law.lo.has(w) or law.hi.has(w):
        raise InputError(f"The outcomes of {law} must not depend on w.")
    runs = runs_of(law)
    found = (_outcome(run, probe, beside) if run.lo == run.hi else _run(run, law, probe, beside) for run in runs)
    strata = [stratum for stratum in found if stratum is not None]
    atoms = tuple(Atom(lo, through_zero(mass, beside)) for lo, hi, mass in runs if lo == hi)
    lattices = tuple(Lattice(y, lo, hi, y, y, through_zero(mass, beside)) for lo, hi, mass in runs if lo != hi)
    return strata, Cases(atoms=atoms, lattices=lattices)


def _outcome(run: Piece, probe: Probe, beside: Probe) -> Stratum | None:
    """Return the stratum of a single outcome, unless it cannot occur at w = 0."""
    value, mass = run.lo, beside_zero(run.formula, beside)
    if probe.sign(weight := at_zero(mass, beside)) < 0:
        raise NotADensityError(f"The likelihood is negative at y = {value}.")
    if weight == 0:
        return None
    return Stratum(y, value, value, weight, value, value, value, [], _orders(mass, beside), {}, discrete=True)


def _run(run: Piece, law: Distribution, probe: Probe, beside: Probe) -> Stratum:
    """Return the stratum of a run of outcomes."""
    first, last, _ = run
    if any(node.has(w) and node.has(y) for node in run.formula.atoms(*SWITCHES, sp.Mod)):
        raise UndecidedError(
            f"symlr follows a kink in both y and w over at most {MAX_LISTED} outcomes: bound the support."
        )
    mass = _beside_zero_in(run.formula, beside)
    peaks = locate_mass(law, [Piece(first, last, at_zero(mass, beside))], beside if law.name else probe)
    probe = probe.with_mass(steps=peaks)
    stratum = Stratum(
        y, first, last, at_zero(mass, beside), y, first, last, peaks, _orders(mass, beside), {}, discrete=True
    )
    # Terms of both signs can add up to 1, as those of a Poisson law with a negative mean do.
    weight = probe.function([stratum.weight], y)
    for node, _ in stratum.nodes(probe):
        for outcome in (node, node + 1):  # the nodes may all be even
            if outcome <= probe.value(last) and weight(outcome)[0] < 0:
                raise NotADensityError(f"The likelihood is negative at y = {int(outcome)}.")
    return stratum


def _beside_zero_in(mass: sp.Expr, beside: Probe) -> sp.Expr:
    """Resolve the switches that hold w, and leave those in y."""
    return replace_free(
        mass, {node: beside_zero(node, beside) for node in mass.atoms(*SWITCHES, sp.Mod) if node.has(w)}
    )
