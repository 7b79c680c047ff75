import gzip
import io
import pickle
import random
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite, savemat

from symlr.errors import InputError, SymlrWarning
from symlr.files import read_matrix, whole_file, write_matrix

nan = np.nan
M = [[0.5, -1.25, 2.0], [3.5, 4.0, -0.75]]
R, C = ["p", "q"], ["a", "b", "c"]


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


def check(table, values, rows=None, columns=None):
    assert table.values.shape == np.shape(values)
    assert_array_equal(dense(table.values), values)
    assert (table.rows, table.columns) == (rows, columns)


def saved(save, *args, **keywords):
    file = io.BytesIO()
    save(file, *args, **keywords)
    return file.getvalue()


LAYOUTS = {
    "bare": ("0.5,-1.25,2\n3.5,4,-0.75\n", None, None),
    "header": ("a,b,c\n0.5,-1.25,2\n3.5,4,-0.75\n", None, C),
    "row names": ("p,0.5,-1.25,2\nq,3.5,4,-0.75\n", R, None),
    "pandas": (",a,b,c\np,0.5,-1.25,2\nq,3.5,4,-0.75\n", R, C),
    "pandas, named index": ("gene,a,b,c\np,0.5,-1.25,2\nq,3.5,4,-0.75\n", R, C),
    "pandas, default names": (",0,1,2\n0,0.5,-1.25,2\n1,3.5,4,-0.75\n", ["0", "1"], ["0", "1", "2"]),
    "years": (",2020,2021,2022\np,0.5,-1.25,2\nq,3.5,4,-0.75\n", R, ["2020", "2021", "2022"]),
    "identifiers": ("id,a,b,c\n17,0.5,-1.25,2\n4,3.5,4,-0.75\n", ["17", "4"], C),
    "R write.csv": ('"","a","b","c"\n"1",0.5,-1.25,2\n"2",3.5,4,-0.75\n', ["1", "2"], C),
    "R write.table": ('"a","b","c"\n"1",0.5,-1.25,2\n"2",3.5,4,-0.75\n', ["1", "2"], C),
    "R unquoted": ("a,b,c\np,0.5,-1.25,2\nq,3.5,4,-0.75\n", R, C),
}
CHANGES = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "spaced commas": lambda text: text.replace(",", ", "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title": lambda text: "Run 3 of the assay\n\n" + text,
    "comment": lambda text: "# made by a script, in 2024\n" + text,
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "no last newline": str.rstrip,
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "trailing empty rows": lambda text: text + ",,\n,,,\n",
    "Excel hint": lambda text: "sep=;\n" + text.replace(",", ";"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_alike_however_it_is_saved(read, layout, change):
    text, rows, columns = LAYOUTS[layout]
    check(read(CHANGES[change](text)), M, rows, columns)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  0.5  -1.25  2\n  3.5   4  -.75\n", (M,)),
        ("0,5 -1,25 2\n3,5 4 -0,75\n", (M,)),
        ('"0,5","-1,25",2\n"3,5",4,"-0,75"\n', (M,)),
        ('"0,5","1,5"\n"3,5",4\n', ([[0.5, 1.5], [3.5, 4]],)),
        ('"a" "b" "c"\n"p 1" 0.5 -1.25 2\n"q" 3.5 4 -0.75\n', (M, ["p 1", "q"], C)),
        ("Title,,,\n,a,b,c\np,0.5,-1.25,2\n,,,\nq,3.5,4,-0.75\n", (M, R, C)),
        (",,a,b,c\n,p,0.5,-1.25,2\n,q,3.5,4,-0.75\n", (M, R, C)),
        ('"a\nb",c\n1,2\n', ([[1, 2]], None, ["a\nb", "c"])),
        ("k;x,1,2\nk;y,3,4\n", ([[1, 2], [3, 4]], ["k;x", "k;y"])),
        ("1_1,1,2\n#2,3,4\n", ([[1, 2], [3, 4]], ["1_1", "#2"])),
        ("1,2,3\n4,5,6\n7,8,9\n10,11,12\n", (np.arange(1, 13).reshape(4, 3),)),
        ("0,1,2\n0.5,-1.25,2\n3.5,4,-0.75\n1,1.5,1\n", ([*M, [1, 1.5, 1]], None, ["0", "1", "2"])),
        (",7,7\n0,1,2\n1,3,4\n", ([[1, 2], [3, 4]], ["0", "1"], ["7", "7"])),
        ("True,False\nFALSE,−1\n", ([[1, 0], [0, -1]],)),
        ("1,,NA\n#N/A,NaN,2\n", ([[1, nan, nan], [nan, nan, 2]],)),
        (",0.3,0.1\n0.7,1,2\n0.2,3,4\n", ([[nan, 0.3, 0.1], [0.7, 1, 2], [0.2, 3, 4]],)),
        (",0,1\n0,,5\n1,5,\n", ([[nan, 5], [5, nan]], ["0", "1"], ["0", "1"])),
        ("Title,,,\na,,,\nb,1,,\nc,2,3,\n", ([[nan, nan, nan], [1, nan, nan], [2, 3, nan]], C)),
        ("Title,,\n,,\n0.5,-1.25,2\n3.5,4,-0.75\n", (M,)),
        ("1,2\n,\n3,4\n", ([[1, 2], [3, 4]],)),
        ("1,,2\n,,\n2,,3\n", ([[1, nan, 2], [nan, nan, nan], [2, nan, 3]],)),
        (",a,b\na,1,2\nb,3,4\nSource: a survey,,\n", ([[1, 2], [3, 4]], ["a", "b"], ["a", "b"])),
    ],
)
def test_particular_tables(read, text, expected):
    check(read(text), *expected)


