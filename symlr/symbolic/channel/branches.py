"""The continuous part of the law of Y = h(U): in each cell of y, an average over the preimages.

Write r_n for the n-th derivative of a density in w, at w = 0, over that density. The density of Y is a sum over the
preimages z_j of y, so its r_n is a weighted mean of the noise's own:

    r_n(y) = Σ weight_j r_n(z_j) / Σ weight_j,    weight_j = φ(z_j) |dz_j/dz|.

Here z is the preimage on the cell's first branch. It is the coordinate of the `Stratum` that results, and Σ weight_j is
the density of that coordinate. Nothing is written in y, in which the density is singular wherever h turns.

For ``abs(z + w)`` under normal noise, the preimages are z and -z, each of weight φ(z). The noise has r_1 = z and
r_2 = z**2 - 1. So r_1(y) = (z - z)/2 = 0 and r_2(y) = z**2 - 1: the index is 2, and the score is y**2 - 1.

A preimage that has a symmetry with the first, as -z has, is written out. Any other gets a symbol v, so that formulas
stay short however long its transition v = τ(z) is. On a periodic map, each preimage is a sum over its translates.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import y, z
from symlr.precise.context import Real
from symlr.precise.quadrature import Peak
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.implicit import Preimage, replace_free
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.density import breaks_of
from symlr.symbolic.channel.strata import Stratum, from_ratios, numbered_symbol
from symlr.symbolic.channel.taylor import Taylor, density_ratio
from symlr.symbolic.closed.integrals import Interval
from symlr.symbolic.closed.sums import summed
from symlr.symbolic.maps.cells import Cell, InverseBranch, absolute_slope, cells
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.maps.smooth import Piece, cut
from symlr.symbolic.maps.translates import ONCE, Translates, n
from symlr.symbolic.maps.zeros import zeros
from symlr.symbolic.probe import Probe


class MonotonePart(NamedTuple):
    """A monotone piece of the map at w = 0, where it recurs, and how the signal moves the noise on it."""

    piece: Piece
    translates: Translates
    zeta_derivatives: Taylor  # in w, at w = 0; see `pushforward` for ζ


class _NoiseOnPart(NamedTuple):
    """A smooth piece of the noise's density, with those translates of a monotone part that lie in it.

    A part that does not recur lies in one piece of the noise. The translates of a periodic one may lie in several:
    under Laplace noise, those with n < 0 in exp(z)/2, and the others in exp(-z)/2.
    """

    density: sp.Expr
    part: MonotonePart
    numbers: Interval  # the first and the last translate

    def ratio(self, order: int) -> sp.Expr:
        """Return the noise's own r_n, in z."""
        return density_ratio(self.density, self.part.zeta_derivatives, order)


class _Term(NamedTuple):
    """A term of the average: one preimage, or its translate n for each n in the range `numbers`."""

    noise: _NoiseOnPart
    point: sp.Expr  # z_j, in the coordinate and the symbols v
    weight: sp.Expr  # weight_j, without the factor that the whole cell shares
    numbers: Interval


def continuous_strata(parts: Sequence[MonotonePart], noise: Sequence[Piece], probe: Probe) -> list[Stratum]:
    """Return one stratum for each cell of y, given the smooth pieces of the noise's density."""
    # Cut the map at the noise's breakpoints too, so that one formula of the density holds on each branch.
    breakpoints = breaks_of(noise, probe)
    pieces, noise_on_pieces = [], []
    for part in parts:
        for piece in cut(part.piece, _breakpoints_within(part, breakpoints, probe)):
            noise_on_piece = []
            for lo, hi, density in noise:
                numbers = part.translates.between(piece.middle, lo, hi, probe)
                if numbers is not None:
                    noise_on_piece.append(_NoiseOnPart(density, part, numbers))
            if noise_on_piece:  # or else the noise never falls there
                pieces.append(piece)
                noise_on_pieces.append(noise_on_piece)
    return [_Average(cell, noise_on_pieces, probe).stratum() for cell in cells(pieces, probe)]


def _breakpoints_within(part: MonotonePart, breakpoints: Sequence[sp.Expr], probe: Probe) -> list[sp.Expr]:
    """Return the points of a piece that have a translate at one of the noise's breakpoints."""
    lo, hi, _ = part.piece
    points = [part.translates.representative(point, lo, probe) for point in breakpoints]
    return probe.decide_sorted([point for point in points if point is not None and probe.decide_inside(point, lo, hi)])


