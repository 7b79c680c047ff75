"""Reading a list of edges as a graph's matrix, and a list of rows, columns and values as a rectangle."""

import re
import unicodedata
from contextlib import suppress

import numpy as np

from symlr.errors import InputError, warn
from symlr.files.body import joined, parse, read_body
from symlr.files.cells import is_padded, is_text, name, node_number, plain, shown
from symlr.files.headings import VALUES, headed
from symlr.files.labelled import Labelled
from symlr.files.lists import AS_TRIPLES, find_listing
from symlr.files.options import FileOptions
from symlr.files.text import Sheet
from symlr.matrices.listed import ListedEntries
from symlr.protocols import Array

MOST_DENSE_CELLS = 2**24  # 128 MiB of float64; a larger table with gaps keeps only what is listed
# Numbers this sparse are identifiers; a row for each number in between could exhaust the memory.
_MOST_ROWS_PER_NODE, _ALWAYS_AFFORDABLE, _ALWAYS_BELIEVED = 100, 100_000, 2_000_000
_PADDED = re.compile(rb"0(?<![\d.+-]0)\d")  # the start of 007
_POINT = re.compile(rb"\.")
_BIPARTITE = re.compile(r"%\s*bip\b")  # how a KONECT file starts
_STATED_SIZE = re.compile(r"%\s*\d+\s+(\d{1,99})\s+(\d{1,99})\s*")  # its second line: links, rows and columns
_AS_NAMES = "If nodes are names and not numbers, pass --names rows, or --names both if there is a header."


def read_list(sheet: Sheet, options: FileOptions) -> Labelled:
    """Return the matrix of a list. One of edges that declares itself bipartite gives a rectangle."""
    comments = [sheet.lines[row] for row in sorted(sheet.marked)[:2]]
    links = Links(sheet, options)
    if options.edges and not (comments and _BIPARTITE.match(comments[0])):
        return _graph(links)
    stated = _STATED_SIZE.fullmatch(comments[1]) if len(comments) > 1 else None
    return _rectangle(links, (int(stated[1]), int(stated[2])) if stated else (0, 0))


