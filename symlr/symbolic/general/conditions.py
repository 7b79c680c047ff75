"""When the index of a general channel rises: "p is even" for ``abs(z + w)``, or "f'(0) = 0" for ``z + f(w)``.

It rises where the score vanishes at every output. Two kinds of cause are sought: a constant factor of the score that
can be zero, and a few further assumptions that make it zero together. The list need not be complete, since a function
can be special in endless ways. Where the score vanishes, the general information is 0, and so is not misleading.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import sympy as sp

from symlr.errors import InputError
from symlr.language.arbitrary import Applied, ArbitraryFunction, KnownValue, with_calls_replaced
from symlr.language.declarations import with_value
from symlr.language.symbols import parameters_of, w, y
from symlr.precise.context import mp
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import factored
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.maps.linear import linear_form

_MAX_JOINT = 3  # assumptions that must hold together
_VANISHED = 1e-18  # the share of its size that is left of a score that has vanished
_POINTS = 3  # of each stratum, at which that is tested


class _Candidate(NamedTuple):
    """A further assumption: its words, and how it changes a formula."""

    words: str
    applied: Callable[[sp.Expr], sp.Expr]


def when_the_index_rises(derivation: Derivation) -> list[str]:
    """Return conditions under each of which the score vanishes."""
    return list(dict.fromkeys([*_vanishing_factors(derivation), *_vanishing_assumptions(derivation)]))


def when_the_score_is_singular(derivation: Derivation) -> list[str]:
    """Return an equation for each constant by which the score divides, as it does by f(0) for ``z*f(w)``."""
    factors = set().union(*(_constant_factors(1 / score) for score in derivation.scores_in_y if score != 0))
    return list(_equations(factors, derivation))


def _vanishing_factors(derivation: Derivation) -> Iterator[str]:
    """Yield an equation for each constant factor that the score has on every stratum, such as f'(0) = 1."""
    factors = [_constant_factors(score) for score in derivation.scores_in_y if score != 0]
    return _equations(set.intersection(*factors), derivation)


def _equations(factors: set[sp.Expr], derivation: Derivation) -> Iterator[str]:
    """Yield an equation for the vanishing of each factor, unless the assumptions rule that out."""
    strict = [c for c in derivation.statement.constraints if isinstance(c, sp.Lt | sp.Gt | sp.Ne)]
    ruled_out = {sign * (c.lhs - c.rhs) for c in strict for sign in (1, -1)}
    for factor in sp.ordered(factors):
        is_probability = factor.has(sp.erf, sp.erfc) or any(call.order < 0 for call in factor.atoms(Applied))
        if not (factor.is_nonzero or is_probability or factor in ruled_out):
            right = sp.Add(*(term for term in sp.Add.make_args(factor) if term.could_extract_minus_sign()))
            yield f"{factor - right} = {-right}"


def _constant_factors(score: sp.Expr) -> set[sp.Expr]:
    """Return the factors of a numerator that hold parameters or functions and no y, each with one of its signs."""
    found = set()
    for factor in sp.Mul.make_args(factored(score)):
        base, exponent = factor.as_base_exp()
        if exponent.is_positive and parameters_of(base) and not base.has(y):
            found.add(-base if base.could_extract_minus_sign() else base)
    return found


def _vanishing_assumptions(derivation: Derivation) -> Iterator[str]:
    """Yield each smallest set of candidates under which the score is zero, in numbers."""
    scores = [s.along(score) for s, score in zip(derivation.strata, derivation.scores, strict=True)]
    candidates = list(_candidates(derivation, sp.Tuple(*scores)))
    sufficient: list[set[str]] = []
    for count in range(1, _MAX_JOINT + 1):
        for chosen in combinations(candidates, count):
            words = [candidate.words for candidate in chosen]
            if not any(fewer <= set(words) for fewer in sufficient) and _vanishes(derivation, scores, chosen):
                sufficient.append(set(words))
                yield " and ".join(words)


def _candidates(derivation: Derivation, scores: sp.Tuple) -> Iterator[_Candidate]:
    """Yield the parity of each function of the noise, and the vanishing of each value and of each parameter."""
    nodes = list(sp.ordered(scores.atoms(Applied)))
    stated = sp.Tuple(*derivation.statement.expressions).atoms(Applied)
    for function in derivation.statement.functions:
        points = sp.Tuple(*(node.point for node in stated if node.function == function))
        is_of_the_noise = points.free_symbols - {w, *derivation.statement.parameters}
        if is_of_the_noise and not (function.parity or function.direction):
            even = partial(_changed, function.name, lambda f: replace(f, parity=1))
            yield _Candidate(f"{function.name} is even", even)
    for node in nodes:
        if node.point.is_number and not node.is_nonzero:
            known = KnownValue(node.order, node.point, sp.S.Zero)
            yield _Candidate(f"{node} = 0", partial(_changed, node.function.name, partial(with_value, known=known)))
    for symbol in parameters_of(scores):
        if not symbol.is_nonzero:
            yield _Candidate(f"{symbol} = 0", partial(replace_free, mapping={symbol: sp.S.Zero}))
    yield from _folds_at_zero(derivation)


def _folds_at_zero(derivation: Derivation) -> Iterator[_Candidate]:
    """Yield the values that move a fold to z = 0, about which a noise may be even: f(0) = 1 for abs(z + f(w) - 1)."""
    folded = [stratum for stratum in derivation.strata if len(stratum.points) > 1]
    for end in dict.fromkeys(end for stratum in folded for end in (stratum.start, stratum.end)):
        unknowns = list(sp.ordered(end.atoms(Applied))) or parameters_of(end)
        if not unknowns:
            continue
        unknown, stand_in = unknowns[0], sp.Dummy(real=True)
        slope, offset = linear_form(end.xreplace({unknown: stand_in}), stand_in) or (1, 0)
        if offset != 0:  # the value 0 is a candidate already
            value = -offset / slope
            yield _Candidate(f"{unknown} = {value}", partial(replace_free, mapping={unknown: value}))


def _changed(name: str, change: Callable[[ArbitraryFunction], ArbitraryFunction], formula: sp.Expr) -> sp.Expr:
    """Return a formula in which more is assumed of one function."""

    def again(call: Applied, point: sp.Expr) -> sp.Expr:
        function = change(call.function) if call.function.name == name else call.function
        return function(point, call.order)

    return with_calls_replaced(formula, again)


def _vanishes(derivation: Derivation, scores: Sequence[sp.Expr], chosen: Sequence[_Candidate]) -> bool:
    """Whether the score is zero on every stratum under these assumptions, and the others allow them."""
    probe = derivation.probe
    try:
        changed = sp.Tuple(sp.Tuple(*scores), sp.Tuple(*derivation.statement.constraints))
        for candidate in chosen:
            changed = candidate.applied(changed)
        if changed.has(sp.nan, sp.zoo) or sp.false in changed[1]:
            return False
        for stratum, before, after in zip(derivation.strata, scores, changed[0], strict=True):
            both = probe.function([before, after], stratum.coordinate)
            nodes = [node for node, _ in stratum.nodes(probe, step=0.9)]
            for node in nodes[max(0, len(nodes) // 2 - 1) :][:_POINTS]:
                old, new = both(node)
                if mp.isnan(new) or abs(new) > _VANISHED * abs(old):
                    return False
    except InputError:  # the assumptions contradict each other
        return False
    return True
