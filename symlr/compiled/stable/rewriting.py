"""A formula as factor × exp(exponent), where the factor neither overflows nor underflows.

Products add their exponents, and a sum takes out its greatest one. From this form come the formula's logarithm and
its logarithmic derivative. Each sum that may still cancel is noted, so that the caller can tell where it did.
"""

from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np
import sympy as sp

from symlr.compiled.formula import NotVectorisableError, special
from symlr.compiled.stable.levels import LEVELLING, WeightedExponential, level_and_tail
from symlr.compiled.stable.nested import Accumulated, landmarks
from symlr.compiled.stable.steps import Steps
from symlr.language.large import LargeNumber

_NOTHING = sp.Float(-1e30)  # the exponent of zero: unlike minus infinity, it can be subtracted from itself
_DIGITS = 20  # of a constant's logarithm, a few more than a float holds
_MAX_TERMS = 64  # into which a product of sums is multiplied out
_MAX_DENOMINATORS = 3  # that are brought to a common one
_GAMMAS = sp.gamma, sp.factorial, sp.binomial, sp.beta
_HYPERBOLIC = sp.cosh, sp.sinh, sp.tanh, sp.sech
_NESTED = sp.Integral, sp.Sum
_JUMPS = sp.sign, sp.floor, sp.ceiling, sp.Heaviside
_STEEP = sp.exp, sp.besseli, sp.besselk, sp.Piecewise, *_GAMMAS, *_HYPERBOLIC, *_NESTED, *LEVELLING


class Exponential(NamedTuple):
    """The number factor × exp(exponent)."""

    factor: sp.Expr
    exponent: sp.Expr = sp.S.Zero

    @property
    def value(self) -> sp.Expr:
        """The number itself."""
        return self.factor * sp.exp(self.exponent, evaluate=self.exponent == 0)

    def over(self, other: "Exponential") -> "Exponential":
        """Return the ratio."""
        return Exponential(self.factor / other.factor, self.exponent - other.exponent)


