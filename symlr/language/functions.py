"""The functions and constants of the language: the one list of them.

A function of sympy's has a row in `PRIMITIVES`, which says how it is typed, evaluated, exported and printed. A function
that is only a formula in others has a row in `SHORTHANDS`, and is written out as it is read.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import sympy as sp

from symlr.errors import InputError
from symlr.language.guard import build

CONSTANTS = {"pi": sp.pi, "e": sp.E, "oo": sp.oo, "inf": sp.oo}  # e only as the base of a power
MAX_ARGUMENTS = 16  # of max, min, And and Or


class Exported(NamedTuple):
    """A function's name in the languages, other than Python, to which scores are exported."""

    c: str
    julia: str
    matlab: str


@dataclass(frozen=True)
class Primitive:
    """A function that may stand in a formula, whether the user typed it or a derivation made it."""

    spellings: str  # as it may be typed, separated by spaces; none if only symlr itself writes it
    mpmath: str | None = None  # None if `precise.operations` has a version of its own
    array: str | None = None  # in numpy ("np.exp") or scipy.special ("special.erf"); also its name in exported Python
    exported: Exported | None = None  # None if some language lacks it; see `compiled.export.special`
    latex: str | None = None  # None if it is not printed as a name and a bracket
    # The same function in commoner ones. It serves for arrays where `array` is None, and for export likewise.
    plainly: Callable[..., sp.Expr] | None = None
    kinks: Callable[..., Sequence[sp.Expr]] = lambda *arguments: ()  # it is smooth except where one of these is zero
    # Where mpmath needs care with its last argument: far out, by what it does there, or beside singularities at ±1.
    care: Literal["periodic", "growing", "level", "at one"] | None = None
    counts: tuple[int, int] = (1, 1)  # its fewest and most arguments


def _everywhere(name: str) -> Exported:
    return Exported(name, name, name)


def _operator(name: str) -> str:
    return rf"\operatorname{{{name}}}"


def _at_zero(*arguments: sp.Expr) -> list[sp.Expr]:
    return [arguments[-1]]


def _at_one(u: sp.Expr) -> list[sp.Expr]:
    return [u - 1, u + 1]


def _at_ties(*arguments: sp.Expr) -> list[sp.Expr]:
    return [a - b for i, a in enumerate(arguments) for b in arguments[:i]]


def _common(name: str) -> Primitive:
    """Return the row of a function that has this name in every library."""
    return Primitive(name, name, "np." + name, _everywhere(name), "\\" + name)


def _inverse(name: str, latex: str) -> Primitive:
    return Primitive(f"a{name} arc{name}", "a" + name, "np.arc" + name, _everywhere("a" + name), latex)


def _reciprocal(name: str, of: sp.FunctionClass, latex: str) -> Primitive:
    return Primitive(name, name, latex=latex, plainly=lambda u: 1 / of(u))


def _inverse_reciprocal(name: str, of: sp.FunctionClass, prefix: str) -> Primitive:
    return Primitive(f"a{name} arc{name}", "a" + name, latex=_operator(prefix + name), plainly=lambda u: of(1 / u))


def _extreme(name: str) -> Primitive:
    spellings, exported = f"{name} {name.capitalize()}", Exported("f" + name, name, name)
    return Primitive(
        spellings, None, f"np.{name}imum", exported, "\\" + name, kinks=_at_ties, counts=(2, MAX_ARGUMENTS)
    )


def _bessel(name: str, scipy: str) -> Primitive:
    return Primitive(name, name, "special." + scipy, kinks=_at_zero, care="growing", counts=(2, 2))


_INVERSE_ERF, _INVERSE_ERFC = (_operator(name) + "^{-1}" for name in ("erf", "erfc"))
_GAMMA_P, _GAMMA_Q = sp.Function("gammainc"), sp.Function("gammaincc")  # the regularised incomplete gammas

