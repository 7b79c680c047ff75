"""One-sided limits: the ends of the image of a piece, and the value of a derivative at w = 0.

sympy's ``limit`` is slow, may not return, and is sometimes wrong. So it is the last of the rules in `_RULES`, which are
tried in turn. Each takes a `_Question` and returns the limit, or None to pass it on. To add a rule, write such
a function and put it in the list before the slower ones.

>>> u = sp.Symbol("u", real=True)
>>> limit(sp.atan(u), u, sp.oo, -1, Probe())  # by substitution
pi/2
>>> limit(sp.sin(u) / u, u, sp.S.Zero, 1, Probe())  # from values ever nearer to the end
1
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import parameters_of, w
from symlr.precise.context import Real, mp
from symlr.symbolic.algebra.implicit import holds, is_closed, replace_free
from symlr.symbolic.limits import worker
from symlr.symbolic.probe import Probe

_INFINITIES = (sp.oo, -sp.oo)
_NOT_FINITE = (sp.nan, sp.zoo, sp.AccumBounds, sp.I, *_INFINITIES)  # a result that holds one is no real number
_AGREEMENT = 1e-12  # above the rounding of any working precision, and far below the error of a wrong limit
_SYMPY_SECONDS = 10  # after which sympy's limit is given up
_MAX_DENOMINATOR = 10**4  # with twenty digits to match, a fraction of this size is no accident


@dataclass(frozen=True)
class _Question:
    """A limit that is sought: that of `expression` as `variable` tends to `end`."""

    expression: sp.Expr
    variable: sp.Symbol
    end: sp.Expr
    inward: int  # the side of the end on which the variable is: 1 for above, and -1 for below
    probe: Probe

    @property
    def is_numeric(self) -> bool:
        """Whether the expression can be evaluated: the probe has a value for each of its other symbols."""
        return self.expression.free_symbols <= {self.variable, *self.probe.values}

    def values_near(self, *depths: int) -> list[Real]:
        """Return the value at 10**-depth from the end for each depth, or at 10**depth if the end is infinite."""
        f, end = self.probe.function([self.expression], self.variable), self.probe.value(self.end)
        gaps = [mp.mpf(10) ** -depth for depth in depths]
        if mp.isinf(end):
            return [f(-self.inward / gap)[0] for gap in gaps]
        return [f(mp.fadd(end, self.inward * gap, exact=True))[0] for gap in gaps]


def limit(expression: sp.Expr, variable: sp.Symbol, end: sp.Expr, inward: int, probe: Probe) -> sp.Expr:
    """Return the limit as `variable` tends to `end` from above (`inward` is 1) or from below (-1)."""
    if variable not in expression.free_symbols:
        return expression
    question = _Question(expression, variable, end, inward, probe)
    for rule in _RULES:
        found = rule(question)
        if found is not None:
            return found
    raise UndecidedError(f"The limit of {expression} as {variable} tends to {end} could not be found.")


def _by_substitution(question: _Question) -> sp.Expr | None:
    """Put the end for the variable. This settles nearly every limit."""
    value = replace_free(question.expression, {question.variable: question.end})
    if value in _INFINITIES and parameters_of(question.expression):
        return None  # this infinity may have swallowed another, whose sign is a parameter's
    return _if_determinate(value, question)


def _by_signs(question: _Question) -> sp.Expr | None:
    """Put an infinite end for the variable, with the parameters' signs read at the probe: a*oo is then oo or -oo."""
    if not (question.end.is_infinite and question.is_numeric and parameters_of(question.expression)):
        return None
    return _if_determinate(_at_infinity(question.expression, question), question)


def _if_determinate(value: sp.Expr, question: _Question) -> sp.Expr | None:
    """Return the result of a substitution if it is the limit, and None for a form such as 0/0 or oo - oo."""
    if value in _INFINITIES:
        return value if question.end.is_infinite else None  # at a pole the sign depends on the side
    if holds(value, *_NOT_FINITE):
        return None
    if question.is_numeric and not mp.isfinite(question.probe.value(value)):  # a denominator that is zero in disguise
        return None
    return value


def _at_infinity(e: sp.Expr, question: _Question) -> sp.Expr:
    """Substitute an infinite end from the inside out, deciding the sign of each constant that meets an infinity."""
    if not _is_composition(e):
        return replace_free(e, {question.variable: question.end})
    arguments = [_at_infinity(argument, question) for argument in e.args]
    infinite = [argument for argument in arguments if argument in _INFINITIES]
    finite = [argument for argument in arguments if argument not in _INFINITIES]
    if any(holds(argument, *_NOT_FINITE) for argument in finite):
        return sp.nan
    if infinite and e.is_Mul:
        return sp.Mul(*infinite, *map(question.probe.decide_sign, finite))
    if infinite and e.is_Add:
        return sp.Add(*infinite)
    if e.is_Pow and arguments[0] == sp.oo:
        return {1: sp.oo, -1: sp.S.Zero, 0: sp.nan}[question.probe.decide_sign(arguments[1])]
    return e.func(*arguments)


