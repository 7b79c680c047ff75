"""Users' names and words in LaTeX. Nothing that a user typed can become a command."""

import re
from collections import Counter
from collections.abc import Iterable

from symlr.language.tokens import plain_name

_GREEK = """alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi pi rho varrho
sigma tau upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega ell"""
_LETTERS = {name: "\\" + name for name in _GREEK.split()}
_ESCAPES = {c: "\\" + c for c in "&%$#_{}"} | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}"}
_ESCAPES |= {"^": r"\textasciicircum{}", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_ESCAPES |= {"à": r"\`a"}  # for Faà di Bruno


def escaped(words: str) -> str:
    """Return text that prints as it was typed; a character outside ASCII is given by its number."""
    return "".join(_ESCAPES.get(c, c) if c in _ESCAPES or " " <= c <= "~" else f"[U+{ord(c):04X}]" for c in words)


def _word(word: str, font: str) -> str:
    return _LETTERS.get(word) or (word if len(word) == 1 or word.isdigit() else rf"\{font}{{{word}}}")


def is_letter(name: str) -> bool:
    """Whether a name is one Latin or Greek letter, with at most a number after it."""
    match = re.fullmatch(r"([A-Za-z]+)(?:_?[0-9]+)?", name)
    return match is not None and (len(match[1]) == 1 or match[1] in _LETTERS)


def symbol(name: str) -> str:
    r"""Return a name as a mathematical symbol.

    >>> print(symbol("sigma"), symbol("mu_0"), symbol("rate"), symbol("t_max"))
    \sigma \mu_{0} \mathit{rate} t_{\mathrm{max}}
    """
    if derivative := re.fullmatch(r"(\w+)('+|\^\([0-9]+\))", name):
        marks = derivative[2]
        if marks[0] == "^":
            return symbol(derivative[1]) + f"^{{{marks[1:]}}}"
        return symbol(derivative[1]) + marks
    plain = name if name.isascii() else plain_name(name)
    match = re.fullmatch(r"([A-Za-z]+)(?:_([A-Za-z0-9]+)|([0-9]+))?", plain)
    if match is None:
        return rf"\textit{{{escaped(name)}}}"
    index = match[2] or match[3]
    return _word(match[1], "mathit") + (f"_{{{_word(index, 'mathrm')}}}" if index else "")


def symbols(names: Iterable[str]) -> dict[str, str]:
    """Return a symbol for each name. Names that would look alike, as a1 and a_1 do, are written as typed."""
    found = {name: symbol(name) for name in names}
    uses = Counter(found.values())
    return {name: tex if uses[tex] == 1 else rf"\textit{{{escaped(name)}}}" for name, tex in found.items()}
