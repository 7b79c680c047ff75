"""The continuous part of the law of Y = F(Z, w): in each cell of y, an average over the preimages.

Preimage z_j has the weight p(z_j)/|h'(z_j)|, and r_n(y) is the weighted mean of the noise's own r_n(z_j).
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import y, z
from symlr.precise.context import Real, mp
from symlr.precise.quadrature import Peak
from symlr.symbolic.algebra.implicit import Preimage, replace_free
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.density import breaks_of
from symlr.symbolic.channel.strata import Stratum, from_ratios
from symlr.symbolic.channel.taylor import Taylor, density_ratio
from symlr.symbolic.closed.integrals import Interval
from symlr.symbolic.closed.sums import summed
from symlr.symbolic.maps.cells import Cell, InverseBranch, cells, steepness
from symlr.symbolic.maps.smooth import Piece, cut
from symlr.symbolic.maps.translates import ONCE, Copies, n
from symlr.symbolic.maps.zeros import EndlessError, linear_form, zeros
from symlr.symbolic.probe import Probe


class Slope(NamedTuple):
    """A monotone piece of F at w = 0, its copies, and how the signal moves it."""

    piece: Piece
    copies: Copies
    shifts: Taylor


class _Feed(NamedTuple):
    """A smooth piece of the noise's density, and the range of the copies of a slope that lie in it."""

    density: sp.Expr
    slope: Slope
    numbers: Interval

    def ratio(self, order: int) -> sp.Expr:
        """Return the noise's own r_n, in z."""
        return density_ratio(self.density, self.slope.shifts, order)


class _Copy(NamedTuple):
    """One preimage, or copy n of it for each n in the range `numbers`."""

    feed: _Feed
    point: sp.Expr
    weight: sp.Expr  # up to a factor that the whole cell shares
    numbers: Interval


def continuous_strata(slopes: Sequence[Slope], noise: Sequence[Piece], probe: Probe) -> list[Stratum]:
    """Return one stratum for each cell of y, given the smooth pieces of the noise's density."""
    pieces, feeds, breaks = [], [], breaks_of(noise, probe)
    for slope in slopes:
        for part in cut(slope.piece, _breaks_within(slope, breaks, probe)):
            ranges = ((p.formula, slope.copies.between(part.middle, p.lo, p.hi, probe)) for p in noise)
            if found := [_Feed(density, slope, numbers) for density, numbers in ranges if numbers]:
                pieces.append(part)
                feeds.append(found)
    return [_Average(cell, feeds, probe).stratum() for cell in cells(pieces, probe)]


def _breaks_within(slope: Slope, breaks: Sequence[sp.Expr], probe: Probe) -> list[sp.Expr]:
    """Return the points of a slope that have a copy at which the noise's density is not smooth."""
    lo, hi, _ = slope.piece
    points = (slope.copies.original(mark, lo, probe) for mark in breaks)
    return probe.ordered([p for p in points if p is not None and probe.compare(p, lo) > 0 > probe.compare(p, hi)])


def _is_lopsided(cell: Cell, densities: Sequence[sp.Expr]) -> bool:
    """Whether one branch can outweigh another by more than any precision holds, where Y still has mass.

    That takes a tail such as exp(-exp(-z)) on one branch, paired with the bulk on another, as z is with 1/z. The
    weights must then never be divided by one another.
    """
    is_steep = any(power.args[0].has(sp.exp, sp.cosh) for density in densities for power in density.atoms(sp.exp))
    return is_steep and any(b.pairing or (b.twin and not linear_form(b.twin.link, z)) for b in cell.branches)


