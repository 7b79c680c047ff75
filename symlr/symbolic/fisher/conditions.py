"""The values of the free parameters at which the general formulas do not apply.

They are of two kinds. Over a range, a tail makes the information infinite; its boundary is found by bisection. At
isolated values the score vanishes or is singular; candidates are read from its formula, and each is tested in numbers.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations, permutations

import sympy as sp
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from symlr.errors import UndecidedError
from symlr.language.symbols import parameters_of, y
from symlr.precise.context import mp
from symlr.symbolic.algebra.implicit import Preimage, is_closed, replace_free
from symlr.symbolic.algebra.tidy import factored, multiply_out
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.maps.linear import degree_bound, linear_form
from symlr.symbolic.maps.zeros import zeros
from symlr.symbolic.probe import Probe, admits, walk

Assignment = dict[sp.Symbol, sp.Expr]
_NEAR_STEPS = 3  # of a lattice, on each side of an atom, that are tried for meeting it; each costs a derivation
_MAX_DEGREE_FOR_SIGNS = 4  # of a polynomial whose sign sympy is asked for
_MAX_JOINT = 3  # equations that must hold together
_REACH = sp.Integer(40)  # the factor by which a shape is made larger and smaller, in the search for a divergence
_BISECTIONS = 18
_SLACK = sp.Rational(4, 2**_BISECTIONS)  # of the range searched: two boundaries this near are one
_SIMPLE = 24  # the largest denominator of a boundary that is reported as a number
_NUDGE = sp.Rational(9, 8)  # a factor on the other parameters, which tells whether a boundary depends on them
_SLOW_FAR_OUT = (sp.gamma, sp.factorial, sp.hyper, sp.uppergamma)  # their zeros are left to `vanishing`
_ONE_PERIOD = (-sp.S.One, sp.Integer(6))  # a range a little longer than 2π, with simple ends


def allowed(derivation: Derivation, values: Mapping[sp.Symbol, sp.Expr]) -> Probe | None:
    """Return the derivation's probe with some values changed, if they meet the assumptions."""
    probe = derivation.probe.extended(values)
    return probe if admits(probe.values, derivation.statement.constraints) else None


def divergence_conditions(derivation: Derivation, functions: Sequence[sp.Expr]) -> list[sp.Basic | str]:
    """Return when the mean square of a function is infinite, one parameter at a time.

    Each is an inequality, or words where the boundary is not a simple number.
    """
    squares = [f**2 for f in functions]
    found: list[sp.Basic | str] = []

    def diverges(values: Assignment) -> bool:
        probe = allowed(derivation, values)
        try:
            return probe is not None and derivation.diverges(squares, probe)
        except UndecidedError:
            return False

    def boundary(symbol: sp.Symbol, good: sp.Expr, bad: sp.Expr, others: Assignment) -> sp.Expr:
        for _ in range(_BISECTIONS):
            middle = (good + bad) / 2
            good, bad = (good, middle) if diverges({**others, symbol: middle}) else (middle, bad)
        return bad

    values = derivation.probe.values
    for symbol in shape_parameters(derivation, functions):
        good, directions = values[symbol], set()
        factors = (1 / _REACH, _REACH, *([] if symbol.is_positive else [sp.S.NegativeOne]))
        walks = (walk(values, symbol, [factor], derivation.statement.constraints) for factor in factors)
        for far in (steps[-1] for steps in walks if steps):
            if (far < good) in directions or not diverges({symbol: far}):
                continue
            directions.add(far < good)
            edge = boundary(symbol, good, far, {})
            simple, slack = edge.limit_denominator(_SIMPLE), abs(far - good) * _SLACK
            moved = {s: v * _NUDGE for s, v in values.items() if s != symbol}
            alone = not moved or abs(boundary(symbol, good, far, moved) - edge) <= slack
            if alone and abs(simple - edge) <= slack:
                relation = "<" if far < good else ">"
                if diverges({symbol: simple}):  # the boundary itself is on the infinite side
                    relation += "="
                found.append(sp.Rel(symbol, simple, relation, evaluate=False))
            else:
                where = ", ".join(f"{s} = {float(far if s == symbol else v):.3g}" for s, v in values.items())
                found.append(f"{symbol} is too {'small' if far < good else 'large'}, as at {where}")
    return found


