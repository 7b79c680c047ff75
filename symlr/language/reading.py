"""Turn what a user passes (text, a number, a sympy object) into expressions and laws."""

import math
import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from symlr.errors import InputError
from symlr.language.guard import require_real, substitute
from symlr.language.laws import FAMILIES, Distribution
from symlr.language.parser import Parser, exact, suggestion
from symlr.language.symbols import VARIABLES, parameters_of
from symlr.language.tokens import plain_name

Formula = Any  # text, a real number, a sympy expression or a sympy.stats variable


def read_expression(source: Formula, what: str, variables: Collection[sp.Symbol] = ()) -> sp.Expr:
    """Read `source`, which may hold parameters and `variables`; `what` names it in messages."""
    if isinstance(source, str):
        parser = Parser(source)
        expression = parser.whole(parser.sum)
    elif isinstance(source, sp.Expr):
        expression = adopt(source)
    elif isinstance(source, numbers.Rational) and not isinstance(source, bool):
        expression = sp.Rational(int(source.numerator), int(source.denominator))
    elif isinstance(source, numbers.Real) and not isinstance(source, bool) and not math.isnan(source):
        expression = exact(str(source)) if math.isfinite(source) else sp.oo * float(source)
    else:
        raise InputError(f"{what} must be a formula or a real number, not {source!r}.")
    _check(expression, what, variables)
    return expression


def adopt(expression: sp.Basic) -> sp.Expr:
    """Bring a user's sympy object into the language: our variables, real parameters and exact decimals."""
    if unknown := expression.atoms(AppliedUndef):
        raise InputError(f"{unknown.pop().func} is an undefined function: write out its formula.")
    replacements = {number: exact(repr(float(number))) for number in expression.atoms(sp.Float)}
    for symbol in expression.free_symbols:
        signs = {sign: True for sign in ("positive", "negative") if getattr(symbol, f"is_{sign}")}
        replacements[symbol] = VARIABLES.get(symbol.name, sp.Symbol(symbol.name, **(signs or {"real": True})))
    return substitute(expression, replacements)


def read_interval(source: Formula, what: str) -> tuple[sp.Expr, sp.Expr]:
    """Read ``"LO,HI"``, a pair or a sympy interval; None is the whole line."""
    if source is None:
        return -sp.oo, sp.oo
    if isinstance(source, str):
        text = source.strip()
        parser = Parser(
            text[1:-1] if text[:1] in ("[", "(") and text[-1:] in ("]", ")") and _one_bracket(text) else text
        )
        source = parser.whole(lambda: parser.separated(parser.sum))
    elif isinstance(source, sp.Interval):
        source = source.start, source.end
    ends = list(source) if isinstance(source, Iterable) else []
    if len(ends) != 2:
        raise InputError(f"{what} needs two ends, as in '0,oo'.")
    lo, hi = (read_expression(end, what, [VARIABLES["w"]]) for end in ends)
    if lo == hi or (hi - lo).is_extended_positive is False:
        raise InputError(f"{what} is empty: {lo} is not below {hi}.")
    return lo, hi


def read_distribution(
    source: Formula, what: str, variables: Sequence[sp.Symbol], support: Formula = None, discrete: bool = False
) -> tuple[Distribution, list[sp.Expr]]:
    """Read a named law, a density in ``variables[0]`` or a sympy.stats variable.

    Also returns the quantities that its named laws need to be positive.
    """
    variable = variables[0]
    lo, hi = read_interval(support, f"The support of {what.lower()}")
    parts: list[Distribution] = []
    if random_symbols(source):
        law = _from_random(source, variable)
    elif isinstance(source, str):
        law, parts = _from_text(source, variable, discrete)
    else:
        law = Distribution(variable, read_expression(source, what, variables), -sp.oo, sp.oo, discrete)
    if discrete and not law.discrete:
        raise InputError(f"{law} is continuous, so it cannot go with discrete=True.")
    positive = [quantity for part in (law, *parts) for quantity in part.positive]
    lo, hi = sp.Max(lo, law.lo), sp.Min(hi, law.hi)
    if (lo, hi) != (law.lo, law.hi):
        law = Distribution(variable, law.density, lo, hi, law.discrete)
    for expression in law.expressions:
        _check(expression, what, variables)
    return law, positive + law.positive


def read_values(values: Mapping[Any, Formula], parameters: Iterable[sp.Symbol]) -> dict[sp.Symbol, sp.Expr]:
    """Match names to `parameters` and read their values."""
    known, result = {symbol.name: symbol for symbol in parameters}, {}
    for key, source in values.items():
        name = plain_name(str(key).strip())
        if name not in known:
            listing = f"The parameters are {', '.join(known)}." if known else "There are no free parameters."
            raise InputError(f"There is no parameter {name!r}. {listing}")
        value = read_expression(source, f"The value of {name}")
        if value.has(sp.oo, -sp.oo):
            raise InputError(f"The value of {name} must be finite.")
        result[known[name]] = value.xreplace({s: known.get(s.name, s) for s in parameters_of(value)})
    return result


def random_symbols(source: Formula) -> set[sp.Expr]:
    """Return the sympy.stats variables in `source`, without importing that package."""
    if not isinstance(source, sp.Basic):
        return set()
    return {part for part in sp.preorder_traversal(source) if hasattr(part, "pspace")}


