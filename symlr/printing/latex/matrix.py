"""An information matrix as equations to paste, and as a document.

A matrix whose entries are short is set as one. Otherwise each entry has an equation of its own, and one that is a long
integral is shown by its definition, E[S_a S_b].
"""

from collections.abc import Iterator, Sequence

import sympy as sp

from symlr.precise.context import mp
from symlr.printing.latex.article import DOCUMENT_ROOM, article, table_of_checks
from symlr.printing.latex.displays import ARTICLE_ROOM, Displays
from symlr.printing.latex.names import escaped
from symlr.printing.latex.results import add_channel, assumed, decimal
from symlr.printing.latex.width import width
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.fisher.conditional import null_density
from symlr.symbolic.parametric.inverse import Inversion
from symlr.symbolic.parametric.matrix import MatrixDerivation

_LONGEST_INTEGRAL = 2  # lines; a longer one says less than E[S_a S_b]
_LONGEST_DERIVED = 1.5  # lines; a longer inverse or determinant says less than I⁻¹ or det I
_COLUMN_GAP = 2  # digits between the columns of a matrix
_DIGITS = 7
_CHECKS = {
    "mass": "The total probability is 1",
    "zero_mean": "Each score has mean zero",
    "density": "The likelihood agrees with the law as it was stated",
    "hellinger": "The derivative of $2 \\sqrt{p}$ along a step of the parameters agrees with the scores",
    "direction": "The matrix gives the information along that step",
    "formula": "The scores agree with finite differences of the likelihood",
    "closed_form": "The entries agree with a numerical evaluation",
}


def matrix_document(derived: MatrixDerivation, inversion: Inversion) -> str:
    """Return a document that pdflatex compiles."""
    results = MatrixResults(derived, inversion, DOCUMENT_ROOM)
    return article("Fisher information matrix", results.sections(), results.page)


