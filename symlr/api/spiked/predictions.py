"""What the theory predicts for a spiked model, as the user receives it."""

from functools import partial
from typing import TYPE_CHECKING, Self

from symlr.api.fisher import Fisher
from symlr.api.spiked.parts import SpikedParts
from symlr.api.spiked.statistics import Transform
from symlr.api.table import Fields, Table, table_rows
from symlr.compiled.moments import Moments
from symlr.errors import InputError, UndecidedError, warn
from symlr.plots import spiked as pictures
from symlr.spiked.theory.phases import ThresholdPlaces
from symlr.spiked.theory.predictor import FiniteSize, OtherStatistic, OtherStatistics

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Thresholds(Fields):
    """The thresholds, as keys and as attributes. `transitions` lists every first-order one."""

    transitions: list[Fields]

    @classmethod
    def of(cls, places: ThresholdPlaces) -> Self:
        """Return what a theory found."""
        thresholds = cls(places.named)
        thresholds.transitions = list(map(Fields, places.transitions))
        return thresholds


class Predictions(Table):
    """The table that `SpikedModel.predict` returns."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the errors against γ, with the thresholds marked."""
        return pictures.errors(self, ax)


def _in_numbers(transform: Transform) -> OtherStatistic:
    doubt = transform.warnings[0] if transform.is_borderline else None
    return OtherStatistic(transform.information, transform.statistic.gain, transform.has_fourth_moment, doubt)


def _other_transforms(fisher: Fisher, transform: Transform | None) -> dict[str, Transform | None]:
    """Return what PCA is run on besides the score, by the prefix of its columns."""
    others: dict[str, Transform | None] = {"data": None}
    try:
        others["data"] = Transform(fisher, "y")
    except UndecidedError as error:
        warn(f"PCA of the raw data is left out. {error}")
    if transform:
        others["transform"] = transform
    return others


def thresholds(parts: SpikedParts, transform: Transform | None) -> Thresholds:
    """Return every threshold in γ."""
    predictor, others = parts.predictor(), _other_transforms(parts.fisher, transform)
    informations = {name: other.information if other else 0.0 for name, other in others.items()}
    found = Thresholds.of(predictor.thresholds(informations))
    if transform:
        found["transform_own_spectral"] = _own_threshold(parts, transform)
    return found


def _own_threshold(parts: SpikedParts, transform: Transform) -> float | None:
    """Return the γ at which PCA after a transform gains an outlier, if w is scaled for the transform's own index l.

    The spike is then made of x**l, and λ = γ^(2l) times the transform's own information. None if PCA fails there too.
    """
    statistic = transform.statistic
    if not (statistic.gain and transform.has_fourth_moment):
        return None
    try:
        signal = parts.signal(statistic.index)
    except InputError as error:  # x**l lacks a moment, or has too many components
        warn(f"The threshold at the transform's own scaling is left out. {error}")
        return None
    return float((signal.spikes.threshold / (statistic.information * parts.seen)) ** (1 / (2 * statistic.index)))


def predictions(parts: SpikedParts, gammas: list[float], n: int | None, transform: Transform | None) -> Predictions:
    """Return one row for each γ."""
    predictor, engine, finite = parts.predictor(), parts.fisher.engine, None
    try:
        formula = parts.spectral_formula
    except UndecidedError:
        formula = None
    if n is not None:
        finite = FiniteSize(n, engine.score, partial(Moments, engine.compiled, engine.score.function))
    transforms = _other_transforms(parts.fisher, transform)
    others: OtherStatistics = {name: _in_numbers(other) for name, other in transforms.items() if other}
    rows = table_rows(predictor.columns(gammas, others, finite))
    found = thresholds(parts, transform)
    summary = {"transform": transform.summary()} if transform else {}
    return Predictions(rows, thresholds=found, transitions=found.transitions, spectral_formula=formula, **summary)
