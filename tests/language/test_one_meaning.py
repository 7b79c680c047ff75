"""A text has one law as a channel, a noise, a prior, a likelihood and a teacher, or is refused with both spellings."""

import random

import numpy as np
import pytest
import sympy as sp
from click.testing import CliRunner
from scipy import integrate, stats
from sympy.stats import Normal, Poisson

import symlr
from symlr import Channel
from symlr.cli import main
from symlr.language.ambiguity import DRAWS, MIXTURE, TwoReadingsError
from symlr.language.prior import read_prior
from symlr.symbolic.prior import ExactPrior

# What each role makes of a text, in a form that can be compared.
ROLES = {
    "channel": lambda text: str(Channel(text)),
    "noise": lambda text: str(Channel("z + w", noise=text)),
    "prior": lambda text: str(read_prior(text)),
    "likelihood": lambda text: str(Channel(likelihood=text)),
    "teacher": lambda text: str(symlr.SingleIndexModel(text).teacher),
}


def information(channel=None, **arguments):
    return symlr.derive(channel, **arguments).information_value


def spellings(read, text):
    with pytest.raises(TwoReadingsError) as refusal:
        read(text)
    assert refusal.value.exit_status == 2
    assert all(spelling in str(refusal.value) for spelling in refusal.value.spellings.values())
    return refusal.value.spellings


def second_moment(prior):
    return ExactPrior(read_prior(prior)).moment(2)


@pytest.mark.parametrize(
    ("noise", "expected"),
    [
        ("2*normal(0, 1)", 1 / 4),
        ("normal(0, 1)/2", 4),
        ("sqrt(2)*laplace", 1 / 2),
        ("1 - 3*gamma(4, 1)", 1 / 18),
        ("exp(normal(0, 1))", 2 * np.e**2),
        ("normal - normal(0, 2)", 1 / 5),
        ("draws(normal(0, 1) + normal(0, 2))", 1 / 5),
        ("2*mixture(normal(-1, 1)/2 + normal(1, 1)/2)", 0.5504004907933272 / 4),
    ],
)
@pytest.mark.filterwarnings("ignore:The score has")
def test_a_formula_in_laws_is_a_noise_made_of_draws(noise, expected):
    assert information("z + w", noise=noise) == pytest.approx(expected, rel=1e-12)


def test_a_free_scale_is_kept():
    assert symlr.derive("z + w", noise="s*normal(0, 1)").information == sp.Symbol("s") ** -2


def test_a_declared_formula_is_one_draw_wherever_it_is_used():
    assert information("z + w + u", noise="z ~ 2*normal, u ~ z + normal") == pytest.approx(1 / 17)


@pytest.mark.parametrize(
    ("prior", "moment"),
    [
        ("2*normal(0, 1)", 4),
        ("2*bernoulli(1/2) - 1", 1),
        ("1 + poisson(2)", 11),
        ("1 - exponential(1/2)", 5),
        ("2*uniform(0, 1) - 1", sp.Rational(1, 3)),
        ("3*rademacher", 9),
        ("bernoulli(1/10)*(1 + 2*normal(0, 1))", sp.S.Half),
        ("binomial(3, 1/2)**2", sp.Rational(33, 2)),
        ("draws(rademacher + normal(0, 2))", 5),
        ("point(0)/2 + draws(2*student(6))/2", 3),
    ],
)
def test_a_formula_in_laws_is_a_prior_made_of_draws(prior, moment):
    assert second_moment(prior) == moment
    assert symlr.SpikedModel("z + w", prior=prior).thresholds().spectral == pytest.approx(1 / moment)


