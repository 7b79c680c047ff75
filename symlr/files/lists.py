"""The layout of a list of edges or of triples: its header, and which columns hold the nodes and the values."""

import re
from itertools import pairwise
from typing import NamedTuple

from symlr.errors import InputError, warn
from symlr.files.cells import counts, filled_width, is_number, is_text, node_number, shown
from symlr.files.layout import commented_header, find_start, shape_of
from symlr.files.options import FileOptions
from symlr.files.text import SAMPLE, Sheet
from symlr.protocols import Array

# Pairs of headings, by their first words. Users and items are two kinds; the others are the ends of one link.
_USERS, _ITEMS = "user|customer|person|respondent", "item|movie|film|product|book|isbn|song|question"
_PAIRS = [
    (_USERS, _ITEMS),
    (r"source\w*|src|from\w*|origin", r"target\w*|dst|dest\w*|to(node\w*|id)?"),
    ("row", "col|column"),
    ("i", "j"),
    ("u", "v"),
    ("head", "tail"),
    ("start", "end"),
    ("sender", "receiver|recipient"),
    ("parent", "child"),
    ("citing", "cited"),
    ("follower", "followe[ed]"),
]
_VALUES = r"(value|weight|rating|score|count|star|vote)s?"
_LABELS = r"id|key|date|timestamp"  # numbers that describe a link, and are not its value
_LOOKED_AT = 2000  # last lines by which a table is suspected of being a list of edges
TWO_KINDS = "If the two columns list different things, such as users and items, pass --triples in place of --edges."


class Listing(NamedTuple):
    """Where the links are."""

    rows: Array
    columns: list[int]  # two of nodes, and perhaps one of values
    headings: list[str] | None  # of all the file's columns


def find_listing(sheet: Sheet, options: FileOptions) -> Listing:
    """Return the layout. With `names`, "columns" and "both" say that there is a header."""
    headings, rows = _split_header(sheet, options)
    if not len(rows):
        raise InputError(f"{sheet.path} holds a header but no {'edges' if options.edges else 'triples'}.")

    # Row numbers under an empty corner are left out, and so are empty columns on either side.
    lines = [headings or sheet.cells(rows[0]), *sheet.sample]
    first = next(at for at in range(sheet.width) if any(line[at] for line in lines))
    first = max(first, int(headings is not None and sheet.width > 2 and not headings[0]))
    last = max(first + 3, *map(filled_width, lines))
    columns = options.pick(sheet.path, headings, sheet.width)
    if options.columns is None:
        columns = _fields(sheet, [at for at in columns if first <= at < last], headings, options)
    if len(columns) not in (2, 3):
        kind = "two nodes and perhaps a weight" if options.edges else "a row, a column and a value"
        flag = "--edges" if options.edges else "--triples"
        advice = f"Choose them with --columns, or if it is a matrix leave out {flag}."
        raise sheet.refusal(rows[0], None, f"a line of {flag} has {kind}, but this file has {len(columns)}. {advice}")
    if set(columns[2:]) & sheet.worded and len(sheet.sample) > 1:
        cause = f"{shown(sheet.sample[0][columns[2]])} is not a number, but stands where the values do."
        advice = "Choose the two nodes, and then any value, with --columns."
        raise sheet.refusal(rows[-1], columns[2], f"{cause} {advice}")
    if headings and options.edges and options.columns is None:
        _require_one_kind(sheet, headings, columns)
    return Listing(rows, columns, headings)


def _split_header(sheet: Sheet, options: FileOptions) -> tuple[list[str] | None, Array]:
    """Return the headings, if there are any, and the rows of the links."""
    doubtful = _take_comments(sheet, options)
    top = _find_top(sheet)
    rows, cells = sheet.rows[sheet.rows >= top], sheet.cells(top)
    for row in sheet.rows[sheet.rows < top].tolist():
        if len(ends := sheet.cells(row)[:2]) == 2 and all(_recurs(sheet, [end], rows) for end in ends):
            raise sheet.ragged(row)  # no title, but a link of another width
    if len(cells) == sheet.width - 1 > 1 and is_text(cells[0]):
        if counts([sheet.first(row) for row in rows[1 : 1 + len(sheet.sample) * 2]]):
            cells.insert(0, "")  # R's row numbers have no heading
        elif not sheet.worded or _ends(cells, [0, 1]):
            cells.append("")  # nor have these weights
    if len(cells) != sheet.width:
        raise sheet.ragged(top)

    is_indexed = sheet.width > 2 and not cells[0] and all(line[0] for line in sheet.sample) and len(rows) > 1
    if options.names is not None:
        has_header = options.names in ("columns", "both")
    else:
        has_header = is_indexed or options.are_named_in(cells) or _is_header(sheet, cells[is_indexed:], rows)
    headings, rows = (cells, rows[1:]) if has_header else (None, rows)
    comment = None if has_header else commented_header(sheet, top)
    if comment and (_ends(comment, list(range(sheet.width))) or options.are_named_in(comment)):
        headings, doubtful = comment, [row for row in doubtful if row > top]
    if doubtful:
        advice = "Pass --names rows, or both if there is a header, to read such lines; or delete it."
        raise sheet.refusal(doubtful[0], 0, f"this could be a comment or a link. {advice}")
    return headings, rows


