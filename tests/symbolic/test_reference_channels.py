"""Every reference channel, from its formulas to its exported code. One file, so that each is derived once."""

import ctypes
import pickle
import re
import shutil
import subprocess

import numpy as np
import pytest
import sympy as sp
from derive_support import CASES, REGULAR, channel_of, columns, draws, exported_score, parsed, quietly, reference, w, y
from recorded.record import differences

import symlr
from symlr.compiled.sampling.samplers import float32_is_safe
from symlr.symbolic.limits import worker

every_channel = pytest.mark.parametrize("name", REGULAR)


@every_channel
def test_index_and_information(name, monkeypatch):
    monkeypatch.setattr(worker, "attempt", lambda *_, **__: pytest.fail("a second process was asked for"))
    fisher, case = reference(name), CASES[name]
    assert fisher.index == case["index"]
    assert fisher.exponent == (1 - sp.Rational(1, case["index"])) / 2
    assert float(fisher.evaluate()) == pytest.approx(float(case["information"]), rel=1e-13, abs=0)
    assert fisher.checks.keys() >= {"mass", "zero_mean", "hellinger"}
    assert all(check["passed"] for check in fisher.checks.values())
    assert list(fisher.vanishing) == list(range(1, case["index"]))
    assert fisher.closed_form["information"] or "information_exact" not in case
    assert fisher.closed_form["score"] or "score_exact" not in case
    assert bool(fisher.warnings) == (name == "additive-gamma")


@pytest.mark.parametrize("name", sorted(CASES.keys() - set(REGULAR)))
def test_refusals(name):
    with pytest.raises(symlr.IrregularChannelError):
        reference(name)


@every_channel
def test_score_and_higher_orders(name):
    fisher, case = reference(name), CASES[name]
    points, values = columns(case["score_at"])
    np.testing.assert_allclose(fisher.score_at(points), values, rtol=1e-9)
    # The formula that is shown is a different expression from the one that is compiled.
    shown = fisher.score.subs(y, sp.Rational(case["score_at"][1][0]))
    assert float(shown.evalf(20)) == pytest.approx(values[1], rel=1e-12, abs=0)
    for order, pairs in case.get("g_at", {}).items():
        points, values = columns(pairs)
        np.testing.assert_allclose(fisher.g_at(points, order=int(order)), values, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    "name", [n for n in REGULAR if CASES[n]["params"] and "information_exact" in CASES[n] and n != "sine-jump"]
)
def test_closed_forms_hold_at_other_parameters(name):
    case = CASES[name]
    fisher = quietly(channel_of(name, assume="t > 0" if name == "outside-window-normal" else None))
    assert all(fisher.closed_form.values())
    point = {sp.Symbol(key): sp.Rational(value) * sp.Rational(9, 7) for key, value in case["params"].items()}
    point[y] = sp.Rational(case["score_at"][1][0])
    for found, text in ((fisher.information, case["information_exact"]), (fisher.score, case["score_exact"])):
        assert abs((found / parsed(text, case["params"])).subs(point).evalf(30) - 1) < 1e-25


@every_channel
def test_sampler_score_and_likelihood_agree(name):
    fisher, count = reference(name), 20_000
    score, information = fisher.compile(), fisher.information_value
    null = draws(fisher, 0, count)
    values = score(null)
    assert abs(values.mean()) < 4.5 * np.sqrt(information / count)
    assert abs(np.mean(values**2) - information) <= 4.5 * np.std(values**2) / np.sqrt(count) + 1e-9 * information
    # Draws under a signal have the law of draws under none, reweighted by the likelihood ratio.
    signal = 0.25 if fisher.index == 1 else 0.6
    moved = draws(fisher, signal, count)
    ratio = np.exp(fisher.log_likelihood(null, w=signal) - fisher.log_likelihood(null))
    for level in np.quantile(null, [0.3, 0.8], method="lower"):
        reweighted, direct = ratio * (null <= level), moved <= level
        assert abs(reweighted.mean() - direct.mean()) < 4.5 * (reweighted.std() + direct.std()) / np.sqrt(count) + 1e-9
    # The interpolated score of a large array is the exact score of a small one.
    np.testing.assert_allclose(values[:8], score(null[:8]), rtol=1e-9, atol=1e-11 * np.sqrt(information))


