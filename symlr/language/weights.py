"""Weighted sums of draws, and whether their weights are the probabilities of a mixture."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp

from symlr.errors import InputError
from symlr.language.guard import substitute
from symlr.language.symbols import parameters_of
from symlr.protocols import Array

_ROUNDING = 1e-13  # by which probabilities, as floats, may miss a sum of 1
_MOST_SEARCHED = 16  # terms whose subsets are tried; a channel may hold no more noises
_SIZES = (1, -1, 37)  # of the signal and the noises at the test points: on each side of zero, and far from it


class WeightedSum(NamedTuple):
    """The formula ``shift + sum(weight * term)``. Only the terms hold draws."""

    weights: dict[sp.Expr, sp.Expr]  # by term
    shift: sp.Expr


def weighted_sum(formula: sp.Expr, draws: Collection[sp.Symbol]) -> WeightedSum:
    """Multiply out the constant factors of a formula. A term is a draw, or a function of draws that is not linear.

    >>> a, b, p = sp.symbols("a b p")
    >>> weighted_sum(p * (a + 1) + abs(b) / 2, [a, b]) == ({a: p, abs(b): sp.S.Half}, p)
    True
    """
    if not formula.free_symbols.intersection(draws):
        return WeightedSum({}, formula)
    factor, rest = formula.as_independent(*draws, as_Add=False)
    if not rest.is_Add:
        return WeightedSum({rest: factor}, sp.S.Zero)
    weights: dict[sp.Expr, sp.Expr] = {}
    shift = sp.S.Zero
    for summand in rest.args:
        inner = weighted_sum(summand, draws)
        shift += factor * inner.shift
        for term, weight in inner.weights.items():
            weights[term] = weights.get(term, 0) + factor * weight
    return WeightedSum(weights, shift)


def add_up_to_one(weights: Iterable[sp.Expr]) -> bool:
    """Whether the weights add up to 1 identically, as ``sigmoid(w)`` and ``sigmoid(-w)`` do, or but for rounding."""
    total = sp.Add(*weights)
    return bool(total == 1 or _is_one(_at_test_points([total]))[0])


def could_be_probability(weight: sp.Expr) -> bool:
    """Whether the weight lies between 0 and 1 for some values of its symbols, as far as sympy can tell."""
    return not (weight.is_nonpositive or (weight - 1).is_nonnegative)


def mixture_among(weights: dict[sp.Expr, sp.Expr], coins: Collection[sp.Symbol] = ()) -> list[sp.Expr]:
    """Return the most terms whose weights could be the probabilities of a mixture; nothing if no two could.

    Weights that are always 0 or 1 do not count, since the sum of the draws then is the mixture. They may hold `coins`,
    which are noises with those two outcomes.
    """
    terms = [term for term, weight in weights.items() if could_be_probability(weight)][:_MOST_SEARCHED]
    if len(terms) < 2:
        return []
    tossed = {coin: sp.Heaviside(coin) for coin in coins}
    values = _at_test_points([weights[term].xreplace(tossed) for term in terms])
    subsets: list[tuple[sp.Expr, ...]] = [()]
    totals = np.zeros((1, len(_SIZES)), complex)
    for term, row in zip(terms, values, strict=True):
        if not np.isin(row, (0, 1)).all():
            subsets += [(*subset, term) for subset in subsets]
            totals = np.concatenate([totals, totals + row])
    found = [list(subsets[i]) for i in np.flatnonzero(_is_one(totals)) if len(subsets[i]) > 1]
    return max(found, key=len, default=[])


def _is_one(totals: Array) -> Array:
    """Whether each row is 1 at every test point at which it is defined, and there is such a point."""
    undefined = ~np.isfinite(totals)
    return (undefined | (np.abs(totals - 1) < _ROUNDING)).all(axis=-1) & ~undefined.all(axis=-1)


def _at_test_points(weights: Sequence[sp.Expr]) -> Array:
    """Return a row for each weight, with its values at a few arbitrary points. Parameters are small there."""
    parameters = parameters_of(*weights)
    symbols = sorted({symbol for weight in weights for symbol in weight.free_symbols}, key=sp.default_sort_key)
    values = np.empty((len(weights), len(_SIZES)), complex)
    for column, size in enumerate(_SIZES):
        point = {}
        for i, symbol in enumerate(symbols):
            small = sp.Rational(-1 if symbol.is_negative else 1, sp.prime(i + column + 5))
            point[symbol] = small if symbol in parameters else size * small
        values[:, column] = [_value(weight, point) for weight in weights]
    return values


def _value(weight: sp.Expr, point: dict[sp.Basic, sp.Expr]) -> complex:
    try:
        value = complex(substitute(weight, point).evalf(20))
    except (InputError, TypeError):  # it is too large there, or compares numbers that are not real
        return np.nan
    return value if np.isfinite(value) else np.nan
