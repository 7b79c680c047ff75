"""The layout of a list of edges or of triples: its header, and which columns hold the nodes and the values."""

import re
from typing import NamedTuple

from symlr.errors import InputError, warn
from symlr.files.cells import counts, filled_width, is_number, is_text, shown
from symlr.files.headings import AMOUNTS, LABELS, TWO_KINDS, VALUES, ends_of, headed, paired
from symlr.files.layout import commented_header, find_start, is_comment, is_phrase, without_footnotes
from symlr.files.options import FileOptions
from symlr.files.text import SAMPLE, Sheet
from symlr.protocols import Array

_LOOKED_AT = 2000  # last lines by which a table is suspected of being a list of edges
AS_TRIPLES = "If the two columns list different things, such as users and items, pass --triples in place of --edges."


class Listing(NamedTuple):
    """Where the links are."""

    rows: Array
    columns: list[int]  # two of nodes, and perhaps one of values
    headings: list[str] | None  # of all the file's columns


def find_listing(sheet: Sheet, options: FileOptions) -> Listing:
    """Return the layout. With `names`, "columns" and "both" say that there is a header."""
    headings, rows = _split_header(sheet, options)
    flag = "--edges" if options.edges else "--triples"
    if not len(rows):
        raise InputError(f"{sheet.path} holds a header but no {flag[2:]}.")
    columns = options.pick(sheet.path, headings, sheet.width)
    if options.columns is None:
        # Row numbers under an empty corner are left out, and so are empty columns on either side.
        lines = [headings or sheet.cells(rows[0]), *sheet.sample]
        first = next(at for at in range(sheet.width) if any(line[at] for line in lines))
        first = max(first, int(headings is not None and sheet.width > 2 and not headings[0]))
        columns = [at for at in columns if first <= at < max(first + 3, *map(filled_width, lines))]
        columns = _as_headed(sheet, columns, headings or [""] * sheet.width, options)
        columns = _without_closing_words(sheet, columns, headings, options)
    advice = "Choose the two nodes, and then any value, with --columns"
    if len(columns) not in (2, 3):
        cause = f"a line of {flag} has two or three fields, but this file has {len(columns)}."
        raise sheet.refusal(rows[0], None, f"{cause} {advice}, or if it is a matrix leave out {flag}.")
    if set(columns[2:]) & sheet.worded and len(sheet.sample) > 1:
        cause = f"{shown(sheet.sample[0][columns[2]])} is not a number, but stands where the values do."
        raise sheet.refusal(rows[-1], columns[2], f"{cause} {advice}.")
    if headings and options.edges and options.columns is None:
        _require_one_kind(sheet, [headings[at] for at in columns[:2]], columns)
    return Listing(rows, columns, headings)


def _split_header(sheet: Sheet, options: FileOptions) -> tuple[list[str] | None, Array]:
    """Return the headings, if there are any, and the rows of the links."""
    doubtful = _take_comments(sheet, options)
    while len(sheet.rows) > 1 and is_phrase(sheet, sheet.rows[0]):  # a title, since a link has two ends
        if _recurs(sheet, [sheet.first(sheet.rows[0])], sheet.rows[1:]):
            break
        sheet.rows = sheet.rows[1:]
    start = find_start(sheet)
    top = min([start.top, *start.lead])
    rows, cells = without_footnotes(sheet, sheet.rows[sheet.rows >= top]), sheet.cells(top)
    for row in sheet.rows[sheet.rows < top].tolist():
        if len(ends := sheet.cells(row)[:2]) == 2 and all(_recurs(sheet, [end], rows) for end in ends):
            raise sheet.ragged(row)  # no title, but a link of another width
    if len(cells) == sheet.width - 1 > 1 and is_text(cells[0]):
        if counts([sheet.first(row) for row in rows[1:SAMPLE]]):
            cells.insert(0, "")  # R's row numbers have no heading
        elif not sheet.worded or ends_of(cells[:2]):
            cells.append("")  # nor have these weights
    if len(cells) != sheet.width:
        raise sheet.ragged(top)

    if options.names is not None:
        has_header = options.names in ("columns", "both")
    else:
        has_header = options.are_named_in(cells) or _is_header(sheet, cells, rows)
    headings, rows = (cells, rows[1:]) if has_header else (None, rows)
    comment = None if has_header else commented_header(sheet, top)
    if comment and (ends_of(comment) or options.are_named_in(comment)):
        headings, doubtful = comment, [row for row in doubtful if row > top]
    if doubtful:
        advice = "Pass --names rows, or both if there is a header, to read such lines; or delete it."
        raise sheet.refusal(doubtful[0], 0, f"this could be a comment or a link. {advice}")
    return headings, rows


