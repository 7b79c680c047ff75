"""Sums that hold erf, erfc or tanh, which level off at a whole number far from zero.

The mass of an atom is a difference of such functions: Y = floor(Z + w) is 60 with probability Φ(61) - Φ(60). As it
stands this cancels 2600 bits, more than the evaluator ever adds. So each function is split into its *level*, the whole
number that it tends to, and a small *rest*. The levels cancel exactly, and the rests keep their digits.

>>> from symlr.precise.arithmetic import MPMATH, mp
>>> level, rest = split_erf(MPMATH, mp.mpf(-40))
>>> level, mp.nstr(rest, 5)
(-1, '1.897e-697')

A plain sum of these functions is split in numbers, by `splitter`. One with products of them is rewritten as a
formula, by `in_tails`. The float code has rules of its own for the same job, and is checked against these.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial

import sympy as sp

from symlr.precise.arithmetic import Arithmetic, Number
from symlr.stable.expansion import multiply_out

Split = Callable[[Arithmetic, Number], tuple[int, Number]]  # from a function's argument to its level and its rest

FAR = {sp.erf: 6, sp.erfc: 6, sp.tanh: 18}  # the arguments beyond which these have levelled off to a double


def split_erf(arithmetic: Arithmetic, x: Number) -> tuple[int, Number]:
    """Return erf(x) as a level and a rest: 1 - erfc(x) on the right, and -1 + erfc(-x) on the left."""
    if abs(x) < 1:
        return 0, arithmetic.functions["erf"](x)
    if x > 0:
        return 1, -arithmetic.functions["erfc"](x)
    return -1, arithmetic.functions["erfc"](-x)


def _split_erfc(arithmetic: Arithmetic, x: Number) -> tuple[int, Number]:
    level, rest = split_erf(arithmetic, x)
    return 1 - level, -rest


def _split_tanh(arithmetic: Arithmetic, x: Number) -> tuple[int, Number]:
    """Return tanh(x) as ±1 ∓ 2/(1 + exp(2|x|))."""
    if abs(x) < 1:
        return 0, arithmetic.functions["tanh"](x)
    sign = 1 if x > 0 else -1
    return sign, -2 * sign / (1 + arithmetic.functions["exp"](2 * abs(x)))


def _split_square(split: Split, arithmetic: Arithmetic, x: Number) -> tuple[int, Number]:
    """Return the square of a function, as in the logistic density (1 - tanh²)/4."""
    level, rest = split(arithmetic, x)
    return level**2, rest * (2 * level + rest)


_SPLITS = {sp.erf: split_erf, sp.erfc: _split_erfc, sp.tanh: _split_tanh}


def splitter(term: sp.Expr) -> tuple[Split, sp.Expr] | None:
    """If the term is one of the three functions, or its square, return how to split it, and its argument."""
    if type(term) in _SPLITS:
        return _SPLITS[type(term)], term.args[0]
    if term.is_Pow and term.exp == 2 and type(term.base) in _SPLITS:
        return partial(_split_square, _SPLITS[type(term.base)]), term.base.args[0]
    return None


def _is_polynomial_operation(e: sp.Expr) -> bool:
    return bool(e.is_Add or e.is_Mul or (e.is_Pow and e.exp.is_Integer and e.exp > 0))


@lru_cache(maxsize=4096)
def levelling(e: sp.Expr) -> frozenset[sp.Expr]:
    """Return the functions that level off, and in which e is a polynomial as it is written."""
    if type(e) in FAR:
        return frozenset({e})
    if _is_polynomial_operation(e):
        return frozenset().union(*map(levelling, e.args))
    return frozenset()


def can_be_split(e: sp.Add) -> bool:
    """Whether `splitter` is enough for a sum: each function that levels off has one term of its own.

    With two, as in erf(x)**2 + 2*erf(x) + 1, the rests would cancel too.
    """
    terms = [term.as_coeff_Mul()[1] for term in e.args if levelling(term)]
    return all(map(splitter, terms)) and len(terms) == len(levelling(e))


def in_tails(e: sp.Expr, sides: Mapping[sp.Expr, int]) -> sp.Expr:
    """Return a polynomial in such functions with each written as level and rest, and multiplied out.

    `sides` gives +1 for a function whose argument is far to the right, -1 for the left, and 0 to leave it alone.

    >>> x = sp.Symbol("x")
    >>> in_tails(sp.erf(x) ** 2 + 2 * sp.erf(x) + 1, {sp.erf(x): -1})
    erfc(-x)**2
    """

    def rewritten(part: sp.Expr) -> sp.Expr:
        side = sides.get(part, 0)
        if side:
            return _in_tail(part, side)
        if _is_polynomial_operation(part):
            return part.func(*map(rewritten, part.args))
        return part

    return multiply_out(rewritten(e))


def _in_tail(function: sp.Expr, side: int) -> sp.Expr:
    distance = side * function.args[0]
    if isinstance(function, sp.tanh):
        return side * (1 - 2 / (1 + sp.exp(2 * distance)))
    erf = side * (1 - sp.erfc(distance, evaluate=False))  # sympy would turn erfc(-x) back into 2 - erfc(x)
    return 1 - erf if isinstance(function, sp.erfc) else erf
