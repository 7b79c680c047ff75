"""Y = h(U) for a smooth h that turns without end and is not periodic, such as u + 2*sin(u) or cos(u**2).

Its cells cannot be listed, so one stratum covers every y, and its formulas are sums over all the preimages.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import sympy as sp

from symlr.language.symbols import w, y, z
from symlr.precise.context import NoConvergenceError, Real, mp
from symlr.precise.evaluate import stretches_of
from symlr.precise.quadrature import Peak, integrate, spread
from symlr.precise.turning import End, is_past
from symlr.symbolic.algebra.implicit import Preimage, PreimageSum, replace_free
from symlr.symbolic.algebra.tidy import reduced, tidy
from symlr.symbolic.channel.density import Density
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.channel.strata import Stratum, from_ratios
from symlr.symbolic.channel.taylor import Taylor, density_ratio
from symlr.symbolic.maps.limits import small_fraction
from symlr.symbolic.maps.smooth import Piece, smooth_pieces, with_floors
from symlr.symbolic.maps.zeros import EndlessError
from symlr.symbolic.probe import Probe

_MAX_LIKELY = 100  # stretches on which the noise falls with more than a negligible probability


class Winding:
    """The map h with the noise that it is applied to."""

    def __init__(self, h: sp.Expr, noise: Density, probe: Probe) -> None:
        self.is_even = reduced(replace_free(h, {z: -z}) - h) == 0
        self._start = sp.S.Zero if self.is_even else -sp.oo
        pieces = smooth_pieces(Piece(self._start, sp.oo, with_floors(h)), z, probe, signal=w)
        if len(pieces) > 1 or pieces[0].formula.has(sp.floor) or noise.breaks:
            raise EndlessError("The channel or its noise is not smooth.")
        self.h, self.noise, self._probe = pieces[0].formula, noise, probe
        self._stretches = stretches_of(self.h, z, self._start, probe)
        self.lo, self.hi = self._range()

    def total(self, term: sp.Expr) -> sp.Expr:
        """Return the sum over the preimages of y of a density in z, each divided by the slope there."""
        if self.is_even:
            term = term + replace_free(term, {z: -z})
        if reduced(term) == 0:
            return sp.S.Zero
        constant, rest = tidy(term).as_independent(z, w, as_Add=False)
        return constant * PreimageSum.of(self.h, rest / sp.Abs(self.h.diff(z)), z, y, self._start)

    def cases(self, moved: sp.Expr) -> Cases:
        """Return p(y|w), where the noise is ``moved(U, w)``."""
        latent = replace_free(self.noise.everywhere, {z: moved}) * sp.Abs(moved.diff(z))
        return Cases((Piece(self.lo, self.hi, self.total(latent)),))

    def stratum(self, shifts: Taylor) -> Stratum:
        """Return the law of Y with no signal."""
        density = self.noise.everywhere
        weight = self.total(density)
        g = from_ratios(lambda order: self.total(density * density_ratio(density, shifts, order)) / weight, sp.S)
        lo, hi = map(self._probe.value, (self.lo, self.hi))
        cuts = [sp.Float(level._mpf_, 30) for level, _ in self.cells(9) if lo + 1e-12 < level < hi - 1e-12]
        return _WindingStratum(y, self.lo, self.hi, weight, y, self.lo, self.hi, [], g, {}, cuts=cuts, winding=self)

    def _likely(self, digits: int) -> Iterator[tuple[End, End, Real]]:
        """Yield the stretches outside which the noise falls with probability under 10**-digits, with theirs."""
        density, peaks = self._probe.function([self.noise.everywhere], z), self.noise.peaks
        left = set(self._stretches.sides)
        for i, (inner, outer) in enumerate(self._stretches.outwards()):
            ends = [sign * end for end in (inner.lo, outer.lo) for sign in (1, -1)[: 1 + self.is_even]]
            mass = max(density(end)[0] for end in ends) * max(abs(outer.lo - inner.lo), peaks[0].width)
            mirrored = [Peak(abs(centre), width) for centre, width in peaks] if self.is_even else peaks
            is_tail = is_past(inner, outer, mirrored)
            if is_tail and mass < mp.mpf(10) ** -digits:
                left.discard(1 if outer.hi > inner.hi else -1)
            elif i > _MAX_LIKELY * digits / 20:
                raise NoConvergenceError("The channel turns too often where the noise can fall.")
            else:
                yield inner, outer, mass if is_tail else mp.one
            if not left:
                return

    def cells(self, digits: int) -> list[tuple[Real, Real]]:
        """Return the likely turning values in rising order, each with a bound on the probability up to the next."""
        with mp.workprec(3 * mp.prec):  # the density is singular there
            spans = [(sorted(self._stretches.place(e)[1] for e in ends), mass) for *ends, mass in self._likely(digits)]
        levels: list[Real] = []
        for level in sorted(end for span, _ in spans for end in span):
            if not levels or level - levels[-1] > mp.eps**2 * (1 + abs(level)):
                levels.append(level)
        middles = [(a + b) / 2 for a, b in pairwise(levels)]
        masses = [max((mass for (a, b), mass in spans if a < middle < b), default=mp.zero) for middle in middles]
        return list(zip(levels, [*masses, mp.zero], strict=True))

    def _named(self, level: Real) -> sp.Expr | None:
        """Write a turning value of ``h = offset + scale*core`` as a simple value of the core, if it is one."""
        offset, rest = self.h.as_independent(z, as_Add=True)
        scale = rest.as_independent(z, as_Add=False)[0]
        core = (level - self._probe.value(offset)) / self._probe.value(scale)
        simple = sp.S.Zero if abs(core) < 1e-20 else small_fraction(core)
        return None if simple is None else offset + scale * simple

    def _range(self) -> Iterator[sp.Expr]:
        """Yield the least and the greatest value; infinite if the turns further out still break the record."""
        ends = [end for *pair, _ in self._likely(20) for end in pair]
        h, width = self._probe.function([self.h], z), self.noise.peaks[0].width
        far = [h(sign * width * mp.mpf(1.07) ** j)[0] for j in range(200) for sign in self._stretches.sides]
        for sense in (-1, 1):
            with mp.workprec(2 * mp.prec):
                best = max(ends, key=lambda end, sense=sense: sense * self._stretches.place(end)[1])  # type: ignore[misc]
                level = self._stretches.place(best)[1]
            if any(sense * (value - level) > 1e-20 * abs(level) for value in far):
                yield sense * sp.oo
            elif (simple := self._named(level)) is not None:
                yield simple
            elif best.lo == best.hi:
                yield sense * sp.oo
            else:
                bracket = (sp.Rational(float(end)).limit_denominator(10**6) for end in best)
                yield replace_free(self.h, {z: Preimage.of(self.h.diff(z), z, sp.S.Zero, *bracket)})


@dataclass(eq=False, kw_only=True)
class _WindingStratum(Stratum):
    winding: Winding

    def expect(self, expressions: Sequence[sp.Expr], probe: Probe, digits: int) -> list[Real]:
        f, parts = probe.function([self.weight * e for e in expressions], y), []
        for (lo, mass), (hi, _) in pairwise(self.winding.cells(digits + 1)):
            if mass:
                parts.append(integrate(f, lo, hi, [Peak(lo, hi - lo)], max(3, digits + int(mp.log10(min(mass, 1))))))
        return [mp.fsum(column) for column in zip(*parts, strict=True)]

    def nodes(self, probe: Probe, step: float = 0.45) -> list[tuple[Real, Real]]:
        h, noise = self.winding.h, self.winding.noise
        f, weight = probe.function([h, noise.everywhere], z), probe.function([self.weight], y)
        points = [
            (*f(abs(u) if self.winding.is_even else u), du) for u, du in spread(-mp.inf, mp.inf, noise.peaks, 2 * step)
        ]
        return [(value, du * density / weight(value)[0]) for value, density, du in points]

    @property
    def open_ends(self) -> list[tuple[sp.Expr, int]]:
        return []  # each function here averages one of the noise, whose density is smooth and has light tails
