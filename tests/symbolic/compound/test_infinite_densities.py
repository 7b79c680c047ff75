"""A density that is infinite at a point has a finite information, with several noises as with one."""

import pytest
from derive_support import derived

import symlr


@pytest.mark.parametrize("inner", ["cos(z + w)", "(z + w)**3"])
def test_dropout_keeps_its_share_of_the_information(inner):
    whole, dropped = derived(inner), derived(f"bernoulli(1/3)*{inner}")
    assert dropped.index == whole.index
    assert dropped.information_value == pytest.approx(whole.information_value / 3, rel=1e-10)
    assert dropped.score_at([-0.999, 0.4]) == pytest.approx(whole.score_at([-0.999, 0.4]), rel=1e-9)


def test_a_map_that_squeezes_the_tails_against_its_ends_loses_nothing():
    plain, squeezed = derived("z + w + logistic(0, 1)"), derived("tanh(z + w + logistic(0, 1))")
    assert squeezed.information_value == pytest.approx(plain.information_value, rel=1e-10)


def test_an_infinite_density_that_the_signal_moves_is_still_refused():
    with pytest.raises(symlr.IrregularChannelError, match="infinite"):
        symlr.derive("bernoulli(1/2)*(z**3 + w)")
