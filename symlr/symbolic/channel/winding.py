"""OLD NAME of channel/oscillating.py."""

from symlr.symbolic.channel.oscillating import OscillatingMap as Winding

__all__ = ["Winding"]