@pytest.mark.parametrize("names", ["none", "rows", "columns", "both", "R"])
@pytest.mark.parametrize("diagonal", [0, 1])
@pytest.mark.parametrize("lower", [False, True])
def test_an_empty_triangle_is_missing(read, lower, diagonal, names):
    values = np.where(np.tri(3, k=diagonal - 1), np.arange(9).reshape(3, 3) + 0.5, nan)
    values = values if lower else values.T
    rows, columns = (C if names in (side, "both", "R") else None for side in ("rows", "columns"))
    lines = [",".join(map(str, row)).replace("nan", "") for row in values]
    if rows:
        lines = [f"{name},{line}" for name, line in zip(rows, lines, strict=True)]
    if columns:
        lines.insert(0, "," * (names == "both") + "a,b,c")
    check(read("\n".join(lines)), values, rows, columns)


@pytest.mark.parametrize(
    ("text", "names", "expected"),
    [
        (",10,30\n7,1,2\n5,3,4\n", "both", ([[1, 2], [3, 4]], ["7", "5"], ["10", "30"])),
        (",10,30\n7,1,2\n5,3,4\n", "none", ([[nan, 10, 30], [7, 1, 2], [5, 3, 4]],)),
        ("400,500,600\n0.5,-1.25,2\n3.5,4,-0.75\n", "columns", (M, None, ["400", "500", "600"])),
        ("t,x\n1,0.5\n2,0.7\n3,0.1\n", "both", ([[0.5], [0.7], [0.1]], ["1", "2", "3"], ["x"])),
        (",1,2\n1,,1\n2,1,\n", "none", ([[nan, 1, 2], [1, nan, 1], [2, 1, nan]],)),
        ("1,5,6\nX,7,8\n", "rows", ([[5, 6], [7, 8]], ["1", "X"])),
        ("a b\n7 1 2\n5 3 4\n", "both", ([[1, 2], [3, 4]], ["7", "5"], ["a", "b"])),
        (
            "901,1\n907,0\n903,2\n950,3\n911,5\n",
            "rows",
            ([[1], [0], [2], [3], [5]], ["901", "907", "903", "950", "911"]),
        ),
        ("a,2,c\n0.5,-1.25,2\n3.5,4,-0.75\n", "columns", (M, None, ["a", "2", "c"])),
    ],
)
def test_a_doubtful_table_is_refused_until_names_settles_it(read, text, names, expected):
    with pytest.raises(InputError, match=r"line \d.*--names"):
        read(text)
    check(read(text, names=names), *expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2,3\n4,5\n6,7,8\n", "line 2, column 3: the rows are ragged"),
        ("1,2\n4,5,6\n6,7,8\n", "line 1, column 3: the rows are ragged"),
        ("p,1\nq,5,6\nr,7,8\n", "line 1, column 3: the rows are ragged"),
        ("1,2,3\n4,5,6\n7,8", "line 3.*truncated"),
        ("1,2\n\n3,x\n", "line 3, column 2: 'x' is not a number"),
        ("1,x,3\n4,5,6\n", "line 1, column 2: 'x' is not a number"),
        ("x,2,3\n4,5,6\n7,8,9\n", "line 1, column 1: 'x' is not a number"),
        ("?,?,?\n4,5,6\n", r"line 1, column 2: '\?' is not a number"),
        (",,a,b\n,p,1,2\n,q,3,x\n", "line 3, column 4: 'x'"),
        ("1,2\n3,1_0\n", "line 2, column 2: '1_0' is not a number"),
        ("1,2\n-inf,4\n", "line 2, column 1: '-inf' is infinite"),
        ("1,1e999\n3,4\n", "line 1, column 2.*infinite"),
        ("1,234;5\n6;7\n", "line 1, column 1.*decimal mark or a thousands separator"),
        ("1.234;5\n6;7\n", "line 1, column 1.*decimal mark or a thousands separator"),
        ("1.5;2\n3;4,5\n", "line 2, column 2.*mix points and commas"),
        ('"1,234.5",2\n"2,000.5",4\n', "line 1, column 1.*has a thousands separator"),
        ("1,2,5\n,,\n3,4,1\n5,6,2\n7,8,3\n", "line 2: this empty row"),
        ('a,b\n1,"2\n', "line 2: a quotation mark is never closed"),
        ("Title,,,\np,1,2,3\n", "line 1: this could be a title or a row of missing values"),
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        ("# only a comment\n", "is empty"),
        ("a,b\n", "no numbers"),
        ("a,b\né,1\n".encode("latin-1"), "line 2: the file is not UTF-8"),
        ("1,2\n".encode("utf-16"), "not UTF-8"),
        ("1,2\n".encode("utf-16-le"), "not UTF-8"),
        (pickle.dumps([1]), "pickled"),
    ],
)
def test_a_bad_table_is_refused_with_the_place_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_lookalike_nodes_are_kept_apart_with_a_warning(read):
    with pytest.warns(SymlrWarning, match="'ann' and 'Ann'"):
        assert read("ann,bob\nbob,Ann\n", edges=True).rows == ["ann", "bob", "Ann"]


