"""The sheet on which a worked derivation is written. It takes an equation only once that has been checked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import isnan

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import w, y, z
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.polish import polished
from symlr.symbolic.algebra.terms import READABLE, size
from symlr.symbolic.channel.cases import Shown
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.general.checks import Instance
from symlr.symbolic.limits import deadline
from symlr.symbolic.worked.checking import TOLERANCE, Checker
from symlr.symbolic.worked.equations import Equation, Place, Prose
from symlr.symbolic.worked.notation import Notation

LONGEST = 1.5 * READABLE  # the size of a value that is still written out; a longer one says less than its formula did
_SHARE_OF_TIME = 0.25  # of the time left that one step may take, so that the later ones get their turn


class Sheet:
    """The equations so far, and what had to be left out.

    Set `title` to begin a section, and call `say` to begin a paragraph. Each `state` then adds an equation to it.
    """

    def __init__(self, derivation: Derivation, order: int, instance: Instance | None = None) -> None:
        """With an `instance` of a derivation that has no strata, the equations are checked on that."""
        self.derivation, self.order = instance.derivation if instance else derivation, order
        self.notation = Notation(self.derivation, order, derivation.typed.parameters)
        self.checker = Checker(self.notation, instance)
        self.probe = self.notation.probe
        self.equations: list[Equation] = []
        self.left_out: list[Prose] = []
        self.named_roots: dict[sp.Basic, sp.Expr] = {}
        self.title = ""
        self._reason = Prose("", {})

    def prose(self, template: str, *formulas: sp.Basic | Prose) -> Prose:
        """Return sentences, in which {0}, {1}, ... are these formulas. The notation's symbols are fields too."""
        notation = self.notation
        fields: dict[str, sp.Basic | Prose] = {role: notation.symbol(role) for role in notation.letters}
        fields |= {f"{role}_j": notation.symbol(role, notation.letters["j"]) for role in ("B", "H", "m", "g")}
        fields |= {"y": y, "z": z, "w": w, "Y": sp.Symbol("Y"), "at_rest": equals(w, 0)}
        fields |= {"likelihood": notation.p(), "null": notation.p(y, sp.S.Zero)}
        fields |= {"density": notation.density(z), "distribution": notation.distribution(z)}
        return Prose(template, fields | {str(i): formula for i, formula in enumerate(formulas)})

    def listed(self, items: Sequence[sp.Basic | Prose], last: str = "and") -> Prose:
        """Return "a, b and c"."""
        *others, final = (f"{{{i}}}" for i in range(len(items)))
        return self.prose(f"{', '.join(others)} {last} {final}" if others else final, *items)

    def say(self, template: str, *formulas: sp.Basic | Prose) -> None:
        """Begin a paragraph with the reason for its equations."""
        self._reason = self.prose(template, *formulas)

    def state(self, left: sp.Expr, *rights: Shown | None, place: Place = None) -> None:
        """Add ``left = right`` for each right side that is given and new, if it passes its check."""
        stated = [e.right for e in self.equations if (e.reason, e.left, e.place) == (self._reason, left, place)]
        for right in dict.fromkeys(rights):
            if right is None or right == left or right in stated:
                continue
            equation = Equation(self.title, self._reason, left, right, place)
            with self.optional(left):
                residual = self.checker.residual(equation)
                if isnan(residual):
                    raise UndecidedError("One of its sides has no value at a point where they were compared.")
                if residual > TOLERANCE:
                    raise UndecidedError(f"Its sides differ by {residual:.1g} of their size.")
                self.equations.append(equation._replace(residual=residual))

    def has_formula_for(self, left: sp.Expr) -> bool:
        """Whether a symbol has been given more than its definition."""
        return sum(equation.left == left for equation in self.equations) > 1

    @contextmanager
    def optional(self, subject: sp.Expr) -> Iterator[None]:
        """Do some work on an equation for `subject`. If it fails or runs out of time, note why that is left out."""
        try:
            with deadline.time_limit(_SHARE_OF_TIME * deadline.remaining(), "working it out"):
                yield
        except UndecidedError as error:
            why = Prose(str(error).replace("{", "{{").replace("}", "}}"), {})
            self.left_out.append(self.prose("A step for {0} is left out, as it was not confirmed. {1}", subject, why))

    def readable(self, formula: sp.Expr, stratum: Stratum | None = None) -> sp.Expr | None:
        """Return a value in its best form, with signs judged on a stratum; None if it is too long to be of use."""
        if size(self.with_names(formula)) > 2 * LONGEST:
            return None
        probe = self.probe if stratum is None else self.probe.extended({y: self.checker.outputs[stratum][0]})
        formula = self.with_names(polished(formula, probe))
        return formula if is_short(formula) else None

    def with_names(self, formula: sp.Expr) -> sp.Expr:
        """Write z_i(y) for each implicit root that has been given that name."""
        return replace_free(formula, self.named_roots)


def is_short(shown: Shown) -> bool:
    """Whether a value, or each of its cases, is short enough to be written out."""
    formulas = shown.formulas if isinstance(shown, Cases) else [shown]
    return all(size(formula) <= LONGEST for formula in formulas)


def equals(left: sp.Expr, right: sp.Expr | int) -> sp.Basic:
    """Return an equation for a sentence, which sympy leaves undecided."""
    return sp.Eq(left, right, evaluate=False)
