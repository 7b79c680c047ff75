"""Replace several noises by one wherever its law has a name, so that fewer integrals are left, and often none.

    noises                                   become
    a sum of normal or of Cauchy noises      one of the same law, with another scale
    a sum of gamma noises of one scale       a gamma noise; exponential and χ² laws are gamma laws
    a sum or a difference of Poisson counts  a Poisson or a Skellam count
    a sum of squares of normal noises        a χ² noise, the square of a Rice noise, or a χ² and one normal noise

A rule applies only if the noises act on the channel through that sum alone. So z + u combines in abs(z + u + w), and
not in abs(z + u + w) + u. To add a rule for a sum, name its family in `_family` and give its law in `_law_of_sum`.
"""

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
from symlr.symbolic.maps.linear import linear_form

_STANDARD = (sp.S.Zero, sp.S.One)  # a location and a scale
_Z = NoiseSymbol(z.name, real=True)  # z as one noise among several, which leaves the symbol z to the maps
_Scaled = tuple[sp.Expr, Distribution]  # a multiple of a noise with this law
# Takes the laws of a and b, with the factors p and q, to the law of p*a + q*b; None if that has no name.
_Convolution = Callable[[Distribution, Distribution, sp.Expr, sp.Expr], _Scaled | None]


class Compound(NamedTuple):
    """With probability `weight`, Y is a formula in w and some noises. The weight may hold them too.

    A whole channel has the weight 1, and a component of a mixture has less.
    """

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
    """Return a named law with other arguments. One that they leave no variance, such as poisson(0), is a point."""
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
    if len(noises) == 1 and not noises[0].is_mixed:
        (law,) = noises
        if not holds(law, w):  # a formula in one noise
            return Statement(formula.xreplace({law.variable: z}), law.subs({law.variable: z}), statement.constraints)
        if formula == law.variable:  # Y is the noise itself, whose law is then a likelihood
            return Statement(None, law.subs({law.variable: y}), statement.constraints)
        # The signal may be only in the noise's location and scale, which can go into the formula.
        if (standard := law.standardised(z)) and not holds(standard[1], w):
            return Statement(formula.xreplace({law.variable: standard[0]}), standard[1], statement.constraints)
    # A statement always has a law for the symbol z, which this formula does not hold.
    return Statement(formula, named_law("normal", _STANDARD, z), statement.constraints, noises)


def merged(compound: Compound) -> Compound:
    """Apply the rules until none does any more. If none does at all, the channel stays as it was typed."""
    variables = [law.variable for law in compound.noises]
    if any(law.parts and holds(law, *variables) for law in compound.noises):
        return compound  # the rules apply to each part of such a mixture, once it is split
    while (simpler := _by_one_rule(_standardised(compound))) is not None:
        compound = simpler
    return compound


def _by_one_rule(compound: Compound) -> Compound | None:
    """Return the channel after the first rule that applies, or None."""
    for convolution in (_law_of_sum, _law_of_difference):  # in this order, since a difference combines no further
        for first, second in combinations(compound.noises, 2):
            if (simpler := _convolved(compound, first, second, convolution)) is not None:
                return simpler
    return next(_with_norms(compound), None)


def _standardised(compound: Compound) -> Compound:
    """Bring the channel to a form in which its sums of noises show.

    Normal and Cauchy noises become standard, with their location and scale in the formula, and a log-normal noise
    becomes the exponential of a normal one. Then a < b becomes a - b < 0, and exp(a)*exp(b) becomes exp(a + b).
    """
    for variable in [law.variable for law in compound.noises if law.name in ("normal", "cauchy", "lognormal")]:
        # Look the law up afresh: an earlier turn may have changed its arguments, or dropped it.
        law = next((law for law in compound.noises if law.variable == variable), None)
        if law is None:
            continue
        name, value = str(law.name), law.arguments[0] + law.arguments[1] * variable
        if name == "lognormal":
            name, value = "normal", sp.exp(value)
        compound = compound.with_laws(named_law(name, _STANDARD, variable)).with_value(variable, value)

    def with_sums(e: sp.Expr) -> sp.Expr:
        e = e.xreplace({r: r.func(r.lhs - r.rhs, 0) for r in e.atoms(sp.Rel)})
        return sp.powsimp(e, deep=True, combine="exp") if e.has(sp.exp) else e

    return compound.changed(with_sums)


