"""The exact results of a single-index model as equations to paste."""

import sympy as sp

from symlr.printing.latex.displays import Displays
from symlr.printing.latex.evolution import Side, add_single_index_evolution
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.channel.cases import Shown
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.fisher.derivation import Derivation


def teacher_equations(
    derivation: Derivation,
    exponents: tuple[int, int | None],
    zeta: Shown,
    spectral: tuple[Shown, sp.Expr, float | None] | None,
    side: Side,
) -> str:
    """Return both exponents and the first ζ_k. `spectral` holds T, and the threshold as a formula and as a number.

    The denoisers, the state evolution and the potential follow, for the prior of this `side`.
    """
    page = Displays([*derivation.statement.parameters, *side.prior.parameters], derivation.probe)
    generative, information = exponents
    page.row(r"k_{\mathrm{generative}}", str(generative))
    if information is not None:
        page.row(r"k_{\mathrm{information}}", str(information))
    power = sp.Rational(generative, 2)
    page.row(
        r"n_{\mathrm{efficient}}", page.letter("d", r"\mathrm{dim}") + (f"^{{{power}}}" if power > 1 else ""), r"\asymp"
    )
    page.equation(rf"\zeta_{{{generative}}}(y)", zeta)
    if spectral:
        (weights, ratio, value), name = spectral, r"\mathcal{T}(y)"
        if all(map(page.fits, weights.formulas if isinstance(weights, Cases) else [weights])):
            page.equation(name, weights)
        else:
            page.row(name, r"\frac{\zeta_{2}(y)}{1 + \zeta_{2}(y)}")
        name = r"\alpha_{\mathrm{spectral}}"
        if is_closed(ratio):
            page.equation(name, ratio)
        else:  # the integral would only repeat ζ₂
            number = "" if value is None else rf" \approx {page.tex(sp.Float(value, 7))}"
            page.row(name, r"1/\mathrm{E}[\zeta_{2}(Y)^{2}]" + number)
    add_single_index_evolution(page, side)
    return page.display()
