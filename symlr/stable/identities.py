"""Identities that span several parts of a formula, each against one way of losing digits.

They look at the formula as it is written, and ask nothing about the values of its variables. The identities of single
functions are in `tails`.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import sympy as sp

from symlr.stable.expansion import multiply_out
from symlr.stable.nodes import HALF, GammaRatio, Softplus, StudentErf, log1p

_MAX_DENOMINATOR_DEGREE = 4  # of a common denominator; each further factor doubles the terms above it


def as_log1p(e: sp.Basic) -> sp.Expr | None:
    """Return log(1 + t) as log1p(t), since the sum would round a small t away. Return None for anything else."""
    if isinstance(e, sp.log) and e.args[0].is_Add and 1 in e.args[0].args:
        return log1p(e.args[0] - 1)
    return None


def with_named_functions(e: sp.Expr) -> sp.Expr:
    """Return e with a node for each function that has a rule for its tails, but that sympy writes as a formula.

    >>> y = sp.Symbol("y", real=True)
    >>> with_named_functions(y - sp.log(1 + sp.exp(y)))
    y - Softplus(y)
    """
    names = {part: _named(part) for part in e.atoms(sp.log, sp.hyper)}
    return e.xreplace({part: name for part, name in names.items() if name != part})


def _named(e: sp.log | sp.hyper) -> sp.Expr:
    """Recognise the softplus, and Student's distribution function: x ₂F₁(1/2, b; 3/2; -x²) = ∫₀ˣ (1 + t²)^(-b) dt."""
    if not e.free_symbols:
        return e
    if isinstance(e, sp.log):
        excess = e.args[0] - 1
        return Softplus(excess.args[0]) if isinstance(excess, sp.exp) else e
    if len(e.ap) != 2 or HALF not in e.ap or tuple(e.bq) != (3 * HALF,):
        return e
    b = sum(e.ap) - HALF
    x = sp.sqrt(sp.factor(-e.argument)).replace(sp.Abs, lambda inside: inside)  # either sign of x will do
    if (b - HALF).is_positive and x.free_symbols and not x.has(sp.I):
        return StudentErf.half_mass(b) * StudentErf(b, x) / x
    return e


def divided_through(factors: Sequence[sp.Expr]) -> list[sp.Expr]:
    """Return the factors of a product, with exp(x)/(a + exp(x)) as 1/(a exp(-x) + 1).

    The logarithmic derivative of the first form is 1 - exp(x)/(a + exp(x)), which cancels. That of the second does not.
    """
    factors = list(factors)
    for i, j in product(range(len(factors)), repeat=2):
        above, below = factors[i], factors[j]
        is_reciprocal_of_sum = below.is_Pow and below.exp == -1 and below.base.is_Add
        if isinstance(above, sp.exp) and is_reciprocal_of_sum and below.has(above):
            factors[i] = sp.S.One
            factors[j] = 1 / sp.Add(*(term / above for term in below.base.args))
    return factors


def with_gammas_paired(factors: Sequence[sp.Expr], may_pair: Callable[[sp.Expr], bool]) -> list[sp.Expr]:
    """Return the factors of a product, with each gamma function above the line joined to the most similar one below.

    Γ(x + d)/Γ(x) is about x^d, while the logarithms of the two are about x log x and lose that many digits when they
    are subtracted. Two are joined only if `may_pair` accepts their d.

    >>> nu = sp.Symbol("nu", positive=True)
    >>> with_gammas_paired([sp.gamma(nu + HALF), 1 / sp.gamma(nu)], lambda d: True)
    [GammaRatio(nu, 1/2)]
    """
    others: list[sp.Expr] = []
    above: list[sp.Expr] = []  # the arguments, each as often as its power says
    below: list[sp.Expr] = []
    for factor in factors:
        base, power = factor.as_base_exp()
        if not (isinstance(base, sp.gamma) and power.is_Integer and base.free_symbols):
            others.append(factor)
        elif power > 0:
            above += [base.args[0]] * power
        else:
            below += [base.args[0]] * -power
    while pairs := [(top, bottom) for top, bottom in product(above, below) if may_pair(top - bottom)]:
        top, bottom = min(pairs, key=lambda pair: sp.count_ops(pair[0] - pair[1]))
        above.remove(top)
        below.remove(bottom)
        others.append(GammaRatio(bottom, top - bottom))
    return [*others, *map(sp.gamma, above), *(1 / sp.gamma(bottom) for bottom in below)]


def common_denominator(terms: Sequence[sp.Expr]) -> sp.Expr:
    """Return the denominator over which terms of unlike signs may cancel exactly; 1 if there is none.

    1 - 1/(1 + exp(x)) has no digit left at x = -40. Over its denominator it is (1 + exp(x) - 1)/(1 + exp(x)).
    """
    degrees: dict[sp.Expr, int] = {}
    for term in terms:
        for factor in sp.Mul.make_args(term):
            base, power = factor.as_base_exp()
            if power.is_Integer and power < 0 and base.is_Add and base.has(sp.exp):
                degrees[base] = max(degrees.get(base, 0), -int(power))
    is_difference = any(term.could_extract_minus_sign() for term in terms)
    if not is_difference or sum(degrees.values()) > _MAX_DENOMINATOR_DEGREE:
        return sp.S.One
    return sp.Mul(*(base**degree for base, degree in degrees.items()))


class Rationalised(NamedTuple):
    """A sum a + b√c as (a² - b²c)/(a - b√c). Where a and b differ in sign the sum cancels, and this form does not."""

    numerator: sp.Expr
    denominator: sp.Expr
    opposition: sp.Expr  # -ab, which is positive where they differ in sign


def rationalised(e: sp.Add) -> Rationalised | None:
    """Return that form of a sum with one square root, if some terms of a² - b²c cancel symbolically.

    >>> y = sp.Symbol("y", real=True)
    >>> rationalised(sp.sqrt(y**2 + 1) - y)
    Rationalised(numerator=-1, denominator=-y - sqrt(y**2 + 1), opposition=y)
    """
    roots = [factor for term in e.args for factor in sp.Mul.make_args(term) if is_root_of_sum(factor)]
    if len(roots) != 1:
        return None
    a, with_root = e.as_independent(roots[0], as_Add=True)
    first, second = multiply_out(a**2), multiply_out(with_root**2)
    numerator = first - second
    if _count_terms(numerator) == _count_terms(first) + _count_terms(second):
        return None
    return Rationalised(numerator, a - with_root, -a * with_root / roots[0])


def is_root_of_sum(e: sp.Basic) -> bool:
    """Whether e is the square root of a sum that is not constant."""
    return bool(e.is_Pow and e.exp == HALF and e.base.is_Add and e.free_symbols)


def _count_terms(e: sp.Expr) -> int:
    return len(sp.Add.make_args(e))