@pytest.mark.parametrize("prior", ["abs(normal(0, 1))", "normal(0, 1)*normal(0, 1)", "normal(laplace, 1)"])
def test_a_prior_whose_law_needs_an_integral_is_refused(prior):
    with pytest.raises(symlr.InputError, match="type its density"):
        read_prior(prior)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"likelihood": "poisson(exp(w))/2 + normal(0, 1)/2"}, 1 / 2),
        ({"likelihood": "sigmoid(w)*normal(0, 1) + sigmoid(-w)*point(0)"}, 1 / 4),
        ({"likelihood": "point(0)/4 + 3/4*draws(1 + poisson(exp(w)))"}, 3 / 4),
        ({"likelihood": "2*bernoulli(sigmoid(w)) - 1"}, 1 / 4),
        ({"likelihood": "normal(w, 1)/Phi(w)", "support": "0,oo"}, 1 - 2 / np.pi),
        ({"likelihood": "normal(w, 1)*(y > 0)/Phi(w)"}, 1 - 2 / np.pi),
        ({"likelihood": "categorical(sigmoid(w), (1 - sigmoid(w))/3, 2*(1 - sigmoid(w))/3)"}, 1 / 4),
        ({"channel": "z*exp(w)", "noise": "draws(-2*normal)", "noise_support": "0,oo"}, 2),
        ({"channel": "u*normal(w, 1) + (1 - u)*point(0)", "noise": "u ~ bernoulli(1/3)"}, 1 / 3),
        ({"channel": "rademacher*(z + w)"}, 1 / 2),
        ({"channel": "z + w*gamma(3)"}, 4),
    ],
)
def test_mixtures_densities_and_draws_with_one_reading(arguments, expected):
    assert information(**arguments) == pytest.approx(expected, rel=1e-12)


def test_the_two_spellings_give_the_two_laws():
    def density(z):
        return (stats.norm.pdf(z) + stats.norm.pdf(z, scale=2)) / 2

    def slope(z):
        return -z * (stats.norm.pdf(z) + stats.norm.pdf(z, scale=2) / 4) / 2

    mixed = integrate.quad(lambda z: slope(z) ** 2 / density(z), -30, 30)[0]
    as_noise = spellings(ROLES["noise"], "normal(0, 1) + normal(0, 2)")
    assert information("z + w", noise=as_noise[MIXTURE]) == pytest.approx(mixed)
    assert information("z + w", noise=as_noise[DRAWS]) == pytest.approx(1 / 5)
    as_channel = spellings(Channel, "w + normal(0, 1)/2 + normal(0, 2)/2")
    assert information(as_channel[MIXTURE]) == pytest.approx(mixed)
    assert information(as_channel[DRAWS]) == pytest.approx(4 / 5)
    as_prior = spellings(read_prior, "normal(0, 1) + normal(0, 2)")
    assert (second_moment(as_prior[MIXTURE]), second_moment(as_prior[DRAWS])) == (sp.Rational(5, 2), 5)


@pytest.mark.parametrize(
    ("roles", "text"),
    [
        ("noise prior likelihood", "normal(0, 1) + normal(0, 2)"),
        ("noise prior likelihood", "p*normal(0, 1) + q*normal(0, 2)"),
        ("noise prior likelihood", "2*normal(0, 1) - normal(0, 1/2)"),
        ("noise prior likelihood", "1 + 0.9*normal(0, 1) + 0.1*normal(0, 5)"),
        ("noise likelihood", "abs(normal(0, 1))/2 + abs(normal(0, 2))/2"),
        ("noise prior likelihood", "bernoulli(1/3)/2 + 1/4"),
        ("noise prior likelihood", "normal(0, 1)*gamma(3) + 1"),
        ("noise", "z ~ laplace + normal"),
        ("channel teacher", "normal(w, 1)/2 + normal(w, 2)/2"),
        ("channel teacher", "((normal(w, 1) + normal(w, 2))/2)"),
        ("channel teacher", "p*normal(0, 1) + w + (1 - p)*normal(0, 2) + laplace"),
        ("channel teacher", "2*(0.9*normal(w, 1) + 0.1*cauchy)"),
        ("channel teacher likelihood", "abs(w + normal/2 + laplace/2) + exp(1)*(normal + normal(0, 2))/(2*exp(1))"),
        ("channel teacher likelihood", "poisson(exp(w + normal/2 + laplace/2))"),
        ("channel teacher likelihood", "0.3*point(0) + 0.7*(1 + poisson(exp(w)))"),
        ("channel teacher", "w + gamma(3)"),
        ("channel teacher", "gamma(exp(w))"),
        ("channel teacher", "exp(w)*gamma(3)"),
        ("channel teacher likelihood", "bernoulli(e + (1 - 2*e)*Phi(w))"),
        ("noise prior", "normal(0, sqrt(e)**3)"),
    ],
)
def test_two_readings_are_refused_and_each_spelling_works(roles, text):
    for role in roles.split():
        shown = spellings(ROLES[role], text)
        if role == "prior" and "gamma" in text:  # the product of two draws is no prior
            assert list(shown) == ["the function"]
            continue
        first, second = map(ROLES[role], shown.values())
        assert first != second


