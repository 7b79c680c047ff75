"""Cut a formula into numbers, names and operators, remembering where each stood."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from symlr.errors import InputError
from symlr.language.guard import MAX_LENGTH

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_RAISED = str.maketrans(_SUPERSCRIPTS + "⁻", "0123456789-")
_SPELLINGS = {"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "÷": "/", "≥": ">=", "≤": "<=", "≠": "!="}
_TOKEN = re.compile(
    rf"""(?P<space>\s+)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    |(?P<raised>⁻?[{_SUPERSCRIPTS}]+)
    |(?P<name>∞|[^\W\d_{_SUPERSCRIPTS}][^\W{_SUPERSCRIPTS}]*(?:['′″‴]+(?=\())?)
    |(?P<operator>\*\*|[<>!=]=|[-+*/(),&|{{}}:<>={re.escape("".join(_SPELLINGS))}])""",
    re.VERBOSE,
)
_HINTS = {
    "#": "a formula has no comments",
    "[": "use round brackets",
    "]": "use round brackets",
    "%": "write mod(a, b)",
    "\\": "write plain text such as abs(z + w), not LaTeX",
    "!": "write factorial(n)",
    "~": 'declare a noise apart from the formula, as in noise="u ~ normal(0, 1)"',
    "√": "write sqrt(...)",
}


class Token(NamedTuple):
    """A number, name, operator, raised exponent or the end, with its offset in the text."""

    kind: str
    text: str
    position: int


def tokenise(text: str) -> list[Token]:
    """Return the tokens of `text`, closed by an end token."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text)} characters; the limit is {MAX_LENGTH}.")
    tokens, position = [], 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if match is None:
            hint = _HINTS.get(text[position])
            raise mistake(text, position, f"{text[position]!r} has no meaning here" + (f": {hint}" if hint else ""))
        kind, word = str(match.lastgroup), match.group()
        if kind == "name":
            word = plain_name(word).replace("′", "'")  # a call may have primes, as in f''(0)
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*'*", word):
                raise mistake(text, position, "A name may hold Latin and Greek letters, digits and underscores only")
        if kind != "space":
            tokens.append(Token(kind, _SPELLINGS.get(word, word).translate(_RAISED), position))
        position = match.end()
    return [*tokens, Token("end", "", len(text))]


def unbracketed(text: str) -> str:
    """Return the text without the brackets that enclose all of it.

    >>> unbracketed("((a + b))"), unbracketed("(a) + (b)")
    ('a + b', '(a) + (b)')
    """
    while text.strip().startswith("(") and len(text) <= MAX_LENGTH:
        *inside, last = accumulate({"(": 1, ")": -1}.get(character, 0) for character in text.strip())
        if last or not all(inside):
            break
        text = text.strip()[1:-1]
    return text


def rewritten(text: str, changes: Iterable[tuple[int, int, str]]) -> str:
    """Return the text with each ``text[start:end]`` replaced. Of two changes that overlap, the first is made."""
    pieces, done = [], 0
    for start, end, words in sorted(changes):
        if start >= done:
            pieces += [text[done:start], words]
            done = end
    return "".join([*pieces, text[done:]]).strip()


def plain_name(name: str) -> str:
    """Spell Greek letters out, so that σ and sigma are one parameter."""

    def spell(letter: str) -> str:
        words = unicodedata.name(letter, "").replace("LAMDA", "LAMBDA").split()
        if words[:1] != ["GREEK"] or len(words) != 4:
            return letter
        return words[-1].capitalize() if words[1] == "CAPITAL" else words[-1].lower()

    return "oo" if name == "∞" else "".join(map(spell, unicodedata.normalize("NFKC", name)))


def mistake(text: str, position: int, message: str) -> InputError:
    """Return an error that points at `position` in `text`."""
    start = max(0, position - 50)
    excerpt = "".join(c if c.isprintable() else " " for c in text[start : position + 25])
    return InputError(f"{message}{'' if message.endswith('?') else '.'}\n  {excerpt}\n  {' ' * (position - start)}^")
