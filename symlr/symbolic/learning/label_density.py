"""Labels that are spread over an interval or over the whole numbers, given by their likelihood p(y | w)."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.channel import Statement
from symlr.language.distribution import Distribution
from symlr.language.functions import indicator
from symlr.language.noises import holds
from symlr.language.symbols import w, y, z
from symlr.precise.quadrature import Peak
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.build import build_model
from symlr.symbolic.channel.density import modes_of
from symlr.symbolic.channel.law import Atom, Cases, Law
from symlr.symbolic.compound.combining import Compound
from symlr.symbolic.compound.joint import joints
from symlr.symbolic.compound.scatter import Scatter, with_noise_peaks
from symlr.symbolic.compound.signals import ConditionalLaw
from symlr.symbolic.learning.pieces import line_pieces
from symlr.symbolic.maps.smooth import SWITCHES, Piece
from symlr.symbolic.probe import Probe

STEP = sp.Dummy("step", real=True)  # a distance from a peak of the noise, in the peak's widths


class LatticeError(UndecidedError):
    """Infinitely many separate labels are not the whole numbers."""


class Spread(NamedTuple):
    """Formulas in the label y and the index, which is written w."""

    density: Piece  # on a support that holds no w
    counts: bool  # whether it is a probability for each whole number
    guides: tuple[sp.Expr, ...]  # the label that lies STEP widths from each peak
    kinks: tuple[sp.Expr, ...]  # labels at which the density is not smooth


def of_likelihood(law: Distribution, probe: Probe) -> tuple[Spread, Probe]:
    """Return a likelihood, named or typed, and where a typed one has its mass."""
    moving = tuple(end for end in (law.lo, law.hi) if end.has(w))
    density = Piece(*_fixed_support([(law.lo, law.hi)]), law.everywhere if moving else law.density)
    modes = _modes_at_zero(law, probe)
    guides = [within(sp.Float(float(centre)) + sp.Float(float(width)) * STEP, law) for centre, width in modes]
    return Spread(
        density, law.discrete, tuple(guides if guides and not law.parts else _near_peaks(law)), moving
    ), probe.with_mass(modes)


def of_noises(parts: Sequence[Compound], probe: Probe) -> tuple[tuple[Atom, ...], Spread | None, Probe]:
    """Integrate the noises out of some alternatives. Return the atoms, the rest, and where integrals have mass."""
    law, probe = _conditional_law(parts, probe)
    pieces, lattices = law.cases.pieces, law.cases.lattices
    if lattices and (pieces or any(reduced(one.index - y) != 0 for one in lattices)):
        raise LatticeError(
            "A teacher with infinitely many separate labels must give evenly spaced ones, and nothing else."
        )
    if not (ranges := [piece[:2] for piece in pieces] + [(one.first, one.last) for one in lattices]):
        return law.cases.atoms, None, probe
    density = Piece(*_fixed_support(ranges), Cases(pieces, (), lattices).piecewise())
    guides = tuple(dict.fromkeys(guide for part in parts for guide in _guides(part)))
    return law.cases.atoms, Spread(density, bool(lattices), guides, law.breaks), probe


def _conditional_law(parts: Sequence[Compound], probe: Probe) -> tuple[Law, Probe]:
    probe = with_noise_peaks(probe, [Scatter(part, probe) for part in parts])
    if law := ConditionalLaw([joints(part, probe) for part in parts], probe, side=1).everywhere:
        return law, probe
    # h(z + w) has one formula even where the order of its kinks changes without end, as that of floor(z + w) does.
    (formula, (noise, *more), weight), *other_parts = parts
    if weight == 1 and not (more or other_parts or noise.discrete or holds(noise, w)):
        model = build_model(Statement(formula.xreplace({noise.variable: z}), noise.subs({noise.variable: z})), probe)
        if model.law:
            return model.law, model.probe
    raise UndecidedError("symlr cannot write p(y|w) for this teacher: it changes its form at too many values of w.")


def breaks_in(expressions: Sequence[sp.Expr], probe: Probe) -> tuple[sp.Expr, ...]:
    """Return the values of w at which a switch in w alone changes its formula."""
    whole = sp.Tuple(*expressions)
    switches = {
        indicator(node) if isinstance(node, sp.Rel) else node
        for node in whole.atoms(sp.Rel, *SWITCHES)
        if node.free_symbols == {w}
    }
    pieces = [piece for node in sp.ordered(switches) for piece in line_pieces(node, w, probe, "The teacher")]
    return tuple(probe.ordered([piece.hi for piece in pieces if not piece.hi.is_infinite]))


def within(value: sp.Expr, law: Distribution) -> sp.Expr:
    """Return the value, moved into the law's support."""
    value = value if law.lo.is_infinite else sp.Max(value, law.lo, evaluate=False)
    return value if law.hi.is_infinite else sp.Min(value, law.hi, evaluate=False)


def _near_peaks(law: Distribution) -> list[sp.Expr]:
    """Return the values at STEP widths from each peak of a law."""
    bulks = [part.bulk or (sp.S.Zero, sp.S.One) for part in [part for _, part in law.parts] or [law]]
    return [within(centre + width * STEP, law) for centre, width in bulks]


def _modes_at_zero(law: Distribution, probe: Probe) -> list[Peak]:
    """Return the modes that a typed density or a mixture has at w = 0. They tell the origin and the scale of y."""
    if law.name or law.discrete:
        return []
    at_zero = [e.xreplace({w: sp.S.Zero}) for e in (law.lo, law.hi, law.density)]
    return [] if sp.Tuple(*at_zero).has(sp.nan, sp.zoo) else modes_of([Piece(*at_zero)], law.variable, probe)


def _fixed_support(ranges: Sequence[tuple[sp.Expr, ...]]) -> tuple[sp.Expr, sp.Expr]:
    """Return an interval that holds the ranges at every w."""
    lows, highs = zip(*ranges, strict=True)
    return -sp.oo if sp.Tuple(*lows).has(w) else sp.Min(*lows), sp.oo if sp.Tuple(*highs).has(w) else sp.Max(*highs)


def _guides(part: Compound) -> list[sp.Expr]:
    """Return the labels that come from moving every noise by STEP widths from one of its peaks."""
    guides = [part.formula]
    for law in reversed(part.noises):
        guides = [guide.xreplace({law.variable: value}) for guide in guides for value in _near_peaks(law)]
    return guides
