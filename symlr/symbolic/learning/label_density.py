"""The density p(y | w) of the labels that fill an interval, or the probability of each whole number.

Besides the formula, a quadrature over y must know where the mass is, or it could step over a narrow peak. For
``w**2 + z/2`` with Laplace noise, the density is exp(−2|y − w²|), the label at a `DISTANCE` from its peak is
w² + `DISTANCE`/2, and there is a kink at y = w².

There are three sources: a likelihood that was stated, one noise with a location and a scale, and any other noises.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.channel import Statement
from symlr.language.distribution import Distribution
from symlr.language.noises import holds
from symlr.language.symbols import w, y, z
from symlr.precise.quadrature import Peak
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.build import build_model
from symlr.symbolic.channel.density import Density, modes_of
from symlr.symbolic.channel.law import Atom, Cases, Law
from symlr.symbolic.compound.combining import Compound
from symlr.symbolic.compound.conditional_law import ConditionalLaw
from symlr.symbolic.compound.joint import joint_laws
from symlr.symbolic.compound.pilot import PilotSample, with_noise_peaks
from symlr.symbolic.learning.pieces import line_pieces
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

DISTANCE = sp.Dummy("distance", real=True)  # from a peak of the noise, in widths of that peak


class LatticeError(UndecidedError):
    """There are infinitely many separate labels, and they are not the whole numbers."""


class LabelDensity(NamedTuple):
    """A density in the label y, given the index w."""

    formula: sp.Expr
    support: tuple[sp.Expr, sp.Expr]  # an interval that holds the labels at every w
    counts: bool  # whether the formula is a probability for each whole number
    near_peaks: tuple[sp.Expr, ...]  # for each peak, the label at the `DISTANCE` from it
    kinks: tuple[sp.Expr, ...]  # the labels, in w, at which the formula is not smooth
    segments: tuple[tuple[sp.Expr, ...], ...] = ()  # the fields of each `teachers.protocols.Segment`


def of_likelihood(law: Distribution, probe: Probe) -> tuple[LabelDensity, Probe]:
    """Return a likelihood that was named or typed, and a probe that knows where a typed one has its mass."""
    # An end that moves with w, as in uniform(w, w + 1), is a kink of a density that is zero beyond it.
    moving_ends = tuple(end for end in (law.lo, law.hi) if end.has(w))
    formula = law.everywhere if moving_ends else law.density
    modes = _modes_at_zero(law, probe)
    near_peaks = _near_modes(modes, law) if modes and not law.parts else _near_bulks(law)
    density = LabelDensity(formula, _fixed_support([(law.lo, law.hi)]), law.discrete, tuple(near_peaks), moving_ends)
    return density, probe.with_mass(modes)


def of_location_and_scale(location: sp.Expr, scale: sp.Expr, noise: Density, probe: Probe) -> LabelDensity:
    """Return the density p_z((y − location)/scale)/|scale| of y = location(w) + scale(w)·z."""
    formula = replace_free(noise.everywhere, {z: (y - location) / scale}) / sp.Abs(scale)
    noises = _near_modes(noise.peaks, noise.law) or [_clipped(DISTANCE, noise.law)]
    return LabelDensity(
        formula,
        support=(-sp.oo, sp.oo),
        counts=False,
        near_peaks=tuple(location + scale * value for value in noises),
        kinks=tuple(location + scale * point for point in noise.breaks),
        segments=_segments(line_pieces(location, w, probe, "The teacher"), scale, noise.law),
    )


def _segments(location: list[Piece], scale: sp.Expr, noise: Distribution) -> tuple[tuple[sp.Expr, ...], ...]:
    """Return the linear pieces of a teacher such as abs(w) + z/2, whose Gaussian integrals are closed. Else nothing."""
    if noise.name != "normal" or scale.has(w):
        return ()
    mean, deviation = (scale * argument for argument in noise.arguments)
    segments = []
    for lo, hi, formula in location:
        slope = formula.diff(w)
        if slope.has(w):
            return ()
        segments.append((lo, hi, slope, formula.xreplace({w: sp.S.Zero}) + mean, deviation**2))
    return tuple(segments)


def of_noises(parts: Sequence[Compound], probe: Probe) -> tuple[tuple[Atom, ...], LabelDensity | None, Probe]:
    """Integrate the noises out of some parts of a mixture.

    Return the atoms, the density if there is one, and a probe that knows where the integrals in them have their mass.
    """
    law, probe = _conditional_law(parts, probe)
    atoms, pieces, lattices = law.cases.atoms, law.cases.pieces, law.cases.lattices
    if not (pieces or lattices):
        return atoms, None, probe
    if lattices and (pieces or any(reduced(lattice.index - y) != 0 for lattice in lattices)):
        raise LatticeError(
            "A teacher with infinitely many separate labels must give evenly spaced ones, and nothing else."
        )
    ranges = [(piece.lo, piece.hi) for piece in pieces] + [(lattice.first, lattice.last) for lattice in lattices]
    near_peaks: list[sp.Expr] = []
    for part in parts:
        near_peaks += _labels_near_peaks(part)
    formula, distinct = Cases(pieces, (), lattices).piecewise(), tuple(dict.fromkeys(near_peaks))
    return atoms, LabelDensity(formula, _fixed_support(ranges), bool(lattices), distinct, law.breaks), probe


def _conditional_law(parts: Sequence[Compound], probe: Probe) -> tuple[Law, Probe]:
    """Return one formula for p(y | w) that holds at every w. A channel's derivation needs it only near w = 0."""
    probe = with_noise_peaks(probe, [PilotSample(part, probe) for part in parts])
    law = ConditionalLaw([joint_laws(part, probe) for part in parts], probe, side=1).everywhere()
    if law:
        return law, probe
    # The order of the kinks of floor(z + w) changes at infinitely many w, which defeats the engine for several noises.
    # The engine for one noise has a single formula for any h(z + w).
    formula, noises, weight = parts[0]
    noise = noises[0]
    if len(parts) == len(noises) == 1 and weight == 1 and not (noise.discrete or holds(noise, w)):
        in_z = {noise.variable: z}
        model = build_model(Statement(formula.xreplace(in_z), noise.subs(in_z)), probe)
        if model.law:
            return model.law, model.probe
    raise UndecidedError("symlr cannot write p(y|w) for this teacher: it changes its form at too many values of w.")


