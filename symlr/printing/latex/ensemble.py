"""The equations of an ensemble as LaTeX: the teacher, the moments, the proximal maps and the fixed point."""

import re
from collections.abc import Sequence

import numpy as np
import sympy as sp

from symlr.language.channel import Statement
from symlr.language.loss import h
from symlr.language.symbols import parameters_of
from symlr.printing.latex.displays import Displays
from symlr.printing.latex.printer import cases
from symlr.printing.latex.results import add_channel, decimal
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.learning.activation import Activation
from symlr.symbolic.learning.coupled import ExactCoupledLoss
from symlr.symbolic.learning.label_law import gives_signs
from symlr.symbolic.learning.loss import ExactLoss
from symlr.symbolic.learning.proximal import ProximalBranch, ProximalCase, lettered, omega, proximal_cases, v
from symlr.symbolic.probe import Probe

# Each row is a left and a right side. A letter in <> changes its look if a parameter has it, and @ takes a subscript.
_CHANNEL_EQUATIONS = [
    ("<a>", r"-\mathbb{E}\, \partial_{<\omega>} <f>,\qquad <b> = (\mathbb{E}[w <f>] + <a> <m>)/<\rho>"),
    ("e_0", r"\mathbb{E}\, <f>(y, <\omega>)^2,\qquad e_1 = \mathbb{E}\, <f>(y, <\omega>) <f>(y, <\omega>')"),
    (
        r"\operatorname{Cov}(w, <\omega>, <\omega>')",
        r"\begin{pmatrix} <\rho> & <m> & <m> \\ <m> & <q>_0 & <q>_1 \\ <m> & <q>_1 & <q>_0 \end{pmatrix}",
    ),
]
_RANDOM_FEATURES = [
    (r"<\delta>", r"<n>/<d>,\qquad <\gamma> = <d>/<p>,\qquad <\tau> = <\lambda>/(<\delta> <a>)"),
    (r"<\eta>", r"<\tau> + <\gamma> <\kappa>_*^2"),
    ("<R>", r"\sqrt{<\eta>^2 + 2 <\eta> <\kappa>_1^2 (1 + <\gamma>) + <\kappa>_1^4 (1 - <\gamma>)^2}"),
    (
        r"<\psi>",
        r"\frac{2 <\kappa>_1^2}{<\eta> + <\kappa>_1^2 (1 + <\gamma>) + <R>},\qquad <\chi> = \frac{<\psi>}{<R>}",
    ),
    (
        "<D>",
        r"<\psi> - <\eta> <\chi> + 2 <\gamma> <\kappa>_*^2 <\chi> + "
        r"\frac{<\gamma> <\kappa>_*^4 (1 - <\gamma> <\psi> - <\gamma> <\eta> <\chi>)}{<\eta>^2}",
    ),
    (
        "<v>",
        r"\frac{<\psi> + <\kappa>_*^2 (1 - <\gamma> <\psi>)/<\eta>}{<\delta> <a>},\qquad "
        r"<m> = \frac{<\rho> <\psi> <b>}{<a>}",
    ),
    ("<q>_0", r"\frac{<\rho> (<\psi> - <\tau> <\chi>) <b>^2}{<a>^2} + \frac{e_0 <D>}{<\delta> <a>^2}"),
    ("<q>_1", r"\frac{<m>^2}{<\rho>} + \frac{e_1 <\psi>^2}{<\delta> <a>^2}"),
]
_TEAM = [
    ("<a>", r"-\mathbb{E}\, \partial_{<\omega>} <f>,\qquad <b> = (\mathbb{E}[w <f>] + <a> <m>)/<\rho>"),
    ("e", r"\mathbb{E}\, <f> <f>^\top,\qquad \operatorname{Cov}(w, <\omega>) = "
     r"\begin{pmatrix} <\rho> & <m>^\top \\ <m> & <Q> \end{pmatrix}"),
    (r"<\Sigma>_{kl}", r"\mathbb{E}\, <u>_k <u>_l^\top / \sqrt{<p>_k <p>_l},\qquad "
     r"<c>_k = \mathbb{E}\, w <u>_k / \sqrt{<p>_k}"),
    (r"\mathbb{E}\, <B>_k", r"<n> <b>_k <c>_k,\qquad \operatorname{Cov}(<B>_k, <B>_l) = <n> e_{kl} <\Sigma>_{kl},"
     r"\qquad <B> \text{ normal}"),
    ("<W>", r"\operatorname*{arg\,min}_{<W>} \frac{<n>}{2} \sum_{k, l} <a>_{kl} <W>_k^\top <\Sigma>_{kl} <W>_l "
     r"- <B>^\top <W>"),
    ("", r"\quad {} + \sum_k \Bigl( \frac{<\lambda>_k}{2} \|<W>_k\|_2^2 + <\mu>_k \|<W>_k\|_1 \Bigr)"),
    ("<m>_k", r"\mathbb{E}\, <c>_k^\top <W>_k,\qquad <Q>_{kl} = \mathbb{E}\, <W>_k^\top <\Sigma>_{kl} <W>_l"),
    ("<V>_{kl}", r"\mathbb{E} \operatorname{tr}(<\Sigma>_{lk}\, \partial <W>_k / \partial <B>_l)"),
]  # fmt: skip
# Under bagging a sample is drawn N times, and its force is F = N f, with N v in the place of v.
_BAGGED_FORCE = (
    r"<F>_{<N>}(y, <\omega>)",
    r"<N> <f>(y, <\omega>) \text{, with } <N> <v> \text{ in the place of } <v>",
)
_BAGGED_CHANNEL_EQUATIONS = [
    ("<a>", r"-\mathbb{E}\, \partial_{<\omega>} <F>_{<N>},\qquad <b> = (\mathbb{E}[w <F>_{<N>}] + <a> <m>)/<\rho>"),
    (
        "e_0",
        r"\mathbb{E}\, <F>_{<N>}(y, <\omega>)^2,\qquad "
        r"e_1 = \mathbb{E}\, <F>_{<N>}(y, <\omega>) <F>_{{<N>}'}(y, <\omega>')",
    ),
    _CHANNEL_EQUATIONS[-1],
]
_BAGGED_TEAM = [
    ("<F>", r"(<F>_{{<N>}_k}(y, <\omega>_k))_k \text{, each with its own } <f>_k"),
    *((left, right.replace("<f>", "<F>")) for left, right in _TEAM),
]
_COUPLED = [
    ("h", r"\operatorname*{arg\,min}_{<t>} \tfrac{1}{2} (<t> - <\omega>)^\top <V>^{-1} (<t> - <\omega>) + <L>(y, <t>)"),
    ("<f>", r"<V>^{-1} (h - <\omega>)"),
]


