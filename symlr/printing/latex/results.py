"""The results of a derivation as equations to paste."""

import re
from collections.abc import Sequence

import sympy as sp

from symlr.errors import InputError
from symlr.language.arbitrary import Applied
from symlr.language.channel import Statement
from symlr.language.laws import Distribution
from symlr.language.reading import read_expression
from symlr.language.symbols import y
from symlr.precise.context import mp
from symlr.printing.latex import names
from symlr.printing.latex.displays import ARTICLE_ROOM, Displays
from symlr.printing.latex.names import escaped
from symlr.printing.latex.printer import bracketed
from symlr.printing.latex.width import width
from symlr.symbolic.algebra.implicit import is_closed, replace_free
from symlr.symbolic.channel.cases import Shown
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.fisher.concise import concise_score
from symlr.symbolic.fisher.conditional import null_density
from symlr.symbolic.fisher.parameters import Analysis
from symlr.symbolic.probe import Probe

# In lines of the page:
_LONGEST_INTEGRAL = 2  # a longer one says less than ∫ S(y)² p(y|0) dy
_LONGEST_TO_INVERT = 0.7  # a longer information is not repeated upside down as Δ
_ROOM_FOR_ARGUMENTS = 0.65  # beside the name of a law
_LAW_SYMBOLS = {"Normal": r"\mathcal{N}", "Chi2": r"\chi^{2}"}
_RELATIONS = {"=": "=", "<": "<", ">": ">", "<=": r"\le", ">=": r"\ge"}


def channel_equations(statement: Statement, environment: str) -> str:
    """Return the channel as it was given."""
    page = Displays(statement.parameters, Probe())
    add_channel(page, statement)
    return page.display(environment)


def add_channel(page: Displays, statement: Statement, normaliser: sp.Expr | None = None) -> None:
    """Add the channel. With its `normaliser`, the density of the noise is written out too."""
    output = page.letter("Y", r"\mathsf{Y}")
    capitals = {law.variable: _capital(page, law.variable) for law in statement.noises}
    if statement.formula is not None:
        page.equation(output, replace_free(statement.formula, capitals))
    for law in statement.laws if statement.noises or statement.formula is None else ():
        name = output if law.variable == y else page.tex(capitals[law.variable])
        _add_law(page, law.subs({old: new for old, new in capitals.items() if old != law.variable}), name, normaliser)


def assumed(page: Displays, parameters: Sequence[sp.Symbol], constraints: Sequence[sp.Basic]) -> list[str]:
    """Return what is known of the parameters, for a sentence. Of p < 1 and 1 - p > 0, only the first is listed."""
    signs = [sp.Gt(s, 0, evaluate=False) for s in parameters if s.is_positive]
    signs += [sp.Lt(s, 0, evaluate=False) for s in parameters if s.is_negative]
    distinct: dict[object, sp.Basic] = {}
    for relation in (*signs, *constraints):
        is_strict = isinstance(relation, sp.StrictGreaterThan | sp.StrictLessThan)
        distinct.setdefault(relation.gts - relation.lts if is_strict else relation, relation)
    return [f"${page.tex(relation)}$" for relation in distinct.values()]


def _capital(page: Displays, noise: sp.Symbol) -> sp.Symbol:
    """Return the noise as a random variable: a capital letter, unless a parameter has that."""
    name = noise.name[0].upper() + noise.name[1:]
    is_letter = re.fullmatch(r"[a-z](_?\d+)?", noise.name)
    return sp.Symbol(name, real=True) if is_letter and page.letter(names.symbol(name), "") else noise


def _add_law(page: Displays, law: Distribution, name: str, normaliser: sp.Expr | None) -> None:
    p = page.letter("p", "P")
    if isinstance(law.density, Applied) and law.density.point == law.variable:
        page.row(name, page.tex(law.density.function.parameter), r"\sim")
        return
    if law.name:
        page.row(name, _named(page, law), r"\sim")
    elif law.parts and all(part.name for _, part in law.parts):
        for i, (weight, part) in enumerate(law.parts):
            factor = page.fitted(weight, page.room / 3)
            term = (bracketed(factor) if weight.is_Add or weight.is_negative else factor) + r" \, " + _named(page, part)
            page.row(*(("", rf"\quad {{}} + {term}", "") if i else (name, term, r"\sim")))
        return
    for weight, part in law.parts if law.is_mixed else ():
        if part.discrete:
            page.equation(rf"\Pr({name} = {page.tex(law.variable)})", weight * part.density, _support(page, part))
    support, left = _support(page, law), f"{p}_{{{name}}}({page.tex(law.variable)})".replace("_{Z}", "_Z")
    if law.variable == y and not law.name:
        page.equation(rf"{p}(y \mid w)", law.density, support)
    elif law.variable != y and normaliser is not None:
        page.equation(left, law.density / normaliser, support)
    elif not law.name:
        has_mass_one = law.discrete or law.is_mixed or isinstance(law.density, Applied)
        page.equation(left, law.density, support, sign="=" if has_mass_one else r"\propto")


