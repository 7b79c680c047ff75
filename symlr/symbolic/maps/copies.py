"""OLD NAME of maps/translates.py."""

from symlr.symbolic.maps.translates import ONCE, MapPart, n
from symlr.symbolic.maps.translates import Translates as Copies

__all__ = ["ONCE", "Copies", "MapPart", "n"]
