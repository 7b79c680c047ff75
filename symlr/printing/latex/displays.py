"""Displayed equations that fit the page: sums are broken over lines, and other long parts get names."""

from collections.abc import Iterator, Sequence

import sympy as sp
from sympy.core.function import AppliedUndef

from symlr.language.symbols import w, y
from symlr.printing.abbreviations import Abbreviations, Root
from symlr.printing.latex import names
from symlr.printing.latex.printer import Printer, bracketed, cases
from symlr.printing.latex.width import width
from symlr.symbolic.algebra import term_order
from symlr.symbolic.algebra.implicit import PreimageSum, replace_free
from symlr.symbolic.channel.cases import Shown
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.channel.taylor import TINY
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

# Widths are in digits. The room is what lies to the right of the equals sign.
ARTICLE_ROOM = 58  # in the article class at 10 pt, whose text is 345 pt wide
_USUAL_LEFT = 7  # what that leaves for the left side
_BRACE_AND_GAP = 5  # what a brace of cases takes, and what a continued line is indented by
_LONGEST_LEFT = 12  # a longer left side changes places with its right side
_NARROWEST_CASE = 20
_WORTH_NAMING = 9
_MAX_CASES = 12  # under one brace, which cannot be broken across pages


class Displays:
    """Collects rows for an ``align*``. Names that it has introduced stay valid in later displays."""

    def __init__(self, parameters: Sequence[sp.Symbol], probe: Probe, room: float = ARTICLE_ROOM) -> None:
        self._printer, self._probe, self.room = Printer(parameters), probe, room
        self.parameters = list(parameters)
        self._taken = {names.symbol(symbol.name) for symbol in parameters}
        self.abbreviations = Abbreviations(symbol.name for symbol in parameters)
        self._rows: list[str] = []

    def tex(self, expression: sp.Basic) -> str:
        """Return an expression on one line."""
        return self._printer.doprint(self.abbreviations.shortened(expression))

    def fitted(self, expression: sp.Expr, room: float) -> str:
        """Return one line, with the longest parts named until it fits."""
        return self._squeezed(self.abbreviations.shortened(expression), room)

    def fits(self, expression: sp.Expr, lines: float = 1) -> bool:
        """Whether the expression is no longer than so many lines."""
        return self.width(expression) <= lines * self.room

    def width(self, expression: sp.Expr) -> float:
        """Return how wide the expression would be on one line, without writing it."""
        return self._width(self.abbreviations.copy().shortened(expression))

    def letter(self, usual: str, other: str) -> str:
        """Return the usual symbol for a quantity, or the other if a parameter has it."""
        return other if usual in self._taken else usual

    def row(self, left: str, right: str, sign: str = "=") -> None:
        """Add a row that is already LaTeX."""
        self._rows.append(f"{left} &{sign} {right}")

    def equation(self, left: str, right: Shown, after: str = "", sign: str = "=") -> None:
        """Add ``left = right``, followed on its last line by `after`."""
        if isinstance(right, Cases):
            self.abbreviations.name_repeats(*right.formulas)
            self._cases(left, right)
        else:
            self.abbreviations.name_repeats(right)
            self._lines(left, self.abbreviations.shortened(right), after, sign)

    def chain(self, left: sp.Expr, rights: Sequence[Shown], where: str = "") -> None:
        """Add ``left = a = b``, with as many sides on a line as fit, and then `where` it holds."""
        head, after = self.tex(left), rf",\qquad {where}" if where else ""
        if width(head) > _LONGEST_LEFT and list(rights) == [y]:  # h(z_1(y)) = y would push the other rows aside
            head, rights = "y", [left]
        line = ""  # what stands right of the alignment in the last row, if another side may follow it there
        for i, right in enumerate(rights):
            ending = after if i == len(rights) - 1 else ""
            if isinstance(right, Cases):
                self.equation("" if i else head, right)
                line = ""
                continue
            if not self.fits(right) and not right.has(AppliedUndef):
                self.abbreviations.name_repeats(right)
            sign = r"\approx" if isinstance(right, sp.Float) else "="
            side = f" {sign} {self._printer.doprint(self.abbreviations.copy().shortened(right))}{ending}"
            if line and width(line + side) <= self.room - _BRACE_AND_GAP:
                self._rows[-1] += f" {sign} {self.tex(right)}{ending}"
                line += side
            else:
                self._lines("" if i else head, self.abbreviations.shortened(right), ending, sign)
                line = side

    def inline(self, expression: sp.Basic) -> str:
        """Return a formula for a sentence, where a fraction takes a slash."""
        return self._printer.with_slashes(self.abbreviations.shortened(expression))

    def _width(self, shortened: sp.Expr) -> float:
        return width(self._printer.doprint(shortened))

    def _lines(self, left: str, right: sp.Expr, after: str = "", sign: str = "=") -> None:
        is_long_sum = right.is_Add and self._width(right) > self.room
        lines = self._broken(right) if is_long_sum else [self._squeezed(right, self.room)]
        self.row(left, lines[0], sign)
        self._rows += [rf"&\quad {{}} {line}" for line in lines[1:]]
        if after and width(lines[-1] + after) > self.room - (_BRACE_AND_GAP if is_long_sum else 0):
            self._rows.append("&" + after.removeprefix(","))
        else:
            self._rows[-1] += after if after[:1] in ("", ",") else " " + after

    def _cases(self, left: str, right: Cases) -> None:
        rows = [(atom.formula, f"y = {self.fitted(atom.value, self.room / 3)}") for atom in right.atoms]
        rows += [(lattice.formula, self.steps(lattice)) for lattice in right.lattices]
        rows += [(piece.formula, self._range(piece, right)) for piece in right.pieces]
        room = self.room - _BRACE_AND_GAP - max(width(where) for _, where in rows)
        if len(rows) == 1 or len(rows) > _MAX_CASES or room < _NARROWEST_CASE:
            for formula, where in rows:
                self._lines(left, self.abbreviations.shortened(formula), rf",\qquad {where}" if where else "")
            return
        self.row(left, cases((self.fitted(formula, room), where or r"\text{otherwise}") for formula, where in rows))

    def _range(self, piece: Piece, among: Cases) -> str:
        compare = self._probe.extended({w: TINY}).decide_order
        holes = [a.value for a in among.atoms if compare(piece.lo, a.value) < 0 < compare(piece.hi, a.value)]
        if holes or any(map(among.is_interleaved, among.lattices)):
            return r"\text{other } " + (self.interval(y, piece.lo, piece.hi) or "y")
        return self.interval(y, piece.lo, piece.hi)

    def interval(self, variable: sp.Symbol, lo: sp.Expr, hi: sp.Expr) -> str:
        """Return the condition that a variable lies between two ends; nothing for the whole line."""
        name, least, greatest = self.tex(variable), self.fitted(lo, self.room / 4), self.fitted(hi, self.room / 4)
        if hi.is_infinite:
            return "" if lo.is_infinite else f"{name} > {least}"
        return f"{name} < {greatest}" if lo.is_infinite else f"{least} < {name} < {greatest}"

    def steps(self, lattice: Lattice) -> str:
        """Return the values of y on a lattice."""
        first, last = lattice.first, lattice.last
        counter = "y" if lattice.value == lattice.counter else self.tex(lattice.counter)
        if first.is_infinite and last.is_infinite:
            steps = rf"{counter} \in \mathbb{{Z}}"
        else:
            start, stride, stop = (last, -1, first) if first.is_infinite else (first, 1, last)
            listed = [self.tex(start), self.tex(start + stride)]
            if stop != start + stride:
                listed += [r"\dots", *([] if stop.is_infinite else [self.tex(stop)])]
            steps = f"{counter} = {', '.join(listed)}"
        return steps if counter == "y" else rf"y = {self.tex(lattice.value)},\ {steps}"

    def _broken(self, total: sp.Expr) -> list[str]:
        """Return the lines of a sum."""
        lines: list[str] = []
        room = self.room - _BRACE_AND_GAP
        for i, (minus, term) in enumerate(term_order.terms(total)):
            tex = self._squeezed(term, room)
            if minus:
                tex = "- " + tex
            elif i > 0:
                tex = "+ " + tex
            if lines and width(lines[-1] + tex) <= room:
                lines[-1] += " " + tex
            else:
                lines.append(tex)
        return lines

    def _squeezed(self, expression: sp.Expr, room: float) -> str:
        if expression.is_Add and self._width(expression) > room:
            expression = self.abbreviations.name(expression)
        while self._width(expression) > room:
            widths = {part: self._width(part) for part in _parts(expression)}
            part = max(widths, key=widths.__getitem__, default=None)
            if part is None or widths[part] < _WORTH_NAMING:
                break
            expression = replace_free(expression, {part: self.abbreviations.name(part)})
        return self._printer.doprint(expression)

    def _define_root(self, root: Root) -> None:
        variable = self.tex(root.variable)
        lo, hi = (self.fitted(end, self.room / 5) for end in (root.lo, root.hi))
        within = "" if root.lo.is_infinite and root.hi.is_infinite else r" \in " + bracketed(f"{lo}, {hi}")
        opening, closing = rf"\text{{the }} {variable}{within} \text{{ with }}", f"= {self.tex(root.value)}"
        equation = self.fitted(root.function, self.room - width(opening + closing))
        self.row(self.tex(root.name), f"{opening} {equation} {closing}")

    def display(self, environment: str = "align*") -> str:
        """Return the rows added since the last display, followed by the definitions that they need."""
        for definition in self.abbreviations.definitions():
            if isinstance(definition, Root):
                self._define_root(definition)
            else:
                self._lines(self._printer.doprint(definition.name), definition.part)
        rows, self._rows = self._rows, []
        return "\n".join([rf"\begin{{{environment}}}", " \\\\\n".join(rows), rf"\end{{{environment}}}"])