def _named(page: Displays, law: Distribution) -> str:
    if law.name == "point":
        return rf"\delta_{{{page.fitted(law.arguments[0], page.room / 3)}}}"
    arguments = [law.arguments[0], law.arguments[1] ** 2] if law.name == "normal" else law.arguments
    inside = ", ".join(
        page.fitted(argument, _ROOM_FOR_ARGUMENTS * page.room / len(arguments)) for argument in arguments
    )
    name = str(law.name).title().replace("_", "")
    return _LAW_SYMBOLS.get(name, rf"\operatorname{{{name}}}") + bracketed(inside)


def _support(page: Displays, law: Distribution) -> str:
    lo, hi, variable = page.fitted(law.lo, 20), page.fitted(law.hi, 20), page.tex(law.variable)
    bounds = [rf"{lo} \le "] * (not law.lo.is_infinite) + [variable] + [rf" \le {hi}"] * (not law.hi.is_infinite)
    parts = ["".join(bounds)] * (len(bounds) > 1) + [rf"{variable} \in \mathbb{{Z}}"] * law.discrete
    return r",\qquad " + r",\ ".join(parts) if parts else ""


class Results:
    """Writes the quantities of one analysis. With `gamma`, the score and Δ hold the signal's strength."""

    def __init__(self, analysis: Analysis, gamma: sp.Symbol | None, room: float = ARTICLE_ROOM) -> None:
        self.analysis, self.derivation, self.gamma = analysis, analysis.derivation, gamma
        self.parameters = self.derivation.statement.parameters
        self.page = page = Displays([*self.parameters, *([gamma] if gamma else [])], self.derivation.probe, room)
        self.index = self.derivation.index
        self.p, self.score = page.letter("p", "P"), page.letter("S", r"\mathcal{S}")
        has_bessel = any(
            e.has(sp.besseli) for e in (analysis.score, analysis.information, self.derivation.statement.law.density)
        )
        self.information = r"\mathcal{I}" if has_bessel else page.letter("I", r"\mathcal{I}")
        self.delta = page.letter(r"\Delta", r"\Delta_F")
        self.exponent = page.letter(r"\beta", r"\beta_F")
        self.order = page.letter("k_{F}", r"k_{\mathrm{Fisher}}")
        self._score = shown = concise_score(analysis.score_shown, self.derivation)
        formulas = [*shown.formulas] if isinstance(shown, Cases) else [shown]
        self._information = information = analysis.information_forms.to_read()
        self._is_explicit = is_closed(information) or page.fits(information, _LONGEST_INTEGRAL)
        page.abbreviations.name_repeats(*formulas, *([information] if self._is_explicit else []))

    def equations(self, environment: str, order: int = 0) -> str:
        """Return the index, the exponent, the score, the information, Δ and the conditions.

        With an `order`, the g_j up to it follow, and their Fisher coefficients 1/Δ_j.
        """
        exponent = self.page.tex(sp.Rational(self.index - 1, 2 * self.index))
        self.page.row(self.order, rf"{self.index},\qquad {self.exponent} = {exponent}")
        self.add_score()
        if not self.add_information():
            self.page.equation(rf"{self.p}(y \mid 0)", null_density(self.derivation))
        self._add_orders(order)
        for when, then in self.analysis.conditions:
            self.page.row("", rf"\text{{If }} {condition(self.page, when)} \text{{, {escaped(then)}.}}", "")
        return self.page.display(environment)

    def _add_orders(self, order: int) -> None:
        page, analysis, g = self.page, self.analysis, self.page.letter("g", r"\kappa")
        for j in range(1, order + 1):
            page.equation(f"{g}_{{{j}}}(y)", analysis.g(j))
        at_index = self.information if self.gamma is None else rf"\frac{{1}}{{{self.delta}}}"
        for j in range(1, min(order, self.index) + 1):
            page.row(rf"\frac{{1}}{{\Delta_{{{j}}}}}", at_index if j == self.index else "0")
        for j in range(self.index + 1, order + 1):
            left, coefficient = rf"\frac{{1}}{{\Delta_{{{j}}}}}", analysis.coefficient(j)
            strength = (self.gamma or sp.S.One) ** (2 * j)
            value = ""
            if not (self.parameters or coefficient.is_Rational or coefficient.is_infinite):
                value = rf"\approx {decimal(self.derivation.evaluate(coefficient), 10)}"
                value += rf" \, {page.tex(strength)}" if self.gamma else ""
            if is_closed(coefficient) or page.fits(coefficient, _LONGEST_INTEGRAL):
                page.equation(left, coefficient if coefficient.is_infinite else strength * coefficient, value)
            else:
                factor = page.tex(strength / sp.factorial(j) ** 2)
                page.row(left, rf"{factor} \, \mathbb{{E}}[{g}_{{{j}}}(Y)^{{2}}] {value}")

    def _scaled(self, shown: Shown, power: int) -> Shown:
        if self.gamma is None:
            return shown
        factor = self.gamma**power
        return shown.map(lambda formula: factor * formula) if isinstance(shown, Cases) else factor * shown

    def add_score(self) -> None:
        """Add the score."""
        self.page.equation(f"{self.score}(y)", self._scaled(self._score, self.index))

    def add_information(self) -> bool:
        """Add the information and Δ. Return False if that leans on p(y|0), the formula itself being too long."""
        page, information = self.page, (self.gamma or 1) ** (2 * self.index) * self._information
        left = self.information if self.gamma is None else rf"\frac{{1}}{{{self.delta}}}"
        value = ""
        if not self.parameters and not self.analysis.information.is_Rational:
            strength = "" if self.gamma is None else r" \, " + page.tex(self.gamma ** (2 * self.index))
            value = rf"\approx {decimal(self.derivation.information, 10)}{strength}"
        if self._is_explicit:
            page.equation(left, information, value)
        else:
            page.row(left, self._mean_square())
            if value:
                page.row("", value, "")
        inverse = page.abbreviations.reciprocal(information)
        if inverse is not None and page.fits(inverse, _LONGEST_TO_INVERT):
            page.equation(self.delta, inverse)
        elif self.gamma is None:
            page.row(self.delta, f"1/{self.information}")
        return self._is_explicit

    def _mean_square(self) -> str:
        term, strata = rf"{self.score}(y)^{{2}} \, {self.p}(y \mid 0)", self.derivation.strata
        parts = [rf"\int {term} \, \mathrm{{d}}y"] * any(not stratum.discrete for stratum in strata)
        atoms = r"\text{atoms } y" if parts else "y"
        return " + ".join(parts + [rf"\sum_{{{atoms}}} {term}"] * any(stratum.discrete for stratum in strata))