def test_gzipped_text(read):
    packed = gzip.compress(LAYOUTS["pandas"][0].encode())
    check(read(packed, "data.csv.gz"), M, R, C)
    with pytest.raises(InputError, match="truncated"):
        read(packed[:-12], "data.csv.gz")


PATH = np.array([[0, 1, 0, 0], [1, 0, 0, 1], [0, 0, 0, 0], [0, 1, 0, 0]])
STAR = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])


@pytest.mark.parametrize(
    ("text", "values", "nodes"),
    [
        ("0,1\n1,3\n", PATH, "0123"),
        ("i,j\n0,1\n1,3\n", PATH, "0123"),
        ("Friends in 2024\nfriend 1,friend 2\n0,1\n,\n1,3\n", PATH, "0123"),
        ("% a graph\n# From To\n1 2\n4 2\n", PATH, "1234"),
        ("0\t1\n1\t0\n1\t3\n3\t1\n0\t1\n", PATH, "0123"),
        ("0.000e+00 1.000e+00\n1.000e+00 3.000e+00\n", PATH, "0123"),
        (",source,target\n0,0,1\n1,1,3\n", PATH, "0123"),
        ('"from" "to"\n"1" 0 1\n"2" 1 3\n', PATH, "0123"),
        ("0 1 {}\n1 3 {}\n", PATH, "0123"),
        ("0 1 {'weight': 0.5}\n1 3 {'weight': 0.5}\n", PATH / 2, "0123"),
        ("u;v;w\n0;1;0,5\n1;3;0,5\n", PATH / 2, "0123"),
        ("0 1 0,5\n1 3 0,5\n", PATH / 2, "0123"),
        ("a;b;0,5\nc;b;0,5\n", STAR / 2, "abc"),
        ("from,to\na,é\nc,e\u0301\n", STAR, "aéc"),
        ("a,b\nc,b\n", STAR, "abc"),
        ("Source,Target\na,b\nc,b\n", STAR, "abc"),
        ("who,whom,often\na,b,2\nc,b,2\n", 2 * STAR, "abc"),
        ("node 1,node 2\nnode 3,node 2\n", STAR, ["node 1", "node 2", "node 3"]),
        ("900,20\n20,5\n", STAR, ["5", "20", "900"]),
        ("0,0,3\n0,1,NA\n", [[3, nan], [nan, 0]], "01"),
    ],
)
def test_edges_give_a_symmetric_sparse_matrix(read, text, values, nodes):
    table = read(text, edges=True)
    assert isinstance(table.values, sparse.csr_array)
    check(table, values, list(nodes), list(nodes))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,2\n1,2,1\n1,0,3\n", "line 3, column 3.*weight '3' here and '2' on line 1"),
        ("0,1\n1,2,1\n2,3,1\n", "line 1, column 3.*ragged"),
        ("a,b\nb,c,1\nc,d,1\n", "line 1, column 3.*ragged"),
        ("0,1\n1,2\n2", "line 3.*truncated"),
        ("0,1\n1,\n", "line 2, column 2: the node is missing"),
        ("0,1\n1,2x\n2,3\n", "line 2, column 2.*'2x' is not a whole number.*--names"),
        ("0,1\n-1,2\n", "line 2, column 1.*not a whole number"),
        ("0,1,1\n1,2,x\n", "line 2, column 3: 'x' is not a number"),
        ("0,1,1\n1,2,inf\n", "line 2, column 3.*infinite"),
        ("0,1\n1,99999999999\n", "line 2, column 2.*--names rows"),
        ("0,1,1,0\n1,0,0,1\n", "leave out --edges"),
        ("cat,dog\na,b\nb,c\n", "line 1.*header or a link.*--names"),
        ("0,1\na,b\nb,c\n", "line 1.*header or a link.*--names"),
        ("0,1\n#REF!,2\n2,3\n", "line 2, column 1.*'#REF!'"),
        ("a,#b\n#b,c\na,c\n", "line 2.*comment or a link"),
        ("source,target\n", "no edges"),
    ],
)
def test_bad_edges_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, edges=True)


