"""The denoiser, the state evolution and the potential of a model, as rows to paste.

For a symmetric spiked matrix at rank one, with λ = γ^(2k) I and a standard normal G, these are

    M(a) = E[X η(a, aX + √a G)]         q ← M(λq)
    ψ(a) = E log Z(a, aX + √a G)        F(q) = ψ(λq) - λq²/4,

equations (2.2), (2.3) and (3.7) of Mergny et al. A rectangle has an M and a ψ for each side. At a higher rank, for
k = 1, X is a vector, and a and q are matrices. The single-index model shares M and ψ, after Barbier et al.
"""

from collections.abc import Sequence
from itertools import chain, count
from typing import NamedTuple

import sympy as sp

from symlr.language.prior import PriorStatement
from symlr.printing.latex.displays import Displays
from symlr.symbolic.denoiser import FIELD, PRECISION, Denoiser
from symlr.symbolic.probe import Probe

# For each quantity its usual letter, and the one that stands in if a parameter has that.
_LETTERS = {
    "X": ("X", r"\mathsf{X}"),
    "G": ("G", r"\mathsf{G}"),
    "Z": ("Z", r"\mathcal{Z}"),
    "M": ("M", r"\mathcal{M}"),
    "F": ("F", r"\mathcal{F}"),
    "J": ("J", r"\mathcal{J}"),
    "V": ("V", r"\mathsf{V}"),
    "p": ("p", "P"),
    "q": ("q", r"\mathsf{q}"),
    "t": ("t", r"\mathsf{t}"),
    "eta": (r"\eta", r"\hat{x}"),
    "psi": (r"\psi", r"\Psi"),
    "omega": (r"\omega", r"\varpi"),
    "lambda": (r"\lambda", r"\Lambda"),
    "alpha": (r"\alpha", r"\alpha_{\star}"),
}
_MEAN = r"\mathbb{E}"


class Side(NamedTuple):
    """The prior of the rows, or of the columns."""

    prior: PriorStatement
    denoiser: Denoiser | None  # None at a higher rank, and where no formula could be checked


class Spike(NamedTuple):
    """What the equations of a spiked model depend on."""

    sides: Sequence[Side]  # one for a symmetric matrix
    order: int  # the Fisher index k
    rank: int
    information: sp.Expr  # I, times the share of the entries that is observed
    clipped: sp.Expr | None  # the part of that which the solvers keep, if they clip the score
    aspect: sp.Expr
    threshold: sp.Expr  # the spectral one, in γ


class _Rows:
    """Writes rows on a page from templates, in which <name> is the letter of that name."""

    def __init__(self, page: Displays) -> None:
        self.page = page
        self._letters = {name: page.letter(*choices) for name, choices in _LETTERS.items()}
        self._letters |= {"a": page.tex(PRECISION), "b": page.tex(FIELD), "E": _MEAN}

    def filled(self, template: str) -> str:
        """Return a template with its letters put in."""
        for name, letter in self._letters.items():
            template = template.replace(f"<{name}>", f"{{{letter}}}" if "_" in letter else letter)
        return template

    def add(self, left: str, right: str, sign: str = "=") -> None:
        """Add one row."""
        self.page.row(self.filled(left), self.filled(right), sign)

    def add_value(self, left: str, value: sp.Expr) -> None:
        """Add a row whose right side is a formula. One that holds a decimal is approximate."""
        self.page.equation(self.filled(left), value, sign=r"\approx" if value.has(sp.Float) else "=")

    def add_side(self, side: Side, index: int, rank: int, mark: str = "") -> None:
        """Add the prior, its Z and η, and the overlap M and free entropy ψ that they give. `mark` is a subscript."""
        self._add_prior(side.prior, index, rank, mark)
        partition, denoiser = f"<Z>{mark}(<a>, <b>)", f"<eta>{mark}(<a>, <b>)"
        if rank == 1:
            tilt, slope, overlap = "<b> <X> - <a> <X>^{2}/2", r"\partial", "<X> \\, {}"
        else:
            tilt, slope, overlap = r"<b>^{\top} <X> - <X>^{\top} <a> <X>/2", r"\nabla", r"{} \, <X>^{{\top}}"
        self.add(partition, rf"<E>\bigl[e^{{{tilt}}}\bigr]")
        if side.denoiser:
            self.page.equation("", side.denoiser.partition)
        self.add(denoiser, rf"{slope}_{{<b>}} \log {partition}")
        if side.denoiser and side.denoiser.mean is not None:
            self.page.equation("", side.denoiser.mean)
        field = r"(<a>, <a> <X> + \sqrt{<a>} \, <G>)"
        noise = r"\mathcal{N}(0, 1)" if rank == 1 else r"\mathcal{N}(0, \mathrm{Id})"
        self.add(f"<M>{mark}(<a>)", rf"<E>\bigl[{overlap.format(f'<eta>{mark}{field}')}\bigr],\qquad <G> \sim {noise}")
        self.add(f"<psi>{mark}(<a>)", rf"<E>\bigl[\log <Z>{mark}{field}\bigr]")

    def _add_prior(self, prior: PriorStatement, index: int, rank: int, mark: str) -> None:
        power = f"^{{{index}}}" if index > 1 else ""
        whose = {"_{u}": "the rows' prior", "_{v}": "the columns' prior"}.get(mark, "the prior")
        if prior.communities:
            law = rf"x = e_{{c}} - 1/{rank},\ c \text{{ uniform on }} 1, \dots, {rank}"
        elif rank > 1:
            law = rf"x \in \mathbb{{R}}^{{{rank}}} \text{{ with independent entries from {whose}}}"
        else:
            law = rf"x \text{{ drawn from {whose}}}"
        self.add("<X>", rf"x{power},\qquad {law}")


