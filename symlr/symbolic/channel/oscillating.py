"""Y = h(U) for a smooth h that turns infinitely often and is not periodic, such as u + 2*sin(u) or u*cos(u).

Such a map has infinitely many cells, which cannot be listed. So one stratum covers every y, with y as its coordinate,
and its formulas are sums over all the preimages:

    p(y) = Σ φ(u)/|h'(u)|,    r_n(y) = Σ φ(u) r_n(u)/|h'(u)| / p(y),    over every u with h(u) = y.

Each sum is a `PreimageSum`, an exact object that finds its terms when it is evaluated, outwards from the noise's peak
until they are negligible. This is the last resort of `build`: it needs a smooth map and a smooth noise with light
tails, and it gives no closed form.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import w, y, z
from symlr.precise.context import NoConvergenceError, Real, mp
from symlr.precise.evaluate import monotone_pieces_of
from symlr.precise.quadrature import Peak, coarse_rule, integrate
from symlr.precise.turning import PieceEnd, is_beyond_peaks
from symlr.symbolic.algebra.implicit import Preimage, PreimageSum, replace_free
from symlr.symbolic.algebra.tidy import reduced, tidy
from symlr.symbolic.channel.density import Density
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.channel.strata import Stratum, from_ratios
from symlr.symbolic.channel.taylor import Taylor, density_ratio
from symlr.symbolic.maps.limits import small_fraction
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.maps.smooth import Piece, smooth_pieces, with_floors
from symlr.symbolic.probe import Probe

_PIECES_PER_DIGIT = 5  # monotone pieces that may be needed for each digit of probability, before the map is refused
_RANGE_DIGITS = 20  # the range of h is sought where the noise falls with a probability above 10**-20
_CUT_DIGITS = 9  # and the singular values of y that are reported, where it falls with one above 10**-9
_FAR_OFFSETS = [1.07**j for j in range(200)]  # out to a million widths of the noise, where h is sampled for its range


class _LikelyPiece(NamedTuple):
    """A monotone piece of h on which the noise falls with a probability that matters."""

    inner: PieceEnd  # the end that is nearer to the noise's peak
    outer: PieceEnd
    mass: Real  # a rough bound on that probability


class OscillatingMap:
    """The map h, with the noise that it is applied to. Of an even map only the half z > 0 is searched."""

    def __init__(self, h: sp.Expr, noise: Density, probe: Probe) -> None:
        self.is_even = reduced(replace_free(h, {z: -z}) - h) == 0
        self._start = sp.S.Zero if self.is_even else -sp.oo
        pieces = smooth_pieces(Piece(self._start, sp.oo, with_floors(h)), z, probe, signal=w)
        if len(pieces) > 1 or pieces[0].formula.has(sp.floor) or noise.breaks:
            raise EndlessError("The channel or its noise is not smooth.")
        self.h, self.noise, self._probe = pieces[0].formula, noise, probe
        self._monotone = monotone_pieces_of(
            self.h, z, self._start, probe
        )  # its monotone pieces, found as they are needed
        self.lo, self.hi = self._range()

    def cases(self, zeta: sp.Expr) -> Cases:
        """Return p(y|w), where ζ(u, w) is the noise that gives U = u."""
        density_of_u = replace_free(self.noise.everywhere, {z: zeta}) * sp.Abs(zeta.diff(z))
        return Cases((Piece(self.lo, self.hi, self._pushed(density_of_u)),))

    def stratum(self, zeta_derivatives: Taylor) -> Stratum:
        """Return the law of Y at w = 0, with the derivatives of its logarithm."""
        density = self.noise.everywhere
        weight = self._pushed(density)

        def ratio(order: int) -> sp.Expr:
            return self._pushed(density * density_ratio(density, zeta_derivatives, order)) / weight

        lo, hi = self._probe.value(self.lo), self._probe.value(self.hi)
        inner_levels = [level for level, _ in self.cells(_CUT_DIGITS) if lo + 1e-12 < level < hi - 1e-12]
        return _OscillatingStratum(
            coordinate=y,
            start=self.lo,
            end=self.hi,
            weight=weight,
            output=y,
            lo=self.lo,
            hi=self.hi,
            peaks=[],
            g=from_ratios(ratio, sp.S),
            preimages={},
            cuts=[sp.Float(level._mpf_, 30) for level in inner_levels],
            oscillating=self,
        )

    def cells(self, digits: int) -> list[tuple[Real, Real]]:
        """Return the likely cells in rising order, as their lower end and a bound on their probability.

        The ends are the values of h at its turning points. The last entry only closes the last cell.
        """
        images = []
        with mp.workprec(3 * mp.prec):  # the density is singular at these values, so a quadrature needs every digit
            for inner, outer, mass in self._likely_pieces(digits):
                least, greatest = sorted([self._value_at(inner), self._value_at(outer)])
                images.append((least, greatest, mass))
        levels: list[Real] = []
        for level in sorted(end for least, greatest, _ in images for end in (least, greatest)):
            if not levels or level - levels[-1] > mp.eps**2 * (1 + abs(level)):
                levels.append(level)
        masses = []
        for lo, hi in pairwise(levels):
            covering = [mass for least, greatest, mass in images if least < (lo + hi) / 2 < greatest]
            masses.append(max(covering, default=mp.zero))
        return list(zip(levels, [*masses, mp.zero], strict=True))

    def _pushed(self, f: sp.Expr) -> sp.Expr:
        """Return Σ f(u)/|h'(u)| over the preimages of y."""
        if self.is_even:
            f = f + replace_free(f, {z: -z})
        if reduced(f) == 0:
            return sp.S.Zero
        constant, rest = tidy(f).as_independent(z, w, as_Add=False)
        return constant * PreimageSum.of(self.h, rest / sp.Abs(self.h.diff(z)), z, y, self._start)

    def _value_at(self, end: PieceEnd) -> Real:
        return self._monotone.place(end)[1]

    def _likely_pieces(self, digits: int) -> Iterator[_LikelyPiece]:
        """Yield monotone pieces outwards, until on each side the noise's probability is under 10**-digits."""
        density, peaks = self._probe.function([self.noise.everywhere], z), self.noise.peaks
        signs: tuple[int, ...] = (1,)
        if self.is_even:  # a piece stands for its mirror image too
            signs, peaks = (1, -1), [Peak(abs(centre), width) for centre, width in peaks]
        open_sides = set(self._monotone.sides)
        for i, (inner, outer) in enumerate(self._monotone.outwards()):
            height = max(density(sign * end.lo)[0] for end in (inner, outer) for sign in signs)
            mass = height * max(abs(outer.lo - inner.lo), peaks[0].width)
            is_in_tail = is_beyond_peaks(inner, outer, peaks)  # only there do the ends bound the density in between
            if is_in_tail and mass < mp.mpf(10) ** -digits:
                open_sides.discard(1 if outer.hi > inner.hi else -1)
                if not open_sides:
                    return
            elif i > _PIECES_PER_DIGIT * digits:
                raise NoConvergenceError("The channel turns too often where the noise can fall.")
            else:
                yield _LikelyPiece(inner, outer, mass if is_in_tail else mp.one)

    def _range(self) -> tuple[sp.Expr, sp.Expr]:
        """Return the least and the greatest value of h, either of which may be infinite.

        They are the ends of the stratum, so they must be exact. cos(u**2) has the range from -1 to 1, and u*cos(u) the
        whole line.
        """
        ends = [end for inner, outer, _ in self._likely_pieces(_RANGE_DIGITS) for end in (inner, outer)]
        h, width = self._probe.function([self.h], z), self.noise.peaks[0].width
        far_values = [h(side * width * offset)[0] for offset in _FAR_OFFSETS for side in self._monotone.sides]
        return self._extreme(-1, ends, far_values), self._extreme(1, ends, far_values)

    def _extreme(self, sign: int, ends: Sequence[PieceEnd], far_values: Sequence[Real]) -> sp.Expr:
        """Return the greatest value of h (`sign` is 1) or the least (-1), exactly, given its likely turning points."""
        with mp.workprec(2 * mp.prec):
            best = max(ends, key=lambda end: sign * self._value_at(end))
            record = self._value_at(best)
        if any(sign * (value - record) > 1e-20 * abs(record) for value in far_values):
            return sign * sp.oo  # h still breaks the record further out
        simple = self._as_simple_value(record)
        if simple is not None:
            return simple
        if best.lo == best.hi:  # no turning point: the search stopped there, with h still on its way
            return sign * sp.oo
        bracket = [sp.Rational(float(bound)).limit_denominator(10**6) for bound in best]
        return replace_free(self.h, {z: Preimage.of(self.h.diff(z), z, sp.S.Zero, *bracket)})

    def _as_simple_value(self, level: Real) -> sp.Expr | None:
        """Write a value of ``h = offset + scale*core`` exactly, if the core is a small fraction there, as cos is 1."""
        offset, rest = self.h.as_independent(z, as_Add=True)
        scale, _ = rest.as_independent(z, as_Add=False)
        core = (level - self._probe.value(offset)) / self._probe.value(scale)
        fraction = sp.S.Zero if abs(core) < 1e-20 else small_fraction(core)
        return None if fraction is None else offset + scale * fraction


