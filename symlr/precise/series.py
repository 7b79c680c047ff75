"""Sums over the integers, also when the terms fall only like a power.

A mean over a count is such a sum, and so is a density that is folded, as that of mod(Z, 1) is. The terms around the
peaks are added one by one. Each tail is then followed until it is negligible, or else, if it falls slowly as under
Cauchy noise, it is extrapolated by Levin's transform or integrated by Gregory's formula.

>>> totals, _ = add_up(lambda n: [1 / n**2], mp.one, mp.inf, peaks=[])
>>> mp.nstr(totals[0] / mp.pi**2, 15)
'0.166666666666667'
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import comb, inf

from symlr.precise.context import NoConvergenceError, Real, magnitude, mp
from symlr.precise.quadrature import Peak, integrate

Terms = Callable[[Real], Sequence[Real]]  # from n to the n-th term of each of several sums

MAX_TERMS = 200_000
LOST_BITS = 24  # the last bits that a sum may lack, by which two estimates of a tail may differ
_BULK_WIDTHS = 3  # every term this near to a peak is taken, however small: the next may be large
_SLOW_BITS = 2  # a tail whose terms fall by no more bits than this each is worth extrapolating
_SMOOTH_FROM = 128  # terms into a tail, from which they may vary slowly enough to be integrated


def add_up(f: Terms, first: Real, last: Real, peaks: Sequence[Peak]) -> tuple[list[Real], list[Real]]:
    """Return the sums of the components of `f` from `first` to `last`, and the sums of their moduli."""
    peaks = peaks or [Peak(mp.zero, mp.one)]
    lowest = mp.floor(min(centre - _BULK_WIDTHS * width for centre, width in peaks)) - 1
    highest = mp.ceil(max(centre + _BULK_WIDTHS * width for centre, width in peaks)) + 1
    start, stop = (int(min(max(n, first), last)) for n in (lowest, highest))
    if stop - start > MAX_TERMS:
        raise NoConvergenceError(f"A sum needs more than {MAX_TERMS} terms.")

    rows = [f(mp.mpf(n)) for n in range(start, stop + 1)]
    columns = list(zip(*rows, strict=True))
    totals = [mp.fsum(column) for column in columns]
    moduli = [mp.fsum(column, absolute=True) for column in columns]
    if not all(map(mp.isfinite, moduli)):  # the tails are left out, so a finite total would be wrong
        return [mp.nan if mp.isfinite(total) else total for total in totals], moduli

    middle = (start + stop) // 2
    for edge, limit, direction in ((start, first, -1), (stop, last, 1)):
        tails = _tail(f, edge, limit, direction, abs(edge - middle) + 1, moduli)
        totals = _added(totals, tails)
        moduli = _added(moduli, [abs(tail) for tail in tails])
    return totals, moduli


def _added(a: Sequence[Real], b: Sequence[Real]) -> list[Real]:
    return [x + y for x, y in zip(a, b, strict=True)]


def _tail(f: Terms, edge: int, limit: Real, direction: int, offset: int, bulk: Sequence[Real]) -> list[Real]:
    """Return the sums of the terms beyond `edge`, as far as `limit`.

    `offset` is the distance of the edge from the middle of the mass, and `bulk` the sums of the moduli inside it.
    """
    columns: list[list[Real]] = [[] for _ in bulk]  # the terms so far, of each sum
    sizes = list(map(magnitude, bulk))  # of each sum, in bits: that of its bulk, or of a term if one is larger
    last_share, negligible = inf, -mp.prec
    last_estimate: list[Real] | None = None  # by an integral, from half as far out
    reach = max(direction * (limit - edge), 0)  # the number of terms
    for count in range(1, MAX_TERMS if reach >= MAX_TERMS else int(reach) + 1):
        n, distance = edge + direction * count, offset + count
        share = -inf  # the greatest ratio of a term to its sum, in bits
        for i, term in enumerate(f(mp.mpf(n))):
            columns[i].append(term)
            size = magnitude(term)
            if size > -inf:
                sizes[i] = max(sizes[i], size)
                share = max(share, size - sizes[i])
            elif not mp.isfinite(term):
                return [mp.nan] * len(bulk)

        # Terms like 1/n² leave a rest of about n times the last. Two are looked at, since one may vanish by chance.
        if max(last_share, share) + distance.bit_length() <= negligible:
            return list(map(mp.fsum, columns))
        is_slow = share >= last_share - _SLOW_BITS
        last_share = share

        # An estimate of the rest is dear, so it is tried only each time that the count has doubled.
        is_due = count >= max(8, offset) and count.bit_count() == 1
        if not (is_slow and is_due and mp.isinf(limit)):
            continue
        totals = list(map(mp.fsum, columns))
        scales = [inside + abs(total) for inside, total in zip(bulk, totals, strict=True)]
        if rest := _by_levin(f, n, direction, distance, scales):
            return _added(totals, rest)
        if count >= _SMOOTH_FROM and (rest := _by_gregory(f, n + direction, direction, distance)):
            # Two estimates agree only if the integral between their starts matches the terms there.
            estimate = _added(totals, rest)
            if last_estimate and all(map(_agree, estimate, last_estimate, scales)):
                return estimate
            last_estimate = estimate
    if reach < MAX_TERMS:
        return list(map(mp.fsum, columns))
    raise NoConvergenceError(f"A sum did not settle within {MAX_TERMS} terms.")


def _agree(a: Real, b: Real, scale: Real) -> bool:
    return bool(abs(a - b) <= mp.eps * 2**LOST_BITS * scale)


def _order() -> int:
    """Return the order of finite difference that a smooth tail needs for the working precision."""
    return int(0.62 * mp.dps) + 4


def _by_gregory(f: Terms, first: int, direction: int, distance: int) -> list[Real] | None:
    """Sum the terms from `first` outwards by Gregory's formula, Σ f = ∫ f + Σ_k G_(k+1) Δ^k f, or return None.

    It serves where Levin's transform does not, as for exp(-n**(1/3)). The G_k are the coefficients of x/log(1 + x).
    """
    order = _order()
    peak = Peak(mp.zero, mp.mpf(distance))  # a slow tail changes on the scale of its distance from the mass
    try:
        totals = integrate(lambda t: f(first + direction * t), mp.zero, mp.inf, [peak], mp.dps - 5)
    except NoConvergenceError:
        return None
    with mp.workprec(mp.prec + order):  # each difference cancels a bit
        differences = [f(mp.mpf(first + direction * j)) for j in range(order)]
        gregory = [mp.one]
        for k in range(1, order + 1):
            gregory.append(mp.fsum((-1) ** (j + 1) * gregory[k - j] / (j + 1) for j in range(1, k + 1)))
            totals = _added(totals, [gregory[k] * difference for difference in differences[0]])
            differences = [_added(after, [-term for term in before]) for before, after in pairwise(differences)]
    return totals


def _by_levin(f: Terms, edge: int, direction: int, distance: int, scales: Sequence[Real]) -> list[Real] | None:
    """Sum the terms beyond `edge` by Levin's u transform, or return None if two orders of it disagree."""
    order, tolerance = _order(), mp.eps * 2**LOST_BITS
    cancelling_bits = int(order * (2.5 + mp.log(1 + distance / order, 2)))  # the transform is a high finite difference
    with mp.workprec(mp.prec + cancelling_bits):
        rows = [f(mp.mpf(edge + direction * (j + 1))) for j in range(order + 1)]
        sums = []
        for terms, scale in zip(zip(*rows, strict=True), scales, strict=True):
            if max(map(abs, terms)) * distance <= scale * tolerance:  # this sum has ended already
                sums.append(mp.fsum(terms))
                continue
            if not all(term and mp.isfinite(term) for term in terms):
                return None
            rough, fine = _levin(terms[:-2], distance), _levin(terms, distance)
            if abs(rough - fine) > tolerance * scale:
                return None
            sums.append(fine)
    return sums


def _levin(terms: Sequence[Real], distance: int) -> Real:
    """Return Σ c_j s_j / Σ c_j over the partial sums s_j, with c_j = (-1)^j C(k, j) (distance + j)^(k-2) / term_j."""
    k = len(terms) - 1
    partial = numerator = denominator = mp.zero
    for j, term in enumerate(terms):
        partial += term
        weight = (-1) ** j * comb(k, j) * (distance + j) ** (k - 2) / term
        numerator += weight * partial
        denominator += weight
    return numerator / denominator
