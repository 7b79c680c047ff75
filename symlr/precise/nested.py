"""The nodes for expressions that bind a variable: sums, integrals, implicit roots, and sums over all roots.

A node is a function from one evaluation, `run`, to a number, and tells `run` the bits that it has lost (`rounding`).
Each of these has a *body*, a function of its own variable, and hands it to one numerical method:

    Σ_n φ(y + n)             the density of mod(Z, 1)        `series.add_up`
    ∫ φ(u) du, up to y       a distribution function         `quadrature.integrate`
    u with u + tanh(u) = y   a preimage                      `roots.solve_monotone`
    Σ f(u) over h(u) = y     the density of Z + 2 sin(Z)     `turning.over_preimages`
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from symlr.precise.context import NoConvergenceError, Real, between, magnitude, mp
from symlr.precise.quadrature import Peak, integrate
from symlr.precise.roots import solve_monotone
from symlr.precise.rounding import Evaluation, Node, cancelled
from symlr.precise.series import LOST_BITS, add_up
from symlr.precise.turning import MonotonePieces, over_preimages

_GUARD_DIGITS = 12  # an integral drops the digits of `rounding.GUARD`, since its cost grows fast with precision
_LEAST_DIGITS = 15  # of an integral, so that it is never worse than a double
_ORDINARY_BITS = 30  # a root outside 2**-30 to 2**30 is not reused as a first guess


class _Function(Protocol):
    """What is needed here of a `PreciseFunction`."""

    def __call__(self, *point: Real) -> Sequence[Real]: ...

    def near_root(self, target: Real, start: Real, lo: Real, hi: Real, *outer: Real) -> Real: ...


class Body(NamedTuple):
    """The expressions under a sum, an integral or a root."""

    function: _Function  # of the bound variable, and then of the outer ones
    outer: Sequence[Node]  # the outer variables that they hold

    def at(self, run: Evaluation) -> Callable[[Real], Sequence[Real]]:
        """Return them as a function of the bound variable alone, with the others as they are in `run`."""
        function, values = self.function, [node(run) for node in self.outer]
        return lambda variable: function(variable, *values)


def sums(terms: Body, first: Node, last: Node, peaks: Sequence[Peak]) -> Node:
    """Return a node whose value is a list: the total of each of several sums over one range."""

    def node(run: Evaluation) -> list[Real]:
        totals, moduli = add_up(terms.at(run), first(run), last(run), peaks)
        pairs = zip(totals, moduli, strict=True)
        return [cancelled(total, magnitude(modulus), run, LOST_BITS) for total, modulus in pairs]

    return node


def integral(integrand: Body, lo: Node, hi: Node, peaks: Sequence[Peak]) -> Node:
    """Return the node of an integral, which is nan where quadrature does not settle."""

    def node(run: Evaluation) -> Real:
        a, b = lo(run), hi(run)
        if a == b:
            return mp.zero
        digits = max(_LEAST_DIGITS, mp.dps - _GUARD_DIGITS)
        try:
            (total,) = integrate(integrand.at(run), min(a, b), max(a, b), peaks, digits)
        except NoConvergenceError:
            return mp.nan
        return total if a < b else -total

    return node


def root(map_and_slope: Body, target: Node, lo: Node, hi: Node) -> Node:
    """Return the node of the u between `lo` and `hi` with h(u) = `target`. The body gives h and h′."""
    is_rising: bool | None = None
    guess: Real | None = None  # the last root: a quadrature asks for its neighbour next

    def node(run: Evaluation) -> Real:
        nonlocal is_rising, guess
        y, a, b, h = target(run), lo(run), hi(run), map_and_slope.at(run)
        if is_rising is None or map_and_slope.outer:  # with outer variables, h itself changes
            is_rising = h(between(a, b, 0.3))[0] < h(between(a, b, 0.7))[0]
        start = guess if guess is not None and a < guess < b else between(a, b)
        start = map_and_slope.function.near_root(y, start, a, b, *(variable(run) for variable in map_and_slope.outer))
        u, slope = solve_monotone(h, y, a, b, is_rising, start)
        if y and u and mp.isfinite(u):
            run.lose(_lost_in_root(y, u, slope))
        is_ordinary = mp.isfinite(u) and abs(magnitude(u)) < _ORDINARY_BITS
        guess = u if is_ordinary else None
        return u

    return node


def sum_over_roots(term: Body, pieces: MonotonePieces, target: Node, peaks: Sequence[Peak]) -> Node:
    """Return the node of Σ term(u) over all u with h(u) = `target`, where h has these monotone pieces."""

    def node(run: Evaluation) -> Real:
        y, f, terms = target(run), term.at(run), []
        try:
            for u, slope, value in over_preimages(pieces, y, lambda u: f(u)[0], peaks):
                terms.append(value)
                run.lose(_lost_in_root(y, u, slope))
        except NoConvergenceError:
            return mp.nan
        return cancelled(mp.fsum(terms), max(map(magnitude, terms), default=-mp.inf), run, LOST_BITS)

    return node


def _lost_in_root(y: Real, u: Real, slope: Real) -> float:
    """Return the bits lost in solving h(u) = y, whose condition number is y/(u h′(u)).

    They count twice. The condition number is large next to a turning point. A density divides by h′(u) there, which is
    small, and so loses as many bits once more.
    """
    if not slope or not u:
        return mp.prec
    return 2 * (magnitude(y) - magnitude(slope * u))
