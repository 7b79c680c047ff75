"""Read the text of a noise, a prior or a likelihood.

| the text                                    | is                       | as in                             |
|---------------------------------------------|--------------------------|-----------------------------------|
| holds the law's own variable, or no law     | a density                | ``normal(0, 1)*(1 + z**2)``       |
| is a sum of laws whose weights add up to 1  | a mixture                | ``p*point(0) + (1 - p)*poisson``  |
| is any other sum of two or more laws        | refused                  | ``normal(0, 1) + laplace(0, 1)``  |
| is anything else                            | a formula in fresh draws | ``2*bernoulli(1/2) - 1``          |

The last is returned as the law ``point(formula)``: given the draws, that is where the value lies. Beside a support it
could be a density too. So there it is refused, unless it is a likelihood that is linear in its laws.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from symlr.errors import InputError
from symlr.language.ambiguity import DRAWS, MIXTURE, TwoReadingsError, spelled
from symlr.language.distribution import Distribution
from symlr.language.draws import gamma_with_two_readings, refuse_mixtures, with_mixture
from symlr.language.hints import suggestion
from symlr.language.laws import named_law
from symlr.language.mixtures import combine, mixture_of, truncated
from symlr.language.parser import LAW_NAMES, Parser, Passage
from symlr.language.placing import continuous_law, placed_cases
from symlr.language.symbols import VARIABLES, parameters_of, y
from symlr.language.tokens import tokenise, unbracketed
from symlr.language.weights import add_up_to_one, could_be_probability, weighted_sum

_DENSITY = "the density"


class ReadLaw(NamedTuple):
    """A law, the laws of the fresh draws that it holds, and the quantities that must be above zero."""

    law: Distribution
    draws: list[Distribution]
    positive: list[sp.Expr]


def read_law(text: str, stated: Distribution, noises: Sequence[sp.Symbol]) -> ReadLaw:
    """Return the law that `text` states.

    `stated` has the variable, and the support and discreteness that were given apart. The text may hold `noises`.
    """
    text, variables = unbracketed(text), [stated.variable, *noises]
    _refuse_unknown_law(text, variables)
    if _holds(text, stated.variable):
        return _as_density(text, stated, variables)
    parser = Parser(text, variables, takes_draws=True, is_law=True)
    formula = parser.whole(parser.expression)
    if parser.gammas and not _is_bounded(stated):
        raise gamma_with_two_readings(parser)
    if not formula.free_symbols & parser.draws.keys():
        _require_flat(formula, stated)
        return _as_density(text, stated, variables)
    if formula in parser.draws or _is_plain_mixture(parser, formula):
        refuse_mixtures(parser, [passage for passage in parser.sums if passage.is_argument])
        return _as_mixture(parser, formula, stated)
    if _is_bounded(stated) and stated.variable == y:
        if not weighted_sum(formula, parser.draws).weights.keys() <= parser.draws.keys():
            raise InputError("A function of a law is that function of a draw, so leave out support. A density holds y.")
        return _as_density(text, stated, variables)  # as normal(w, 1)/Phi(w) on (0, oo); its mass is checked
    # A mixture in brackets is named first: 2*(normal/2 + laplace/2) is more likely scaled than unnormalised.
    refuse_mixtures(parser, [passage for passage in parser.sums if passage.formula != formula])
    _refuse_sum_of_laws(parser, formula)
    refuse_mixtures(parser, parser.sums)
    _refuse_density_arithmetic(parser, formula, stated)
    return ReadLaw(named_law("point", (formula,), stated.variable), list(parser.draws.values()), parser.positive)


def _holds(text: str, variable: sp.Symbol) -> bool:
    """Whether the text holds the variable, other than as the keyword of an argument or the name of a function."""
    return any(one.text == variable.name and after.text not in ("=", "(") for one, after in pairwise(tokenise(text)))


def _is_plain_mixture(parser: Parser, formula: sp.Expr) -> bool:
    """Whether the text is a sum of two or more laws, whose weights are probabilities that add up to 1."""
    weights = weighted_sum(formula, parser.draws).weights
    # Each bracket counts, since the shifts in (normal + 1)/2 + (normal - 1)/2 cancel in the whole.
    shifts = [weighted_sum(passage.formula, parser.draws).shift for passage in parser.sums if not passage.is_argument]
    are_weighted_laws = all(term in parser.draws and could_be_probability(weight) for term, weight in weights.items())
    return len(weights) > 1 and are_weighted_laws and set(shifts) == {0} and add_up_to_one(weights.values())


def _is_bounded(stated: Distribution) -> bool:
    return (stated.lo, stated.hi) != (-sp.oo, sp.oo)


def _as_density(text: str, stated: Distribution, variables: Sequence[sp.Symbol]) -> ReadLaw:
    parser = Parser(text, variables, density_of=stated.variable, takes_draws=True)
    density = parser.whole(parser.expression)
    refuse_mixtures(parser, parser.sums)
    typed = Distribution(stated.variable, density, stated.lo, stated.hi, stated.discrete)
    return ReadLaw(combine(typed, parser.laws), list(parser.draws.values()), parser.positive)


def _as_mixture(parser: Parser, formula: sp.Expr, stated: Distribution) -> ReadLaw:
    """Return one law, or a weighted sum of laws."""
    laws = {symbol: law for symbol, law in parser.draws.items() if formula.has(symbol)}
    draws = [law for symbol, law in parser.draws.items() if symbol not in laws]
    if _is_bounded(stated) and any(law.name == "point" and law.lo.atoms(sp.Dummy) for law in laws.values()):
        if stated.variable == y or formula not in laws:
            raise InputError("A support can bound draws(...) only as a whole noise or prior. Leave the support out.")
        cases = placed_cases(formula, parser.draws.values())
        law = truncated(continuous_law(cases, stated.variable), stated.lo, stated.hi)
        return ReadLaw(law, [], [*parser.positive, *(case.size for case in cases)])
    return ReadLaw(mixture_of(formula, laws, stated), draws, parser.positive)


def _refuse_unknown_law(text: str, variables: Sequence[sp.Symbol]) -> None:
    """Refuse a text that is one name, of no law and of no variable."""
    first, *rest = tokenise(text)
    known = {*LAW_NAMES, *VARIABLES, *(symbol.name for symbol in variables)}
    if first.kind == "name" and len(rest) == 1 and first.text not in known:
        hint = suggestion(first.text, LAW_NAMES) or f" The laws are {', '.join(LAW_NAMES)}."
        raise InputError(f"Unknown law {first.text!r}.{hint}")


def _require_flat(density: sp.Expr, stated: Distribution) -> None:
    """Refuse exp(-t**2) as the density of z, which would be normalised to a uniform law."""
    lost = set(parameters_of(density)) - set(parameters_of(stated.lo, stated.hi))
    if lost and stated.variable != y:
        raise InputError(
            f"The density {density} does not hold {stated.variable}, so {min(map(str, lost))} would have no effect. "
            f"Write it in {stated.variable}."
        )


def _refuse_sum_of_laws(parser: Parser, formula: sp.Expr) -> None:
    """Refuse a sum of two or more random terms that is not plainly a mixture."""
    weights, shift = weighted_sum(formula, parser.draws)
    total = sp.Add(*weights.values())
    # A difference such as normal - laplace can be no mixture, unlike exponential/2 + (-exponential)/2.
    if len(weights) < 2 or (total.is_nonpositive and not any(_is_mirrored(parser, part) for part in parser.sums)):
        return
    if sp.pi in weights.values():
        raise InputError("pi is the number π, which is no probability. Give the weight another name, such as p.")
    if not add_up_to_one(weights.values()):
        cause = f"The weights of these laws add up to {spelled(total, {})}, not to 1, so their sum is not a mixture."
    elif shift == 0 and not all(map(could_be_probability, weights.values())):
        listed = ", ".join(spelled(weight, {}) for weight in weights.values())
        cause, total = f"The weights of these laws ({listed}) are not all probabilities.", sp.S.One
    else:
        cause, total = "The weights of these laws add up to 1, but more is done to them than mixing.", sp.S.One
    mixture = with_mixture(parser, Passage(0, len(parser.text), formula), list(weights), total)
    raise TwoReadingsError(
        f"{cause} Say what is meant, with mixture(...) or draws(...).",
        {MIXTURE: mixture, DRAWS: f"draws({parser.text.strip()})"},
    )


def _is_mirrored(parser: Parser, passage: Passage) -> bool:
    """Whether a passage is a negative multiple of one draw."""
    weights = list(weighted_sum(passage.formula, parser.draws).weights.values())
    return len(weights) == 1 and bool(weights[0].is_negative)


def _refuse_density_arithmetic(parser: Parser, formula: sp.Expr, stated: Distribution) -> None:
    """Refuse a formula in draws that also makes sense as a formula in their densities."""
    as_draws = f"draws({parser.text.strip()})"
    weights, shift = weighted_sum(formula, parser.draws)
    (term, weight), *others = weights.items()
    law = None if others else parser.draws.get(term)
    if _is_bounded(stated):
        if law and shift == 0:
            density = parser.spellings[term]
        else:
            density = spelled(_as_density(parser.text, stated, [stated.variable]).law.density, {})
        raise TwoReadingsError(
            "Beside a support, this could be a density that is yet to be normalised, or a formula in draws.",
            {_DENSITY: density, DRAWS: as_draws},
        )
    if law and law.discrete and law.lo == 0 and law.hi.is_finite and could_be_probability(weight):
        count = law.hi + 1
        if count != 1 and add_up_to_one([weight, count * shift]):  # as bernoulli(p)/2 + 1/4
            share, rest = spelled(weight, {}), spelled(1 - weight, {})
            mixture = f"mixture(({share})*{parser.spellings[term]} + ({rest})*beta_binomial({law.hi}, 1, 1))"
            raise TwoReadingsError(
                "This could be a mixture with a uniform law on the same outcomes, or a draw that is scaled and moved.",
                {MIXTURE: mixture, DRAWS: as_draws},
            )
