"""E[f(Y)] with no signal as an exact expression: closed where a rule applies, else an integral or a sum.

The expectation is a sum of one share for each stratum. For max(z + w, 0) with normal noise, the atom at 0 has the
share P(Y = 0) f(0), and the half line has ∫ p(z) f(z) dz over z > 0. Each share takes the first of these forms that it
can:

1. a closed form from `closed/`, if it is fit to read;
2. the closed form of some of its terms and one integral or sum of the rest, if that is shorter than the third;
3. the integral or the sum as it stands, in the law's standard variable.

The first two are proposals, which `Derivation.exact_mean` checks by quadrature.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from symlr.language.laws import Distribution
from symlr.language.symbols import w, z
from symlr.precise.nodes import BOUND, MarginalNode
from symlr.precise.quadrature import Peak
from symlr.symbolic.algebra.implicit import Integral, Sum, is_closed
from symlr.symbolic.algebra.polish import common_factor_out
from symlr.symbolic.algebra.terms import READABLE, like_terms, merge_exponentials
from symlr.symbolic.algebra.tidy import multiply_out, reduced, size, tidy
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.closed.integrals import definite, is_hopeless
from symlr.symbolic.closed.standard import StandardVariable, standard_variable
from symlr.symbolic.closed.summation import closed_sum
from symlr.symbolic.closed.sums import polynomial_mean, recurrent_mean
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.probe import Probe

_PAGE = 1500  # characters
_MAX_GROWTH = 2  # a closed form longer than a page is kept only within this factor of the integral that it closes
_MAX_TERMS = 10  # different functions of the variable that are tried one by one, when their sum does not close


class _Share(NamedTuple):
    """The integral of ``weight * f`` over x from `lo` to `hi`, or its sum over the whole numbers."""

    weight: sp.Expr
    f: sp.Expr
    x: sp.Symbol
    lo: sp.Expr
    hi: sp.Expr
    discrete: bool

    @classmethod
    def of(cls, stratum: Stratum, f: sp.Expr) -> "_Share":
        """Return a stratum's share of the expectation of f, in its coordinate."""
        return cls(stratum.weight, stratum.along(f), stratum.coordinate, stratum.start, stratum.end, stratum.discrete)

    @property
    def standard_variable(self) -> StandardVariable | None:
        """The variable in which the weight holds the fewest parameters, unless that is x."""
        return None if self.discrete else standard_variable(self.weight, self.x, self.lo, self.hi)

    def standardised(self) -> "_Share":
        """Return the same share in the standard variable."""
        variable = self.standard_variable if is_closed(self.f) else None
        if variable is None:
            return self
        weight, f = variable.scale * variable.rewritten(self.weight), variable.rewritten(self.f)
        constant, weight = weight.as_independent(BOUND, as_Add=False)
        return _Share(
            sp.powsimp(constant, combine="exp") * weight,
            f,
            BOUND,
            variable.at(self.lo),
            variable.at(self.hi),
            discrete=False,
        )

    def written(self) -> sp.Expr:
        """Return the share as it stands, with its constant factor in front."""
        constant, rest = (self.weight * self.f).as_independent(self.x, as_Add=False)
        if constant == 0:
            return constant
        if self.x == BOUND:
            rest = merge_exponentials(rest)
        return constant * (Sum if self.discrete else Integral)(rest, (self.x, self.lo, self.hi))

    def closed(self, probe: Probe) -> sp.Expr | None:
        """Return the share in closed form, if a rule finds one that is fit to read."""
        term, ends = self.weight * self.f, (self.lo, self.hi)
        found = closed_sum(term, self.x, *ends, probe) if self.discrete else definite(term, self.x, ends, ends, probe)
        if found is None or size(found) <= READABLE:
            return found
        # In characters, since `size` counts a number of thirty digits as one symbol.
        return found if len(str(tidy(found))) <= max(_PAGE, _MAX_GROWTH * len(str(term))) else None


def as_written(stratum: Stratum, f: sp.Expr) -> sp.Expr:
    """Return the stratum's share of the expectation of f, with nothing evaluated."""
    if stratum.is_atom:
        return stratum.weight * stratum.along(f)
    return _Share.of(stratum, f).standardised().written()


def standard_peaks(stratum: Stratum, probe: Probe) -> list[Peak]:
    """Return where the stratum's standard variable has its mass, if `as_written` uses one."""
    variable = _Share.of(stratum, sp.S.One).standard_variable
    if variable is None:
        return []
    location, scale = probe.value(variable.location), probe.value(variable.scale)
    return [Peak((centre - location) / scale, width / scale) for centre, width in stratum.peaks]


