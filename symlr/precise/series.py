"""Sums over the integers, also when the terms fall only like a power."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import comb

from symlr.precise.context import NoConvergenceError, Real, mp
from symlr.precise.quadrature import Peak, integrate

Terms = Callable[[Real], Sequence[Real]]

MAX_TERMS = 200_000
_SMOOTH_FROM = 128  # steps into a tail, from which its terms may vary slowly enough to be integrated
_LOST_BITS = 24  # by which two estimates of a tail may differ


def add_up(f: Terms, first: Real, last: Real, peaks: Sequence[Peak]) -> tuple[list[Real], list[Real]]:
    """Return the sums of the components of `f` from `first` to `last`, and the sums of their moduli.

    Every term within a few widths of the peaks is taken; the rest are followed until they are negligible.
    """
    peaks = peaks or [Peak(mp.zero, mp.one)]
    start = int(min(max(mp.floor(min(c - 3 * s for c, s in peaks)) - 1, first), last))
    stop = int(min(max(mp.ceil(max(c + 3 * s for c, s in peaks)) + 1, first), last))
    if stop - start > MAX_TERMS:
        raise NoConvergenceError(f"A sum needs more than {MAX_TERMS} terms.")
    columns = list(zip(*(f(mp.mpf(n)) for n in range(start, stop + 1)), strict=True))
    totals = [mp.fsum(column) for column in columns]
    moduli = [mp.fsum(column, absolute=True) for column in columns]
    if not all(map(mp.isfinite, moduli)):  # the tails are left out, so a finite total would be wrong
        return [mp.nan if mp.isfinite(total) else total for total in totals], moduli
    middle = (start + stop) // 2
    for edge, limit, direction in ((start, first, -1), (stop, last, 1)):
        for i, tail in enumerate(_tail(f, edge, limit, direction, abs(edge - middle) + 1, moduli)):
            totals[i] += tail
            moduli[i] += abs(tail)
    return totals, moduli


def _tail(f: Terms, edge: int, limit: Real, direction: int, reach: int, scale: Sequence[Real]) -> list[Real]:
    totals = [mp.zero] * len(scale)
    sizes: list[Real] = []
    earlier: list[Real] | None = None  # the estimate by an integral from half as far out
    for steps in range(1, MAX_TERMS):
        n = edge + direction * steps
        if direction * (n - limit) > 0:
            return totals
        terms = f(mp.mpf(n))
        if not all(map(mp.isfinite, terms)):
            return [mp.nan] * len(scale)
        totals = [total + term for total, term in zip(totals, terms, strict=True)]
        sizes.append(max((abs(t) / (s + abs(a)) for t, s, a in zip(terms, scale, totals, strict=True) if t), default=0))
        if steps > 1 and max(sizes[-2:]) * (reach + steps) < mp.eps:
            return totals
        slow = steps >= 8 and sizes[-1] > sizes[-2] / 8
        if slow and steps >= reach and steps & (steps - 1) == 0 and mp.isinf(limit):
            floors = [s + abs(total) for s, total in zip(scale, totals, strict=True)]
            if rest := _extrapolate(f, n, direction, reach + steps, floors):
                return [total + more for total, more in zip(totals, rest, strict=True)]
            if steps >= _SMOOTH_FROM and (rest := _by_integral(f, n + direction, direction, reach + steps)):
                # Two estimates agree only if the integral between their starts matches the terms there.
                estimate = [total + more for total, more in zip(totals, rest, strict=True)]
                pairs = zip(estimate, earlier or [], floors, strict=False)
                if earlier and all(abs(a - b) <= mp.eps * 2**_LOST_BITS * size for a, b, size in pairs):
                    return estimate
                earlier = estimate
    raise NoConvergenceError(f"A sum did not settle within {MAX_TERMS} terms.")


def _order() -> int:
    """Return the order of finite difference that a smooth tail needs for the working precision."""
    return int(0.62 * mp.dps) + 4


def _by_integral(f: Terms, first: int, direction: int, offset: int) -> list[Real] | None:
    """Sum the terms from `first` outwards by Gregory's formula, Σ f = ∫ f + Σ_k G_(k+1) Δ^k f, or return None.

    It serves where Levin's transform does not, as for exp(-n**(1/3)). The G_k are the coefficients of x/log(1 + x).
    """
    digits, order = mp.dps - 5, _order()
    try:
        totals = integrate(lambda t: f(first + direction * t), mp.zero, mp.inf, [Peak(mp.zero, mp.mpf(offset))], digits)
    except NoConvergenceError:
        return None
    with mp.workprec(mp.prec + order):  # each difference cancels a bit
        differences, gregory = [f(mp.mpf(first + direction * j)) for j in range(order)], [mp.one]
        for k in range(1, order + 1):
            gregory.append(mp.fsum((-1) ** (j + 1) * gregory[k - j] / (j + 1) for j in range(1, k + 1)))
            totals = [total + gregory[k] * delta for total, delta in zip(totals, differences[0], strict=True)]
            differences = [[b - a for a, b in zip(*rows, strict=True)] for rows in pairwise(differences)]
    return totals


def _extrapolate(f: Terms, edge: int, direction: int, offset: int, scale: Sequence[Real]) -> list[Real] | None:
    """Sum the terms beyond `edge` by Levin's u transform, or return None if two orders of it disagree."""
    order, tolerance = _order(), mp.eps * 2**_LOST_BITS
    # The transform is a high finite difference, which cancels about this many bits.
    with mp.workprec(mp.prec + int(order * (2.5 + mp.log(1 + offset / order, 2)))):
        rows = [f(mp.mpf(edge + direction * (j + 1))) for j in range(order + 1)]
        sums = []
        for terms, size in zip(zip(*rows, strict=True), scale, strict=True):
            if max(map(abs, terms)) * offset <= size * tolerance:
                sums.append(mp.fsum(terms))
                continue
            if not all(term and mp.isfinite(term) for term in terms):
                return None
            rough, fine = _levin(terms[:-2], offset), _levin(terms, offset)
            if abs(rough - fine) > tolerance * size:
                return None
            sums.append(fine)
    return sums


def _levin(terms: Sequence[Real], offset: int) -> Real:
    k = len(terms) - 1
    partial = numerator = denominator = mp.zero
    for j, term in enumerate(terms):
        partial += term
        weight = (-1) ** j * comb(k, j) * (offset + j) ** (k - 2) / term
        numerator += weight * partial
        denominator += weight
    return numerator / denominator
