"""The result of ``symlr derive`` as text for people."""

from collections.abc import Iterator

import sympy as sp

from symlr.api.fisher import Fisher
from symlr.api.table import Fields, Table
from symlr.errors import UndecidedError, warn
from symlr.printing.abbreviations import Abbreviations, Root
from symlr.printing.text import text
from symlr.symbolic.algebra.implicit import PreimageSum
from symlr.symbolic.channel.cases import as_expression
from symlr.symbolic.channel.law import tested_index
from symlr.symbolic.fisher.concise import concise_score

LabelledLine = tuple[str, str]
_DECIDED = {"proof": "proved", "numerical": "found numerically, at rising precision"}
_LONG = 100  # characters past which a formula is not repeated upside down


def as_text(fisher: Fisher, order: int | None, digits: int, points: list[float] | None) -> str:
    """Return one labelled line for each quantity, and a table of the values at `points`."""
    lines = list(_lines(fisher, order, digits))
    width = max(len(label) for label, _ in lines)
    report = "\n".join(f"{label:<{width}}  {words}" for label, words in lines)
    if points is None:
        return report
    columns = {"y": points, "score": fisher.score_at(points).tolist()}
    columns |= {f"g_{k}": fisher.g_at(points, order=k).tolist() for k in range(1, (order or 0) + 1)}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return f"{report}\n\n{Table(rows)!r}"


def g_or_none(fisher: Fisher, order: int) -> sp.Expr | None:
    """Return g_k, or say why it is withheld from a report whose other lines stand."""
    try:
        return fisher.g(order)
    except UndecidedError as error:
        warn(f"The formula for g_{order} is withheld. {error}")
        return None


def design_as_text(table: Table | None, best: Fields | None) -> Iterator[str]:
    """Yield a paragraph for ``--vary``, and one for ``--maximize``."""
    if table:
        yield repr(table)
    if best:
        numbers = best.parameters | {name: best[name] for name in ("information", "efficiency") if name in best}
        yield "best  " + ", ".join(f"{name} = {value:.7g}" for name, value in numbers.items())


def _lines(fisher: Fisher, order: int | None, digits: int) -> Iterator[LabelledLine]:
    short = Abbreviations(fisher.parameters)
    score, information = _to_read(fisher)
    short.name_repeats(score, information)

    def formula(label: str, expression: sp.Expr) -> Iterator[LabelledLine]:
        cases = expression.args if isinstance(expression, sp.Piecewise) else [(expression, None)]
        for i, (value, holds) in enumerate(cases):
            where = "" if holds is None else "  otherwise" if holds is sp.true else f"  if {condition(holds)}"
            yield "" if i else label, text(short.shortened(value)) + where

    def condition(holds: sp.Basic) -> str:
        return " and ".join(_relation(part) for part in sp.ordered(sp.And.make_args(short.shortened(holds))))

    yield "channel", str(fisher.channel)
    yield "index", str(fisher.index)
    yield "exponent", str(fisher.exponent)
    yield from formula("score", score)
    yield from formula("information", information)
    if not fisher.parameters and not information.is_Integer:
        yield "", f"= {fisher.evaluate(digits)}"
    delta = short.reciprocal(information)
    yield "delta", "1/information" if delta is None or len(text(delta)) > _LONG else text(delta)
    for k, how in fisher.vanishing.items():
        yield f"g_{k}", f"0  ({_DECIDED[how]})"
    for k in range(fisher.index, (order or 0) + 1):
        g = g_or_none(fisher, k)
        yield from [(f"g_{k}", "withheld")] if g is None else formula(f"g_{k}", g)
    for i, line in enumerate(_definitions(short)):
        yield "" if i else "where", line
    for i, case in enumerate(fisher.conditions):
        yield "" if i else "conditions", f"if {case['when']}, {case['then']}"
    worst = max(check["residual"] for check in fisher.checks.values())
    yield "checks", f"passed: {', '.join(fisher.checks)} (largest residual {worst:.0e})"


def _relation(holds: sp.Basic) -> str:
    if (index := tested_index(holds)) is not None:
        return f"{text(index)} is whole"
    return f"{text(holds.lhs)} = {text(holds.rhs)}" if isinstance(holds, sp.Eq) else text(holds)


def _to_read(fisher: Fisher) -> tuple[sp.Expr, sp.Expr]:
    """Return the score and the information in their shortest forms, with their roots left for the report to name."""
    analysis = fisher.engine.analysis
    with fisher.engine.working("writing the report"):
        score = as_expression(concise_score(analysis.score_shown, analysis.derivation))
        return fisher.channel.handed_over(score), fisher.channel.handed_over(analysis.information_forms.to_read())


def _definitions(short: Abbreviations) -> Iterator[str]:
    for definition in short.definitions():
        if isinstance(definition, Root):
            function, value, lo, hi = (text(short.shortened(part)) for part in definition[2:])
            yield f"{text(definition.name)} is the {definition.variable} in ({lo}, {hi}) with {function} = {value}"
        elif isinstance(definition.part, PreimageSum) and definition.part.args[3] == -sp.oo:
            h, term, value, _ = definition.part.args
            among = f"every {text(h.variables[0])} with {text(h.expr)} = {text(value)}"
            yield f"{text(definition.name)} is the sum of {text(term.expr)} over {among}"
        else:
            yield f"{text(definition.name)} = {text(definition.part)}"
    if short.has_normal_law:
        yield "Phi and phi are the standard normal distribution function and density"