def evaluated_parts(
    strata: Sequence[Stratum],
    functions: Sequence[sp.Expr],
    law: Distribution,
    probe: Probe,
    index: int | None = None,
) -> Iterator[tuple[list[int], sp.Expr]]:
    """Yield the shares that a rule simplifies, each after the strata it covers.

    With `index`, the functions are the squared score, for which there are two more routes: `_against_the_noise` and
    `_by_curvature`.
    """
    parts = _by_strata(strata, functions, law, probe, index)
    if index == 1 and all(s.discrete for s in strata) and any(map(_digammas, strata, functions)):
        return _by_curvature(list(parts), strata, functions, probe)
    return parts


def shortest_total(terms: Sequence[sp.Expr]) -> sp.Expr:
    """Add the terms, over one denominator or each on its own."""
    return min(tidy(sp.Add(*terms)), sp.Add(*map(tidy, terms)), key=size)


def _by_strata(
    strata: Sequence[Stratum], functions: Sequence[sp.Expr], law: Distribution, probe: Probe, index: int | None
) -> Iterator[tuple[list[int], sp.Expr]]:
    """Yield what `evaluated_parts` does, taking the strata in turn."""
    lossless = []
    for i, (stratum, f) in enumerate(zip(strata, functions, strict=True)):
        if stratum.is_atom or f == 0:
            yield [i], _on_an_atom(stratum.weight * stratum.along(f), probe)
        elif index and not stratum.discrete and stratum.lossless_branches(index):
            lossless.append(i)
        else:
            share = _Share.of(stratum, f)
            term = _under_a_whole_law(share, law, probe) if len(strata) == 1 else None
            if term is None:
                term = _simplified(share, probe)
            if term is not None:
                yield [i], term
    if index and lossless and (term := _against_the_noise([strata[i] for i in lossless], index, probe)) is not None:
        yield lossless, term


def _on_an_atom(share: sp.Expr, probe: Probe) -> sp.Expr:
    """Return an atom's share, with a closed form for each sum over a count that it holds, as in min(poisson(m), 3)."""
    closed_forms = {}
    for total in share.atoms(sp.Sum):
        if isinstance(total, MarginalNode) and total.free_symbols <= set(probe.values):
            n, first, last = total.limits[0]
            closed = _Share(sp.S.One, total.function, n, first, last, discrete=True).closed(probe)
            closed_forms[total] = total if closed is None else tidy(closed)
    return tidy(share.xreplace(closed_forms))


def _simplified(share: _Share, probe: Probe) -> sp.Expr | None:
    """Return a share in closed form, or else closed in part."""
    closed = share.closed(probe)
    return _closed_in_part(share.standardised(), probe) if closed is None else closed


def _under_a_whole_law(share: _Share, law: Distribution, probe: Probe) -> sp.Expr | None:
    """Average a polynomial under a count that is all of the law of Y, whose masses are thus known to add up to 1."""
    if not (share.discrete and law.discrete and share.f.is_polynomial(share.x)):
        return None
    if law.name and (share.x, share.lo) == (law.variable, law.lo):  # no other rule serves a beta-binomial law
        return polynomial_mean(share.f, law.subs({w: sp.S.Zero}))
    closed = share.closed(probe)
    # A recurrence needs no formula for the total, which a Poisson law that is kept from 20 on does not have.
    return recurrent_mean(share.f, share.weight, share.x, share.lo) if closed is None else closed


def _closed_in_part(share: _Share, probe: Probe) -> sp.Expr | None:
    """Return the closed form of those terms of f that have one, plus one integral or sum of the others.

    For a negative binomial law, E[a + b Y − ψ′(r + Y)] becomes a + b m − Σ p(y) ψ′(r + y). The result is None unless it
    is shorter than the share as it stands.
    """
    if size(share.f) > READABLE or not is_closed(share.weight * share.f):
        return None
    as_it_stands = share.written()
    share = _multiplied_out(share)
    coefficients = like_terms(sp.Add.make_args(share.f), share.x)
    if not 1 < len(coefficients) <= _MAX_TERMS:
        return None

    closed, left = [], []
    for function, constant in coefficients.items():
        is_worth_trying = share.discrete or not is_hopeless(share.weight * function, share.x)
        found = share._replace(f=function).closed(probe) if is_worth_trying else None
        if found is None:
            left.append(tidy(constant) * function)
        else:
            closed.append(constant * found)
    if not closed:
        return None
    term = merge_exponentials(share.weight * common_factor_out(sp.Add(*left)))
    total = tidy(sp.Add(*closed)) + share._replace(weight=sp.S.One, f=term).written()
    return total if not left or size(total) < size(as_it_stands) else None


