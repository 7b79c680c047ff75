"""A pilot sample of one component of a channel, which tells quadrature where the noises and Y have their mass.

A density may have narrow modes far apart, and a rule that is not told of them finds one at best. No formula gives the
modes of a general channel. So each noise is drawn around its centre, and the outputs are grouped into clusters:

>>> two_modes = np.concatenate([np.linspace(-1, 1, 100), np.linspace(999, 1001, 100)])
>>> [round(float(peak.centre)) for peak in peaks_of(two_modes)]
[0, 1000]

The draws only have about the right location and scale. No result rests on them but the places of quadrature nodes.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy as sp

from symlr.language.distribution import Distribution
from symlr.language.symbols import w
from symlr.precise.context import mp
from symlr.precise.doubles import Doubles
from symlr.precise.quadrature import Peak
from symlr.protocols import Array
from symlr.symbolic.channel.density import NotADensityError, locate_mass, positive_pieces
from symlr.symbolic.channel.taylor import TINY
from symlr.symbolic.compound.combining import Compound
from symlr.symbolic.maps.search import distinct_peaks
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

_POINTS = 512  # in the sample: enough for a mode with a twentieth of the mass to make a cluster
_FARTHEST = 1e4  # widths from its centre at which a noise must still leave the other laws' arguments in their domains
_NEAREST = 1e-9  # of the way from an end of a support to its centre: no point lies closer, as the end may be a pole
_FEWEST = 24  # values in a cluster of their own
_WIDE_GAP = 0.25  # of a cluster's range: an empty stretch so long parts it in two
_ONE_WIDTH = (0.16, 0.5, 0.84)  # the quantiles at which a normal law is at its mean and one deviation to each side


class PilotSample:
    """Values of the noises of one component, and the `outputs` that they give near w = 0.

    Creating one also refuses a channel such as poisson(z + w), in which a noise takes a law out of its domain.
    """

    def __init__(self, compound: Compound, probe: Probe) -> None:
        self._compound, self._near_zero = compound, probe.extended({w: TINY})
        normal = np.random.default_rng(0).standard_normal((len(compound.noises), _POINTS))  # the same at every run
        far_out = np.sign(normal) * _FARTHEST ** (np.abs(normal) - 1).clip(None, 1)  # from 1/_FARTHEST to _FARTHEST
        self._require_laws(far_out)
        self._values = self._noises_at(normal)
        self.outputs = np.broadcast_to(Doubles(self._values)(compound.formula).plain, _POINTS)

    def noise_peaks(self, discrete: bool) -> list[Peak]:
        """Return where the continuous noises have their mass, or else the counts."""
        laws = [law for law in self._compound.noises if law.discrete == discrete]
        return [peak for law in laws for peak in peaks_of(self._values[law.variable], discrete)]

    def _noises_at(self, offsets: Array) -> dict[sp.Symbol, Array | float]:
        """Return the parameters, and each noise at so many widths from its centre. `offsets` has a row for each."""
        values: dict[sp.Symbol, Array | float] = {s: float(value) for s, value in self._near_zero.values.items()}
        for law, offset in zip(self._compound.noises, offsets, strict=True):
            evaluate = Doubles(values)  # a law may hold the noises before it
            lo, hi = evaluate(law.lo).plain, evaluate(law.hi).plain
            if law.bulk:
                centre, width = (evaluate(e).plain for e in law.bulk)
            else:
                centre, width = self._typed_bulk(law)
            with np.errstate(all="ignore"):
                x = centre + width * offset
                # A point outside the support comes back inside: the farther out it was, the nearer to the end.
                x = np.where(x < lo, lo + (centre - lo) * np.exp(offset).clip(_NEAREST), x)
                x = np.where(x > hi, hi - (hi - centre) * np.exp(-offset).clip(_NEAREST), x)
            if law.discrete:
                x = np.rint(x).clip(np.ceil(lo), np.floor(hi))
            values[law.variable] = x
        return values

    def _typed_bulk(self, law: Distribution) -> Array:
        """Return a row of centres and a row of widths for a law with no name. The points take its modes in turn."""
        probe = self._near_zero
        if law.discrete:
            pieces = [Piece(law.lo, law.hi, law.density)]
        else:
            pieces = positive_pieces(law, probe, f"The density of {law.variable}", w)
        modes = locate_mass(law, pieces, probe)
        if not modes:  # as for a constant density: take the middle of each piece
            modes = [Peak(piece.inside(probe, 0.5), min(probe.value(piece.hi - piece.lo) / 2, 1)) for piece in pieces]
        return np.resize(np.array(modes, float), (_POINTS, 2)).T

    def _require_laws(self, offsets: Array) -> None:
        """Refuse the channel if, at these values of the noises, a scale, a mean or a probability is negative."""
        evaluate, compound = Doubles(self._noises_at(offsets)), self._compound
        needs = [(quantity, str(law)) for law in compound.noises if law.name for quantity in law.positive]
        for quantity, law in [*needs, (compound.weight, "A discrete noise or a mixture")]:
            if (evaluate(quantity).plain < -np.finfo(float).eps).any():
                raise NotADensityError(
                    f"{law} is not a law at w = 0 for every value of the noises: it needs {quantity} > 0."
                )


def peaks_of(values: Array | float, discrete: bool = False) -> list[Peak]:
    """Return a centre and a width for each cluster of the values. If they are `discrete`, they are whole numbers."""
    rising = np.sort(np.ravel(values))
    spacing = 1.0 if discrete else 0.0
    peaks = []
    for cluster in _clusters(rising[np.isfinite(rising)], spacing):
        lower, median, upper = np.quantile(cluster, _ONE_WIDTH)
        width = max((upper - lower) / 2, spacing)
        if width > 0:  # otherwise the cluster is an atom
            peaks.append(Peak(mp.mpf(median), mp.mpf(width)))
    return peaks


def _clusters(rising: Array, spacing: float) -> Iterator[Array]:
    """Split sorted values at their widest gap, again and again. A gap of at most `spacing` is none."""
    inner = rising[_FEWEST - 1 : len(rising) - _FEWEST + 1]  # the gaps in a tail are wide, and part nothing
    gaps = np.diff(inner)
    if len(gaps) > _FEWEST and gaps.max() > max(_WIDE_GAP * np.ptp(inner), spacing):
        for part in np.split(rising, [_FEWEST + gaps.argmax()]):
            yield from _clusters(part, spacing)
    elif len(rising) > 1:
        yield rising


def with_noise_peaks(probe: Probe, samples: Sequence[PilotSample]) -> Probe:
    """Return the probe, told where the integrals and the sums over the noises have their mass."""
    of_integrals = distinct_peaks(peak for sample in samples for peak in sample.noise_peaks(discrete=False))
    of_sums = distinct_peaks(peak for sample in samples for peak in sample.noise_peaks(discrete=True))
    return probe.with_mass(of_integrals, of_sums)
