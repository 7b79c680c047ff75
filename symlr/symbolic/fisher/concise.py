"""Formulas in a form that can be read, where a list of the map's branches is too long for that.

For Y = h(Z + w), let P[f](y) be the sum of f(u)/|h'(u)| over the u with h(u) = y. With p the noise's density and H_n
its own ratio of order n, the continuous part of Y has the density P[p], and r_n = P[p H_n]/P[p]. At the index k,

    I = ∫ P[p H_k/k!]² / P[p] dy + the share of the atoms.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import parameters_of, y, z
from symlr.symbolic.algebra.implicit import is_closed, replace_free
from symlr.symbolic.algebra.polish import polished
from symlr.symbolic.algebra.terms import READABLE
from symlr.symbolic.algebra.tidy import multiply_out, size, tidy
from symlr.symbolic.channel.build import MapOfNoise
from symlr.symbolic.channel.cases import Shown, polished_cases
from symlr.symbolic.channel.images import OutputIntegral, Pushforward
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.channel.strata import Stratum, from_ratios
from symlr.symbolic.channel.taylor import density_ratio
from symlr.symbolic.closed.integrals import Interval
from symlr.symbolic.fisher.derivation import Derivation, Mean, as_cases
from symlr.symbolic.limits import deadline
from symlr.symbolic.maps.layers import layers
from symlr.symbolic.maps.limits import small_fraction
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.maps.smooth import Piece, image, smooth_pieces, with_floors
from symlr.symbolic.probe import Probe

_SAME = 1e-15  # relative; values are computed to many more digits
_SHARE_OF_TIME = 0.5  # of the time left, so that the listed form can still be returned
_INNER_OUTPUT = sp.Dummy("t", dummy_index=5, real=True)  # takes the place of y once an outer map is dropped


class _Outputs(NamedTuple):
    """A map that tells as much as Y does where Y is continuous, and the intervals that its values fill there."""

    h: sp.Expr
    variable: sp.Symbol
    ranges: list[Interval]


def concise_mean(
    formula: sp.Expr, mean: Mean, order: int, derivation: Derivation, others: Sequence[Derivation]
) -> sp.Expr:
    """Return `formula`, the total of `mean`, or a shorter equal. `others` are derivations at other parameters."""
    channel, strata, probe, forms = derivation.model.affine, derivation.strata, derivation.probe, [formula]
    if size(formula) <= READABLE or channel is None or all(strata[i].discrete for i in mean.rest):
        return formula
    # Whenever time runs out, the forms found so far are right.
    with suppress(UndecidedError), deadline.time_limit(_SHARE_OF_TIME * deadline.remaining(), "shortening a formula"):
        atoms = polished(
            sp.Add(*mean.on_atoms, *(share for i, share in mean.rest.items() if strata[i].discrete)), probe
        )
        for outputs in _outputs(channel.h, derivation):
            if all(_holds_at(other, channel.h, outputs) for other in others):
                density = _pushed(channel.noise.everywhere, outputs, probe)
                integrand = density * _term(order, outputs, channel, derivation) ** 2
                number, rest = integrand.as_independent(outputs.variable, as_Add=False)
                integrals = (OutputIntegral(rest, (outputs.variable, *ends)) for ends in outputs.ranges)
                forms.append(atoms + number * sp.Add(*integrals))
    return min(forms, key=size)


def concise_score(score: Shown, derivation: Derivation) -> Shown:
    """Return the score, with P[p H_k/k!]/P[p] for all its continuous cases if that is shorter."""
    channel = derivation.model.affine
    if _length(score) <= READABLE or channel is None or all(s.discrete for s in derivation.strata):
        return score
    outputs = next(_outputs(channel.h, derivation))
    formula = _term(derivation.index, outputs, channel, derivation)
    cases = polished_cases(replace(as_cases(derivation.strata, derivation.scores_in_y), pieces=()), derivation.probe)
    if not cases.formulas:
        return min(score, formula, key=_length)
    return min(score, replace(cases, pieces=tuple(Piece(*ends, formula) for ends in outputs.ranges)), key=_length)


def concise_likelihood(cases: Cases, derivation: Derivation) -> Cases:
    """Return p(y|w), with the image of the moved noise for all its continuous cases if that is shorter."""
    channel, probe = derivation.model.affine, derivation.probe
    if sum(size(piece.formula) for piece in cases.pieces) <= READABLE or channel is None:
        return cases
    outputs = _Outputs(channel.h, y, _joined([piece[:2] for piece in cases.pieces], derivation))
    latent = replace_free(channel.noise.everywhere, {z: channel.zeta}) * sp.Abs(channel.zeta.diff(z))
    formula = _pushed(latent, outputs, probe)
    return min(cases, replace(cases, pieces=tuple(Piece(*ends, formula) for ends in outputs.ranges)), key=_length)


def _length(shown: Shown) -> float:
    return sum(map(size, shown.formulas)) if isinstance(shown, Cases) else size(shown)


def _outputs(h: sp.Expr, derivation: Derivation) -> Iterator[_Outputs]:
    """Yield h, and then the innermost part of it that an invertible outer map only relabels."""
    probe, strata = derivation.probe, [s for s in derivation.strata if not s.discrete]
    yield _Outputs(h, y, _joined([(s.lo, s.hi) for s in strata], derivation))
    for inner in reversed(layers(h, z)):
        if inner != h and not linear_form(inner, z) and all(_is_shared(inner, s, probe) for s in strata):
            stretches = (Piece(s.start, s.end, with_floors(inner)) for s in strata)
            ranges = [image(part, z, probe) for stretch in stretches for part in smooth_pieces(stretch, z, probe)]
            yield _Outputs(inner, _INNER_OUTPUT, _joined(ranges, derivation))
            return


def _is_shared(inner: sp.Expr, stratum: Stratum, probe: Probe) -> bool:
    """Whether an inner map takes one value at all the preimages of an output.

    One output settles that for the whole stratum, for the reason given in `maps/transitions.py`.
    """
    if not stratum.points:
        return False
    # The preimages go into the map as numbers. sympy may hold that W(x, -1) is not real, and refuse it inside a max.
    preimages = probe.function([stratum.along(point) for point in stratum.points], z)
    inner_at = probe.function([inner], z)
    inside = Piece(stratum.start, stratum.end, inner).inside(probe)
    first, *rest = (inner_at(point)[0] for point in preimages(inside))
    return all(abs(value - first) <= _SAME * abs(first) for value in rest)


def _joined(intervals: Sequence[Interval], derivation: Derivation) -> list[Interval]:
    """Return the union of intervals that do not overlap. The ends of each may come in either order."""
    joined: list[Interval] = []
    probe = derivation.probe
    rising = (sorted(ends, key=probe.value) for ends in intervals)
    for lo, hi in sorted(rising, key=lambda ends: probe.value(ends[0])):
        joined.append((joined.pop()[0] if joined and probe.decide_order(joined[-1][1], lo) == 0 else lo, hi))
    return [(_simplest(lo, derivation), _simplest(hi, derivation)) for lo, hi in joined]


def _simplest(end: sp.Expr, derivation: Derivation) -> sp.Expr:
    """Return the end of a range in short. It is often h at a root of h = c, and so is c: a number, or an atom."""
    probe = derivation.probe
    guesses = [stratum.lo for stratum in derivation.strata if stratum.is_atom]
    if symbols := parameters_of(end):
        guesses += [sign * symbol for symbol in symbols for sign in (1, -1)]
    elif (fraction := small_fraction(probe.value(end))) is not None:
        guesses.append(fraction)
    equal = [guess for guess in guesses if probe.decide_order(end, guess) == 0]
    return min([*equal, tidy(end) if is_closed(end) else end], key=size)


def _holds_at(other: Derivation, h: sp.Expr, outputs: _Outputs) -> bool:
    """Whether a derivation at other values of the parameters finds the same map, with the same range."""
    ranges = next((found.ranges for found in _outputs(h, other) if found.h == outputs.h), [])
    return len(ranges) == len(outputs.ranges) and all(
        other.probe.decide_order(ours, theirs) == 0
        for pair in zip(outputs.ranges, ranges, strict=True)
        for ours, theirs in zip(*pair, strict=True)
    )


def _pushed(f: sp.Expr, outputs: _Outputs, probe: Probe, factor: sp.Expr = sp.S.One) -> sp.Expr:
    """Return P[f * factor], with its constants in front."""
    constant, rest = (polished(f, probe) * factor).as_independent(z, as_Add=False)
    return constant * Pushforward.of(outputs.h, rest, z, outputs.variable)


def _term(order: int, outputs: _Outputs, channel: MapOfNoise, derivation: Derivation) -> sp.Expr:
    """Return g_k/k! where Y is continuous. The r_n below the index vanish."""
    density, probe = channel.noise.everywhere, derivation.probe

    def ratio(n: int) -> sp.Expr:
        own = _own_ratio(channel, n, probe) if n >= derivation.index else sp.S.Zero
        return own if own == 0 else _pushed(density, outputs, probe, own) / _pushed(density, outputs, probe)

    return from_ratios(ratio, multiply_out)(order) / sp.factorial(order)


def _own_ratio(channel: MapOfNoise, order: int, probe: Probe) -> sp.Expr:
    """Return H_n, with a case for each piece of the noise on which it has another formula."""
    noise = channel.noise
    ratios = [
        polished(tidy(density_ratio(piece.formula, channel.zeta_derivatives, order)), probe) for piece in noise.pieces
    ]
    if len(ratios) == 2 and ratios[0] == -ratios[1]:  # as on the two sides of a Laplace law
        return ratios[1] * sp.sign(z - noise.pieces[0].hi)
    cases = [(ratio, z < piece.hi) for ratio, piece in zip(ratios[:-1], noise.pieces, strict=False)]
    return sp.Piecewise(*cases, (ratios[-1], True))
