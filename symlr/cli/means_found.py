"""The results of ``--expect`` and ``--divergence``, in each format."""

from typing import Any

import sympy as sp

from symlr.api import means
from symlr.api.fisher import Fisher
from symlr.printing.latex.means import mean_equation, rising_terms, series_equation
from symlr.printing.report import Report
from symlr.printing.text import text

_END = r"\end{document}"
_DIGITS = 15  # to which a mean is evaluated at most, since it may hold integrals
_SECTION = r"""\section{Means with no signal}
Here $\mathbb{E}_0$ is the mean under $p(y \mid 0)$.
A divergence is that of $p(\cdot \mid w)$ from $p(\cdot \mid 0)$."""


class MeansFound:
    """A mean and a series, either of which may not have been asked for."""

    def __init__(
        self, fisher: Fisher, typed: means.TypedFormula | None, divergence: str | None, order: int | None, digits: int
    ) -> None:
        self._fisher, self._name = fisher, (divergence or "").lower()
        self._formula = self._mean = self._series = self._value = None
        if typed is not None:
            exact = means.exact_mean(fisher.engine, typed)
            self._formula, self._mean = map(fisher.channel.handed_over, (typed.formula, exact))
            if not self._mean.free_symbols and not fisher.channel.statement.functions:
                with fisher.engine.working("evaluating the mean"):
                    number = self._mean.evalf(min(digits, _DIGITS))
                self._value = str(number) if number.is_Number else None
        if divergence is not None:
            self._order = means.series_order(fisher.index, order)
            self._series = fisher.divergence(divergence, self._order)

    def document(self) -> dict[str, Any]:
        """Return the further keys of the JSON document."""
        document: dict[str, Any] = {}
        if self._mean is not None:
            document |= {"expect": text(self._mean, exact_names=True), "expect_value": self._value}
        if self._series is not None:
            document["divergence"] = text(self._series, exact_names=True)
        return document

    def paragraphs(self) -> list[str]:
        """Return the further paragraph of the text, if there is one."""
        results = [result for result in (self._mean, self._series) if result is not None]
        if not results:
            return []
        report = Report({symbol.name for result in results for symbol in result.free_symbols})
        if self._mean is not None:
            report.formula(f"E[{text(self._formula)}]", self._mean)
            if self._value is not None and not self._mean.is_Integer:
                report.add("", f"= {self._value}")
        if self._series is not None:
            report.add(self._name, *self._series_lines(report, self._series))
        report.define()
        return [str(report)]

    def _series_lines(self, report: Report, series: sp.Expr) -> list[str]:
        """Return the series with its powers rising, and then its condition."""
        polynomial, holds = series.args[0] if isinstance(series, sp.Piecewise) else (series, sp.true)
        terms = [report.text(term) for term in rising_terms(polynomial)]
        line = " + ".join([*terms, f"o(w**{self._order})"]).replace("+ -", "- ")
        return [line] if holds is sp.true else [line, f"if {' and '.join(map(text, sp.And.make_args(holds)))}"]

    def added_to(self, exported: str) -> str:
        """Return LaTeX with the further equations: at its end, or as the last section of a whole document."""
        displays = []
        with self._fisher.engine.working("writing latex"):
            if self._mean is not None:
                displays.append(mean_equation(self._formula, self._mean))
            if self._series is not None:
                displays.append(series_equation(self._name, self._series, self._order))
        if not displays:
            return exported
        if _END not in exported:
            return "\n".join([exported, *displays])
        body, skip, credit = exported.rpartition(r"\bigskip")
        return body + "\n".join([_SECTION, *displays, "", skip]) + credit
