"""Workbooks, Parquet and AnnData files, which the extra ``files`` reads."""

import datetime
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from symlr.errors import InputError
from symlr.files import read_matrix

FRAME = pd.DataFrame([[0.1, 1 / 3], [np.nan, 2e-300], [7, 8]], index=["007", "x", "y"], columns=["a", "b"])
LINKS = pd.DataFrame({"weight": [2.5, 1], "source": ["007", "7"], "target": ["7", "8"]})


def assert_is_frame(table, frame=FRAME):
    assert_array_equal(table.values.toarray() if sparse.issparse(table.values) else table.values, frame)
    assert (table.rows, table.columns) == (list(frame.index), list(frame.columns))


@pytest.mark.parametrize(
    ("suffix", "module"), [("xlsx", "python_calamine"), ("parquet", "pyarrow"), ("h5ad", "anndata")]
)
def test_without_the_extra_a_file_is_refused_with_its_name(tmp_path, monkeypatch, suffix, module):
    monkeypatch.setitem(sys.modules, module, None)
    (path := tmp_path / f"data.{suffix}").write_text("anything")
    with pytest.raises(InputError, match="extra 'files'"):
        read_matrix(path)


@pytest.mark.parametrize(
    ("suffix", "module"), [("xlsx", "python_calamine"), ("parquet", "pyarrow"), ("h5ad", "anndata")]
)
def test_a_damaged_file_is_refused(tmp_path, suffix, module):
    pytest.importorskip(module)
    (path := tmp_path / f"data.{suffix}").write_text("anything")
    with pytest.raises(InputError, match="truncated, damaged or not a"):
        read_matrix(path)


@pytest.fixture
def book(tmp_path):
    pytest.importorskip("python_calamine")
    return tmp_path / "book.xlsx"


def test_the_sheet_with_data_is_read_wherever_its_table_stands(book):
    with pd.ExcelWriter(book) as writer:
        pd.DataFrame(["Made up", "in 2024"]).to_excel(writer, sheet_name="Notes", index=False, header=False)
        FRAME.to_excel(writer, sheet_name="Data", startrow=3, startcol=2)
        writer.sheets["Data"]["A1"] = "Results, by site"
    assert_is_frame(read_matrix(book))


def test_variable_chooses_among_sheets_and_a_list_is_read_too(book):
    with pd.ExcelWriter(book) as writer:
        FRAME.set_axis([2019, 2020], axis=1).to_excel(writer, sheet_name="Wide")
        LINKS.to_excel(writer, sheet_name="Links", index=False)
    with pytest.raises(InputError, match=r"Wide, Links.*--variable"):
        read_matrix(book)
    with pytest.raises(InputError, match="no sheet 'Long'"):
        read_matrix(book, variable="Long")
    assert read_matrix(book, variable="Wide").columns == ["2019", "2020"]
    links = read_matrix(book, variable="Links", edges=True)
    assert (links.rows, links.values[0, 1]) == (["007", "7", "8"], 2.5)


def test_a_column_of_dates_in_a_sheet_is_refused_by_name_and_row(book):
    FRAME.assign(day=datetime.date(2024, 5, 1)).to_excel(book, startrow=2)
    with pytest.raises(InputError, match=r"line 4.*'day' holds text.*--drop day"):
        read_matrix(book)
    assert_is_frame(read_matrix(book, drop="day"))


def test_an_error_in_a_sheet_is_no_missing_value(book):
    FRAME.assign(a=[1, 2, "#DIV/0!"]).to_excel(book)
    with pytest.raises(InputError, match="line 4, column 2: '#DIV/0!' is not a number"):
        read_matrix(book)


def test_parquet_keeps_its_names_and_refuses_dates_by_name(tmp_path):
    pytest.importorskip("pyarrow")
    path = tmp_path / "data.parquet"
    for frame in FRAME, FRAME.reset_index(), FRAME.reset_index(names="site").iloc[:, [1, 2, 0]]:
        frame.to_parquet(path)
        assert_is_frame(read_matrix(path))
    FRAME.assign(day=pd.Timestamp("2024-05-01")).to_parquet(path)
    with pytest.raises(InputError, match=r"'day'.*holds dates.*--drop 'day'"):
        read_matrix(path)
    assert_is_frame(read_matrix(path, drop="day"))
    LINKS.to_parquet(path)
    links = read_matrix(path, edges=True, directed=True)
    assert (links.rows, links.values.toarray().tolist()) == (["007", "7", "8"], [[0, 2.5, 0], [0, 0, 1], [0, 0, 0]])


def test_h5ad_gives_x_or_a_layer(tmp_path):
    anndata, path = pytest.importorskip("anndata"), tmp_path / "cells.h5ad"
    counts = FRAME.fillna(0).round()
    cells = anndata.AnnData(FRAME)
    cells.layers["counts"] = sparse.csc_matrix(counts)
    cells.write_h5ad(path)
    assert_is_frame(read_matrix(path))
    assert_is_frame(layer := read_matrix(path, variable="counts"), counts)
    assert isinstance(layer.values, sparse.csr_array)
    with pytest.raises(InputError, match=r"no layer 'logs'.*X, counts"):
        read_matrix(path, variable="logs")