class _EquationWriter:
    """Writes rows onto a page, with letters that do not clash with the user's `parameters`."""

    def __init__(self, parameters: list[sp.Symbol], scores: Sequence[sp.Symbol]) -> None:
        self.letters = lettered(parameters)
        self.page = Displays([*parameters, h, *scores, *self.letters.values()], Probe())
        self._taken = {self.page.tex(parameter) for parameter in parameters}

    def fill(self, template: str, subscript: str = "") -> str:
        """Return a template with each letter in <> as it should look, and with the subscript for each @."""
        return re.sub(r"<(\\?[A-Za-z]+)>", lambda match: self._letter(match[1]), template).replace("@", subscript)

    def _letter(self, letter: str) -> str:
        """Return the letter itself, unless a parameter has it. v and ω then look as in the formulas that hold them."""
        symbol = {"v": v, r"\omega": omega}.get(letter)
        if symbol is not None:
            return "{" + self.tex(symbol) + "}" if letter in self._taken else letter
        is_taken = {letter, letter + "_{0}", letter + "_{1}"} & self._taken
        return rf"\tilde{{{letter}}}" if is_taken else letter

    def tex(self, e: sp.Basic, room: float = 0) -> str:
        """Return an expression as LaTeX. If it has only so much `room`, long parts of it get names."""
        e = replace_free(e, self.letters)
        return self.page.fitted(e, room) if room else self.page.tex(e)

    def rows(self, rows: list[tuple[str, str]]) -> None:
        """Write pairs of templates as equations. One with no left side continues the row above."""
        for left, right in rows:
            self.page.row(self.fill(left), self.fill(right), "=" if left else "")

    def activation(self, activation: Activation, number: str) -> None:
        """Write φ and its moments. `number` tells which learner's they are, and is empty if there is one kind."""
        self.page.equation(self.fill(r"<\varphi>@(z)", number and f"_{{{number}}}"), activation.formula)
        moments = {"_{0@}": activation.kappa0, "_{1@}": activation.kappa1, "_{*@}^2": activation.kappa_star_squared}
        for name, moment in moments.items():
            value = ""
            if not (moment.is_Rational or moment.free_symbols):
                value = rf"\approx {decimal(activation.probe.value(moment), 10)}"
            self.page.equation(self.fill(r"<\kappa>" + name, number and f",{number}"), moment, value)

    def loss(self, loss: ExactLoss, number: str) -> None:
        """Write ℓ, and its proximal point and force for each kind of label."""
        subscript = number and f"_{{{number}}}"
        self.page.equation(self.fill(r"\ell@(y, h)", subscript), loss.formula)
        by_label = proximal_cases(loss)
        if loss.mirrored and loss.listed and set(loss.shapes) == {-1, 1}:  # the label -1 follows from the label 1
            self._case(by_label[1], subscript)
            row = r"-h@(1, -<\omega>),\qquad <f>@(-1, <\omega>) = -<f>@(1, -<\omega>)"
            self.page.row(self.fill(r"h@(-1, <\omega>)", subscript), self.fill(row, subscript))
        else:
            for case in by_label:
                self._case(case, subscript)

    def _case(self, case: ProximalCase, subscript: str) -> None:
        """Write h and f: at the label itself if the case has one, and else at y, followed by the condition on it."""
        label, where = "y", ""
        if isinstance(case.labels, sp.Eq):
            label = self.tex(case.labels.rhs)
        elif case.labels is not sp.true:
            where = rf",\qquad {self.tex(case.labels)}"
        for name, side in (("h", self._point), ("<f>", self._force)):
            lines = [(side(branch), self._range(case.branches, i)) for i, branch in enumerate(case.branches)]
            right = cases(lines) if len(lines) > 1 else lines[0][0]
            self.page.row(self.fill(name + "@", subscript) + f"({label}, {self.tex(omega)})", right + where)

    def bagging(self, share: float, with_replacement: bool) -> None:
        """Write the law of the number of times that a sample is drawn, and its force."""
        law = "Poisson" if with_replacement else "Bernoulli"
        digits = np.format_float_positional(share, 10, fractional=False, trim="-")
        right = rf"\operatorname{{{law}}}({digits}) \text{{, independently for each learner}}"
        self.page.row(self.fill("<N>"), right, r"\sim")
        self.rows([_BAGGED_FORCE])

    def _force(self, branch: ProximalBranch) -> str:
        return self.tex(branch.force, 40)

    def _point(self, branch: ProximalBranch) -> str:
        """Return the proximal point: its formula, or else the equation that it solves."""
        if branch.point is not None:
            return self.tex(branch.point, 40)
        lo, hi = branch.piece[:2]
        within = "" if lo.is_infinite and hi.is_infinite else rf" \in ({self.tex(lo)}, {self.tex(hi)})"
        return rf"\text{{the }} h{within} \text{{ with }} {self.tex(h - v * branch.force, 35)} = {self.tex(omega)}"

    def _range(self, branches: Sequence[ProximalBranch], i: int) -> str:
        """Return the interval of ω on which branch i holds."""
        if len(branches) == 1:
            return ""
        if i == len(branches) - 1:
            return f"{self.tex(omega)} > {self.tex(branches[i - 1].end, 25)}"
        start = f"{self.tex(branches[i - 1].end, 18)} < " if i else ""
        return rf"{start}{self.tex(omega)} \le {self.tex(branches[i].end, 18)}"


