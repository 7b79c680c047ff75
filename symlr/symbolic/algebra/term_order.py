"""The order and grouping in which a person writes a formula. The text and the LaTeX printer share it."""

from collections.abc import Iterable
from itertools import count
from math import lcm
from typing import NamedTuple

import sympy as sp

_VARIABLES = {"y": 0, "Y": 0, "z": 1, "Z": 1, "x": 1, "w": 3}  # which comes first in a sum
_BOUND, _PARAMETER, _CONSTANT = 2, 4, 5
_EVEN = (sp.Abs, sp.cos, sp.cosh, sp.sec, sp.sech)
_ODD = (sp.sin, sp.tan, sp.sinh, sp.tanh, sp.atan, sp.asinh, sp.erf)


class Probability(sp.Function):
    """A function such as Φ, which is written beside the number in a sum: 1 − Φ(t) + t φ(t)."""


class SplitProduct(NamedTuple):
    """A product as its sign and its factors above and below the line."""

    negative: bool
    top: list[sp.Expr]
    bottom: list[sp.Expr]


def _rank(e: sp.Basic) -> int:
    ranks = (_BOUND if s.is_Dummy else _VARIABLES.get(s.name, _PARAMETER) for s in e.free_symbols)
    return min(ranks, default=_CONSTANT)


def varies(e: sp.Basic) -> bool:
    """Whether e holds a variable, and not only parameters."""
    return _rank(e) < _PARAMETER


def _is_negative(term: sp.Expr) -> bool:
    return bool(term.as_coeff_Mul()[0].is_negative)


def _ranked(total: sp.Expr) -> list[sp.Expr]:
    # sympy's own order evaluates each constant term, which for a long one is slow.
    ordered = total.as_ordered_terms() if total.free_symbols else sorted(total.args, key=lambda t: not t.is_Rational)
    if not any(isinstance(term.as_coeff_Mul()[1], Probability) for term in ordered):
        return sorted(ordered, key=_rank)
    probabilities = [term for term in ordered if isinstance(term.as_coeff_Mul()[1], Probability) or term.is_Rational]
    probabilities.sort(key=lambda term: (_is_negative(term), term.is_Rational))
    others = sorted((term for term in ordered if term not in probabilities), key=lambda term: term.has(Probability))
    ahead = [term for term in others if _rank(term) < min(map(_rank, probabilities))]
    return [*ahead, *probabilities, *(term for term in others if term not in ahead)]


def terms(total: sp.Expr) -> list[tuple[bool, sp.Expr]]:
    """Return the terms of a sum as (is it subtracted, its size): variables first, and no leading minus if avoidable."""
    ordered = _ranked(total)
    if len(ordered) == 2 and ordered[1] == 1 and (ordered[0].has(sp.exp, sp.erf) or fraction(ordered[0]).bottom):
        ordered.reverse()  # 1 + exp(-y), 1 + y**2/nu
    lead = next((i for i, term in enumerate(ordered) if not _is_negative(term)), 0)
    ordered.insert(0, ordered.pop(lead))
    return [(True, -term) if _is_negative(term) else (False, term) for term in ordered]


def oriented(e: sp.Expr) -> sp.Expr:
    """Return e or -e, for a place where the sign does not matter: ``y - m`` and not ``m - y``."""
    if e.is_Add and _is_negative(_ranked(e)[0]) and 1 not in e.args:
        return -e
    if e.is_Mul:
        return sp.Mul(*(oriented(factor) for factor in e.args))
    return e


def with_odd_functions_turned(e: sp.Basic) -> sp.Basic:
    """Return e with ``sin(y - m)``, which sympy writes as ``-sin(m - y)``. Any further algebra would turn it back."""
    backwards = (call for call in e.atoms(*_ODD) if call.args[0].is_Add and oriented(call.args[0]) != call.args[0])
    return e.xreplace({call: -call.func(-call.args[0], evaluate=False) for call in backwards if varies(call)})