class Rewriter:
    """Writes formulas in the variables of `steps`, to which it adds the special functions that it needs."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.cancellations: list[sp.Expr] = []  # for each sum, the sum of its terms' sizes over its own size
        self._known: dict[sp.Expr, Exponential] = {}

    def logarithm(self, e: sp.Expr) -> sp.Expr:
        """Return log |e|."""
        factor, exponent = self.scaled(e)
        return _log_size(factor) + exponent

    def log_derivative(self, e: sp.Expr, x: sp.Symbol) -> sp.Expr:
        """Return the derivative of log |e| in x."""
        if x not in e.free_symbols:
            return sp.S.Zero
        if isinstance(e, sp.exp):
            return self._signed(derivative(e.args[0], x)).value
        if e.is_Mul:
            return sp.Add(*(self.log_derivative(factor, x) for factor in _divided_through(e)))
        if e.is_Pow:
            moving = derivative(e.exp, x) * self.logarithm(e.base) if e.exp.has(x) else 0
            return moving + e.exp * self.log_derivative(e.base, x)
        if isinstance(e, sp.Abs):
            return self.log_derivative(e.args[0], x)
        if isinstance(e, sp.Piecewise):
            return sp.Piecewise(*((self.log_derivative(value, x), where) for value, where in e.args), evaluate=False)
        if isinstance(e, _GAMMAS):
            return sp.Add(*(n * self._call(special("digamma"), a) * derivative(a, x) for a, n in _gamma_factors(e)))
        return self._signed(derivative(e, x)).over(self.scaled(e)).value

    def _signed(self, e: sp.Expr) -> Exponential:
        """Rewrite a derivative. It may pass through zero, so cancellation in it is no fault."""
        noted, known = self.cancellations.copy(), self._known.copy()
        result = self.scaled(e)
        self.cancellations, self._known = noted, known | {k: v for k, v in self._known.items() if k.has(*_NESTED)}
        return result

    def _call(self, routine: np.ufunc, *arguments: sp.Expr) -> sp.Expr:
        if sp.Tuple(*arguments).free_symbols:
            return self.steps.call(routine, *arguments)
        return sp.Float(float(routine(*map(float, arguments))))

    def scaled(self, e: sp.Expr) -> Exponential:
        """Return e as a factor and an exponent."""
        if e not in self._known:
            self._known[e] = self._scaled(e) if e.free_symbols else _scaled_constant(e)
        return self._known[e]

    def _scaled(self, e: sp.Expr) -> Exponential:
        if isinstance(e, sp.exp):
            return Exponential(sp.S.One, e.args[0])
        if e.is_Mul:
            factors, exponents = zip(*map(self.scaled, _divided_through(e)), strict=True)
            return Exponential(sp.Mul(*factors), sp.Add(*exponents))
        if e.is_Pow and not _is_low_power(e):
            sign = _sign(self.scaled(e.base).factor) ** e.exp
            return Exponential(sp.S.One if e.exp.is_even else sign, e.exp * self.logarithm(e.base))
        if e.is_Pow or isinstance(e, sp.Abs):
            factor, exponent = self.scaled(e.args[0])
            return Exponential(factor**e.exp, exponent * e.exp) if e.is_Pow else Exponential(_size(factor), exponent)
        if isinstance(e, sp.Piecewise):
            parts = zip(*(self.scaled(value) for value, _ in e.args), strict=True)
            places = [where for _, where in e.args]
            return Exponential(*(sp.Piecewise(*zip(part, places, strict=True), evaluate=False) for part in parts))
        if isinstance(e, _GAMMAS):
            signs = [self._call(special("gammasgn"), a) for a, _ in _gamma_factors(e) if not a.is_positive]
            logarithm = sp.Add(*(n * self._call(special("gammaln"), a) for a, n in _gamma_factors(e)))
            return Exponential(sp.Mul(*(sp.sign(sign, evaluate=False) for sign in signs)), logarithm)
        if isinstance(e, sp.besseli):
            return Exponential(self._call(special("ive"), *e.args), _size(e.args[1]))
        if isinstance(e, sp.besselk):
            return Exponential(self._call(special("kve"), *e.args), -e.args[1])
        if isinstance(e, _HYPERBOLIC):
            return self.scaled(_in_exponentials(e))
        if isinstance(e, _NESTED):
            return self._accumulated(e)
        if e.is_Add and not _is_steep(e):
            return Exponential(self._noted(list(e.args)))
        return self._sum(e) if e.is_Add or isinstance(e, LEVELLING) else Exponential(e)

    def _noted(self, terms: list[sp.Expr], may_cancel: bool = False) -> sp.Expr:
        """Return the sum, and note it unless its terms have one sign."""
        total = sp.Add(*terms)
        if len(terms) > 1 and (may_cancel or not all(term.is_nonnegative for term in terms)):
            self.cancellations.append(sp.Add(*map(_size, terms)) / _size(total))
        return total

    def _sum(self, e: sp.Expr) -> Exponential:
        """Add terms, over a common denominator if they differ in sign, as in 1 - 1/(1 + exp(x))."""
        parts = sp.Add.make_args(e)
        below = {f.base for part in parts for f in sp.Mul.make_args(part) if f.is_Pow and f.exp == -1}
        below = {base for base in below if base.is_Add and base.has(sp.exp)}
        if len(below) > _MAX_DENOMINATORS or not any(part.could_extract_minus_sign() for part in parts):
            below = set()
        common = sp.Mul(*below)
        terms = [term for part in parts for term in self._terms(part * common)]
        return self._added(terms).over(self.scaled(common))

    def _terms(self, e: sp.Expr) -> list[WeightedExponential]:
        """Multiply out, so that equal terms meet."""
        if e.is_Add and _is_steep(e):
            return [term for part in e.args for term in self._terms(part)]
        if e.is_Mul:
            factors = [self._terms(factor) for factor in _divided_through(e)]
            if np.prod([len(terms) for terms in factors]) <= _MAX_TERMS:
                return [reduce(WeightedExponential.times, choice) for choice in product(*factors)]
        if isinstance(e, LEVELLING) and e.free_symbols:
            unit = self._terms(sp.gamma(e.args[0]) if isinstance(e, sp.uppergamma | sp.lowergamma) else sp.S.One)
            return [term.times(part) for term in level_and_tail(e, self.steps) for part in unit]
        return [WeightedExponential(e) if e.is_Rational else WeightedExponential(sp.S.One, *self.scaled(e))]

    def _added(self, terms: list[WeightedExponential]) -> Exponential:
        groups: dict[tuple[sp.Expr, sp.Expr], WeightedExponential] = {}
        for weight, factor, exponent in terms:
            number, factor = factor.as_coeff_Mul()
            key = factor, sp.expand_mul(exponent)
            groups[key] = WeightedExponential(
                weight * number + (groups[key].weight if key in groups else 0), factor, exponent
            )
        terms = [term for term in groups.values() if term.weight != 0]
        if len(terms) <= 1:
            return (
                Exponential(terms[0].weight * terms[0].factor, terms[0].exponent) if terms else self.scaled(sp.S.Zero)
            )
        first, second, *rest = terms
        if not rest and first.factor == second.factor and first.weight + second.weight == 0:
            # exp(a) - exp(b) keeps its digits through expm1, however close a and b are.
            gap = sp.expand_mul(first.exponent - second.exponent)
            difference = -sp.sign(gap) * self._call(np.expm1, -_size(gap))
            top = sp.Max(first.exponent, second.exponent, evaluate=False)
            return Exponential(first.weight * first.factor * difference, top)
        # A weight that is a sum of signs may be zero, and its term must then not set the scale.
        exponents = [
            sp.Piecewise((_NOTHING, sp.Eq(weight, 0, evaluate=False)), (exponent, True), evaluate=False)
            if weight.is_Add
            else self._as_one_number(exponent)
            for weight, _, exponent in terms
        ]
        top = exponents[0] if len(set(exponents)) == 1 else sp.Max(*dict.fromkeys(exponents), evaluate=False)
        parts = [Exponential(t.weight * t.factor, x - top).value for t, x in zip(terms, exponents, strict=True)]
        may_cancel = not all((term.weight * term.factor).is_nonnegative for term in terms)
        return Exponential(self._noted(parts, True) if may_cancel else sp.Add(*parts), top)

    def _as_one_number(self, exponent: sp.Expr) -> sp.Expr:
        """Keep sympy from regrouping a sum, so that the greatest exponent less itself is exactly zero in floats."""
        return self._call(np.positive, exponent) if exponent.is_Add else exponent

    def _accumulated(self, e: sp.Integral | sp.Sum) -> Exponential:
        e = self.steps.without_roots(e)
        *inner, (x, lo, hi) = e.limits
        summand, others = e.func(e.function, *inner) if inner else e.function, list(sp.ordered(e.free_symbols))
        rewriter = Rewriter(Steps([x, *others], self.steps.scope))
        terms = rewriter.steps.finish(rewriter.scaled(summand))
        total = Accumulated(terms, landmarks([summand], x, others, self.steps.scope), isinstance(e, sp.Sum))
        factor, exponent, cancellation = self.steps.call_for(3, total, lo, hi, *others)
        self.cancellations.append(cancellation)
        return Exponential(factor, exponent)


def _scaled_constant(e: sp.Expr) -> Exponential:
    """Keep a constant as the factor, unless it holds a large shape and so may overflow, as gamma(2000) does."""
    if e.has(LargeNumber) and e.is_positive:
        return Exponential(sp.S.One, sp.log(e.evalf(_DIGITS)))
    return Exponential(e, _NOTHING if e == 0 else sp.S.Zero)


def derivative(e: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Differentiate wherever e is smooth. Refuse if a moving jump inside an integral would add a term of its own."""
    if x not in e.free_symbols:
        return sp.S.Zero
    if e == x:
        return sp.S.One
    if isinstance(e, _JUMPS):
        return sp.S.Zero
    if e.is_Add:
        return sp.Add(*(derivative(term, x) for term in e.args))
    if e.is_Mul:
        return sp.Add(*(sp.Mul(*e.args[:i], derivative(f, x), *e.args[i + 1 :]) for i, f in enumerate(e.args)))
    if e.is_Pow:
        return e.exp * e.base ** (e.exp - 1) * derivative(e.base, x) + e * sp.log(e.base) * derivative(e.exp, x)
    if isinstance(e, sp.Abs):
        return sp.sign(e.args[0], evaluate=False) * derivative(e.args[0], x)
    if isinstance(e, sp.Mod):
        return derivative(e.args[0] - e.args[1] * sp.floor(e.args[0] / e.args[1]), x)
    if isinstance(e, sp.Piecewise):
        return sp.Piecewise(*((derivative(value, x), where) for value, where in e.args), evaluate=False)
    if isinstance(e, sp.Integral):
        for jump in e.function.atoms(sp.Rel, sp.Mod, *_JUMPS):
            if jump.has(x) and jump.has(*e.variables):
                raise NotVectorisableError(f"The integrand of {e} jumps where {jump} does.")
    if isinstance(e, _NESTED) and not sp.Tuple(*e.limits).has(x):
        return e.func(derivative(e.function, x), *e.limits)
    if isinstance(e, sp.Function) and all(isinstance(argument, sp.Expr) for argument in e.args):
        return sp.Add(*(_partial(e, i) * derivative(a, x) for i, a in enumerate(e.args, start=1) if a.has(x)))
    return e.diff(x)


