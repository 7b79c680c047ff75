"""Derive a channel for all values of its free parameters: one derivation, then a search for where it fails."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import sympy as sp

from symlr.errors import InputError, IrregularChannelError, SymlrError
from symlr.language.channel import Statement
from symlr.language.symbols import parameters_of, w, y
from symlr.symbolic.checks import Check
from symlr.symbolic.conditions import allowed, divergence_conditions, gaps, repeats, special_values
from symlr.symbolic.density import Density, InfiniteMassError, NotADensityError
from symlr.symbolic.derivation import Derivation, as_cases
from symlr.symbolic.display import Shown, as_expression, simplest
from symlr.symbolic.implicit import is_closed, replace_free
from symlr.symbolic.information import as_written
from symlr.symbolic.model import Model, build_model
from symlr.symbolic.motion import TINY
from symlr.symbolic.polish import polished
from symlr.symbolic.precise.context import mp
from symlr.symbolic.witness import Witness, admissible_points

Point = Mapping[sp.Symbol, sp.Expr]
_POOL = 160  # sample points searched for another regime
_MAX_REGIMES = 12
_NO_LAW = (NotADensityError, InfiniteMassError)


@dataclass(eq=False)
class Analysis:
    """A checked derivation with its exact information, and the parameter values that it does not cover."""

    derivation: Derivation
    information: sp.Expr
    checks: dict[str, Check]
    conditions: list[tuple[str, str]]  # (when, then)

    @cached_property
    def score_shown(self) -> Shown:
        """The score in its fewest cases."""
        derivation = self.derivation
        return simplest(as_cases(derivation.strata, derivation.scores_in_y), derivation.witness)

    @cached_property
    def score(self) -> sp.Expr:
        """The score as one expression."""
        return as_expression(self.score_shown)


def analyse(statement: Statement, max_order: int) -> Analysis:
    """Derive the channel, and make sure that the formulas hold wherever no condition says otherwise."""
    statement = _with_scales_positive(statement)
    failures: list[tuple[Point, SymlrError]] = []
    for point in _trial_points(statement):
        try:
            derivation = Derivation(statement, Witness(point), max_order)
            break
        except SymlrError as error:
            failures.append((point, error))
    else:
        _require_no_whole_value(statement, max_order)
        raise next((error for _, error in failures if not isinstance(error, _NO_LAW)), failures[0][1])
    analysis = _completed(derivation)
    if statement.parameters:
        infinite = divergence_conditions(derivation, derivation.scores)
        analysis.conditions += [(str(when), "the information is infinite") for when in infinite]
        analysis.conditions += [(str(when), "the density has infinite mass") for when in _no_law(derivation, infinite)]
        failed = [point for point, _ in failures]
        try:
            _require_one_regime(analysis, failed, bool(infinite))
        except InputError:  # perhaps only the closed form holds for one sign alone
            integral = sp.Add(*(as_written(s, f**2) for s, f in zip(derivation.strata, derivation.scores, strict=True)))
            if is_closed(integral) or "closed_form" not in analysis.checks:
                raise
            analysis = Analysis(
                derivation, polished(integral, derivation.witness), derivation.checks, analysis.conditions
            )
            _require_one_regime(analysis, failed, bool(infinite))
        analysis.conditions += _index_conditions(analysis, max_order)
    return analysis


def _no_law(derivation: Derivation, infinite: list[sp.Basic | str]) -> list[sp.Basic | str]:
    """Return when a typed density cannot be normalised, where the information does not already diverge."""
    if derivation.statement.law.name:
        return []
    covered = {(when.lhs, when.rel_op[0]) for when in infinite if isinstance(when, sp.Rel)}
    found = divergence_conditions(derivation, [sp.S.One] * len(derivation.strata))
    return [when for when in found if isinstance(when, sp.Rel) and (when.lhs, when.rel_op[0]) not in covered]


def _completed(derivation: Derivation) -> Analysis:
    squares = [score**2 for score in derivation.scores]
    information, check = derivation.exact_mean(squares, derivation.information_shares, derivation.index)
    information = polished(information, derivation.witness)
    return Analysis(derivation, information, derivation.checks | ({"closed_form": check} if check else {}), [])


def _trial_points(statement: Statement) -> Iterator[Point]:
    points = admissible_points(statement.parameters, statement.constraints)
    first = next(points)
    yield first
    # Larger shapes make densities smoother and tails lighter.
    for scale in (5, sp.Rational(1, 5)) if first else ():
        scaled = {symbol: value * scale for symbol, value in first.items()}
        if all(holds is True for holds in Witness(scaled).function(statement.constraints)()):
            yield scaled
    yield from islice(points, 1, 5)


def _require_no_whole_value(statement: Statement, max_order: int) -> None:
    """Ask for an exponent's value where whole numbers succeed and others fail, as for ``w**n``."""
    powers = [power for e in statement.expressions for power in e.atoms(sp.Pow)]
    symbols = parameters_of(*(power.exp for power in powers if power.base.has(statement.law.variable, w)))
    if not symbols:
        return
    try:
        whole = statement.subs(dict.fromkeys(symbols, sp.Integer(2)))
        Derivation(whole, Witness(next(_trial_points(whole))), max_order)
    except SymlrError:
        return
    names = " and ".join(map(str, symbols))
    raise InputError(f"Whether the channel has an index depends on {names}. Give a value, as in --set {symbols[0]}=2.")


