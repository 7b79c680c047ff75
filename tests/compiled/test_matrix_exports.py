"""Exported information matrices, against the textbook formulas in scipy."""

import ctypes
import shutil
import subprocess
from functools import cache

import numpy as np
import pytest
from latex_support import needs_pdflatex, overfull_boxes
from scipy import special

import symlr

POINTS = [(2.5, 1.5), (1e-4, 1e6)]


@cache
def gamma_law():
    return symlr.information_matrix(likelihood="gamma(k, result)")  # names that the exported code would like too


def textbook(k, scale):
    return np.array([[special.polygamma(1, k), 1 / scale], [1 / scale, k / scale**2]])


def test_python_takes_arrays():
    space = {}
    for quantity, name, expected in [
        ("matrix", "information", [textbook(*point) for point in POINTS]),
        ("inverse", "inverse_information", [np.linalg.inv(textbook(*point)) for point in POINTS]),
        ("jeffreys", "jeffreys", [np.sqrt(np.linalg.det(textbook(*point))) for point in POINTS]),
    ]:
        exec(gamma_law().export("python", quantity=quantity), space)
        np.testing.assert_allclose(space[name](*np.transpose(POINTS)), expected, rtol=1e-9)


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
def test_c_fills_an_array(tmp_path):
    (tmp_path / "matrix.c").write_text(gamma_law().export("c"))
    command = "cc -std=c99 -Wall -Werror -shared -fPIC matrix.c -o matrix.so -lm"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    entries = (ctypes.c_double * 4)()
    ctypes.CDLL(str(tmp_path / "matrix.so")).information(*map(ctypes.c_double, POINTS[0]), entries)
    np.testing.assert_allclose(entries, textbook(*POINTS[0]).ravel(), rtol=1e-9)


@pytest.mark.parametrize(
    ("language", "file", "command"),
    [
        ("matlab", "information.m", ["octave", "--norc", "-qH", "--eval", "printf('%.17g ', information(2.5, 1.5))"]),
        ("julia", "matrix.jl", ["julia", "-L", "matrix.jl", "-e", "foreach(println, information(2.5, 1.5))"]),
    ],
)
def test_other_languages_return_a_matrix(language, file, command, tmp_path):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    (tmp_path / file).write_text(gamma_law().export(language))
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    np.testing.assert_allclose(np.array(printed.split(), float), textbook(*POINTS[0]).ravel(), rtol=1e-9)


def test_the_formula_is_withheld_where_the_information_is_infinite():
    space = {}
    exec(symlr.information_matrix("m + z", noise="gamma(a, 1)", wrt="m").export("python"), space)  # 1/(a - 2), if a > 2
    np.testing.assert_allclose(space["information"]([1.5, 4], 0), [np.nan, 0.5])


def test_an_integral_is_refused():
    with pytest.raises(symlr.InputError, match="integral"):
        symlr.information_matrix(likelihood="rice(a, 1)").export("c")


@needs_pdflatex
def test_the_equations_compile_and_fit_the_page(tmp_path):
    censored = symlr.information_matrix("max(m + s*z, 0)", at={"s": 2, "m": 1})
    document = gamma_law().export("tex").partition(r"\begin{document}")[2].removesuffix("\\end{document}\n")
    assert not overfull_boxes(
        [gamma_law().latex(), censored.latex(), document.partition(r"\section{Valid")[0]], tmp_path
    )
