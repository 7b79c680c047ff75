"""The Taylor series in w of a divergence of p(·|w) from p(·|0).

With r = p(y|w)/p(y|0), each divergence is a mean φ(r) with no signal. Since E r = 1, φ can be chosen to vanish to the
second order at r = 1:

    kl          r log r - r + 1
    chi2        (r - 1)²
    hellinger   (√r - 1)²/2

Put log r = Σ g_j w^j/j! into φ, and each power of w has a polynomial in the g_j, whose mean is its coefficient. At the
index k, that of wⁿ needs the g_j up to j = n - k. For z + w with Cauchy noise, kl = w²/4 - w⁴/32 + ...

The series stops where it needs a g_j that holds a delta function, where a mean diverges, or at the power of |w| with
which probability crosses a moving edge. Under Laplace noise kl = w²/2 - |w|³/6 + ..., so order 2 is the last.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from symlr.errors import IrregularChannelError, UndecidedError
from symlr.language.symbols import w, y
from symlr.precise.context import Real, mp
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.channel.taylor import TINY, NotDifferentiableError
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.fisher.integrands import Integrands, g_symbol
from symlr.symbolic.fisher.kinks import delta_functions
from symlr.symbolic.fisher.means import Averager, DivergentMeanError, by_cases

_WEAK = 8  # decades by which the signal of the check lies below one that the channel shows clearly
_AGREEMENT = 1e-4  # of the check, relative to the last term. The next term is smaller than that one by `_WEAK` decades.
_EDGE_DIGITS = 400  # enough to see an edge move by a high power of a weak signal
_SLACK = 0.01  # in a measured power of w


class Divergence(NamedTuple):
    """A divergence as the mean of φ(r)."""

    phi: Callable[[Real], Real]
    derivative: Callable[[int], sp.Expr]  # of φ(exp(L)) at L = 0, for each order from 2 on
    needs_shared_support: bool  # whether it is infinite once p(y|w) > 0 at outputs with p(y|0) = 0


DIVERGENCES = {
    "kl": Divergence(lambda r: r * mp.log(r) - r + 1, lambda n: sp.Integer(n - 1), True),
    "chi2": Divergence(lambda r: (r - 1) ** 2, lambda n: sp.Integer(2**n - 2), True),
    "hellinger": Divergence(lambda r: (mp.sqrt(r) - 1) ** 2 / 2, lambda n: sp.S.Half - sp.Rational(1, 2**n), False),
}


class Series(NamedTuple):
    """A polynomial in w, with a condition on the parameters if it needs one."""

    polynomial: sp.Expr
    infinite_side: int | None  # the sign of w for which the divergence is infinite, so that the series does not apply


def series_terms(divergence: Divergence, index: int, order: int) -> dict[int, sp.Expr]:
    """Return the coefficient of each power of w in φ(r), up to an order.

    >>> series_terms(DIVERGENCES["kl"], index=1, order=3)
    {2: g1**2/2, 3: g1**3/3 + g1*g2/2}
    """
    logarithm = {j: g_symbol(j) / sp.factorial(j) for j in range(index, order - index + 1)}
    terms = dict.fromkeys(range(2 * index, order + 1), sp.S.Zero)
    power = logarithm  # of (log r)^m, by the power of w
    for m in range(2, order // index + 1):
        power = {n: sp.expand(sp.Add(*(g * power.get(n - j, 0) for j, g in logarithm.items()))) for n in terms}
        for n in terms:
            terms[n] += divergence.derivative(m) / sp.factorial(m) * power[n]
    return terms


def divergence_series(derivation: Derivation, others: Sequence[Derivation], name: str, order: int) -> Series:
    """Return the Taylor polynomial of a divergence up to w**order, or refuse an order that does not exist."""
    divergence, averager = DIVERGENCES[name], Averager(derivation, others)
    terms = series_terms(divergence, derivation.index, order)
    start = _where_all_exist(averager, terms, name)
    outward, edge_power = _moving_edges(start.derivation)
    if divergence.needs_shared_support and len(outward) == 2:
        raise IrregularChannelError(
            f"{name} is infinite for every w but 0, since the signal makes outputs possible that cannot occur without "
            "it. The divergence hellinger stays finite."
        )
    if edge_power < order + _SLACK:
        cause = f"the support moves with w, which adds a term in |w|**{mp.nstr(edge_power, 3).removesuffix('.0')}"
        raise _stopped(name, int(mp.ceil(edge_power - _SLACK)), cause)

    polynomial = sp.S.Zero
    if terms:
        _check(start, divergence, terms)
        case = averager.case(list(terms.values()), start)
        polynomial = by_cases([(sp.Add(*(c * w**n for n, c in zip(terms, case.formulas, strict=True))), case)])
    return Series(polynomial, outward[0] if outward and divergence.needs_shared_support else None)


def _stopped(name: str, order: int, cause: str) -> IrregularChannelError:
    return IrregularChannelError(
        f"The series of {name} has no term of order {order}: {cause}. The last order that exists is {order - 1}."
    )


def _where_all_exist(averager: Averager, terms: dict[int, sp.Expr], name: str) -> Integrands:
    """Return a point at which every term has a mean. They are tried in turn, to name the first that has none."""
    start = averager.at(next(averager.starts()))
    index = start.derivation.index
    for n, term in terms.items():
        try:
            if deltas := delta_functions(start.derivation, n - index):
                place = y - next(iter(deltas)).args[0]
                raise _stopped(name, n, f"it needs g_{n - index}, which a kink gives a delta function at y = {place}")
            start = averager.where_finite([term], start.probe.values)
        except DivergentMeanError:
            raise _stopped(name, n, "the mean in its coefficient diverges") from None
        except NotDifferentiableError:
            raise _stopped(name, n, f"it needs g_{n - index}, and p(y|w) has no derivative of that order") from None
    return start


def _weak_signal(derivation: Derivation, decades: int) -> sp.Rational:
    """Return a signal so many decades below 1, or below the one at which I w^(2k) is 1 if that is smaller."""
    unit = int(mp.log10(derivation.information) / (2 * derivation.index))
    return sp.Rational(1, 10 ** (decades + max(unit, 0)))


def _moving_edges(derivation: Derivation) -> tuple[list[int], Real]:
    """Return the signs of w that make new outputs possible, and the power of |w| at which the supports differ.

    Under gamma(a) noise, z + w has new outputs for w < 0, and their probability is of the order |w|^a.
    """
    null, moved = (derivation.model.law_at(signal) for signal in (sp.S.Zero, TINY))
    has_new_cases = len(moved.cases.formulas) != len(null.cases.formulas)
    outward: list[int] = []
    power = mp.inf
    if derivation.holds_integrals or not (has_new_cases or any(point.has(w) for point in moved.breaks)):
        return outward, power
    for side in (1, -1):
        signal = side * _weak_signal(derivation, _WEAK)
        with mp.workdps(_EDGE_DIGITS):
            weak, weaker = _unshared(derivation, signal), _unshared(derivation, signal / 10**_WEAK)
        if weaker[0]:
            outward.append(side)
        if sum(weak) and sum(weaker):
            power = min(power, mp.log10(sum(weak) / sum(weaker)) / _WEAK)
    return outward, power


def _unshared(derivation: Derivation, signal: sp.Rational) -> tuple[Real, Real]:
    """Return roughly the probability of the outputs that occur only with the signal, and of those only without it."""
    probes = [derivation.probe.extended({w: value}).unrecorded() for value in (sp.S.Zero, signal)]
    laws = [derivation.model.law_at(value) for value in (sp.S.Zero, signal)]
    gained, lost, breaks = mp.zero, mp.zero, set()
    for law, probe in zip(laws, probes, strict=True):
        breaks |= {probe.value(point) for point in (*law.breaks, *law.cases.edges)}
    if all(law.cases.pieces for law in laws):
        densities = [p.function([Cases(law.cases.pieces).piecewise()], y) for law, p in zip(laws, probes, strict=True)]
        for lo, hi in pairwise(sorted(filter(mp.isfinite, breaks))):
            if hi - lo > mp.sqrt(mp.eps) * abs(lo):  # or else they are one point, in two forms
                before, after = (density((lo + hi) / 2)[0] for density in densities)
                if before == 0 and after > 0:
                    gained += (hi - lo) * after
                elif after == 0 and before > 0:
                    lost += (hi - lo) * before
    known = [probes[0].value(stratum.lo) for stratum in derivation.strata if stratum.is_atom]
    for value, mass in laws[1].cases.atoms:
        place = probes[1].value(value)
        if not laws[0].cases.lattices and not any(mp.almosteq(place, other) for other in known):
            gained += probes[1].at(mass, y, place)
    return gained, lost


def _check(at: Integrands, divergence: Divergence, terms: dict[int, sp.Expr]) -> None:
    """Compare the series with the divergence itself at a weak signal, which takes no derivative.

    Both are summed by one coarse rule over the bulk, so that its error cancels. What is left must be far below the last
    term. A p(y|w) that holds integrals over a noise is known to too few digits for this.
    """
    derivation, probe, order = at.derivation, at.probe, max(terms)
    if derivation.holds_integrals:
        return
    signal = _weak_signal(derivation, _WEAK)
    series = at.functions(sp.Add(*(term * signal**n for n, term in terms.items())))
    last = at.bound([terms[order]])
    with mp.workdps(order * len(str(signal.q)) + 20 + int(abs(mp.log10(derivation.information)))):
        step, remainder, scale = probe.value(signal), mp.zero, mp.zero
        for stratum, *functions in zip(derivation.strata, series, last, strict=True):
            row = probe.function([stratum.weight, stratum.output, *map(stratum.along, functions)], stratum.coordinate)
            null, moved = (derivation.hellinger.density_on(stratum, value) for value in (sp.S.Zero, signal))
            for node, length in stratum.nodes(probe, step=0.9):
                weight, output, expected, size = row(node)
                if derivation.hellinger.is_at_an_edge(stratum, output) or not weight * length > _AGREEMENT**2:
                    continue
                ratio = moved(output, step)[0] / null(output, mp.zero)[0]
                remainder += weight * length * abs(divergence.phi(ratio) - expected)
                scale += weight * length * size
        # The last term may vanish, as each odd one does under a symmetric channel of even index.
        scale += derivation.information ** (mp.mpf(order) / (2 * derivation.index))
        if not remainder <= _AGREEMENT * scale * step**order:
            raise UndecidedError("The series failed its check against the divergence itself, so it is not returned.")