def _with_scales_positive(statement: Statement) -> Statement:
    """Take a parameter of a typed noise as positive if the formula is no density when it is negative."""
    law = statement.law
    unsigned = [s for s in parameters_of(law.density) if not (s.is_positive or s.is_negative)]
    if law.name or law.discrete or statement.formula is None or not unsigned:
        return statement

    def is_density(point: Point) -> bool:
        try:
            Density(law, Witness(point), "")
        except _NO_LAW:
            return False
        return True

    point = next((point for point in _trial_points(statement) if is_density(point)), None)
    if point is None:
        return statement
    scales = [s for s in unsigned if point[s] > 0 and not any(is_density({**point, s: -point[s] / d}) for d in (1, 30))]
    return statement.subs({s: sp.Symbol(s.name, positive=True) for s in scales})


def _require_one_regime(analysis: Analysis, failed: list[Point], may_diverge: bool) -> None:
    """Ask for an assumption if the formulas fail at other admissible values of the parameters."""
    derivation = analysis.derivation
    squares = [score**2 for score in derivation.scores]
    others = [*_other_signs(derivation), *((point, _ask_value(derivation.statement.parameters)) for point in failed)]
    for point, request in others:
        witness = allowed(derivation, point)
        if witness and not (may_diverge and derivation.diverges(squares, witness)) and not _holds_at(analysis, point):
            raise InputError(request)
    # Zeros that were counted numerically may come and go at other sizes of the parameters.
    searched = parameters_of(*derivation.witness.searched)
    for symbol in searched:
        for scale in (sp.Rational(1, 30), sp.Rational(1, 3), 3, 30):
            point = {**derivation.witness.values, symbol: derivation.witness.values[symbol] * scale}
            if allowed(derivation, point) and not _same_shape(derivation, point):
                raise InputError(_ask_value([symbol]))


def _ask_sign(quantity: sp.Expr, sign: int) -> str:
    symbols, quantity = parameters_of(quantity), replace_free(quantity, {w: sp.S.Zero})
    if not is_closed(quantity) or sp.count_ops(quantity) > 12 or not parameters_of(quantity) or quantity.has(sp.zoo):
        return _ask_value(symbols)
    number, quantity = quantity.as_independent(*parameters_of(quantity), as_Add=False)
    sign = sign if number > 0 else -sign
    if quantity.is_Pow and quantity.exp.is_odd:
        quantity = quantity.base
    if quantity.could_extract_minus_sign():
        quantity, sign = -quantity, -sign
    names = " and ".join(map(str, parameters_of(quantity)))
    return (
        f"The answer depends on the sign of {quantity}. State it, as in "
        f"assume='{quantity} {'>' if sign > 0 else '<'} 0' (--assume), or give {names} a value."
    )


def _ask_value(symbols: list[sp.Symbol]) -> str:
    names = " and ".join(map(str, symbols))
    return f"The form of the answer depends on the size of {names}. Give a value (--set), or assume a range (--assume)."


