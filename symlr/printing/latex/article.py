"""What every whole document shares: its preamble, its sections, its table of checks and its ending."""

from collections.abc import Iterable, Iterator, Mapping

from symlr.printing.latex.displays import Displays
from symlr.printing.latex.results import decimal

DOCUMENT_ROOM = 78  # digits to the right of the equals sign, between the margins of the preamble
NORMAL_LAW = r"Throughout, $\Phi$ and $\phi$ are the standard normal distribution function and density."
_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper, margin=2.2cm]{geometry}
\usepackage{amsmath, amssymb}
\allowdisplaybreaks
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.5ex}
\setlength{\jot}{5pt}
\setlength{\emergencystretch}{4em}
\begin{document}"""


def article(title: str, sections: Mapping[str, Iterable[str]], page: Displays, credit: str = "") -> str:
    """Return a document that pdflatex compiles. All the words given are LaTeX already.

    The lines of each section may be generated lazily. They are written on `page`, which tells afterwards whether Φ or φ
    needs defining. The `credit` follows "Derived by symlr." at the end.
    """
    body = ["\n".join([rf"\section{{{heading}}}", *lines]) for heading, lines in sections.items()]
    legend = [NORMAL_LAW] if page.abbreviations.has_normal_law else []
    opening = f"{_PREAMBLE}\n" + rf"\begin{{center}}\Large {title}\end{{center}}"
    ending = "\n".join([r"\nopagebreak\medskip", rf"{{\small Derived by symlr. {credit}\par}}", r"\end{document}", ""])
    return "\n\n".join([opening, *legend, *body, ending])


def table_of_checks(residuals: Mapping[str, float]) -> Iterator[str]:
    """Yield the lines of a table of what was checked, in words that are LaTeX already, and the residual of each."""
    yield r"\begin{center}\renewcommand{\arraystretch}{1.25}\begin{tabular}{ll}"
    yield r"Check & Residual \\ \hline"
    for words, residual in residuals.items():
        yield rf"{words} & ${decimal(residual, 2)}$ \\"
    yield r"\end{tabular}\end{center}"