def test_names_settles_the_header_and_the_nodes_of_edges(read):
    assert read("cat,dog\na,b\n", edges=True, names="columns").rows == ["a", "b"]
    assert read("cat,dog\na,b\n", edges=True, names="none").rows == ["cat", "dog", "a", "b"]
    assert read("0,1\n1,99999999999\n", edges=True, names="rows").rows == ["0", "1", "99999999999"]


def test_a_directed_graph_is_not_symmetrised_silently(read):
    with pytest.warns(SymlrWarning, match="directed"):
        check(read("0,1\n1,0\n1,2\n", edges=True), STAR, list("012"), list("012"))


@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
@pytest.mark.parametrize(
    ("values", "symmetry"),
    [
        (M, "general"),
        ([[1, 2, 3], [2, 0, 5], [3, 5, 6]], "symmetric"),
        ([[0, 2, 3], [-2, 0, 5], [-3, -5, 0]], "skew-symmetric"),
    ],
)
def test_matrix_market_as_scipy_writes_it(read, values, symmetry, form):
    table = read(saved(mmwrite, form(np.array(values)), symmetry=symmetry), "data.mtx")
    check(table, values)
    assert sparse.issparse(table.values) == (form is sparse.coo_array)


def test_matrix_market_as_fortran_writes_it(read):
    check(read("%%MatrixMarket matrix array real general\n1 3\n1.5D+00\n-2.d-1\n3D2\n", "data.mtx"), [[1.5, -0.2, 300]])


