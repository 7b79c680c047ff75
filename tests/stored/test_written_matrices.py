"""What `write_matrix` writes opens whole with no options, however much its numbers look like names or totals."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from symlr.errors import InputError, SymlrWarning
from symlr.files import read_matrix, write_matrix

WORDS = ["Total", "sum", "All", "mean", "id", "source", "target", "user", "item", "#OTU ID", "% urban", "007", "NA"]
WORDS += ["a b", "1;2;3;4;5;6", "1|2|3", "a\tb", "a,b", 'a"b', "a\nb", "1,5", "-1", "=x", "sep=;", "{}", "é"]


def released_text(values, rows, columns, separator):
    """The form of the second release: names in quotes, an empty corner, and numbers as Python prints floats."""

    def quoted(name):
        return '"' + "'" * (name[:1] in tuple("=+-@")) + name.replace('"', '""') + '"'

    lines = [[repr(float(value)).replace("nan", "NaN") for value in row] for row in values]
    if rows:
        lines = [[quoted(name), *line] for name, line in zip(rows, lines, strict=True)]
    if columns:
        lines.insert(0, ['""'] * bool(rows) + list(map(quoted, columns)))
    return "".join(separator.join(line) + "\n" for line in lines)


def misleading_values(rng):
    n, d = rng.choice([1, 2, 3, 6, 40]), rng.choice([1, 2, 3, 4, 9])
    values = [rng.normal(size=(n, d)), rng.poisson(3, (n, d)), rng.integers(30, size=(n, d))][rng.integers(3)] * 1.0
    for line in (values[0], values[:, 0]):
        if rng.random() < 0.4:
            line[:] = rng.choice([0, 1, 400.5, 2000]) + rng.choice([1, 0.25]) * np.arange(len(line))
    if rng.random() < 0.3:
        summed = values if rng.random() < 0.5 else values.T
        summed[-1] = summed[:-1].sum(axis=0)
    elif rng.random() < 0.3:
        values[rng.random((n, d)) < rng.choice([0.2, 1])] = np.nan
    return values


def misleading_names(rng, count):
    numbers = [str(at) for at in rng.choice([0, 1, 2000]) + np.arange(count)]
    kinds = [None, numbers, [*numbers[:-1], "Total"], rng.choice(WORDS, count).tolist()]
    return kinds[rng.integers(4)]


@pytest.mark.filterwarnings("ignore:.*is read as data")
@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".tsv", "\t"), (".txt", "\t")])
def test_text_keeps_the_released_form_and_opens_whole(tmp_path, suffix, separator):
    rng, path = np.random.default_rng(ord(suffix[-2]) + ord(suffix[1])), tmp_path / f"y{suffix}"
    for _ in range(200):
        values = misleading_values(rng)
        rows, columns = (misleading_names(rng, count) for count in values.shape)
        write_matrix(path, values, rows=rows, columns=columns)
        assert path.read_bytes().decode() == released_text(values, rows, columns, separator)
        table = read_matrix(path)
        assert_array_equal(table.values, values, strict=True)
        assert (table.rows, table.columns) == (rows, columns)


def test_a_stored_line_that_is_unlike_the_others_is_pointed_out(tmp_path):
    values, path = np.random.default_rng(0).normal(size=(20, 6)), tmp_path / "y.csv"
    write_matrix(path, np.r_[[400.5 + np.arange(6)], values])
    with pytest.warns(SymlrWarning, match=r"read as data.*--names columns"):
        assert len(read_matrix(path).values) == 21
    assert_array_equal(read_matrix(path, names="columns").values, values)
    write_matrix(path, np.r_[values, [values.sum(axis=0)]], rows=[*range(20), "Total"])
    with pytest.warns(SymlrWarning, match=r"read as data.*--totals drop"):
        assert len(read_matrix(path).values) == 21
    assert_array_equal(read_matrix(path, totals="drop").values, values)


def test_margins_on_both_sides_are_asked_about_even_in_the_written_form(tmp_path):
    counts = np.random.default_rng(0).poisson(9, (4, 3))
    wide, path = np.c_[counts, counts.sum(axis=1)], tmp_path / "y.csv"
    write_matrix(path, np.r_[wide, [wide.sum(axis=0)]], rows=[*"pqrs", "All"], columns=[*"abc", "All"])
    with pytest.raises(InputError, match="--totals keep"):
        read_matrix(path)
    assert read_matrix(path, totals="keep").values.shape == (5, 4)