def _convolved(
    compound: Compound, first: Distribution, second: Distribution, convolution: _Convolution
) -> Compound | None:
    """Merge independent noises a and b that act only through multiples of one sum p*a + q*b, if its law is known."""
    a, b = first.variable, second.variable
    if _family(first) is None or _family(first) != _family(second) or holds(second, a):
        return None
    (p, q), *others = [factors for e in compound.expressions for factors in _factors_in_sums(e, a, b)]
    if p == 0 or q == 0 or any(reduced(r * q - s * p) != 0 for r, s in others):
        return None
    if (total := convolution(first, second, p, q)) is None:
        return None
    scale, law = total

    def in_one_noise(r: sp.Expr, s: sp.Expr, rest: sp.Expr) -> sp.Expr:
        """Write r*a + s*b + rest, which is (r/p)(p*a + q*b) + rest. The new noise keeps the name a."""
        return reduced(r / p) * scale * a + rest

    return compound.with_laws(law).changed(lambda e: _replace_sums(e, a, b, in_one_noise))


def _family(law: Distribution) -> str | None:
    """Return the name of the family, closed under addition, that the law is in."""
    if _as_gamma(law):
        return "gamma"
    return law.name if law.name in ("normal", "cauchy", "poisson") else None


def _as_gamma(law: Distribution) -> tuple[sp.Expr, ...]:
    """Return the shape and the scale of a gamma law, whatever its name; nothing for any other law."""
    match law.name:
        case "gamma":
            return law.arguments
        case "exponential":
            return sp.S.One, 1 / law.arguments[0]
        case "chi2":
            return law.arguments[0] / 2, sp.Integer(2)
    return ()


def _law_of_sum(first: Distribution, second: Distribution, p: sp.Expr, q: sp.Expr) -> _Scaled | None:
    """Return a scale and a law with which ``p*first + q*second`` is that multiple of one noise.

    The two laws are of one family, and standard if they are normal or Cauchy.
    """
    if first.name == "normal":
        return sp.sqrt(tidy(p**2 + q**2)), first
    if first.name == "cauchy":
        return abs(p) + abs(q), first
    if first.name == "poisson":
        total = named_law("poisson", (first.arguments[0] + second.arguments[0],), first.variable)
        return (p, total) if p == q else None
    (shape, scale), (other_shape, other_scale) = _as_gamma(first), _as_gamma(second)
    if reduced(p * scale - q * other_scale) != 0:
        return None
    return p, named_law("gamma", (shape + other_shape, scale), first.variable)


def _law_of_difference(first: Distribution, second: Distribution, p: sp.Expr, q: sp.Expr) -> _Scaled | None:
    """Return Skellam's law for a Poisson count of mean a less one of mean b: e^(-a-b) (a/b)^(k/2) I_|k|(2√(ab))."""
    k, a, b = first.variable, first.arguments[0], second.arguments[0]
    if first.name != "poisson" or p != -q or sp.Tuple(a, b).atoms(NoiseSymbol):
        return None
    mass = sp.exp(-a - b) * (a / b) ** (k / 2) * sp.besseli(abs(k), 2 * sp.sqrt(a * b))
    return p, Distribution(k, mass, -sp.oo, sp.oo, discrete=True)


def _factors_in_sums(e: sp.Expr, a: sp.Symbol, b: sp.Symbol) -> list[tuple[sp.Expr, sp.Expr]]:
    """Return (p, q) for each largest part ``p*a + q*b + rest``. An a that stands alone gives (1, 0)."""
    found = []

    def collect(p: sp.Expr, q: sp.Expr, rest: sp.Expr) -> sp.Expr:
        found.append((p, q))
        return p * a + q * b + rest

    _replace_sums(e, a, b, collect)
    return found


def _replace_sums(e: sp.Basic, a: sp.Symbol, b: sp.Symbol, change: Callable[..., sp.Expr]) -> sp.Expr:
    """Replace each largest part ``p*a + q*b + rest``, also within a longer sum, by ``change(p, q, rest)``."""
    if not e.has(a, b):
        return e
    if whole := _linear_in_both(e, a, b):
        return change(*whole)
    linear = []
    if e.is_Add:
        linear = [term for term in e.args if term.has(a, b) and _linear_in_both(term, a, b)]
    arguments = [_replace_sums(argument, a, b, change) for argument in e.args if argument not in linear]
    if linear:
        arguments.append(change(*_linear_in_both(sp.Add(*linear), a, b)))
    return e.func(*arguments)


