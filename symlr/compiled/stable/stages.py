"""Formulas on arrays that need a numerical routine on the way, as an implicit root or an integral does.

Such a function runs in stages. Each stage calls a routine, and its result is one more variable to the later stages and
to the final formulas. The score of ``(z + w)**3 + z + w`` is the root u of u³ + u = y: one stage finds u by Newton's
method, and the final formula is u itself. A plain formula has no stage:

>>> y = sp.Symbol("y")
>>> square, next_one = StagedFormula([y], Scope()).finish([y**2, y + 1])(np.array([3.0]))
>>> square.tolist(), next_one.tolist()
([9.0], [4.0])
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symlr.compiled.formula import ArrayFormula
from symlr.numerics.roots import TRUSTED, inverse
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import Preimage, as_preimage, replace_free

Routine = Callable[..., Sequence[Array]]


class _Formula:
    """Expressions in some of the variables. It sees no others, so a term in the parameters is computed only once."""

    def __init__(self, expressions: Sequence[sp.Expr], variables: Sequence[sp.Symbol], scope: Scope) -> None:
        used = sp.Tuple(*expressions).free_symbols
        self._places = [i for i, variable in enumerate(variables) if variable in used]
        self._formula = ArrayFormula(expressions, [variables[i] for i in self._places] or [sp.Dummy()], scope)

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        if self._places:
            return self._formula(*(arrays[i] for i in self._places))
        dtype = arrays[0].dtype if arrays else float
        return self._formula(np.zeros((), dtype))  # constants take their shape and precision from this argument


@dataclass(frozen=True)
class _Roots:
    """The u between two ends with h(u) = target, for a monotone h. It is nan where Newton's method does not settle."""

    with_slope: ArrayFormula  # h and h', as functions of u and of some other arguments
    error: float  # the relative error up to which it counts as sure

    def __call__(self, target: Array, lo: Array, hi: Array, *others: Array) -> list[Array]:
        target, lo, hi, *rest = np.broadcast_arrays(*(np.asarray(v, float) for v in (target, lo, hi, *others)))
        return [inverse(lambda points: self.with_slope(points, *rest), target, lo, hi, self.error)]


class StagedFormula:
    """Add stages with `add_stage`, and name the results with `finish`. It is then a function of the variables."""

    def __init__(self, variables: Sequence[sp.Symbol], scope: Scope, root_error: float = TRUSTED) -> None:
        """An implicit root is nan if its relative error may pass `root_error`, as it does next to a turning point."""
        self.scope, self._root_error = scope, root_error
        self._variables = list(variables)  # and then the results of the stages
        self._stages: list[tuple[Routine, _Formula]] = []  # each routine, with the formula for its arguments
        self._roots: dict[sp.Expr, sp.Symbol] = {}
        self._results: list[_Formula] = []

    @property
    def has_stages(self) -> bool:
        """Whether the results are more than formulas in the variables."""
        return bool(self._stages)

    def add_stage(self, routine: Routine, arguments: Sequence[sp.Expr], count: int) -> list[sp.Symbol]:
        """Add a call of a routine, and return a variable for each of its `count` results."""
        formula = self._formula(arguments)  # which may add stages of its own first
        self._stages.append((routine, formula))
        results = [sp.Dummy(real=True) for _ in range(count)]
        self._variables += results
        return results

    def with_roots_staged(self, e: sp.Expr) -> sp.Expr:
        """Add a stage for each implicit root in e, and return e with their variables.

        A root that depends on the variable of an integral around it is left to that integral. Lambert's W counts as
        the root of u exp(u), which keeps it real.
        """
        for root in sp.ordered(e.atoms(Preimage, sp.LambertW)):
            if root.free_symbols and root.free_symbols <= set(self._variables):
                if root not in self._roots:
                    self._roots[root] = self._add_root(root)
                e = replace_free(e, {root: self._roots[root]})
        return e

    def _add_root(self, root: Preimage | sp.LambertW) -> sp.Symbol:
        function, *target_and_ends = (root if isinstance(root, Preimage) else as_preimage(root)).args
        (u,), h, others = function.variables, function.expr, list(function.free_symbols)
        routine = _Roots(ArrayFormula([h, h.diff(u)], [u, *others], self.scope), self._root_error)
        return self.add_stage(routine, [*target_and_ends, *others], count=1)[0]

    def _formula(self, expressions: Sequence[sp.Expr]) -> _Formula:
        return _Formula([self.with_roots_staged(sp.S(e)) for e in expressions], self._variables, self.scope)

    def finish(self, *groups: Sequence[sp.Expr]) -> "StagedFormula":
        """Set the results, after which no stage can be added. A call returns those of all groups in one list.

        The expressions of one group share their common parts, and come out in one shape.
        """
        self._results = [self._formula(group) for group in groups if group]
        self.scope, self._roots = Scope(), {}  # they are needed no more, and mpmath's numbers do not pickle
        return self

    def __call__(self, *arrays: Array) -> list[Array]:
        """Return the results, each in the common shape of the arguments that its group depends on."""
        values = list(arrays)
        with np.errstate(all="ignore"):
            for routine, arguments in self._stages:
                values += map(np.asarray, routine(*arguments(values)))
        return [result for formula in self._results for result in formula(values)]