# By the name of the class in sympy.
PRIMITIVES: dict[str, Primitive] = {
    "Abs": Primitive("abs Abs", None, "np.abs", Exported("fabs", "abs", "abs"), kinks=_at_zero),
    "sign": Primitive("sign", "sign", "np.sign", Exported("signum", "sign", "sign"), _operator("sign"), kinks=_at_zero),
    "Heaviside": Primitive(
        "heaviside Heaviside",
        array="np.heaviside",
        plainly=lambda u, at_zero: (1 + sp.sign(u)) / 2 + (at_zero - sp.S.Half) * (1 - sp.sign(u) ** 2),
        kinks=lambda u, at_zero: [u],
    ),
    "Max": _extreme("max"),
    "Min": _extreme("min"),
    # The steps of these three are found by `symbolic.maps.smooth`, since they may have no end.
    "floor": Primitive("floor", None, "np.floor", _everywhere("floor")),
    "ceiling": Primitive("ceil ceiling", None, "np.ceil", _everywhere("ceil")),
    "Mod": Primitive("mod Mod", None, "np.mod", plainly=lambda a, m: a - m * sp.floor(a / m), counts=(2, 2)),
    "exp": replace(_common("exp"), mpmath=None),
    "log": replace(_common("log"), spellings="log ln", mpmath=None, kinks=_at_zero),
    "sin": replace(_common("sin"), care="periodic"),
    "cos": replace(_common("cos"), care="periodic"),
    "tan": replace(_common("tan"), care="periodic", kinks=lambda u: [sp.cos(u)]),
    "cot": replace(_reciprocal("cot", sp.tan, r"\cot"), care="periodic", kinks=lambda u: [sp.sin(u)]),
    "sec": replace(_reciprocal("sec", sp.cos, r"\sec"), care="periodic", kinks=lambda u: [sp.cos(u)]),
    "csc": replace(_reciprocal("csc", sp.sin, r"\csc"), care="periodic", kinks=lambda u: [sp.sin(u)]),
    "sinh": replace(_common("sinh"), care="growing"),
    "cosh": replace(_common("cosh"), care="growing"),
    "tanh": replace(_common("tanh"), care="level"),
    "coth": replace(_reciprocal("coth", sp.tanh, r"\coth"), care="level", kinks=_at_zero),
    "sech": replace(_reciprocal("sech", sp.cosh, _operator("sech")), care="growing"),
    "csch": replace(_reciprocal("csch", sp.sinh, _operator("csch")), care="growing", kinks=_at_zero),
    "asin": replace(_inverse("sin", r"\arcsin"), care="at one", kinks=_at_one),
    "acos": replace(_inverse("cos", r"\arccos"), care="at one", kinks=_at_one),
    "atan": _inverse("tan", r"\arctan"),
    "acot": replace(_inverse_reciprocal("cot", sp.atan, "arc"), kinks=_at_zero),
    "asec": replace(_inverse_reciprocal("sec", sp.acos, "arc"), kinks=_at_one),
    "acsc": replace(_inverse_reciprocal("csc", sp.asin, "arc"), kinks=_at_one),
    "asinh": _inverse("sinh", _operator("arsinh")),
    "acosh": replace(_inverse("cosh", _operator("arcosh")), care="at one", kinks=_at_one),
    "atanh": replace(_inverse("tanh", _operator("artanh")), care="at one", kinks=_at_one),
    "acoth": replace(_inverse_reciprocal("coth", sp.atanh, "ar"), care="at one", kinks=_at_one),
    "asech": replace(_inverse_reciprocal("sech", sp.acosh, "ar"), kinks=lambda u: [u - 1, u + 1, u]),
    "acsch": replace(_inverse_reciprocal("csch", sp.asinh, "ar"), kinks=_at_zero),
    "erf": Primitive("erf", "erf", "special.erf", _everywhere("erf"), _operator("erf")),
    "erfc": Primitive("erfc", None, "special.erfc", _everywhere("erfc"), _operator("erfc")),
    "erfinv": Primitive("erfinv", "erfinv", "special.erfinv", None, _INVERSE_ERF, kinks=_at_one, care="at one"),
    "erfcinv": Primitive("erfcinv", None, "special.erfcinv", None, _INVERSE_ERFC, kinks=lambda u: [u, u - 2]),
    "gamma": Primitive(
        "gamma", "gamma", "special.gamma", Exported("tgamma", "gamma", "gamma"), r"\Gamma", kinks=_at_zero
    ),
    "factorial": Primitive("factorial", "factorial", plainly=lambda n: sp.gamma(n + 1), kinks=lambda n: [n + 1]),
    "binomial": Primitive(
        "choose",
        "binomial",
        "special.binom",
        plainly=lambda n, k: sp.gamma(n + 1) / (sp.gamma(k + 1) * sp.gamma(n - k + 1)),
        kinks=lambda n, k: [n + 1],
        counts=(2, 2),
    ),
    "loggamma": Primitive(
        "loggamma", "loggamma", "special.gammaln", Exported("lgamma", "loggamma", "gammaln"), kinks=_at_zero
    ),
    "polygamma": Primitive("polygamma", None, "special.polygamma", kinks=_at_zero, counts=(2, 2)),
    "besseli": _bessel("besseli", "iv"),
    "besselk": _bessel("besselk", "kv"),
    "lowergamma": Primitive("", latex=r"\gamma", plainly=lambda a, u: sp.gamma(a) * _GAMMA_P(a, u), counts=(2, 2)),
    "uppergamma": Primitive("", latex=r"\Gamma", plainly=lambda a, u: sp.gamma(a) * _GAMMA_Q(a, u), counts=(2, 2)),
    # These are no classes of sympy's. They stand only in formulas that are on their way to floats.
    "gammainc": Primitive("", array="special.gammainc", counts=(2, 2)),
    "gammaincc": Primitive("", array="special.gammaincc", counts=(2, 2)),
    "hyp2f1": Primitive("", array="special.hyp2f1", counts=(4, 4)),
    "logaddexp": Primitive("", array="np.logaddexp", counts=(2, 2)),
    "log1p": Primitive("", array="np.log1p", exported=_everywhere("log1p")),
    "expm1": Primitive("", array="np.expm1", exported=_everywhere("expm1")),
    "sqrt": Primitive("", array="np.sqrt", exported=_everywhere("sqrt")),
}


