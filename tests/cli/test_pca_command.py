import json
import shlex
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import symlr
from symlr.cli import main

COUNTS = "pca --likelihood 'poisson(exp(w))'"


@pytest.fixture(autouse=True)
def counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    values = rng.poisson(np.exp(rng.normal(0, 0.7, (120, 2)) @ rng.normal(0, 0.7, (2, 40))))
    frame = pd.DataFrame(values).add_prefix("gene").rename(index="cell{}".format)
    frame.to_csv("counts.csv")
    return frame


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_the_command_writes_what_python_finds(counts):
    outputs = "--out u.csv --column-out v.csv --variance-out var.npy --fitted mean.csv --plot u.png"
    found = json.loads(run(f"{COUNTS} --data counts.csv --holdout 0.1 {outputs} --format json").stdout)
    pca = symlr.FisherPCA(likelihood="poisson(exp(w))", holdout=0.1).fit(counts)
    assert found == {
        "components": 2,
        "parameters": {},
        "converged": True,
        "iterations": pca.n_iter_,
        "explained_deviance_ratio": pytest.approx(list(pca.explained_deviance_ratio_)),
        "dispersion": pytest.approx(list(pca.dispersion_)),
        "holdout": pytest.approx(dict(pca.holdout_)),
        "warnings": [],
    }
    scores, components, mean = (pd.read_csv(name, index_col=0) for name in ("u.csv", "v.csv", "mean.csv"))
    assert (list(scores.index), list(components.index)) == (list(counts.index), list(counts.columns))
    assert scores.to_numpy() == pytest.approx(pca.scores_, abs=1e-4)
    assert mean.to_numpy() == pytest.approx(pca.fitted_mean(), rel=1e-4)
    assert np.load("var.npy") == pytest.approx(pca.score_variances_, rel=1e-4)
    assert Path("u.png").stat().st_size


def test_triples_and_a_table_with_a_dropped_column_give_the_same_fit(counts):
    counts.assign(site="Zürich").to_csv("wide.csv", encoding="latin-1")
    triples = counts.stack().rename_axis(["cell", "gene"]).rename("count")
    triples[triples > 0].to_csv("long.csv")
    run(f"{COUNTS} --data wide.csv --drop site --encoding latin-1 --fitted a.csv")
    run(f"{COUNTS} --data long.csv --triples --unlisted 0 --fitted b.csv")
    wide, long = (pd.read_csv(name, index_col=0) for name in ("a.csv", "b.csv"))
    assert long.loc[wide.index, wide.columns].to_numpy() == pytest.approx(wide.to_numpy(), rel=0.03)


def test_a_list_of_edges_is_symmetric():
    nx.write_edgelist(nx.planted_partition_graph(2, 50, 0.4, 0.05, seed=0), "links.txt", data=False)
    run("pca --likelihood 'bernoulli(sigmoid(w))' --data links.txt --edges --out u.csv")
    scores = pd.read_csv("u.csv", index_col=0).iloc[:, 0]
    assert abs(np.sign(scores) @ np.where(scores.index < 50, 1, -1)) == 100


def test_the_text_shows_the_parameters_and_the_holdout():
    text = run(
        "pca 'z + w' --noise 'normal(0, s)' --per-column s --components 2 --holdout 1/10 --data counts.csv"
    ).stdout
    assert "s from" in text
    assert "On the hidden entries" in text


def test_with_no_component_no_scores_are_written():
    np.save("noise.npy", np.random.default_rng(0).poisson(2, (80, 50)))
    assert "u.csv is not written" in run(f"{COUNTS} --data noise.npy --out u.csv --plot u.png").stderr
    assert not Path("u.csv").exists()


def test_an_earlier_run_s_scores_do_not_outlive_a_run_with_none():
    run(f"{COUNTS} --data counts.csv --out u.csv --column-out v.npy")
    assert "is removed" in run(f"{COUNTS} --data counts.csv --components 0 --out u.csv --column-out v.npy").stderr
    assert not Path("u.csv").exists() and not Path("v.npy").exists()


def test_outputs_are_checked_before_the_work():
    assert "counts.csv" in run(f"{COUNTS} --data counts.csv --out counts.csv", 2).stderr
    assert "mean" in run("pca 'z + w' --noise cauchy --data counts.csv --fitted mean.csv", 4).stderr


def test_the_default_channel_is_that_of_python(counts):
    np.save("y.npy", values := np.sqrt(counts.to_numpy()))
    found = json.loads(run("pca --data y.npy --format json").stdout)
    assert found["parameters"]["s"] == pytest.approx(symlr.FisherPCA().fit(values).parameters_["s"])


@pytest.fixture
def patients(counts):
    rng = np.random.default_rng(1)
    frame = counts.iloc[:, :6].assign(weight=70 + 3.0 * np.log1p(counts.gene0) + rng.normal(size=120))
    return frame.assign(site=rng.choice(["north", "south", "west"], 120), age=rng.normal(50, 9, 120), kind="a")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_laws_covariates_and_colours_are_taken_from_the_file(patients, suffix):
    if suffix != "csv":
        pytest.importorskip({"parquet": "pyarrow", "xlsx": "python_calamine"}[suffix])
        pytest.importorskip({"parquet": "pyarrow", "xlsx": "openpyxl"}[suffix])
    getattr(patients, {"csv": "to_csv", "parquet": "to_parquet", "xlsx": "to_excel"}[suffix])(f"table.{suffix}")
    genes, law = tuple(patients.columns[:6]), "negative_binomial(exp(w), r)"
    laws = f"--column-likelihood '{','.join(genes)}={law}' --set r=20"
    outputs = "--coef-out coef.csv --plot u.png --color kind --biplot --format json"
    found = json.loads(run(f"pca --data table.{suffix} {laws} --covariates site,age {outputs}").stdout)
    pca = symlr.FisherPCA(likelihood={genes: "negative_binomial(exp(w), 20)"})
    pca.fit(patients.iloc[:, :7], covariates=patients[["site", "age"]])
    assert found["covariates"] == ["site=south", "site=west", "age"]
    assert found["coef"] == pytest.approx(pca.coef_, abs=1e-4)
    written = pd.read_csv("coef.csv", index_col=0)
    assert written.loc["weight", "stderr of age"] == pytest.approx(pca.coef_stderr_[6, 2], rel=1e-3)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--covariates sitte", "Did you mean 'site'"),
        ("--covariates site,kind --column-likelihood 'wait=poisson(exp(w))'", "no column 'wait'"),
        ("--column-likelihood weight", "A,B=LAW"),
        ("--color site", "need --plot"),
        ("--coef-out coef.csv", "needs --covariates"),
    ],
)
def test_flags_that_name_columns_are_checked(patients, flags, cause):
    patients.to_csv("table.csv")
    assert cause in run(f"pca --data table.csv {flags}", 2).stderr


def test_a_star_stands_for_the_other_columns(patients):
    patients.iloc[:, :7].to_csv("table.csv")
    laws = "--column-likelihood 'weight=normal(w, s)' --column-likelihood '*=poisson(exp(w))'"
    found = json.loads(run(f"pca --data table.csv {laws} --format json").stdout)
    assert [scale is None for scale in found["parameters"]["s"]] == [True] * 6 + [False]
