"""The discrete part of the law of Y = h(U): an atom for each value of the constant pieces, and the lattices.

If h = c on the interval (a, b), then with Φ the noise's distribution function and ζ as in `pushforward`,

    P(Y = c|w) = Φ(ζ(b, w)) - Φ(ζ(a, w)).

The signal changes this only through the mass that crosses the two ends. So its derivatives in w need just the density
at the ends, and no integral. Each is divided by the probability at w = 0 to give r_n, and the r_n give g_n.

A lattice is treated as one atom whose ends hold the step n. For ``floor(z + w)``, step n has the ends n and n + 1, and
ζ = u - w. So its probability is Φ(n + 1) - Φ(n), the first derivative is φ(n) - φ(n + 1), and the score is their ratio.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import w, z
from symlr.precise.context import between, mp
from symlr.precise.quadrature import Peak
from symlr.precise.roots import solve_monotone
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.implicit import Sum, replace_free
from symlr.symbolic.algebra.terms import READABLE
from symlr.symbolic.algebra.tidy import multiply_out, reduced, size, tidy
from symlr.symbolic.channel.density import Density
from symlr.symbolic.channel.strata import Orders, Stratum, from_ratios
from symlr.symbolic.channel.taylor import Taylor, at_zero, flux, resolved_near_zero
from symlr.symbolic.closed.integrals import Interval
from symlr.symbolic.closed.sums import summed
from symlr.symbolic.maps.floors import LatticePart
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.partition import Partition
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.maps.translates import ONCE, MapPart, Translates, n
from symlr.symbolic.probe import Probe

_FARTHEST_STEP = 1e6  # a peak of the noise that lies beyond this step is where the steps crowd towards a point
_MAX_SWELLING = 1.2  # a fraction that is only a little longer than its parts may yet factor
_PRIMITIVES = (sp.erf, sp.erfc, sp.atan, sp.uppergamma, sp.hyper, sp.Integral, sp.Sum)  # nothing cancels against these


def discrete_strata(parts: Partition, zeta: sp.Expr, noise: Density, near_zero: Probe, probe: Probe) -> list[Stratum]:
    """Return a stratum for each atom and each lattice that has a positive probability at w = 0.

    For ``sign(z + w)`` under normal noise there are two atoms of probability 1/2. Mass crosses 0 at the rate φ(0), so
    g_1 is 2φ(0) at y = 1, and -2φ(0) at y = -1.
    """
    events = {value: _Event(group, zeta, noise, near_zero) for value, group in by_value(parts.constant, probe).items()}
    derivatives: dict[sp.Expr, Orders] = {value: event.derivative for value, event in events.items()}
    if parts.period is not None and len(events) == 2 and not parts.monotone:
        lower, upper = events  # as for sign(sin(z)): what one gains the other loses, so one infinite sum serves both
        derivatives[lower] = partial(events[upper].derivative, sign=-1)

    strata = []
    for value, event in events.items():
        if _is_half_by_symmetry(event.null_pieces, noise):
            mass = sp.S.Half
        else:
            mass = tidy(probability(event.null_pieces, noise))
        if probe.value(mass):
            strata.append(_atom_stratum(value, mass, _log_derivatives(derivatives[value], mass)))
    for part in parts.lattices:
        stratum = _lattice_stratum(part, zeta, noise, near_zero, probe)
        if stratum is not None:
            strata.append(stratum)
    return strata


def by_value(constant: Sequence[MapPart], probe: Probe) -> dict[sp.Expr, list[MapPart]]:
    """Group constant pieces by their value, in rising order. Each group is the preimage of one atom."""
    values = probe.decide_sorted([part.piece.formula for part in constant])
    groups: dict[sp.Expr, list[MapPart]] = {value: [] for value in values}
    for part in constant:
        groups[values[probe.decide_position(part.piece.formula, values)]].append(part)
    return groups


def probability(constant: Sequence[MapPart], noise: Density, zeta: sp.Expr = z, rises: bool = True) -> sp.Expr:
    """Return the probability that U falls on these pieces or their translates. `rises` says whether ζ rises with u."""

    def as_noise(end: sp.Expr, translates: Translates) -> sp.Expr:
        if end.is_infinite:
            return end if rises else -end
        return replace_free(zeta, {z: translates.at(end)})

    terms = []
    for piece, translates in constant:
        a, b = as_noise(piece.lo, translates), as_noise(piece.hi, translates)
        terms.append((noise.mass(a, b) if rises else noise.mass(b, a), translates))
    return sum_over_translates(terms)


def sum_over_translates(terms: Iterable[tuple[sp.Expr, Translates]]) -> sp.Expr:
    """Sum each term, which is written in n, over its translates. Terms with the same range share one `Sum`."""
    summands: dict[Interval, sp.Expr] = {}
    for term, translates in terms:
        numbers = translates.first, translates.last
        summands[numbers] = summands.get(numbers, 0) + term
    sums = [summand if first == last else Sum(summand, (n, first, last)) for (first, last), summand in summands.items()]
    return sp.Add(*sums)


class _End(NamedTuple):
    """A finite end of a constant piece, as a value of the noise. If the piece recurs, it is the end of translate n."""

    sign: int  # 1 for an upper end, and -1 for a lower one
    null_point: sp.Expr  # where it lies at w = 0
    derivatives: Taylor  # of that place, in w
    # The pieces of the noise's density in which it lies, each with the range of the translates that do, if it has any.
    within: dict[Piece, Interval | None]


class _Event:
    """The event that U falls on some constant pieces: that Y is one atom, or step n of a lattice."""

    def __init__(self, constant: Sequence[MapPart], zeta: sp.Expr, noise: Density, near_zero: Probe) -> None:
        self._zeta, self._noise, self._near_zero = resolved_near_zero(zeta, near_zero), noise, near_zero

        def without_signal(e: sp.Expr) -> sp.Expr:
            return at_zero(resolved_near_zero(e, near_zero), near_zero) if e.has(w) else e

        # The pieces at w = 0. Their ends hold w only where the partition was made at a tiny signal.
        self.null_pieces = [
            MapPart(Piece(*map(without_signal, piece)), translates.map(without_signal))
            for piece, translates in constant
        ]
        self._ends = [end for part in constant for end in self._ends_of(part)]

    def derivative(self, order: int, sign: int = 1) -> sp.Expr:
        """Return `sign` times a derivative in w of the event's probability, at w = 0: the net flux through the ends.

        The flux through an end b is the derivative of Φ(ζ(b, w)). At order 1 that is φ(b) ∂ζ/∂w, and `flux` gives the
        higher orders by Faà di Bruno's formula. It counts positively at an upper end, and negatively at a lower one.
        """
        summands: dict[Interval | None, sp.Expr] = {}
        for end in self._ends:
            for piece, numbers in end.within.items():
                inflow = end.sign * flux(piece, end.null_point, end.derivatives, order, self._near_zero)
                summands[numbers] = summands.get(numbers, 0) + inflow
        sums = []
        for numbers, summand in summands.items():
            sums.append(summand if numbers is None else summed(summand, n, *numbers, self._near_zero))
        return sign * sp.Add(*sums)

    def _ends_of(self, part: MapPart) -> Iterator[_End]:
        """Yield the ends of one piece through which mass can flow."""
        (piece, translates), near_zero = part, self._near_zero
        for sign, end in ((-1, piece.lo), (1, piece.hi)):
            if end.is_infinite:
                continue
            point = resolved_near_zero(replace_free(self._zeta, {z: translates.at(end)}), near_zero)
            null_point = at_zero(point, near_zero)
            if null_point.is_infinite:  # an end such as 1/w, which comes in from infinity with the signal
                continue
            # An end may start on a breakpoint of the noise. The tiny signal tells into which piece it moves.
            within = {}
            for noise_piece in self._noise.pieces:
                numbers = translates.between(end, self._as_u(noise_piece.lo), self._as_u(noise_piece.hi), near_zero)
                if numbers is not None:
                    within[noise_piece] = None if translates == ONCE else numbers
            yield _End(sign, null_point, Taylor(differentiate(point, w), near_zero), within)

    def _as_u(self, noise_value: sp.Expr) -> sp.Expr:
        """Invert ζ, which is linear in u."""
        if noise_value.is_infinite:
            return noise_value
        return (noise_value - replace_free(self._zeta, {z: sp.S.Zero})) / differentiate(self._zeta, z)


def _atom_stratum(value: sp.Expr, mass: sp.Expr, g: Orders) -> Stratum:
    """Return a single atom, as a lattice whose only step is 0."""
    return Stratum(
        coordinate=n,
        start=sp.S.Zero,
        end=sp.S.Zero,
        weight=mass,
        output=value,
        lo=value,
        hi=value,
        peaks=[],
        g=g,
        preimages={},
        discrete=True,
    )


def _lattice_stratum(
    part: LatticePart, zeta: sp.Expr, noise: Density, near_zero: Probe, probe: Probe
) -> Stratum | None:
    """Return a lattice as a stratum whose coordinate is the step; None if the noise never falls on it.

    Each interval of a step stays in one piece of the noise for all n, so a single step tells which piece that is.
    """
    lattice = part.lattice
    event = _Event(part.step_pieces, zeta, noise, near_zero.extended({n: lattice.a_step}))
    mass, peaks = sp.S.Zero, []
    for (lo, hi, _), _ in event.null_pieces:
        noise_piece = noise.piece_at(replace_free((lo + hi) / 2, {n: lattice.a_step}), probe)
        if noise_piece is not None:
            mass += noise.mass_within(noise_piece, lo, hi)
        peaks += [_peak_in_steps(peak, lo, lattice, probe) for peak in probe.peaks]
    if mass == 0:
        return None
    mass = tidy(mass)
    least, greatest = lattice.decide_range(probe)
    return Stratum(
        coordinate=n,
        start=lattice.first,
        end=lattice.last,
        weight=mass,
        output=lattice.value,
        lo=least,
        hi=greatest,
        peaks=peaks,
        g=_log_derivatives(event.derivative, mass),
        preimages={n: lattice.index},
        discrete=True,
    )


def _peak_in_steps(peak: Peak, end: sp.Expr, lattice: Lattice, probe: Probe) -> Peak:
    """Return a peak of the noise as a centre and a width in n, for sums. `end` is an end of step n, as a value of z.

    For floor(10*z) under a noise at 3 ± 1, the sums have their mass at n = 30 ± 10.
    """
    end_and_slope = probe.function([end, differentiate(end, n)], n)
    first, last = probe.value(lattice.first), probe.value(lattice.last)
    middle = between(first, last)
    rises = end_and_slope(middle)[1] > 0
    # Points around the centre are tried too, since the steps may crowd at it, as they do for floor(log(abs(z))).
    with mp.workdps(8):
        targets = [peak.centre + offset * peak.width for offset in (0, 1, -1, 0.3, -0.3)]
        steps = [solve_monotone(end_and_slope, target, first, last, rises)[0] for target in targets]
    centre, *others = [step for step in steps if abs(step) < _FARTHEST_STEP] or [middle]
    return Peak(centre, max([mp.one, *(abs(other - centre) for other in others[:2])]))


def _is_half_by_symmetry(constant: Sequence[MapPart], noise: Density) -> bool:
    """Whether the noise is even, and the translates of one piece and their mirror images tile the line.

    The probability is then 1/2, with no infinite sum. That is so for each value of sign(sin(z)).
    """
    ((lo, hi, _), translates), *others = constant
    if others or not translates.fills_the_line:
        return False
    is_half_a_period = reduced(2 * (hi - lo) - translates.period) == 0
    if not (is_half_a_period and reduced(2 * lo / translates.period).is_Integer):
        return False
    return reduced(replace_free(noise.everywhere, {z: -z}) - noise.everywhere) == 0


def _log_derivatives(derivative: Orders, mass: sp.Expr) -> Orders:
    """Return g_n, the derivatives of log P, from the derivatives of a probability P and its value `mass` at w = 0.

    A probability such as a difference of erf stays whole: its powers, multiplied out, cancel beyond any precision in
    a tail. So g_n is then written as a polynomial in 1/P, such as P''/P - P'**2/P**2.
    """
    derivative = cache(derivative)
    as_one_fraction = from_ratios(lambda order: _cancelled(derivative(order) / mass))
    if not any(total.has(*_PRIMITIVES) for total in mass.atoms(sp.Add)):
        return as_one_fraction
    reciprocal = sp.Dummy(positive=True)  # 1/P
    as_polynomial = from_ratios(lambda order: multiply_out(derivative(order) * reciprocal), multiply_out)

    @cache
    def g(order: int) -> sp.Expr:
        if all(reduced(derivative(lower)) == 0 for lower in range(1, order)):  # then g_n = r_n, with no power of P
            return as_one_fraction(order)
        coefficients = sp.collect(as_polynomial(order), reciprocal, evaluate=False)
        polynomial = sp.Add(*(tidy(coefficient) * power for power, coefficient in coefficients.items()))
        # Replaced last, since a product that is too long to multiply out keeps the symbol inside its coefficient.
        return polynomial.xreplace({reciprocal: 1 / mass})

    return g


def _cancelled(ratio: sp.Expr) -> sp.Expr:
    """Return one fraction, unless the ends have so little in common that a shared denominator only swells it."""
    fraction = reduced(ratio)
    return fraction if size(fraction) <= max(_MAX_SWELLING * size(ratio), READABLE / 2) else ratio
