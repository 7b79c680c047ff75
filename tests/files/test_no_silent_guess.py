"""No line of data is dropped, a header is believed, and a file with two readings names the option that settles it."""

import random
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from symlr.errors import InputError, SymlrWarning
from symlr.files import body

NAN = np.nan


def check(table, values, rows=None, columns=None):
    assert_array_equal(table.values.toarray() if sparse.issparse(table.values) else table.values, values, strict=False)
    assert (table.values.shape, table.rows, table.columns) == (np.shape(values), rows, columns)


def csv(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def named(values):
    return [[f"r{at}", *row] for at, row in enumerate(values.tolist())]


@pytest.mark.parametrize("separator", [",", ";", "\t", " ", "  "])
def test_the_library_alone_reads_a_clean_table_with_every_digit(read, monkeypatch, separator):
    monkeypatch.setattr(body, "_cell_by_cell", lambda *_: pytest.fail("the library refused"))
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 30)) * 10.0 ** rng.integers(-300, 300, (60, 30))
    text = "\n".join(separator.join(f"{value:.17g}" for value in row) for row in values)
    check(read(text.replace(".", ",") if separator == ";" else text), values)


@pytest.mark.parametrize(("row", "cause"), [("7,8", "ragged"), ("7,8,9,1", "ragged"), ("7,8\0 1,9", "not a number")])
def test_a_fault_far_from_both_ends_is_found(read, row, cause):
    with pytest.raises(InputError, match=f"line 5001, .*{cause}"):
        read("1.5,2,3\n" * 5000 + row + "\n" + "4,5.5,6\n" * 5000)


def test_comments_and_gaps_far_from_both_ends_are_skipped(read):
    assert read("0,1\n" * 5000 + "# a note\n,\n\n" + "1,2\n" * 5000, edges=True, repeats="sum").values.sum() == 20000


@pytest.mark.parametrize("header", ["", "name,a,b\n"])
@pytest.mark.parametrize("names", [*permutations(["income", "% urban", "# of cars"]), ("#1", "#2", "!x")])
def test_a_row_whose_name_starts_like_a_comment_is_kept(read, header, names):
    values = [[1.5, 2], [4, 2], [6, 9]]
    text = "# a note\n" + header + csv(*([name, *row] for name, row in zip(names, values, strict=True)))
    check(read(text), values, list(names), ["a", "b"] if header else None)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("# exported\n#OTU ID\ta\tb\np\t4.5\t0\nq\t1\t9\n", ["p", "q"]),
        ("# a b\n4.5 0\n1 9\n", None),
        ("#a,b\n4.5,0\n1,9\n", None),
        ("#,a,b\n1,4.5,0\n2,1,9\n", ["1", "2"]),
        ("Exported by,Jane\nRows,2\n\nname,a,b\np,4.5,0\nq,1,9\n", ["p", "q"]),
        ("Rows,2,\n,first,first\nname,a,b\np,4.5,0\nq,1,9\n", ["p", "q"]),
        ("Survey,,,\n,id,a,b\n,7,4.5,0\n,3,1,9\n", ["7", "3"]),
        ("```\na,b\n4.5,0\n1,9\n```\n", None),
        ("a,b\n4.5,0\n1,9\n\nSource: our survey\n", None),
        ("a b\n\n4.5 0\n1 9\n", None),
        (",a,b\np,4.5,0\nq,1,9\n,,\nNotes,,\n* an estimate,,\n", ["p", "q"]),
        (",x,x\n,a,b\nid,,\np,4.5,0\nq,1,9\n", ["p", "q"]),
        ("a,b,name\n4.5,0,p\n1,9,q\n", ["p", "q"]),
        ("a,b,id\n4.5,0,7\n1,9,3\n", ["7", "3"]),
        ("zip,a,b\n007,4.5,0\n7,1,9\n", ["007", "7"]),
    ],
)
def test_the_header_and_the_names_are_found_among_notes(read, text, rows):
    check(read(text), [[4.5, 0], [1, 9]], rows, ["a", "b"])
    if rows and "#" in text:
        check(read(text, names="both"), [[4.5, 0], [1, 9]], rows, ["a", "b"])


@pytest.mark.parametrize(
    ("corner", "top"),
    [
        ("nation", range(2000, 2012)),
        ("nation", ["area", *range(2000, 2011)]),
        ("sample", 400.5 + 10 * np.arange(12)),
        ("#OTU ID", range(12)),
        ("#OTU ID", [f"10317.{5 * at % 12:04}" for at in range(12)]),
    ],
)
def test_numbers_after_a_heading_name_the_columns(read, corner, top):
    values = np.random.default_rng(0).poisson(2000, (9, 12))
    check(read(csv([corner, *top], *named(values))), values, [f"r{at}" for at in range(9)], list(map(str, top)))