def _partial(e: sp.Function, position: int) -> sp.Expr:
    try:
        return e.fdiff(position)
    except sp.core.function.ArgumentIndexError:
        raise NotVectorisableError(f"{e} has no derivative in its argument {position}.") from None


def sign_of(number: Exponential) -> sp.Expr:
    """Return the sign, which stays right where the factor itself would underflow."""
    return _sign(number.factor)


def _sign(e: sp.Expr) -> sp.Expr:
    if e.is_positive or not e.free_symbols:
        return sp.S.One if e.is_positive else sp.sign(e)
    if e.is_Mul:
        return sp.Mul(*map(_sign, e.args))
    if e.is_Pow:
        return _sign(e.base) ** abs(e.exp) if e.exp.is_Number else e
    if isinstance(e, sp.Piecewise):
        return sp.Piecewise(*((_sign(value), where) for value, where in e.args), evaluate=False)
    return sp.sign(e, evaluate=False)


def _log_size(e: sp.Expr) -> sp.Expr:
    """Return log |e|, factor by factor."""
    if not e.free_symbols:
        return _NOTHING if e == 0 else sp.S.Zero if abs(e) == 1 else sp.log(_size(e), evaluate=False)
    if e.is_Mul:
        return sp.Add(*map(_log_size, e.args))
    if e.is_Pow:
        return e.exp * _log_size(e.base)
    if isinstance(e, sp.Piecewise):
        return sp.Piecewise(*((_log_size(value), where) for value, where in e.args), evaluate=False)
    return sp.S.Zero if isinstance(e, sp.sign) else sp.log(_size(e), evaluate=False)


