"""`Worked`, the result of `Fisher.explain`."""

from functools import cached_property
from typing import Any, NamedTuple

import sympy as sp

from symlr.api.channel import Channel
from symlr.api.engine import Engine
from symlr.printing.latex.worked import appendix
from symlr.printing.text import text
from symlr.printing.worked import as_text
from symlr.symbolic.channel.cases import as_expression
from symlr.symbolic.worked.equations import Equation, Graded, Prose, condition_of
from symlr.symbolic.worked.explain import explain


class Step(NamedTuple):
    """One equation of a worked derivation.

    Attributes
    ----------
    title
        The section that it belongs to, such as "Bell polynomials".
    equation
        A sympy equation. Symbols such as ``m_2(y)`` are undefined functions, which the reasons define.
    reason
        Why it holds. Neighbouring steps may share one.
    where
        The condition on ``y`` or ``z`` under which it holds; ``True`` means wherever its symbols have a meaning.
    residual
        The largest relative difference between its two sides, at the points where they were compared in numbers.
    """

    title: str
    equation: sp.Eq
    reason: str
    where: sp.Basic
    residual: float


class Worked:
    """A derivation step by step. ``print`` gives it as text, and a notebook typesets it."""

    def __init__(self, channel: Channel, engine: Engine, order: int | None) -> None:
        self._channel, self._engine = channel, engine
        with engine.working("writing out the derivation"):
            self._explanation = explain(engine.analysis, order)

    @cached_property
    def steps(self) -> list[Step]:
        """The equations in order. Each has been checked in numbers."""
        with self._engine.working("listing the steps"):
            return [self._step(equation) for equation in self._explanation.equations]

    @property
    def left_out(self) -> list[str]:
        """A sentence for each step that failed its check or ran out of time, and so is not among the `steps`."""
        return list(map(_in_words, self._explanation.left_out))

    def latex(self) -> str:
        """Return the derivation as paragraphs and displays to paste into an appendix."""
        with self._engine.working("writing latex"):
            return appendix(self._explanation)

    def to_dict(self) -> dict[str, Any]:
        """Return the `steps` and what was `left_out` as plain data, with each formula in sympy's syntax."""
        steps = []
        for step in self.steps:
            left, right, where = (text(e, exact_names=True) for e in (*step.equation.args, step.where))
            steps.append(step._asdict() | {"equation": f"Eq({left}, {right})", "where": where})
        return {"steps": steps, "left_out": self.left_out}

    def _step(self, equation: Equation) -> Step:
        right = as_expression(equation.right)
        plain = sp.Add(*right.args) if isinstance(right, Graded) else right
        left, right, where = map(self._channel.handed_over, (equation.left, plain, condition_of(equation.place)))
        reason = _in_words(equation.reason)
        return Step(equation.title, sp.Eq(left, right, evaluate=False), reason, where, equation.residual)

    def _repr_markdown_(self) -> str:
        with self._engine.working("writing latex"):
            return appendix(self._explanation, in_markdown=True)

    _repr_latex_ = latex  # a notebook shows the Markdown, and takes this when it is exported to PDF

    def __repr__(self) -> str:
        with self._engine.working("writing the steps"):
            return as_text(self._explanation, str(self._channel))


def _in_words(sentences: Prose) -> str:
    return sentences.written(str, text)
