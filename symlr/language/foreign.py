"""Objects of other libraries as ours: sympy's expressions and random variables, and scipy's frozen laws."""

import inspect
import math
import numbers
from collections.abc import Mapping
from typing import Protocol, runtime_checkable

import sympy as sp
from sympy.core.function import AppliedUndef

from symlr.errors import InputError
from symlr.language.declarations import call, is_declared, with_primes
from symlr.language.distribution import Distribution
from symlr.language.functions import beta_function
from symlr.language.guard import exact, substitute
from symlr.language.laws import FAMILIES, named_law
from symlr.language.placing import moved
from symlr.language.symbols import VARIABLES


class _ScipyFamily(Protocol):
    name: str
    shapes: str | None


@runtime_checkable
class FrozenLaw(Protocol):
    """A law of scipy.stats with its arguments, such as ``scipy.stats.t(3)``."""

    dist: _ScipyFamily
    args: tuple[float, ...]
    kwds: Mapping[str, float]


def adopt(expression: sp.Basic) -> sp.Expr:
    """Bring a user's sympy object into the language: our variables, real parameters and exact decimals."""
    _require_constant(expression)
    expression = with_primes(expression)
    for one in expression.atoms(AppliedUndef):
        if not is_declared(one.func.__name__):
            raise InputError(f"{one.func} is an undefined function: write out its formula.")
        if len(one.args) != 1:
            raise InputError(f"An arbitrary function takes one argument, and {one} does not.")
    expression = expression.replace(lambda e: isinstance(e, AppliedUndef), lambda e: call(e.func.__name__, *e.args))
    replacements = {number: exact(repr(float(number))) for number in expression.atoms(sp.Float)}
    for symbol in expression.free_symbols:
        signs = {sign: True for sign in ("positive", "negative") if getattr(symbol, f"is_{sign}")}
        replacements[symbol] = VARIABLES.get(symbol.name, sp.Symbol(symbol.name, **(signs or {"real": True})))
    return substitute(expression, replacements)


def _require_constant(expression: sp.Basic) -> None:
    if variables := random_symbols(expression):
        raise InputError(
            f"The sympy.stats variable {min(map(str, variables))} stands where a constant is needed. Declare it as a "
            "noise of its own, or type the law as text, as in poisson(exp(w + normal(0, 1)))."
        )


def random_symbols(source: object) -> set[sp.Expr]:
    """Return the sympy.stats variables in `source`, without importing that package."""
    if not isinstance(source, sp.Basic):
        return set()
    return {part for part in sp.preorder_traversal(source) if hasattr(part, "pspace")}


def from_scipy(source: FrozenLaw, variable: sp.Symbol) -> Distribution:
    """Return the counterpart of a frozen law. One that is moved or scaled in a way that ours cannot be has no name."""
    counterparts = {kind.scipy.name: (name, kind.scipy) for name, kind in FAMILIES.items() if kind.scipy}
    if source.dist.name not in counterparts:
        raise InputError(
            f"scipy.stats.{source.dist.name} has no counterpart in symlr: type its density. "
            f"Those that have one are {', '.join(sorted(counterparts))}."
        )
    name, counterpart = counterparts[source.dist.name]
    shape_names = (source.dist.shapes or "").replace(",", " ").split()
    given = {"loc": 0, "scale": 1, **dict(zip([*shape_names, "loc", "scale"], source.args, strict=False))}
    values = {key: _one_number(value, key) for key, value in {**given, **source.kwds}.items()}
    if not values["scale"] > 0:
        raise InputError(f"The scale of scipy.stats.{source.dist.name} must be positive, not {values['scale']}.")
    placing = {"loc": values["loc"] + counterpart.start, "scale": values["scale"]}
    unmoved = {"loc": sp.Integer(0), "scale": sp.Integer(1)}
    taken = placing.keys() & inspect.signature(counterpart.arguments).parameters.keys()
    fits = all(placing[key] == unmoved[key] for key in placing.keys() - taken)
    keywords = {key: (placing if fits else unmoved)[key] for key in taken}
    law = named_law(name, counterpart.arguments(*(values[key] for key in shape_names), **keywords), variable)
    if fits:
        return law
    if law.discrete and not placing["loc"].is_Integer:
        raise InputError(f"A discrete scipy.stats law may be moved only by a whole number, not by {placing['loc']}.")
    return moved(law, **placing, size=placing["scale"])


def _one_number(value: object, name: str) -> sp.Rational:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"The {name} of a scipy.stats law must be one finite number, not {value!r}.")
    return exact(repr(float(value)))


def from_sympy(source: sp.Expr, variable: sp.Symbol) -> Distribution:
    """Return the law of a sympy.stats variable: by name if it has a counterpart, and else by its density."""
    distribution = getattr(getattr(source, "pspace", None), "distribution", None)
    if distribution is None:
        raise InputError("Give a single sympy.stats variable as a law, and put any function of it in the channel.")
    _require_constant(distribution)
    for name, kind in FAMILIES.items():
        count = len(kind.arguments or ())
        # sympy's coins also take the values of success and of failure.
        if type(distribution).__name__ == f"{kind.sympy}Distribution" and distribution.args[count:] in ((), (1, 0)):
            return named_law(name, tuple(map(adopt, distribution.args[:count])), variable)
    domain, continuous = distribution.set, bool(source.pspace.is_Continuous)
    if source.pspace.is_Finite:
        return _from_masses(source, variable)
    if not (isinstance(domain, sp.Interval) or domain in (sp.S.Naturals, sp.S.Naturals0, sp.S.Integers)):
        raise InputError(f"The support of {source} is not an interval: type its density or its mass instead.")
    density = _in_gammas(distribution.pdf(variable))
    if density.has(sp.Sum):
        raise InputError(f"sympy gives the density of {source} only as a sum: type its density instead.")
    return Distribution(variable, density, adopt(domain.inf), adopt(domain.sup), not continuous)


def _from_masses(source: sp.Expr, variable: sp.Symbol) -> Distribution:
    distribution = source.pspace.distribution
    if distribution.is_symbolic or not all(isinstance(value, int | sp.Integer) for value in distribution.dict):
        raise InputError(f"The outcomes of {source} must be given whole numbers. Number them, or type its mass.")
    masses = {sp.Integer(value): _in_gammas(sp.S.One * mass) for value, mass in distribution.dict.items()}
    density = sp.Piecewise(*((mass, sp.Eq(variable, value)) for value, mass in masses.items()), (0, True))
    return Distribution(variable, density, min(masses), max(masses), discrete=True)


def _in_gammas(density: sp.Expr) -> sp.Expr:
    density = adopt(density).replace(sp.beta, beta_function)
    return density.replace(sp.binomial, lambda n, k: sp.gamma(n + 1) / (sp.gamma(k + 1) * sp.gamma(n - k + 1)))