def arguments(call: sp.Expr) -> list[sp.Expr]:
    """Return the arguments of a function as they read best."""
    if isinstance(call, sp.Max | sp.Min):
        return sorted(call.args, key=_rank)
    return [oriented(call.args[0])] if isinstance(call, _EVEN) else list(call.args)


def base_of(power: sp.Expr) -> sp.Expr:
    """Return the base of a power as it reads best."""
    return oriented(power.base) if power.exp.is_even else power.base


def common_denominator(total: sp.Expr) -> sp.Expr:
    """Return the q for which a sum reads as ``(...)/q``, as ``y**2/2 - 1/2`` does. It is negative if every term is."""
    denominators = {getattr(term.as_coeff_Mul()[0], "q", 1) for term in total.args}
    factors = (factor for term in total.args for factor in sp.Mul.make_args(term))
    if 1 in denominators or lcm(*denominators) > max(denominators) or any(map(_is_below, factors)):
        return sp.S.One
    return sp.Integer(max(denominators)) * (-1 if all(map(_is_negative, total.args)) else 1)


def _is_below(factor: sp.Expr) -> bool:
    return bool(factor.is_Pow and factor.exp.is_Rational and factor.exp.is_negative)


def fraction(product: sp.Expr) -> SplitProduct:
    """Split a product at the line. Constant square roots are joined, so that √2/(2√π) reads 1/√(2π)."""
    number = sp.S.One
    sides: tuple[list[sp.Expr], list[sp.Expr]] = [], []
    roots: tuple[list[sp.Expr], list[sp.Expr]] = [], []
    for factor in sp.Mul.make_args(product):
        if factor.is_Rational:
            number *= factor
            continue
        if factor.is_Float and factor < 0:
            number, factor = -number, -factor
        below = _is_below(factor)
        if below:
            factor = factor.base if factor.exp == -1 else sp.Pow(factor.base, -factor.exp, evaluate=False)
        if factor.is_Add and (q := common_denominator(factor)) != 1:
            number, factor = number * q if below else number / q, sp.Add(*(q * term for term in factor.args))
        if factor.is_Pow and factor.exp == sp.S.Half and factor.base.is_Atom and not varies(factor):
            roots[below].append(factor.base)
        else:
            sides[below].append(factor)
    for whole in [root for root in roots[0] if root.is_Integer and number.q % root == 0]:
        roots[0].remove(whole)
        roots[1].append(whole)
        number *= whole
    if roots[0] or roots[1]:
        inside = sp.Mul(*roots[0]) / sp.Mul(*roots[1]) if roots[0] else sp.Mul(*roots[1])
        sides[not roots[0]].append(sp.Pow(inside, sp.S.Half, evaluate=False))
    top, bottom = (
        [sp.Integer(whole)] * (whole != 1) + sorted(side, key=_place)
        for whole, side in zip((abs(number.p), number.q), sides, strict=True)
    )
    return SplitProduct(bool(number < 0), top, bottom)


def _place(factor: sp.Expr) -> tuple[bool, ...]:
    base = factor.base if factor.is_Pow else factor
    is_call = isinstance(base, sp.Function) or (base.is_Add and base.has(Probability))  # Φ(t) (1 − Φ(t))
    is_operator = isinstance(base, sp.Sum | sp.Integral)
    return is_operator, varies(factor), is_call, base.is_Add, bool(base.free_symbols)


def bound_names(dummies: Iterable[sp.Symbol], taken: Iterable[str]) -> dict[sp.Symbol, str]:
    """Give each bound variable a letter that no parameter and no other bound variable has."""
    used, names = set(taken), {}
    for dummy in sorted(dummies, key=lambda d: (d.name in used, d.name, d.dummy_index)):  # own letters go first
        letters = [dummy.name] * (len(dummy.name) == 1) + list("njml" if dummy.is_integer else "uvts")
        numbered = (f"{letters[0]}_{i}" for i in count(1))
        names[dummy] = next(name for group in (letters, numbered) for name in group if name not in used)
        used.add(names[dummy])
    return names
