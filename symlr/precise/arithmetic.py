"""The kinds of number on which the evaluator's nodes can run.

mpmath's numbers serve everywhere, and are what goes into and comes out of an evaluation. If gmpy2 is installed, the
same nodes first run on the numbers of the C library MPFR, which is ten times as fast at the same precision. But its
exponents are bounded, while the test of a tail needs exp(-y²) at y = 10**100. So it raises an `ArithmeticError` for any
value that is out of its range, infinite or undefined, and the nodes then run on mpmath's numbers.

>>> third = MPMATH.convert(mp.one) / 3
>>> MPMATH.magnitude(third), mp.nstr(MPMATH.revert(MPMATH.functions["exp"](third)), 8)
(-1, '1.3956124')
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from math import inf
from typing import Any

from mpmath.libmp import BACKEND, from_man_exp

from symlr.precise.context import Real, magnitude, mp

Number = Any  # of one arithmetic. Python's operators work on it, also with an int or a float.

MAX_EXTRA = 1500  # bits added at most; what still cancels then is taken as zero
_ERFC_ASYMPTOTIC = 200  # bits of x past which the first term of erfc's asymptotic series is all that is kept
_WORD = 64  # bits of x past which mpmath's exp(x) is slow
_LARGEST_EXPONENT = 2**29  # in bits; within MPFR's range on every platform
# The functions that both libraries have under one name.
_COMMON = ["fsum", "sqrt", "log", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh", "atan", "asinh", "gamma"]


@dataclass(frozen=True, eq=False)
class Arithmetic:
    """One kind of number."""

    at_precision: Callable[[int], AbstractContextManager[object]]  # a block in which results have so many bits
    convert: Callable[[Real], Number]  # from mpmath's, exactly. A truth value stays as it is.
    revert: Callable[[Number], Real]  # the way back
    whole: Callable[[int], Number]  # from an int
    magnitude: Callable[[Number], float]  # about log2 of the modulus; minus infinity for zero and what is not finite
    functions: Mapping[str, Callable[..., Number]]  # by mpmath's names


def exp(value: Real) -> Real:
    """Return exp(value), quickly also where a quadrature asks for exp(-y²) at y = 10**1000."""
    size = magnitude(value)
    if size > MAX_EXTRA:  # no digit of the result could be had, and a ratio of two such must come out as nan
        return mp.inf if value > 0 else mp.zero
    if size > _WORD:
        # exp(x) = 2**n exp(x - n log 2). mpmath would raise e to a whole power, with a multiplication for each bit.
        with mp.extraprec(int(size)):
            doublings = int(value / mp.ln2)
            value -= doublings * mp.ln2
        return mp.ldexp(mp.exp(value), doublings)
    return mp.exp(value)


def erfc(value: Real) -> Real:
    """Return erfc(value); very far out this is exp(-x²)/(x√π) on the right, and 2 on the left."""
    if magnitude(value) < _ERFC_ASYMPTOTIC:
        return mp.erfc(value)
    if value < 0:
        return mp.mpf(2)
    return exp(-(value**2)) / (value * mp.sqrt(mp.pi))


MPMATH = Arithmetic(
    at_precision=nullcontext,  # the evaluator sets mpmath's precision in any case
    convert=lambda value: value,
    revert=lambda value: value,
    whole=mp.mpf,
    magnitude=magnitude,
    functions={name: getattr(mp, name) for name in _COMMON}
    | {"exp": exp, "erf": mp.erf, "erfc": erfc, "factorial": mp.factorial},
)


def _mpfr() -> Arithmetic:
    """Return MPFR's arithmetic. Its settings hold only within `at_precision`, so a user's own are left alone."""
    import gmpy2

    def at_precision(bits: int) -> AbstractContextManager[object]:
        return gmpy2.context(
            precision=bits, trap_underflow=True, trap_overflow=True, trap_invalid=True, trap_divzero=True
        )

    def convert(value: Real) -> Number:
        if isinstance(value, bool):
            return value
        is_negative, mantissa, exponent, bits = mp.convert(value)._mpf_
        if not mantissa and not exponent:
            return gmpy2.mpfr(0)
        if not mantissa or abs(exponent) > _LARGEST_EXPONENT:  # infinity and nan have no mantissa
            raise OverflowError
        return gmpy2.set_exp(gmpy2.mpfr(-mantissa if is_negative else mantissa, bits + 1), exponent + bits)

    def revert(value: Number) -> Real:
        if isinstance(value, bool):
            return value
        mantissa, exponent = value.as_mantissa_exp()
        return mp.make_mpf(from_man_exp(mantissa, int(exponent), mantissa.bit_length()))

    functions = {name: getattr(gmpy2, name) for name in (*_COMMON, "exp")} | {
        "factorial": lambda x: gmpy2.gamma(x + 1),
        # In the tails, mpmath's error functions are the quicker.
        "erf": lambda x: convert(mp.erf(revert(x))),
        "erfc": lambda x: convert(erfc(revert(x))),
    }
    return Arithmetic(at_precision, convert, revert, gmpy2.mpfr, lambda x: gmpy2.get_exp(x) if x else -inf, functions)


QUICK = _mpfr() if BACKEND == "gmpy" else None  # tried first, where mpmath has found gmpy2 for its integers
