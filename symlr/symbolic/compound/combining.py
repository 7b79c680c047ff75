"""Replace several noises by one wherever its law has a name: sums of like laws, and norms of normals."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import sympy as sp

from symlr.language.channel import Statement
from symlr.language.distribution import Distribution
from symlr.language.guard import substitute
from symlr.language.laws import FAMILIES, named_law
from symlr.language.noises import fresh_noises, holds, reached
from symlr.language.symbols import NoiseSymbol, w, y, z
from symlr.symbolic.algebra.tidy import factored, reduced, tidy
from symlr.symbolic.maps.zeros import linear_form

_STANDARD = (sp.S.Zero, sp.S.One)
_Z = NoiseSymbol(z.name, real=True)  # z as one noise among several, which leaves the symbol z to the maps
_Scaled = tuple[sp.Expr, Distribution]  # a multiple of a noise with this law


class Compound(NamedTuple):
    """With probability `weight`, Y is a formula in w and some noises. The weight may hold them too."""

    formula: sp.Expr
    noises: tuple[Distribution, ...]  # each after those that its law holds
    weight: sp.Expr = sp.S.One

    @property
    def expressions(self) -> list[sp.Expr]:
        """Everything through which a noise acts, unless it is in a mixture."""
        return [self.formula, self.weight, *(argument for law in self.noises for argument in law.arguments)]

    def changed(self, change: Callable[[sp.Expr], sp.Expr]) -> "Compound":
        """Apply `change` to those expressions, and drop the noises that they no longer hold."""
        laws = [_rebuilt(law, tuple(map(change, law.arguments))) for law in self.noises]
        formula, weight = change(self.formula), change(self.weight)
        return Compound(formula, reached([formula, weight], laws), weight)

    def with_value(self, variable: sp.Symbol, value: sp.Expr) -> "Compound":
        """Put a value for one noise."""
        mixtures = [law.subs({variable: value}) for law in self.noises if law.parts and holds(law, variable)]
        return self.with_laws(*mixtures).changed(lambda e: substitute(e, {variable: value}))

    def with_laws(self, *laws: Distribution) -> "Compound":
        """Give new laws to the noises that have their variables."""
        new = {law.variable: law for law in laws}
        return self._replace(noises=tuple(new.get(law.variable, law) for law in self.noises))


def _rebuilt(law: Distribution, arguments: tuple[sp.Expr, ...]) -> Distribution:
    """Return a named law with other arguments. One that they leave no spread, such as poisson(0), is a point."""
    if arguments == law.arguments:
        return law
    centre, width = FAMILIES[str(law.name)].bulk(*arguments)
    if width == 0 or (law.name == "bernoulli" and centre in (0, 1)):
        return named_law("point", (centre,), law.variable)
    return named_law(str(law.name), arguments, law.variable)


def as_compound(statement: Statement) -> Compound:
    """Return a channel as a formula. A likelihood becomes the law of one more noise, which is Y itself."""
    noises = [law.subs({z: _Z}) for law in statement.noises]
    if statement.formula is not None:
        return Compound(statement.formula.xreplace({z: _Z}), tuple(noises))
    output = next(fresh_noises([*statement.parameters, *(law.variable for law in noises)]))
    return Compound(output, (*noises, statement.law.subs({z: _Z, y: output})))


def combined(statement: Statement) -> Statement:
    """Return an equal channel with as few noises as the rules here can leave.

    It has one noise, or is a plain likelihood, if it can. Otherwise it is a formula with every noise in `others`.

    >>> from symlr.language.channel import read_channel
    >>> print(combined(read_channel("abs(z + w + normal(0, 2))")))
    Y = Abs(w + sqrt(5)*z), z ~ normal(0, 1)
    """
    if not statement.is_compound:
        return statement
    formula, noises, _ = merged(as_compound(statement))
    if len(noises) == 1 and not (law := noises[0]).is_mixed:
        if not holds(law, w):
            return Statement(formula.xreplace({law.variable: z}), law.subs({law.variable: z}), statement.constraints)
        if formula == law.variable:
            return Statement(None, law.subs({law.variable: y}), statement.constraints)
        if (standard := law.standardised(z)) and not holds(standard[1], w):
            return Statement(formula.xreplace({law.variable: standard[0]}), standard[1], statement.constraints)
    return Statement(formula, named_law("normal", _STANDARD, z), statement.constraints, noises)


def merged(compound: Compound) -> Compound:
    """Apply the rules until none does any more."""
    variables = [law.variable for law in compound.noises]
    if any(law.parts and holds(law, *variables) for law in compound.noises):
        return compound  # the rules apply to each part of such a mixture, once it is split
    while True:
        standard = _standardised(compound)
        rules = (_law_of_sum, _law_of_difference)  # in this order, since a difference combines no further
        pairs = (_added(standard, *pair, rule) for rule in rules for pair in combinations(standard.noises, 2))
        fewer = next(filter(None, pairs), None) or next(_norms(standard), None)
        if fewer is None:
            return compound
        compound = fewer


def _standardised(compound: Compound) -> Compound:
    """Move locations and scales from the stable laws into the formula, and write each comparison as one with zero."""
    for variable in [law.variable for law in compound.noises if law.name in ("normal", "cauchy", "lognormal")]:
        law = next((law for law in compound.noises if law.variable == variable), None)
        if law is not None:
            value = law.arguments[0] + law.arguments[1] * variable
            name, value = ("normal", sp.exp(value)) if law.name == "lognormal" else (str(law.name), value)
            compound = compound.with_laws(named_law(name, _STANDARD, variable)).with_value(variable, value)

    def plain(e: sp.Expr) -> sp.Expr:
        e = e.xreplace({r: r.func(r.lhs - r.rhs, 0) for r in e.atoms(sp.Rel)})
        return sp.powsimp(e, deep=True, combine="exp") if e.has(sp.exp) else e

    return compound.changed(plain)


def _added(
    compound: Compound, first: Distribution, second: Distribution, rule: Callable[..., _Scaled | None]
) -> Compound | None:
    """Merge two noises that act only through one weighted sum, if the rule knows the law of that sum."""
    a, b = first.variable, second.variable
    if _kind(first) is None or _kind(first) != _kind(second) or holds(second, a):
        return None
    weights: list[tuple[sp.Expr, sp.Expr]] = []

    def record(p: sp.Expr, q: sp.Expr, rest: sp.Expr) -> sp.Expr:
        weights.append((p, q))
        return p * a + q * b + rest

    for e in compound.expressions:
        _map_sums(e, a, b, record)
    (p, q), *others = weights
    if p == 0 or q == 0 or any(reduced(r * q - s * p) != 0 for r, s in others):
        return None
    if (total := rule(first, second, p, q)) is None:
        return None
    scale, law = total
    return compound.with_laws(law).changed(
        lambda e: _map_sums(e, a, b, lambda r, _, rest: reduced(r / p) * scale * a + rest)
    )


def _kind(law: Distribution) -> str | None:
    """Return the name of the family, closed under addition, that the law is in."""
    return "gamma" if _as_gamma(law) else law.name if law.name in ("normal", "cauchy", "poisson") else None


def _as_gamma(law: Distribution) -> tuple[sp.Expr, ...] | None:
    """Return the shape and the scale."""
    if law.name == "exponential":
        return sp.S.One, 1 / law.arguments[0]
    return (
        (law.arguments[0] / 2, sp.Integer(2)) if law.name == "chi2" else law.arguments if law.name == "gamma" else None
    )


def _law_of_sum(first: Distribution, second: Distribution, p: sp.Expr, q: sp.Expr) -> _Scaled | None:
    """Return a scale and a law with which ``p*first + q*second`` is that multiple of one noise."""
    if first.name == "normal":
        return sp.sqrt(tidy(p**2 + q**2)), first
    if first.name == "cauchy":
        return abs(p) + abs(q), first
    if first.name == "poisson":
        total = named_law("poisson", (first.arguments[0] + second.arguments[0],), first.variable)
        return (p, total) if p == q else None
    (shape, scale), (other_shape, other_scale) = _as_gamma(first) or (), _as_gamma(second) or ()
    if reduced(p * scale - q * other_scale) != 0:
        return None
    return p, named_law("gamma", (shape + other_shape, scale), first.variable)


def _law_of_difference(first: Distribution, second: Distribution, p: sp.Expr, q: sp.Expr) -> _Scaled | None:
    """Do the same for one Poisson count less another, which has Skellam's law."""
    k, a, b = first.variable, first.arguments[0], second.arguments[0]
    if first.name != "poisson" or p != -q or sp.Tuple(a, b).atoms(NoiseSymbol):
        return None
    mass = sp.exp(-a - b) * (a / b) ** (k / 2) * sp.besseli(abs(k), 2 * sp.sqrt(a * b))
    return p, Distribution(k, mass, -sp.oo, sp.oo, discrete=True)


