"""An information matrix as equations to paste, and as a document.

A matrix whose entries are short is set as one. Otherwise each entry has an equation of its own, and one that is a long
integral is shown by its definition, E[S_a S_b].
"""

from collections.abc import Sequence

import sympy as sp

from symlr.language.channel import Statement
from symlr.precise.context import mp
from symlr.printing.latex.displays import ARTICLE_ROOM, Displays
from symlr.printing.latex.names import escaped
from symlr.printing.latex.results import add_channel, decimal
from symlr.printing.latex.width import width
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.parametric.inverse import Inversion
from symlr.symbolic.parametric.matrix import MatrixDerivation

_LONGEST_INTEGRAL = 2  # lines; a longer one says less than E[S_a S_b]
_LONGEST_DERIVED = 1.5  # lines; a longer inverse or determinant says less than I⁻¹ or det I
_COLUMN_GAP = 2  # digits between the columns of a matrix
_DIGITS = 7


class MatrixResults:
    """Writes the quantities of one matrix, with names for their long parts that hold from one display to the next."""

    def __init__(self, derived: MatrixDerivation, inversion: Inversion, room: float = ARTICLE_ROOM) -> None:
        self._derived, self._inversion = derived, inversion
        self.page = page = Displays(list(dict.fromkeys([*derived.wrt, *derived.free])), derived.probe, room)
        self._names = [page.tex(parameter) for parameter in derived.wrt]
        self._score = page.letter("S", r"\mathcal{S}")
        self._matrix = r"\mathcal{I}" if derived.matrix.has(sp.besseli) else page.letter("I", r"\mathcal{I}")
        formulas = [f for score in derived.scores for f in (score.formulas if isinstance(score, Cases) else [score])]
        entries = [derived.matrix[pair] for pair in derived.moments.pairs]
        page.abbreviations.name_repeats(*formulas, *filter(self._is_explicit, entries))

    def equations(self, environment: str) -> str:
        """Return the scores, the matrix, and what follows from it."""
        self.add_scores()
        self.add_matrix()
        self.add_inverse()
        for when in self._derived.infinite_when:
            condition = rf"\text{{{escaped(when)}}}" if isinstance(when, str) else self.page.tex(when)
            self.page.row("", rf"\text{{If }} {condition} \text{{, the information is infinite.}}", "")
        return self.page.display(environment)

    def add_law(self, law: Statement) -> None:
        """Add the law, and the point at which it is differentiated."""
        add_channel(self.page, law)
        for parameter, value in self._derived.values.items():
            self.page.equation(self.page.tex(parameter), value)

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

    def add_inverse(self) -> None:
        """Add the Cramér–Rao bound and Jeffreys' prior, or else the combinations of scores that vanish."""
        page, inversion = self.page, self._inversion
        if inversion.is_singular:
            for direction in inversion.null_directions:
                terms = [self._times(component, a) for a, component in direction.items()]
                page.row("0", " + ".join(terms) + r" \qquad \text{(singular)}")
            return
        left = f"{self._matrix}^{{-1}}"
        is_written = is_closed(self._derived.matrix) and self._add_whole(left, inversion.inverse)
        if not is_written and not self._derived.free:
            self._add_decimals(left, inversion.inverse_numbers)
        if self._derived.free and is_closed(inversion.jeffreys) and page.fits(inversion.jeffreys, _LONGEST_DERIVED):
            page.equation(rf"\sqrt{{\det {self._matrix}}}", inversion.jeffreys)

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
