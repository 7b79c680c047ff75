"""Reading a list of edges as a symmetric sparse matrix."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symlr.errors import InputError, warn
from symlr.files.cells import Numbers, is_number, is_text, name, number, refusal, shown
from symlr.files.headings import counts
from symlr.files.labelled import Labelled
from symlr.files.text import Line, Sheet
from symlr.files.whole import PathLike
from symlr.protocols import Array

_NETWORKX_DATA = re.compile(r"\{(?:'weight': ([^,{}]*))?\}\s*$")
_HEADINGS = re.compile(
    r"(source|src|from).* (target|dst|dest|to).*|i j|u v|row col(umn)?|head tail|start end"
    r"|(?P<stem>[a-z]{2,}|v)[ _.]?[1a] (?P=stem)[ _.]?[2b]",
    re.IGNORECASE,
)
# Numbers this sparse are identifiers; a row for each number in between could exhaust the memory.
_MOST_ROWS_PER_NODE, _ALWAYS_AFFORDABLE = 100, 100_000
_SAMPLE = 2000  # lines by which a table is suspected of being a list of edges


class _Row(NamedTuple):
    line: Line
    cells: list[str]


def read_edges(path: PathLike, lines: Sequence[Line], names: str | None) -> Labelled:
    """Return the matrix of a graph.

    With `names`, "columns" and "both" say that there is a header, and "rows" and "both" that nodes are names even
    where they look like numbers.
    """
    comments = [line for line in lines if line.marked]
    sheet = Sheet(path, [_without_braces(line) for line in lines if not line.marked])
    rows, column = _links(
        sheet, [_Row(line, sheet.words(line)) for line in sheet.lines if not sheet.is_blank(line)], names
    )
    ends, nodes = _nodes(path, rows, column, named=names in ("rows", "both"))
    if any(node.startswith(("#", "%")) for node in nodes):
        for line in comments:
            if len(sheet.cells(line)) == sheet.width and sheet.first(line)[1:2].strip():
                cause = "this could be a comment or a link, as some nodes start alike. Quote its node, or delete it."
                raise refusal(path, line.number, 1, cause)
    weights = np.ones(len(rows))
    if len(rows[0].cells) == 3:
        numbers = Numbers(path, sheet.separator)
        known: dict[str, float] = {}
        for at, (line, (_, _, cell)) in enumerate(rows):
            if cell not in known:
                known[cell] = numbers.read([cell], line.number, column + 2)[0]
            weights[at] = known[cell]
        numbers.finish()
    return Labelled(_symmetric(path, rows, column, ends, weights, len(nodes)), nodes, list(nodes))


def looks_like_edges(sheet: Sheet) -> bool:
    """Tell whether the last lines start with pairs that seldom repeat, of nodes that occur in both columns."""
    if not 2 <= sheet.width <= 4:
        return False
    rows = [sheet.words(line) for line in sheet.lines[1:][-_SAMPLE:] if not (line.marked or sheet.is_blank(line))]
    # Numbered rows shift the nodes by one column.
    start = int(sheet.width > 2 and all(row[0].isdecimal() for row in rows) and not sheet.first(sheet.lines[0]))
    pairs = [(row[start], row[start + 1]) for row in rows if len(row) > start + 1]
    if len(pairs) < 5 or len(set(pairs)) < 0.8 * len(pairs) or sheet.width - start > 3:
        return False
    first, second = map(set, zip(*pairs, strict=True))
    nodes = first | second
    return bool(first & second) and (all(map(is_text, nodes)) or None not in map(_node_number, nodes))


def _without_braces(line: Line) -> Line:
    """Turn the ``{}`` or ``{'weight': 2}`` that networkx ends a line with into a plain cell."""
    return Line(line.number, _NETWORKX_DATA.sub(r"\1", line.text)) if "{" in line.text else line


def _links(sheet: Sheet, rows: list[_Row], names: str | None) -> tuple[list[_Row], int]:
    """Return the rows that are links, cut to their nodes and weight, and the column of their first node."""
    start = 0
    while start < len(rows) - 1 and _is_title(sheet, rows, start):
        start += 1
    top, *below = rows[start:]
    side = [row.cells[0] for row in below]
    # pandas and R write a row number first, under an empty corner or under none.
    if below and sheet.width > 2 and len(top.cells) == sheet.width - 1 and counts(side) and is_text(top.cells[0]):
        top = _Row(top.line, ["", *top.cells])
    rows = [top, *below]
    indexed = sheet.width > 2 and not top.cells[0] and len(set(side)) == len(side) > 0 and all(side)
    unnamed_weights = is_text(top.cells[0]) and len(top.cells) == sheet.width - 1 > 1 and not _are_named(below)
    for row in below if unnamed_weights else rows:
        if len(row.cells) != sheet.width:
            raise sheet.ragged(row.line, len(row.cells), sheet.width)

    body = below if below and (indexed or is_text(top.cells[0])) else rows
    used = [at for at in range(indexed, sheet.width) if any(any(row.cells[at : at + 1]) for row in body)]
    if not used or used[-1] - used[0] not in (1, 2):
        raise refusal(
            sheet.path,
            top.line.number,
            None,
            f"a list of edges has two columns of nodes and perhaps one of weights, but this file has {len(used)}. "
            "If it is a matrix, leave out --edges.",
        )
    rows = [_Row(row.line, row.cells[used[0] : used[-1] + 1]) for row in rows]
    header = indexed or _has_header(sheet.path, rows) if names is None else names in ("columns", "both")
    if header and len(rows) == 1:
        raise InputError(f"{sheet.path} holds a header but no edges.")
    return rows[header:], used[0] + 1


def _are_named(rows: Sequence[_Row]) -> bool:
    """Tell whether the nodes are mostly text, judging by the last links."""
    cells = [cell for row in rows[-20:] for cell in row.cells[:2]]
    return 2 * sum(map(is_text, cells)) >= len(cells) > 0


def _recurs(cells: Sequence[str], rows: Sequence[_Row]) -> bool:
    """Tell whether one of the cells is a node of these rows."""
    return any(cell in row.cells[:2] for row in rows for cell in cells if cell)


def _is_title(sheet: Sheet, rows: Sequence[_Row], at: int) -> bool:
    words, below = [cell for cell in rows[at].cells if cell], rows[at + 1].cells
    if not words or not is_text(words[0]):
        return False
    above_header = _HEADINGS.fullmatch(" ".join(below[:2])) or (not _are_named(rows) and all(map(is_text, below[:2])))
    if len(words) > 1 and not above_header:
        # Two or three cells could be a header, or a link between names that lacks its weight.
        fits = len(rows[at].cells) in (sheet.width - 1, sheet.width)
        if fits or (len(words) < 4 and _are_named(rows)):
            return False
    return not _recurs(words[:2], rows[at + 1 :]) and not (above_header and _recurs(below[:2], rows[at + 2 :]))


def _has_header(path: PathLike, rows: Sequence[_Row]) -> bool:
    (line, cells), below = rows[0], rows[1:]
    if _recurs(cells[:2], below):
        return False
    worded = all(map(is_text, cells[:2]))
    if worded and (_HEADINGS.fullmatch(" ".join(cells[:2])) and not any(map(is_number, cells))):
        return True
    if worded and below and (not _are_named(below) or any(map(is_text, cells[2:]))):
        return not any(map(is_number, cells))
    if _are_named(below) and (counts(cells) or (worded and len(cells) == 2)):
        raise refusal(
            path,
            line.number,
            None,
            f"{shown(cells[0])} and {shown(cells[1])} occur nowhere else, so this could be a header or a link. "
            "Pass --names columns if it is a header, or --names none if it is a link.",
        )
    return False


def _nodes(path: PathLike, rows: Sequence[_Row], column: int, named: bool) -> tuple[Array, list[str]]:
    """Return the rows of the matrix that each link joins, and the name of every row."""
    cells = [cell for row in rows for cell in row.cells[:2]]
    distinct = list(dict.fromkeys(cells))

    def refuse(cell: str, cause: str) -> InputError:
        row, side = divmod(cells.index(cell), 2)
        return refusal(path, rows[row].line.number, column + side, cause)

    if "" in distinct:
        raise refuse("", "the node is missing.")
    advice = "If nodes are names and not numbers, pass --names rows, or --names both if there is a header."
    if named or 2 * sum(map(is_text, distinct)) >= len(distinct):
        # An accent can be stored in two ways that look the same.
        spelled = {cell: unicodedata.normalize("NFC", name(cell)) for cell in distinct}
        nodes = list(dict.fromkeys(spelled.values()))
        row_named = {node: at for at, node in enumerate(nodes)}
        position = {cell: row_named[node] for cell, node in spelled.items()}
        _warn_of_lookalikes(path, nodes)
    else:
        whole = {}
        for cell in distinct:
            value = _node_number(cell)
            if value is None:
                raise refuse(cell, f"the node {shown(cell)} is not a whole number from 0 up. {advice}")
            whole[cell] = value
        present = sorted(set(whole.values()))
        numbers = present if present[0] > 1 else range(present[0], present[-1] + 1)
        if present[0] <= 1 and present[-1] > max(_ALWAYS_AFFORDABLE, _MOST_ROWS_PER_NODE * len(present)):
            cell = max(whole, key=whole.__getitem__)
            raise refuse(cell, f"node {cell} needs that many rows, but only {len(present)} nodes have links. {advice}")
        row_of = {value: at for at, value in enumerate(numbers)}
        position = {cell: row_of[value] for cell, value in whole.items()}
        nodes = list(map(str, numbers))
    return np.array([position[cell] for cell in cells]).reshape(-1, 2), nodes


def _warn_of_lookalikes(path: PathLike, nodes: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for node in nodes:
        other = seen.setdefault(unicodedata.normalize("NFKC", node).casefold().rstrip("."), node)
        if other != node:
            warn(
                f"{shown(other)} and {shown(node)} in {path} are read as two nodes. If they are one, spell them alike."
            )
            return


def _node_number(cell: str) -> int | None:
    if cell.isdecimal() and len(cell) < 100:
        return int(cell)  # exact, for identifiers longer than a float holds
    # numpy.savetxt writes node 3 as 3.000e+00, but 3,000 may be three thousand.
    value = None if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) else number(cell)
    return int(value) if value is not None and 0 <= value < 2**53 and value.is_integer() else None


def _symmetric(path: PathLike, rows: Sequence[_Row], column: int, ends: Array, weights: Array, size: int) -> object:
    """Return the matrix in which each link counts once, however often and in whichever direction it is listed."""
    from scipy.sparse import csr_array

    low, high = ends.min(axis=1), ends.max(axis=1)
    _, first, link = np.unique(low * size + high, return_index=True, return_inverse=True)
    earlier = weights[first[link]]
    conflicts = np.flatnonzero((weights != earlier) & ~(np.isnan(weights) & np.isnan(earlier)))
    if conflicts.size:
        row, other = rows[conflicts[0]], rows[first[link[conflicts[0]]]]
        raise refusal(
            path,
            row.line.number,
            column + 2,
            f"the link between {shown(row.cells[0])} and {shown(row.cells[1])} has weight {shown(row.cells[2])} here "
            f"and {shown(other.cells[2])} on line {other.line.number}. Links are undirected, so these must agree.",
        )
    upward = np.bincount(link, ends[:, 0] < ends[:, 1]) > 0
    downward = np.bincount(link, ends[:, 0] > ends[:, 1]) > 0
    if (upward & downward).any() and (upward ^ downward).any():
        warn(
            f"{path} looks like a directed graph: {(upward & downward).sum()} links are listed in both directions and "
            f"{(upward ^ downward).sum()} in one. Every link is read as undirected."
        )
    low, high, weights = low[first], high[first], weights[first]
    off = low != high
    places = np.r_[low, high[off]], np.r_[high, low[off]]
    matrix = csr_array((np.r_[weights, weights[off]], places), shape=(size, size))
    matrix.eliminate_zeros()
    return matrix
