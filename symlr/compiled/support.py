"""Which step of a lattice of atoms a value lies on."""

import numpy as np

from symlr.compiled.formula import ArrayFormula, NotVectorisableError, constant
from symlr.language.symbols import y
from symlr.precise.evaluate import Scope
from symlr.protocols import Array
from symlr.symbolic.channel.law import Lattice

# A value that is no output is taken for an atom within so many times its rounding: whoever computed it, say as
# u**3 - u, lost a few digits to cancellation.
CANCELLATION = 256
_FARTHEST = 2.0**52  # beyond this, floats do not hold every whole number


def is_rounded(values: Array, outputs: Array | float, rounding: float) -> Array:
    """Whether each value is its output but for a relative `rounding`. An output exp(-t) carries that of t too."""
    with np.errstate(all="ignore"):
        sizes = np.abs(outputs)
        return np.abs(values - outputs) <= rounding * np.fmax(sizes, -sizes * np.log(sizes))


class StepFinder:
    """Inverts the map from a step's number to its output: by formula where there is one, and else by bisection."""

    def __init__(self, lattice: Lattice, scope: Scope) -> None:
        self.first, self.last = constant(lattice.first, scope), constant(lattice.last, scope)
        self._value = ArrayFormula([lattice.value], [lattice.counter], scope)
        try:
            self._index: ArrayFormula | None = ArrayFormula([lattice.index], [y], scope)
        except NotVectorisableError:
            self._index = None

    def nearest(self, values: Array) -> tuple[Array, Array]:
        """Return the number of the step nearest to each value, and that step's output."""
        steps = np.rint(self._index(values)[0]) if self._index else self._search(values)
        return steps, self.outputs(steps)

    def outputs(self, steps: Array) -> Array:
        """Return the output of each step."""
        return self._value(steps)[0]

    def locate(self, values: Array, rounding: float) -> tuple[Array, Array, Array]:
        """Return what `nearest` does, and whether each value is its step's output but for a relative `rounding`."""
        steps, outputs = self.nearest(values.astype(np.float64))
        close = is_rounded(values, outputs, rounding)
        return steps, outputs, close & (steps >= self.first) & (steps <= self.last)

    def _search(self, values: Array) -> Array:
        """Bracket each value between neighbouring steps, whose outputs are monotone, and take the nearer."""
        targets, places = np.unique(values.astype(np.float64), return_inverse=True)
        first, last = max(self.first, -_FARTHEST), min(self.last, _FARTHEST)
        start = float(np.clip(0, first, last - 1))
        sense = np.sign(np.diff(self._value(np.array([start, start + 1]))[0]))

        def excess(steps: Array) -> Array:
            with np.errstate(invalid="ignore"):
                return sense * (self._value(steps)[0] - targets)

        lo, hi = np.full(targets.shape, start), np.full(targets.shape, start + 1)
        while (widen := (excess(lo) > 0) & (lo > first)).any():
            lo = np.where(widen, np.maximum(2 * lo - hi, first), lo)
        while (widen := (excess(hi) < 0) & (hi < last)).any():
            hi = np.where(widen, np.minimum(2 * hi - lo, last), hi)
        while (hi - lo > 1).any():
            middle = np.floor((lo + hi) / 2)
            short = excess(middle) < 0
            lo, hi = np.where(short, middle, lo), np.where(short, hi, middle)
        steps = np.where(np.abs(excess(hi)) < np.abs(excess(lo)), hi, lo)
        return steps[places].reshape(values.shape).astype(values.dtype)