def shape_parameters(derivation: Derivation, functions: Sequence[sp.Expr]) -> list[sp.Symbol]:
    """Return the parameters that can change which of a function and the density wins in a tail."""
    exponents = []
    for stratum, score in zip(derivation.strata, functions, strict=True):
        if not stratum.is_atom:
            term = stratum.weight * stratum.along(score)
            grows_fast = is_closed(score) and any(
                e.has(stratum.coordinate) for e in score.atoms(sp.exp, sp.sinh, sp.cosh)
            )
            exponents += [power.as_base_exp()[1] for power in term.atoms(sp.Pow, *([sp.exp] if grows_fast else []))]
    return parameters_of(*exponents)


def special_values(derivation: Derivation) -> tuple[list[Assignment], list[sp.Expr]]:
    """Return assignments at which the score vanishes or is singular, and equations for it that were not solved."""
    found: list[Assignment] = []
    for assignment in _search(derivation, derivation.scores_in_y, {}):
        if not any(_implies(assignment, other) or _periods_apart(derivation, assignment, other) for other in found):
            found = [other for other in found if not _implies(other, assignment)] + [assignment]
    common = set.intersection(*(set(_constant_factors(score)) for score in derivation.scores_in_y if score != 0))
    unsolved = [f for f in sp.ordered(common) if not f.is_nonzero and _has_unlisted_zeros(f, derivation)]
    return found, unsolved


def _has_unlisted_zeros(factor: sp.Expr, derivation: Derivation) -> bool:
    """Whether a factor of the score has zeros that no list of assignments gives, as sin(a) and a*exp(a*b) - b do."""
    if len(factor.free_symbols) > 1:
        return not _solutions(factor)
    is_wave = any(wave.free_symbols for wave in factor.atoms(TrigonometricFunction))
    return is_wave and derivation.model.period is None and bool(_solutions(factor))  # `repeats` covers a periodic map


def gaps(derivation: Derivation, information: sp.Expr, known: Sequence[Assignment]) -> Iterator[Assignment]:
    """Yield the further values at which the information is finite, but its formula divides by zero."""
    below = [power.base for power in information.atoms(sp.Pow) if power.exp.is_negative and power.base.is_polynomial()]
    squares = [score**2 for score in derivation.scores]
    for symbol, value in dict.fromkeys(pair for base in sp.ordered(below) for pair in _solutions(base)):
        probe = allowed(derivation, {symbol: value})
        if probe and not any(_implies({symbol: value}, other) for other in known):
            with suppress(UndecidedError):
                if not derivation.diverges(squares, probe):
                    yield {symbol: value}


def ties(derivation: Derivation, known: Sequence[Assignment]) -> Iterator[Assignment]:
    """Yield the further values at which two atoms meet, so that the channel no longer tells them apart."""
    atoms = [stratum.lo for stratum in derivation.strata if stratum.is_atom]
    pairs = [*combinations(atoms, 2), *((atom, step) for atom in atoms for step in _steps_near(atom, derivation))]
    differences = dict.fromkeys(a - b for a, b in pairs if parameters_of(a - b))
    for symbol, value in dict.fromkeys(pair for difference in differences for pair in _solutions(difference)):
        if allowed(derivation, {symbol: value}) and not any(_implies({symbol: value}, other) for other in known):
            yield {symbol: value}


def _steps_near(atom: sp.Expr, derivation: Derivation) -> Iterator[sp.Expr]:
    """Yield the nearest steps of each lattice that has the atom between two of its steps."""
    probe = derivation.probe
    for s in (stratum for stratum in derivation.strata if stratum.discrete and not stratum.is_atom):
        if probe.value(s.lo) < probe.value(atom) < probe.value(s.hi):
            place = probe.at(s.preimages.get(s.coordinate, y), y, probe.value(atom))
            below = int(mp.floor(place)) if mp.isfinite(place) else 0
            steps = map(sp.Integer, range(below + 1 - _NEAR_STEPS, below + 1 + _NEAR_STEPS))
            yield from (replace_free(s.output, {s.coordinate: j}) for j in steps if s.start <= j <= s.end)


