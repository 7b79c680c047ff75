"""A matrix as strips of whole rows, or of whole columns, so that no array of its size is ever made."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from symlr.protocols import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ROWS, COLUMNS = 0, 1  # the two sides; a "line" is a row or a column

_STRIP = 1 << 17  # entries in a strip of full lines: enough for quick matrix products, with temporaries of 512 KiB
_LISTED_STRIP = 1 << 13  # and of listed ones, where each entry gathers a row of moments
_FEWEST_LINES, _MOST_LINES = 16, 2048  # with fewer, matrix products are slow; each line holds several small matrices
_MOST_PADDING = 1.25  # the longest list in a strip, over the shortest


class Strip(NamedTuple):
    """Some lines of one side, each with the lines of the other side that it meets."""

    lines: Array  # (b,)
    partners: Array | slice  # all of them, or (b, L) numbers: `table[partners]` has a row for each entry
    values: Array  # (b, L), with nan where nothing is observed

    def places(self) -> tuple[Array, Array]:
        """Return the line and the partner of each entry, as arrays that broadcast."""
        partners = np.arange(self.values.shape[1])[None] if isinstance(self.partners, slice) else self.partners
        return self.lines[:, None], partners

    def part(self, kept: Array) -> "Strip":
        """Return the lines for which `kept` is true."""
        partners = self.partners if isinstance(self.partners, slice) else self.partners[kept]
        return Strip(self.lines[kept], partners, self.values[kept])


def inner(own: Array, partners: Array) -> Array:
    """Return x_i·t_j for each entry of a strip, from x (b, d) and `table[strip.partners]`."""
    if partners.ndim == 2:
        return own @ partners.T
    if partners.shape[1] == 1:  # a call of BLAS for each line would cost more than its one product
        return np.einsum("nd,nld->nl", own, partners)
    return (partners @ own[:, :, None])[:, :, 0]


def summed(weights: Array, partners: Array) -> Array:
    """Return Σ_j weight_ij t_j for each line of a strip, from weights (b, L) and `table[strip.partners]`."""
    return weights @ partners if partners.ndim == 2 else (weights[:, None] @ partners)[:, 0]


def zeroed(values: Array, is_kept: Array) -> Array:
    """Set to zero, in place, the floats that are not kept, nan or not.

    Multiplying their bits takes no branch, and so is several times as quick as `np.where` on scattered gaps.
    """
    bits = values.view(f"i{values.itemsize}")
    bits *= is_kept
    return values


def full_strips(matrix: "Array | csr_array", is_triangle: bool = False) -> Iterator[Strip]:
    """Yield every entry of each row. If an array `is_triangle`, what is above its diagonal is read from below."""
    count, length = matrix.shape
    height = min(max(_STRIP // length, _FEWEST_LINES), _MOST_LINES)
    for top in range(0, count, height):
        lines, part = np.arange(top, min(top + height, count)), matrix[top : top + height]
        if not isinstance(part, np.ndarray):
            part = part.toarray()
        elif is_triangle:
            part = np.where(np.arange(length) < lines[:, None], part, matrix.T[top : top + height])
        yield Strip(lines, slice(None), part)


def listed_strips(listed: "csr_array") -> Iterator[Strip]:
    """Yield the stored entries of each row. A strip holds lists of like lengths, padded with nan."""
    counts = np.diff(listed.indptr)
    order = np.argsort(counts, kind="stable")
    lengths, top = counts[order], 0
    partners = np.append(listed.indices, np.int32(0)).astype(np.int32, copy=False)
    values = np.append(listed.data, np.float32("nan"))
    while top < len(order):
        longest = int(_MOST_PADDING * lengths[top]) + 1
        height = min(max(_LISTED_STRIP // longest, 1), _MOST_LINES)
        lines = order[top : min(top + height, int(np.searchsorted(lengths, longest, "right")))]
        steps = np.arange(max(counts[lines[-1]], 1))
        places = np.where(steps < counts[lines, None], listed.indptr[lines, None] + steps, -1)
        yield Strip(lines, partners[places], values[places])
        top += len(lines)