@pytest.mark.parametrize(
    "top", [[0.1, 0.2, 0.3, 0.4, 0.5], [400.5, 417.25, 480.75], 1.5 ** np.arange(9), [0, 0.1, 1, 10, 100], [2019, 2020]]
)
def test_other_numbers_that_could_be_a_header_are_refused(read, top):
    values = np.random.default_rng(0).normal(size=(20, len(top)))
    with pytest.raises(InputError, match=r"line 1: .* names or data. Pass --names both or --names rows"):
        read(text := csv(["spectrum", *top], *named(values)))
    assert_array_equal(read(text, names="both").values, values)


def test_ordinary_tables_raise_no_doubt(read):
    check(read("1,2,3\n4,5,7\n"), [[1, 2, 3], [4, 5, 7]])
    rng = np.random.default_rng(0)
    draws = (lambda s: rng.normal(size=s), lambda s: rng.poisson(3, s), lambda s: rng.random(s).cumsum(axis=1))
    for draw in draws * 10:
        values = draw((rng.integers(8, 40), rng.integers(4, 30)))
        assert_array_equal(read(csv(*values.tolist())).values, values)
        assert_array_equal(read(csv(*named(values))).values, values)


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        ("a,b\nkg,cm\n1.5,2\n3,5\n", "units.*--skip 1", {"skip": 1}),
        ("a,b,day\n1.5,2,2024-05-01\n3,5,2024-05-02\n", "'day' holds text.*--drop day", {"drop": "day"}),
        ("a,b,share\n1.5,2,5%\n3,5,7%\n", "'share' holds text.*--drop share", {"drop": "share"}),
        ("g,Chr,At,a,b\np,7;7,1;2,1.5,2\nq,7;7,3;4,3,5\n", "--drop Chr,At", {"drop": "Chr,At"}),
    ],
)
def test_a_refusal_names_the_option_that_settles_it(read, text, message, options):
    with pytest.raises(InputError, match=message):
        read(text)
    assert_array_equal(read(text, **options).values, [[1.5, 2], [3, 5]])


def test_a_named_row_with_no_values_is_kept_though_the_rest_is_square(read):
    check(read(",a,b\np,1,2\nq,3,5\nr,,\n"), [[1, 2], [3, 5], [NAN, NAN]], list("pqr"), ["a", "b"])


def test_gaps_at_the_end_of_the_last_column_do_not_shift_a_header_with_no_corner(read):
    assert read("a,b\np,1,2\n" + "".join(f"r{at},1.5,\n" for at in range(40))).columns == ["a", "b"]


def test_an_empty_row_among_full_ones_is_spacing(read):
    with pytest.warns(SymlrWarning, match=r"line 3: empty rows are not counted"):
        check(read("a,b\n1.5,2\n,\n3,5\n4,1\n"), [[1.5, 2], [3, 5], [4, 1]], None, ["a", "b"])
    with pytest.raises(InputError, match="padding or a row of missing values"):
        read("a,b\n1.5,\n,\n3,5\n4,1\n")
    check(read('y\n1.5\n""\n2.5\n'), [[1.5], [NAN], [2.5]], None, ["y"])


@pytest.mark.parametrize("word", ["All", "Total", "Summe"])
def test_margins_of_totals_are_refused_until_totals_settles_it(read, word):
    values = np.random.default_rng(0).poisson(19, (6, 4))
    wide = np.c_[values, values.sum(axis=1)]
    text = csv(["", *"abcd", word], *named(wide), [word, *wide.sum(axis=0)])
    with pytest.raises(InputError, match=f"row '{word}' looks like a total.*--totals drop"):
        read(text)
    check(read(text, totals="drop"), values, [f"r{at}" for at in range(6)], list("abcd"))
    assert read(text, totals="keep").values.shape == (7, 5)


def test_subtotals_and_means_are_totals_but_a_word_among_words_is_not(read):
    text = "p,1,2\nq,3,4\nSubtotal,4,6\nr,2,6\nSubtotal,2,6\nMean,2,4\nTotal,6,12\n"
    check(read(text, totals="drop"), [[1, 2], [3, 4], [2, 6]], list("pqr"))
    assert read("all,1,2\nsum,3,4\nmean,5,5\nzoo,2,9\n").values.shape == (4, 2)


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("i j v", {"triples": True}),
        ("source target weight", {"edges": True, "directed": True}),
        ("userId movieId rating", {"triples": True}),
    ],
)
def test_a_header_that_names_its_columns_is_believed_in_any_order(read, order, header, options):
    lines = [header.split(), [1, 2, 7], [2, 3, 8], [3, 1, 9]]
    table = read(
        csv(*([line[at] for at in order] for line in lines)),
        **options,
        **({} if "edges" in options else {"unlisted": 0}),
    )
    check(table, [[0, 7, 0], [0, 0, 8], [9, 0, 0]], list("123"), list("123"))


@pytest.mark.parametrize(
    "text",
    [
        "5,a,b\n2.5,b,c\n",
        "Source,Target,Type,Id,Weight\na,b,Undirected,0,5\nb,c,Undirected,1,2.5\n",
        "# weight from to\n5 a b\n2.5 b c\n",
        "Exported by,Jane\nDate,2024-05-01\n\ngene_a,gene_b,r\na,b,5\nb,c,2.5\n",
    ],
)
def test_the_weights_are_found_beside_text(read, text):
    check(read(text, edges=True), [[0, 5, 0], [5, 0, 2.5], [0, 2.5, 0]], list("abc"), list("abc"))


