"""The ways to write a ratio of polynomials back as an expression."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, reduce
from math import gcd

import sympy as sp
from sympy.polys.rings import PolyElement

from symlr.precise.nodes import MarginalNode
from symlr.stable.expansion import multiply_out
from symlr.symbolic.algebra.field import Field, Ratio
from symlr.symbolic.algebra.terms import merge_exponentials, size

_MAX_TO_FACTOR = 60  # terms; factoring costs far more than cancelling
_MAX_DEGREE_TO_FACTOR = 48  # in one generator; ten terms of degree 92 in exp(1/8) took 23 s
_SPECIAL = sp.polygamma | sp.besseli | sp.besselk | sp.log
_MAX_GROUPS = 8
_MAX_TO_GATHER, _MAX_SIZE_TO_GATHER = 16, 600  # terms, and their size: past it, nested roots make each try slow


class Writer:
    """Writes fractions over the generators of one field."""

    def __init__(self, field: Field) -> None:
        self._field, self.ring, self.fraction = field, field.ring, field.fraction

    def write(self, fraction: Ratio, factor: bool, meanings: list[sp.Expr] | None = None) -> sp.Expr:
        """Return the fraction as an expression."""
        meanings = meanings or self._field.meanings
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
        write = _shortest_sum if factor else lambda part, meanings: part.as_expr(*meanings)
        written = [write(part, tuple(meanings)) ** power for part, power, _ in factors]
        return number * merge_exponentials(sp.Mul(*written))

    def _factors(self, p: PolyElement, fully: bool) -> tuple[int, list[tuple[PolyElement, int]]]:
        content, p = p.primitive()
        lowest = tuple(map(min, zip(*p.monoms(), strict=True)))
        parts = [(g, degree) for g, degree in zip(self.ring.gens, lowest, strict=True) if degree]
        p = p.quo_term((lowest, 1))
        if p.is_ground:
            return content * p.LC, parts
        is_too_large = len(p) > _MAX_TO_FACTOR or max(p.degrees()) > _MAX_DEGREE_TO_FACTOR
        if not fully or is_too_large or (len(p) == 2 and sum(map(sum, p.monoms())) == 1):
            return content, [*parts, (p, 1)]
        sign, found = _factor_list(p)
        # y**2 - 1 reads better than (y - 1)*(y + 1).
        for multiplicity in {m for _, m in found}:
            group = [part for part, m in found if m == multiplicity]
            product = reduce(lambda a, b: a * b, group)
            parts += [(part, multiplicity) for part in ([product] if len(product) == 2 else group)]
        return content * sign, parts

    def variants(self) -> Iterator[sp.Expr]:
        """Yield other ways to write the fraction: with no radical below the line, with tanh, or term by term."""
        top, bottom = self.fraction
        for i in self._field.squares:
            if bottom.degree(i) == 1 and len(bottom) > 1:
                conjugate = bottom.compose(self.ring.gens[i], -self.ring.gens[i])
                yield self.write(self._field.cancel(top * conjugate, bottom * conjugate), True)
        if len(bottom) == 1 and len(top) <= 12:
            yield self._by_terms(self.fraction, self._field.meanings)
            gathered, below = _shortest_sum(top, tuple(self._field.meanings)), bottom.as_expr(*self._field.meanings)
            yield sp.Add(*(merge_exponentials(term / below) for term in sp.Add.make_args(gathered)))
        yield from self._by_functions()
        exponents = self._field.exponents
        exponentials = [] if self._field.is_steep else list(exponents)  # a hyperbolic form would overflow again
        if exponentials:
            hyperbolic = _with_cosh(self.write(self.fraction, True))
            if not any(isinstance(factor, sp.exp) for factor in sp.Mul.make_args(hyperbolic)):
                yield hyperbolic
        if len(bottom) > 1:
            yield from self._in_parts()
        if any(meaning.has(MarginalNode) for meaning in self._field.meanings):
            return  # such a formula is evaluated in doubles, where 1 - tanh(y)**2 has no digits in the tails
        for i in exponentials:
            if len({m[i] for m in bottom.monoms()}) > 1:
                yield from self._with_tanh(self.fraction, i, exponents[i])
        # Two modes of a mixture give powers of one product of exponentials, such as exp(m*y)/exp(m*c).
        steps = {tuple(m[i] - bottom.LM[i] for i in exponentials) for m in bottom.monoms()} - {(0,) * len(exponentials)}
        if len(steps) == 1 and sum(map(bool, step := steps.pop())) > 1:
            argument = sp.Add(*(exponents[i] * d for i, d in zip(exponentials, step, strict=True)))
            yield from self._with_joint_tanh(exponentials, step, argument)

    def _by_functions(self) -> Iterator[sp.Expr]:
        """Yield one term for each product of special functions, as in ν² (ψ'(a) − ψ'(b))/4 − ν/(ν + 1)."""
        (top, bottom), meanings = self.fraction, self._field.meanings
        special = [i for i, meaning in enumerate(meanings) if isinstance(meaning, _SPECIAL)]
        if not special or len({tuple(m[i] for i in special) for m in bottom.monoms()}) > 1:
            return

        def plain(terms: list[tuple[tuple[int, ...], int]]) -> PolyElement:
            return self.ring({tuple(0 if i in special else d for i, d in enumerate(m)): c for m, c in terms})

        groups = defaultdict(list)
        for m, c in top.terms():
            groups[sp.Mul(*(meanings[i] ** (m[i] - bottom.LM[i]) for i in special))].append((m, c))
        if not 2 <= len(groups) <= _MAX_GROUPS:
            return
        shared = defaultdict(list)  # the products whose coefficients are equal but for their signs
        for functions, terms in groups.items():
            above, below = self._field.cancel(plain(terms), plain(bottom.terms()))
            sign = 1 if above.LC * below.LC > 0 else -1
            shared[self.write((sign * above, below), True)].append(sign * functions)
        yield sp.Add(*(coefficient * sp.Add(*members) for coefficient, members in shared.items()))

    def _in_parts(self) -> Iterator[sp.Expr]:
        """Yield a polynomial plus a short remainder, and one term for each simple pole."""
        top, bottom = self.fraction
        content, primitive = bottom.primitive()
        whole, rest = top.div(primitive)
        if whole and len(rest) == 1 and len(whole) == 1 and not whole.is_ground:
            yield self.write((whole, self.ring(content)), True) + self.write(self._field.cancel(rest, bottom), True)
        for i, meaning in enumerate(self._field.meanings):
            if meaning.is_Symbol and meaning.name in "yz" and top.degree(i) < bottom.degree(i) == 2:
                content, factors = self._factors(bottom, True)
                poles = [part for part, power in factors if part.degree(i) == 1 and power == 1]
                if len(poles) == 2:
                    yield sp.Add(*(self._at_pole(pole, i) for pole in poles))

    def _at_pole(self, pole: PolyElement, i: int) -> sp.Expr:
        (top, bottom), field = self.fraction, self._field
        place = -pole.coeff_wrt(i, 0), pole.coeff_wrt(i, 1)
        above, below = field.divide(*(field.substitute(p, i, place) for p in (top, bottom.exquo(pole))))
        return self.write(field.cancel(above, below * pole), True)

    def _by_terms(self, fraction: Ratio, meanings: list[sp.Expr]) -> sp.Expr:
        top, bottom = fraction
        below = bottom.as_expr(*meanings)
        return sp.Add(*(merge_exponentials(self.ring({m: c}).as_expr(*meanings) / below) for m, c in top.terms()))

    def _with_tanh(self, fraction: Ratio, i: int, exponent: sp.Expr) -> Iterator[sp.Expr]:
        """Yield forms in which generator i, which stands for exp(exponent), gives way to a tanh."""
        g, meanings = self.ring.gens[i], list(self._field.meanings)
        degree = gcd(*(m[i] for p in fraction for m in p.monoms()))
        deflated = [self.ring({(*m[:i], m[i] // degree, *m[i + 1 :]): c for m, c in p.terms()}) for p in fraction]
        half = sp.factor_terms(exponent * degree / 2)
        meanings[i] = sp.tanh(half)
        top, bottom = self._field.cancel(
            *self._field.divide(*(self._field.substitute(p, i, (1 + g, 1 - g)) for p in deflated))
        )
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
                # One generator stands for the whole step, so it takes the power and the others drop out.
                exponents = [0 if i in indices else d for i, d in enumerate(m)]
                exponents[indices[first]] = times
                terms[tuple(exponents)] = c
            powers.append(self.ring(terms))
        yield from self._with_tanh((powers[0], powers[1]), indices[first], argument)


@lru_cache(maxsize=2048)
def _shortest_sum(p: PolyElement, meanings: tuple[sp.Expr, ...]) -> sp.Expr:
    """Write a polynomial term by term, gathered by one generator, or with a square completed."""
    forms = [sp.Add(*map(merge_exponentials, sp.Add.make_args(p.as_expr(*meanings))))]
    is_worth_gathering = 2 < len(p) <= _MAX_TO_GATHER and size(forms[0]) <= _MAX_SIZE_TO_GATHER
    for i, meaning in enumerate(meanings) if is_worth_gathering else ():
        coefficients = [p.coeff_wrt(i, degree) for degree in range(p.degree(i) + 1)]
        if any(len(c) > 1 for c in coefficients[1:]):
            terms = (_common_factor_out(c, meanings) * meaning**j for j, c in enumerate(coefficients) if c)
            forms.append(sp.Add(*terms))
        if len(coefficients) == 3 and coefficients[2].is_ground and coefficients[1]:
            c, b, a = (coefficient.as_expr(*meanings) for coefficient in coefficients)
            forms.append(a * (meaning + b / (2 * a)) ** 2 + multiply_out(c - b**2 / (4 * a)))
    return min(forms, key=size)


def _common_factor_out(p: PolyElement, meanings: tuple[sp.Expr, ...]) -> sp.Expr:
    """Write a polynomial with what all its terms share in front: 2 a (x + 2) for 2 a x + 4 a."""
    if any(isinstance(meaning, sp.exp) and meaning.is_number for meaning in meanings):
        return _factor_terms(p.as_expr(*meanings))  # slower, but it leaves e - 2√e, which beats √e (√e - 2)
    content, p = p.primitive()
    if all(coefficient < 0 for coefficient in p.values()):
        content, p = -content, -p
    lowest = tuple(map(min, zip(*p.monoms(), strict=True)))
    meanings = tuple(map(_factor_terms, meanings))
    rest = sp.Mul(*(meaning**degree for meaning, degree in zip(meanings, lowest, strict=True)))
    rest *= p.quo_term((lowest, 1)).as_expr(*meanings)
    if rest.is_Add and content != 1:  # sympy would multiply the number in again
        return sp.Mul(int(content), rest, evaluate=False)
    return int(content) * rest


_factor_terms = lru_cache(maxsize=1024)(sp.factor_terms)


@lru_cache(maxsize=1024)
def _factor_list(p: PolyElement) -> tuple[int, list[tuple[PolyElement, int]]]:
    """Return ``p.factor_list()``, for a polynomial that no number and no generator divides.

    Most are linear in some generator x. Then a x + b is the factor that a and b share, times one that is irreducible,
    so only the shared one, which is short and lacks x, is left to factor.
    """
    if 1 not in p.degrees():
        return p.factor_list()
    i = p.degrees().index(1)
    a, b = p.coeff_wrt(i, 1), p.coeff_wrt(i, 0)
    shared = p.ring.one if len(a) == 1 or len(b) == 1 else a.gcd(b)
    sign = 1
    factors: list[tuple[PolyElement, int]] = []
    if not shared.is_ground:
        sign, factors = _factor_list(shared)
        p = p.exquo(shared)
    if p.LC < 0:
        sign, p = -sign, -p
    # In sympy's order, which decides the factor that takes a minus sign.
    return sign, sorted([*factors, (p, 1)], key=lambda pair: (pair[0].degree(0), pair[1], pair[0].to_dense()))


def _with_cosh(product: sp.Expr) -> sp.Expr:
    """Write each factor ``exp(a) ± exp(b)`` with cosh or sinh."""
    factors = []
    for base, exponent in (factor.as_base_exp() for factor in sp.Mul.make_args(product)):
        if base.is_Add and len(base.args) == 2:
            (p, first), (q, second) = (merge_exponentials(term).as_coeff_Mul() for term in base.args)
            if abs(p) == abs(q) and all(part == 1 or isinstance(part, sp.exp) for part in (first, second)):
                a, b = (sp.S.Zero if part == 1 else part.args[0] for part in (first, second))
                base = 2 * p * sp.exp((a + b) / 2) * (sp.cosh if p == q else sp.sinh)(sp.factor_terms((a - b) / 2))
        factors.append(base**exponent)
    return merge_exponentials(sp.Mul(*factors))
