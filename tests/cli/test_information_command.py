import json

import pytest
import sympy as sp
from click.testing import CliRunner

from symlr.cli import main


def run(*arguments):
    return CliRunner().invoke(main, ["information", *arguments])


def test_json_holds_formulas_that_sympy_reads_and_the_values():
    document = json.loads(
        run("--likelihood", "normal(beta, s)", "--wrt", "s,beta", "--set", "s=2", "--format", "json").stdout
    )
    assert document["parameters"] == ["s", "beta"] and document["closed_form"] is True
    assert document["matrix"] == [["1/2", "0"], ["0", "1/4"]] and document["inverse"] == [["2", "0"], ["0", "4"]]
    assert sp.sympify(document["scores"]["beta"]).diff(sp.Symbol("beta")) == sp.Rational(-1, 4)
    assert document["matrix_value"] is None  # beta is free
    assert all(check["passed"] for check in document["checks"].values())


def test_a_singular_matrix_withholds_its_inverse():
    document = json.loads(run("a + b + z", "--set", "a=0", "--set", "b=1", "--format", "json").stdout)
    assert document["matrix_value"] == [[1, 1], [1, 1]] and document["inverse"] is None
    assert document["unidentified"] == [{"a": "-1", "b": "1"}] and "singular" in document["warnings"][0]


def test_the_text_report():
    lines = [line.split() for line in run("--likelihood", "poisson(m)").stdout.splitlines()]
    assert ["I[m,", "m]", "1/m"] in lines and ["jeffreys", "1/sqrt(m)"] in lines


@pytest.mark.parametrize(("law", "status"), [("uniform(0, b)", 3), ("binomial(n, 1/2)", 2)])
def test_refusals_have_their_status(law, status):
    assert run("--likelihood", law).exit_code == status