def test_a_bracket_in_a_mixture_is_spelled_as_one_member():
    shown = spellings(ROLES["likelihood"], "0.3*point(0) + 0.7*(1 + poisson(exp(w)))")
    assert information(likelihood=shown[MIXTURE]) == pytest.approx(0.7)


def test_a_scaled_law_beside_a_support_is_refused():
    def read(text):
        return str(Channel("z + w", noise=text, noise_support="-1,1"))

    assert list(map(read, spellings(read, "2*normal").values())) == [read("normal"), read("normal(0, 2)")]


def test_a_teacher_is_the_law_that_it_spells():
    def error(**teacher):
        return symlr.Ensemble("square", **teacher).predict(0.1, n_over_d=2, p_over_n=0.5).test_error_1[0]

    text = "normal(w, 1)/2 + normal(w, 2)/2"
    assert error(teacher=f"mixture({text})") == pytest.approx(error(teacher="w + sqrt(5/2)*z"))
    assert error(teacher=f"draws({text})") == pytest.approx(error(teacher="w + sqrt(5/4)*z"))
    signs = error(teacher="sign(w + z)")
    for teacher in ("bernoulli(Phi(w))", "((bernoulli(Phi(w))))", Channel("bernoulli(Phi(w))")):
        assert error(teacher=teacher) == pytest.approx(signs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"channel": "z + w*gelu"}, "gelu is a function"),
        ({"channel": "z + w + chi2"}, "An argument is missing"),
        ({"channel": "w + mixture(normal + laplace)"}, "add up to 2"),
        ({"channel": "mixture(w + normal)"}, "weighted sum of laws"),
        ({"channel": "z + w", "noise": "2*normal(w, 1)"}, "cannot hold w"),
        ({"channel": "z + w", "noise": "exp(-t**2)", "noise_support": "0,1"}, "t would have no effect"),
        ({"likelihood": "pi*point(0) + (1 - pi)*poisson(exp(w))"}, "another name"),
        ({"likelihood": "min(poisson(exp(w)), 3)", "support": "0,oo"}, "leave out support"),
        ({"likelihood": "categorical(1/2 + w, 1/3)"}, "sum to"),
    ],
)
def test_slips_are_named(arguments, message):
    with pytest.raises(symlr.InputError, match=message):
        symlr.derive(**arguments)


@pytest.mark.parametrize("name", ["z2", "z_2", "Z1", "w2", "w_1"])
def test_a_numbered_variable_needs_a_value_or_an_assumption(name):
    uses = [
        lambda: symlr.derive(f"z + w + {name}"),
        lambda: symlr.derive("z + w", noise=f"normal({name}, 1)"),
        lambda: symlr.derive(likelihood=f"poisson(exp(w + {name}))"),
        lambda: symlr.SpikedModel("z + w", prior=f"normal(0, {name})").thresholds(),
        lambda: symlr.Ensemble("square", teacher=f"w + {name}").latex(),
    ]
    for use in uses:
        with pytest.raises(symlr.InputError, match=f"{name} .*could be a variable or a constant|{name} has no value"):
            use()
    assert information(Channel(f"z + {name}*w").subs({name: 2})) == 4
    assert symlr.derive(f"z + {name}*w", assume=f"{name} != 0").information == sp.Symbol(name) ** 2
    assert information(f"z + w + {name}", noise=f"{name} ~ normal") == 1 / 2


@pytest.mark.parametrize(
    "command",
    [
        ["derive", "z + w + z2"],
        ["predict", "z + w", "--prior", "normal(0, z2)"],
        ["ensemble", "--loss", "square", "--teacher", "w + z2"],
    ],
)
def test_the_command_takes_the_value_later(command):
    assert CliRunner().invoke(main, command).exit_code == 2
    assert CliRunner().invoke(main, [*command, "--set", "z2=1"]).exit_code == 0


def test_sympy_variables_are_never_merged():
    w, z, x = sp.symbols("w z X")
    assert information(w + z + Normal("X", 0, 1)) == 1 / 2
    assert information(w + Normal("X", 0, 1) + Normal("U", 0, 2)) == pytest.approx(1 / 5)
    assert symlr.derive(x * w + Normal("X", 0, 1)).information == x**2
    for channel in (
        w + Normal("X", 0, 1) + Normal("X", 0, 2),
        w + z + Normal("z", 0, 2),
        x * w + z + Normal("X", 0, 1),
    ):
        with pytest.raises(symlr.InputError, match="its own name"):
            Channel(channel)
    with pytest.raises(symlr.InputError, match="where a constant is needed"):
        Channel(likelihood=Poisson("Y", sp.exp(w + Normal("X", 0, 1))))


