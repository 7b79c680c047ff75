"""The result of ``symlr derive`` as text for people."""

from collections.abc import Iterator

import sympy as sp

from symlr.api.fisher import Fisher
from symlr.api.table import Fields, Table
from symlr.errors import UndecidedError, warn
from symlr.printing.report import Report
from symlr.printing.text import text
from symlr.symbolic.channel.cases import as_expression
from symlr.symbolic.fisher.concise import concise_score

_DECIDED = {"proof": "proved", "numerical": "found numerically, at rising precision"}
_LONG = 100  # characters past which a formula is not repeated upside down


def as_text(fisher: Fisher, order: int | None, digits: int, points: list[float] | None) -> str:
    """Return one labelled line for each quantity, and a table of the values at `points`."""
    report = str(_report(fisher, order, digits))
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


def _report(fisher: Fisher, order: int | None, digits: int) -> Report:
    report = Report(fisher.parameters)
    score, information = _to_read(fisher)
    report.abbreviations.name_repeats(score, information)
    report.add("channel", str(fisher.channel))
    report.add("index", str(fisher.index))
    report.add("exponent", str(fisher.exponent))
    report.formula("score", score)
    report.formula("information", information)
    if not fisher.parameters and not information.is_Integer:
        report.add("", f"= {fisher.evaluate(digits)}")
    delta = report.abbreviations.reciprocal(information)
    report.add("delta", "1/information" if delta is None or len(text(delta)) > _LONG else text(delta))
    for k, how in fisher.vanishing.items():
        report.add(f"g_{k}", f"0  ({_DECIDED[how]})")
    for k in range(fisher.index, (order or 0) + 1):
        g = g_or_none(fisher, k)
        report.add(f"g_{k}", *(["withheld"] if g is None else report.cases(g)))
    report.define()
    report.add("conditions", *(f"if {case['when']}, {case['then']}" for case in fisher.conditions))
    report.checks({name: check["residual"] for name, check in fisher.checks.items()})
    return report


def _to_read(fisher: Fisher) -> tuple[sp.Expr, sp.Expr]:
    """Return the score and the information in their shortest forms, with their roots left for the report to name."""
    analysis = fisher.engine.analysis
    with fisher.engine.working("writing the report"):
        score = as_expression(concise_score(analysis.score_shown, analysis.derivation))
        return fisher.channel.handed_over(score), fisher.channel.handed_over(analysis.information_forms.to_read())
