"""What the rest of the package uses of a spiked model. Users see only the `SpikedModel` that holds it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import sympy as sp

from symlr.api.arguments import real
from symlr.api.fisher import Fisher
from symlr.api.parametric import Values, among
from symlr.api.spiked.priors import Priors
from symlr.api.spiked.statistics import Transform, solvers_information
from symlr.errors import InputError, UndecidedError, warn
from symlr.language.reading import Formula
from symlr.printing.stored_names import stored_name
from symlr.spiked.theory.predictor import Predictor
from symlr.spiked.theory.signal import Signal
from symlr.symbolic.fisher.threshold import spectral_threshold

if TYPE_CHECKING:
    from symlr.api.data import MatrixLike, NamedData

MAX_GAMMA = 1e12
_CLIPPED_DIGITS = 8  # of a clipped score's information, which comes from quadrature in floats


def read_aspect(aspect: float | None) -> float | None:
    """Return a number of columns to a row that is within its limits."""
    if aspect is None:
        return None
    if (aspect := real(aspect, "aspect", 1e-6)) > 1e6:
        raise InputError("aspect must be at most 1e6.")
    return aspect


def read_missing(missing: float) -> float:
    """Return a share of missing entries that leaves some."""
    if (missing := real(missing, "missing", 0)) >= 1:
        raise InputError("missing must be below 1.")
    return missing


def read_gamma(gamma: float) -> float:
    """Return a γ for which a matrix can be drawn or fitted."""
    if (gamma := real(gamma, "gamma", 0)) > MAX_GAMMA:
        raise InputError("gamma must be at most 1e12.")
    return gamma


@dataclass(frozen=True, eq=False)
class SpikedParts:
    """The arguments of a `SpikedModel`, read and checked."""

    fisher: Fisher
    priors: Priors | None  # None if they are to be learned
    rank: int | None  # None stands for one, except in an estimate, which then chooses it
    aspect: float | None
    missing: float
    is_rectangle: bool

    def checked(self) -> Self:
        """Return the parts with the rank that the priors fix, if they do, and warn of priors outside the theory."""
        if self.priors is None:
            return self
        fixed = self.priors.rank
        if fixed and self.rank not in (None, fixed):
            raise InputError(f"communities({fixed}) has rank {fixed}, not {self.rank}. Leave the rank out.")
        rank = fixed or self.rank
        if not self.priors.parameters:
            for message in self.priors.warnings(rank or 1, self.fisher.index):
                warn(message)
        return replace(self, rank=rank)

    def at(self, values: Values) -> Self:
        """Return the parts at values of some parameters. The channel is derived again only if one is its own."""
        fisher = self.fisher.subs(among(values, self.fisher.parameters))
        return replace(self, fisher=fisher, priors=self.priors and self.priors.at(values)).checked()

    def with_aspect(self, aspect: float) -> Self:
        """Return the parts of a rectangle. If it was symmetric, its columns are drawn as its rows are."""
        priors = self.priors
        if priors and not self.is_rectangle:
            priors = priors.on_both_sides()
        return replace(self, aspect=read_aspect(aspect), priors=priors, is_rectangle=True)

    @property
    def seen(self) -> float:
        """The share of the entries that is observed."""
        return 1 - self.missing

    def _given_priors(self) -> Priors:
        if self.priors is None:
            raise InputError("This needs a prior, such as rademacher (--prior). Only estimate can learn one.")
        return self.priors

    def signal(self, index: int | None = None) -> Signal:
        """Return the law of x**index in numbers, by default at the channel's own index."""
        return self._given_priors().signal(self.rank or 1, index or self.fisher.index, self.aspect or 1.0)

    def predictor(self) -> Predictor:
        """Return the theory of this model."""
        signal, engine = self.signal(), self.fisher.engine
        engine.require_values()
        return Predictor(signal, float(engine.derivation.information), solvers_information(self.fisher), self.seen)

    def transform(self, formula: Formula) -> Transform:
        """Weigh a formula in y against the score, and warn if PCA after it fails."""
        transform = Transform(self.fisher, formula)
        for message in transform.warnings:
            warn(message)
        return transform

    def scale(self, gamma: float, n: int, exponent: float | Formula) -> float:
        """Return γ n^(β - 1/2), the factor of ⟨x, x'⟩ in w. The `exponent` β is by default the channel's own."""
        beta = float(self.fisher.exponent) if exponent is None else real(exponent, "exponent")
        if abs(beta) > 2:
            raise InputError("exponent must lie between -2 and 2.")
        return read_gamma(gamma) * n ** (beta - 0.5)

    @cached_property
    def spectral_formula(self) -> sp.Expr:
        """The spectral threshold in γ, in the user's symbols."""
        fisher, strongest = self.fisher, self._given_priors().strongest(self.rank or 1, self.fisher.index)
        with fisher.engine.working("writing the threshold"):
            information, why_clipped = fisher.engine.analysis.information, fisher.engine.derivation.broken_assumption
            if why_clipped and not fisher.parameters:
                information = sp.Float(solvers_information(fisher), _CLIPPED_DIGITS)
            exact = spectral_threshold(information, fisher.index, strongest, self.aspect or 1.0, self.missing)
            formula = fisher.channel.handed_over(exact)
        if why_clipped and fisher.parameters:
            raise UndecidedError(
                f"{why_clipped}, so the solvers clip it, and their threshold has no formula in the channel's "
                f"parameters. Give those values, or use phases. As the clip rises, the threshold falls to {formula}."
            )
        return formula

    def identity(self) -> dict[str, object]:
        """Return what tells this model from another, for a checkpoint."""
        priors = [stored_name(str(prior), [prior.slab]) for prior in self._given_priors().statements]
        return {
            "channel": stored_name(str(self.fisher.channel), self.fisher.channel.statement.laws),
            "priors": priors,
            "rank": self.rank or 1,
            "aspect": self.aspect,
            "missing": self.missing,
        }

    def read(self, y: "MatrixLike", **file_options: object) -> "NamedData":
        """Read a matrix. One prior for both sides calls for a symmetric one; with no prior, its shape decides."""
        from symlr.api.data import read_data

        is_known = self.is_rectangle or self.priors is not None
        return read_data(y, not self.is_rectangle if is_known else None, **file_options)
