"""The variables of the language, and its parameters."""

import sympy as sp

z = sp.Symbol("z", real=True)  # the noise
w = sp.Symbol("w", real=True)  # the signal
y = sp.Symbol("y", real=True)  # the observation
x = sp.Symbol("x", real=True)  # an entry of the planted vector

VARIABLES = {symbol.name: symbol for symbol in (z, w, y, x)}


class DirectionSymbol(sp.Symbol):
    """A component of the direction in which an information matrix moves the parameters. No message names it."""


class NoiseSymbol(sp.Symbol):
    """A noise other than z. It is no parameter, whatever its name."""


def parameters_of(*expressions: sp.Basic) -> list[sp.Symbol]:
    """Return the free symbols that are neither variables nor internal, sorted by name."""
    found = {symbol for expression in expressions for symbol in expression.free_symbols}
    found -= set(VARIABLES.values())
    return sorted((s for s in found if not (s.is_Dummy or isinstance(s, NoiseSymbol))), key=str)