def test_matrix_market_patterns_and_decimal_commas(read):
    check(read("%%MatrixMarket matrix coordinate pattern symmetric\n% c\n3 3 2\n2 1\n2 3\n", "data.txt"), STAR)
    check(read("\ufeff%%MatrixMarket matrix coordinate real general\r\n1 2 1\r\n1 2 1,5", "data.mtx"), [[0, 1.5]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coordinate real general\n2 2 1\n1 1 1.5e", "line 3, column 3: '1.5e' is not a number"),
        ("coordinate real general\n2 2 1\n1 1 inf\n", "line 3, column 3.*infinite"),
        ("coordinate real general\n2 2 1\n1 1 1 7\n", "line 3, column 4"),
        ("coordinate real general\n2 2 1\n1 0 1\n", "line 3, column 2: the index 0"),
        ("coordinate real general\n2 2 1\n1 1 1\n2 2 1\n", "line 4: more entries"),
        ("coordinate real general\n2 2\n", "line 2.*size"),
        ("coordinate real symmetric\n2 2 2\n1 2 1\n2 1 1\n", "line 4.*mirror image was given on line 3"),
        ("array real symmetric\n2 2\n1\n2\n", "line 4: the file is truncated"),
        ("coordinate complex general\n1 1 1\n1 1 1 1\n", "complex"),
    ],
)
def test_bad_matrix_market_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read("%%MatrixMarket matrix " + text, "data.mtx")


@pytest.mark.parametrize("dtype", ["float32", "int8", "bool"])
def test_npy_is_mapped_read_only_with_its_type(read, dtype):
    values = read(saved(np.save, STAR.astype(dtype)), "data.npy").values
    assert isinstance(values, np.memmap)
    assert (values.dtype, values.flags.writeable) == (dtype, False)
    assert_array_equal(values, STAR)


@pytest.mark.parametrize(
    ("name", "save"), [("data.npz", np.savez), ("data.mat", lambda file, **variables: savemat(file, variables))]
)
def test_an_archive_needs_a_variable_only_among_several_matrices(read, name, save):
    extras = {"labels": np.arange(2), "notes": np.array(["x", 1], object), "n": 3}
    check(read(saved(save, X=M, **extras), name), M)
    several = saved(save, X=M, Y=STAR, **extras)
    with pytest.raises(InputError, match=r"X \(2 x 3\), Y \(3 x 3\).*--variable"):
        read(several, name)
    check(read(several, name, variable="Y"), STAR)
    with pytest.raises(InputError, match=r"no variable 'Z'\. It holds X, Y"):
        read(several, name, variable="Z")


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.dia_array])
def test_sparse_npz_stays_sparse(read, form):
    table = read(saved(sparse.save_npz, form(PATH)), "data.npz")
    assert isinstance(table.values, sparse.csr_array)
    check(table, PATH)


def element(kind, content):
    """A data element of a MATLAB file: its type, its length, and its bytes padded to a multiple of eight."""
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def matlab_array(name, flag, shape, data):
    return element(14, element(6, struct.pack("<II", flag, 0)) + element(5, struct.pack("<ii", *shape)) + name + data)


def matlab_object(name, kind):
    """A string, a table or a date, as MATLAB saves one: of the class "opaque", which has no shape."""
    handle = matlab_array(element(1, b""), 13, (6, 1), element(6, struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1)))
    names = b"".join(element(1, text) for text in (name, b"MCOS", kind))
    return element(14, element(6, struct.pack("<II", 17, 0)) + names + handle)


def test_matlab_objects_beside_the_matrix_are_passed_over(read):
    objects = matlab_object(b"note", b"string") + matlab_object(b"T", b"table")
    check(read(saved(savemat, {"Y": M}) + objects, "data.mat"), M)
    with pytest.raises(InputError, match=r"no matrix 'T'.*table2array"):
        read(saved(savemat, {"Y": M}) + objects, "data.mat", variable="T")
    with pytest.raises(InputError, match=r"no matrix, but.*table2array"):
        read(saved(savemat, {}) + objects, "data.mat")