def recurring_ties(derivation: Derivation, known: Sequence[Assignment]) -> Iterator[sp.Expr]:
    """Yield each expression at whose whole values a lattice meets other atoms, unless those are all `known`.

    The counts 2n + c meet the counts 3m wherever c is whole.
    """
    probe = derivation.probe
    for one, lattice in permutations([stratum for stratum in derivation.strata if stratum.discrete], 2):
        overlaps = probe.value(lattice.lo) < probe.value(one.hi) and probe.value(one.lo) < probe.value(lattice.hi)
        if lattice.is_atom or not overlaps:
            continue
        step = replace_free(lattice.preimages.get(lattice.coordinate, y), {y: one.output})
        form = (sp.S.Zero, step) if one.is_atom else linear_form(step, one.coordinate)
        if form is None or not form[0].is_Rational or not parameters_of(form[1]):
            continue
        whole = multiply_out(form[0].q * form[1])
        whole = -whole if whole.as_coeff_Add()[1].could_extract_minus_sign() else whole
        whole -= sp.floor(whole.as_coeff_Add()[0])
        nearest = int(mp.nint(probe.value(whole)))
        tried = range(nearest - _NEAR_STEPS - 1, nearest + _NEAR_STEPS + 2)
        assignments = [{symbol: value} for k in tried for symbol, value in _solutions(whole - k)]
        if any(allowed(derivation, a) and not any(_implies(a, other) for other in known) for a in assignments):
            yield whole


def repeats(derivation: Derivation, assignment: Assignment) -> bool:
    """Whether the value of one parameter is special again a period of the map further on."""
    if (period := derivation.model.period) is None or len(assignment) != 1:
        return False
    probe = allowed(derivation, {symbol: value + period for symbol, value in assignment.items()})
    return probe is not None and not period.has(*assignment) and _degenerates(derivation, probe)


def _periods_apart(derivation: Derivation, assignment: Assignment, other: Assignment) -> bool:
    period = derivation.model.period
    if period is None or assignment.keys() != other.keys():
        return False
    whole = all(multiply_out((value - other[symbol]) / period).is_Integer for symbol, value in assignment.items())
    return whole and repeats(derivation, other)


def _implies(assignment: Assignment, other: Assignment) -> bool:
    """Whether `other` holds wherever `assignment` does."""
    return all(multiply_out((symbol - value).xreplace(assignment)) == 0 for symbol, value in other.items())


def _search(derivation: Derivation, scores: Sequence[sp.Expr], fixed: Assignment) -> Iterator[Assignment]:
    """Yield the assignments, each extending `fixed`, at which the score degenerates.

    The score vanishes only if its simplest coefficient does, so the zeros of that one are `needed`, and each is
    followed to further equations. Singular values are guessed: where a constant part is zero, or two parameters meet.
    """
    coefficients = [c for score in scores for c in _coefficients(score)]
    needed = _solutions(min(coefficients, key=sp.count_ops)) if coefficients else []
    symbols = parameters_of(*scores)
    guesses = [part for score in scores for part in _constant_parts(score)] + symbols
    guesses += [a + ratio * b for a, b in combinations(symbols, 2) for ratio in (1, -1)]
    guesses += [] if fixed else [e for e in derivation.probe.decisions.open_signs if e.free_symbols <= set(symbols)]
    pairs = [*needed, *(pair for guess in dict.fromkeys(guesses) for pair in _solutions(guess))]
    if (period := derivation.model.period) is not None:  # a wave is symmetric about points a quarter turn apart
        pairs += [(s, v + j * period / 4) for s, v in pairs for j in (1, 2, 3) if not (s.is_positive or period.has(s))]
    for symbol, value in dict.fromkeys(pairs):
        assignment = {s: v.xreplace({symbol: value}) for s, v in fixed.items()} | {symbol: value}
        probe = allowed(derivation, assignment)
        if probe is None:
            continue
        if _degenerates(derivation, probe):
            yield assignment
        elif (symbol, value) in needed and len(assignment) < _MAX_JOINT:
            yield from _search(derivation, [replace_free(score, {symbol: value}) for score in scores], assignment)