def _find_top(sheet: Sheet) -> int:
    """Return the header or the first link. Among names, only known headings show that the lines above are titles."""
    # A lone phrase is a title here, since a link has two ends.
    while len(sheet.rows) > 1 and filled_width(cells := sheet.cells(sheet.rows[0])) == 1 and is_text(cells[0]):
        if _recurs(sheet, cells, sheet.rows[1:]):
            break
        sheet.rows = sheet.rows[1:]
    top, lead, _ = find_start(sheet)
    for above, row in pairwise(sheet.rows[:SAMPLE].tolist()):
        cells = sheet.cells(row)
        is_header = row > top and len(cells) == sheet.width and _paired(cells, list(range(sheet.width)))
        if is_header and sheet.is_above_gap(above) and not _recurs(sheet, cells, sheet.rows[sheet.rows > row]):
            return row
    return min([top, *lead])


def _take_comments(sheet: Sheet, options: FileOptions) -> list[int]:
    """Remove the comments from the sheet's rows. Return those that could be links from a node such as #tag."""
    shaped = []
    for row in sorted(sheet.marked) if 0 in sheet.worded else ():
        line = shape_of(sheet, sheet.cells(row))
        is_name = len(line.cells[0]) > 1 and (line.numbers > 0 or line.cells[0][1] != " ")
        if is_name and len(line.cells) == sheet.width and line.filled > 1 and not line.texts:
            shaped.append(row)
    links = {row for row in sheet.marked if sheet.first(row).startswith("!")}
    links |= set(shaped) if options.names in ("rows", "both") else set()
    sheet.marked -= links
    sheet.rows = sheet.unmarked()
    if not len(sheet.rows):
        raise InputError(f"{sheet.path} is empty: it holds no numbers.")
    return [row for row in shaped if row not in links]


def _is_header(sheet: Sheet, cells: list[str], rows: Array) -> bool:
    """Tell whether the first of the rows, with these cells, holds headings."""
    if any(map(is_number, cells)) and not counts(cells):
        return False
    if counts(cells):  # pandas' default headings, or the link from 0 to 1
        has_other_weights = len(cells) == 3 and len(sheet.sample) > 2 and all("." in line[2] for line in sheet.sample)
        is_apart = len(sheet.sample) > 2 and cells[0] == "0" and not _recurs(sheet, cells[:2], rows[1:])
        is_doubtful = bool(sheet.worded) or (cells[0] == "0" and has_other_weights) or is_apart
    else:
        texts = [at for at, cell in enumerate(cells) if is_text(cell)]
        is_named = bool(_ends(cells, texts))
        if set(texts) - sheet.worded:  # words above numbers
            return len(texts) > 1 and (is_named or not _recurs(sheet, cells[:2], rows[1:]))
        if {cell.lower() for cell in cells} >= {"source", "target"} or len(rows) == 1:
            return is_named
        if len(texts) < 2 or _recurs(sheet, cells[:2], rows[1:]):
            return False
        if is_named:
            return True
        is_doubtful = True
    if is_doubtful:
        advice = "Pass --names columns if it is a header, or --names none if it is a link."
        raise sheet.refusal(rows[0], None, f"this line is unlike the others, and could be a header or a link. {advice}")
    return False


def _recurs(sheet: Sheet, words: list[str], rows: Array) -> bool:
    """Tell whether one of the words is a cell of one of these rows."""
    return any(word and word in sheet.lines[row] and word in sheet.cells(row) for row in rows for word in words)


