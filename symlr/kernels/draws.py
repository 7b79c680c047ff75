"""Random bits, and draws from them by the methods of `language.variates`. Each gives what numpy would."""

import numpy as np
from numpy import float32 as f32
from numpy import int64 as i64
from numpy import uint64 as u64

from symlr.kernels.elementary import HALF, cosine_of_turns, expm1, log, log1p
from symlr.kernels.jit import loop, scalar
from symlr.protocols import Array

_WHOLE = 1 << 54  # the number that stands for 1 in `_double_uniform`


@loop
def sfc64(state: Array, out: Array) -> None:
    """Write the next words of Doty-Humphrey's small fast chaotic generator, and advance its state.

    The counter stays in ``state[3]``. Given a local one, LLVM rearranges the sums of many steps, and halves the speed.
    """
    a, b, c = state[0], state[1], state[2]
    for i in range(len(out)):
        out[i] = word = a + b + state[3]
        a, b, c = b ^ (b >> u64(11)), c + (c << u64(3)), ((c << u64(24)) | (c >> u64(40))) + word
        state[3] += u64(1)
    state[0], state[1], state[2] = a, b, c


@scalar
def _uniform(bits: np.uint32) -> f32:
    return (f32(bits) + HALF) * f32(2.0**-32)


@loop
def box_muller(radii: Array, angles: Array, cosines: Array, sines: Array) -> None:
    """Write two independent normals, √(-2 log U) times cos 2πV and sin 2πV, for each pair of 32-bit words."""
    for i in range(len(radii)):
        radius, turns = np.sqrt(f32(-2) * log(_uniform(radii[i]))), _uniform(angles[i])
        cosines[i] = radius * cosine_of_turns(turns)
        sines[i] = radius * cosine_of_turns(turns - f32(0.25))


@loop
def bailey(radii: Array, angles: Array, nu: f32, out: Array) -> None:
    """Write a draw of Student's t, √(ν (U^(-2/ν) - 1)) cos πV, for each pair of 32-bit words."""
    exponent = f32(-2) / nu
    for i in range(len(out)):  # three short loops keep the processor busier than one long one
        out[i] = exponent * log(_uniform(radii[i]))
    for i in range(len(out)):
        out[i] = nu * expm1(out[i])
    for i in range(len(out)):
        out[i] = np.sqrt(out[i]) * cosine_of_turns(HALF * _uniform(angles[i]))


@scalar
def _double_uniform(word: np.uint64) -> i64:
    """Return numpy's uniform U from a 64-bit word, moved to the middle of its 53-bit cell, as a multiple of 2⁻⁵⁴.

    In whole numbers 1 - U and 2U - 1 are exact, so that both tails and the centre keep their digits in float32.
    """
    return i64(word >> u64(10)) | 1


@loop
def symmetric_quantiles(words: Array, factor: f32, out: Array) -> None:
    """Write ±log(1 + factor · |2U - 1|/min(U, 1 - U)), with the sign of 2U - 1, for each 64-bit word.

    With the factor 1 this is the logistic quantile log(U/(1 - U)). With 1/2 it is Laplace's, log 2U for U < 1/2.
    """
    for i in range(len(out)):
        u = _double_uniform(words[i])
        out[i] = factor * f32(2 * u - _WHOLE) / f32(min(u, _WHOLE - u))
    for i in range(len(out)):
        out[i] = np.copysign(log1p(abs(out[i])), out[i])


@loop
def gumbel_quantiles(words: Array, out: Array) -> None:
    """Write -log(-log(1 - U)) for each 64-bit word."""
    for i in range(len(out)):
        u = _double_uniform(words[i])
        out[i] = f32(u) / f32(_WHOLE - u)
    for i in range(len(out)):
        out[i] = log1p(out[i])
    for i in range(len(out)):
        out[i] = -log(out[i])


@loop
def look_up(table: Array, cells: Array, out: Array) -> None:
    """Write the table's entry for each cell. numpy would first widen the cells' numbers to 64 bits."""
    for i in range(len(out)):
        out[i] = table[cells[i]]
