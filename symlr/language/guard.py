"""Build expressions without letting sympy start a computation that it cannot finish.

sympy evaluates ``9**9**9`` or ``gamma(10**8)`` as soon as it sees them, inside one big-integer operation that
no deadline can interrupt. So sizes are estimated before each node is made.
"""

from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation

import sympy as sp

from symlr.errors import InputError
from symlr.language.large import LargeNumber

MAX_LENGTH = 2000  # characters in a formula
MAX_DEPTH = 40  # levels of nesting
MAX_DIGITS = 300  # of a constant's size, and of a fraction's numerator and denominator
MAX_POWER = 10_000  # a constant exponent
MAX_GAMMA = 1000  # the argument of gamma
MAX_ORDER = 100  # of a Bessel or a polygamma function
_MAX_DECIMALS = 30  # of an exponent
_MAX_LOGARITHM = 2.31 * MAX_DIGITS  # of a constant: a digit is log(10), rounded up

_EXPONENTIAL = (sp.exp, sp.sinh, sp.cosh, sp.sech, sp.csch)


def build(function: Callable[..., sp.Expr], *arguments: sp.Expr) -> sp.Expr:
    """Return ``function(*arguments)``, or refuse if that would hold an enormous number."""
    if function is sp.Pow:
        _check_power(*arguments)
    elif function in (sp.gamma, sp.factorial, sp.binomial, sp.loggamma, sp.polygamma):
        for argument in arguments:
            _limit(_constant_part(argument), MAX_GAMMA, "the argument of gamma")
        if function is sp.polygamma and not (arguments[0].is_Integer and 0 <= arguments[0] <= MAX_ORDER):
            raise InputError(f"The order of polygamma must be a whole number from 0 to {MAX_ORDER}.")
        return function(*arguments)
    elif function in (sp.besseli, sp.besselk):
        _limit(_constant_part(arguments[0]), MAX_ORDER, "the order of a Bessel function")
    elif function in _EXPONENTIAL:
        _check_exponential(arguments[0])
    try:
        result = function(*arguments)
    except (ZeroDivisionError, ValueError, TypeError) as error:
        raise InputError(f"{function.__name__}({', '.join(map(str, arguments))}) is not defined.") from error
    if isinstance(result, sp.Expr):
        for term in sp.Add.make_args(result):
            number = term.as_coeff_Mul()[0]
            if number.is_Rational and max(abs(number.p), number.q) > 10**MAX_DIGITS:
                raise too_large()
    return result


def substitute(expression: sp.Basic, values: Mapping[sp.Basic, sp.Expr]) -> sp.Expr:
    """Replace symbols by values, rebuilding each node through `build`."""
    if expression in values:
        return values[expression]
    arguments = [substitute(argument, values) for argument in expression.args]
    if all(new is old for new, old in zip(arguments, expression.args, strict=True)):
        return expression
    return build(expression.func, *arguments)


def require_real(expression: sp.Expr, what: str) -> None:
    """Refuse an expression that holds an undefined or a complex constant."""
    if expression.has(sp.nan, sp.zoo):
        raise InputError(f"{what} is undefined: it divides by zero or takes the logarithm of zero.")
    for part in sp.preorder_traversal(expression):
        if isinstance(part, sp.Expr) and part.is_number and part.is_extended_real is False:
            raise InputError(f"{what} holds {part}, which is not a real number.")


def exact(decimal: str) -> sp.Rational:
    """Return the fraction that a decimal spells: 4.1 is 41/10."""
    try:
        number = Decimal(decimal)
    except InvalidOperation:
        raise too_large() from None
    if abs(number.adjusted()) > MAX_DIGITS or len(number.as_tuple().digits) > MAX_DIGITS:
        raise too_large()
    return sp.Rational(*number.as_integer_ratio())


def too_large() -> InputError:
    """Return the error for a number past the limit."""
    return InputError(f"A number in the formula is too large or too small: the limit is {MAX_DIGITS} digits.")


def _constant_part(expression: sp.Expr) -> sp.Expr:
    return sp.Add(*(term for term in sp.Add.make_args(expression) if term.is_number and not term.has(LargeNumber)))


def _size(number: sp.Expr) -> sp.Expr:
    value = abs(number.evalf(15))
    return value if value.is_Float else sp.S.Zero


def _limit(number: sp.Expr, bound: int, what: str) -> None:
    if _size(number) > bound:
        raise InputError(f"A number in the formula is too large: {what} may be at most {bound}.")


def _check_power(base: sp.Expr, exponent: sp.Expr) -> None:
    if base is sp.E:
        return _check_exponential(exponent)
    constant = _constant_part(exponent)
    _limit(constant, MAX_POWER, "an exponent")
    if constant.is_Rational and constant.q > 10**_MAX_DECIMALS:
        raise InputError(f"An exponent may have at most {_MAX_DECIMALS} decimals.")
    for factor in sp.Mul.make_args(base):
        if factor.is_number:
            size = max(abs(factor.p), factor.q) if factor.is_Rational else _size(factor)
            if size and abs(sp.log(sp.Float(size))) * _size(constant) > _MAX_LOGARITHM:
                raise too_large()


def _check_exponential(argument: sp.Expr) -> None:
    if argument.is_number and _size(argument) > _MAX_LOGARITHM:
        raise too_large()
    for term in sp.Add.make_args(argument):
        if term.has(sp.log):  # sympy turns exp(n*log(b)) into b**n
            _limit(term.as_coeff_Mul()[0], MAX_POWER, "an exponent")
