"""The parts of the engine for several noises, each against a law that is known by other means."""

import pytest
import sympy as sp
from scipy import integrate, stats

from symlr.language.channel import read_channel
from symlr.language.symbols import w, y
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.compound.combining import combined
from symlr.symbolic.compound.marginal import marginal
from symlr.symbolic.compound.model import compound_model
from symlr.symbolic.compound.regions import Given, regions
from symlr.symbolic.compound.superposition import superposed
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.maps.translates import n
from symlr.symbolic.probe import Probe

R = sp.Rational


@pytest.mark.parametrize(
    ("channel", "noise", "is_left_compound"),
    [
        ("abs(z + u + w)", "u ~ normal", False),
        ("abs(z + u + w) + u", "u ~ normal", True),
        ("(z + u)*exp(w)", "z ~ exponential(2), u ~ gamma(3, 1/2)", False),
        ("(z + u)*exp(w)", "z ~ exponential(2), u ~ gamma(3, 2)", True),
    ],
)
def test_noises_combine_only_if_they_act_through_a_sum_with_a_name(channel, noise, is_left_compound):
    assert combined(read_channel(channel, noise=noise)).is_compound == is_left_compound


def test_regions_end_where_a_decision_changes_and_pass_on_the_others():
    u, a = Given("u", real=True), sp.Symbol("a", real=True)
    probe = Probe({a: R(3)})
    found = regions(u, -sp.oo, sp.oo, lambda at: at.decide_sign(u**2 - 4) * at.decide_sign(a - 1), probe)
    assert [tuple(region) for region in found] == [(-sp.oo, -2, 1), (-2, 2, -1), (2, sp.oo, 1)]
    assert probe.decisions.open_signs == [a - 1]


@pytest.mark.parametrize("signal", [R(-1, 2), R(2, 3)])
def test_a_law_whose_corners_swap_at_zero_is_right_on_both_sides(signal):
    statement = combined(read_channel("u + v*exp(w)", noise="u ~ uniform(0, 1), v ~ uniform(0, 1)"))
    density = compound_model(statement, Probe()).law.cases.piecewise()
    narrow, wide = sorted([1, float(sp.exp(signal))])
    trapezoid = stats.trapezoid(narrow / (narrow + wide), wide / (narrow + wide), scale=narrow + wide)
    for output in (R(1, 5), R(4, 5), R(3, 2), R(5, 2)):
        assert float(density.subs({w: signal, y: output})) == pytest.approx(trapezoid.pdf(float(output)))


def test_lattices_that_share_some_values_are_added_value_by_value():
    def multiples(of):
        return Lattice(y / of, sp.S.Zero, sp.oo, of * n, n, R(1, of) ** (y / of))

    total = superposed(Cases(atoms=(Atom(R(4), R(1, 7)),), lattices=(multiples(2), multiples(3))), Probe())
    for value in range(40):
        expected = sum(R(1, of) ** (value // of) for of in (2, 3) if value % of == 0) + R(int(value == 4), 7)
        masses = [atom.formula for atom in total.atoms if atom.value == value]
        for lattice in total.lattices:
            step = lattice.index.subs(y, value)
            if step.is_Integer and lattice.first <= step <= lattice.last:
                masses.append(lattice.formula.subs(y, value))
        assert masses == ([expected] if expected else [])


def test_lattices_that_share_values_by_no_rule_are_refused():
    counts, squares = Lattice(y, sp.S.Zero, sp.oo, n, n), Lattice(sp.sqrt(y), sp.S.Zero, sp.oo, n**2, n)
    with pytest.raises(EndlessError, match="share values"):
        superposed(Cases(lattices=(counts, squares)), Probe())


def test_an_integral_is_differentiated_across_a_singular_end_that_moves():
    u = sp.Symbol("u", real=True)
    derivative = marginal(sp.exp(-u) / sp.sqrt(w - u), u, sp.S.Zero, w).diff(w)

    def value(end):
        return integrate.quad(lambda x: stats.expon.pdf(x), 0, end, weight="alg", wvar=(0, -0.5))[0]

    assert float(Probe({w: R(2)}).value(derivative)) == pytest.approx((value(2.0001) - value(1.9999)) / 2e-4, rel=1e-6)
