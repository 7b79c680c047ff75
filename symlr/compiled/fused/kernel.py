"""The source of a loop that applies a formula to each entry of some arrays, and the call of it.

The formula is lowered to routines, as for export, and they are spelt as Python for numba. For y - tanh(y) that is::

    @jit.scalar
    def result(y):
        return y - elementary.tanh(y)

with a loop around it that stores ``result(y)`` for each entry, and counts the results that are not finite.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symlr.compiled.export.languages import PYTHON_FORMS, statements
from symlr.compiled.export.lowering import Lowering
from symlr.compiled.export.program import Instruction, Nested, Return, Routine, is_nan
from symlr.compiled.export.spelling import PYTHON, Spelling
from symlr.kernels import elementary, jit
from symlr.language.symbols import y
from symlr.numerics.entrywise import Entrywise, chosen
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import replace_free

SINGLE = np.dtype(np.float32)
_AGREEMENT = 1e-4  # relative, with the array path; rounding is 1e-6, and a wrong form misses by far more
_HEAD = """import math
import numpy as np
from numpy import float32 as f32
from symlr.kernels import elementary, jit
"""
# With several results, one test of their sum finds a doubt in any of them.
_LOOP = """@jit.loop
def loop({outputs}, {arguments}):
    doubts = 0
    for i in range(len(out0)):
        {arguments_i} = {entries}
{results}
        doubts += not abs({total}) < elementary.INFINITY
    return doubts
"""


class _Single(Spelling):
    """Python for numba, with every number cast: a plain one is a float64, and would widen the whole loop."""

    def number(self, value: float) -> str:
        return f"f32({super().number(value)})"

    def _power(self, e: sp.Expr) -> tuple[str, int]:
        """Avoid the C library's ``pow``, with which the loop would not vectorise."""
        if e.exp.is_Integer or e.exp == sp.S.Half:
            return super()._power(e)
        if (2 * e.exp).is_Integer:
            return self._written(sp.Pow(sp.Function("sqrt")(e.base), 2 * e.exp, evaluate=False))
        return self._written(sp.Function("elementary.power")(e.base, e.exp))


def _in_numba(name: str, word: str) -> str:
    """Return the function for numba that stands for numpy's or scipy's `word`: a polynomial, if symlr has one."""
    if hasattr(elementary, name):
        return f"elementary.{name}"
    return word.replace("special.gammaln", "math.lgamma").replace("special.", "math.")


_SPELLING = _Single(
    {name: _in_numba(name, word) for name, word in PYTHON.functions.items()},
    ("f32(np.pi)", "np.inf", "np.nan"),
    PYTHON.operators,
    PYTHON.logic,
    "ROUTINE_numbers[np.int32({})]",  # a global array, which numba takes for a constant
)


@dataclass(frozen=True)
class Kernel:
    """A loop, as source. It is compiled at its first call, or read from the disk, and so it pickles."""

    source: str  # a module with a function ``loop``
    outputs: int  # the number of results for each entry

    def __call__(self, *arrays: Array) -> tuple[list[Array], int]:
        """Return the results in the arguments' common shape, and the number of entries at which one is not finite."""
        shape = np.broadcast(*arrays).shape
        results = [np.empty(shape, np.float32) for _ in range(self.outputs)]
        arguments = [_flat(array, shape) if array.ndim else np.float32(array) for array in arrays]
        return results, jit.load(self.source).loop(*(result.reshape(-1) for result in results), *arguments)


def _flat(array: Array, shape: tuple[int, ...]) -> Array:
    """Return a plain flat array: numba would compile again for one that is read-only or has gaps."""
    if array.shape != shape or not array.flags.writeable:
        array = np.broadcast_to(array, shape).copy()
    return np.ascontiguousarray(array, np.float32).reshape(-1)


class KernelWriter(Lowering):
    """A lowering that ends in a `Kernel`, whose arguments are the `variables`.

    They are renamed y, x1, x2, ..., so that no name of the user's is in the source. If y is one, it must be first.
    """

    def __init__(self, variables: Sequence[sp.Symbol], scope: Scope) -> None:
        others = [sp.Symbol(f"x{i}", **variable.assumptions0) for i, variable in enumerate(variables[1:], 1)]
        self._renamed: dict[sp.Basic, sp.Basic] = dict(zip(variables, [y, *others], strict=True))
        super().__init__("score", others, scope)

    def renamed(self, e: sp.Basic) -> sp.Expr:
        """Return a formula in the new names. Any formula in other variables than y needs this before it is lowered."""
        return replace_free(e, self._renamed)

    def branch(self, holds: sp.Basic, value: sp.Expr) -> list[Instruction]:
        """Return the statements for one case. A nan in its condition means doubt, so it is passed on, not compared."""
        sides = [side for test in holds.atoms(sp.Rel) for side in test.args if side.free_symbols]
        doubts = [Nested("if", is_nan(self(side)), [Return(sp.nan)]) for side in sp.ordered(set(sides))]
        return [*doubts, *super().branch(holds, value)]

    def kernel(self, *bodies: Sequence[Instruction]) -> Kernel:
        """Return the loop with one result for each body. The first is the routine ``result``, as `one_pass` expects."""
        calls = [self.define("result", self.arguments, body).__name__ for body in bodies]
        names, count = [str(argument) for argument in self.arguments], range(len(bodies))
        loop = _LOOP.format(
            outputs=", ".join(f"out{k}" for k in count),
            arguments=", ".join(f"all_{name}" for name in names),
            arguments_i=", ".join(names),
            entries=", ".join(f"elementary.at(all_{name}, i)" for name in names),
            results="\n".join(f"        out{k}[i] = r{k} = {calls[k]}({', '.join(names)})" for k in count),
            total=" + ".join(f"r{k}" for k in count),
        )
        return Kernel("\n\n".join([_HEAD, *map(_defined, self.helpers), loop]), len(bodies))


def _defined(routine: Routine) -> str:
    """Return the source of a routine, which numba will write into the loop."""
    head = ["@jit.scalar", f"def {routine.name}({', '.join(map(str, routine.arguments))}):"]
    if routine.numbers:
        head.insert(0, f"ROUTINE_numbers = np.array([{', '.join(map(PYTHON.number, routine.numbers))}], f32)")
    return "\n".join([*head, *statements(routine.body, _SPELLING, PYTHON_FORMS), ""]).replace("ROUTINE", routine.name)


@dataclass(frozen=True)
class Patched:
    """An entrywise function that is a loop wherever that gives a number, and elsewhere the array path."""

    kernel: Kernel
    array_path: Entrywise

    def __call__(self, *arrays: Array) -> Array:
        """Return the function of the arrays. The loop serves only float32."""
        if arrays[0].dtype != SINGLE:
            return self.array_path(*arrays)
        (result,), doubts = self.kernel(*arrays)
        if doubts:
            places = np.flatnonzero(~np.isfinite(result))
            result.put(places, self.array_path(*chosen(arrays, result.shape, places)))
        return result


def disagreements(found: Array, expected: Array, typical: Array | float) -> int:
    """Count the numbers that a loop gave and that the array path does not confirm. `typical` is a floor for sizes."""
    with np.errstate(all="ignore"):
        is_close = np.abs(found - expected) <= _AGREEMENT * (np.abs(expected) + typical)
    return int(np.sum(np.isfinite(found) & ~is_close))