class Links:
    """The parsed lines of a list, numbered from 0. Their fields are 0 and 1 for the nodes, and 2 for the value."""

    def __init__(self, sheet: Sheet, options: FileOptions) -> None:
        self.sheet, self.options = sheet, options
        self.rows, self.columns, headings = find_listing(sheet, options)
        self.are_names = options.names in ("rows", "both")
        values, self.ends = self._numbered() or read_body(
            sheet, self.rows, self.columns[2:], self.columns[:2], headings
        )
        self.values = values[:, 0] if values.size else None
        if self.values is not None and np.isnan(self.values).all() and not sheet.sample[0][self.columns[2]]:
            if headings and headed(VALUES, [heading := headings[self.columns[2]]], -1):
                raise InputError(
                    f"The column {shown(heading)} of {sheet.path} is empty. For ones, pass --drop {heading}."
                )
            self.values = None

    def _numbered(self) -> tuple[Array, list[Array]] | None:
        """Return the values and the nodes, if those are plain whole numbers; strings take five times as long."""
        if self.are_names or self.sheet.worded & set(self.columns):
            return None
        body = joined(self.sheet, self.rows)
        if _PADDED.search(body) or (self.sheet.separator == ";" and _POINT.search(body)):
            return None
        with suppress(ValueError):
            table, _ = parse(self.sheet, body, self.rows, self.columns, [], ".")
            ends = table[:, :2]
            if ends.min() >= 0 and ends.max() < 2**53 and np.array_equal(whole := ends.astype(np.int64), ends):
                return table[:, 2:], list(whole.T)
        return None

    def cell(self, link: int, field: int) -> str:
        """Return a field as a message quotes it."""
        return shown(self.sheet.cells(self.rows[link])[self.columns[field]])

    def refusal(self, link: int, field: int, cause: str) -> InputError:
        """Return the error for one field."""
        return self.sheet.refusal(self.rows[link], self.columns[field], cause)

    def nodes(self, *fields: int) -> tuple[Array, list[str]]:
        """Return the position of the node in each of these fields, shaped (links, fields), and the name of each.

        Whole numbers from 0 or 1 keep a position for those that do not occur, unless that is too many.
        """
        import pandas as pd

        cells = np.stack([self.ends[field] for field in fields], axis=1).ravel()

        def refuse(at: int, cause: str) -> InputError:
            link, side = divmod(at, len(fields))
            return self.refusal(link, fields[side], cause)

        if cells.dtype == object:
            codes, distinct = pd.factorize(cells)
            words = [plain(name(word)) for word in distinct]
            if "" in words:
                raise refuse(int(np.argmax(codes == words.index(""))), "the node is missing.")
            if (order := self._as_names(words)) is not None:
                return pd.Index(order).get_indexer(words)[codes].reshape(-1, len(fields)), order
            numbers = list(map(node_number, words))
            if None in numbers:
                cause = f"the node {shown(words[numbers.index(None)])} is not a whole number from 0 up. {_AS_NAMES}"
                raise refuse(int(np.argmax(codes == numbers.index(None))), cause)
            cells = np.array(numbers, np.int64 if max(filter(None, numbers), default=0) < 2**63 else object)[codes]

        least, most = int(cells.min()), int(cells.max())
        # The first links mostly show enough nodes, and spare sorting them all.
        parts = cells[: 1 + most // 10], cells
        limits = (max(_ALWAYS_AFFORDABLE, _MOST_ROWS_PER_NODE * len(_distinct(part))) for part in parts)
        if least <= 1 and any(most <= limit for limit in limits):
            return (cells - least).reshape(-1, len(fields)), list(map(str, range(least, most + 1)))
        present = _distinct(cells)
        if least <= 1 and len(fields) == 2:
            cause = f"node {most} needs that many rows, but only {len(present)} nodes have links. {_AS_NAMES}"
            raise refuse(int(np.argmax(cells)), cause)
        return pd.Index(present).get_indexer(cells).reshape(-1, len(fields)), list(map(str, present.tolist()))

    def _as_names(self, words: list[str]) -> list[str] | None:
        """Return the nodes in their order if they are names, which 007 is too; and None if they are numbers."""
        order = list(dict.fromkeys(words))
        if not self.are_names and 2 * sum(not word.isdecimal() and is_text(word) for word in order) < len(order):
            if not any(map(is_padded, order)):
                return None
            if all(map(str.isdecimal, order)):
                return sorted(order, key=lambda word: (len(word.lstrip("0")), word.lstrip("0"), word))
        seen: dict[str, str] = {}
        for node in order:
            other = seen.setdefault(unicodedata.normalize("NFKC", node).casefold().rstrip("."), node)
            if other != node:
                pair = f"{shown(other)} and {shown(node)}"
                warn(f"{pair} in {self.sheet.path} are read as two nodes. If they are one, spell them alike.")
                break
        return order

    def merged(self, places: Array, is_mirrored: Array | int = 0) -> tuple[Array, Array]:
        """Return the distinct places in rising order, and the value of each.

        A link that `is_mirrored` was listed from its higher end. The two directions of one link are no repetition.
        """
        repeats = self.options.repeats
        if self.values is None and (repeats == "once" or (repeats is None and self.options.edges)):
            return (distinct := _distinct(places)), np.ones(len(distinct))
        order = np.argsort(arcs := 2 * places + is_mirrored, kind="stable")
        values = np.ones(len(order)) if self.values is None else self.values[order]
        is_first = np.diff(places[order], prepend=-1) != 0
        if repeats == "sum":
            return places[order][is_first], np.add.reduceat(values, np.flatnonzero(is_first))
        differs = (values[1:] != values[:-1]) & ~(np.isnan(values[1:]) & np.isnan(values[:-1]))
        if (clashes := np.flatnonzero(differs & ~is_first[1:])).size:
            raise self._clash(*sorted(order[clashes[0] : clashes[0] + 2].tolist()))
        if repeats is None and (again := np.flatnonzero(np.diff(arcs[order]) == 0)).size:
            first, second = order[again[0] : again[0] + 2]
            advice = "Pass --repeats sum to add such lines up, or --repeats once to count each once."
            raise self.refusal(second, 0, f"this repeats line {self.rows[first] + 1}. {advice}")
        return places[order][is_first], values[is_first]

    def _clash(self, first: int, second: int) -> InputError:
        one, other = self.cell(second, 0), self.cell(second, 1)
        values = f"{self.cell(second, 2)} here and {self.cell(first, 2)} on line {self.rows[first] + 1}"
        advice = "Pass --repeats sum to add them up."
        if not self.options.edges:
            return self.refusal(second, 2, f"row {one}, column {other} has the value {values}. {advice}")
        if self.cell(first, 0) != one:
            advice = f"Links are undirected, so these must agree, unless you pass --directed. {advice} {AS_TRIPLES}"
        return self.refusal(second, 2, f"the link between {one} and {other} has weight {values}. {advice}")


def _distinct(numbers: Array) -> Array:
    """Return what `np.unique` does, in a tenth of its time."""
    ordered = np.sort(numbers)
    return ordered[np.r_[True, ordered[1:] != ordered[:-1]]]


def _split(places: Array, width: int) -> tuple[Array, Array]:
    """Return the row and the column of each place, in the 32 bits that scipy then keeps for its indices."""
    rows, columns = np.divmod(places, width)
    return rows.astype(np.int32), columns.astype(np.int32)


def _graph(links: Links) -> Labelled:
    from scipy.sparse import csr_array

    ends, nodes = links.nodes(0, 1)
    (source, target), size = ends.astype(np.int64, copy=False).T, len(nodes)
    if links.options.directed:
        places, weights = links.merged(source * size + target)
        matrix = csr_array((weights, _split(places, size)), shape=(size, size))
    else:
        places, weights = links.merged(np.minimum(source, target) * size + np.maximum(source, target), source > target)
        low, high = _split(places, size)
        off = low != high
        # With the lower triangle first, each row comes out sorted.
        entries = np.r_[weights[off], weights], (np.r_[high[off], low], np.r_[low[off], high])
        matrix = csr_array(entries, shape=(size, size))
        if len(places) < len(source) and links.options.repeats is None:
            both = len(_distinct(source * size + target)) - len(places)
            if both and (single := np.count_nonzero(off) - both):
                warn(
                    f"{links.sheet.path} looks like a directed graph: {both} links are listed in both directions and "
                    f"{single} in one. Every link is read as undirected; --directed keeps the directions."
                )
    matrix.eliminate_zeros()
    return Labelled(matrix, nodes, list(nodes))


def _rectangle(links: Links, stated: tuple[int, int]) -> Labelled:
    """Return the matrix of triples. A list with no values marks the ones of a matrix of zeros."""
    from scipy.sparse import csr_array

    (i, rows), (j, columns) = links.nodes(0), links.nodes(1)
    rows, columns = _up_to(links, rows, stated[0]), _up_to(links, columns, stated[1])
    places, values = links.merged(i.ravel().astype(np.int64) * len(columns) + j.ravel().astype(np.int64))
    matrix = csr_array((values, _split(places, len(columns))), shape=(len(rows), len(columns)))
    unlisted = links.options.unlisted
    if links.options.edges or unlisted == 0 or (unlisted is None and links.values is None):
        matrix.eliminate_zeros()
        return Labelled(matrix, rows, columns)
    entries = ListedEntries(matrix)
    return Labelled(np.asarray(entries) if len(rows) * len(columns) <= MOST_DENSE_CELLS else entries, rows, columns)


def _up_to(links: Links, nodes: list[str], size: int) -> list[str]:
    """Return the nodes 1, 2, ... up to a stated size, since the last ones may have no link."""
    if size <= len(nodes) or nodes[0] != "1" or nodes[-1] != str(len(nodes)):
        return nodes
    if size > (limit := max(_ALWAYS_BELIEVED, _MOST_ROWS_PER_NODE * len(nodes))):
        cause = f"states a size of {size}, which is past the limit of {limit} for links that reach node {len(nodes)}"
        raise InputError(f"{links.sheet.path} {cause}. Delete that line to read the links alone.")
    return [str(node) for node in range(1, size + 1)]
