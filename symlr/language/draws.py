"""Read a text in which laws stand for draws, and refuse one in which they could as well be mixed."""

from collections.abc import Collection, Sequence

import sympy as sp

from symlr.errors import InputError
from symlr.language.ambiguity import DRAWS, MIXTURE, TwoReadingsError, spelled
from symlr.language.distribution import Distribution
from symlr.language.parser import Parser, Passage
from symlr.language.symbols import parameters_of, w
from symlr.language.tokens import rewritten
from symlr.language.weights import could_be_probability, mixture_among, weighted_sum


def read_draws(
    text: str, variables: Collection[sp.Symbol], coins: Collection[sp.Symbol] = ()
) -> tuple[sp.Expr, list[Distribution]]:
    """Return a channel's formula, with a new variable for each law in it, and the laws of those variables.

    `coins` are the declared noises whose outcomes are 0 and 1.
    """
    parser = Parser(text, variables, takes_draws=True)
    formula = parser.whole(parser.expression)
    if _adds_a_gamma_law(parser, variables):
        raise gamma_with_two_readings(parser)
    refuse_mixtures(parser, parser.sums, coins)
    return formula, list(parser.draws.values())


def refuse_mixtures(parser: Parser, sums: Sequence[Passage], coins: Collection[sp.Symbol] = ()) -> None:
    """Refuse a sum of draws in which some of the weights are those of a mixture."""
    for passage in sums:
        weights = weighted_sum(passage.formula, parser.draws).weights
        if terms := mixture_among({term: weight for term, weight in weights.items() if term in parser.draws}, coins):
            listed = ", ".join(spelled(weights[term], {}) for term in terms)
            raise TwoReadingsError(
                f"The weights of these laws ({listed}) add up to 1, so their sum could be a mixture or a sum of draws. "
                "Say which, with mixture(...) or draws(...).",
                {MIXTURE: with_mixture(parser, passage, terms), DRAWS: f"draws({parser.text.strip()})"},
            )


def with_mixture(parser: Parser, passage: Passage, terms: Sequence[sp.Expr], total: sp.Expr = sp.S.One) -> str:
    """Return the text with these terms of one of its sums as a mixture, their weights divided by `total`."""
    weights, shift = weighted_sum(passage.formula, parser.draws)
    # In p*point(0) + (1 - p)*(1 + poisson(2)) and in 0.9*normal + 0.1*(3*normal), the bracket is one member.
    if brackets := [inner for inner in parser.sums if _is_moved_term(parser, inner, passage, terms)]:
        return rewritten(parser.text, [(b.start, b.end, f"draws({parser.text[b.start : b.end]})") for b in brackets])
    words: dict[sp.Basic, str] = dict(parser.spellings)
    rest = shift + sp.Add(*(weight * term for term, weight in weights.items() if term not in terms))
    if rest == 0 and all(term in parser.draws for term in terms):
        inner = parser.text[passage.start : passage.end].strip()
    else:
        laws = {term: sp.Dummy() for term in terms}
        for term, symbol in laws.items():
            words[symbol] = words[term] if term in parser.draws else f"draws({spelled(term, words)})"
        inner = spelled(sp.Add(*(weights[term] * symbol for term, symbol in laws.items())), words)
    if total != 1:
        inner = f"({inner})/{total}" if total.is_Integer else f"({inner})/({spelled(total, words)})"
    mixture = sp.Dummy()
    words[mixture] = f"mixture({inner})"
    return rewritten(parser.text, [(passage.start, passage.end, spelled(rest + mixture, words))])


def _is_moved_term(parser: Parser, inner: Passage, outer: Passage, terms: Sequence[sp.Expr]) -> bool:
    weights, shift = weighted_sum(inner.formula, parser.draws)
    is_within = outer.start < inner.start and inner.end < outer.end
    is_scaled = any(weight != 1 and not could_be_probability(weight) for weight in weights.values())
    return is_within and (shift != 0 or is_scaled) and len(weights) == 1 and weights.keys() <= set(terms)


def gamma_with_two_readings(parser: Parser) -> TwoReadingsError:
    """Return the error for calls of gamma with one argument that stand where a law could."""
    as_function = [
        (call.start, call.end, f"factorial({spelled(call.formula - 1, parser.spellings)})") for call in parser.gammas
    ]
    spellings = {"the law": _with_gamma_laws(parser)}
    if parser.draws or not parser.is_law:  # else the text would be a constant, which is no law
        spellings["the function"] = rewritten(parser.text, as_function)
    return TwoReadingsError(
        "Here gamma with one argument could be the law or the function. The law is gamma(a, 1), and the function is "
        "factorial(a - 1).",
        spellings,
    )


def _with_gamma_laws(parser: Parser) -> str:
    return rewritten(parser.text, [(call.end - 1, call.end, ", 1)") for call in parser.gammas])


def _adds_a_gamma_law(parser: Parser, variables: Collection[sp.Symbol]) -> bool:
    """Whether a gamma function of no noise stands as a noise would: added, as in w + gamma(3), or for want of any."""
    calls = [call for call in parser.gammas if call.formula.free_symbols <= {w, *parameters_of(call.formula)}]
    if not calls:
        return False
    as_laws = Parser(_with_gamma_laws(parser), variables, takes_draws=True)
    try:
        formula = as_laws.whole(as_laws.expression)
    except InputError:  # as in gamma(-1/2), which is no law
        return False
    arguments = [(call.formula, 1) for call in calls]
    laws = [symbol for symbol, law in as_laws.draws.items() if law.name == "gamma" and law.arguments in arguments]
    has_no_other_noise = formula.free_symbols <= {w, *parameters_of(formula), *laws}
    if laws and has_no_other_noise and not formula.has(sp.gamma):  # exp(w)*gamma(3), but not w*gamma(a)/gamma(b)
        return True
    terms = [term.as_coeff_Mul()[1] for total in formula.atoms(sp.Add) for term in total.args]
    return any(term in laws for term in terms)
