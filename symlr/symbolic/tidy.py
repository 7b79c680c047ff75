"""Bring an expression to the form a person would write, with algebra of bounded size.

Every exponential, radical and other function becomes a generator of a field of rational functions, where
cancelling is fast and exact. ``simplify`` is never called: it has no bound on its time.
"""

from collections.abc import Iterator
from functools import lru_cache, reduce
from math import gcd, lcm

import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.polys.polyerrors import BasePolynomialError
from sympy.polys.rings import PolyElement

MAX_TERMS = 600  # of a polynomial; past this the expression is left as it is
MAX_GENERATORS = 12
MAX_DEGREE = 48
_MAX_TO_FACTOR = 60  # terms; factoring costs far more than cancelling
_MAX_TO_VARY = 30  # terms of a fraction for which other forms are tried

Fraction = tuple[PolyElement, PolyElement]


class _TooLargeError(Exception):
    pass


@lru_cache(maxsize=4096)
def reduced(expression: sp.Expr) -> sp.Expr:
    """Return one cancelled fraction: the cheap form for the steps of a recurrence."""
    return next(_forms(expression, polish=False), expression) if expression.args else expression


@lru_cache(maxsize=4096)
def tidy(expression: sp.Expr) -> sp.Expr:
    """Return the shortest of several equal forms.

    Examples
    --------
    >>> y = sp.Symbol("y", real=True)
    >>> tidy((sp.exp(y) - 1) / (sp.exp(y) + 1))
    tanh(y/2)
    """
    if not expression.args:
        return expression
    return min([*_forms(expression, polish=True, shorter=True), expression], key=size)


@lru_cache(maxsize=1024)
def factored(expression: sp.Expr) -> sp.Expr:
    """Return one fraction in factors, with hyperbolic functions written as exponentials."""
    return next(_forms(expression, polish=True), expression) if expression.args else expression


@lru_cache(maxsize=8192)
def size(expression: sp.Basic) -> float:
    """Return how long the expression is to read."""
    if expression.is_Rational:
        return 1 + (expression.q > 1) * 0.5 if expression != -1 else 0.3
    cost = 2.5 if isinstance(expression, sp.Function) else 1 if expression.is_Atom or expression.is_Add else 0.3
    return cost + sum(map(size, expression.args))


def _forms(expression: sp.Expr, polish: bool, shorter: bool = False) -> Iterator[sp.Expr]:
    """Yield equal forms, the plain fraction first. With `shorter`, give up if that is far longer than the original."""
    if expression.has(sp.nan, sp.zoo):
        return
    try:
        field = _Field(expression)
        fraction = field.fraction
        terms = len(fraction[0]) + len(fraction[1])
        if (
            shorter
            and terms > 16
            and terms > expression.count(sp.Add) * 3 + sum(len(a.args) for a in expression.atoms(sp.Add))
        ):
            return
        yield field.write(fraction, polish)
        if not polish or not fraction[0] or terms > _MAX_TO_VARY:
            return
        yield from field.variants()
        if expression.has(HyperbolicFunction):
            field = _Field(expression, exponentials=False)
            yield field.write(field.fraction, polish)
    except (_TooLargeError, BasePolynomialError, ZeroDivisionError):
        return


