"""Loops over a matrix in bfloat16, the upper half of a float32. Row i begins at ``data[starts[i]]``.

A product is limited by the speed of memory, so it reads each stored entry once, and uses it for A and for Aᵀ.
"""

import numpy as np
from numpy import float32 as f32
from numpy import uint32 as u32
from numpy import uint64 as u64

from symlr.kernels.jit import loop, scalar, summing_loop
from symlr.protocols import Array

PANEL = 4  # rows that are multiplied together, so that each entry of a vector is loaded once for all of them


@scalar
def _widened(half: np.uint16) -> f32:
    return u32(u32(half) << u32(16)).view(f32)


@scalar
def rounded(value: f32, dither: np.uint16) -> np.uint16:
    """Return an entry in 16 bits. Under a uniform `dither`, it goes up or down with the odds that keep its mean."""
    return np.uint16(u32(f32(value).view(u32) + u32(dither)) >> u32(16))


@scalar
def kept(values: Array, row: int, left: int, is_triangle: bool) -> int:
    """Return how many of a row's values, from column `left` on, are stored."""
    return min(len(values), row - left) if is_triangle else len(values)


@loop
def write(data: Array, starts: Array, dither: Array, is_triangle: bool, top: int, left: int, values: Array) -> None:
    """Store a block. Entry (i, j) is rounded under ``dither[i + j]``."""
    for r in range(len(values)):
        row, source = top + r, values[r]
        target, odds = data[starts[row] + left :], dither[row + left :]
        for j in range(kept(source, row, left, is_triangle)):
            target[j] = rounded(source[j], odds[j])


@summing_loop
def multiply(data: Array, starts: Array, widths: Array, top: int, bottom: int, vectors: tuple[Array, ...]) -> None:
    """Write A · right to `forward` and add Aᵀ · left to `backward`, for the rows of A from `top` to `bottom`.

    Each of the four holds one vector in each of its rows. The rows of a panel have one width, and stay in the cache
    from one vector to the next. They are indexed in place, since numba counts references to each slice, and by unsigned
    numbers, which it does not test for a negative sign.
    """
    right, left, forward, backward = vectors
    for i in range(top, bottom, PANEL):
        r0, r1, r2, r3 = u64(starts[i]), u64(starts[i + 1]), u64(starts[i + 2]), u64(starts[i + 3])
        for k in range(len(right)):
            l0, l1, l2, l3 = left[k, i], left[k, i + 1], left[k, i + 2], left[k, i + 3]
            s0 = s1 = s2 = s3 = f32(0)
            for j in range(u64(widths[i])):
                a0, a1 = _widened(data[r0 + j]), _widened(data[r1 + j])
                a2, a3 = _widened(data[r2 + j]), _widened(data[r3 + j])
                s0 += a0 * right[k, j]
                s1 += a1 * right[k, j]
                s2 += a2 * right[k, j]
                s3 += a3 * right[k, j]
                backward[k, j] += a0 * l0 + a1 * l1 + a2 * l2 + a3 * l3
            forward[k, i], forward[k, i + 1], forward[k, i + 2], forward[k, i + 3] = s0, s1, s2, s3