def _other_signs(derivation: Derivation) -> Iterator[tuple[Point, str]]:
    """Yield points at which some decision would go the other way, each with the request to make if it matters."""
    statement, values = derivation.statement, derivation.witness.values
    parameters = statement.parameters
    signs = [e for e in derivation.witness.open_signs if e.free_symbols <= {*parameters, w}]
    measure = Witness({w: TINY}).function(signs, *parameters)

    def pattern(point: Point) -> tuple[int, ...]:
        return tuple((v > 0) - (v < 0) for v in measure(*(mp.mpf(point[s].p) / point[s].q for s in parameters)))

    own, seen = pattern(values), set()

    def request(point: Point, otherwise: str) -> str:
        changed = [(e, a) for e, a, b in zip(signs, own, pattern(point), strict=True) if a != b]
        return _ask_sign(*min(changed, key=lambda item: sp.count_ops(item[0]))) if changed else otherwise

    # Branches are chosen at sample points without a record, so each typed parameter is tried with either sign.
    typed = statement.expressions if not statement.law.name else statement.expressions[: statement.formula is not None]
    for symbol in parameters_of(*typed):
        point = {**values, symbol: -values[symbol]}
        if allowed(derivation, point):
            seen.add(pattern(point))
            yield point, request(point, _ask_sign(symbol, 1 if values[symbol] > 0 else -1))
    for point in islice(admissible_points(parameters, statement.constraints), _POOL) if signs else ():
        if pattern(point) not in {own, *seen} and len(seen) < _MAX_REGIMES:
            seen.add(pattern(point))
            yield point, request(point, _ask_value(parameters))


def _holds_at(analysis: Analysis, point: Point) -> bool:
    """Derive afresh at another point, and compare the numbers that the two sets of formulas give there."""
    derivation = analysis.derivation
    try:
        other = Derivation(derivation.statement, Witness(point), derivation.index)
        if not abs(other.evaluate(analysis.information) / other.information - 1) < 1e-10:
            return False
        for stratum, score in zip(other.strata, other.scores_in_y, strict=True):
            densities = [d.model.law.cases.piecewise() if d.model.law else sp.S.One for d in (derivation, other)]
            f = other.witness.extended({w: TINY}).function([analysis.score, score, *densities], y)
            for node, _ in stratum.nodes(other.witness, step=0.9):
                a, b, c, d = f(other.witness.at(stratum.output, stratum.coordinate, node))
                if mp.isfinite(b + d) and not (abs(a - b) <= 1e-10 * abs(b) and abs(c - d) <= 1e-10 * d):
                    return False
    except _NO_LAW:
        return True
    except SymlrError:
        return False
    return other.index == derivation.index


def _same_shape(derivation: Derivation, point: Point) -> bool:
    def shape(model: Model) -> list[tuple[sp.Expr, ...]]:
        return [(s.lo, s.hi, len(s.preimages)) for s in model.strata]

    try:
        return shape(build_model(derivation.statement, Witness(point))) == shape(derivation.model)
    except _NO_LAW:
        return True
    except SymlrError:
        return False


def _index_conditions(analysis: Analysis, max_order: int) -> Iterator[tuple[str, str]]:
    derivation = analysis.derivation
    assignments, equations = special_values(derivation)
    if is_closed(analysis.information):
        assignments += list(gaps(derivation, analysis.information, assignments))
    higher = f"the index is above {derivation.index}"
    for assignment in assignments:
        when = " and ".join(f"{symbol} = {value}" for symbol, value in assignment.items())
        try:
            statement = derivation.statement.subs(assignment)
        except InputError:
            continue
        try:
            special = analyse(statement, max_order)
        except _NO_LAW:
            continue
        except IrregularChannelError:
            yield when, "there is no Fisher index"
        except SymlrError:
            yield when, "these formulas do not apply: derive again with that value"
        else:
            index = special.derivation.index
            then = f"the index is {index}" + ", but derive again for the formulas" * (index == derivation.index)
            if repeats(derivation, assignment):
                then += f", as at every shift of that value by {derivation.model.period}"
            yield when, then
            yield from ((f"{when} and {more}", then) for more, then in special.conditions)
    yield from ((f"{equation} = 0", higher) for equation in equations)