def _by_approach(question: _Question) -> sp.Expr | None:
    """Recognise a limit that is infinite, zero or a small fraction from three values, ever nearer to the end.

    This settles 0/0 and oo - oo in a few evaluations. It is evidence and no proof, so a limit that is approached too
    slowly to show is passed on.
    """
    if not question.is_numeric:
        return None
    far, near, nearest = question.values_near(15, 30, 60)
    if mp.isnan(nearest) or mp.isnan(near):
        return None
    # The depths double, so even a logarithm gains more at the last move than at the one before.
    last_move = abs(nearest - near)
    keeps_growing = abs(nearest) > abs(near) > abs(far) and last_move > 0.9 * abs(near - far)
    if mp.isinf(nearest) or (keeps_growing and last_move > 1e-6 * abs(nearest)):
        return sp.oo * int(mp.sign(nearest))
    if abs(nearest) <= abs(near) * 1e-3 and abs(near) <= abs(far) * 1e-2:
        return sp.S.Zero
    if parameters_of(question.expression):  # the fraction would hold only at the probe's values
        return None
    return small_fraction(nearest)


def _by_continuity(question: _Question) -> sp.Expr | None:
    """Return f(lim a, lim b) for f(a, b), if that is finite and a value very near the end agrees with it.

    So the limit of tanh(cos(z*exp(-z**2))) at infinity is tanh(cos(0)). Substitution meets oo*0 there, and the values
    alone show no fraction.
    """
    e, variable = question.expression, question.variable
    if not (question.is_numeric and _is_composition(e)):
        return None
    parts = e.args
    if (e.is_Add or e.is_Mul) and not all(part.has(variable) for part in parts):
        parts = e.as_independent(variable, as_Add=e.is_Add)  # the rest may have a limit where its factors have none
    limits = [_limit_of_part(part, question) for part in parts]
    if None in limits or (e.is_Pow and limits[0] == 0):  # sympy would take 0**0 for 1
        return None
    value = e.func(*limits)
    if holds(value, *_NOT_FINITE):
        return None
    (nearest,) = question.values_near(60)
    return value if _agree(nearest, question.probe.value(value)) else None


def _limit_of_part(part: sp.Expr, question: _Question) -> sp.Expr | None:
    """Return the limit of an argument of the expression, or None."""
    other_symbols = (part.free_symbols | question.end.free_symbols) - {question.variable}
    if part.has(question.variable) and other_symbols:
        # A limit that is read off from numbers would hold only at the probe's values of the other symbols.
        return _by_continuity(replace(question, expression=part))
    try:
        return limit(part, question.variable, question.end, question.inward, question.probe)
    except UndecidedError:
        return None


def _by_sympy(question: _Question) -> sp.Expr | None:
    """Ask sympy, in a process that can be stopped, and drop an answer that the numbers contradict."""
    probe = question.probe
    free = sp.Dummy(real=True)  # sympy must not know the variable's own sign
    # At infinity it does need the parameters' signs. Each is written as its sign times a positive symbol.
    forward, backward = {question.variable: free}, {}
    for parameter in parameters_of(question.expression):
        is_open = parameter in probe.values and not (parameter.is_positive or parameter.is_negative)
        if question.end.is_infinite and is_open and (sign := probe.decide_sign(parameter)):
            modulus = sp.Dummy(positive=True)
            forward[parameter], backward[modulus] = sign * modulus, sign * parameter
    side = "+" if question.inward > 0 else "-"
    expression = question.expression.xreplace(forward)
    found = worker.attempt("limit", expression, free, question.end, side, seconds=_SYMPY_SECONDS)
    if found is None or found.has(sp.nan, sp.zoo, sp.AccumBounds, sp.Limit):
        return None
    found = found.xreplace(backward)
    return None if _is_contradicted(found, question) else found


_RULES: list[Callable[[_Question], sp.Expr | None]] = [
    _by_substitution,
    _by_signs,
    _by_approach,
    _by_continuity,
    _by_sympy,
]


def _is_contradicted(claimed: sp.Expr, question: _Question) -> bool:
    """Whether the values near the end settle elsewhere. sympy gives 1 for tanh(cos(z*exp(-z**2))) at infinity."""
    if not question.is_numeric:
        return False
    if question.variable != w and question.expression.has(w):
        return False  # w is tiny, so tanh(w*z) has not begun to move at these depths
    near, nearest = question.values_near(30, 60)
    return _agree(near, nearest) and not _agree(question.probe.value(claimed), nearest)


def _agree(value: Real, reference: Real) -> bool:
    return bool(mp.isfinite(reference) and abs(value - reference) <= _AGREEMENT * (1 + abs(reference)))


def _is_composition(e: sp.Expr) -> bool:
    """Whether e is one formula in the values of its arguments, so that a limit can be taken argument by argument."""
    return (e.is_Add or e.is_Mul or e.is_Pow or isinstance(e, sp.Function)) and is_closed(e) and not e.is_Piecewise


def small_fraction(value: Real) -> sp.Rational | None:
    """Return the fraction with a small denominator that `value` equals to twenty digits, if there is one."""
    if not value:
        return sp.S.Zero
    if not mp.isfinite(value) or abs(mp.mag(value)) > 60:  # in bits; beyond that every number is close to an integer
        return None
    guess = sp.Rational(float(value)).limit_denominator(_MAX_DENOMINATOR)
    return guess if abs(mp.mpf(guess.p) / guess.q - value) <= 1e-20 * abs(value) else None
