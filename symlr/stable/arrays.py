"""The numpy or scipy function for each of sympy's, for the two evaluators of formulas on arrays.

>>> array_function("Max")(np.array([1.0, 5.0]), 2.0, 3.0).tolist()
[3.0, 5.0]
"""

from collections.abc import Callable
from functools import cache, partial, reduce

import numpy as np

from symlr.language.functions import PRIMITIVES
from symlr.protocols import Array
from symlr.stable.nodes import StableNode, special


@cache
def array_function(name: str) -> Callable[..., Array]:
    """Return the function for a class of sympy's or of `nodes`, by its name. It must pass `has_array_function`."""
    if name in _LOGIC:
        return _LOGIC[name]
    if name in _nodes():
        return _nodes()[name].on_arrays
    row = PRIMITIVES[name]
    library, word = str(row.array).split(".")
    if library == "special":
        return special(word)
    fewest, most = row.counts
    if fewest < most:  # numpy's maximum takes two arguments, and sympy's any number
        return partial(_folded, getattr(np, word))
    return getattr(np, word)


@cache
def has_array_function(name: str) -> bool:
    """Whether there is one. Asking does not import scipy.

    The language's own functions are listed in `language.functions`. To these come the nodes of stable forms, and the
    comparisons and connectives that the conditions of a Piecewise are made of.
    """
    return name in _LOGIC or name in _nodes() or bool(name in PRIMITIVES and PRIMITIVES[name].array)


def _nodes() -> dict[str, type[StableNode]]:
    return {node.__name__: node for node in StableNode.__subclasses__()}


def _folded(function: Callable[[Array, Array], Array], *values: Array) -> Array:
    return reduce(function, values)


_LOGIC: dict[str, Callable[..., Array]] = {
    "Equality": np.equal,
    "Unequality": np.not_equal,
    "StrictLessThan": np.less,
    "LessThan": np.less_equal,
    "StrictGreaterThan": np.greater,
    "GreaterThan": np.greater_equal,
    "Not": np.logical_not,
    "And": partial(_folded, np.logical_and),
    "Or": partial(_folded, np.logical_or),
    "ITE": np.where,
}