def _one_bracket(text: str) -> bool:
    """Whether the first bracket of `text` stays open until the last character."""
    depth = 0
    for character in text[:-1]:
        depth += (character in "([") - (character in ")]")
        if depth == 0:
            return False
    return True


def _check(expression: sp.Expr, what: str, variables: Collection[sp.Symbol]) -> None:
    require_real(expression, what)
    for symbol in VARIABLES.values():
        if symbol not in variables and expression.has(symbol):
            allowed = f"is written in {' and '.join(map(str, variables))}" if variables else "is a constant"
            raise InputError(f"{what} {allowed}, so it cannot hold {symbol}.")


def _from_text(text: str, variable: sp.Symbol, discrete: bool) -> tuple[Distribution, list[Distribution]]:
    parser = Parser(text, density_of=variable)
    first = parser.peek()
    if first.text in FAMILIES:
        arguments = parser.law_arguments(parser.take(), FAMILIES[first.text].arguments)
        if parser.peek().kind == "end":
            return Distribution.named(first.text, arguments, variable), []
        parser = Parser(text, density_of=variable)
    elif first.kind == "name" and parser.peek(1).kind == "end" and first.text not in VARIABLES:
        hint = suggestion(first.text, FAMILIES) or f" The laws are {', '.join(FAMILIES)}."
        raise InputError(f"Unknown law {first.text!r}.{hint}")
    density = parser.whole(parser.sum)
    if len({law.discrete for law in parser.laws}) > 1:
        raise InputError("A mixture cannot join discrete and continuous laws.")
    supports = {(law.lo, law.hi) for law in parser.laws}
    lo, hi = -sp.oo, sp.oo
    if any(law.discrete for law in parser.laws):
        discrete, lo, hi = True, sp.S.Zero, sp.Max(*(end for _, end in supports))
    elif len(supports) == 1 and density.xreplace({law.everywhere: sp.S.Zero for law in parser.laws}) == 0:
        lo, hi = supports.pop()
    density = density.xreplace({law.everywhere: law.density for law in parser.laws if (law.lo, law.hi) == (lo, hi)})
    return Distribution(variable, density, lo, hi, discrete), parser.laws


# sympy.stats class -> our law, from the distribution's own arguments
_STATS = {
    "NormalDistribution": ("normal", lambda a: a),
    "StudentTDistribution": ("student", lambda a: a),
    "CauchyDistribution": ("cauchy", lambda a: a),
    "LaplaceDistribution": ("laplace", lambda a: a),
    "LogisticDistribution": ("logistic", lambda a: a),
    "UniformDistribution": ("uniform", lambda a: a),
    "ExponentialDistribution": ("exponential", lambda a: a),
    "GammaDistribution": ("gamma", lambda a: a),
    "PoissonDistribution": ("poisson", lambda a: a),
    "BernoulliDistribution": ("bernoulli", lambda a: a[:1] if a[1:] == (1, 0) else None),
    "BinomialDistribution": ("binomial", lambda a: a[:2] if a[2:] == (1, 0) else None),
}


def _from_random(source: sp.Expr, variable: sp.Symbol) -> Distribution:
    distribution = getattr(getattr(source, "pspace", None), "distribution", None)
    if distribution is None:
        raise InputError("Give a single sympy.stats variable as a law, and put any function of it in the channel.")
    name, convert = _STATS.get(type(distribution).__name__, ("", lambda a: None))
    if arguments := convert(distribution.args):
        return Distribution.named(name, tuple(map(adopt, arguments)), variable)
    domain, continuous = distribution.set, bool(source.pspace.is_Continuous)
    if source.pspace.is_Finite:
        return _from_masses(source, distribution, variable)
    if not (isinstance(domain, sp.Interval) or domain in (sp.S.Naturals, sp.S.Naturals0, sp.S.Integers)):
        raise InputError(f"The support of {source} is not an interval: type its density or its mass instead.")
    density = _in_gammas(distribution.pdf(variable))
    if density.has(sp.Sum):
        raise InputError(f"sympy gives the density of {source} only as a sum: type its density instead.")
    return Distribution(variable, density, adopt(domain.inf), adopt(domain.sup), not continuous)


def _from_masses(source: sp.Expr, distribution: Any, variable: sp.Symbol) -> Distribution:
    if distribution.is_symbolic or not all(isinstance(value, int | sp.Integer) for value in distribution.dict):
        raise InputError(f"The outcomes of {source} must be given whole numbers. Number them, or type its mass.")
    masses = {sp.Integer(value): _in_gammas(sp.S.One * mass) for value, mass in distribution.dict.items()}
    density = sp.Piecewise(*((mass, sp.Eq(variable, value)) for value, mass in masses.items()), (0, True))
    return Distribution(variable, density, min(masses), max(masses), discrete=True)


def _in_gammas(density: sp.Expr) -> sp.Expr:
    density = adopt(density).replace(sp.beta, lambda a, b: sp.gamma(a) * sp.gamma(b) / sp.gamma(a + b))
    return density.replace(sp.binomial, lambda n, k: sp.gamma(n + 1) / (sp.gamma(k + 1) * sp.gamma(n - k + 1)))
