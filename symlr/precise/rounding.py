"""Counting the bits that an evaluation loses, so that it can be repeated with that many more.

A sum whose largest term is 2**a and whose total is 2**b has lost a - b bits. The score of `sign(z + w - t)` holds
1 - Φ(t), which at t = 9 is 1e-19 and has lost 63. Functions lose bits too: exp(x) turns the absolute error of x into a
relative one, and so loses log2 |x|.

>>> run = Evaluation()
>>> total = cancelled(mp.mpf(2) ** -20, largest=1, run=run)  # of terms near 1
>>> run.lost
20
"""

from collections.abc import Callable, Hashable, Sequence
from math import inf

from symlr.precise.arithmetic import MPMATH, Arithmetic, Number
from symlr.precise.context import Real, mp

GUARD = 40  # bits carried beyond the working precision, so that most evaluations need no second pass
NOISY_BITS = 8  # the last bits of a result, which its own rounding may have spoilt
_HARMLESS_BITS = 4  # a cancellation of no more than this is not added to other losses


class Evaluation(dict[Hashable, Number]):
    """One pass over an expression at one point and one precision: the values found so far, and the bits lost.

    The variables' values lie under the keys of `variable_key`, and those of subexpressions under others.
    """

    lost = 0.0  # the most bits that any value lacks
    _at_one_node = 0.0  # the most that any one operation has lost
    _in_mpmath: "Evaluation | None" = None

    def __init__(self, point: Sequence[Real] = (), arithmetic: Arithmetic = MPMATH) -> None:
        self.point, self.arithmetic = point, arithmetic
        self.bits = mp.prec
        self.setting = self.bits, arithmetic  # all that a constant's value depends on
        for position, value in enumerate(point):
            self[variable_key(position)] = arithmetic.convert(value)

    def in_mpmath(self) -> "Evaluation":
        """Return the pass at the same point on mpmath's numbers, for what only they can do."""
        if self.arithmetic is MPMATH:
            return self
        if self._in_mpmath is None:
            self._in_mpmath = Evaluation(self.point)
        return self._in_mpmath

    def lose(self, bits: float) -> None:
        """Record that one operation lost this many bits."""
        if bits > self._at_one_node:
            self._at_one_node = bits
            self.lost = max(bits, self.lost)

    def cancel(self, bits: float) -> None:
        """Record a cancellation. It adds to what its terms had lost, as in 1/(exp(x) - 1) - 1/x."""
        if bits > _HARMLESS_BITS:
            self.lost = max(self.lost, bits + self._at_one_node)
        self.lose(bits)


# A compiled subexpression. It returns its value, and records its losses in the evaluation.
Node = Callable[[Evaluation], Number]


def by_mpmath(compute: Node) -> Node:
    """Return a node for any arithmetic, from one that needs mpmath's numbers, such as that of an integral."""

    def node(run: Evaluation) -> Number:
        other = run.in_mpmath()
        if other is run:
            return compute(run)
        value = compute(other)
        run.lose(other.lost)
        return run.arithmetic.convert(value)

    return node


def variable_key(position: int) -> int:
    """Return the key of a variable's value in an `Evaluation`. Subexpressions are numbered from 0 upwards."""
    return -1 - position


def cancelled(total: Number, largest: float, run: Evaluation, term_error: int = 0) -> Number:
    """Record in `run` the bits that a sum has lost, and return its total, or zero if that is only rounding noise.

    `largest` is the magnitude of the largest term. `term_error` is the number of last bits that the terms may lack
    at any precision, as those of an extrapolated series do: they widen the noise, and are not a loss to make up for.
    """
    size, bits = run.arithmetic.magnitude(total), run.bits
    is_infinite_or_nan = size == -inf and total != 0
    if largest == -inf or is_infinite_or_nan:
        return total
    lost = largest + term_error - size
    # The terms have errors of their own, so the noise is more than the last bit or two.
    if lost >= bits - NOISY_BITS - bits // 16:
        run.cancel(bits)
        return run.arithmetic.whole(0)
    if lost > term_error:
        run.cancel(lost - term_error)
    return total


def equal(a: Real, b: Real, bits: int) -> bool:
    """Whether two numbers agree to this many bits, apart from the noisy last ones."""
    return bool(a == b or abs(a - b) <= mp.ldexp(abs(b), NOISY_BITS + 1 - bits))
