"""Three ways to compute a subexpression less often, by how rarely it changes.

In the integrand of ∫ exp(-(y - u)²) cosh(y) / √π du:

    y - u      changes at every point, and may occur several times    `once_per_point`
    cosh(y)    changes only with the outer variable                   `once_per_outer_point`
    √π         changes only with the precision                        `once_per_precision`

A value that is remembered beyond one evaluation is kept with the bits that it lost, and reports them at each use.
"""

from collections.abc import Hashable

from symlr.precise.arithmetic import Number
from symlr.precise.rounding import Evaluation, Node
from symlr.precise.scope import Known

_OUTER_POINTS = 8  # that are remembered; an inner integral stays at one, and meets it at a few precisions


def once_per_point(compute: Node, key: Hashable) -> Node:
    """Return a node that keeps its value in the evaluation, under `key`."""

    def node(run: Evaluation) -> Number:
        value = run.get(key)
        if value is None:
            value = run[key] = compute(run)
        return value

    return node


def once_per_outer_point(compute: Node) -> Node:
    """Return a node for a subexpression that lacks the first variable."""
    known: Known = {}

    def node(run: Evaluation) -> Number:
        key = (run.setting, *[value._mpf_ for value in run.point[1:]])
        if key not in known:
            if len(known) > _OUTER_POINTS:
                known.clear()
            known[key] = _with_its_loss(compute, Evaluation(run.point, run.arithmetic), run)
        value, lost = known[key]
        run.lose(lost)
        return value

    return node


def once_per_precision(compute: Node, known: Known) -> Node:
    """Return a node for a constant, which keeps its values in `known`."""

    def node(run: Evaluation) -> Number:
        entry = known.get(run.setting)
        if entry is None:
            entry = known[run.setting] = _with_its_loss(compute, Evaluation((), run.arithmetic), run)
        value, lost = entry
        if lost:
            run.lose(lost)
        return value

    return node


def _with_its_loss(compute: Node, own: Evaluation, run: Evaluation) -> tuple[Number, float]:
    """Compute a value in an evaluation of its own, to learn what it alone loses."""
    try:
        return compute(own), own.lost
    finally:
        run.lose(own.lost)  # also after a division by zero, which more bits may cure