def test_whole_doubles_that_matlab_stores_as_bytes_come_back_as_floats(read):
    doubles = matlab_array(element(1, b"Y"), 6, (2, 2), element(2, bytes([1, 2, 3, 200])))
    table = read(saved(savemat, {}) + doubles, "data.mat")
    check(table, [[1, 3], [2, 200]])
    assert table.values.dtype == float


WILD_INDEX = {"format": "csr", "shape": [1, 2], "data": [1.0], "indices": [10**6], "indptr": [0, 1]}
BAD_BINARIES = {
    "complex npy": ("a.npy", saved(np.save, 1j * STAR), "complex"),
    "complex mat": ("a.mat", saved(savemat, {"Y": 1j * STAR}), "complex"),
    "complex sparse": ("a.npz", saved(sparse.save_npz, sparse.csr_array(1j * STAR)), "complex"),
    "pickled npy": ("a.npy", saved(np.save, STAR.astype(object)), "pickled"),
    "pickled npz": ("a.npz", saved(np.savez, STAR.astype(object)), "pickled"),
    "text": ("a.npy", saved(np.save, [["a"]]), "holds text"),
    "cube": ("a.npy", saved(np.save, np.ones((2, 2, 2))), "two dimensions"),
    "no rows": ("a.npz", saved(np.savez, np.ones((0, 2))), "is empty"),
    "struct": ("a.mat", saved(savemat, {"s": {"Y": STAR}}), "is a struct"),
    "index out of range": ("a.npz", saved(np.savez, **WILD_INDEX), "damaged"),
    "v7.3": ("a.mat", b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM" + bytes(400), "v7.3.*'-v7'"),
    "R": ("a.rds", b"X\n\0\0", "does not read .rds files"),
    "spreadsheet under another name": ("a.csv", b"PK\3\4", "not text, but a zip or .xlsx file"),
}


@pytest.mark.parametrize("case", BAD_BINARIES)
def test_bad_binary_files_are_refused(read, case):
    name, content, message = BAD_BINARIES[case]
    with pytest.raises(InputError, match=message):
        read(content, name)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat"])
def test_a_binary_file_cut_anywhere_is_refused(read, tmp_path, suffix):
    write_matrix(tmp_path / f"whole{suffix}", M)
    content = (tmp_path / f"whole{suffix}").read_bytes()
    for length in range(0, len(content), 7):
        with pytest.raises(InputError, match=r"truncated|empty|no matrix"):
            read(content[:length], f"cut{suffix}")


def test_wrong_paths_and_options_are_refused(read, tmp_path):
    for path, message in [(tmp_path / "absent.csv", "No such file"), (tmp_path, "folder")]:
        with pytest.raises(InputError, match=message):
            read_matrix(path)
    for option in [{"edges": True}, {"names": "both"}, {"variable": "Y"}, {"names": "all"}]:
        with pytest.raises(InputError, match=f"--{next(iter(option))}"):
            read(saved(np.save, STAR), "data.npy", **option)


def awkward_name(rng):
    if rng.random() < 0.5:
        return rng.choice(["0", "1", "2", "1.5", "1,5", "NA", "inf", "id", "-1"])
    return "".join(rng.choices("ab12 ,;|\t\"'#%=@é_", k=rng.randint(1, 5))).strip() or awkward_name(rng)


def awkward_entry(rng):
    if rng.random() < 0.5:
        return rng.choice([0.0, -0.0, 1.0, 2.0, nan, 5e-324, 1.7976931348623157e308])
    return rng.uniform(-1, 1) * 10.0 ** rng.choice([0, 3, rng.randint(-300, 300)])


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".npy", ".npz", ".mat", ".mtx", ".out"])
def test_what_is_written_reads_back(tmp_path, suffix):
    rng, path = random.Random(0), tmp_path / f"round{suffix}"
    for _ in range(400 if suffix in (".csv", ".tsv") else 40):
        shape = [rng.randint(1, 4) for _ in range(rng.randint(1, 2))]
        values = np.reshape([awkward_entry(rng) for _ in range(np.prod(shape))], shape)
        matrix = values.reshape(len(values), -1)
        rows, columns = (rng.choice([None, [awkward_name(rng) for _ in range(size)]]) for size in matrix.shape)
        write_matrix(path, values, rows=rows, columns=columns)
        check(read_matrix(path), matrix, *((rows, columns) if suffix in (".csv", ".tsv", ".npz", ".mat") else ()))