class _Average:
    """The averages over the branches of one cell.

    Creating one lists the terms, each a preimage with its weight. `stratum` then hands `_ratio` to `from_ratios`, so
    that r_n and g_n are found only for the orders that the derivation asks for.
    """

    def __init__(self, cell: Cell, noise_on_pieces: list[list[_NoiseOnPart]], probe: Probe) -> None:
        self._cell, self._first, self._probe = cell, cell.branches[0], probe
        self._noise_on = [noise_on_pieces[branch.source] for branch in cell.branches]  # by the number of the branch
        every_noise = [noise for on_branch in self._noise_on for noise in on_branch]
        self._transitions = {i: branch.transition for i, branch in enumerate(cell.branches) if branch.transition}
        # The symbols for the preimages: z on the first branch, and a v on each other that has no symmetry.
        self._symbols = {0: z} | {i: numbered_symbol("v", i, real=True) for i in self._transitions}

        self._is_periodic = any(noise.part.translates != ONCE for noise in every_noise)
        self._has_extreme_weights = _has_extreme_weights(cell, [noise.density for noise in every_noise])
        # Algebra on the average pays only where all the preimages are simple functions of z, so that terms can cancel.
        self._can_simplify = not (self._transitions or self._has_extreme_weights)

        # Where f(z) = g(v), the Jacobian is |dv/dz| = |f'(z)|/|g'(v)|. The factor |f'(z)| is taken out of every weight,
        # which leaves φ(z)/|f'(z)| and φ(v)/|g'(v)|: the branches look alike, as they do in a paper.
        self._shared_factor = sp.S.One
        if self._transitions:
            f = max((transition.first for transition in self._transitions.values()), key=sp.count_ops)
            self._shared_factor = absolute_slope(f, self._first.piece, probe)

        self._terms = [term for i in range(len(cell.branches)) for term in self._terms_of(i)]
        self._total_weight = self._weighted_sum(lambda noise: sp.S.One)
        self._distinct_ratios = cache(self._find_distinct_ratios)

    def stratum(self) -> Stratum:
        """Return the cell's part of the law."""
        cell, piece = self._cell, self._first.piece
        transitions = {self._symbols[i]: transition.formula for i, transition in self._transitions.items()}
        has_implicit_roots = any(formula.has(Preimage) for formula in transitions.values())
        return Stratum(
            coordinate=z,
            start=piece.lo,
            end=piece.hi,
            weight=replace_free(self._total_weight, dict(transitions)) * self._shared_factor,
            output=piece.formula,
            lo=cell.lo,
            hi=cell.hi,
            peaks=list(self._peaks()),
            g=from_ratios(self._ratio, reduced if self._can_simplify else sp.S),
            preimages={symbol: cell.branches[i].preimage for i, symbol in self._symbols.items()},
            transitions=transitions,
            lossless_branches=self._branches_if_lossless,
            cuts=self._stationary_values(),
            points=[] if self._is_periodic else [term.point for term in self._terms],
            # An average over unrelated implicit roots reads best as it stands.
            keeps_its_form=self._has_extreme_weights or has_implicit_roots,
        )

    def _preimage_and_jacobian(self, i: int) -> tuple[sp.Expr, sp.Expr]:
        """Return the preimage z_i on branch i, and |dz_i/dz| over the shared factor.

        For the second branch of abs(z) they are -z and 1. For that of z/(1 + z**2) they are 1/z and 1/z**2.
        """
        branch, probe = self._cell.branches[i], self._probe
        if branch.symmetry:  # z_i = s(z_j), so the chain rule applies
            j, s = branch.symmetry
            other, other_jacobian = self._preimage_and_jacobian(j)
            slope = absolute_slope(s, self._cell.branches[j].piece, probe)
            return replace_free(s, {z: other}), replace_free(slope, {z: other}) * other_jacobian
        if branch.transition:  # f(z) = g(v)
            v = self._symbols[i]
            f_slope = absolute_slope(branch.transition.first, self._first.piece, probe)
            g_slope = replace_free(absolute_slope(branch.transition.second, branch.piece, probe), {z: v})
            return v, f_slope / self._shared_factor / g_slope
        return z, 1 / self._shared_factor

    def _terms_of(self, i: int) -> Iterator[_Term]:
        """Yield the terms of branch i: one for each piece of the noise in which it has translates."""
        preimage, jacobian = self._preimage_and_jacobian(i)
        for noise in self._noise_on[i]:
            translates, (first, last) = noise.part.translates, noise.numbers
            if _counts_backwards(self._cell.branches[i], first, last):
                number, numbers = -n, (-last, -first)
            else:
                number, numbers = n, (first, last)
            point = translates.at(preimage, number)
            weight = jacobian * translates.jacobian(preimage, number) * replace_free(noise.density, {z: point})
            yield _Term(noise, point, weight, numbers)

    def _weighted_sum(self, f: Callable[[_NoiseOnPart], sp.Expr], unit: sp.Expr = sp.S.One) -> sp.Expr:
        """Return Σ weight_j f(z_j) / unit. Terms with the same range of n go under one sum, where they may cancel."""
        summands: dict[Interval, sp.Expr] = {}
        for noise, point, weight, numbers in self._terms:
            if unit != 1:
                weight = reduced(weight / unit)
            summands[numbers] = summands.get(numbers, 0) + weight * replace_free(f(noise), {z: point})
        return sp.Add(*(summed(summand, n, *numbers, self._probe) for numbers, summand in summands.items()))

    def _find_distinct_ratios(self, order: int) -> set[sp.Expr]:
        """Return the values that the noise's own r_n takes at the preimages."""
        return {reduced(replace_free(term.noise.ratio(order), {z: term.point})) for term in self._terms}

    def _ratio(self, order: int) -> sp.Expr:
        """Return r_n of Y, the weighted mean."""
        ratio, *others = self._distinct_ratios(order)
        if not others and not ratio.has(n):  # the mean of equal values
            return ratio
        unit, total_weight = sp.S.One, self._total_weight
        if self._can_simplify and not self._is_periodic:
            # Relative weights are short: under a normal noise of mean m, φ(-z)/φ(z) is exp(-2*m*z).
            unit = self._terms[0].weight
            total_weight = self._weighted_sum(lambda noise: sp.S.One, unit)
        return self._weighted_sum(lambda noise: noise.ratio(order), unit) / total_weight

    def _branches_if_lossless(self, order: int) -> list[tuple[Piece, sp.Expr]] | None:
        """Return each branch's interval and density, with its r_n, if r_n is the same at all the preimages.

        The map then loses no information at this order. So the information is an integral against the noise itself,
        which often has a closed form.
        """
        if self._is_periodic or not self._can_simplify or len(self._distinct_ratios(order)) > 1:
            return None
        pairs = zip(self._cell.branches, self._noise_on, strict=True)
        return [(branch.piece._replace(formula=noise.density), noise.ratio(order)) for branch, (noise,) in pairs]

    def _stationary_values(self) -> list[sp.Expr]:
        """Return the values of y at which a lone implicit root has an infinite slope, as 0 is for u - tanh(u)."""
        (lo, hi, h), probe = self._first.piece, self._probe
        if len(self._cell.branches) > 1 or not self._first.preimage.has(Preimage):
            return []
        try:
            points = zeros(differentiate(h, z), z, lo, hi, probe)
        except EndlessError:
            return []
        return probe.decide_sorted([replace_free(h, {z: point}) for point in points])

    def _peaks(self) -> Iterator[Peak]:
        """Yield where the coordinate has its mass, for quadrature: the noise's peaks, carried over from each branch."""
        probe = self._probe
        for branch, (noise, *_) in zip(self._cell.branches, self._noise_on, strict=True):
            translates = noise.part.translates
            lo, hi = probe.value(branch.piece.lo), probe.value(branch.piece.hi)
            linear = None
            if branch.symmetry and branch.symmetry.of == 0:
                linear = linear_form(branch.symmetry.formula, z)
            for centre, width in translates.in_phase(probe.peaks, probe):
                if translates != ONCE:
                    centre = lo + (centre - lo) % probe.value(translates.period)
                room = min(centre - lo, hi - centre)
                if branch is self._first:
                    yield Peak(centre, width)
                elif linear:
                    scale, shift = map(probe.value, linear)
                    yield Peak((centre - shift) / scale, width / abs(scale))
                elif room > 1e-9 * width:  # a transition has no value off its branch
                    yield self._carried(branch, Peak(centre, width), min(width, room / 2))

    def _carried(self, branch: InverseBranch, peak: Peak, offset: Real) -> Peak:
        """Return a peak of a branch in the coordinate. Its width is judged by an `offset` that stays on the branch."""
        to_coordinate = self._probe.function([replace_free(self._first.preimage, {y: branch.formula})], z)
        (centre,), (nearby,) = to_coordinate(peak.centre), to_coordinate(peak.centre + offset)
        return Peak(centre, abs(nearby - centre) * peak.width / offset)


def _counts_backwards(branch: InverseBranch, first: sp.Expr, last: sp.Expr) -> bool:
    """Whether to number the branch's translates by -n, so that mirror images meet in one sum and can cancel."""
    if first.is_finite != last.is_finite:
        return bool(last.is_finite)  # a one-sided range then always runs up to +oo
    # The mirror image of z + n*period is -z - n*period.
    return branch.symmetry is not None and differentiate(branch.symmetry.formula, z) == -1


def _has_extreme_weights(cell: Cell, densities: Sequence[sp.Expr]) -> bool:
    """Whether one branch can outweigh another by more than any precision holds, where Y still has mass.

    That takes a tail such as exp(-exp(-z)) on one branch, whose outputs are those of the bulk on another, as under
    z -> 1/z. The weights must then never be divided by one another.
    """
    exponents = [call.args[0] for density in densities for call in density.atoms(sp.exp)]
    if not any(exponent.has(sp.exp, sp.cosh) for exponent in exponents):
        return False
    for branch in cell.branches:
        if branch.transition or (branch.symmetry and not linear_form(branch.symmetry.formula, z)):
            return True
    return False
