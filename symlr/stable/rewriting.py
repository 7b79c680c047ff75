"""The stable rewriter: a formula as factor × exp(exponent), where the factor neither overflows nor cancels.

It works from the leaves up. A function is replaced by its rule in `tails`. A product adds its exponents, which then
cancel symbolically. A sum lets its levels cancel (`terms`), and takes out its greatest exponential, as log-sum-exp
does. The score of ``sign(z + w - t)`` at y = 1 is, but for constants, 0/0 in floats from t = 28 on:

>>> from symlr.stable.nodes import written_out
>>> t = sp.Symbol("t", positive=True)
>>> form = stable_form(sp.exp(-(t**2)) / (1 - sp.erf(t)))
>>> form.has(sp.erf), round(float(written_out(form).subs(t, 30)), 6)
(False, 53.203124)

`Rewriter` gives one formula for all values of the variables, with `Side`, `Select` and ``Max`` wherever a choice
depends on them. That suits arrays and compiled loops, which have no branches. Exported code does have them, so
`compiled.export.regimes` overrides the methods that choose, and gets a simpler formula for each regime: 1/erfcx(t) for
t ≥ 1 above.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from math import prod

import sympy as sp

from symlr.language.large import LargeNumber
from symlr.stable import identities
from symlr.stable.expansion import multiply_out
from symlr.stable.exponential import EXPONENT_OF_ZERO, Exponential, log_modulus, modulus, sign_of
from symlr.stable.nodes import Select, Side, expm1, log1p
from symlr.stable.tails import levels_off, rule_for
from symlr.stable.terms import Group, WeightedTerm, bracketed, gathered, some_are_alike

ZERO, ONE = sp.S.Zero, sp.S.One
_DIGITS = 20  # of a constant's logarithm, a few more than a float holds
_HUGE = 10**30  # a constant beyond this, or below its reciprocal, is at the end of float32's range
_MAX_TERMS = 64  # into which a product of sums is multiplied out
_MAX_MULTIPLIED = 4  # the highest power of a sum that is multiplied out
_MAX_POWER = 2  # to which a moderate factor may be raised and stay moderate
# Equal exponents mostly round alike and cancel exactly, so they may be this much larger than the terms of a sum.
_EXPONENT_ALLOWANCE = 100
_BELOW_ROUNDING = sp.exp(-40)  # below this, log1p(x) and expm1(x) are x to the last digit
_NEAR_ONE = sp.S.Half  # the distance from 1 within which log(u) is taken as log1p(u - 1)


def stable_form(e: sp.Expr) -> sp.Expr:
    """Return an equal formula that keeps its digits in the tails, for all values of its variables."""
    return Rewriter().value(identities.with_named_functions(e))


class Rewriter:
    """Rewrites formulas that `identities.with_named_functions` has prepared.

    Attributes
    ----------
    cancellations
        Σ|terms| / |Σ terms| for each sum so far whose terms may still cancel. Where one is large, digits are lost.
    uses_logarithms
        Whether high powers and huge constants go into the exponent. They then cannot overflow, but lose a digit or two.
    """

    uses_logarithms = True

    def __init__(self) -> None:
        self.cancellations: list[sp.Expr] = []
        self._known: dict[sp.Expr, Exponential] = {}

    def scaled(self, e: sp.Expr) -> Exponential:
        """Return e as a factor and an exponent.

        >>> y = sp.Symbol("y", real=True)
        >>> Rewriter().scaled(y * sp.exp(-y) / sp.exp(y**2))
        Exponential(factor=y, exponent=-y**2 - y)
        """
        if e not in self._known:
            self._known[e] = self._scaled(e)
        return self._known[e]

    def value(self, e: sp.Expr) -> sp.Expr:
        """Return e in its stable form."""
        return self.joined(self.scaled(e))

    def joined(self, number: Exponential) -> sp.Expr:
        """Return factor × exp(exponent) as one formula.

        Exponents that have not cancelled symbolically must do so in floats. Their absolute error is the relative error
        of the result, so that is noted too, unless the exponent is large and the result out of range anyway. Exponents
        that are linear in the variables lose no more than the rounding of those variables does.
        """
        terms = sp.Add.make_args(number.exponent)
        if _grows_fast(number.exponent) and _may_cancel(terms):
            magnification = sp.Add(*map(modulus, terms)) / (1 + modulus(number.exponent))
            self.cancellations.append(magnification / _EXPONENT_ALLOWANCE)
        return number.factor * self._exp(number.exponent)

    def _exp(self, exponent: sp.Expr) -> sp.Expr:
        exponent = self.final_exponent(exponent)
        return sp.exp(exponent, evaluate=exponent == 0)  # sympy would turn exp(9 log x) back into a power

    def logarithm(self, e: sp.Expr) -> sp.Expr:
        """Return log |e|."""
        factor, exponent = self.scaled(e)
        return log_modulus(factor) + exponent

    # The choices, which a subclass may make otherwise.

    def decide(self, test: sp.Expr) -> bool | None:
        """Return whether test ≥ 0, or None if the result must hold either way.

        Every choice between two forms goes through here. This rewriter knows nothing of the variables, so it decides
        only constants, and its callers then build both forms and let the floats select one.
        """
        return None if test.free_symbols else test.is_nonnegative

    def greatest(self, exponents: Sequence[sp.Expr]) -> tuple[sp.Expr, list[sp.Expr]]:
        """Return the greatest exponent, and each exponent less that."""
        exponents = [bracketed(exponent) for exponent in exponents]  # so that the greatest less itself is exactly 0
        top = sp.Max(*exponents, evaluate=False)
        return top, [exponent - top for exponent in exponents]

    def simplified(self, difference: sp.Expr) -> sp.Expr:
        """Return a difference without the terms that cancel in it, as the squares do in (y + 1)² - y²."""
        return min(difference, multiply_out(difference), key=sp.count_ops)

    def final_exponent(self, exponent: sp.Expr) -> sp.Expr:
        """Return an exponent that will meet no others, as it is to be computed."""
        return exponent

    def cases(self, e: sp.Piecewise) -> Exponential:
        """Rewrite a formula with cases, one by one."""
        factors = [(self.scaled(value).factor, where) for value, where in e.args]
        exponents = [(self.scaled(value).exponent, where) for value, where in e.args]
        return Exponential(sp.Piecewise(*factors, evaluate=False), sp.Piecewise(*exponents, evaluate=False))

    def total(self, e: sp.Integral | sp.Sum) -> Exponential:
        """Rewrite an integral or a series. Only the code that adds it up can take its greatest exponential out."""
        return Exponential(e, ZERO)

    # The rules, one for each kind of expression.

    def _scaled(self, e: sp.Expr) -> Exponential:
        """Apply the rule for the outermost operation. Each rule calls `scaled` on the parts."""
        if not e.free_symbols:
            return self._constant(e)
        if isinstance(e, sp.exp):
            return Exponential(ONE, e.args[0])
        if e.is_Mul:
            factors, exponents = zip(*map(self.scaled, self._factors(e)), strict=True)
            return Exponential(sp.Mul(*factors), sp.Add(*exponents))
        if e.is_Pow:
            return self._power(e)
        if e.is_Add:
            return self._sum(e) if _is_steep(e) else Exponential(self._algebraic_sum(e), ZERO)
        if isinstance(e, sp.Abs):
            factor, exponent = self.scaled(e.args[0])
            return Exponential(modulus(factor), exponent)
        if isinstance(e, sp.log):
            return self._log(e)
        if isinstance(e, sp.Piecewise):
            return self.cases(e)
        if isinstance(e, sp.Integral | sp.Sum):
            return self.total(e)
        return self._function(e)

    def _constant(self, e: sp.Expr) -> Exponential:
        """Keep a constant as the factor, unless it may overflow, as gamma(2000) does."""
        if e == 0:
            return Exponential(ZERO, EXPONENT_OF_ZERO)
        is_extreme = _is_extreme(e) or (e.has(LargeNumber) and e.is_positive)
        if is_extreme and self.uses_logarithms:
            return Exponential(sp.sign(e), sp.log(abs(e.evalf(_DIGITS))))
        return Exponential(e, ZERO)

    def _factors(self, e: sp.Mul) -> list[sp.Expr]:
        """Return the factors of a product, with those joined that are better computed together."""
        return identities.with_gammas_paired(identities.divided_through(e.args), self._stays_a_factor)

    def _stays_a_factor(self, power: sp.Expr) -> bool:
        """Whether something that grows as x^power is computed as it stands."""
        return not self.uses_logarithms or bool(power.is_Rational and abs(power) <= _MAX_POWER)

    def _power(self, e: sp.Pow) -> Exponential:
        """Write a high power b^p as sign(b)^p exp(p log |b|).

        The density of Student's law, (1 + y²/ν)^(-(ν + 1)/2), underflows for large ν long before its logarithm is
        large.
        """
        base = self.scaled(e.base)
        if self._stays_a_factor(e.exp):
            return base.to_the(e.exp)
        sign = ONE if e.exp.is_even else sign_of(base.factor) ** e.exp
        return Exponential(sign, e.exp * self.logarithm(e.base))

    def _function(self, e: sp.Expr) -> Exponential:
        """Rewrite a function by its rule. One that levels off away from zero, as erf does, is good as it stands.

        So erfc(x) is always rewritten, since its level 1 - side is zero in the upper tail. erf(x) is rewritten only by
        `_sum`, in a sum such as 1 + erf(x). A function with no rule keeps its name, and its arguments are rewritten.
        """
        tail = self._tail(e)
        if tail is not None:
            level, rest = tail
            if level == 0:
                return self.scaled(rest)
            terms = self._terms(e)
            if some_are_alike(terms):
                return self._added(terms)
        if isinstance(e, log1p | expm1) and _is_steep(e) and self.decide(_BELOW_ROUNDING - modulus(e.args[0])):
            return self._near_zero(e)
        if not (isinstance(e, sp.Function) and all(isinstance(argument, sp.Expr) for argument in e.args)):
            return Exponential(e, ZERO)
        arguments = tuple(map(self._argument, e.args))
        return Exponential(e if arguments == e.args else e.func(*arguments, evaluate=False), ZERO)

    def _near_zero(self, e: log1p | expm1) -> Exponential:
        """Write log1p(t) as t (1 - t/2) and expm1(t) as t (1 + t/2), for a t that may underflow.

        The bracket is 1 in floats. It keeps the leading term from cancelling against another t with no trace left.
        """
        (t,) = e.args
        sign = 1 if isinstance(e, expm1) else -1
        return self.scaled(t).times(Exponential(bracketed(1 + sign * self.value(t) / 2), ZERO))

    def _argument(self, e: sp.Expr) -> sp.Expr:
        """Return the argument of a function in its stable form. One that no rule would improve is left alone."""
        has_root = any(map(identities.is_root_of_sum, e.atoms(sp.Pow)))
        return self.value(e) if has_root or _is_steep(e) else e

    def _tail(self, e: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
        """Return the level and the rest of a function. Return None if it has no rule, or is known not to need it.

        If `decide` finds the tail, the side is a number and the level a constant. If it cannot tell, both hold `Side`.
        If it finds the argument in neither tail, the function does not need its rule.
        """
        rule = rule_for(e)
        if rule is None or not e.free_symbols:
            return None
        if rule.start == 0 and not rule.has_sides:
            return rule.applied(e)
        offset = rule.offset(e)
        for side in (ONE, -ONE):
            is_in_tail = self.decide(side * offset - rule.start)
            if is_in_tail is None:
                return rule.applied(e)
            if is_in_tail:
                return rule.applied(e, side)
        return None

    def _either(self, test: sp.Expr, then: Callable[[], sp.Expr], otherwise: Callable[[], sp.Expr]) -> sp.Expr:
        """Return one form where test ≥ 0, and another elsewhere. A form that is not needed is not built."""
        is_met = self.decide(test)
        if is_met is None:
            return Select(test, then(), otherwise())
        return then() if is_met else otherwise()

    def _log(self, e: sp.log) -> Exponential:
        """Write log u as log(factor) + exponent, but near u = 1 as log1p(u - 1), where the levels can cancel the 1.

        log Φ(y) is -804.6 at y = -40, where Φ underflows, and -2.8e-89 at y = 20, where Φ rounds to 1. The first form
        serves the one and the second the other. cosh u - 1 has no level to cancel, and is taken as 2 sinh²(u/2).
        """
        (u,) = e.args
        if not _is_steep(u):
            return self._function(identities.as_log1p(e) or e)

        def far_from_one() -> sp.Expr:
            factor, exponent = self.scaled(u)
            return sp.log(factor, evaluate=factor == 1) + self.final_exponent(exponent)

        if isinstance(u, sp.cosh):
            excess = self.value(2 * sp.sinh(u.args[0] / 2) ** 2)
        elif some_are_alike(self._terms(u) + self._terms(ONE)):
            excess = self.value(u - 1)
        else:
            return Exponential(far_from_one(), ZERO)
        return Exponential(self._either(_NEAR_ONE - modulus(excess), lambda: log1p(excess), far_from_one), ZERO)

    def _algebraic_sum(self, e: sp.Add) -> sp.Expr:
        """Add terms that neither overflow nor level off. Only a difference of roots, as √(y² + 1) - y, has a cure."""
        form = identities.rationalised(e)
        if form is None:
            return self._noted([self._argument(term) for term in e.args])
        numerator = self.simplified(form.numerator)
        return self._either(form.opposition, lambda: self.value(numerator) / form.denominator, lambda: e)

    def _sum(self, e: sp.Add) -> Exponential:
        """Multiply a sum out if that brings like terms together. Otherwise its terms are best as they were written.

        y (1 + erf(x)) + 1 is multiplied out, since y and y × side then meet. y (exp(x) - 1) + exp(2x) is not: nothing
        meets, and its bracket can go through expm1 only while it is whole.
        """
        denominator = identities.common_denominator(e.args)
        multiplied = [term for part in e.args for term in self._terms(part * denominator)]
        if some_are_alike(multiplied):
            return self._added(multiplied).over(self.scaled(denominator))
        return self._added([WeightedTerm(ONE, self.scaled(part)) for part in e.args])

    def _terms(self, e: sp.Expr) -> list[WeightedTerm]:
        """Multiply e out, with each function that levels off as its level and its rest.

        y (1 + erf(x)) gives three terms: y with the weight 1, y with the weight side, and y erfcx(|x|) exp(-x²) with
        the weight -side.
        """
        if isinstance(e, Side) or (e.is_Rational and not _is_extreme(e)):
            return [WeightedTerm(e, Exponential(ONE, ZERO))]
        if e.is_Add and (_is_steep(e) or e.has(Side)):
            return [term for part in e.args for term in self._terms(part)]
        factors = [self._terms(factor) for factor in self._factors_to_multiply(e)]
        if factors and prod(map(len, factors)) <= _MAX_TERMS:
            return [reduce(WeightedTerm.times, choice) for choice in product(*factors)]
        level, rest = self._tail(e) or (ZERO, e)
        if level != 0:
            return self._terms(level) + self._terms(rest)
        return [WeightedTerm(ONE, self.scaled(e))]

    def _factors_to_multiply(self, e: sp.Expr) -> list[sp.Expr]:
        """Return the factors of a product, or the base of a low power so many times; else nothing."""
        if e.is_Mul:
            return self._factors(e)
        if e.is_Pow and e.exp.is_Integer and 1 < e.exp <= _MAX_MULTIPLIED and _is_steep(e.base):
            # The square of exp(x) - 1 would cancel once multiplied out. That of 1 - erf(x) has levels to offer.
            is_difference = any(term.could_extract_minus_sign() for term in sp.Add.make_args(e.base))
            if not is_difference or any(map(levels_off, e.base.atoms(sp.Function))):
                return [e.base] * int(e.exp)
        return []

    def _added(self, terms: Sequence[WeightedTerm]) -> Exponential:
        """Add terms as log-sum-exp does: Σ f_i exp(x_i) = exp(top) Σ f_i exp(x_i - top), with top the greatest x_i.

        Each exponential on the right is then at most 1, so nothing overflows, and a term that underflows was
        negligible. Terms of unlike signs may still cancel, which is noted.
        """
        groups = gathered(terms)
        if not groups:
            return self.scaled(ZERO)
        if len(groups) == 1:
            return Exponential(self._noted(groups[0].parts), groups[0].exponent)
        parts = [part for group in groups for part in group.parts]
        if len(parts) == 2 and parts[0] + parts[1] == 0:
            return self._difference(*groups)
        top, gaps = self.greatest([group.effective_exponent for group in groups])
        addends, moduli = [], []
        for group, gap in zip(groups, gaps, strict=True):
            scale = self._exp(gap)
            addends.append(bracketed(sp.Add(*group.parts)) * scale)
            moduli.append(sp.Add(*map(modulus, group.parts)) * scale)
        total = sp.Add(*addends)
        if _may_cancel(parts):
            self.cancellations.append(sp.Add(*moduli) / modulus(total))
        return Exponential(total, top)

    def _difference(self, first: Group, second: Group) -> Exponential:
        """Return f (exp(a) - exp(b)) through expm1(-|a - b|), which keeps its digits however close a and b are.

        With a the greater, it is -f exp(a) expm1(b - a). The mass of a narrow bin of the logistic law has this form.
        """
        (factor,), a, b = first.parts, first.exponent, second.exponent
        gap = self.simplified(a - b)
        is_first_greater = self.decide(gap)
        if is_first_greater is None:
            gap = self._argument(gap)
            return Exponential(-factor * Side(gap) * expm1(-modulus(gap)), Select(gap, a, b))
        if is_first_greater:
            return Exponential(-factor, a).times(self.scaled(expm1(-gap)))
        return Exponential(factor, b).times(self.scaled(expm1(gap)))

    def _noted(self, terms: Sequence[sp.Expr]) -> sp.Expr:
        """Return the sum of the terms, and add it to the `cancellations` if it may lose digits."""
        total = sp.Add(*terms)
        if _may_cancel(terms) and not _is_exact_difference(terms):
            self.cancellations.append(sp.Add(*map(modulus, terms)) / modulus(total))
        return total


def _is_steep(e: sp.Basic) -> bool:
    """Whether e holds a part that may overflow, underflow or level off.

    Such a formula is called *steep*. Polynomials, roots and sines are not, and are best computed as they are written.
    """
    if not e.args:
        return False
    is_exponential = isinstance(e, sp.exp) or (e.is_Pow and not e.exp.is_Number)
    if is_exponential or isinstance(e, sp.Piecewise | sp.Integral | sp.Sum) or rule_for(e) is not None:
        return bool(e.free_symbols)
    return (e.is_Add or e.is_Mul or e.is_Pow or isinstance(e, sp.Function)) and any(map(_is_steep, e.args))


def _grows_fast(e: sp.Basic) -> bool:
    """Whether e holds a square or an exponential of a variable, other than inside a logarithm."""
    if isinstance(e, sp.log):
        return False
    if isinstance(e, sp.exp) or (e.is_Pow and e.exp.is_positive):
        return bool(e.free_symbols)
    return any(map(_grows_fast, e.args))


def _is_extreme(e: sp.Expr) -> bool:
    """Whether e is a fraction that is too large or too small for float32."""
    return bool(e.is_Rational and e != 0 and (abs(e.p) > _HUGE * e.q or abs(e.p) * _HUGE < e.q))


def _may_cancel(terms: Sequence[sp.Expr]) -> bool:
    """Whether the terms are not known to have one sign."""
    if len(terms) < 2:
        return False
    return not (all(term.is_nonnegative for term in terms) or all(term.is_nonpositive for term in terms))


def _is_exact_difference(terms: Sequence[sp.Expr]) -> bool:
    """Whether the sum is like y - w or y - 1. Its two terms have no rounding for a cancellation to magnify."""

    def is_exact(term: sp.Expr) -> bool:
        return bool(term.is_Symbol or (-term).is_Symbol or (term.is_Integer and abs(term) < 2**24))  # float32's bits

    return len(terms) == 2 and all(map(is_exact, terms))