def equations(
    teacher: Statement,
    activations: Sequence[Activation],
    losses: Sequence[ExactLoss | ExactCoupledLoss],
    alike: bool,
    bagging: tuple[float, bool] | None,
    environment: str,
) -> list[str]:
    """Return displays for the teacher, each activation, each loss, and the fixed point.

    `bagging` is the share of the samples that each learner draws, and whether it does so with replacement.
    """
    scores = [score for loss in losses if isinstance(loss, ExactCoupledLoss) for score in loss.scores]
    found = parameters_of(*(one.formula for one in activations), *(one.formula for one in losses), *teacher.parameters)
    writer = _EquationWriter([symbol for symbol in found if symbol not in (h, *scores)], scores)
    page, displays = writer.page, []
    if gives_signs(teacher) and not teacher.others:
        page.equation(r"\Pr(Y = 1 \mid w)", teacher.law.arguments[0], r",\qquad Y = \pm 1")
    else:
        add_channel(page, teacher)
    displays.append(page.display(environment))
    for k, activation in enumerate(activations):
        writer.activation(activation, str(k + 1) * (len(activations) > 1))
        displays.append(page.display(environment))
    for k, loss in enumerate(losses):
        if isinstance(loss, ExactCoupledLoss):
            page.equation(writer.fill("<L>(y, h)"), loss.formula)
            writer.rows(_COUPLED)
        else:
            writer.loss(loss, str(k + 1) * (len(losses) > 1))
        displays.append(page.display(environment))
    if bagging is not None:
        writer.bagging(*bagging)
        displays.append(page.display(environment))
    if not alike and not scores:
        writer.rows([("<v>", r"<V>_{kk} \text{ in the force } <f>_k \text{ of learner } k")])
    if bagging is None:
        writer.rows(_CHANNEL_EQUATIONS + _RANDOM_FEATURES if alike else _TEAM)
    else:
        writer.rows(_BAGGED_CHANNEL_EQUATIONS + _RANDOM_FEATURES if alike else _BAGGED_TEAM)
    return [*displays, page.display(environment)]