def _degenerates(derivation: Derivation, probe: Probe) -> bool:
    """Whether the general score is zero everywhere, or undefined somewhere, at this probe."""
    vanishes = True
    for stratum, score, in_y in zip(derivation.strata, derivation.scores, derivation.scores_in_y, strict=True):
        if mp.isnan(probe.value(stratum.start)) or mp.isnan(probe.value(stratum.end)):
            return True
        # Factor by factor: a zero takes the highest precision to confirm, which the others need not pay for.
        factors = [probe.function([e], stratum.coordinate) for e in sp.Mul.make_args(stratum.along(score))]
        for node, _ in stratum.nodes(probe, step=1.8):
            value = mp.fprod(factor(node)[0] for factor in factors)
            output = probe.at(stratum.output, stratum.coordinate, node)
            if not mp.isfinite(value + mp.fprod(probe.at(e, y, output) for e in sp.Mul.make_args(in_y))):
                return True
            if value:
                vanishes = False
                break
    return vanishes


def _constant_factors(e: sp.Expr) -> Iterator[sp.Expr]:
    """Yield the factors above the line that hold parameters and nothing else."""
    for base, exponent in (factor.as_base_exp() for factor in sp.Mul.make_args(factored(e))):
        if exponent.is_positive and base.free_symbols and base.free_symbols == set(parameters_of(base)):
            yield base


def _constant_parts(e: sp.Basic) -> Iterator[sp.Expr]:
    """Yield, from each sum inside the expression, the terms that hold parameters alone."""
    parameters = set(parameters_of(e))
    if isinstance(e, sp.Add) and parameters:
        variables = e.free_symbols - parameters
        yield e.as_independent(*variables, as_Add=True)[0] if variables else e
    for argument in e.args if parameters else ():
        yield from _constant_parts(argument)


def _coefficients(score: sp.Expr) -> list[sp.Expr]:
    """Return the constants in front of each function of y in the numerator; the score vanishes if they all do."""
    if sum(root.has(y) for root in score.atoms(Preimage)) > 1:  # an average over them swells when multiplied out
        return [score.as_independent(y, as_Add=False)[0]]
    top = factored(score).as_numer_denom()[0]
    variables = top.free_symbols - set(parameters_of(top))
    groups: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(multiply_out(top)):
        constant, rest = term.as_independent(*variables, as_Add=False) if variables else (term, sp.S.One)
        groups[rest] = groups.get(rest, 0) + constant
    return [constant for constant in groups.values() if constant != 0]


def _solutions(e: sp.Expr) -> list[tuple[sp.Symbol, sp.Expr]]:
    """Solve ``e = 0``, factor by factor, for one parameter each."""
    found = []
    for factor in _constant_factors(e) if is_closed(e) else ():
        symbols = parameters_of(factor)
        forms = [(s, form) for s in symbols if (form := linear_form(factor, s))]
        if forms:
            symbol, (a, b) = min(forms, key=lambda item: bool(item[1][0].free_symbols))
            found.append((symbol, -b / a))
        elif len(symbols) == 1 and not _is_plainly_nonzero(factor, symbols[0]) and not factor.has(*_SLOW_FAR_OUT):
            found += [(symbols[0], root) for root in _zeros_in(factor, symbols[0])]
    return found


def _is_plainly_nonzero(f: sp.Expr, symbol: sp.Symbol) -> bool:
    """Whether f is known to have no zero, so that none need be sought.

    sympy's test of a polynomial's sign takes a time exponential in the degree. A long one is judged by its terms.
    """
    if degree_bound(f, symbol) <= _MAX_DEGREE_FOR_SIGNS:
        return bool(f.is_nonzero)
    return all(term.is_positive for term in sp.Add.make_args(multiply_out(f)))


def _zeros_in(f: sp.Expr, symbol: sp.Symbol) -> list[sp.Expr]:
    free = sp.Dummy(real=True)
    # If there are infinitely many, as for sin(a), those of about one period stand for the rest.
    for lo, hi in ((sp.S.Zero if symbol.is_positive else -sp.oo, sp.oo), _ONE_PERIOD):
        with suppress(UndecidedError):
            return zeros(f.xreplace({symbol: free}), free, lo, hi, Probe())
    return []
