"""The nodes for sums of terms, products and cases, made from the nodes of their parts.

The node of y (1 + erf(y)) is the `product` of two nodes. The second is a `total` with no ordinary term, one split
function and the number 1, so that far to the left the 1 cancels erf's level exactly: see `tails`.
"""

from collections.abc import Sequence

from symlr.precise.arithmetic import Number
from symlr.precise.context import mp
from symlr.precise.operations import real_part
from symlr.precise.rounding import NOISY_BITS, Evaluation, Node, cancelled
from symlr.precise.tails import Split


def total(ordinary: Sequence[Node], splits: Sequence[tuple[Node, Split, Node]], numbers: Sequence[Node]) -> Node:
    """Return the node of a sum, which counts the bits that cancel.

    Each of the `splits` is a term c f(x) with an f that levels off: the node of c, how to split f, and the node of x.
    `numbers` are the rational terms that go with their levels.
    """

    def add(run: Evaluation) -> Number:
        arithmetic = run.arithmetic
        fsum, magnitude = arithmetic.functions["fsum"], arithmetic.magnitude
        terms = [node(run) for node in ordinary]
        if splits:
            levels = [node(run) for node in numbers]
            for coefficient, split, argument in splits:
                level, rest = split(arithmetic, argument(run))
                levels.append(coefficient(run) * level)
                terms.append(coefficient(run) * rest)
            level = fsum(levels)
            # The levels are rational, so a total that is lost in their rounding is exactly zero.
            if magnitude(level) > max(map(magnitude, levels)) - run.bits + NOISY_BITS:
                terms.append(level)
        return cancelled(fsum(terms), max(map(magnitude, terms)), run)

    return add


def product(factors: Sequence[Node]) -> Node:
    """Return the node of a product, which loses no bits."""
    first, *others = factors

    def multiply(run: Evaluation) -> Number:
        value = first(run)
        for factor in others:
            value = value * factor(run)
        return value

    return multiply


def first_case(cases: Sequence[tuple[Node, Node]]) -> Node:
    """Return the node of a `Piecewise`. Only the case that holds is evaluated."""

    def piecewise(run: Evaluation) -> Number:
        for value, holds in cases:
            if holds(run):
                return value(run)
        return run.arithmetic.convert(mp.nan)

    return piecewise


def square_root(run: Evaluation, value: Number) -> Number:
    """Return the square root, or nan for a negative value."""
    return real_part(run.arithmetic.functions["sqrt"](value))
