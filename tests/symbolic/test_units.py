"""The units and the origin of y, and the units of w, change no verdict on a channel."""

import random

import pytest
from derive_support import derived

import symlr

CHANNELS = [
    ("z + w", "laplace"),
    ("abs(z + w)", "normal"),
    ("z + w", "gamma(6)"),
    ("tanh(z + w)", "logistic"),
    ("z*exp(w)", "exponential"),
    ("relu(z + w)", "student(4)"),
    ("floor(z + w)", "logistic"),
]


@pytest.mark.parametrize(("channel", "noise"), CHANNELS)
def test_an_affine_change_of_y_keeps_the_index_the_information_and_the_warnings(channel, noise):
    rng, plain = random.Random(channel + noise), derived(channel, noise=noise)
    for _ in range(2):
        decades = rng.randint(-30, 30)
        scale, origin = f"{rng.choice([-3, 7])}e{decades}", f"{rng.choice([-2, 5])}e{decades + rng.randint(-3, 12)}"
        changed = derived(f"{scale}*({channel}) + ({origin})", noise=noise)
        assert (changed.index, len(changed.warnings)) == (plain.index, len(plain.warnings))
        assert changed.information_value == pytest.approx(plain.information_value, rel=1e-12)


@pytest.mark.parametrize("noise", ["normal", "laplace"])
def test_a_huge_factor_on_the_signal_scales_the_information(noise):
    assert derived("z + 1e100*w", noise=noise).information_value == pytest.approx(1e200)


@pytest.mark.parametrize("channel", ["z + w", "1e27*(z + w)", "z + 1e40*w", "z + 1e100*w", "z + 1e-40*w"])
def test_a_moving_jump_is_seen_in_any_units(channel):
    """The two jumps leave the score's mean at zero, so no other check would notice them."""
    with pytest.raises(symlr.IrregularChannelError, match="moves with w"):
        derived(channel, noise="normal(0, 1)/2 + uniform(-1, 1)/2")


def test_a_count_that_is_almost_always_zero_has_a_finite_information():
    assert derived(likelihood="poisson(1e-60*exp(w))").information_value == pytest.approx(1e-60, abs=0)
