"""A sampler with compiled loops in it: one for each noise, and one for the channel's formula.

For ``tanh(z + w)`` the first turns random bits into normal z, and the second computes tanh(z + w). They use the same
bits as the array path, so that a seed gives the same data with or without numba, to rounding.

A named law, such as ``poisson(exp(w))``, has the first loop alone. Laws without one, such as gamma, are drawn by numpy.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from symlr.compiled.formula import NotVectorisableError
from symlr.compiled.fused.kernel import SINGLE, Kernel, KernelWriter, Patched, disagreements
from symlr.compiled.sampling.noises import draw_named
from symlr.compiled.sampling.samplers import FormulaSampler, NamedSampler
from symlr.kernels import draws
from symlr.language.symbols import y
from symlr.language.variates import Variates
from symlr.numerics.entrywise import Entrywise
from symlr.precise.scope import Scope
from symlr.protocols import Array, Sampler

_TRIAL = 1 << 14  # draws on which a channel's loop is tried
_NUDGE = 0.1  # the standard deviation that the terms in w are given there, so that they count
_JUMPS = 3  # trial draws that may fall on the other side of a jump


class CompiledVariates(Variates):
    """The draws of `Variates`, to rounding, with its costly steps compiled.

    numpy draws the Laplace, logistic and Gumbel laws by inversion, from one 64-bit word each. So do the loops.
    """

    def laplace(self) -> Array:
        """Return draws with the density exp(-|x|)/2."""
        return self._by_inversion(draws.symmetric_quantiles, np.float32(1 / 2))

    def logistic(self) -> Array:
        """Return draws with the distribution function 1/(1 + exp(-x))."""
        return self._by_inversion(draws.symmetric_quantiles, np.float32(1))

    def gumbel(self) -> Array:
        """Return draws with the distribution function exp(-exp(-x))."""
        return self._by_inversion(draws.gumbel_quantiles)

    def _by_inversion(self, quantiles: Callable[..., None], *arguments: np.float32) -> Array:
        """Return the draws that a loop makes from one 64-bit word each."""
        out = np.empty(self.shape, np.float32)
        quantiles(self._bits(2 * out.size).view(np.uint64), *arguments, out.reshape(-1))
        return out

    def _looked_up(self, table: Array, cells: Array) -> Array:
        """Return the table's entry for each cell."""
        out = np.empty(len(cells), np.float32)
        draws.look_up(table, cells, out)
        return out

    def _bits(self, count: int) -> Array:
        """Return random 32-bit words. The generator SFC64 is run in a loop, and its state is then put back."""
        source = self.rng.bit_generator
        if not isinstance(source, np.random.SFC64):
            return super()._bits(count)
        state, words = source.state, np.empty((count + 1) // 2, np.uint64)
        draws.sfc64(state["state"]["state"], words)
        source.state = state
        return words.view(np.uint32)[:count]

    def _box_muller(self, bits: Array) -> Array:
        """Return normal draws, two from each pair of words."""
        out = np.empty((2, len(bits) // 2), np.float32)
        draws.box_muller(*bits.reshape(2, -1), *out)
        return out.reshape(-1)

    def _bailey(self, bits: Array, nu: float) -> Array:
        """Return draws of Student's law by Bailey's polar method, one from each pair of words."""
        (radii, angles), out = bits.reshape(2, -1), np.empty(len(bits) // 2, np.float32)
        draws.bailey(radii, angles, np.float32(nu), out)
        return out


@dataclass(frozen=True)
class FusedSampler:
    """Y = F(noises, w) in float32, with the draws compiled, and F too if it lowers.

    Under a named law, such as ``poisson(exp(w))``, the one noise is Y itself, and F returns it.
    """

    sampler: FormulaSampler | NamedSampler  # the one that it stands for
    output: Entrywise  # F, as a function of `variables`

    def prepare(self, w: Array) -> tuple[Array, ...]:
        """Return the parts of F that hold w but no noise."""
        return self.sampler.prepare(w)

    def draw(self, terms: Sequence[Array], rng: np.random.Generator, dtype: DTypeLike) -> Array:
        """Return one observation for each entry."""
        return self.output(*self.variables(terms, rng))

    def variables(self, terms: Sequence[Array], rng: np.random.Generator) -> list[Array]:
        """Return the arguments of F: a draw of each noise, and the terms."""
        variates = CompiledVariates(rng, terms[0].shape, SINGLE)
        if isinstance(self.sampler, NamedSampler):
            return [draw_named(self.sampler.name, terms, variates)]
        return [*self.sampler.draw_noises(terms, variates), *terms]

    @property
    def variable_count(self) -> int:
        """The number of arguments of F."""
        return 1 if isinstance(self.sampler, NamedSampler) else len(self.sampler.variables)


def fused_sampler(sampler: Sampler) -> Sampler:
    """Return a sampler of the same draws in float32, with as much of it compiled as can be."""
    if isinstance(sampler, NamedSampler):
        writer = KernelWriter([y], Scope())
        return FusedSampler(sampler, Patched(writer.kernel(writer.returned(y)), np.asarray))
    if not isinstance(sampler, FormulaSampler):
        return sampler
    array_path = partial(sampler.observe, SINGLE)
    # A sampler that moves its outputs exactly onto the atoms does more than F, so it keeps to the array path.
    kernel = None if sampler.snaps else _channel_kernel(sampler)
    return FusedSampler(sampler, Patched(kernel, array_path) if kernel else array_path)


def _channel_kernel(sampler: FormulaSampler) -> Kernel | None:
    """Return F as a loop, if it lowers and agrees with the array path on some trial draws."""
    writer = KernelWriter(sampler.variables, Scope())
    try:
        kernel = writer.kernel(writer.returned(writer.renamed(sampler.outer)))
    except NotVectorisableError:
        return None
    rng, terms = np.random.default_rng(0), sampler.prepare(np.zeros(_TRIAL))
    noises = sampler.draw_noises(terms, Variates(rng, (_TRIAL,), SINGLE))
    arrays = [*noises, *(rng.normal(term, _NUDGE).astype(SINGLE) for term in terms)]
    ((found,), _), expected = kernel(*arrays), sampler.output(*arrays)
    typical = float(np.median(np.abs(np.nan_to_num(expected))))
    return kernel if disagreements(found, expected, typical) <= _JUMPS else None
