"""A way in which a fit is outside the spiked model, and the numbers that it leaves without meaning."""

from typing import NamedTuple

# Sets of results, by their names in an `Estimate`. A γ that the user gave is never withheld.
TEST = frozenset({"detected", "p_value"})
PARAMETERS = frozenset({"parameters"})
STRENGTH = frozenset({"gamma", "filled"})  # which need the channel to say how w shows in the data
ERRORS = frozenset({"predicted_mse", "variance"})
SIGNAL = STRENGTH | ERRORS
EVERYTHING = SIGNAL | PARAMETERS | TEST

CHECK_THE_CHANNEL = "Check the channel, or leave its parameters free to be learned."
MARK_GAPS = "If some values are errors or codes for a gap, mark them as missing."
OTHER_TOOL = "FisherPCA (symlr pca) fits strong signals, and rows and columns with levels and scales of their own."


class Fault(NamedTuple):
    """What is wrong and what would serve, in words, and the results that are void because of it."""

    reason: str
    voids: frozenset[str]
    suggests_pca: bool = False  # whether `OTHER_TOOL` may do better, at index 1


def counted(outliers: int) -> str:
    """Return a number of outliers in words."""
    return "1 outlier" if outliers == 1 else f"{outliers} outliers"