def primitive_of(node: sp.Basic) -> Primitive | None:
    """Return the row of the function that `node` calls, if it has one."""
    return PRIMITIVES.get(type(node).__name__)


def indicator(condition: sp.Basic) -> sp.Expr:
    """Return 1 where the condition holds, and 0 elsewhere."""
    return sp.Piecewise((1, condition), (0, True))


def condition_of(value: sp.Expr) -> sp.Basic:
    """Return the condition of which `value` is the indicator."""
    if value in (0, 1):
        return sp.true if value == 1 else sp.false
    if isinstance(value, sp.Piecewise) and [case.expr for case in value.args] == [1, 0]:
        return value.args[0].cond
    if isinstance(value, sp.Dummy) and value.name == "bernoulli":  # a draw, as in where(bernoulli(p), a, b)
        return value > sp.S.Half
    raise InputError(f"A condition must be a comparison such as z + w > 1, not {value}.")


def beta_function(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Return Euler's B(a, b)."""
    return build(sp.gamma, a) * build(sp.gamma, b) / build(sp.gamma, a + b)


def _normal_cdf(u: sp.Expr) -> sp.Expr:
    return (1 + sp.erf(u / sp.sqrt(2))) / 2


def _sigmoid(u: sp.Expr) -> sp.Expr:
    return 1 / (1 + build(sp.exp, -u))


def _clip(u: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> sp.Expr:
    if (hi - lo).is_extended_negative:
        raise InputError(f"clip(u, lo, hi) needs lo <= hi, but {lo} is above {hi}.")
    return build(sp.Min, build(sp.Max, u, lo), hi)


def _angle(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Return the angle in (-π, π] of the point (b, a)."""
    if b.is_positive:
        return sp.atan(a / b)
    above, below, turn = build(sp.Gt, a, 0), build(sp.Lt, a, 0), sp.atan(b / a)
    return sp.Piecewise((sp.pi / 2 - turn, above), (-sp.pi / 2 - turn, below), (sp.pi, build(sp.Lt, b, 0)), (0, True))


class Call(NamedTuple):
    """How a name that is followed by a bracket becomes an expression."""

    make: Callable[..., sp.Expr]
    counts: tuple[int, int] = (1, 1)  # its fewest and most arguments


SHORTHANDS: dict[str, Call] = {
    "sqrt": Call(lambda u: build(sp.Pow, u, sp.S.Half)),
    "relu": Call(lambda u: build(sp.Max, u, sp.S.Zero)),
    "sigmoid": Call(_sigmoid),
    "softplus": Call(lambda u: sp.log(1 + build(sp.exp, u))),
    "silu": Call(lambda u: u * _sigmoid(u)),
    "gelu": Call(lambda u: u * _normal_cdf(u)),
    "Phi": Call(_normal_cdf),
    "phi": Call(lambda u: build(sp.exp, -(u**2) / 2) / sp.sqrt(2 * sp.pi)),
    "clip": Call(_clip, (3, 3)),
    "round": Call(lambda u: build(sp.floor, u + sp.S.Half)),
    "atan2": Call(_angle, (2, 2)),
    "digamma": Call(lambda u: build(sp.polygamma, sp.S.Zero, u)),
    "beta": Call(beta_function, (2, 2)),
    "where": Call(lambda holds, a, b: sp.Piecewise((a, condition_of(holds)), (b, True)), (3, 3)),
    "Eq": Call(lambda a, b: indicator(sp.Eq(a, b)), (2, 2)),
    "Ne": Call(lambda a, b: indicator(sp.Ne(a, b)), (2, 2)),
    "And": Call(lambda *parts: indicator(sp.And(*map(condition_of, parts))), (2, MAX_ARGUMENTS)),
    "Or": Call(lambda *parts: indicator(sp.Or(*map(condition_of, parts))), (2, MAX_ARGUMENTS)),
}

FUNCTIONS: dict[str, Call] = SHORTHANDS | {
    spelling: Call(partial(build, getattr(sp, name)), row.counts)
    for name, row in PRIMITIVES.items()
    for spelling in row.spellings.split()
}
# Bare, these are parameters. The name of any other function or law is never one.
GREEK = frozenset(("gamma", "beta", "phi", "Phi"))
