"""The smooth pieces of a function on the whole line: of a teacher in w, an activation in z, or a loss in h.

>>> from symlr.language.symbols import w
>>> pieces = line_pieces(sp.Max(0, 1 - w), w, Probe(), "The function")
>>> [tuple(piece) for piece in pieces]
[(-oo, 1, 1 - w), (1, oo, 0)]
>>> joined(pieces, w), inner_ends(pieces, Probe())
(Piecewise((1 - w, w < 1), (0, True)), (1,))

With free parameters, the pieces are found at the probe's values of them. `require_settled` then makes sure that other
values would give the same pieces.
"""

from collections.abc import Sequence

import sympy as sp

from symlr.errors import InputError, UndecidedError
from symlr.language.functions import indicator
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.maps.smooth import SWITCHES, Piece, is_defined, smooth_pieces, with_floors
from symlr.symbolic.probe import Probe


def line_pieces(formula: sp.Expr, u: sp.Symbol, probe: Probe, what: str) -> list[Piece]:
    """Return the smooth pieces in order, refusing a formula that is not real everywhere. `what` names it."""
    pieces = smooth_pieces(Piece(-sp.oo, sp.oo, with_floors(formula)), u, probe)
    for piece in pieces:
        if any(floor.has(u) for floor in piece.formula.atoms(sp.floor)):
            raise UndecidedError(f"{what} has infinitely many pieces. Bound what floor rounds, with min and max.")
        if not is_defined(piece, u, probe):
            raise InputError(f"{what} is not a real number for {u} between {piece.lo} and {piece.hi}.")
    return pieces


def joined(pieces: list[Piece], u: sp.Symbol) -> sp.Expr:
    """Return consecutive pieces as one expression. The first and the last reach to infinity."""
    return sp.Piecewise(*((piece.formula, u < piece.hi) for piece in pieces[:-1]), (pieces[-1].formula, True))


def inner_ends(pieces: Sequence[Piece], probe: Probe) -> tuple[sp.Expr, ...]:
    """Return the points at which the pieces of some functions meet, in rising order and each once."""
    return tuple(probe.decide_sorted([piece.hi for piece in pieces if not piece.hi.is_infinite]))


def breaks_in(expressions: Sequence[sp.Expr], u: sp.Symbol, probe: Probe, what: str) -> tuple[sp.Expr, ...]:
    """Return the values of u at which a switch or a condition in u alone changes its formula.

    The expressions may hold other variables. For |y − |u − 1||, only the inner switch counts, and the result is 1.
    """
    switches = set()
    for node in sp.Tuple(*expressions).atoms(sp.Rel, *SWITCHES):
        if node.free_symbols == {u}:
            switches.add(indicator(node) if isinstance(node, sp.Rel) else node)
    pieces: list[Piece] = []
    for switch in sp.ordered(switches):
        pieces += line_pieces(switch, u, probe, what)
    return inner_ends(pieces, probe)


def require_settled(probe: Probe, parameters: list[sp.Symbol], constraints: Sequence[sp.Basic], what: str) -> None:
    """Refuse a result that was found at the probe's values of the parameters and might not hold at others.

    The pieces of max(z, a·z) rest on the sign of a − 1. The probe has logged that, and the error asks the user to
    assume it.
    """
    if not parameters:
        return
    # A root that was found by a numerical search holds at the probe's values alone. No assumption can mend that.
    searched = [e for e in probe.decisions.searched if e.has(*parameters)]
    open_signs = [e for e in probe.decisions.open_signs if e.has(*parameters) and not _has_one_sign(e, constraints)]
    if not (searched or open_signs):
        return
    doubt = (searched or open_signs)[0]
    advice = "give a value, with subs or --set"
    if not searched and doubt.free_symbols <= set(parameters):
        quantity = next(factor for factor in _factors(doubt) if not _has_one_sign(factor, constraints))
        if quantity.could_extract_minus_sign():
            quantity = -quantity
        advice += f", or the sign of {quantity}, as in assume='{quantity} > 0' (--assume)"
    names = ", ".join(str(parameter) for parameter in parameters if doubt.has(parameter))
    raise InputError(f"The shape of {what} depends on {names}: {advice}.")


def _factors(e: sp.Expr) -> list[sp.Expr]:
    """Return the factors of a product, without their powers."""
    return [factor.base if factor.is_Pow else factor for factor in sp.Mul.make_args(sp.factor_terms(e))]


def _has_one_sign(e: sp.Expr, constraints: Sequence[sp.Basic]) -> bool:
    """Whether the sign of each factor follows from the symbols' own signs, or from one of the inequalities."""
    changes = _changes_of_variable(constraints)
    for factor in _factors(e):
        forms = (sp.expand(factor.xreplace(change)) for change in changes)
        if not any(form.is_positive or form.is_negative for form in forms):
            return False
    return True


def _changes_of_variable(constraints: Sequence[sp.Basic]) -> list[dict[sp.Symbol, sp.Expr]]:
    """Return substitutions that tell sympy of one inequality each. The first is empty.

    sympy knows the signs of symbols, but no inequalities. So a < 1 becomes a = 1 − s, with a positive symbol s.
    """
    slack = sp.Dummy(positive=True)
    changes: list[dict[sp.Symbol, sp.Expr]] = [{}]
    for constraint in constraints:
        if not isinstance(constraint, sp.Rel) or isinstance(constraint, sp.Eq | sp.Ne):
            continue
        gap = constraint.gts - constraint.lts
        for symbol in gap.free_symbols:
            form = linear_form(gap, symbol)
            if form and form[0].is_nonzero:
                slope, intercept = form
                changes.append({symbol: (slack - intercept) / slope})
    return changes