class _Average:
    """Averages over the branches of one cell. The first branch's z is the coordinate.

    Each other branch with no twin has a symbol for its preimage.
    """

    def __init__(self, cell: Cell, feeds: list[list[_Feed]], probe: Probe) -> None:
        self._cell, self._lead, self._probe = cell, cell.branches[0], probe
        self._feeds = [feeds[branch.source] for branch in cell.branches]
        others = [i for i, branch in enumerate(cell.branches) if branch.pairing]
        self._roots = {0: z} | {i: sp.Dummy("v", real=True) for i in others}
        self._is_lopsided = _is_lopsided(cell, [feed.density for feeds in self._feeds for feed in feeds])
        self._is_folded = not (others or self._is_lopsided)  # every preimage is a simple function of the first
        self._is_summed = any(feed.slope.copies != ONCE for feeds in self._feeds for feed in feeds)
        # The weights leave out the slope of the first branch's inner map, so that the branches look alike.
        inner = [branch.pairing.first for branch in cell.branches if branch.pairing]
        self._left_out = steepness(max(inner, key=sp.count_ops), self._lead.piece, probe) if inner else sp.S.One
        self._terms = [term for i in range(len(cell.branches)) for term in self._terms_of(i)]
        self._weight = self._total(lambda feed: sp.S.One)
        self._own_ratios = cache(self._find_own_ratios)

    def stratum(self) -> Stratum:
        """Return the cell's part of the law."""
        cell, lead = self._cell, self._lead.piece
        preimages = {root: cell.branches[i].preimage for i, root in self._roots.items()}
        partners = {self._roots[i]: b.pairing.partner for i, b in enumerate(cell.branches) if b.pairing}
        weight = replace_free(self._weight, dict(partners)) * self._left_out
        # An average over unrelated implicit roots reads best as it stands.
        keeps_its_form = self._is_lopsided or any(partner.has(Preimage) for partner in partners.values())
        g = from_ratios(self._ratio, reduced if self._is_folded else sp.S)
        return Stratum(
            z, lead.lo, lead.hi, weight, lead.formula, cell.lo, cell.hi, list(self._peaks()), g, preimages, partners,
            unfolded=self._unfolded, cuts=self._level_values(), keeps_its_form=keeps_its_form,
            points=[] if self._is_summed else [term.point for term in self._terms],
        )  # fmt: skip

    def _position(self, i: int) -> tuple[sp.Expr, sp.Expr]:
        """Return the preimage on branch i, and how fast it moves with the coordinate over the slope left out."""
        branch, probe = self._cell.branches[i], self._probe
        if branch.twin:
            root, speed = self._position(branch.twin.of)
            own = steepness(branch.twin.link, self._cell.branches[branch.twin.of].piece, probe)
            return replace_free(branch.twin.link, {z: root}), replace_free(own, {z: root}) * speed
        if branch.pairing is None:
            return z, 1 / self._left_out
        above = steepness(branch.pairing.first, self._lead.piece, probe)
        below = replace_free(steepness(branch.pairing.second, branch.piece, probe), {z: self._roots[i]})
        return self._roots[i], above / self._left_out / below

    def _terms_of(self, i: int) -> Iterator[_Copy]:
        position, speed = self._position(i)
        twin = self._cell.branches[i].twin
        is_mirrored = twin is not None and twin.link.diff(z) == -1
        for feed in self._feeds[i]:
            copies, (first, last) = feed.slope.copies, feed.numbers
            # Copies are counted away from an end, or else as the twin's are, so that mirror images cancel term by term.
            sense = -1 if (is_mirrored if first.is_finite == last.is_finite else last.is_finite) else 1
            point = copies.at(position, sense * n)
            weight = speed * copies.stretch(position, sense * n) * replace_free(feed.density, {z: point})
            yield _Copy(feed, point, weight, (first, last) if sense > 0 else (-last, -first))

    def _total(self, factor: Callable[[_Feed], sp.Expr], unit: sp.Expr = sp.S.One) -> sp.Expr:
        """Return the sum over the preimages of a function of z times the weight, in units of `unit`."""
        groups: dict[Interval, sp.Expr] = {}
        for feed, point, weight, numbers in self._terms:
            weight = weight if unit == 1 else reduced(weight / unit)
            groups[numbers] = groups.get(numbers, 0) + weight * replace_free(factor(feed), {z: point})
        return sp.Add(*(summed(term, n, *numbers, self._probe) for numbers, term in groups.items()))

    def _find_own_ratios(self, order: int) -> set[sp.Expr]:
        return {reduced(replace_free(term.feed.ratio(order), {z: term.point})) for term in self._terms}

    def _ratio(self, order: int) -> sp.Expr:
        """Return r_n."""
        own, *others = self._own_ratios(order)
        if not others and not own.has(n):
            return own
        unit = self._terms[0].weight if self._is_folded and not self._is_summed else sp.S.One
        below = self._weight if unit == 1 else self._total(lambda feed: sp.S.One, unit)
        return self._total(lambda feed: feed.ratio(order), unit) / below

    def _unfolded(self, order: int) -> list[tuple[Piece, sp.Expr]] | None:
        if self._is_summed or not self._is_folded or len(self._own_ratios(order)) > 1:
            return None
        pairs = zip(self._cell.branches, self._feeds, strict=True)
        return [(branch.piece._replace(formula=feed.density), feed.ratio(order)) for branch, (feed,) in pairs]

    def _level_values(self) -> list[sp.Expr]:
        """Return the values of y at which a lone implicit root has an infinite slope, as for u - tanh(u)."""
        (lo, hi, h), probe = self._lead.piece, self._probe
        if len(self._cell.branches) > 1 or not self._lead.preimage.has(Preimage):
            return []
        try:
            points = zeros(h.diff(z), z, lo, hi, probe)
        except EndlessError:
            return []
        return probe.ordered([replace_free(h, {z: point}) for point in points])

    def _peaks(self) -> Iterator[Peak]:
        """Yield the noise's modes, carried from each branch to the coordinate."""
        probe = self._probe
        for branch, (feed, *_) in zip(self._cell.branches, self._feeds, strict=True):
            lo, hi = probe.value(branch.piece.lo), probe.value(branch.piece.hi)
            form = linear_form(branch.twin.link, z) if branch.twin and branch.twin.of == 0 else None
            for centre, width in feed.slope.copies.in_phase(probe.peaks, probe):
                if feed.slope.copies != ONCE:
                    centre = lo + (centre - lo) % probe.value(feed.slope.copies.period)
                if branch is self._lead:
                    yield Peak(centre, width)
                elif form:
                    scale, shift = map(probe.value, form)
                    yield Peak((centre - shift) / scale, width / abs(scale))
                elif min(centre - lo, hi - centre) > 1e-9 * width:
                    yield self._carried(branch, Peak(centre, width), min(width, (hi - centre) / 2, (centre - lo) / 2))

    def _carried(self, branch: InverseBranch, peak: Peak, step: Real) -> Peak:
        """Return a peak of a branch in the coordinate, judging its width by a `step` that stays on the branch."""
        carry = self._probe.function([replace_free(self._lead.preimage, {y: branch.formula})], z)
        centre, beside = (carry(peak.centre + offset)[0] for offset in (mp.zero, step))
        return Peak(centre, abs(beside - centre) * peak.width / step)
