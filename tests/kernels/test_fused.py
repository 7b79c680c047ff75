"""Generated loops give what the array path gives, and step aside where they cannot."""

import json
import os
import pickle
import re
import subprocess
import sys
from copy import copy
from pathlib import Path

import numpy as np
import pytest
from derive_support import REGULAR, derived, reference

import symlr

pytest.importorskip("numba")

from symlr.api.spiked.statistics import Transform
from symlr.compiled.fused import kernel
from symlr.compiled.fused.family import averaging_kernel
from symlr.compiled.fused.kernel import Patched
from symlr.compiled.fused.sampler import fused_sampler
from symlr.compiled.fused.statistic import fused_function
from symlr.kernels import switch
from symlr.matrices.packed import Packed
from symlr.pca.averages import NODES, WEIGHTS, slope_and_information

COMPOUND = {
    case["id"]: case for case in json.loads((Path(__file__).parents[1] / "reference/compound.json").read_text())
}
RULE = list(zip(NODES, WEIGHTS, strict=True))


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(switch, "LEAST_WORK", 0)
    monkeypatch.delenv("SYMLR_KERNELS", raising=False)


def draws(sampler, count=50_000):
    terms = [term.astype("f") for term in sampler.prepare(np.linspace(-0.01, 0.01, count))]
    return sampler.draw(terms, np.random.Generator(np.random.SFC64(5)), np.float32)


@pytest.mark.parametrize("name", REGULAR)
def test_a_reference_score_matches_the_array_path(name):
    fisher = reference(name)
    score, values = fisher.engine.score, draws(fisher.engine.sampler, 2000)
    fused = fused_function(score.function)
    assert isinstance(fused, Patched) or re.search("Sum|Preimage|LambertW", str(fisher.score))
    if isinstance(fused, Patched):
        assert fused.kernel(values)[1] < 0.01 * len(values)
        np.testing.assert_allclose(fused(values), score.function(values), 1e-4, 1e-4 * score.variance**0.5)


@pytest.mark.parametrize("name", ["dropout", "noisy-abs", "noisy-sign"])
def test_several_noises_are_drawn_as_on_the_array_path(name):
    sampler = derived(COMPOUND[name]["channel"], noise=COMPOUND[name].get("noise")).engine.sampler
    fused = pickle.loads(pickle.dumps(fused_sampler(sampler)))
    assert isinstance(fused.output, Patched)
    np.testing.assert_allclose(draws(fused), draws(sampler), rtol=1e-5, atol=1e-4)


def test_no_name_of_the_users_is_in_a_loop():
    family = derived(likelihood="poisson(exposure*exp(w))").engine.family
    assert list(family.names) == ["exposure"]
    assert "exposure" not in averaging_kernel(family, RULE).source


def test_a_wrong_loop_is_not_used(monkeypatch):
    engine = derived("tanh(z + w) + z + w").engine, derived("z + w", noise="logistic").engine
    family = derived(likelihood="poisson(exp(w))").engine.family

    def loops():
        output, score = fused_sampler(engine[0].sampler).output, fused_function(engine[1].score.function)
        return [isinstance(output, Patched), isinstance(score, Patched), averaging_kernel(family, RULE) is not None]

    assert all(loops())
    for name in ("tanh", "exp"):
        monkeypatch.setitem(kernel._SPELLING.functions, name, "elementary.sinh")
    assert not any(loops())


@pytest.mark.parametrize("transform", ["where(exp(y) > 2, 1, 0)", "where(sinh(y) > 1, 1, -1)", "sign(sinh(y) - 1)"])
def test_a_doubt_inside_a_condition_does_not_choose_a_case(transform):
    function = Transform(derived("z + w", noise="normal(0, 100)"), transform).statistic.function
    fused, values = fused_function(function), np.array([-500, -89, 0, 3, 89, 500], "f")
    assert isinstance(fused, Patched)
    np.testing.assert_allclose(fused(values), function(values), atol=1e-6)


def test_what_the_loop_doubts_goes_to_the_array_path():
    score = derived(likelihood="poisson(3*exp(w))").engine.score.function
    fused, values = fused_function(score), np.array([0, 4, 5000, np.nan], "f")
    assert fused.kernel(values)[1] == 2
    np.testing.assert_array_equal(fused(values), [-3, 1, 4997, np.nan])
    with pytest.raises(symlr.InputError, match="cannot produce"):
        fused(np.array([1, 2.5], "f"))


def test_the_loop_reaches_far_into_an_exponential_tail_of_counts():
    score = derived(likelihood="negative_binomial(3*exp(w), 2)").engine.score.function
    values = np.arange(40, dtype="f")  # of which the last has the probability 1e-8
    (found,), doubts = fused_function(score).kernel(values)
    assert not doubts and found == pytest.approx(0.4 * (values - 3), abs=1e-5)


