"""E[f(Y) | w; θ] for many w and θ at once, by quadrature in float64.

The expectation has a term for each case of the likelihood:

    E f(Y) = Σ_atoms p(a) f(a) + Σ_lattices Σ_n p(y_n) f(y_n) + Σ_pieces ∫ p(y) f(y) dy.

For Y = max(Z + w, 0) that is Φ(−w) f(0) + ∫₀^∞ φ(y − w) f(y) dy. A channel Y = F(Z, w) with one noise has a second
form, ∫ p(z) f(F(z, w)) dz, which needs no p(y|w).

The function 1 is always integrated along with f. If it does not come out as 1, the quadrature has missed a peak or p
is no law, and the result is nan.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp

from symlr.compiled.likelihood import AtomCase, Case, LatticeCase, PieceCase
from symlr.compiled.stable.function import Logarithm
from symlr.compiled.stable.nested import BATCH
from symlr.compiled.stable.stages import StagedFormula
from symlr.compiled.support import IntervalSupport
from symlr.errors import UndecidedError
from symlr.language.symbols import w, z
from symlr.numerics.batch import integrate
from symlr.precise.scope import Scope
from symlr.protocols import Array, ArrayFunction
from symlr.symbolic.maps.smooth import Piece

ACCURACY = 1e-6  # that the total probability and each error estimate must reach
_TOLERANCE = 1e-9  # of the coarse rule on each panel; the fine one is then right to rounding, unless f jumps

# The depth of an outcome is the amount by which its log-density lies below the peak's. Deeper ones are left out.
_FULL_DEPTH = 700  # exp(-700) is near the least float
_BULK_DEPTH = 50  # spares a score the far tails, where each new value of y may cost it a call of mpmath
_TYPICAL_DEPTH = 9  # about four standard deviations of a normal law
_TYPICAL_COUNT = 41  # typical outputs that are kept for each case

# The functions f. They take the case that y lies in (None over a noise), then y, w and θ, and give a row each.
Functions = Callable[..., Sequence[Array]]


class Expected(NamedTuple):
    """Expectations, with one row for each function and one column for each w and θ."""

    means: Array  # E f; nan where the probabilities do not add up to 1
    sizes: Array  # E |f|
    errors: Array  # the quadrature's estimate of its error in E f

    @property
    def is_accurate(self) -> Array:
        """Whether each mean can be trusted. One that diverges cannot."""
        return self.errors <= ACCURACY * self.sizes


class NoisePiece:
    """An interval of the noise of Y = F(Z, w). An integral over z sees the tails that a map such as tanh squeezes."""

    def __init__(self, formula: sp.Expr, piece: Piece, scope: Scope) -> None:
        self.logarithm = Logarithm(piece.formula, [z], scope)  # of the density of z
        self.output = StagedFormula([z, w], scope).finish([formula])
        self.support = IntervalSupport(piece.lo, piece.hi, [w], scope)
        places = []
        for centre, width in scope.peaks:
            places += [centre - width, centre, centre + width]
        self.landmarks = StagedFormula([w], scope).finish([sp.Float(float(place)) for place in places])


Part = LatticeCase | PieceCase | NoisePiece  # what is summed or integrated over


class Expectation:
    """Expectations under the law that some atoms and some other parts make up together."""

    def __init__(self, atoms: Sequence[AtomCase], parts: Sequence[Part]) -> None:
        self._atoms, self._parts = atoms, parts

    def __call__(
        self, functions: Functions, *arrays: Array, depth: float = _FULL_DEPTH, careful: bool = False
    ) -> Expected:
        """Return the expectations at flat arrays of w and of each parameter.

        If `careful`, a density is evaluated in mpmath where its terms cancel. That is slow, and seldom matters, so
        callers ask for it only after the total probability has come out wrong.
        """
        batches = []
        with np.errstate(all="ignore"):
            for start in range(0, len(arrays[0]), BATCH):
                batch = [array[start : start + BATCH] for array in arrays]
                terms = [_at_atom(atom, functions, batch) for atom in self._atoms]
                terms += [self._over(part, functions, batch, depth, careful) for part in self._parts]
                batches.append(sum(terms))
            totals, sizes, errors = np.concatenate(batches, axis=-1)  # row 0 of each is for the function 1
            mass = np.where(np.abs(totals[0] - 1) < ACCURACY, totals[0], np.nan)
            return Expected(totals[1:] / mass, sizes[1:], errors[1:])

    def moments(self, f: ArrayFunction, signals: Array, *theta: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of f(Y) at flat arrays of w and of each parameter."""

        def powers(case: Case | None, values: Array, *others: Array) -> list[Array]:
            first = f(values)
            return [first, first**2]

        for careful in (False, True):
            mean, square = self(powers, signals, *theta, depth=_BULK_DEPTH, careful=careful).means
            has_failed = ~np.isfinite(mean + square)
            if not has_failed.any():
                return mean, np.maximum(square - mean**2, 0)
        raise UndecidedError(f"The law of Y at w = {signals[has_failed][0]:.4g} could not be integrated to six digits.")

    def typical_outputs(self, *arrays: Array) -> list[float]:
        """Return values of y from all over the bulk of every case, for arrays of one w and one of each parameter.

        A quadrature has to find the bulk anyway. So one is run with no function, and some of its nodes are kept.
        """
        nodes: dict[Case | None, list[float]] = {}

        def record(case: Case | None, values: Array, *others: Array) -> list[Array]:
            nodes.setdefault(case, []).extend(values.tolist())
            return []

        self(record, *arrays, depth=_TYPICAL_DEPTH)
        kept: set[float] = set()
        for values in filter(None, nodes.values()):
            kept.update(np.quantile(values, np.linspace(0, 1, _TYPICAL_COUNT), method="nearest").tolist())
        return sorted(kept)

    def _over(self, part: Part, functions: Functions, arrays: list[Array], depth: float, careful: bool) -> Array:
        """Return the part's share of the totals, the sizes and the errors.

        `integrate` takes the nodes of all the integrals as one flat array, and `which` says whose each node is.
        """
        is_constant = [array.min() == array.max() for array in arrays]
        case = part if isinstance(part, Case) else None

        def arguments_of(which: Array) -> list[Array]:
            """Return w and θ at each node. One that never varies stays a number, so that its terms are cheap."""
            arguments = []
            for array, never_varies in zip(arrays, is_constant, strict=True):
                arguments.append(np.asarray(array[0 if never_varies else which]))
            return arguments

        def log_weight(nodes: Array, which: Array) -> tuple[Array, Array]:
            return self._log_weight(part, careful, nodes, *arguments_of(which))

        def rows(values: Array, which: Array) -> Array:
            return _with_ones(functions(case, values, *arguments_of(which)), values)

        places = (*part.support.ends(*arrays), *part.landmarks(*arrays))
        lo, hi, *hints = (np.broadcast_to(place, arrays[0].shape) for place in places)
        is_sum = isinstance(part, LatticeCase)
        log_unit, *found = integrate(log_weight, rows, lo, hi, _TOLERANCE, discrete=is_sum, hints=hints, depth=depth)
        return np.exp(log_unit) * np.array(found)

    def _log_weight(self, part: Part, careful: bool, nodes: Array, *others: Array) -> tuple[Array, Array]:
        """Return the log-density at each node, and y there. A node is a value of z, a step, or y itself."""
        if isinstance(part, NoisePiece):
            values = np.broadcast_to(part.output(nodes, *others)[0], nodes.shape)
            return np.where(np.isfinite(values), part.logarithm.roughly(nodes), -np.inf), values
        logarithm = part.logarithm if careful else part.logarithm.roughly
        if isinstance(part, PieceCase):
            return logarithm(nodes, *others), nodes
        values = np.broadcast_to(part.support.outputs(nodes, *others), nodes.shape)
        logs = logarithm(values, *others)
        for atom in self._atoms:  # a step that is also an atom has been counted in full there
            is_counted, _ = atom.support.match(float(np.finfo(float).eps), values, *others)
            logs = np.where(is_counted, -np.inf, logs)
        return logs, values


def _at_atom(atom: AtomCase, functions: Functions, arrays: list[Array]) -> Array:
    """Return an atom's share of the totals, the sizes and the errors. With no mass it has none, whatever f is there."""
    value = np.broadcast_to(atom.support.place(*arrays)[0], arrays[0].shape)
    mass = np.exp(atom.logarithm(value, *arrays))
    terms = np.where(mass == 0, 0, mass * _with_ones(functions(atom, value, *arrays), value))
    return np.array([terms, np.abs(terms), np.zeros_like(terms)])


def _with_ones(rows: Sequence[Array], values: Array) -> Array:
    """Put the function 1, whose expectation is the total probability, above the rows."""
    return np.array(np.broadcast_arrays(np.ones(values.shape), *rows))
