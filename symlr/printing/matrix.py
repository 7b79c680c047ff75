"""An information matrix as text for people: one labelled line for each score and each entry."""

import sympy as sp

from symlr.precise.context import Real, mp
from symlr.printing.report import Report
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.algebra.tidy import size
from symlr.symbolic.channel.cases import as_expression
from symlr.symbolic.parametric.inverse import Inversion
from symlr.symbolic.parametric.matrix import MatrixDerivation

_LONGEST_DERIVED = 60  # operations; a longer entry of the inverse, or determinant, says less than its name
_DIGITS = 10


def matrix_report(law: str, derived: MatrixDerivation, inversion: Inversion) -> str:
    """Return the scores, the entries, and the inverse and Jeffreys' prior where they are short or are numbers."""
    names, pairs = [parameter.name for parameter in derived.wrt], derived.moments.pairs
    report = Report([*names, *(symbol.name for symbol in derived.free)])
    scores = [as_expression(score) for score in derived.scores]
    report.abbreviations.name_repeats(*scores, *(derived.matrix[pair] for pair in pairs))

    def add(label: str, formula: sp.Expr | None, value: Real) -> None:
        forms = [] if formula is None else [report.text(formula)]
        if not derived.free and not (formula is not None and formula.is_Integer):
            forms.append(mp.nstr(value, _DIGITS))
        if forms:
            report.add(label, " = ".join(forms))

    report.add("law", law)
    if derived.values:
        report.add("at", ", ".join(f"{symbol} = {report.text(value)}" for symbol, value in derived.values.items()))
    for name, score in zip(names, scores, strict=True):
        report.formula(f"score[{name}]", score)
    for a, b in pairs:
        add(f"I[{names[a]}, {names[b]}]", derived.matrix[a, b], inversion.numbers[a, b])
    if not inversion.is_singular:
        is_written = is_closed(derived.matrix) and all(map(_is_short, inversion.inverse))
        for a, b in pairs:
            formula = inversion.inverse[a, b] if is_written else None
            add(f"inverse[{names[a]}, {names[b]}]", formula, inversion.inverse_numbers[a, b])
        if derived.free and is_closed(derived.matrix) and _is_short(inversion.jeffreys):
            report.formula("jeffreys", inversion.jeffreys)
    report.define()
    report.add("conditions", *(f"if {when}, the information is infinite" for when in derived.infinite_when))
    report.checks({name: check.residual for name, check in derived.checks.items()})
    return str(report)


def _is_short(formula: sp.Expr) -> bool:
    return size(formula) <= _LONGEST_DERIVED