def _fixed_support(ranges: Sequence[tuple[sp.Expr, sp.Expr]]) -> tuple[sp.Expr, sp.Expr]:
    """Return an interval that holds the ranges at every w. On a side where an end moves with w, it is unbounded."""
    lows, highs = zip(*ranges, strict=True)
    lo = -sp.oo if sp.Tuple(*lows).has(w) else sp.Min(*lows)
    hi = sp.oo if sp.Tuple(*highs).has(w) else sp.Max(*highs)
    return lo, hi


def _modes_at_zero(law: Distribution, probe: Probe) -> list[Peak]:
    """Return the modes that a typed density or a mixture has at w = 0. They tell the origin and the scale of y."""
    if law.name or law.discrete:
        return []
    at_zero = [e.xreplace({w: sp.S.Zero}) for e in (law.lo, law.hi, law.density)]
    if sp.Tuple(*at_zero).has(sp.nan, sp.zoo):
        return []
    return modes_of([Piece(*at_zero)], law.variable, probe)


def _near_modes(modes: Sequence[Peak], law: Distribution) -> list[sp.Expr]:
    """Return the value at the `DISTANCE` from each of a law's modes, which were found in numbers."""
    return [_clipped(sp.Float(float(centre)) + sp.Float(float(width)) * DISTANCE, law) for centre, width in modes]


def _near_bulks(law: Distribution) -> list[sp.Expr]:
    """Return the value at the `DISTANCE` from the centre of a named law, or of each part of a mixture."""
    values = []
    for part in [part for _, part in law.parts] or [law]:
        centre, width = part.bulk or (sp.S.Zero, sp.S.One)
        values.append(_clipped(centre + width * DISTANCE, law))
    return values


def _labels_near_peaks(part: Compound) -> list[sp.Expr]:
    """Return the labels that come from putting every noise at the `DISTANCE` from one of its peaks."""
    labels = [part.formula]
    for law in reversed(part.noises):  # the law of a later noise may hold an earlier one
        choices = product(labels, _near_bulks(law))
        labels = [label.xreplace({law.variable: value}) for label, value in choices]
    return labels


def _clipped(value: sp.Expr, law: Distribution) -> sp.Expr:
    """Return the value, moved into the law's support."""
    if not law.lo.is_infinite:
        value = sp.Max(value, law.lo, evaluate=False)
    if not law.hi.is_infinite:
        value = sp.Min(value, law.hi, evaluate=False)
    return value