class MatrixResults:
    """Writes the quantities of one matrix, with names for their long parts that hold from one display to the next."""

    def __init__(self, derived: MatrixDerivation, inversion: Inversion, room: float = ARTICLE_ROOM) -> None:
        self._derived, self._inversion = derived, inversion
        self.page = page = Displays(list(dict.fromkeys([*derived.wrt, *derived.free])), derived.probe, room)
        self._names = [page.tex(parameter) for parameter in derived.wrt]
        self._p, self._score = page.letter("p", "P"), page.letter("S", r"\mathcal{S}")
        self._matrix = r"\mathcal{I}" if derived.matrix.has(sp.besseli) else page.letter("I", r"\mathcal{I}")
        formulas = [f for score in derived.scores for f in (score.formulas if isinstance(score, Cases) else [score])]
        entries = [derived.matrix[pair] for pair in derived.moments.pairs]
        page.abbreviations.name_repeats(*formulas, *filter(self._is_explicit, entries))

    def equations(self, environment: str) -> str:
        """Return the scores, the matrix, and what follows from it."""
        self.add_scores()
        self.add_matrix()
        self.add_inverse()
        for condition in self._infinite_when():
            self.page.row("", rf"\text{{If }} {condition} \text{{, the information is infinite.}}", "")
        return self.page.display(environment)

    def _infinite_when(self) -> Iterator[str]:
        for when in self._derived.infinite_when:
            yield rf"\text{{{escaped(when)}}}" if isinstance(when, str) else self.page.tex(when)

    def sections(self) -> dict[str, Iterator[str]]:
        """Return the same as the sections of a document, with the law and the words between the equations."""
        return {
            "Law": self._law(),
            "Scores": self._scores(),
            "Information matrix": self._information(),
            "Singularity" if self._inversion.is_singular else r"Cram\'er--Rao bound and Jeffreys' prior": self._bound(),
            "Validity and checks": self._checks(),
        }

    def _law(self) -> Iterator[str]:
        derived, page = self._derived, self.page
        yield "One observation has the law"
        add_channel(page, derived.law)
        yield page.display()
        known = assumed(page, derived.free, derived.assumptions)
        known += [f"${page.tex(symbol)} = {page.tex(value)}$" for symbol, value in derived.values.items()]
        if known:
            yield f"with {', '.join(known)}."
        yield f"Its likelihood, {self._kind_of_likelihood}, is"
        page.equation(f"{self._p}(y)", null_density(derived.derivation))
        yield page.display()

    @property
    def _kind_of_likelihood(self) -> str:
        kinds = {stratum.discrete for stratum in self._derived.derivation.strata}
        if len(kinds) == 2:
            return "a probability at each atom and a density elsewhere"
        return "a probability" if kinds.pop() else "a density"

    def _scores(self) -> Iterator[str]:
        yield rf"The score of a parameter is the derivative of $\log {self._p}(y)$ in it. At every possible $y$,"
        self.add_scores()
        yield self.page.display()

    def _information(self) -> Iterator[str]:
        yield "Each entry of the information matrix is the mean of the product of two scores:"
        self.add_matrix()
        yield self.page.display()

    def _bound(self) -> Iterator[str]:
        if self._inversion.is_singular:
            yield "The matrix has no inverse, since the scores are linearly dependent:"
            self.add_inverse()
            yield self.page.display()
            return
        count = self.page.letter("n", r"n_{\mathrm{obs}}")
        yield (
            f"From ${count}$ independent observations, the covariance of an unbiased estimator exceeds "
            rf"${self._matrix}^{{-1}}/{count}$ by a positive semidefinite matrix. "
            rf"Jeffreys' prior is proportional to $\sqrt{{\det {self._matrix}}}$."
        )
        if self.add_inverse():
            yield self.page.display()

    def _checks(self) -> Iterator[str]:
        for condition in self._infinite_when():
            yield rf"If ${condition}$, the information is infinite.\par"
        if self._derived.free:
            yield "The checks were made at sample values of the parameters that meet the assumptions."
        yield from table_of_checks({_CHECKS[name]: check.residual for name, check in self._derived.checks.items()})

    def add_scores(self) -> None:
        """Add each S_a = ∂ log p/∂θ_a."""
        for name, score in zip(self._names, self._derived.scores, strict=True):
            self.page.equation(f"{self._score}_{{{name}}}(y)", score)

    def add_matrix(self) -> None:
        """Add I, whole or entry by entry, and in decimals if no parameter is free."""
        derived, left = self._derived, rf"{self._matrix}({', '.join(self._names)})"
        if not self._add_whole(left, derived.matrix):
            for a, b in derived.moments.pairs:
                entry = f"{self._matrix}_{{{self._names[a]} {self._names[b]}}}"
                if self._is_explicit(derived.matrix[a, b]):
                    self.page.equation(entry, derived.matrix[a, b])
                else:
                    scores = (f"{self._score}_{{{self._names[c]}}}" for c in (a, b))
                    self.page.row(entry, rf"\mathbb{{E}}[{' '.join(scores)}]")
        if not derived.free and not all(entry.is_Rational for entry in derived.matrix):
            self._add_decimals(left, self._inversion.numbers)

    def add_inverse(self) -> bool:
        """Add I⁻¹ and √det I where they are short, or the combinations of scores that vanish. Return whether any is."""
        page, inversion, derived = self.page, self._inversion, self._derived
        if inversion.is_singular:
            for direction in inversion.null_directions:
                page.row("0", " + ".join(self._times(component, a) for a, component in direction.items()))
            return True
        left, is_explicit = f"{self._matrix}^{{-1}}", is_closed(derived.matrix)
        has_inverse = is_explicit and self._add_whole(left, inversion.inverse)
        if not derived.free:
            if not has_inverse:
                self._add_decimals(left, inversion.inverse_numbers)
            return True
        has_prior = is_explicit and page.fits(inversion.jeffreys, _LONGEST_DERIVED)
        if has_prior:
            page.equation(rf"\sqrt{{\det {self._matrix}}}", inversion.jeffreys)
        return has_inverse or has_prior

    def _times(self, factor: sp.Expr, a: int) -> str:
        score = f"{self._score}_{{{self._names[a]}}}"
        return score if factor == 1 else rf"\left({self.page.fitted(factor, self.page.room / 3)}\right) {score}"

    def _is_explicit(self, entry: sp.Expr) -> bool:
        return is_closed(entry) or self.page.fits(entry, _LONGEST_INTEGRAL)

    def _add_whole(self, left: str, matrix: sp.Matrix) -> bool:
        """Add a matrix in brackets if it fits on the page, and return whether it does."""
        columns = [max(map(self.page.width, matrix.col(j))) for j in range(matrix.cols)]
        if sum(columns) + _COLUMN_GAP * matrix.cols + width(left) / 2 > self.page.room:
            return False
        self.page.row(
            left, _bracketed([[r"\displaystyle " + self.page.tex(e) for e in row] for row in matrix.tolist()])
        )
        return True

    def _add_decimals(self, left: str, numbers: mp.matrix) -> None:
        digits = _DIGITS if numbers.cols <= 3 else 4
        self.page.row(left, _bracketed([[decimal(x, digits) for x in row] for row in numbers.tolist()]), r"\approx")


def _bracketed(rows: Sequence[Sequence[str]]) -> str:
    is_tall = any(r"\frac" in entry for row in rows for entry in row)
    separator = r" \\[2.5ex] " if is_tall else r" \\ "
    return r"\begin{pmatrix} " + separator.join(" & ".join(row) for row in rows) + r" \end{pmatrix}"
