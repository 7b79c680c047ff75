"""The words by which a header says what its columns hold."""

import re

# Above a column of identifiers, and above one of names of any kind.
INDEX = re.compile(r"(?i:(.*[ _.])?(id|index)|idx|name|row|row\.?names|node|gene|sample|unnamed: 0)|.*[a-z]I[dD]")
CORNER = re.compile(
    r"#?(?i:(.*[ _.-])?(id|name)|index|row|node|gene|sample|subject|patient|person|country|region|site|species)"
    r"|.*[a-z]I[dD]"
)
# The two ends of a link, by their first words. Users and items are two kinds, and so are no nodes of one graph.
TWO_KINDS = ("user|customer|person|respondent", "item|movie|film|product|book|isbn|song|question")
_PAIRS = [
    TWO_KINDS,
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
VALUES = r"(value|weight|rating|score|count|star|vote)s?"
AMOUNTS = r"(play|click|amount)s?|quantity|frequency"  # the value too, where no heading is among the VALUES
LABELS = r"id|key|date|timestamp"  # numbers that describe a link, and are not its value


def headed(pattern: str, headings: list[str], word: int = 0) -> list[int]:
    """Return the columns whose headings have such a first word, or last word, as FromNodeId has from and id."""
    spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower() for heading in headings)
    words = (re.findall(r"[^\W\d_]+|\d+", heading) or [""] for heading in spaced)
    return [at for at, each in enumerate(words) if re.fullmatch(pattern, each[word])]


def paired(headings: list[str]) -> list[int]:
    """Return two columns with a known pair of headings, in the order of a link; or none."""
    values = headed(VALUES, headings, -1)
    for pair in _PAIRS:
        first, second = ([at for at in headed(pattern, headings) if at not in values] for pattern in pair)
        if first and second:
            return [first[0], second[0]]
    return []


def ends_of(headings: list[str]) -> list[int]:
    """Return the two columns that the headings name as nodes: a known pair, node1 and node2, or gene_a and gene_b."""
    if known := paired(headings):
        return known
    lower = [heading.lower() for heading in headings]
    for at, heading in enumerate(lower):
        partner = heading[:-1] + {"1": "2", "a": "b"}.get(heading[-1:], "\n")
        if partner in lower and (len(heading) > 2 or heading == "v1"):
            return [at, lower.index(partner)]
    return []
