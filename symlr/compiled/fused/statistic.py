"""A score or a transform as a compiled loop.

The loop tests the cases of the function in turn, as `OutputFunction` does. For ``max(z + w, 0)`` it gives a constant
at the atom y = 0, and S(y) = y wherever float32 was seen to agree with mpmath. Anywhere else it
gives nan. So the rare entries far out in a tail go to the array path and its stable forms, and the loop stays short.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import sympy as sp

from symlr.compiled.export.program import Entry, Instruction, Let, Nested, Return
from symlr.compiled.formula import NotVectorisableError
from symlr.compiled.fused.kernel import SINGLE, KernelWriter, Patched, disagreements
from symlr.compiled.score.family import Clipped
from symlr.compiled.score.function import OutputFunction
from symlr.compiled.statistic import TypedTransform
from symlr.language.symbols import y
from symlr.precise.scope import Scope
from symlr.protocols import Array, ArrayFunction

_ROUNDING = 4 * float(np.finfo(SINGLE).eps)  # by which a value may miss an atom
_REACH = 8  # times the typical steps' radius: it holds an exponential tail, where one miss has a whole block redone
_MOST_STEPS = 500  # at most this many steps on each side of a lattice's centre are tabulated, each in mpmath
_FAR = 1e6  # times the greatest typical y. Beyond that, the loop may overflow where numpy's arithmetic does not.
_TYPICAL = np.sinh(np.linspace(-5, 5, 101), dtype=SINGLE)  # values of y at which a transform's loop is tried


class _Draft(NamedTuple):
    """A loop's body, with what is needed to try it."""

    body: list[Instruction]
    points: Array  # values of y
    typical: float  # the function's size, as a floor for its error


def fused_function(function: ArrayFunction) -> ArrayFunction:
    """Return the same function of y: as a loop, if it can be translated and the loop agrees with it.

    The result takes arrays of any precision. If there is no loop, it is the function itself.
    """
    writer = KernelWriter([y], Scope())
    try:
        body, points, typical = _draft(function, writer)
    except NotVectorisableError:
        return function
    kernel = writer.kernel(body)
    (found,), _ = kernel(points)  # the second result counts the nans
    is_served = np.isfinite(found)  # the array path may refuse the other points as impossible
    if disagreements(found[is_served], function(points[is_served]), typical):
        return function
    return Patched(kernel, function)  # which fills the loop's nans from the function


def _draft(function: ArrayFunction, writer: KernelWriter) -> _Draft:
    """Write the body for each kind of statistic. It raises `NotVectorisableError` if there is nothing to write."""
    if isinstance(function, Clipped):
        inner = _draft(function.function, writer)
        value = writer.define("unclipped", writer.arguments, inner.body)(*writer.arguments)
        return inner._replace(body=[Return(_clipped(value, -function.limit, function.limit) - function.centre)])
    if isinstance(function, TypedTransform):
        return _Draft(writer.returned(function.expression - function.centre), _TYPICAL, abs(function.centre))
    if isinstance(function, OutputFunction):
        cases = [*_atoms(function, writer), *_lattices(function, writer), *_pieces(function, writer)]
        if cases:
            points = [np.array(function.bulk, SINGLE), *(piece.probes(SINGLE) for piece in function.pieces)]
            return _Draft([*cases, Return(sp.nan)], np.concatenate(points), function.scale)
    raise NotVectorisableError("No part of the function can be trusted in float32.")


def _clipped(value: sp.Expr, lo: float, hi: float) -> sp.Expr:
    return sp.Max(sp.Min(value, hi, evaluate=False), lo, evaluate=False)


def _is_near(value: sp.Expr, output: sp.Expr | float) -> sp.Basic:
    """Return the condition that a value is an output but for rounding."""
    return sp.Le(sp.Abs(value - output), _ROUNDING * sp.Abs(output), evaluate=False)


def _atoms(function: OutputFunction, writer: KernelWriter) -> Iterator[Instruction]:
    """Yield the constant at each atom."""
    for output, value in function.atoms:
        yield Nested("if", writer(_is_near(y, sp.Float(output))), [Return(sp.Float(value))])


def _lattices(function: OutputFunction, writer: KernelWriter) -> Iterator[Instruction]:
    """Yield a look-up of the typical steps of each lattice, whose values are exact.

    For ``floor(z + w)`` the loop rounds y to its step, checks that y is that step's output, and reads the score from a
    constant array. A step outside the array is left to the array path.
    """
    for values in function.lattices:
        reach = min(_REACH * values.radius, _MOST_STEPS)
        first, last = max(values.first, values.centre - reach), min(values.last, values.centre + reach)
        steps, (k,) = np.arange(first, last + 1), writer.local("k")
        with suppress(NotVectorisableError):
            place = writer(sp.floor(values.lattice.index + sp.S.Half, evaluate=False)) - sp.Float(first)
            output = _entry("output", values.outputs(steps), k, writer)
            value = _entry("value", values(steps), k, writer)
            found = Nested("if", _is_near(writer(y), output), [Return(value)])
            yield Let(k, place)
            yield Nested("if", (k >= 0) & (k < len(steps)), [found])


def _entry(name: str, numbers: Array, k: sp.Symbol, writer: KernelWriter) -> sp.Expr:
    """Return the k-th of some numbers. Evenly spaced ones, such as counts, need no look-up, which vectorises badly."""
    rounded = numbers.astype(SINGLE)
    if len(rounded) > 1 and np.isfinite(rounded).all():
        first, spacing = float(rounded[0]), float(rounded[1] - rounded[0])
        if np.array_equal(rounded, first + spacing * np.arange(len(rounded))):
            return sp.Float(first) + sp.Float(spacing) * k
    return writer.define(name, [k], [Return(Entry(k))], numbers=numbers.tolist())(k)


def _pieces(function: OutputFunction, writer: KernelWriter) -> Iterator[Instruction]:
    """Yield the formula of each continuous piece, over the range where it was seen to match mpmath in float32."""
    if function.lattices:  # a step that is not looked up must not pass for a point of a piece
        return
    output = writer(y)
    for piece in function.pieces:
        trusted_lo, trusted_hi = piece.trusted(SINGLE)
        far = _FAR * float(np.abs(piece.bulk).max())
        trusted_lo, trusted_hi = max(trusted_lo, -far), min(trusted_hi, far)
        if trusted_lo > trusted_hi:
            continue
        # tanh gives exactly 1 when it saturates, where its score is infinite. If the formula is trusted up to the last
        # float inside the support, an output on the end is accepted too, and moved to that float.
        first_float, last_float = piece.inside(np.array([piece.lo, piece.hi], SINGLE))
        accepted_lo = piece.lo if trusted_lo <= first_float else trusted_lo
        accepted_hi = piece.hi if trusted_hi >= last_float else trusted_hi
        with suppress(NotVectorisableError):
            body = [Let(output, _clipped(output, trusted_lo, trusted_hi)), *writer.returned(piece.expression)]
            yield Nested("if", (output >= accepted_lo) & (output <= accepted_hi), body)
