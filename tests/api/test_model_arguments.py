"""A model takes the arguments of its channel, as the commands take its flags."""

import pytest

import symlr


@pytest.mark.parametrize(
    ("channel", "information"),
    [
        ({"fisher": "z + w", "noise": "normal(0, 2)"}, 1 / 4),
        ({"fisher": "z + w", "noise": "exp(-abs(z)/3)", "time_limit": 30, "max_order": 2}, 1 / 9),
        ({"h": "3*z", "noise": "logistic"}, 1 / 3),
        ({"likelihood": "poisson(4 + w)"}, 1 / 4),
    ],
)
def test_a_model_derives_its_own_channel(channel, information):
    assert symlr.SpikedModel(**channel, prior="normal").thresholds().spectral == pytest.approx(information**-0.5)


def test_phases_derives_its_own_channel():
    noisy = symlr.phases("z + w", noise="normal(0, s)", prior="rademacher", vary="s=1,3")
    assert noisy.spectral == pytest.approx([1, 3])
    counted = symlr.phases(likelihood="poisson(m + w)", assume="m > 0", prior="rademacher", vary="m=4,9")
    assert counted.spectral == pytest.approx([2, 3])


MODELS = {
    "derive": symlr.derive,
    "spiked": lambda source, **keywords: symlr.SpikedModel(source, **keywords).fisher,
    "single index": symlr.SingleIndexModel,
    "ensemble": lambda source, **keywords: symlr.Ensemble(teacher=source, **keywords),
}


@pytest.fixture(scope="module")
def fisher():
    return symlr.derive("z + w", noise="normal(0, s)", time_limit=50)


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_every_model_takes_a_channel_in_every_form(make, fisher):
    forms = [make(fisher), make(fisher.channel), make(None, h="z", noise="normal(0, s)")]
    assert {repr(model) for model in forms} == {repr(make("z + w", noise="normal(0, s)"))}
    assert list(forms[0].parameters) == ["s"]
    with pytest.raises(symlr.InputError, match="already derived, so it takes no noise"):
        make(fisher, noise="cauchy")
    with pytest.raises(symlr.InputError, match="already a Channel, so it takes no discrete"):
        make(fisher.channel, discrete=True)
    with pytest.raises(TypeError, match="'nosie'"):
        make("z + w", nosie="cauchy")
    with pytest.raises(symlr.InputError, match=r"no parameter 't'\. The parameters are s"):
        forms[0].subs(t=1)
    with pytest.raises(symlr.InputError, match="subs takes names"):
        forms[0].subs("s")


def test_a_teacher_may_be_a_typed_mass():
    typed = symlr.SingleIndexModel(likelihood="exp(w*y)/(1 + exp(w))", support="0,1", discrete=True)
    named = symlr.SingleIndexModel("binomial(1, sigmoid(w))")
    assert typed.predict(2).mmse == pytest.approx(named.predict(2).mmse, rel=1e-8)


def test_a_derived_channel_is_derived_again_only_under_other_limits(fisher):
    assert symlr.derive(fisher) is fisher
    assert symlr.SpikedModel(fisher, noise=None, prior="bernoulli(rho)").subs(rho=0.1).fisher is fisher
    assert (symlr.derive(fisher, time_limit=70).time_limit, fisher.subs(s=2).time_limit) == (70, 50)