def test_a_timestamp_is_no_weight(read):
    assert read("source,target,timestamp\n1,2,1700000\n2,3,1700001\n", edges=True).values.max() == 1


def test_repeated_weighted_links_are_refused_until_repeats_settles_it(read):
    text = "from,to,weight\n" + "a,b,5\n" * 3 + "b,c,1\nc,b,1\n"
    with pytest.raises(InputError, match=r"line 3.*repeats line 2.*--repeats sum"):
        read(text, edges=True)
    assert read(text, edges=True, repeats="sum").values[[0, 1], [1, 2]].tolist() == [15, 2]
    assert read(text, edges=True, repeats="once").values[[0, 1], [1, 2]].tolist() == [5, 1]


@pytest.mark.parametrize("directed", [False, True])
def test_a_list_of_edges_gives_what_networkx_does(read, directed):
    networkx, rng = pytest.importorskip("networkx"), random.Random(0)
    links = [(rng.randrange(12), rng.randrange(12), rng.randint(1, 9)) for _ in range(200)]
    graph = networkx.MultiDiGraph() if directed else networkx.MultiGraph()
    graph.add_weighted_edges_from(links)
    table = read(csv(*links), edges=True, directed=directed, repeats="sum")
    assert_array_equal(table.values.toarray(), networkx.to_numpy_array(graph, range(12)))


def test_identifiers_stay_as_written(read):
    table = read("user,isbn,rating\na,0195153448,1\nb,0002005018,3\na,007,4\nb,7,5\n", triples=True)
    check(table, [[4, NAN, NAN, 1], [NAN, 5, 3, NAN]], ["a", "b"], ["007", "7", "0002005018", "0195153448"])
    assert read("007,7\n7,8\n", edges=True).rows == ["007", "7", "8"]
    assert len(read("9007199254740993,5\n5,9007199254740992\n", edges=True).rows) == 3


def test_a_link_from_a_hashtag_is_not_dropped(read):
    with pytest.raises(InputError, match=r"line 1.*comment or a link.*--names rows"):
        read(text := "#a,b,1\nb,c,2\nc,d,1\n", edges=True)
    assert read(text, edges=True, names="rows").rows == ["#a", "b", "c", "d"]


def test_a_stated_size_past_the_limit_is_refused(read):
    with pytest.raises(InputError, match="states a size of 99999999, which is past the limit"):
        read("% bip\n% 2 99999999 99999999\n1 1\n2 2\n", triples=True)


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ('{\n "format": "Biological Observation Matrix 1.0.0",\n "data":[\n  [0,0,1],\n  [0,1,2]\n ]\n}\n', "JSON"),
        ("[[1,2],\n[3,4]]\n", "JSON"),
        ("<!DOCTYPE html>\n<html>1,2</html>\n", "HTML"),
        ("@relation x\n@attribute a numeric\n@data\n1,2\n", "ARFF"),
    ],
)
def test_a_format_that_is_not_read_is_named(read, text, form):
    with pytest.raises(InputError, match=f"is a {form}.* file, which symlr does not read"):
        read(text, "table.biom")


def test_a_pivot_of_numbered_users_and_items_has_names_on_both_sides(read):
    check(read("userId,1,3,47\n1,4.5,,2\n5,3,1,\n"), [[4.5, NAN, 2], [3, 1, NAN]], ["1", "5"], ["1", "3", "47"])


def test_headed_columns_of_times_and_of_pairs_are_data(read):
    times = [[1960 + at / 4, 7 * at % 11] for at in range(30)]
    check(read(csv(["time", "value"], *times)), times, None, ["time", "value"])
    grid = [[x, y, x * y + 0.5] for x in range(60) for y in range(50)]
    check(read(csv("xyz", *grid)), grid, None, list("xyz"))
    with pytest.raises(InputError, match=r"looks like a list.*--triples"):
        read(csv(["userId", "movieId", "rating", "timestamp"], *([*line, 1700000000] for line in grid)))


def test_a_column_named_total_that_does_not_add_up_the_others_is_data(read):
    text = csv(["heat", "a", "b", "Total"], [53, 3, 2, 5], [57, 1, 0, 1], [57, 0, 4, 4])
    with pytest.warns(SymlrWarning, match="'Total' is read as data"):
        assert read(text).values.shape == (3, 4)
    assert read(text, totals="drop").columns == ["heat", "a", "b"]


@pytest.mark.parametrize("text", ["% sym posweighted\n1 2\t5\n2 3\t2\n", "1,2,5\n2,3,2\n\nSource: our survey\n"])
def test_mixed_white_space_and_a_footnote_do_not_change_a_list(read, text):
    check(read(text, edges=True), [[0, 5, 0], [5, 0, 2], [0, 2, 0]], list("123"), list("123"))