def displayed(left: str, expression: sp.Expr) -> str:
    """Return ``left = expression`` as an ``align*`` that fits the page. `left` is already LaTeX."""
    page = Displays(sorted(expression.free_symbols, key=str), Probe(), ARTICLE_ROOM - max(width(left) - _USUAL_LEFT, 0))
    page.equation(left, expression)
    return page.display()


def _parts(e: sp.Basic, whole: bool = True) -> Iterator[sp.Expr]:
    """Yield the outermost parts that can be named without hiding the shape of e."""
    if isinstance(e, AppliedUndef) and all(argument.is_Symbol for argument in e.args):
        return
    if not whole and (e.is_Add or isinstance(e, sp.Piecewise | AppliedUndef | sp.hyper | PreimageSum)):
        yield e
        return
    if not whole and isinstance(e, sp.Sum | sp.Integral) and e.free_symbols & {y, *e.atoms(sp.Dummy)}:
        yield e
        return
    if isinstance(e, PreimageSum):
        yield from _parts(e.args[1].expr, False)
        return
    inner = [e.function] if isinstance(e, sp.Sum | sp.Integral) else e.args
    found = [part for argument in inner for part in _parts(argument, False)]
    yield from found
    if e.is_Mul and len(e.args) > 3:  # a long product with no sum in it
        yield from (factor for factor in e.args if factor.is_Function and not any(map(factor.has, found)))