def _linear_in_both(e: sp.Basic, a: sp.Symbol, b: sp.Symbol) -> tuple[sp.Expr, ...]:
    """Return (p, q, rest) if e is ``p*a + q*b + rest``, and nothing otherwise."""
    if not isinstance(e, sp.Expr) or (in_a := linear_form(e, a)) is None:
        return ()
    p, without_a = in_a
    if p.has(b) or (in_b := linear_form(without_a, b)) is None:
        return ()
    return p, *in_b


class _Square(NamedTuple):
    """The term ``size * (noise + centre)**2``, for a standard normal noise."""

    term: sp.Expr
    noise: sp.Symbol
    size: sp.Expr
    centre: sp.Expr


def _with_norms(compound: Compound) -> Iterator[Compound]:
    """Yield the channel with a sum of squares of normal noises written in fewer, if they occur nowhere else."""
    normals = [law.variable for law in compound.noises if law.name == "normal"]
    for total in sp.ordered({part for e in compound.expressions for part in e.atoms(sp.Add)}):
        squares = list(filter(None, (_as_square(term, normals) for term in total.args)))
        for size in dict.fromkeys(square.size for square in squares):
            alike = [square for square in squares if square.size == size]
            noises = [square.noise for square in alike]
            rest = total - sp.Add(*(square.term for square in alike))
            elsewhere = [rest, size, *(square.centre for square in alike)]
            elsewhere += [e.xreplace({total: sp.Dummy()}) for e in compound.expressions]
            if len(set(noises)) == len(noises) > 1 and not any(e.has(*noises) for e in elsewhere):
                norm, law = _squared_norm(alike)
                yield compound.with_laws(law).changed(partial(_replace_by_norm, total, rest + norm, law.variable))


def _replace_by_norm(old: sp.Expr, new: sp.Expr, norm: sp.Symbol, e: sp.Expr) -> sp.Expr:
    """Replace a sum by one in the noise `norm`, which is positive. That lets the root of its square come out."""
    positive = sp.Dummy(positive=True)
    return e.xreplace({old: new.xreplace({norm: positive})}).xreplace({positive: norm})


def _as_square(term: sp.Expr, normals: Sequence[sp.Symbol]) -> _Square | None:
    """Return the term as a multiple of the square of one shifted normal noise, if it is one."""
    for noise in normals:
        factor, power = term.as_independent(noise, as_Add=False)
        if power.is_Pow and power.exp == 2 and (form := linear_form(power.base, noise)):
            slope, intercept = form
            return _Square(term, noise, reduced(factor * slope**2), intercept / slope)
    return None


def _squared_norm(squares: Sequence[_Square]) -> tuple[sp.Expr, Distribution]:
    """Return the sum of the squares in fewer noises, and the law of the one that is no longer normal.

    A standard normal vector looks the same after a rotation. So Σ (Z_i + c_i)² has the law of (Z_1 + |c|)² + χ²_(k-1),
    where k is the number of squares. The new noises keep the names of the first two.
    """
    size, first, second = squares[0].size, squares[0].noise, squares[1].noise
    distance = _root(sp.trigsimp(sp.Add(*(square.centre**2 for square in squares))))  # |c|
    count = sp.Integer(len(squares))
    if distance == 0:
        return size * first, named_law("chi2", (count,), first)
    if count > 2:
        return size * ((first + distance) ** 2 + second), named_law("chi2", (count - 1,), second)
    # In the plane the norm has Rice's law. With the scale inside that law, the root of the sum is the noise itself.
    scale = sp.sqrt(size) if size.is_positive else sp.S.One
    return size / scale**2 * first**2, named_law("rice", (scale * distance, scale), first)


def _root(square: sp.Expr) -> sp.Expr:
    """Return a square root of either sign, so that the root of w² is smooth."""
    powers = [factor.as_base_exp() for factor in sp.Mul.make_args(factored(square))]
    outside = sp.Mul(*(base ** (exponent / 2) for base, exponent in powers if exponent.is_even))
    return outside * sp.sqrt(sp.Mul(*(base**exponent for base, exponent in powers if not exponent.is_even)))
