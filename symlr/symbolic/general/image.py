"""Y = h(V), where V is any channel with a density and h is an arbitrary function, whose branches are unknown.

With q(·|w) the density of V, that of Y is its image P[q](y) = Σ q(u)/|h'(u)| over every u with h(u) = y: see
`Pushforward`. P is linear, so the derivatives in w pass through it. For V = Z + w under a density p this gives

    S = -P[p']/P[p],    I = ∫ P[p']²/P[p] dy.

The index is that of V, since a generic h cancels nothing. An even h sees only |V|, and has its index. The function h is
taken to have no constant piece.
"""

from dataclasses import replace
from typing import NamedTuple, NoReturn

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.arbitrary import Applied, ArbitraryFunction, functions_of
from symlr.language.channel import Statement
from symlr.language.symbols import parameters_of, w, y, z
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import multiply_out, reduced, tidy
from symlr.symbolic.channel.build import ChannelModel
from symlr.symbolic.channel.images import OutputIntegral, Pushforward
from symlr.symbolic.channel.strata import from_ratios
from symlr.symbolic.fisher.conditional import null_density
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.fisher.parameters import Analysis
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.maps.smooth import SWITCHES


class OuterMap(NamedTuple):
    """A channel that is written as Y = h(V)."""

    h: sp.Expr  # in y, which stands for V
    inner: Statement  # V
    functions: list[ArbitraryFunction]  # those in h whose branches are unknown

    @property
    def is_even(self) -> bool:
        """Whether h(-u) = h(u) follows from the assumptions."""
        return bool(reduced(replace_free(self.h, {y: -y}) - self.h) == 0)

    @property
    def folded(self) -> Statement:
        """The channel |V|."""
        return replace(self.inner, formula=sp.Abs(self.inner.formula))


def outer_map(statement: Statement) -> OuterMap | None:
    """Write the channel as h(V) if a function with unknown branches acts on its noise. Refuse it if that fails."""
    if statement.formula is None:
        return None
    noises = [law.variable for law in statement.noises]
    at_rest = functions_of(*_with_unknown_branches(statement.formula.xreplace({w: sp.S.Zero}), noises))
    calls = [call for call in _with_unknown_branches(statement.formula, noises) if call.function in at_rest]
    if not calls:
        return None
    inner = min((call.point for call in calls), key=lambda point: (sp.count_ops(point), sp.default_sort_key(point)))
    h = statement.formula.xreplace({inner: y})
    if h.has(z) and (line := linear_form(inner, z)):  # sympy has flattened V into a longer sum
        slope, offset = line
        h = multiply_out(h.xreplace({z: (y - offset) / slope}))
    has_constant_piece = any(not isinstance(switch, sp.Abs) for switch in h.atoms(*SWITCHES, sp.Mod, sp.ceiling))
    if h.has(w, *noises) or has_constant_piece:
        name = at_rest[0].name
        raise UndecidedError(
            f"The law of Y depends on where {name} rises and falls. symlr has a general formula only if Y is a smooth "
            f"function of one expression, as in {name}(z + w), or if you assume increasing({name}) or "
            f"decreasing({name})."
        )
    inside = replace(statement, formula=inner)
    constraints = tuple(c for c in statement.constraints if {*parameters_of(c)} <= {*inside.parameters})
    return OuterMap(h, replace(inside, constraints=constraints), at_rest)


def _with_unknown_branches(formula: sp.Expr, noises: list[sp.Symbol]) -> list[Applied]:
    """Return the calls on a noise that are not assumed to be monotone."""
    calls = [call for call in formula.atoms(Applied) if call.point.has(*noises)]
    return [call for call in calls if call.order or not call.function.direction]


class ImageDerivation(Derivation):
    """The derivation of Y = h(V) from that of V. It has an index and formulas, but no strata.

    Attributes
    ----------
    outer, inner
        The map h, and the analysis of V.
    """

    def __init__(self, statement: Statement, outer: OuterMap, inner: Analysis, leading: Derivation) -> None:
        """`leading` is the derivation that has the index: that of V, or for an even h that of |V|."""
        self.typed = self.statement = statement
        self.outer, self.inner = outer, inner
        self.index, self.vanishing = leading.index, leading.vanishing
        self.broken_assumption = None
        own = inner.derivation
        if any(stratum.discrete for stratum in own.strata):
            raise UndecidedError(f"The argument of {outer.functions[0].name} must have a density, and no atoms.")
        from_h = dict.fromkeys(statement.parameters, sp.S.One)  # no decision rests on these
        self.probe = own.probe.extended({**from_h, **own.probe.values})
        self.model = ChannelModel(self.probe, [], law_at=self.refuse, find_law=lambda: None)
        self._density = null_density(own).piecewise()
        self._g = from_ratios(lambda order: self.image(order) / self.image(0), sp.S)

    def refuse(self, *arguments: object) -> NoReturn:
        """Refuse a request that needs the strata."""
        name = self.outer.functions[0].name
        raise UndecidedError(f"This needs the branches of {name}. Give it a formula, or assume increasing({name}).")

    strata = scores = scores_in_y = information = property(refuse)

    def image(self, order: int) -> sp.Expr:
        """Return the derivative of p(y|w) of this order at w = 0, which is P[q r_n]."""
        if 0 < order < self.index:
            return sp.S.Zero
        density = self._density * self._ratio(order)
        if density.has(sp.DiracDelta):
            raise UndecidedError(f"A kink of the density puts a delta function into the order {order}.")
        constant, rest = tidy(density).as_independent(y, as_Add=False)
        return constant * Pushforward.of(self.outer.h, rest, y, y)

    def _ratio(self, order: int) -> sp.Expr:
        """Return r_n of V from its g_n, as a moment comes from the cumulants."""
        ratios = [sp.S.One]
        for n in range(order):
            ratios.append(sp.Add(*(sp.binomial(n, j) * self.inner.g(j + 1) * ratios[n - j] for j in range(n + 1))))
        return ratios[order]

    def g_in_y(self, order: int) -> sp.Expr:
        """Return g_n of Y."""
        return self._g(order)

    def mean_square(self, order: int) -> sp.Expr:
        """Return E[(g_k/k!)²] as an integral over the outputs."""
        integrand = self.image(0) * (self.g_in_y(order) / sp.factorial(order)) ** 2
        constant, rest = integrand.as_independent(y, as_Add=False)
        return constant * OutputIntegral(rest, (y, -sp.oo, sp.oo))
