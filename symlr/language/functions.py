"""The functions and constants that a formula may name."""

from collections.abc import Callable
from functools import partial

import sympy as sp

from symlr.language.guard import build

CONSTANTS = {"pi": sp.pi, "e": sp.E, "oo": sp.oo, "inf": sp.oo}

_CIRCULAR = ("sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh", "coth", "sech", "csch")
_SYMPY = {name: getattr(sp, name) for name in ("sign", "floor", "exp", "log", "erf", "erfc", "gamma", *_CIRCULAR)}
_SYMPY |= {prefix + name: getattr(sp, "a" + name) for name in _CIRCULAR for prefix in ("a", "arc")}
_SYMPY |= {"abs": sp.Abs, "ln": sp.log, "heaviside": sp.Heaviside, "ceil": sp.ceiling, "ceiling": sp.ceiling}

# name -> (constructor, fewest arguments, most arguments)
FUNCTIONS: dict[str, tuple[Callable[..., sp.Expr], int, int]] = {
    **{name: (partial(build, function), 1, 1) for name, function in _SYMPY.items()},
    "sqrt": (lambda a: build(sp.Pow, a, sp.S.Half), 1, 1),
    "relu": (lambda a: build(sp.Max, a, sp.S.Zero), 1, 1),
    "sigmoid": (lambda a: 1 / (1 + build(sp.exp, -a)), 1, 1),
    "softplus": (lambda a: sp.log(1 + build(sp.exp, a)), 1, 1),
    "mod": (partial(build, sp.Mod), 2, 2),
    "max": (partial(build, sp.Max), 2, 16),
    "min": (partial(build, sp.Min), 2, 16),
}
# sympy's own spellings, so that a printed result can be typed back in.
FUNCTIONS |= {name.capitalize(): FUNCTIONS[name] for name in ("abs", "max", "min", "mod", "heaviside")}
