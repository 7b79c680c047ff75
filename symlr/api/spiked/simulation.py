"""Drawing instances of the spiked model, one for the user or many for a Monte Carlo sweep."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from symlr.api.fisher import Fisher
from symlr.api.spiked.parts import SpikedParts
from symlr.api.spiked.statistics import Transform, drawn_type
from symlr.api.table import Table
from symlr.compiled.score.function import OutputFunction
from symlr.errors import InputError
from symlr.language.symbols import y
from symlr.machine import cores, require_memory
from symlr.matrices.operators import dense
from symlr.matrices.planted import Planted
from symlr.plots import spiked as pictures
from symlr.protocols import Array
from symlr.sweeps.trial import MEASUREMENTS, Trial, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULT_METHODS = ("amp", "denoised_pca", "pca", "data_pca")
_LARGE = 12_000**2  # entries from which one instance takes every core, so that memory holds one matrix, not many
_HUGE = 30_000**2  # entries from which memory is the limit, so that one statistic is held at a time


@dataclass(frozen=True, eq=False)
class Sample:
    """A matrix `y`, with nan where it is missing, and the planted `x`: shape (n,) at rank one, else (n, rank)."""

    y: Array = field(repr=False)
    x: Array = field(repr=False)
    column_x: Array | None = field(repr=False)
    gamma: float


class Simulations(Table):
    """The table that `SpikedModel.simulate` returns."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the mean errors against γ, with their standard errors."""
        return pictures.simulated(self, ax)


def squeezed(factor: Array) -> Array:
    """Drop the last axis of a factor that has one component."""
    return factor[..., 0] if factor.shape[-1] == 1 else factor


def chosen_method(name: object, known: Iterable[str]) -> str:
    """Return a method's name, which may be typed with hyphens."""
    plain, known = str(name).strip().lower().replace("-", "_").replace("linearized", "linearised"), list(known)
    if plain not in known:
        near = "".join(f" Did you mean {match}?" for match in get_close_matches(plain, known, 1))
        raise InputError(f"There is no method {name!r}.{near} The methods are {', '.join(known)}.")
    return plain


def draw(
    parts: SpikedParts, gamma: float, scale: float, n: int, dtype: np.dtype[np.floating], rng: np.random.Generator
) -> Sample:
    """Draw one instance at w = scale ⟨x, x'⟩."""
    fisher, signal = parts.fisher, parts.signal()
    sampler, (rows, columns) = fisher.engine.sampler, signal.shape(n)
    require_memory(dtype.itemsize * rows * columns, f"A {rows} × {columns} matrix")
    if drawn_type(fisher, dtype) != dtype:
        raise InputError("In float32 this channel's outputs lose digits that its score needs. Use float64.")
    factors = signal.sample(n, rng)
    data = dense(Planted(sampler, factors, scale, parts.seen, dtype, rng), dtype)
    return Sample(data, squeezed(factors[0]), None if signal.symmetric else squeezed(factors[1]), gamma)


def method_list(methods: Any, transform: Transform | None) -> list[str]:
    """Return the methods named in a sequence or in ``amp,pca``."""
    if methods is None:
        methods = DEFAULT_METHODS
    if isinstance(methods, str):
        methods = methods.split(",")
    names = methods if isinstance(methods, Iterable) else [methods]
    found = [chosen_method(name, MEASUREMENTS) for name in names]
    if not found:
        raise InputError("methods is empty.")
    for name in found:
        if MEASUREMENTS[name] == "transform" and not transform:
            raise InputError(f"{name} needs a transform (--transform).")
    return list(dict.fromkeys([*found, "transform_pca"] if transform else found))


def make_trial(
    parts: SpikedParts, methods: list[str], transform: Transform | None, n: int, dtype: np.dtype[np.floating]
) -> Trial:
    """Return the instance of a sweep, with a view of the matrix for each statistic that the methods need."""
    fisher, signal, views = parts.fisher, parts.signal(), {}
    runs_on = {method: MEASUREMENTS[method] for method in methods}
    for method in methods:
        if runs_on[method] == "data" and _has_linear_score(fisher):
            runs_on[method] = "score"
    for name in dict.fromkeys(runs_on.values()):
        if name == "data":
            statistic = Transform(fisher, "y").statistic
        elif name == "transform" and transform:
            statistic = transform.statistic
        else:
            statistic = fisher.engine.score
        views[name] = View(statistic, parts.signal(statistic.index))
    threads = cores() if np.prod(signal.shape(n), dtype=float) >= _LARGE else 1
    return Trial(
        fisher.engine.sampler, signal, views, runs_on, n, parts.seen, drawn_type(fisher, dtype), dtype, threads
    )


def _has_linear_score(fisher: Fisher) -> bool:
    """Whether the Fisher matrix is the centred data, up to a factor, as for ``z + w`` or ``poisson(exp(w))``.

    One matrix and one spectrum then serve the methods of both.
    """
    score = fisher.engine.score.function
    if not isinstance(score, OutputFunction) or score.atoms:  # it is clipped, or has values of its own at atoms
        return False
    formulas = {piece.expression for piece in score.pieces} | {values.lattice.formula for values in score.lattices}
    return len(formulas) == 1 and all(f.is_polynomial(y) and sp.degree(f, y) == 1 for f in formulas)


def with_kernels(trial: Trial, may_pack: bool) -> Trial:
    """Return the trial with compiled loops and, if the user asked for no precision, with 16-bit matrices."""
    from symlr.compiled.fused.one_pass import one_pass
    from symlr.compiled.fused.sampler import fused_sampler
    from symlr.compiled.fused.statistic import fused_function

    if may_pack:
        entries = np.prod(trial.signal.shape(trial.n), dtype=float)
        trial = replace(trial, packed=1 if entries >= _HUGE else min(len(trial.views), 2))
    if trial.drawn != np.float32:
        return trial
    views = {
        name: View(replace(statistic, function=fused_function(statistic.function)), signal)
        for name, (statistic, signal) in trial.views.items()
    }
    trial = replace(trial, sampler=fused_sampler(trial.sampler), views=views)
    if not trial.packed or trial.seen < 1:
        return trial
    functions, step = [view.statistic.function for view in views.values()], trial.packed
    return replace(
        trial, writers=[one_pass(trial.sampler, functions[i : i + step]) for i in range(0, len(views), step)]
    )