def spiked_equations(spike: Spike, parameters: Sequence[sp.Symbol]) -> str:
    """Return the spectral threshold, the denoiser, the state evolution and the potential as an ``align*``."""
    rows = _Rows(Displays(parameters, Probe()))
    taken = {symbol.name for symbol in parameters}
    gamma = sp.Symbol(next(name for name in chain(["gamma"], (f"gamma_{i}" for i in count())) if name not in taken))
    rows.add_value(r"\gamma_{\mathrm{spectral}}", spike.threshold)
    snr = "<lambda>"  # that of state evolution
    rows.add_value(snr, gamma ** (2 * spike.order) * spike.information)
    if spike.clipped is not None:
        snr = r"<lambda>_{\mathrm{clipped}}"
        rows.add_value(snr, gamma ** (2 * spike.order) * spike.clipped)
    marks = [""] if len(spike.sides) == 1 else ["_{u}", "_{v}"]
    for side, mark in zip(spike.sides, marks, strict=True):
        rows.add_side(side, spike.order, spike.rank, mark)
    trace = "{}" if spike.rank == 1 else r"\operatorname{{tr}}({})"
    if len(spike.sides) == 1:
        rows.add("<q>^{(<t> + 1)}", rf"<M>({snr} \, <q>^{{(<t>)}})")
        rows.add("<F>(<q>)", rf"<psi>(<lambda> <q>) - \frac{{<lambda>}}{{4}} {trace.format('<q>^{2}')}")
        return rows.page.display()
    rows.add_value("<alpha>", spike.aspect)
    rows.add("<q>_{v}^{(<t>)}", rf"<M>_{{v}}({snr} \, <q>_{{u}}^{{(<t>)}})")
    rows.add("<q>_{u}^{(<t> + 1)}", rf"<M>_{{u}}(<alpha> {snr} \, <q>_{{v}}^{{(<t>)}})")
    sides = "<psi>_{u}(<alpha> <lambda> <q>_{v}) + <alpha> <psi>_{v}(<lambda> <q>_{u})"
    rows.add("<F>(<q>_{u}, <q>_{v})", rf"{sides} - \frac{{<alpha> <lambda>}}{{2}} {trace.format('<q>_{u} <q>_{v}')}")
    return rows.page.display()


def add_single_index_evolution(page: Displays, side: Side) -> None:
    """Add the two denoisers of GAMP, its state evolution at α = n/d, and the potential."""
    rows = _Rows(page)
    rows.add_side(side, index=1, rank=1)
    smoothed, arguments = r"<Z>_{\mathrm{out}}", "(y, <omega>, <V>)"
    rows.add(smoothed + arguments, r"<E>\bigl[<p>(y \mid w = <omega> + \sqrt{<V>} \, <G>)\bigr]")
    rows.add(r"<eta>_{\mathrm{out}}" + arguments, rf"\partial_{{<omega>}} \log {smoothed}{arguments}")
    rows.add("<V>", rf"<E>[x^{{2}}] - <q>,\qquad <omega> \sim \mathcal{{N}}(0, <q>),\qquad y \sim {smoothed}")
    rows.add("<J>(<q>)", rf"<E>\bigl[<eta>_{{\mathrm{{out}}}}{arguments}^{{2}}\bigr]")
    rows.add(
        "<q>^{(<t> + 1)}", r"<M>(<alpha> <J>(<q>^{(<t>)})),\qquad <alpha> = n/" + page.letter("d", r"\mathrm{dim}")
    )
    labels = rf"<alpha> \, <E>\bigl[\log {smoothed}{arguments}\bigr]"
    rows.add("<F>(<q>, <a>)", rf"<psi>(<a>) - \frac{{<a> <q>}}{{2}} + {labels}")