def condition(page: Displays, when: str) -> str:
    """Return a condition on the parameters as mathematics, or in words where it is given in words."""
    tex = r" \text{ and } ".join(_clause(page, words) for words in when.split(" and "))
    return tex if width(tex) < page.room else rf"\text{{{escaped(when)}}}"


def _clause(page: Displays, words: str) -> str:
    """Return one of the clauses that "and" joins."""
    of_a_function = re.fullmatch(r"(\w+'*)(\(-?[0-9]+\) = -?[0-9]+| is [a-z]+)", words)
    if of_a_function and of_a_function[1].rstrip("'") in {symbol.name for symbol in page.parameters}:
        name, rest = of_a_function.groups()
        return names.symbol(name) + (rest if rest[0] == "(" else rf"\text{{{rest}}}")
    try:
        return _relation(page, words)
    except InputError:
        return rf"\text{{{escaped(words)}}}"


def _relation(page: Displays, words: str) -> str:
    sides = re.split(r" (=|<=?|>=?) ", words)
    if len(sides) != 3:
        raise InputError(f"{words} is not a relation.")
    left, right = (read_expression(side, "A condition") for side in sides[::2])
    if not {s.name for s in left.free_symbols | right.free_symbols} <= {s.name for s in page.parameters}:
        raise InputError(f"{words} is not in the parameters alone.")
    if re.fullmatch(r"-?\d+\.\d+", sides[2]):  # a value with no formula, which has been rounded
        return rf"{page.tex(left)} \approx {sides[2]}"
    return f"{page.tex(left)} {_RELATIONS[sides[1]]} {page.tex(right)}"


def decimal(value: float, digits: int) -> str:
    """Return a number with a power of ten where it needs one."""
    mantissa, _, exponent = mp.nstr(mp.mpf(value), digits, min_fixed=-4).removesuffix(".0").partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa
