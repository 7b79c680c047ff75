"""Exported code, run in each language against scores that are written out here in mpmath."""

import shutil
import subprocess
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import mpmath
import numpy as np
import pytest
from derive_support import derived
from scipy import special

from symlr.compiled.export.function import program_of
from symlr.compiled.export.languages import LANGUAGES
from symlr.precise.context import precision

mp = mpmath.mp.clone()
mp.dps = 80


@dataclass
class Export:
    channel: dict
    truth: object  # a function of y and the parameters; nan where the export must give NaN
    points: list
    order: int | None = None

    @property
    def name(self):
        return f"g{self.order}" if self.order else "score"

    @cached_property
    def program(self):
        fisher = derived(**self.channel)
        with precision():
            return program_of(fisher.engine.analysis, str(fisher.channel), self.order)

    def source(self, language):
        return LANGUAGES[language](self.program)


def grid(*axes):
    return list(product(*axes))


def hazard(x):
    return mp.npdf(x) / mp.ncdf(-x)


def normal_bin(lo, hi):
    """The score of the event that a standard normal lies between two ends."""
    return -normal_bin(-hi, -lo) if lo + hi > 0 else (mp.npdf(lo) - mp.npdf(hi)) / (mp.ncdf(hi) - mp.ncdf(lo))


def slope(log_density, at=0):
    step = mp.mpf(10) ** -25
    return (log_density(at + step) - log_density(at - step)) / (2 * step)


def student(y, nu):
    return mp.loggamma((nu + 1) / 2) - mp.loggamma(nu / 2) - mp.log(nu * mp.pi) / 2 - (nu + 1) / 2 * mp.log1p(y**2 / nu)


def mixture(y, p, s):
    return -slope(lambda u: mp.log(p * mp.npdf(u) + (1 - p) * mp.npdf(u, 0, s)), y)


def wrapped(y, m):
    return -slope(lambda u: mp.log(mp.fsum(mp.npdf(u + n * m) for n in range(-30, 30))), y)


def gumbel_bin(y, s):
    return slope(lambda w: mp.log(-mp.expm1(mp.exp((w - y - 1) / s) - mp.exp((w - y) / s))) - mp.exp((w - y - 1) / s))


SCALES = [1e-6, 0.01, 0.12, 0.3, 1, 7, 1e5]
SHIFTS = [-1e4, -800, -45, -9, -0.3, 0, 2, 7, 30, 45, 1e4]
EXPORTS = {
    "threshold": Export(
        {"channel": "sign(w + s*z - 1)", "assume": "s > 0"}, lambda y, s: y * hazard(y / s) / s, grid([-1, 1], SCALES)
    ),
    "censored": Export(
        {"channel": "max(z + w, t)"},
        lambda y, t: y if y > t else -hazard(-t),
        [(t + gap, t) for t in SHIFTS for gap in (0, 1)],
    ),
    "quantised": Export(
        {"channel": "floor((z + w)/d)", "assume": "d > 0"},
        lambda y, d: normal_bin(d * y, d * (y + 1)),
        grid([-1000, -9, -1, 0, 1, 40], [1e-4, 0.02, 1, 9, 300]),
    ),
    "quantised gumbel": Export(
        {"channel": "floor(z + w)", "noise": "gumbel(0, s)"}, gumbel_bin, grid([-2, 0, 3, 61], [0.07, 1, 1e3])
    ),
    "probit": Export(
        {"likelihood": "bernoulli((1 + erf((a + w)/sqrt(2)))/2)"},
        lambda y, a: hazard(-a) if y else -hazard(a),
        grid([0, 1], SHIFTS),
    ),
    "logistic": Export(
        {"likelihood": "binomial(7, sigmoid(a + w))"},
        lambda y, a: y / (1 + mp.exp(a)) - (7 - y) / (1 + mp.exp(-a)),
        grid([0, 2, 7], SHIFTS),
    ),
    "softplus": Export(
        {"likelihood": "poisson(softplus(a + w))"},
        lambda y, a: (y / mp.log1p(mp.exp(a)) - 1) / (1 + mp.exp(-a)),
        grid([0, 3], SHIFTS),
    ),
    "mixture": Export(
        {"channel": "z + w", "noise": "p*normal(0, 1) + (1 - p)*normal(0, s)", "assume": "0 < p < 1"},
        mixture,
        grid([-60, 0.5, 1e3], [1e-9, 0.9], [1e-3, 0.5, 40]),
    ),
    "gamma ratio": Export(
        {"channel": "sign(z + w)", "noise": "student(nu)"},
        lambda y, nu: 2 * y * mp.exp(student(0, nu)),
        grid([-1, 1], [1e-3, 3, 23.9, 24.1, 343, 1e3, 1e12]),
    ),
    "digamma": Export(
        {"likelihood": "gamma(k + w, 1)", "assume": "k > 0"}, lambda y, k: mp.log(y) - mp.psi(0, k), grid([0.4], SCALES)
    ),
    "second order": Export(
        {"likelihood": "gamma(k + w, 1)", "assume": "k > 0"}, lambda y, k: -mp.psi(1, k), grid([2], SCALES), order=2
    ),
    "first count": Export(
        {"likelihood": "poisson(softplus(a + w))"},
        lambda y, a: -1 / (2 * mp.cosh(a / 2)) ** 2,
        grid([0], [-500, -3, 40]),
        order=2,
    ),
    "one formula": Export(
        {"channel": "abs(z + w)", "noise": "normal(0, s)"},
        lambda y, s: (y**2 - s**2) / (2 * s**4),
        grid([0, 0.4, 1e3], SCALES),
    ),
    "series": Export({"channel": "mod(z + w, m)"}, wrapped, grid([0.3, 1.9], [2, 5, 20])),
    "root": Export(
        {"channel": "(z + w)**3 + a*(z + w)", "assume": "a > 0"},
        lambda y, a: 2 * mp.sqrt(a / 3) * mp.sinh(mp.asinh(y / 2 * (3 / a) ** 1.5) / 3),
        grid([-1e6, 0.2, 30], [1e-4, 1, 1e4]),
    ),
    "panels": Export({"channel": "mod(z + w, 1)"}, lambda y: wrapped(y, 1), grid([0.2, 0.7])),
    "stable tails": Export(
        {"channel": "floor(z + w)"}, lambda y: normal_bin(y, y + 1), grid([-1e6, -300, -12, -1, 0, 7, 25, 4000])
    ),
    "outside a root": Export(
        {"channel": "(z + w)**2", "noise": "normal(1, 1)"},
        lambda y: mp.sqrt(y) * mp.tanh(mp.sqrt(y)) - 1 if y > 0 else mp.nan,
        grid([-1, 4]),
    ),
    "outside a logarithm": Export({"channel": "exp(z + w)"}, lambda y: mp.log(y) if y > 0 else mp.nan, grid([-2, 3])),
    "outside an inverse": Export(
        {"channel": "tanh(a*(z + w))", "assume": "a > 0"},
        lambda y, a: mp.atanh(y) / a if abs(y) < 1 else mp.nan,
        grid([-3, 0.5], [2]),
    ),
}

# SpecialFunctions is not part of Julia itself. The C library has the three functions that exports take from it.
STAND_IN = """module SpecialFunctions
export erf, erfc, gamma
erf(x) = ccall((:erf, Base.Math.libm), Float64, (Float64,), x)
erfc(x) = ccall((:erfc, Base.Math.libm), Float64, (Float64,), x)
gamma(x) = ccall((:tgamma, Base.Math.libm), Float64, (Float64,), x)
end
"""


def literal(point):
    return ", ".join(map(repr, point))


def output_of(command, folder):
    # A wrong export may loop for ever. A right one takes a few seconds.
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    return [float(word) for word in done.stdout.split()]


def run_python(folder):
    values = []
    for export in EXPORTS.values():
        exec(export.source("python"), space := {})
        with np.errstate(invalid="ignore"):
            values += list(space[export.name](*np.array(export.points, float).T))
    return values


def run_c(folder):
    declarations, calls = ["#include <stdio.h>"], []
    for i, export in enumerate(EXPORTS.values()):
        (folder / f"export{i}.c").write_text(f"#define {export.name} export{i}\n{export.source('c')}")
        declarations.append(f"double export{i}({', '.join(['double'] * len(export.points[0]))});")
        calls += [f'printf("%.17g ", export{i}({literal(point)}));' for point in export.points]
    (folder / "main.c").write_text("\n".join([*declarations, "int main(void) {", *calls, "}\n"]))
    output_of(["cc", "-std=c99", "-Wall", "-Werror", *folder.glob("*.c"), "-o", "main", "-lm"], folder)
    return output_of([folder / "main"], folder)


def run_julia(folder):
    (folder / "library").mkdir()
    (folder / "library/SpecialFunctions.jl").write_text(STAND_IN)
    lines = ['push!(LOAD_PATH, "library")']  # last, so that the real package is used where it is installed
    for i, export in enumerate(EXPORTS.values()):
        (folder / f"export{i}.jl").write_text(export.source("julia"))
        lines.append(f'module Export{i} include("export{i}.jl") end')
        lines += [f"println(Export{i}.{export.name}({literal(point)}))" for point in export.points]
    (folder / "main.jl").write_text("\n".join(lines))
    return output_of(["julia", "--startup-file=no", "--compile=min", "--compiled-modules=no", "main.jl"], folder)


def run_octave(folder):
    lines = []
    for i, export in enumerate(EXPORTS.values()):
        (folder / f"export{i}").mkdir()
        (folder / f"export{i}/{export.name}.m").write_text(export.source("matlab"))
        columns = ", ".join(f"[{literal(column)}]" for column in zip(*export.points, strict=True))
        lines.append(f"cd export{i}; clear {export.name}; values = {export.name}({columns}); cd ..;")
        lines.append("assert(isreal(values)); printf('%.17g ', values);")
    (folder / "main.m").write_text("\n".join(lines))
    return output_of(["octave", "--no-gui", "--norc", "--no-history", "--quiet", "main.m"], folder)


RUNNERS = {"python": run_python, "cc": run_c, "julia": run_julia, "octave": run_octave}


@pytest.fixture(scope="module", params=RUNNERS)
def results(request, tmp_path_factory):
    """The values of every export at its points, from one process of a language."""
    if request.param != "python" and not shutil.which(request.param):
        pytest.skip(f"{request.param} is not on the PATH, so its exports are not run")
    values = iter(RUNNERS[request.param](tmp_path_factory.mktemp(request.param)))
    return {name: [next(values) for _ in export.points] for name, export in EXPORTS.items()}


@cache
def truth(name):
    return [float(EXPORTS[name].truth(*map(mp.mpf, point))) for point in EXPORTS[name].points]


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_holds_over_wide_ranges_of_its_arguments(results, name):
    np.testing.assert_allclose(results[name], truth(name), rtol=1e-9, atol=1e-280)


def python_score(*channel, **options):
    exec(derived(*channel, **options).export("python"), space := {})
    return space["score"]


def test_a_formula_that_stays_unstable_gives_nan_and_never_a_wrong_number():
    # The terms are of order 1/nu, and their sum of order 1/nu**2.
    score, nus = python_score(likelihood="student(nu + w)"), 10.0 ** np.arange(13)
    values, exact = score(0.7, nus), np.array([float(slope(lambda v: student(mp.mpf(0.7), v), nu)) for nu in nus])
    lost = np.isnan(values)
    assert not lost[:3].any() and lost[-6:].all()
    np.testing.assert_allclose(values[~lost], exact[~lost], rtol=1e-8)
    assert "returns NaN where its rounding error" in derived(likelihood="student(nu + w)").export("c")
    assert np.isnan(python_score(channel="mod(z + w, m)")(0.1, 0.5))  # about 1e-33, from terms of size 1


def test_a_zero_of_the_score_is_not_taken_for_lost_digits():
    assert python_score(channel="mod(z + w, m)")([0, 1.5], 3) == pytest.approx([0, 0], abs=1e-14)
    score = python_score(likelihood="poisson(softplus(a + w))")
    assert score(3, np.log(np.expm1(3))) == pytest.approx(0, abs=1e-14)


def test_panels_are_used_only_where_no_stable_form_holds():
    assert "Chebyshev" in EXPORTS["panels"].source("c")
    assert "Chebyshev" not in EXPORTS["stable tails"].source("c")


def test_a_formula_that_never_fails_stays_one_line():
    assert "return y - m*np.tanh(m*y)" in derived("z + w", noise="normal(-m, 1)/2 + normal(m, 1)/2").export("python")


def test_a_count_with_noise_added_is_exported_far_beyond_where_its_terms_overflow():
    # The score is E[N | y] - 50, and 50**n overflows from n = 182 on.
    counts, points = np.arange(1000)[:, None], np.array([-3.0, 37.4, 50.5, 400.2])
    score = python_score("poisson(50*exp(w)) + normal(0, 1/2)")
    posterior = special.softmax(counts * np.log(50) - special.gammaln(counts + 1) - 2 * (points - counts) ** 2, axis=0)
    np.testing.assert_allclose(score(points), (counts * posterior).sum(axis=0) - 50, rtol=1e-9)
