"""The smooth pieces of a function on the whole line."""

import sympy as sp

from symlr.errors import InputError, UndecidedError
from symlr.symbolic.maps.smooth import Piece, is_defined, smooth_pieces, with_floors
from symlr.symbolic.witness import Witness


def line_pieces(formula: sp.Expr, u: sp.Symbol, witness: Witness, what: str) -> list[Piece]:
    """Return the smooth pieces in order, refusing a formula that is not real everywhere. `what` names it."""
    pieces = smooth_pieces(Piece(-sp.oo, sp.oo, with_floors(formula)), u, witness)
    for piece in pieces:
        if any(floor.has(u) for floor in piece.formula.atoms(sp.floor)):
            raise UndecidedError(f"{what} has infinitely many pieces. Bound what floor rounds, with min and max.")
        if not is_defined(piece, u, witness):
            raise InputError(f"{what} is not a real number for {u} between {piece.lo} and {piece.hi}.")
    return pieces


def joined(pieces: list[Piece], u: sp.Symbol) -> sp.Expr:
    """Return consecutive pieces as one expression."""
    return sp.Piecewise(*((piece.formula, u < piece.hi) for piece in pieces[:-1]), (pieces[-1].formula, True))


def require_settled(witness: Witness, parameters: list[sp.Symbol], what: str) -> None:
    """Refuse a result that was found at sample values of the parameters and might not hold at others."""
    doubts = [e for e in (*witness.open_signs, *witness.searched) if e.has(*parameters)] if parameters else []
    if doubts:
        names = ", ".join(str(p) for p in parameters if doubts[0].has(p))
        raise InputError(f"The shape of {what} depends on {names}: give a value, with subs or --set.")
