"""Lists of triples, chosen columns, other encodings, and formats that are refused with advice."""

from contextlib import nullcontext

import numpy as np
import pytest
from scipy import sparse

from symlr import SymlrWarning
from symlr.errors import InputError
from symlr.files import links, read_matrix, write_matrix

NAN = np.nan
RATINGS = "user,item,rating\n1,1,5\n1,3,4\n2,2,0\n4,1,2\n4,2,1\n"
STARS = [[5, NAN, 4], [NAN, 0, NAN], [NAN, NAN, NAN], [2, 1, NAN]]
GROUPED = ";a;b;c;group\nr1;1.5;2.5;0.5;north\nr2;3.5;0.25;1.75;south\n"


def assert_table(table, values, rows=None, columns=None):
    np.testing.assert_array_equal(table.values.toarray() if sparse.issparse(table.values) else table.values, values)
    assert (table.rows, table.columns) == (rows and list(rows), columns and list(columns))


@pytest.mark.parametrize(
    "text",
    [
        RATINGS,
        RATINGS.partition("\n")[2],
        RATINGS.replace(",", ";").replace("\n", "\r\n"),
        "Film ratings\n\n" + RATINGS.replace(",", "\t") + "\t\t\n",
        "# exported\n" + RATINGS.replace(",", " "),
        ",user,item,rating\n0,1,1,5\n1,1,3,4\n2,2,2,0\n3,4,1,2\n4,4,2,1\n",
    ],
)
def test_triples_leave_unlisted_cells_missing(read, text):
    assert_table(read(text, triples=True), STARS, "1234", "123")


def test_unlisted_cells_may_be_zero_and_stay_sparse(read):
    table = read(RATINGS, triples=True, unlisted=0)
    assert sparse.issparse(table.values)
    assert_table(table, np.nan_to_num(STARS), "1234", "123")


def test_a_large_table_keeps_only_what_is_listed(read, monkeypatch):
    monkeypatch.setattr(links, "MOST_DENSE_CELLS", 11)
    values = read(RATINGS, triples=True).values
    assert values.listed.nnz == 5  # the zero among them
    np.testing.assert_array_equal(np.asarray(values), STARS)


def test_rows_and_columns_of_triples_are_named_apart(read):
    assert_table(
        read("who,film,stars\nann,7,1\nbo,9,2\nann,9,3\n", triples=True), [[1, 3], [NAN, 2]], ["ann", "bo"], "79"
    )
    assert_table(read("1,1,5\n2,90000000,3\n", triples=True), [[5, NAN], [NAN, 3]], "12", ["1", "90000000"])


def test_a_list_with_no_values_marks_ones(read):
    assert_table(read("1 1\n1 2\n2 2\n", triples=True), [[1, 1], [0, 1]], "12", "12")


def test_a_list_that_says_it_is_bipartite_has_the_size_it_states(read):
    text = "% bip unweighted\n% 3 3 2\n1 1\n1 2\n2 2\n"
    assert_table(read(text, edges=True), [[1, 1], [0, 1], [0, 0]], "123", "12")


def test_ratings_read_as_edges_point_to_triples(read):
    with pytest.raises(InputError, match=r"'user' and 'item'.*--triples.*--columns 1,2,3"):
        read(RATINGS, edges=True)
    assert read(RATINGS, edges=True, columns="1,2,3").values.shape == (4, 4)
    with pytest.raises(InputError, match=r"must agree.*--triples"):
        read("1,2,5\n2,1,3\n", edges=True)


def test_an_empty_column_of_values_is_refused(read):
    with pytest.raises(InputError, match=r"'rating' .* is empty.*--drop rating"):
        read("user,item,rating\n1,1,\n1,2,\n", triples=True)


def test_a_cell_given_twice_is_refused_until_repeats_settles_it(read):
    with pytest.raises(
        InputError, match="line 7, column 3: row '1', column '3' has the value '2' here and '4' on line 3"
    ):
        read(RATINGS + "1,3,2\n", triples=True)
    with pytest.raises(InputError, match=r"line 7.*repeats line 3.*--repeats sum"):
        read(RATINGS + "1,3,4\n", triples=True)
    assert_table(read(RATINGS + "1,3,4\n", triples=True, repeats="once"), STARS, "1234", "123")
    assert read(RATINGS + "1,3,4\n1,3,2\n", triples=True, repeats="sum").values[0, 2] == 10


def test_columns_of_a_list_are_chosen_by_name_or_number(read):
    stamped = "".join(f"{line},{'time' if at == 0 else 900 + at}\n" for at, line in enumerate(RATINGS.split()))
    with pytest.raises(InputError, match=r"this file has 4\. Choose .* with --columns"):
        read(stamped.partition("\n")[2], triples=True)
    assert_table(read(stamped, triples=True), STARS, "1234", "123")
    assert_table(read(stamped, triples=True, drop="time"), STARS, "1234", "123")
    assert_table(read(stamped.partition("\n")[2], triples=True, columns=[1, 2, 3]), STARS, "1234", "123")
    assert_table(read(stamped, triples=True, columns="item,user,rating"), np.transpose(STARS), "123", "1234")
    typed = "Source,Target,Type,Weight\na,b,Undirected,3\nb,c,Undirected,6\nc,a,Undirected,2\n"
    assert_table(
        read(typed, edges=True, columns="Source,Target,Weight"), [[0, 3, 2], [3, 0, 6], [2, 6, 0]], "abc", "abc"
    )


def test_a_column_of_text_is_named_and_can_be_dropped(read):
    with pytest.raises(InputError, match=r"line 2, column 5: .*'group' holds text.*--drop group\."):
        read(GROUPED)
    assert_table(read(GROUPED, drop="group"), [[1.5, 2.5, 0.5], [3.5, 0.25, 1.75]], ["r1", "r2"], "abc")
    assert_table(read(GROUPED.replace(";", ","), columns=["c", "a"]), [[0.5, 1.5], [1.75, 3.5]], ["r1", "r2"], "ca")