def random_text(rng, centre):
    """Return a formula in laws, with ``[`` and ``]`` wherever brackets may be added."""

    def law():
        texts = [f"normal([{centre}], 2)", f"laplace({centre}, [1])", f"gamma(3 + {centre})", "rayleigh", "rademacher"]
        return f"[{rng.choice([*texts, f'bernoulli(sigmoid({centre}))', f'poisson([e]**{centre})', 'beta(2, 3)'])}]"

    forms = ["L", "L", "[2*L]", "[L/2] - 1", "[L/2] + [L/2]", "(L + L)/2", "[[p*L] + [(1 - p)*L]]", "L + L", "abs([L])"]
    forms += ["[1 + [L/3]] + [2*L/3]", "[L*L]", "mixture([[L/4] + 3*L/4])", "draws([L/2 + L/2])"]
    first, *rest = rng.choice(forms).split("L")
    return "[" + first + "".join(law() + words for words in rest) + "]"


@pytest.mark.parametrize("role", ROLES)
def test_brackets_change_no_meaning(role):
    def meaning(text):
        try:
            return ROLES[role](text)
        except TwoReadingsError:
            return "two readings"
        except symlr.InputError:
            return "refused"

    rng, meanings = random.Random(role), set()
    for _ in range(24):
        text = random_text(rng, "1" if role in ("noise", "prior") else "w")
        bare = meaning(text.replace("[", "").replace("]", ""))
        assert meaning(text.replace("[", "(").replace("]", ")")) == bare, text
        meanings.add(bare)
    assert "two readings" in meanings and len(meanings) > 6


@pytest.mark.parametrize("seed", range(9))
def test_a_law_is_the_same_as_a_noise_and_as_a_draw(seed):
    rng = random.Random(seed)
    first, second = rng.sample(["normal(0, 2)", "normal(1, 1)", "logistic", "student(5)", "laplace(0, 1)"], 2)
    law = [
        first,
        f"{rng.choice([2, -3, '1/2'])}*{first}",
        f"1 - {first}/3",
        f"sinh({first.replace('student(5)', 'normal')})",
        f"mixture({first}/4 + 3*{second}/4)",
        "draws(normal(0, 1)/2 + normal(0, 3)/2)",
    ][seed % 6]
    channel = rng.choice(["z + w", "z*exp(w)", "sign(z + w - 1/2)"])
    as_draw = channel.replace("z", f"({law})")
    expected = information(channel, noise=law)
    assert information(as_draw) == pytest.approx(expected, rel=1e-9)
    assert information(likelihood=as_draw) == pytest.approx(expected, rel=1e-9)
    assert information(channel.replace("z", "u"), noise=f"u ~ {law}") == pytest.approx(expected, rel=1e-9)


def test_weights_may_be_the_digits_of_floats():
    rounded = "0.3333333333333333*{} + 0.6666666666666666*{}".format
    exact = information("z + w", noise="normal/3 + 2*logistic/3")
    assert information("z + w", noise=rounded("normal", "logistic")) == pytest.approx(exact)
    assert information(likelihood=rounded("point(0)", "normal(w, 1)")) == pytest.approx(2 / 3)
    assert second_moment(rounded("point(0)", "point(3)")) == 6
    spellings(ROLES["noise"], "0.333*normal + 0.666*logistic")


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("(normal + 2)/2 + (normal - 2)/2", 5),
        ("exponential/2 + (-exponential)/2", 2),
        ("0.75*normal + 0.25*(3*normal)", 3),
        ("2*(normal(1, 1)/2 + normal(-1, 1)/2)", 8),
    ],
)
def test_the_spelling_of_a_mixture_keeps_what_is_done_to_its_laws(text, moment):
    assert second_moment(spellings(read_prior, text)[MIXTURE]) == moment


def test_shifts_do_not_cancel_within_a_mixture():
    with pytest.raises(symlr.InputError, match="within draws"):
        Channel("mixture((normal + w)/2 + (normal - w)/2)")