def _map_sums(e: sp.Basic, a: sp.Symbol, b: sp.Symbol, change: Callable[..., sp.Expr]) -> sp.Expr:
    """Replace each largest part ``p*a + q*b + rest``, also within a longer sum, by ``change(p, q, rest)``."""

    def form(part: sp.Basic) -> tuple[sp.Expr, ...] | None:
        in_a = linear_form(part, a) if isinstance(part, sp.Expr) else None
        in_b = in_a and not in_a[0].has(b) and linear_form(in_a[1], b)
        return (in_a[0], *in_b) if in_a and in_b else None

    if not e.has(a, b):
        return e
    if whole := form(e):
        return change(*whole)
    linear = [term for term in e.args if term.has(a, b) and form(term)] if e.is_Add else []
    rest = [_map_sums(argument, a, b, change) for argument in e.args if argument not in linear]
    return e.func(*rest, *([change(*form(sp.Add(*linear)) or ())] if linear else []))


class _Square(NamedTuple):
    """The term ``size * (noise + centre)**2``, for a standard normal noise."""

    term: sp.Expr
    noise: sp.Symbol
    size: sp.Expr
    centre: sp.Expr


def _norms(compound: Compound) -> Iterator[Compound]:
    """Yield the channel with a sum of squares of normals, of one size, turned so that one of them has all the mean."""
    normals = [law.variable for law in compound.noises if law.name == "normal"]
    for total in sp.ordered({part for e in compound.expressions for part in e.atoms(sp.Add)}):
        squares = [square for term in total.args if (square := _as_square(term, normals))]
        for size in dict.fromkeys(square.size for square in squares):
            alike = [square for square in squares if square.size == size]
            own, rest = [square.noise for square in alike], total - sp.Add(*(square.term for square in alike))
            elsewhere = [
                rest,
                size,
                *(s.centre for s in alike),
                *(e.xreplace({total: sp.Dummy()}) for e in compound.expressions),
            ]
            if len(set(own)) == len(own) > 1 and not any(e.has(*own) for e in elsewhere):
                norm, law = _squared_norm(alike)
                yield compound.with_laws(law).changed(partial(_with_norm, total, rest + norm, law.variable))