@dataclass(eq=False, kw_only=True)
class _OscillatingStratum(Stratum):
    """The one stratum of an oscillating map. Its density is singular at every turning value."""

    oscillating: OscillatingMap

    def expect(self, expressions: Sequence[sp.Expr], probe: Probe, digits: int) -> list[Real]:
        """Integrate cell by cell, so that the singularities lie at the ends. An unlikely cell needs fewer digits."""
        f = probe.function([self.weight * e for e in expressions], y)
        shares = []
        for (lo, mass), (hi, _) in pairwise(self.oscillating.cells(digits + 1)):
            if mass:
                own_digits = max(3, digits + int(mp.log10(min(mass, 1))))
                shares.append(integrate(f, lo, hi, [Peak(lo, hi - lo)], own_digits))
        return [mp.fsum(column) for column in zip(*shares, strict=True)]

    def nodes(self, probe: Probe, step: float = 0.45) -> list[tuple[Real, Real]]:
        """Return the outputs of a coarse rule for the noise, each with the length of y that carries its probability."""
        h, noise = self.oscillating.h, self.oscillating.noise
        output_and_density, weight = probe.function([h, noise.everywhere], z), probe.function([self.weight], y)
        nodes = []
        for u, du in coarse_rule(-mp.inf, mp.inf, noise.peaks, 2 * step):
            output, density = output_and_density(abs(u) if self.oscillating.is_even else u)
            nodes.append((output, du * density / weight(output)[0]))
        return nodes

    @property
    def open_ends(self) -> list[tuple[sp.Expr, int]]:
        """None. Each function here averages one of the noise, whose density is smooth and has light tails."""
        return []