class _Field:
    """An expression as a ratio of polynomials in independent generators."""

    def __init__(self, expression: sp.Expr, exponentials: bool = True) -> None:
        self._exponentials = exponentials
        self._gammas = [g.args[0] for g in expression.atoms(sp.gamma)]
        self._powers: dict[sp.Expr, list[tuple[sp.Expr, sp.Rational]]] = {}  # leaf -> [(key, exponent)]
        self._expression = self._prepare(expression)
        self._collect(self._expression)
        exponents: dict[sp.Expr, list[sp.Rational]] = {}
        for key, exponent in (pair for pairs in self._powers.values() for pair in pairs):
            exponents.setdefault(key, []).append(exponent)
        if len(exponents) > MAX_GENERATORS:
            raise _TooLargeError
        self._units = {
            key: sp.Rational(gcd(*(e.p for e in found)), lcm(*(e.q for e in found)))
            for key, found in sorted(exponents.items(), key=lambda item: sp.default_sort_key(item[0]))
        }
        self.ring = sp.ring([f"g{i}" for i in range(max(1, len(self._units)))], sp.ZZ)[0]
        self._generators = dict(zip(self._units, self.ring.gens, strict=False))
        self._meanings = [
            sp.exp(key.args[0] * unit) if isinstance(key, _Exponent) else key**unit for key, unit in self._units.items()
        ] or [sp.S.One]
        self._converted: dict[sp.Expr, Fraction] = {}
        self._squares = self._find_squares()
        self.fraction = self._cancel(*self._convert(self._expression))

    def _prepare(self, e: sp.Expr) -> sp.Expr:
        """Rewrite so that fewer generators are related to each other."""
        if isinstance(e, HyperbolicFunction) and self._exponentials:
            argument = e.args[0]
            up, down = self._prepare(sp.exp(argument)), self._prepare(sp.exp(-argument))
            sinh, cosh = (up - down) / 2, (up + down) / 2
            forms = {sp.sinh: sinh, sp.cosh: cosh, sp.tanh: sinh / cosh, sp.coth: cosh / sinh}
            return forms.get(e.func, 1 / cosh if e.func is sp.sech else 1 / sinh)
        if isinstance(e, sp.exp) and e.args[0].has(sp.asinh, sp.acosh, sp.atanh):
            number, function = e.args[0].as_coeff_Mul()
            if isinstance(function, sp.asinh | sp.acosh | sp.atanh):
                x = function.args[0]
                if function.func is sp.atanh:
                    return ((1 + x) / sp.sqrt(1 - x**2)) ** number
                return (x + sp.sqrt(x**2 + (1 if function.func is sp.asinh else -1))) ** number
        if isinstance(e, sp.tan | sp.cot | sp.sec | sp.csc):
            sin, cos = sp.sin(e.args[0]), sp.cos(e.args[0])
            return {sp.tan: sin / cos, sp.cot: cos / sin, sp.sec: 1 / cos, sp.csc: 1 / sin}[e.func]
        if isinstance(e, sp.gamma):  # gamma(a + 2) is a*(a + 1)*gamma(a)
            argument = multiply_out(e.args[0])
            steps = [multiply_out(argument - other) for other in self._gammas]
            step = sp.floor(argument.as_coeff_Add()[0])
            if (argument - argument.as_coeff_Add()[0]).is_negative:  # gamma(2 - 1/p) has no pole where gamma(-1/p) has
                step = min(s for s in steps if s.is_Integer)
            elif abs(step) > 12:
                step = max((s for s in steps if s.is_Integer and s < MAX_DEGREE), default=0)
            return sp.rf(argument - step, step) * sp.gamma(argument - step)
        if e.is_Add or e.is_Mul:
            return e.func(*map(self._prepare, e.args))
        if e.is_Pow and e.exp.is_Integer:
            return self._prepare(e.base) ** e.exp
        return _with_even_signs(e) if e.is_Pow else e

    def _collect(self, e: sp.Expr) -> None:
        if e.is_Rational or e in self._powers:
            return
        if e.is_Add or e.is_Mul:
            for argument in e.args:
                self._collect(argument)
        elif isinstance(e, sp.exp) or e is sp.E:
            argument = e.as_base_exp()[1]
            terms = sp.Add.make_args(multiply_out(argument))
            self._powers[e] = [(_Exponent(rest), number) for number, rest in (t.as_coeff_Mul() for t in terms)]
        elif e.is_Pow:
            whole, rest = self._split_power(e)
            if whole:
                self._collect(e.base)
            if rest != 1:
                base, exponent = rest.as_base_exp()
                simple = base.is_Symbol and exponent.is_Rational and exponent.q < 7 and abs(exponent) < 12
                self._powers[rest] = [(base, exponent) if simple else (rest, sp.S.One)]
                if exponent == sp.S.Half:
                    self._collect(base)
        else:
            self._powers[e] = [(e, sp.S.One)]

    @staticmethod
    def _split_power(e: sp.Pow) -> tuple[int, sp.Expr]:
        """Split ``b**x`` into a small whole power of b and a rest that equal powers share."""
        exponent = multiply_out(e.exp)
        whole = int(sp.floor(exponent.as_coeff_Add()[0]))
        if abs(whole) > MAX_DEGREE // 2:
            whole -= MAX_DEGREE // 2 * round(whole / (MAX_DEGREE // 2))
        rest = sp.Pow(e.base, exponent - whole)
        return (whole, rest) if rest.is_Pow or rest == 1 else (0, e)

    def _convert(self, e: sp.Expr) -> Fraction:
        if e.is_Rational:
            return self.ring(e.p), self.ring(e.q)
        if e not in self._converted:
            if e.is_Add:
                result = reduce(self._add, map(self._convert, e.args))
            elif e.is_Mul:
                result = reduce(self._multiply, map(self._convert, e.args))
            elif e in self._powers:
                result = reduce(self._multiply, (self._monomial(*pair) for pair in self._powers[e]))
            else:
                whole, rest = self._split_power(e)
                top, bottom = self._convert(e.base)[:: 1 if whole > 0 else -1]
                result = self._convert(rest)
                for _ in range(abs(whole)):
                    result = self._multiply(result, (top, bottom))
            self._converted[e] = result
        return self._converted[e]

    def _monomial(self, key: sp.Expr, exponent: sp.Rational) -> Fraction:
        degree = int(exponent / self._units[key])
        if abs(degree) > MAX_DEGREE:
            raise _TooLargeError
        power = self._generators[key] ** abs(degree)
        return (power, self.ring.one) if degree > 0 else (self.ring.one, power)

    def _multiply(self, a: Fraction, b: Fraction) -> Fraction:
        if max(len(a[0]) * len(b[0]), len(a[1]) * len(b[1])) > 40 * MAX_TERMS:
            raise _TooLargeError
        return self._checked(a[0] * b[0], a[1] * b[1])

    def _add(self, a: Fraction, b: Fraction) -> Fraction:
        if a[1] == b[1]:
            return self._checked(a[0] + b[0], a[1])
        _, left, right = a[1].cofactors(b[1])
        return self._checked(a[0] * right + b[0] * left, a[1] * right)

    @staticmethod
    def _checked(top: PolyElement, bottom: PolyElement) -> Fraction:
        if not bottom:
            raise ZeroDivisionError
        if max(len(top), len(bottom)) > MAX_TERMS or max(*top.degrees(), *bottom.degrees()) > 4 * MAX_DEGREE:
            raise _TooLargeError
        return top, bottom

    def _find_squares(self) -> dict[int, Fraction]:
        """Return the generators whose square is known in terms of the others."""
        squares = {}
        for i, key in enumerate(self._units):
            if self._units[key] != 1:
                continue
            if key.is_Pow and key.exp == sp.S.Half:
                squares[i] = self._convert(key.base)
            elif isinstance(key, sp.sign):  # it is zero at one point only
                squares[i] = self.ring.one, self.ring.one
            elif isinstance(key, sp.sin) and self._units.get(sp.cos(key.args[0])) == 1:
                squares[i] = 1 - self._generators[sp.cos(key.args[0])] ** 2, self.ring.one
            elif isinstance(key, sp.sinh) and self._units.get(sp.cosh(key.args[0])) == 1:
                squares[i] = self._generators[sp.cosh(key.args[0])] ** 2 - 1, self.ring.one
        return squares

    def _substitute(self, p: PolyElement, i: int, value: Fraction, power: int = 1) -> Fraction:
        """Replace generator i, or its square if `power` is 2."""
        result = self.ring.zero, self.ring.one
        for degree in range(max(p.degree(i), 0) // power, -1, -1):
            part = sum(p.coeff_wrt(i, power * degree + j) * self.ring.gens[i] ** j for j in range(power))
            result = self._add(self._multiply(result, value), (part, self.ring.one))
        return result

    def _divide(self, top: Fraction, bottom: Fraction) -> Fraction:
        return self._multiply(top, bottom[::-1])

    def _cancel(self, top: PolyElement, bottom: PolyElement) -> Fraction:
        if len(bottom) > 1 and self.ring.ngens > 4 and len(top) * len(bottom) > 4 * MAX_TERMS:
            raise _TooLargeError  # a greatest common divisor of this size can take minutes
        top, bottom = top.cancel(bottom)
        for i, square in self._squares.items():
            if max(top.degree(i), bottom.degree(i)) > 1:
                top, bottom = self._divide(*(self._substitute(p, i, square, 2) for p in (top, bottom)))
                top, bottom = top.cancel(bottom)
        return top, bottom

    def write(self, fraction: Fraction, factor: bool, meanings: list[sp.Expr] | None = None) -> sp.Expr:
        """Return the fraction as an expression."""
        meanings = meanings or self._meanings
        if not fraction[0]:
            return sp.S.Zero
        number, factors = sp.S.One, []
        for p, sign in zip(fraction, (1, -1), strict=True):
            content, parts = self._factors(p, factor)
            number *= sp.Integer(int(content)) ** sign
            for part, multiplicity in parts:
                balance = sum(1 if c > 0 else -1 for c in part.coeffs())
                if factor and (
                    balance < 0 or (balance == 0 and sign < 0 and part.coeff(1) < 0)
                ):  # 1 - p below the line
                    part, number = -part, number * (-1) ** multiplicity
                factors.append([part, sign * multiplicity, factor and balance == 0 and multiplicity % 2])
        for entry in factors:
            if number < 0 and entry[2]:
                number, entry[0] = -number, -entry[0]
        write = self._shortest_sum if factor else lambda part, meanings: part.as_expr(*meanings)
        return number * _merge_exponentials(sp.Mul(*(write(part, meanings) ** power for part, power, _ in factors)))

    def _shortest_sum(self, p: PolyElement, meanings: list[sp.Expr]) -> sp.Expr:
        """Write a polynomial term by term, gathered by one generator, or with a square completed."""
        forms = [sp.Add(*map(_merge_exponentials, sp.Add.make_args(p.as_expr(*meanings))))]
        for i, meaning in enumerate(meanings) if 2 < len(p) <= 16 else ():
            coefficients = [p.coeff_wrt(i, degree) for degree in range(p.degree(i) + 1)]
            if any(len(c) > 1 for c in coefficients[1:]):
                forms.append(
                    sp.Add(*(sp.factor_terms(c.as_expr(*meanings)) * meaning**j for j, c in enumerate(coefficients)))
                )
            if len(coefficients) == 3 and coefficients[2].is_ground and coefficients[1]:
                c, b, a = (coefficient.as_expr(*meanings) for coefficient in coefficients)
                forms.append(a * (meaning + b / (2 * a)) ** 2 + multiply_out(c - b**2 / (4 * a)))
        return min(forms, key=size)

    def _factors(self, p: PolyElement, fully: bool) -> tuple[int, list[tuple[PolyElement, int]]]:
        content, p = p.primitive()
        lowest = tuple(map(min, zip(*p.monoms(), strict=True)))
        parts = [(g, degree) for g, degree in zip(self.ring.gens, lowest, strict=True) if degree]
        p = p.quo_term((lowest, 1))
        if p.is_ground:
            return content * p.LC, parts
        if not fully or len(p) > _MAX_TO_FACTOR or (len(p) == 2 and sum(map(sum, p.monoms())) == 1):
            return content, [*parts, (p, 1)]
        sign, found = p.factor_list()
        # y**2 - 1 reads better than (y - 1)*(y + 1).
        for multiplicity in {m for _, m in found}:
            group = [part for part, m in found if m == multiplicity]
            product = reduce(lambda a, b: a * b, group)
            parts += [(part, multiplicity) for part in ([product] if len(product) == 2 else group)]
        return content * sign, parts

    def variants(self) -> Iterator[sp.Expr]:
        """Yield other ways to write the fraction: with no radical below the line, with tanh, or term by term."""
        top, bottom = self.fraction
        for i in self._squares:
            if bottom.degree(i) == 1 and len(bottom) > 1:
                conjugate = bottom.compose(self.ring.gens[i], -self.ring.gens[i])
                yield self.write(self._cancel(top * conjugate, bottom * conjugate), True)
        if len(bottom) == 1 and len(top) <= 12:
            yield self._by_terms(self.fraction, self._meanings)
        exponentials = [i for i, key in enumerate(self._units) if isinstance(key, _Exponent)]
        if exponentials:
            yield _with_cosh(self.write(self.fraction, True))
        for i in exponentials:
            if len({m[i] for m in bottom.monoms()}) > 1:
                yield from self._with_tanh(self.fraction, i, self._meanings)
        # Two modes of a mixture give powers of one product of exponentials, such as exp(m*y)/exp(m*c).
        steps = {tuple(m[i] - bottom.LM[i] for i in exponentials) for m in bottom.monoms()} - {(0,) * len(exponentials)}
        if len(steps) == 1 and sum(map(bool, step := steps.pop())) > 1:
            argument = sp.Add(
                *(self._meanings[i].as_base_exp()[1] * d for i, d in zip(exponentials, step, strict=True))
            )
            yield from self._with_joint_tanh(exponentials, step, argument)

    def _by_terms(self, fraction: Fraction, meanings: list[sp.Expr]) -> sp.Expr:
        top, bottom = fraction
        below = bottom.as_expr(*meanings)
        return sp.Add(*(_merge_exponentials(self.ring({m: c}).as_expr(*meanings) / below) for m, c in top.terms()))

    def _with_tanh(self, fraction: Fraction, i: int, meanings: list[sp.Expr]) -> Iterator[sp.Expr]:
        g, meanings = self.ring.gens[i], list(meanings)
        degree = gcd(*(m[i] for p in fraction for m in p.monoms()))
        deflated = [self.ring({(*m[:i], m[i] // degree, *m[i + 1 :]): c for m, c in p.terms()}) for p in fraction]
        half = sp.factor_terms(meanings[i].as_base_exp()[1] * degree / 2)
        meanings[i] = sp.tanh(half)
        top, bottom = self._cancel(*self._divide(*(self._substitute(p, i, (1 + g, 1 - g)) for p in deflated)))
        yield self.write((top, bottom), True, meanings)
        if len(bottom) == 1 and len(top) <= 12:
            yield self._by_terms((top, bottom), meanings)

    def _with_joint_tanh(self, indices: list[int], step: tuple[int, ...], argument: sp.Expr) -> Iterator[sp.Expr]:
        first = next(j for j, d in enumerate(step) if d)
        origin, powers = self.fraction[1].LM, []
        for p in self.fraction:
            terms = {}
            for m, c in p.terms():
                shift = [m[i] - origin[i] for i in indices]
                times = shift[first] // step[first]
                if times < 0 or shift != [times * d for d in step]:
                    return
                terms[tuple(times if i == indices[first] else 0 if i in indices else d for i, d in enumerate(m))] = c
            powers.append(self.ring(terms))
        meanings = list(self._meanings)
        meanings[indices[first]] = sp.exp(argument)
        yield from self._with_tanh((powers[0], powers[1]), indices[first], meanings)


class _Exponent(sp.Function):
    """The key of the generator exp(c*argument), for whichever c divides all that occur."""


@lru_cache(maxsize=4096)
def multiply_out(e: sp.Expr) -> sp.Expr:
    """Multiply out sums and products, without looking inside functions."""
    if e.is_Add:
        return sp.Add(*map(multiply_out, e.args))
    if e.is_Mul or (e.is_Pow and e.exp.is_Integer and 0 < e.exp <= 8):
        terms = [sp.S.One]
        for factor in e.args if e.is_Mul else [e.base] * int(e.exp):
            terms = list(
                sp.Add.make_args(sp.Add(*(a * b for a in terms for b in sp.Add.make_args(multiply_out(factor)))))
            )
            if len(terms) > MAX_TERMS:
                return e
        return sp.Add(*terms)
    return e


def _with_even_signs(e: sp.Expr) -> sp.Expr:
    """Write (-a - b)**2 as (a + b)**2, which sympy does not."""
    flipped = [p for p in e.atoms(sp.Pow) if p.exp.is_even and p.base.is_Add and p.base.could_extract_minus_sign()]
    return e.xreplace({p: (-p.base) ** p.exp for p in flipped})


def _merge_exponentials(product: sp.Expr) -> sp.Expr:
    factors = sp.Mul.make_args(product)
    exponents = [factor.as_base_exp()[1] for factor in factors if factor.as_base_exp()[0] is sp.E]
    if len(exponents) < 2:
        return product
    total = sp.Add(*exponents)
    total = min(total, sp.factor(total), key=size) if len(total.args) == 3 and total.is_polynomial() else total
    return sp.Mul(sp.exp(total), *(factor for factor in factors if factor.as_base_exp()[0] is not sp.E))


def _with_cosh(product: sp.Expr) -> sp.Expr:
    """Write each factor ``exp(a) ± exp(b)`` with cosh or sinh."""
    factors = []
    for base, exponent in (factor.as_base_exp() for factor in sp.Mul.make_args(product)):
        if base.is_Add and len(base.args) == 2:
            (p, first), (q, second) = (_merge_exponentials(term).as_coeff_Mul() for term in base.args)
            if abs(p) == abs(q) and all(part == 1 or isinstance(part, sp.exp) for part in (first, second)):
                a, b = (sp.S.Zero if part == 1 else part.args[0] for part in (first, second))
                base = 2 * p * sp.exp((a + b) / 2) * (sp.cosh if p == q else sp.sinh)(sp.factor_terms((a - b) / 2))
        factors.append(base**exponent)
    return _merge_exponentials(sp.Mul(*factors))