@every_channel
def test_likelihood_is_the_density(name):
    fisher, signal = reference(name), sp.Rational(1, 8)
    point = sp.Rational(CASES[name]["score_at"][1][0])
    exact = fisher.density.subs(w, signal).subs(y, point).evalf(20)
    assert fisher.log_likelihood(float(point), w=float(signal)) == pytest.approx(float(sp.log(exact)), abs=1e-10)


@every_channel
def test_float32_tails_and_pickling(name):
    fisher = reference(name)
    score, sampler = pickle.loads(pickle.dumps((fisher.engine.compiled.score_function, fisher.engine.compiled.sampler)))
    points, values = columns(CASES[name]["score_at"])
    single = score(points.astype(np.float32).reshape(1, -1))
    assert single.dtype == np.float32 and single.shape == (1, len(points))
    # Rounding y itself to float32 moves a steep score by this much.
    np.testing.assert_allclose(single[0], values, rtol=1e-4, atol=1e-4 * np.sqrt(fisher.information_value))
    for cell in score.pieces:
        far = np.clip([-3e38, -1e9, -800, -45, 45, 800, 1e9, 3e38], cell.lo, cell.hi).astype(np.float32)
        assert np.isfinite(score(far)).all()
    assert sampler.draw(sampler.prepare(np.zeros((2, 3))), np.random.default_rng(0), np.float32).shape == (2, 3)


def test_float32_is_unsafe_where_tanh_saturates():
    for fisher, safe in (
        (reference("paper-2-9-abs-normal"), True),
        (quietly("tanh(z + w)", noise="normal(0, 4)"), False),
    ):
        assert (
            float32_is_safe(
                fisher.engine.compiled.sampler, fisher.engine.compiled.score_function, fisher.information_value
            )
            == safe
        )


@every_channel
def test_exported_python(name):
    score = exported_score(reference(name))
    points, values = columns(CASES[name]["score_at"])
    np.testing.assert_allclose(score(points), values, rtol=1e-9)
    assert score(points[0]) == pytest.approx(values[0], rel=1e-9)


@every_channel
def test_formulas_tails_and_draws_are_as_recorded(name):
    assert not differences(f"channel {name}")


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
@pytest.mark.parametrize("name", [*REGULAR[1::4], "floor-normal", "cos-normal", "relu-normal"])
def test_exported_c(name, tmp_path):
    (tmp_path / "score.c").write_text(reference(name).export("c"))
    command = "cc -std=c99 -Wall -Werror -shared -fPIC score.c -o score.so -lm"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    score = ctypes.CDLL(str(tmp_path / "score.so")).score
    score.argtypes, score.restype = [ctypes.c_double], ctypes.c_double
    points, values = columns(CASES[name]["score_at"])
    np.testing.assert_allclose([score(point) for point in points], values, rtol=1e-9)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no TeX")
def test_every_document_compiles_and_fits_the_page(tmp_path):
    odd = sp.Symbol(r"a}\input{x}%$&_^~")
    others = [quietly("z + λ*w + β_1*w**2", noise="student(ν)"), quietly(sp.Symbol("z") + odd * sp.Symbol("w"))]
    bodies = []
    for fisher in [*map(reference, REGULAR), *others]:
        preamble, body = fisher.export("tex").removesuffix("\\end{document}\n").split(r"\begin{document}")
        assert "is left out" not in body
        bodies += [
            body,
            fisher.latex(gamma="gamma_0"),
            fisher._repr_latex_(),
            fisher.channel._repr_latex_(),
            r"\clearpage",
        ]
    (tmp_path / "all.tex").write_text("\n".join([preamble, r"\begin{document}", *bodies, r"\end{document}"]))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "all.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-2000:]
    assert not re.findall(r"Overfull \\hbox.*", run.stdout)