def _take_comments(sheet: Sheet, options: FileOptions) -> list[int]:
    """Remove the comments from the sheet's rows. Return those that could be links from a node such as #tag."""

    def is_link(row: int) -> bool:
        if sheet.used > len(sheet.worded):
            return not is_comment(sheet, row)
        return filled_width(cells := sheet.cells(row)) == sheet.used and bool(cells[0][1:2].strip())

    shaped = set(filter(is_link, sheet.marked)) if 0 in sheet.worded else set()
    links = {row for row in sheet.marked if sheet.first(row).startswith("!")}
    links |= shaped if options.names in ("rows", "both") else set()
    sheet.marked -= links
    sheet.rows = sheet.unmarked()
    if not len(sheet.rows):
        raise InputError(f"{sheet.path} is empty: it holds no numbers.")
    return sorted(shaped - links)


def _is_header(sheet: Sheet, cells: list[str], rows: Array) -> bool:
    """Tell whether the first of the rows, with these cells, holds headings. Those of a link recur as nodes."""
    if sheet.width > 2 and not cells[0] and all(line[0] for line in sheet.sample) and len(rows) > 1:
        return True  # the corner above the row numbers of pandas
    if counts(cells):  # pandas' default headings, or the link from 0 to 1
        has_other_weights = len(cells) == 3 and all("." in line[2] for line in sheet.sample)
        may_be_default = cells[0] == "0" and len(sheet.sample) > 2
        is_apart = may_be_default and (has_other_weights or not _recurs(sheet, cells[:2], rows[1:]))
        if not (sheet.worded or is_apart):
            return False
    else:
        texts = {at for at, cell in enumerate(cells) if is_text(cell)}
        if len(texts) < 2 or any(map(is_number, cells)):
            return False
        is_above_numbers, is_named = bool(texts - sheet.worded), bool(ends_of(cells))
        if is_named and (is_above_numbers or {"source", "target"} <= set(map(str.lower, cells))):
            return True
        if _recurs(sheet, cells[:2], rows[1:]):
            return False
        if is_above_numbers or is_named or len(rows) == 1:
            return is_above_numbers or is_named
    advice = "Pass --names columns if it is a header, or --names none if it is a link."
    raise sheet.refusal(rows[0], None, f"this line is unlike the others, and could be a header or a link. {advice}")


def _recurs(sheet: Sheet, words: list[str], rows: Array) -> bool:
    """Tell whether one of the words is a cell of one of these rows."""
    return any(word and word in sheet.lines[row] and word in sheet.cells(row) for row in rows for word in words)


def _as_headed(sheet: Sheet, columns: list[int], headings: list[str], options: FileOptions) -> list[int]:
    """Return, of these columns, those of the two nodes and of the value, in the order that their headings show."""
    headings = [heading if at in columns else "" for at, heading in enumerate(headings)]
    ends, labels = ends_of(headings), headed(LABELS, headings, -1)
    rest = [at for at in columns if at not in ends + labels]
    numeric = [at for at in rest if at not in sheet.worded]
    headed_as_value = headed(VALUES, headings, -1) or headed(VALUES, headings) or headed(AMOUNTS, headings, -1)
    valued = [at for at in headed_as_value if at in numeric]
    if ends and len(valued) == 1:
        return ends + valued
    if ends and options.edges:
        if rest and not numeric:
            warn(f"The column {shown(headings[rest[0]])} of {sheet.path} holds text, so the links have no weights.")
        return ends + numeric
    if ends:
        return ends + (numeric if len(numeric) == 1 else rest)
    if not valued and len(columns) == 3 and len(sheet.worded & set(columns)) == 2:
        # Beside two columns of names stand the values. But whole numbers may count the lines, or name the items.
        are_weights = options.edges and any(headings)
        valued = [at for at in numeric if are_weights or not all(line[at].isdecimal() for line in sheet.sample)]
    if len(valued) == 1 and len(columns) == 3:
        return [at for at in columns if at not in valued] + valued
    return columns[:3] if valued == columns[2:3] else columns


