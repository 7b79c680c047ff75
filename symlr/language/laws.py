"""The named probability laws. To add one, add a row to `FAMILIES`: `LawKind` says what each column means."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import sympy as sp
from sympy import exp, oo, pi, sqrt

from symlr.errors import InputError
from symlr.language.distribution import Distribution, LawKind, ScipyLaw
from symlr.language.functions import beta_function
from symlr.language.guard import MAX_GAMMA, build, substitute
from symlr.language.large import LargeNumber, held, released
from symlr.language.symbols import w
from symlr.language.variates import Variates, placed
from symlr.language.weights import add_up_to_one
from symlr.protocols import Array

Pair = tuple[sp.Expr, sp.Expr]


def _gamma(argument: sp.Expr) -> sp.Expr:
    return build(sp.gamma, argument)


def _held(shape: sp.Expr) -> sp.Expr:
    return held(shape, substitute(shape, {w: sp.S.Zero}))


def _choose(n: sp.Expr, k: sp.Expr) -> sp.Expr:
    if n.has(LargeNumber):  # at a whole k, sympy would multiply the binomial coefficient out as a polynomial in n
        return sp.gamma(n + 1) / (sp.gamma(k + 1) * sp.gamma(n - k + 1))
    return sp.binomial(n, k)


def _binomial(v: sp.Expr, n: sp.Expr, p: sp.Expr) -> sp.Expr:
    if n.is_Integer and n > MAX_GAMMA:  # up to there the masses are listed as fractions, as a prior's atoms are
        n = _held(n)
    return _choose(n, v) * p**v * (1 - p) ** (n - v)


def _falling(n: sp.Expr, count: int) -> sp.Expr:
    return sp.Mul(*(n - i for i in range(count)))


def _rising(n: sp.Expr, count: int) -> sp.Expr:
    return sp.Mul(*(n + i for i in range(count)))


def _half_line(*arguments: sp.Expr) -> Pair:
    return 0, oo


def _phi(v: sp.Expr) -> sp.Expr:
    return exp(-(v**2) / 2) / sqrt(2 * pi)


def _location_scale(
    density: Callable[..., sp.Expr],
    draw: Callable[..., Array],
    scipy: str,
    sympy: str | None = None,
    shape: str | None = None,
    placing: tuple[str, str] = ("loc", "scale"),
) -> LawKind:
    """Return the law of ``loc + scale * V``. The `density` and the `draw` of V take its shape, if it has one."""
    count = 1 if shape else 0

    def place(arguments: tuple[sp.Expr, ...]) -> Pair:
        return arguments[count:] or (sp.Integer(0), sp.Integer(1))

    def draw_placed(variates: Variates, *arguments: Array | float) -> Array:
        return placed(draw(variates, *arguments[:count]), *(arguments[count:] or (0, 1)))

    return LawKind(
        ({shape: None} if shape else {}) | {placing[0]: 0, placing[1]: 1},
        density=lambda v, *a: density((v - place(a)[0]) / place(a)[1], *a[:count]) / place(a)[1],
        bulk=lambda *a: place(a),
        draw=draw_placed,
        positive=lambda *a: [*a[:count], *a[count + 1 :]],
        standard=lambda z, *a: (place(a)[0] + place(a)[1] * z, (*a[:count], 0, 1)),
        scipy=ScipyLaw(scipy, lambda *shapes, loc, scale: (*shapes, loc, scale)),
        sympy=sympy,
    )


def _student(v: sp.Expr, nu: sp.Expr) -> sp.Expr:
    return _gamma((nu + 1) / 2) / (sqrt(nu * pi) * _gamma(nu / 2)) * (1 + v**2 / nu) ** (-(nu + 1) / 2)


FAMILIES: dict[str, LawKind] = {
    "normal": _location_scale(_phi, Variates.normal, "norm", "Normal", placing=("mu", "sigma")),
    "cauchy": _location_scale(lambda v: 1 / (pi * (1 + v**2)), lambda r: r.student(1.0), "cauchy", "Cauchy"),
    "laplace": _location_scale(lambda v: exp(-abs(v)) / 2, lambda r: r.laplace(), "laplace", "Laplace"),
    "logistic": _location_scale(
        lambda v: 1 / (4 * sp.cosh(v / 2) ** 2), lambda r: r.logistic(), "logistic", "Logistic"
    ),
    "gumbel": _location_scale(lambda v: exp(-v - exp(-v)), lambda r: r.gumbel(), "gumbel_r"),
    "student": replace(_location_scale(_student, Variates.student, "t", "StudentT", shape="nu"), shapes=(0,)),
    "skew_normal": replace(
        _location_scale(
            lambda v, a: _phi(v) * (1 + sp.erf(a * v / sqrt(2))), Variates.skew_normal, "skewnorm", shape="a"
        ),
        positive=lambda a, *placing: placing[1:],
    ),
    "generalized_normal": _location_scale(
        lambda v, b: b * exp(-(abs(v) ** b)) / (2 * _gamma(1 / b)), Variates.generalized_normal, "gennorm", shape="beta"
    ),
    "uniform": LawKind(
        {"a": 0, "b": 1},
        density=lambda v, a, b: 1 / (b - a),
        support=lambda a, b: (a, b),
        positive=lambda a, b: [b - a],
        bulk=lambda a, b: ((a + b) / 2, (b - a) / 2),
        draw=lambda r, a, b: a + (b - a) * r.rng.random(r.shape),
        standard=lambda z, a, b: (a + (b - a) * z, (0, 1)),
        scipy=ScipyLaw("uniform", lambda loc, scale: (loc, loc + scale)),
        sympy="Uniform",
    ),
    "exponential": LawKind(
        {"rate": 1},
        density=lambda v, rate: rate * exp(-rate * v),
        support=_half_line,
        bulk=lambda rate: (1 / rate, 1 / rate),
        draw=lambda r, rate: r.rng.standard_exponential(r.shape) / rate,
        standard=lambda z, rate: (z / rate, (1,)),
        scipy=ScipyLaw("expon", lambda scale: (1 / scale,)),
        sympy="Exponential",
    ),
    "gamma": LawKind(
        {"shape": None, "scale": 1},
        density=lambda v, a, s: v ** (a - 1) * exp(-v / s) / (_gamma(a) * s**a),
        support=_half_line,
        bulk=lambda a, s: (a * s, sqrt(a) * s),
        draw=lambda r, a, s: r.rng.standard_gamma(a, r.shape) * s,
        standard=lambda z, a, s: (s * z, (a, 1)),
        shapes=(0,),
        scipy=ScipyLaw("gamma", lambda a, scale: (a, scale)),
        sympy="Gamma",
    ),
    "chi2": LawKind(
        {"k": None},
        density=lambda v, k: v ** (k / 2 - 1) * exp(-v / 2) / (_gamma(k / 2) * 2 ** (k / 2)),
        support=_half_line,
        bulk=lambda k: (k, sqrt(2 * k)),
        draw=lambda r, k: r.rng.chisquare(k, r.shape),
        shapes=(0,),
        scipy=ScipyLaw("chi2", lambda k: (k,)),
    ),
    "beta": LawKind(
        {"a": None, "b": None},
        density=lambda v, a, b: v ** (a - 1) * (1 - v) ** (b - 1) / beta_function(a, b),
        support=lambda a, b: (0, 1),
        bulk=lambda a, b: (a / (a + b), sqrt(a * b / (a + b + 1)) / (a + b)),
        draw=lambda r, a, b: r.rng.beta(a, b, r.shape),
        shapes=(0, 1),
        scipy=ScipyLaw("beta", lambda a, b: (a, b)),
    ),
    "lognormal": LawKind(
        {"mu": 0, "sigma": 1},
        density=lambda v, mu, s: _phi((sp.log(v) - mu) / s) / (s * v),
        support=_half_line,
        positive=lambda mu, s: [s],
        bulk=lambda mu, s: (exp(mu), exp(mu) * s / (1 + s)),
        draw=lambda r, mu, s: r.rng.lognormal(mu, s, r.shape),
        standard=lambda z, mu, s: (exp(mu) * z**s, (0, 1)),
        scipy=ScipyLaw("lognorm", lambda s, scale: (sp.log(scale), s)),
    ),
    "weibull": LawKind(
        {"shape": None, "scale": 1},
        density=lambda v, k, s: k * v ** (k - 1) * exp(-(v**k) / s**k) / s**k,
        support=_half_line,
        bulk=lambda k, s: (s, s / k),
        draw=lambda r, k, s: s * r.rng.weibull(k, r.shape),
        standard=lambda z, k, s: (s * z ** (1 / k), (1, 1)),
        scipy=ScipyLaw("weibull_min", lambda k, scale: (k, scale)),
    ),
    "rayleigh": LawKind(
        {"scale": 1},
        density=lambda v, s: v * exp(-(v**2) / (2 * s**2)) / s**2,
        support=_half_line,
        bulk=lambda s: (s, s),
        draw=lambda r, s: r.rng.rayleigh(s, r.shape),
        standard=lambda z, s: (s * z, (1,)),
        scipy=ScipyLaw("rayleigh", lambda scale: (scale,)),
    ),
    "rice": LawKind(  # the modulus of nu plus a complex normal, so nu may have either sign
        {"nu": None, "sigma": 1},
        density=lambda v, nu, s: v * exp(-(v**2 + nu**2) / (2 * s**2)) * sp.besseli(0, v * nu / s**2) / s**2,
        support=_half_line,
        positive=lambda nu, s: [s],
        bulk=lambda nu, s: (sqrt(nu**2 + s**2), s),
        draw=lambda r, nu, s: np.hypot(nu + s * r.normal(), s * r.normal()),
        standard=lambda z, nu, s: (s * z, (nu / s, 1)),
        scipy=ScipyLaw("rice", lambda b, scale: (b * scale, scale)),
    ),
    "von_mises": LawKind(  # a kappa that the signal takes through zero turns the law by half a circle
        {"mu": None, "kappa": None},
        density=lambda v, mu, kappa: exp(kappa * sp.cos(v - mu)) / (2 * pi * sp.besseli(0, kappa)),
        support=lambda mu, kappa: (-pi, pi),
        positive=lambda mu, kappa: [] if kappa.xreplace({w: 0}) == 0 else [kappa],
        bulk=lambda mu, kappa: (mu - 2 * pi * sp.floor((mu + pi) / (2 * pi)), 1 / sqrt(1 + abs(kappa))),
        draw=lambda r, mu, kappa: r.rng.vonmises(np.where(kappa < 0, mu + np.pi, mu), np.abs(kappa), r.shape),
        scipy=ScipyLaw("vonmises", lambda kappa, loc: (loc, kappa)),
    ),
    "inverse_gaussian": LawKind(
        {"mean": None, "shape": None},
        density=lambda v, m, k: sqrt(k / (2 * pi)) * exp(-k * (v - m) ** 2 / (2 * m**2 * v)) / (v * sqrt(v)),
        support=_half_line,
        bulk=lambda m, k: (m * k / (k + 3 * m), m * k / (k + 3 * m) * sqrt(m / (k + m))),
        draw=lambda r, m, k: r.rng.wald(m, k, r.shape),
        standard=lambda z, m, k: (m * z, (1, k / m)),
        scipy=ScipyLaw("invgauss", lambda mu, scale: (mu * scale, scale)),
    ),
    "pareto": LawKind(
        {"shape": None, "scale": 1},
        density=lambda v, a, s: a * s**a * v ** (-a - 1),
        support=lambda a, s: (s, oo),
        bulk=lambda a, s: (s, s / a),
        draw=lambda r, a, s: s * (1 + r.rng.pareto(a, r.shape)),
        standard=lambda z, a, s: (s * z ** (1 / a), (1, 1)),
        scipy=ScipyLaw("pareto", lambda a, scale: (a, scale)),
    ),
    "point": LawKind(
        {"c": None},
        density=lambda v, c: sp.Integer(1),
        support=lambda c: (c, c),
        positive=lambda c: [],
        bulk=lambda c: (c, 1),
        draw=lambda r, c: np.full(r.shape, c),
        falling_moment=lambda j, c: _falling(c, j),
    ),
    "bernoulli": LawKind(
        {"p": None},
        density=lambda v, p: p**v * (1 - p) ** (1 - v),
        support=lambda p: (0, 1),
        positive=lambda p: [p, 1 - p],
        bulk=lambda p: (p, 1),
        draw=Variates.bernoulli,
        falling_moment=lambda j, p: _falling(1, j) * p**j,
        scipy=ScipyLaw("bernoulli", lambda p: (p,)),
        sympy="Bernoulli",
    ),
    "binomial": LawKind(
        {"n": None, "p": None},
        density=_binomial,
        support=lambda n, p: (0, n),
        positive=lambda n, p: [n, p, 1 - p],
        bulk=lambda n, p: (n * p, sqrt(n * p * (1 - p))),
        draw=Variates.binomial,
        falling_moment=lambda j, n, p: _falling(n, j) * p**j,
        scipy=ScipyLaw("binom", lambda n, p: (n, p)),
        sympy="Binomial",
    ),
    "poisson": LawKind(
        {"mean": 1},
        density=lambda v, mean: mean**v * exp(-mean) / sp.factorial(v),
        support=_half_line,
        bulk=lambda mean: (mean, sqrt(mean)),
        draw=Variates.poisson,
        falling_moment=lambda j, mean: mean**j,
        scipy=ScipyLaw("poisson", lambda mean: (mean,)),
        sympy="Poisson",
    ),
    "negative_binomial": LawKind(
        {"mean": None, "r": None},
        density=lambda v, m, k: sp.gamma(v + k) / (_gamma(k) * sp.factorial(v)) * m**v * k**k * (m + k) ** (-v - k),
        support=_half_line,
        bulk=lambda m, k: (m, sqrt(m + m**2 / k)),
        draw=Variates.negative_binomial,
        falling_moment=lambda j, m, k: _rising(k, j) * (m / k) ** j,
        shapes=(1,),
        scipy=ScipyLaw("nbinom", lambda n, p: (n * (1 - p) / p, n)),
    ),
    "geometric": LawKind(
        {"p": None},
        density=lambda v, p: p * (1 - p) ** v,
        support=_half_line,
        positive=lambda p: [p, 1 - p],
        bulk=lambda p: (1 / p - 1, sqrt(1 - p) / p),
        draw=Variates.geometric,
        falling_moment=lambda j, p: sp.factorial(j) * (1 / p - 1) ** j,
        scipy=ScipyLaw("geom", lambda p: (p,), start=1),
    ),
    "beta_binomial": LawKind(
        {"n": None, "a": None, "b": None},
        density=lambda v, n, a, b: _choose(n, v) * beta_function(v + a, n - v + b) / beta_function(a, b),
        support=lambda n, a, b: (0, n),
        bulk=lambda n, a, b: (n * a / (a + b), sqrt(n * a * b * (a + b + n) / (a + b + 1)) / (a + b)),
        draw=lambda r, n, a, b: r.binomial(n, r.rng.beta(a, b, r.shape)),
        falling_moment=lambda j, n, a, b: _falling(n, j) * _rising(a, j) / _rising(a + b, j),
        shapes=(0, 1, 2),
        scipy=ScipyLaw("betabinom", lambda n, a, b: (n, a, b)),
    ),
    "categorical": LawKind(
        None,
        density=lambda v, *ps: sp.Piecewise(*((p, sp.Eq(v, k)) for k, p in enumerate(ps)), (0, True)),
        support=lambda *ps: (0, len(ps) - 1),
        positive=lambda *ps: [p for p in ps if p != 0],
        bulk=lambda *ps: (sp.Rational(len(ps) - 1, 2), sp.Rational(len(ps), 2)),
        draw=Variates.categorical,
        falling_moment=lambda j, *ps: sp.Add(*(p * _falling(k, j) for k, p in enumerate(ps))),
    ),
}
# The laws that are a few atoms, by name: the arguments, the atoms as (value, probability), and whether the rest of the
# mass is standard normal. They are the usual priors.
ATOMIC: dict[str, tuple[dict[str, int | None], Callable[..., list[tuple[int, sp.Expr]]], bool]] = {
    "rademacher": ({}, lambda: [(-1, sp.S.Half), (1, sp.S.Half)], False),
    "bernoulli": ({"rho": None}, lambda rho: [(0, 1 - rho), (1, rho)], False),
    "sparse_rademacher": ({"rho": None}, lambda rho: [(-1, rho / 2), (0, 1 - rho), (1, rho / 2)], False),
    "gauss_bernoulli": ({"rho": None}, lambda rho: [(0, 1 - rho)], True),
}


def named_law(name: str, arguments: tuple[sp.Expr, ...], variable: sp.Symbol) -> Distribution:
    """Return the law `name`, refusing constant arguments outside its domain."""
    kind, label = FAMILIES[name], f"{name}({', '.join(map(str, arguments))})"
    if any(argument.has(variable, oo, -oo) for argument in arguments):
        raise InputError(f"The arguments of {label} must be finite and must not hold {variable}.")
    if kind.arguments is None and not add_up_to_one(arguments):
        raise InputError(f"{label} is not a law: its probabilities sum to {sp.Add(*arguments)}, not to 1.")
    if any(quantity.is_positive is False for quantity in kind.positive(*arguments)):
        letters = sp.symbols(list(kind.arguments or (f"p{k}" for k in range(len(arguments)))))
        needs = " and ".join(f"{quantity} > 0" for quantity in kind.positive(*letters))
        raise InputError(f"{label} is not a law: it needs {needs}.")
    if list(kind.arguments or ())[1:] == ["loc", "scale"] and arguments[1:] == (0, 1):
        arguments = arguments[:1]  # as in student(3)
    law = _NamedLaw(variable, name, arguments)
    if law.discrete and law.lo != law.hi and law.hi.is_finite and law.hi.is_integer is False:
        raise InputError(f"{label} is not a law: n must be a whole number.")
    return law


class _NamedLaw(Distribution):
    """A named law. Its density is built on first use, since reading and each substitution make a new law."""

    def __init__(self, variable: sp.Symbol, name: str, arguments: tuple[sp.Expr, ...]) -> None:
        lo, hi = map(sp.S, FAMILIES[name].support(*arguments))
        discrete = FAMILIES[name].falling_moment is not None
        vars(self).update(variable=variable, lo=lo, hi=hi, discrete=discrete, name=name, arguments=arguments)

    @property
    def _kind(self) -> LawKind:
        return FAMILIES[str(self.name)]

    @cached_property
    def density(self) -> sp.Expr:
        arguments = (_held(value) if i in self._kind.shapes else value for i, value in enumerate(self.arguments))
        return released(self._kind.density(self.variable, *arguments))

    @property
    def is_mixed(self) -> bool:
        return self.discrete and not self.lo.is_integer

    @property
    def expressions(self) -> tuple[sp.Expr, ...]:
        return self.lo, self.hi, *self.arguments

    @property
    def positive(self) -> list[sp.Expr]:
        return list(self._kind.positive(*self.arguments))

    @property
    def bulk(self) -> Pair:
        centre, width = map(sp.S, self._kind.bulk(*self.arguments))
        return centre, width

    def falling_moment(self, order: int) -> sp.Expr | None:
        return self._kind.falling_moment and self._kind.falling_moment(order, *self.arguments)

    def standardised(self, noise: sp.Symbol) -> tuple[sp.Expr, Distribution] | None:
        if self._kind.standard is None:
            return None
        formula, arguments = self._kind.standard(noise, *self.arguments)
        return formula, named_law(str(self.name), tuple(map(sp.S, arguments)), noise)

    def subs(self, values: Mapping[sp.Basic, sp.Expr]) -> Distribution:
        arguments = tuple(substitute(argument, values) for argument in self.arguments)
        return named_law(str(self.name), arguments, values.get(self.variable, self.variable))

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.arguments))})"


Distribution.named = staticmethod(named_law)  # type: ignore[attr-defined]