def _multiplied_out(share: _Share) -> _Share:
    """Return the share with f as a sum of terms, unless they would all have a sum below the line, as in a mixture.

    A skew normal law has 1 + erf below the line and in its weight, so its terms are taken in powers of that.
    """
    powers = share.f.rewrite(sp.erfc, sp.erf).atoms(sp.Pow)
    below = list({p.base for p in powers if p.exp.is_negative and p.base.is_Add and p.base.has(share.x)})
    if not below:
        return share._replace(f=multiply_out(share.f))
    errors, t = below[0].atoms(sp.erf), sp.Dummy()
    if len(below) > 1 or len(errors) > 1:
        return share
    form = linear_form(below[0].xreplace(dict.fromkeys(errors, t)), t)
    if not errors or form is None or sp.Tuple(*form).has(share.x):
        return share
    in_t = (share.weight * share.f).rewrite(sp.erfc, sp.erf).xreplace({errors.pop(): (t - form[1]) / form[0]})
    terms = [merge_exponentials(term) for term in sp.Add.make_args(multiply_out(in_t))]
    return share._replace(weight=sp.S.One, f=sp.Add(*terms).xreplace({t: below[0]}))


def _against_the_noise(strata: Sequence[Stratum], index: int, probe: Probe) -> sp.Expr | None:
    """Return the information of strata on which the map loses none: the noise's own r_k/k!, squared and averaged.

    The two branches of abs(z + w) thus give one integral over the whole line, which is simpler than its halves.
    """
    branches = [branch for stratum in strata for branch in stratum.lossless_branches(index) or ()]
    joined: list[_Share] = []
    for (lo, hi, density), ratio in sorted(branches, key=lambda branch: probe.value(branch[0].lo)):
        share = _Share(density, tidy(ratio / sp.factorial(index)) ** 2, z, lo, hi, discrete=False)
        if joined and joined[-1][:2] == share[:2] and probe.decide_order(joined[-1].hi, lo) == 0:
            share = share._replace(lo=joined.pop().lo)
        joined.append(share)
    terms = []
    for share in joined:
        term = _simplified(share, probe) if len(joined) == 1 else share.closed(probe)
        if term is None:
            return None
        terms.append(term)
    return sp.Add(*terms)


def _digammas(stratum: Stratum, f: sp.Expr) -> list[sp.Expr]:
    """Return the functions ψ of the coordinate that f holds."""
    found = stratum.along(f).atoms(sp.polygamma)
    return [psi for psi in sp.ordered(found) if psi.args[0] == 0 and psi.has(stratum.coordinate)]


def _by_curvature(
    parts: list[tuple[list[int], sp.Expr]], strata: Sequence[Stratum], squares: Sequence[sp.Expr], probe: Probe
) -> Iterator[tuple[list[int], sp.Expr]]:
    """Yield the information of a count as −E[g_2] if that is shorter than E[g_1²], and else the `parts` of the latter.

    The score of a negative binomial law in its size r holds ψ(r + y). Its square does not close, while g_2 is linear in
    ψ′(r + y). If r is not linear in w, g_2 also holds a multiple of g_1. That has mean zero, and is taken off.
    """
    covered = [i for members, _ in parts for i in members]
    others = [as_written(strata[i], squares[i]) for i in range(len(strata)) if i not in covered]
    by_squares = sp.Add(*(term for _, term in parts), *others)
    if not is_closed(by_squares):
        lattice, psi = next((s, psi) for s, f in zip(strata, squares, strict=True) for psi in _digammas(s, f))
        t = sp.Dummy()
        in_first, in_second = (lattice.along(lattice.g(order)).xreplace({psi: t}).diff(t) for order in (1, 2))
        multiple = reduced(in_second / in_first)
        if multiple.has(lattice.coordinate, t):
            multiple = sp.S.Zero
        terms = []
        for stratum in strata:
            f = tidy(multiple * stratum.g(1) - stratum.g(2))
            term = None if stratum.is_atom else _simplified(_Share.of(stratum, f), probe)
            terms.append(as_written(stratum, f) if term is None else term)
        if size(total := sp.Add(*terms)) < size(by_squares):
            parts = [(list(range(len(strata))), total)]
    yield from parts
