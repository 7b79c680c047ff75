"""Put a formula or a law for an arbitrary function, and refuse one that breaks an assumption.

>>> from symlr.language.channel import read_channel
>>> general = read_channel("z + f(w)", noise="p(z)", functions="p, f", assume="f(0) = 0")
>>> print(with_instances(general, {"p": "student(5)", "f": "sin(x)"}))
Y = z + sin(w), z ~ student(5)
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import sympy as sp

from symlr.errors import InputError
from symlr.language.arbitrary import Applied, ArbitraryFunction, with_formulas
from symlr.language.channel import Statement, with_assumptions
from symlr.language.distribution import Distribution
from symlr.language.foreign import random_symbols
from symlr.language.reading import LawSource, read_distribution, read_expression
from symlr.language.symbols import VARIABLES, parameters_of, x, z
from symlr.language.tokens import tokenise
from symlr.precise.context import between
from symlr.symbolic.channel.density import Density
from symlr.symbolic.maps.partition import partition
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.maps.smooth import direction
from symlr.symbolic.probe import Probe, admissible_points

_PROBES = 6  # values of an instance's own parameters, at each of which it must have the assumed properties
_POINTS = ("1/7", "5/6", "19/11", "31/9", "75/7")  # at which a formula is compared with its mirror image
_NEAR_ENDS = (1e-6, 1 - 1e-6)  # of a monotone piece, as shares of it: there a jump to the next one shows
_ROUNDING = 1e-20  # relative; far above that of the working precision


def with_instances(statement: Statement, sources: Mapping[str, LawSource]) -> Statement:
    """Return the channel with instances for some of its functions, by name. They may bring parameters of their own."""
    for function in statement.functions:
        if function.name in sources:
            statement = _with_instance(statement, function, sources[function.name])
    return statement


def _with_instance(statement: Statement, function: ArbitraryFunction, source: LawSource) -> Statement:
    known = {symbol.name: symbol for symbol in statement.parameters}
    variable, source = _variable_of(source, function.name, known)
    what, law = f"The formula for {function.name}", None
    positive: list[sp.Expr] = []
    if function.is_density:
        law, positive = _read_density(source, what, variable)
        formula = law.everywhere
    else:
        formula = read_expression(source, what, [variable]).xreplace({variable: x})

    # A parameter that the channel has already keeps its sign.
    shared = {symbol: known[symbol.name] for symbol in parameters_of(formula) if symbol.name in known}
    if clashing := {other.parameter for other in statement.functions} & {*shared.values()}:
        raise InputError(f"{what} cannot hold {clashing.pop()}, which names a function.")
    formula, positive = formula.xreplace(shared), [quantity.xreplace(shared) for quantity in positive]
    if law is not None:
        law = law.subs(shared)
        statement = _with_law(statement, function, law)
        formula = _normalised(law, what, positive, is_written_out=function in statement.functions)

    calls = sp.Tuple(*statement.expressions, *statement.constraints).atoms(Applied)
    values = {call: with_formulas(call, {function: formula}) for call in calls if call.function == function}
    instance = statement.replaced(values)
    names = {symbol.name for symbol in instance.parameters}
    stated = [one for one in instance.constraints if {symbol.name for symbol in parameters_of(one)} <= names]
    instance = with_assumptions(instance, [*positive, *_needed_by_laws(instance)], stated)
    for probe in _probes(formula, [*(quantity > 0 for quantity in positive), *instance.constraints]):
        require_assumed(function, formula, probe)
    return replace(instance, assumed=statement.assumed)


def _variable_of(source: LawSource, name: str, taken: Mapping[str, sp.Symbol]) -> tuple[sp.Symbol, LawSource]:
    """Return the variable of an instance, and its formula. That is x, another of z, w and y, or the only new symbol."""
    if isinstance(source, sp.Lambda) and len(source.variables) == 1:
        return x, source(x)
    if isinstance(source, sp.FunctionClass):  # as sympy.tanh
        return x, source(x)
    names: set[str] = set()
    if isinstance(source, str):
        names = {token.text for token in tokenise(source) if token.kind == "name"}
    elif isinstance(source, sp.Expr) and not random_symbols(source):
        names = {symbol.name for symbol in source.free_symbols}
    if variables := sorted(names & VARIABLES.keys(), key=lambda name: name != x.name):
        return VARIABLES[variables[0]], source
    try:
        symbols = parameters_of(read_expression(source, name))
    except InputError:  # it is a law, or has a mistake that reading it will name
        return x, source
    new = [symbol for symbol in symbols if symbol.name not in taken]
    if len(new) > 1:
        raise InputError(f"The formula for {name} could be in {' or '.join(map(str, new))}. Write it in x.")
    return (new[0] if new else x), source


def _read_density(source: LawSource, what: str, variable: sp.Symbol) -> tuple[Distribution, list[sp.Expr]]:
    """Return a law in x, and the quantities that it needs above zero."""
    law, draws, positive = read_distribution(source, what, [variable])
    if law.discrete or law.is_mixed or draws:
        raise InputError(f"{what} must be a density: a continuous law, a mixture of those, or a formula in x.")
    return law.subs({variable: x}), positive


def _normalised(law: Distribution, what: str, positive: Sequence[sp.Expr], is_written_out: bool) -> sp.Expr:
    """Return the density with mass 1. As in any noise, the constant may be left out.

    If it `is_written_out` in the channel, the constant must be right at all values of the parameters.
    """
    if law.name:
        return law.everywhere
    probe, *_ = _probes(law.density, [quantity > 0 for quantity in positive])
    density = Density(law, probe, what).everywhere
    if is_written_out and probe.decisions.open_signs:
        raise InputError(f"{what} depends on the sign of {probe.decisions.open_signs[0]}: give a named law.")
    return density


def _with_law(statement: Statement, function: ArbitraryFunction, law: Distribution) -> Statement:
    """Give the law itself to each noise whose whole density is the function, so that it keeps its name."""

    def named(noise: Distribution) -> Distribution:
        if noise == Distribution(noise.variable, function(noise.variable), -sp.oo, sp.oo):
            return law.subs({x: noise.variable})
        return noise

    return replace(statement, law=named(statement.law), others=tuple(map(named, statement.others)))


def _needed_by_laws(statement: Statement) -> list[sp.Expr]:
    """Return what the likelihood needs above zero: in poisson(f(w)), f = c*exp(x) makes c positive."""
    return statement.law.positive if statement.formula is None and not statement.others else []


def _probes(formula: sp.Expr, constraints: Sequence[sp.Basic]) -> list[Probe]:
    """Return a few admissible values of the parameters in a formula."""
    points = admissible_points(parameters_of(formula, *constraints), constraints)
    return [Probe(point) for point in islice(points, _PROBES)]


def require_assumed(function: ArbitraryFunction, formula: sp.Expr, probe: Probe) -> None:
    """Refuse a formula in x that lacks one of the function's assumed properties, at the probe."""

    def refusal(assumption: str) -> InputError:
        values = ", ".join(f"{symbol} = {float(probe.values[symbol]):.3g}" for symbol in parameters_of(formula))
        where = f" at {values}" if values else ""
        return InputError(f"{function.name}(x) = {formula} is not allowed{where}: {assumption} must hold.")

    def differ(a: sp.Expr, b: sp.Expr) -> bool:
        first, second = probe.function([a, b])()
        return not abs(first - second) <= _ROUNDING * max(abs(first), abs(second))

    if function.parity:
        for point in map(sp.Rational, _POINTS):
            if differ(formula.xreplace({x: -point}), function.parity * formula.xreplace({x: point})):
                raise refusal(f"{'even' if function.parity > 0 else 'odd'}({function.name})")
    for order, point, value in function.values:
        if differ(formula.diff(x, order).xreplace({x: point}), value):
            raise refusal(f"{function.spelled(order)}({point}) = {value}")
    if function.direction and not _is_monotone(formula, function.direction, probe):
        raise refusal(f"{'increasing' if function.direction > 0 else 'decreasing'}({function.name})")


def _is_monotone(formula: sp.Expr, sense: int, probe: Probe) -> bool:
    """Whether the formula rises (`sense` 1) or falls (-1) strictly wherever it is defined, with no jump back."""
    formula = formula.xreplace({x: z})
    try:
        parts = partition(formula, -sp.oo, sp.oo, [], probe)
    except EndlessError:  # it turns without end
        return False
    pieces = [part.piece for part in parts.monotone]
    if parts.constant or parts.lattices or parts.period is not None:
        return False
    if any(direction(piece, z, probe) != sense for piece in pieces):
        return False
    near_ends = [between(probe.value(lo), probe.value(hi), share) for lo, hi, _ in pieces for share in _NEAR_ENDS]
    values = [sense * probe.at(formula, z, point) for point in sorted(near_ends)]
    return values == sorted(values)