def _without_closing_words(
    sheet: Sheet, columns: list[int], headings: list[str] | None, options: FileOptions
) -> list[int]:
    """Leave out the columns of words that follow a whole link, as its kind does in ``0,1,2.5,friend``.

    They stay, and the list is refused, wherever they might be nodes: after a column that could count the lines, after
    nodes of two kinds, or in ``ann,knows,bo``.
    """
    is_numbered = not set(columns[:2]) & sheet.worded
    if len(columns) > 3 and columns[2] not in sheet.worded and (is_numbered or set(columns[:2]) <= sheet.worded):
        link, rest = columns[:3], columns[3:]
    elif len(columns) > 2 and is_numbered and options.edges:
        link, rest = columns[:2], columns[2:]
    else:
        return columns
    are_words = all(at in sheet.worded and line[at][:1].isalpha() for at in rest for line in sheet.sample)
    firsts = [line[link[0]] for line in sheet.sample]
    may_count_lines = is_numbered and len(set(firsts)) == len(firsts)
    if not are_words or may_count_lines:
        return columns
    column = shown(headings[rest[0]]) if headings else rest[0] + 1
    warn(f"The column {column} of {sheet.path} holds text, and is left out. To choose others, pass --columns.")
    return link


def _require_one_kind(sheet: Sheet, pair: list[str], columns: list[int]) -> None:
    """Refuse edges under headings such as user and item: user 1 and item 1 would become one node."""
    stems = {re.sub(r"[\W_]*(\d+|[abij])?$", "", heading.lower()) for heading in pair}
    are_alike = len(stems) == 1 or max(map(len, pair)) == 1 or bool(ends_of(pair))
    if all(headed(kind, pair) for kind in TWO_KINDS) or not (are_alike or sheet.worded & set(columns[:2])):
        advice = f"If they are nodes of one graph, name them: --columns {','.join(str(at + 1) for at in columns)}."
        raise InputError(f"{sheet.path} has the headings {' and '.join(map(shown, pair))}. {AS_TRIPLES} {advice}")


def looks_like_list(sheet: Sheet) -> bool:
    """Tell whether a table is as likely a list: its lines start with distinct pairs of whole numbers that recur.

    A header must name them as the ends of a link. With none, they must count from 0 or 1, and occur at both ends.
    """
    if not 2 <= sheet.width <= 4 or sheet.worded or sheet.stored:
        return False
    rows, (top, _, has_header) = sheet.unmarked(), find_start(sheet)
    headings = sheet.cells(top) if has_header else commented_header(sheet, top)
    start = int(has_header and not sheet.first(top))  # past the row numbers of pandas
    pairs = [tuple(sheet.cells(row)[start : start + 2]) for row in rows[rows > top][-_LOOKED_AT:]]
    if len(pairs) < SAMPLE or not all(len(pair) == 2 and "".join(pair).isdecimal() for pair in pairs):
        return False
    first, second = map(set, zip(*pairs, strict=True))
    if len({pair for pair in pairs if headings or pair[0] != pair[1]}) < 0.98 * len(pairs) or len(first) == len(pairs):
        return False
    if headings:
        return sorted(paired(headings)) == [start, start + 1]
    if len(rows) > _LOOKED_AT:  # the end of a long list shows few of its nodes
        return sheet.width < 4 and bool(first & second)
    nodes = first | second
    return sheet.width < 4 and bool(nodes & {"0", "1"}) and len(nodes) <= min(1.5 * len(pairs), 5 * len(first & second))
