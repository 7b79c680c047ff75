"""The normalising constants of a law's parts, written out, since the scores hold their derivatives.

A noise may be typed up to a factor, or cut to an interval. `derive` divides by its mass once. Here that mass depends on
the parameters that move, so it must be part of the formula: exponential(r) on (0, 2) is r exp(-r z)/(1 - exp(-2r)).
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import sympy as sp

from symlr.errors import InputError
from symlr.language.channel import Statement
from symlr.language.distribution import Distribution
from symlr.language.mixtures import Truncated
from symlr.language.symbols import parameters_of, y
from symlr.precise.context import mp
from symlr.symbolic.algebra.implicit import Sum
from symlr.symbolic.algebra.tidy import tidy
from symlr.symbolic.channel.density import Density, positive_pieces, unevaluated
from symlr.symbolic.closed.summation import closed_sum
from symlr.symbolic.fisher.regime import NO_LAW, TOLERANCE
from symlr.symbolic.probe import Probe, admissible_points

_POOL = 160  # sample points, among which other patterns of signs are sought


def normalised(statement: Statement, wrt: Sequence[sp.Symbol], values: Mapping[sp.Symbol, sp.Expr]) -> Statement:
    """Return the statement with each law divided by its mass, where the engine would not allow for that itself."""

    def divided(law: Distribution) -> Distribution:
        if not _needs_constant(law, statement, wrt):
            return law
        mass = _mass_everywhere(law, _probes(statement.subs(values), values))
        return law if mass == 1 else Distribution(law.variable, law.density / mass, law.lo, law.hi, law.discrete)

    return replace(statement, law=divided(statement.law), others=tuple(map(divided, statement.others)))


def require_densities(statement: Statement, values: Mapping[sp.Symbol, sp.Expr]) -> None:
    """Refuse a typed formula or a mixture that is negative somewhere, at the first sample of the parameters."""
    at_values = statement.subs(values)
    probe = next(_probes(at_values, {}))
    for law in at_values.laws:
        if not (law.name or law.discrete or law.is_mixed or _holds_a_noise(law, at_values)):
            positive_pieces(law, probe, f"The density of {law.variable}")


def _holds_a_noise(law: Distribution, statement: Statement) -> bool:
    others = [noise.variable for noise in statement.noises if noise.variable != law.variable]
    return bool(sp.Tuple(*law.expressions).has(*others))


def _needs_constant(law: Distribution, statement: Statement, wrt: Sequence[sp.Symbol]) -> bool:
    """Whether a law is cut to an interval, or is a typed density of a noise that moves with the parameters."""
    formulas = sp.Tuple(*law.expressions)
    if law.name or law.parts or _holds_a_noise(law, statement):
        return False
    if isinstance(law, Truncated):
        return law.variable == y or formulas.has(*wrt)
    # A typed likelihood or mass function must have the mass 1 as it stands, which guards against a slip.
    return law.variable != y and not law.discrete and formulas.has(*wrt)


def _probes(at_values: Statement, values: Mapping[sp.Symbol, sp.Expr]) -> Iterator[Probe]:
    """Yield sample values of the free parameters, together with the given ones."""
    for point in islice(admissible_points(at_values.parameters, at_values.constraints), _POOL):
        by_name = {symbol.name: value for symbol, value in point.items()}
        new = {symbol: by_name[symbol.name] for symbol in parameters_of(*values.values()) if symbol.name in by_name}
        yield Probe(point | {symbol: value.xreplace(new) for symbol, value in values.items()})


def _mass_everywhere(law: Distribution, probes: Iterator[Probe]) -> sp.Expr:
    """Return the mass as one formula, once it has been confirmed for each pattern of the signs on which it may rest.

    If no probe gives a law it is 1, and the derivation says what is wrong.
    """
    formula, signs, seen = None, parameters_of(*law.expressions), set()
    for probe in probes:
        if (pattern := _pattern(signs, probe)) in seen:
            continue
        seen.add(pattern)
        with suppress(*NO_LAW):
            mass = _mass(law, probe)
            if formula is None:
                formula, signs = mass, [*signs, *probe.decisions.open_signs]
                seen = {_pattern(signs, probe)}
            elif not abs(probe.value(formula) / probe.value(mass) - 1) < TOLERANCE:
                names = ", ".join(map(str, parameters_of(*law.expressions)))
                raise InputError(
                    f"The normalising constant of {law} has several forms. Assume a range for {names} (--assume), or "
                    "give values (--set)."
                )
    return sp.S.One if formula is None else formula


def _pattern(quantities: Sequence[sp.Expr], probe: Probe) -> tuple[bool, ...]:
    values = map(probe.value, quantities)
    return tuple(bool(not mp.isnan(value) and value > 0) for value in values)


def _mass(law: Distribution, probe: Probe) -> sp.Expr:
    """Return the integral or the sum of the formula as it was typed."""
    if not law.discrete:
        mass = Density(law, probe, f"The density of {law.variable}").normaliser
        return mass if _has_derivatives(mass) else unevaluated(law.density, law.variable, law.lo, law.hi)
    n = sp.Dummy("n", integer=True, nonnegative=law.lo.is_nonnegative)
    term, first, last = law.density.xreplace({law.variable: n}), sp.ceiling(law.lo), sp.floor(law.hi)
    mass = closed_sum(term, n, first, last, probe)
    return tidy(mass) if mass is not None and _has_derivatives(mass) else Sum(term, (n, first, last))


def _has_derivatives(mass: sp.Expr) -> bool:
    """Whether the derivatives in the parameters have formulas. That of Γ(a, x) in its shape a has none."""
    special = mass.atoms(sp.uppergamma, sp.lowergamma, sp.expint, sp.hyper, sp.besseli, sp.besselk)
    return not any(parameters_of(*call.args[:-1]) for call in special)
