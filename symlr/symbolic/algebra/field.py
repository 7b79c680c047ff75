"""An expression as a ratio of polynomials: each exponential, radical and other function becomes a generator."""

from functools import cache, reduce
from itertools import chain
from math import gcd, lcm, prod

import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.polys.rings import PolyElement, PolyRing

from symlr.stable.expansion import MAX_TERMS, multiply_out
from symlr.symbolic.algebra.term_order import varies

MAX_GENERATORS = 12
MAX_DEGREE = 48
_MAX_MONOMIALS = 10**7  # that the degrees allow; sympy packs them all into one integer to find a common divisor

# ψ(a + n) is ψ(a) plus n fractions. With more different ones than this, their common denominator fills lines.
_MAX_POLES = 8
_MAX_STEPS_IN_SEVERAL = 13  # Γ(a + b + n)/Γ(a + b) has about n²/2 terms

Ratio = tuple[PolyElement, PolyElement]


class TooLargeError(Exception):
    """The algebra would outgrow its bounds."""


class Field:
    """An expression as a ratio of polynomials in independent generators."""

    def __init__(self, expression: sp.Expr, exponentials: bool = True) -> None:
        self._exponentials = exponentials
        self._gammas = [g.args[0] for g in expression.atoms(sp.gamma)]
        self._polygammas = [g.args for g in expression.atoms(sp.polygamma)]
        self._lowers_polygammas = len({pole for _, a in self._polygammas for pole in _poles(a)}) <= _MAX_POLES
        self._powers: dict[sp.Expr, list[tuple[sp.Expr, sp.Rational]]] = {}  # leaf -> [(key, exponent)]
        self._expression = self._prepare(expression)
        self._collect(self._expression)
        exponents: dict[sp.Expr, list[sp.Rational]] = {}
        for key, exponent in (pair for pairs in self._powers.values() for pair in pairs):
            exponents.setdefault(key, []).append(exponent)
        if len(exponents) > MAX_GENERATORS:
            raise TooLargeError
        self.units = {
            key: sp.Rational(gcd(*(e.p for e in found)), lcm(*(e.q for e in found)))
            for key, found in sorted(exponents.items(), key=lambda item: sp.default_sort_key(item[0]))
        }
        # exp(exp(-y)) outgrows every precision where y is still ordinary, so its reciprocal is the generator.
        self.is_steep = any(map(_is_steep, self.units))
        self.units |= {key: -unit for key, unit in self.units.items() if _is_steep(key)}
        self.ring = _ring(max(1, len(self.units)))
        self._generators = dict(zip(self.units, self.ring.gens, strict=False))
        # Of each generator that is an exponential. Its meaning does not tell this: sympy turns exp(2*log(x)) into x**2.
        self.exponents = {
            i: key.args[0] * unit for i, (key, unit) in enumerate(self.units.items()) if isinstance(key, Exponent)
        }
        self.meanings = [
            sp.exp(self.exponents[i]) if i in self.exponents else key**unit
            for i, (key, unit) in enumerate(self.units.items())
        ] or [sp.S.One]
        self._converted: dict[sp.Expr, Ratio] = {}
        self.squares = self._find_squares()
        self.fraction = self.cancel(*self._convert(self._expression))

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
            step = sp.floor(argument.as_coeff_Add()[0])
            offsets = [gap for other in self._gammas if (gap := multiply_out(argument - other)).is_Integer]
            if (argument - argument.as_coeff_Add()[0]).is_negative:  # gamma(2 - 1/p) has no pole where gamma(-1/p) has
                step = min(offsets, default=0)
            elif abs(step) > 12 or _may_vanish(argument - step):
                # No lower than the expression goes: gamma(y) has a pole where gamma(y + 2) has none.
                widest = MAX_DEGREE if len(argument.free_symbols) < 2 else _MAX_STEPS_IN_SEVERAL
                step = max((gap for gap in offsets if gap < widest), default=0)
            return sp.rf(argument - step, step) * sp.gamma(argument - step)
        if isinstance(e, sp.polygamma) and e.args[0].is_Integer:  # the same recurrence, differentiated
            order, argument = e.args[0], multiply_out(e.args[1])
            step = max(0, sp.floor(argument.as_coeff_Add()[0])) if not argument.is_Integer else 0
            if _may_vanish(argument - step):
                # No lower than the expression goes: polygamma(0, y) has a pole where polygamma(0, y + 2) has none.
                gaps = (multiply_out(argument - other) for n, other in self._polygammas if n == order)
                step = max((gap for gap in gaps if gap.is_Integer), default=0)
            if step <= 12 and (self._lowers_polygammas or argument.is_Rational):
                start = argument - step
                steps = sp.Add(*((start + j) ** (-order - 1) for j in range(step)))
                base = sp.pi**2 / 2 if (order, start) == (1, sp.S.Half) else sp.polygamma(order, start)
                return base + (-1) ** order * sp.factorial(order) * steps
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
            terms = [term for term in sp.Add.make_args(multiply_out(argument)) if term != 0]  # they may all cancel
            self._powers[e] = [(Exponent(rest), number) for number, rest in (t.as_coeff_Mul() for t in terms)]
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

    def _convert(self, e: sp.Expr) -> Ratio:
        if e.is_Rational:
            return self.ring.ground_new(e.p), self.ring.ground_new(e.q)
        if e not in self._converted:
            if e.is_Add:
                result = reduce(self._add, map(self._convert, e.args))
            elif e.is_Mul:
                result = reduce(self._multiply, map(self._convert, e.args))
            elif e in self._powers:
                result = reduce(
                    self._multiply, (self._monomial(*pair) for pair in self._powers[e]), (self.ring.one,) * 2
                )
            else:
                whole, rest = self._split_power(e)
                result = self._convert(rest)
                for _ in range(abs(whole)):
                    top, bottom = self._convert(e.base)[:: 1 if whole > 0 else -1]
                    result = self._multiply(result, (top, bottom))
            self._converted[e] = result
        return self._converted[e]

    def _monomial(self, key: sp.Expr, exponent: sp.Rational) -> Ratio:
        degree = int(exponent / self.units[key])
        if abs(degree) > MAX_DEGREE:
            raise TooLargeError
        power = self._generators[key] ** abs(degree)
        return (power, self.ring.one) if degree > 0 else (self.ring.one, power)

    def _multiply(self, a: Ratio, b: Ratio) -> Ratio:
        if max(len(a[0]) * len(b[0]), len(a[1]) * len(b[1])) > 40 * MAX_TERMS:
            raise TooLargeError
        return self._checked(a[0] * b[0], a[1] * b[1])

    def _add(self, a: Ratio, b: Ratio) -> Ratio:
        if a[1] == b[1]:
            return self._checked(a[0] + b[0], a[1])
        _, left, right = a[1].cofactors(b[1])
        return self._checked(a[0] * right + b[0] * left, a[1] * right)

    @staticmethod
    def _checked(top: PolyElement, bottom: PolyElement) -> Ratio:
        if not bottom:
            raise ZeroDivisionError
        degree = max(map(max, chain(top, bottom)))  # a polynomial is a dictionary, whose keys are tuples of degrees
        if max(len(top), len(bottom)) > MAX_TERMS or degree > 4 * MAX_DEGREE:
            raise TooLargeError
        return top, bottom

    def _find_squares(self) -> dict[int, Ratio]:
        """Return the generators whose square is known in terms of the others."""
        squares = {}
        for i, key in enumerate(self.units):
            if self.units[key] != 1:
                continue
            if key.is_Pow and key.exp == sp.S.Half:
                squares[i] = self._convert(key.base)
            elif isinstance(key, sp.sign):  # it is zero at one point only
                squares[i] = self.ring.one, self.ring.one
            elif isinstance(key, sp.sin) and self.units.get(sp.cos(key.args[0])) == 1:
                squares[i] = 1 - self._generators[sp.cos(key.args[0])] ** 2, self.ring.one
            elif isinstance(key, sp.sinh) and self.units.get(sp.cosh(key.args[0])) == 1:
                squares[i] = self._generators[sp.cosh(key.args[0])] ** 2 - 1, self.ring.one
        return squares

    def substitute(self, p: PolyElement, i: int, value: Ratio, power: int = 1) -> Ratio:
        """Replace generator i, or its square if `power` is 2."""
        result = self.ring.zero, self.ring.one
        for degree in range(max(p.degree(i), 0) // power, -1, -1):
            part = sum(p.coeff_wrt(i, power * degree + j) * self.ring.gens[i] ** j for j in range(power))
            result = self._add(self._multiply(result, value), (part, self.ring.one))
        return result

    def divide(self, top: Ratio, bottom: Ratio) -> Ratio:
        """Return the quotient."""
        return self._multiply(top, bottom[::-1])

    def cancel(self, top: PolyElement, bottom: PolyElement) -> Ratio:
        """Return the fraction in lowest terms, with no generator squared whose square is known."""
        if len(bottom) > 1 and self.ring.ngens > 4 and len(top) * len(bottom) > 4 * MAX_TERMS:
            raise TooLargeError  # a greatest common divisor of this size can take minutes
        monomials = prod(max(*degrees, 0) + 1 for degrees in zip(top.degrees(), bottom.degrees(), strict=True))
        if len(top) > 2 and len(bottom) > 1 and monomials > _MAX_MONOMIALS:
            raise TooLargeError
        top, bottom = top.cancel(bottom)
        for i, square in self.squares.items():
            if max(top.degree(i), bottom.degree(i)) > 1:
                top, bottom = self.divide(*(self.substitute(p, i, square, 2) for p in (top, bottom)))
                top, bottom = top.cancel(bottom)
        return top, bottom


class Exponent(sp.Function):
    """The key of the generator exp(c*argument), for whichever c divides all that occur."""


@cache
def _ring(count: int) -> PolyRing:
    """Return the polynomials with whole coefficients in so many generators. sympy writes code for each new ring."""
    return sp.ring([f"g{i}" for i in range(count)], sp.ZZ)[0]


def _may_vanish(argument: sp.Expr) -> bool:
    """Whether the argument of a gamma function could be zero. A dummy that is called positive may be a count from 0."""
    return bool(argument.free_symbols) and (argument.has(sp.Dummy) or not argument.is_positive)


def _poles(argument: sp.Expr) -> list[sp.Expr]:
    """Return a, a + 1, ..., a + n − 1 for the argument a + n of a polygamma function, unless it is a fraction."""
    argument = multiply_out(argument)
    steps = 0 if argument.is_Rational else min(sp.floor(argument.as_coeff_Add()[0]), _MAX_POLES + 1)
    return [argument - 1 - j for j in range(steps)]


def _is_steep(key: sp.Expr) -> bool:
    """Whether a generator is the exponential of a positive exponential in some variable."""
    if not isinstance(key, Exponent) or not key.args[0].is_positive:
        return False
    return any(isinstance(f, sp.exp | sp.cosh) and varies(f) for f in sp.Mul.make_args(key.args[0]))


def _with_even_signs(e: sp.Expr) -> sp.Expr:
    """Write (-a - b)**2 as (a + b)**2, which sympy does not."""
    flipped = [p for p in e.atoms(sp.Pow) if p.exp.is_even and p.base.is_Add and p.base.could_extract_minus_sign()]
    return e.xreplace({p: (-p.base) ** p.exp for p in flipped})
