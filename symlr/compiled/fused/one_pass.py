"""One loop that applies the channel to a block's noises, takes each statistic, and stores it in 16 bits.

A simulation of ``abs(z + w)`` needs only the score (Y² - 1)/2 of each entry, so Y itself never has to reach memory.
The loop calls the very routines that were checked in the separate loops of `sampler` and `statistic`. A block with any
doubt is done again by those, which can turn to the array path.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symlr.compiled.fused.kernel import Patched
from symlr.compiled.fused.sampler import FusedSampler
from symlr.kernels import jit
from symlr.protocols import Array, ArrayFunction, BlockWriter, PackedStore, Sampler

# A row goes through several short loops while it is in the first cache: one long loop would leave the processor idle.
# `data` has a packed matrix for each statistic, in which `starts` are the offsets of the rows, and `dither` the random
# bits that round to 16 without bias. `top` and `left` place the block in the matrix.
_SOURCE = """import numpy as np
from symlr.kernels import bfloat, elementary, jit

{routines}


@jit.loop
def loop(data, starts, dither, is_triangle, top, left, variables):
    doubts, y = 0, np.empty(variables[0].shape[1], np.float32)
    for r in range(len(variables[0])):
        row, width = top + r, bfloat.kept(y, top + r, left, is_triangle)
        odds = dither[row + left :]
        {rows}
        for j in range(width):
            y[j] = channel({entries})
{statistics}
    return doubts
"""
_STATISTIC = """        out, bad = data[{k}][starts[row] + left :], False
        for j in range(width):
            value = statistic{k}(y[j])
            out[j] = bfloat.rounded(value, odds[j])
            bad |= not abs(value + y[j]) < elementary.INFINITY
        doubts += bad"""


@dataclass(frozen=True)
class _OnePass:
    """A `BlockWriter`: it draws one block of Y, and writes each statistic of it to that statistic's matrix."""

    source: str  # of the loop
    sampler: FusedSampler
    functions: Sequence[ArrayFunction]  # the statistics

    def __call__(
        self,
        targets: Sequence[PackedStore],
        rows: slice,
        columns: slice,
        terms: Sequence[Array],
        rng: np.random.Generator,
    ) -> None:
        variables = tuple(np.ascontiguousarray(array, np.float32) for array in self.sampler.variables(terms, rng))
        data = tuple(target.layout[0] for target in targets)
        shared_layout = targets[0].layout[1:]
        doubts = jit.load(self.source).loop(data, *shared_layout, rows.start, columns.start, variables)
        if doubts:  # the same noises are used again, so the draws do not depend on the route
            values = self.sampler.output(*variables)
            for target, function in zip(targets, self.functions, strict=False):
                target.write(rows, columns, function(values))


def one_pass(sampler: Sampler, functions: Sequence[ArrayFunction]) -> BlockWriter | None:
    """Return the loop, if the channel and every function have one of their own.

    Its source loads their sources, and calls the routine ``result`` of each by a new name: ``channel``, ``statistic0``,
    and so on.
    """
    if not isinstance(sampler, FusedSampler):
        return None
    parts = {"channel": sampler.output} | {f"statistic{k}": function for k, function in enumerate(functions)}
    sources = {name: part.kernel.source for name, part in parts.items() if isinstance(part, Patched)}
    if len(sources) < len(parts):
        return None
    inputs = range(sampler.variable_count)
    source = _SOURCE.format(
        routines="\n".join(f"{name} = jit.load({source!r}).result" for name, source in sources.items()),
        rows="; ".join(f"x{i} = variables[{i}][r]" for i in inputs),
        entries=", ".join(f"x{i}[j]" for i in inputs),
        statistics="\n".join(_STATISTIC.format(k=k) for k in range(len(functions))),
    )
    return _OnePass(source, sampler, functions)