@pytest.mark.parametrize(
    ("channel", "options", "more"),
    [
        ("relu(z + w)", {}, {"transform": "y**2"}),
        ("z + w", {"noise": "cauchy", "aspect": 1.3}, {}),
        ("poisson(2*exp(w/2))", {}, {}),
        ("floor(z + w)", {"missing": 0.2}, {}),
        ("exp(z + w)", {"noise": "student(9)"}, {"methods": "amp,pca"}),
    ],
)
def test_a_sweep_is_the_same_with_and_without_loops(channel, options, more, always, monkeypatch):
    model = symlr.SpikedModel(channel, prior="{-1: 1/4, 1: 3/4}", **options)

    def errors(**given):
        (row,) = model.simulate(3, n=1000, samples=2, rng=0, **more, **given).rows
        return {name: value for name, value in row.items() if name in ("amp", "pca", "transform_pca")}

    packed, single = errors(jobs=2), errors(dtype="float32")
    assert errors(jobs=1) == packed != single
    monkeypatch.setattr(Packed, "__init__", lambda *_: pytest.fail("the dtype was not honoured"))
    assert errors(dtype="float32") == single
    monkeypatch.setenv("SYMLR_KERNELS", "0")
    arrays = errors()
    assert single == pytest.approx(arrays, abs=1e-5)
    assert packed == pytest.approx(arrays, abs=1e-3)


def test_a_signal_outside_the_domain_is_still_refused(always):
    model = symlr.SpikedModel("sqrt(1 + w*tanh(z))*z", prior="rademacher")
    with pytest.raises(symlr.InputError, match="outside its domain"):
        model.simulate(100, n=1000, samples=1, rng=0)


def test_a_checkpoint_from_the_array_path_resumes_with_loops(always, monkeypatch, tmp_path):
    model, options = symlr.SpikedModel("z + w", prior="rademacher"), {"n": 1000, "rng": 0, "checkpoint": tmp_path / "c"}
    with monkeypatch.context() as patch:
        patch.setenv("SYMLR_KERNELS", "0")
        model.simulate(2, samples=1, **options)
        whole = model.simulate(2, samples=3, n=1000, rng=0)
    assert model.simulate(2, samples=3, **options).amp == pytest.approx(whole.amp, abs=1e-4)


@pytest.mark.parametrize(
    "likelihood", ["poisson(4 + w)", "binomial(9, sigmoid(w))", "normal(w, s)", "gamma(s, exp(w))"]
)
def test_the_averaged_slope_and_information_match_the_array_path(likelihood):
    rng, family = np.random.default_rng(0), derived(likelihood=likelihood).engine.family
    y = np.where(rng.random((40, 50)) < 0.1, np.nan, rng.integers(1, 9, (40, 50))).astype("f")
    mean, variance = rng.normal(0, 3, y.shape).astype("f"), rng.random(y.shape, "f")  # some are outside the domain
    mean[0, :2], theta = [200, -200], {name: 1 + rng.random((40, 1)) for name in family.names}
    fused = copy(family)
    fused.averaging = averaging_kernel(family, RULE)
    assert fused.averaging
    with np.errstate(all="ignore"):
        found, expected = (slope_and_information(each, y, mean, variance, theta) for each in (fused, family))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_fisher_pca_is_the_same_with_and_without_its_loop(always, monkeypatch):
    rng, likelihood = np.random.default_rng(0), "negative_binomial(exp(w), k)"
    y = rng.negative_binomial(5, 5 / (5 + np.exp(1 + rng.normal(0, 0.7, (150, 2)) @ rng.normal(0, 0.7, (2, 80)))))

    def fitted():
        pca = symlr.FisherPCA(likelihood=likelihood, n_components=2, tol=5e-5)  # too fine for a table
        return pca.fit(y).fitted_mean()

    loop = fitted()
    monkeypatch.setenv("SYMLR_KERNELS", "0")
    np.testing.assert_allclose(loop, arrays := fitted(), rtol=1e-3)
    assert (loop != arrays).any()


PROGRAM = """
import sys, symlr, symlr.kernels.switch as switch
switch.LEAST_WORK = 0
{}
print(symlr.SpikedModel("z + w", prior="rademacher").simulate(2, n=1000, samples=1, rng=0, methods="pca").pca[0])
"""


def run(line="", **environment):
    variables = os.environ | {"SYMLR_KERNELS": "1"} | environment
    command = [sys.executable, "-c", PROGRAM.format(line)]
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="the cache is moved by a variable that only Linux reads")
def test_loops_need_neither_a_cache_nor_numba(tmp_path):
    (tmp_path / "file").touch()
    uncached, arrays = run(XDG_CACHE_HOME=str(tmp_path / "file")), run("sys.modules['numba'] = None")
    assert float(uncached) == pytest.approx(float(arrays), abs=1e-4)