def _words(heading: str) -> list[str]:
    """Split FromNodeId or user_id into words."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()) or [""]


def _headed(pattern: str, headings: list[str], columns: list[int], word: int = 0) -> list[int]:
    """Return the columns whose headings have such a first word, or last word."""
    return [at for at in columns if re.fullmatch(pattern, _words(headings[at])[word])]


def _paired(headings: list[str], columns: list[int]) -> list[int]:
    """Return two columns with a known pair of headings, in the order of a link; or none."""
    columns = [at for at in columns if at < len(headings) and not is_value_heading(headings[at])]
    for pair in _PAIRS:
        first, second = (_headed(pattern, headings, columns) for pattern in pair)
        if first and second:
            return [first[0], second[0]]
    return []


def _ends(headings: list[str], columns: list[int]) -> list[int]:
    """Return the two columns that the headings name as nodes, by a known pair or by a common stem; or none."""
    if paired := _paired(headings, columns):
        return paired
    lower = {headings[at].lower(): at for at in columns}
    for heading, at in lower.items():  # node1 and node2, or gene_a and gene_b
        if len(heading) > 2 or heading == "v1":
            partner = heading[:-1] + {"1": "2", "a": "b"}.get(heading[-1], "\n")
            if partner in lower:
                return [at, lower[partner]]
    return []


def _fields(sheet: Sheet, columns: list[int], headings: list[str] | None, options: FileOptions) -> list[int]:
    """Return the columns of the two nodes and of the value, as the headings or else the contents show them."""
    numeric = [at for at in columns if at not in sheet.worded]
    ends, valued = [], []
    if headings:
        ends = _ends(headings, columns)
        valued = _headed(_VALUES, headings, numeric, -1) or _headed(_VALUES, headings, numeric)
        valued = [at for at in valued if at not in ends + _headed(_LABELS, headings, numeric, -1)]
    rest = [at for at in columns if at not in ends]
    if ends and len(valued) == 1:
        return ends + valued
    if ends and headings:
        rest = [at for at in rest if at not in _headed(_LABELS, headings, rest, -1)]
        notes = [at for at in rest if at in sheet.worded] if options.edges else []
        if notes and len(notes) == len(rest):
            warn(f"The column {shown(headings[notes[0]])} of {sheet.path} holds text, so the links have no weights.")
        return ends + [at for at in rest if at not in notes]
    if len(columns) == 3 and len(numeric) == 1 and not valued:  # two columns of names
        # Whole numbers in the middle may be items, and those that count or are headed so are identifiers.
        cells = [line[numeric[0]] for line in reversed(sheet.sample)]
        is_headed = headings and _headed(f"{_LABELS}|{_USERS}|{_ITEMS}", headings, numeric, -1)
        is_between = numeric == columns[1:2] and options.triples
        if all(map(str.isdecimal, cells)):
            is_counted = len(cells) > 2 and all(int(b) == int(a) + 1 for a, b in pairwise(cells))
            numeric = [] if is_between or is_counted else numeric
        valued = [] if is_headed else numeric
    if len(valued) == 1 and len(columns) == 3:
        return [at for at in columns if at not in valued] + valued
    return columns[:3] if valued == columns[2:3] else columns


def _require_one_kind(sheet: Sheet, headings: list[str], columns: list[int]) -> None:
    """Refuse edges under headings such as user and item: user 1 and item 1 would become one node."""
    ends = columns[:2]
    first, second = (headings[at] for at in ends)
    are_two_kinds = bool(_headed(_USERS, headings, ends) and _headed(_ITEMS, headings, ends))
    stems = {re.sub(r"[\W_]*(\d+|[abij])?$", "", heading.lower()) for heading in (first, second)}
    are_alike = len(stems) == 1 or max(len(first), len(second)) == 1 or bool(_ends(headings, ends))
    if are_two_kinds or not (are_alike or sheet.worded & set(ends)):
        advice = f"If they are nodes of one graph, name them: --columns {','.join(str(at + 1) for at in columns)}."
        raise InputError(f"{sheet.path} has the headings {shown(first)} and {shown(second)}. {TWO_KINDS} {advice}")


def is_value_heading(heading: str) -> bool:
    """Tell whether a heading is one such as weight or rating."""
    return re.fullmatch(_VALUES, _words(heading)[-1]) is not None


def looks_like_edges(sheet: Sheet) -> bool:
    """Tell whether a table is likely a list: its header says so, or its lines start with pairs of nodes.

    Small whole numbers of data tie and repeat, and large ones do not recur. The nodes of a graph do neither.
    """
    rows = sheet.unmarked()
    if not 2 <= sheet.width <= 4 or len(rows) < 3:
        return False
    top = sheet.cells(find_start(sheet).top)
    start = int(sheet.width > 2 and not top[0])  # past the row numbers of pandas
    pairs = [
        tuple(cells[start : start + 2]) for row in rows[1:][-_LOOKED_AT:] if len(cells := sheet.cells(row)) > start + 1
    ]
    nodes = {node for pair in pairs for node in pair}
    if not pairs or sheet.width - start > 3 or not (all(map(is_text, nodes)) or None not in map(node_number, nodes)):
        return False
    if all(node.endswith(".0") for node in nodes):  # as write_matrix writes data
        return False
    if _paired(top, [start, start + 1]):
        return True
    first, second = map(set, zip(*pairs, strict=True))
    shared = 1 if len(rows) > _LOOKED_AT else len(nodes) / 5  # the end of a long list shows few of its nodes
    if len(first) == len(pairs) or len(first & second) < shared:  # names or groups beside their values
        return False
    are_distinct = len({pair for pair in pairs if pair[0] != pair[1]}) >= 0.98 * len(pairs)
    is_counted = bool(sheet.worded) or len(rows) > _LOOKED_AT or bool({0, 1} & set(map(node_number, nodes)))
    do_recur = len(nodes) <= 1.5 * len(pairs) or len(rows) > _LOOKED_AT
    return len(pairs) >= SAMPLE and are_distinct and do_recur and is_counted
