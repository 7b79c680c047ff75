"""Derive a channel with arbitrary functions, and check the general formulas on instances before they are returned.

>>> from symlr.language.channel import read_channel
>>> analysis = analyse_any(read_channel(likelihood="poisson(f(w))", functions="f"), max_order=4)
>>> analysis.information, analysis.conditions
(f'(0)**2/f(0), [("f'(0) = 0", 'the index is above 1')])
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import sympy as sp

from symlr.errors import SymlrError, UndecidedError
from symlr.language.arbitrary import Applied
from symlr.language.channel import Statement
from symlr.language.symbols import w, y
from symlr.symbolic.fisher.conditions import ties
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.fisher.parameters import Analysis, analyse, first_checked, in_all_regimes
from symlr.symbolic.fisher.regime import Verified
from symlr.symbolic.fisher.witnesses import Witnesses
from symlr.symbolic.general.checks import Instance, check_function, check_mean, derived_instances
from symlr.symbolic.general.conditions import when_the_index_rises, when_the_score_is_singular
from symlr.symbolic.general.forms import simplified
from symlr.symbolic.general.image import ImageDerivation, OuterMap, outer_map


@dataclass(eq=False)
class GeneralAnalysis(Analysis):
    """An analysis whose formulas hold arbitrary functions. Each is checked on the `instances` as it is asked for."""

    instances: list[Instance] = field(default_factory=list)

    def g(self, order: int) -> sp.Expr:
        """Return g_k as one expression."""
        formula = self._general_g(order)
        away_from_kinks = formula.xreplace(dict.fromkeys(formula.atoms(sp.DiracDelta), sp.S.Zero))
        check_function(away_from_kinks / sp.factorial(order), order, self.instances)
        return formula

    def coefficient(self, order: int) -> sp.Expr:
        """Return 1/Δ_k, the mean of (g_k/k!)²."""
        formula = self._general_coefficient(order)
        *infinite, (finite, _) = formula.args if isinstance(formula, sp.Piecewise) else [(formula, True)]
        statement = self.derivation.statement
        rests_on_tails = _has_function_of_noise(statement) and (infinite or finite == sp.oo)
        if rests_on_tails or any(_bounds_a_function(when, statement) for _, when in infinite):
            raise UndecidedError(
                f"Whether the coefficient of order {order} is finite depends on the functions. Give them formulas."
            )
        if finite != sp.oo:
            check_mean(finite, order, self.instances)
        return formula

    def _general_g(self, order: int) -> sp.Expr:
        return super().g(order)

    def _general_coefficient(self, order: int) -> sp.Expr:
        return simplified(super().coefficient(order))


@dataclass(eq=False)
class ImageAnalysis(GeneralAnalysis):
    """That of Y = h(V), for an h whose branches are unknown. Its `regime` is that of V."""

    derivation: ImageDerivation

    def witnesses(self, order: int) -> Witnesses:
        """Refuse: there are no outputs to name without the branches."""
        self.derivation.refuse()

    def _general_g(self, order: int) -> sp.Expr:
        return self.derivation.g_in_y(order)

    def _general_coefficient(self, order: int) -> sp.Expr:
        return self.derivation.mean_square(order)


def analyse_any(statement: Statement, max_order: int) -> Analysis:
    """Derive a channel, with or without arbitrary functions."""
    if not statement.functions:
        return analyse(statement, max_order)
    _require_usable_laws(statement)
    outer = outer_map(statement)
    analysis = _as_an_image(statement, outer, max_order) if outer else _by_the_engine(statement, max_order)
    index = analysis.derivation.index
    analysis.instances = derived_instances(analysis.derivation, outer.functions if outer else [])
    of_score = check_function(analysis.score, index, analysis.instances)
    of_information = check_mean(analysis.information, index, analysis.instances)
    analysis.checks["instances"] = max(of_score, of_information, key=lambda check: check.residual)
    return analysis


def _require_usable_laws(statement: Statement) -> None:
    """Refuse a law in which a function of its variable is no density, as V is in exp(-V(z))."""
    for law in statement.laws:
        for call in sp.Tuple(*law.expressions).atoms(Applied):
            if call.point.has(law.variable) and not (call.function.is_density and call.order == 0):
                raise UndecidedError(
                    f"symlr cannot tell for which {call.function.name} the law of {law.variable} has a finite mass. "
                    f"Name the density itself, as in noise='p(z)'."
                )


def _by_the_engine(statement: Statement, max_order: int) -> GeneralAnalysis:
    """Derive the channel as one with free parameters. Special values are sought in another way."""
    plain = _with_generic_functions(statement, max_order)
    derivation = plain.derivation
    information = simplified(plain.information)
    forms = Verified(information, lambda: information, plain.information_forms.checks)
    analysis = GeneralAnalysis(derivation, plain.regime, plain.score_shown, forms, plain.checks, {})

    analysis.caveats += _divergences(plain)
    above = f"the $index is above {derivation.index}"
    analysis.caveats += [(when, above) for when in when_the_index_rises(derivation)]
    analysis.caveats += [(when, "these formulas do not apply") for when in when_the_score_is_singular(derivation)]
    for tie in ties(derivation, []):
        when = " and ".join(f"{symbol} = {value}" for symbol, value in tie.items())
        analysis.caveats.append((when, "two outputs coincide, so derive again for the formulas"))
    return analysis


def _divergences(analysis: Analysis) -> Iterator[tuple[str, str]]:
    """Yield (when, then) for each range of the parameters in which an integral diverges."""
    statement = analysis.derivation.typed
    if _has_function_of_noise(statement):  # the tails are then open, and the information is an integral that shows it
        return
    for when, (words, then) in zip(analysis.divergent, analysis.caveats, strict=False):
        if statement.functions and (isinstance(when, str) or _bounds_a_function(when, statement)):
            words = "the functions or the parameters make an integral diverge"
        yield words, then


def _has_function_of_noise(statement: Statement) -> bool:
    """Whether some arbitrary function is applied to more than the signal and the parameters."""
    constants = {w, *statement.parameters}
    return any(call.point.free_symbols - constants for call in sp.Tuple(*statement.expressions).atoms(Applied))


def _bounds_a_function(condition: sp.Basic, statement: Statement) -> bool:
    """Whether a condition is on the number of a generic function, which means nothing to a user."""
    outside_calls = condition.xreplace({call: sp.Dummy() for call in condition.atoms(Applied)})
    return bool(outside_calls.has(*(function.parameter for function in statement.functions)))


def _require_no_search(derivation: Derivation) -> None:
    """Refuse a derivation that found the zeros of a formula in an arbitrary function: they are the generic one's."""
    for searched, variable, *_ in derivation.probe.decisions.searched:
        at_rest = searched.xreplace({w: sp.S.Zero})
        if any(call.point.has(variable) for call in at_rest.atoms(Applied)):
            raise UndecidedError(
                f"The law of Y depends on the zeros of {at_rest.xreplace({variable: sp.Symbol('u')})}, which the "
                "assumptions leave open. Give the function a formula."
            )