@pytest.mark.parametrize("suffix", [".csv", ".txt", ".npy", ".npz", ".mat", ".mtx"])
def test_sparse_single_precision_and_masked_values_read_back(tmp_path, suffix):
    path, values = tmp_path / f"out{suffix}", (PATH / 10).astype("float32")
    write_matrix(path, sparse.csr_array(values))
    check(read_matrix(path), values)
    assert sparse.issparse(read_matrix(path).values) == (suffix in (".npz", ".mat", ".mtx"))
    write_matrix(path, np.ma.masked_equal([[1, 2]], 2))
    check(read_matrix(path), [[1, nan]])


@pytest.mark.parametrize("name", ['"', ",", '","'])
def test_a_name_of_quotes_and_separators_is_not_a_blank_line(tmp_path, name):
    write_matrix(tmp_path / "out.csv", [0.0], columns=[name])
    check(read_matrix(tmp_path / "out.csv"), [[0]], None, [name])


def test_written_names_cannot_run_as_formulas(tmp_path):
    write_matrix(tmp_path / "out.csv", [-0.1, nan], rows=["=1+1", "@x"], columns=["+mean"])
    assert (tmp_path / "out.csv").read_text() == '"","\'+mean"\n"\'=1+1",-0.1\n"\'@x",NaN\n'


@pytest.mark.parametrize(
    ("values", "names", "message"),
    [
        ([1, np.inf], {}, "infinite"),
        ([1j], {}, "not real"),
        ([[1, 2], [3]], {}, "ragged"),
        (np.ones((2, 2, 2)), {}, "shape"),
        (M, {"rows": C}, "2 rows but 3 row names"),
        (M, {"columns": ["", "b", "c"]}, "empty first name"),
    ],
)
def test_what_could_not_be_read_back_is_not_written(tmp_path, values, names, message):
    with pytest.raises(InputError, match=message):
        write_matrix(tmp_path / "out.csv", values, **names)
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(InputError, match="No space"), whole_file(path) as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "old")]


def test_text_in_the_first_cell_of_a_symmetric_matrix_does_not_turn_data_into_names(read):
    with pytest.raises(InputError, match="line 1, column 1: '#DIV/0!' is not a number"):
        read("#DIV/0!,1.5,-2.5,0.5\n1.5,1,2,3\n-2.5,2,4,5\n0.5,3,5,6\n")
    check(read("id,7,3\n7,0.5,1.5\n3,1.5,2.5\n"), [[0.5, 1.5], [1.5, 2.5]], ["7", "3"], ["7", "3"])


def test_a_list_of_edges_read_as_a_table_is_refused_with_the_flag(read):
    links = [(i, (3 * i + k) % 31) for i in range(31) for k in (1, 5) if i != (3 * i + k) % 31]
    for header, line in (("i,j", "{1},{2}"), ("i j weight", "{1} {2} 0.5"), (",i,j", "{0},{1},{2}"), ("", "{1} {2}")):
        text = "\n".join([header, *(line.format(at, *link) for at, link in enumerate(links))])
        with pytest.raises(InputError, match=r"pass --edges.*--names"):
            read(text)
        assert len(read(text, names="columns" if header else "none").values) == len(links)
    with pytest.raises(InputError, match="pass --edges"):
        read("".join(f"n{i},n{j},1.5\n" for i, j in links[:7]))
    counts = np.random.default_rng(0).poisson(20, (40, 3))
    check(read(saved(np.savetxt, counts, "%d")), counts)


@pytest.mark.parametrize("name", ["notes", "notes.dat", "book.xlsx"])
def test_a_file_of_another_kind_is_never_replaced_by_npy_bytes(tmp_path, name):
    (path := tmp_path / name).write_text("kept")
    with pytest.raises(InputError, match="End the name in"):
        write_matrix(path, M)
    assert path.read_text() == "kept"