def _with_norm(old: sp.Expr, new: sp.Expr, norm: sp.Symbol, e: sp.Expr) -> sp.Expr:
    """Replace a sum by one in a positive noise, whose sign lets the root of its square come out."""
    positive = sp.Dummy(positive=True)
    return e.xreplace({old: new.xreplace({norm: positive})}).xreplace({positive: norm})


def _as_square(term: sp.Expr, normals: Sequence[sp.Symbol]) -> _Square | None:
    for noise in (noise for noise in normals if term.has(noise)):
        factor, power = term.as_independent(noise, as_Add=False)
        if power.is_Pow and power.exp == 2 and (form := linear_form(power.base, noise)):
            return _Square(term, noise, reduced(factor * form[0] ** 2), form[1] / form[0])
    return None


def _squared_norm(squares: Sequence[_Square]) -> tuple[sp.Expr, Distribution]:
    """Return the sum of the squares in fewer noises, and the law of the one that is no longer normal."""
    (_, first, size, _), (_, second, _, _), *_ = squares
    distance, count = _root(sp.trigsimp(sp.Add(*(square.centre**2 for square in squares)))), sp.Integer(len(squares))
    if distance == 0:
        return size * first, named_law("chi2", (count,), first)
    if count > 2:
        return size * ((first + distance) ** 2 + second), named_law("chi2", (count - 1,), second)
    scale = sp.sqrt(size) if size.is_positive else sp.S.One
    return size / scale**2 * first**2, named_law("rice", (scale * distance, scale), first)


def _root(square: sp.Expr) -> sp.Expr:
    """Return a square root of either sign, so that the root of w² is smooth."""
    powers = [factor.as_base_exp() for factor in sp.Mul.make_args(factored(square))]
    outside = sp.Mul(*(base ** (exponent / 2) for base, exponent in powers if exponent.is_even))
    return outside * sp.sqrt(sp.Mul(*(base**exponent for base, exponent in powers if not exponent.is_even)))