def _as_an_image(statement: Statement, outer: OuterMap, max_order: int) -> ImageAnalysis:
    """Derive V, and carry its derivatives through h."""
    inner = _with_generic_functions(outer.inner, max_order)
    leading = _with_generic_functions(outer.folded, max_order) if outer.is_even else inner
    derivation = ImageDerivation(statement, outer, inner, leading.derivation)
    index = derivation.index
    score, information = derivation.g_in_y(index) / sp.factorial(index), derivation.mean_square(index)
    forms = Verified(information, lambda: information, {})
    analysis = ImageAnalysis(derivation, inner.regime, score, forms, {}, {})
    above = f"the $index is above {index}"
    causes = when_the_index_rises(leading.derivation)
    (function, *others) = outer.functions
    if not (others or function.parity) and outer.h == function(y):
        causes += _causes_if_even(outer, index, causes, max_order)
    analysis.caveats += [*_divergences(inner), *((when, above) for when in causes)]
    return analysis


def _causes_if_even(outer: OuterMap, index: int, known: list[str], max_order: int) -> list[str]:
    """Return the further conditions under which the index rises if h is even, and so sees only |V|."""
    even = f"{outer.functions[0].name} is even"
    try:
        folded = first_checked(outer.folded, max_order).derivation
    except SymlrError:  # |V| has no index, or none that can be found
        return []
    if folded.index > index:
        return [even]
    return [f"{even} and {when}" for when in when_the_index_rises(folded) if when not in known]


def _with_generic_functions(statement: Statement, max_order: int) -> Analysis:
    """Run the engine, whose probes pick generic functions. The instances come later."""
    if outer_map(statement) is not None:
        raise UndecidedError("symlr follows only one arbitrary function of the noise whose branches are unknown.")
    checked = first_checked(statement, max_order)
    _require_no_search(checked.derivation)
    return in_all_regimes(checked)