def _size(e: sp.Expr) -> sp.Expr:
    return e if e.is_nonnegative else sp.Abs(e, evaluate=False)


def _is_low_power(power: sp.Pow) -> bool:
    return bool(power.exp.is_Rational and abs(power.exp) <= 2)


def _is_steep(e: sp.Expr) -> bool:
    """Whether e is a sum or a product of parts of which one may overflow, underflow or level off."""
    if e.is_Add or e.is_Mul:
        return any(map(_is_steep, e.args))
    if e.is_Pow:
        return bool(e.free_symbols) and (not e.exp.is_Number or _is_steep(e.base))
    return isinstance(e, _STEEP) and bool(e.free_symbols)


def _in_exponentials(f: sp.Function) -> sp.Expr:
    up, down = sp.exp(f.args[0]), sp.exp(-f.args[0])
    sinh, cosh = (up - down) / 2, (up + down) / 2
    return {sp.sinh: sinh, sp.cosh: cosh, sp.tanh: sinh / cosh, sp.sech: 1 / cosh}[type(f)]


def _divided_through(e: sp.Mul) -> list[sp.Expr]:
    """Return the factors, with exp(x)/(a + exp(x)) as 1/(a exp(-x) + 1), whose derivative does not cancel."""
    factors = list(e.args)
    for i, j in product(range(len(factors)), repeat=2):
        above, below = factors[i], factors[j]
        if isinstance(above, sp.exp) and below.is_Pow and below.exp == -1 and below.base.is_Add and below.has(above):
            factors[i], factors[j] = sp.S.One, 1 / sp.Add(*(term / above for term in below.base.args))
    return factors


def _gamma_factors(e: sp.Function) -> list[tuple[sp.Expr, int]]:
    """Return e as a product of gamma functions: the argument and the power of each."""
    if isinstance(e, sp.binomial):
        n, k = e.args
        return [(n + 1, 1), (k + 1, -1), (n - k + 1, -1)]
    if isinstance(e, sp.beta):
        return [(e.args[0], 1), (e.args[1], 1), (e.args[0] + e.args[1], -1)]
    return [(e.args[0] + 1 if isinstance(e, sp.factorial) else e.args[0], 1)]