def test_dropping_a_doubtful_first_column_settles_the_doubt(read):
    text = "year,a,b\n2001,0.5,1.5\n2002,2.5,3.5\n2003,4.5,5.5\n"
    with pytest.raises(InputError, match="could be row names or data"):
        read(text)
    assert_table(read(text, drop="year"), [[0.5, 1.5], [2.5, 3.5], [4.5, 5.5]], None, "ab")


def test_columns_of_a_binary_file_are_chosen_too(tmp_path):
    write_matrix(tmp_path / "y.npz", [[1, 2, 3], [4, 5, 6]], columns="abc")
    assert_table(read_matrix(tmp_path / "y.npz", drop="b"), [[1, 3], [4, 6]], None, "ac")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": "gruop"}, "no column 'gruop'. Did you mean 'group'"),
        ({"columns": "zzz"}, "It has 'a', 'b', 'c', 'group'"),
        ({"columns": "a", "drop": "a"}, "leaves no column"),
        ({"columns": ""}, "names no column"),
        ({"unlisted": 0}, "needs --triples"),
        ({"triples": True, "unlisted": 3}, "must be 0"),
        ({"triples": True, "edges": True}, "not both"),
        ({"encoding": "klingon"}, "'klingon' is not known"),
    ],
)
def test_bad_options_name_the_cause(read, options, message):
    with pytest.raises(InputError, match=message):
        read(GROUPED, **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_name(read, encoding):
    data = ";café;thé\nr1;1.5;2.5\nr2;3.5;0.25\n".encode(encoding)
    with pytest.raises(InputError, match="--encoding"):
        read(data)
    assert_table(read(data, encoding=encoding), [[1.5, 2.5], [3.5, 0.25]], ["r1", "r2"], ["café", "thé"])


def test_notes_marked_with_an_exclamation_mark_are_skipped(read):
    notes = '!Series_title\t"made up"\n!Sample_taxid\t"9606"\t"9606"\n!table_begin\n'
    text = notes + '"ID_REF"\t"S1"\t"S2"\n"p1"\t1.5\t2.5\n"p2"\t3.5\t0.25\n!table_end\n'
    assert_table(read(text), [[1.5, 2.5], [3.5, 0.25]], ["p1", "p2"], ["S1", "S2"])
    assert read("!!!,a\na,b\n", edges=True, names="none").rows == ["!!!", "a", "b"]


@pytest.mark.parametrize("form", ["Pajek", "GML", "GraphML", "GEXF"])
@pytest.mark.parametrize("edges", [False, True])
def test_formats_for_graphs_point_to_networkx(tmp_path, form, edges):
    networkx = pytest.importorskip("networkx")
    getattr(networkx, f"write_{form.lower()}")(networkx.path_graph(3), tmp_path / "graph.txt")
    with pytest.raises(InputError, match=f"is a {form} file.*networkx.read_{form.lower()}"):
        read_matrix(tmp_path / "graph.txt", edges=edges)


@pytest.mark.parametrize(
    ("text", "options", "values", "rows", "warning"),
    [
        ("a,b,gene\n1,2,TP53\n3,4,7SK\n", {}, [[1, 2], [3, 4]], ["TP53", "7SK"], None),
        ("a,b,kind\n1.5,2,x\n3,4,x\n5,6.5,y\n", {}, [[1.5, 2], [3, 4], [5, 6.5]], ["x", "x", "y"], "repeat"),
        (
            "user,item,n,note\n0,1,5,ok\n1,0,2,bad\n",
            {"triples": True, "unlisted": 0},
            [[0, 5], [2, 0]],
            ["0", "1"],
            None,
        ),
        (
            "user,plays,artist\nann,5,Up\nbo,2,Her\n",
            {"triples": True, "unlisted": 0},
            [[5, 0], [0, 2]],
            ["ann", "bo"],
            None,
        ),
        ("g,c,x,batch\np,q,5.5,A\nr,q,2,B\n", {"triples": True, "unlisted": 0}, [[5.5], [2]], ["p", "r"], "'batch'"),
        (
            "1,2,4,foe\n0,1,2.5,kin\n0,2,3,kin\n",
            {"edges": True},
            [[0, 2.5, 3], [2.5, 0, 4], [3, 4, 0]],
            ["0", "1", "2"],
            "column 4",
        ),
        (
            "1,2,foe\n0,1,kin\n0,2,kin\n",
            {"edges": True},
            [[0, 1, 1], [1, 0, 1], [1, 1, 0]],
            ["0", "1", "2"],
            "column 3",
        ),
    ],
)
def test_a_text_column_may_stand_last(tmp_path, text, options, values, rows, warning):
    (path := tmp_path / "y.csv").write_text(text)
    with pytest.warns(SymlrWarning, match=warning) if warning else nullcontext():
        found = read_matrix(path, **options)
    assert (found.values.toarray() if options else found.values).tolist() == values
    assert found.rows == rows


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("ann,knows,bo\nbo,likes,cy\nann,knows,cy\n", {"edges": True}),
        ("1,7,5,Up\n2,7,3,Her\n3,8,1,Up\n", {"triples": True}),
        ("source,target,kind\n0,1,foe\n0,2,kin\n1,2,kin\n", {}),
    ],
)
def test_a_last_text_column_with_another_reading_is_refused(tmp_path, text, options):
    (path := tmp_path / "y.csv").write_text(text)
    with pytest.raises(InputError, match=r"--(columns|edges)"):
        read_matrix(path, **options)
